"""What a law of X given Z must provide."""

from __future__ import annotations

import copy
import inspect
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Protocol, Self

import numpy as np
from scipy.linalg import block_diag

from censreg.design.design import Covariates
from censreg.errors import DataError
from censreg.laws.horizon import Horizon
from censreg.laws.regularisation import Regularisation
from censreg.numerics.derivatives import Density, Derivatives
from censreg.numerics.factors import Columns, Constant, Predictor
from censreg.numerics.quadrature import Accuracy
from censreg.numerics.scaling import Scaling
from censreg.reading.censored import Censored
from censreg.typing import Array, Value

#: Stands in for an exact zero on the log scale, where its Jacobian cancels.
_TINY = 1e-300


class NormalScale(Protocol):
    """An increasing function of t, in which a law is normal with unit variance."""

    def scores(self, t: Array) -> Array: ...

    def values(self, scores: Array) -> tuple[Array, Array]:
        """The values of t, and the log of their derivative in the scores."""


class Law(ABC):
    """A family of densities for t, which is log X for a positive law and X otherwise.

    Its parameters are a linear index in the covariates, then its shapes, all
    unconstrained. A law holds settings only; fitted values live elsewhere.
    """

    #: Whether X lies above zero, so that the law is written for log X.
    positive = False
    #: Whether a positive law has a density at zero itself.
    takes_zero = False
    #: What the covariates act on, for the summary.
    index_meaning = "location"
    #: A rule with fewer nodes, for a law whose `breaks` cut each range into short panels.
    accuracy: Accuracy | None = None
    #: Whether the parameters mean enough, one by one, to be printed.
    interpretable = True
    #: Whether much of X lies below, and above, all that a flexible law was fitted to.
    unseen: Any = (False, False)
    #: Set by `regularised`, with the standard deviation of X in the units of the index.
    _regularisation: Regularisation | None = None
    _index_sd = 1.0

    @property
    def name(self) -> str:
        """What summaries call the law."""
        return type(self).__name__.lower()

    @property
    @abstractmethod
    def shape_names(self) -> tuple[str, ...]:
        """Names of the parameters after the index."""

    @abstractmethod
    def log_density(self, value: Value, parameters: Sequence[Value]) -> Value:
        """Log density of t."""

    @abstractmethod
    def derivatives(self, value: Value, parameters: Sequence[Value]) -> Derivatives:
        """Derivatives of `log_density` in the parameters."""

    @abstractmethod
    def start(self, t: Array, z: Array, weights: Array) -> Array:
        """Rough parameters, from one typical value of t in each row."""

    @abstractmethod
    def span(
        self, lower: Array, upper: Array, parameters: Sequence[Value], reach: float
    ) -> tuple[Array, Array]:
        """The range within each row's bounds over which the log density falls by `reach`."""

    def chosen(
        self, x: Censored, covariates: Covariates, weights: Array, positive: bool, most_rows: int
    ) -> Law:
        """The law, ready to fit to these rows.

        One that chooses its form does so on `most_rows`, and keeps X `positive` if asked.
        """
        regularisation = Regularisation.of(x, covariates.matrix, weights)
        return self.adapted(x, covariates, weights).regularised(regularisation, x, weights)

    def adapted(self, x: Censored, covariates: Covariates, weights: Array) -> Law:
        """The law with any settings that it takes from the data, such as cut points."""
        return self

    def regularised(self, regularisation: Regularisation, x: Censored, weights: Array) -> Self:
        """The law with its covariates' effects kept within reason."""
        law = copy.copy(self)
        law._regularisation = regularisation
        law._index_sd = self.index_sd(x, weights) if regularisation.precision.any() else 1.0
        return law

    def index_sd(self, x: Censored, weights: Array) -> float:
        """Roughly how far the index must move to shift X by one standard deviation."""
        t = self.typical(x)
        return float(np.sqrt(np.cov(t, aweights=weights, bias=True))) or 1.0

    def fenced(self, z: Array) -> Array:
        """Covariates as the law takes them."""
        return z if self._regularisation is None else self._regularisation.fenced(z)

    def shrinkage(self, columns: int) -> Array:
        """The prior precision of each coefficient of the index."""
        if self._regularisation is None:
            return np.zeros(columns)
        return self._regularisation.precision / self._index_sd**2

    def with_free_tails(self, x: Censored) -> Law:
        """The adapted law, with any further freedom that only an outcome can settle."""
        return self

    def normal_scale(self, vector: Array) -> NormalScale | None:
        """A scale on which a flexible law is normal in every row, if there is one."""
        return None

    def horizons(self, parameters: Sequence[Value]) -> Sequence[Horizon]:
        """Where a flexible law's tails take a length and shape of their own."""
        return ()

    def breaks(self, parameters: Sequence[Value]) -> Sequence[Array]:
        """Values of t, each with one entry per row, at which the density is not smooth."""
        return ()

    def tail(self, above: bool) -> Density | None:
        """The probability on one side of a value, if it has a closed form."""
        return None

    def interval(self) -> Density | None:
        """The probability between a pair of values, if it has a closed form."""
        return None

    def mean(self, lower: Array, upper: Array, parameters: Sequence[Value]) -> Array:
        """The mean of X between bounds on t, in closed form; NaN wherever there is no safe one."""
        return np.full(len(lower), np.nan)

    def penalty(self, z: Array) -> Array:
        """The precision of a normal prior that regularises the parameters."""
        return np.diag(np.append(self.shrinkage(z.shape[1]), np.zeros(len(self.shape_names))))

    def effects(self, vector: Array, scaling: Scaling) -> Array | None:
        """Each covariate's effect in the data's units, if the parameters cannot be printed."""
        return None

    def to_user(self, scaling: Scaling) -> Array:
        """The matrix that puts the parameters in the data's units, the shapes unconstrained."""
        return block_diag(scaling.to_user, np.eye(len(self.shape_names)))

    def report(self, shapes: Array) -> Array:
        """The shapes as `shape_names` means them."""
        return shapes

    def predictors(self, z: Columns, start: int) -> list[Predictor]:
        """The parameters as functions of a vector in which the law's entries begin at `start`."""
        first_shape = start + z.matrix.shape[1]
        return [z.linear(start), *(Constant(first_shape + j) for j in range(len(self.shape_names)))]

    def parameter_names(self, covariates: Sequence[str]) -> list[str]:
        """Names of all the parameters."""
        return [*covariates, *self.shape_names]

    def unconstrained_names(self, covariates: Sequence[str]) -> list[str]:
        """Names for the parameters as they are searched, before `report` transforms them."""
        names, count = self.parameter_names(covariates), len(self.shape_names)
        signs = np.zeros(len(names))
        signs[len(names) - count :] = np.log(self.report(np.ones(count))).round()
        prefixes = {1: "log ", -1: "-log ", 0: ""}
        return [prefixes[int(sign)] + name for sign, name in zip(signs, names)]

    def size(self, z: Array) -> int:
        """The number of parameters."""
        return z.shape[1] + len(self.shape_names)

    def natural(self, x: Array) -> Array:
        """Values or bounds on the scale of t; a bound at or below zero is an open end."""
        if not self.positive:
            return x
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(x, 0))

    def bounds(self, x: Censored) -> tuple[Array, Array]:
        """Each row's bounds on the scale of t."""
        if not self.positive:
            return x.lower, x.upper
        impossible = (x.upper <= 0) & ~(self.takes_zero & x.exact & (x.upper == 0))
        if impossible.any():
            raise DataError(
                f"{x.name} is zero or less in {x.which(impossible)}, which the {self.name} law "
                "cannot take. Use a law on the whole line, such as x_model='normal'; or, if zero "
                "means 'less than one unit', give those rows as intervals with lower= and upper=."
            )
        upper = np.log(np.maximum(x.upper, _TINY))
        return np.where(x.exact, upper, self.natural(x.lower)), upper

    def typical(self, x: Censored) -> Array:
        """One finite value of t within or at each row's bounds."""
        values = x.recorded
        if not self.positive:
            return values
        return np.log(np.maximum(values, values[values > 0].min(initial=np.inf)))

    def describe(self) -> str:
        """The law in a few words, for the summary."""
        return f"{self.name}, with the covariates in its {self.index_meaning}"

    def __repr__(self) -> str:
        given = inspect.signature(type(self)).parameters
        settings = ", ".join(f"{k}={v!r}" for k, v in vars(self).items() if k in given)
        return f"{type(self).__name__}({settings})"
