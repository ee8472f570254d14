"""The spline law: a smooth increasing function of X is standard normal."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from scipy import special
from scipy.linalg import block_diag

from censreg.censored import Censored
from censreg.errors import require_choice, require_count
from censreg.laws.base import Law
from censreg.numerics.derivatives import Density, Derivatives
from censreg.numerics.distributions import NORMAL
from censreg.numerics.factors import Columns, Constant, Predictor
from censreg.numerics.quadrature import Accuracy
from censreg.numerics.rising_splines import RisingBasis
from censreg.numerics.scaling import Scaling
from censreg.typing import Array, Value

SHIFTS = ("location", "score", "both")
#: Prior standard deviations: of the step from one log slope to the next, and of the rest.
_STEP_SD, _VAGUE_SD = 1.0, 4.0
#: Knots past the data, in standard deviations. They free the tail from the body.
_TAIL = np.array([0.35, 0.7, 1.05])
#: The prior standard deviation of the log of the factor that squeezes an unseen tail.
_SQUEEZE_SD = 1.5
#: An unseen tail is expected to be at most this many times as long as a normal law's.
_LONGEST_TAIL = 1.5


class Spline(Law):
    """A flexible law for skewed, bounded, heavy-tailed or two-humped X.

    With t standardised, ``s(t - location) - score`` is standard normal. The slope of s is
    a cubic spline with positive coefficients, constant beyond its knots; `location` and
    `score` are linear in the covariates. A weak prior pulls each coefficient towards its
    neighbours. Past the data the slope has coefficients of its own. Where an outcome is fitted
    too, so has the scale of everything beyond the last bound, whatever the covariates. So not
    knowing the tail widens intervals.

    Parameters
    ----------
    knots : int, optional
        Knots within the data, from 4 to 30.
    log : bool, optional
        Whether t is log X, and X therefore positive.
    shift : {"location", "score", "both"}, optional
        Where the covariates act.

    Whatever is left out is chosen from the data by AIC.
    """

    interpretable, accuracy = False, Accuracy(10, 17.0, 1e-3)
    # Set by `place`.
    _centre: float
    _spread: float
    _columns: int
    _basis: RisingBasis
    _start: Array
    #: The last value of t seen on a side, with that side's sign, and the squeeze expected past it.
    _horizons: tuple[tuple[float, int], ...] = ()
    _squeezes: Array = np.empty(0)
    #: Whether each squeeze has a parameter, which multiplies the expected one.
    _free = False
    #: Whether there are knots past the data.
    _tail_knots = True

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

    def for_fixed_nodes(self) -> Spline:
        """The same law with no knots where no data lie, since those grow spikes on the nodes.

        A shift of location would carry knots there, so by default the covariates act on the score.
        """
        law = copy.copy(self)
        law._tail_knots, law.shift = False, self.shift or "score"
        return law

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
        slopes = normal[1:-1] / law._spread
        u = (self.typical(x) - law._centre) / law._spread
        if self.shift != "score":
            u = u - z[:, 1:] @ slopes
        lower, upper = self.bounds(x)
        closed = ~(x.left | x.right)
        closed = closed if weights @ closed >= 20 else np.ones(len(x), bool)
        shares = special.ndtr(np.linspace(-2.4, 2.4, self.knots))
        knots = np.quantile(u[closed], shares, weights=weights[closed], method="inverted_cdf")
        # A share of even spacing keeps knots apart when values are tied.
        knots = 0.8 * knots + 0.2 * np.linspace(knots[0] - 0.1, knots[-1] + 0.1, self.knots)
        before = knots[0] - _TAIL[::-1] if self._tail_knots and (lower == -np.inf).any() else []
        after = knots[-1] + _TAIL if self._tail_knots and (upper == np.inf).any() else []
        middle = knots[len(knots) // 2]
        law._basis = RisingBasis(np.concatenate([before, knots, after]), middle)
        first = slopes if self.shift != "both" else np.append(np.zeros_like(slopes), slopes)
        law._start = np.concatenate([[-middle], first, np.zeros(law._basis.size)])
        return law

    def starting_at(self, vector: Array) -> Spline:
        """The same law, with searches starting from `vector`."""
        law = copy.copy(self)
        law._start = vector
        return law

    def with_tails(self, x: Censored, free: bool = False) -> Spline:
        """The same law, squeezed past the last bound of an open side; if `free`, by any factor."""
        if self._free:
            return self
        ends, law = np.array(self.bounds(x)), copy.copy(self)
        seen = ends[np.isfinite(ends)]
        # Data that end in a trough between humps would otherwise imply an endless tail.
        squeezes = np.maximum(np.exp(-self._start[[-self._basis.size, -1]]) / _LONGEST_TAIL, 1)
        wanted = np.isinf(ends).any(axis=1) & (free | (squeezes > 1))
        law._horizons = tuple(compress([(seen.min(), -1), (seen.max(), 1)], wanted))
        law._squeezes, law._free = squeezes[wanted], free
        law._start = np.append(self._start, np.zeros(wanted.sum() * free))
        return law

    def with_free_tails(self, x: Censored) -> Spline:
        return self.with_tails(x, free=True)

    def start(self, t: Array, z: Array, weights: Array) -> Array:
        return self._start

    @property
    def shape_names(self) -> tuple[str, ...]:
        slopes = (f"log slope {k + 1}" for k in range(self._basis.size))
        tails = (f"log squeeze {'above' if sign > 0 else 'below'}" for _, sign in self._horizons)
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
        return f"spline in {'log X' if self.log else 'X'}, with {self.knots} knots in the data"

    def predictors(self, z: Columns, start: int) -> list[Predictor]:
        predictors: list[Predictor] = []
        for columns in self._index_columns():
            predictors.append(z.linear(start, columns))
            start += len(range(z.matrix.shape[1])[columns])
        return [*predictors, *(Constant(start + k) for k in range(len(self.shape_names)))]

    def penalty(self, z: Array) -> Array:
        r = self._basis.size
        steps = np.diff(np.eye(r), axis=0) / _STEP_SD
        slopes = steps.T @ steps + 1 / (r * _VAGUE_SD) ** 2
        index = np.eye(len(self._start) - len(self.shape_names)) / _VAGUE_SD**2
        return block_diag(index, slopes, np.eye(len(self.shape_names) - r) / _SQUEEZE_SD**2)

    def _split(self, parameters: Sequence[Value]) -> tuple[Value, Value, Array, Array]:
        """The score, the location, the spline's coefficients, and each tail's squeeze."""
        first = len(self._index_columns())
        shapes, r = np.exp(parameters[first:]), self._basis.size
        squeezes = self._squeezes * shapes[r:] if self._free else self._squeezes
        return parameters[0], parameters[1] if first > 1 else 0.0, shapes[:r], squeezes

    def _excesses(self, t: Value) -> list[Array]:
        """How far t lies past each horizon."""
        return [sign * np.maximum(sign * (t - last), 0) for last, sign in self._horizons]

    def _squeezed(self, t: Value, squeezes: Array) -> Value:
        return t + sum((c - 1) * excess for c, excess in zip(squeezes, self._excesses(t)))

    def _inner(self, t: Value, location: Value, squeezes: Array) -> Array:
        """The spline's argument."""
        return np.asarray((self._squeezed(t, squeezes) - self._centre) / self._spread - location)

    def _outer(self, u: Value, location: Value, squeezes: Array) -> Array:
        """The inverse of `_inner`."""
        t = self._centre + self._spread * (u + location)
        return np.asarray(self._squeezed(t, 1 / squeezes))

    def score_of(self, t: Value, parameters: Sequence[Value]) -> Array:
        """The standard normal value that corresponds to t, which may be infinite."""
        score, location, slopes, squeezes = self._split(parameters)
        finite = np.isfinite(t)
        u = self._inner(np.where(finite, t, self._centre), location, squeezes)
        return np.where(finite, self._basis.evaluate(u, slopes[None], 1)[0][0] - score, t)

    def value_of(self, v: Array, parameters: Sequence[Value]) -> Array:
        """Nearly the inverse of `score_of`, by interpolation."""
        score, location, slopes, squeezes = self._split(parameters)
        grid = self._basis.grid
        u = np.interp(v + score, self._basis.evaluate(grid, slopes[None], 1)[0][0], grid)
        return self._outer(u, location, squeezes)

    def log_density(self, value: Value, parameters: Sequence[Value]) -> Value:
        score, location, slopes, squeezes = self._split(parameters)
        u = self._inner(value, location, squeezes)
        (s,), (slope,) = self._basis.evaluate(u, slopes[None], 2)
        for squeeze, excess in zip(squeezes, self._excesses(value)):
            slope = np.where(excess != 0, slope * squeeze, slope)
        return NORMAL.logpdf(s - score) + np.log(slope / self._spread)

    def expansion(
        self, t: Array, parameters: Sequence[Value], orders: int
    ) -> list[tuple[Array, Derivatives]]:
        """The normal score with its derivatives and, if `orders` is 2, the same for its slope."""
        score, location, slopes, squeezes = self._split(parameters)
        first = len(self._index_columns())
        # The parameters that move the spline's argument, with its two derivatives in each.
        movers: dict[int, tuple[Value, Value]] = {1: (-1.0, 0.0)} if first > 1 else {}
        for j, (squeeze, excess) in enumerate(
            zip(squeezes, self._excesses(t)), first + len(slopes)
        ):
            if self._free and excess.any():
                movers[j] = (excess * (squeeze / self._spread),) * 2
        u = self._inner(t, location, squeezes)
        parts = self._basis.evaluate(u, np.diag(slopes), orders + 2 * bool(movers))
        sums = [part.sum(axis=0) for part in parts]
        found = []
        for order in range(orders):
            own = Derivatives([float(order - 1), *[0.0] * (len(parameters) - 1)], {})
            for k, part in enumerate(parts[order], first):
                own.first[k] = own.second[k, k] = part
            for j, (rate, bend) in movers.items():
                own.first[j] = rate * sums[order + 1]
                for k, part in enumerate(parts[order + 1], first):
                    own.second[min(j, k), max(j, k)] = rate * part
                own.second |= {
                    (k, j): rate * movers[k][0] * sums[order + 2] for k in movers if k <= j
                }
                own.second[j, j] += bend * sums[order + 1]
            found.append((sums[order] - (0 if order else score), own))
        return found

    def derivatives(self, value: Value, parameters: Sequence[Value]) -> Derivatives:
        (v, of_v), (slope, of_slope) = self.expansion(value, parameters, 2)
        inverse = 1 / slope
        found = _chain([(-v, -1.0, of_v), (inverse, -inverse * inverse, of_slope)])
        for j, excess in enumerate(
            self._excesses(value) if self._free else (), -len(self._horizons)
        ):
            found.first[j] = found.first[j] + (excess != 0)
        return found

    def interval(self) -> Density:
        return _Interval(self)

    def breaks(self, parameters: Sequence[Value]) -> Sequence[Array]:
        score, location, _, squeezes = self._split(parameters)
        zero = np.zeros_like(score)
        knots = [self._outer(knot + zero, location, squeezes) for knot in self._basis.knots]
        return [*knots, *(last + zero for last, _ in self._horizons)]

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


def _chain(terms: Sequence[tuple[Value, Value, Derivatives]]) -> Derivatives:
    """Derivatives of a sum of functions, each given as its slope, its bend and its argument's."""
    found = Derivatives([0.0] * len(terms[0][2].first), {})
    for slope, bend, of in terms:
        found.first = [total + slope * part for total, part in zip(found.first, of.first)]
        for key, part in of.second.items():
            found.second[key] = found.second.get(key, 0.0) + slope * part
        found.outer.append((bend, of.first))
    return found


@dataclass(frozen=True)
class _Interval:
    law: Spline

    def log_density(self, value: Value, parameters: Sequence[Value]) -> Value:
        return NORMAL.log_between(*(self.law.score_of(end, parameters) for end in value))

    def derivatives(self, value: Value, parameters: Sequence[Value]) -> Derivatives:
        log_probability, terms = self.log_density(value, parameters), []
        for sign, end in zip((-1, 1), value):
            if (finite := np.isfinite(end)).any():
                ((v, of_v),) = self.law.expansion(
                    np.where(finite, end, end[finite][0]), parameters, 1
                )
                slope = sign * np.exp(np.where(finite, NORMAL.logpdf(v) - log_probability, -np.inf))
                terms.append((slope, -slope * v, of_v))
        found = _chain(terms)
        found.outer.append((-1.0, found.first))
        return found
