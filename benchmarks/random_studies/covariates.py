"""The population that a study samples: X, the other covariates, groups and weights."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import stats
from scipy.special import ndtr

from .features import GRID, MEASURED

#: Rows drawn beyond the sample, so that a small study's limits are not its own quantiles.
SPARE_ROWS = 600
SCORES = np.linspace(-6, 6, 1201)
LAWS = {
    "lognormal": stats.lognorm(0.7),
    "gamma": stats.gamma(2),
    "Weibull": stats.weibull_min(1.5, scale=2),
    "uniform": stats.uniform(0, 4),
    "normal": stats.truncnorm(-4, np.inf, loc=4),
    "heavy tail": stats.lomax(5, scale=6),
    "gamma errors": stats.gamma(2, scale=0.5),
}


@dataclass
class Population:
    """Rows of which the first `size` are the sample."""

    x: np.ndarray  # a column for each censored covariate
    others: dict
    groups: np.ndarray | None
    entry: np.ndarray | None
    step: float  # of the grid that X lies on, or 0
    signed: bool


@cache
def _quantiles(law):
    if law == "two humps":
        values = np.linspace(0.01, 10, 4000)
        shares = 0.6 * stats.gamma.cdf(values, 9, scale=1 / 6) + 0.4 * ndtr((values - 5) / 0.8)
        return np.interp(ndtr(SCORES), shares, values)
    return LAWS[law].ppf(ndtr(SCORES))


def from_normal(law, scores):
    """Values of a law from standard normal scores. A table is far quicker than `ppf`."""
    return np.interp(scores, SCORES, _quantiles(law))


def normal_scores(values):
    return stats.norm.ppf(stats.rankdata(values) / (len(values) + 1))


def significant(values, digits=3):
    """Rounded as a person would write them."""
    return [float(f"{value:.{digits}g}") for value in np.atleast_1d(values)]


def on_grid(values, step, signed=False):
    if not step:
        return values
    steps = np.round(values / step)
    return step * (steps if signed else np.maximum(steps, 1))


def _other_covariates(rng, count, rows):
    z = rng.normal(size=rows)
    others = {
        "z": z,
        "sex": (rng.random(rows) < 0.5) * 1,
        "bmi": 26 * np.exp(0.05 * z + 0.17 * rng.normal(size=rows)),
        "smoker": (rng.random(rows) < ndtr(0.3 * z - 0.6)) * 1,
        "schooling": rng.integers(8, 21, rows),
        "activity": rng.gamma(2, size=rows),
    }
    return dict(list(others.items())[:count])


def _groups(rng, level, rows):
    if level == "many small":
        return np.repeat(np.arange(rows), rng.integers(2, 6, rows))[:rows]
    if level not in ("4-8", "15-30"):
        return None
    count = rng.integers(4, 9) if level == "4-8" else rng.integers(15, 31)
    groups = rng.choice(count, rows, p=rng.dirichlet(np.full(count, 5)))
    groups[:count] = np.arange(count)  # so that none is empty
    return groups


def _censored_count(rng, pattern):
    if pattern == "2-3 analytes":
        return rng.integers(2, 4)
    if pattern == "5-10 analytes":
        return rng.integers(5, 11)
    return 2 if pattern.startswith("two") else 1


def draw_population(rng, features):
    pattern = features["pattern"]
    delayed = pattern == "delayed entry"
    rows = (features["size"] + SPARE_ROWS) * (2 if delayed else 1)
    others = _other_covariates(rng, features["covariates"], rows)
    groups = _groups(rng, features["groups"], rows)

    common = rng.normal(size=(rows, 1))
    scores = 0.4**0.5 * common + 0.6**0.5 * rng.normal(size=(rows, _censored_count(rng, pattern)))
    if features["groups_share_x"] == "yes":
        scores = 0.7**0.5 * scores + 0.3**0.5 * rng.normal(size=(groups.max() + 1, 1))[groups]
    x = from_normal(features["shape"], scores)

    if features["x_depends"] != "not at all":
        index = (others["z"] + others.get("sex", 0.5) - 0.5)[:, None]
        if features["x_depends"] == "by scale":
            x = x * np.exp(0.25 * index)
        else:
            x = x + 0.4 * x.std() * np.maximum(index + 3, 0)
    signed = (
        features["shape"] == "normal"
        and pattern in MEASURED
        and features["term"] not in ("log", "sqrt")
    )
    x = (x - 4 * signed) * features["unit"]

    step = 0.0
    if features["rounding"] in GRID:
        # A power of two, so that ties are exact in floating point.
        step = 2.0 ** np.round(np.log2(np.ptp(np.quantile(x, [0.25, 0.75])) / 4))
        x = on_grid(x, step, signed)

    entry = None
    if delayed:
        entry = rng.uniform(0, np.quantile(x, 0.4), rows)
        entry = step * np.floor(entry / step) if step else entry
        enrolled = x[:, 0] > entry
        x, entry = x[enrolled], entry[enrolled]
        others = {name: values[enrolled] for name, values in others.items()}
        groups = None if groups is None else groups[enrolled]
    return Population(x, others, groups, entry, float(step), signed)


def draw_site(rng, size):
    """A factor whose last level, "west", has 4 to 10 rows."""
    site = np.where(np.arange(size) % 2, "east", "north")
    site[: rng.integers(4, 11)] = "west"
    return rng.permutation(site)


def draw_weights(rng, level, z):
    """Sampling weights. Variable ones follow a covariate, as with oversampling."""
    if level == "mild":
        return rng.uniform(0.5, 1.5, len(z))
    return 100 * np.exp(0.3 * z + 0.7 * rng.normal(size=len(z)))
