"""The default method, chosen from the pattern of censoring."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from censreg.errors import NotApplicableError, OptionError
from censreg.formula.design import Design
from censreg.imputers.clock import Clock
from censreg.likelihood.fitted_law import fit_law
from censreg.likelihood.search import ENOUGH_PER_COEFFICIENT, closed_rows_suffice, complete_case_fit
from censreg.methods import model_class
from censreg.methods.augmented import J_LEVEL, augment
from censreg.methods.base import Model, Problem, ordinary_estimate
from censreg.outcomes.base import OrdinaryFit, Outcome
from censreg.results.estimate import Estimate, Inference
from censreg.typing import Array

_NO_LAW = "It assumes no law for X, only that censoring is "
#: The share of X past every bracket up to which the spline's tail is trusted.
_MOST_UNSEEN = 0.2


class Auto(Model):
    """Runs a method that stays right whatever the tail of X, wherever exact rows allow one.

    An option is passed on to the method chosen, and is an error if that has no use for it.
    """

    name = "auto"
    defaults: ClassVar[dict[str, Any]] = {"x_model": None, "x_formula": None, "c_formula": None}
    several = True
    assumption = "that of the method which it chose"

    def __init__(self, problem: Problem, **options: Any) -> None:
        super().__init__(problem, **options)
        method, self.reason = choose(self.outcome, self.design)
        cls = model_class(method)
        for option in set(options) - set(cls.defaults):
            remedy = "method='ipw'" if option == "c_formula" else "method='mle'"
            raise OptionError(
                f"{option}= does not apply: method='auto' runs {method!r} on these data, which "
                f"has no use for it. Remove it, or name {remedy}."
            )
        #: The model that the pattern of censoring calls for.
        self.chosen = cls(problem, **options)
        if method == "mle" and "x_model" not in options:
            self._avoid_a_long_tail(self.chosen, options)

    def _avoid_a_long_tail(self, whole: Any, options: dict[str, Any]) -> None:
        """Leave out the outcomes of open-ended rows, if much of X lies past every bracket."""
        design = self.design
        if len(design.x) > 1 or not closed_rows_suffice(self.outcome, design):
            return
        (x,), covariates, law = design.x, design.covariates["x"], whole.joint.law
        fitted = fit_law(law, x, covariates, design.law_weights, tolerance=0.1)
        unseen = fitted.mass_beyond(x, covariates.matrix, design.law_weights)
        if unseen > _MOST_UNSEEN:
            self.chosen = type(whole)(self.problem, **options, x_model=law, open_ended="bounds")
            self.reason = (
                f"{_likelihood(design)} About {unseen:.0%} of X lies past every bracket, so rows "
                "with an open end inform only that law, and nothing rests on its tail. "
                "method='mle' would use their outcomes too."
            )

    def run(self, design: Design, inference: Inference | None) -> Estimate:
        if design.complete.all():
            return self.chosen.run(design, inference)
        return self.estimate(design, inference)

    def replicate(self, estimate: Estimate, counts: Array) -> Array:
        same = estimate.method == self.chosen.name
        model = self.chosen if same else model_class(estimate.method)(self.problem)
        return model.replicate(estimate, counts)

    def estimate(self, design: Design, inference: Inference | None) -> Estimate:
        if self.chosen.name != "augmented":
            estimate = self.chosen.estimate(design, inference)
            estimate.notes[0] = self.reason
            return estimate
        complete = complete_case_fit(self.outcome, design)
        estimate = augment(complete, inference)
        if "censoring" not in estimate.tests:
            estimate.method = "complete_case"
            estimate.notes.append(_complete_cases("too few rows are censored to add anything"))
        elif estimate.tests["censoring"].pvalue >= J_LEVEL:
            estimate.notes.append(self.reason)
        else:
            estimate = replace(_covering_both(complete, inference), tests=estimate.tests)
        return estimate


def choose(outcome: Outcome, design: Design) -> tuple[str, str]:
    """The method for a pattern of censoring, and the reason in plain words."""
    exact, p = int(design.complete.sum()), design.exog.shape[1]
    if exact == len(design):
        return "complete_case", ""
    if not outcome.complete_cases_valid:
        return "mle", (
            "method='auto' ran the likelihood with a flexible law for the time of the switch, "
            "because leaving out subjects would select on the outcome. It assumes that visits are "
            "independent of that time, and that the law is flexible enough."
        )
    if outcome.models_groups and not design.per_subject:
        return "complete_case", _complete_cases("X varies by visit").replace("'mle'", "'mi'")
    x, enough = design.x[0], exact >= ENOUGH_PER_COEFFICIENT * p
    if len(design.x) == 1 and x.side is not None:
        if not enough:
            raise NotApplicableError(
                f"Only {exact} of {len(design)} rows of {x.name} are exact, and a fit that assumes "
                f"no law for X needs {ENOUGH_PER_COEFFICIENT * p}. Use method='mle', which assumes "
                "one, or censreg.bounds, which gives a range without one."
            )
        if not Clock.of(x, "").fixed:
            return "augmented", (
                "method='auto' ran the augmented complete case, because censoring is random and on "
                f"one side. {_NO_LAW}independent of X and the outcome, given the other covariates."
            )
        return "complete_case", _complete_cases(
            "censoring is at fixed limits, beyond which rows say nothing more without a law"
        )
    brackets = any(x.side is None and x.interval.any() for x in design.x)
    if enough and (exact > len(design) / 2 or not brackets):
        return "complete_case", _complete_cases("enough rows are exact")
    open_ended = 1 - design.closed.mean()
    tail = f" The {open_ended:.0%} of rows with an open end lean on its tail, which is unseen."
    return "mle", _likelihood(design) + (tail if open_ended else "")


def _likelihood(design: Design) -> str:
    exact = int(design.complete.sum())
    few = {0: "no row is", 1: "only one row is"}.get(exact, f"only {exact:,} rows are")
    return (
        f"method='auto' ran the likelihood with a flexible law for X, because {few} exact"
        f"{' in every covariate' * (len(design.x) > 1)}. It assumes that the bounds were set "
        "independently of X, and that the law is flexible enough."
    )


def _complete_cases(because: str) -> str:
    return (
        f"method='auto' ran complete cases, because {because}. {_NO_LAW}unrelated to the outcome. "
        "method='mle' would use the censored rows too, and be more precise, by assuming a law "
        "for X beyond what is seen."
    )


def _covering_both(complete: OrdinaryFit, inference: Inference | None) -> Estimate:
    """Complete cases, with a covariance that also covers the fit weighted on the outcome."""
    # Only this rare branch needs scikit-learn, which is slow to import.
    from censreg.imputers.weighter import CensoringWeighter
    from censreg.methods.ipw import weighted_estimate

    outcome, design = complete.outcome, complete.design
    covariates = Clock.of(design.x[0], "").with_entry(design.covariates["c"])
    columns = outcome.summaries(design, covariates)
    covariates = covariates.extended(np.column_stack(list(columns.values())), list(columns))
    weighted = weighted_estimate(outcome, design, covariates, CensoringWeighter())[0]
    estimate = ordinary_estimate("complete_case", complete)
    gap = weighted.params - estimate.params
    assert weighted.influence is not None
    # The weighted fit is noisy, so a small gap does not mean that the bias is small.
    noise = (inference or Inference()).sampling.covariance(weighted.influence)
    estimate.widening = np.outer(gap, gap) + noise
    estimate.model_covariance = estimate.llf = None
    both = {"complete cases": estimate.params, "weighted on the outcome": weighted.params}
    estimate.tables["The two estimates that the intervals cover"] = design.scaling.frame(both)
    estimate.notes += [
        "method='auto' ran complete cases with wider intervals, because the data show that "
        "censoring is related to the outcome. If it follows X, complete cases are right; if it "
        "follows the outcome, weighting is; the intervals cover either.",
        "No data can tell which. If you know why rows were censored, use method='complete_case', "
        "or method='ipw' with the outcome in c_formula.",
    ]
    return estimate
