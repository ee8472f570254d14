"""Multiple imputation of a covariate that is censored afresh at each visit.

On its own scale the covariate is linear in Z, plus a random intercept for the subject and a
normal error. Given that intercept and the outcome's random effects, visits are independent.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from censreg.design.design import Design
from censreg.errors import NotApplicableError
from censreg.laws import LogNormal, Normal
from censreg.laws.terms import LawTerms
from censreg.numerics.resampling import Runner
from censreg.outcomes.base import Outcome
from censreg.outcomes.capabilities import SubjectEffects
from censreg.outcomes.mixed import Mixed
from censreg.outcomes.normal import NormalOutcome
from censreg.typing import Array

_BURN_IN, _SPACING = 25, 5


def visit_law(x_model: Any, design: Design) -> Normal | LogNormal:
    """The law's scale, which must be named: there is no flexible law across visits."""
    laws = {"normal": Normal, "lognormal": LogNormal}
    law = laws[x_model]() if isinstance(x_model, str) and x_model in laws else x_model
    if (
        not isinstance(law, Normal | LogNormal)
        or len(design.x) > 1
        or design.x[0].entry is not None
    ):
        raise NotApplicableError(
            "A censored covariate that varies by visit is imputed under a random-intercept model. "
            "Name its scale with x_model='normal' or 'lognormal'. It takes one such covariate, "
            "without delayed entry."
        )
    return law


def impute_visits(
    outcome: Outcome, design: Design, law: Normal | LogNormal, count: int, runner: Runner
) -> tuple[Array, Array]:
    """Sets of draws from one Gibbs chain, and the trace of the mean imputed value."""
    (x,), covariates, rng = design.x, design.covariates["x"], np.random.default_rng(runner.seeds())
    intercept = covariates.select(np.array([0]))
    across = Mixed(intercept.scaling)
    of_x = replace(
        design,
        exog=covariates.matrix,
        scaling=covariates.scaling,
        covariates={"re": intercept},
        extras={"groups": design.extras["groups"]},
    )
    lower, upper = law.bounds(x)
    t = np.clip(law.typical(x), lower, upper)
    starts: dict[Any, Array] = {}
    values, kept, trace = np.exp(t) if law.positive else t, [], []

    def drawn(model: Outcome, completed: Design) -> tuple[Array, Array]:
        fit = model.fit(completed, start=starts.get(model), tolerance=0.2)
        starts[model] = fit.params
        assert isinstance(model, SubjectEffects)
        params = fit.params + np.linalg.cholesky(fit.bread) @ rng.normal(size=len(fit.params))
        return params[: completed.exog.shape[1] + 1], model.draw_effects(completed, params, rng)

    with runner.bar(_BURN_IN + count * _SPACING, "imputations") as bar:
        for step in range(1 - _BURN_IN, count * _SPACING + 1):
            own, intercepts = drawn(across, replace(of_x, y=law.natural(values)))
            params, effects = drawn(outcome, design.filled([values]))
            given = replace(design, extras={"offset": effects + design.offset})
            terms = LawTerms(
                law, x, (covariates.matrix @ own[:-1] + intercepts)[:, None], len(params)
            )
            factor = NormalOutcome().factor(given, varying=True)
            values = terms.quantiles(
                np.append(params, [1.0, own[-1]]), rng.random(len(x)), [factor]
            )
            trace.append(values[~x.exact].mean())
            if step > 0 and step % _SPACING == 0:
                kept.append([values])
            bar.update()
    return np.array(kept), np.array(trace)
