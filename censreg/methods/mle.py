"""Maximum likelihood for the outcome and the censored covariate together."""

from __future__ import annotations

from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.linalg import block_diag
from statsmodels.base.model import GenericLikelihoodModel

from censreg.errors import OptionError, require_choice
from censreg.formula.design import Design
from censreg.laws import NAMED, Law
from censreg.likelihood.choice import design_law
from censreg.likelihood.fitted_law import fit_law
from censreg.likelihood.joint import Joint
from censreg.likelihood.search import fit_joint, fit_two_stage, usable_complete_cases
from censreg.methods.base import Model
from censreg.methods.law_check import check_law
from censreg.numerics.louis import Evaluation
from censreg.results.estimate import Estimate, Inference
from censreg.typing import Array


class _Removed:
    """Hides an inherited attribute that would be wrong for a censored covariate."""

    def __get__(self, instance: Any, owner: type) -> Any:
        raise AttributeError("censreg's likelihood models do not have this statsmodels method.")


class MLE(Model, GenericLikelihoodModel):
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
    """

    name = "mle"
    defaults: ClassVar[dict[str, Any]] = {
        "x_model": "spline",
        "x_formula": None,
        "stages": 1,
        "algorithm": "newton",
    }
    assumption = "the law of X is right, beyond the data too"

    from_formula = expandparams = reduceparams = hessian_factor = _Removed()
    initialize = predict = _Removed()

    def check_options(self) -> None:
        require_choice("stages", self.options.stages, (1, 2))
        require_choice("algorithm", self.options.algorithm, ("newton", "em"))
        law = self.options.x_model
        if not isinstance(law, Law):
            require_choice("x_model", law, NAMED)

    def check_data(self) -> None:
        self.require_entry_declared()

    @cached_property
    def law(self) -> Law:
        """The law, with the settings that it takes from the data."""
        return design_law(self.options.x_model, self.design)

    def uncensored(self, design: Design, inference: Inference | None) -> Estimate:
        estimate = super().uncensored(design, inference)
        if design.x and inference is not None:
            law = fit_law(self.law, design.x[0], design.covariates["x"], design.law_weights)
            assert estimate.llf is not None and law.llf is not None
            estimate.laws["x"], estimate.llf = law, estimate.llf + law.llf
            estimate.n_parameters = self.outcome.size(design) + law.effective_size
        return estimate

    def estimate(self, design: Design, inference: Inference | None) -> Estimate:
        complete = usable_complete_cases(self.outcome, design)
        search = fit_joint if self.options.stages == 1 else fit_two_stage
        found = search(self.outcome, design, self.law, complete, self.options.algorithm == "em")
        p = found.n_outcome - len(self.outcome.shape_names)
        estimate = Estimate(
            self.name,
            found.params[:p],
            design.scaling,
            found.influence[:, :p],
            len(design),
            found.params[p : found.n_outcome],
            model_covariance=None
            if found.covariance is None
            else (found.covariance - found.prior_covariance)[:p, :p],
            widening=found.prior_covariance[:p, :p],
            llf=None if design.per_subject else found.value,
            n_parameters=found.size,
        )
        if inference is None:
            return estimate
        covariance = found.covariance
        if covariance is None or inference.resolve(estimate) != "nonrobust":
            covariance = inference.sampling.covariance(found.influence) + found.prior_covariance
        estimate.laws["x"] = found.law(self.law, design, covariance)
        estimate.details["all_params"] = pd.Series(self._to_user @ found.params, self.param_names)
        estimate.details["iterations"] = found.iterations
        stages = ", fitted first to the bounds alone," if self.options.stages == 2 else ""
        estimate.notes.append(
            f"The likelihood assumes that X follows the {self.law.name} law{stages} even beyond "
            "the exact values. If it does not, the estimate is biased."
        )
        check_law(estimate, design, complete, inference.sampling)
        return estimate

    @property
    def param_names(self) -> list[str]:
        """The coefficients, the outcome's log shapes, then the law's unconstrained parameters."""
        law_names = self.law.parameter_names(self.design.covariates["x"].scaling.names)
        shapes = [f"log {name}" for name in self.outcome.shape_names]
        return [*self.exog_names, *shapes, *(f"x_model: {name}" for name in law_names)]

    @cached_property
    def _to_user(self) -> Array:
        return block_diag(
            self.design.scaling.to_user,
            np.eye(len(self.outcome.shape_names)),
            self.law.to_user(self.design.covariates["x"].scaling),
        )

    def _standardised(self, params: Any) -> tuple[Joint, Array, Array]:
        """The likelihood, the parameters on its scale, and that scale's Jacobian."""
        if np.shape(params) != (len(self._to_user),):
            raise OptionError(
                f"The likelihood takes all {len(self._to_user)} parameters of param_names, "
                "such as a fit's all_params."
            )
        jacobian = np.linalg.inv(self._to_user)
        return Joint(self.outcome, self.design, self.law), jacobian @ np.asarray(params), jacobian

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
