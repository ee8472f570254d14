"""The augmented complete case: censored rows sharpen the complete-case fit, with no law for X.

If censoring is independent of X and Y given Z, then among the rows still followed at
any time, who is censored next has nothing to do with the outcome. Each way of testing
that gives a statistic with mean zero, and these are correlated with the complete-case
error, since a chance excess of high outcomes among censored rows is a shortfall among
exact ones.
"""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from censreg.errors import OptionError, warn
from censreg.formula.design import Design
from censreg.imputers.clock import Clock
from censreg.laws.cox import StepLaw
from censreg.likelihood.search import complete_case_fit
from censreg.methods.base import Model, ordinary_estimate
from censreg.methods.complete_case import require_exact_rows
from censreg.methods.control_variates import sharpen
from censreg.methods.law_check import chi_square_test
from censreg.numerics.distributions import expit
from censreg.numerics.partial_likelihood import PartialLikelihood
from censreg.numerics.risk_sets import RiskSets
from censreg.outcomes.base import OrdinaryFit, least_squares
from censreg.results.estimate import Estimate, Inference
from censreg.typing import Array

#: The level at which the J test is taken to show that censoring is related to the outcome.
J_LEVEL = 0.01
#: Exact rows, and censored rows, that each statistic needs to repay the cost of its slope.
_ROWS_PER_STATISTIC = 25
#: Columns that hold X and get a function of time of their own.
_MOST_COLUMNS = 6
#: A mean over this many rows counts half, since the last few rows carry most of the bias.
_FEW = 3


class Augmented(Model):
    """Complete cases, less their regression on martingale statistics of the censoring.

    Options
    -------
    c_formula
        The covariates on which censoring may depend.
    """

    name = "augmented"
    defaults: ClassVar[dict[str, Any]] = {"c_formula": None}
    assumption = "censoring independent of X and the outcome, given the other covariates"

    def check_data(self) -> None:
        require_exact_rows(self.design, self.name)
        Clock.of(self.design.x[0], f"method={self.name!r}")
        if self.design.covariates["c"].holds_outcome:
            raise OptionError(
                "method='augmented' rests on censoring being unrelated to the outcome, so "
                "c_formula must not name it. Use method='ipw' or 'aipw' if it is related."
            )

    def estimate(self, design: Design, inference: Inference | None) -> Estimate:
        complete = complete_case_fit(self.outcome, design)
        estimate = augment(complete, inference)
        if "censoring" not in estimate.tests:
            estimate.notes.append(
                "Censoring is at a single limit, or in too few rows, so the censored rows add "
                "nothing without a law for X. This is the complete-case fit."
            )
            return estimate
        estimate.notes.append(
            "Censored rows sharpen the complete-case fit, with no law for X. This assumes that "
            "censoring is independent of X and the outcome, given the other covariates."
        )
        if estimate.tests["censoring"].pvalue < J_LEVEL:
            estimate.notes.append(
                "Warning: censoring is related to the outcome, so this estimate is biased. If it "
                "follows X, use method='complete_case'; if it follows the outcome, use "
                "method='ipw' with the outcome in c_formula. method='auto' covers both."
            )
            warn(estimate.notes[-1].removeprefix("Warning: "))
        return estimate


def augment(complete: OrdinaryFit, inference: Inference | None) -> Estimate:
    """The augmented estimate, with its J test; the complete-case one if nothing can be gained."""
    design = complete.design
    clock = Clock.of(design.x[0], "method='augmented'")
    covariates, weights = clock.with_entry(design.covariates["c"]), design.law_weights
    estimate = ordinary_estimate("augmented", complete)
    censorings = weights @ (clock.censored & (clock.time < clock.end))
    if censorings < 10:
        return estimate
    scarce = min(censorings, weights @ design.complete)
    sets = clock.risk_sets(weights, _strata(clock, covariates.matrix, weights, float(censorings)))
    partial = StepLaw(sets, covariates, tolerance=1.0).partial
    residual, index = complete.outcome.residuals(design, covariates)
    budget = max(int(scarce / _ROWS_PER_STATISTIC), 2)
    statistics, n_tested = _statistics(partial, complete, residual, index, budget)
    sampling = (inference or Inference()).sampling
    name = "J test that censoring is unrelated to the outcome"
    tested = statistics[:, :n_tested]
    test = chi_square_test(name, tested.sum(axis=0), sampling.covariance(tested), sampling)
    shift, influence = sharpen(design, complete.influence, statistics, complete.leverage)
    params = complete.coefficients + shift
    tests = {"censoring": test}
    return Estimate(
        "augmented", params, design.scaling, influence, len(design), estimate.shapes, tests=tests
    )


def _strata(clock: Clock, z: Array, weights: Array, censorings: float) -> Array:
    """Bands of the combination of covariates that best predicts X.

    Within a band the outcome's residual says almost nothing about Z, so the statistics
    keep their mean of zero however wrong the Cox model for censoring is.
    """
    count = int(np.clip(np.sqrt(censorings / 25), 1, 20))
    if z.shape[1] == 1 or count == 1:
        return np.zeros(len(z), int)
    index = z[:, 1]
    if z.shape[1] > 2:
        seen = RiskSets(clock.time, ~clock.censored, weights)
        residuals = PartialLikelihood(seen, z.T[:0], np.empty(0)).residuals / weights
        index = z @ least_squares(z, residuals, weights)
    # Cuts set by the mean and spread, unlike quantiles, need no sort and split no ties.
    scores = _standardised(index[None], weights)[0]
    return np.minimum(count * expit(1.4 * scores), count - 1).astype(int)


def _expected_pulls(
    partial: PartialLikelihood, complete: OrdinaryFit, e: Array, most: int
) -> tuple[Array, Array]:
    """The best functions of time, one for each column that holds X, and the bias of each.

    A censored row has no pull on the complete-case coefficient, and an exact one has its
    distance from what Z predicts. The best function is the mean pull of the rows still followed.
    That mean includes a row's own pull, which is related to its residual `e` through X.
    """
    design, sets, exact = complete.design, partial.sets, complete.design.complete
    weights, z = sets.weights * exact, np.vstack([np.ones(len(e)), partial.covariates]).T
    columns = design.exog.T[design.varying.positions[:most]]
    if not complete.outcome.linear_in_columns:
        columns = _standardised(design.x[0].recorded[None], sets.weights)
    pulls = exact * (columns.T - z @ least_squares(z, columns.T, weights)).T
    # Only the part of e that X and Z explain causes bias; the rest would add noise.
    both = np.vstack([z.T, columns, exact]).T
    explained = both @ least_squares(both, e, sets.weights)
    means, followed = partial.mean(pulls), sets.at_risk(sets.weights)
    covariances = partial.mean(explained * pulls) - partial.mean(explained) * means
    # This puts every censored X equally far past its bound, which is right for a heavy tail
    # and too far for a bounded one, where the bias is near zero. Half lies between them.
    return means * followed / (followed + _FEW), -covariances / (followed + _FEW) / 2


def _statistics(
    partial: PartialLikelihood, complete: OrdinaryFit, residual: Array, index: Array, budget: int
) -> tuple[Array, int]:
    """Each row's share of up to `budget` statistics, in order of their usefulness.

    Also how many of the first ask just whether, and when, the outcome predicts censoring.
    """
    sets, z = partial.sets, partial.covariates
    e = np.clip(_standardised(residual[None], sets.weights), -4, 4)
    sizes = np.bincount(np.asarray(sets.strata), sets.weights)[sets.step_strata]
    growing = -np.log(np.maximum(sets.at_risk(sets.weights) / sizes, 0.03)) - 1
    best, bias = _expected_pulls(partial, complete, e[0], min(budget - 1, _MOST_COLUMNS))
    times = np.vstack([np.ones(len(sets)), growing, best])
    # With many covariates, two indices stand for them wherever they are not needed one by one.
    main = z if len(z) <= 2 else _standardised(np.array([partial.index, index]), sets.weights)
    # Each is some functions of the row, and the number of the function of time that they meet.
    wanted = [(e, 0), *((e, time) for time in range(2, len(times))), (e, 1)]
    wanted.append((e * (z if len(z) < budget - 4 else main), 0))
    y = complete.outcome.observed(complete.design.y)[0]
    if ((y != 0) & (y != 1)).any():
        square = np.minimum(e * e, 6)
        wanted += [(square, 1), (square, 0)]
    rows = np.vstack([functions for functions, _ in wanted])[:budget]
    which = np.concatenate([np.full(len(functions), time) for functions, time in wanted])[:budget]
    centres = partial.mean(rows) * times[which]
    scores = rows * partial.integral(times)[which] - partial.integral(centres)
    scores[1 : 1 + len(best)] -= sets.at_event(bias) * sets.weights
    if len(z):
        # Remove what fitting the Cox model has already used up.
        exposure = partial.weighted_risk * sets.exposure(times * partial.jumps)
        overlap = (rows * exposure[which]) @ z.T - (centres * sets.deaths) @ partial.centres.T
        scores -= overlap @ np.linalg.pinv(-partial.hessian, 1e-9, True) @ partial.scores().T
    return scores.T, len(times)


def _standardised(values: Array, weights: Array) -> Array:
    centred = values - (values @ weights / weights.sum())[:, None]
    spread = np.sqrt(centred**2 @ weights / weights.sum())[:, None]
    return centred / np.where(spread > 1e-12 * np.abs(values).max(), spread, np.inf)
