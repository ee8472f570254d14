"""Standardised columns, so that no result depends on the units of the data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd

from censreg.errors import DataError, listing
from censreg.typing import Array

#: A column that others explain to within this share of its variance is collinear.
_COLLINEAR = 1e-11


class Units(Protocol):
    """Named parameters, and how their standardised values become the user's."""

    @property
    def names(self) -> tuple[str, ...]: ...

    @property
    def to_user(self) -> Array: ...

    @property
    def intercept(self) -> int | None: ...


@dataclass(frozen=True, eq=False)
class Scaling:
    """A shift and a scale for each column of a design."""

    names: tuple[str, ...]
    center: Array
    spread: Array
    intercept: int | None

    @classmethod
    def of(
        cls,
        matrix: Array,
        names: tuple[str, ...],
        weights: Array | None = None,
        baseline: bool = False,
    ) -> Scaling:
        """Scale every column, and centre them if an intercept or a `baseline` absorbs the shift."""
        intercept = names.index("Intercept") if "Intercept" in names else None
        share = (
            np.full(len(matrix), 1 / len(matrix)) if weights is None else weights / weights.sum()
        )
        center = share @ matrix if baseline or intercept is not None else np.zeros(len(names))
        if intercept is not None:
            center[intercept] = 0.0
        shifted = matrix - center
        spread = np.sqrt(share @ np.square(shifted, out=shifted))
        if intercept is not None:
            spread[intercept] = 1.0
        # Rounding in the mean must not make a constant column look as if it varied.
        return cls(names, center, np.where(spread > 1e-11 * np.abs(center), spread, 1.0), intercept)

    def apply(self, matrix: Array) -> Array:
        """The standardised matrix, stored by column."""
        scaled = np.subtract(matrix, self.center, order="F")
        scaled /= self.spread
        return scaled

    @property
    def to_user(self) -> Array:
        """The matrix that turns standardised coefficients into the user's."""
        matrix = np.diag(1 / self.spread)
        if self.intercept is not None:
            matrix[self.intercept] -= self.center / self.spread
        return matrix

    def frame(self, coefficients: Mapping[str, Array]) -> pd.DataFrame:
        """Sets of standardised coefficients side by side, in the user's units."""
        return pd.DataFrame(
            {k: self.to_user @ v for k, v in coefficients.items()}, list(self.names)
        )

    def with_columns(self, names: Sequence[str]) -> Scaling:
        """The scaling with further columns, which are left as they are."""
        center, spread = (
            np.append(self.center, [0.0] * len(names)),
            np.append(self.spread, [1.0] * len(names)),
        )
        return Scaling((*self.names, *names), center, spread, self.intercept)

    def select(self, columns: Array) -> Scaling:
        """The scaling of some of the columns."""
        names = tuple(self.names[j] for j in columns)
        intercept = names.index("Intercept") if "Intercept" in names else None
        return Scaling(names, self.center[columns], self.spread[columns], intercept)


def independent_columns(matrix: Array, tolerance: float = _COLLINEAR) -> Array:
    """Mark each standardised column that those before it do not explain."""
    gram = matrix.T @ matrix
    floor = tolerance * np.maximum(np.diag(gram), 1e-9 * len(matrix))
    keep = np.zeros(len(gram), bool)
    for j in range(len(gram)):
        keep[j] = gram[j, j] > floor[j]
        if keep[j]:
            gram[j:, j:] -= np.outer(gram[j:, j], gram[j, j:] / gram[j, j])
    return keep


def require_full_rank(
    matrix: Array, names: tuple[str, ...], where: str, remedy: str, instead: Sequence[str] = ()
) -> None:
    """Refuse a design whose coefficients cannot all be told apart."""
    keep = independent_columns(matrix)
    if not keep.all():
        redundant = [name for name, kept in zip(names, keep) if not kept]
        if any(name.startswith(("cr(", "cc(")) for name in redundant):
            remedy = "Add constraints='center' to the spline, which otherwise holds an intercept."
            instead = ()
        raise DataError(
            f"{where}, {listing(redundant)} is constant or a combination of the other columns, "
            f"so its coefficient cannot be estimated.",
            remedy,
            instead,
        )
