"""The augmented complete case: censored rows augment the complete-case fit, with no law for X.

Each way of testing that censoring is unrelated to the outcome gives a statistic with mean zero.
These are correlated with the complete-case error, since a chance excess of high outcomes among
censored rows is a shortfall among exact ones.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from censreg.design.design import Design
from censreg.errors import OptionError
from censreg.laws.clock import Clock
from censreg.methods.base import Model
from censreg.methods.censoring_test import FollowUps
from censreg.methods.changes import with_changes
from censreg.methods.complete_case import require_exact_rows, robust_complete_cases
from censreg.methods.control_variates import add_controls, affordable, effective_count
from censreg.methods.form_test import MEAN_IS_RIGHT
from censreg.methods.martingales import Martingales, standardised
from censreg.methods.options import Options
from censreg.numerics.partial_likelihood import PartialLikelihood
from censreg.outcomes.base import Outcome, least_squares
from censreg.results.estimate import Estimate, Inference
from censreg.typing import Array

#: Exact rows, and censored rows, that each statistic needs to repay the cost of its slope.
_ROWS_PER_STATISTIC = 25
#: The first two gain the most, and repay it from this many.
_FEWEST_ROWS = 20
#: Columns that hold X and get a function of time of their own.
_MOST_COLUMNS = 6
#: A mean over this many rows counts half, since the last few rows carry most of the bias.
_FEW = 3
#: Ties between X and the censoring time may move an estimate by this share of a standard error.
_MOST_FROM_TIES = 0.25


@dataclass(frozen=True, kw_only=True)
class AugmentedOptions(Options):
    """Options of ``method="augmented"``.

    Parameters
    ----------
    c_formula : str, optional
        The covariates on which censoring may depend; by default, the terms that hold no X.
    """

    c_formula: str | None = None


class Augmented(Model):
    """Complete cases, less their regression on martingale statistics of the censoring.

    In a mixed model, the censored subjects' changes between visits count too.
    """

    name = "augmented"
    Options = AugmentedOptions
    options: AugmentedOptions
    assumption = "censoring independent of X and the outcome, given the other covariates"

    def check_data(self) -> None:
        require_exact_rows(self.design, self.name)
        Clock.of(self.design.x[0], f"method={self.name!r}")
        require_free_of_outcome(self.design, self.name)

    def estimate(self, design: Design, inference: Inference | None) -> Estimate:
        follow = FollowUps(self.outcome, design, (inference or Inference.of(design)).sampling)
        estimate = replace(augment(follow, inference), method=self.name)
        if inference is not None:
            follow.report(estimate)
        return estimate


def require_free_of_outcome(design: Design, method: str) -> None:
    """Refuse a `c_formula` that names the outcome."""
    if design.covariates["c"].holds_outcome:
        raise OptionError(
            f"method={method!r} rests on censoring being unrelated to the outcome, so c_formula "
            "must not name it.",
            "Leave it out.",
            ["ipw", "aipw"],
        )


def augment(follow: FollowUps, inference: Inference | None) -> Estimate:
    """Complete cases, with whatever the censored rows can add."""
    outcome, design = follow.outcome, follow.design
    base = robust_complete_cases(outcome, design, inference)
    estimate = with_changes(base, outcome, design, ~design.complete, inference)
    found = _augmented(estimate, follow)
    if isinstance(found, Estimate):
        estimate = found
        said = (
            "Censored rows sharpen the complete-case fit, as censoring is random and on one side."
        )
    else:
        said = f"The complete-case fit is not augmented, because {found}."
    if estimate is base:
        unrelated = "unrelated to the outcome, given X and the other covariates"
    else:
        estimate.method = "augmented"
        unrelated = "independent of X and the outcome, given the other covariates"
    estimate.notes.insert(
        0,
        f"{said} This assumes no law for X. It assumes {MEAN_IS_RIGHT}, and that censoring is "
        f"{unrelated}.",
    )
    return estimate


def _augmented(estimate: Estimate, follow: FollowUps) -> Estimate | str:
    """The estimate less its regression on the statistics, or why that cannot be had."""
    design, sampling, weights = follow.design, follow.sampling, follow.weights
    if len(design.x) > 1 or design.x[0].side is None:
        return "censoring is not in one covariate, on one side"
    if not any(side.informative.any() for side in follow.all_sides):
        return "censoring is at a fixed limit, beyond which rows say nothing more without a law"
    if follow.outcome.linked_rows(design) is not None:
        return "a row's pull on the fit depends on the rest of its matched set"
    scarce = min(weights @ follow.all_sides[0].informative, weights @ design.complete)
    if scarce < _FEWEST_ROWS or follow.residuals is None:
        return "too few rows are exact, or censored at random"
    budget = min(max(int(scarce / _ROWS_PER_STATISTIC), 2), affordable(sampling))
    if budget < 2:
        return "there are too few groups"
    if (model := follow.martingales(follow.sides[0])) is None:
        return "the covariates fix the censoring time"
    assert estimate.influence is not None
    readings = _statistics(model, follow.outcome, design, *follow.residuals, budget)
    shift, influence, slopes = add_controls(
        design, sampling, estimate.influence, np.mean(readings, axis=0)
    )
    doubt = (readings[-1] - readings[0]).sum(axis=0) @ slopes / 2
    if (doubt**2 > _MOST_FROM_TIES**2 * np.diag(sampling.covariance(influence))).any():
        return "X often ties with the censoring time, and the data do not say which came first"
    return replace(
        estimate,
        params=estimate.params + shift,
        influence=influence,
        nobs=len(design),
        widening=np.outer(doubt, doubt),
        model_covariance=None,
        with_shapes=None,
        llf=None,
    )


def _expected_scores(
    partial: PartialLikelihood, outcome: Outcome, design: Design, e: Array, most: int
) -> tuple[Array, Array]:
    """The best functions of time, one for each column that holds X, and the bias of each.

    A censored row has no pull on the complete-case coefficient, and an exact one has its
    distance from what Z predicts. The best function is the mean pull of the rows still followed.
    That mean includes a row's own score, which is related to its residual `e` through X.
    """
    sets, exact = partial.sets, design.complete
    weights, z = sets.weights * exact, np.vstack([np.ones(len(e)), partial.covariates]).T
    columns = np.nan_to_num(design.exog.T[design.varying.positions[:most]], posinf=0, neginf=0)
    if not outcome.linear_in_columns:
        columns = standardised(design.x[0].recorded[None], sets.weights)
    scores = exact * (columns.T - z @ least_squares(z, columns.T, weights)).T
    # Only the part of e that X and Z explain causes bias; the rest would add noise.
    both = np.vstack([z.T, columns, exact]).T
    explained = both @ least_squares(both, e, sets.weights)
    means, followed = partial.mean(scores), sets.at_risk(sets.weights)
    covariances = partial.mean(explained * scores) - partial.mean(explained) * means
    # This puts every censored X equally far past its bound, which is right for a heavy tail
    # and too far for a bounded one, where the bias is near zero. Half lies between them.
    return means * followed / (followed + _FEW), -covariances / (followed + _FEW) / 2


def _statistics(
    model: Martingales, outcome: Outcome, design: Design, e: Array, index: Array, budget: int
) -> list[Array]:
    """Each row's share of up to `budget` statistics, in order of their usefulness."""
    partial = model.readings[0]
    sets, z = partial.sets, partial.covariates
    best, bias = _expected_scores(partial, outcome, design, e, min(budget - 1, _MOST_COLUMNS))
    times = np.vstack([np.ones(len(sets)), model.depletion, best])
    # A rare level's statistic would be fitted to the very rows whose error it is to predict.
    z = z[effective_count(z.T, sets.weights) >= _ROWS_PER_STATISTIC]
    # With many covariates, two indices stand for them wherever they are not needed one by one.
    if len(z) > max(2, budget - 5):
        z = standardised(np.array([partial.index, index]), sets.weights)
    # Each is some functions of the row, and the number of the function of time that they meet.
    e = e[None]
    wanted = [(e, 0), *((e, time) for time in range(2, len(times))), (e, 1), (e * z, 0)]
    y = outcome.observed(design.y)[0]
    # A subject's mean residual varies less the more visits it has, which follow-up decides.
    if ((y != 0) & (y != 1)).any() and not design.per_subject:
        square = np.minimum(e * e, 6)
        wanted += [(square, 1), (square, 0)]
    rows = np.vstack([functions for functions, _ in wanted])[:budget]
    which = np.concatenate([np.full(len(functions), time) for functions, time in wanted])[:budget]
    readings = model.scores(rows, times, which)
    for scores in readings:
        scores[:, 1 : 1 + len(best)] -= (sets.at_event(bias) * sets.weights).T
    return readings
