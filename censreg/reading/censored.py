"""A column of values that are known only to lie between two bounds."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from censreg.errors import DataError, which_rows
from censreg.reading.forms import COLUMN_KEYWORDS, checked_bounds, read_bounds
from censreg.reading.table import as_series
from censreg.typing import Array


@dataclass(frozen=True, eq=False)
class Censored:
    """Bounds on a true value, one pair per row.

    Parameters
    ----------
    lower, upper : ndarray
        Equal bounds are an exact value, an infinite bound is an open end, and
        two NaN are a missing value.
    entry : ndarray, optional
        Delayed entry: the row is in the data only because its value exceeds this.
    name : str
        What messages call the column.
    labels : pandas.Index, optional
        What messages call the rows.
    limit : ndarray, optional
        The limit that applied to each row, exact or not, where that is known.

    Examples
    --------
    >>> lead = Censored.parse(["3.2", "<0.5", "10-20"])
    >>> lead.lower.tolist(), lead.upper.tolist()
    ([3.2, -inf, 10.0], [3.2, 0.5, 20.0])
    """

    lower: Array
    upper: Array
    entry: Array | None = None
    name: str = "X"
    labels: pd.Index | None = None
    limit: Array | None = None

    def __post_init__(self) -> None:
        for field in ("lower", "upper", "entry"):
            if getattr(self, field) is not None:
                object.__setattr__(self, field, np.asarray(getattr(self, field), dtype=float))

    @staticmethod
    def parse(text: Any, **keywords: Any) -> Censored:
        """Read laboratory strings such as ``<0.5``, ``>100``, ``10-20`` and ``ND``.

        The keywords are those of ``cens()``: `below` gives the limit for ``ND``,
        ``decimal=","`` reads decimal commas, and ``thousands=","`` reads ``$25,000 to $49,999``.
        """
        return Censored.of_columns(keywords | {"value": text})

    @classmethod
    def of_columns(cls, keywords: Mapping[str, Any]) -> Censored:
        """The column that the keywords of ``cens()`` describe, given as arrays."""
        first = keywords.get("value", keywords.get("lower"))
        if np.ndim(first) != 1:
            raise DataError("Give a list, an array or a Series with one cell per row.")
        labels = first.index if isinstance(first, pd.Series) else pd.RangeIndex(np.size(first))
        name = str(getattr(first, "name", None) or "value")
        columns = {
            key: as_series(column, name if key == "value" else key)
            for key, column in keywords.items()
            if key in COLUMN_KEYWORDS and np.ndim(column)
        }
        return cls.read({**keywords, **columns}, name, labels)

    @classmethod
    def read(
        cls, keywords: Mapping[str, Any], name: str, labels: pd.Index, training: bool = False
    ) -> Censored:
        """The column that the keywords of one ``cens()`` call describe."""
        return cls(**vars(read_bounds(keywords, name, labels, training)), name=name, labels=labels)

    def after(self, entry: Array) -> Censored:
        """The same bounds, after a delayed entry."""
        lower, upper = checked_bounds(self.lower, self.upper, entry, self.name, self.labels)
        return Censored(lower, upper, entry, self.name, self.labels)

    def __len__(self) -> int:
        return len(self.lower)

    @cached_property
    def exact(self) -> Array:
        """Rows whose value is known."""
        return self.lower == self.upper

    @property
    def missing(self) -> Array:
        """Rows about which nothing is known."""
        return np.isnan(self.lower)

    @cached_property
    def right(self) -> Array:
        """Rows known only to exceed a bound."""
        return self.upper == np.inf

    @cached_property
    def left(self) -> Array:
        """Rows known only to lie below a bound."""
        return self.lower == -np.inf

    @property
    def interval(self) -> Array:
        """Rows between two different, finite bounds."""
        return (self.lower < self.upper) & ~self.left & ~self.right

    @cached_property
    def recorded(self) -> Array:
        """The exact value, the one finite bound, or the midpoint of an interval."""
        low = np.where(self.left, self.upper, self.lower)
        with np.errstate(invalid="ignore"):
            return low + (np.where(self.right, low, self.upper) - low) / 2

    @cached_property
    def open_below(self) -> Array:
        """Non-detects. Beside exact positive values, "from 0 to the limit" is one too."""
        measured = self.entry is None and self.exact.any() and self.upper.min() > 0
        return self.left | (measured & (self.lower == 0) & ~self.right)

    @property
    def horizons(self) -> tuple[float, float]:
        """Below and above these, no row is closed on that side; infinite if none is open there."""
        below, above = self.open_below, self.right
        first = self.lower[~below].min(initial=self.upper.max()) if below.any() else -np.inf
        last = self.upper[~above].max(initial=self.lower.min()) if above.any() else np.inf
        return float(first), float(last)

    @cached_property
    def side(self) -> str | None:
        """ "right" or "left" if all censoring is on that side, and otherwise None."""
        if (self.exact | self.right).all():
            return "right"
        # Among positive values, "between 0 and the limit" is another way to write "below it".
        from_zero = (self.lower == 0) & ~self.right & (self.upper.min() > 0)
        return "left" if (self.exact | self.left | from_zero).all() and self.entry is None else None

    @cached_property
    def bound(self) -> Array:
        """Under one-sided censoring, the exact value or the limit."""
        return self.upper if self.side == "left" else self.lower

    @property
    def could_be_positive(self) -> bool:
        """Whether every row's bounds suit a law on positive values."""
        return bool((self.upper > 0).all() and (self.left | (self.lower >= 0)).all())

    @property
    def size(self) -> float:
        """The typical size of the values, for putting them on a scale near one."""
        return float(np.abs(np.nan_to_num(self.recorded)).mean()) or 1.0

    def counts(self) -> dict[str, int]:
        """Number of exact, left-, right- and interval-censored rows."""
        kinds = ("exact", "left", "right", "interval")
        return {kind: int(np.count_nonzero(getattr(self, kind))) for kind in kinds}

    def take(self, rows: Array) -> Censored:
        """The same column on some of its rows."""
        return replace(
            self,
            lower=self.lower[rows],
            upper=self.upper[rows],
            entry=None if self.entry is None else self.entry[rows],
            limit=None if self.limit is None else self.limit[rows],
            labels=None if self.labels is None else self.labels[rows],
        )

    def unbounded(self) -> Censored:
        """The same rows with nothing known of their values, beyond any delayed entry."""
        far = np.full(len(self), np.inf)
        return replace(self, lower=-far if self.entry is None else self.entry, upper=far)

    def which(self, mask: Array) -> str:
        """Name the rows under `mask`, for a message."""
        return which_rows(mask, self.labels)
