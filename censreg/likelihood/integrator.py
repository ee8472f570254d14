"""What the methods ask of an integral over censored values, for one covariate or several."""

from __future__ import annotations

from typing import Protocol

import numpy as np

from censreg.numerics.louis import Likelihood
from censreg.typing import Array


class Integrator(Protocol):
    """The parameters are the outcome's, then the law's."""

    def adapted(self, params: Array) -> Likelihood:
        """The likelihood, accurate near `params`."""

    def draw(self, params: Array, rng: np.random.Generator) -> list[Array]:
        """One draw of each censored value, given its bounds, covariates and outcome."""

    def draws_near(self, centre: Array, sets: Array, rng: np.random.Generator) -> Array | None:
        """A `draw` for each set of parameters at once; None if there is no quick way."""
