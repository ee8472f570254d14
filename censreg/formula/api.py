"""The model functions, under the name that statsmodels users know.

This module only re-exports, and nothing in the package imports it.
"""

from censreg.api import glm, logit, negativebinomial, ols, poisson, probit

__all__ = ["glm", "logit", "negativebinomial", "ols", "poisson", "probit"]
