"""Tail-free calibration: conditional means, with a free level and scale for every unseen tail.

Only the law inside closed brackets can move a slope. A wrong tail is absorbed by its own
coefficients, which are estimated and then set aside.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from censreg.errors import ConvergenceError, DataError
from censreg.formula.design import Design
from censreg.imputers.calibration import Calibration
from censreg.likelihood.rough import spread_shares
from censreg.methods.base import Model
from censreg.methods.censoring_test import FollowUps
from censreg.methods.changes import with_changes
from censreg.methods.form_test import MEAN_IS_RIGHT, check_form
from censreg.methods.tail_columns import Tail, find_tails, tail_columns
from censreg.numerics.leverage import Leverage
from censreg.numerics.newton import NoMaximumError, inverse_information, maximize
from censreg.outcomes.averaged import averaged_likelihood
from censreg.outcomes.base import OrdinaryFit, Outcome
from censreg.results.estimate import Estimate, Inference
from censreg.typing import Array

#: The share by which the variance within an unseen tail may be wrong, as a standard deviation.
_TAIL_VARIANCE_SD = 0.7


class TailFree(Model):
    """Replace each column by its mean given all the bounds, and free every unseen tail.

    Options
    -------
    x_formula
        The covariates of the flexible joint law that gives the means.
    c_formula
        The covariates on which censoring may depend, for the test against the outcome.
    """

    name = "tail_free"
    defaults: ClassVar[dict[str, Any]] = {"x_formula": None, "c_formula": None}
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
    tails, means = find_tails(design), _Means(design)
    opened = np.zeros((len(design), len(design.x)), bool)
    for tail in tails:
        opened[:, tail.number] |= tail.rows
    closed = ~opened.any(axis=1)
    # A free mean for each row is the safer treatment, wherever it costs little or is the only one.
    if not outcome.linear_in_columns:
        usable = closed
    else:
        usable = ~opened.all(axis=1) if outcome.models_groups else np.ones(len(design), bool)
    try:
        found = _solve(outcome, means, tails, opened, usable)
    except (ConvergenceError, DataError):
        if (usable == closed).all():
            raise
        found = _solve(outcome, means, tails, opened, closed)
    p, fit = design.exog.shape[1], found.plug_in
    params, rows = found.params[:p], fit.leverage.rows
    whiten = outcome.as_least_squares(fit)[1]
    loads = -whiten(rows) @ inverse_information(-rows.T @ rows)[:, :p]
    first_stage, prior = means.law.carried(means.effects(params), loads)
    own, shapes = np.split(found.influence, [rows.shape[1]], axis=1)
    estimate = Estimate(
        "tail_free",
        params,
        design.scaling,
        own[:, :p] + first_stage,
        len(fit.rows),
        found.params[rows.shape[1] :],
        leverage=Leverage(rows, own, design.weights * (fit.weights != 0)),
        corrected=True,
        widening=prior + np.outer(found.tail_shift[:p], found.tail_shift[:p]),
        facts={"Law of X": "flexible, with each open end free"},
        details={"filled_design": _folded(fit, means.filled, found.params)},
    )
    estimate.facts["Law of X given"] = design.covariates["x"].listed
    estimate.with_shapes = None, np.hstack([own[:, :p] + first_stage, shapes])
    estimate.notes.append(
        "Censored values are replaced by their means under a flexible law, and each open end has "
        f"a level and scale of its own, so nothing rests on a tail. This assumes {MEAN_IS_RIGHT}, "
        "and that the bounds were set independently of X and the outcome, given the other "
        "covariates."
        + " Within closed brackets X must be smooth."
        * bool((closed & ~design.complete).any())
    )
    if inference is not None:
        check_form(estimate, fit, ~opened, inference.sampling)
    return (
        with_changes(estimate, outcome, design, fit.weights == 0, inference)
        if changes
        else estimate
    )


class _Means:
    """The design's columns at the law's nodes, and the design filled with their means."""

    def __init__(self, design: Design) -> None:
        self.law, self.design = Calibration(design), design
        self.filled, self.nodes = design.varying.averaged(design, self.law.values)

    def effects(self, coefficients: Array) -> list[Array]:
        """For each covariate, the part of the predictor that holds it, at the nodes."""
        return self.design.varying.effects(coefficients, self.nodes, len(self.design.x))

    def variances(self, coefficients: Array, among: Array | None = None) -> Array:
        """The variance of each row's predictor about its mean."""
        among = np.ones(self.law.centres.shape, bool) if among is None else among
        return self.law.variances(self.effects(coefficients), among)


@dataclass
class _Solution:
    #: The ordinary fit to the means, with the tails' columns after the model's own.
    plug_in: OrdinaryFit
    #: The coefficients, those of the tails, then the shapes; and each row's influence on them.
    params: Array
    influence: Array
    #: How far the parameters would move if the variance within the tails were wrong.
    tail_shift: Array


def _solve(
    outcome: Outcome, means: _Means, tails: list[Tail], opened: Array, usable: Array
) -> _Solution:
    design, p = means.filled, means.filled.exog.shape[1]
    name = "rows" if usable.all() else "rows with no open end"
    fit = outcome.fit(design, design.weights * usable, rows_name=name, tolerance=1e-2)
    if outcome.linear_in_columns:
        signs = None
        if not outcome.linear:
            eta = design.exog @ fit.coefficients + design.extras.get("offset", 0)
            signs = outcome.score_residuals(design, eta, fit.shapes) > 0
        inside = replace(design, weights=fit.weights)
        present = [replace(tail, rows=tail.rows & usable) for tail in tails]
        free, unused = tail_columns(inside, present, means.law.centres, signs)
        design = design.widened(free, [f"open end {j + 1}" for j in range(free.shape[1])])
        fit = outcome.fit(design, fit.weights * ~unused, rows_name=name, tolerance=1e-2)
    start, weights = fit.params, fit.weights
    if not outcome.models_groups:
        weights = weights * _precisions(
            fit, means.variances(fit.coefficients[:p]), ~opened.any(axis=1)
        )
    fit = outcome.fit(design, weights, start, name, 1e-6)
    if not outcome.linear and outcome.linear_in_columns and outcome.linked_rows(design) is None:
        return _averaged(fit, means, opened)
    params = fit.params.copy()
    if outcome.linear and outcome.quadratic and not outcome.models_groups:
        # The weights have made every row's variance that of an exact one, less these factors.
        used = means.design.weights[fit.rows]
        params[-1] = outcome.classical(fit)[1][0] + np.log(weights.sum() / used.sum()) / 2
    return _Solution(fit, params, fit.evaluation.scores(fit.bread), np.zeros(len(params)))


def _precisions(fit: OrdinaryFit, variances: Array, closed: Array) -> Array:
    """How much each row is worth beside an exact one, as its X is only a mean."""
    ones = np.ones((len(variances), 1))
    information = np.square(fit.outcome.as_least_squares(fit)[1](ones)).sum() / fit.weights.sum()
    if fit.outcome.linear:
        # The residual variance holds the error of the means too.
        typical = np.average(variances, weights=fit.weights * closed + 1e-12)
        information /= max(1 - information * typical, 0.2)
    return 1 / (1 + information * variances)


def _averaged(fit: OrdinaryFit, means: _Means, opened: Array) -> _Solution:
    """Allow for the spread of X about its mean, which flattens any curve but a straight line."""
    p, rows, k = means.filled.exog.shape[1], fit.rows, len(fit.coefficients)
    outcome, design = fit.outcome.parametric(replace(fit.design, weights=fit.weights).take(rows))
    shapes = fit.shapes if outcome is fit.outcome else np.ones(len(outcome.shape_names))
    params = np.append(fit.coefficients, shapes)
    # The spread of the predictor depends on the coefficients, so the two are settled in turn.
    for _ in range(30):
        variances = means.variances(params[:p])[rows]
        try:
            found = maximize(averaged_likelihood(outcome, design, variances), params, 1e-2)
        except NoMaximumError as error:
            raise outcome.explain(error, design, "to the conditional means") from None
        bread, step, params = (
            inverse_information(found.surface.hessian),
            found.params - params,
            found.params,
        )
        if (np.abs(step) < 0.05 * np.sqrt(np.diag(bread)))[:p].all():
            break
    else:
        raise ConvergenceError(
            "The brackets are too wide for so strong an effect: the outcome's curve cannot be told "
            "from the spread of X within them. Use method='mle', or censreg.bounds."
        )
    base = averaged_likelihood(outcome, design, variances)(params).gradient

    def shift(part: Array) -> Array:
        """How far the parameters move as that part of the variances doubles."""
        moved = averaged_likelihood(outcome, design, variances + 0.01 * part)(params).gradient
        return bread @ (moved - base) / 0.01

    influence = np.zeros((len(fit.design), len(params)))
    influence[rows] = found.surface.scores(bread)
    feedback, growth = (
        shift(variances),
        means.design.varying.variance_growth(params[:p], means.nodes, fit.weights),
    )
    influence += np.outer(influence[:, :p] @ growth, feedback) / max(1 - growth @ feedback[:p], 0.2)
    tail_shift = _TAIL_VARIANCE_SD * shift(means.variances(params[:p], opened)[rows])
    kept = k + len(fit.shapes)
    return _Solution(fit, params[:kept], influence[:, :kept], tail_shift[:kept])


def _folded(fit: OrdinaryFit, filled: Design, params: Array) -> Design:
    """The design that was fitted, with the tails' own terms in its offset."""
    p, k = filled.exog.shape[1], len(fit.coefficients)
    offset = fit.design.exog[:, p:] @ params[p:k] + filled.extras.get("offset", 0)
    return replace(filled, weights=fit.weights, extras=filled.extras | {"offset": offset})
