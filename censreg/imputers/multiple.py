"""Multiple imputation by draws that are compatible with the outcome model."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from censreg.design.design import Design
from censreg.design.freezing import freeze
from censreg.errors import ConvergenceError, DataError, require_choice, require_count
from censreg.imputers.columns import Sample
from censreg.imputers.mean import Filler
from censreg.laws import Law
from censreg.laws.registry import check_laws
from censreg.likelihood.model import JointModel
from censreg.numerics.progress import counting
from censreg.numerics.resampling import Runner
from censreg.numerics.sandwich import Sampling
from censreg.outcomes.base import OrdinaryFit, Outcome
from censreg.outcomes.families import by_name
from censreg.reading.table import Table, completed_frame
from censreg.typing import Array, Frame, RandomState

if TYPE_CHECKING:
    from sklearn.utils import Tags

#: All the draws are held at once, and this many take 1.6 GB.
MAX_DRAWN = 200_000_000
#: From this many rows, the sets' parameters are usually close enough to share their nodes.
_MANY_ROWS = 8_000


@dataclass(eq=False, repr=False, kw_only=True)
class MultipleImputer(Filler):
    """Draws each censored value given its bounds, the other columns and the outcome.

    Fit it to X and y, take `completed_data`, fit any statsmodels model to each set, and
    `censreg.pool` the fits. The draws assume an outcome model that is linear in the
    censored columns and the covariates; for any other, use ``method="mi"`` in a formula.
    `transform` never sees y: it fills in conditional means, under the law that y helped fit.

    Parameters
    ----------
    value, observed, censored, side, below, above, limit, lower, upper, entry, remark, codes, ...
        As for `CensoredImputer`.
    covariates : list, optional
        The covariates of the law and of the outcome; by default, every other column.
    keep : bool
        As for `CensoredImputer`.
    x_model : str or law, or a list of them
    model : str or statsmodels family
        "ols", "logit", "probit", "poisson", "negativebinomial", or a `glm` family.
    n_imputations : int
    parameter_draws : {"posterior", "bootstrap"}
        Each set's parameters come from the normal approximation to their posterior, or from a
        fit to a bootstrap sample.
    random_state, n_jobs, progress

    Attributes
    ----------
    imputations_ : ndarray of shape (n_imputations, censored columns, rows)
    x_model_
        The fitted law.

    Examples
    --------
    >>> import censreg, statsmodels.formula.api as smf
    >>> data = censreg.simulate.Study().sample(500, random_state=0)
    >>> X, y = data[["w", "delta", "z"]], data["y"]
    >>> imputer = MultipleImputer("w", "delta", x_model="weibull", random_state=0).fit(X, y)
    >>> fits = [smf.ols("y ~ w + z", d.assign(y=y)).fit() for d in imputer.completed_data()]
    >>> list(censreg.pool(fits).params.index)
    ['Intercept', 'w', 'z']
    """

    x_model: Any = "spline"
    model: Any = "ols"
    n_imputations: int = 40
    parameter_draws: str = "posterior"
    random_state: RandomState = None
    n_jobs: int | None = None
    progress: bool | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def fit(self, X: Frame, y: Any, sample_weight: ArrayLike | None = None) -> MultipleImputer:
        """Fit the outcome and the law together, and make the draws."""
        sample, y = self._read_with_target(X, y, sample_weight)
        outcome, design = _linear_design(by_name(self.model), sample, y)
        with counting(self.progress, "fitting the law"):
            self.fit_design(outcome, design, Sampling() if design.weighted else None)
        self.imputations_: Array = np.array(
            [self._within_reach(sample.x, d) for d in self.imputations_]
        )
        table = sample.table
        columns = self._with_values(table, [np.zeros(len(table))] * len(sample.x))
        self._training = pd.DataFrame(columns).set_axis(table.index).take(sample.rows)
        self._drawn = self._targets(table.names)
        return self

    def completed_data(self) -> list[pd.DataFrame]:
        """The training rows that have a weight, with each set of draws filled in."""
        check_is_fitted(self)
        return [
            completed_frame(self._training, self._drawn, values) for values in self.imputations_
        ]

    def transform(self, X: Frame) -> Any:
        """Fill in conditional means, which do not use the outcome."""
        sample = self._read(X, reset=False)
        return self._filled_in(sample, self.x_model_.means(sample.x, sample.covariates.matrix))

    def fit_design(
        self,
        outcome: Outcome,
        design: Design,
        sampling: Sampling | None,
        complete: OrdinaryFit | None = None,
    ) -> MultipleImputer:
        """`fit`, for any design; with `sampling`, the parameters' covariance is a sandwich."""
        self.check_settings(design)
        self.joint_ = joint = JointModel(outcome, design, self.x_model)
        self.maximum_ = found = joint.fit(complete)
        covariance = joint.covariance(found, sampling)
        self.x_model_ = joint.fitted_law(found.params, covariance, found.influence)
        if self.parameter_draws == "bootstrap":
            propose = partial(_refitted, joint, found.params, sampling or Sampling())
        else:
            scale = np.sqrt(np.diag(covariance))
            values, vectors = np.linalg.eigh(covariance / scale / scale[:, None])
            # The symmetric root does not depend on the signs that eigh gives its vectors.
            root = scale[:, None] * (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T
            propose = partial(_perturbed, joint, found.params, root)
        runner, drawer = Runner(self.random_state, self.n_jobs, self.progress), _Drawer(joint)
        draws, count = None, self.n_imputations
        if len(design) >= _MANY_ROWS and self.parameter_draws == "posterior":
            rng = np.random.default_rng(runner.seeds())
            sets = np.array([propose(rng) for _ in range(count)])
            draws = drawer.integrator.draws_near(found.params, sets, rng)
        if draws is None:
            draws = np.array(
                runner.replicate(partial(_impute, drawer, propose), count, "imputations")
            )
        elif outcome.models_groups:
            draws = draws[..., joint.outcome.first_rows(joint.design)]
        self._note_ranges(design.x)
        # A flexible tail can be drawn so long that a few values would decide a fit, or break it.
        guessed = isinstance(joint.law, Law) and any(joint.law.unseen)
        if guessed and not any(design.needs_positive()):
            draws[:, 0] = self._within_reach(design.x, [draws[:, 0]])[0]
        self.imputations_ = draws
        return self

    def check_settings(self, design: Design) -> None:
        """Refuse a bad setting, or more draws than memory should hold."""
        check_laws(self.x_model, len(design.x))
        require_count("n_imputations", self.n_imputations, 2, 10_000)
        require_choice("parameter_draws", self.parameter_draws, ("posterior", "bootstrap"))
        if self.n_imputations * len(design) * len(design.x) > MAX_DRAWN:
            raise DataError(f"That is more than {MAX_DRAWN:,} imputed cells. Lower n_imputations.")


class _Drawer:
    """Builds the integrator once in each process, since it holds closures that do not pickle."""

    def __init__(self, joint: JointModel) -> None:
        self.joint, self.integrator = joint, joint.integrator()

    def __reduce__(self) -> tuple[Any, ...]:
        return _Drawer, (self.joint,)


def _impute(
    drawer: _Drawer, propose: Callable[[np.random.Generator], Array], rng: np.random.Generator
) -> list[Array]:
    values = drawer.joint.draw(drawer.integrator, propose(rng), rng)
    if not np.isfinite(np.array(values)).all():
        raise ConvergenceError("A draw is not finite: the law's tail is too uncertain.")
    return values


def _perturbed(joint: JointModel, centre: Array, root: Array, rng: np.random.Generator) -> Array:
    params = centre + root @ rng.normal(size=len(centre))
    shapes = slice(joint.n_coefficients, joint.n_outcome)
    params[shapes] = joint.outcome.feasible(params[shapes], centre[shapes])
    return params


def _refitted(
    joint: JointModel, start: Array, sampling: Sampling, rng: np.random.Generator
) -> Array:
    return joint.resampled(sampling.resample(len(joint.design), rng)).fit(start=start).params


def _linear_design(outcome: Outcome, sample: Sample, y: Array) -> tuple[Outcome, Design]:
    """The design of a model that is linear in the censored columns and the covariates."""
    columns: dict[str, Any] = {"y": y, "weight": sample.weights}
    terms = []
    for j, x in enumerate(sample.x):
        columns |= {f"low{j}": x.lower, f"high{j}": x.upper, f"entry{j}": x.entry}
        terms.append(
            f"cens(lower=low{j}, upper=high{j}, entry={x.entry is not None and f'entry{j}'})"
        )
    covariates = {f"z{j}": column for j, column in enumerate(sample.covariates.matrix.T[1:])}
    table = Table(
        {key: value for key, value in (columns | covariates).items() if value is not None}
    )
    weights = {"weights": None if (sample.weights == 1).all() else "weight"}
    formula = "y ~ " + " + ".join([*terms, *covariates])
    _, design, response = freeze(formula, table, {}, {"x": None}, weights, missing="raise")
    y = outcome.read(response)
    design = replace(design, y=y, x=tuple(sample.x), covariates={"x": sample.covariates})
    return outcome.regularised(y, design.weights), design
