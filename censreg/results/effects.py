"""Coefficients on the scales on which they are reported: ratios and marginal effects."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from censreg.errors import NotApplicableError, OptionError
from censreg.formula.design import Design
from censreg.formula.syntax import true_name
from censreg.formula.varying import VaryingColumns
from censreg.numerics.factors import Nodes
from censreg.results.coefficients import Coefficients
from censreg.results.summary import Summary
from censreg.typing import Array

#: A term that is level at this share of the possible values is a step function.
_NEARLY_ALL = 0.999


def ratios(results: Any, alpha: float, hazard: bool) -> pd.DataFrame:
    """Exponentiated coefficients, without the intercept."""
    outcome = results.model.outcome
    name, source = outcome.ratio_name, results
    if hazard and name != "hazard ratio":
        name, source = "hazard ratio", _weibull_hazards(results)
    if name is None:
        raise NotApplicableError(
            f"The coefficients of this {outcome.name} model are not logs of ratios."
        )
    table = np.exp(pd.concat([source.params, source.conf_int(alpha)], axis=1))
    table = table.set_axis([name, "lower", "upper"], axis=1).assign(**{"P>|z|": source.pvalues})
    return table.drop("Intercept", errors="ignore")


def _weibull_hazards(results: Any) -> Coefficients:
    """Minus the coefficients over sigma, whose error counts too."""
    joint = results.estimate.with_shapes
    if getattr(results.model.outcome, "dist", None) != "weibull" or joint is None:
        raise NotApplicableError(
            "Hazard ratios need a Weibull aft fitted by 'mle' or 'complete_case', or phreg."
        )
    estimate, sigma = results.estimate, results.shapes["sigma"]
    model_based, influence = joint
    covariance = (
        model_based
        if results.cov_type == "nonrobust"
        else results.inference.sampling.covariance(influence)
    )
    logs = -results.params.to_numpy() / sigma
    jacobian = np.column_stack([-estimate.scaling.to_user / sigma, -logs])
    return Coefficients(
        results.params.index, logs, jacobian @ covariance @ jacobian.T, results.df_inference
    )


class MarginalEffects(Coefficients):
    """Average changes in the prediction, with delta-method standard errors."""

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
        note = (
            "Averaged over the rows given, each censored one over its possible "
            "values. A category's "
            "effect is the change from the first level. Standard errors hold those rows fixed."
        )
        return Summary("Average marginal effects", {}, [self.summary_frame(alpha)], notes=[note])


def marginal_effects(results: Any, data: Any) -> MarginalEffects:
    """The mean slope of the prediction in each variable, through every term that holds it."""
    model, recipe = results.model, results.model.recipe
    if results.method == "indicator" or not model.outcome.complete_cases_valid:
        raise OptionError("This fit has no single curve in X to take the slope of.")
    design = model.plug_in(model.design if data is None else recipe.design(data))
    columns = recipe.terms.columns if data is None else recipe.read(data).columns
    params, outcome = results.estimate.params, model.outcome
    values, shares = _possible_values(results, design)

    def average(changed: dict[str, Any], x: list[Array], factor: Any = 1.0) -> Array:
        """The mean prediction and its gradient, with some columns replaced."""
        moved = recipe.with_columns(design, {**columns, **changed})
        predictor = outcome.predictor(moved, varying=bool(x))
        expansion = predictor.expand(params, Nodes(np.arange(len(design)), x, [False] * len(x)))
        weights = factor * shares * design.weights / design.weights.sum()
        slope, gradient = outcome.mean_slope(expansion.value) * weights, np.zeros(len(params))
        for slot, column in zip(predictor.slots, expansion.first):
            by_row = (slope if column is None else slope * column).sum(axis=0)
            gradient[slot.positions] += (
                by_row.sum() if slot.design is None else slot.design @ by_row
            )
        return np.append((outcome.mean(expansion.value) * weights).sum(), gradient)

    found: dict[str, Array] = {}
    for j, x in enumerate(model.design.x):
        if steps := _steps(design, values, j):
            (_, first), *others = (
                (name, average({}, [*values[:j], np.full(values[j].shape, at), *values[j + 1 :]]))
                for name, at in steps.items()
            )
            found |= {name: mean - first for name, mean in others}
            continue
        step = 1e-6 * (np.abs(values[j]) + 1e-3 * x.size)
        up, down = ([v + sign * step * (k == j) for k, v in enumerate(values)] for sign in (1, -1))
        found[x.name] = average({}, up, 0.5 / step) - average({}, down, 0.5 / step)
    for alias, column in columns.items():
        if alias not in recipe.reader.names:
            continue
        name, levels = recipe.reader.names[alias], recipe.levels(alias)
        if levels is None:
            step = 1e-6 * (column.std() or 1)
            found[name] = (
                average({alias: column + step}, values) - average({alias: column - step}, values)
            ) / (2 * step)
            continue
        means = [average({alias: pd.Series(level, column.index)}, values) for level in levels]
        found |= {
            f"{name}[T.{level}]": mean - means[0] for level, mean in zip(levels[1:], means[1:])
        }
    table = np.array(list(found.values()))
    covariance = table[:, 1:] @ results.standardised_covariance @ table[:, 1:].T
    return MarginalEffects(list(found), table[:, 0], covariance, results.df_inference.min())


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


def _possible_values(results: Any, design: Design) -> tuple[list[Array], Array]:
    """Values of X for each row, shaped (values, rows), and their weights."""
    if design.exact.all():
        return [x.lower[None] for x in design.x], np.ones((1, 1))
    law, z = results.prediction_law, design.covariates["x"].matrix
    if not hasattr(law, "quantiles"):
        return [mean[None] for mean in law.means(design.x, z)], np.ones((1, 1))
    roots, weights = np.polynomial.legendre.leggauss(12)
    return [law.quantiles(design.x[0], z, (roots + 1) / 2)], weights[:, None] / 2
