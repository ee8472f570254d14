"""Inverse probability weighting of the exact rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from censreg.design.design import Covariates, Design
from censreg.errors import NotApplicableError
from censreg.imputers.weighter import CensoringWeighter
from censreg.laws.censoring import CensoringLaw, KnownCensoring, check_censoring_model
from censreg.laws.clock import Clock, fixed_by
from censreg.methods.base import Model
from censreg.methods.complete_case import require_exact_rows, robust_complete_cases
from censreg.methods.form_test import MEAN_IS_RIGHT
from censreg.methods.options import Options
from censreg.outcomes.base import OrdinaryFit, Outcome
from censreg.reading.censored import Censored
from censreg.results.estimate import Estimate, Inference
from censreg.typing import Value


@dataclass(frozen=True, kw_only=True)
class IPWOptions(Options):
    """Options of ``method="ipw"``.

    Parameters
    ----------
    c_model : str, law or scikit-survival estimator
        The model of the censoring time: "cox", "km", "logistic", or any law with a density.
    c_formula : str, optional
        Its covariates, which may include the outcome.
    stabilize : bool
        Multiply the weights by the marginal Kaplan-Meier curve of the censoring time.
    truncate : float, optional
        Cap the weights at this quantile, such as 0.99.
    """

    c_model: CensoringLaw = "cox"
    c_formula: str | None = None
    stabilize: bool = True
    truncate: float | None = None


class IPW(Model):
    """Weight each exact row by one over its probability of being exact."""

    name = "ipw"
    Options: ClassVar[type[Options]] = IPWOptions
    options: IPWOptions
    assumption = "as complete cases; or, with the outcome in it, a right censoring model"

    def check_options(self) -> None:
        check_censoring_model(self.options.c_model)

    def check_data(self) -> None:
        require_exact_rows(self.design, self.name)
        Clock.of(self.design.x[0], f"method={self.name!r}")

    def weighter(self) -> CensoringWeighter:
        """The weighter that the options describe."""
        keys = ("c_model", "stabilize", "truncate")
        return CensoringWeighter(**{k: v for k, v in vars(self.options).items() if k in keys})

    def estimate(self, design: Design, inference: Inference | None) -> Estimate:
        covariates = design.covariates["c"]
        followed = _until_known(design)
        estimate = weighted_estimate(self.outcome, design, covariates, self.weighter(), followed)[0]
        if isinstance(estimate.laws["c"], KnownCensoring):
            return replace(
                unweighted(self, design, inference), details=estimate.details, laws=estimate.laws
            )
        if covariates.holds_outcome:
            estimate.notes.append(
                "The weights allow censoring to depend on the outcome. They assume that the "
                "censoring model is right, and that censoring does not depend on X itself."
            )
        else:
            estimate.notes.append(
                "These weights do not use the outcome, so they assume what complete cases do, and "
                "are seldom more precise. Name the outcome in c_formula if censoring follows it."
            )
        return estimate


def _until_known(design: Design) -> Censored:
    """The covariate, with a row taken as seen once it passes the value that settles its terms."""
    (x,), sign = design.x, Clock.of(design.x[0], "").sign
    if not (known := design.complete & ~x.exact).any():
        return x
    last = (sign * x.bound[known]).min()
    past = sign * x.bound >= last
    if not design.complete[past].all():
        return x
    value = sign * last if x.entry is None else np.maximum(last, x.entry)
    return replace(x, lower=np.where(past, value, x.lower), upper=np.where(past, value, x.upper))


def unweighted(model: Model, design: Design, inference: Inference | None) -> Estimate:
    """What any method of weighting comes to when the covariates fix the censoring time."""
    clock, z = Clock.of(design.x[0], ""), design.covariates["x"].matrix
    by_covariates = fixed_by(clock.time[clock.censored], z[clock.censored])
    if design.covariates["c"].holds_outcome and not by_covariates:
        raise NotApplicableError(
            f"The outcome all but fixes when {design.x[0].name} is censored, so some rows could "
            "never be seen, and no weight can stand in for them.",
            instead=["mle"],
        )
    estimate = replace(robust_complete_cases(model.outcome, design, inference), method=model.name)
    estimate.notes.insert(
        0,
        "The covariates fix the censoring time, so every exact row has a weight of one and "
        f"censored rows add nothing. This is the complete-case fit. It assumes {MEAN_IS_RIGHT}.",
    )
    return estimate


def weighted_estimate(
    outcome: Outcome,
    design: Design,
    covariates: Covariates,
    weighter: CensoringWeighter,
    x: Censored | None = None,
    usable: Value = 1.0,
) -> tuple[Estimate, OrdinaryFit]:
    """Fit the weighter, then the outcome in the `usable` rows; the influence counts both.

    `x` is what is censored, if that is not simply the design's one covariate.
    """
    x, z = design.x[0] if x is None else x, covariates.matrix
    weighter.fit_bounds(x, covariates, design.law_weights)
    weights = weighter.weights(x, z)
    fit = outcome.fit(design, design.weights * weights * usable, rows_name="exact rows")
    adjustment = weighter.adjustment(x, z, fit.influence)
    estimate = Estimate(
        "ipw",
        fit.coefficients,
        fit.units,
        None if adjustment is None else fit.influence + adjustment,
        len(design),
        fit.shapes,
        leverage=fit.leverage,
        laws={"c": weighter.c_model_},
        facts={
            "Largest weight": weighter.max_weight_,
            "Effective sample size": f"{weighter.effective_sample_size_:.1f}",
        },
        details={"weighter": weighter, "censoring_weights": weights},
    )
    return estimate, fit
