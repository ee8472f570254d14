"""The maximum of a likelihood of very many rows, in about two passes over them all.

A subsample finds the neighbourhood. One pass then shows how all rows differ from the subsample,
and that difference is so nearly quadratic that the search can go on with the subsample alone. A
last pass confirms where that ends.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import linalg

from censreg.errors import ConvergenceError
from censreg.numerics.louis import Evaluation, Likelihood
from censreg.numerics.newton import Maximum, inverse_information, maximize
from censreg.typing import Array

#: Above this many rows a subsample is used. It has this share of them, and at least so many.
MANY_ROWS, _SHARE, _FEWEST = 16_000, 0.08, 4_000
#: In every direction, the subsample's information must be within this factor of that of all rows.
_LIKENESS = 4.0
#: A last step this short, in standard errors, leaves the information as it is.
_LAST_STEP = 0.2
#: With this many rows a standard error's own sampling error is ten times this.
_TOLERANCE = 1e-3


def spaced_rows(key: Array, weights: Array, count: int) -> tuple[Array, Array]:
    """Rows evenly spaced in the order of a key, so that their order in the data plays no part.

    Each is drawn in proportion to its weight. Also returns how often.
    """
    order = np.argsort(key)
    totals = np.cumsum(weights[order])
    places = np.searchsorted(totals, (np.arange(count) + 0.5) * totals[-1] / count)
    rows, counts = np.unique(order[places], return_counts=True)
    return rows, counts.astype(float)


def standing_for_all(key: Array, weights: Array, z: Array) -> tuple[Array, Array]:
    """The rows of a subsample, and weights with which they stand for all.

    Rows whose standardised covariates `z` are unusual are favoured, so that no rare level is lost.
    """
    squares = np.einsum("np,np->n", z, z)
    favour, count = 1 + squares / squares.mean(), max(int(_SHARE * len(key)), _FEWEST)
    rows, counts = spaced_rows(key, weights * favour, count)
    return rows, counts * (weights @ favour) / count / favour[rows]


def maximize_many(
    whole: Likelihood,
    part: Likelihood,
    start: Array,
    smoothed: Likelihood | None = None,
) -> Maximum[Evaluation]:
    """Maximise `whole`, with the help of the same likelihood on a `part` that stands for it.

    If the part is no help, the search goes on in `whole`, or in a `smoothed` form of it.
    """
    # In units of the standard errors of all rows, the part's own error is several.
    params = maximize(part, start, tolerance=3.0, penalty=part.penalty).params
    for passes in range(1, 5):
        try:
            here = whole(params)
            step = inverse_information(here.hessian) @ here.gradient
            if (square := float(step @ here.gradient)) < _LAST_STEP**2:
                return Maximum(params + step, here.value + square / 2, here, passes)
            sample = part(params)
            ratios = linalg.eigvalsh(-sample.hessian, -here.hessian)
            if not 1 / _LIKENESS < ratios[0] <= ratios[-1] < _LIKENESS:
                break
            surrogate = _corrected(part, params, here, sample)
            params = maximize(surrogate, params, 1.0, 10, part.penalty).params
        except (ConvergenceError, ValueError):
            break
    return maximize(smoothed or whole, params, _TOLERANCE, penalty=whole.penalty)


def _corrected(
    part: Likelihood, centre: Array, whole: Evaluation, sample: Evaluation
) -> Callable[[Array], Evaluation]:
    """The part's likelihood, plus the quadratic that makes it agree with all rows at `centre`."""
    slope, bend = whole.gradient - sample.gradient, whole.hessian - sample.hessian

    def evaluate(params: Array) -> Evaluation:
        step = params - centre
        found = part(params) if step.any() else sample
        return replace(
            whole,
            value=whole.value + found.value - sample.value + step @ (slope + bend @ step / 2),
            gradient=found.gradient + slope + bend @ step,
            hessian=found.hessian + bend,
        )

    return evaluate
