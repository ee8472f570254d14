"""The published augmentations of weighting and of complete cases: AIPW, ACC and MACC.

Each adds to a base equation a factor with mean zero given (Y, Z), times a conditional
mean of the score under a working law for X. The working law affects precision only.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar, Literal

import numpy as np

from censreg.design.design import Design
from censreg.errors import ConvergenceError, NotApplicableError, OptionError
from censreg.imputers.weighter import CensoringWeighter
from censreg.laws.censoring import (
    CensoringLaw,
    KnownCensoring,
    LogisticCensoring,
    marginal_censoring,
)
from censreg.laws.choice import design_law
from censreg.laws.clock import Clock
from censreg.laws.fitted import FittedLaw, fit_law
from censreg.laws.registry import DensityLaw
from censreg.laws.terms import LawTerms
from censreg.likelihood.search import complete_case_fit
from censreg.methods.base import Model
from censreg.methods.control_variates import add_controls, affordable
from censreg.methods.ipw import IPW, unweighted, weighted_estimate
from censreg.methods.options import Options
from censreg.methods.switch_aipw import SwitchAIPW
from censreg.numerics.louis import Evaluation, features_at
from censreg.numerics.roots import broyden
from censreg.outcomes.base import OrdinaryFit, Outcome
from censreg.results.estimate import Estimate, Inference
from censreg.typing import Array


@dataclass(frozen=True, kw_only=True)
class ACCOptions(Options):
    """Options of ``method="acc"``.

    Parameters
    ----------
    c_model, c_formula
        The model of the censoring time, as for ``"ipw"``.
    x_model, x_formula
        The working law of X, and its covariates.
    guarantee : bool
        Scale the added term by regression, so that it cannot cost precision in large samples.
    """

    c_model: CensoringLaw = "cox"
    c_formula: str | None = None
    x_model: DensityLaw = "spline"
    x_formula: str | None = None
    guarantee: bool = True


@dataclass(frozen=True, kw_only=True)
class MACCOptions(ACCOptions):
    """Options of ``method="macc"``.

    Parameters
    ----------
    c_model, c_formula, x_model, x_formula, guarantee
        As for ``"acc"``.
    positivity : float
        Rows still followed when the marginal chance of that falls to this value count as
        complete. Without it (0), bounded follow-up biases the published equations.
    """

    positivity: float = 0.1


@dataclass(frozen=True, kw_only=True)
class AIPWOptions(MACCOptions):
    """Options of ``method="aipw"``.

    Parameters
    ----------
    c_model, c_formula, x_model, x_formula, guarantee, positivity
        As for ``"macc"``, except that `c_formula` may name the outcome.
    stabilize : bool
        As for ``"ipw"``.
    augmentation : {"optimal", "review", "plain"}
        The mean of the score given (Y, Z), weighted by 1/G - 1, by G, or not at all.
    """

    stabilize: bool = True
    augmentation: Literal["optimal", "review", "plain"] = "optimal"


class AIPW(IPW):
    """Augmented inverse probability weighting."""

    name = "aipw"
    Options: ClassVar[type[ACCOptions]] = AIPWOptions
    options: Any
    assumption = "a right censoring model; the law of X affects precision only"

    @classmethod
    def form_for(cls, outcome: Outcome) -> type[Model]:
        # Where being seen depends on the outcome's own time, the weights are of another kind.
        return SwitchAIPW if cls is AIPW and not outcome.complete_cases_valid else cls

    def check_options(self) -> None:
        super().check_options()
        floor = getattr(self.options, "positivity", 0)
        if not (isinstance(floor, Real) and 0 <= float(floor) < 1):
            raise OptionError(f"positivity must be a probability below 1, not {floor!r}.")
        if self.options.c_model == "logistic":
            raise OptionError(
                f"method={self.name!r} needs the chance of being followed up to each value of X, "
                "which a logistic model does not give. Use a hazard model, such as c_model='cox'."
            )

    @property
    def augmentation(self) -> str:
        """Which weighted mean of the score is added."""
        return self.options.augmentation

    def check_data(self) -> None:
        super().check_data()
        Clock.of(self.design.x[0], "").require_random(self.name)
        self.require_entry_declared()

    def base(self, design: Design, weighter: CensoringWeighter) -> tuple[Estimate, OrdinaryFit]:
        """The estimate that is augmented."""
        return weighted_estimate(self.outcome, design, design.covariates["c"], weighter)

    def log_base_weight(self, weighter: CensoringWeighter, time: Array, z: Array) -> Array:
        """The log of the mean weight that the base gives to a value of X."""
        return weighter.log_stabiliser(time, z)

    def horizon(self, design: Design, clock: Clock) -> float:
        """The last time at which enough rows are still followed."""
        if self.options.positivity == 0:
            return np.inf
        law = marginal_censoring(clock, design.covariates["c"], design.law_weights).law
        past = law.sets.times[np.cumsum(law.drops) > -np.log(self.options.positivity)]
        return float(past.min(initial=clock.time.max()))

    def term(
        self, design: Design, weighter: CensoringWeighter, horizon: float, means: Array
    ) -> tuple[Array, Array | None]:
        """Each row's added term, and its influence on their sum through the first stage."""
        clock, z = Clock.of(design.x[0], ""), design.covariates["c"].matrix
        rows = np.flatnonzero(~clock.censored | (clock.time >= horizon))
        time = np.minimum(clock.time[rows], horizon)
        term = means * design.weights[:, None]
        loads = -term[rows].T * np.exp(-weighter.c_model_.log_survival(time, z[rows]))
        term[rows] += loads.T
        return term, weighter.c_model_.adjustment(time, z[rows], loads)

    def estimate(self, design: Design, inference: Inference | None) -> Estimate:
        (x,), covariates, weighter = design.x, design.covariates["x"], self.weighter()
        estimate, fit = self.base(design, weighter)
        if isinstance(weighter.c_model_, KnownCensoring):
            return unweighted(self, design, inference)
        sampling = (inference or Inference.of(design)).sampling
        estimate.method, estimate.corrected = self.name, self.options.guarantee
        if self.options.guarantee and affordable(sampling) < len(fit.coefficients):
            estimate.notes.append(
                "There are too few groups to fit the added term, so it is left out. "
                f"This method assumes {self.assumption}."
            )
            return estimate
        law = design_law(self.options.x_model, design, working=True)
        working = fit_law(law, x, covariates, design.law_weights)
        horizon, p = self.horizon(design, Clock.of(x, "")), len(fit.coefficients)
        # The published equation takes the residual variance with its degrees of freedom.
        shapes = fit.shapes if self.options.guarantee else self.outcome.classical(fit)[1]
        density, read = self.outcome.parametric(design)

        def term_at(coefficients: Array) -> tuple[Array, Array | None]:
            params = np.concatenate(
                [
                    coefficients,
                    shapes if density is self.outcome else np.ones(len(density.shape_names)),
                    working.vector,
                ]
            )
            means = self._mean_scores(density, read, weighter, working, params, horizon)
            term, adjustment = self.term(design, weighter, horizon, means[:, :p])
            return term, None if adjustment is None else term + adjustment

        term, influence = term_at(fit.coefficients)
        known = estimate.influence is not None and influence is not None
        base = estimate.influence if known else fit.influence
        influence = influence if known else term
        assert base is not None and influence is not None
        if self.options.guarantee:
            shift, influence, _ = add_controls(design, sampling, base, influence)
            estimate.params = estimate.params + shift
        else:
            estimate.params, influence = self._solve(fit, shapes, term_at)
            influence = base + influence
        estimate.influence = influence if known else None
        estimate.laws["x"] = working
        estimate.notes.append(f"This method assumes {self.assumption}.")
        return estimate

    def _solve(
        self,
        fit: OrdinaryFit,
        shapes: Array,
        term_at: Callable[[Array], tuple[Array, Array | None]],
    ) -> tuple[Array, Array]:
        """Solve the published equation, in which the added term moves with the coefficients."""
        likelihood, p = self.outcome.likelihood(fit.design, fit.weights), len(fit.coefficients)
        start, se = fit.coefficients, np.sqrt(np.diag(fit.bread))[:p]

        def base(coefficients: Array) -> Evaluation:
            return likelihood(np.append(coefficients, shapes))

        def equation(coefficients: Array) -> Array:
            return base(coefficients).gradient[:p] + term_at(coefficients)[0].sum(axis=0)

        root = broyden(equation, start, equation(start), base(start).hessian[:p, :p], se)
        if root is None:
            raise ConvergenceError(f"The {self.name} equation has no solution. Use guarantee=True.")
        term, influence = term_at(root)
        bread = np.linalg.inv(-base(root).hessian[:p, :p])
        return root, (term if influence is None else influence) @ bread

    def _mean_scores(
        self,
        outcome: Outcome,
        design: Design,
        weighter: CensoringWeighter,
        working: FittedLaw,
        params: Array,
        horizon: float,
    ) -> Array:
        """Each row's weighted mean of the base's score given (Y, Z), over every value of X."""
        (x,), k, z = design.x, outcome.size(design), design.covariates["c"].matrix
        clock = Clock.of(x, "")
        terms = LawTerms(working.law, x.unbounded(), design.covariates["x"].matrix, k)
        factor = outcome.factor(design, varying=True)
        means = Evaluation.blank(k, len(x))
        with np.errstate(all="ignore"):
            for piece in terms.pieces(
                params, np.flatnonzero(outcome.unit_weights(design)[0]), [factor]
            ):
                rule, rows = piece.rule, piece.nodes.rows
                time, own = clock.time_at(piece.nodes.x[0], rows), z[rows]
                log_followed = weighter.c_model_.log_survival(np.minimum(time, horizon), own)
                followed = np.exp(np.maximum(log_followed, -10)) + np.zeros(time.shape)
                tilt: dict[str, Any] = {
                    "plain": 1.0,
                    "review": followed,
                    "optimal": 1 / followed - 1 + 1e-9,
                }
                tilted = tilt[self.augmentation] + np.zeros(time.shape)
                weight = tilted * np.exp(self.log_base_weight(weighter, time, own))
                features = np.where(rule.weights > 0, features_at([factor], params, piece)[0], 0)
                found = rule.mean(features * weight) / rule.mean(tilted)
                means.records.append((piece.rows, factor.slots, found))
        return means.scores()


class MACC(AIPW):
    """The modified augmented complete case: complete cases, plus the factor of AIPW."""

    name = "macc"
    Options: ClassVar[type[ACCOptions]] = MACCOptions
    assumption = "censoring independent of X and the outcome, and a right censoring model"
    augmentation = "optimal"

    def check_options(self) -> None:
        super().check_options()
        if self.design.covariates["c"].holds_outcome:
            raise NotApplicableError(
                f"method={self.name!r} starts from complete cases, which are biased if censoring "
                "depends on the outcome.",
                "Leave it out of c_formula.",
                ["aipw"],
            )

    def base(self, design: Design, weighter: CensoringWeighter) -> tuple[Estimate, OrdinaryFit]:
        weighter.fit_bounds(design.x[0], design.covariates["c"], design.law_weights)
        fit = complete_case_fit(self.outcome, design)
        estimate = Estimate(
            self.name, fit.coefficients, fit.units, fit.influence, len(design), fit.shapes
        )
        estimate.laws["c"], estimate.leverage = weighter.c_model_, fit.leverage
        return estimate, fit

    def log_base_weight(self, weighter: CensoringWeighter, time: Array, z: Array) -> Array:
        return weighter.c_model_.log_survival(time, z)


class ACC(MACC):
    """The augmented complete case, whose factor is a residual of a logistic model of being exact.

    That model is a cubic in the outcome's residual, with the covariates of `c_formula`.
    `c_model` serves only to shape the added term. It applies at a fixed limit too.
    """

    name = "acc"
    Options = ACCOptions
    assumption = "what complete cases do, and a right logistic model of being exact given (Y, Z)"
    augmentation = "plain"

    def check_data(self) -> None:
        IPW.check_data(self)
        self.require_entry_declared()

    def horizon(self, design: Design, clock: Clock) -> float:
        return np.inf

    def term(
        self, design: Design, weighter: CensoringWeighter, horizon: float, means: Array
    ) -> tuple[Array, Array | None]:
        clock = Clock.of(design.x[0], "")
        covariates = clock.with_entry(design.covariates["c"])
        e, index = self.outcome.residuals(design, covariates)
        e, index = (
            np.clip(values / (np.sqrt(np.average(values**2, weights=design.weights)) or 1), -3, 3)
            for values in (e, index - np.average(index, weights=design.weights))
        )
        curves = np.column_stack([e, e * e, e**3, e * index, index * index])
        wider = covariates.extended(curves, ["e", "e2", "e3", "e:index", "index2"])
        model = LogisticCensoring(design.complete, wider, design.law_weights)
        exact = np.exp(model.log_survival(clock.time, wider.matrix))
        loads = means.T * design.weights
        term = loads * (1 - design.complete / exact)
        # As the factor has mean zero, only the probability that it subtracts has any influence.
        return term.T, model.adjustment(clock.time, wider.matrix, -loads)
