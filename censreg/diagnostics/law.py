"""Checks on the covariate: its pattern of censoring, its law, and the weights."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from censreg.diagnostics.base import BLUE, FLAG_LEVEL, GREY, ORANGE, Check, only_covariate, plain
from censreg.errors import NotApplicableError
from censreg.laws.clock import Clock
from censreg.laws.fitted import FittedLaw
from censreg.laws.steps.turnbull import turnbull
from censreg.methods.law_check import chi_square_test
from censreg.reading.censored import Censored
from censreg.results.results import Results
from censreg.typing import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: Plots and curves use at most this many rows, evenly spaced in X.
_MOST_ROWS = 1500


def spaced_rows(values: Array, most: int) -> Array:
    """Up to `most` rows, evenly spaced in sorted order."""
    return np.argsort(values)[np.unique(np.linspace(0, len(values) - 1, most).astype(int))]


def check_censoring(fit: Results, number: int = 0) -> Check:
    """What is known of a censored covariate in each row; `number` says which covariate."""
    design = fit.model.design
    if not design.x:
        raise NotApplicableError("The formula has no cens() covariate.")
    x = design.x[number]
    kinds = {kind: getattr(x, kind) for kind, count in x.counts().items() if count}
    table = pd.DataFrame(
        [
            [
                m.sum(),
                np.average(m, weights=design.weights),
                x.recorded[m].min(),
                x.recorded[m].max(),
                len(np.unique(x.recorded[m])),
            ]
            for m in kinds.values()
        ],
        list(kinds),
        ["rows", "share", "smallest", "largest", "distinct"],
    )

    def draw(ax: Axes) -> None:
        shown = x.take(spaced_rows(x.recorded, 80))
        draw_bounds(ax, shown, np.linspace(0, 100, len(shown)))
        ax.set(xlabel=plain(x.name), ylabel="Rows in order (%)")

    share, what = (
        np.average(x.exact, weights=design.weights),
        "weight lies in" if design.weighted else "rows are",
    )
    note = f"{share:.0%} of the {what} exact{' rows' * design.weighted}."
    return Check("Pattern of censoring", table, [note], False, draw)


def draw_bounds(ax: Axes, x: Censored, heights: Array) -> None:
    """Exact values as dots, intervals as bars, and open ends as arrows."""
    reach = 0.05 * (np.ptp(x.recorded) or 1)
    if x.exact.any():
        ax.plot(
            x.lower[x.exact],
            heights[x.exact],
            "o",
            color="black",
            markersize=3,
            alpha=0.6,
            label="exact",
        )
    style: dict[str, Any] = {"color": ORANGE, "linewidth": 0.9, "alpha": 0.7}
    if x.interval.any():
        ax.hlines(
            heights[x.interval],
            x.lower[x.interval],
            x.upper[x.interval],
            label="in an interval",
            **style,
        )
    for rows, step, marker, label in (
        (x.right, reach, ">", "above a bound"),
        (x.left, -reach, "<", "below a bound"),
    ):
        if rows.any():
            ax.hlines(heights[rows], x.recorded[rows], x.recorded[rows] + step, **style)
            ax.plot(
                x.recorded[rows] + step, heights[rows], marker, markersize=3.5, label=label, **style
            )


def check_law(fit: Results) -> Check:
    """The fitted law of X against the Kaplan-Meier or Turnbull curve, with a test.

    A tail-free fit has no whole law of its own, so this checks the one that it predicts with.
    """
    design = fit.model.design
    x, z, weights = (
        only_covariate(design, "check_law"),
        design.covariates["x"].matrix,
        design.law_weights,
    )
    law = fit.prediction_law if fit.method == "tail_free" else fit.x_model
    if not isinstance(law, FittedLaw):
        raise NotApplicableError("check_law needs a fit whose law of X has a density.")
    closed = ~(x.left | x.right)
    ends = np.concatenate([x.lower, x.upper])[np.tile(closed if closed.any() else ~closed, 2)]
    ends = ends[np.isfinite(ends)]
    edges = np.unique(np.quantile(ends, np.linspace(0.03, 0.97, 9), method="inverted_cdf"))

    def above(value: Any, rows: Any = slice(None)) -> Array:
        return np.exp(law.log_survival(value + np.zeros(len(z[rows])), z[rows]))

    floor = x.unbounded().lower
    start, stop, entered = above(x.lower), above(x.upper), above(floor)
    at_edges = np.array([above(edge) for edge in edges])
    # Under the right law, a row's chance given its bounds averages to its chance without them.
    with np.errstate(all="ignore"):
        given = np.clip((at_edges - stop) / (start - stop), 0, 1)
    given = np.where(x.exact | np.isnan(given), x.recorded > edges[:, None], given)
    expected, sampling = np.minimum(at_edges / entered, 1), fit.inference.sampling
    parts = ((given - expected) * weights).T
    test = chi_square_test(
        "Test of the law", parts.sum(axis=0), sampling.covariance(parts), sampling
    )
    shares = {
        "observed above": given @ weights / weights.sum(),
        "expected above": expected @ weights / weights.sum(),
    }
    mass, flagged = law.mass_beyond(x, z, weights), test.pvalue < FLAG_LEVEL
    verdict = (
        f"The {law.name} law does not fit the values seen."
        if flagged
        else f"The {law.name} law fits the values seen."
    )

    def draw(ax: Axes) -> None:
        rows = spaced_rows(x.recorded, _MOST_ROWS)
        curve, (low, high) = turnbull(x.take(rows), weights[rows]), (ends.min(), ends.max())
        first = max(
            low - (high - low) / 4 * (x.left.any() or x.side == "left"),
            0 if law.law.positive else -np.inf,
        )
        grid = np.linspace(first, high + (high - low) / 3 * x.right.any(), 160)
        fitted = np.array([np.average(above(value, rows), weights=weights[rows]) for value in grid])
        fitted = np.minimum(fitted / np.average(above(floor.min(), rows), weights=weights[rows]), 1)
        seen = np.linspace(low, high, 500)
        ax.step(
            seen,
            curve.survival(seen),
            color="black",
            linewidth=1.2,
            label="Kaplan-Meier" if x.side else "Turnbull",
        )
        ax.plot(grid, fitted, "--", color=BLUE, linewidth=2, label=f"{law.name} law")
        outside = (grid < low) | (grid > high)
        if outside.any():
            ax.fill_between(
                grid,
                0,
                1,
                where=outside,
                color=GREY,
                alpha=0.18,
                linewidth=0,
                label=f"extrapolated: {mass:.0%} of the law",
            )
        ax.set(xlabel=plain(x.name), ylabel="Share above", ylim=(0, 1.02))

    notes = [
        verdict,
        f"{test}.",
        f"{mass:.1%} of it lies beyond the data, where nothing can check it.",
    ]
    return Check(
        "Law of X",
        pd.DataFrame(shares, pd.Index([f"{e:.4g}" for e in edges], name="value")),
        notes,
        flagged,
        draw,
    )


def check_weights(fit: Results) -> Check:
    """Whether a few rows carry the weight, because their chance of being exact is near zero."""
    design = fit.model.design
    if not hasattr(fit, "censoring_weights"):
        raise NotApplicableError("check_weights needs a fit by 'ipw' or 'aipw'.")
    x, weighter = design.x[0], fit.estimate.details["weighter"]
    weights = fit.estimate.details["censoring_weights"][x.exact]
    chance = np.exp(
        weighter.c_model_.log_survival(
            Clock.of(x, "").time[x.exact], design.covariates["c"].matrix[x.exact]
        )
    )
    levels = {"smallest": 0, "1%": 0.01, "median": 0.5, "99%": 0.99, "largest": 1}
    table = (
        pd.DataFrame({"weight": weights, "chance of being exact": chance})
        .quantile(list(levels.values()))
        .set_axis(list(levels))
    )
    # What censoring costs, on top of any sampling weights.
    sampled = design.weights[x.exact]
    effective = len(weights) * (sampled @ weights) ** 2 / (sampled @ weights**2 * sampled.sum())
    largest = (sampled * weights).max() / (sampled @ weights)
    flagged = bool(effective < 0.5 * len(weights) or largest > max(0.1, 10 / len(weights)))
    verdict = (
        "A few rows carry the fit: positivity is near failing. Try truncate=, or fewer covariates."
        if flagged
        else "The weights are well spread."
    )

    def draw(ax: Axes) -> None:
        ax.plot(x.lower[x.exact], weights, "o", color=BLUE, markersize=3, alpha=0.5)
        ax.axhline(weights.mean(), color=GREY, linestyle="--", label="mean weight")
        ax.set(xlabel=plain(x.name), ylabel="Weight of an exact row", ylim=(0, None))

    sizes = (
        f"{len(weights):,} exact rows count as {effective:.0f}; the largest "
        f"holds {largest:.1%} of the weight."
    )
    return Check("Weights", table, [verdict, sizes], flagged, draw)
