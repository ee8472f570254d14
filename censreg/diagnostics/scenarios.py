"""How an estimate moves with what cannot be checked: the law, its tail, and the censoring."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from censreg.diagnostics.base import GREY, Report, forest, read_problem
from censreg.diagnostics.comparison import coefficient_rows, main_term
from censreg.errors import CensregError, OptionError, listing
from censreg.laws import Law
from censreg.likelihood.model import JointModel
from censreg.likelihood.search import JointFit, fit_joint, fit_two_stage
from censreg.methods.complete_case import CompleteCase
from censreg.methods.mle import MLE
from censreg.numerics.factors import Nodes
from censreg.numerics.newton import Search
from censreg.outcomes.base import OrdinaryFit
from censreg.reading.censored import Censored
from censreg.results.results import Results, row_facts
from censreg.results.summary import Summary
from censreg.typing import Array, Frame

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from censreg.methods.base import Model

_LAWS = ("spline", "normal", "lognormal", "weibull", "loglogistic", "gamma")
_MEANINGS = {
    "tail": "the part of X beyond the last known value is {:.2g} times as long as the law says",
    "dependence": "censored rows lie {:.2g} times as far past their bounds as others "
    "who got that far",
}


@dataclass(repr=False)
class Sensitivity(Report):
    """`tipping_points` holds, for "law", "tail" and "dependence", where the conclusion changes.

    The conclusion is whether the interval lies above zero, lies below it, or covers it.
    """

    term: str
    tipping_points: dict[str, list[Any]]

    def _labels(self) -> pd.Series:
        settings = self.table["setting"].map(lambda v: v if isinstance(v, str) else f"x {v:g}")
        return self.table["scenario"] + ": " + settings

    def summary(self) -> Summary:
        rows = self.table.set_index(self._labels())[
            ["estimate", "std_err", "lower", "upper", "changed"]
        ]
        return Summary(self.title, self.facts, [rows], notes=self.notes)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Every scenario's interval; hollow squares change the conclusion."""
        ax = forest(ax, self.table, self._labels(), self.table["changed"].to_numpy(bool), self.term)
        for place in np.flatnonzero(self.table["scenario"] != self.table["scenario"].shift())[1:]:
            ax.axhline(place - 0.5, color=GREY, linewidth=0.5)
        return ax


class _Stretched(MLE):
    """A fit again, with the outcome seeing censored values stretched from `origin`."""

    def __init__(
        self, fit: Results, origin: tuple[Array, Array], factor: float, holds_law: bool
    ) -> None:
        stages = 2 if holds_law else 1
        super().__init__(fit.model.problem, x_model=fit.model.joint.law, stages=stages)
        self.joint, self.reference = fit.model.joint, fit
        self.warp = partial(_stretch, origin, factor)

    def _search(self, joint: JointModel, complete: OrdinaryFit | None, search: Search) -> JointFit:
        assert isinstance(joint.law, Law)
        parts = (joint.outcome, joint.design, joint.law)
        if self.options.stages == 2:
            return fit_two_stage(*parts, None, warp=self.warp, first=self.reference.x_model)
        start = np.linalg.solve(joint.to_user, self.reference.all_params)
        return fit_joint(*parts, start=start, warp=self.warp)


def _stretch(origin: tuple[Array, Array], factor: float, nodes: Nodes) -> Nodes:
    (values,), rows = nodes.x, nodes.rows
    bottom, top = (ends[rows] for ends in origin)
    values = values + (factor - 1) * np.where(values > top, values - top, 0)
    if nodes.positive[0]:
        # Below the data a positive value stretches on the log scale, and so stays positive.
        values = values * np.where(values < bottom, values / bottom, 1) ** (factor - 1)
    else:
        values = values + (factor - 1) * np.where(values < bottom, values - bottom, 0)
    return Nodes(rows, [values], [False])


def _origins(x: Censored) -> dict[str, tuple[Array, Array]]:
    """For each scenario, the value in each row below which, and above which, X is stretched."""
    own = np.where(x.open_below, x.upper, -np.inf), np.where(x.right, x.lower, np.inf)
    first, last = x.horizons
    return {"tail": (np.minimum(own[0], first), np.maximum(own[1], last)), "dependence": own}


def sensitivity(
    formula: str,
    data: Frame,
    model: Callable[..., Model] | None = None,
    term: str | None = None,
    x_model: Any = "spline",
    laws: Sequence[Any] = _LAWS,
    factors: Sequence[float] = (0.125, 0.25, 0.5, 1, 2, 4, 8),
    alpha: float = 0.05,
    cov_kwds: dict[str, Any] | None = None,
    **options: Any,
) -> Sensitivity:
    """Refit the likelihood as its untestable assumptions vary.

    Parameters
    ----------
    formula, data, model, alpha, cov_kwds, **options
        As for `compare`.
    term : str, optional
        The coefficient to follow; by default the first that holds X.
    x_model
        The law that is the reference, and whose tail is stretched.
    laws : list
        The laws to try. Complete cases, which assume none, are shown beside them.
    factors : list of float
        For "tail", the part of X beyond the last known value is stretched by each factor. For
        "dependence", each censored row's distance past its bound is: above one, the censored
        lie further out than independent censoring implies.

    Returns
    -------
    Sensitivity
        A row for each scenario, and the `tipping_points` at which the conclusion changes.

    Examples
    --------
    >>> import censreg
    >>> data = censreg.simulate.Study(share=0.3).sample(500, random_state=0)
    >>> censreg.sensitivity("y ~ cens(w, delta) + z", data).tipping_points["law"]
    []
    """
    problem = read_problem(model, formula, data, options)
    design, term = problem.design, term or main_term(problem)
    if term not in design.scaling.names or min(factors) <= 0:
        raise OptionError(
            f"term must be one of {listing(design.scaling.names, 20)}, and factors positive."
        )
    reference = MLE(problem, x_model=x_model).fit(cov_kwds=cov_kwds)
    plans: list[tuple[str, Any, Any]] = [
        ("law", "none (complete cases)", partial(CompleteCase, problem))
    ]
    plans += [
        ("law", getattr(law, "name", law), partial(MLE, problem, x_model=law)) for law in laws
    ]
    if (
        len(design.x) == 1
        and (design.x[0].left | design.x[0].right | (design.x[0].side is not None)).any()
    ):
        for scenario, origin in _origins(design.x[0]).items():
            # A refitted law would undo the stretch of its own tail. But one that was fitted under
            # independence has already bent to any dependence, which must not count twice.
            plans += [
                (scenario, k, partial(_Stretched, reference, origin, k, scenario == "tail"))
                for k in sorted({*factors, 1})
            ]
    base = _verdict(coefficient_rows(reference, alpha).set_index("term").loc[term])
    records, notes = [], []
    with problem.runner.bar(len(plans), "scenarios") as bar:
        for scenario, setting, make in plans:
            try:
                row = (
                    coefficient_rows(make().fit(cov_kwds=cov_kwds), alpha)
                    .set_index("term")
                    .loc[term]
                )
                records.append(
                    {
                        "scenario": scenario,
                        "setting": setting,
                        **row,
                        "changed": _verdict(row) != base,
                    }
                )
            except CensregError as error:
                notes.append(f"{scenario} {setting} gave no estimate. {error}")
            bar.update()
    table = pd.DataFrame(records)
    points = {"law": table.query("scenario == 'law' and changed")["setting"].tolist()}
    points |= {name: _crossings(rows) for name, rows in table.groupby("scenario") if name != "law"}
    said = ("lies below", "covers", "lies above")[base + 1]
    assert reference.x_model is not None
    lines = [f"Under the {reference.x_model.name} law the interval {said} zero."]
    lines.append(
        f"That changes under the laws {listing(points['law'], 9)}."
        if points["law"]
        else "No law tried changes that."
    )
    for name in [name for name in _MEANINGS if name in points]:
        found = [f"It changes if {_MEANINGS[name].format(k)}." for k in points[name]]
        lines += found or [
            f"No {name} factor from {min(factors):g} to {max(factors):g} changes it."
        ]
    facts = {"Formula": formula, "Coefficient": term} | row_facts(problem)
    return Sensitivity("Sensitivity", table, lines + notes, term, points, facts=facts)


def _verdict(row: pd.Series) -> int:
    return int(row["lower"] > 0) - int(row["upper"] < 0)


def _crossings(rows: pd.DataFrame) -> list[float]:
    """The factors at which an end of the interval crosses zero, interpolated in logs."""
    logs, found = np.log(rows["setting"].to_numpy(float)), []
    for end in ("lower", "upper"):
        values = (rows[end] / rows["std_err"]).to_numpy()
        for i in np.flatnonzero(values[:-1] * values[1:] < 0):
            found.append(
                float(
                    np.exp(
                        logs[i] + (logs[i + 1] - logs[i]) * values[i] / (values[i] - values[i + 1])
                    )
                )
            )
    return sorted(found)
