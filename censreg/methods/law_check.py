"""The test of a fit that leans on a law against the complete-case fit, which does not."""

from __future__ import annotations

from scipy import special

from censreg.formula.design import Design
from censreg.numerics.sandwich import Sampling, wald
from censreg.outcomes.base import OrdinaryFit
from censreg.results.estimate import Estimate, Test
from censreg.typing import Array


def chi_square_test(name: str, effect: Array, covariance: Array, sampling: Sampling) -> Test:
    """A Wald test that allows for a covariance estimated from few clusters."""
    statistic, rank = wald(effect, covariance)
    if rank == 0:
        return Test(name, 0.0, 0, 1.0)
    spare = sampling.df - rank + 1
    if spare == float("inf"):
        return Test(name, statistic, rank, float(special.chdtrc(rank, statistic)))
    ratio = statistic * max(spare, 0) / (sampling.df * rank)
    return Test(name, statistic, rank, float(special.fdtrc(rank, max(spare, 1), ratio)))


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
    values = (design.scaling.to_user @ complete.coefficients)[held]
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
