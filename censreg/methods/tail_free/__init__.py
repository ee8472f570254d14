"""Tail-free calibration: conditional means, with a free level and scale for every unseen tail.

Only the law inside closed brackets can move a slope. A wrong tail is absorbed by its own
coefficients, which are estimated and then set aside.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from censreg.design.design import Design
from censreg.errors import ConvergenceError, DataError
from censreg.laws.rough import spread_shares
from censreg.methods.base import Model
from censreg.methods.censoring_test import FollowUps
from censreg.methods.changes import with_changes
from censreg.methods.form_test import MEAN_IS_RIGHT, check_form
from censreg.methods.options import Options
from censreg.methods.tail_free.columns import find_tails
from censreg.methods.tail_free.fit import Means, Solution, solve
from censreg.numerics.leverage import Leverage
from censreg.outcomes.base import Outcome
from censreg.outcomes.capabilities import Need
from censreg.results.estimate import Estimate, Inference
from censreg.typing import Array


@dataclass(frozen=True, kw_only=True)
class TailFreeOptions(Options):
    """Options of ``method="tail_free"``.

    Parameters
    ----------
    x_formula : str, optional
        The covariates of the law of X; by default, the terms that hold no X.
    c_formula : str, optional
        The covariates on which censoring may depend; by default, the terms that hold no X.
    """

    x_formula: str | None = None
    c_formula: str | None = None


class TailFree(Model):
    """Replace each column by its mean given all the bounds, and free every unseen tail."""

    name = "tail_free"
    needs = frozenset({Need.ROWS_STAND_ALONE, Need.SINGLE_INDEX})
    Options = TailFreeOptions
    options: TailFreeOptions
    several = True
    assumption = "bounds set independently of X and the outcome; a smooth law in closed brackets"

    def fitted_values(self) -> list[Array]:
        design, found = self.design, []
        for x in design.x:
            with np.errstate(invalid="ignore"):
                across = x.lower + spread_shares(design, x) * (x.upper - x.lower)
            found.append(np.where(x.open_below | x.right, np.nan, across))
        return found

    def check_data(self) -> None:
        find_tails(self.design)

    def estimate(self, design: Design, inference: Inference | None) -> Estimate:
        estimate = tail_free(self.outcome, design, inference)
        if inference is not None:
            FollowUps(self.outcome, design, inference.sampling).report(estimate)
        return estimate


def tail_free(
    outcome: Outcome, design: Design, inference: Inference | None, changes: bool = True
) -> Estimate:
    """The estimate. With `changes`, subjects that are left out still add theirs."""
    means = Means(design, find_tails(design))
    counts = means.opened.sum(axis=1)
    closed = counts == 0
    # A row that is open in each of several covariates may be of another kind, such as the
    # unexposed, and a subject with no closed value has a free level. Neither tells of a slope.
    usable = ~((counts == len(design.x)) & (len(design.x) > 1 or outcome.models_groups))
    # A nonlinear mean has no columns to free.
    usable = usable if outcome.linear_in_columns else closed
    try:
        found = solve(outcome, means, usable)
    except (ConvergenceError, DataError):
        if (usable == closed).all() or closed.sum() <= design.exog.shape[1]:
            raise
        found = solve(outcome, means, closed)
    estimate, used = _estimate(found, means), found.plug_in.weights != 0
    inside = " Within closed brackets, X must be smooth." * bool((closed & ~design.complete).any())
    estimate.notes.append(
        "Censored values are replaced by their means under a flexible law, and each open end has "
        f"a level and scale of its own, so nothing rests on a tail. This assumes {MEAN_IS_RIGHT}, "
        "and that the bounds were set independently of X and the outcome, given the other "
        f"covariates.{inside}"
    )
    if not used.all():
        estimate.notes.append(
            "The rows left out have open ends that could take any level, and so tell of no slope."
        )
    if inference is not None:
        check_form(estimate, found.plug_in, ~means.opened, inference.sampling, found.linear)
    return with_changes(estimate, outcome, design, ~used, inference) if changes else estimate


def _estimate(found: Solution, means: Means) -> Estimate:
    """The model's own coefficients, with the fitted law counted in their error."""
    design, fit = means.design, found.plug_in
    p, k, used = design.exog.shape[1], len(fit.coefficients), fit.weights != 0
    effects = [np.where(used, effect, 0) for effect in means.effects(found.params)]
    first_stage, prior = means.law.carried(effects, found.linear.loads[:, :p])
    influence = found.influence[:, :p] + first_stage
    offset = fit.design.exog[:, p:] @ found.params[p:k] + design.offset
    filled = replace(means.filled, weights=fit.weights, extras=design.extras | {"offset": offset})
    return Estimate(
        "tail_free",
        found.params[:p],
        design.scaling,
        influence,
        len(fit.rows),
        found.params[k:],
        leverage=Leverage(found.linear.rows, found.influence[:, :k], design.weights * used),
        corrected=True,
        with_shapes=(None, np.hstack([influence, found.influence[:, k:]])),
        widening=prior + found.prior[:p, :p],
        facts={
            "Law of X": "flexible, with each open end free",
            "Law of X given": design.covariates["x"].listed,
        },
        details={"filled_design": filled},
    )
