"""Checks on the outcome model: residuals, and the fitted curve."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from censreg.diagnostics.base import BLUE, FLAG_LEVEL, GREY, ORANGE, Check, only_covariate, plain
from censreg.diagnostics.law import draw_bounds, spaced_rows
from censreg.errors import NotApplicableError, without_warnings
from censreg.methods.law_check import chi_square_test
from censreg.results.prediction import OutcomePredictor
from censreg.results.results import Results
from censreg.typing import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _has_plain_mean(fit: Results) -> bool:
    return not fit.model.outcome.censored


def check_residuals(fit: Results) -> Check:
    """Residuals against the fit, each censored row's prediction averaging over its values.

    For a censored or survival outcome they are score residuals, in the exact rows.
    """
    design, outcome = fit.model.design, fit.model.outcome
    if _has_plain_mean(fit):
        with without_warnings():
            fitted = OutcomePredictor(fit, strict=False).predict(None, None, {}).to_numpy()
        design, fitted = design.take(np.flatnonzero(~np.isnan(fitted))), fitted[~np.isnan(fitted)]
        residual, label = (
            outcome.observed(design.y)[0] - fitted,
            f"{fit.model.endog_names} less its prediction",
        )
    elif outcome.complete_cases_valid and design.complete.sum() > 20:
        design = design.take(np.flatnonzero(design.complete))
        fitted, label = design.exog @ fit.estimate.params, "Score residual"
        residual = outcome.score_residuals(design, fitted + design.offset, fit.estimate.shapes)
    else:
        raise NotApplicableError("The residuals of this outcome need exact rows.")
    band = np.searchsorted(
        np.quantile(
            fitted, [0.1, 0.3, 0.5, 0.7, 0.9], weights=design.weights, method="inverted_cdf"
        ),
        fitted,
    )
    kind = np.where(design.complete, "exact", "censored")
    frame = pd.DataFrame({"kind": kind, "band": band + 1, "fitted": fitted, "residual": residual})
    groups = frame.groupby(["kind", "band"])
    inside = groups.ngroup().to_numpy()[:, None] == np.arange(groups.ngroups)
    shares = inside * design.weights[:, None] / (design.weights @ inside)
    table = (
        groups.size().to_frame("rows").assign(fitted=fitted @ shares, residual=residual @ shares)
    )
    members = inside[:, table["rows"] >= 20]
    parts, sampling = members * (design.weights * residual)[:, None], fit.inference.sampling
    if sampling.units is not None:
        sampling = replace(
            sampling, units=sampling.units[np.isin(fit.model.design.kept, design.kept)]
        )
    errors = shares * (residual[:, None] - table["residual"].to_numpy())
    table["std_err"], covariance = (
        np.sqrt(np.diag(sampling.covariance(errors))),
        sampling.covariance(parts),
    )
    if fit.x_model is None or fit.method in ("aipw", "acc", "macc", "sparcc"):
        # Such a fit does not rest on the law that predicts its censored rows.
        exact = members[design.complete].any(axis=0) | fit.biased
        parts, covariance = parts[:, exact], covariance[np.ix_(exact, exact)]
    test = chi_square_test(
        "Test that every band's mean residual is zero", parts.sum(axis=0), covariance, sampling
    )
    tests = [test, *([fit.tests["form"]] if "form" in fit.tests else [])]
    flagged = any(each.pvalue < FLAG_LEVEL for each in tests)
    verdict = (
        "The residuals show a pattern: the mean, or the law of X, is wrong."
        if flagged
        else "The residuals show no pattern."
    )

    def draw(ax: Axes) -> None:
        shown = frame.iloc[spaced_rows(fitted, 1000)]
        for name, marker, colour in (("exact", "o", BLUE), ("censored", "^", ORANGE)):
            if name in kind:
                own, means = shown[shown["kind"] == name], table.loc[name]
                ax.plot(
                    own["fitted"], own["residual"], marker, color=colour, markersize=2.5, alpha=0.25
                )
                ax.errorbar(
                    means["fitted"],
                    means["residual"],
                    2 * means["std_err"],
                    fmt=marker + "-",
                    color=colour,
                    mec="black",
                    label=f"{name} rows",
                )
        ax.axhline(0, color=GREY, linewidth=0.8)
        ax.set(
            xlabel="Prediction" if _has_plain_mean(fit) else "Linear predictor", ylabel=plain(label)
        )

    labelled = table.set_axis([f"{name} {number}" for name, number in table.index])
    return Check("Residuals", labelled, [verdict, *(f"{each}." for each in tests)], flagged, draw)


def _typical(column: pd.Series, weights: Array, numeric: bool) -> Any:
    """The weighted median, or the weightiest level."""
    totals = pd.Series(weights).groupby(column, observed=True).sum()
    return (totals.cumsum() >= totals.sum() / 2).idxmax() if numeric else totals.idxmax()


def check_curve(fit: Results, alpha: float = 0.05, points: int = 60) -> Check:
    """The prediction over X, with a pointwise band and the other variables at typical values."""
    model, recipe = fit.model, fit.model.recipe
    design, x = model.design, only_covariate(model.design, "check_curve")
    if fit.method == "indicator" or not model.outcome.complete_cases_valid:
        raise NotApplicableError("This fit has no single curve in X.")
    typical = {
        alias: _typical(column, design.weights, recipe.levels(alias) is None)
        for alias, column in recipe.terms.columns.items()
        if alias in recipe.reader.names
    }
    grid, rows = np.linspace(x.recorded.min(), x.recorded.max(), points), np.zeros(points, int)
    grid[0] += (grid[1] - grid[0]) / 2 * (grid[0] == 0)
    extras = {"offset": np.full(points, np.median(design.offset))}
    columns = {alias: pd.Series([value] * points) for alias, value in typical.items()}
    line = recipe.with_columns(replace(design.take(rows), extras=extras), columns).filled([grid])
    frame = (
        OutcomePredictor(fit)
        .of_design(line, pd.RangeIndex(points), np.arange(points), None)
        .summary_frame(alpha)
    )
    table = frame.iloc[:, :4].set_axis(["fitted", "std_err", "lower", "upper"], axis=1)
    table.insert(0, "x", grid)

    def draw(ax: Axes) -> None:
        if _has_plain_mean(fit):
            shown = spaced_rows(x.recorded, 250)
            y = model.outcome.observed(design.y)[0][shown]
            # Spreading a binary outcome keeps its rows from hiding one another.
            y = y + np.random.default_rng(0).uniform(-0.05, 0.05, len(y)) * np.isin(y, (0, 1)).all()
            draw_bounds(ax, x.take(shown), y)
        ax.fill_between(grid, table["lower"], table["upper"], color=BLUE, alpha=0.25, linewidth=0)
        ax.plot(
            grid,
            table["fitted"],
            color=BLUE,
            linewidth=2.2,
            label=f"fit, with {1 - alpha:.0%} band",
        )
        name = (
            model.endog_names
            if _has_plain_mean(fit)
            else model.outcome.default_target.replace("_", " ")
        )
        ax.set(xlabel=plain(x.name), ylabel=plain(name))

    held = ", ".join(
        f"{recipe.reader.names[a]} = {v:.4g}"
        if isinstance(v, float)
        else f"{recipe.reader.names[a]} = {v}"
        for a, v in typical.items()
    )
    return Check(
        "Fitted curve", table, [f"The curve holds {held or 'nothing else'} fixed."], False, draw
    )
