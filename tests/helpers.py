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


def words(fit):
    """A summary on one line."""
    return " ".join(str(fit.summary()).split())


def repeat(fit, count):
    """`fit(rng)` on `count` independent samples."""
    return [fit(np.random.default_rng([2027, seed])) for seed in range(count)]


def slope_name(fit):
    return next(name for name in fit.params.index if "cens(" in name)


def assert_covers(fits, truth, name=None):
    """95% intervals cover as they should, within three Monte Carlo errors."""
    ends = np.array([fit.conf_int().loc[name or slope_name(fit)] for fit in fits])
    share = np.mean((ends[:, 0] <= truth) & (truth <= ends[:, 1]))
    assert share >= 0.95 - 3 * np.sqrt(0.0475 / len(fits)), f"covers {share:.2f}"


def assert_unbiased(fits, truth, name=None, allowed=0.1):
    """The mean estimate is the truth, within 3.7 Monte Carlo errors and `allowed` SDs."""
    values = np.array([fit.params[name or slope_name(fit)] for fit in fits])
    assert abs(values.mean() - truth) < (allowed + 3.7 / np.sqrt(len(fits))) * values.std(ddof=1)


def assert_seldom_rejects(fits, test):
    """A test at the 1% level raises no more false alarms than chance allows."""
    alarms = sum(fit.tests[test].pvalue < 0.01 for fit in fits)
    assert alarms <= stats.binom.isf(2e-4, len(fits), 0.015)
