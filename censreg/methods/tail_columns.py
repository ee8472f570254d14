"""The columns that give the unseen tail of each covariate a level and a scale of its own."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from censreg.errors import NotApplicableError
from censreg.formula.design import Design
from censreg.formula.known import within_bounds
from censreg.numerics.scaling import independent_columns
from censreg.typing import Array

#: Informative rows that a tail needs for its level, for a scale, and for a second shape. With
#: fewer, the next column would add more noise than it removes bias.
_FOR_LEVEL, _FOR_SCALE, _FOR_SHAPE = 4, 25, 60


@dataclass(frozen=True, eq=False)
class Tail:
    """The rows in which one covariate has an open end on one side."""

    number: int
    rows: Array


def find_tails(design: Design) -> list[Tail]:
    """Every tail; refuses bounds that would leave nothing else to estimate a slope from."""
    tails = []
    for number, x in enumerate(design.x):
        options = [x.open_below]
        if (from_zero := (x.lower == 0) & x.interval & ~x.open_below).any() and _diverges(
            design, number
        ):
            # Under a logarithm such a bracket is a tail too, if the rest can spare it.
            options.insert(0, x.open_below | from_zero)
        # Rows whose terms are known need no law, however open their bounds.
        known, needed = design.complete, design.varying.width(number) + 1
        for below in options:
            closed = ~(below | x.right) | known
            if (
                len(np.unique(x.lower[closed].clip(-1e300) + 1j * x.upper[closed].clip(max=1e300)))
                >= needed
            ):
                break
        else:
            raise NotApplicableError(
                f"{x.name} has too few distinct values or closed brackets: its terms need {needed}, "
                "and any other row rests on a tail that no data show. Close the outer brackets if "
                "you can, as with a lower bound of 0. Otherwise use method='mle' with an x_model "
                "that you trust, or censreg.bounds, which gives a range without one."
            )
        sides = (below & ~x.right & ~known, x.right & ~known)
        tails += [Tail(number, rows) for rows in sides if rows.any()]
    return tails


def _diverges(design: Design, number: int) -> bool:
    values = [
        within_bounds(x, np.array([0.5]))[:, :1] * (j != number) for j, x in enumerate(design.x)
    ]
    with np.errstate(all="ignore"):
        return not np.isfinite(design.varying.at(np.zeros(1, int), values, strict=False)).all()


def tail_columns(
    design: Design, tails: list[Tail], centres: Array, signs: Array | None
) -> tuple[Array, Array]:
    """The free columns, for a design that holds conditional means; and the rows to leave out.

    `centres` is what the rest of each row predicts of each covariate. `signs` says which rows
    lie above their fit, for an outcome that cannot be fitted where all lie on one side.
    """
    weights, blocks, unused = design.law_weights, [], np.zeros(len(design), bool)
    for tail in tails:
        count = weights @ tail.rows
        if signs is not None:
            count = 2 * min(weights @ (tail.rows & signs), weights @ (tail.rows & ~signs))
        if count < _FOR_LEVEL:
            unused |= tail.rows
        else:
            blocks.append((tail, count))
    used = ~unused & (design.weights != 0)
    columns = [
        (rank, _standardised(values, tail.rows & used))
        for tail, count in blocks
        for rank, values in _freedoms(design, tail, count, centres)
    ]
    # Levels come first, so that it is the finer columns that give way to collinearity.
    free = np.array([values for _, values in sorted(columns, key=lambda pair: pair[0])])
    free = free.reshape(-1, len(design)).T
    # A hazard has no intercept among its columns, but one all the same.
    constant = np.ones((len(design), int(design.scaling.intercept is None and signs is not None)))
    keep = independent_columns(np.hstack([constant, design.exog, free])[used], 1e-6)
    return free[:, keep[len(keep) - free.shape[1] :]], unused


def _freedoms(
    design: Design, tail: Tail, count: float, centres: Array
) -> Iterator[tuple[int, Array]]:
    """What may take any coefficient within a tail, each with its rank."""
    own = design.varying.holding(tail.number)
    yield 0, np.ones(len(design))
    yield from ((0, factor) for factor in own.multipliers if factor is not None)
    if count >= _FOR_SCALE:
        yield from ((1, design.exog[:, j]) for j in own.positions)
    if count >= _FOR_SHAPE and len(design.x) == 1:
        yield 2, centres[:, tail.number]


def _standardised(values: Array, rows: Array) -> Array:
    """A column that is zero outside the rows, and within them has unit size and is centred."""
    column, inside = np.zeros(len(rows)), values[rows]
    if len(inside):
        spread = inside.std()
        varies = spread > 1e-9 * np.abs(inside).max()
        column[rows] = (inside - inside.mean()) / spread if varies else 1.0
    return column
