"""Independent calculations and checks that several test files use."""

import numpy as np
from scipy import special, stats
from statsmodels.tools.numdiff import approx_fprime

from censreg import simulate

FORMULA = "y ~ cens(w, delta) + z"


def log_integral(log_f, lower, upper, points=20_001):
    """Simpson's rule on a dense grid, one row per integral; `log_f` takes (rows, points)."""
    grid = lower[:, None] + (upper - lower)[:, None] * np.linspace(0, 1, points)
    weights = np.r_[1, np.tile([4, 2], points // 2)[:-1], 1] / (3 * (points - 1))
    with np.errstate(all="ignore"):
        return special.logsumexp(log_f(grid), b=weights, axis=1) + np.log(upper - lower)


def assert_is_maximum(fit, loglike):
    """The fit maximises an independent log-likelihood, to 0.002 SE and 0.001 in its value."""
    params = fit.all_params.to_numpy()
    assert abs(loglike(params) - fit.llf) < 1e-3
    information = fit.model.information(params)
    scale = np.sqrt(np.diag(information))
    root = (
        np.linalg.inv(np.linalg.cholesky(information / scale / scale[:, None])).T / scale[:, None]
    )
    zero = np.zeros(len(params))
    gradient = approx_fprime(zero, lambda step: loglike(params + root @ step), 0.01, centered=True)
    assert np.linalg.norm(gradient) < 2e-3
    # Along each whitened direction, a right information makes the value fall by h**2 / 2.
    for direction in root.T:
        fall = 2 * fit.llf - loglike(params + 0.1 * direction) - loglike(params - 0.1 * direction)
        assert abs(fall / 0.01 - 1) < 0.01


def assert_calibrated(design, options, n, replicates=200, terms=None, bias=0.1):
    """Bias, standard errors and coverage are right, within 3.7 Monte Carlo errors.

    A few hundred such checks run in all, so 3.7 errors give about one false alarm in twenty
    runs of the suite with new seeds. `bias` is the small-sample bias allowed, in SDs.
    """
    table = simulate.run(design, {"method": options}, n, replicates, random_state=0)
    table = table[table["term"].isin(terms or [design.term])]
    assert len(table) and (table["failed"] <= 0.01 * replicates).all()
    for row in table.itertuples():
        assert abs(row.bias) < bias * row.sd + 3.7 * row.bias_mcse, row
        assert abs(row.mean_se - row.sd) < 0.03 * row.sd + 3.7 * row.sd_mcse, row
        assert row.coverage * row.fits >= stats.binom.ppf(2e-4, row.fits, 0.945), row
    return table
