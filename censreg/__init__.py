"""Regression with censored covariates."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from censreg import datasets, diagnostics, laws, simulate
    from censreg.api import (
        aft,
        glm,
        logit,
        mixedlm,
        negativebinomial,
        nls,
        ols,
        phreg,
        poisson,
        probit,
        tobit,
    )
    from censreg.diagnostics import bounds, check, compare, reverse_test, sensitivity
    from censreg.errors import (
        CensregError,
        CensregWarning,
        ConvergenceError,
        DataError,
        FormulaError,
        NotApplicableError,
        OptionError,
    )
    from censreg.estimators.formula import CensoredClassifier, CensoredRegressor
    from censreg.estimators.weighted import WeightedEstimator
    from censreg.imputers.mean import CensoredImputer
    from censreg.imputers.multiple import MultipleImputer
    from censreg.imputers.weighter import CensoringWeighter
    from censreg.laws import LocationScaleLaw
    from censreg.reading.cens import cens
    from censreg.reading.censored import Censored
    from censreg.results.pooling import pool

__version__ = "0.3.0"

_SUBMODULES = ("datasets", "diagnostics", "laws", "simulate")
_EXPORTS = {
    "api": "aft glm logit mixedlm negativebinomial nls ols phreg poisson probit tobit",
    "reading.cens": "cens",
    "reading.censored": "Censored",
    "diagnostics": "bounds check compare reverse_test sensitivity",
    "errors": "CensregError CensregWarning ConvergenceError DataError FormulaError "
    "NotApplicableError OptionError",
    "estimators.formula": "CensoredClassifier CensoredRegressor",
    "estimators.weighted": "WeightedEstimator",
    "imputers.mean": "CensoredImputer",
    "imputers.multiple": "MultipleImputer",
    "results.pooling": "pool",
    "imputers.weighter": "CensoringWeighter",
    "laws": "LocationScaleLaw",
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}
__all__ = [*_HOMES, *_SUBMODULES]


def __getattr__(name: str) -> Any:
    # statsmodels and scikit-learn take a second to import, so each loads on first use.
    if name in _SUBMODULES:
        return import_module(f"censreg.{name}")
    if name in _HOMES:
        return getattr(import_module(f"censreg.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'censreg' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
