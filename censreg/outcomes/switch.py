"""A Cox model whose covariate, ``after(cens(...))``, switches on at a censored time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NoReturn

import numpy as np

from censreg.design.design import Design
from censreg.errors import NotApplicableError
from censreg.numerics.derivatives import Derivatives
from censreg.numerics.distributions import capped_exp
from censreg.numerics.factors import Factor, IndexedFactor, Linear, Nodes
from censreg.outcomes.base import Outcome
from censreg.outcomes.capabilities import Need
from censreg.outcomes.cox import Cox, HazardRatio
from censreg.typing import Array, Value

_MOST_PIECES, _EVENTS_PER_PIECE = 10, 20


def _off_and_on(design: Design) -> list[Array]:
    """The design before and after the switch."""
    return [design.filled([np.full(len(design), time)]).exog for time in (np.inf, -np.inf)]


class SwitchingCox(Cox):
    """With known switch times, each row is two spells at risk."""

    complete_cases_valid = linear_in_columns = False

    def lacks(self, design: Design) -> dict[Need, str]:
        reason = "is not valid with after(): whether a switch is seen depends on survival"
        return {Need.ROWS_STAND_ALONE: reason} | super().lacks(design)

    def check_data(self, design: Design) -> None:
        if len(design.x) > 1 or "strata" in design.extras:
            raise NotApplicableError("after() takes one censored covariate, and no strata.")

    def spells(self, design: Design, rows: Array) -> tuple[Array, Array, Array]:
        time, event, entry = design.y[:, rows]
        switch = np.clip(design.x[0].lower[rows], entry, time)
        off, on = (exog.T[:, rows] for exog in _off_and_on(design))
        early, late = switch > entry, (switch < time) | (switch == entry)
        y = np.hstack(
            [
                np.array([switch, event * ~late, entry])[:, early],
                np.array([time, event, switch])[:, late],
            ]
        )
        return np.concatenate([rows[early], rows[late]]), y, np.hstack([off[:, early], on[:, late]])

    def parametric(self, design: Design) -> tuple[Outcome, Design]:
        """A baseline hazard that is constant between quantiles of the event times."""
        time, event, entry = design.y
        weights = design.weights * event
        count = int(np.clip(weights.sum() // _EVENTS_PER_PIECE, 1, _MOST_PIECES))
        cuts = np.quantile(
            time, np.arange(1, count) / count, weights=weights, method="inverted_cdf"
        )
        edges = np.unique([min(0.0, time.min()), *cuts[cuts < time[event > 0].max()], time.max()])
        rate = weights.sum() / (design.weights @ (time - np.maximum(entry, edges[0])))
        kinks = np.vstack([np.where(edges[1:-1, None] < time, edges[1:-1, None], np.nan), time])
        return PiecewiseSwitch(edges, rate), replace(
            design, extras=design.extras | {"kinks": kinks}
        )

    def baseline_at(self, coefficients: Array, design: Design, weights: Array) -> NoReturn:
        raise NotApplicableError(
            "With after(), a survival curve depends on the time of the switch."
        )


class PiecewiseSwitch(HazardRatio):
    """The full likelihood, whose shapes are the baseline hazards over their mean."""

    complete_cases_valid = linear_in_columns = False

    def __init__(self, edges: Array, rate: float) -> None:
        self.edges, self.rate = edges, rate
        self.shape_names = tuple(f"baseline {j + 1}" for j in range(len(edges) - 1))

    def _exposures(self, start: Value, stop: Value) -> list[Array]:
        ends = zip(self.edges, self.edges[1:])
        return [self.rate * (np.clip(stop, a, b) - np.clip(start, a, b)) for a, b in ends]

    def factor(self, design: Design, varying: bool) -> Factor:
        (time, event, entry), p = design.y, design.exog.shape[1]
        shapes = self.layout(design).positions("baseline")

        def switch(nodes: Nodes) -> Array:
            value = nodes.x[0] if varying else design.x[0].lower[nodes.rows]
            return np.clip(value, entry[nodes.rows], time[nodes.rows])

        def before(nodes: Nodes) -> list[Array]:
            return self._exposures(entry[nodes.rows], switch(nodes))

        piece = np.clip(np.searchsorted(self.edges, time) - 1, 0, len(shapes) - 1)
        predictors = [
            *(Linear(exog, np.arange(p), design.offset) for exog in _off_and_on(design)),
            Linear(np.empty((len(time), 0)), shapes[:0], None, before, shapes),
            Linear(np.transpose(self._exposures(entry, time)), shapes),
            Linear(self.rate * np.eye(len(shapes))[piece], shapes),
        ]
        return IndexedFactor(
            self, lambda nodes: (event[nodes.rows], switch(nodes) < time[nodes.rows]), predictors
        )

    def log_density(self, value: Value, parameters: Sequence[Value]) -> Value:
        (event, switched), (off, on, before, whole, level) = value, parameters
        spent = capped_exp(off) * before + capped_exp(on) * (whole - before)
        return event * (np.where(switched, on, off) + np.log(level)) - spent

    def derivatives(self, value: Value, parameters: Sequence[Value]) -> Derivatives:
        (event, switched), (off, on, before, whole, level) = value, parameters
        low, high = capped_exp(off), capped_exp(on)
        early, late = low * before, high * (whole - before)
        first = [
            event * ~switched - early,
            event * switched - late,
            high - low,
            -high,
            event / level,
        ]
        second = {(0, 0): -early, (1, 1): -late, (0, 2): -low, (1, 2): high, (1, 3): -high}
        return Derivatives(first, second | {(4, 4): -event / level**2})
