"""The columns that free the unseen tail of each covariate from the law that gave its means."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from censreg.design.design import Design
from censreg.design.known import within_bounds
from censreg.errors import NotApplicableError
from censreg.laws.calibration import Calibration
from censreg.laws.fitted import require_information
from censreg.numerics.scaling import independent_columns, require_full_rank
from censreg.typing import Array

#: Informative rows that a tail needs for a free level, and for a free scale. With fewer, the
#: column would add more noise than it removes bias.
_FOR_LEVEL, _FOR_SCALE = 4, 25
#: A tail may follow the rest of its row otherwise than the law says. This is the prior SD of each
#: such departure, as a share of the spread of the covariate's effect within that tail.
_DEPARTURE_SD = 0.3
#: With more covariates than this, their combination in the law stands for them.
_MOST_COVARIATES = 12


@dataclass(frozen=True, eq=False)
class Tail:
    """The rows in which one covariate has an open end on one side."""

    number: int
    rows: Array


def find_tails(design: Design) -> list[Tail]:
    """Every tail; refuses bounds that would leave nothing else to estimate a slope from."""
    tails, known = [], design.complete
    for number, x in enumerate(design.x):
        require_information(x)
        options, from_zero = [x.open_below], (x.lower == 0) & x.interval
        if (from_zero & ~x.open_below).any() and _diverges(design, number):
            # Under a logarithm such a bracket is a tail too, if the rest can spare it.
            options.insert(0, x.open_below | from_zero)
        needed = design.varying.width(number) + 1
        for below in options:
            closed = ~(below | x.right) | known
            if len(np.unique(x.recorded[closed])) >= needed:
                break
        else:
            raise NotApplicableError(
                f"{x.name} has too few distinct values or closed brackets: its terms need "
                f"{needed}, and any other row rests on a tail that no data show.",
                "Close the outer brackets if you can, as with a lower bound of 0. A likelihood "
                "needs an x_model that you trust; censreg.bounds gives a range without one.",
                ["mle"],
            )
        sides = (below & ~x.right & ~known, x.right & ~known)
        tails += [Tail(number, rows) for rows in sides if rows.any()]
    return tails


def _diverges(design: Design, number: int) -> bool:
    """Whether some column is infinite where one covariate is zero."""
    middles = [within_bounds(x, np.array([0.5]))[:, :1] for x in design.x]
    values = [middle * (j != number) for j, middle in enumerate(middles)]
    with np.errstate(all="ignore"):
        return not np.isfinite(design.varying.at(np.zeros(1, int), values, strict=False)).all()


def free_columns(design: Design, tails: list[Tail], signs: Array | None) -> tuple[Array, Array]:
    """Each tail's level and scale, for a design that holds conditional means; and the rows to use.

    `signs` says which rows lie above their fit, for an outcome that cannot be fitted to a tail
    whose rows all lie on one side.
    """
    weights, counts, used = design.law_weights, [], design.weights != 0
    for tail in tails:
        count = weights @ tail.rows
        if signs is not None:
            count = 2 * min(weights @ (tail.rows & signs), weights @ (tail.rows & ~signs))
        counts.append(count)
        used = used & ~(tail.rows & (count < _FOR_LEVEL))
    found = [
        (needs, count >= needs, _within(tail.rows & used, weights, values[None], 1.0)[0])
        for tail, count in zip(tails, counts)
        for needs, values in _freedoms(design, tail)
    ]
    # Levels come first, so that it is a scale that gives way to collinearity.
    found.sort(key=lambda each: each[0])
    free = np.array([column for *_, column in found]).reshape(-1, len(design)).T
    distinct = independent_columns(free, 1e-6)
    # Even a scale that the rows cannot afford must leave every coefficient determined.
    every = np.hstack([free[:, distinct], design.exog])[used]
    names = ("",) * int(distinct.sum()) + design.scaling.names
    require_full_rank(every, names, "Apart from the open ends", "Remove it.", ["mle"])
    return free[:, distinct & np.array([affords for _, affords, _ in found], bool)], used


def _freedoms(design: Design, tail: Tail) -> Iterator[tuple[int, Array]]:
    """What may take any coefficient within a tail, each with the rows that it needs."""
    own = design.varying.holding(tail.number)
    yield from ((_FOR_LEVEL, level) for level in [np.ones(len(design)), *own.factors_beside])
    yield from ((_FOR_SCALE, design.exog[:, j]) for j in own.positions)


def departures(
    design: Design, tails: list[Tail], law: Calibration, effects: list[Array], excess: Array
) -> Array:
    """Further ways in which the tails may differ from the law, each scaled by its prior SD.

    A departure matters only as much as its covariate does, so the prior follows the `effects`,
    and each tail's `excess` variance. Few rows leave it to the prior, and many settle it, so that
    no bias outlasts a large sample.
    """
    weights, z, found = design.law_weights, design.covariates["x"].matrix.T[1:], []
    for tail, more in zip(tails, excess):
        j, rows = tail.number, tail.rows & (design.weights != 0)
        if not rows.any():
            continue
        part, effect = law.parts[j], effects[j][:, rows]
        bound = np.where(np.isinf(part.bounds[0]), part.bounds[1], part.bounds[0]) + part.index
        raw = np.array([part.index, law.normals.centres[:, j], np.nan_to_num(bound, posinf=0)])
        axes = _within(rows, weights, raw)
        first, second = np.triu_indices(len(axes))
        beside = design.varying.holding(j).factors_beside
        columns = np.vstack(
            [
                z if len(z) <= _MOST_COVARIATES else axes[:1],
                axes[1:],
                axes[first] * axes[second],
                *(axes * factor for factor in beside),
            ]
        )
        columns = _within(rows, weights, columns)
        others = np.setdiff1d(design.varying.positions, design.varying.holding(j).positions)
        if 0 < len(others) <= _MOST_COVARIATES:
            # The other censored covariates share one departure's variance between them.
            flags = [other.rows for other in tails if other.number != j]
            shared = _within(rows, weights, np.vstack([design.exog.T[others], *flags]))
            shared /= np.sqrt(len(design.x) - 1)
            columns = np.vstack([columns, shared])
        # What a row's other columns add to the effect's mean, as `age` does, is no part of X.
        size = np.sqrt(np.average(effect.var(axis=0), weights=weights[rows]) + more)
        found.append(_DEPARTURE_SD * size * columns[columns.any(axis=1)])
    return np.vstack([np.empty((0, len(design))), *found]).T


def _within(rows: Array, weights: Array, values: Array, constant: float = 0.0) -> Array:
    """Each row of a matrix, standardised in the `rows` and zero elsewhere.

    One that does not vary there becomes `constant`.
    """
    found = np.zeros(values.shape)
    if rows.any():
        inside, shares = values[:, rows], weights[rows] / weights[rows].sum()
        centred = inside - (inside @ shares)[:, None]
        spread = np.sqrt(centred**2 @ shares)[:, None]
        varies = spread > 1e-9 * np.abs(inside).max(axis=1, keepdims=True)
        found[:, rows] = np.where(varies, centred / np.where(varies, spread, 1), constant)
    return found
