"""Marginal effects: the prediction's slopes, and its changes between categories."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from censreg.design.design import Design
from censreg.design.known import within_bounds
from censreg.design.syntax import Expression, true_name
from censreg.design.varying import VaryingColumns
from censreg.errors import NotApplicableError, OptionError, require_choice
from censreg.numerics.factors import Nodes
from censreg.numerics.quadrature import quantile_rule
from censreg.results.coefficients import Coefficients
from censreg.results.summary import Summary
from censreg.typing import Array, Frame

if TYPE_CHECKING:
    from censreg.design.recipe import Recipe
    from censreg.results.results import Results

#: A term that is level at this share of the possible values is a step function.
_NEARLY_ALL = 0.999
#: The relative step of the differences that stand for slopes.
_STEP = 1e-6
#: Other values of some observed columns, and values of every censored covariate.
Change = tuple[dict[str, Any], list[Array]]


class MarginalEffects(Coefficients):
    """Average changes in the prediction, with delta-method standard errors."""

    at = "overall"

    @property
    def margeff(self) -> Array:
        """The effects, under statsmodels' name."""
        return self.params.to_numpy()

    @property
    def margeff_se(self) -> Array:
        """Their standard errors, under statsmodels' name."""
        return self.bse.to_numpy()

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The table of effects."""
        return self.to_frame(alpha).rename(columns={"coef": "dy/dx"})

    def summary(self, alpha: float = 0.05) -> Summary:
        """The table, with what it averages over."""
        where = (
            "Averaged over the rows given, each censored one over its possible values."
            if self.at == "overall"
            else f"Taken at the {self.at} of the design's columns."
        )
        note = (
            f"{where} A category's effect is the change from the first level. Standard errors hold "
            "the rows fixed."
        )
        title = "Average marginal effects" if self.at == "overall" else "Marginal effects"
        return Summary(title, {}, [self.summary_frame(alpha)], notes=[note])


def marginal_effects(results: Results, data: Frame, at: str) -> MarginalEffects:
    """The slope of the prediction in each variable, through every term that holds it."""
    require_choice("at", at, ("overall", "mean", "median", "zero"))
    model, recipe = results.model, results.model.recipe
    if results.method == "indicator" or not model.outcome.complete_cases_valid:
        raise OptionError("This fit has no single curve in X to take the slope of.")
    if at != "overall" and not model.outcome.linear_in_columns:
        raise OptionError(
            f"{model.outcome.name} has no columns to hold at their {at}. Leave at= out."
        )
    design = model.plug_in(model.design if data is None else recipe.design(data))
    columns = recipe.terms.columns if data is None else recipe.read(data).columns
    if data is None and results.method == "complete_case" and not design.complete.all():
        rows = np.flatnonzero(design.complete)
        design, columns = design.take(rows), {a: c.take(rows) for a, c in columns.items()}
    means = _Means(results, design, columns, at)
    # Each effect goes where its first column is, which is the order of statsmodels.
    found: list[tuple[int, dict[str, Array]]] = []
    for j in range(len(design.x)):
        found.append((_first_column(recipe, true_name(j)), means.of_censored(j)))
    for alias in (alias for alias in columns if alias in recipe.reader.names):
        found.append((_first_column(recipe, alias), means.of_observed(alias)))
    effects = {
        name: e for _, own in sorted(found, key=lambda pair: pair[0]) for name, e in own.items()
    }
    table = np.array(list(effects.values()))
    covariance = table[:, 1:] @ results.standardised_covariance @ table[:, 1:].T
    marginal = MarginalEffects(list(effects), table[:, 0], covariance, results.df_inference.min())
    marginal.at = at
    return marginal


def _first_column(recipe: Recipe, variable: str) -> int:
    holds = [
        any(re.search(rf"\b{variable}\b", p.factor.code) for p in ps) for ps in recipe.terms.pieces
    ]
    return int(np.argmax(holds))


class _Means:
    """Mean predictions with some variables changed. Each comes with its gradient after it."""

    def __init__(
        self, results: Results, design: Design, columns: Mapping[str, Any], at: str
    ) -> None:
        self.recipe, self.outcome = results.model.recipe, results.model.outcome
        self.params, self.design, self.columns = results.estimate.params, design, columns
        self.values, self.shares = _possible_values(results, design)
        #: Unless the effects are averaged: the columns at which they are taken.
        self.point: Array | None = None
        if at == "zero":
            self.point = design.scaling.apply(
                1.0 * (np.array([design.scaling.names]) == "Intercept")
            )[0]
        elif at == "mean":
            self.point = self._average({}, self.values, linear=True)[1:]
        elif at == "median":
            exog = np.vstack(
                [design.filled(list(each)).exog for each in zip(*self.values)] or [design.exog]
            )
            weights = (self.shares * design.weights).ravel()
            # The two sides differ only when the median falls between values.
            sides = [
                s * np.quantile(s * exog, 0.5, 0, weights=weights, method="inverted_cdf")
                for s in (1, -1)
            ]
            self.point = np.mean(sides, axis=0)

    def _average(
        self, changed: dict[str, Any], x: list[Array], factor: Any = 1.0, linear: bool = False
    ) -> Array:
        design, outcome = self.design, self.outcome
        moved = self.recipe.with_columns(design, {**self.columns, **changed})
        predictor = outcome.predictor(moved, varying=bool(x))
        expansion = predictor.expand(
            self.params, Nodes(np.arange(len(design)), x, [False] * len(x))
        )
        eta, gradient = expansion.value, np.zeros(len(self.params))
        weights = factor * self.shares * design.weights / design.weights.sum() + np.zeros_like(eta)
        slope = weights if linear else outcome.mean_slope(eta) * weights
        for slot, column in zip(predictor.slots, expansion.first):
            by_row = (slope if column is None else slope * column).sum(axis=0)
            gradient[slot.positions] += (
                by_row.sum() if slot.design is None else slot.design @ by_row
            )
        return np.append(((eta if linear else outcome.mean(eta)) * weights).sum(), gradient)

    def _at(self, point: Array) -> Array:
        eta = point @ self.params + np.average(self.design.offset, weights=self.design.weights)
        return np.append(self.outcome.mean(eta), self.outcome.mean_slope(eta) * point)

    def _slope(self, up: Change, down: Change, width: Any) -> Array:
        linear = self.point is not None
        slope = self._average(*up, 1 / width, linear) - self._average(*down, 1 / width, linear)
        if self.point is None:
            return slope
        step = _STEP / (np.abs(slope[1:]).max() or 1)
        return (
            self._at(self.point + step * slope[1:]) - self._at(self.point - step * slope[1:])
        ) / (2 * step)

    def _changes(self, levels: Mapping[str, Change]) -> dict[str, Array]:
        """The change from the first level to each of the others."""
        means = np.array(
            [self._average(*each, linear=self.point is not None) for each in levels.values()]
        )
        if self.point is not None:
            moving = np.ptp(means[:, 1:], axis=0) > 1e-12
            means = np.array([self._at(np.where(moving, each[1:], self.point)) for each in means])
        return dict(zip(list(levels)[1:], means[1:] - means[0]))

    def of_censored(self, j: int) -> dict[str, Array]:
        """The effects of a censored covariate, by name."""
        x, values = self.design.x[j], self.values

        def at(own: Array) -> Change:
            return {}, [*values[:j], own, *values[j + 1 :]]

        if steps := _steps(self.design, values, j):
            return self._changes(
                {name: at(np.full(values[j].shape, v)) for name, v in steps.items()}
            )
        step = _STEP * np.where(values[j] == 0, x.size, np.abs(values[j]))
        if not self.design.needs_positive()[j]:
            step = np.maximum(step, 1e-3 * _STEP * x.size)
        up, down = at(values[j] + step), at(values[j] - step)
        if (logged := self._only_logged(j)) is None:
            return {x.name: self._slope(up, down, 2 * step)}
        high, low = (
            self.recipe.terms.evaluate(logged, {true_name(j): each[1][j].ravel()}).reshape(
                step.shape
            )
            for each in (up, down)
        )
        return {logged.label: self._slope(up, down, high - low)}

    def _only_logged(self, j: int) -> Expression | None:
        """The logarithm through which a covariate with non-detects enters, if it has only that.

        Its slope in X itself has no bound near zero, so the unseen values would decide the mean.
        """
        own = [factor for factor in self.recipe.terms.factors if j in factor.true_values]
        logged = len(own) == 1 and re.fullmatch(
            rf"(?:\w+\.)?log(?:2|10)?\({true_name(j)}\)", own[0].code
        )
        return own[0] if logged and self.design.x[j].open_below.any() else None

    def of_observed(self, alias: str) -> dict[str, Array]:
        """The effects of a column of the data, by name."""
        name, column, values = self.recipe.reader.names[alias], self.columns[alias], self.values
        if (levels := self.recipe.levels(alias)) is not None:
            each = (({alias: pd.Series(level, column.index)}, values) for level in levels)
            return self._changes({f"{name}[T.{level}]": one for level, one in zip(levels, each)})
        step = _STEP * (column.std() or 1)
        return {
            name: self._slope(
                ({alias: column + step}, values), ({alias: column - step}, values), 2 * step
            )
        }


def _steps(design: Design, values: list[Array], number: int) -> dict[str, float]:
    """A value of a covariate in each of its categories, by name; none if its terms have a slope."""
    if not isinstance(varying := design.varying, VaryingColumns):
        return {}
    factors = [f for f in varying.terms.factors if number in f.true_values]
    # The irrational factor keeps round values off the edges of categories.
    data = {true_name(j): each.ravel() * (1 + 1e-9 * np.pi) for j, each in enumerate(values)}
    data |= {a: np.tile(column, len(values[0])) for a, column in varying.companions.items()}
    x = data[true_name(number)]
    moved = data | {true_name(number): x + 1e-9 * (np.abs(x) + design.x[number].size)}
    found = {f: varying.terms.evaluate(f, data) for f in factors}
    flat = [
        f for f in factors if np.mean(found[f] == varying.terms.evaluate(f, moved)) > _NEARLY_ALL
    ]
    if not flat:
        return {}
    if len(factors) > 1 or flat[0].columns or len(flat[0].true_values) > 1:
        raise NotApplicableError(
            f"{flat[0].label} jumps, so the prediction has no average slope in "
            f"{design.x[number].name}. Compare predict() at values of your choice."
        )
    codes, rows = np.unique(found[flat[0]], return_index=True, axis=0)
    levels = varying.terms.levels(flat[0])
    names = [f"{code[0]:g}" if levels is None else levels[code] for code in codes]
    names = [name if isinstance(name, str) else repr(name) for name in names]
    return {f"{flat[0].label}[T.{name}]": x[row] for name, row in zip(names, rows)}


def _possible_values(results: Results, design: Design) -> tuple[list[Array], Array]:
    """Values of X for each row, shaped (values, rows), and their weights."""
    if design.exact.all():
        return [x.lower[None] for x in design.x], np.ones((1, 1))
    if design.complete.all():
        return [within_bounds(x, np.array([0.5])) for x in design.x], np.ones((1, 1))
    law, z = results.prediction_law, design.covariates["x"].matrix
    if not hasattr(law, "quantiles"):
        return [mean[None] for mean in law.means(design.x, z)], np.ones((1, 1))
    shares, weights = quantile_rule()
    return [law.quantiles(design.x[0], z, shares)], weights[:, None]
