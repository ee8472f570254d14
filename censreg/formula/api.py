"""The model functions, under the name that statsmodels users know.

This module only re-exports, and nothing in the package imports it.
"""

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

__all__ = [
    "aft",
    "glm",
    "logit",
    "mixedlm",
    "negativebinomial",
    "nls",
    "ols",
    "phreg",
    "poisson",
    "probit",
    "tobit",
]
