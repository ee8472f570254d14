"""The default method, chosen from the pattern of censoring."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from censreg.design.design import Design
from censreg.errors import CensregError, OptionError
from censreg.laws.registry import DensityLaws
from censreg.laws.rough import rough_law
from censreg.methods import model_class
from censreg.methods.augmented import augment, require_free_of_outcome
from censreg.methods.base import Model
from censreg.methods.censoring_test import FollowUps
from censreg.methods.changes import is_curved_trajectory
from censreg.methods.complete_case import require_exact_rows, robust_complete_cases
from censreg.methods.dependent import (
    at_strictest_limits,
    covering_weighted_fit,
    enough_left,
    said_strictest,
    said_uncovered,
)
from censreg.methods.form_test import MEAN_IS_RIGHT
from censreg.methods.options import Options
from censreg.methods.problem import Problem
from censreg.methods.tail_free import tail_free
from censreg.outcomes.base import Outcome
from censreg.results.estimate import Estimate, Inference
from censreg.typing import Array

#: The share of X past every bracket up to which the data show its whole law.
_MOST_UNSEEN = 0.2


def _bracketed(design: Design) -> bool:
    return any((x.interval & ~x.open_below & ~design.complete).any() for x in design.x)


def _spanned_trajectory(outcome: Outcome, design: Design) -> bool:
    if not (outcome.models_groups and _bracketed(design) and is_curved_trajectory(design)):
        return False
    law, z = rough_law(design, 0), design.covariates["x"].matrix
    return law is not None and law.mass_beyond(design.x[0], z, design.law_weights) < _MOST_UNSEEN


@dataclass(frozen=True)
class Rule:
    """One line of the default's table."""

    #: Whether the line applies, given the outcome, the design and the options named.
    applies: Callable[[Outcome, Design, dict[str, Any]], bool]
    method: str
    because: str


#: The first line that applies decides. The manual's page on choosing a method shows the same table.
RULES = (
    Rule(lambda outcome, design, _: bool(design.complete.all()), "complete_case", ""),
    Rule(
        lambda outcome, design, _: not outcome.complete_cases_valid,
        "mle",
        "with after(), leaving out subjects would select on the outcome",
    ),
    Rule(
        lambda outcome, design, _: len(design.x) == 1 and not _bracketed(design),
        "augmented",
        "each value of one covariate is either known or has an open end",
    ),
    Rule(lambda outcome, design, options: "x_model" in options, "mle", "you named a law for X"),
    Rule(
        lambda outcome, design, _: _spanned_trajectory(outcome, design),
        "mle",
        "a curved trajectory needs the censored subjects' levels, and the brackets span X",
    ),
    Rule(lambda _, design, __: len(design.x) > 1, "tail_free", "several covariates are censored"),
    Rule(lambda *_: True, "tail_free", "some values lie in closed brackets"),
)


@dataclass(frozen=True, kw_only=True)
class AutoOptions(Options):
    """Options of ``method="auto"``.

    Parameters
    ----------
    x_model : str or law, optional
        With brackets or several covariates, naming a law makes the default a likelihood.
    x_formula : str, optional
        The covariates of the law of X; by default, the terms that hold no X.
    c_formula : str, optional
        The covariates on which censoring may depend; by default, the terms that hold no X.
    """

    x_model: DensityLaws | None = None
    x_formula: str | None = None
    c_formula: str | None = None


class Auto(Model):
    """Runs a method that rests on the model as written, and never on the unseen tail of X.

    An option is passed on to the method chosen, and is an error if that has no use for it.
    """

    name = "auto"
    needs = frozenset()
    Options = AutoOptions
    options: AutoOptions
    several = True
    assumption = "that of the method which it chose"

    def __init__(self, problem: Problem, **options: Any) -> None:
        options = {key: value for key, value in options.items() if value is not None}
        rule = next(r for r in RULES if r.applies(problem.outcome, problem.design, options))
        #: The name of the method that the rule calls for, and why.
        self.chosen, self.because = rule.method, rule.because
        cls = model_class(self.chosen)
        for option in set(options) - set(cls.Options.names()):
            raise OptionError(
                f"{option}= does not apply: method='auto' runs {cls.name!r} on these data, which "
                "has no use for it.",
                "Remove it.",
                ["ipw" if option == "c_formula" else "mle"],
            )
        #: The likelihood, if the rule calls for it.
        self.mle = cls(problem, **options) if cls.name == "mle" else None
        self.maximises = self.mle is not None
        super().__init__(self.mle.problem if self.mle else problem, **options)

    def place_knots(self) -> None:
        if self.mle is None:
            super().place_knots()

    def fitted_values(self) -> list[Array]:
        return model_class(self.chosen).fitted_values(self)

    def check_data(self) -> None:
        if self.chosen == "augmented":
            require_exact_rows(self.design, self.name)
        if self.mle is None:
            require_free_of_outcome(self.design, self.name)

    def uncensored(self, design: Design, inference: Inference | None) -> Estimate:
        estimate = super().uncensored(design, inference)
        estimate.method = "complete_case"
        return estimate

    def estimate(self, design: Design, inference: Inference | None) -> Estimate:
        assert inference is not None
        follow = FollowUps(self.outcome, design, inference.sampling)
        if self.mle is not None:
            estimate = self.mle.estimate(design, inference)
        elif self.recipe.countdown is not None:
            # The visits' times are inside X, where they would pass for censoring that follows Y.
            return self._said(self._plain(design, inference), f"It assumes {MEAN_IS_RIGHT}.")
        elif follow.refuted:
            estimate = self._despite_dependence(follow, inference)
        elif self.chosen == "augmented":
            estimate = augment(follow, inference)
        else:
            estimate = self._plain(design, inference, changes=True)
        if self.outcome.complete_cases_valid:
            follow.record(estimate)
        return self._said(estimate)

    def _said(self, estimate: Estimate, more: str = "") -> Estimate:
        method = estimate.method if self.chosen == "augmented" else self.chosen
        reason = f"method='auto' chose {method!r}, because {self.because}. {more}"
        estimate.notes.insert(0, reason.strip())
        return estimate

    def _plain(
        self, design: Design, inference: Inference | None, changes: bool = False
    ) -> Estimate:
        """The rule's method with no augmentation; complete cases if that cannot be had."""
        if self.chosen == "augmented":
            return robust_complete_cases(self.outcome, design, inference)
        try:
            return tail_free(self.outcome, design, inference, changes)
        except CensregError as error:
            with suppress(CensregError):
                estimate = robust_complete_cases(self.outcome, design, inference)
                estimate.notes.insert(
                    0,
                    f"These are complete cases, as 'tail_free' could not be fitted. {error} They "
                    f"assume {MEAN_IS_RIGHT}, and that censoring is unrelated to the outcome.",
                )
                return estimate
            raise

    def _despite_dependence(self, follow: FollowUps, inference: Inference) -> Estimate:
        """The fit at the strictest limits if they leave enough, or else with wider intervals."""
        design = follow.design
        if follow.has_limits and enough_left(design, strict := at_strictest_limits(design)):
            with suppress(CensregError):
                return said_strictest(self._plain(strict, inference))
        estimate = self._plain(design, inference)
        try:
            return covering_weighted_fit(estimate, follow)
        except CensregError as error:
            return said_uncovered(estimate, str(error))

    def replicate(self, estimate: Estimate, counts: Array) -> Array:
        if self.mle is not None:
            return self.mle.replicate(estimate, counts)
        design = (
            at_strictest_limits(self.design)
            if "strictest_limits" in estimate.details
            else self.design
        )
        design = design.reweighted(counts)
        if estimate.method == "augmented":
            return augment(
                FollowUps(self.outcome, design, Inference.of(design).sampling), None
            ).params
        if estimate.method == "tail_free":
            return tail_free(self.outcome, design, None, "changes" in estimate.tests).params
        return robust_complete_cases(self.outcome, design, None).params
