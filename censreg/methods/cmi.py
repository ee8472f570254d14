"""Conditional mean imputation of each column of the design."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, Literal

import numpy as np

from censreg.design.design import Design
from censreg.errors import CensregError, DataError, NotApplicableError
from censreg.imputers.mean import CensoredImputer, read_given
from censreg.laws.fitted import Expectation, FittedLaw, sort_key
from censreg.laws.registry import (
    MeanLaws,
    has_density,
    one_for_each,
)
from censreg.laws.rough import plausible_values
from censreg.laws.steps.cox_mean import CondiS
from censreg.likelihood.search import usable_complete_cases
from censreg.methods.base import Model
from censreg.methods.law_check import check_law
from censreg.methods.options import Options
from censreg.numerics.factors import Nodes
from censreg.numerics.scaling import independent_columns
from censreg.numerics.subsample import MANY_ROWS, standing_for_all
from censreg.outcomes.base import OrdinaryFit, least_squares
from censreg.outcomes.capabilities import Need
from censreg.results.estimate import Estimate, Inference
from censreg.typing import Array

_CONSISTENT = {"bounds", "z"}
#: A tail with a smaller share of X than this cannot move a slope enough to need its own level.
_LEAST_UNSEEN = 0.01


@dataclass(frozen=True, kw_only=True)
class CMIOptions(Options):
    """Options of ``method="cmi"``.

    Parameters
    ----------
    x_model : str, law or estimator, or a list of them
        As for `CensoredImputer`.
    x_formula : str, optional
        The covariates of the law of X; by default, the terms that hold no X.
    given : tuple of "bounds", "z", "c" and "y"
        What the mean conditions on. Only the default is consistent.
    tail : {"weibull", "exponential", "drop"}, optional
        How a step-function law goes on past the data; by default, "weibull".
    """

    x_model: MeanLaws = "spline"
    x_formula: str | None = None
    given: tuple[Literal["bounds", "z", "c", "y"], ...] = ("bounds", "z")
    tail: Literal[None, "weibull", "exponential", "drop"] = None


class CMI(Model):
    """Replace each column that holds X by its conditional mean, then fit as usual."""

    name = "cmi"
    needs = frozenset(
        {Need.ROWS_STAND_ALONE, Need.ONE_VALUE_PER_TERM, Need.COLUMNS, Need.SINGLE_INDEX}
    )
    Options = CMIOptions
    options: CMIOptions
    several = True
    assumption = "a right law of X, and a mean that is linear in the imputed columns"

    def check_options(self) -> None:
        self.given = read_given(self.options.given)

    def fitted_values(self) -> list[Array]:
        return plausible_values(self.design)

    def check_data(self) -> None:
        self.require_entry_declared()
        x = self.design.x
        if len(x) > 1 and not all(map(has_density, one_for_each(self.options.x_model, len(x)), x)):
            raise NotApplicableError(
                "Several censored covariates need a joint law, and step functions have none. Use "
                "x_model='spline', or parametric laws."
            )

    def _conditioned(self, design: Design) -> tuple[Design, CensoredImputer]:
        """The imputer, fitted, and the design with only what it may condition on."""
        covariates, options = design.covariates["x"], self.options
        if "y" in self.given:
            columns = self.outcome.summaries(design, covariates)
            covariates = covariates if "z" in self.given else covariates.select(np.array([0]))
            covariates = covariates.extended(np.column_stack(list(columns.values())), list(columns))
        imputer = CensoredImputer(x_model=options.x_model, given=options.given, tail=options.tail)
        imputer.fit_bounds(design.x, covariates, design.law_weights, design.needs_positive())
        return replace(design, covariates={"x": covariates}), imputer

    def estimate(self, design: Design, inference: Inference | None) -> Estimate:
        source, imputer = self._conditioned(design)
        law = imputer.x_model_
        analytic = inference is not None and law.influence is not None
        seen = replace(
            source,
            x=tuple(map(imputer.known, design.x)),
            covariates={"x": imputer.conditioning(design.x, source.covariates["x"])},
        )
        # The law's share of the error is a sum over rows, of which a sample gives enough.
        sampled, found = analytic and len(design) > MANY_ROWS, None
        if design.varying.plain and len(design.x) == 1:
            filled = design.filled(imputer.means(design.x, source.covariates["x"]))
        else:
            found = _column_means(law, seen, analytic and not sampled)
            filled = _with_columns(design, found.values)
        fit, p = self._fit(filled, law, seen), design.exog.shape[1]
        estimate = Estimate(
            self.name, fit.coefficients[:p], design.scaling, None, len(design), fit.shapes
        )
        if inference is None:
            return estimate
        if analytic:
            rows, factors = np.arange(len(design)), np.ones(len(design))
            if sampled:
                z = seen.covariates["x"].matrix
                rows, drawn = standing_for_all(sort_key(design.x[0], z), design.weights, z)
                seen, factors = seen.take(rows), drawn / design.weights[rows]
            if found is None or sampled:
                found = _column_means(law, seen, gradients=True)
            slopes = self._slopes(fit, found, rows, factors)[:, :p]
            estimate.influence = fit.influence[:, :p] + law.influence @ slopes
            estimate.leverage = fit.leverage
            both = np.hstack([slopes, np.eye(len(slopes))])
            prior = both.T @ law.prior_covariance @ both
            estimate.widening = prior[:p, :p]
            estimate.widening_with_law = prior if self.given == _CONSISTENT else 0.0
        if self.given == _CONSISTENT:
            estimate.laws["x"] = law
        else:
            estimate.facts["Law of X"] = (
                f"{law.name}, given {', '.join(sorted(self.given)) or 'nothing'}"
            )
        estimate.details |= {"imputer": imputer, "filled_design": filled}
        complete = usable_complete_cases(self.outcome, design)
        # Imputation error inflates the residual variance, which the exact rows are free of.
        if complete is not None:
            estimate.shapes = self.outcome.classical(complete)[1]
        self._explain(estimate, law, len(fit.coefficients) > p)
        check_law(estimate, design, complete, inference.sampling)
        return estimate

    def _fit(self, filled: Design, law: Any, seen: Design) -> OrdinaryFit:
        """The outcome's fit, with a free level for each tail whose mean is only a guess."""
        frees = self.given == _CONSISTENT and self.outcome.linear_in_columns
        if frees and (tails := _unseen_tails(law, replace(seen, exog=filled.exog))):
            names = ["the level of an unseen tail"] * len(tails)
            # Where the other rows cannot give the slope, the law's prior must count instead.
            with suppress(CensregError):
                return self.outcome.fit(filled.widened(np.transpose(tails), names))
        return self.outcome.fit(filled)

    def _slopes(self, fit: OrdinaryFit, found: Expectation, rows: Array, factors: Array) -> Array:
        """The derivative of the coefficients in the law's parameters, through the imputations.

        It is summed over the `rows` that were averaged, each counting by its factor.
        """
        design, step, total = fit.design, 1e-6, 0.0
        projection = fit.bread[:, : len(fit.coefficients)]
        base = self.outcome.likelihood(design, fit.weights)(fit.params).scores(projection)
        for j, gradient in zip(design.varying.positions, found.gradients):
            exog = design.exog.copy(order="F")
            exog[:, j] += step
            moved = self.outcome.likelihood(replace(design, exog=exog), fit.weights)(fit.params)
            changes = (moved.scores(projection) - base)[rows] * factors[:, None]
            total += gradient.scores().T @ changes / step
        return np.asarray(total)

    def _explain(self, estimate: Estimate, law: Any, freed: bool) -> None:
        causes = [
            (self.outcome.models_groups, "imputation error acts as an extra random effect"),
            (not self.outcome.linear, "the outcome's mean is not linear in the imputed columns"),
            ("y" in self.given, "a mean that uses the outcome inflates the slope"),
            ("bounds" not in self.given, "a mean that ignores the bounds is the wrong one"),
            ("z" not in self.given, "the mean ignores covariates that may predict X"),
            (isinstance(law, CondiS) or self.options.tail == "drop", "it cuts off the tail of X"),
        ]
        found = [cause for applies, cause in causes if applies]
        estimate.biased = bool(found)
        if found:
            estimate.notes.append(
                f"This method is biased, however large the sample: {'; '.join(found)}. Use it only "
                "for comparison, and report method='mi'."
            )
        if "c" in self.given and any(x.limit is None for x in self.design.x):
            estimate.notes.append(
                "The censoring time is unseen in exact rows, so it is taken as unrelated to X."
            )
        reach = "even beyond the exact values"
        if freed:
            reach = "as far as the data go. Past them the outcome has a level of its own"
        estimate.notes.append(f"The imputations assume that X follows the {law.name} law {reach}.")


def _column_means(law: Any, design: Design, gradients: bool) -> Expectation:
    def columns(nodes: Nodes) -> list[Array]:
        return design.varying.at(nodes.rows, nodes.x)

    return law.average(design, columns, len(design.varying.positions), gradients=gradients)


def _unseen_tails(law: Any, design: Design) -> list[Array]:
    """For each tail that a flexible law can only guess at, columns that free its level."""
    found = []
    for number, (own, x) in enumerate(zip(law if isinstance(law, list) else [law], design.x)):
        if isinstance(own, FittedLaw) and any(own.law.unseen):
            # In a joint law those chances need every other covariate, and the open end stands in.
            z = design.covariates["x"].matrix
            chances = own.chances_beyond(x, z, x) if own is law else [x.open_below, x.right]
            held = design.varying.holding(number)
            for chance in compress(chances, own.law.unseen):
                if np.average(chance, weights=design.weights) > _LEAST_UNSEEN:
                    # How the tail's mean follows the covariates is no better known than its level.
                    trend = z @ least_squares(z, design.exog[:, held.positions[0]], chance * 1.0)
                    factors = np.array([np.ones(len(z)), trend, *held.factors_beside])
                    found += list(chance * factors / np.abs(factors).max(axis=1, keepdims=True))
    return list(compress(found, independent_columns(np.transpose(found), 1e-6))) if found else []


def _with_columns(design: Design, means: Array) -> Design:
    exog, censored = design.exog.copy(order="F"), ~design.complete
    for j, column in zip(design.varying.positions, means):
        if not np.isfinite(column[censored]).all():
            raise DataError(
                f"{design.scaling.names[j]} has no finite mean under the fitted law, whose tail is "
                "too heavy.",
                "Use a lighter one, such as x_model='weibull'.",
                ["mi"],
            )
        exog[censored, j] = column[censored]
    return replace(design, exog=exog)
