"""Any scikit-learn estimator, fitted to the weighted exact rows."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, replace
from inspect import getfullargspec, unwrap
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import MetaEstimatorMixin, clone, is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import has_fit_parameter

from censreg.errors import NotApplicableError, OptionError
from censreg.imputers.columns import CensoredColumns, Sample
from censreg.imputers.weighter import CensoringWeighter
from censreg.laws.choice import choose_law
from censreg.laws.fitted import fit_law
from censreg.typing import Array, Frame

if TYPE_CHECKING:
    from sklearn.utils import Tags

# Gauss-Legendre shares reach further into the tails than evenly spaced ones.
_ROOTS, _WEIGHTS = np.polynomial.legendre.leggauss(16)


@dataclass(eq=False, repr=False)
class _Wrapper:
    estimator: Any


@dataclass(eq=False, repr=False)
class WeightedEstimator(MetaEstimatorMixin, CensoredColumns, _Wrapper):
    """Fits an estimator to the exact rows, each weighted by one over its chance of being exact.

    The estimator sees X without the flag. A censored row's prediction is the average of its
    predictions over the values that the row could have.

    Parameters
    ----------
    estimator : regressor, classifier or pipeline
        It must take `sample_weight`, or pass it on as a pipeline or a search does. Under metadata
        routing, those pass it to the steps that request it.
    value, observed, censored, side, below, above, limit, lower, upper, entry, remark, codes, ...
        As for `CensoringWeighter`.
    covariates, c_model, stabilize, truncate
        As for `CensoringWeighter`; ``c_model=None`` gives plain complete cases.
    use_outcome : bool
        Let censoring depend on y.
    x_model : str or law
        The law over which a censored row's prediction is averaged. The fit does not use it.

    Attributes
    ----------
    estimator_, weighter_, x_model_

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> from censreg.simulate import Study
    >>> data = Study().sample(300, random_state=0)
    >>> X = data[["w", "delta", "z"]]
    >>> WeightedEstimator(Ridge(), "w", "delta").fit(X, data["y"]).predict(X).shape
    (300,)
    """

    _: KW_ONLY
    c_model: Any = "cox"
    stabilize: bool = True
    truncate: float | None = None
    use_outcome: bool = False
    x_model: Any = "spline"

    # Under metadata routing, weights come here without being asked for.
    __metadata_request__fit = {"sample_weight": True}  # noqa: RUF012

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        for name in ("estimator_type", "classifier_tags", "regressor_tags"):
            setattr(tags, name, getattr(inner, name))
        if tags.classifier_tags is not None:
            tags.classifier_tags = replace(tags.classifier_tags, multi_label=False)
        tags.target_tags.required = True
        return tags

    def fit(
        self, X: Frame, y: Any, sample_weight: ArrayLike | None = None, **params: Any
    ) -> WeightedEstimator:
        """Fit the weights, then the estimator, which gets any `params` for its own rows."""
        sample, y = self._read_with_target(X, y, sample_weight)
        if len(sample.x) > 1:
            raise NotApplicableError("WeightedEstimator takes one censored column.")
        (x,), covariates = sample.x, sample.covariates
        # A penalty is weighed against the caller's own weights, whatever their unit.
        given = 1.0 if sample_weight is None else np.asarray(sample_weight, float)[sample.rows]
        weights = given * x.exact
        if self.c_model is not None:
            own = self._with_outcome(sample, y) if self.use_outcome else covariates
            self.weighter_ = CensoringWeighter(
                c_model=self.c_model, stabilize=self.stabilize, truncate=self.truncate
            )
            weights *= self.weighter_.fit_bounds(x, own, sample.weights).weights(x, own.matrix)
        exact = np.flatnonzero(x.exact)
        rows, n = sample.rows[exact], len(sample.table)
        params = {
            key: _safe_indexing(v, rows) if np.shape(v)[:1] == (n,) else v
            for key, v in params.items()
        }
        params[_weight_keyword(self.estimator)] = weights[exact]
        features = self._features(sample, rows, x.lower[exact])
        self.estimator_ = clone(self.estimator).fit(features, y[exact], **params)
        if is_classifier(self.estimator):
            self.classes_ = self.estimator_.classes_
        self.x_model_ = fit_law(
            choose_law(self.x_model, x, covariates, sample.weights), x, covariates, sample.weights
        )
        return self

    def _with_outcome(self, sample: Sample, y: Array) -> Any:
        columns = (
            pd.get_dummies(y, drop_first=True) if is_classifier(self.estimator) else pd.DataFrame(y)
        )
        wider = sample.covariates.extended(columns.to_numpy(float), ["y"] * columns.shape[1])
        return replace(wider, holds_outcome=True)

    def _features(self, sample: Sample, rows: Array, values: Array) -> Any:
        """Some rows of X as the estimator sees them, with these values filled in."""
        table = sample.table
        columns = {table.names[j]: table.column(table.names[j]).array[rows] for j in self._kept}
        frame = pd.DataFrame(columns | {table.names[self._filled[0]]: values})
        return frame if hasattr(self, "feature_names_in_") else frame.to_numpy()

    def _averaged(self, X: Frame, method: str) -> Array:
        sample = self._read(X, reset=False)
        (x,), predict = (
            sample.x,
            self._votes if method == "votes" else getattr(self.estimator_, method),
        )
        found = np.array(predict(self._features(sample, sample.rows, x.recorded)), dtype=float)
        rows = np.flatnonzero(~x.exact)
        if len(rows):
            nodes = self.x_model_.quantiles(
                x.take(rows), sample.covariates.matrix[rows], (_ROOTS + 1) / 2
            )
            found[rows] = sum(
                w / 2 * predict(self._features(sample, rows, v)) for w, v in zip(_WEIGHTS, nodes)
            )
        return found

    def predict(self, X: Frame) -> Array:
        """The mean prediction, or the likeliest class."""
        if not is_classifier(self.estimator):
            return self._averaged(X, "predict")
        method = "predict_proba" if hasattr(self, "predict_proba") else "votes"
        best = self._averaged(X, method).argmax(axis=1)
        return self.classes_[best]

    def _votes(self, features: Any) -> Array:
        return self.estimator_.predict(features)[:, None] == self.classes_

    @available_if(lambda self: hasattr(self.estimator, "decision_function"))
    def decision_function(self, X: Frame) -> Array:
        """The mean of the estimator's decision function."""
        return self._averaged(X, "decision_function")

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))
    def predict_proba(self, X: Frame) -> Array:
        """The mean probability of each class."""
        return self._averaged(X, "predict_proba")

    def score(self, X: Frame, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Accuracy for a classifier, and R squared otherwise."""
        metric = accuracy_score if is_classifier(self.estimator) else r2_score
        return metric(y, self.predict(X), sample_weight=sample_weight)


def _weight_keyword(estimator: Any) -> str:
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        keyword = _weight_keyword(last)
        return keyword if get_config()["enable_metadata_routing"] else f"{name}__{keyword}"
    if has_fit_parameter(estimator, "sample_weight"):
        return "sample_weight"
    inner = getattr(estimator, "estimator", getattr(estimator, "regressor", None))
    if getfullargspec(unwrap(estimator.fit)).varkw is None:
        raise OptionError(
            f"{type(estimator).__name__} takes no sample_weight, so it cannot be weighted. "
            "Put CensoredImputer before it in a pipeline instead."
        )
    return "sample_weight" if inner is None else _weight_keyword(inner)
