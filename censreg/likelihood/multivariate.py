"""The likelihood with several censored covariates, and the search for its maximum."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.linalg import block_diag

from censreg.design.design import Covariates, Design
from censreg.design.varying import is_linear
from censreg.errors import ConvergenceError
from censreg.likelihood.joint_law import FittedJointLaw, JointLaw, JointLawTerms
from censreg.likelihood.search import JointFit
from censreg.numerics.boxes import Shape
from censreg.numerics.factors import Factor, Nodes
from censreg.numerics.louis import Evaluation, Likelihood
from censreg.numerics.newton import Maximum, NoMaximumError, maximize
from censreg.outcomes.base import Outcome
from censreg.reading.censored import Censored
from censreg.typing import Array

#: How many times its first effort a rule may take, and how many steps a search on one rule.
_MOST_EFFORT, _MOST_STEPS = 64, 30
#: In standard errors. A flexible law's integrals are too rough for a shorter step to mean much.
_LAST_STEP = 0.3


class MultivariateIntegrator:
    """Builds the likelihood, on nodes adapted at given parameters."""

    def __init__(
        self,
        terms: JointLawTerms,
        weights: Array,
        law_weights: Array,
        penalty: Array,
        factors: Sequence[Factor] = (),
        shape: Shape = Shape.NORMAL,
    ) -> None:
        self.terms, self.weights, self.law_weights = terms, weights, law_weights
        self.penalty, self.factors, self.shape = penalty, factors, max(shape, terms.joint_law.shape)
        #: Whether some integrals are by Sobol points, whose error falls more slowly.
        self.sampled = (terms.lower < terms.upper).sum(axis=0).max() > self.shape.most_axes

    @classmethod
    def joint(cls, outcome: Outcome, design: Design, joint_law: JointLaw) -> MultivariateIntegrator:
        """The likelihood of the outcome and the covariates; the outcome's parameters come first."""
        z = design.covariates["x"].matrix
        terms = JointLawTerms(joint_law, design.x, z, outcome.size(design))
        penalty = block_diag(outcome.penalty(design), joint_law.penalty(z))
        shape = Shape.NORMAL if outcome.quadratic else Shape.NEARLY_NORMAL
        shape = shape if _linear(design, terms) else Shape.ANY
        factors = [outcome.factor(design, varying=True)]
        return cls(terms, *outcome.unit_weights(design), penalty, factors, shape)

    def adapted(self, params: Array, effort: int = 8) -> Likelihood:
        """The likelihood on nodes that suit `params`; more `effort` gives more of them."""
        terms = self.terms
        blocks = [terms.block(params, self.weights, effort, self.factors, self.shape)]
        if (repeats := self.law_weights - self.weights).any():
            blocks.append(terms.block(params, repeats, effort))
        if (entry := terms.entry_bounds()) is not None:
            blocks.append(terms.block(params, -self.law_weights, effort, bounds=entry))
        jacobian = terms.jacobian(self.law_weights)
        return Likelihood(blocks, len(params), len(self.weights), jacobian, self.penalty)

    def draw(self, params: Array, rng: np.random.Generator) -> list[Array]:
        """One draw of each censored value, given the bounds, covariates and outcome."""
        return self.terms.draw(params, rng, self.factors, self.shape)

    def draws_near(self, centre: Array, sets: Array, rng: np.random.Generator) -> None:
        """In several dimensions, each set of parameters needs nodes of its own."""

    def maximum(self, params: Array, n_outcome: int, most_steps: int = _MOST_STEPS) -> JointFit:
        """Maximise on few nodes, then on more of them, until that no longer moves the answer."""
        exact = self.shape is Shape.NORMAL and not self.sampled
        # The shift is mostly the error of the coarser rule; the finer one's is a fraction of it.
        allowed = 0.25 if self.sampled else 0.02 if exact else 0.1
        effort, steps, growth = 1, 0, 4 if self.sampled else 2
        if not exact:
            params, effort = self._approach(params), growth
        for _ in range(25):
            likelihood = self.adapted(params, effort)
            try:
                found = self._climb(likelihood, params, effort, exact, min(most_steps, _MOST_STEPS))
                fit = JointFit.at(found, likelihood, n_outcome, steps)
                assert fit.covariance is not None
                shifts = np.abs(fit.params - params) / np.sqrt(np.diag(fit.covariance))
                if shifts.max() >= 4:
                    self._require_no_spikes(fit.params, found.value, effort)
            except NoMaximumError:
                if effort >= _MOST_EFFORT // 2:
                    break
                effort *= growth
                continue
            if effort > 1 and shifts[: n_outcome or None].max() < allowed and shifts.max() < 1:
                return fit
            params, steps = fit.params, fit.iterations
            if shifts.max() < 4:
                effort *= growth
            if effort > _MOST_EFFORT:
                break
        raise ConvergenceError(
            "The likelihood of the censored covariates has no maximum that its integrals agree on. "
            "This happens when a covariate has few exact values, when the outcome is nearly a "
            "function of them, or when three or more have long unseen tails.",
            "Enter skewed covariates on the log scale, or use fewer censored ones.",
            instead=["auto"],
        )

    def _approach(self, params: Array) -> Array:
        """Come near the maximum on the fewest nodes, laid afresh at every step."""
        try:
            return maximize(lambda p: self.adapted(p, 1)(p), params, 2.0, 6, self.penalty).params
        except NoMaximumError as error:
            return params if error.reached is None else error.reached

    def _climb(
        self, laid: Likelihood, start: Array, effort: int, exact: bool, steps: int
    ) -> Maximum[Evaluation]:
        """The maximum on nodes of some effort, which are already `laid` at the start."""
        # Gauss's few nodes suit only the law that they were laid for. Others must stay put, since
        # fresh ones are too noisy to search on.
        moving = self.shape is Shape.NEARLY_NORMAL and not self.sampled

        def evaluate(params: Array) -> Evaluation:
            return (self.adapted(params, effort) if moving and params is not start else laid)(
                params
            )

        if self.terms.joint_law.flexible:
            return maximize(evaluate, start, _LAST_STEP, steps, self.penalty, by_step=True)
        tolerance = 0.2 if effort == 1 else 1e-5 if exact else 1e-3
        return maximize(evaluate, start, tolerance, steps, self.penalty)

    def _require_no_spikes(self, params: Array, value: float, effort: int) -> None:
        """A flexible law can grow spikes on fixed nodes, which fresh ones expose."""
        if self.terms.joint_law.shape is Shape.NORMAL:
            return
        fresh = self.adapted(params, effort)(params).value
        if not abs(fresh - value) < 0.1 * len(self.weights):
            raise NoMaximumError("the maximum is an artefact of the nodes")


def _linear(design: Design, terms: JointLawTerms) -> bool:
    """Whether the design's columns are linear in the covariates on their laws' scales."""
    rows = np.arange(min(len(design), 20))
    rng, joint_law = np.random.default_rng(0), terms.joint_law
    ends = joint_law.centres[:, None, None] + joint_law.spreads[:, None, None] * rng.normal(
        size=(len(joint_law.laws), 2, len(rows))
    )
    points = np.concatenate([ends, ends.mean(axis=1, keepdims=True)], axis=1)
    with np.errstate(all="ignore"):
        columns = np.array(
            design.varying.at(rows, Nodes(rows, list(points), terms.positive).x, strict=False)
        )
    return is_linear(columns, np.array([0, 1, 0.5]))


def fit_joint_law(
    joint_law: JointLaw, x: Sequence[Censored], covariates: Covariates, weights: Array
) -> FittedJointLaw:
    """Fit the joint law to the bounds alone."""
    terms = JointLawTerms(joint_law, x, covariates.matrix)
    fit = MultivariateIntegrator(
        terms, weights, weights, joint_law.penalty(covariates.matrix)
    ).maximum(joint_law.start, 0)
    assert fit.covariance is not None
    fitted = FittedJointLaw(joint_law, fit.params, fit.covariance, fit.influence)
    fitted.prior_covariance = fit.prior_covariance
    return fitted
