"""The likelihood with several censored covariates, and the search for its maximum."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from scipy.linalg import block_diag

from censreg.censored import Censored
from censreg.errors import ConvergenceError
from censreg.formula.design import Covariates, Design
from censreg.likelihood.chain import Chain, ChainTerms, FittedChain
from censreg.likelihood.search import JointFit
from censreg.numerics.boxes import PRODUCT_DIMENSIONS
from censreg.numerics.factors import Factor, Nodes
from censreg.numerics.louis import Likelihood
from censreg.numerics.newton import NoMaximumError, maximize
from censreg.outcomes.base import Outcome
from censreg.typing import Array

_MOST_EFFORT = 64


class Several:
    """Builds the likelihood, on nodes adapted at given parameters."""

    def __init__(
        self,
        terms: ChainTerms,
        weights: Array,
        law_weights: Array,
        penalty: Array,
        factors: Sequence[Factor] = (),
        normal: bool = True,
    ) -> None:
        self.terms, self.weights, self.law_weights = terms, weights, law_weights
        self.penalty, self.factors, self.normal = penalty, factors, normal
        #: Whether some integrals are by Sobol points, whose error falls more slowly.
        self.sampled = (terms.lower < terms.upper).sum(axis=0).max() > PRODUCT_DIMENSIONS

    @classmethod
    def joint(cls, outcome: Outcome, design: Design, chain: Chain) -> Several:
        """The likelihood of the outcome and the covariates; the outcome's parameters come first."""
        z = design.covariates["x"].matrix
        terms = ChainTerms(chain, design.x, z, outcome.size(design))
        penalty = block_diag(outcome.penalty(design), chain.penalty(z))
        normal = outcome.quadratic and _linear(design, terms)
        factors = [outcome.factor(design, varying=True)]
        return cls(terms, *outcome.unit_weights(design), penalty, factors, normal)

    def adapted(self, params: Array, effort: int = 8) -> Likelihood:
        """The likelihood on nodes that suit `params`; more `effort` gives more of them."""
        terms = self.terms
        blocks = [terms.block(params, self.weights, effort, self.factors, self.normal)]
        if (repeats := self.law_weights - self.weights).any():
            blocks.append(terms.block(params, repeats, effort))
        if (entry := terms.entry_bounds()) is not None:
            blocks.append(terms.block(params, -self.law_weights, effort, bounds=entry))
        jacobian = terms.jacobian(self.law_weights)
        return Likelihood(blocks, len(params), len(self.weights), jacobian, self.penalty)

    def draw(self, params: Array, rng: np.random.Generator) -> list[Array]:
        """One draw of each censored value, given the bounds, covariates and outcome."""
        return self.terms.draw(params, rng, self.factors, self.normal)

    def maximum(self, params: Array, n_outcome: int) -> JointFit:
        """Maximise on fixed nodes, then on more of them, until that no longer moves the answer."""
        exact = self.normal and self.terms.chain.normal and not self.sampled
        # The shift is mostly the error of the coarser rule; the finer one's is a fraction of it.
        allowed = 0.25 if self.sampled else 0.02 if exact else 0.1
        effort, steps = 1, 0
        if not self.terms.chain.normal:
            # A flexible law would climb on the errors of nodes that stayed put for long.
            with suppress(NoMaximumError):
                near = maximize(lambda p: self.adapted(p, 1)(p), params, 1.0, 12, self.penalty)
                params, effort = near.params, 4 if self.sampled else 2
        for _ in range(25):
            likelihood = self.adapted(params, effort)
            tolerance = 0.2 if effort == 1 else 1e-5 if exact else 1e-2
            try:
                found = maximize(likelihood, params, tolerance, 30, penalty=self.penalty)
                fit = JointFit.at(found, likelihood, n_outcome, steps)
                assert fit.covariance is not None
                shifts = np.abs(fit.params - params) / np.sqrt(np.diag(fit.covariance))
                if shifts.max() >= 4:
                    self._require_no_spikes(fit.params, found.value, effort)
            except NoMaximumError:
                if effort >= _MOST_EFFORT // 4:
                    break
                effort *= 4
                continue
            if effort > 1 and shifts[: n_outcome or None].max() < allowed and shifts.max() < 1:
                return fit
            params, steps = fit.params, fit.iterations
            if shifts.max() < 4:
                effort *= 4 if self.sampled else 2
            if effort > _MOST_EFFORT:
                break
        raise ConvergenceError(
            "The likelihood of the censored covariates has no maximum that its integrals agree on. "
            "This happens when a covariate has few exact values, or the outcome is nearly a "
            "function of them. Use x_model='normal' or 'lognormal', or fewer censored covariates."
        )

    def _require_no_spikes(self, params: Array, value: float, effort: int) -> None:
        """A flexible law can grow spikes on fixed nodes, which fresh ones expose."""
        if self.terms.chain.normal:
            return
        fresh = self.adapted(params, effort)(params).value
        if not abs(fresh - value) < 0.1 * len(self.weights):
            raise NoMaximumError("the maximum is an artefact of the nodes")


def _linear(design: Design, terms: ChainTerms) -> bool:
    """Whether the design's columns are linear in the covariates on their laws' scales."""
    rows = np.arange(min(len(design), 20))
    rng, chain = np.random.default_rng(0), terms.chain
    ends = chain.centres[:, None, None] + chain.spreads[:, None, None] * rng.normal(
        size=(len(chain.laws), 2, len(rows))
    )
    points = np.concatenate([ends, ends.mean(axis=1, keepdims=True)], axis=1)
    with np.errstate(all="ignore"):
        columns = np.array(
            design.varying.at(rows, Nodes(rows, list(points), terms.positive).x, strict=False)
        )
    return np.allclose(columns[:, 0] + columns[:, 1], 2 * columns[:, 2], atol=1e-8)


def fit_chain(
    chain: Chain, x: Sequence[Censored], covariates: Covariates, weights: Array
) -> FittedChain:
    """Fit the joint law to the bounds alone."""
    terms = ChainTerms(chain, x, covariates.matrix)
    fit = Several(terms, weights, weights, chain.penalty(covariates.matrix)).maximum(chain.start, 0)
    assert fit.covariance is not None
    fitted = FittedChain(chain, fit.params, fit.covariance, fit.influence)
    fitted.prior_covariance = fit.prior_covariance
    return fitted
