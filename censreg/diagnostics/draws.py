"""Checks on imputations and on iterative draws."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from censreg.design.design import Design
from censreg.diagnostics.base import BLUE, FLAG_LEVEL, GREEN, GREY, ORANGE, Check, plain
from censreg.errors import NotApplicableError, OptionError
from censreg.numerics.chains import r_hat
from censreg.outcomes.base import least_squares
from censreg.outcomes.capabilities import TimeToEvent
from censreg.outcomes.cox import Cox
from censreg.results.results import Results
from censreg.typing import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_SETS = 20


def _sets(fit: Results, imputations: Any) -> Array:
    """Completed values, shaped (sets, censored covariates, rows)."""
    design = fit.model.design
    if design.exact.all() or (imputations is None and not hasattr(fit, "imputations")):
        raise NotApplicableError("This check needs censored rows, and draws from 'mi' or 'bayes'.")
    values: Any = np.asarray(fit.imputations if imputations is None else imputations, np.float64)  # type: ignore[attr-defined]
    if values.shape[-1:] != (len(design),) or values[0].size != len(design) * len(design.x):
        raise OptionError(f"imputations must hold sets of {len(design)} values for each covariate.")
    return values.reshape(len(values), len(design.x), -1)[:_MOST_SETS]


def _slope_gap(fit: Results, completed: Design, imputed: Array) -> float:
    """The z statistic for the first term with X having another slope in the imputed rows."""
    outcome, column = fit.model.outcome, completed.exog[:, completed.varying.positions[0]]
    if not (
        outcome.linear_in_columns
        and outcome.complete_cases_valid
        and 20 < imputed.sum() < len(imputed) - 20
    ):
        return np.nan
    wider = completed.widened(np.column_stack([imputed, imputed * column]), ["imputed", "slope"])
    found = outcome.fit(wider, tolerance=1e-2)
    return found.coefficients[-1] / np.sqrt(
        fit.inference.sampling.covariance(found.influence[:, -1:])[0, 0]
    )


def check_imputations(fit: Results, imputations: Any = None, number: int = 0) -> Check:
    """Observed against imputed values, in each of the first 20 completed sets.

    `imputations` may hold draws made elsewhere, one row for each set. `number` says which
    censored covariate.
    """
    design, sets = fit.model.design, _sets(fit, imputations)
    x, drawn = design.x[number], sets[:, number]
    known, imputed = x.recorded, drawn[:, ~x.exact]
    far = (imputed > known.max() + 2 * np.ptp(known)) | (imputed < known.min() - 2 * np.ptp(known))
    shares = design.weights[~x.exact] / design.weights[~x.exact].sum()
    columns = {
        "mean": (means := imputed @ shares),
        "sd": np.sqrt((imputed - means[:, None]) ** 2 @ shares),
        "largest": imputed.max(axis=1),
        "far outside": far.sum(axis=1),
    }
    columns["slope gap (z)"] = np.array(
        [_slope_gap(fit, design.filled(list(values)), ~design.exact) for values in sets]
    )
    table = pd.DataFrame(columns, pd.RangeIndex(1, len(sets) + 1, name="set"))
    faults = []
    if 2 * special.ndtr(-abs(table["slope gap (z)"].mean())) < FLAG_LEVEL:
        faults.append(
            "The imputed rows have another slope than the exact ones, as when "
            "draws ignore the outcome."
        )
    if far.mean() > 0.01:
        rows = np.zeros(len(x), bool)
        rows[~x.exact] = far.any(axis=0)
        faults.append(
            f"Values far outside the data were drawn for {x.which(rows)}; the "
            "law's tail drives them."
        )

    def draw(ax: Axes) -> None:
        style: dict[str, Any] = {
            "showfliers": False,
            "whis": (1, 99),
            "patch_artist": True,
            "medianprops": {"color": "black"},
        }
        if x.exact.any():
            ax.boxplot(
                [x.lower[x.exact]], positions=[0], widths=0.6, boxprops={"facecolor": BLUE}, **style
            )
        ax.boxplot(
            list(imputed),
            positions=table.index,
            boxprops={"facecolor": "white", "edgecolor": ORANGE},
            **style,
        )
        ax.plot(
            table.index, table["largest"], "^", color=ORANGE, markersize=4, label="largest draw"
        )
        ax.axhline(known.max(), color=GREY, linestyle="--", label="largest value or bound")
        ax.set_xticks([0, *table.index[1::2]], ["exact", *table.index[1::2]])
        ax.set(xlabel="Completed set", ylabel=plain(x.name))

    return Check(
        "Imputations",
        table,
        faults or ["The imputed rows behave like the exact ones."],
        bool(faults),
        draw,
    )


def check_survival_imputations(fit: Results, imputations: Any = None) -> Check:
    """Whether imputed values keep their relation to the event and to the cumulative hazard.

    In each set, the first term with X is regressed on both and on the other covariates. The
    fitted model predicts how that should look, so each set is compared with the sets drawn from it.
    """
    design, outcome, sets = fit.model.design, fit.model.outcome, _sets(fit, imputations)
    time = outcome.observed(design.y)[0]
    if not (outcome.complete_cases_valid and isinstance(outcome, TimeToEvent)):
        raise NotApplicableError("This check needs a survival outcome.")
    event, rows = outcome.events(design.y), ~design.exact
    times = replace(design, y=np.array([time, event, np.full(len(time), -np.inf)]), extras={})
    columns = Cox().summaries(times, design.covariates["x"].select(np.array([0])))
    regressors = np.column_stack([*columns.values(), design.covariates["x"].matrix])[rows]

    def relation(values: Array) -> Array:
        column = design.filled(list(values)).exog[rows, design.varying.positions[0]]
        return least_squares(regressors, column, design.weights[rows])[:2]

    found = np.array([relation(values) for values in sets])
    own = (
        found
        if imputations is None
        else np.array([relation(values) for values in _sets(fit, None)])
    )
    gaps = (found - own.mean(axis=0)) / own.std(axis=0, ddof=1)
    table = pd.DataFrame(
        np.hstack([found, gaps]),
        pd.RangeIndex(1, len(sets) + 1, name="set"),
        [*columns, *(f"{name} (z)" for name in columns)],
    )
    flagged = bool((np.abs(gaps.mean(axis=0)) > 3).any())
    verdict = (
        "These draws have lost their relation to the outcome."
        if flagged
        else "The draws keep their relation to the outcome."
    )

    def draw(ax: Axes) -> None:
        for name, style, colour, expected in zip(
            columns, ("o", "^"), (BLUE, ORANGE), own.mean(axis=0)
        ):
            ax.plot(table.index, table[name], style, color=colour, label=name)
            ax.axhline(expected, color=colour, linestyle="--", linewidth=1)
        ax.axhline(0, color=GREY, linewidth=0.8)
        ax.set(
            xlabel="Completed set",
            ylabel="Slope of the imputed term (SD)",
            xticks=table.index[1::2],
        )

    return Check("Imputations and survival", table, [verdict], flagged, draw)


def check_traces(fit: Results, term: str | None = None) -> Check:
    """The path of a sampler: a coefficient's chains, or the mean imputed value across visits."""
    details, design = fit.estimate.details, fit.model.design
    if "posterior" in details:
        term = term or design.scaling.names[design.varying.positions[0]]
        chains, table, term = (
            details["posterior"][term],
            details["diagnostics"],
            f"Coefficient of {term}",
        )
    elif "trace" in details:
        term, chains = f"Mean imputed {design.x[0].name}", details["trace"][None]
        table = pd.DataFrame({"R-hat": r_hat(chains[..., None])}, [term])
    else:
        raise NotApplicableError("Only 'bayes', and 'mi' across visits, draw iteratively.")
    flagged = bool(table["R-hat"].max() > 1.1)

    def draw(ax: Axes) -> None:
        styles = zip((BLUE, ORANGE, GREEN, "black"), ("-", "--", ":", "-."))
        for number, (chain, (colour, dashes)) in enumerate(zip(chains, styles), 1):
            ax.plot(chain, dashes, color=colour, linewidth=0.7, alpha=0.8, label=f"chain {number}")
        ax.set(xlabel="Draw", ylabel=plain(term))

    return Check(
        "Traces",
        table,
        ["The draws are still drifting." if flagged else "The draws have settled."],
        flagged,
        draw,
    )
