"""Conditional mean imputation of each column of the design."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from censreg.errors import DataError, NotApplicableError
from censreg.formula.design import Design
from censreg.imputers.cox_mean import CondiS
from censreg.imputers.mean import CensoredImputer, has_density, read_given
from censreg.likelihood.fitted_law import Expectation
from censreg.likelihood.model import one_for_each
from censreg.likelihood.rough import plausible_values
from censreg.likelihood.search import usable_complete_cases
from censreg.methods.base import Model
from censreg.methods.law_check import check_law
from censreg.numerics.factors import Nodes
from censreg.outcomes.base import OrdinaryFit
from censreg.results.estimate import Estimate, Inference
from censreg.typing import Array

_CONSISTENT = {"bounds", "z"}


class CMI(Model):
    """Replace each column that holds X by its conditional mean, then fit as usual.

    Options
    -------
    x_model, x_formula, tail
        As for `CensoredImputer`.
    given : tuple of "bounds", "z", "c" and "y"
        What the mean conditions on. Only the default is consistent.
    """

    name = "cmi"
    defaults: ClassVar[dict[str, Any]] = {
        "x_model": "spline",
        "x_formula": None,
        "given": ("bounds", "z"),
        "tail": None,
    }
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
        law, held = imputer.x_model_, design.varying.positions
        analytic = inference is not None and law.influence is not None
        found = None
        if analytic or not design.varying.plain or len(design.x) > 1:
            seen = replace(
                source,
                x=tuple(map(imputer.known, design.x)),
                covariates={"x": imputer.conditioning(design.x, source.covariates["x"])},
            )

            def columns(nodes: Nodes) -> list[Array]:
                return design.varying.at(nodes.rows, nodes.x)

            found = law.average(seen, columns, len(held), gradients=analytic)
        if found is None or (design.varying.plain and len(design.x) == 1):
            filled = design.filled(imputer.means(design.x, source.covariates["x"]))
        else:
            filled = _with_columns(design, found.values)
        fit = self.outcome.fit(filled)
        estimate = Estimate(
            self.name, fit.coefficients, design.scaling, None, len(design), fit.shapes
        )
        if inference is None:
            return estimate
        if found is not None and analytic:
            slopes = self._slopes(fit, found)
            estimate.influence = fit.influence + law.influence @ slopes
            estimate.leverage = fit.leverage
            both, p = np.hstack([slopes, np.eye(len(slopes))]), len(fit.coefficients)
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
        self._explain(estimate, law)
        check_law(estimate, design, complete, inference.sampling)
        return estimate

    def _slopes(self, fit: OrdinaryFit, found: Expectation) -> Array:
        """The derivative of the coefficients in the law's parameters, through the imputations."""
        design, step, total = fit.design, 1e-6, 0.0
        projection = fit.bread[:, : len(fit.coefficients)]
        base = self.outcome.likelihood(design, fit.weights)(fit.params).scores(projection)
        for j, gradient in zip(design.varying.positions, found.gradients):
            exog = design.exog.copy(order="F")
            exog[:, j] += step
            moved = self.outcome.likelihood(replace(design, exog=exog), fit.weights)(fit.params)
            total += gradient.scores().T @ (moved.scores(projection) - base) / step
        return np.asarray(total)

    def _explain(self, estimate: Estimate, law: Any) -> None:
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
        estimate.notes.append(
            f"The imputations assume that X follows the {law.name} law even beyond "
            "the exact values."
        )


def _with_columns(design: Design, means: Array) -> Design:
    exog, censored = design.exog.copy(order="F"), ~design.complete
    for j, column in zip(design.varying.positions, means):
        if not np.isfinite(column[censored]).all():
            raise DataError(
                f"{design.scaling.names[j]} has no finite mean under the fitted law, whose tail is "
                "too heavy. Use a lighter one, such as 'weibull', or method='mi'."
            )
        exog[censored, j] = column[censored]
    return replace(design, exog=exog)
