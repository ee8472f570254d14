"""Laws of a censored covariate, or of a censoring time, given other covariates."""

from censreg.laws.base import Law
from censreg.laws.cells import NPMLE, CoxCells, KaplanMeierCells
from censreg.laws.dirichlet import DirichletGrid, DirichletMixture
from censreg.laws.gamma import Gamma, GenGamma
from censreg.laws.location_scale import (
    Exponential,
    LocationScaleLaw,
    LogLogistic,
    LogNormal,
    Normal,
    Weibull,
)
from censreg.laws.piecewise import Piecewise
from censreg.laws.spline import SemiparametricAFT, Spline

NAMED: dict[str, type[Law]] = {
    "normal": Normal,
    "lognormal": LogNormal,
    "weibull": Weibull,
    "exponential": Exponential,
    "loglogistic": LogLogistic,
    "gamma": Gamma,
    "gengamma": GenGamma,
    "piecewise": Piecewise,
    "spline": Spline,
    "aft": SemiparametricAFT,
    "cox": CoxCells,
    "km": KaplanMeierCells,
    "npmle": NPMLE,
}

__all__ = [
    "NPMLE",
    "CoxCells",
    "DirichletGrid",
    "DirichletMixture",
    "Exponential",
    "Gamma",
    "GenGamma",
    "Law",
    "LocationScaleLaw",
    "LogLogistic",
    "LogNormal",
    "Normal",
    "Piecewise",
    "Spline",
    "Weibull",
]
