"""Complete cases: the ordinary fit to the exact rows."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from censreg.design.design import Design
from censreg.errors import NotApplicableError
from censreg.likelihood.search import complete_case_fit
from censreg.methods.base import Model, ordinary_estimate
from censreg.methods.form_test import MEAN_IS_RIGHT, check_form
from censreg.outcomes.base import Outcome
from censreg.outcomes.capabilities import Need
from censreg.results.estimate import Estimate, Inference


def require_exact_rows(design: Design, method: str) -> None:
    """Refuse a method that rests on exact rows when there are too few."""
    exact, p = int(design.complete.sum()), design.exog.shape[1]
    if exact <= p:
        raise NotApplicableError(
            f"method={method!r} needs exact values, but only {exact} of {len(design)} rows have "
            f"them, for {p} coefficients.",
            "Use censreg.bounds, which assumes no law for X.",
            ["mle", "mi"],
        )


def robust_complete_cases(
    outcome: Outcome, design: Design, inference: Inference | None
) -> Estimate:
    """Complete cases with the corrected sandwich, and the test of the mean's form."""
    fit = complete_case_fit(outcome, design)
    estimate = replace(ordinary_estimate("complete_case", fit), corrected=True)
    # Weights that count no rows leave a sum that is no likelihood.
    estimate.llf = None if design.weighted else estimate.llf
    if inference is not None and outcome.single_index(design):
        seen = np.tile(design.complete[:, None], len(design.x))
        check_form(estimate, fit, seen, inference.sampling)
    return estimate


class CompleteCase(Model):
    """Leave out the censored rows."""

    name = "complete_case"
    needs = frozenset({Need.ROWS_STAND_ALONE})
    several = maximises = True
    assumption = "censoring unrelated to the outcome, given the covariates"

    def check_data(self) -> None:
        require_exact_rows(self.design, self.name)

    def estimate(self, design: Design, inference: Inference | None) -> Estimate:
        fit = complete_case_fit(self.outcome, design, inference.search if inference else None)
        estimate = ordinary_estimate(self.name, fit)
        estimate.notes.append(
            f"Complete cases assume no law for X. They assume {MEAN_IS_RIGHT}, and that censoring "
            "is unrelated to the outcome, given the true covariates."
        )
        return estimate
