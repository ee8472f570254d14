"""Inverse probability of censoring weights."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin

from censreg.design.design import Covariates
from censreg.errors import DataError, NotApplicableError, OptionError, require_choice
from censreg.imputers.columns import CensoredColumns
from censreg.laws.censoring import KnownCensoring, fit_censoring
from censreg.laws.clock import Clock
from censreg.reading.censored import Censored
from censreg.typing import Array, Frame


@dataclass(eq=False, repr=False, kw_only=True)
class CensoringWeighter(TransformerMixin, CensoredColumns):
    """Weights each exact row by one over its probability of being exact; censored rows get zero.

    `transform` returns one column, the weight. To let censoring depend on the
    outcome, make the outcome a column of X.

    Parameters
    ----------
    value, observed, censored, side, below, above, limit, lower, upper, entry, remark, codes, ...
        The keywords of ``cens()``, with columns named by label or position. A number
        given as `below` or `above` is the limit itself.
    covariates : list, optional
        What censoring may depend on; by default, every other column.
    c_model : str, law or scikit-survival estimator
        "cox", "km", "logistic", or any parametric law.
    stabilize : bool
        Multiply by the marginal Kaplan-Meier curve of the censoring time.
    truncate : float, optional
        Cap the weights at this quantile of those in the training rows, such as 0.99.

    Attributes
    ----------
    c_model_
        The fitted censoring model.
    max_weight_, effective_sample_size_ : float
        The largest training weight, and ``sum(w) ** 2 / sum(w ** 2)``.

    Examples
    --------
    >>> from censreg.simulate import Study
    >>> X = Study().sample(200, random_state=0)[["w", "delta", "z"]]
    >>> weights = CensoringWeighter(value="w", observed="delta").fit_transform(X)
    >>> bool(((weights[:, 0] > 0) == X["delta"]).all())
    True
    """

    c_model: Any = "cox"
    stabilize: bool = True
    truncate: float | None = None

    def fit(
        self, X: Frame, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> CensoringWeighter:
        """Fit the censoring model. `y` is ignored."""
        sample = self._read(X, sample_weight, reset=True)
        if len(sample.x) > 1:
            raise NotApplicableError("CensoringWeighter takes one censored column.")
        return self.fit_bounds(sample.x[0], sample.covariates, sample.weights)

    def transform(self, X: Frame) -> Array:
        """Each row's weight, as one column."""
        sample = self._read(X, reset=False)
        return self.weights(sample.x[0], sample.covariates.matrix)[:, None]

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """The name of the one output column."""
        self._input_names(input_features)
        return np.array(["weight"], dtype=object)

    def fit_bounds(self, x: Censored, covariates: Covariates, weights: Array) -> CensoringWeighter:
        """`fit`, for values that have already been read."""
        require_choice("stabilize", self.stabilize, (True, False))
        share = self.truncate
        if share is not None and not (isinstance(share, Real) and 0.5 <= float(share) <= 1):
            raise OptionError(f"truncate is a quantile from 0.5 to 1, such as 0.99, not {share!r}.")
        clock = Clock.of(x, "Weighting")
        if not x.exact.any():
            raise NotApplicableError(f"Weighting needs exact rows, and {x.name} has none. Impute.")
        self._side, self._cap = x.side, np.inf
        self.c_model_ = fit_censoring(self.c_model, clock, covariates, weights)
        self._marginal = None
        if self.stabilize and not isinstance(self.c_model_, KnownCensoring):
            kind = "logistic" if self.c_model == "logistic" else "km"
            intercept = Covariates.of(np.empty((len(x), 0)), [])
            self._marginal = fit_censoring(kind, clock, intercept, weights)
        found, counts = self.weights(x, covariates.matrix)[x.exact], weights[x.exact]
        if share is not None:
            self._cap = np.quantile(found, share, weights=counts, method="inverted_cdf")
            found = np.minimum(found, self._cap)
        self.max_weight_ = float(found.max())
        self.effective_sample_size_ = float((found @ counts) ** 2 / ((found * counts) ** 2).sum())
        return self

    def log_stabiliser(self, time: Array, z: Array) -> Array:
        """The log of the weights' numerator."""
        if self._marginal is None:
            return np.zeros(time.shape)
        return self._marginal.log_survival(time, z[:, :1])

    def weights(self, x: Censored, z: Array) -> Array:
        """`transform`, for values that have already been read."""
        rows = np.flatnonzero(x.exact)
        time, z = Clock.of(x, "Weighting", self._side).time[rows], z[rows]
        # A new value past the end of follow-up is weighted as if it were at the end.
        time = np.minimum(time, getattr(self.c_model_, "end", np.inf))
        weights = np.zeros(len(x))
        with np.errstate(all="ignore"):
            logs = self.log_stabiliser(time, z) - self.c_model_.log_survival(time, z)
            weights[rows] = np.minimum(np.exp(logs), self._cap)
        if not np.isfinite(weights).all():
            raise DataError(
                f"The censoring model gives no chance of being exact to "
                f"{x.which(~np.isfinite(weights))} that are. Use a smoother c_model, such as 'cox'."
            )
        return weights

    def adjustment(self, x: Censored, z: Array, contributions: Array) -> Array | None:
        """Each training row's influence, through the weights, on a weighted sum."""
        weights = self.weights(x, z)
        rows = np.flatnonzero((weights > 0) & (weights < self._cap))
        time, loads = Clock.of(x, "Weighting").time[rows], contributions.T[:, rows]
        total = self.c_model_.adjustment(time, z[rows], loads)
        if total is None or self._marginal is None:
            return total
        return total - np.asarray(self._marginal.adjustment(time, z[rows, :1], loads))
