"""What is left to do once the data show that censoring is related to the outcome."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from censreg.design.design import Design
from censreg.design.known import with_known_rows
from censreg.errors import NotApplicableError, warn
from censreg.laws.clock import FollowUp
from censreg.likelihood.search import ENOUGH_PER_COEFFICIENT
from censreg.methods.censoring_test import FollowUps
from censreg.methods.form_test import MEAN_IS_RIGHT
from censreg.reading.censored import Censored
from censreg.results.estimate import Estimate

#: With less than this share of the closed rows, the values left span too little of X.
_LEAST_SHARE = 0.1
_SHOWN = "The data show that censoring is related to the outcome"


def at_strictest_limits(design: Design) -> Design:
    """The design as if every row had the strictest limit that any row has.

    Which rows are seen then depends on X alone, however the real limits were set.
    """
    columns = []
    for x in design.x:
        for side in FollowUp.sides(x):
            x = side.at_strictest_limit(x)
        columns.append(x)
    extras = {key: values for key, values in design.extras.items() if key != "known"}
    strict = replace(design, x=tuple(columns), extras=extras)
    return with_known_rows(strict) if "known" in design.extras else strict


def enough_left(design: Design, strict: Design) -> bool:
    """Whether a fit can rest on what the strictest limits leave of each covariate."""
    fewest = ENOUGH_PER_COEFFICIENT * design.exog.shape[1]
    before, after = (
        np.array([each.law_weights @ (each.complete | ~(x.open_below | x.right)) for x in each.x])
        for each in (design, strict)
    )
    return bool((after >= np.maximum(fewest, _LEAST_SHARE * before)).all())


def said_strictest(estimate: Estimate) -> Estimate:
    """Mark and explain a fit at the strictest limits."""
    estimate.details["strictest_limits"] = True
    estimate.notes += [
        f"{_SHOWN}, so every row is taken to have the strictest limit that any has. Which rows "
        "are seen then depends on X alone, however the limits were set.",
        f"This assumes {MEAN_IS_RIGHT}.",
    ]
    return estimate


def said_uncovered(estimate: Estimate, failure: str) -> Estimate:
    """Explain a fit that nothing could make safe."""
    estimate.notes.append(
        f"Warning: {_SHOWN.lower()}. This estimate is right if it follows X, and biased if it "
        f"follows the outcome. Weighting, which would cover that, could not be fitted. {failure}"
    )
    warn(estimate.notes[-1].removeprefix("Warning: "))
    return estimate


def covering_weighted_fit(estimate: Estimate, follow: FollowUps) -> Estimate:
    """Widen an estimate's covariance until it also covers the fit weighted on the outcome."""
    # Only this rare branch needs scikit-learn, which is slow to import.
    from censreg.imputers.weighter import CensoringWeighter
    from censreg.laws.censoring import KnownCensoring
    from censreg.methods.ipw import weighted_estimate

    assert follow.worst is not None and follow.residuals is not None
    outcome, design, side = follow.outcome, follow.design, follow.worst[1]
    columns = {"outcome": follow.residuals[0]}
    if not design.per_subject:
        columns = outcome.summaries(design, follow.covariates)
    covariates = follow.covariates.extended(np.column_stack(list(columns.values())), list(columns))
    time = np.where(np.isfinite(side.earliest), (side.earliest + side.latest) / 2, side.latest)
    usable = np.logical_and.reduce([~(x.open_below | x.right) for x in design.x])
    filled = estimate.details.get("filled_design", design)
    weighted = weighted_estimate(
        outcome,
        replace(design, exog=filled.exog, varying=filled.varying),
        covariates,
        CensoringWeighter(),
        Censored(time, np.where(side.censored, np.inf, time)),
        usable,
    )[0]
    if isinstance(weighted.laws["c"], KnownCensoring):
        raise NotApplicableError("The outcome all but fixes when rows are censored.")
    gap = weighted.params - estimate.params
    assert weighted.influence is not None
    # The weighted fit is noisy, so a small gap does not mean that the bias is small.
    noise = follow.sampling.covariance(weighted.influence)
    estimate.widening = estimate.widening + np.outer(gap, gap) + noise
    estimate.model_covariance = estimate.llf = None
    both = {"unweighted": estimate.params, "weighted on the outcome": weighted.params}
    estimate.tables["The two estimates that the intervals cover"] = design.scaling.frame(both)
    estimate.notes += [
        f"{_SHOWN}, so the intervals are wider. If it follows X, this estimate is right; if it "
        "follows the outcome, weighting is; the intervals cover either. Both assume "
        f"{MEAN_IS_RIGHT}.",
        "No data can tell which. If you know why rows were censored, use method='complete_case', "
        "or method='ipw' with the outcome in c_formula.",
    ]
    return estimate
