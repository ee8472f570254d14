"""A test of the variance that a likelihood assumes of the outcome.

An ordinary fit needs only the mean. A likelihood also reads each censored X from how far the
outcome lies from that mean, so a wrong variance biases its coefficients, and no sandwich helps.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from censreg.design.design import Design
from censreg.design.known import within_bounds
from censreg.errors import CensregError, NotApplicableError
from censreg.methods.law_check import chi_square_test
from censreg.numerics.sandwich import Sampling, nearest_zero
from censreg.outcomes.base import Outcome
from censreg.results.estimate import Estimate, Inference, Test

#: The level at which the test earns a warning, and the one at which it can refuse a fit.
_WARNS, _REFUSES = 0.01, 1e-4
#: A variance that is wrong by less than this factor moves a slope by too little to refuse it.
_TOLERATED = 1.15
#: The test reads so many rows at most, which is ample and keeps it quick.
_MOST_ROWS = 5_000


@dataclass(frozen=True)
class VarianceCheck:
    """The test, and the squared residuals over the variance that the model gives them."""

    test: Test
    ratio: float

    @classmethod
    def of(cls, outcome: Outcome, design: Design) -> VarianceCheck | None:
        """Test the rows with no open end; None if the outcome or the rows allow no test."""
        rows = np.flatnonzero(design.closed | design.complete)
        # A penalised fit serves prediction, and must answer on every fold.
        if not outcome.states_only_mean or outcome.ridge or len(rows) < 30:
            return None
        order = np.lexsort((design.exog[rows].sum(axis=1), design.x[0].recorded[rows]))
        part = design.take(np.sort(rows[order[:: -(-len(rows) // _MOST_ROWS)]]))
        with suppress(CensregError), np.errstate(all="ignore"):
            return cls._of_rows(outcome, part)
        return None

    @classmethod
    def _of_rows(cls, outcome: Outcome, design: Design) -> VarianceCheck:
        values = [within_bounds(x, (np.arange(6) + 0.5) / 6) for x in design.x]
        filled, nodes = design.varying.averaged(design, values)
        fit = outcome.fit(filled, tolerance=0.1)
        spread = sum(
            e.var(axis=0) for e in design.varying.effects(fit.coefficients, nodes, len(values))
        )
        eta = outcome.slopes(fit)[0]
        mean, (y, trials) = outcome.mean(eta), outcome.observed(fit.design.y)
        expected = outcome.variance(mean)[0] / trials + np.zeros(len(y))
        squares = (y - mean) ** 2 * len(y) / (len(y) - len(fit.coefficients))
        # X is not spread evenly within a bracket, so only rough limits are put on what it adds.
        added = np.multiply.outer([0.3, 2.0], spread * outcome.mean_slope(eta) ** 2)
        excess, weights = squares - added, design.weights
        if outcome.shape_names:
            # A free scale fits the level, so what is left to test is a trend in X.
            ratios = excess / expected
            axis = np.argsort(np.argsort(design.x[0].recorded + 1e-9 * eta)) / len(y)
            parts = ratios - np.average(ratios, 1, weights)[:, None]
            parts *= weights * (axis - np.average(axis, weights=weights))
        else:
            parts = weights * (excess - expected) / np.maximum(expected, np.median(expected))
        sampling = Inference.of(design).sampling if design.groups is not None else Sampling()
        middle = parts.mean(axis=0)
        covariance = sampling.covariance((middle - weights * middle.sum() / weights.sum())[:, None])
        total = nearest_zero(parts[:1].sum(axis=1), parts[1:].sum(axis=1), covariance)
        test = chi_square_test("Test of the outcome's variance", total, covariance, sampling)
        ratios = excess @ weights / (expected @ weights)
        return cls(replace(test, df=1), float(np.clip(1, ratios.min(), ratios.max())))

    def require(self, outcome: Outcome, method: str) -> None:
        """Refuse a family whose variance has no free scale, and is plainly not the data's."""
        tolerated = 1 / _TOLERATED < self.ratio < _TOLERATED
        if not (outcome.shape_names or tolerated or self.test.pvalue > _REFUSES):
            raise NotApplicableError(
                f"The outcome's variance is {self.ratio:.2g} times what {outcome.name} assumes, as "
                "with overdispersed counts, or a risk ratio for a 0/1 outcome. That biases "
                f"method={method!r}, whatever the standard errors.",
                "Model the outcome as it is, as with negativebinomial, or glm with "
                "Binomial(link=Log()).",
                ["auto"],
            )

    def record(self, estimate: Estimate) -> None:
        """Add the test to an estimate's, and say what a rejection means."""
        estimate.tests["variance"] = self.test
        if self.test.pvalue < _WARNS:
            estimate.notes.append(
                "Warning: the outcome's variance is not the one that this likelihood assumes, "
                "which biases the estimate. method='auto' rests on the mean alone."
            )
