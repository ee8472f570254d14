"""One interface to the joint likelihood, for one censored covariate or several."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from censreg.design.design import Design
from censreg.errors import OptionError
from censreg.laws import Law
from censreg.laws.choice import design_law
from censreg.laws.fitted import FittedLaw, fit_law
from censreg.laws.registry import one_for_each
from censreg.likelihood.integrator import Integrator
from censreg.likelihood.joint_law import FittedJointLaw, JointLaw, choose_joint_law
from censreg.likelihood.multivariate import MultivariateIntegrator, fit_joint_law
from censreg.likelihood.search import (
    JointFit,
    fit_joint,
    fit_two_stage,
    joint_start,
    usable_complete_cases,
)
from censreg.likelihood.univariate import UnivariateIntegrator
from censreg.numerics.louis import Likelihood
from censreg.numerics.newton import Search
from censreg.numerics.sandwich import Sampling
from censreg.outcomes.base import OrdinaryFit, Outcome
from censreg.typing import Array


def fit_to_bounds(x_model: Any, design: Design) -> FittedLaw | FittedJointLaw:
    """The law of a design's censored covariates, without the outcome."""
    data = (design.covariates["x"], design.law_weights)
    if len(design.x) == 1:
        return fit_law(design_law(x_model, design), design.x[0], *data)
    laws = one_for_each(x_model, len(design.x))
    joint_law = choose_joint_law(laws, design.x, *data, design.needs_positive())[0]
    return fit_joint_law(joint_law, design.x, *data)


class JointModel:
    """An outcome and its covariates' laws, with every setting taken from the data.

    The parameters are the coefficients, the outcome's shapes, then the laws'. Without
    `free_tails`, the law has only the parameters that the bounds alone can inform.
    """

    law: Law | JointLaw

    def __init__(
        self, outcome: Outcome, design: Design, x_model: Any, free_tails: bool = True
    ) -> None:
        self.outcome, self.design = outcome.parametric(design)
        laws = one_for_each(x_model, len(design.x))
        if len(laws) == 1:
            law = design_law(laws[0], design)
            self.law = law.with_free_tails(design.x[0]) if free_tails else law
        else:
            data = (design.x, design.covariates["x"], design.law_weights, design.needs_positive())
            self.law, self._filled = choose_joint_law(laws, *data, free_tails)
            # The data say so little of a free tail that the error of Sobol points would hide it.
            if (
                self.law.flexible
                and MultivariateIntegrator.joint(self.outcome, self.design, self.law).sampled
            ):
                self.law, self._filled = choose_joint_law(laws, *data)
        self.layout = self.outcome.layout(self.design)
        self.n_coefficients, self.n_outcome = self.layout.n_coefficients, self.layout.size

    def resampled(self, counts: Array) -> JointModel:
        """The same model on a bootstrap sample."""
        other = copy.copy(self)
        other.design = self.design.reweighted(counts)
        return other

    def fit(
        self,
        complete: OrdinaryFit | None = None,
        stages: int = 1,
        em: bool = False,
        start: Array | None = None,
        most_steps: int = Search.most_steps,
    ) -> JointFit:
        """Find the maximum; the complete-case fit, if given, is a place to start."""
        outcome, design, law = self.outcome, self.design, self.law
        if start is None and (complete is None or complete.outcome is not outcome):
            complete = usable_complete_cases(outcome, design)
        if isinstance(law, JointLaw):
            if stages == 2 or em:
                raise OptionError(
                    "With several censored covariates, leave out stages and algorithm."
                )
            start = self.start(complete) if start is None else start
            return MultivariateIntegrator.joint(outcome, design, law).maximum(
                start, self.n_outcome, most_steps
            )
        if stages == 2:
            return fit_two_stage(outcome, design, law, complete, em)
        return fit_joint(outcome, design, law, complete, em, start, most_steps=most_steps)

    def start(self, complete: OrdinaryFit | None) -> Array:
        """Where a search begins by default."""
        outcome, design, law = self.outcome, self.design, self.law
        if isinstance(law, JointLaw):
            return np.concatenate([outcome.fit(design.filled(self._filled)).params, law.start])
        usable = complete if complete is not None and complete.outcome is outcome else None
        return joint_start(outcome, design, law, UnivariateIntegrator(outcome, design, law), usable)

    def integrator(self) -> Integrator:
        """What integrates over the censored values, and can draw them."""
        if isinstance(self.law, JointLaw):
            return MultivariateIntegrator.joint(self.outcome, self.design, self.law)
        return UnivariateIntegrator(self.outcome, self.design, self.law)

    def likelihood(self, near: Array) -> Likelihood:
        """The likelihood, accurate about the parameters `near`."""
        return self.integrator().adapted(near)

    def draw(self, integrator: Integrator, params: Array, rng: np.random.Generator) -> list[Array]:
        """One draw of each censored value; a subject's rows share the draw made for the subject."""
        first = self.outcome.first_rows(self.design)
        return [values[first] for values in integrator.draw(params, rng)]

    def covariance(self, found: JointFit, sampling: Sampling | None) -> Array:
        """The covariance of every parameter: a sandwich if `sampling` is given."""
        if sampling is None and found.covariance is not None:
            return found.covariance
        return (sampling or Sampling()).covariance(found.influence) + found.prior_covariance

    def fitted_law(
        self, params: Array, covariance: Array, influence: Array
    ) -> FittedLaw | FittedJointLaw:
        """The laws' part of a fit."""
        own = slice(self.n_outcome, None)
        parts = (params[own], covariance[own, own], influence[:, own])
        if isinstance(self.law, JointLaw):
            return FittedJointLaw(self.law, *parts)
        return FittedLaw(
            self.law, self.design.covariates["x"].scaling, *parts, unit=self.design.x[0].size
        )

    @property
    def names(self) -> list[str]:
        """The name of every parameter."""
        law_names = self.law.unconstrained_names(self.design.covariates["x"].scaling.names)
        return [*self.layout.names, *(f"x_model: {name}" for name in law_names)]

    @property
    def to_user(self) -> Array:
        """The matrix that puts every parameter in the data's units, shapes unconstrained."""
        return block_diag(
            self.layout.to_user,
            self.law.to_user(self.design.covariates["x"].scaling),
        )
