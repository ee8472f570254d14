"""The outcome's fit to conditional means, with the tails' own columns beside the model's."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from censreg.design.design import Design
from censreg.errors import ConvergenceError
from censreg.laws.calibration import Calibration
from censreg.methods.tail_free.columns import Tail, departures, free_columns
from censreg.numerics.newton import NoMaximumError, inverse_information, maximize
from censreg.numerics.scaling import require_full_rank
from censreg.outcomes.averaged import averaged_likelihood
from censreg.outcomes.base import OrdinaryFit, Outcome
from censreg.outcomes.least_squares import LeastSquares
from censreg.typing import Array

#: The share by which the variance within an unseen tail may be wrong, as a standard deviation.
_TAIL_VARIANCE_SD = 0.7
#: The factors by which the prior variance of the tails' departures may be raised.
_WIDER = 3.0 ** np.arange(5)
#: Standard errors by which a tail's outcomes must vary more than the law says, for that to count.
_PLAIN = 2.5


class Means:
    """A design's columns at the nodes of its law, and the design filled with their means."""

    def __init__(self, design: Design, tails: list[Tail]) -> None:
        self.law, self.design, self.tails = Calibration(design), design, tails
        self.filled, self.nodes = design.varying.averaged(design, self.law.values)
        #: Which covariates have an open end in each row.
        self.opened = np.zeros((len(design), len(design.x)), bool)
        for tail in tails:
            self.opened[:, tail.number] |= tail.rows

    def effects(self, coefficients: Array) -> list[Array]:
        """For each covariate, the part of the predictor that holds it, at the nodes."""
        p, varying = self.design.exog.shape[1], self.design.varying
        return varying.effects(coefficients[:p], self.nodes, len(self.design.x))

    def variances(self, coefficients: Array, open_only: bool = False) -> Array:
        """The variance of each row's predictor about its mean."""
        return self.law.variances(self.effects(coefficients), self.opened | (not open_only))


@dataclass
class Solution:
    """Its parameters are the model's coefficients, then the tails', then the outcome's shapes."""

    #: The ordinary fit to the means, and the final one as least squares.
    plug_in: OrdinaryFit
    linear: LeastSquares
    params: Array
    influence: Array
    #: The covariance that is owed to what the data cannot settle about the tails.
    prior: Array


def solve(outcome: Outcome, means: Means, usable: Array) -> Solution:
    """Fit the usable rows."""
    design = replace(means.filled, weights=means.filled.weights * usable)
    if not (means.opened[usable].any() and outcome.linear_in_columns):
        fit = outcome.fit(design, rows_name="rows with no open end" if means.tails else "rows")
    else:
        fit = _with_free_tails(outcome, design, means)
    if not outcome.linear_in_columns:
        return _as_fitted(fit)
    normal = outcome.linear and outcome.quadratic and not outcome.models_groups
    excess = _excess_variances(fit, means) if normal else np.zeros(len(means.tails))
    if not outcome.models_groups:
        weights = fit.weights * _precisions(fit, means, excess)
        fit = outcome.fit(fit.design, weights, fit.params, tolerance=1e-6)
    # A matched set has no baseline hazard to average over, and its X varies little within brackets.
    straight = outcome.linear or outcome.linked_rows(design) is not None
    found = _as_fitted(fit) if straight else _averaged(fit, means)
    if normal:
        # The weights have shrunk each row's variance to an exact row's, and lost their sum.
        lost = np.log(fit.weights.sum() / design.weights[fit.rows].sum()) / 2
        found.params[-1] = outcome.classical(fit)[1][0] + lost
    used = replace(design, weights=design.weights * (fit.weights != 0))
    effects = means.effects(found.params)
    _depart(found, departures(used, means.tails, means.law, effects, excess))
    return found


def _with_free_tails(outcome: Outcome, design: Design, means: Means) -> OrdinaryFit:
    usable, signs = design.weights != 0, None
    # A level that is seen only in the tails would take its coefficient from them.
    somewhere = design.exog[~means.opened.all(axis=1)]
    require_full_rank(somewhere, design.scaling.names, "Outside the open ends", "Remove it.")
    if not outcome.linear:
        signs = outcome.fit(design, tolerance=0.1).least_squares.residuals > 0
    tails = [replace(tail, rows=tail.rows & usable) for tail in means.tails]
    free, used = free_columns(design, tails, signs)
    wider = design.widened(free, ["the level of an open end"] * free.shape[1])
    return outcome.fit(wider, design.weights * used, tolerance=1e-3)


def _as_fitted(fit: OrdinaryFit) -> Solution:
    influence, size = fit.evaluation.scores(fit.bread), len(fit.params)
    return Solution(fit, fit.least_squares, fit.params.copy(), influence, np.zeros((size, size)))


def _excess_variances(fit: OrdinaryFit, means: Means) -> Array:
    """How much more the outcome plainly varies in each tail than the law explains.

    That is the one sign of a tail that is far longer than the law's.
    """
    design, shares = fit.design, fit.weights / fit.weights.sum()
    fitted = design.exog @ fit.coefficients + design.offset
    squares = (fit.outcome.observed(design.y)[0] - fitted) ** 2 - means.variances(fit.params)
    flags = np.array([np.ones(len(design)), *(tail.rows for tail in means.tails)])
    projection = np.linalg.pinv((flags * shares) @ flags.T, 1e-9, True) @ (flags * shares)
    excess = projection @ squares
    noise = np.square(projection * (squares - excess @ flags)) @ (1 / np.maximum(fit.weights, 1))
    return np.where(excess > _PLAIN * np.sqrt(noise), excess, 0)[1:]


def _precisions(fit: OrdinaryFit, means: Means, excess: Array) -> Array:
    """How much each row is worth beside an exact one, as its X is only a mean."""
    variances, ones = means.variances(fit.params), np.ones((len(fit.design), 1))
    variances += sum(more * tail.rows for more, tail in zip(excess, means.tails))
    information = np.square(fit.least_squares.whiten(ones)).sum() / fit.weights.sum()
    if fit.outcome.linear:
        # The residual variance holds the error of the means too.
        typical = np.average(variances, weights=fit.weights * ~means.opened.any(axis=1) + 1e-12)
        information /= max(1 - information * typical, 0.2)
    return 1 / (1 + information * variances)


def _averaged(fit: OrdinaryFit, means: Means) -> Solution:
    """Allow for the spread of X about its mean, which flattens any curve but a straight line."""
    p, rows, k = means.filled.exog.shape[1], fit.rows, len(fit.params)
    outcome, design = fit.outcome.parametric(replace(fit.design, weights=fit.weights).take(rows))
    shapes = fit.shapes if outcome is fit.outcome else np.ones(len(outcome.shape_names))
    params = np.append(fit.coefficients, shapes)
    # The spread of the predictor depends on the coefficients, so the two are settled in turn.
    for _ in range(30):
        variances, before = means.variances(params)[rows], params
        try:
            found = maximize(averaged_likelihood(outcome, design, variances), params, 1e-2)
        except NoMaximumError as error:
            raise outcome.explain(error, design, "to the conditional means") from None
        params, bread = found.params, inverse_information(found.surface.hessian)
        if (np.abs(params - before) < 0.05 * np.sqrt(np.diag(bread)))[:p].all():
            break
    else:
        raise ConvergenceError(
            "The brackets are too wide for so strong an effect: the outcome's curve cannot be told "
            "from the spread of X within them.",
            "Use censreg.bounds.",
            ["mle"],
        )
    here = averaged_likelihood(outcome, design, variances)(params)

    def shift(part: Array) -> Array:
        """How far the parameters move as that part of the variances doubles."""
        moved = averaged_likelihood(outcome, design, variances + 0.01 * part)(params)
        return (bread @ (moved.gradient - here.gradient))[:k] / 0.01

    influence, residuals = np.zeros((len(fit.design), k)), np.zeros(len(fit.design))
    influence[rows], residuals[rows] = here.scores(bread[:, :k]), here.first_features()
    # Larger coefficients spread the predictor, and so call for larger ones still.
    feedback = shift(variances)
    growth = means.design.varying.variance_growth(params[:p], means.nodes, fit.weights)
    influence += np.outer(influence[:, :p] @ growth, feedback) / max(1 - growth @ feedback[:p], 0.2)
    doubt = _TAIL_VARIANCE_SD * shift(means.variances(params, open_only=True)[rows])
    linear = replace(fit.least_squares, residuals=residuals)
    return Solution(fit, linear, params[:k], influence, np.outer(doubt, doubt))


def _depart(found: Solution, columns: Array) -> None:
    """Take one Newton step in further columns, whose coefficients have normal priors."""
    if not columns.size:
        return
    scores, information, bias = found.linear.beside(columns)
    # The model's variance need not be the data's.
    weights = found.plug_in.weights
    squares = np.square(scores[weights != 0]).sum(axis=1) @ (1 / weights[weights != 0])
    dispersion = squares / np.trace(information) if np.trace(information) > 1e-9 else 1.0
    values, vectors = np.linalg.eigh(information / dispersion)
    values, totals = np.maximum(values, 1e-9), scores.sum(axis=0) @ vectors / dispersion
    # Data that show larger departures than the prior expects get a wider one.
    spreads = 1 + _WIDER[:, None] * values
    variance = _WIDER[
        np.argmin((np.log(spreads) + totals**2 / values / spreads).sum(axis=1) + np.log(_WIDER))
    ]
    pull, own = (vectors / (values + 1 / variance)) @ (bias @ vectors).T, slice(len(bias))
    found.params[own] -= scores.sum(axis=0) @ pull / dispersion
    found.influence[:, own] -= scores @ pull / dispersion
    found.prior[own, own] += pull.T @ pull / variance
