"""SPARCC (Lee, Richardson, Ma, Marder and Garcia): the doubly robust efficient score.

The score is S - a(X, Z), averaged over a censored row's values under a working law.
The correction a solves an integral equation, in `sparcc_equation`.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from censreg.design.design import Design
from censreg.errors import ConvergenceError, DataError, OptionError
from censreg.laws.censoring import (
    CensoringLaw,
    KnownCensoring,
    check_censoring_model,
    fit_censoring,
)
from censreg.laws.choice import design_law
from censreg.laws.clock import Clock
from censreg.laws.fitted import fit_law
from censreg.laws.registry import DensityLaw
from censreg.laws.terms import LawTerms
from censreg.likelihood.search import complete_case_fit
from censreg.methods.base import Model
from censreg.methods.complete_case import require_exact_rows
from censreg.methods.ipw import unweighted
from censreg.methods.options import Options
from censreg.methods.sparcc_equation import EfficientScore
from censreg.methods.sparcc_grid import Grid
from censreg.numerics.roots import broyden
from censreg.outcomes.capabilities import Need
from censreg.results.estimate import Estimate, Inference
from censreg.typing import Array

MAX_ROWS = 200_000


@dataclass(frozen=True, kw_only=True)
class SPARCCOptions(Options):
    """Options of ``method="sparcc"``.

    Parameters
    ----------
    x_model, x_formula, c_model, c_formula
        The two working laws, and their covariates.
    """

    x_model: DensityLaw = "spline"
    x_formula: str | None = None
    c_model: CensoringLaw = "cox"
    c_formula: str | None = None


class SPARCC(Model):
    """Right if the law of X or the censoring model is, and efficient if both are."""

    name = "sparcc"
    needs = frozenset({Need.ROWS_STAND_ALONE, Need.ONE_VALUE_PER_TERM, Need.SUPPORT})
    Options = SPARCCOptions
    options: SPARCCOptions
    assumption = "independent censoring; a right law of X or a right censoring model"

    def check_options(self) -> None:
        check_censoring_model(self.options.c_model)
        if self.options.c_model == "logistic" or self.design.covariates["c"].holds_outcome:
            raise OptionError(
                "method='sparcc' needs a hazard model of censoring that is free of the outcome. "
                "Use c_model='cox'; if censoring depends on the outcome, use method='aipw'."
            )

    def check_data(self) -> None:
        require_exact_rows(self.design, self.name)
        Clock.of(self.design.x[0], "method='sparcc'").require_random(self.name)
        self.require_entry_declared()
        if len(self.design) > MAX_ROWS:
            raise DataError(
                f"method='sparcc' takes up to {MAX_ROWS:,} rows.", instead=["augmented"]
            )

    def estimate(self, design: Design, inference: Inference | None) -> Estimate:
        (x,), k, weights = design.x, self.outcome.size(design), design.law_weights
        clock = Clock.of(x, "method='sparcc'")
        censoring = fit_censoring(self.options.c_model, clock, design.covariates["c"], weights)
        if isinstance(censoring, KnownCensoring):
            return unweighted(self, design, inference)
        complete = complete_case_fit(self.outcome, design)
        law = design_law(self.options.x_model, design, working=True)
        working = fit_law(law, x, design.covariates["x"], weights)
        terms = LawTerms(law, x, design.covariates["x"].matrix, k)
        params = np.concatenate([complete.params, working.vector])
        score = EfficientScore(Grid(self.outcome, design, terms, censoring, params), params)
        se = np.sqrt(np.concatenate([np.diag(complete.bread), np.diag(working.covariance)]))
        params = _root(score, params, se[:k])
        p = len(complete.coefficients)
        estimate = Estimate(
            self.name, params[:p], design.scaling, None, len(design), params[p:k],
            leverage=complete.leverage, laws={"x": working, "c": censoring},
        )  # fmt: skip
        estimate.notes.append(
            "This method assumes that censoring is independent of X and the outcome, given the "
            "other covariates, and that at least one of the two working laws is right."
        )
        if inference is not None:
            rows, jacobian = score.with_jacobian(params, se)
            adjustment = score.censoring_adjustment(params, rows)
            if adjustment is not None:
                total = rows + working.influence @ jacobian[:, k:].T + adjustment
                estimate.influence = -total @ np.linalg.inv(jacobian[:, :k])[:p].T
        return estimate


def _root(score: EfficientScore, params: Array, se: Array) -> Array:
    """Solve for the outcome's parameters, which come first, with the law's held fixed."""
    (rows, jacobian), (own, law) = score.with_jacobian(params, se), np.split(params, [len(se)])
    root = broyden(
        lambda own: score.by_row(np.append(own, law)).sum(axis=0),
        own, rows.sum(axis=0), jacobian, se,
    )  # fmt: skip
    if root is None:
        raise ConvergenceError(
            "The efficient score has no root near the complete-case fit; there may be too few "
            "exact rows.",
            instead=["augmented"],
        )
    return np.append(root, law)
