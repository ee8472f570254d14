"""The spline law: a smooth increasing function of X is standard normal."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from scipy import special
from scipy.linalg import block_diag

from censreg.design.design import Covariates
from censreg.errors import require_choice, require_count
from censreg.laws.base import Law, NormalScale
from censreg.laws.fitted import sort_key
from censreg.laws.horizon import Horizon
from censreg.laws.regularisation import Regularisation
from censreg.laws.spline.form import choose_spline
from censreg.laws.spline.knots import normal_beyond, place_knots, standing_for_censored
from censreg.numerics.derivatives import Density, Derivatives
from censreg.numerics.distributions import NORMAL
from censreg.numerics.factors import Columns, Constant, Predictor
from censreg.numerics.quadrature import Accuracy
from censreg.numerics.rising_splines import RisingBasis, SplineValues
from censreg.numerics.scaling import Scaling
from censreg.numerics.subsample import spaced_rows
from censreg.reading.censored import Censored
from censreg.typing import Array, Value

SHIFTS = ("location", "score", "both")
#: Prior standard deviations: of the step from one log slope to the next, and of the rest.
_STEP_SD, _VAGUE_SD = 1.0, 4.0
#: That of a step which the data hide: the first under delayed entry, which never needs the lower
#: tail, and any in a joint law with no exact value.
_HIDDEN_STEP_SD = 0.15
#: Prior standard deviations of an unseen tail's log decay, and of its bend.
_TAIL_SDS, _STIFF_TAIL_SDS = (1.5, 3.0), (1.5, 0.05)
#: The least and the most that an unseen tail's length is expected to be, beside a normal law's.
_SHORTEST_TAIL, _LONGEST_TAIL = 0.5, 1.5
#: On the log scale, the log slope of a Weibull or gamma law rises about this much in each SD.
_LOG_TREND = 0.3
#: With less than this share of X past the data on one side, that tail needs no freedom.
_LEAST_UNSEEN = 0.01
#: A bend this sharp, at a typical height of the density, ends a panel of an integral.
_SHARP = 10.0
#: The rules for an integral that no such knot cuts, and for one that several do.
_IN_ONE, _IN_PANELS = Accuracy(16, 14.0, 1e-3), Accuracy(10, 14.0, 1e-3)


class Spline(Law):
    """A flexible law for skewed, bounded, heavy-tailed or two-humped X.

    With t standardised, ``s(t - location) - score`` is standard normal. The slope of s is
    a cubic spline with positive coefficients, constant beyond its knots; `location` and
    `score` are linear in the covariates. A weak prior shrinks each coefficient towards its
    neighbours. Where an outcome is fitted too, everything beyond the last bound has a length and a
    shape of its own, whatever the covariates. So not knowing the tail widens intervals.

    Parameters
    ----------
    knots : int, optional
        Knots within the data, from 4 to 30.
    log : bool, optional
        Whether t is log X, and X therefore positive.
    shift : {"location", "score", "both"}, optional
        Where the covariates act.

    Whatever is left out is chosen from the data. The covariates act on the score unless another
    form fits plainly better.
    """

    interpretable, accuracy = False, _IN_ONE
    # Set by `place`.
    _centre: float
    _spread: float
    _columns: int
    _truncated: bool
    _basis: RisingBasis
    _start: Array
    #: Below the data and above them: the slope that is expected, and how fast its log rises.
    _expected: Array
    _rises: Array
    _horizons: tuple[Horizon, ...] = ()
    _sharp: Array = np.empty(0)
    #: Whether each horizon has parameters, which change its expected decay and bend.
    _free, _tail_sds, _step_sd = False, _TAIL_SDS, _STEP_SD

    def __init__(
        self, knots: int | None = None, log: bool | None = None, shift: str | None = None
    ) -> None:
        if knots is not None:
            require_count("knots", knots, 4, 30)
        require_choice("log", log, (None, True, False))
        require_choice("shift", shift, (None, *SHIFTS))
        self.knots, self.log, self.shift = knots, log, shift

    @property
    def positive(self) -> bool:  # type: ignore[override]
        return bool(self.log)

    @property
    def placed(self) -> bool:
        """Whether the knots have been set from data."""
        return hasattr(self, "_basis")

    def for_fixed_nodes(self, x: Censored) -> Spline:
        """The same law with fixed knots and stiff tails, as others grow spikes on the nodes."""
        law = copy.copy(self)
        law.shift, law._tail_sds = self.shift or "score", _STIFF_TAIL_SDS
        law._step_sd = _STEP_SD if x.exact.any() else _HIDDEN_STEP_SD
        return law

    def chosen(
        self, x: Censored, covariates: Covariates, weights: Array, positive: bool, most_rows: int
    ) -> Law:
        if self.placed:
            return self
        whole, regularisation = x, Regularisation.of(x, covariates.matrix, weights)
        if weights.sum() > most_rows:
            rows, weights = spaced_rows(sort_key(x, covariates.matrix), weights, most_rows)
            x, covariates = x.take(rows), covariates.take(rows)
        found = choose_spline(self, x, covariates, weights, positive, regularisation)
        return found.with_tails(whole)

    def with_form(self, knots: int, log: bool, shift: str) -> Spline:
        """The same law with these settings."""
        law = copy.copy(self)
        law.knots, law.log, law.shift = knots, log, shift
        return law

    def place(self, x: Censored, z: Array, weights: Array, normal: Array) -> Spline:
        """Set the knots, given the coefficients and log scale of a normal law for t."""
        assert self.knots is not None
        law = copy.copy(self)
        law._centre, law._spread, law._columns = normal[0], np.exp(normal[-1]), z.shape[1]
        slopes, law._truncated = normal[1:-1] / law._spread, x.entry is not None
        u = (self.typical(x) - law._centre) / law._spread
        if self.shift != "score":
            u = u - z[:, 1:] @ slopes
        closed = np.isfinite(self.bounds(x)).all(axis=0)
        closed = closed if weights @ closed >= 20 else np.ones(len(x), bool)
        beyond = normal_beyond(self, x, z @ normal[:-1], law._spread, weights)
        law.unseen = beyond > _LEAST_UNSEEN
        # A shift in location carries other rows' values past the point where these break off.
        edges = beyond * (self.shift == "score")
        shares = weights if closed.all() else standing_for_censored(x, weights)
        knots = place_knots(u[closed], shares[closed], self.knots, edges)
        middle = knots[len(knots) // 2]
        law._basis = RisingBasis(knots, middle)
        index = slopes if self.shift != "both" else np.append(np.zeros_like(slopes), slopes)
        law._start = np.concatenate([[-middle], index, np.zeros(law._basis.size)])
        return law

    def index_sd(self, x: Censored, weights: Array) -> float:
        return 1.0

    @property
    def _outer_slopes(self) -> Array:
        first = len(self._start) - len(self.shape_names)
        return np.exp(self._start[[first, first + self._basis.size - 1]])

    def expecting(self, smoother: Spline, beyond: Array) -> Spline:
        """The same law, expecting the tails that a fit with fewer knots has, within reason.

        A flexible fit can end on a heap of rounded values, or in the trough between two humps, and
        its last slope would then imply no tail or an endless one. `beyond` is the share of this
        law that lies below the data, and above them.
        """
        law = copy.copy(self)
        law.unseen = self.unseen | (beyond > _LEAST_UNSEEN)
        if self.shift == "score":
            law._expected = smoother._outer_slopes.clip(1 / _LONGEST_TAIL, 1 / _SHORTEST_TAIL)
            law._rises = smoother._trends()
        else:
            # Other rows show this part of the error's law.
            law._expected, law._rises = (
                np.maximum(self._outer_slopes, 1 / _LONGEST_TAIL),
                np.zeros(2),
            )
        return law

    def _trends(self) -> Array:
        """How fast the log slope is expected to rise outwards, below the data and above them."""
        basis = self._basis
        seen = np.polyfit(basis.peaks, self._start[-basis.size :], 1)[0]
        trend = np.clip((seen + _LOG_TREND * self.positive) / 2, -_LOG_TREND / 2, _LOG_TREND)
        return trend * np.array([-1, 1])

    def starting_at(self, vector: Array) -> Spline:
        """The same law, with searches starting from `vector`."""
        law = copy.copy(self)
        law._start = vector
        return law

    def starting_like(self, other: Spline) -> Spline:
        """The same law, with searches starting from the curve of one that has other knots."""
        first, basis = len(self._start) - self._basis.size, self._basis
        slopes = np.exp(other._start[first:])[None]
        (level,), (slope,) = other._basis.evaluate(np.append(basis.anchor, basis.peaks), slopes, 2)
        index = other._start[:first] - level[0] * (np.arange(first) == 0)
        return self.starting_at(np.append(index, np.log(slope[1:])))

    def shifted_both_ways(self) -> Spline:
        """The same law, with the covariates acting on both its score and its location."""
        law, place = copy.copy(self), self._columns if self.shift == "score" else 1
        law.shift = "both"
        return law.starting_at(np.insert(self._start, place, np.zeros(self._columns - 1)))

    def with_tails(self, x: Censored, free: bool = False) -> Spline:
        """The same law, rescaled past the last bound of an open side; if `free`, by any factor."""
        if self._free:
            return self
        ends, law = np.array(self.bounds(x)), copy.copy(self)
        seen = ends[np.isfinite(ends)]
        decays = self._expected / self._outer_slopes
        wanted = self.unseen & (free | (decays != 1) | (self._rises != 0))
        wanted |= np.isinf(ends).any(axis=1) & (self._outer_slopes < 0.5 / _LONGEST_TAIL)
        sides = zip((seen.min(), seen.max()), (-1, 1), [self._spread] * 2, decays, self._rises)
        law._horizons = tuple(Horizon.expecting(*side) for side in compress(sides, wanted))
        law._free = free
        law._start = np.append(self._start, np.zeros(2 * wanted.sum() * free))
        # Little but the prior holds a free tail, so its information must be found more finely.
        crossed = free and wanted.any() and self.shift != "score"
        law._sharp = self._basis.knots if crossed else self._sharp_knots()
        law.accuracy = _IN_PANELS if len(law._sharp) > 1 else _IN_ONE
        return law

    def _sharp_knots(self) -> Array:
        """The knots at which the density bends too abruptly for one panel to span them."""
        basis = self._basis
        slopes = np.exp(self._start[len(self._start) - basis.size :])
        (height,), (slope,) = basis.evaluate(basis.knots, slopes[None], 2)
        # The jump in the log density's third derivative, in normal scores.
        jumps = 6 * np.abs(slopes @ basis.cubes) / slope**4
        return basis.knots[jumps * np.exp(NORMAL.logpdf(height - self._start[0]) / 2) > _SHARP]

    def with_free_tails(self, x: Censored) -> Spline:
        return self.with_tails(x, free=True)

    def start(self, t: Array, z: Array, weights: Array) -> Array:
        return self._start

    @property
    def shape_names(self) -> tuple[str, ...]:
        slopes = (f"log slope {k + 1}" for k in range(self._basis.size))
        sides = ("above" if horizon.sign > 0 else "below" for horizon in self._horizons)
        tails = (f"{name} {side}" for side in sides for name in ("log decay", "bend"))
        return (*slopes, *(tails if self._free else ()))

    def _index_columns(self) -> list[slice]:
        """The covariates of the score, then of any location."""
        if self.shift == "score" or self._columns == 1:
            return [slice(None)]
        return [slice(1 if self.shift == "location" else None), slice(1, None)]

    def parameter_names(self, covariates: Sequence[str]) -> list[str]:
        parts = zip(("score", "location"), self._index_columns())
        names = [f"{part}: {name}" for part, columns in parts for name in covariates[columns]]
        return [*names, *self.shape_names]

    def size(self, z: Array) -> int:
        return len(self._start)

    def to_user(self, scaling: Scaling) -> Array:
        return np.eye(len(self._start))

    def describe(self) -> str:
        scale = "log X" if self.log else "X"
        effects = f"; effects are shifts in {scale}" * (self._columns > 1)
        return f"spline in {scale}, with {self.knots} knots in the data{effects}"

    def effects(self, vector: Array, scaling: Scaling) -> Array:
        """How far each covariate moves t, on average over the middle half of its law."""
        count, shapes = self._columns - 1, vector[len(vector) - len(self.shape_names) :]
        index = vector[1 : len(vector) - len(shapes)]
        score = index[:count] * (self.shift != "location")
        location = index[len(index) - count :] * (self.shift != "score")
        middle = [vector[0], *[0.0] * (len(self._index_columns()) - 1), *shapes]
        quartiles = special.ndtri([0.25, 0.75])
        per_score = np.ptp(self.value_of(quartiles, middle)) / np.ptp(quartiles)
        return (per_score * score + self._spread * location) / scaling.spread[1:]

    def predictors(self, z: Columns, start: int) -> list[Predictor]:
        predictors: list[Predictor] = []
        for columns in self._index_columns():
            predictors.append(z.linear(start, columns))
            start += len(range(z.matrix.shape[1])[columns])
        return [*predictors, *(Constant(start + k) for k in range(len(self.shape_names)))]

    def penalty(self, z: Array) -> Array:
        r, tail = self._basis.size, np.diag(np.power(self._tail_sds, -2))
        steps = np.diff(np.eye(r), axis=0) / self._step_sd
        steps[0] *= self._step_sd / _HIDDEN_STEP_SD if self._truncated else 1
        slopes = steps.T @ steps + 1 / (r * _VAGUE_SD) ** 2
        each = self.shrinkage(self._columns) + 1 / _VAGUE_SD**2
        index = np.diag(np.concatenate([each[columns] for columns in self._index_columns()]))
        return block_diag(index, slopes, *[tail] * (len(self._horizons) * self._free))

    def _split(self, parameters: Sequence[Value]) -> tuple[Value, Value, Array, Sequence[Horizon]]:
        """The score, the location, the spline's coefficients, and the horizons."""
        first, horizons = len(self._index_columns()), self._horizons
        last = first + self._basis.size
        if self._free:
            changes = zip(horizons, parameters[last::2], parameters[last + 1 :: 2])
            horizons = tuple(horizon.changed(*change) for horizon, *change in changes)
        location = parameters[1] if first > 1 else 0.0
        return parameters[0], location, np.exp(parameters[first:last]), horizons

    def horizons(self, parameters: Sequence[Value]) -> Sequence[Horizon]:
        return self._split(parameters)[3]

    def _inner(self, t: Value, location: Value, horizons: Sequence[Horizon]) -> tuple[Array, Value]:
        """The spline's argument, and its derivative in t."""
        rate: Value = 1 / self._spread
        for horizon in horizons:
            if horizon.reached_by(t):
                t, own = horizon.moved(t)
                rate = rate * own
        return np.asarray((t - self._centre) / self._spread - location), rate

    def _outer(self, u: Value, location: Value, horizons: Sequence[Horizon]) -> Array:
        """The inverse of `_inner`."""
        t = self._centre + self._spread * (u + location)
        for horizon in horizons:
            t = horizon.restored(t) if horizon.reached_by(t) else t
        return np.asarray(t)

    def score_of(self, t: Value, parameters: Sequence[Value]) -> Array:
        """The standard normal value that corresponds to t, which may be infinite."""
        score, location, slopes, horizons = self._split(parameters)
        if not (finite := np.isfinite(t)).any():
            return t + np.zeros_like(score)
        u = self._inner(np.where(finite, t, self._centre), location, horizons)[0]
        return np.where(finite, self._basis.evaluate(u, slopes[None], 1)[0][0] - score, t)

    def value_of(self, v: Array, parameters: Sequence[Value]) -> Array:
        """Nearly the inverse of `score_of`, by interpolation."""
        score, location, slopes, horizons = self._split(parameters)
        return self._outer(self._basis.inverse(v + score, slopes), location, horizons)

    def score_and_log_slope(self, t: Value, parameters: Sequence[Value]) -> tuple[Array, Array]:
        """`score_of` a finite t, and the log of its derivative."""
        score, location, slopes, horizons = self._split(parameters)
        u, rate = self._inner(t, location, horizons)
        (s,), (slope,) = self._basis.evaluate(u, slopes[None], 2)
        return s - score, np.log(slope * rate)

    def log_density(self, value: Value, parameters: Sequence[Value]) -> Value:
        score, log_slope = self.score_and_log_slope(value, parameters)
        return NORMAL.logpdf(score) + log_slope

    def normal_scale(self, vector: Array) -> NormalScale | None:
        if len(self._index_columns()) > 1:
            return None
        return _Scores(self, [vector[0], *vector[self._columns :]])

    def expansion(self, t: Array, parameters: Sequence[Value], orders: int) -> SplineValues:
        """The normal score and, if `orders` is 2, its slope, with their derivatives."""
        score, location, slopes, horizons = self._split(parameters)
        first = len(self._index_columns())
        own = slice(first, first + len(slopes))
        at = SplineValues(own, {1: -1.0} if first > 1 else {})
        for number, horizon in enumerate(horizons if self._free else ()):
            if horizon.reached_by(t):
                at.add_mover(own.stop + 2 * number, *horizon.derivatives(t))
        u, moves = self._inner(t, location, horizons)[0], bool(at.rates)
        mixes = np.vstack([np.eye(len(parameters), len(slopes), -first) * slopes, slopes])
        at.parts = self._basis.evaluate(u, mixes, orders + moves, moves)
        at.score = at.total(0) - score
        return at

    def derivatives(self, value: Value, parameters: Sequence[Value]) -> Derivatives:
        at = self.expansion(value, parameters, 2)
        inverse = 1 / at.total(1)
        of_score, of_log_slope = at.gradient(0), at.gradient(1) * inverse
        first = of_score * -at.score
        first += of_log_slope
        found = Derivatives(first, {}, [(-1.0, of_score), (-1.0, of_log_slope)])
        at.add_bends(found, [-at.score, inverse], first)
        at.add_log_rates(found)
        return found

    def interval(self) -> Density:
        return _Interval(self)

    def breaks(self, parameters: Sequence[Value]) -> Sequence[Array]:
        score, location, _, horizons = self._split(parameters)
        zero = np.zeros_like(score)
        knots = self._sharp[:, None] + zero
        knots = self._outer(knots, location, horizons) if len(knots) else knots
        return [*knots, *(horizon.last + zero for horizon in self._horizons)]

    def span(
        self, lower: Array, upper: Array, parameters: Sequence[Value], reach: float
    ) -> tuple[Array, Array]:
        low, high = self.score_of(lower, parameters), self.score_of(upper, parameters)
        far = np.sqrt(np.clip(0, low, high) ** 2 + 2 * reach)
        start = np.where(low > -far, lower, np.maximum(lower, self.value_of(-far, parameters)))
        stop = np.where(high < far, upper, np.minimum(upper, self.value_of(far, parameters)))
        return start, np.where(stop > start, stop, np.minimum(upper, start + self._spread))


class SemiparametricAFT(Spline):
    """Kong and Nan's model: t is linear in the covariates, plus an error of any distribution.

    The error's distribution is a spline whose size grows with the data, fitted by
    likelihood, and its tail goes on past them with a slope of its own.
    """

    name = "aft"

    def __init__(
        self, knots: int | None = None, log: bool | None = None, shift: str = "location"
    ) -> None:
        super().__init__(knots, log, shift)

    def describe(self) -> str:
        return f"accelerated failure time; the error is a {super().describe()}"


@dataclass(frozen=True)
class _Scores:
    law: Spline
    parameters: Sequence[Value]

    def scores(self, t: Array) -> Array:
        return self.law.score_of(t, self.parameters)

    def values(self, scores: Array) -> tuple[Array, Array]:
        t = self.law.value_of(scores, self.parameters)
        return t, -self.law.score_and_log_slope(t, self.parameters)[1]


@dataclass(frozen=True)
class _Interval:
    law: Spline

    def log_density(self, value: Value, parameters: Sequence[Value]) -> Value:
        return NORMAL.log_between(*(self.law.score_of(end, parameters) for end in value))

    def derivatives(self, value: Value, parameters: Sequence[Value]) -> Derivatives:
        log_probability, found = self.log_density(value, parameters), Derivatives(0.0, {})
        for sign, end in zip((-1, 1), value):
            if (finite := np.isfinite(end)).any():
                at = self.law.expansion(np.where(finite, end, end[finite][0]), parameters, 1)
                logs = np.where(finite, NORMAL.logpdf(at.score) - log_probability, -np.inf)
                pull, gradient = sign * np.exp(logs), at.gradient(0)
                at.add_bends(found, [pull], first := pull * gradient)
                found.first = found.first + first
                found.outer.append((-pull * at.score, gradient))
        found.outer.append((-1.0, found.first))
        return found
