"""The short rules and searches that make the flexible laws quick."""

import io
import sys

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import integrate, stats

import censreg
from censreg.numerics import boxes, progress
from censreg.numerics.quadrature import integrate as adapt
from censreg.simulate import Analytes, Study


def test_a_condensed_rule_keeps_the_moments():
    lower, upper = np.array([0.5, 2.0]), np.array([np.inf, 3.0])
    rule = adapt(lambda rows, t: stats.gamma.logpdf(t, 3), lower, upper, (lower, lower + 1))
    few = rule.condensed(4)
    for power in range(1, 6):
        wanted = [
            stats.gamma.expect(lambda t: t**power, (3,), lb=a, ub=b, conditional=True)  # noqa: B023
            for a, b in zip(lower, upper)
        ]
        assert_allclose(few.mean(few.points**power), wanted, rtol=1e-3)


@pytest.mark.parametrize("low, high", [(-np.inf, np.inf), (0.7, np.inf), (-np.inf, -4), (1, 1.3)])
def test_a_few_gauss_nodes_integrate_a_tilted_normal(low, high):
    def integrand(t):
        return stats.norm.pdf(t) * stats.logistic.cdf(0.7 * t)

    ends, shape = (np.array([[float(low)]]), np.array([[float(high)]])), boxes.Shape.NEARLY_NORMAL
    points, logs = boxes.product_points(np.zeros((1, 1)), np.ones((1, 1, 1)), *ends, 1, shape)
    found = (integrand(points[0]) * np.exp(logs)).sum()
    assert found == pytest.approx(integrate.quad(integrand, low, high, epsabs=0)[0], rel=1e-5)


@pytest.mark.parametrize("count, outcome", [(3, "logit"), (3, "ols"), (5, "ols")])
def test_several_splines_agree_with_the_true_law(count, outcome):
    study = Analytes(count, 0.5, outcome=outcome)
    data = study.sample(600, 1)
    flexible, true = (
        study.model(data, method="mle", x_model=law).fit() for law in ("spline", "lognormal")
    )
    # The intercept rests on the unseen tails, of which the spline assumes less.
    assert (np.abs(flexible.params - true.params) < flexible.bse)[1:].all()
    assert (flexible.bse / true.bse)[1:].between(0.8, 1.6).all()


def test_non_detects_written_from_zero_get_the_same_spline():
    study = Analytes(1, 0.6)
    data = study.sample(800, 0)
    data["low"] = data["w0"].where(data["w0"] > data["lod"], 0)
    below = study.model(data, method="mle").fit()
    between = censreg.ols("y ~ np.log(cens(lower=low, upper=w0)) + z", data, "mle").fit()
    assert_allclose(between.params, below.params, atol=0.01 * below.bse.min())
    # Each search stops while its information may still move by 1%.
    assert_allclose(between.bse, below.bse, rtol=0.02)


def test_a_few_brackets_get_a_few_knots():
    data = Study().sample(4000, 0)
    edges = np.array([0, *data["x"].quantile([0.3, 0.5, 0.7]), np.inf])
    at = edges.searchsorted(data["x"])
    data = data.assign(lo=edges[at - 1], hi=edges[at])
    fit = censreg.ols("y ~ cens(lower=lo, upper=hi) + z", data, "mle").fit()
    assert fit.model.joint.law.knots == 6
    assert abs(fit.params.iloc[1] - 0.5) < 3 * fit.bse.iloc[1]


def test_the_quantile_law_is_quantile_regression_when_little_is_censored():
    rng = np.random.default_rng(0)
    z = rng.uniform(size=3000)
    x = 1 + z + (1 + z) * rng.exponential(size=3000)
    imputer = censreg.CensoredImputer(0, 1, x_model="quantile")
    law = imputer.fit(np.c_[x, np.arange(3000) > 2, z]).x_model_
    standardised = sm.add_constant((z - z.mean()) / z.std())
    for number, share in [(9, 0.2), (24, 0.5), (39, 0.8)]:
        wanted = sm.QuantReg(x, standardised).fit(share).params
        assert_allclose(law._lines[number], wanted, atol=0.03)


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize("wanted, shown", [(None, True), (False, False)])
def test_a_long_search_shows_progress_in_a_terminal(monkeypatch, wanted, shown):
    monkeypatch.setattr(sys, "stderr", Terminal())
    monkeypatch.setattr(progress, "_DELAY", 0)
    Study().model(Study().sample(200, 0), method="mle", progress=wanted).fit()
    assert ("fitting mle" in sys.stderr.getvalue()) == shown
