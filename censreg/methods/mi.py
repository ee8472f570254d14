"""Multiple imputation."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from censreg.design.design import Design
from censreg.errors import NotApplicableError
from censreg.imputers.multiple import MultipleImputer
from censreg.laws.registry import DensityLaws
from censreg.likelihood.search import usable_complete_cases
from censreg.likelihood.visits import impute_visits, visit_law
from censreg.methods.base import ordinary_estimate
from censreg.methods.law_check import check_law, likelihood_estimate
from censreg.methods.options import Options
from censreg.methods.whole_likelihood import WholeLikelihood
from censreg.outcomes.capabilities import SubjectEffects
from censreg.results.estimate import Estimate, Inference
from censreg.results.imputed import ImputedResults
from censreg.results.pooling import Rubin, imputation_details
from censreg.results.results import Results
from censreg.typing import Array


@dataclass(frozen=True, kw_only=True)
class MIOptions(Options):
    """Options of ``method="mi"``.

    Parameters
    ----------
    x_model : str or law, or a list with one for each censored covariate
        The law of X.
    x_formula : str, optional
        The covariates of the law of X; by default, the terms that hold no X.
    n_imputations : int
    parameter_draws : {"posterior", "bootstrap"}
        Each set's parameters come from the normal approximation to their posterior, or from a fit
        to a bootstrap sample.
    """

    x_model: DensityLaws = "spline"
    x_formula: str | None = None
    n_imputations: int = 40
    parameter_draws: Literal["posterior", "bootstrap"] = "posterior"


class MI(WholeLikelihood):
    """Draw each censored value given its outcome too, fit each completed set, and pool."""

    name = "mi"
    needs = frozenset()
    Options = MIOptions
    options: MIOptions
    resamples = False
    assumption = "the law of X is right, beyond the data too"

    def imputer(self) -> MultipleImputer:
        """The imputer that the options describe."""
        settings = {key: value for key, value in vars(self.options).items() if key != "x_formula"}
        return MultipleImputer(**settings, **vars(self.problem.runner))

    def check_options(self) -> None:
        self.imputer().check_settings(self.design)

    def check_data(self) -> None:
        super().check_data()
        self.require_joint_outcomes()
        if self.recipe.countdown is not None:
            raise NotApplicableError(
                "method='mi' would draw each visit's value apart, and be biased. "
                + self.recipe.countdown
            )

    def results_class(self) -> type[Results]:
        return ImputedResults

    def uncensored(self, design: Design, inference: Inference | None) -> Estimate:
        if not design.exact.all():
            # The coefficients need no draws, but the completed data do.
            return self.estimate(design, inference)
        estimate = super().uncensored(design, inference)
        values = np.array([x.lower for x in design.x])
        estimate.details["imputations"] = np.broadcast_to(
            values, (self.options.n_imputations, *values.shape)
        )
        return estimate

    def estimate(self, design: Design, inference: Inference | None) -> Estimate:
        assert inference is not None
        if isinstance(self.outcome, SubjectEffects) and not design.per_subject:
            return self._by_visit(design, inference)
        complete = usable_complete_cases(self.outcome, design)
        robust = inference.kind_for(model_based=True) != "nonrobust"
        imputer = self.imputer()
        imputer.fit_design(self.outcome, design, inference.sampling if robust else None, complete)
        # The draws stand for the likelihood, so its fit is the one whose law is tested.
        likelihood = likelihood_estimate(self.name, imputer.joint_, imputer.maximum_, inference)
        check_law(likelihood, design, complete, inference.sampling)
        estimate = self.pooled(design, imputer.imputations_, inference, likelihood)
        estimate.notes.insert(
            0,
            f"The draws assume that X follows the {imputer.joint_.law.name} law even beyond the "
            "exact values. If it does not, the estimate is biased.",
        )
        return estimate

    def _by_visit(self, design: Design, inference: Inference) -> Estimate:
        law = visit_law(self.options.x_model, design)
        if not inference.modelled or self.options.parameter_draws != "posterior":
            raise NotApplicableError(
                "Draws across visits come from a posterior, which cannot honour weights, clusters "
                "or strata.",
                instead=["auto", "complete_case"],
            )
        draws, trace = impute_visits(
            self.outcome, design, law, self.options.n_imputations, self.problem.runner
        )
        base = Estimate(self.name, np.empty(0), self.layout.units, None, len(design), np.empty(0))
        base.details["trace"] = trace
        base.notes.append(
            f"The draws assume that X is {law.name}, with a random intercept for each subject."
        )
        return self.pooled(design, draws, inference, base)

    def pooled(
        self, design: Design, draws: Array, inference: Inference, base: Estimate
    ) -> Estimate:
        """Fit each completed set, and put Rubin's rules in place of the estimate in `base`."""
        within: Any = 0.0
        estimates, shapes, start = [], [], None
        robust = inference.kind_for(model_based=True) != "nonrobust"
        for values in draws:
            fit = self.outcome.fit(design.filled(list(values)), start=start, tolerance=1e-3)
            one = ordinary_estimate(self.name, fit, influence=robust)
            covariance, df = inference.covariance(one)
            estimates.append(one.params)
            shapes.append(one.shapes)
            within = within + covariance / len(draws)
            # Least squares starts at its answer.
            start = (
                None if self.outcome.quadratic and not self.outcome.models_groups else fit.params
            )
        df, to_user = np.minimum(df, one.nobs - len(one.params)), one.scaling.to_user
        rubin = Rubin(np.array(estimates), np.asarray(within), df)
        table = Rubin(rubin.estimates @ to_user.T, to_user @ within @ to_user.T, df).table(
            one.scaling.names
        )
        return replace(
            base,
            params=rubin.estimates.mean(axis=0),
            shapes=np.median(shapes, axis=0),
            final_covariance=(f"{inference.kind_for(True)}, by Rubin's rules", rubin.total),
            df=table["df"].to_numpy(),
            widening=0.0,
            llf=None,
            facts={"Imputations": len(draws)},
            tables={"Imputation": table},
            details=base.details | imputation_details(table) | {"imputations": draws},
        )
