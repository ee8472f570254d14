"""The joint likelihood of the outcome and one censored covariate."""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy.linalg import block_diag

from censreg.design.design import Design
from censreg.laws import Law, LogNormal, Normal
from censreg.laws.terms import LawTerms
from censreg.likelihood.closed_form import normal_pieces
from censreg.numerics.factors import Warp, Warped
from censreg.numerics.louis import Block, Likelihood, joint_log_density
from censreg.numerics.quadrature import FINE, Accuracy
from censreg.outcomes.base import Outcome
from censreg.typing import Array

#: Each Metropolis step shrinks a draw's error by about the mean size of its log acceptance ratio.
_MOST_ERROR, _MOST_STEPS = 1e-3, 6


class UnivariateIntegrator(Likelihood):
    """f(y | x, z) f(x | z) over each row's bounds; the outcome's parameters come first.

    When a subject's rows share one X, each row contributes the density of its outcome
    given the bounds, and the subject contributes the bounds once. Multiplying the
    outcomes inside one integral would be biased whenever they are correlated.
    """

    def __init__(
        self,
        outcome: Outcome,
        design: Design,
        law: Law,
        accuracy: Accuracy = FINE,
        warp: Warp | None = None,
    ) -> None:
        z, (weights, law_weights) = design.covariates["x"].matrix, outcome.unit_weights(design)
        self.n_outcome = outcome.size(design)
        self.terms = terms = LawTerms(law, design.x[0], z, self.n_outcome, accuracy)
        self.factor = outcome.factor(design, varying=True)
        if warp is not None:
            self.factor = Warped(self.factor, warp)
        self.censored = rows = np.flatnonzero(~design.exact & (weights != 0))
        if (
            terms.follow(design)
            and outcome.quadratic
            and type(law) in (Normal, LogNormal)
            and warp is None
        ):
            self.pieces = partial(normal_pieces, terms, self.factor, rows=rows)
        else:
            self.pieces = partial(terms.pieces, rows=rows, others=[self.factor])
        blocks = [
            terms.exact_block(weights, [outcome.factor(design, varying=False)]),
            Block([self.factor, terms.factor], self.pieces, weights),
            *terms.entry_blocks(law_weights),
        ]
        if (law_weights != weights).any():
            blocks += terms.marginal_blocks(law_weights - weights)
        size = self.n_outcome + law.size(z)
        penalty = block_diag(outcome.penalty(design), law.penalty(z))
        super().__init__(blocks, size, len(design), terms.jacobian(law_weights), penalty)

    def adapted(self, params: Array) -> Likelihood:
        """The likelihood itself, which lays its nodes afresh at every evaluation."""
        return self

    def draw(self, params: Array, rng: np.random.Generator) -> list[Array]:
        """One draw of each censored value, given its bounds, covariates and outcome."""
        return [self.terms.quantiles(params, rng.random(self.n), [self.factor], self.censored)]

    def draws_near(self, centre: Array, sets: Array, rng: np.random.Generator) -> Array | None:
        """A `draw` for each set of parameters, from nodes laid once; None if they differ too much.

        Draws are made at their `centre`. A few Metropolis steps, in which each is offered the next
        ones, then carry them to their own parameters.
        """
        terms, factors = self.terms, [self.factor, self.terms.factor]
        values, carry = np.tile(terms.x.lower, (len(sets), 1)), terms.carrier(centre)
        with np.errstate(all="ignore"):
            for piece in terms.pieces(centre, self.censored, [self.factor]):
                rows, shape = piece.rows, (len(sets) + _MOST_STEPS, len(piece.rows))
                points = piece.rule.quantiles(rng.random(shape), terms.accuracy)
                logs = joint_log_density(factors, centre, terms.nodes(rows, points))
                steps = 1
                for m, params in enumerate(sets):
                    while True:
                        offered = slice(m, m + steps + 1)
                        nodes, ratios = terms.nodes(rows, points[offered]), -logs[offered]
                        if carry is not None:
                            nodes, log_rates = carry(nodes, params)
                            ratios = ratios + log_rates
                        ratios += joint_log_density(factors, params, nodes)
                        change = np.abs(np.diff(ratios, axis=0)).mean()
                        if change ** (steps + 1) < _MOST_ERROR:
                            break
                        if (steps := steps + 1) > _MOST_STEPS:
                            return None
                    values[m, rows] = _last_accepted(nodes.x[0], ratios, rng)
        return np.clip(values, terms.x.lower, terms.x.upper, out=values)[:, None]


def _last_accepted(offers: Array, log_ratios: Array, rng: np.random.Generator) -> Array:
    """Where an independence sampler ends, that starts at the first of its `offers`."""
    value, here = offers[0], log_ratios[0]
    for offer, there in zip(offers[1:], log_ratios[1:]):
        moves = there - here > -rng.exponential(size=len(value))
        value, here = np.where(moves, offer, value), np.where(moves, there, here)
    return value
