"""What the diagnostics share: reading a model, and a report that has a table and a plot."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import pandas as pd

from censreg import api
from censreg.design.design import Design
from censreg.errors import NotApplicableError
from censreg.methods.base import Model
from censreg.methods.options import Options
from censreg.methods.problem import Problem
from censreg.reading.censored import Censored
from censreg.results.estimate import Estimate, Inference
from censreg.results.summary import Summary
from censreg.typing import Array, Frame

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: Okabe and Ito's colours. Every series also has its own marker or dash, for print in grey.
BLUE, ORANGE, GREEN, GREY = "#0072B2", "#D55E00", "#009E73", "#777777"
#: The level at which a check raises its flag; a fit gets several, and most fits are sound.
FLAG_LEVEL = 0.001


@dataclass(frozen=True, kw_only=True)
class _Formulas(Options):
    x_formula: str | None = None
    c_formula: str | None = None


class _Reading(Model):
    """Reads the data for a function that fits no model of its own."""

    name, assumption, several, Options = "reading", "", True, _Formulas

    def __init__(self, problem: Problem, **options: Any) -> None:
        self.problem = problem

    def estimate(self, design: Design, inference: Inference | None) -> Estimate:
        raise NotApplicableError("These data were only read. Choose a method to fit them.")


def read_problem(
    model: Callable[..., Model] | None, formula: str, data: Frame, options: Mapping[str, Any]
) -> Problem:
    """Read the data as `model` would."""
    return (model or api.ols)(formula, data, _Reading, **options).problem


def only_covariate(design: Design, user: str) -> Censored:
    """The one censored covariate that a diagnostic needs."""
    if len(design.x) != 1:
        raise NotApplicableError(f"{user} needs exactly one cens() covariate, not {len(design.x)}.")
    return design.x[0]


def plain(text: Any) -> str:
    """A user's name as a label that matplotlib does not read as mathematics."""
    return str(text).replace("$", r"\$")


def axes_for(ax: Axes | None, size: tuple[float, float] = (6.4, 4.2)) -> Axes:
    """The axes given, or new ones."""
    if ax is None:
        try:
            from matplotlib import pyplot
        except ImportError as error:
            raise ImportError("Plots need matplotlib: pip install 'censreg[plot]'.") from error
        ax = pyplot.subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def forest(
    ax: Axes | None, table: pd.DataFrame, labels: Sequence[str], hollow: Array, term: str
) -> Axes:
    """Estimates with intervals, one to a line; `hollow` marks those to draw apart."""
    ax, places = axes_for(ax, (6.4, 1.2 + 0.27 * len(table))), pd.RangeIndex(len(table))
    for chosen, style in (
        (~hollow, {"fmt": "o", "color": BLUE}),
        (hollow, {"fmt": "s", "color": ORANGE, "mfc": "white"}),
    ):
        rows = table[chosen]
        errors = [
            (rows["estimate"] - rows["lower"]).clip(0),
            (rows["upper"] - rows["estimate"]).clip(0),
        ]
        if len(rows):
            ax.errorbar(rows["estimate"], places[chosen], xerr=errors, markersize=5, **style)  # type: ignore[arg-type]
    ax.axvline(0, color=GREY, linewidth=0.8, linestyle=":")
    ax.set_yticks(places, [plain(label) for label in labels])
    ax.set(xlabel=f"Coefficient of {plain(term)}", ylim=(len(table) - 0.4, -0.6))
    return ax


@dataclass(repr=False)
class Report:
    """A titled table, with notes."""

    title: str
    table: pd.DataFrame
    notes: list[str]
    facts: dict[str, Any] = field(default_factory=dict, kw_only=True)

    def to_frame(self) -> pd.DataFrame:
        """The table."""
        return self.table.copy()

    def summary(self) -> Summary:
        """The table, with what it means."""
        return Summary(self.title, self.facts, [self.table], notes=self.notes)

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()


@dataclass(repr=False)
class Check(Report):
    """One check on a fit. `flagged` says whether it found a fault; the first note says what."""

    flagged: bool
    draw: Callable[[Any], None]

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the check on matplotlib axes, and return them."""
        ax = axes_for(ax)
        self.draw(ax)
        ax.set_title(self.title, loc="left")
        if ax.get_legend_handles_labels()[0]:
            ax.legend(fontsize="small", framealpha=0.85, edgecolor="none")
        return ax
