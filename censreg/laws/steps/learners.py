"""scikit-survival estimators, used through their public methods alone."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np

from censreg.errors import DataError, OptionError
from censreg.typing import Array

#: A learner's prediction has one entry per row and distinct time, so times are grouped.
MAX_TIMES = 500
MAX_ROWS = 100_000


class Learner(Protocol):
    """An estimator of scikit-survival or scikit-learn."""

    def fit(self, X: Array, y: Array) -> object: ...


def is_survival_estimator(model: Any) -> bool:
    """Whether `model` predicts survival curves as scikit-survival's estimators do."""
    return hasattr(model, "predict_survival_function") and hasattr(model, "fit")


class SurvivalLearner:
    """A copy of `model`, fitted to times of any sign. `z` has an intercept first."""

    def __init__(self, model: Any, time: Array, event: Array, z: Array, weights: Array) -> None:
        from sklearn.base import clone
        from sklearn.utils.validation import has_fit_parameter

        name = type(model).__name__
        if len(time) > MAX_ROWS:
            raise DataError(f"{name} is limited to {MAX_ROWS:,} rows here. Use 'cox' or 'spline'.")
        if z.shape[1] == 1:
            raise OptionError(f"{name} needs covariates, and there are none. Use 'km'.")
        times = np.unique(time[event])
        picks = np.unique(np.linspace(0, len(times) - 1, MAX_TIMES).round().astype(int))
        #: The times at which the curves step.
        self.times = times[picks]
        # Step numbers are positive, as scikit-survival needs, and keep the order of the times.
        step = np.where(
            event, np.searchsorted(self.times, time) + 1, np.searchsorted(self.times, time, "right")
        )
        target: Any = np.rec.fromarrays(
            [event, step + 1.0], dtype=[("event", bool), ("time", float)]
        )
        columns, options = z[:, 1:], {}
        if has_fit_parameter(model, "sample_weight"):
            options = {} if (weights == 1).all() else {"sample_weight": weights}
        elif (weights % 1).any():
            raise OptionError(f"{name} takes no sample weights. Use 'cox', or a forest.")
        else:
            columns, target = (np.repeat(a, weights.astype(int), axis=0) for a in (columns, target))
        self.model = clone(model).fit(columns, np.asarray(target), **options)

    def curves(self, z: Array) -> Iterator[tuple[slice, Array]]:
        """Survival after 0, 1, 2, ... of the steps, for a chunk of rows at a time."""
        steps = np.arange(len(self.times)) + 2.0
        known = self.model.predict_survival_function(z[:1, 1:])[0].x
        for start in range(0, len(z), 2000):
            rows = slice(start, start + 2000)
            found = self.model.predict_survival_function(z[rows, 1:], return_array=True)
            padded = np.column_stack([np.ones(len(found)), found])
            yield rows, padded[:, np.append(0, np.searchsorted(known, steps, "right"))]
