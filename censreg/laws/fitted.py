"""A law with its parameters estimated."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from censreg.design.design import Covariates, Design
from censreg.errors import ConvergenceError, DataError
from censreg.laws.base import Law
from censreg.laws.terms import LawTerms
from censreg.numerics.factors import Factor, Nodes
from censreg.numerics.louis import Evaluation, Likelihood, Piece, features_at
from censreg.numerics.newton import Maximum, NoMaximumError, inverse_information, maximize
from censreg.numerics.scaling import Scaling
from censreg.numerics.subsample import MANY_ROWS, maximize_many, standing_for_all
from censreg.reading.censored import Censored
from censreg.typing import Array, Value

#: Functions of X to average: from nodes to a list of arrays over them.
Functions = Callable[[Nodes], Sequence[Array]]


@dataclass
class Expectation:
    """Conditional means, shaped (functions, rows), and how they move with the law."""

    values: Array
    #: For each function, an object whose `scores()` are each row's gradient.
    gradients: list[Evaluation]

    @classmethod
    def blank(cls, count: int, n: int, size: int | None) -> Expectation:
        """Zeros, with gradients in `size` parameters if that is given."""
        blanks = [Evaluation.blank(size, n) for _ in range(count)] if size else []
        return cls(np.zeros((count, n)), blanks)

    def add(self, piece: Piece, values: Array, factors: Sequence[Factor], params: Array) -> None:
        """Average the functions' values at a piece's nodes, whose weights follow `factors`."""
        rule = piece.rule
        self.values[:, piece.rows] = means = rule.mean(values)
        if self.gradients:
            features = features_at(factors, params, piece)[0]
            slots = [slot for factor in factors for slot in factor.slots]
            for gradient, value, mean in zip(self.gradients, values, means):
                moved = rule.mean(features * (value - mean[rule.rows]))
                gradient.records.append((piece.rows, slots, moved))


@dataclass(eq=False)
class FittedLaw:
    """The fitted law of a censored variable given its covariates.

    Attributes
    ----------
    params, bse : Series
        The coefficients of the law's index, in the data's units, then its shapes.
    llf : float or None
        The log-likelihood of the bounds alone, if the law was fitted to them alone.
    """

    law: Law
    scaling: Scaling
    #: The parameters on the standardised, unconstrained scale, and their uncertainty.
    vector: Array
    covariance: Array
    influence: Array
    llf: float | None = None
    #: The number of parameters, less what a prior takes from them.
    effective_size: float = 0.0
    #: The typical size of X.
    unit: float = 1.0
    #: After a fit to the bounds alone, the uncertainty owed to a prior, which `influence` lacks.
    prior_covariance: Array | None = None

    @property
    def name(self) -> str:
        """The law's name."""
        return self.law.name

    @property
    def params(self) -> pd.Series:
        return pd.Series(self._reported(self.vector), self.law.parameter_names(self.scaling.names))

    @property
    def bse(self) -> pd.Series:
        return pd.Series(self._errors(self._reported), self.params.index)

    def _errors(self, function: Callable[[Array], Any]) -> Array:
        """The standard errors of a function of the parameters."""
        moves = np.eye(len(self.vector)) * 1e-6
        jacobian = np.array([function(self.vector + h) - function(self.vector - h) for h in moves])
        return np.sqrt(np.einsum("ia,ij,ja->a", jacobian, self.covariance, jacobian)) / 2e-6

    @property
    def table(self) -> pd.DataFrame:
        """The parameters and standard errors; for a flexible law, the covariates' effects."""
        if self.law.interpretable:
            return pd.DataFrame({"coef": self.params, "std err": self.bse})
        effects = partial(self.law.effects, scaling=self.scaling)
        if (values := effects(self.vector)) is None:
            return pd.DataFrame()
        columns = {"coef": values, "std err": self._errors(effects)}
        return pd.DataFrame(columns, list(self.scaling.names[1:]))

    @property
    def description(self) -> str:
        """The law's name, and what its coefficients mean."""
        return self.law.describe()

    def _reported(self, vector: Array) -> Array:
        values = self.law.to_user(self.scaling) @ vector
        first_shape = len(values) - len(self.law.shape_names)
        return np.concatenate([values[:first_shape], self.law.report(values[first_shape:])])

    def __repr__(self) -> str:
        return f"<{self.name} law: {', '.join(f'{k}={v:.4g}' for k, v in self.params.items())}>"

    def probability(self, lower: Array, upper: Array, z: Array) -> Likelihood:
        """The log probability of each row's interval, as a function of the parameters."""
        unbounded = np.full(len(lower), np.inf)
        terms = LawTerms(self.law, Censored(-unbounded, unbounded), z)
        lower, upper = self.law.natural(lower), self.law.natural(upper)
        possible = lower < upper
        blocks = terms.probability_blocks(lower, upper, possible.astype(float))
        return Likelihood(blocks, len(self.vector), len(lower), np.where(possible, 0, -np.inf))

    def log_survival(self, value: Array, z: Array) -> Array:
        """log P(X > value) in each row."""
        return self.probability(value, np.full(len(value), np.inf), z).by_row(self.vector)

    def mean(self, x: Censored, z: Array) -> Array:
        """E[X | bounds, z]; infinite where the law has no mean."""
        rows, values = np.flatnonzero(~x.exact), x.lower.copy()
        if len(rows):
            terms = LawTerms(self.law, x, z)
            with np.errstate(all="ignore"):
                parameters = terms.parameters(self.vector, rows)
                values[rows] = self.law.mean(terms.lower[rows], terms.upper[rows], parameters)
            rows = rows[np.isnan(values[rows])]
        if len(rows):
            unit = np.where(np.isfinite(x.recorded), np.abs(x.recorded), 0) + self.unit / 100
            found = self.expect(terms, lambda nodes: [nodes.x[0] / unit[nodes.rows]], 1, rows=rows)
            values[rows] = (found.values[0] * unit)[rows]
        return np.clip(values, x.lower, x.upper)

    def means(self, x: Sequence[Censored], z: Array) -> list[Array]:
        """`mean`, in the form that a law of several covariates shares."""
        return [self.mean(x[0], z)]

    def quantiles(self, x: Censored, z: Array, shares: Array) -> Array:
        """The same quantiles of each row's X, given its bounds, shaped (shares, rows)."""
        wanted = np.broadcast_to(shares[:, None], (len(shares), len(x)))
        return LawTerms(self.law, x, z).quantiles(self.vector, wanted)

    def mass_beyond(self, x: Censored, z: Array, weights: Array) -> float:
        """The share of the law that lies past the last value known, on each side left open."""
        return float(np.average(self.chances_beyond(x, z, x.unbounded()).sum(0), weights=weights))

    def chances_beyond(self, x: Censored, z: Array, given: Censored) -> Array:
        """Each row's chance, `given` some bounds, of lying below and above all that `x` shows."""
        found, (first, last) = np.zeros((2, len(x))), x.horizons
        for chances, start, stop in ((found[0], -np.inf, first), (found[1], last, np.inf)):
            low, high = np.maximum(given.lower, start), np.minimum(given.upper, stop)
            if len(rows := np.flatnonzero(low < high)):
                part, whole = (
                    self.probability(lower[rows], upper[rows], z[rows]).by_row(self.vector)
                    for lower, upper in ((low, high), (given.lower, given.upper))
                )
                chances[rows] = np.exp(part - whole)
        return found

    def average(
        self, design: Design, functions: Functions, count: int, gradients: bool = False
    ) -> Expectation:
        """`expect`, for the rows of a design."""
        terms = LawTerms(self.law, design.x[0], design.covariates["x"].matrix)
        terms.follow(design)
        return self.expect(terms, functions, count, gradients)

    def expect(
        self,
        terms: LawTerms,
        functions: Functions,
        count: int,
        gradients: bool = False,
        rows: Array | None = None,
    ) -> Expectation:
        """Average `count` functions of X within the bounds of each censored row.

        Exact rows get zeros. A mean that does not exist comes back as infinity.
        """
        found = Expectation.blank(count, len(terms.x), len(self.vector) if gradients else None)

        def tilt(nodes: Nodes) -> Value:
            # Nodes must follow the functions too, which can outgrow a heavy tail.
            return np.log1p(sum(value * value for value in functions(nodes))) / 2

        rows = np.flatnonzero(~terms.x.exact) if rows is None else rows
        with np.errstate(all="ignore"):
            for piece in terms.pieces(self.vector, rows, tilt=tilt):
                rule, values = piece.rule, np.array(functions(piece.nodes))
                size = np.sqrt(1 + np.einsum("qkp,qkp->kp", values, values))
                unbounded = rule.mean(size > 1e60) > 1e-9
                rule.weights /= size
                rule.weights /= rule.by_row(rule.weights.sum(axis=0))[rule.rows]
                found.add(piece, values, [terms.factor], self.vector)
                found.values[:, piece.rows[unbounded]] = np.inf
        return found


def marginal_likelihood(law: Law, x: Censored, z: Array, weights: Array) -> Likelihood:
    """The likelihood of the bounds given the covariates, without the outcome."""
    terms = LawTerms(law, x, z)
    blocks = terms.marginal_blocks(weights) + terms.entry_blocks(weights)
    return Likelihood(blocks, law.size(z), len(x), terms.jacobian(weights), law.penalty(z))


def require_information(x: Censored) -> None:
    """Refuse bounds that no law could be fitted to."""
    if x.side is not None and not x.exact.any():
        raise DataError(
            f"Every row of {x.name} is censored on the same side, so nothing shows where its "
            "values lie. Some rows must be exact, or bounded on the other side."
        )


def sort_key(x: Censored, z: Array) -> Array:
    """Numbers that put like rows together, whatever their order in the data."""
    return x.recorded / x.size + 1e3 * x.exact + 1e-6 * z.sum(axis=1)


def fit_law(
    law: Law, x: Censored, covariates: Covariates, weights: Array, tolerance: float = 1e-7
) -> FittedLaw:
    """Fit a law, already adapted to the data, to the bounds alone."""
    z = covariates.matrix
    require_information(x)
    likelihood = marginal_likelihood(law, x, z, weights)
    try:
        start = law.start(law.typical(x), law.fenced(z), weights)
        found = _maximum(likelihood, start, tolerance, law, x, z, weights)
    except NoMaximumError as error:
        raise explain_law(error, error.culprit, law, x, covariates) from None
    covariance = inverse_information(found.surface.hessian)
    influence = found.surface.scores(covariance)
    value, size = likelihood.unpenalised(found.params, found.value, covariance)
    prior = likelihood.owed_to_prior(covariance)
    return FittedLaw(
        law, covariates.scaling, found.params, covariance, influence, value, size, x.size, prior
    )


def _maximum(
    likelihood: Likelihood,
    start: Array,
    tolerance: float,
    law: Law,
    x: Censored,
    z: Array,
    weights: Array,
) -> Maximum[Evaluation]:
    if len(x) > MANY_ROWS:
        rows, drawn = standing_for_all(sort_key(x, z), weights, z)
        # A subsample may have no maximum, and then only all rows will do.
        with suppress(ConvergenceError):
            part = marginal_likelihood(law, x.take(rows), z[rows], drawn)
            return maximize_many(likelihood, part, start)
    return maximize(likelihood, start, tolerance, penalty=likelihood.penalty)


def explain_law(
    error: NoMaximumError, culprit: int | None, law: Law, x: Censored, covariates: Covariates
) -> ConvergenceError:
    """Say why a search over a law's parameters failed."""
    names = law.parameter_names(covariates.scaling.names)
    cause = "" if culprit is None else f", and its parameter {names[culprit]!r} does not settle"
    return ConvergenceError(
        f"The {law.name} law of {x.name} could not be fitted: {error}{cause}. This happens when "
        "a group of rows is wholly censored, or too few values are known. Use a law with fewer "
        "parameters, or fewer covariates in its formula."
    )
