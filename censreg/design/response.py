"""The left of a formula."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from censreg.design.namespace import Namespace
from censreg.design.rows import Rows, quoting_bad_cells
from censreg.design.syntax import CensCall, Expression
from censreg.design.terms import require_finite
from censreg.errors import DataError, FormulaError, listing, which_rows
from censreg.reading.cells import read_numbers
from censreg.reading.censored import Censored
from censreg.reading.table import as_series, is_text
from censreg.typing import Array


@dataclass(frozen=True, eq=False)
class Response:
    """The outcome as written: columns of numbers, or one censored variable."""

    name: str
    labels: pd.Index
    columns: list[Array]
    censored: Censored | None = None

    def single(self, model: str) -> Array:
        """The one uncensored column that most models take."""
        if self.censored is not None:
            raise FormulaError(
                f"{model} takes an outcome that is fully observed. For {self.name}, use tobit, "
                "aft or phreg."
            )
        if len(self.columns) != 1:
            raise FormulaError(f"{model} needs exactly one outcome on the left of ~.")
        return self.columns[0]

    def refuse(self, bad: Array, values: Array, need: str) -> None:
        """Refuse values that the outcome's distribution cannot take."""
        if bad.any():
            raise DataError(
                f"The outcome {self.name} holds {listing(np.unique(values[bad]))} in "
                f"{which_rows(bad, self.labels)}, but {need}."
            )


def read_response(
    outcome: list[Expression] | CensCall, rows: Rows, namespace: Namespace
) -> Response:
    """Evaluate the outcome on the usable rows."""
    if isinstance(outcome, CensCall):
        y = rows.censored[-1]
        if "entry" in rows.extras:
            y = y.after(read_numbers(rows.extras["entry"], rows.labels))
        return Response(outcome.label, rows.labels, [], y)
    columns = []
    for piece in outcome:
        with quoting_bad_cells([] if piece.code in rows.columns else [(piece,)], rows):
            value = namespace.evaluate(piece.code, rows.columns, piece.label)
        if np.shape(value) != (len(rows.kept),):
            raise FormulaError(f"The outcome {piece.label} must be one column of the data.")
        column = as_series(value, piece.label)
        try:
            columns.append(read_numbers(column, rows.labels).copy())
        except DataError as error:
            if not is_text(column):
                raise
            levels = column.unique()
            advice = (
                f"To say which value is the event, write I({piece.label} == {listing(levels[:1])})."
                if len(levels) == 2
                else "For results such as <0.5, use tobit with cens()."
            )
            raise DataError(f"The outcome {error} {advice}") from None
        require_finite(columns[-1], f"The outcome {piece.label}", rows.labels)
    return Response(" + ".join(piece.label for piece in outcome), rows.labels, columns)
