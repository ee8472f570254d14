"""The results of a fit."""

from __future__ import annotations

import pickle
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from censreg.errors import listing
from censreg.outcomes.capabilities import StepBaseline
from censreg.results.coefficients import Coefficients
from censreg.results.details import Detail
from censreg.results.estimate import Estimate, Inference
from censreg.results.marginal import MarginalEffects, marginal_effects
from censreg.results.prediction import OutcomePredictor, Prediction
from censreg.results.random_effects import subject_effects
from censreg.results.ratios import ratios
from censreg.results.summary import Summary
from censreg.typing import Array, Frame, Value


class Results(Coefficients):
    """A fitted model, with the same interface for every method.

    Attributes
    ----------
    params, bse, tvalues, pvalues : Series
        The outcome model's coefficients and their inference, in patsy's names.
    method : str
        The method that ran.
    nobs : int
        The rows that informed the estimate.
    x_model, c_model
        The fitted laws of X and of its censoring, or None if the method has none.
    scale : float
        The residual variance or dispersion; one for families that have none.
    shapes : dict
        The outcome's other parameters, such as ``sigma`` or ``alpha``.
    llf, aic, bic : float
        Present only where the method has a likelihood; the last two, only without weights.
    tests : dict
        Tests of the method's assumptions, each with `statistic`, `df` and `pvalue`.
    biased : bool
        Whether the method is known to be inconsistent here.
    """

    all_params = Detail[pd.Series]("Every parameter of ``mle``, unconstrained, the law's included.")
    iterations = Detail[int]("The steps that the search of ``mle`` took.")
    cov_re = Detail[pd.DataFrame]("The covariance of the random effects of `mixedlm`.")
    censoring_weights = Detail[Array]("Each row's weight under ``ipw`` or ``aipw``.")
    weighter = Detail[Any]("The fitted `CensoringWeighter` of ``ipw`` or ``aipw``.")
    imputer = Detail[Any]("The fitted `CensoredImputer` of ``cmi``.")
    threshold = Detail[float]("The value of X at which ``threshold`` splits the rows.")
    indicator_coef = Detail[float]("The step in the outcome at that value.")
    correction = Detail[float | None](
        "The gap in X by which ``threshold`` divides, if it is known."
    )

    def __init__(
        self,
        model: Any,
        estimate: Estimate,
        inference: Inference,
        cov_type: str,
        covariance: Array,
        df: Value,
    ) -> None:
        to_user = estimate.scaling.to_user
        super().__init__(
            estimate.scaling.names, to_user @ estimate.params, to_user @ covariance @ to_user.T, df
        )
        self.model, self.estimate, self.inference = model, estimate, inference
        self.standardised_covariance = covariance
        cov_type = f"HC{inference.white}" if inference.white else cov_type
        self.cov_type, self.method, self.nobs = cov_type, estimate.method, estimate.nobs
        self.x_model, self.c_model = estimate.laws.get("x"), estimate.laws.get("c")
        self.tests, self.biased, self.notes = estimate.tests, estimate.biased, estimate.notes
        self.scale = model.outcome.scale(estimate.shapes)
        self.shapes = model.outcome.report(estimate.shapes)
        self.df_resid = self.nobs - len(self.params)
        self.df_model = len(self.params) - (estimate.scaling.intercept is not None)
        self.details = model.outcome.details(estimate.shapes) | estimate.details

    @property
    def llf(self) -> float:
        """The log-likelihood; for ``"mle"``, that of the outcome and X together."""
        if self.estimate.llf is None:
            raise AttributeError(f"This {self.method} fit has no likelihood.")
        return self.estimate.llf * (self.model.design.weight_unit or 1.0)

    @property
    def aic(self) -> float:
        """Akaike's information criterion."""
        return self._criterion(2)

    @property
    def bic(self) -> float:
        """The Bayesian information criterion."""
        return self._criterion(float(np.log(self.nobs)))

    def _criterion(self, cost: float) -> float:
        if self.model.design.weighted:
            raise AttributeError(
                "Under sampling weights, AIC and BIC would depend on the weights' unit. Compare "
                "models with wald_test."
            )
        return cost * self.estimate.n_parameters - 2 * self.llf

    @property
    def censoring(self) -> pd.Series | pd.DataFrame:
        """Row counts by kind; with several censored covariates, one column for each."""
        design, dropped = self.model.design, {"dropped": self.model.recipe.n_dropped}
        if len(design.x) > 1:
            return pd.DataFrame({x.name: x.counts() | dropped for x in design.x})
        nothing = {"exact": len(design), "left": 0, "right": 0, "interval": 0}
        return pd.Series((design.x[0].counts() if design.x else nothing) | dropped)

    @property
    def knots(self) -> dict[str, list[Array]]:
        """For each term with a spline of a censored covariate, the knots of each spline in it."""
        return self.model.recipe.terms.knots

    @cached_property
    def extrapolated_mass(self) -> float:
        """The share of the fitted law of X that lies beyond the last known value."""
        design = self.model.design
        if not hasattr(self.x_model, "mass_beyond"):
            raise AttributeError(f"This {self.method} fit has no law of one censored covariate.")
        assert self.x_model is not None
        return self.x_model.mass_beyond(
            design.x[0], design.covariates["x"].matrix, design.law_weights
        )

    @cached_property
    def prediction_law(self) -> Any:
        """The law that predictions average over: the fit's own, or else one fitted for them."""
        return self.model.prediction_law(self.estimate)

    @cached_property
    def baseline(self) -> Any:
        """The baseline hazard of `phreg`: the likelihood's own, or else Breslow's."""
        if "baseline" in self.details:
            return self.details["baseline"]
        if not isinstance(self.model.outcome, StepBaseline):
            raise AttributeError(f"{self.model.outcome.name} has no baseline hazard.")
        rows = self.details.get("filled_design") or self.model.plug_in(self.model.design)
        usable = True if "filled_design" in self.details else rows.complete
        weights = rows.weights * self.details.get("censoring_weights", usable)
        return self.model.outcome.baseline_at(self.estimate.params, rows, weights)

    @cached_property
    def _predictor(self) -> OutcomePredictor:
        return OutcomePredictor(self)

    def predict(
        self, exog: Frame | None = None, which: str | None = None, **options: Any
    ) -> pd.Series:
        """Predict for new rows, or for the rows of the fit.

        A censored row gets the average over the values that it could have, given
        its bounds and covariates. A row with a missing value gets NaN.

        Parameters
        ----------
        exog : data frame, optional
            The columns that the right of the formula uses.
        which : str, optional
            By default the mean of the outcome: for `tobit` the latent mean, for `aft` the
            exponential of the linear predictor, and for `phreg` the hazard ratio against
            the covariates' means. "linear" is the linear predictor. `tobit` also has
            "recorded", "uncensored" and "probability"; `aft`, "median" and "mean".
        offset, exposure, strata : array, column name or number, optional
            Needed only if the fit was given an array.
        below, above : float, optional
            A tobit outcome's limits, if they varied in the fit.
        """
        return self._predictor.predict(exog, which, options)

    def get_prediction(
        self, exog: Frame | None = None, which: str | None = None, **options: Any
    ) -> Prediction:
        """Predictions, as from `predict`, with standard errors and intervals."""
        return self._predictor.with_errors(exog, which, options)

    def predict_survival(self, exog: Frame, times: Any, **options: Any) -> pd.DataFrame:
        """Survival curves of `aft` and `phreg`: a row for each row, and a column for each time."""
        return self._predictor.survival(exog, times, options)

    def ratios(self, alpha: float = 0.05, hazard: bool = False) -> pd.DataFrame:
        """Odds, rate, time or hazard ratios, with their intervals.

        With `hazard`, a Weibull `aft` fitted by likelihood gives hazard ratios instead.
        """
        return ratios(self, alpha, hazard)

    def get_margeff(self, exog: Frame | None = None, at: str = "overall") -> MarginalEffects:
        """Slopes of the prediction in each numeric variable, the true X among them.

        Parameters
        ----------
        exog : data frame, optional
            The rows to take them in; by default, those that the fit used.
        at : {"overall", "mean", "median", "zero"}
            Average over those rows, or take the slopes at that value of the design's columns.
        """
        if isinstance(exog, str):
            # statsmodels takes `at` first.
            return marginal_effects(self, None, exog)
        return marginal_effects(self, exog, at)

    def wald_test_terms(self, skip_single: bool = False) -> Any:
        """Test each term's coefficients jointly, such as all those of a category or a spline."""
        recipe, names = self.model.recipe, self.params.index
        terms = {name: [name] for name in names} if recipe.mean else recipe.terms.by_term
        present = {term: names.intersection(own) for term, own in terms.items()}
        return self._tests_of({t: own for t, own in present.items() if len(own) > skip_single})

    @property
    def fittedvalues(self) -> pd.Series:
        """The predicted mean of each row of the fit; in `mixedlm`, with its random effects."""
        if "cov_re" not in self.details:
            return OutcomePredictor(self, strict=False).predict(None, None, {})
        return subject_effects(self)[1]

    @property
    def resid(self) -> pd.Series:
        """The outcome less `fittedvalues`."""
        if (outcome := self.model.outcome).censored:
            raise AttributeError(f"The outcome of {outcome.name} is censored. See check_residuals.")
        return self.model.endog - self.fittedvalues

    @property
    def random_effects(self) -> dict[Any, pd.Series]:
        """The mean of each subject's effects in `mixedlm`, given its outcomes and bounds."""
        if "cov_re" not in self.details:
            raise AttributeError(f"This {self.method} fit has no random effects.")
        return dict(subject_effects(self)[0].T.items())

    def summary(self, alpha: float = 0.05) -> Summary:
        """The table of coefficients, with the row counts and what the method assumes."""
        model, estimate = self.model, self.estimate
        facts: dict[str, Any] = {"Formula": model.formula, "Method": self.method}
        facts |= row_facts(model, self.nobs, "strictest_limits" in estimate.details)
        facts["Covariance"] = self.cov_type
        if self.inference.sampling.strata is not None:
            strata = self.inference.sampling.strata
            layers = f" in {strata.max() + 1:,} strata" if strata.any() else ""
            facts["Covariance"] += f" ({len(strata):,} clusters{layers})"
        facts |= self.shapes | estimate.facts
        if hasattr(self, "aic"):
            facts["Log-likelihood"] = f"{self.llf:.3f} (AIC {self.aic:.1f}, BIC {self.bic:.1f})"
        for number, knots in enumerate(chain.from_iterable(self.knots.values()), 1):
            facts["Knots" + f" {number}" * (number > 1)] = ", ".join(f"{k:.4g}" for k in knots)
        tables, captions = [self.to_frame(alpha), *estimate.tables.values()], ["", *estimate.tables]
        for key, subject in (("x", "Law of X"), ("c", "Censoring model")):
            laws = estimate.laws.get(key, [])
            for number, law in enumerate(laws if isinstance(laws, list) else [laws], 1):
                label = f"{subject} {number}" if isinstance(laws, list) else subject
                facts[label] = law.name if len(table := law.table) else law.description
                if len(table):
                    tables.append(table)
                    captions.append(f"{label}: {law.description}")
            if key in estimate.laws:
                facts[f"{subject} given"] = model.design.covariates[key].listed
            if key == "x" and hasattr(self, "extrapolated_mass"):
                facts["Beyond the data"] = f"{self.extrapolated_mass:.1%} of that law"
        notes = [*estimate.notes, *(f"{test}." for test in self.tests.values())]
        return Summary(model.outcome.title, facts, tables, captions, notes)

    def save(self, path: str | Path) -> None:
        """Pickle the fit. The file holds the data, and is for this version of censreg only."""
        Path(path).write_bytes(pickle.dumps(self))

    def __repr__(self) -> str:
        return f"<censreg results: {self.method}, {listing([self.model.formula])}>"


def row_facts(model: Any, used: int | None = None, strictest: bool = False) -> dict[str, str]:
    """The lines of a summary that count rows; `used` is how many informed the estimate."""
    recipe, design = model.recipe, model.design
    used = len(design) if used is None else used
    rows = f"{used:,} used, {recipe.n_dropped:,} dropped"
    if recipe.gaps:
        causes = ", ".join(f"{count:,} lack {name}" for name, count in recipe.gaps.items())
        rows += f" ({causes})"
    if used < len(design):
        censored = " censored" * (not strictest)
        rows += (
            f", {len(design) - used:,}{censored} rows left out"
            + " at the strictest limit" * strictest
        )
    facts = {"Rows": rows + ("; sampling weights" if design.weighted else "")}
    for number, x in enumerate(design.x, 1):
        counts = "{exact:,} exact, {left:,} left-, {right:,} right-, {interval:,} interval-"
        text = counts.format(**x.counts()) + "censored"
        text += "; delayed entry" if x.entry is not None else ""
        several = len(design.x) > 1
        facts[f"Censoring {number}" if several else "Censoring"] = (
            f"{x.name}: {text}" if several else text
        )
    return facts
