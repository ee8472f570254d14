"""Models for the probability that a row is still followed at a given time."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from censreg.design.design import Covariates
from censreg.errors import ConvergenceError, OptionError, require_choice
from censreg.laws.choice import choose_law
from censreg.laws.clock import Clock, fixed_by
from censreg.laws.fitted import fit_law
from censreg.laws.registry import DENSITIES, DensityLaw, is_law_object
from censreg.laws.steps.cox import StepLaw, Strata
from censreg.laws.steps.learners import Learner, SurvivalLearner, is_survival_estimator
from censreg.numerics.derivatives import Derivatives
from censreg.numerics.distributions import expit, log_expit
from censreg.numerics.factors import IndexedFactor, Linear
from censreg.numerics.louis import Likelihood, point_block
from censreg.numerics.newton import NoMaximumError, inverse_information, maximize
from censreg.reading.censored import Censored
from censreg.typing import Array, Value

#: What `c_model` takes.
CensoringLaw: TypeAlias = DensityLaw | Literal["logistic"] | Learner


class CensoringModel(ABC):
    """A fitted model of G(t | z), the probability of not being censored before t."""

    name: str
    description: str
    table: pd.DataFrame

    @abstractmethod
    def log_survival(self, time: Array, z: Array) -> Array:
        """log G at times on the `Clock`, whose last axis runs over the rows of `z`."""

    @abstractmethod
    def adjustment(self, time: Array, z: Array, loads: Array) -> Array | None:
        """Each fitted row's influence on ``loads @ -log G``; None if no formula is known."""


class StepCensoring(CensoringModel):
    """Cox, or Kaplan-Meier within the strata of discrete covariates."""

    def __init__(self, clock: Clock, covariates: Covariates, weights: Array, cox: bool) -> None:
        strata = None
        if not cox and covariates.matrix.shape[1] > 1:
            strata = Strata(covariates, "Kaplan-Meier", "c_formula")
        sets = clock.risk_sets(weights, strata.of(covariates.matrix) if strata else None)
        self.law, self.end = StepLaw(sets, covariates, not cox, strata), clock.end
        self.name = self.law.name
        self.description = self.name + ", with log hazard ratios" * bool(
            self.law.partial.coefficients.size
        )

    @property
    def table(self) -> pd.DataFrame:
        return self.law.table

    def log_survival(self, time: Array, z: Array) -> Array:
        hazard = self.law.cumulative_hazard(self.law.steps(time, z, "left"), z)
        return np.where(time > self.end, -np.inf, -hazard)

    def adjustment(self, time: Array, z: Array, loads: Array) -> Array:
        return self.law.hazard_influence(self.law.steps(time, z, "left"), z, loads)


class KnownCensoring(CensoringModel):
    """The covariates fix the censoring time, so a row that is seen was certain to be."""

    name = description = "fixed by the covariates"
    table = pd.DataFrame()

    def __init__(self, n: int) -> None:
        self.n = n

    def log_survival(self, time: Array, z: Array) -> Array:
        return np.zeros(time.shape)

    def adjustment(self, time: Array, z: Array, loads: Array) -> Array:
        return np.zeros((self.n, len(loads)))


class ParametricCensoring(CensoringModel):
    """Any law of X, fitted to the censoring time."""

    def __init__(self, law: Any, clock: Clock, covariates: Covariates, weights: Array) -> None:
        if clock.fixed:
            raise OptionError(
                f"{clock.x.name} is censored only at fixed limits, which no smooth law describes. "
                "Use c_model='cox' or 'km'."
            )
        self.sign, name = clock.sign, f"the censoring time of {clock.x.name}"
        lower, upper = self._bounds(clock.time)
        seen = self.sign * clock.time
        times = Censored(
            np.where(clock.censored, seen, lower),
            np.where(clock.censored, seen, upper),
            name=name,
            labels=clock.x.labels,
        )
        self.law = fit_law(choose_law(law, times, covariates, weights), times, covariates, weights)
        self.name, self.description = self.law.name, self.law.description

    @property
    def table(self) -> pd.DataFrame:
        return self.law.table

    def _bounds(self, time: Array) -> tuple[Array, Array]:
        far = np.full(len(time), np.inf)
        return (time, far) if self.sign > 0 else (-far, -time)

    def log_survival(self, time: Array, z: Array) -> Array:
        repeated = np.tile(z, (time.size // len(z), 1))
        probability = self.law.probability(*self._bounds(time.ravel()), repeated)
        return probability.by_row(self.law.vector).reshape(time.shape)

    def adjustment(self, time: Array, z: Array, loads: Array) -> Array:
        gradients = self.law.probability(*self._bounds(time), z)(self.law.vector).scores()
        return -self.law.influence @ (loads @ gradients).T


class _Bernoulli:
    def log_density(self, value: Value, parameters: Sequence[Value]) -> Value:
        return log_expit(np.where(value, parameters[0], -parameters[0]))

    def derivatives(self, value: Value, parameters: Sequence[Value]) -> Derivatives:
        chance = expit(parameters[0])
        return Derivatives([value - chance], {(0, 0): -chance * expit(-parameters[0])})


class LogisticCensoring(CensoringModel):
    """The probability of being exact, which takes no account of time."""

    name = "logistic"
    description = "logistic, with log odds ratios of being exact"

    def __init__(self, exact: Array, covariates: Covariates, weights: Array) -> None:
        z = covariates.matrix
        factor = IndexedFactor(
            _Bernoulli(), lambda nodes: exact[nodes.rows], [Linear(z, np.arange(z.shape[1]))]
        )
        block = point_block([factor], np.arange(len(z)), weights)
        try:
            found = maximize(Likelihood([block], z.shape[1], len(z)), np.zeros(z.shape[1]), 1e-9)
        except ConvergenceError:
            raise ConvergenceError(
                "The logistic model of being exact has no finite fit: some group of rows is all "
                "exact or all censored. Leave that covariate out of c_formula."
            ) from None
        self.coefficients = found.params
        self.influence = found.surface.scores(inverse_information(found.surface.hessian))
        to_user = covariates.scaling.to_user
        self.table = pd.DataFrame(
            {
                "coef": to_user @ found.params,
                "std err": np.linalg.norm(self.influence @ to_user.T, axis=0),
            },
            list(covariates.scaling.names),
        )

    def log_survival(self, time: Array, z: Array) -> Array:
        return log_expit(z @ self.coefficients)

    def adjustment(self, time: Array, z: Array, loads: Array) -> Array:
        return -self.influence @ ((loads * expit(-z @ self.coefficients)) @ z).T


class LearnedCensoring(CensoringModel):
    """A scikit-survival estimator of the censoring time."""

    table = pd.DataFrame()

    def __init__(self, model: Any, clock: Clock, covariates: Covariates, weights: Array) -> None:
        self.learner = SurvivalLearner(
            model, clock.time, clock.censored, covariates.matrix, weights
        )
        self.name = self.description = type(model).__name__

    def log_survival(self, time: Array, z: Array) -> Array:
        survival = np.empty(time.shape)
        passed = np.searchsorted(self.learner.times, time, "left")
        for rows, curves in self.learner.curves(z):
            survival[..., rows] = curves[np.arange(len(curves)), passed[..., rows]]
        with np.errstate(divide="ignore"):
            return np.log(survival)

    def adjustment(self, time: Array, z: Array, loads: Array) -> None:
        return None


def check_censoring_model(model: Any) -> None:
    """Refuse a `c_model` that is none of the kinds known."""
    if not is_law_object(model) and not is_survival_estimator(model):
        require_choice("c_model", model, ("logistic", *DENSITIES))


def fit_censoring(
    model: Any, clock: Clock, covariates: Covariates, weights: Array
) -> CensoringModel:
    """Fit a `c_model`."""
    check_censoring_model(model)
    censored = clock.censored
    if model not in ("km", "logistic") and fixed_by(
        clock.time[censored], covariates.matrix[censored]
    ):
        return KnownCensoring(len(weights))
    if is_survival_estimator(model):
        return LearnedCensoring(model, clock, covariates, weights)
    if model in ("cox", "km") or not clock.censored.any():
        try:
            return StepCensoring(clock, covariates, weights, cox=model != "km")
        except NoMaximumError:
            # The partial likelihood rises for ever only if the covariates order the times.
            return KnownCensoring(len(weights))
    if model != "logistic":
        return ParametricCensoring(model, clock, covariates, weights)
    if covariates.holds_outcome:
        raise OptionError(
            "A logistic model of being exact must not use the outcome: its weights then bias the "
            "fit, even when censoring is random. To let censoring depend on the outcome, use a "
            "hazard model, such as c_model='cox'."
        )
    return LogisticCensoring(~clock.censored, covariates, weights)


def marginal_censoring(clock: Clock, covariates: Covariates, weights: Array) -> StepCensoring:
    """The Kaplan-Meier curve of the censoring time, whatever the covariates."""
    return StepCensoring(clock, covariates.select(np.array([0])), weights, cox=False)
