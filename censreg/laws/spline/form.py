"""The size and form of a spline law, chosen from the bounds alone."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from censreg.design.design import Covariates
from censreg.errors import ConvergenceError
from censreg.laws.base import Law
from censreg.laws.fitted import FittedLaw, fit_law
from censreg.laws.location_scale import LogNormal, Normal
from censreg.laws.regularisation import Regularisation
from censreg.reading.censored import Censored
from censreg.typing import Array

if TYPE_CHECKING:
    from censreg.laws.spline.law import Spline

#: The spline's sizes. Its form is chosen at the first, which also says how long a tail to expect.
_KNOTS = (6, 9, 13)
_VALUES_PER_KNOT = 12
#: The log-likelihood by which a shift in location must beat a shift in score. Short of that the
#: data cannot tell them apart, and the choice would follow chance and the units of X.
_PLAINLY = 3.0
#: With so many rows, and this share censored, outcomes can show more of the law than the bounds
#: do. Knots are then added unless they plainly fail.
_MANY_ROWS, _MOSTLY = 3000, 0.6
#: A normal law that loses this much log-likelihood in each closed row rules out its scale.
_HOPELESS = 0.15
#: A form's search ends once its next step is this many standard errors.
_ROUGHLY = 1.5
#: Closed rows for each covariate, with fewer of which it is not tried in both ways at once.
_FOR_BOTH = 400
#: A step between quantiles this many times those around it is a gap. Heaps leave at least so many,
#: and matter if one spans this share of a standard deviation.
_GAP, _FEWEST_GAPS, _WIDE_GAP = 4.0, 3, 0.18


def choose_spline(
    wanted: Spline,
    x: Censored,
    covariates: Covariates,
    weights: Array,
    positive: bool,
    regularisation: Regularisation,
) -> Spline:
    """The `wanted` law with every open setting decided, and started at its maximum."""
    z = regularisation.fenced(covariates.matrix)
    # A subsample may lack a level that all the rows inform, and a normal law has no other prior.
    own = replace(regularisation, precision=Regularisation.of(x, z, weights).precision)
    # Each covariate adds its own noise to a comparison of forms.
    plainly = _PLAINLY * max(np.sqrt(z.shape[1]) / 2, 1)

    def fitted(law: Law) -> tuple[float, Array]:
        """The log-likelihood less the number of parameters, which is half of AIC; and those."""
        try:
            found = fit_law(law, x, covariates, weights, _ROUGHLY)
        except ConvergenceError:
            return -np.inf, law.start(law.typical(x), z, weights)
        return (found.llf or 0.0) - found.effective_size, found.vector

    @cache
    def normal(log: bool) -> tuple[float, Array]:
        return fitted((LogNormal() if log else Normal()).regularised(own, x, weights))

    def placed(knots: int, log: bool, shift: str) -> Spline:
        law = wanted.with_form(knots, log, shift).regularised(regularisation, x, weights)
        return law.place(x, z, weights, normal(log)[1])

    def scored(law: Spline, handicap: float = 0.0) -> _Candidate:
        value, vector = fitted(law)
        return _Candidate(value, handicap, law.starting_at(vector))

    informative, shifted = weights @ ~(x.open_below | x.right), z.shape[1] > 1
    if wanted.log is not None or positive or not x.could_be_positive:
        scales = [positive if wanted.log is None else wanted.log]
    else:
        scales = sorted([True, False], key=lambda log: -normal(log)[0])
        # A row with no lower bound has other values on each scale, so that choice must stand.
        if x.left.any() or normal(scales[0])[0] - normal(scales[1])[0] > _HOPELESS * informative:
            scales.pop()
    many = weights.sum() >= _MANY_ROWS and weights @ ~x.exact > _MOSTLY * weights.sum()
    # The spline absorbs the scale of X, except where covariates move its location.
    forms = [(scales[0], wanted.shift or "score", 0.0)]
    # Many knots would trace the heaps, and a shift in location would be held to keep them sharp.
    heaped = _heaped(x, weights, scales[0], np.exp(normal(scales[0])[1][-1]))
    free = shifted and wanted.shift is None and not heaped
    if free:
        forms += [(log, "location", plainly) for log in scales]
    elif shifted and forms[0][1] != "score":
        forms += [(log, forms[0][1], 0.0) for log in scales[1:]]
    smallest = wanted.knots or _KNOTS[0]
    best = first = max(scored(placed(smallest, log, shift), cost) for log, shift, cost in forms)
    for size in _KNOTS[1 : 3 - heaped] if wanted.knots is None else ():
        if size * _VALUES_PER_KNOT > informative or size > len(np.union1d(x.lower, x.upper)):
            break
        law = placed(size, best.law.positive, str(best.law.shift)).starting_like(best.law)
        if (larger := scored(law)).value < best.value + (-size if many else _PLAINLY / 2):
            break
        best = larger
    if free and informative >= _FOR_BOTH * z.shape[1]:
        both = scored(best.law.shifted_both_ways())
        best = both if both.value > best.value + plainly else best
    beyond = np.zeros(2)
    if (np.array([x.open_below.any(), x.right.any()]) & ~best.law.unseen).any():
        # The normal law that placed the knots may have too light a tail.
        vector, unknown = best.law.start(x.recorded, z, weights), np.empty(0)
        found = FittedLaw(best.law, covariates.scaling, vector, unknown, unknown)
        beyond = np.average(found.chances_beyond(x, z, x), axis=1, weights=weights)
    return best.law.expecting(first.law, beyond)


def _heaped(x: Censored, weights: Array, log: bool, spread: float) -> bool:
    """Whether exact values gather in heaps, as rounded ones do, with wide gaps between some."""
    count = min(int(weights @ x.exact) // 6, 100)
    if count < 3 * _FEWEST_GAPS:
        return False
    shares, values = (np.arange(count) + 0.5) / count, x.lower[x.exact]
    points = np.quantile(values, shares, weights=weights[x.exact], method="inverted_cdf")
    steps = np.diff(np.log(points) if log else points)
    around = np.median(sliding_window_view(np.pad(steps, 3, "reflect"), 7), axis=1)
    gaps = steps > _GAP * around
    # The trough between two humps is one gap, however many steps it takes.
    apart = np.count_nonzero(np.diff(gaps, prepend=False) & gaps)
    return bool(apart >= _FEWEST_GAPS and steps[gaps].max() > _WIDE_GAP * spread)


@dataclass
class _Candidate:
    """A fitted form, which must beat another by its `handicap` to be preferred."""

    value: float
    handicap: float
    law: Spline

    def __lt__(self, other: _Candidate) -> bool:
        return self.value - self.handicap < other.value - other.handicap
