"""A family of simple designs: one censored covariate, one observed, and an outcome."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

import censreg
from censreg.errors import OptionError, require_choice
from censreg.typing import Array, RandomState

if TYPE_CHECKING:
    from censreg.methods.base import Model

Rng = np.random.Generator


def _humps(rng: Rng, share: Array) -> Array:
    """Two lognormal humps, with `share` in the upper one."""
    upper, lower = rng.lognormal(0.6, 0.15, len(share)), rng.lognormal(-0.5, 0.3, len(share))
    return np.where(rng.random(len(share)) < share, upper, lower)


def _humps_by_hazard(rng: Rng, z: Array) -> Array:
    """Two humps whose hazard is multiplied by exp(-0.4 z)."""
    grid = np.linspace(-2.5, 1.8, 2000)
    survival = special.ndtr((0.6 - grid) / 0.15) / 2 + special.ndtr((-0.5 - grid) / 0.3) / 2
    return np.exp(np.interp(rng.exponential(np.exp(0.4 * z)), -np.log(survival), grid))


#: X given Z. All but the normal are positive, with a mean near one.
X_LAWS: dict[str, Callable[[Rng, Array], Array]] = {
    "weibull": lambda rng, z: rng.weibull(1.5, len(z)) * np.exp(0.2 * z),
    "lognormal": lambda rng, z: rng.lognormal(0.2 * z, 0.5),
    "gamma": lambda rng, z: rng.gamma(3, np.exp(0.2 * z) / 3),
    "normal": lambda rng, z: rng.normal(1 + 0.2 * z, 0.6),
    "uniform": lambda rng, z: rng.uniform(0, 2, len(z)) + 0.2 * np.maximum(z + 3, 0),
    "two_humped": lambda rng, z: _humps(rng, special.expit(0.5 * z)),
    "two_humped_aft": lambda rng, z: _humps(rng, np.full(len(z), 0.5)) * np.exp(0.2 * z),
    "two_humped_cox": _humps_by_hazard,
    "two_humped_km": lambda rng, z: _humps(rng, np.full(len(z), 0.5)),
    "heavy_tailed": lambda rng, z: np.exp(rng.logistic(0.2 * z, 0.3)),
}

#: The censoring time, up to a factor that sets the share censored.
_TIMES: dict[str, Callable[[Rng, Array, Array, Array], Array]] = {
    "exponential": lambda rng, x, y, z: rng.exponential(np.exp(0.2 * z)),
    "follow_up": lambda rng, x, y, z: rng.uniform(0, 1, len(z)),
    "odd": lambda rng, x, y, z: rng.lognormal(0.5 * np.abs(z), 0.5 + 0.7 * (z > 0)),
    "limit": lambda rng, x, y, z: np.ones(len(z)),
    "follows_x": lambda rng, x, y, z: rng.exponential(np.exp(-0.7 * x.clip(max=4))),
    "follows_y": lambda rng, x, y, z: rng.exponential(np.exp(-0.4 * y.clip(-5, 8))),
    "entry": lambda rng, x, y, z: rng.uniform(0, 1, len(z)),
}


#: The outcome given its linear predictor and sigma.
OUTCOMES: dict[str, Callable[[Rng, Array, float], Array]] = {
    "ols": lambda rng, eta, sigma: rng.normal(eta, sigma),
    "logit": lambda rng, eta, _: (rng.logistic(eta) > 0) * 1,
    "probit": lambda rng, eta, _: (rng.normal(eta) > 0) * 1,
    "poisson": lambda rng, eta, _: rng.poisson(np.exp(eta)),
    "negativebinomial": lambda rng, eta, _: rng.poisson(rng.gamma(2, np.exp(eta) / 2)),
    "gamma": lambda rng, eta, _: rng.gamma(2, np.exp(eta) / 2),
    "inverse_gaussian": lambda rng, eta, _: rng.wald(np.exp(eta), 4.0),
}


@dataclass(frozen=True)
class Study:
    """A design whose linear predictor is ``intercept + slope * X + 0.25 * Z``, Z standard normal.

    Parameters
    ----------
    x_law : str
        "weibull", "lognormal", "gamma", "normal", "uniform", "two_humped" or "heavy_tailed".
        "two_humped_aft", "two_humped_cox" and "two_humped_km" depend on Z as those laws assume.
    censoring : str
        "exponential"; "follow_up" (uniform, so bounded); "odd" (depends on Z as no
        working model does); "limit"; "visits" (intervals, no exact row); "entry"
        (delayed entry, then bounded follow-up); "follows_x" or "follows_y".
    share : float
        The expected share censored; with "visits", the share past the last visit.
    outcome : str
        "ols", "logit", "probit", "poisson", "negativebinomial", or the `glm`
        families "gamma" and "inverse_gaussian" with a log link.
    side : {"right", "left"}
    intercept, slope, sigma : float
        `sigma` is the standard deviation of a normal outcome.

    Examples
    --------
    >>> study = Study("lognormal", "limit", share=0.4, side="left")
    >>> study.formula
    "y ~ cens(w, delta, side='left') + z"
    >>> list(study.sample(5, random_state=0))
    ['y', 'w', 'delta', 'z', 'x']
    """

    x_law: str = "weibull"
    censoring: str = "exponential"
    share: float = 0.6
    outcome: str = "ols"
    side: str = "right"
    intercept: float = -0.5
    slope: float = 0.5
    sigma: float = 1.0

    def __post_init__(self) -> None:
        require_choice("x_law", self.x_law, X_LAWS)
        require_choice("censoring", self.censoring, [*_TIMES, "visits"])
        require_choice("outcome", self.outcome, OUTCOMES)
        both = self.censoring not in ("visits", "entry")
        require_choice("side", self.side, ("right", "left") if both else ("right",))
        if not 0 < self.share < 1:
            raise OptionError(f"share must lie between 0 and 1, not {self.share!r}.")

    @property
    def term(self) -> str:
        """The censored covariate, as the formula writes it."""
        if self.censoring == "visits":
            return "cens(lower=lo, upper=hi)"
        if self.censoring == "entry":
            return "cens(w, delta, entry=entry)"
        return "cens(w, delta)" if self.side == "right" else "cens(w, delta, side='left')"

    @property
    def formula(self) -> str:
        """The true model."""
        return f"y ~ {self.term} + z"

    @property
    def truth(self) -> dict[str, float]:
        """The true coefficients."""
        return {"Intercept": self.intercept, self.term: self.slope, "z": 0.25}

    def model(self, data: pd.DataFrame, **options: Any) -> Model:
        """The true model on `data`, with the options of `censreg.ols`."""
        if self.outcome in ("gamma", "inverse_gaussian"):
            from statsmodels.genmod import families

            family = families.Gamma if self.outcome == "gamma" else families.InverseGaussian
            return censreg.glm(self.formula, data, family=family(families.links.Log()), **options)
        return getattr(censreg, self.outcome)(self.formula, data, **options)

    def sample(self, n: int, random_state: RandomState = None) -> pd.DataFrame:
        """Draw `n` rows. The column `x` is the hidden true value."""
        rng = np.random.default_rng(random_state)
        x, y, z, entry, time = self._draw(n, rng)
        c = entry + time * self._stretch
        if self.censoring == "visits":
            visits = np.sort(rng.uniform(0.1, 1, (n, 4)), axis=1) * self._stretch
            visits[:, -1] = c
            ends = np.column_stack(
                [np.zeros(n), np.minimum(visits, c[:, None]), np.full(n, np.inf)]
            )
            ends[:, 0] = -np.inf if self.x_law == "normal" else 0.0
            gap = (ends <= x[:, None]).sum(axis=1)
            columns = {"lo": ends[np.arange(n), gap - 1], "hi": ends[np.arange(n), gap]}
        else:
            exact = x <= c if self.side == "right" else x >= c
            columns = {"w": np.where(exact, x, c), "delta": exact.astype(int)}
            columns |= {"entry": entry} if self.censoring == "entry" else {}
        return pd.DataFrame({"y": y, **columns, "z": z, "x": x})

    def _draw(self, n: int, rng: Rng) -> tuple[Array, ...]:
        recruited = 5 * n + 100 if self.censoring == "entry" else n
        z = rng.normal(size=recruited)
        x, entry = X_LAWS[self.x_law](rng, z), np.zeros(recruited)
        if self.censoring == "entry":
            entry = rng.uniform(0, 1.5, recruited)
            enrolled = np.flatnonzero(x > entry)[:n]
            x, z, entry = x[enrolled], z[enrolled], entry[enrolled]
        y = OUTCOMES[self.outcome](rng, self.intercept + self.slope * x + 0.25 * z, self.sigma)
        if self.censoring == "visits":
            return x, y, z, entry, rng.uniform(0.6, 1.4, n)
        return x, y, z, entry, _TIMES[self.censoring](rng, x, y, z)

    @cached_property
    def _stretch(self) -> float:
        """The factor on the censoring time that gives the share asked for."""
        x, _, _, entry, time = self._draw(100_000, np.random.default_rng(0))
        share = 1 - self.share if self.side == "right" else self.share
        return float(np.quantile((x - entry) / time, share))
