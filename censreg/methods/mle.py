"""Maximum likelihood for the outcome and the censored covariate together."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from censreg.design.design import Design
from censreg.errors import NotApplicableError
from censreg.laws.registry import DensityLaws, check_laws
from censreg.likelihood.generic import JointLikelihood
from censreg.likelihood.model import JointModel
from censreg.likelihood.search import JointFit, closed_rows_suffice, usable_complete_cases
from censreg.methods.law_check import check_law, likelihood_estimate
from censreg.methods.options import Options
from censreg.methods.whole_likelihood import WholeLikelihood
from censreg.numerics.leverage import Leverage, absorbing
from censreg.numerics.newton import Search
from censreg.outcomes.base import OrdinaryFit
from censreg.results.estimate import Estimate, Inference
from censreg.typing import Array


@dataclass(frozen=True, kw_only=True)
class MLEOptions(Options):
    """Options of ``method="mle"``.

    Parameters
    ----------
    x_model : str or law, or a list with one for each censored covariate
        The law of X.
    x_formula : str, optional
        The covariates of the law of X; by default, the terms that hold no X.
    stages : {1, 2}
        With 2, the law is first fitted to the bounds alone.
    algorithm : {"newton", "em"}
        EM climbs more slowly to the same maximum, and ends with Newton steps.
    open_ended : {"whole", "bounds"}
        With "bounds", a row with an open end informs only the law, and its outcome is left out.
        The estimate is less precise, and owes nothing to the unseen tail of X.
    """

    x_model: DensityLaws = "spline"
    x_formula: str | None = None
    stages: Literal[1, 2] = 1
    algorithm: Literal["newton", "em"] = "newton"
    open_ended: Literal["whole", "bounds"] = "whole"


class MLE(WholeLikelihood):
    """The likelihood of (Y, X) given Z, integrated over each censored row's bounds.

    `loglike`, `score` and `hessian` take every parameter, in the order of
    `param_names`; the fit's `all_params` is their maximiser (with the spline law, after
    adding its weak prior). `likelihood` is the same function as a statsmodels model.
    """

    name, maximises = "mle", True
    Options = MLEOptions
    options: MLEOptions
    assumption = "the law of X is right, beyond the data too"

    def check_options(self) -> None:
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
        linear = self.joint.outcome.linear_in_columns and self.joint.outcome.single_index(design)
        if linear and estimate.influence is not None:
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

    @cached_property
    def likelihood(self) -> JointLikelihood:
        """The likelihood as a statsmodels ``GenericLikelihoodModel``, for its optimisers."""
        return JointLikelihood(self.joint, self.endog, self.exog)

    def loglike(self, params: ArrayLike) -> float:
        """The log-likelihood."""
        return float(self.likelihood.loglike(params))

    def score(self, params: ArrayLike) -> Array:
        """Its gradient."""
        return self.likelihood.score(params)

    def hessian(self, params: ArrayLike) -> Array:
        """Its Hessian."""
        return self.likelihood.hessian(params)

    def loglikeobs(self, params: ArrayLike) -> Array:
        """Each row's weighted log-likelihood."""
        return self.likelihood.loglikeobs(params)

    def score_obs(self, params: ArrayLike) -> Array:
        """Each row's weighted score."""
        return self.likelihood.score_obs(params)

    def information(self, params: ArrayLike) -> Array:
        """The observed information."""
        return self.likelihood.information(params)
