"""Complete cases: the ordinary fit to the exact rows."""

from __future__ import annotations

from censreg.errors import NotApplicableError
from censreg.formula.design import Design
from censreg.likelihood.search import complete_case_fit
from censreg.methods.base import Model, ordinary_estimate
from censreg.results.estimate import Estimate, Inference


def require_exact_rows(design: Design, method: str) -> None:
    """Refuse a method that rests on exact rows when there are too few."""
    exact, p = int(design.complete.sum()), design.exog.shape[1]
    if exact <= p:
        raise NotApplicableError(
            f"method={method!r} needs exact values, but only {exact} of {len(design)} rows have "
            f"them, for {p} coefficients. Use method='mle' or 'mi', which assume a law for X, "
            "or censreg.bounds, which assumes none."
        )


class CompleteCase(Model):
    """Leave out the censored rows."""

    name = "complete_case"
    several = True
    assumption = "censoring unrelated to the outcome, given the covariates"

    def check_data(self) -> None:
        require_exact_rows(self.design, self.name)

    def estimate(self, design: Design, inference: Inference | None) -> Estimate:
        estimate = ordinary_estimate(self.name, complete_case_fit(self.outcome, design))
        estimate.notes.append(
            "Complete cases assume no law for X. They are right if censoring is unrelated to the "
            "outcome, given the true covariates."
        )
        return estimate
