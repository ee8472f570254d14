"""Baselines that treat a made-up value as the true one. They are biased."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Literal

import numpy as np

from censreg.design.design import Design
from censreg.errors import DataError, OptionError, require_choice, which_rows
from censreg.methods.base import Model, ordinary_estimate
from censreg.methods.options import Options
from censreg.outcomes.capabilities import Need
from censreg.reading.censored import Censored
from censreg.results.estimate import Estimate, Inference
from censreg.typing import Array

_FRACTIONS: dict[object, float] = {"limit": 1.0, "half": 0.5, "sqrt2": np.sqrt(0.5)}


class Naive(Model):
    """Use each bound, or each interval's midpoint, as if it were exact."""

    name = "naive"
    needs = frozenset({Need.ROWS_STAND_ALONE})
    several = True
    assumption = "biased: takes bounds as values"

    def values(self, x: Censored) -> Array:
        """What stands in for the covariate."""
        return x.recorded

    def fitted_values(self) -> list[Array]:
        return [self.values(x) for x in self.design.x]

    def describe(self) -> str:
        """What the method does, for the summary."""
        return "it treats each bound, or each interval's midpoint, as the true value"

    def plug_in(self, design: Design) -> Design:
        filled = design.filled([self.values(x) for x in design.x])
        finite = np.isfinite(filled.exog)
        if not finite.all():
            term = design.scaling.names[int(np.argmin(finite.all(axis=0)))]
            raise DataError(
                f"{term} is infinite or undefined at the value that method={self.name!r} puts in "
                f"{which_rows(~finite.all(axis=1), design.labels)}.",
                "Use method='substitution' with a fill= at which it exists.",
                ["auto", "mle"],
            )
        return filled

    def estimate(self, design: Design, inference: Inference | None) -> Estimate:
        estimate = ordinary_estimate(self.name, self.outcome.fit(self.plug_in(design)))
        estimate.biased = True
        estimate.notes.append(
            f"This method is biased, however large the sample: {self.describe()}. Use it only "
            "for comparison, and report method='auto'."
        )
        return estimate


@dataclass(frozen=True, kw_only=True)
class SubstitutionOptions(Options):
    """Options of ``method="substitution"``.

    Parameters
    ----------
    fill : number, {"limit", "half", "sqrt2"} or callable, optional
        A callable gets the limits as an array. By default a value below a positive limit gets half
        of it, and any other its limit. An interval that starts above zero has no limit, and gets
        its midpoint unless `fill` is a number.
    """

    fill: float | Literal["limit", "half", "sqrt2"] | Callable[[Array], Array] | None = None


class Substitution(Naive):
    """Replace each censored value by a constant, or by a function of its limit."""

    name = "substitution"
    Options = SubstitutionOptions
    options: SubstitutionOptions
    assumption = "biased: takes a fixed fill as the value"

    def check_options(self) -> None:
        fill = self.options.fill
        if not (fill is None or callable(fill) or isinstance(fill, Real)):
            require_choice("fill", fill, _FRACTIONS)

    def values(self, x: Censored) -> Array:
        fill = self.options.fill
        if isinstance(fill, Real):
            return np.where(x.exact, x.lower, float(fill))
        below = x.left | (x.interval & (x.lower == 0))
        limited = below | x.right
        limits, values = np.where(below, x.upper, x.lower)[limited], x.recorded.copy()
        if fill is None:
            values[limited] = np.where(below[limited] & (limits > 0), limits / 2, limits)
        elif callable(fill):
            filled = np.asarray(fill(limits), dtype=float)
            if filled.shape not in ((), limits.shape):
                raise OptionError("fill must return one number for each limit that it is given.")
            values[limited] = filled
        else:
            values[limited] = limits * _FRACTIONS[fill]
        return values

    def describe(self) -> str:
        fill = self.options.fill
        words: dict[object, str] = {
            None: "half of a lower limit, or else the limit",
            "limit": "the limit",
            "half": "half the limit",
            "sqrt2": "the limit over root two",
        }
        value = "a function of the limit" if callable(fill) else words.get(fill, str(fill))
        return f"it replaces each censored value by {value}"
