"""The J test that censoring is unrelated to the outcome, for any pattern of bounds."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from censreg.design.covariates import constant_within
from censreg.design.design import Covariates, Design
from censreg.errors import CensregError, warn
from censreg.laws.clock import FollowUp
from censreg.methods.law_check import chi_square_test
from censreg.methods.martingales import Martingales, standardised
from censreg.numerics.sandwich import Sampling, group_means, nearest_zero
from censreg.outcomes.base import Outcome
from censreg.results.estimate import Estimate, Test
from censreg.typing import Array

#: The level at which the test is taken to show that censoring is related to the outcome.
J_LEVEL = 0.01
#: With fewer rows censored before the rest, the test could never reject.
_FEWEST = 7


class FollowUps:
    """Each way in which a design's rows are censored, set against the outcome."""

    def __init__(self, outcome: Outcome, design: Design, sampling: Sampling) -> None:
        self.outcome, self.design, self.sampling = outcome, design, sampling
        self.weights = design.law_weights
        self.all_sides = [side for x in design.x for side in FollowUp.sides(x)]
        #: The sides with two censoring values or more, and rows enough to test them.
        self.sides = [side for side in self.all_sides if self.weights @ side.informative >= _FEWEST]
        self._models: dict[FollowUp, Martingales | None] = {}

    @cached_property
    def _first_visits(self) -> tuple[Array, Array]:
        """Each subject's first rows, and the columns that change between visits, as they were then.

        Later visits happen only while a subject is followed, so they tell of the censoring time.
        """
        design, groups = self.design, self.design.groups
        if not design.per_subject or groups is None:
            return np.ones(len(design), bool), np.empty((len(design), 0))
        beside = [c for c in design.varying.companions.values() if c.dtype.kind in "if"]
        fixed = np.delete(design.exog, design.varying.positions, axis=1)
        columns = np.column_stack([*beside, fixed, *design.varying.factors_beside])
        columns = columns[:, ~constant_within(columns, groups)]
        if not columns.shape[1]:
            return np.ones(len(design), bool), columns
        earliest = np.full(groups.max() + 1, np.inf)
        np.minimum.at(earliest, groups, columns[:, 0])
        first = columns[:, 0] == earliest[groups]
        return first, group_means(columns[first], groups[first])[groups]

    @cached_property
    def covariates(self) -> Covariates:
        """What censoring may depend on. An entry tells of X, and may tell of follow-up."""
        entries = [x.entry for x in self.design.x if x.entry is not None]
        added = np.column_stack([*entries, self._first_visits[1]])
        names = [f"baseline {j + 1}" for j in range(added.shape[1])]
        return (
            self.design.covariates["c"].extended(added, names)
            if names
            else self.design.covariates["c"]
        )

    @cached_property
    def residuals(self) -> tuple[Array, Array] | None:
        """The standardised residual and the predictor of the outcome's model without X."""
        design, first = self.design, self._first_visits[0]
        try:
            if not design.per_subject or design.groups is None:
                found = np.array(self.outcome.residuals(design, self.covariates))
            else:
                rows = np.flatnonzero(first)
                own = self.outcome.residuals(design.take(rows), self.covariates.take(rows))
                found = group_means(np.transpose(own), design.groups[rows])[design.groups].T
        except CensregError:
            return None
        return np.clip(standardised(found[:1], self.weights)[0], -4, 4), found[1]

    def martingales(self, side: FollowUp) -> Martingales | None:
        """The model of one side's censoring; None if the covariates fix it."""
        if side not in self._models:
            self._models[side] = Martingales.of(side, self.covariates, self.weights)
        return self._models[side]

    def _test(self, side: FollowUp) -> Test | None:
        model = self.martingales(side.with_limits())
        if model is None or self.residuals is None:
            return None
        depletion = model.depletion
        # Whether the outcome predicts censoring at all, more as time goes on, or at the ends.
        times = np.array([np.ones(len(depletion)), depletion, np.exp(-2 * depletion - 2)])
        count = int(
            np.clip(min(float(self.weights @ side.informative), self.sampling.df) // _FEWEST, 1, 3)
        )
        which = np.arange(count)
        scores = model.scores(np.tile(self.residuals[0], (count, 1)), times[:count], which)
        covariance = self.sampling.covariance(np.mean(scores, axis=0))
        totals = nearest_zero(scores[0].sum(axis=0), scores[-1].sum(axis=0), covariance)
        name = "J test that censoring is unrelated to the outcome"
        return chi_square_test(name, totals, covariance, self.sampling)

    @cached_property
    def worst(self) -> tuple[Test, FollowUp] | None:
        """The test that speaks most strongly, with Bonferroni's correction, and its side."""
        tests = [(test, side) for side in self.sides if (test := self._test(side)) is not None]
        if not tests:
            return None
        test, side = min(tests, key=lambda pair: pair[0].pvalue)
        return replace(test, pvalue=min(1.0, len(tests) * test.pvalue)), side

    @property
    def refuted(self) -> bool:
        """Whether the data show that censoring is related to the outcome."""
        return self.worst is not None and self.worst[0].pvalue < J_LEVEL

    @property
    def has_limits(self) -> bool:
        """Whether censoring is at a few limits, or at ones that every row records."""
        return all(side.at_few_limits or side.with_limits() is not side for side in self.sides)

    def record(self, estimate: Estimate) -> None:
        """Put the test among an estimate's."""
        if self.worst is not None:
            estimate.tests = {"censoring": self.worst[0], **estimate.tests}

    def report(self, estimate: Estimate) -> None:
        """`record`, with a warning if the estimate needs what the test refutes."""
        self.record(estimate)
        if self.refuted:
            estimate.notes.append(
                "Warning: censoring is related to the outcome, so this estimate is biased. If it "
                "follows X, use method='complete_case'; if it follows the outcome, use "
                "method='ipw' with the outcome in c_formula. method='auto' covers both."
            )
            warn(estimate.notes[-1].removeprefix("Warning: "))
