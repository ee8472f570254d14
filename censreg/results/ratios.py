"""Coefficients as odds, rate, time or hazard ratios."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from censreg.errors import NotApplicableError
from censreg.outcomes.capabilities import TimeToEvent
from censreg.results.coefficients import Coefficients

if TYPE_CHECKING:
    from censreg.results.results import Results


def ratios(results: Results, alpha: float, hazard: bool) -> pd.DataFrame:
    """Exponentiated coefficients, without the intercept."""
    outcome = results.model.outcome
    name = outcome.ratio_name
    source: Coefficients = results
    if hazard and name != "hazard ratio":
        name, source = "hazard ratio", _hazard_ratios(results)
    if name is None:
        raise NotApplicableError(
            f"The coefficients of this {outcome.name} model are not logs of ratios."
        )
    table = np.exp(pd.concat([source.params, source.conf_int(alpha)], axis=1))
    table = table.set_axis([name, "lower", "upper"], axis=1).assign(**{"P>|z|": source.pvalues})
    return table.drop("Intercept", errors="ignore")


def _hazard_ratios(results: Results) -> Coefficients:
    """Those that an accelerated model implies; the error of its shapes counts too."""
    outcome, estimate, found = results.model.outcome, results.estimate, None
    if isinstance(outcome, TimeToEvent) and estimate.with_shapes is not None:
        found = outcome.log_hazard_ratios(results.params.to_numpy(), estimate.shapes)
    if found is None or estimate.with_shapes is None:
        raise NotApplicableError(
            "Hazard ratios need a Weibull aft fitted by 'mle' or 'complete_case', or phreg."
        )
    (logs, jacobian), (covariance, influence) = found, estimate.with_shapes
    if results.cov_type != "nonrobust":
        covariance = results.inference.sampling.covariance(influence)
    jacobian = jacobian @ results.model.layout.to_user
    return Coefficients(
        results.params.index, logs, jacobian @ covariance @ jacobian.T, results.df_inference
    )
