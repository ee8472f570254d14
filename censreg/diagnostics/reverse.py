"""The reverse survival test of whether the outcome is related to X."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from censreg.diagnostics.base import Report, only_covariate, read_problem
from censreg.errors import NotApplicableError
from censreg.laws.clock import Clock
from censreg.laws.steps.cox import StepLaw
from censreg.methods.complete_case import require_exact_rows
from censreg.methods.covariance import read_covariance
from censreg.numerics.risk_sets import EfronRiskSets, RiskSets
from censreg.outcomes.base import least_squares
from censreg.results.results import row_facts
from censreg.typing import Frame

if TYPE_CHECKING:
    from censreg.methods.base import Model


@dataclass(repr=False)
class ReverseTest(Report):
    """A `statistic`, positive if high outcomes are seen sooner, and its two-sided `pvalue`."""

    statistic: float
    pvalue: float


def reverse_test(
    formula: str,
    data: Frame,
    model: Callable[..., Model] | None = None,
    robust: bool = True,
    cov_kwds: dict[str, Any] | None = None,
    **options: Any,
) -> ReverseTest:
    """Test that the outcome is unrelated to X, by treating X as a survival time.

    It needs no law for X and no shape for its effect, and it gives no estimate.

    Parameters
    ----------
    formula, data, model, cov_kwds, **options
        As for `compare`.
    robust : bool
        The default holds its size if either the Cox model for X or the outcome's model is
        right. False gives the Wald test of Atem and others (2017), which needs the first.

    Examples
    --------
    >>> from censreg.simulate import Study
    >>> data = Study(slope=1.0).sample(500, random_state=0)
    >>> reverse_test("y ~ cens(w, delta) + z", data).pvalue < 0.001
    True
    """
    problem = read_problem(model, formula, data, options)
    design, outcome, inference = (
        problem.design,
        problem.outcome,
        read_covariance(problem, None, cov_kwds)[0],
    )
    x, covariates, weights = (
        only_covariate(design, "reverse_test"),
        design.covariates["x"],
        design.weights,
    )
    if outcome.censored or outcome.models_groups:
        raise NotApplicableError(
            f"reverse_test takes a fully observed outcome, not that of {outcome.name}."
        )
    require_exact_rows(design, "reverse_test")
    sets = RiskSets(Clock.of(x, "reverse_test").sign * x.bound, x.exact, weights, x.entry)
    if robust:
        residual, index = outcome.residuals(design, covariates)
        martingale, z = (
            StepLaw(sets, covariates, tolerance=1e-3).partial.residuals / weights,
            covariates.matrix,
        )
        eta = index + design.offset
        # The residual's slope in the predictor says how fitting the outcome model moved it.
        slope = np.abs(outcome.residual_slope(design.y, eta)) * weights
        parts = weights * residual * (martingale - z @ least_squares(z, martingale, slope))
        effect, variance = parts.sum(), inference.sampling.covariance(parts[:, None])[0, 0]
    else:
        wider = covariates.extended(outcome.observed(design.y)[0][:, None], ["outcome"])
        law = StepLaw(EfronRiskSets(sets), wider)
        spread = (
            law.covariance
            if inference.modelled
            else inference.sampling.covariance(law.coefficient_influence)
        )
        effect, variance = law.partial.coefficients[-1], spread[-1, -1]
    statistic = float(effect / np.sqrt(variance))
    pvalue = float(2 * special.stdtr(inference.sampling.df, -abs(statistic)))
    needs = (
        "the Cox model for X or the outcome's model is right"
        if robust
        else "the Cox model for X is right"
    )
    note = (
        "The null hypothesis is that X adds nothing to the other covariates. The test needs "
        f"independent censoring, and that {needs}."
    )
    if np.isfinite(df := inference.sampling.df):
        note += f" It is adjusted for clusters and strata, and referred to t({df:.0f})."
    table = pd.DataFrame({"statistic": statistic, "pvalue": pvalue}, [x.name])
    return ReverseTest(
        "Reverse survival test",
        table,
        [note],
        statistic,
        pvalue,
        facts={"Formula": formula} | row_facts(problem),
    )
