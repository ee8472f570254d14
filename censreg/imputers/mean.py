"""Conditional mean imputation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin

from censreg.design.design import Covariates
from censreg.errors import DataError, OptionError, listing, require_choice
from censreg.imputers.columns import CensoredColumns, Sample
from censreg.laws.choice import choose_law
from censreg.laws.fitted import fit_law
from censreg.laws.registry import STEPS, fit_steps, has_density, one_for_each
from censreg.laws.steps.tails import TAILS
from censreg.likelihood.joint_law import choose_joint_law
from censreg.likelihood.multivariate import fit_joint_law
from censreg.numerics.progress import counting
from censreg.reading.censored import Censored
from censreg.reading.table import Table
from censreg.typing import Array, Frame

#: No imputed value lies further past the data than this many times their range.
MOST_RANGES = 20


def read_given(given: Any) -> frozenset[str]:
    """What a conditional mean conditions on."""
    names = frozenset([given] if isinstance(given, str) else given)
    for name in names:
        require_choice("given", name, ("bounds", "z", "c", "y"))
    return names


@dataclass(eq=False, repr=False, kw_only=True)
class Filler(TransformerMixin, CensoredColumns):
    """What the imputers share: the shape of their output, and a limit on its size."""

    keep: bool = False

    def _note_ranges(self, x: Sequence[Censored]) -> None:
        ends = (np.append(column.lower, column.upper) for column in x)
        seen = [each[np.isfinite(each)] for each in ends]
        self._ranges = [(each.min(), each.max()) for each in seen]

    def _within_reach(self, x: Sequence[Censored], values: Sequence[Array]) -> list[Array]:
        """Values held to a distance from their own bounds and the data that some law could mean."""
        found = []
        for column, own, (low, high) in zip(x, values, self._ranges):
            reach = MOST_RANGES * ((high - low) or abs(high) or 1.0)
            lowest, highest = np.minimum(column.upper, low), np.maximum(column.lower, high)
            found.append(np.clip(own, lowest - reach, highest + reach))
        return found

    def _filled_in(self, sample: Sample, values: Sequence[Array]) -> Any:
        frame = self._with_values(sample.table, self._within_reach(sample.x, values))
        # An array would turn every column into objects for the sake of one.
        numeric = all(
            isinstance(c.dtype, np.dtype) and c.dtype.kind in "biuf" for c in frame.values()
        )
        if numeric:
            return np.array([np.asarray(column) for column in frame.values()], dtype=float).T
        return pd.DataFrame(frame).set_axis(sample.table.index)

    def _with_values(self, table: Table, values: Sequence[Array]) -> dict[Any, Any]:
        """The columns of the output."""
        kept = table.names if self.keep else [table.names[j] for j in self._kept]
        filled = dict(zip(self._targets(table.names), values))
        return {
            name: filled[name] if name in filled else table.column(name) for name in kept
        } | filled

    def _targets(self, names: Sequence[Any]) -> list[Any]:
        """The columns that hold the imputed values."""
        require_choice("keep", self.keep, (False, True))
        found = [f"{names[j]}_imputed" if self.keep else names[j] for j in self._filled]
        if self.keep and (taken := set(found) & set(names)):
            raise DataError(
                f"keep=True would add {listing(taken)}, which X already has. Rename that."
            )
        return found

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """The input's names less each flag or upper bound; with `keep`, those and the new ones."""
        names = self._input_names(input_features)
        return np.append(names, self._targets(list(names))) if self.keep else names[self._kept]


@dataclass(eq=False, repr=False, kw_only=True)
class CensoredImputer(Filler):
    """Replaces each censored value by its mean, given its bounds and the other columns.

    `transform` returns the input with the value (or `lower`) column filled in, and its flag
    (or `upper`) column dropped. The outcome plays no part. A linear model that follows is
    consistent if the law is right; for any other, see `MultipleImputer`. No value is put more
    than 20 times the training data's range past them, or past its own bound.

    Parameters
    ----------
    value, observed, censored, side, below, above, limit, lower, upper, entry, remark, codes, ...
        The keywords of ``cens()``, with columns named by label or position, or a list of
        them for several censored columns. A number as `below` or `above` is the limit itself.
    covariates : list, optional
        The law's covariates; by default, every other column. They may be categorical or have
        missing values, and are passed on as they are.
    keep : bool
        Keep every column, and add the imputed ones at the end, named as in ``w_imputed``.
    x_model : str, law, estimator, or a list with one for each censored column
        Any law of `censreg.ols`; "kernel", "index", "quantile" or "condis"; a
        scikit-survival estimator; or a scikit-learn regressor, for CondiS-X. Several columns
        get a joint law if each law has a density, and are otherwise filled one by one.
    given : tuple of "bounds", "z" and "c"
        What the mean conditions on; "c" is the row's limit. Only the default is consistent.
    tail : {"weibull", "exponential", "drop"}, optional
        How a step-function law goes on past the data; by default, "weibull".

    Attributes
    ----------
    x_model_
        The fitted law, or a list of them.
    extrapolated_mass_ : float or ndarray
        The share of each law that lies beyond the data. For a joint law, the share of
        rows censored beyond the last known value.

    Examples
    --------
    >>> import pandas as pd
    >>> X = pd.DataFrame({"w": [1.0, 2.0, 3.0, 6.0], "delta": [1, 0, 1, 1]})
    >>> CensoredImputer("w", "delta", x_model="exponential").fit_transform(X).round(6).ravel()
    array([1., 6., 3., 6.])
    """

    x_model: Any = "spline"
    given: Any = ("bounds", "z")
    tail: str | None = None

    def fit(
        self, X: Frame, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> CensoredImputer:
        """Fit the law. `y` is ignored."""
        if "y" in read_given(self.given):
            raise OptionError(
                "A pipeline has no outcome in transform, and a mean that uses it biases the fit. "
                "Leave 'y' out of given, or use MultipleImputer."
            )
        sample = self._read(X, sample_weight, reset=True)
        self._note_ranges(sample.x)
        with counting(None, "fitting the law"):
            return self.fit_bounds(sample.x, sample.covariates, sample.weights)

    def transform(self, X: Frame) -> Any:
        """Fill in the censored values."""
        sample = self._read(X, reset=False)
        return self._filled_in(sample, self.means(sample.x, sample.covariates))

    def fit_bounds(
        self,
        x: Sequence[Censored],
        covariates: Covariates,
        weights: Array,
        positive: Sequence[bool] | None = None,
    ) -> CensoredImputer:
        """`fit`, for values that have already been read."""
        laws, positive = one_for_each(self.x_model, len(x)), positive or [False] * len(x)
        dense = [has_density(law, column) for law, column in zip(laws, x)]
        require_choice("tail", self.tail, (None, *TAILS))
        if self.tail is not None and all(dense):
            raise OptionError(f"tail= applies to step-function laws, such as {listing(STEPS)}.")
        self._limits = None
        if "c" in read_given(self.given) and all(
            c.limit is not None and np.ptp(c.limit) > 0 for c in x
        ):
            self._limits = Covariates.of(
                np.column_stack([np.asarray(c.limit) for c in x]), ["limit"] * len(x), weights
            ).scaling
        own = self.conditioning(x, covariates)
        self._joint = len(x) > 1 and all(dense)
        if self._joint:
            self.x_model_: Any = fit_joint_law(
                choose_joint_law(laws, x, own, weights, positive)[0], x, own, weights
            )
            masses = [np.average(_past_the_data(column), weights=weights) for column in x]
        else:
            fitted = [self._fit_one(*each, own, weights) for each in zip(laws, x, positive)]
            self.x_model_ = fitted[0] if len(x) == 1 else fitted
            masses = [law.mass_beyond(c, own.matrix, weights) for law, c in zip(fitted, x)]
        self.extrapolated_mass_ = masses[0] if len(x) == 1 else np.array(masses)
        return self

    def _fit_one(
        self, law: Any, x: Censored, positive: bool, own: Covariates, weights: Array
    ) -> Any:
        if has_density(law, x):
            fitted = fit_law(choose_law(law, x, own, weights, positive), x, own, weights)
            if (x.left | x.right).any():
                self._require_finite(
                    fitted.mean(x.take(np.flatnonzero(x.left | x.right)[:1]), own.matrix[:1]),
                    x,
                    fitted.name,
                )
            return fitted
        return fit_steps(law, x, own, weights, self.tail)

    def conditioning(self, x: Sequence[Censored], covariates: Covariates) -> Covariates:
        """The covariates that `given` lets the law use."""
        if not read_given(self.given) & {"z", "y"}:
            covariates = covariates.select(np.array([0]))
        if self._limits is None:
            return covariates
        limits = np.column_stack([np.ones(len(x[0])), *(np.asarray(column.limit) for column in x)])
        return covariates.joined(Covariates(self._limits.apply(limits), self._limits))

    def known(self, x: Censored) -> Censored:
        """The bounds that `given` lets the mean use."""
        if "bounds" in read_given(self.given):
            return x
        wide = x.unbounded()
        return Censored(
            np.where(x.exact, x.lower, wide.lower),
            np.where(x.exact, x.lower, wide.upper),
            name=x.name,
        )

    def means(self, x: Sequence[Censored], covariates: Covariates) -> list[Array]:
        """`transform`, for values that have already been read."""
        z, known = self.conditioning(x, covariates).matrix, [self.known(column) for column in x]
        if self._joint or len(x) == 1:
            values = self.x_model_.means(known, z)
        else:
            values = [law.mean(column, z) for law, column in zip(self.x_model_, known)]
        for value, column in zip(values, x):
            self._require_finite(value, column, "fitted")
        return values

    @staticmethod
    def _require_finite(values: Array, x: Censored, law: str) -> None:
        if not np.isfinite(values).all():
            raise DataError(
                f"The {law} law of {x.name} has so heavy a tail that it has no "
                "finite mean, so there "
                "is none to impute. Use a lighter one, such as 'weibull' or 'lognormal'; model "
                "the logarithm; or use multiple imputation."
            )


def _past_the_data(x: Censored) -> Array:
    closed = ~(x.left | x.right)
    top, bottom = x.upper[closed].max(initial=-np.inf), x.lower[closed].min(initial=np.inf)
    return (x.right & (x.lower >= top)) | (x.left & (x.upper <= bottom))
