"""The log-likelihood as a sampler needs it: thousands of values, and no derivatives."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from censreg.errors import ConvergenceError
from censreg.likelihood.model import JointModel
from censreg.likelihood.univariate import UnivariateIntegrator
from censreg.numerics import progress
from censreg.numerics.kept_nodes import Kept
from censreg.numerics.louis import Likelihood, Piece
from censreg.typing import Array

#: The nodes that each row keeps, at each level. The last level lays fresh ones at every point.
LEVELS = (5, 7, 10, 14, 20, np.inf, None)
#: Errors in the log-likelihood with this SD move no posterior mean by more than so many SDs.
_MOST_ERROR = 0.1


class SampledLikelihood:
    """A likelihood, with its prior, on nodes that stay as they were laid at the `mode`."""

    def __init__(self, joint: JointModel, mode: Array, level: int) -> None:
        likelihood = joint.likelihood(mode)
        self.penalty, count = likelihood.penalty, LEVELS[level]
        self.value: Callable[[Array], float] = lambda params: likelihood.by_row(params).sum()
        if count is not None:
            self.value = _kept(likelihood, mode, count)

    def __call__(self, params: Array) -> float:
        progress.step()
        try:
            with np.errstate(all="ignore"):
                total = float(self.value(params) - params @ self.penalty @ params / 2)
        except ConvergenceError:
            return -np.inf
        return total if np.isfinite(total) else -np.inf


def _kept(likelihood: Likelihood, centre: Array, count: float) -> Callable[[Array], float]:
    terms, parts = likelihood.terms if isinstance(likelihood, UnivariateIntegrator) else None, []
    for block in likelihood.blocks:
        for piece in block.pieces(centre):
            if terms and not block.fixed and piece.rule.points.size > count * len(piece.rows):
                rule = piece.rule.condensed(int(count))
                piece = Piece(piece.rows, terms.nodes(piece.rows, rule.points), rule)
            parts.append((Kept.of(block, piece, centre), block.weights[piece.rows]))
    # An unseen tail's length varies too much for nodes that stay put.
    carry = terms.carrier(centre) if terms else None
    return lambda params: sum(float(w @ kept.log_ratios(params, carry)) for kept, w in parts)


def cheapest_level(joint: JointModel, mode: Array, draws: Array, first: int) -> int:
    """The quickest level, from the `first`, that is accurate at some draws from the posterior."""
    last = len(LEVELS) - 1
    exact = np.array(list(map(SampledLikelihood(joint, mode, last), draws)))
    for level in range(first, last):
        errors = np.array(list(map(SampledLikelihood(joint, mode, level), draws))) - exact
        if errors.std() < _MOST_ERROR:
            return level
    return last
