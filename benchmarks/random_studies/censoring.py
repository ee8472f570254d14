"""What is recorded of X under each pattern, and the `cens()` call that reads it."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import ndtri

from .covariates import normal_scores, on_grid, significant
from .features import ANALYTES, BRACKETS, BY_COVARIATE, DEPENDENT


@dataclass
class Recorded:
    """One censored covariate. Its bounds are equal where it is exact."""

    call: str
    columns: dict
    lower: np.ndarray
    upper: np.ndarray
    edges: list = field(default_factory=list)  # between fixed brackets


class Censoring:
    """Censors a population. `covariates` then holds those that set it and belong in the model."""

    def __init__(self, rng, features, population, outcome_scores=None):
        self.rng, self.features, self.population = rng, features, population
        self.pattern, self.cause = features["pattern"], features["censoring"]
        self.rows = len(population.x)
        self.tie_seen = features["rounding"] == "grid, tie seen"
        self.share = None if self.pattern in ANALYTES else int(features["share"][:-1]) / 100
        self.covariates = {}

        # A standard normal score that the censoring follows; mere noise if nothing sets it.
        self.score = rng.normal(size=self.rows)
        if self.cause in BY_COVARIATE:
            self.score = population.others["z"]
        elif self.cause == "follows X":
            self.score = normal_scores(population.x[:, 0])
        elif outcome_scores is not None:
            self.score[: len(outcome_scores)] = outcome_scores
        self.recorded = self._record(list(population.x.T))

    def _record(self, xs):
        pattern, x, share = self.pattern, xs[0], self.share
        tags = [str(j + 1) for j in range(len(xs))] if len(xs) > 1 else [""]
        if pattern in ANALYTES:
            shares = self.rng.uniform(0.1, 0.6, len(xs))
            return [self._limits(*each, above=0) for each in zip(xs, tags, shares)]
        if pattern in BRACKETS:
            return [self._brackets(x, tag, share) for x, tag in zip(xs, tags)]
        if pattern == "exact and bracketed":
            bracketed = self._noisy_score() < ndtri(share)
            return [self._brackets(x, "", 0.15, exact=~bracketed)]
        if pattern.endswith("visits"):
            return [self._visits(x)]
        if pattern.startswith("batch"):
            return [self._batches(x)]
        if pattern in ("lower limit", "upper limit", "both limits"):
            below = share * {"lower limit": 1, "upper limit": 0, "both limits": 0.5}[pattern]
            return [self._limits(x, "", below, share - below)]
        if pattern == "random left":
            limit = np.exp(-0.5 * ndtri(-np.expm1(-self._cumulative_hazard()).clip(-1 + 1e-9)))
            return [self._flagged(x, "", self._grid(limit * np.quantile(x / limit, share)), "left")]
        # One calendar ends the follow-up of both covariates; otherwise each has its own.
        shared = self._follow_up(x)
        ends = [shared] + [shared if self.covariates else self._follow_up(x) for x in xs[1:]]
        return [self._flagged(*each, "right") for each in zip(xs, tags, ends)]

    def _grid(self, values):
        return on_grid(values, self.population.step, self.population.signed)

    def _noisy_score(self):
        return 0.6 * self.score + 0.8 * self.rng.normal(size=self.rows)

    def _cumulative_hazard(self):
        """The baseline cumulative hazard at each row's censoring time."""
        hazard = self.rng.exponential(size=self.rows)
        if self.cause == "covariate, not proportional":
            return hazard ** np.exp(0.6 * np.tanh(self.score)) * np.exp(-0.2 * self.score**2)
        if self.cause == "covariate, proportional" or self.cause in DEPENDENT:
            return hazard * np.exp(-0.5 * self.score)
        return hazard

    def _follow_up(self, x):
        entry = self.population.entry
        start = 0 if entry is None else entry
        hazard = self._cumulative_hazard()
        unbounded = self.pattern in ("random right", "two right-censored")
        length = hazard if unbounded else -np.expm1(-hazard)
        dropout = np.full(self.rows, np.inf)
        if self.cause == "closing date and dropout":
            length, dropout = self.rng.uniform(0.2, 1, self.rows), 1.5 * hazard
        scale = np.quantile((x - start) / np.minimum(length, dropout), 1 - self.share)
        length, dropout = self._grid(scale * length), self._grid(scale * dropout)
        if self.cause == "current age":
            self.covariates["age"] = start + length
        elif self.cause.startswith("closing date"):
            self.covariates["enrolled"] = np.ceil(length.max()) - length
            if entry is not None:
                self.covariates["entry"] = entry
        return start + np.minimum(length, dropout)

    def _flagged(self, x, tag, limit, side):
        right = side == "right"
        seen = (x < limit if right else x > limit) | (self.tie_seen & (x == limit))
        w = np.where(seen, x, limit)
        columns = {f"w{tag}": w, f"delta{tag}": seen * 1}
        options = "" if right else ", side='left'"
        if self.population.entry is not None:
            columns["entry"], options = self.population.entry, ", entry=entry"
        bounds = (w, np.where(seen, x, np.inf)) if right else (np.where(seen, x, -np.inf), w)
        return Recorded(f"cens(w{tag}, delta{tag}{options})", columns, *bounds)

    def _at_limits(self, x, tag, low, high, options):
        w = np.clip(x, low, high)
        under, over = (x < low, x > high) if self.tie_seen else (x <= low, x >= high)
        columns = {f"w{tag}": w}
        if self.tie_seen:
            # A value at its limit reads as censored, unless a flag says otherwise.
            columns[f"flag{tag}"], options = under | over, f"censored=flag{tag}, {options}"
        bounds = np.where(under, -np.inf, w), np.where(over, np.inf, w)
        return Recorded(f"cens(w{tag}, {options})", columns, *bounds)

    def _limits(self, x, tag, below, above):
        low, high = self._quantiles(x, [below, 1 - above])
        high = max(high, low + self.population.step)
        options = [f"below={low}"] * bool(below) + [f"above={high}"] * bool(above)
        limits = low if below else -np.inf, high if above else np.inf
        return self._at_limits(x, tag, *limits, ", ".join(options))

    def _quantiles(self, x, shares):
        return self._grid(np.array(significant(np.quantile(x, shares)))).tolist()

    def _batches(self, x):
        count = self.rng.integers(2, min(20, self.features["size"] // 6) + 1)
        shares = np.sort(self.share * self.rng.uniform(0.7, 1.3, count))
        if self.cause == "batch in the model":
            batch = self.covariates["batch"] = np.arange(self.rows) % count
        else:
            batch = np.searchsorted(ndtri(np.arange(1, count) / count), self._noisy_score())
        lod = np.array(self._quantiles(x, shares))[batch]
        if self.pattern.endswith("flag"):
            return self._flagged(x, "", lod, "left")
        recorded = self._at_limits(x, "", lod, np.inf, "below=lod")
        recorded.columns["lod"] = lod
        return recorded

    def _brackets(self, x, tag, open_share, exact=False):
        widths = self.rng.uniform(0.5, 1.5, self.rng.integers(2, 8))
        inner = sorted(set(self._quantiles(x, (1 - open_share) * widths.cumsum() / widths.sum())))
        edges = np.array([-np.inf if self.population.signed else 0, *inner, np.inf])
        at = np.searchsorted(edges, x) - 1
        lower, upper = np.where(exact, x, edges[at]), np.where(exact, x, edges[at + 1])
        return _interval(tag, lower, upper, inner)

    def _visits(self, x):
        count, rows = self.rng.integers(4, 13), np.arange(self.rows)
        gaps = np.ones((self.rows, count))
        if self.pattern == "irregular visits":
            gaps = self.rng.uniform(0.4, 1.6, gaps.shape)
        times = np.column_stack([np.zeros(self.rows), gaps.cumsum(axis=1)])
        length = 1 - count * np.expm1(-self._cumulative_hazard())
        last = np.maximum((times[:, 1:] <= length[:, None]).sum(axis=1), 1)
        year = significant(np.quantile(x / times[rows, last], 1 - self.share))[0]
        times *= year
        if self.cause == "closing date":
            self.covariates["enrolled"] = year * (count + 1 - length)
        before = np.minimum((times < x[:, None]).sum(axis=1) - 1, last)
        upper = np.where(before == last, np.inf, times[rows, np.minimum(before + 1, count)])
        return _interval("", times[rows, before], upper, [])


def _interval(tag, lower, upper, edges):
    columns = {f"lo{tag}": lower, f"hi{tag}": upper}
    return Recorded(f"cens(lower=lo{tag}, upper=hi{tag})", columns, lower, upper, edges)
