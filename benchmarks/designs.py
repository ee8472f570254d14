"""Ordinary studies with known truth, written apart from the library's own simulator."""

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import ndtr, ndtri


def followed(x, c, /, **columns):
    """X right-censored at c."""
    return pd.DataFrame({"w": np.minimum(x, c), "d": x <= c, **columns})


def bracketed(x, edges, /, **columns):
    edges = np.asarray(edges, float)
    at = np.searchsorted(edges, x) - 1
    return pd.DataFrame({"lo": edges[at], "hi": edges[at + 1], **columns})


def motor_curve(years):
    return 5 + 40 / (1 + np.exp(-(years - 1) / 3))


def cohort(rng, n=1000):
    """Huntington's carriers, enrolled undiagnosed and seen 2 to 8 times; 75% stay undiagnosed.

    Onset given CAG follows Langbehn and others (2004). It is dated exactly by (`onset`, `dx`) and
    between visits by (`lo`, `hi`). `cognition` has slope -0.8 on years past onset, and `motor`
    follows `motor_curve`.
    """
    cag = np.clip(np.round(39 + rng.gamma(3, 1.1, 5 * n)), 39, 52)
    mean, sd = 21.54 + np.exp(9.556 - 0.146 * cag), np.sqrt(35.55 + np.exp(17.72 - 0.327 * cag))
    x = mean + sd * np.sqrt(3) / np.pi * rng.logistic(size=5 * n)
    entry = np.clip(rng.normal(mean - 2.5, 7), 18, 80)
    cag, x, entry = (v[x > entry][:n] for v in (cag, x, entry))
    visits = rng.integers(2, 9, n)
    i, number = np.repeat(np.arange(n), visits), np.concatenate([np.arange(k) for k in visits])
    age = entry[i] + number + (number > 0) * rng.uniform(-0.15, 0.15, len(i))
    years, educ = age - x[i], rng.normal(14, 2.5, n)[i]
    own, noise = rng.normal(size=(2, n))[:, i], rng.normal(size=(2, len(i)))
    d = pd.DataFrame(
        {"id": i, "cag": cag[i], "educ": educ, "age0": entry[i], "age": age, "true_onset": x[i]}
    )
    d["cognition"] = 35 - 0.8 * years + 0.5 * (educ - 14) + 5 * own[0] + 3 * noise[0]
    d["motor"] = motor_curve(years) + 2 * own[1] + 2.5 * noise[1]
    d["lo"] = d.age.where(years < 0).groupby(i).transform("max")
    d["hi"] = d.age.where(years >= 0).groupby(i).transform("min").fillna(np.inf)
    d["dx"] = np.isfinite(d.hi)
    return d.assign(onset=d.true_onset.where(d.dx, d.lo))


#: Laws of a log concentration, as functions of a standard normal. They differ most below a limit.
MARGINS = {
    "normal": lambda u: u,
    "long tail": lambda u: (np.log(stats.gamma.ppf(ndtr(u), 0.5)) + 1.96) / 2.22,
    "short tail": lambda u: (stats.gamma.ppf(ndtr(u), 2) - 2) / 1.41,
    "low hump": lambda u: np.where(ndtr(u) < 0.08, u - 2.5, u),
}


def analytes(rng, slopes, margin="normal", n=1500, correlation=0.4, binary=False):
    """Concentrations x0, x1, ... with 10 to 60% below their limits, and the formula to fit."""
    k, z = len(slopes), rng.normal(size=n)
    common = np.sqrt(correlation) * (0.5 * z + 0.866 * rng.normal(size=n))
    logs = MARGINS[margin](common[:, None] + np.sqrt(1 - correlation) * rng.normal(size=(n, k)))
    limits = np.exp(MARGINS[margin](ndtri(np.linspace(0.1, 0.6, k))))
    eta = logs @ slopes + 0.3 * z
    y = (rng.logistic(size=n) < eta - 0.5) * 1 if binary else eta + rng.normal(size=n)
    d = pd.DataFrame(np.maximum(np.exp(logs), limits)).add_prefix("x").assign(y=y, z=z)
    terms = [f"np.log(cens(x{j}, below={float(limit)!r}))" for j, limit in enumerate(limits)]
    return d, f"y ~ {' + '.join(terms)} + z"
