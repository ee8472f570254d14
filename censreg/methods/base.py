"""What every method shares: a design, options, and the way from an estimate to results."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from censreg.design.design import Design
from censreg.errors import NotApplicableError, OptionError, require_count
from censreg.laws.rough import rough_law
from censreg.likelihood.model import fit_to_bounds
from censreg.methods import model_class, options
from censreg.methods.advice import checked_advice
from censreg.methods.covariance import read_covariance
from censreg.methods.problem import Problem
from censreg.numerics.newton import Search
from censreg.numerics.progress import counting
from censreg.outcomes.base import OrdinaryFit, Outcome
from censreg.outcomes.capabilities import Need, TimeToEvent
from censreg.outcomes.layout import Layout
from censreg.results.estimate import Estimate, Inference
from censreg.results.results import Results
from censreg.typing import Array


class Model(ABC):
    """A regression with a method chosen, ready to `fit`."""

    name: ClassVar[str]
    #: The class of the method's own options.
    Options: ClassVar[type[options.Options]] = options.Options
    #: What the method needs to be right, in a few words.
    assumption: ClassVar[str]
    #: What it needs of the outcome.
    needs: ClassVar[frozenset[Need]] = frozenset({Need.ROWS_STAND_ALONE, Need.ONE_VALUE_PER_TERM})
    #: Whether it takes several censored covariates.
    several: ClassVar[bool] = False
    #: Whether the bootstrap can give its covariance.
    resamples: ClassVar[bool] = True
    #: Whether its estimate is the maximum of a likelihood, whose search the caller may steer.
    maximises = False

    def __init__(self, problem: Problem, **given: Any) -> None:
        self.problem = problem
        self.recipe, self.design, self.outcome = problem.recipe, problem.design, problem.outcome
        self.options = self.Options(**given)
        self.check_options()
        if self.recipe.terms.splines and not self.design.complete.all():
            self.place_knots()
        if not self.design.complete.all():
            if len(self.design.x) > 1 and not self.several:
                raise NotApplicableError(
                    f"method={self.name!r} takes one censored covariate, not {len(self.design.x)}.",
                    instead=["auto", "complete_case", "mle", "mi"],
                )
            self.outcome.check_data(self.design)
            for need, reason in self.outcome.lacks(self.design).items():
                if need in self.needs:
                    raise NotApplicableError(
                        f"method={self.name!r} {reason}.", instead=["auto", "mle", "mi"]
                    )
            self.check_data()

    @classmethod
    def form_for(cls, outcome: Outcome) -> type[Model]:
        """The class that carries out this method for an outcome; nearly always itself."""
        return cls

    def place_knots(self) -> None:
        """Set the knots of each spline of X on the values that the method fits."""
        self.recipe, self.design = self.recipe.with_knots(self.design, self.fitted_values())
        self.problem = replace(self.problem, recipe=self.recipe, design=self.design)

    def fitted_values(self) -> list[Array]:
        """A typical value of each covariate in each row; NaN where the method uses none."""
        return [np.where(self.design.complete, x.recorded, np.nan) for x in self.design.x]

    def check_options(self) -> None:  # noqa: B027
        """Refuse a bad value of one of the method's options."""

    def check_data(self) -> None:  # noqa: B027
        """Refuse an outcome or a pattern of censoring for which the method is not valid."""

    def check_inference(self, inference: Inference) -> None:  # noqa: B027
        """Refuse a covariance or a design that the method cannot honour."""

    @abstractmethod
    def estimate(self, design: Design, inference: Inference | None) -> Estimate:
        """Fit a design in which some row is censored.

        Without `inference`, the design is a resample and only `params` is read.
        """

    def uncensored(self, design: Design, inference: Inference | None) -> Estimate:
        """Fit a design in which no row is censored."""
        inference = inference or Inference()
        fit = self.outcome.fit(design, search=inference.search)
        estimate = ordinary_estimate(self.name, fit, corrects=bool(inference.white))
        cause = "No covariate is censored" if design.exact.all() else "Every row's terms are known"
        estimate.notes.append(f"{cause}, so this is the ordinary fit.")
        return estimate

    def run(self, design: Design, inference: Inference | None) -> Estimate:
        """Fit any design."""
        return (self.uncensored if design.complete.all() else self.estimate)(design, inference)

    def fit(
        self,
        cov_type: str | None = None,
        cov_kwds: Mapping[str, Any] | None = None,
        disp: bool = False,
        *,
        start_params: Any = None,
        maxiter: int | None = None,
    ) -> Results:
        """Estimate the model.

        Parameters
        ----------
        cov_type : {"nonrobust", "sandwich", "HC0" to "HC3", "cluster", "bootstrap"}, optional
            The default is valid for the method, its weights and its groups, and
            counts every estimated first stage.
        cov_kwds : dict, optional
            ``groups`` (clusters) and ``strata``, each a column's name or an array;
            for the bootstrap, ``n_resamples`` (500, or 200 where it is the method's default).
        disp : bool
            Print the summary, as well as returning the results.
        start_params : array, optional
            For a likelihood: the coefficients to start from or, for ``"mle"``, all its parameters.
        maxiter : int, optional
            For a likelihood: the most Newton steps in a search, 100 by default. A fit that needs
            more raises an error.
        """
        inference, n_resamples = read_covariance(self.problem, cov_type, cov_kwds)
        if start_params is not None or maxiter is not None:
            inference = replace(inference, search=self._search_options(start_params, maxiter))
        if cov_type == "bootstrap" and not self.resamples:
            raise OptionError(
                f"method={self.name!r} has its own measure of spread, and a bootstrap around it "
                "would add only noise. Leave cov_type out, or bootstrap method='mle'."
            )
        with (
            counting(self.problem.runner.progress, f"fitting {self.name}"),
            checked_advice(self.problem, self.name, inference),
        ):
            self.check_inference(inference)
            estimate = self.run(self.design, inference)
        if self.recipe.countdown is not None:
            estimate.notes.append(f"Warning: {self.recipe.countdown}")
        if estimate.final_covariance is not None:
            (kind, covariance), df = estimate.final_covariance, estimate.df
        elif (kind := inference.resolve(estimate)) == "bootstrap":
            task = partial(self._resample, estimate, inference)
            count = n_resamples or (200 if inference.kind is None else 500)
            draws = self.problem.runner.replicate(task, count, "bootstrap samples")
            estimate.facts["Bootstrap samples"] = len(draws)
            covariance, df = np.atleast_2d(np.cov(draws, rowvar=False)), inference.sampling.df
        else:
            covariance, df = inference.covariance(estimate)
        results = self.results_class()(
            self, estimate, inference, kind, covariance + estimate.widening, df
        )
        if disp:
            print(results.summary())
        return results

    def _search_options(self, start_params: Any, maxiter: int | None) -> Search:
        if not (self.maximises or self.design.complete.all()):
            raise OptionError(
                f"start_params and maxiter are for a likelihood, and method={self.name!r} solves "
                "other equations on these data. Leave them out."
            )
        most_steps = Search.most_steps if maxiter is None else maxiter
        require_count("maxiter", most_steps, 1, 1_000_000)
        return Search(None if start_params is None else np.asarray(start_params, float), most_steps)

    def results_class(self) -> type[Results]:
        """What `fit` returns."""
        return Results

    def _resample(
        self, estimate: Estimate, inference: Inference, rng: np.random.Generator
    ) -> Array:
        return self.replicate(estimate, inference.sampling.resample(len(self.design), rng))

    def replicate(self, estimate: Estimate, counts: Array) -> Array:
        """The coefficients when each row counts so many times; choices made for `estimate` hold."""
        return self.run(self.design.reweighted(counts), None).params

    def plug_in(self, design: Design) -> Design:
        """The design as the method sees it; a method that fills values in overrides this."""
        return design

    def prediction_law(self, estimate: Estimate) -> Any:
        """The law over which the prediction of a censored row is averaged."""
        if "x" in estimate.laws:
            return estimate.laws["x"]
        # The coefficients owe nothing to this law; only a censored row's prediction does.
        design, given = self.design, {}
        if len(design.x) > 1:
            # A chain of splines would take a thousand times as long as the fit.
            laws = (rough_law(design, number) for number in range(len(design.x)))
            given["x_model"] = [law.name if law else "normal" for law in laws]
        try:
            model = model_class("mle")(self.problem, **given)
        except NotApplicableError:
            # The outcome cannot inform the law, so the bounds alone must.
            return fit_to_bounds(given.get("x_model", "spline"), design)
        return model.estimate(model.design, Inference()).laws["x"]

    def require_entry_declared(self) -> None:
        """A method that uses a law must know whether rows were selected on X."""
        for name, column in self.recipe.likely_entries:
            raise OptionError(
                f"No value of {name} falls below {column!r}, which suggests that rows entered the "
                f"study only if X exceeded it. Ignoring that biases method={self.name!r}. Write "
                f"entry={column} in cens() if they did, or entry=False if they did not."
            )

    def require_joint_outcomes(self) -> None:
        """Refuse to draw a subject's value under a model that takes its rows as independent."""
        if self.design.per_subject and not self.outcome.models_groups:
            raise NotApplicableError(
                f"method={self.name!r} needs the joint distribution of a subject's outcomes, and "
                f"{self.outcome.name} takes them as independent, which would bias it.",
                "Use mixedlm.",
                ["mle"],
            )

    @property
    def layout(self) -> Layout:
        """The outcome's parameters."""
        return self.outcome.layout(self.design)

    @property
    def formula(self) -> str:
        """The formula, as written."""
        return self.recipe.formula

    @property
    def endog_names(self) -> str:
        """The outcome's name."""
        return self.recipe.response_name

    @property
    def exog_names(self) -> list[str]:
        """The names of the design's columns."""
        return list(self.design.scaling.names)

    @property
    def endog(self) -> Array:
        """The outcome in the usable rows."""
        return self.outcome.observed(self.design.y)[0].copy()

    @property
    def exog(self) -> Array:
        """The design in the usable rows, with each censored value at its recorded one."""
        return self.design.exog * self.design.scaling.spread + self.design.scaling.center

    @property
    def row_labels(self) -> pd.Index:
        """The index labels of the usable rows."""
        return self.design.labels

    def __repr__(self) -> str:
        return f"<censreg {self.outcome.name} model: {self.name}, {self.formula!r}>"


def ordinary_estimate(
    method: str, fit: OrdinaryFit, influence: bool = True, corrects: bool = True
) -> Estimate:
    """An ordinary fit, reported as statsmodels would; it `corrects` a sandwich's intervals."""
    outcome, p = fit.outcome, len(fit.coefficients)
    covariance, shapes = outcome.classical(fit)
    return Estimate(
        method,
        fit.coefficients,
        fit.units,
        fit.influence if influence else None,
        len(fit.rows),
        shapes,
        model_covariance=covariance,
        leverage=fit.leverage if influence and corrects else None,
        with_shapes=(fit.bread, fit.evaluation.scores(fit.bread))
        if isinstance(outcome, TimeToEvent) and outcome.shape_names
        else None,
        df=len(fit.rows) - p if outcome.uses_t else np.inf,
        llf=fit.evaluation.value,
        n_parameters=p + len(set(outcome.shape_names) - outcome.uncounted),
    )
