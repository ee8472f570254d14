"""Threshold regression (Qian, Chiou, Maye, Atem, Johnson and Betensky, 2018).

The outcome is regressed on whether X is known to have passed a threshold. Dividing that
coefficient by the difference in mean X between the two groups gives the slope.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from numbers import Real
from typing import Literal

import numpy as np

from censreg.design.design import Design
from censreg.errors import DataError, NotApplicableError, OptionError
from censreg.laws.clock import Clock
from censreg.laws.steps.cox import StepLaw
from censreg.likelihood.search import complete_case_fit
from censreg.methods.base import Model
from censreg.methods.complete_case import require_exact_rows
from censreg.methods.law_check import chi_square_test
from censreg.methods.options import Options
from censreg.numerics.risk_sets import RiskSets
from censreg.numerics.scaling import Scaling
from censreg.results.estimate import Estimate, Inference
from censreg.typing import Array

#: With more of the upper group beyond the data than this, its mean is not known.
_MOST_UNSEEN = 0.25


@dataclass
class _Split:
    """For each possible threshold: the groups' weights and mean values, and their gap."""

    thresholds: Array
    below: Array
    above: Array
    upper_mean: Array
    gap: Array


class _Curve:
    """Kaplan-Meier's curve of a right-censored column, with its leftover mass at the last time."""

    def __init__(self, time: Array, exact: Array, weights: Array) -> None:
        self.time, self.exact, self.weights = time, exact, weights
        sets = RiskSets(time, exact, weights)
        self.law = StepLaw.kaplan_meier(sets)
        self.steps, self.survival = sets.times, self.law.survival
        #: The area under the curve past each step.
        self.area = np.cumsum((self.survival * np.diff(self.steps, append=time.max()))[::-1])[::-1]
        self.mean = self.steps[0] + self.area[0]

    def split(self, thresholds: Array, deletion: bool) -> _Split:
        step, order = np.searchsorted(self.steps, thresholds, "right") - 1, np.argsort(self.time)
        passed = np.searchsorted(self.time[order], thresholds, "right") - 1
        everyone, seen, total = (
            np.cumsum((self.weights * values)[order])[passed]
            for values in (1, self.exact, self.exact * self.time)
        )
        upper_mean = self.steps[step] + self.area[step] / self.survival[step]
        above = self.weights.sum() - everyone
        if deletion:
            return _Split(thresholds, seen, above, upper_mean, upper_mean - total / seen)
        gap = (upper_mean - self.mean) * self.weights.sum() / everyone
        return _Split(thresholds, everyone, above, upper_mean, gap)

    def influences(self, split: _Split, deletion: bool) -> tuple[Array, Array]:
        """Each row's influence on the upper mean and on the gap, at one threshold."""
        (threshold,), (gap,), weights = split.thresholds, split.gap, self.weights
        later, below = self.steps > threshold, self.time <= threshold
        loads = -np.array([self.area * later / self.survival[~later][-1], self.area])
        upper, overall = self.law.influence(loads, np.empty((2, 0))).T
        if deletion:
            lower = (
                weights
                * (below & self.exact)
                * (self.time - (split.upper_mean - gap))
                / split.below
            )
            return upper, upper - lower
        share = split.below / weights.sum()
        return upper, (upper - overall - gap * weights * (below - share) / weights.sum()) / share


@dataclass(frozen=True, kw_only=True)
class ThresholdOptions(Options):
    """Options of ``method="threshold"``.

    Parameters
    ----------
    kind : {"residual", "deletion", "complete"}
        "deletion" drops rows censored before the threshold, and "complete" keeps them; both are
        biased if X is related to Z. "residual" first removes Z by the complete-case fit.
    threshold : float, optional
        On the scale of X. By default, the exact value that gives the test the most power.
    """

    kind: Literal["residual", "deletion", "complete"] = "residual"
    threshold: float | None = None


class Threshold(Model):
    """Linear regression through a threshold, for one covariate censored on one side."""

    name = "threshold"
    Options = ThresholdOptions
    options: ThresholdOptions
    assumption = "censoring independent of everything, and spanning the range of X"

    def check_options(self) -> None:
        if not isinstance(self.options.threshold, Real | None):
            raise OptionError(f"threshold must be a number, not {self.options.threshold!r}.")

    def check_data(self) -> None:
        design, (x,) = self.design, self.design.x
        require_exact_rows(design, self.name)
        clock, varying = Clock.of(x, "method='threshold'"), design.varying
        simple = self.outcome.quadratic and not self.outcome.models_groups and x.entry is None
        simple = simple and len(varying.positions) == 1 and design.scaling.intercept is not None
        if simple and not varying.companions and varying.multipliers[0] is None:
            rises = np.diff(self._column(np.sort(x.bound)))
            if np.isfinite(rises).all() and ((rises >= 0).all() or (rises <= 0).all()):
                #: What turns the column into a right-censored time.
                self.sign = clock.sign * (1 if rises.sum() > 0 else -1)
                return
        raise NotApplicableError(
            "method='threshold' needs ols with an intercept, and X in one term of "
            "its own that rises "
            "or falls with it, without delayed entry.",
            instead=["auto"],
        )

    def _column(self, values: Array) -> Array:
        return self.design.varying.at(np.zeros(len(values), int), [values[None]], strict=False)[0][
            0
        ]

    def replicate(self, estimate: Estimate, counts: Array) -> Array:
        if self.design.complete.all():
            return super().replicate(estimate, counts)
        held = estimate.details["threshold"], estimate.details["correction"] is not None
        return self.estimate(self.design.reweighted(counts), None, held).params

    def _split(self, curve: _Curve, threshold: float | None) -> _Split:
        deletion = self.options.kind != "complete"
        if threshold is not None:
            time = self.sign * self._column(np.array([float(threshold)]))
            if not curve.steps[0] <= time[0] < curve.time.max():
                raise DataError(
                    f"threshold={threshold:g} needs exact values before it and rows past it."
                )
            return curve.split(time, deletion)
        with np.errstate(all="ignore"):
            every = curve.split(curve.steps, deletion)
            power = np.abs(every.gap) / np.sqrt(1 / every.below + 1 / every.above)
        # The outcome plays no part in the search, so the test needs no correction for it.
        usable = np.minimum(every.below, every.above) >= np.clip(curve.weights.sum() / 20, 5, 50)
        if not usable.any():
            raise DataError(
                "No threshold has enough rows on both sides.", instead=["complete_case"]
            )
        return curve.split(curve.steps[[np.argmax(np.where(usable, power, -1))]], deletion)

    def _regression(
        self, design: Design, above: Array, weights: Array
    ) -> tuple[Array, Array, Array, Array]:
        """Coefficients, their influence, the shapes and the rows, with an indicator for X."""
        (j,), first = design.varying.positions, design.scaling.intercept
        exog = design.exog.copy(order="F")
        exog[:, j] = above
        if self.options.kind != "residual":
            fit = self.outcome.fit(replace(design, exog=exog), weights)
            return fit.coefficients, fit.influence, fit.shapes, fit.rows
        complete, own = complete_case_fit(self.outcome, design), np.array([first, j])
        params, influence = complete.coefficients.copy(), complete.influence.copy()
        params[own], influence[:, own] = 0, 0
        reduced = replace(
            design,
            y=design.y - exog @ params,
            exog=exog[:, own],
            scaling=design.scaling.select(own),
        )
        fit, weighted = self.outcome.fit(reduced, weights), exog[:, own].T * weights
        carried = influence @ np.linalg.solve(weighted @ exog[:, own], weighted @ exog).T
        params[own], influence[:, own] = fit.coefficients, fit.influence - carried
        return params, influence, complete.shapes, fit.rows

    def estimate(
        self, design: Design, inference: Inference | None, held: tuple[float, bool] | None = None
    ) -> Estimate:
        (x,), (j,), scaling = design.x, design.varying.positions, design.scaling
        deletion, time = self.options.kind != "complete", self.sign * self._column(x.bound)
        curve = _Curve(time, x.exact, design.weights)
        threshold = held[0] if held else self.options.threshold
        split = self._split(curve, threshold)
        above = time > split.thresholds[0]
        weights = design.weights * (above | x.exact | (not deletion))
        params, influence, shapes, rows = self._regression(design, above, weights)
        threshold = float(
            x.bound[np.argmax(time == split.thresholds[0])] if threshold is None else threshold
        )
        sampling = (inference or Inference()).sampling
        test = chi_square_test(
            "Test of a zero slope", params[[j]], sampling.covariance(influence[:, [j]]), sampling
        )
        unseen = curve.survival[-1] / curve.survival[curve.steps <= split.thresholds[0]][-1]
        estimate = Estimate(
            self.name, params, scaling, influence, len(rows), shapes, tests={"slope": test}
        )
        estimate.facts = {
            "Threshold": f"{threshold:.6g} ({self.options.kind})",
            "Step at the threshold": params[j],
        }
        estimate.details = {
            "threshold": threshold,
            "indicator_coef": float(params[j]),
            "correction": None,
        }
        # A stated threshold asks for the published slope; the note below gives its inflation.
        known = unseen < _MOST_UNSEEN or self.options.threshold is not None
        if not (held[1] if held else known and not Clock.of(x, "").fixed):
            return _test_only(
                estimate, j, f"{x.name} {'>' if x.side == 'right' else '<'} {threshold:g}", unseen
            )
        (gap,), lower_mean = split.gap, (split.upper_mean - split.gap)[0]
        of_upper, of_gap = curve.influences(split, deletion)
        slope = params[j] / gap
        of_slope = (influence[:, j] - slope * of_gap) / gap
        params[scaling.intercept] -= slope * lower_mean
        influence[:, scaling.intercept] -= of_slope * lower_mean + slope * (of_upper - of_gap)
        params[j], influence[:, j] = self.sign * slope, self.sign * of_slope
        estimate.details["correction"] = float(gap * scaling.spread[j])
        estimate.notes.append(
            f"Threshold regression assumes {self.assumption}. {unseen:.0%} of the upper group lies "
            "beyond the data and is taken to lie at their end, which inflates the slope."
        )
        if self.options.kind != "residual" and len(params) > 2:
            estimate.notes.append("It also assumes that X is unrelated to the other covariates.")
        return estimate


def _test_only(estimate: Estimate, j: int, name: str, unseen: float) -> Estimate:
    """Report the step at the threshold, and nothing that could be read as a slope."""
    assert estimate.influence is not None
    estimate.notes.append(
        f"Censoring ends before X does ({unseen:.0%} of the upper group lies "
        "beyond the data), so the "
        "slope cannot be recovered. Only the step at the threshold, and its test, are valid."
    )
    scaling = Scaling((name,), np.zeros(1), np.ones(1), None)
    return replace(
        estimate, params=estimate.params[[j]], influence=estimate.influence[:, [j]], scaling=scaling
    )
