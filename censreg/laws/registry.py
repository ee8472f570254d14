"""Every name that `x_model` takes, and the law that it stands for in each role."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from censreg.design.design import Covariates
from censreg.errors import OptionError, require_choice
from censreg.laws.base import Law
from censreg.laws.cells import NPMLE, CoxCells, KaplanMeierCells
from censreg.laws.dirichlet import DirichletGrid, DirichletMixture
from censreg.laws.from_scipy import FrozenDistribution, SciPyLaw
from censreg.laws.gamma import Gamma, GenGamma
from censreg.laws.location_scale import Exponential, LogLogistic, LogNormal, Normal, Weibull
from censreg.laws.piecewise import Piecewise
from censreg.laws.spline.law import SemiparametricAFT, Spline
from censreg.laws.steps.cox_mean import CondiS, CoxLaw, KaplanMeierLaw
from censreg.laws.steps.curves import MeanLaw
from censreg.laws.steps.learners import Learner, is_survival_estimator
from censreg.laws.steps.smoothers import IndexLaw, KernelLaw, LearnedLaw, QuantileLaw
from censreg.reading.censored import Censored
from censreg.typing import Array

DensityName: TypeAlias = Literal[
    "normal", "lognormal", "weibull", "exponential", "loglogistic", "gamma", "gengamma",
    "piecewise", "spline", "aft", "cox", "km", "npmle",
]  # fmt: skip
#: A law with a density, by name or as an object; and one for each of several covariates.
DensityLaw: TypeAlias = DensityName | Law | FrozenDistribution
DensityLaws: TypeAlias = DensityLaw | Sequence[DensityLaw]
#: What a conditional mean takes besides, and what only a sampler takes.
_MeanLaw: TypeAlias = DensityLaw | Literal["kernel", "index", "quantile", "condis"] | Learner
MeanLaws: TypeAlias = _MeanLaw | Sequence[_MeanLaw]
SampledLaw: TypeAlias = Literal["dirichlet"] | DirichletMixture | DirichletGrid


@dataclass(frozen=True)
class Roles:
    """The forms in which a named law exists."""

    #: For a likelihood.
    density: type[Law] | None = None
    #: For a conditional mean under one-sided censoring, from X, Z, the weights and the tail.
    steps: Callable[[Censored, Covariates, Array, str | None], MeanLaw] | None = None
    #: For a Gibbs sampler.
    sampled: type[DirichletMixture] | None = None


LAWS = {
    "normal": Roles(Normal),
    "lognormal": Roles(LogNormal),
    "weibull": Roles(Weibull),
    "exponential": Roles(Exponential),
    "loglogistic": Roles(LogLogistic),
    "gamma": Roles(Gamma),
    "gengamma": Roles(GenGamma),
    "piecewise": Roles(Piecewise),
    "spline": Roles(Spline),
    "aft": Roles(SemiparametricAFT),
    "cox": Roles(CoxCells, CoxLaw),
    "km": Roles(KaplanMeierCells, KaplanMeierLaw),
    "npmle": Roles(NPMLE),
    "kernel": Roles(steps=KernelLaw),
    "index": Roles(steps=IndexLaw),
    "quantile": Roles(steps=QuantileLaw),
    "condis": Roles(steps=CondiS),
    "dirichlet": Roles(sampled=DirichletMixture),
}
DENSITIES = {name: roles.density for name, roles in LAWS.items() if roles.density}
STEPS = {name: roles.steps for name, roles in LAWS.items() if roles.steps}


def _roles(law: object) -> Roles:
    return LAWS.get(law, Roles()) if isinstance(law, str) else Roles()


def is_law_object(law: object) -> bool:
    """Whether a law with a density was given as an object."""
    return isinstance(law, Law | FrozenDistribution)


def one_for_each(x_model: Any, count: int) -> list[Any]:
    """An `x_model` as a list with one entry per censored covariate."""
    if not isinstance(x_model, list | tuple):
        return [x_model] * count
    if len(x_model) != count:
        raise OptionError(f"x_model lists {len(x_model)} laws for {count} censored covariates.")
    return list(x_model)


def check_laws(x_model: object, count: int, others: Sequence[str] = ()) -> None:
    """Refuse an `x_model` that has no density, unless it is among `others`."""
    for law in one_for_each(x_model, count) if count or isinstance(x_model, list) else [x_model]:
        if not is_law_object(law):
            require_choice("x_model", law, (*DENSITIES, *others))


def density_law(law: Any) -> Law:
    """The law with a density that a name or an object stands for."""
    check_laws(law, 1)
    if isinstance(law, str):
        return DENSITIES[law]()
    return law if isinstance(law, Law) else SciPyLaw(law)


def has_density(law: object, x: Censored) -> bool:
    """Whether a conditional mean fits this law by likelihood; steps need censoring on one side."""
    roles = _roles(law)
    return is_law_object(law) or bool(roles.density and (x.side is None or not roles.steps))


def fit_steps(
    law: Any, x: Censored, covariates: Covariates, weights: Array, tail: str | None
) -> MeanLaw:
    """Fit a law that has no density: a named one, a survival learner, or a regressor."""
    if is_survival_estimator(law):
        return LearnedLaw(x, covariates, weights, tail, law)
    if hasattr(law, "predict"):
        return CondiS(x, covariates, weights, tail, law)
    require_choice("x_model", law, DENSITIES | STEPS)
    return STEPS[law](x, covariates, weights, tail)


def sampled_law(law: object) -> DirichletMixture | DirichletGrid | None:
    """The law, if it is one that only a Gibbs sampler can fit."""
    if (named := _roles(law).sampled) is not None:
        return named()
    return law if isinstance(law, DirichletMixture | DirichletGrid) else None
