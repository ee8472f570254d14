"""What the methods that lean on a law share: an estimate, tested against complete cases."""

from __future__ import annotations

import numpy as np
from scipy import special

from censreg.design.design import Design
from censreg.likelihood.model import JointModel
from censreg.likelihood.search import JointFit
from censreg.numerics.sandwich import Sampling, wald
from censreg.outcomes.base import OrdinaryFit
from censreg.results.estimate import Estimate, Inference, Test
from censreg.typing import Array


def likelihood_estimate(
    method: str, joint: JointModel, found: JointFit, inference: Inference
) -> Estimate:
    """The estimate at the likelihood's maximum, with its fitted law."""
    design, p, k = joint.design, joint.n_coefficients, joint.n_outcome
    weights, law_weights = joint.outcome.unit_weights(design)
    shapes, prior = found.params[p : found.n_outcome], found.prior_covariance[:p, :p]
    shared = np.r_[:p, k : len(found.params)]
    estimate = Estimate(
        method,
        found.params[:p],
        joint.layout.units,
        found.influence[:, :p],
        len(design),
        shapes,
        model_covariance=None if found.covariance is None else found.covariance[:p, :p] - prior,
        widening=prior,
        widening_with_law=found.prior_covariance[np.ix_(shared, shared)],
        with_shapes=(
            None if found.covariance is None else found.covariance[:k, :k],
            found.influence[:, :k],
        )
        if method == "mle"
        else None,
        # Rows that share a subject's X make a composite likelihood, which AIC cannot use.
        llf=found.value if (weights == law_weights * design.outcome_counts).all() else None,
        n_parameters=found.size,
        details=joint.outcome.details(shapes),
    )
    robust = inference.resolve(estimate) != "nonrobust"
    covariance = joint.covariance(found, inference.sampling if robust else None)
    estimate.laws["x"] = joint.fitted_law(found.params, covariance, found.influence)
    return estimate


def chi_square_test(name: str, effect: Array, covariance: Array, sampling: Sampling) -> Test:
    """A Wald test that allows for a covariance estimated from few clusters."""
    statistic, rank = wald(effect, covariance)
    if rank == 0:
        return Test(name, 0.0, 0, 1.0)
    spare = sampling.df - rank + 1
    if spare == float("inf"):
        return Test(name, statistic, rank, float(special.chdtrc(rank, statistic)))
    ratio = statistic * max(spare, 0) / (sampling.df * rank)
    spare = max(spare, 1)
    return Test(name, statistic, rank, float(special.fdtrc(rank, spare, ratio)), spare)


def check_law(
    estimate: Estimate, design: Design, complete: OrdinaryFit | None, sampling: Sampling
) -> None:
    """Add the test of the coefficients that hold X, and say what it means."""
    if complete is None or estimate.influence is None:
        estimate.notes.append("The law cannot be checked against complete cases in this fit.")
        return
    held = design.varying.positions
    gap = (estimate.params - complete.coefficients)[held]
    # Both fits use the same rows, so the gap's variance comes from each row's two influences.
    covariance = sampling.covariance(estimate.influence[:, held] - complete.influence[:, held])
    test = chi_square_test("Test against complete cases", gap, covariance, sampling)
    estimate.tests["complete_case"] = test
    values = (estimate.scaling.to_user @ complete.coefficients)[held]
    shown = ", ".join(f"{value:.4g}" for value in values[:4]) + (", ..." if len(held) > 4 else "")
    if test.pvalue < 0.05:
        estimate.notes.append(
            f"Warning: this estimate differs from the complete-case one ({shown}) by more than "
            "chance allows. The law of X may be wrong, or censoring may depend on the outcome. "
            "Try a more flexible law, or method='auto'."
        )
    else:
        estimate.notes.append(
            f"Complete cases give {shown}. Agreement does not prove the law: what it says beyond "
            "the exact values cannot be checked."
        )
