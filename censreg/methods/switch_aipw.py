"""A doubly robust estimator for a Cox model with ``after(cens(...))``.

A subject's history is *known* if the switch is dated exactly, or ruled out up to the end
of follow-up. With S the complete-data score and p the chance of that, it solves

    sum of known / p * S + (1 - known / p) * E[S | time, event, Z] = 0.

If p is right, the second term has mean zero and the first is the full-data equation. If the
law of the switch time is right, S less its expectation has mean zero instead.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from censreg.design.design import Design
from censreg.errors import NotApplicableError
from censreg.laws import Law
from censreg.laws.censoring import LogisticCensoring
from censreg.laws.registry import DensityLaw, check_laws
from censreg.laws.terms import LawTerms
from censreg.likelihood.model import JointModel
from censreg.likelihood.search import first_parameters
from censreg.likelihood.univariate import UnivariateIntegrator
from censreg.methods.base import Model
from censreg.methods.options import Options
from censreg.numerics.louis import Block, Likelihood
from censreg.numerics.newton import inverse_information, maximize
from censreg.outcomes.capabilities import Need
from censreg.results.estimate import Estimate, Inference
from censreg.typing import Array


def _known(design: Design) -> Array:
    return design.x[0].exact | (design.x[0].lower >= design.y[0])


@dataclass(frozen=True, kw_only=True)
class SwitchAIPWOptions(Options):
    """Options of ``method="aipw"``.

    Parameters
    ----------
    x_model, x_formula
        The law of the switch time in ``after()``, and its covariates.
    c_formula : str, optional
        The covariates of the logistic model of a known history. By default they are the law's,
        with the event and the time.
    """

    x_model: DensityLaw = "spline"
    x_formula: str | None = None
    c_formula: str | None = None


class SwitchAIPW(Model):
    """Right if the law of the switch time is, or the model of which histories are known."""

    name = "aipw"
    needs = frozenset({Need.ONE_VALUE_PER_TERM})
    Options = SwitchAIPWOptions
    options: SwitchAIPWOptions
    assumption = "histories are known at random; a right law, or a right model of being known"

    def check_options(self) -> None:
        check_laws(self.options.x_model, 1)

    def check_data(self) -> None:
        x, (time, event, _) = self.design.x[0], self.design.y
        if np.count_nonzero(x.exact & (x.lower < time) & (event > 0)) < 10:
            raise NotApplicableError(
                "Weighting needs subjects whose switch is dated exactly, to stand in "
                "for the others, "
                "and fewer than 10 with an event have one.",
                instead=["mle"],
            )

    def estimate(self, design: Design, inference: Inference | None) -> Estimate:
        joint = JointModel(self.outcome, design, self.options.x_model)
        assert isinstance(joint.law, Law)
        found, k, known = joint.fit(), joint.n_outcome, _known(design)
        covariates = design.covariates["c"]
        if self.options.c_formula is None:
            covariates = covariates.extended(design.y[:2].T, ["time", "event"])
        model, z = LogisticCensoring(known, covariates, design.weights), covariates.matrix
        inverse = design.weights * known * np.exp(-model.log_survival(design.y[0], z))
        seen = UnivariateIntegrator(
            joint.outcome, replace(joint.design, weights=inverse), joint.law
        )
        terms = LawTerms(joint.law, design.x[0].unbounded(), design.covariates["x"].matrix, k)
        terms.follow(joint.design)
        anywhere = partial(terms.pieces, rows=np.arange(len(design)), others=[seen.factor])

        def expected(weights: Array) -> Block:
            return Block([seen.factor, terms.factor], anywhere, weights)

        equation = Likelihood(
            [*seen.blocks, expected(design.weights - inverse)], seen.size, len(design)
        )
        root = maximize(first_parameters(equation, found.params[k:]), found.params[:k])
        whole, p = root.surface.whole, joint.n_coefficients
        bread = inverse_information(root.surface.hessian)[:, :p]
        projection, params = (
            np.eye(seen.size, k) @ bread,
            np.concatenate([root.params, found.params[k:]]),
        )
        weighted = Likelihood([*seen.blocks, expected(-inverse)], seen.size, len(design))(
            params
        ).scores(projection)
        influence = whole.scores(projection) + model.adjustment(design.y[0], z, weighted.T)
        influence += found.influence[:, k:] @ whole.hessian[k:, :k] @ bread
        estimate = Estimate(
            self.name, root.params[:p], design.scaling, influence, len(design), root.params[p:]
        )
        estimate.laws["c"], estimate.facts["Known histories"] = model, int(known.sum())
        estimate.notes.append(
            "This method assumes that whether a history is known depends only on the outcome and "
            "the covariates, and that the logistic model of that or the "
            f"{joint.law.name} law is right."
        )
        return estimate
