"""Predictions, which average over the values that a censored row could have."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from censreg.design.design import Design
from censreg.errors import (
    DataError,
    NotApplicableError,
    OptionError,
    require_choice,
    warn,
    which_rows,
)
from censreg.numerics.factors import Nodes
from censreg.numerics.louis import expand_slots
from censreg.outcomes.capabilities import MoreTargets, TimeToEvent
from censreg.reading.table import Table
from censreg.results.coefficients import critical_value
from censreg.typing import Array, Frame, Value

if TYPE_CHECKING:
    from censreg.results.results import Results


@dataclass
class Prediction:
    """Predicted means with their standard errors, as statsmodels' `get_prediction` returns."""

    predicted_mean: Array
    se_mean: Array
    row_labels: pd.Index
    #: Each prediction's degrees of freedom.
    df: Value
    #: Maps a prediction to the scale on which its interval is symmetric, and back.
    _scale: Any = None
    #: Variance of a new outcome about its mean, for a normal outcome.
    _scatter: Value = None

    @property
    def predicted(self) -> Array:
        """The same as `predicted_mean`."""
        return self.predicted_mean

    @property
    def se(self) -> Array:
        """The same as `se_mean`."""
        return self.se_mean

    def conf_int(self, obs: bool = False, alpha: float = 0.05) -> Array:
        """Intervals for the mean or, with `obs`, for a new normal outcome."""
        reach = np.multiply.outer(critical_value(alpha, self.df), [-1.0, 1.0])
        if obs:
            if self._scatter is None:
                raise OptionError("obs=True needs the predicted mean of a normal outcome.")
            spread = np.sqrt(self.se_mean**2 + self._scatter)
            return self.predicted_mean[:, None] + spread[:, None] * reach
        if self._scale is None:
            return self.predicted_mean[:, None] + self.se_mean[:, None] * reach
        with np.errstate(all="ignore"):
            eta = self._scale.link(self.predicted_mean)
            spread = self.se_mean / np.maximum(np.abs(self._scale.mean_slope(eta)), 1e-300)
            return np.sort(self._scale.mean(eta[:, None] + spread[:, None] * reach), axis=1)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Means, standard errors and intervals, one row per prediction."""
        columns = {"mean": self.predicted_mean, "mean_se": self.se_mean}
        for name, obs in [("mean", False), *[("obs", True)] * (self._scatter is not None)]:
            columns[f"{name}_ci_lower"], columns[f"{name}_ci_upper"] = self.conf_int(obs, alpha).T
        return pd.DataFrame(columns, self.row_labels)


class OutcomePredictor:
    """Makes the predictions of one fit."""

    def __init__(self, results: Results, strict: bool = True) -> None:
        """Unless `strict`, a row whose mean is infinite gets NaN and not an error."""
        self.results, self.model, self.estimate = results, results.model, results.estimate
        self.strict = strict
        if len(self.estimate.params) < self.model.layout.n_coefficients:
            raise NotApplicableError(
                f"This {results.method} fit lacks some coefficients, so it cannot predict."
            )

    @property
    def law(self) -> Any:
        """The law that censored rows are averaged over."""
        return self.results.prediction_law

    def predict(self, data: Frame, which: str | None, options: Mapping[str, Any]) -> pd.Series:
        """The prediction of each row."""
        limits = {key: options[key] for key in ("below", "above") if key in options}
        design, index, positions = self.rows(
            data, {k: v for k, v in options.items() if k not in limits}
        )
        outcome, shapes = self.model.outcome, self.estimate.shapes
        shaped = outcome.targets(shapes, **limits) if isinstance(outcome, MoreTargets) else {}
        target = _flat(shaped[which]) if which in shaped else self.target(which, shaped)
        return pd.Series(
            _spread_out(self.moments(design, target, False)[0], positions, index), index
        )

    def survival(self, data: Frame, times: Any, options: Mapping[str, Any]) -> pd.DataFrame:
        """Each row's chance of surviving past each time."""
        if not isinstance(outcome := self.model.outcome, TimeToEvent):
            raise NotApplicableError(f"{outcome.name} has no survival curve; aft and phreg do.")
        design, index, positions = self.rows(data, options)
        curves, fitted = {}, getattr(self.results, "baseline", self.estimate.shapes)
        for time in np.atleast_1d(times).tolist():
            shift, function = outcome.survival(fitted, design, time)
            moved = design.shifted(shift)
            curves[time] = _spread_out(
                self.moments(moved, _flat(function), False)[0], positions, index
            )
        return pd.DataFrame(curves, index)

    def with_errors(self, data: Frame, which: str | None, options: Mapping[str, Any]) -> Prediction:
        """Predictions with delta-method standard errors, which count the fitted law."""
        return self.of_design(*self.rows(data, options), which)

    def of_design(
        self, design: Design, index: pd.Index, positions: Array, which: str | None
    ) -> Prediction:
        """`with_errors`, for rows that have already been read."""
        outcome, target = self.model.outcome, self.target(which)
        values, variance, spread = self.moments(design, target, errors=True)
        scatter = None
        if which != "linear" and outcome.quadratic and not outcome.models_groups:
            scatter = _spread_out(spread + self.results.scale, positions, index)
        return Prediction(
            _spread_out(values, positions, index),
            _spread_out(np.sqrt(variance), positions, index),
            index,
            _spread_out(self._df(design), positions, index),
            None if which == "linear" else outcome,
            scatter,
        )

    def _df(self, design: Design) -> Value:
        """Degrees of freedom, from each coefficient's by its share of a row's variance."""
        df, scaling = self.results.df_inference.to_numpy(), design.scaling
        if np.ptp(1 / df) == 0 or not self.model.outcome.linear_in_columns:
            return df.min()
        columns = np.nan_to_num(design.exog, posinf=0, neginf=0)
        shares = np.diag(self.results.standardised_covariance) * columns**2 + 1e-300
        if scaling.intercept is not None:
            # Here the intercept is the level at the means, on which every row has a say.
            df = np.where(np.arange(len(df)) == scaling.intercept, df.max(), df)
        shares /= shares.sum(axis=1, keepdims=True)
        return 1 / (shares @ (1 / df))

    def target(self, which: str | None, others: Iterable[str] = ()) -> Any:
        """A function from the linear predictor to the prediction and its slope."""
        outcome = self.model.outcome
        if which == "linear":
            return lambda eta: (eta, np.ones_like(eta))
        if which is not None:
            require_choice("which", which, (outcome.default_target, "linear", *others))
        return lambda eta: (outcome.mean(eta), outcome.mean_slope(eta))

    def rows(self, data: Frame, options: Mapping[str, Any]) -> tuple[Design, pd.Index, Array]:
        """The design to predict for, the index of the answer, and where its rows go."""
        if unknown := set(options) - {"offset", "exposure", "strata"} or (data is None and options):
            raise OptionError(f"predict takes offset= and exposure= with new rows, not {unknown}.")
        if data is None:
            design = self.model.design
            return self.model.plug_in(design), design.labels, np.arange(len(design))
        design = self.model.recipe.design(data, **options)
        return self.model.plug_in(design), Table(data).index, design.kept

    def moments(self, design: Design, target: Any, errors: bool) -> tuple[Array, Array, Array]:
        """Each row's prediction, its sampling variance, and its variance over possible X."""
        params, n = self.estimate.params, len(design)
        predictor = self.model.outcome.predictor(design, varying=False)
        values, variance, spread = np.zeros((3, n))
        rows = np.flatnonzero(design.complete)
        if len(rows):
            expansion = predictor.expand(params, Nodes(rows))
            values[rows], slope = target(expansion.value)
            if errors:
                features = [slope if f is None else slope * f for f in expansion.first]
                gradient = _gradient(predictor.slots, rows, np.array(features))
                variance[rows] = _quadratic(gradient, self.results.standardised_covariance)
        if len(rows) < n:
            rows = np.flatnonzero(~design.complete)
            values[rows], variance[rows], spread[rows] = self._averaged(
                design.take(rows), target, errors
            )
        return values, variance, spread

    def _averaged(self, design: Design, target: Any, errors: bool) -> tuple[Array, Value, Value]:
        params = self.estimate.params
        predictor = self.model.outcome.predictor(design, varying=True)
        # Averaging on a scale near one lets the same error check serve for any units.
        unit = float(np.linalg.norm(params)) if self.model.outcome.linear else 1.0

        def functions(nodes: Nodes) -> list[Array]:
            expansion = predictor.expand(params, nodes)
            value, slope = target(expansion.value)
            if not errors:
                return [value / unit]
            return [value / unit, *(slope if f is None else slope * f for f in expansion.first)]

        count = 1 + errors * len(predictor.slots)
        found = self.law.average(design, functions, count, gradients=errors)
        if (unbounded := ~np.isfinite(found.values).all(axis=0)).any():
            cause = (
                f"Under the {self.law.name} law, the mean outcome is infinite in "
                f"{which_rows(unbounded, design.labels)} that are censored."
            )
            if self.strict:
                raise DataError(
                    cause,
                    "Give those rows an upper bound, predict which='linear', or fit by "
                    "method='mle' with an x_model whose tail is lighter.",
                )
            warn(f"{cause} They have no fitted value or residual.")
            found.values[:, unbounded] = np.nan
        values = found.values[0] * unit
        if not errors:
            return values, 0.0, 0.0
        gradient = _gradient(predictor.slots, np.arange(len(design)), found.values[1:])
        variance = self._joint_variance(gradient, found.gradients[0], unit)
        if not self.model.outcome.quadratic:
            return values, variance, 0.0

        def squares(nodes: Nodes) -> list[Array]:
            return [((predictor.value(params, nodes) - values[nodes.rows]) / unit) ** 2]

        return values, variance, self.law.average(design, squares, 1).values[0] * unit**2

    def _joint_variance(self, gradient: Array, in_law: Any, unit: float) -> Array:
        """The variance due to the coefficients and the law, which are correlated."""
        influence = self.estimate.influence
        if influence is None or self.law.influence is None:
            raise OptionError(
                "This fit has no formula for the standard error of a censored row's prediction. "
                "Use predict, or fit with method='mle' and a parametric or spline law."
            )
        sampling = self.results.inference.sampling
        covariance = sampling.covariance(np.hstack([influence, self.law.influence]))
        covariance += self.estimate.widening_with_law
        return _quadratic(np.hstack([gradient, in_law.scores() * unit]), covariance)


def _flat(function: Any) -> Any:
    """A target whose slope is never read."""
    return lambda eta: (function(eta), 0.0)


def _gradient(slots: Any, rows: Array, features: Array) -> Array:
    positions, owner, columns = expand_slots(slots, rows)
    return (columns * features.reshape(len(slots), -1)[owner])[np.argsort(positions)].T


def _quadratic(gradient: Array, covariance: Array) -> Array:
    return np.einsum("np,np->n", gradient @ covariance, gradient)


def _spread_out(values: Value, positions: Array, index: pd.Index) -> Array:
    """Put each value in its row's place; rows with a missing value get NaN."""
    full = np.full(len(index), np.nan)
    full[positions] = values
    return full
