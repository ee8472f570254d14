"""Finding the maximum of the joint likelihood."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from censreg.design.design import Design
from censreg.errors import CensregError, ConvergenceError
from censreg.laws import Law
from censreg.laws.fitted import (
    FittedLaw,
    explain_law,
    fit_law,
    require_information,
    sort_key,
)
from censreg.laws.terms import LawTerms
from censreg.likelihood.univariate import UnivariateIntegrator
from censreg.numerics.factors import Warp
from censreg.numerics.kept_nodes import keeping_nodes
from censreg.numerics.louis import Evaluation, Likelihood
from censreg.numerics.newton import (
    Maximum,
    NoMaximumError,
    Search,
    Surface,
    inverse_information,
    maximize,
)
from censreg.numerics.quadrature import CAREFUL
from censreg.numerics.sandwich import group_means
from censreg.numerics.scaling import independent_columns
from censreg.numerics.subsample import MANY_ROWS, maximize_many, standing_for_all
from censreg.outcomes.base import OrdinaryFit, Outcome
from censreg.typing import Array

#: Exact rows per coefficient, below which complete cases are too unsteady to rest on.
ENOUGH_PER_COEFFICIENT = 5
#: The share by which the information may still be moving, where a law's integrals are no finer.
_FOR_SHORT_RULES = 1e-2
#: The steps after which a search on such integrals is given up. It goes on with finer ones, until
#: its step is this many standard errors: little but a prior holds a tail, so even they are noisy.
_SHORT_SEARCH, _WITHIN_NOISE = 15, 0.1


@dataclass
class JointFit:
    """The maximum, with each row's influence on every parameter."""

    params: Array
    value: float
    n_outcome: int
    #: The inverse information; None after two stages, for which it is too small.
    covariance: Array | None
    influence: Array
    iterations: int
    #: The number of parameters, less what a prior takes from them.
    size: float
    #: The part of `covariance` that is owed to a prior, and that `influence` lacks.
    prior_covariance: Array

    @classmethod
    def at(
        cls, found: Maximum[Evaluation], likelihood: Likelihood, n_outcome: int, steps: int = 0
    ) -> JointFit:
        """Summarise the maximum of a likelihood."""
        covariance = inverse_information(found.surface.hessian)
        value, size = likelihood.unpenalised(found.params, found.value, covariance)
        influence, prior = found.surface.scores(covariance), likelihood.owed_to_prior(covariance)
        return cls(
            found.params,
            value,
            n_outcome,
            covariance,
            influence,
            steps + found.iterations,
            size,
            prior,
        )


@dataclass
class _Part:
    """An evaluation seen as a function of its first parameters only."""

    value: float
    gradient: Array
    hessian: Array
    whole: Evaluation


def first_parameters(likelihood: Likelihood, rest: Array) -> Callable[..., _Part]:
    """A likelihood as a function of its first parameters, with the `rest` held fixed."""
    k = likelihood.size - len(rest)

    def restricted(params: Array, as_complete: bool = False) -> _Part:
        whole = likelihood(np.concatenate([params, rest]), as_complete)
        return _Part(whole.value, whole.gradient[:k], whole.hessian[:k, :k], whole)

    return restricted


def complete_case_fit(
    outcome: Outcome, design: Design, search: Search | None = None
) -> OrdinaryFit:
    """The ordinary fit to the rows that are exact in every covariate."""
    name = "rows" if design.complete.all() else "exact rows"
    return outcome.fit(design, design.weights * design.complete, rows_name=name, search=search)


def usable_complete_cases(outcome: Outcome, design: Design) -> OrdinaryFit | None:
    """The complete-case fit, if there is a steady one."""
    if (
        outcome.complete_cases_valid
        and design.complete.sum() >= ENOUGH_PER_COEFFICIENT * outcome.layout(design).n_coefficients
    ):
        with suppress(CensregError):
            return complete_case_fit(outcome, design)
    return None


def closed_rows_suffice(outcome: Outcome, design: Design) -> bool:
    """Whether the rows with no open end can determine every coefficient by themselves."""
    exog, p = design.exog[design.closed], design.exog.shape[1]
    if not outcome.complete_cases_valid or len(exog) < ENOUGH_PER_COEFFICIENT * p:
        return False
    if outcome.linear_in_columns:
        return bool(independent_columns(exog).all())
    return all(len(np.unique(x.recorded[design.closed])) >= p for x in design.x)


def fit_joint(
    outcome: Outcome,
    design: Design,
    law: Law,
    complete: OrdinaryFit | None = None,
    em: bool = False,
    start: Array | None = None,
    tolerance: float = 1e-6,
    most_steps: int = Search.most_steps,
    warp: Warp | None = None,
) -> JointFit:
    """Maximise over the outcome's and the law's parameters together.

    `warp` moves the values that the outcome sees.
    """
    require_information(design.x[0])
    joint = UnivariateIntegrator(outcome, design, law, warp=warp)
    if law.accuracy is not None:
        tolerance = max(tolerance, _FOR_SHORT_RULES)
    if start is None and len(design) > MANY_ROWS and not em:
        # A subsample may have no maximum, and then only all rows will do.
        with suppress(CensregError):
            return JointFit.at(_by_subsample(outcome, design, law, joint), joint, joint.n_outcome)
    start, steps = joint_start(outcome, design, law, joint, complete) if start is None else start, 0
    if em:
        start, steps = _em(joint, start)
    if law.accuracy is not None:
        try:
            found = maximize(
                _searched(joint), start, tolerance, min(_SHORT_SEARCH, most_steps), joint.penalty
            )
            return JointFit.at(found, joint, joint.n_outcome, steps)
        except NoMaximumError as error:
            # In a very long tail, a law's short rule is too noisy for the search to settle.
            joint = UnivariateIntegrator(outcome, design, law, CAREFUL, warp)
            start, tolerance = start if error.reached is None else error.reached, _WITHIN_NOISE
    try:
        found = maximize(
            joint, start, tolerance, most_steps, joint.penalty, law.accuracy is not None
        )
    except NoMaximumError as error:
        raise _explain(error, outcome, design, law) from None
    return JointFit.at(found, joint, joint.n_outcome, steps)


def fit_two_stage(
    outcome: Outcome,
    design: Design,
    law: Law,
    complete: OrdinaryFit | None,
    em: bool = False,
    warp: Warp | None = None,
    first: FittedLaw | None = None,
) -> JointFit:
    """Fit the law to the bounds alone, then the outcome's parameters with it held fixed.

    `first` is a law fitted in some other way, and `warp` moves the values that the outcome sees.
    """
    first = first or fit_law(law, design.x[0], design.covariates["x"], design.law_weights)
    joint = UnivariateIntegrator(outcome, design, law, warp=warp)
    k = joint.n_outcome

    restricted = first_parameters(_searched(joint), first.vector)
    start, steps = _outcome_start(outcome, design, law, first.vector, joint, complete), 0
    if em:
        start, steps = _em(restricted, start)
    try:
        found: Maximum[_Part] = maximize(restricted, start)
    except NoMaximumError as error:
        raise _explain(error, outcome, design, law) from None
    whole, bread = found.surface.whole, inverse_information(found.surface.hessian)
    own = whole.scores(np.eye(joint.size, k) @ bread)
    carried = whole.hessian[k:, :k] @ bread
    own += first.influence @ carried
    params = np.concatenate([found.params, first.vector])
    influence = np.hstack([own, first.influence])
    from_law = first.covariance @ np.hstack([carried, np.eye(len(carried))])
    prior = from_law.T @ joint.penalty[k:, k:] @ from_law
    value = found.value + params @ joint.penalty @ params / 2
    steps += found.iterations
    return JointFit(params, value, k, None, influence, steps, k + first.effective_size, prior)


def _explain(error: NoMaximumError, outcome: Outcome, design: Design, law: Law) -> ConvergenceError:
    k = outcome.size(design)
    if error.culprit is not None and error.culprit >= k:
        return explain_law(error, error.culprit - k, law, design.x[0], design.covariates["x"])
    return outcome.explain(error, design, "by likelihood")


def _em(evaluate: Callable[[Array, bool], Surface], params: Array) -> tuple[Array, int]:
    """EM, with one Newton step for each M step (Lange, 1995), until it slows to a crawl."""
    here, steps = evaluate(params, True), 0
    with suppress(ConvergenceError):
        while steps < 500:
            step = inverse_information(here.hessian) @ here.gradient
            while not (there := evaluate(params + step, True)).value >= here.value - 1e-6:
                step /= 2
            params, gain, here, steps = params + step, there.value - here.value, there, steps + 1
            if gain < 1e-4:
                break
    return params, steps


def _by_subsample(
    outcome: Outcome, design: Design, law: Law, joint: UnivariateIntegrator
) -> Maximum[Evaluation]:
    z = design.covariates["x"].matrix
    if design.per_subject or outcome.models_groups:
        assert design.groups is not None
        # A subject's rows are drawn together.
        weights = np.bincount(design.groups, design.law_weights)
        own = group_means(z, design.groups)
        subjects, drawn = standing_for_all(np.arange(len(weights)), weights, own)
        counts = np.bincount(subjects, drawn / weights[subjects], len(weights))[design.groups]
    else:
        observed = np.nan_to_num(outcome.observed(design.y)[0])
        key = sort_key(design.x[0], z) + 1e-9 * np.tanh(observed)
        rows, drawn = standing_for_all(key, design.weights, z)
        counts = np.bincount(rows, drawn / design.weights[rows], len(design))
    small = design.reweighted(counts)
    part = UnivariateIntegrator(outcome, small, law)
    start = joint_start(outcome, small, law, part, usable_complete_cases(outcome, small))
    return maximize_many(joint, _searched(part), start, _searched(joint))


def _searched(joint: UnivariateIntegrator) -> Likelihood:
    """A joint likelihood that is smooth enough to search, even on a flexible law's short rule."""
    return joint if joint.terms.law.accuracy is None else keeping_nodes(joint)


def joint_start(
    outcome: Outcome,
    design: Design,
    law: Law,
    joint: UnivariateIntegrator,
    complete: OrdinaryFit | None,
) -> Array:
    """Rough values of the outcome's parameters, then of the law's."""
    x, covariates = design.x[0], design.covariates["x"]
    try:
        law_start = fit_law(law, x, covariates, design.law_weights, tolerance=3.0).vector
    except ConvergenceError:
        # The outcome may settle what the bounds alone leave open.
        law_start = law.start(law.typical(x), covariates.matrix, design.law_weights)
    return np.concatenate(
        [_outcome_start(outcome, design, law, law_start, joint, complete), law_start]
    )


def _outcome_start(
    outcome: Outcome,
    design: Design,
    law: Law,
    law_params: Array,
    joint: UnivariateIntegrator,
    complete: OrdinaryFit | None,
) -> Array:
    """The complete-case fit if it is well determined, or else the likeliest of a few guesses."""
    if complete is not None and len(complete.rows) >= max(len(design) / 3, 30 * joint.n_outcome):
        return complete.params
    terms = LawTerms(law, design.x[0], design.covariates["x"].matrix)
    typical = terms.natural_moments(law_params)[0]
    guesses = [] if complete is None else [complete.params]
    filled = terms.nodes(np.arange(len(design)), typical).x[0]
    # This raises the error that names a term which is undefined inside the bounds.
    design.varying.at(joint.censored, [filled[joint.censored][None]])
    try:
        guesses.append(outcome.fit(design.filled([filled])).params)
    except CensregError:
        if not guesses:
            raise
    if len(guesses) == 1:
        return guesses[0]
    return max(guesses, key=lambda guess: _value(joint, np.concatenate([guess, law_params])))


def _value(joint: UnivariateIntegrator, params: Array) -> float:
    try:
        return float(np.fmax(joint.by_row(params).sum(), -np.inf))
    except ConvergenceError:
        return -np.inf
