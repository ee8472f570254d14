"""Estimates with a covariance: standard errors, intervals and tests."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from censreg.design.terms import constraint_matrix
from censreg.errors import ConvergenceError, OptionError
from censreg.numerics.sandwich import wald
from censreg.typing import Array, Value

if TYPE_CHECKING:
    from statsmodels.stats.contrast import ContrastResults


def critical_value(alpha: float, df: Value) -> Value:
    """The two-sided critical value of t, which is normal at infinite degrees of freedom."""
    if not 0 < alpha < 1:
        raise OptionError(f"alpha must lie between 0 and 1, as 0.05 does, not {alpha!r}.")
    return special.stdtrit(df, 1 - alpha / 2)


class Coefficients:
    """Named estimates, with the inference that statsmodels' results offer.

    Attributes
    ----------
    params : Series
        The estimates.
    df_inference : Series
        The degrees of freedom of each one's t statistic; infinite for a z statistic.
    """

    def __init__(self, names: Any, params: Array, covariance: Array, df: Value = np.inf) -> None:
        if not (np.isfinite(params).all() and np.isfinite(covariance).all()):
            raise ConvergenceError(
                "The estimates or their standard errors are not finite, so the data do not "
                "determine this model. Use fewer terms, or another method."
            )
        self.params = pd.Series(params, pd.Index(names))
        self._covariance = covariance
        self._df = np.broadcast_to(np.asarray(df, dtype=float), len(params))

    def _series(self, values: Array) -> pd.Series:
        return pd.Series(values, self.params.index)

    @property
    def df_inference(self) -> pd.Series:
        return self._series(self._df)

    @property
    def use_t(self) -> bool:
        """Whether tests use the t distribution."""
        return bool(np.isfinite(self._df).any())

    @property
    def bse(self) -> pd.Series:
        """Standard errors."""
        return self._series(np.sqrt(np.diag(self._covariance)))

    @property
    def tvalues(self) -> pd.Series:
        """Estimates over their standard errors."""
        return self.params / self.bse

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values for each coefficient being zero."""
        return self._series(2 * special.stdtr(self._df, -np.abs(self.tvalues.to_numpy())))

    def cov_params(self) -> pd.DataFrame:
        """The covariance of the estimates."""
        return pd.DataFrame(self._covariance, self.params.index, self.params.index, copy=True)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Confidence intervals, in columns 0 and 1."""
        margin = critical_value(alpha, self._df) * self.bse
        return pd.DataFrame({0: self.params - margin, 1: self.params + margin})

    def to_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The coefficient table."""
        letter, interval = "t" if self.use_t else "z", self.conf_int(alpha)
        return pd.DataFrame(
            {
                "coef": self.params,
                "std err": self.bse,
                letter: self.tvalues,
                f"P>|{letter}|": self.pvalues,
                f"[{alpha / 2:g}": interval[0],
                f"{1 - alpha / 2:g}]": interval[1],
            }
        )

    def _contrast(self, r_matrix: Any) -> tuple[Array, Array, Array, float]:
        matrix, target = constraint_matrix(self.params.index, r_matrix)
        df = float(self._df[matrix.any(axis=0)].min(initial=np.inf))
        return matrix @ self.params.to_numpy(), target, matrix @ self._covariance @ matrix.T, df

    def t_test(self, r_matrix: Any) -> ContrastResults:
        """Test each of some linear hypotheses, such as ``"z = 0.25"``, as statsmodels does."""
        from statsmodels.stats.contrast import ContrastResults

        effect, target, covariance, df = self._contrast(r_matrix)
        sd = np.sqrt(np.diag(covariance))
        t = (effect - target) / sd
        if np.isfinite(df):
            return ContrastResults(effect=effect, t=t, sd=sd, df_denom=df)
        return ContrastResults(effect=effect, statistic=t, sd=sd, distribution="norm")

    def wald_test(
        self, r_matrix: Any, use_f: bool | None = None, scalar: bool = True
    ) -> ContrastResults:
        """Test linear hypotheses jointly: by F if the fit uses t, otherwise by chi-square."""
        from statsmodels.stats.contrast import ContrastResults

        effect, target, covariance, df = self._contrast(r_matrix)
        value, rank = wald(effect - target, covariance)
        statistic = np.float64(value) if scalar else np.array([[value]])
        if np.isfinite(df) if use_f is None else use_f:
            return ContrastResults(F=statistic / rank, df_num=rank, df_denom=min(df, 1e12))
        return ContrastResults(
            statistic=statistic, df_denom=rank, distribution="chi2", dist_args=(rank,)
        )

    def f_test(self, r_matrix: Any) -> ContrastResults:
        """The F form of `wald_test`."""
        return self.wald_test(r_matrix, use_f=True)

    def _tests_of(self, sets: Mapping[str, pd.Index]) -> Any:
        """For each named set of coefficients, the test that all are zero."""
        from statsmodels.stats.contrast import WaldTestResults

        rows, unit = {}, np.eye(len(self.params))
        for name, own in sets.items():
            test = self.wald_test(unit[self.params.index.get_indexer(own)], self.use_t)
            rows[name] = {
                "statistic": test.statistic,
                "pvalue": float(test.pvalue),
                "df_constraint": len(own),
            }
            rows[name] |= {"df_denom": test.df_denom} if self.use_t else {}
        table = pd.DataFrame.from_dict(rows, orient="index")
        return WaldTestResults(None, "F" if self.use_t else "chi2", None, table=table)
