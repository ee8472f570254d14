"""Any ordinary fit, seen near its maximum as a problem in least squares."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from censreg.numerics.newton import inverse_information
from censreg.typing import Array

#: Multiplies columns by a symmetric square root of the information in the linear predictor.
Whitener = Callable[[Array], Array]


def scaling_rows(precisions: Array) -> Whitener:
    """The whitener of independent rows."""
    roots = np.sqrt(precisions)[:, None]
    return lambda columns: columns * roots


@dataclass(frozen=True, eq=False)
class LeastSquares:
    """Every array has a row for each row of the data, and is zero in those that a fit left out."""

    #: The derivative of the predictor in each coefficient.
    columns: Array
    whiten: Whitener
    #: The derivative of the weighted log-likelihood in each row's predictor.
    residuals: Array

    def rows_of(self, columns: Array) -> Array:
        """Rows whose cross-product is the information in these columns' coefficients."""
        return self.whiten(columns)

    def scores_of(self, columns: Array) -> Array:
        """Each row's share of the gradient in these columns' coefficients."""
        return columns * self.residuals[:, None]

    @cached_property
    def rows(self) -> Array:
        """`rows_of` the fit's own columns."""
        return self.rows_of(self.columns)

    @cached_property
    def bread(self) -> Array:
        """The inverse of their information."""
        return inverse_information(-self.rows.T @ self.rows)

    @property
    def loads(self) -> Array:
        """How far the coefficients move for each unit that a row's predictor is raised."""
        return -self.whiten(self.rows) @ self.bread

    def beside(self, added: Array) -> tuple[Array, Array, Array]:
        """For columns that the fit lacks: their scores and information, once its own are fitted.

        Also how far its coefficients are biased by each one's true coefficient.
        """
        rows = self.rows_of(added)
        overlap = self.rows.T @ rows
        bias = self.bread @ overlap
        return self.scores_of(added - self.columns @ bias), rows.T @ rows - overlap.T @ bias, bias
