"""Rubin's rules."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from censreg.errors import OptionError
from censreg.results.coefficients import Coefficients
from censreg.results.summary import Summary
from censreg.typing import Array, Value


@dataclass(frozen=True)
class Rubin:
    """Estimates from completed data sets, as (sets, coefficients), and their mean covariance."""

    estimates: Array
    within: Array
    complete_df: Value

    @property
    def between(self) -> Array:
        """The covariance between sets."""
        return np.atleast_2d(np.cov(self.estimates, rowvar=False))

    @property
    def total(self) -> Array:
        """The covariance of the mean estimate."""
        return self.within + (1 + 1 / len(self.estimates)) * self.between

    def table(self, names: Sequence[Any]) -> pd.DataFrame:
        """Barnard and Rubin's (1999) degrees of freedom, and the cost of imputing."""
        m, complete = len(self.estimates), self.complete_df
        share = np.clip(1 - np.diag(self.within) / np.diag(self.total), 0, 1 - 1e-9)
        observed = (1 + 3 / complete) / ((complete + 1) * (1 - share))
        df = 1 / np.maximum(share**2 / (m - 1) + observed, 1e-12)
        columns = {
            "df": df,
            "missing information": share + 2 * (1 - share) / (df + 3),
            "Monte Carlo error": np.sqrt(np.diag(self.between) / m),
        }
        return pd.DataFrame(columns, list(names))


def imputation_details(table: pd.DataFrame) -> dict[str, pd.Series]:
    """The attributes that pooled results have."""
    return {"frac_miss_info": table["missing information"], "mcse": table["Monte Carlo error"]}


class PooledResults(Coefficients):
    """Fits to completed data sets, pooled.

    Attributes
    ----------
    frac_miss_info, mcse : Series
        The fraction of missing information, and the Monte Carlo error, of each estimate.
    """

    def __init__(self, names: Sequence[Any], rubin: Rubin) -> None:
        self.imputation, self.n_imputations = rubin.table(names), len(rubin.estimates)
        super().__init__(names, rubin.estimates.mean(axis=0), rubin.total, self.imputation["df"])
        details = imputation_details(self.imputation)
        self.frac_miss_info, self.mcse = details["frac_miss_info"], details["mcse"]

    def summary(self, alpha: float = 0.05) -> Summary:
        """The pooled coefficients."""
        tables, facts = [self.to_frame(alpha), self.imputation], {"Imputations": self.n_imputations}
        return Summary("Pooled by Rubin's rules", facts, tables, ["", "Imputation"])


def pool(fits: Sequence[Any]) -> PooledResults:
    """Pool fits of one model to several completed data sets.

    Parameters
    ----------
    fits : sequence of statsmodels results
        Anything with `params` and ``cov_params()``. The data sets must be draws, such as
        those of `MultipleImputer`; conditional means would count the variance wrongly.

    Returns
    -------
    PooledResults
        Coefficients, standard errors and tests, by Rubin's rules.

    References
    ----------
    Barnard and Rubin (1999). Small-sample degrees of freedom with multiple imputation.
    Biometrika 86.

    Examples
    --------
    >>> import statsmodels.formula.api as smf
    >>> import censreg
    >>> data = censreg.simulate.Study(share=0.3).sample(500, random_state=0)
    >>> X, y = data[["w", "delta", "z"]], data["y"]
    >>> imputer = censreg.MultipleImputer("w", "delta", random_state=0).fit(X, y)
    >>> fits = [smf.ols("y ~ w + z", each.assign(y=y)).fit() for each in imputer.completed_data()]
    >>> list(censreg.pool(fits).params.index)
    ['Intercept', 'w', 'z']
    """
    fits = list(fits)
    if len(fits) < 2:
        raise OptionError("pool needs the fits of at least two completed data sets.")
    estimates = [pd.Series(fit.params) for fit in fits]
    if not all(estimate.index.equals(estimates[0].index) for estimate in estimates):
        raise OptionError("The fits have different coefficients. Fit the same model to each set.")
    within = np.mean([np.asarray(fit.cov_params()) for fit in fits], axis=0)
    df = getattr(fits[0], "df_resid_inference", None) or getattr(fits[0], "df_resid", np.inf)
    for fit in fits:
        df = np.minimum(df, np.asarray(getattr(fit, "df_inference", np.inf)))
    return PooledResults(estimates[0].index, Rubin(np.array(estimates), within, df))
