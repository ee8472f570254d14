"""Turnbull's estimator, the Dirichlet laws, and errors from SciPy."""

import numpy as np
import pytest
from helpers import FORMULA
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import censreg
from censreg import laws
from censreg.laws.steps.turnbull import turnbull
from censreg.simulate import Study


def test_turnbull_maximises_the_likelihood():
    rng = np.random.default_rng(0)
    lower = rng.integers(0, 6, 80).astype(float)
    upper = lower + rng.integers(1, 4, 80)
    curve = turnbull(censreg.cens(lower=lower, upper=upper), np.ones(80))
    cells = np.arange(8) + 0.5
    inside = (lower[:, None] < cells) & (cells < upper[:, None])
    best = optimize.minimize(lambda p: -np.log(inside @ special.softmax(p)).sum(), np.zeros(8))
    held = (lower[:, None] <= curve.lower) & (curve.upper <= upper[:, None])
    assert np.log(held @ curve.mass).sum() == pytest.approx(-best.fun, abs=1e-2)


def test_turnbull_is_kaplan_meier_under_right_censoring():
    data = Study().sample(200, 0)
    curve = turnbull(censreg.cens(data["w"], data["delta"]), np.ones(200))
    sample = stats.CensoredData.right_censored(data["w"], data["delta"] == 0)
    assert_allclose(np.cumsum(curve.mass)[:-1], stats.ecdf(sample).cdf.evaluate(curve.lower[:-1]))


@pytest.mark.parametrize("law", ["dirichlet", laws.DirichletGrid()], ids=["mixture", "grid"])
def test_a_dirichlet_law_finds_two_humps_within_brackets(law):
    rng = np.random.default_rng(0)
    x = rng.normal(rng.choice([1.0, 3.6], 300), 0.3)
    hidden = rng.random(300) < 0.6
    ends = {"lo": np.where(hidden, x // 3 * 3, x), "hi": np.where(hidden, x // 3 * 3 + 3, x)}
    data = ends | {"x": x, "y": x + rng.normal(size=300)}
    options = {"x_model": law, "n_chains": 2, "n_draws": 400, "random_state": 0}
    fit = censreg.ols("y ~ cens(lower=lo, upper=hi)", data, "bayes", **options).fit()
    oracle = censreg.ols("y ~ x", data).fit()
    assert abs(fit.params.iloc[1] - oracle.params["x"]) < oracle.bse["x"]
    assert 0.92 < fit.bse.iloc[1] / oracle.bse["x"] < 1.25


@pytest.mark.parametrize(
    ("given", "name"),
    [(stats.norm(), "normal"), (laws.SciPyLaw(stats.gumbel_l(), log=True), "weibull")],
    ids=["frozen", "logged"],
)
def test_a_scipy_error_gives_the_named_law(given, name):
    data = Study().sample(300, 0)
    ours, named = (censreg.ols(FORMULA, data, "mle", x_model=law).fit() for law in (given, name))
    assert_allclose(ours.to_frame(), named.to_frame(), rtol=1e-3, atol=1e-4)
    assert ours.llf == pytest.approx(named.llf, abs=1e-3)


def test_a_scipy_error_must_span_the_line():
    with pytest.raises(censreg.OptionError, match="whole line"):
        censreg.ols(FORMULA, Study().sample(100, 0), "mle", x_model=stats.expon()).fit()
