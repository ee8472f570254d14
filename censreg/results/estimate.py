"""What a method hands back, and how that becomes a covariance."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from censreg.design.design import Design
from censreg.errors import OptionError
from censreg.numerics.leverage import Leverage, absorbing
from censreg.numerics.newton import Search
from censreg.numerics.sandwich import Sampling
from censreg.numerics.scaling import Units
from censreg.typing import Array, Value


@dataclass(frozen=True)
class Test:
    """A test of one of a method's assumptions."""

    __test__ = False

    name: str
    statistic: float
    df: int
    pvalue: float
    #: If finite, the statistic was referred to an F distribution with this denominator.
    df_denom: float = np.inf

    def __str__(self) -> str:
        if np.isfinite(self.df_denom):
            # Korn and Graubard's adjustment, for a covariance that rests on few clusters.
            ratio = self.statistic * self.df_denom / ((self.df_denom + self.df - 1) * self.df)
            return (
                f"{self.name}: adjusted Wald F({self.df}, {self.df_denom:.0f}) = {ratio:.2f}, "
                f"p = {self.pvalue:.3g}"
            )
        return f"{self.name}: chi2({self.df}) = {self.statistic:.2f}, p = {self.pvalue:.3g}"


@dataclass(eq=False)
class Estimate:
    """Coefficients on the standardised scale, with what is known about their error."""

    method: str
    params: Array
    scaling: Units
    #: Each row's share of the error, first stages included; None if no formula is known.
    influence: Array | None
    nobs: int
    #: The outcome's other parameters, unconstrained.
    shapes: Array
    #: The covariance if the model is right, and its degrees of freedom.
    model_covariance: Array | None = None
    df: Value = np.inf
    #: What corrects a sandwich in small samples; None leaves it as statsmodels has it.
    leverage: Leverage | None = None
    #: Whether the corrected sandwich is the estimate's own covariance. A published method keeps
    #: its published standard errors, and by default its degrees of freedom take the correction.
    corrected: bool = False
    #: The model-based covariance and the influence of the coefficients and the shapes together.
    with_shapes: tuple[Array | None, Array] | None = None
    #: A covariance that the method has already worked out, with its name.
    final_covariance: tuple[str, Array] | None = None
    #: Added to whichever covariance is chosen.
    widening: Value = 0.0
    #: What a law's prior adds to the covariance of the coefficients and that law together.
    widening_with_law: Value = 0.0
    llf: float | None = None
    n_parameters: float = 0
    #: The fitted laws, under "x" and "c".
    laws: dict[str, Any] = field(default_factory=dict)
    #: Whether the estimate is inconsistent even when the models are right.
    biased: bool = False
    notes: list[str] = field(default_factory=list)
    tests: dict[str, Test] = field(default_factory=dict)
    #: Figures for the head of the summary, by label.
    facts: dict[str, Any] = field(default_factory=dict)
    #: Further tables for the summary, by caption.
    tables: dict[str, Any] = field(default_factory=dict)
    #: Whatever else the results expose as attributes, by name.
    details: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Inference:
    """The covariance that the caller chose; `kind` is None for the method's default."""

    kind: str | None = None
    sampling: Sampling = field(default_factory=Sampling)
    #: Whether the data have sampling weights or strata.
    survey: bool = False
    #: Whether the model itself describes how the rows were sampled.
    modelled: bool = True
    #: The number of the sandwich, from HC0 to HC3, if the caller asked for one of those.
    white: int | None = None
    search: Search = field(default_factory=Search)

    @classmethod
    def of(cls, design: Design) -> Inference:
        """The default for a resample, in which only the subjects are known."""
        groups = design.groups
        return cls(
            sampling=Sampling.of(
                groups if groups is None else np.unique(groups, return_inverse=True)[1]
            )
        )

    def kind_for(self, model_based: bool) -> str:
        """The covariance for a method that has, or lacks, a model-based one."""
        if self.kind is not None:
            return self.kind
        if model_based and self.modelled:
            return "nonrobust"
        return "sandwich" if self.sampling.units is None else "cluster"

    def resolve(self, estimate: Estimate) -> str:
        """The name of the covariance to use."""
        if self.kind == "nonrobust" and estimate.model_covariance is None:
            raise OptionError(
                f"This {estimate.method} fit has no valid model-based covariance. Leave cov_type "
                "out, or use 'sandwich' or 'bootstrap'."
            )
        kind = self.kind_for(estimate.model_covariance is not None and not estimate.corrected)
        if estimate.influence is not None or kind in ("nonrobust", "bootstrap"):
            return kind
        if self.kind is None:
            return "bootstrap"
        raise OptionError(
            f"This {estimate.method} fit has no sandwich formula. Use cov_type='bootstrap', "
            "which also honours groups and strata."
        )

    def covariance(self, estimate: Estimate) -> tuple[Array, Value]:
        """An analytic covariance and its degrees of freedom."""
        kind = self.resolve(estimate)
        if kind == "nonrobust":
            assert estimate.model_covariance is not None
            return estimate.model_covariance, estimate.df
        assert estimate.influence is not None
        influence, leverage, to_user = (
            estimate.influence,
            estimate.leverage,
            estimate.scaling.to_user,
        )
        if self.white:
            return self._white(estimate, influence), np.inf
        if leverage is not None and estimate.corrected and self.white is None:
            return leverage.corrected(influence, self.sampling, to_user)
        covariance = self.sampling.covariance(influence)
        if kind == "cluster" and not self.survey:
            # statsmodels applies this factor; survey software does not.
            covariance *= (estimate.nobs - 1) / max(estimate.nobs - len(estimate.params), 1)
        if leverage is None or self.kind is not None:
            return covariance, self.sampling.df
        better, df = leverage.corrected(influence, self.sampling, to_user)
        wanted, given = (((to_user @ each) * to_user).sum(axis=1) for each in (better, covariance))
        return covariance, absorbing(df, wanted / np.maximum(given, 1e-300))

    def _white(self, estimate: Estimate, influence: Array) -> Array:
        if self.white == 1:
            spare = max(estimate.nobs - len(estimate.params), 1)
            return influence.T @ influence * (estimate.nobs / spare)
        if estimate.leverage is None:
            raise OptionError(f"This {estimate.method} fit has no leverages. Use cov_type='HC1'.")
        power = 1 if self.white == 2 else 2
        return (influence.T / (1 - estimate.leverage.hat) ** power) @ influence
