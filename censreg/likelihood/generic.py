"""The joint likelihood as a statsmodels model."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from statsmodels.base.model import GenericLikelihoodModel

from censreg.errors import OptionError
from censreg.likelihood.model import JointModel
from censreg.likelihood.search import usable_complete_cases
from censreg.numerics.louis import Evaluation, Likelihood
from censreg.typing import Array


class JointLikelihood(GenericLikelihoodModel):
    """The likelihood of the outcome and the censored covariates, without any prior.

    Its parameters are the coefficients, the outcome's shapes, then the law's, all unconstrained.
    `exog` has each censored value at its recorded one, and serves only to name and count.
    """

    def __init__(self, joint: JointModel, endog: Array, exog: Array) -> None:
        self.joint, self.unit = joint, joint.design.weight_unit or 1.0
        super().__init__(endog, np.nan_to_num(exog, posinf=0, neginf=0))
        self.exog_names[:] = joint.names[: exog.shape[1]]
        self._set_extra_params_names(joint.names[exog.shape[1] :])

    @cached_property
    def start_params(self) -> Array:
        """Where `fit` begins unless it is told otherwise."""
        joint = self.joint
        return joint.to_user @ joint.start(usable_complete_cases(joint.outcome, joint.design))

    def _standardised(self, params: ArrayLike) -> tuple[Likelihood, Array, Array]:
        """The likelihood, the parameters on its scale, and that scale's Jacobian."""
        if np.shape(params) != (self.nparams,):
            raise OptionError(
                f"The likelihood takes all {self.nparams} parameters of param_names, such as a "
                "fit's all_params."
            )
        jacobian = np.linalg.inv(self.joint.to_user)
        standardised = jacobian @ np.asarray(params)
        return self.joint.likelihood(standardised), standardised, jacobian

    def _evaluated(self, params: ArrayLike) -> tuple[Evaluation, Array]:
        likelihood, standardised, jacobian = self._standardised(params)
        likelihood.penalty = np.zeros_like(likelihood.penalty)
        return likelihood(standardised), jacobian

    def loglikeobs(self, params: ArrayLike) -> Array:
        """Each row's weighted log-likelihood."""
        likelihood, standardised, _ = self._standardised(params)
        return likelihood.by_row(standardised) * self.unit

    def score_obs(self, params: ArrayLike) -> Array:
        """Each row's weighted score."""
        evaluation, jacobian = self._evaluated(params)
        return evaluation.scores(jacobian) * self.unit

    def score(self, params: ArrayLike) -> Array:
        """The gradient of the log-likelihood."""
        evaluation, jacobian = self._evaluated(params)
        return evaluation.gradient @ jacobian * self.unit

    def hessian(self, params: ArrayLike) -> Array:
        """The Hessian of the log-likelihood."""
        evaluation, jacobian = self._evaluated(params)
        return jacobian.T @ evaluation.hessian @ jacobian * self.unit

    def information(self, params: ArrayLike) -> Array:
        """The observed information."""
        return -self.hessian(params)
