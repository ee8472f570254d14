"""Designs with nonlinear, censored, survival and longitudinal outcomes."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

import censreg
from censreg.errors import require_choice
from censreg.simulate.huntington import Huntington
from censreg.simulate.study import Study
from censreg.typing import Array, RandomState

if TYPE_CHECKING:
    from censreg.methods.base import Model


@dataclass(frozen=True)
class OtherOutcome:
    """The covariates of `study`, with an outcome for "nls", "tobit", "aft", "phreg" or "mixedlm".

    Survival times are Weibull, about 30% censored. The mixed model has four visits, and a
    random intercept and slope.
    """

    outcome: str
    study: Study = field(default_factory=lambda: Study(share=0.5))

    def __post_init__(self) -> None:
        require_choice("outcome", self.outcome, ("nls", "tobit", "aft", "phreg", "mixedlm"))

    @property
    def term(self) -> str:
        """The coefficient of most interest."""
        return "b" if self.outcome == "nls" else self.study.term

    @property
    def truth(self) -> dict[str, float]:
        """The true slopes."""
        return {"b": 2.0, "c": 0.8} if self.outcome == "nls" else {self.term: 0.5, "z": 0.25}

    @property
    def call(self) -> tuple[str, dict[str, Any]]:
        """The true model's formula, and the arguments that its function needs."""
        right = f"{self.study.term} + z"
        calls: dict[str, tuple[str, dict[str, Any]]] = {
            "nls": (
                f"y ~ a + b * np.tanh(c * ({self.study.term} - 1 + z))",
                {"start": {"a": 0.5, "b": 1.5, "c": 1}},
            ),
            "tobit": (f"cens(y, below=0) ~ {right}", {}),
            "mixedlm": (f"y ~ {right} + visit", {"groups": "subject", "re_formula": "~visit"}),
        }
        return calls.get(self.outcome, (f"cens(time, status) ~ {right}", {}))

    def model(self, data: pd.DataFrame, **options: Any) -> Model:
        """The true model on `data`."""
        return getattr(censreg, self.outcome)(self.call[0], data, **self.call[1], **options)

    def sample(self, n: int, random_state: RandomState = None) -> pd.DataFrame:
        """Draw `n` subjects."""
        rng = np.random.default_rng(random_state)
        data = self.study.sample(n, rng)
        eta = 0.5 * data["x"] + 0.25 * data["z"]
        if self.outcome == "nls":
            return data.assign(
                y=rng.normal(1 + 2 * np.tanh(0.8 * (data["x"] - 1 + data["z"])), 0.7)
            )
        if self.outcome == "tobit":
            return data.assign(y=np.maximum(rng.normal(eta), 0))
        if self.outcome == "mixedlm":
            subject, visit = np.divmod(np.arange(4 * n), 4)
            level, slope = rng.normal(eta, 0.7)[subject], rng.normal(0.3, 0.2, n)[subject]
            visits = data.iloc[subject].reset_index(drop=True).assign(subject=subject, visit=visit)
            return visits.assign(y=rng.normal(level + slope * visit, 0.7))
        time = rng.weibull(1.5, n) * np.exp(eta if self.outcome == "aft" else -eta / 1.5)
        end = rng.exponential(3 if self.outcome == "aft" else 2, n)
        return data.drop(columns="y").assign(time=np.minimum(time, end), status=(time <= end) * 1)


@dataclass(frozen=True)
class Switch:
    """A hazard that doubles at a secondary event, which is seen only at visits.

    Parameters
    ----------
    dated : bool
        Whether some subjects' events are dated exactly, more often if their outcome occurs.
    """

    dated: bool = False
    term = "after(cens(lower=lo, upper=hi))"

    @property
    def truth(self) -> dict[str, float]:
        """The true log hazard ratios."""
        return {self.term: float(np.log(2)), "z": 0.3}

    def model(self, data: pd.DataFrame, **options: Any) -> Model:
        """The true model on `data`."""
        return censreg.phreg(f"cens(time, status) ~ {self.term} + z", data, **options)

    def sample(self, n: int, random_state: RandomState = None) -> pd.DataFrame:
        """Draw `n` subjects."""
        rng = np.random.default_rng(random_state)
        z = rng.normal(size=n)
        x, unit = 2 * rng.weibull(2.5, n) * np.exp(-0.3 * z), rng.exponential(3 * np.exp(-0.3 * z))
        death, end = np.where(unit < x, unit, x + (unit - x) / 2), rng.uniform(2, 6, n)
        time, status = np.minimum(death, end), death <= end
        visits = np.cumsum(rng.uniform(0.5, 1.5, (n, 12)), axis=1)
        held = visits < time[:, None]
        lo = np.where(held & (visits < x[:, None]), visits, 0).max(axis=1)
        hi = np.where(held & (visits >= x[:, None]), visits, np.inf).min(axis=1)
        if self.dated:
            known = rng.logistic(1.2 * status - 0.6 * time + 0.5 * z + 0.8) > 0
            lo, hi = np.where(known, np.minimum(x, time), lo), np.where(known & (x < time), x, hi)
        return pd.DataFrame(
            {"time": time, "status": status * 1, "lo": lo, "hi": hi, "z": z, "x": x}
        )


@dataclass(frozen=True)
class Trajectory:
    """The simulated Huntington's cohort, with a score at five yearly visits; 88% are censored."""

    cohort: Huntington = field(default_factory=lambda: Huntington(follow_up=6.0))
    #: Whether the curve is a straight line, with slope 0.1.
    linear: bool = False

    @property
    def term(self) -> str:
        """The term that holds the years past onset."""
        years = "age - cens(onset, diagnosed, entry=entry_age)"
        knots = "knots=[-16, -8, -2], lower_bound=-30, upper_bound=6, constraints='center'"
        return f"I({years})" if self.linear else f"cr({years}, {knots})"

    @property
    def truth(self) -> dict[str, float]:
        """The true coefficients that do not belong to a spline."""
        return {self.term: 0.1} if self.linear else {"cag": 0.1}

    def curve(self, years_past_onset: Array) -> Array:
        """The true mean score with 43 repeats."""
        if self.linear:
            return 5 + 0.1 * years_past_onset
        return 10 / (1 + np.exp(-(years_past_onset + 3) / 6))

    def model(self, data: pd.DataFrame, **options: Any) -> Model:
        """The trajectory, with a random intercept."""
        return censreg.mixedlm(f"score ~ {self.term} + cag", data, groups="subject", **options)

    def sample(self, n: int, random_state: RandomState = None) -> pd.DataFrame:
        """Draw `n` subjects."""
        rng = np.random.default_rng(random_state)
        subjects, onset = self.cohort.cohort(n, rng)
        subject, visit = np.divmod(np.arange(5 * n), 5)
        data = subjects.assign(entry_age=subjects["age"], true_onset=onset).iloc[subject]
        data = data.reset_index(drop=True).assign(subject=subject, age=lambda d: d["age"] + visit)
        mean = self.curve(data["age"] - data["true_onset"]) + 0.1 * (data["cag"] - 43)
        return data.assign(score=rng.normal(mean + rng.normal(0, 0.8, n)[subject], 0.8))
