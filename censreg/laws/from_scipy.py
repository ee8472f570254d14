"""A law whose error is any continuous distribution of SciPy's."""

from __future__ import annotations

from typing import Any, Protocol, runtime_checkable

import numpy as np

from censreg.errors import OptionError
from censreg.laws.location_scale import LocationScaleLaw
from censreg.typing import Value


@runtime_checkable
class FrozenDistribution(Protocol):
    """Such as ``scipy.stats.t(5)``."""

    dist: Any

    def logpdf(self, x: Value) -> Value: ...

    def support(self) -> tuple[float, float]: ...


class SciPyLaw(LocationScaleLaw):
    """X, or its logarithm, is linear in the covariates plus a scaled error from SciPy.

    A frozen distribution given as `x_model` stands for this law of X itself.

    Parameters
    ----------
    error : frozen SciPy distribution
        It must span the whole line. Its shapes stay as given.
    log : bool
        Whether the law is for log X.

    Examples
    --------
    >>> from scipy import stats
    >>> SciPyLaw(stats.t(5), log=True).name
    'log t(5)'
    """

    def __init__(self, error: FrozenDistribution, log: bool = False) -> None:
        if not (isinstance(error, FrozenDistribution) and np.isinf(error.support()).all()):
            raise OptionError(
                "A law's error must be a frozen SciPy distribution on the whole line, such as "
                "stats.t(5). For a positive X, use laws.SciPyLaw(stats.t(5), log=True)."
            )
        self.error, self.log, self.positive = error, log, log

    @property
    def name(self) -> str:
        shapes = ", ".join(f"{value:g}" for value in getattr(self.error, "args", ()))
        return "log " * self.log + self.error.dist.name + f"({shapes})" * bool(shapes)

    def logpdf(self, u: Value, *shapes: Value) -> Value:
        return self.error.logpdf(u)
