"""What an outcome family must provide, and the ordinary fit that follows from it."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from censreg.design.design import Covariates, Design, take_rows
from censreg.design.response import Response
from censreg.errors import ConvergenceError, DataError
from censreg.numerics.derivatives import Derivatives
from censreg.numerics.factors import Constant, Factor, IndexedFactor, Linear, Predictor
from censreg.numerics.leverage import Leverage
from censreg.numerics.louis import Evaluation, Likelihood, point_block
from censreg.numerics.newton import NoMaximumError, Search, inverse_information, maximize
from censreg.numerics.scaling import Units, require_full_rank
from censreg.outcomes.capabilities import Discretisable, Need, SubjectEffects
from censreg.outcomes.layout import Layout, ParameterBlock
from censreg.outcomes.least_squares import LeastSquares, scaling_rows
from censreg.typing import Array, Value


@dataclass(eq=False)
class OrdinaryFit:
    """A fit that takes the design's columns as true: coefficients first, then shapes."""

    outcome: Outcome
    design: Design
    #: Each row's weight; zero leaves it out.
    weights: Array
    params: Array
    evaluation: Evaluation

    @cached_property
    def rows(self) -> Array:
        """The rows that were used."""
        return np.flatnonzero(self.weights)

    @property
    def coefficients(self) -> Array:
        """The parameters that results report."""
        return self.params[: len(self.params) - len(self.outcome.shape_names)]

    @property
    def units(self) -> Units:
        """The names of the coefficients, and the map to the data's units."""
        return self.outcome.layout(self.design).units

    @property
    def shapes(self) -> Array:
        """The other parameters, unconstrained."""
        return self.params[len(self.coefficients) :]

    @cached_property
    def bread(self) -> Array:
        """The inverse of the observed information."""
        return inverse_information(self.evaluation.hessian)

    @cached_property
    def influence(self) -> Array:
        """Each row's share of the error in the coefficients."""
        return self.evaluation.scores(self.bread[:, : len(self.coefficients)])

    @cached_property
    def least_squares(self) -> LeastSquares:
        """The fit as least squares."""
        return self.outcome.as_least_squares(self)

    @cached_property
    def leverage(self) -> Leverage | None:
        """What corrects the fit's sandwich; None if the outcome has more than one index."""
        if not self.outcome.single_index(self.design):
            return None
        return Leverage(self.least_squares.rows, self.influence, self.weights)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "least_squares"}


class Outcome(ABC):
    """A density for the outcome, whose parameters are a linear predictor and some shapes."""

    #: The function that users call, and the title of the summary.
    name: str
    title: str
    shape_names: tuple[str, ...] = ()
    #: Whether the mean is the linear predictor itself.
    linear = False
    #: Whether the log density is a parabola in the linear predictor.
    quadratic = False
    #: Whether the coefficients' equations hold whenever the mean is right.
    rests_on_mean = False
    #: Whether users rely on that, so that the data may have a variance other than `variance`.
    states_only_mean = False
    #: Whether statsmodels tests this model's ordinary fit with t, and not z.
    uses_t = False
    #: What the exponential of a coefficient is, if it has a name.
    ratio_name: str | None = None
    #: The options that hold one value per row, besides weights and groups.
    row_options: tuple[str, ...] = ("offset",)
    #: The precision of a prior on the standardised coefficients; see `regularised`.
    ridge = 0.0
    #: Whether the design has an intercept, and whether the predictor is linear in its columns.
    has_intercept = linear_in_columns = True
    #: Whether leaving out censored rows keeps the regression.
    complete_cases_valid = True
    #: What `mean` is called in `predict`.
    default_target = "mean"
    #: Shapes that statsmodels leaves out of the count of parameters in an ordinary fit.
    uncounted: frozenset[str] = frozenset()
    #: Whether the outcome is itself censored, and so has no plain residuals.
    censored = False
    #: The likeliest reason for a coefficient to be infinite.
    runaway = "Some group of rows is fitted perfectly. Remove that term, or merge categories."

    @abstractmethod
    def read(self, response: Response) -> Array:
        """The outcome as an array with rows along its last axis, checked."""

    @abstractmethod
    def log_density(self, value: Value, parameters: Sequence[Value]) -> Value:
        """Log density of the outcome, with its constants."""

    @abstractmethod
    def derivatives(self, value: Value, parameters: Sequence[Value]) -> Derivatives:
        """Derivatives of `log_density` in the parameters."""

    @abstractmethod
    def start(self, y: Array, exog: Array, offset: Value, weights: Array) -> Array:
        """Rough coefficients and shapes."""

    def observed(self, y: Array) -> tuple[Array, Value]:
        """What the mean predicts, and the number of trials behind it."""
        return y, 1.0

    def mean(self, eta: Value) -> Value:
        """The prediction at a linear predictor."""
        return eta

    def mean_slope(self, eta: Value) -> Value:
        """The derivative of `mean`."""
        return np.ones_like(eta)

    def variance(self, mean: Value) -> tuple[Value, Value]:
        """The variance function, up to any scale, and its derivative."""
        return 1.0, 0.0

    def link(self, mean: Value) -> Value:
        """The inverse of `mean`."""
        return mean

    def prior_scale(self, design: Design) -> tuple[Array, Value, Array]:
        """Where default priors centre the coefficients, their unit, and where the shapes."""
        if self.linear:
            return self.linear_prior_scale(design)
        with np.errstate(all="ignore"):
            eta = self.link(np.average(self.observed(design.y)[0], weights=design.weights))
        eta = np.nan_to_num(eta - design.offset.mean(), posinf=0, neginf=0)
        centre = eta * (np.arange(self.layout(design).n_coefficients) == design.scaling.intercept)
        return centre, max(1.0, abs(eta) / 5), np.zeros(len(self.shape_names))

    def linear_prior_scale(self, design: Design) -> tuple[Array, Value, Array]:
        """`prior_scale` when the linear predictor is in the outcome's own units."""
        y = self.observed(design.y)[0]
        centre = y.mean() * (np.arange(design.exog.shape[1]) == design.scaling.intercept)
        unit = y.std() if design.scaling.intercept is not None else np.sqrt(np.mean(y * y))
        return centre, 2 * unit, np.log([y.std()] * bool(self.shape_names))

    def first_rows(self, design: Design) -> Array:
        """The row that carries each row's term of the likelihood."""
        return np.arange(len(design))

    @property
    def models_groups(self) -> bool:
        """Whether the density itself allows for correlation within groups."""
        return isinstance(self, SubjectEffects)

    def layout(self, design: Design) -> Layout:
        """The parameters: by default a coefficient for each column, then positive shapes."""
        return Layout(
            ParameterBlock("coefficients", design.scaling, reported=True), *self.shape_blocks()
        )

    def single_index(self, design: Design) -> bool:
        """Whether the coefficients are those of one linear predictor, and no others."""
        return self.layout(design).units is design.scaling

    def shape_blocks(self) -> list[ParameterBlock]:
        """The parameters that results do not list among the coefficients."""
        return [ParameterBlock.plain("shapes", self.shape_names, "log")]

    def report(self, shapes: Array) -> dict[str, float]:
        """The shapes on their usual scale, by name."""
        return dict(zip(self.shape_names, np.exp(shapes).tolist()))

    def scale(self, shapes: Array) -> float:
        """What statsmodels calls the scale: the dispersion, or one."""
        return 1.0

    def classical(self, fit: OrdinaryFit) -> tuple[Array, Array]:
        """The covariance and shapes that statsmodels reports for an ordinary fit."""
        p = len(fit.coefficients)
        return fit.bread[:p, :p], fit.shapes

    def lacks(self, design: Design) -> dict[Need, str]:
        """What some methods need and the outcome cannot give on these data, with the reasons."""
        found = {}
        if not isinstance(self, Discretisable) or self.models_groups:
            found[Need.SUPPORT] = (
                f"sums over the outcome's values, which it cannot do for {self.name}"
            )
        if not self.models_groups:
            found[Need.SUBJECT_EFFECTS] = "needs repeated visits, and mixedlm"
        if not self.linear_in_columns:
            found[Need.COLUMNS] = (
                f"fills in the columns of a linear predictor, and {self.name} has none"
            )
        if not self.single_index(design):
            found[Need.SINGLE_INDEX] = f"corrects one predictor, and {self.name} reports more"
        return found

    def check_data(self, design: Design) -> None:  # noqa: B027
        """Refuse censored covariates for which no method is valid."""

    def size(self, design: Design) -> int:
        """The number of parameters."""
        return self.layout(design).size

    def penalty(self, design: Design) -> Array:
        """The precision of a normal prior on the parameters."""
        layout = self.layout(design)
        return np.diag(self.ridge * (np.arange(layout.size) < layout.n_coefficients))

    def regularised(self, y: Array, weights: Array) -> Outcome:
        """A copy that can be fitted even to separated, collinear or noiseless data.

        Estimators in a cross-validation need an answer on every fold. The prior moves an
        ordinary estimate by about a millionth of itself.
        """
        regularised = copy.copy(self)
        regularised.ridge = 1e-4
        return regularised

    def unit_weights(self, design: Design) -> tuple[Array, Array]:
        """Each row's weight in the outcome's terms of a likelihood, and in the law's."""
        return design.weights * design.outcome_counts, design.law_weights

    def parametric(self, design: Design) -> tuple[Outcome, Design]:
        """The outcome as a density with finitely many parameters, and the design that it reads."""
        return self, design

    def feasible(self, shapes: Array, centre: Array) -> Array:
        """Shapes drawn from a normal about `centre`, moved to where the density exists."""
        return shapes

    def details(self, shapes: Array) -> dict[str, Any]:
        """What results expose of a likelihood's shapes, beyond `report`."""
        return {}

    def predictor(self, design: Design, varying: bool) -> Predictor:
        """The linear predictor; with `varying`, columns that hold X are evaluated at the nodes."""
        every = np.arange(design.exog.shape[1])
        if not varying:
            return Linear(design.exog, every, design.offset)
        moving = design.varying.positions
        fixed = np.setdiff1d(every, moving)
        return Linear(
            design.exog[:, fixed],
            fixed,
            design.offset,
            lambda nodes: design.varying.at(nodes.rows, nodes.x),
            moving,
        )

    def factor(self, design: Design, varying: bool) -> Factor:
        """The outcome's term in a likelihood whose first parameters are its own."""
        # Every parameter after the columns' own is an argument of the density.
        shapes = [Constant(j) for j in range(design.exog.shape[1], self.size(design))]
        return IndexedFactor(
            self,
            lambda nodes: design.y.take(nodes.rows, axis=-1),
            [self.predictor(design, varying), *shapes],
        )

    def likelihood(self, design: Design, weights: Array) -> Any:
        """The log-likelihood, with its derivatives, when the design's columns are true."""
        block = point_block([self.factor(design, False)], np.flatnonzero(weights), weights)
        return Likelihood([block], self.size(design), len(design), penalty=self.penalty(design))

    def fit(
        self,
        design: Design,
        weights: Array | None = None,
        start: Array | None = None,
        rows_name: str = "rows",
        tolerance: float = 1e-9,
        search: Search | None = None,
    ) -> OrdinaryFit:
        """Maximise the weighted likelihood; messages call the rows with a weight `rows_name`."""
        weights = design.weights if weights is None else weights
        rows = np.flatnonzero(weights)
        exog = design.exog if len(rows) == len(design) else take_rows(design.exog, rows)
        remedy = ("Remove a term.", [] if rows_name == "rows" else ["mle"])
        if len(rows) <= exog.shape[1] * (not self.ridge):
            raise DataError(
                f"There are {len(rows)} {rows_name}, too few for {exog.shape[1]} coefficients.",
                *remedy,
            )
        if self.linear_in_columns and not self.ridge:
            require_full_rank(exog, design.scaling.names, f"Among the {rows_name}", *remedy)
        if start is None:
            with np.errstate(all="ignore"):
                start = self.initial(design, rows, weights)
        likelihood, search = self.likelihood(design, weights), search or Search()
        if search.start is not None:
            given = search.first((layout := self.layout(design)).to_user, [layout.n_coefficients])
            start = np.append(given, start[len(given) :])
        try:
            found = maximize(likelihood, start, tolerance, search.most_steps)
        except NoMaximumError as error:
            raise self.explain(error, design, f"to the {rows_name}") from None
        found.surface.value = found.value
        return OrdinaryFit(self, design, weights, found.params, found.surface)

    def initial(self, design: Design, rows: Array, weights: Array) -> Array:
        """`start`, on some rows of a design."""
        exog = design.exog if len(rows) == len(design) else take_rows(design.exog, rows)
        offset = design.offset[rows]
        return self.start(design.y[..., rows], exog, offset, weights[rows])

    def as_least_squares(self, fit: OrdinaryFit) -> LeastSquares:
        """An ordinary fit, near its maximum."""
        design, rows = fit.design, fit.rows
        eta, columns = self.slopes(fit)
        found = self.derivatives(design.y[..., rows], [eta, *fit.shapes])
        residuals, curvature = np.zeros((2, len(design)))
        residuals[rows], curvature[rows] = found.first[0], np.maximum(-found.second[0, 0], 0)
        return LeastSquares(columns, scaling_rows(curvature * fit.weights), residuals * fit.weights)

    def slopes(self, fit: OrdinaryFit) -> tuple[Array, Array]:
        """The predictor in the rows of a fit, and its derivatives, which are zero in the others."""
        columns = np.where((fit.weights != 0)[:, None], fit.design.exog, 0.0)
        return (columns @ fit.coefficients + fit.design.offset)[fit.rows], columns

    def linked_rows(self, design: Design) -> Array | None:
        """Clusters of rows whose scores the model itself ties together, if there are any."""
        return None

    def residuals(self, design: Design, covariates: Covariates) -> tuple[Array, Array]:
        """Score residuals, and the linear predictor, of the model that has no X."""
        reduced = replace(design, exog=covariates.matrix, scaling=covariates.scaling)
        fit = self.fit(reduced, tolerance=1.0)
        index = covariates.matrix @ fit.params[: covariates.matrix.shape[1]]
        eta = index + design.offset
        return self.score_residuals(design, eta, fit.params[covariates.matrix.shape[1] :]), index

    def score_residuals(self, design: Design, eta: Array, shapes: Array) -> Array:
        """The derivative of each row's log density in its linear predictor."""
        return self.derivatives(design.y, [eta, *shapes]).first[0]

    def residual_slope(self, y: Array, eta: Array) -> Value:
        """The derivative of the score residual, up to a constant factor."""
        return self.derivatives(y, [eta, *np.zeros(len(self.shape_names))]).second[0, 0]

    def summaries(self, design: Design, covariates: Covariates) -> dict[str, Array]:
        """Columns that stand for the outcome in a model of censoring."""
        return {"outcome": self.observed(design.y)[0]}

    def explain(self, error: NoMaximumError, design: Design, where: str) -> ConvergenceError:
        """Say why a search over this outcome's parameters failed."""
        names = self.layout(design).units.names
        if error.culprit is None:
            cause = "Check that the outcome suits the family and its link, and raise any maxiter."
        elif error.culprit < len(names):
            cause = f"The coefficient of {names[error.culprit]!r} does not settle. {self.runaway}"
        else:
            cause = self.shape_runaway(self.shape_names[error.culprit - len(names)])
        # A prior holds a coefficient that the data would send to infinity.
        instead = ["bayes"] * bool(
            design.x and error.culprit is not None and error.culprit < len(names)
        )
        return ConvergenceError(f"The {self.name} fit {where} failed: {error}.", cause, instead)

    def shape_runaway(self, name: str) -> str:
        """Why a shape might not settle."""
        return f"{name} does not settle, as happens when the outcome is fitted almost perfectly."


def least_squares(exog: Array, target: Array, weights: Array) -> Array:
    """Weighted least squares on standardised columns."""
    weighted = exog.T * weights
    return np.linalg.lstsq(weighted @ exog, weighted @ target, rcond=None)[0]
