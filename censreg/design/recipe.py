"""A formula frozen on its data, which can then make the same design from new data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from censreg.design.covariates import CovariateRecipe
from censreg.design.design import Design
from censreg.design.implied import Implied
from censreg.design.known import with_known_rows
from censreg.design.nonlinear import NonlinearMean
from censreg.design.rows import RowReader, Rows
from censreg.design.syntax import CensCall, true_name
from censreg.design.terms import Terms, require_finite
from censreg.design.varying import VaryingColumns
from censreg.errors import DataError, OptionError, which_rows
from censreg.numerics.scaling import Scaling
from censreg.reading.cells import read_numbers
from censreg.reading.censored import Censored
from censreg.reading.table import Table
from censreg.reading.weights import weight_unit
from censreg.typing import Array, Frame

#: Per-row options that hold labels; the others hold numbers.
LABEL_OPTIONS = ("groups", "strata")
#: Per-row options that a prediction needs again.
_PREDICTION_OPTIONS = ("offset", "exposure", "strata")


@dataclass(eq=False)
class Recipe:
    """Everything needed to turn a table into a `Design`."""

    formula: str
    reader: RowReader
    calls: list[CensCall]
    terms: Terms
    scaling: Scaling
    covariates: dict[str, CovariateRecipe]
    #: For each per-row option given, its column's name or its one value; None if it was an array.
    options: dict[str, str | float | None]
    #: The length of the caller's data, and how many rows were dropped, by cause.
    n_given: int
    n_dropped: int
    gaps: dict[str, int]
    response_name: str
    #: Pairs of a censored covariate and a column that looks like its undeclared entry.
    likely_entries: list[tuple[str, str]] = field(default_factory=list)
    mean: NonlinearMean | None = None
    #: The labels of a Cox model's strata.
    strata: Any = None
    implied: Implied = field(default_factory=Implied)
    #: What to write instead, if a time to an event seems to be stored once per visit.
    countdown: str | None = None
    #: Whether the terms depend on X alone, so that its bounds can settle them.
    settled_by_bounds: bool = True
    #: The labels of `groups`, in the order of their numbers.
    subjects: Any = ()

    def read(self, data: Frame, **options: Any) -> Rows:
        """New rows, which need no outcome. Rows with a gap are left out."""
        table, extras = Table(data), {}
        for key in _PREDICTION_OPTIONS:
            given = self.options.get(key) if options.get(key) is None else options[key]
            if given is not None:
                extras[key] = table.aligned(given, key)
            elif key in self.options:
                raise OptionError(f"The fit had an array as its {key}, so pass {key}= here too.")
        all_terms = self._all_terms(["x"])
        for terms in all_terms:
            terms.require_row_wise([f for f in terms.factors if not f.true_values])
        factors = [factor for terms in all_terms for factor in terms.factors]
        return self.reader.read(table, factors, self.calls, extras)

    def levels(self, alias: str) -> list[Any] | None:
        """The levels of a column that enters as categories."""
        column, terms = self.terms.columns[alias], self.terms
        coded = any(terms.is_categorical(f) and f.columns == [alias] for f in terms.factors)
        few = column.dtype.kind not in "if" or (coded and column.nunique() <= 50)
        return list(pd.factorize(column, sort=True)[1]) if few else None

    def column_of(self, number: int) -> Any:
        """The column that holds a censored covariate's value or lower bound; else its call."""
        keywords = dict((call := self.calls[number]).keywords)
        return self.reader.names.get((keywords.get("value") or keywords["lower"]).code, call.label)

    def sources(self) -> list[set[Any]]:
        """For each column of the design, the columns of the data that it is made from."""
        return [
            {self.reader.names[alias] for piece in pieces for alias in piece.factor.columns}
            | {self.column_of(j) for piece in pieces for j in piece.factor.true_values}
            for pieces in self.terms.pieces
        ]

    def with_columns(self, design: Design, columns: Mapping[str, Any]) -> Design:
        """A design whose terms are evaluated on other values of the observed columns."""
        if self.mean is not None:
            return self.mean.placed_in(design, columns)
        raw = self.terms.products(self.terms.observed_values(columns, design.labels), len(design))
        varying = VaryingColumns.of(self.terms, self.scaling, raw, columns)
        return replace(design, exog=self.scaling.apply(raw), varying=varying)

    def with_knots(self, design: Design, values: Sequence[Array]) -> tuple[Recipe, Design]:
        """The recipe and its own design, with each spline of X set on these values of it."""
        terms = self.terms.with_knots(values)
        rows = Rows(design.kept, design.labels, dict(terms.columns), list(design.x), {}, {})
        partial = observed_part(terms, rows)
        whole = with_recorded(terms, partial, rows, design.x)
        scaling = scaling_of(whole, terms, design.weights)
        varying = VaryingColumns.of(terms, scaling, partial, rows.columns)
        design = replace(design, exog=scaling.apply(whole), scaling=scaling, varying=varying)
        return replace(self, terms=terms, scaling=scaling), with_known_rows(design)

    def design(self, data: Frame, **options: Any) -> Design:
        """The design of new rows."""
        rows = self.read(data, **options)
        raw = {terms: observed_part(terms, rows) for terms in self._all_terms(["x"])}
        whole = with_recorded(self.terms, raw[self.terms], rows, rows.censored)
        read = read_extras(rows)
        if "strata" in read:
            read["strata"] = (
                pd.Index(self.strata)
                .astype(object)
                .get_indexer(rows.extras["strata"].astype(object))
            )
            if (unseen := read["strata"] < 0).any():
                raise DataError(
                    f"The fit never saw the stratum of {which_rows(unseen, rows.labels)}."
                )
        implied = self.implied.columns(rows.censored, read, training=False)
        return self.assemble(rows, raw, whole, implied, read, ["x"])

    def _all_terms(self, keys: Sequence[str]) -> list[Terms]:
        return list(dict.fromkeys([self.terms, *(self.covariates[key].terms for key in keys)]))

    def assemble(
        self,
        rows: Rows,
        raw: Mapping[Terms, Array],
        whole: Array,
        implied: Mapping[str, Array],
        extras: dict[str, Array],
        keys: Sequence[str],
        per_subject: bool = False,
    ) -> Design:
        """Standardise the raw matrices, and gather the design."""
        weights = extras.pop("weights", None)
        unit = None if weights is None else weight_unit(weights)
        made = {r: r.apply(raw[r.terms], implied) for r in {self.covariates[key] for key in keys}}
        design = Design(
            y=None,
            exog=self.scaling.apply(whole),
            scaling=self.scaling,
            x=tuple(rows.censored[: len(self.calls)]),
            varying=VaryingColumns.of(self.terms, self.scaling, raw[self.terms], rows.columns),
            covariates={key: made[self.covariates[key]] for key in keys},
            weights=np.ones(len(rows.kept)) if weights is None else weights / unit,
            labels=rows.labels,
            kept=rows.kept,
            extras=extras,
            weight_unit=unit,
            per_subject=per_subject,
        )
        if self.mean is not None:
            return self.mean.placed_in(design, rows.columns)
        return with_known_rows(design) if self.settled_by_bounds else design


def read_extras(rows: Rows) -> dict[str, Array]:
    """The per-row options as numbers; an exposure joins the offset."""
    extras = {}
    for key, column in rows.extras.items():
        if key in LABEL_OPTIONS:
            extras[key] = pd.factorize(column, sort=True)[0]
            continue
        values = read_numbers(column, rows.labels).copy()
        label = f"The {key} {column.name!r}"
        if key == "exposure":
            with np.errstate(all="ignore"):
                key, values, label = "offset", np.log(values), f"The log of {column.name!r}"
        require_finite(values, label, rows.labels)
        extras[key] = extras.get(key, 0) + values
    return extras


def observed_part(terms: Terms, rows: Rows) -> Array:
    """The design with every factor that holds X left out."""
    return terms.products(terms.observed_values(rows.columns, rows.labels), len(rows.kept))


def with_recorded(terms: Terms, partial: Array, rows: Rows, x: Sequence[Censored]) -> Array:
    """Complete the design at the recorded values, which need be finite only in exact rows."""
    data = rows.columns | {true_name(j): column.recorded for j, column in enumerate(x)}
    values = {f: terms.evaluate(f, data) for f in terms.factors if f.true_values}
    for factor, value in values.items():
        exact = np.logical_and.reduce([x[j].exact for j in factor.true_values])
        numbers = np.where(value < 0, np.nan, 0) if terms.is_categorical(factor) else value
        require_finite(numbers, factor.label, rows.labels, exact)
    with np.errstate(invalid="ignore"):
        return partial * terms.products(values, len(partial))


def scaling_of(whole: Array, terms: Terms, weights: Array | None) -> Scaling:
    """What standardises a design, in which censored rows may be infinite."""
    finite = np.isfinite(whole)
    whole = whole if finite.all() else np.where(finite, whole, 0)
    return Scaling.of(whole, terms.names, weights, terms.has_baseline)
