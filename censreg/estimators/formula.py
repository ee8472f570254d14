"""The formula models as scikit-learn estimators."""

from __future__ import annotations

import ast
import re
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import assert_all_finite, check_is_fitted, column_or_1d

from censreg.errors import DataError, FormulaError, MissingValueError, which_rows
from censreg.imputers.columns import as_table, sample_weights
from censreg.methods.building import Method, build
from censreg.outcomes.families import by_name
from censreg.reading.cells import as_term
from censreg.typing import Array, Frame, RandomState

if TYPE_CHECKING:
    from sklearn.utils import Tags

_OUTCOME = "outcome_"


@dataclass(eq=False, repr=False)
class _FormulaEstimator(BaseEstimator):
    formula: str = "."
    method: Method = "mle"
    _: KW_ONLY
    x_model: Any = None
    x_formula: str | None = None
    options: dict[str, Any] | None = None
    random_state: RandomState = None
    n_jobs: int | None = None

    def _frame(self, X: Frame, reset: bool) -> pd.DataFrame:
        table = as_table(self, X, reset)
        names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(len(table.names))])
        columns = {name: table.column(label) for name, label in zip(names, table.names)}
        return pd.DataFrame(columns, copy=False)

    def _fit(self, X: Frame, y: Any, sample_weight: ArrayLike | None, model: Any) -> None:
        frame = self._frame(X, reset=True)
        if len(y) != len(frame):
            raise DataError(f"X has {len(frame)} rows, but y has {len(y)}.")
        if len(frame) < 2:
            raise DataError("X has 1 sample, and a regression needs more.")
        weights = sample_weights(sample_weight, len(frame))
        given = {"x_model": self.x_model, "x_formula": self.x_formula, **(self.options or {})}
        options: dict[str, Any] = {
            "eval_env": {},
            "missing": "raise",
            "random_state": self.random_state,
        }
        options |= {"n_jobs": self.n_jobs, "weights": None if sample_weight is None else weights}
        options |= {key: value for key, value in given.items() if value is not None}
        formula = f"{_OUTCOME} ~ {_expanded(self.formula, frame.columns)}"
        outcome = by_name(model).regularised(y, weights)
        try:
            model = build(outcome, formula, frame.assign(**{_OUTCOME: y}), self.method, options)
        except MissingValueError as error:
            raise DataError(f"{error.cause} Fill those in first, as with SimpleImputer.") from None
        self.results_ = model.fit()
        self.intercept_ = float(self.results_.params.get("Intercept", 0.0))
        self._names = list(frame.columns)

    @property
    def coef_(self) -> Array:
        """A coefficient for each column of X, in its order; zero for a flag or an unused one."""
        check_is_fitted(self)
        recipe, found = self.results_.model.recipe, dict[str, float]()
        for name, columns in zip(recipe.terms.names, recipe.sources()):
            if len(columns) > 1 or columns & set(found) or columns - set(self._names):
                raise AttributeError(
                    f"There is no one coefficient for each column of X, because of {name}. Read "
                    "them by name from results_.params."
                )
            found |= dict.fromkeys(columns, self.results_.params.get(name, 0.0))
        return np.array([found.get(name, 0.0) for name in self._names])

    def _mean(self, X: Frame) -> Array:
        check_is_fitted(self)
        values = self.results_.predict(self._frame(X, reset=False)).to_numpy(copy=True)
        if np.isnan(values).any():
            raise DataError(f"X is missing (NaN) in {which_rows(np.isnan(values))}. Fill those in.")
        return values


def _expanded(formula: str, columns: pd.Index) -> str:
    """The right-hand side, with "." standing for every column that it does not name."""
    if "~" in re.sub(r"\(.*\)", "", formula).lstrip().removeprefix("~"):
        raise FormulaError("Give only the right of the formula; the outcome is y in fit(X, y).")
    formula, dot = formula.strip().removeprefix("~"), r"(?<![\w)\]'\".])\.(?![\w.])"
    if not re.search(dot, formula):
        return formula
    tree = ast.walk(ast.parse(re.sub(dot, "1", formula).replace(":", "*").strip()))
    named = {
        getattr(node, "id", getattr(node, "value", None))
        for node in tree
        if isinstance(node, ast.Name | ast.Constant)
    }
    rest = [as_term(name) for name in columns if name not in named]
    return re.sub(dot, lambda _: f"({' + '.join(rest) or '1'})", formula)


@dataclass(eq=False, repr=False)
class CensoredRegressor(RegressorMixin, _FormulaEstimator):
    """Regression with censored features; a censored row's prediction averages over its values.

    Parameters
    ----------
    formula : str
        The right of a formula, such as ``"cens(w, delta) + ."``, where "." is every other
        column. The columns of an array are x0, x1 and so on.
    method : str
    model : str or statsmodels family
        "ols", "poisson", "negativebinomial", or a `glm` family.
    x_model, x_formula : optional
        The law of X, and its covariates.
    options : dict, optional
        Any other options of `censreg.ols`.
    random_state, n_jobs

    Attributes
    ----------
    coef_, intercept_
        `coef_` follows the columns of X, with zero for a flag. It is absent if some column has
        several coefficients, as a spline has, or shares one.
    results_
        The full results, with standard errors and a summary.

    Examples
    --------
    >>> from censreg.simulate import Study
    >>> data = Study().sample(300, random_state=0)
    >>> regressor = CensoredRegressor("cens(w, delta) + z", x_model="weibull").fit(data, data["y"])
    >>> regressor.predict(data).shape
    (300,)
    """

    _: KW_ONLY
    model: Any = "ols"

    def fit(self, X: Frame, y: Any, sample_weight: ArrayLike | None = None) -> CensoredRegressor:
        """Fit the model."""
        self._fit(X, _target(y).astype(float), sample_weight, self.model)
        return self

    def predict(self, X: Frame) -> Array:
        """The mean outcome of each row."""
        return self._mean(X)


@dataclass(eq=False, repr=False)
class CensoredClassifier(ClassifierMixin, _FormulaEstimator):
    """Binary classification with censored features.

    The parameters are those of `CensoredRegressor`, with `model` "logit", "probit" or a
    binomial family.

    Examples
    --------
    >>> import censreg
    >>> data = censreg.simulate.Study(outcome="logit").sample(500, random_state=0)
    >>> classifier = censreg.CensoredClassifier("cens(w, delta) + z").fit(data, data["y"])
    >>> classifier.predict_proba(data).shape
    (500, 2)
    """

    _: KW_ONLY
    model: Any = "logit"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: Frame, y: Any, sample_weight: ArrayLike | None = None) -> CensoredClassifier:
        """Fit the model."""
        y = _target(y)
        check_classification_targets(y)
        if (kind := type_of_target(y, input_name="y", raise_unknown=True)) != "binary":
            raise DataError(
                f"Only binary classification is supported. The type of the target is {kind}. "
                "Wrap the classifier in OneVsRestClassifier."
            )
        self.classes_, coded = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise DataError("y holds only one class, and a classifier needs two.")
        self._fit(X, coded, sample_weight, self.model)
        return self

    def predict_proba(self, X: Frame) -> Array:
        """The probability of each class, averaged over a censored row's values."""
        probability = self._mean(X)
        return np.column_stack([1 - probability, probability])

    def predict(self, X: Frame) -> Array:
        """The likelier class."""
        second = self._mean(X) > 0.5
        return self.classes_[second.astype(int)]


def _target(y: Any) -> Array:
    if y is None:
        raise DataError("This estimator requires y to be passed, but the target y is None.")
    y = column_or_1d(y, warn=True)
    assert_all_finite(y, input_name="y")
    return y
