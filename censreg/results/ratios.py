"""Coefficients as odds, rate, time or hazard ratios."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from censreg.errors import NotApplicableError
from censreg.results.coefficients import Coefficients


def ratios(results: Any, alpha: float, hazard: bool) -> pd.DataFrame:
    """Exponentiated coefficients, without the intercept."""
    outcome = results.model.outcome
    name, source = outcome.ratio_name, results
    if hazard and name != "hazard ratio":
        name, source = "hazard ratio", _weibull_hazards(results)
    if name is None:
        raise NotApplicableError(
            f"The coefficients of this {outcome.name} model are not logs of ratios."
        )
    table = np.exp(pd.concat([source.params, source.conf_int(alpha)], axis=1))
    table = table.set_axis([name, "lower", "upper"], axis=1).assign(**{"P>|z|": source.pvalues})
    return table.drop("Intercept", errors="ignore")


def _weibull_hazards(results: Any) -> Coefficients:
    """Minus the coefficients over sigma, whose error counts too."""
    joint = results.estimate.with_shapes
    if getattr(results.model.outcome, "dist", None) != "weibull" or joint is None:
        raise NotApplicableError(
            "Hazard ratios need a Weibull aft fitted by 'mle' or 'complete_case', or phreg."
        )
    estimate, sigma = results.estimate, results.shapes["sigma"]
    model_based, influence = joint
    covariance = (
        model_based
        if results.cov_type == "nonrobust"
        else results.inference.sampling.covariance(influence)
    )
    logs = -results.params.to_numpy() / sigma
    jacobian = np.column_stack([-estimate.scaling.to_user / sigma, -logs])
    return Coefficients(
        results.params.index, logs, jacobian @ covariance @ jacobian.T, results.df_inference
    )
