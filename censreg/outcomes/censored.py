"""Outcomes that are themselves censored: tobit, and accelerated failure time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from censreg.design.design import Covariates, Design
from censreg.design.response import Response
from censreg.errors import DataError, FormulaError, NotApplicableError, OptionError, require_choice
from censreg.numerics import distributions
from censreg.numerics.derivatives import Derivatives
from censreg.numerics.distributions import NORMAL, Standard, locate_and_scale
from censreg.outcomes.base import Outcome, least_squares
from censreg.outcomes.capabilities import MoreTargets, Targets, TimeToEvent
from censreg.reading.censored import Censored
from censreg.typing import Array, Value

#: Among so many rows with both an event and an open X, a correlation or a share of ties this
#: high is no accident.
_FEWEST_ENDED, _IN_STEP, _SHARE_AT_EVENT = 5, 0.8, 0.2
#: The share of rows that may seem to be seen after the outcome's time, where that is only fitted.
_SHARE_PAST = 0.005


def censored_outcome(response: Response, model: str) -> Censored:
    """The outcome of a model that needs ``cens()`` on the left."""
    y = response.censored
    if y is None:
        raise FormulaError(
            f"{model} needs a censored outcome, as in 'cens(time, status) ~ ...' or "
            "'cens(y, below=0) ~ ...'."
        )
    if y.side is not None and not y.exact.any():
        raise DataError(f"Every row of {y.name} is censored, so there is nothing to fit.")
    return y


def require_own_follow_up(design: Design, time: Array, event: Array) -> None:
    """Refuse a covariate that is a time cut off by the outcome's, as a diagnosis is by death."""
    for x in design.x:
        ended = x.right & event
        if ended.sum() < _FEWEST_ENDED:
            continue
        clocks = [x.lower] if x.entry is None else [x.lower, x.lower - x.entry]
        if any(_cut_off(seen, time, ended) for seen in clocks) or _cut_off_from_another_origin(
            clocks[-1], time, ended, design.covariates["x"].matrix
        ):
            raise NotApplicableError(
                f"{x.name} is never seen after the outcome's own time, and is censored when "
                "that comes. A covariate from the subject's future biases every method. If it "
                "is the time of another event, measure it from the outcome's own origin and use "
                "phreg with after(cens(...)), which is 0 before that event and 1 after it."
            )


def _cut_off(seen: Array, time: Array, ended: Array) -> bool:
    if (seen > time + 1e-6 * np.abs(time)).any():
        return False
    # Visits stop a little before the outcome, and then the two only keep in step.
    with np.errstate(all="ignore"):
        in_step = np.corrcoef(seen[ended], time[ended])[0, 1] > _IN_STEP
    return bool(in_step or np.isclose(seen[ended], time[ended]).mean() > _SHARE_AT_EVENT)


def _cut_off_from_another_origin(seen: Array, time: Array, ended: Array, z: Array) -> bool:
    """As `_cut_off`, for a time in other units or from a start that covariates give, as an age."""
    if ended.sum() < 3 * (z.shape[1] + 1) or not np.isfinite(seen[ended] + time[ended]).all():
        return False
    if np.ptp(seen[ended]) == 0:
        return False
    both, ones = np.column_stack([z, time / time[ended].max()]), np.ones(ended.sum())
    slopes = least_squares(both[ended], seen[ended], ones)
    with np.errstate(invalid="ignore"):
        past = seen - both @ slopes
    without = np.var(seen[ended] - z[ended] @ least_squares(z[ended], seen[ended], ones))
    left, noise = past[ended].var(), 1e-6 * seen[ended].std()
    in_step = slopes[-1] > 0 and noise**2 + left < (1 - _IN_STEP**2) * without
    return bool(in_step and np.mean(past > 3 * np.sqrt(left) + noise) < _SHARE_PAST)


class CensoredOutcome(Outcome):
    """The linear predictor plus a scaled error, known to lie between bounds.

    The outcome is stored as four rows: the bounds and any entry on the error's scale, and the
    log Jacobian of an exact value.
    """

    shape_names = ("sigma",)
    censored = True
    error: Standard

    def observed(self, y: Array) -> tuple[Array, Value]:
        return Censored(y[0], y[1]).recorded, 1.0

    def summaries(self, design: Design, covariates: Covariates) -> dict[str, Array]:
        return {"outcome": self.residuals(design, covariates)[0]}

    def scale(self, shapes: Array) -> float:
        return float(np.exp(2 * shapes[0]))

    def start(self, y: Array, exog: Array, offset: Value, weights: Array) -> Array:
        target = np.nan_to_num(self.observed(y)[0] - offset, posinf=0, neginf=0)
        coefficients = least_squares(exog, target, weights)
        spread = np.sqrt(np.average((target - exog @ coefficients) ** 2, weights=weights))
        return np.append(coefficients, np.log(1.5 * spread))

    def _kinds(
        self, value: Array, eta: Value, scale: float
    ) -> list[tuple[Array, int, Array, Array | None]]:
        """For exact rows, censored rows and entries: columns, sign, and standardised bounds."""
        lower, upper, entry = value[:3]
        exact, kinds = lower == upper, []
        for rows, sign, low, high in (
            (exact, 1, lower, None),
            (~exact, 1, lower, upper),
            (entry > -np.inf, -1, entry, np.full(len(entry), np.inf)),
        ):
            if len(columns := np.flatnonzero(rows)):
                own = eta[..., columns]
                kinds.append(
                    (
                        columns,
                        sign,
                        (low[columns] - own) / scale,
                        None if high is None else (high[columns] - own) / scale,
                    )
                )
        return kinds

    def _log_between(self, low: Array, high: Array) -> Array:
        if (high == np.inf).all():
            return self.error.logsf(low)
        return (
            self.error.logcdf(high) if (low == -np.inf).all() else self.error.log_between(low, high)
        )

    def log_density(self, value: Value, parameters: Sequence[Value]) -> Value:
        eta, log_sigma = parameters
        total = np.zeros(eta.shape) + value[3]
        for columns, sign, low, high in self._kinds(value, eta, np.exp(log_sigma)):
            logs = (
                self.error.logpdf(low) - log_sigma if high is None else self._log_between(low, high)
            )
            total[..., columns] += sign * logs
        return total

    def derivatives(self, value: Value, parameters: Sequence[Value]) -> Derivatives:
        eta, scale = parameters[0], np.exp(parameters[1])
        totals, pairs = np.zeros((5, *eta.shape)), [(0, 0), (0, 1), (1, 1)]

        def chain(u: Array, slope: Value, bend: Value, density: int) -> Array:
            found = locate_and_scale(Derivatives([slope], {(0, 0): bend}), u, scale, density)
            return np.array(
                np.broadcast_arrays(*found.first, *(found.second[pair] for pair in pairs))
            )

        with np.errstate(all="ignore"):
            for columns, sign, low, high in self._kinds(value, eta, scale):
                if high is None:
                    totals[..., columns] += chain(low, *self.error.slopes(low), 1)
                    continue
                log_mass, parts = self._log_between(low, high), np.zeros((5, *low.shape))
                for side, end in ((-1, low), (1, high)):
                    if (finite := np.isfinite(end)).any():
                        u = np.where(finite, end, 0)
                        share = side * np.exp(
                            np.where(finite, self.error.logpdf(u) - log_mass, -np.inf)
                        )
                        parts += chain(u, share, share * self.error.slopes(u)[0], 0)
                parts[2:] -= [parts[i] * parts[j] for i, j in pairs]
                totals[..., columns] += sign * parts
        return Derivatives(list(totals[:2]), dict(zip(pairs, totals[2:])))


class Tobit(CensoredOutcome, MoreTargets):
    """A normal outcome, censored on either side or in intervals."""

    name, title, error = "tobit", "Tobit regression", NORMAL

    def read(self, response: Response) -> Array:
        y = censored_outcome(response, self.name)
        self.limits = {
            "below": np.unique(y.upper[y.left])[:2],
            "above": np.unique(y.lower[y.right])[:2],
        }
        entry = np.full(len(y), -np.inf) if y.entry is None else y.entry
        return np.array([y.lower, y.upper, entry, np.zeros(len(y))])

    def prior_scale(self, design: Design) -> tuple[Array, Value, Array]:
        return self.linear_prior_scale(design)

    def targets(self, shapes: Array, **given: Any) -> Targets:
        """The recorded mean, the mean among uncensored rows, and the chance of being censored."""
        sigma = np.exp(shapes[0])

        def limit(key: str, default: float) -> float:
            if key not in given and len(self.limits[key]) > 1:
                raise OptionError(f"The outcome's limit varies by row, so pass {key}= as a number.")
            return float(given.get(key, self.limits[key][0] if len(self.limits[key]) else default))

        def ends(eta: Value) -> tuple[Value, Value]:
            return (limit("below", -np.inf) - eta) / sigma, (limit("above", np.inf) - eta) / sigma

        def uncensored(eta: Value) -> Value:
            return eta + sigma * distributions.truncated_normal_mean(*ends(eta))

        def recorded(eta: Value) -> Value:
            below, above = special.ndtr(ends(eta)[0]), special.ndtr(-ends(eta)[1])
            floor, ceiling = np.nan_to_num(
                [limit("below", 0), limit("above", 0)], posinf=0, neginf=0
            )
            return below * floor + above * ceiling + (1 - below - above) * uncensored(eta)

        def probability(eta: Value) -> Value:
            return -np.expm1(NORMAL.log_between(*ends(eta)))

        return {"recorded": recorded, "uncensored": uncensored, "probability": probability}


class AFT(CensoredOutcome, MoreTargets, TimeToEvent):
    """The log of a time is the linear predictor plus a scaled error."""

    name, ratio_name, default_target = "aft", "time ratio", "time"
    row_options = ("offset", "entry")
    runaway = "Some group of rows has no events. Remove that term, or merge categories."

    def __init__(self, dist: str) -> None:
        errors = {
            "weibull": distributions.SMALLEST_EXTREME,
            "lognormal": NORMAL,
            "loglogistic": distributions.LOGISTIC,
        }
        require_choice("dist", dist, errors)
        self.dist, self.error, self.title = (
            dist,
            errors[dist],
            f"Accelerated failure time regression, {dist}",
        )

    def read(self, response: Response) -> Array:
        y = censored_outcome(response, self.name)
        response.refuse(
            y.upper <= 0, y.upper, "a time must be above zero. Give such rows as intervals"
        )
        with np.errstate(divide="ignore"):
            lower, upper, entry = np.log(
                np.maximum([y.lower, y.upper, np.zeros(len(y)) if y.entry is None else y.entry], 0)
            )
        return np.array([lower, upper, entry, np.where(y.exact, -lower, 0)])

    def events(self, y: Array) -> Array:
        return np.isfinite(y[1])

    def check_data(self, design: Design) -> None:
        event = self.events(design.y)
        require_own_follow_up(design, np.exp(np.where(event, design.y[1], design.y[0])), event)

    def observed(self, y: Array) -> tuple[Array, Value]:
        # A row censored at time zero has no finite bound at all.
        with np.errstate(invalid="ignore"):
            return np.nan_to_num(super().observed(y)[0], posinf=0, neginf=0), 1.0

    def mean(self, eta: Value) -> Value:
        return distributions.capped_exp(eta)

    mean_slope = mean

    def link(self, mean: Value) -> Value:
        return np.log(mean)

    def prior_scale(self, design: Design) -> tuple[Array, Value, Array]:
        return self.linear_prior_scale(design)

    def targets(self, shapes: Array, **given: Any) -> Targets:
        """The median and the mean time."""
        s = np.exp(shapes[0])
        median, mean = {
            "weibull": (np.log(2) ** s, special.gamma(1 + s)),
            "lognormal": (1.0, np.exp(s * s / 2)),
            "loglogistic": (1.0, 1 / np.sinc(s) if s < 1 else np.inf),
        }[self.dist]
        return {
            "median": lambda eta: self.mean(eta) * median,
            "mean": lambda eta: self.mean(eta) * mean,
        }

    def survival(self, fitted: Array, design: Design, time: float) -> tuple[Value, Any]:
        sigma = np.exp(fitted[0])
        return -np.log(max(time, 1e-300)), lambda eta: np.exp(self.error.logsf(-eta / sigma))

    def log_hazard_ratios(self, coefficients: Array, shapes: Array) -> tuple[Array, Array] | None:
        if self.dist != "weibull":
            return None
        logs = -coefficients / (sigma := np.exp(shapes[0]))
        return logs, np.column_stack([-np.eye(len(logs)) / sigma, -logs])
