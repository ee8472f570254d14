"""Maximum likelihood for the outcome and the censored covariate together."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from statsmodels.base.model import GenericLikelihoodModel

from censreg.errors import NotApplicableError, OptionError, require_choice
from censreg.formula.design import Design
from censreg.likelihood.model import JointModel, check_laws
from censreg.likelihood.search import JointFit, closed_rows_suffice, usable_complete_cases
from censreg.methods.law_check import check_law, likelihood_estimate
from censreg.methods.whole_likelihood import WholeLikelihood
from censreg.numerics.leverage import Leverage, absorbing
from censreg.numerics.louis import Evaluation, Likelihood
from censreg.numerics.newton import Search
from censreg.outcomes.base import OrdinaryFit
from censreg.results.estimate import Estimate, Inference
from censreg.typing import Array


class _Removed:
    """Hides an inherited attribute that would be wrong for a censored covariate."""

    def __get__(self, instance: Any, owner: type) -> Any:
        raise AttributeError("censreg's likelihood models do not have this statsmodels method.")


class MLE(WholeLikelihood, GenericLikelihoodModel):
    """The likelihood of (Y, X) given Z, integrated over each censored row's bounds.

    `loglike`, `score` and `hessian` take every parameter, in the order of
    `param_names`; the fit's `all_params` is their maximiser (with the spline law, after
    adding its weak prior).

    Options
    -------
    x_model, x_formula
        The law of X, and its covariates.
    stages : {1, 2}
        With 2, the law is first fitted to the bounds alone.
    algorithm : {"newton", "em"}
        EM climbs more slowly to the same maximum, and ends with Newton steps.
    open_ended : {"whole", "bounds"}
        With "bounds", a row with an open end informs only the law, and its outcome is left
        out. The estimate is less precise, and owes nothing to the unseen tail of X.
    """

    name, maximises = "mle", True
    defaults: ClassVar[dict[str, Any]] = {
        "x_model": "spline",
        "x_formula": None,
        "stages": 1,
        "algorithm": "newton",
        "open_ended": "whole",
    }
    assumption = "the law of X is right, beyond the data too"

    from_formula = expandparams = reduceparams = hessian_factor = _Removed()
    initialize = predict = _Removed()

    def check_options(self) -> None:
        require_choice("stages", self.options.stages, (1, 2))
        require_choice("algorithm", self.options.algorithm, ("newton", "em"))
        require_choice("open_ended", self.options.open_ended, ("whole", "bounds"))
        check_laws(self.options.x_model, len(self.design.x))

    def fitted_values(self) -> list[Array]:
        used = self.design.closed | (self.options.open_ended == "whole")
        return [np.where(used, values, np.nan) for values in super().fitted_values()]

    def check_data(self) -> None:
        super().check_data()
        if self.options.open_ended == "bounds" and not closed_rows_suffice(
            self.outcome, self.design
        ):
            raise NotApplicableError(
                "open_ended='bounds' fits the outcome in the rows that are bounded on both sides, "
                "and these are too few or too alike, or are selected on the outcome. Leave it out."
            )

    @cached_property
    def joint(self) -> JointModel:
        """The outcome and the law, with the settings that they take from the data."""
        design, options = self.design, self.options
        if options.open_ended == "bounds":
            design = replace(design, extras=design.extras | {"outcome_counts": design.closed})
        return JointModel(self.outcome, design, options.x_model, free_tails=options.stages == 1)

    def uncensored(self, design: Design, inference: Inference | None) -> Estimate:
        estimate = super().uncensored(design, inference)
        if design.x and design.exact.all() and inference is not None:
            whole = self.estimate(design, inference)
            estimate.laws, estimate.details = whole.laws, whole.details
            estimate.llf, estimate.n_parameters = whole.llf, whole.n_parameters
        return estimate

    def _search(self, joint: JointModel, complete: OrdinaryFit | None, search: Search) -> JointFit:
        start = None
        if search.start is not None:
            start = search.first(joint.to_user, [joint.n_coefficients, len(joint.names)])
            if len(start) < len(joint.names):
                start = np.append(start, joint.start(complete)[len(start) :])
        em = self.options.algorithm == "em"
        return joint.fit(complete, self.options.stages, em, start, search.most_steps)

    def replicate(self, estimate: Estimate, counts: Array) -> Array:
        if self.design.complete.all():
            return super().replicate(estimate, counts)
        search = Search(estimate.details["all_params"].to_numpy())
        found = self._search(self.joint.resampled(counts), None, search)
        return found.params[: len(estimate.params)]

    def estimate(self, design: Design, inference: Inference | None) -> Estimate:
        assert inference is not None
        complete, joint = usable_complete_cases(self.outcome, design), self.joint
        found = self._search(joint, complete, inference.search)
        estimate = likelihood_estimate(self.name, joint, found, inference)
        estimate.details["all_params"] = pd.Series(joint.to_user @ found.params, joint.names)
        self._allow_for_few_rows(estimate)
        estimate.details["iterations"] = found.iterations
        stages = ", fitted first to the bounds alone," if self.options.stages == 2 else ""
        reach = "even beyond the exact values"
        if self.options.open_ended == "bounds":
            reach = "within each closed bracket"
            estimate.facts["Outcomes used"] = f"{design.closed.sum():,}, in rows with no open end"
        estimate.notes.append(
            f"The likelihood assumes that X follows the {joint.law.name} law{stages} {reach}. "
            "If it does not, the estimate is biased."
        )
        if not design.complete.all():
            check_law(estimate, design, complete, inference.sampling)
        return estimate

    def _allow_for_few_rows(self, estimate: Estimate) -> None:
        """Widen the intervals of a small sample, and leave the standard errors as they are."""
        design, p = self.joint.design, len(estimate.params)
        weights = self.joint.outcome.unit_weights(design)[0]
        if self.outcome.shape_names:
            # A scale fitted by maximum likelihood is itself uncertain, and is too small.
            units = int(np.count_nonzero(weights))
            spare = max(units - p, 1)
            estimate.df = absorbing(spare, units / spare)
        if self.joint.outcome.linear_in_columns and estimate.influence is not None:
            # Recorded values show well enough which few rows or clusters decide a coefficient.
            used = design.weights * design.outcome_counts
            columns = np.nan_to_num(design.exog, posinf=0, neginf=0)
            columns = columns - (not self.outcome.has_intercept) * columns.mean(axis=0)
            rows, spread = (
                columns * np.sqrt(used)[:, None],
                estimate.influence.T @ estimate.influence,
            )
            rows *= np.sqrt(p / np.sum(rows.T @ rows * spread))
            estimate.leverage = Leverage(rows, estimate.influence, used)

    @property
    def param_names(self) -> list[str]:
        """The coefficients, the outcome's shapes, then the law's parameters, all unconstrained."""
        return self.joint.names

    def _standardised(self, params: Any) -> tuple[Likelihood, Array, Array]:
        """The likelihood, the parameters on its scale, and that scale's Jacobian."""
        if np.shape(params) != (len(self.param_names),):
            raise OptionError(
                f"The likelihood takes all {len(self.param_names)} parameters of param_names, "
                "such as a fit's all_params."
            )
        jacobian = np.linalg.inv(self.joint.to_user)
        standardised = jacobian @ np.asarray(params)
        return self.joint.likelihood(standardised), standardised, jacobian

    def _evaluated(self, params: Any) -> tuple[Evaluation, Array, float]:
        joint, standardised, jacobian = self._standardised(params)
        joint.penalty[:] = 0
        return joint(standardised), jacobian, self.design.weight_unit or 1.0

    def loglikeobs(self, params: Any) -> Array:
        """Each row's weighted log-likelihood."""
        joint, standardised, _ = self._standardised(params)
        return joint.by_row(standardised) * (self.design.weight_unit or 1.0)

    def score_obs(self, params: Any) -> Array:
        """Each row's weighted score."""
        evaluation, jacobian, unit = self._evaluated(params)
        return evaluation.scores(jacobian) * unit

    def score(self, params: Any) -> Array:
        """The gradient of the log-likelihood."""
        return self.score_obs(params).sum(axis=0)

    def hessian(self, params: Any) -> Array:
        """The Hessian of the log-likelihood."""
        evaluation, jacobian, unit = self._evaluated(params)
        return jacobian.T @ evaluation.hessian @ jacobian * unit

    def information(self, params: Any) -> Array:
        """The observed information."""
        return -self.hessian(params)
