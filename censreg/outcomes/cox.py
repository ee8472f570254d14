"""Cox's proportional hazards model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from censreg.design.design import SMALL_STRATUM, Covariates, Design
from censreg.design.response import Response
from censreg.errors import ConvergenceError, DataError, NotApplicableError, require_choice
from censreg.numerics.derivatives import Derivatives
from censreg.numerics.distributions import capped_exp
from censreg.numerics.factors import Factor, IndexedFactor, Linear
from censreg.numerics.newton import maximize
from censreg.numerics.partial_likelihood import PartialLikelihood
from censreg.numerics.risk_sets import EfronRiskSets, RiskSets, step_sums
from censreg.outcomes.base import OrdinaryFit, Outcome
from censreg.outcomes.capabilities import StepBaseline
from censreg.outcomes.censored import censored_outcome, require_own_follow_up
from censreg.outcomes.layout import ParameterBlock
from censreg.outcomes.least_squares import LeastSquares, scaling_rows
from censreg.typing import Array, Value

#: The most pieces in one stratum's baseline, and in all, when a likelihood needs them.
_MOST_PIECES, MAX_BASELINE = 16, 200
_EVENTS_PER_PIECE = 20
#: Information for each event, on standardised columns, below which a coefficient is arbitrary.
_NO_INFORMATION = 1e-8


@dataclass(frozen=True, eq=False)
class Baseline:
    """The jumps of a baseline cumulative hazard, at the mean of the covariates."""

    sets: RiskSets
    jumps: Array

    def at(self, time: float, strata: Array | None, n: int) -> Array:
        """The cumulative hazard at one time, in each row's stratum."""
        first, last = (self.sets.steps_until(np.full(n, end), strata) for end in (-np.inf, time))
        return step_sums(first, last, self.jumps)


class _Scattered:
    """A partial likelihood on spells, seen as one on the rows that own them."""

    def __init__(self, partial: PartialLikelihood, owners: Array, n: int) -> None:
        self.partial, self.owners, self.n = partial, owners, n
        self.value, self.gradient, self.hessian = partial.value, partial.gradient, partial.hessian

    def scores(self, projection: Array | None = None) -> Array:
        parts = self.partial.scores(projection)
        return np.column_stack([np.bincount(self.owners, column, self.n) for column in parts.T])


@dataclass(frozen=True, eq=False)
class _AgainstRiskSets(LeastSquares):
    """Each row is measured from the means of the risk sets that it belongs to."""

    found: _Scattered

    def _centres(self, columns: Array) -> Array:
        return self.found.partial.mean(columns[self.found.owners].T)

    def rows_of(self, columns: Array) -> Array:
        partial, centred = self.found.partial, columns.copy()
        exposure = partial.sets.exposure(partial.jumps)
        centres = partial.sets.exposure(self._centres(columns) * partial.jumps)
        centred[self.found.owners] -= (centres / np.where(exposure > 0, exposure, 1)).T
        return self.whiten(centred)

    def scores_of(self, columns: Array) -> Array:
        scores = super().scores_of(columns)
        scores[self.found.owners] -= self.found.partial.integral(self._centres(columns)).T
        return scores


class HazardRatio(Outcome):
    """What the forms of the model share. The outcome is stored as time, event and entry."""

    name, title = "phreg", "Proportional hazards regression"
    ratio_name, default_target = "hazard ratio", "hazard_ratio"
    row_options = ("offset", "entry", "strata")
    has_intercept, censored = False, True
    runaway = "Some group of rows has no events. Remove that term, or merge categories."

    def read(self, response: Response) -> Array:
        y = censored_outcome(response, self.name)
        if y.side != "right":
            raise NotApplicableError(
                f"phreg needs right-censored times, and {y.name} has others. Use aft."
            )
        return np.array(
            [y.lower, y.exact, np.full(len(y), -np.inf) if y.entry is None else y.entry]
        )

    def observed(self, y: Array) -> tuple[Array, Value]:
        return y[0], 1.0

    def mean(self, eta: Value) -> Value:
        return capped_exp(eta)

    mean_slope = mean

    def link(self, mean: Value) -> Value:
        return np.log(mean)

    def start(self, y: Array, exog: Array, offset: Value, weights: Array) -> Array:
        return np.append(np.zeros(exog.shape[1]), np.ones(len(self.shape_names)))

    def report(self, shapes: Array) -> dict[str, float]:
        return {}

    def prior_scale(self, design: Design) -> tuple[Array, Value, Array]:
        return np.zeros(design.exog.shape[1]), 1.0, np.ones(len(self.shape_names))

    def shape_blocks(self) -> list[ParameterBlock]:
        return [ParameterBlock.plain("baseline", self.shape_names, "positive")]

    def feasible(self, shapes: Array, centre: Array) -> Array:
        return centre * np.exp(shapes / centre - 1)

    def log_density(self, value: Value, parameters: Sequence[Value]) -> Value:
        """The parameters are the linear predictor, the baseline's integral, and its level."""
        eta, cumulative, level = parameters
        return value * (eta + np.log(level)) - cumulative * capped_exp(eta)

    def derivatives(self, value: Value, parameters: Sequence[Value]) -> Derivatives:
        eta, cumulative, level = parameters
        falling = -capped_exp(eta)
        spent = falling * cumulative
        second = {(0, 0): spent, (0, 1): falling, (2, 2): -value / level**2}
        return Derivatives([value + spent, falling, value / level], second)


class Cox(HazardRatio, StepBaseline):
    """The partial likelihood, with Breslow's or Efron's treatment of ties."""

    def __init__(self, ties: str = "breslow") -> None:
        require_choice("ties", ties, ("breslow", "efron"))
        self.ties = ties

    def events(self, y: Array) -> Array:
        return y[1] > 0

    def check_data(self, design: Design) -> None:
        require_own_follow_up(design, design.y[0], self.events(design.y))

    def spells(self, design: Design, rows: Array) -> tuple[Array, Array, Array]:
        """The row that owns each spell at risk, its time, event and entry, and its columns."""
        return rows, design.y[:, rows], design.exog.T[:, rows]

    def likelihood(self, design: Design, weights: Array) -> Any:
        owners, (time, event, entry), columns = self.spells(design, np.flatnonzero(weights))
        if not event.any():
            raise DataError("The rows that this method can use hold no event.", instead=["mle"])
        strata = design.extras.get("strata")
        entry = entry if (entry > -np.inf).any() else None
        sets = RiskSets(
            time, event > 0, weights[owners], entry, None if strata is None else strata[owners]
        )
        sets = EfronRiskSets(sets) if self.ties == "efron" else sets
        offset = design.offset[owners]
        return lambda b: _Scattered(
            PartialLikelihood(sets, columns, b, offset), owners, len(design)
        )

    def fit(self, design: Design, *args: Any, **keywords: Any) -> OrdinaryFit:
        fit = super().fit(design, *args, **keywords)
        values, vectors = np.linalg.eigh(-fit.evaluation.hessian)
        if values[0] < _NO_INFORMATION * (fit.weights @ design.y[1]):
            name = design.scaling.names[np.abs(vectors[:, 0]).argmax()]
            raise DataError(
                f"{name!r} orders the events perfectly, or never differs among the rows at risk, "
                "so its coefficient cannot be estimated. Remove it, or use fewer strata."
            )
        return fit

    def as_least_squares(self, fit: OrdinaryFit) -> LeastSquares:
        found, n = fit.evaluation, len(fit.design)
        assert isinstance(found, _Scattered)
        expected, residuals = (
            np.bincount(found.owners, values, n)
            for values in (np.maximum(found.partial.expected, 0), found.partial.residuals)
        )
        return _AgainstRiskSets(self.slopes(fit)[1], scaling_rows(expected), residuals, found)

    def linked_rows(self, design: Design) -> Array | None:
        strata = design.extras.get("strata")
        if strata is None or not (small := np.bincount(strata)[strata] < SMALL_STRATUM).any():
            return None
        return np.unique(np.where(small, -1 - strata, np.arange(len(strata))), return_inverse=True)[
            1
        ]

    def _rough(self, design: Design, exog: Array) -> PartialLikelihood:
        """A quick fit to some columns, or to none if they have no finite one."""
        model, reduced = (
            Cox(self.ties),
            replace(design, exog=np.nan_to_num(exog, posinf=0, neginf=0)),
        )
        likelihood = model.likelihood(reduced, design.weights)
        try:
            return likelihood(maximize(likelihood, np.zeros(exog.shape[1]), 0.5, 15).params).partial
        except ConvergenceError:
            return likelihood(np.zeros(exog.shape[1])).partial

    def residuals(self, design: Design, covariates: Covariates) -> tuple[Array, Array]:
        partial = self._rough(design, covariates.matrix[:, 1:])
        return partial.residuals / design.weights, partial.index

    def score_residuals(self, design: Design, eta: Array, shapes: Array) -> Array:
        fixed = replace(design, extras=design.extras | {"offset": eta})
        return self._rough(fixed, design.exog[:, :0]).residuals / design.weights

    def summaries(self, design: Design, covariates: Covariates) -> dict[str, Array]:
        return {
            "event": design.y[1],
            "cumulative hazard": design.y[1] - self.residuals(design, covariates)[0],
        }

    def parametric(self, design: Design) -> tuple[Outcome, Design]:
        """Cut a rough Breslow baseline into pieces, each with a free multiplier.

        The steps keep their places, so this is the full nonparametric baseline up to its
        shape within a piece, and every likelihood method applies without further code.
        """
        rough = self._rough(design, design.exog)
        sets = getattr(rough.sets, "base", rough.sets)
        jumps = (
            rough.sets.merged(rough.jumps) if isinstance(rough.sets, EfronRiskSets) else rough.jumps
        )
        layers = np.zeros(len(sets), int) if sets.step_strata is None else sets.step_strata
        events = np.bincount(layers, sets.deaths)
        before = np.cumsum(sets.deaths) - sets.deaths - (np.cumsum(events) - events)[layers]
        counts = np.clip(events // _EVENTS_PER_PIECE, 1, _MOST_PIECES)[layers]
        within = (before / events[layers] * counts + 1e-9).astype(int)
        piece = np.unique(layers * _MOST_PIECES + within, return_inverse=True)[1]
        if piece.max() >= MAX_BASELINE:
            raise DataError(
                f"These strata need {piece.max() + 1} baseline parameters, and "
                "a likelihood takes up "
                f"to {MAX_BASELINE}.",
                "Use fewer strata.",
                ["auto"],
            )
        own = piece[rough.sets.step] if isinstance(rough.sets, EfronRiskSets) else piece
        members = own == np.arange(piece.max() + 1)[:, None]
        extras = {
            "cumulative": rough.sets.exposure(members * rough.jumps),
            # A censored row has no level of its own; any positive number serves.
            "level": rough.sets.at_event(members * rough.jumps) + (design.y[1] == 0),
        }
        return PiecedBaseline(Baseline(sets, jumps), piece, rough.coefficients), replace(
            design, extras=design.extras | extras
        )

    def baseline_at(self, coefficients: Array, design: Design, weights: Array) -> Baseline:
        partial = Cox().likelihood(design, weights)(coefficients).partial
        return Baseline(partial.sets, partial.jumps)

    def survival(self, fitted: Baseline, design: Design, time: float) -> tuple[Value, Any]:
        cumulative = fitted.at(time, design.extras.get("strata"), len(design))
        return np.log(np.maximum(cumulative, 1e-300)), lambda eta: np.exp(-capped_exp(eta))


class PiecedBaseline(HazardRatio):
    """The full likelihood, whose shapes multiply the pieces of a baseline."""

    def __init__(self, baseline: Baseline, piece: Array, guess: Array) -> None:
        self.baseline, self.piece, self.guess = baseline, piece, guess
        self.shape_names = tuple(f"baseline {j + 1}" for j in range(piece.max() + 1))

    def start(self, y: Array, exog: Array, offset: Value, weights: Array) -> Array:
        return np.append(self.guess, np.ones(len(self.shape_names)))

    def factor(self, design: Design, varying: bool) -> Factor:
        shapes = self.layout(design).positions("baseline")
        baseline = [Linear(design.extras[key].T, shapes) for key in ("cumulative", "level")]
        return IndexedFactor(
            self,
            lambda nodes: design.y[1, nodes.rows],
            [self.predictor(design, varying), *baseline],
        )

    def details(self, shapes: Array) -> dict[str, Any]:
        return {"baseline": replace(self.baseline, jumps=self.baseline.jumps * shapes[self.piece])}
