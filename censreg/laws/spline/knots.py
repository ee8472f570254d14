"""Where a spline law's knots go."""

from __future__ import annotations

import numpy as np
from scipy import special

from censreg.laws.base import Law
from censreg.laws.steps.cox import StepLaw
from censreg.numerics.distributions import NORMAL
from censreg.numerics.risk_sets import RiskSets
from censreg.reading.censored import Censored
from censreg.typing import Array

#: Knots reach this far from the middle of the law, in normal scores.
_REACH = 2.4
#: The outer two go further by this share of their range, unless the data break off before this
#: much of the law.
_OVERHANG, _BROKEN_OFF = 0.25, 0.15
#: No exact value stands for more than so many rows, or for more than this share of them.
_MOST_ROWS, _MOST_SHARE = 50, 0.05


def place_knots(values: Array, weights: Array, count: int, beyond: Array) -> Array:
    """Knots among some values, below and above which lie the shares `beyond` of the law."""
    # Even steps in the normal score of the whole law do not crowd where the data break off.
    edges = np.minimum(beyond, 0.45)
    first, last = np.maximum(special.ndtri(edges), -_REACH) * [1, -1]
    shares = (special.ndtr(np.linspace(first, last, count)) - edges[0]) / (1 - edges.sum())
    knots = np.quantile(values, shares.clip(0.005, 0.995), weights=weights, method="inverted_cdf")
    # A share of even spacing keeps knots apart when values are tied.
    knots = 0.6 * knots + 0.4 * np.linspace(knots[0] - 0.1, knots[-1] + 0.1, count)
    # The slope must be free to change right up to the end of a tail that the data show.
    knots[[0, -1]] += np.ptp(knots) * _OVERHANG * np.maximum(1 - edges / _BROKEN_OFF, 0) * [-1, 1]
    return knots


def standing_for_censored(x: Censored, weights: Array) -> Array:
    """Kaplan and Meier's weights, by which exact values stand for the rows censored before them.

    Under heavy censoring the exact values lie at one end of the law, and would take all the knots.
    """
    if x.side is None:
        return weights
    time = x.bound if x.side == "right" else -x.bound
    sets = RiskSets(time, ~x.exact, weights, events_last=True)
    staying = np.append(1, StepLaw.kaplan_meier(sets).survival)[
        sets.steps_until(time, None, "left")
    ]
    return weights / np.maximum(staying, 1 / np.clip(_MOST_SHARE * weights.sum(), 1, _MOST_ROWS))


def normal_beyond(law: Law, x: Censored, means: Array, spread: float, weights: Array) -> Array:
    """The share of a normal law for t below, and above, every row that is closed there."""
    (lower, upper), shares = law.bounds(x), np.zeros(2)
    if (open_below := lower == -np.inf).any():
        first = lower[~open_below].min(initial=upper.max())
        shares[0] = np.average(special.ndtr((first - means) / spread), weights=weights)
    if x.right.any():
        entry = np.full(len(x), -np.inf) if x.entry is None else law.natural(x.entry)
        last = np.maximum(upper[~x.right].max(initial=lower.min()), entry)
        logs = NORMAL.logsf((last - means) / spread) - NORMAL.logsf((entry - means) / spread)
        shares[1] = np.average(np.exp(logs), weights=weights)
    return shares
