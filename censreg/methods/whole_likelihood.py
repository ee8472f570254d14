"""What the methods that use the outcome's whole distribution share."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from censreg.design.design import Design
from censreg.errors import NotApplicableError
from censreg.laws.rough import plausible_values
from censreg.methods.base import Model
from censreg.methods.variance_test import VarianceCheck
from censreg.outcomes.capabilities import Need
from censreg.results.estimate import Estimate, Inference
from censreg.typing import Array

#: The share of rows in matched sets past which their baselines bias a likelihood.
_MOST_LINKED = 0.1


class WholeLikelihood(Model):
    """A method that reads each censored value from its bounds and its outcome together."""

    several = True
    needs = frozenset({Need.ONE_VALUE_PER_TERM})

    def fitted_values(self) -> list[Array]:
        return plausible_values(self.design)

    @cached_property
    def variance_check(self) -> VarianceCheck | None:
        """The test of the outcome's variance, where the model might mean to state only a mean."""
        return VarianceCheck.of(self.outcome, self.design)

    def check_data(self) -> None:
        self.require_entry_declared()
        linked = self.outcome.linked_rows(self.design)
        if linked is not None and (np.bincount(linked)[linked] > 1).mean() > _MOST_LINKED:
            raise NotApplicableError(
                f"method={self.name!r} gives each stratum a baseline hazard of its own, which "
                "biases it when the strata are as small as matched sets.",
                instead=["auto"],
            )
        if self.variance_check is not None:
            self.variance_check.require(self.outcome, self.name)

    def run(self, design: Design, inference: Inference | None) -> Estimate:
        estimate = super().run(design, inference)
        if not design.complete.all() and self.variance_check is not None:
            self.variance_check.record(estimate)
        return estimate
