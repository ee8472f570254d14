"""How the scikit-learn estimators find censored values and covariates in X."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, field
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from censreg.design.design import Covariates
from censreg.errors import DataError, OptionError, listing
from censreg.imputers.coding import Coding
from censreg.numerics.scaling import independent_columns
from censreg.reading.censored import Censored
from censreg.reading.forms import COLUMN_KEYWORDS, SETTING_KEYWORDS
from censreg.reading.plausibility import warn_of_piles
from censreg.reading.table import Table
from censreg.reading.weights import read_weights, weight_unit
from censreg.typing import Array, Frame

#: A number given for one of these is a limit, not a column's position.
_LIMITS = ("below", "above", "limit")
#: Columns that say nothing more once the value is filled in.
_SPENT = ("observed", "censored", "remark", "upper")


@dataclass
class Sample:
    """The rows of X, read."""

    table: Table
    x: list[Censored]
    covariates: Covariates
    weights: Array
    #: The positions in the table of the rows that the other fields hold.
    rows: Array


def as_table(estimator: BaseEstimator, X: Frame, reset: bool) -> Table:
    """Validate X as scikit-learn does, leaving a frame's dtypes, and any text, as they are."""
    if not hasattr(X, "columns"):
        X = check_array(X, dtype=None, ensure_all_finite=False, estimator=estimator)
        if X.dtype.kind not in "OUS" or not any(isinstance(cell, str) for cell in X.flat):
            X = X.astype(float, copy=False)
    elif len(X) == 0:
        raise DataError("X has 0 samples, and at least one is needed.")
    validate_data(estimator, X, skip_check_array=True, reset=reset)
    return Table(X if hasattr(X, "columns") else pd.DataFrame(X, copy=False))


def sample_weights(sample_weight: ArrayLike | None, n: int) -> Array:
    """Weights as the fits take them."""
    if sample_weight is None:
        return np.ones(n)
    values = np.asarray(sample_weight, dtype=float)
    if values.shape != (n,) or not np.isfinite(values).all():
        raise DataError(f"sample_weight must hold one finite number for each of the {n} rows.")
    if not read_weights(pd.Series(values, name="sample_weight"), None).any():
        raise DataError("Every sample_weight is zero, so there is nothing to fit.")
    return values / weight_unit(values[values > 0])


@dataclass(eq=False, repr=False)
class CensoredColumns(BaseEstimator):
    """Base of the estimators that name columns with the keywords of ``cens()``.

    As dataclasses they get the explicit, unchanged constructor arguments that scikit-learn needs.
    """

    value: Any = None
    observed: Any = None
    _: KW_ONLY
    censored: Any = None
    side: Any = None
    below: Any = None
    above: Any = None
    lower: Any = None
    upper: Any = None
    entry: Any = None
    remark: Any = None
    codes: Any = None
    decimal: Any = None
    thousands: Any = None
    limit: Any = None
    covariates: Any = None

    if TYPE_CHECKING:
        # Set by `fit`; plain annotations would make them parameters of the dataclass.
        _independent: Any = field(init=False)
        _scaling: Any = field(init=False)

    def _read(self, X: Frame, sample_weight: ArrayLike | None = None, *, reset: bool) -> Sample:
        """Read X; in `fit`, `reset` learns the columns and leaves out rows with no weight."""
        if not reset:
            check_is_fitted(self)
        table = as_table(self, X, reset)
        if reset:
            self._locate(table)
        x = [self._censored(table, number, reset) for number in range(len(self._forms))]
        weights = sample_weights(sample_weight, len(table))
        columns = [table.column(table.names[j]) for j in self._covariates]
        if reset:
            self._codings = [Coding.of(column, weights, table.index) for column in columns]
        parts = [
            part for own, c in zip(self._codings, columns) for part in own.apply(c, table.index)
        ]
        raw = np.reshape(parts, (len(parts), len(table))).T
        if not reset:
            full = np.column_stack([np.ones(len(raw)), raw])[:, self._independent]
            return Sample(
                table,
                x,
                Covariates(self._scaling.apply(full), self._scaling),
                weights,
                np.arange(len(table)),
            )
        rows = np.flatnonzero(weights)
        if len(rows) < 2:
            raise DataError("X has 1 sample, and a law cannot be fitted to fewer than 2.")
        covariates = Covariates.of(
            raw[rows], [name for own in self._codings for name in own.names], weights[rows]
        )
        self._independent = np.flatnonzero(independent_columns(covariates.matrix))
        covariates = covariates.select(self._independent)
        self._scaling = covariates.scaling
        x = [column.take(rows) for column in x]
        for column in x:
            warn_of_piles(column.lower[column.exact], column.name)
        return Sample(table, x, covariates, weights[rows], rows)

    def _read_with_target(
        self, X: Frame, y: Any, sample_weight: ArrayLike | None
    ) -> tuple[Sample, Array]:
        """Read X for `fit`, and y in the rows that it keeps."""
        if y is None:
            name = type(self).__name__
            raise DataError(f"{name} requires y to be passed, but the target y is None.")
        sample, y = self._read(X, sample_weight, reset=True), column_or_1d(y, warn=True)
        if len(y) != len(sample.table):
            raise DataError(f"X has {len(sample.table)} rows, but y has {len(y)}.")
        return sample, y[sample.rows]

    def _locate(self, table: Table) -> None:
        """Find each censored column's keywords, with columns as positions."""
        given = {key: getattr(self, key) for key in (*COLUMN_KEYWORDS, *SETTING_KEYWORDS)}
        lists = {key: len(v) for key, v in given.items() if isinstance(v, list | tuple)}
        if len(set(lists.values())) > 1 or 0 in lists.values():
            raise OptionError(f"The lists must have one entry per censored column, not {lists}.")
        self._forms: list[tuple[dict[str, int], dict[str, Any]]] = []
        for number in range(max(lists.values(), default=1)):
            own = {k: v[number] if k in lists else v for k, v in given.items()}
            own = {key: value for key, value in own.items() if value is not None}
            columns = {k: _position(table, v, k) for k, v in own.items() if _is_column(k, v)}
            if not {"value", "lower"} & set(columns):
                raise OptionError(
                    "Name the censored column with value=, or with lower= and upper=."
                )
            self._forms.append((columns, {k: v for k, v in own.items() if k not in columns}))
        used = {j for columns, _ in self._forms for key, j in columns.items() if key != "entry"}
        if self.covariates is None:
            self._covariates = [j for j in range(len(table.names)) if j not in used]
            return
        named = [self.covariates] if np.ndim(self.covariates) == 0 else self.covariates
        self._covariates = [_position(table, name, "covariates") for name in named]
        if clash := used.intersection(self._covariates):
            raise OptionError(
                f"covariates= names {listing(table.names[j] for j in sorted(clash))}, which holds "
                "a bound, a limit or a flag and not a true value. Leave it out."
            )

    @property
    def _filled(self) -> list[int]:
        """The position of the column that holds each censored variable."""
        return [columns.get("value", columns.get("lower", 0)) for columns, _ in self._forms]

    @property
    def _kept(self) -> list[int]:
        """The positions of the columns that remain once values are filled in."""
        spent = {columns[key] for columns, _ in self._forms for key in _SPENT if key in columns}
        return [j for j in range(self.n_features_in_) if j not in spent]

    def _censored(self, table: Table, number: int, training: bool) -> Censored:
        columns, settings = self._forms[number]
        name = f"column {table.names[self._filled[number]]!r}"
        keywords = settings | {key: table.column(table.names[j]) for key, j in columns.items()}
        x = Censored.read(keywords, name, table.index, training)
        if x.missing.any():
            raise DataError(
                f"The {name} is missing (NaN) in {x.which(x.missing)}. A missing value is not a "
                "censored one. Drop those rows, or give each a flag and a limit."
            )
        return x

    def _input_names(self, input_features: Any) -> Array:
        """The names of the input's columns, checked as scikit-learn's transformers check them."""
        check_is_fitted(self)
        known = getattr(self, "feature_names_in_", None)
        if input_features is None:
            default = [f"x{j}" for j in range(self.n_features_in_)]
            return np.asarray(default if known is None else known, dtype=object)
        names = np.asarray(input_features, dtype=object)
        if known is not None and not np.array_equal(known, names):
            raise ValueError("input_features is not equal to feature_names_in_")
        if len(names) != self.n_features_in_:
            raise ValueError(
                "input_features should have length equal to number of features "
                f"({self.n_features_in_}), got {len(names)}"
            )
        return names


def _is_column(key: str, value: Any) -> bool:
    if key in SETTING_KEYWORDS or value is False:
        return False
    if key == "entry":
        return isinstance(value, str | Integral)
    return key not in _LIMITS or not isinstance(value, Real)


def _position(table: Table, label: Any, keyword: str) -> int:
    width = len(table.names)
    if isinstance(label, Integral):
        if not -width <= int(label) < width:
            raise DataError(f"{keyword}={label} is no position in X, which has {width} feature(s).")
        return int(label) % width
    if not isinstance(label, str):
        raise OptionError(
            f"{keyword}= takes a column's label or position, not {type(label).__name__}."
        )
    if label not in table:
        raise DataError(table.absence(label))
    return table.names.index(label)
