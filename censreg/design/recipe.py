"""A formula frozen on its data, which can then make the same design from new data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np
import pandas as pd

from censreg.design.covariates import CovariateRecipe, default_terms
from censreg.design.design import Design
from censreg.design.implied import Implied
from censreg.design.known import with_known_rows, within_bounds
from censreg.design.layout import by_subject, countdown_advice, data_parts, likely_entries
from censreg.design.namespace import Resolver
from censreg.design.nonlinear import NonlinearMean
from censreg.design.response import Response, read_response
from censreg.design.rows import RowReader, Rows, quoting_bad_cells
from censreg.design.syntax import CensCall, Parser, Term, holds_x, true_name
from censreg.design.terms import FrozenOn, Terms, require_finite
from censreg.design.varying import VaryingColumns
from censreg.errors import DataError, FormulaError, OptionError, require_choice, which_rows
from censreg.numerics.scaling import Scaling
from censreg.reading.cells import read_numbers
from censreg.reading.censored import Censored
from censreg.reading.plausibility import warn_of_like_levels, warn_of_piles
from censreg.reading.table import Table, tidy
from censreg.reading.weights import read_weights, weight_unit
from censreg.typing import Array

#: Per-row options that hold labels; the others hold numbers.
_LABEL_OPTIONS = ("groups", "strata")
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

    def read(self, data: Any, **options: Any) -> Rows:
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
        partial = _partial(terms, rows)
        whole = _with_recorded(terms, partial, rows, design.x)
        scaling = _scaling(whole, terms, design.weights)
        varying = VaryingColumns.of(terms, scaling, partial, rows.columns)
        design = replace(design, exog=scaling.apply(whole), scaling=scaling, varying=varying)
        return replace(self, terms=terms, scaling=scaling), with_known_rows(design)

    def design(self, data: Any, **options: Any) -> Design:
        """The design of new rows."""
        rows = self.read(data, **options)
        raw = {terms: _partial(terms, rows) for terms in self._all_terms(["x"])}
        whole = _with_recorded(self.terms, raw[self.terms], rows, rows.censored)
        read = _read_extras(rows)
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


def freeze(
    formula: str,
    table: Table,
    scope: Mapping[str, Any],
    formulas: Mapping[str, str | None],
    per_row: Mapping[str, Any],
    missing: str = "drop",
    subset: Any = None,
    intercept: bool = True,
    start: Mapping[str, float] | None = None,
    settled_by_bounds: bool = True,
) -> tuple[Recipe, Design, Response]:
    """Read the data that a model is fitted to.

    `formulas` holds the covariates of each law, under "x" or "c"; None is the
    default list. `per_row` holds options such as `weights`. Without `intercept`, a baseline
    hazard takes its place. With `start`, the right of the formula is a nonlinear mean.
    """
    require_choice("missing", missing, ("drop", "raise"))
    resolver, mean = Resolver(table, scope, start or {}), None
    parser = Parser(resolver)
    if start is None:
        outcome, terms = parser.formula(formula)
    else:
        outcome, terms, expression = parser.nonlinear(formula)
        mean = NonlinearMean(expression, resolver.namespace, dict(start), {})
    terms = terms if intercept else [(), *filter(None, terms)]
    if len(terms) <= (not intercept):
        raise FormulaError("The formula has no terms on the right of ~.")
    calls = list(parser.calls)
    listed = {
        key: [(), *filter(None, parser.right_side(text, f"{key}_formula"))]
        for key, text in formulas.items()
        if text is not None
    }
    given = {key: value for key, value in per_row.items() if value is not None}
    options = {key: table.aligned(value, key) for key, value in given.items()}
    censored_outcome = [outcome] if isinstance(outcome, CensCall) else []
    plain_outcome = [] if isinstance(outcome, CensCall) else outcome
    factors = [f for group in (terms, *listed.values()) for term in group for f in term]
    reader = RowReader(resolver.namespace, resolver.columns)
    wanted = _wanted(table, subset)
    weightless = np.zeros(len(table), bool)
    if "weights" in options:
        weightless = wanted & (read_weights(options["weights"], table.index) == 0)
    rows = reader.read(
        table,
        [*plain_outcome, *factors],
        calls + censored_outcome,
        options,
        outside=resolver.outside,
        wanted=wanted & ~weightless,
        training=True,
        missing=missing,
    )
    x = rows.censored[: len(calls)]
    for column in x:
        warn_of_piles(column.lower[column.exact], column.name)
    for key in set(_LABEL_OPTIONS) & set(rows.extras):
        warn_of_like_levels(f"{key}=", rows.extras[key].unique())
    extras = _read_extras(rows)
    groups = extras.get("groups")
    shared = by_subject(x, groups)
    per_subject, advice = shared is not None, None
    if shared is not None:
        rows.censored[: len(calls)] = x = shared
    elif groups is not None:
        found = (countdown_advice(column, groups, table, rows.kept) for column in x)
        advice = next(filter(None, found), None)
    subjects = groups if per_subject else None

    def frozen(group: Sequence[Term], first: int = 0) -> Terms:
        used = {a: rows.columns[a] for term in group for f in term for a in f.columns}
        possible = {}
        if any(map(holds_x, group)):
            used |= {true_name(j): _typical(column) for j, column in enumerate(x)}
        for j in {j for term in group for f in term for j in f.true_values if "(" in f.code}:
            possible[true_name(j)] = within_bounds(x[j], np.array([0.5]))[0]
        columns = used or {"rows": rows.kept}
        with quoting_bad_cells(group, rows):
            found = Terms(group, resolver.namespace, columns, first, FrozenOn(possible))
        for factor in found.factors:
            warn_of_like_levels(factor.label, found.levels(factor) or ())
        return found

    main = frozen(terms, int(not intercept))
    main.require_row_wise([factor for factor in main.factors if factor.true_values])
    raw = {main: _partial(main, rows)}
    whole = _with_recorded(main, raw[main], rows, x)
    scaling = _scaling(whole, main, extras.get("weights"))

    def covariates(group: Sequence[Term], option: str | None) -> CovariateRecipe:
        # The default is usually the main design's own columns, which saves a second build.
        same = (
            intercept
            and option is None
            and set(group) == {term for term in terms if not holds_x(term)}
        )
        source = main if same else frozen(group)
        if source not in raw:
            raw[source] = _partial(source, rows)
        return CovariateRecipe.freeze(source, raw[source], option, subjects, extras.get("weights"))

    outcome_parts = plain_outcome + [e for call in censored_outcome for _, e in call.keywords]
    recipes = {
        key: covariates(group, f"{key}_formula").reading(outcome_parts)
        for key, group in listed.items()
    }
    if defaulted := [key for key in formulas if key not in listed]:
        recipes |= dict.fromkeys(defaulted, covariates(default_terms(terms, reader.names), None))
    strata = pd.factorize(rows.extras["strata"], sort=True)[1] if "strata" in extras else ()
    implied = Implied.of(x, extras.get("strata"), strata)
    added = implied.columns(x, extras, training=True)
    if "x" in defaulted:
        own = raw[recipes["x"].terms]
        recipes["x"] = recipes["x"].implying(own, added, subjects, extras.get("weights"))
    if recipes["x"].holds_outcome:
        raise FormulaError(
            "x_formula must not name the outcome: it describes X before the outcome is seen. "
            "The likelihood and multiple imputation bring the outcome in themselves."
        )
    response = read_response(outcome, rows, resolver.namespace)
    recipe = Recipe(
        formula,
        reader,
        calls,
        main,
        scaling,
        recipes,
        {key: value if np.ndim(value) == 0 else None for key, value in given.items()},
        len(table),
        int(wanted.sum()) - len(rows.kept),
        rows.gaps | ({"a weight above zero": int(weightless.sum())} if weightless.any() else {}),
        response.name,
        likely_entries(
            data_parts(mean.expression, mean.start) if mean else main.factors, calls, rows
        ),
        mean,
        strata,
        implied,
        advice,
        settled_by_bounds,
        () if groups is None else np.asarray(pd.factorize(rows.extras["groups"], sort=True)[1]),
    )
    design = recipe.assemble(rows, raw, whole, added, extras, list(formulas), per_subject)
    if mean is not None:
        cast(NonlinearMean, design.varying).require_row_wise(design)
    return recipe, design, response


def _wanted(table: Table, subset: Any) -> Array:
    if subset is None:
        return np.ones(len(table), bool)
    if isinstance(subset, pd.Index) and subset.dtype != bool and subset.isin(table.index).all():
        return table.index.isin(subset)
    if (
        not pd.api.types.is_bool_dtype(chosen := tidy(table.aligned(subset, "subset")))
        or chosen.hasnans
    ):
        raise OptionError("subset must hold True or False for each row, or be an Index of rows.")
    return chosen.to_numpy(bool)


def _read_extras(rows: Rows) -> dict[str, Array]:
    extras = {}
    for key, column in rows.extras.items():
        if key in _LABEL_OPTIONS:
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


def _typical(x: Censored) -> Array:
    """Recorded values to set knots by, with a bound of zero moved to where a log exists."""
    values = x.recorded
    at_zero = (values == 0) & x.right
    if at_zero.any() and (values > 0).any():
        return np.where(at_zero, values[values > 0].min(), values)
    return values


def _partial(terms: Terms, rows: Rows) -> Array:
    return terms.products(terms.observed_values(rows.columns, rows.labels), len(rows.kept))


def _with_recorded(terms: Terms, partial: Array, rows: Rows, x: Sequence[Censored]) -> Array:
    """Complete the design at the recorded values, which need be finite only in exact rows."""
    data = rows.columns | {true_name(j): column.recorded for j, column in enumerate(x)}
    values = {f: terms.evaluate(f, data) for f in terms.factors if f.true_values}
    for factor, value in values.items():
        exact = np.logical_and.reduce([x[j].exact for j in factor.true_values])
        numbers = np.where(value < 0, np.nan, 0) if terms.is_categorical(factor) else value
        require_finite(numbers, factor.label, rows.labels, exact)
    with np.errstate(invalid="ignore"):
        return partial * terms.products(values, len(partial))


def _scaling(whole: Array, terms: Terms, weights: Array | None) -> Scaling:
    finite = np.isfinite(whole)
    whole = whole if finite.all() else np.where(finite, whole, 0)
    return Scaling.of(whole, terms.names, weights, terms.has_baseline)
