"""From a formula and the data that it is fitted to, to a `Recipe` and its first design."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import pandas as pd

from censreg.design.covariates import CovariateRecipe, default_terms
from censreg.design.design import Design
from censreg.design.implied import Implied
from censreg.design.known import within_bounds
from censreg.design.layout import by_subject, countdown_advice, data_parts, likely_entries
from censreg.design.namespace import Resolver
from censreg.design.nonlinear import NonlinearMean
from censreg.design.recipe import (
    LABEL_OPTIONS,
    Recipe,
    observed_part,
    read_extras,
    scaling_of,
    with_recorded,
)
from censreg.design.response import Response, read_response
from censreg.design.rows import RowReader, Rows, quoting_bad_cells
from censreg.design.syntax import CensCall, Expression, Parser, Term, holds_x, true_name
from censreg.design.terms import FrozenOn, Terms
from censreg.errors import FormulaError, OptionError, require_choice
from censreg.reading.censored import Censored
from censreg.reading.plausibility import warn_of_like_levels, warn_of_piles
from censreg.reading.table import Table, tidy
from censreg.reading.weights import read_weights
from censreg.typing import Array


@dataclass(frozen=True)
class _Parsed:
    """A model's formulas, before any row is read."""

    resolver: Resolver
    outcome: list[Expression] | CensCall
    terms: list[Term]
    calls: list[CensCall]
    #: The terms of each law whose covariates the caller listed.
    listed: dict[str, list[Term]]
    intercept: bool
    mean: NonlinearMean | None

    @property
    def plain_outcome(self) -> list[Expression]:
        return [] if isinstance(self.outcome, CensCall) else self.outcome

    @property
    def censored_outcome(self) -> list[CensCall]:
        return [self.outcome] if isinstance(self.outcome, CensCall) else []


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
    parsed = _parse(formula, Resolver(table, scope, start or {}), formulas, intercept, start)
    namespace, mean, calls = parsed.resolver.namespace, parsed.mean, parsed.calls
    given = {key: value for key, value in per_row.items() if value is not None}
    options = {key: table.aligned(value, key) for key, value in given.items()}
    reader, wanted = RowReader(namespace, parsed.resolver.columns), _wanted(table, subset)
    rows, gaps = _read_rows(parsed, reader, table, options, wanted, missing)
    extras = read_extras(rows)
    x, groups = rows.censored[: len(calls)], extras.get("groups")
    shared, countdown = by_subject(x, groups), None
    if shared is not None:
        rows.censored[: len(calls)] = x = shared
    elif groups is not None:
        found = (countdown_advice(column, groups, table, rows.kept) for column in x)
        countdown = next(filter(None, found), None)

    matrices = _Matrices(parsed, rows, extras.get("weights"), None if shared is None else groups)
    strata = _labels(rows, "strata")
    implied = Implied.of(x, extras.get("strata"), strata)
    added = implied.columns(x, extras, training=True)
    covariates = matrices.covariates(formulas, default_terms(parsed.terms, reader.names), added)
    response = read_response(parsed.outcome, rows, namespace)
    in_mean = data_parts(mean.expression, mean.start) if mean else matrices.main.factors
    recipe = Recipe(
        formula,
        reader,
        calls,
        matrices.main,
        matrices.scaling,
        covariates,
        options={key: value if np.ndim(value) == 0 else None for key, value in given.items()},
        n_given=len(table),
        n_dropped=int(wanted.sum()) - len(rows.kept),
        gaps=gaps,
        response_name=response.name,
        likely_entries=likely_entries(in_mean, calls, rows),
        mean=mean,
        strata=strata,
        implied=implied,
        countdown=countdown,
        settled_by_bounds=settled_by_bounds,
        subjects=np.asarray(_labels(rows, "groups")),
    )
    design = recipe.assemble(
        rows, matrices.raw, matrices.whole, added, extras, list(formulas), shared is not None
    )
    if mean is not None:
        cast(NonlinearMean, design.varying).require_row_wise(design)
    return recipe, design, response


def _parse(
    formula: str,
    resolver: Resolver,
    formulas: Mapping[str, str | None],
    intercept: bool,
    start: Mapping[str, float] | None,
) -> _Parsed:
    parser, mean = Parser(resolver), None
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
    return _Parsed(resolver, outcome, terms, calls, listed, intercept, mean)


def _read_rows(
    parsed: _Parsed,
    reader: RowReader,
    table: Table,
    options: Mapping[str, pd.Series],
    wanted: Array,
    missing: str,
) -> tuple[Rows, dict[str, int]]:
    """The rows that can be used, and how many of the wanted ones lack each thing."""
    weightless = np.zeros(len(table), bool)
    if "weights" in options:
        weightless = wanted & (read_weights(options["weights"], table.index) == 0)
    groups = (parsed.terms, *parsed.listed.values())
    rows = reader.read(
        table,
        [*parsed.plain_outcome, *(factor for group in groups for term in group for factor in term)],
        parsed.calls + parsed.censored_outcome,
        options,
        outside=parsed.resolver.outside,
        wanted=wanted & ~weightless,
        training=True,
        missing=missing,
    )
    for column in rows.censored[: len(parsed.calls)]:
        warn_of_piles(column.lower[column.exact], column.name)
    for key in set(LABEL_OPTIONS) & set(rows.extras):
        warn_of_like_levels(f"{key}=", rows.extras[key].unique())
    unweighted = {"a weight above zero": int(weightless.sum())} if weightless.any() else {}
    return rows, rows.gaps | unweighted


class _Matrices:
    """The terms of the outcome's model and of each law, frozen on the rows."""

    def __init__(
        self, parsed: _Parsed, rows: Rows, weights: Array | None, subjects: Array | None
    ) -> None:
        self.parsed, self.rows, self.weights, self.subjects = parsed, rows, weights, subjects
        self.x = rows.censored[: len(parsed.calls)]
        self.main = main = self._frozen(parsed.terms, int(not parsed.intercept))
        main.require_row_wise([factor for factor in main.factors if factor.true_values])
        self.raw = {main: observed_part(main, rows)}
        self.whole = with_recorded(main, self.raw[main], rows, self.x)
        self.scaling = scaling_of(self.whole, main, weights)

    def _frozen(self, group: Sequence[Term], first: int = 0) -> Terms:
        rows, possible = self.rows, {}
        used = {a: rows.columns[a] for term in group for f in term for a in f.columns}
        if any(map(holds_x, group)):
            used |= {true_name(j): _typical(column) for j, column in enumerate(self.x)}
        for j in {j for term in group for f in term for j in f.true_values if "(" in f.code}:
            possible[true_name(j)] = within_bounds(self.x[j], np.array([0.5]))[0]
        columns = used or {"rows": rows.kept}
        with quoting_bad_cells(group, rows):
            found = Terms(group, self.parsed.resolver.namespace, columns, first, FrozenOn(possible))
        for factor in found.factors:
            warn_of_like_levels(factor.label, found.levels(factor) or ())
        return found

    def _of_law(self, group: Sequence[Term], option: str | None) -> CovariateRecipe:
        # The default is usually the main design's own columns, which saves a second build.
        observed = {term for term in self.parsed.terms if not holds_x(term)}
        same = self.parsed.intercept and option is None and set(group) == observed
        source = self.main if same else self._frozen(group)
        if source not in self.raw:
            self.raw[source] = observed_part(source, self.rows)
        return CovariateRecipe.freeze(source, self.raw[source], option, self.subjects, self.weights)

    def covariates(
        self, keys: Iterable[str], default: Sequence[Term], implied: Mapping[str, Array]
    ) -> dict[str, CovariateRecipe]:
        """Each law's covariates: those listed, or else the `default`, with any `implied` for X."""
        parsed = self.parsed
        in_outcome = [part for call in parsed.censored_outcome for _, part in call.keywords]
        recipes = {
            key: self._of_law(group, f"{key}_formula").reading(parsed.plain_outcome + in_outcome)
            for key, group in parsed.listed.items()
        }
        if defaulted := [key for key in keys if key not in parsed.listed]:
            recipes |= dict.fromkeys(defaulted, self._of_law(default, None))
        if "x" in defaulted:
            own = self.raw[recipes["x"].terms]
            recipes["x"] = recipes["x"].implying(own, implied, self.subjects, self.weights)
        if recipes["x"].holds_outcome:
            raise FormulaError(
                "x_formula must not name the outcome: it describes X before the outcome is seen. "
                "The likelihood and multiple imputation bring the outcome in themselves."
            )
        return recipes


def _labels(rows: Rows, key: str) -> Sequence[Hashable]:
    """The labels of a per-row option, in the order of their numbers."""
    return pd.factorize(rows.extras[key], sort=True)[1] if key in rows.extras else ()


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


def _typical(x: Censored) -> Array:
    """Recorded values to set knots by, with a bound of zero moved to where a log exists."""
    values = x.recorded
    at_zero = (values == 0) & x.right
    if at_zero.any() and (values > 0).any():
        return np.where(at_zero, values[values > 0].min(), values)
    return values
