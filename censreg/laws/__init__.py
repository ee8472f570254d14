"""Laws of a censored covariate, or of a censoring time, given other covariates."""

from censreg.laws.base import Law
from censreg.laws.cells import NPMLE, CoxCells
from censreg.laws.dirichlet import DirichletGrid, DirichletMixture
from censreg.laws.from_scipy import SciPyLaw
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
from censreg.laws.spline.law import Spline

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
    "SciPyLaw",
    "Spline",
    "Weibull",
]
