"""Several correlated analytes, each with its own detection limit."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

import censreg
from censreg.errors import require_choice
from censreg.simulate.study import OUTCOMES
from censreg.typing import RandomState

if TYPE_CHECKING:
    from censreg.methods.base import Model


@dataclass(frozen=True)
class Analytes:
    """Lognormal analytes whose logarithms enter the outcome, with slopes of 0.4 and -0.2 in turn.

    Parameters
    ----------
    count : int
    share : float
        The share of each that lies below its limit.
    correlation : float
        Between any two logarithms, given Z.
    outcome : str
        As for `Study`, except the `glm` families.
    """

    count: int = 3
    share: float = 0.4
    correlation: float = 0.5
    outcome: str = "ols"

    def __post_init__(self) -> None:
        require_choice(
            "outcome", self.outcome, [name for name in OUTCOMES if hasattr(censreg, name)]
        )

    @property
    def truth(self) -> dict[str, float]:
        """The true slopes."""
        return {f"np.log(cens(w{j}, below=lod))": (0.4, -0.2)[j % 2] for j in range(self.count)}

    @property
    def term(self) -> str:
        """The first analyte, as the formula writes it."""
        return next(iter(self.truth))

    def model(self, data: pd.DataFrame, **options: Any) -> Model:
        """The true model on `data`, with the options of `censreg.ols`."""
        return getattr(censreg, self.outcome)(f"y ~ {' + '.join(self.truth)} + z", data, **options)

    def sample(self, n: int, random_state: RandomState = None) -> pd.DataFrame:
        """Draw `n` rows."""
        rng = np.random.default_rng(random_state)
        z, shared, own = rng.normal(size=n), rng.normal(size=n), rng.normal(size=(self.count, n))
        logs = 0.3 * z + np.sqrt(self.correlation) * shared + np.sqrt(1 - self.correlation) * own
        y = OUTCOMES[self.outcome](rng, 0.25 * z + np.array(list(self.truth.values())) @ logs, 1.0)
        lod = np.exp(special.ndtri(self.share) * np.sqrt(1.09))
        columns = {f"w{j}": np.maximum(np.exp(values), lod) for j, values in enumerate(logs)}
        return pd.DataFrame({"y": y, **columns, "lod": lod, "z": z})
