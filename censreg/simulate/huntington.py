"""A simulated study of people who carry the Huntington's disease mutation."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

import censreg
from censreg.typing import Array, RandomState

if TYPE_CHECKING:
    from censreg.methods.base import Model

_YEARS_PAST_ONSET = "I(age - cens(onset, diagnosed, entry=age))"


@dataclass(frozen=True)
class Huntington:
    """A cohort enrolled only while undiagnosed, and followed for a few years.

    Age at diagnosis is Weibull, and earlier with more CAG repeats. A symptom score
    at enrolment rises by 0.1 for each year closer to diagnosis. Nothing here is
    patient data. The default follow-up leaves about 80% undiagnosed.

    Parameters
    ----------
    follow_up : float
        Follow-up is uniform from one year to this many.
    """

    follow_up: float = 11.0

    formula = f"score ~ {_YEARS_PAST_ONSET} + cag"
    term = _YEARS_PAST_ONSET

    @property
    def truth(self) -> dict[str, float]:
        """The true coefficients."""
        return {"Intercept": 1.0, self.term: 0.1, "cag": 0.1}

    def model(self, data: pd.DataFrame, **options: Any) -> Model:
        """The true model on `data`, with the options of `censreg.ols`."""
        return censreg.ols(self.formula, data, **options)

    def cohort(self, n: int, rng: np.random.Generator) -> tuple[pd.DataFrame, Array]:
        """The subjects, and each one's true age at diagnosis."""
        recruited = 3 * n + 100
        cag = 40 + rng.binomial(12, 0.25, recruited)
        age = rng.uniform(22, 60, recruited)
        onset = 52 * np.exp(-0.055 * (cag - 43)) * rng.weibull(6, recruited)
        enrolled = np.flatnonzero(onset > age)[:n]
        cag, age, onset = cag[enrolled], age[enrolled], onset[enrolled]
        last_seen = age + rng.uniform(1, self.follow_up, n)
        columns = {"age": age, "cag": cag, "onset": np.minimum(onset, last_seen)}
        return pd.DataFrame(columns | {"diagnosed": (onset <= last_seen).astype(int)}), onset

    def sample(self, n: int, random_state: RandomState = None) -> pd.DataFrame:
        """Draw `n` subjects. The column `true_onset` is hidden in a real study."""
        rng = np.random.default_rng(random_state)
        data, onset = self.cohort(n, rng)
        score = rng.normal(1 + 0.1 * (data["age"] - onset) + 0.1 * data["cag"], 1.0)
        return data.assign(score=score, true_onset=onset)
