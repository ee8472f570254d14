"""The designs of published simulation studies, each with the coefficient that it reports."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

import censreg
from censreg.errors import require_choice
from censreg.typing import Array, RandomState

if TYPE_CHECKING:
    from censreg.methods.base import Model

Rng = np.random.Generator
_TERM = "cens(w, delta)"


@dataclass(frozen=True)
class Published:
    """A linear model, with `draw` giving its columns `y`, `x`, `c` and any others."""

    draw: Callable[[int, Rng], dict[str, Array]]
    truth: dict[str, float]
    term: str = _TERM

    def sample(self, n: int, random_state: RandomState = None) -> pd.DataFrame:
        """Draw `n` rows."""
        data = pd.DataFrame(self.draw(n, np.random.default_rng(random_state)))
        side = data.pop("side") if "side" in data else 1
        exact = side * data["x"] <= side * data["c"]
        return data.assign(w=data["x"].where(exact, data["c"]), delta=exact.astype(int))

    def model(self, data: pd.DataFrame, **options: Any) -> Model:
        """The true model on `data`, with the options of `censreg.ols`."""
        return censreg.ols(f"y ~ {self.term} + z", data, **options)


def _linear(rng: Rng, x: Array, z: Array, c: Array, slope: float = 0.5) -> dict[str, Array]:
    return {"y": rng.normal(1 + slope * x + 0.25 * z), "x": x, "z": z, "c": c}


def _review(
    side: int, fixed: bool, level: float, related: bool, slope: float, n: int, rng: Rng
) -> dict[str, Array]:
    z = rng.integers(2, size=n)
    c = np.full(n, level) if fixed else rng.exponential(1 / level, n)
    x = 0.25 * rng.weibull(0.75 - 0.25 * z * related)
    return _linear(rng, x, z, c, slope) | {"side": np.full(n, side)}


def review(
    level: float = 2.9,
    side: str = "right",
    fixed: bool = False,
    x_depends_on_z: bool = False,
    slope: float = 0.5,
) -> Published:
    """Lotspeich and others' review; `level` is the censoring rate, or the `fixed` limit."""
    require_choice("side", side, ("right", "left"))
    term = _TERM if side == "right" else "cens(w, delta, side='left')"
    draw = partial(_review, 1 if side == "right" else -1, fixed, level, x_depends_on_z, slope)
    return Published(draw, {"Intercept": 1.0, term: slope, "z": 0.25}, term)


def _conditional_mean(n: int, rng: Rng) -> dict[str, Array]:
    z = rng.integers(2, size=n)
    return _linear(rng, rng.lognormal(0.05 * z, 0.5), z, rng.exponential(1 / 0.7, n))


def conditional_mean() -> Published:
    """Lotspeich and Alt, on parametric conditional mean imputation, at 1,000 rows."""
    return Published(_conditional_mean, {_TERM: 0.5})


def _cox_tail(rate: float, n: int, rng: Rng) -> dict[str, Array]:
    z = rng.integers(2, size=n)
    return _linear(rng, (0.25 + 0.25 * z) * rng.weibull(0.75, n), z, rng.exponential(1 / rate, n))


def cox_tail(rate: float) -> Published:
    """Lotspeich and Garcia, on extrapolating before imputing; rates 0.5, 2.9 and 20."""
    return Published(partial(_cox_tail, rate), {_TERM: 0.5})


def _parallels(dependent: bool, n: int, rng: Rng) -> dict[str, Array]:
    shared = 0.6 if dependent else 0.25
    covariance = [[1, 0.5, shared], [0.5, 1, 0.5], [shared, 0.5, 4]]
    x, z, c = rng.multivariate_normal(np.zeros(3), covariance, n).T
    a = rng.normal(size=n)
    return {"y": rng.normal(1 + 3 * (a - x) + 2 * z), "x": x, "z": z, "c": c, "a": a}


def parallels(dependent: bool = False) -> Published:
    """Vazquez and others, on weighting against likelihood, at 1,000 rows."""
    term = f"I(a - {_TERM})"
    return Published(partial(_parallels, dependent), {term: 3.0}, term)


_BETA_CENSORING = {
    0.4: [[4.2141, 1.7859], [2.6568, 3.3432]],
    0.8: [[2.2787, 3.7213], [0.9602, 5.0398]],
}


def _sparcc(share: float, n: int, rng: Rng) -> dict[str, Array]:
    z = rng.integers(2, size=n)
    a, b = np.array(_BETA_CENSORING[share])[z].T
    x, c = rng.beta(2.5 - z, 1.5 + z), np.asarray(rng.beta(a, b))
    return {"y": rng.normal(1 + 10 * x + 2 * z), "x": x, "z": z, "c": c}


def sparcc(share: float) -> Published:
    """The first simulation of the SPARCC paper, at 8,000 rows; `share` is 0.4 or 0.8."""
    require_choice("share", share, _BETA_CENSORING)
    return Published(partial(_sparcc, share), {_TERM: 10.0})


def _mechanisms(mechanism: str, share: float, n: int, rng: Rng) -> dict[str, Array]:
    x, z, e = rng.uniform(0, 3, n), rng.normal(size=n), rng.normal(0, np.sqrt(2), n)
    light = share < 0.5
    independent = rng.uniform(0, 6 if light else 1.5, n)
    c = {
        # The first two define no censoring time, so any value below x serves.
        "a": x * np.where(e < np.quantile(e, share), 0.5, 2),
        "b": x * np.where(np.abs(e) < np.quantile(np.abs(e), share), 0.5, 2),
        "c": x * np.exp(np.where(rng.random(n) < share, -1, 1) * np.abs(e)),
        "d": rng.uniform(0, x / share),
        "e": np.where(z > np.median(z), independent, rng.uniform(1.5 if light else -3, 3, n)),
        "f": independent,
    }[mechanism]
    return {"y": 0.5 + x - 2 * z + e, "x": x, "z": z, "c": c}


def complete_case(mechanism: str, share: float) -> Published:
    """Ashner and Garcia's mechanisms "a" to "f", at 400 rows; `share` is 0.25 or 0.75."""
    require_choice("mechanism", mechanism, tuple("abcdef"))
    require_choice("share", share, (0.25, 0.75))
    return Published(partial(_mechanisms, mechanism, share), {"Intercept": 0.5, _TERM: 1.0})
