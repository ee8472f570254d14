"""Multiple imputation."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from censreg.errors import NotApplicableError, OptionError
from censreg.formula.design import Design
from censreg.imputers.multiple import MultipleImputer, completed_frame
from censreg.likelihood.search import usable_complete_cases
from censreg.methods.base import Model, ordinary_estimate
from censreg.methods.law_check import check_law, likelihood_estimate
from censreg.results.estimate import Estimate, Inference
from censreg.results.pooling import Rubin, imputation_details
from censreg.results.results import Results
from censreg.typing import Array


class ImputedResults(Results):
    """Results that also hold the draws.

    Attributes
    ----------
    imputations : ndarray of shape (n_imputations, censored covariates, rows)
    frac_miss_info, mcse : Series
        The fraction of missing information, and the Monte Carlo error, of each coefficient.
    """

    imputations: Array

    def completed_data(self) -> list[pd.DataFrame]:
        """The usable rows of the data, once for each set of draws.

        Draws replace the value (or `lower`) column. If that was an expression, they go in
        a new column named as the ``cens()`` call is.
        """
        table, recipe = self.model.problem.table, self.model.recipe
        if table is None:
            raise OptionError("A loaded fit no longer has the caller's table. Use its imputations.")
        frame = pd.DataFrame({name: table.column(name) for name in table.names})
        frame = frame.take(self.model.design.kept).set_axis(self.model.design.labels)
        targets = []
        for call in recipe.calls:
            first = dict(call.keywords).get("value") or dict(call.keywords)["lower"]
            targets.append(recipe.reader.names.get(first.code, call.label))
        return [completed_frame(frame, targets, values) for values in self.imputations]


class MI(Model):
    """Draw each censored value given its outcome too, fit each completed set, and pool.

    Options
    -------
    x_model, x_formula, n_imputations, parameter_draws
        As for `MultipleImputer`.
    """

    name = "mi"
    defaults: ClassVar[dict[str, Any]] = {
        "x_model": "spline",
        "x_formula": None,
        "n_imputations": 40,
        "parameter_draws": "posterior",
    }
    several, resamples = True, False
    assumption = "the law of X is right, beyond the data too"

    def imputer(self) -> MultipleImputer:
        """The imputer that the options describe."""
        settings = {key: value for key, value in vars(self.options).items() if key != "x_formula"}
        return MultipleImputer(**settings, **vars(self.problem.runner))

    def check_options(self) -> None:
        self.imputer().check_settings(self.design)

    def check_data(self) -> None:
        self.require_entry_declared()
        require_one_draw_per_subject(self)

    def results_class(self) -> type[Results]:
        return ImputedResults

    def uncensored(self, design: Design, inference: Inference | None) -> Estimate:
        estimate = super().uncensored(design, inference)
        values = np.array([x.lower for x in design.x])
        estimate.details["imputations"] = np.broadcast_to(
            values, (self.options.n_imputations, *values.shape)
        )
        return estimate

    def estimate(self, design: Design, inference: Inference | None) -> Estimate:
        assert inference is not None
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

    def pooled(
        self, design: Design, draws: Array, inference: Inference, base: Estimate
    ) -> Estimate:
        """Fit each completed set, and put Rubin's rules in place of the estimate in `base`."""
        estimates, shapes, within, start = [], [], 0.0, None
        robust = inference.kind_for(model_based=True) != "nonrobust"
        for values in draws:
            fit = self.outcome.fit(design.filled(list(values)), start=start, tolerance=1e-3)
            one = ordinary_estimate(self.name, fit, influence=robust)
            covariance, df = inference.covariance(one)
            estimates.append(one.params)
            shapes.append(one.shapes)
            within, start = (
                within + covariance / len(draws),
                None if self.outcome.quadratic else fit.params,
            )
        df, to_user = min(df, one.nobs - len(one.params)), design.scaling.to_user
        rubin = Rubin(np.array(estimates), np.asarray(within), df)
        table = Rubin(rubin.estimates @ to_user.T, to_user @ within @ to_user.T, df).table(
            design.scaling.names
        )
        return replace(
            base,
            params=rubin.estimates.mean(axis=0),
            shapes=np.mean(shapes, axis=0),
            final_covariance=(f"{inference.kind_for(True)}, by Rubin's rules", rubin.total),
            df=table["df"].to_numpy(),
            widening=0.0,
            llf=None,
            facts={"Imputations": len(draws)},
            tables={"Imputation": table},
            details=base.details | imputation_details(table) | {"imputations": draws},
        )


def require_one_draw_per_subject(model: Model) -> None:
    """Refuse to draw a subject's value under a model that takes its rows as independent."""
    if model.design.per_subject and not model.outcome.models_groups:
        raise NotApplicableError(
            f"method={model.name!r} needs the joint distribution of a subject's outcomes, and "
            f"{model.outcome.name} takes them as independent, which would bias it. Use mixedlm, "
            "or method='mle', which is right whatever their correlation."
        )
