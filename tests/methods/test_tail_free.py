"""Tail-free calibration, and the law behind its means."""

import pickle
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from helpers import assert_covers, assert_unbiased, repeat, words
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.tools.numdiff import approx_fprime

import censreg
from benchmarks.designs import MARGINS, analytes, bracketed
from censreg.laws import margin
from censreg.laws.calibration import Calibration
from censreg.numerics.propagation import BoundedNormals

BETWEEN = "cens(lower=lo, upper=hi)"
SLOPES = np.array([0.3, 0, 0.15, 0, 0.3, 0, -0.2, 0.3])


def test_one_limit_and_no_other_covariate_is_the_complete_case_slope():
    data, _ = analytes(np.random.default_rng(0), np.array([0.5]), n=300)
    fit = censreg.ols("y ~ np.log(cens(x0, below=0.7))", data, "tail_free").fit()
    plain = smf.ols("y ~ np.log(x0)", data.query("x0 > 0.7")).fit(cov_type="HC2")
    assert_allclose([fit.params, fit.bse], [plain.params, plain.bse], rtol=1e-4)


def test_propagation_against_sampling():
    rng, correlation = np.random.default_rng(0), 0.4 * np.eye(4) + 0.6
    draws = rng.multivariate_normal(np.zeros(4), correlation, 20_000)
    hidden = draws < 0.2
    found = BoundedNormals(
        np.where(hidden, -np.inf, draws), np.maximum(draws, 0.2), np.ones(20_000)
    )
    assert_allclose(found.correlation, correlation, atol=0.02)
    means = stats.truncnorm.mean(-np.inf, (0.2 - found.centres) / found.spreads) * found.spreads
    errors = np.where(hidden, draws - found.centres - means, 0)
    for count in (1, 4):
        assert abs(errors[hidden.sum(axis=1) == count].sum(axis=1).mean()) < 0.02 * count


def test_the_margin_has_the_derivatives_of_its_likelihood():
    rng = np.random.default_rng(0)
    t, z = rng.normal(size=200), np.column_stack([np.ones(200), rng.normal(size=200)])
    lower, upper = np.where(t < -1, -np.inf, np.floor(t)), np.where(t > 1, np.inf, np.ceil(t))
    lower[:50] = upper[:50] = t[:50]
    weights, closed = rng.uniform(0.5, 2, 200), np.isfinite(upper - lower) & (lower < upper)
    fit = margin.Margin.normal(lower, upper, z, weights).bent(
        lower, upper, z, weights, True, closed
    )
    bounds, params = fit.point.bounds, fit.params + 0.05 * rng.normal(size=len(fit.params))
    point = margin._Point(bounds, params)
    for name, expected in (("value", point.gradient), ("gradient", point.hessian)):
        found = approx_fprime(
            params, lambda p, n=name: getattr(margin._Point(bounds, p), n), 1e-5, centered=True
        )
        assert_allclose(expected, found, atol=1e-4)
    assert_allclose(
        point.scores().sum(axis=0), point.gradient + bounds.penalty @ (params - bounds.centre)
    )


@pytest.mark.parametrize("law", [stats.gamma(2), stats.lognorm(0.8), stats.weibull_min(1.5)])
def test_means_within_brackets_against_quadrature(law):
    rng, edges = np.random.default_rng(0), law.ppf([0, 0.15, 0.35, 0.55, 0.75, 0.9, 1])
    data = bracketed(law.rvs(5000, rng), edges, y=rng.normal(size=5000))
    means = Calibration(censreg.ols(f"y ~ {BETWEEN}", data).design).values[0].mean(axis=0)
    found = pd.Series(means).groupby(data.lo).first()[:-1]
    expected = [law.expect(lb=a, ub=b, conditional=True) for a, b in pairwise(edges[:-1])]
    assert_allclose(found, expected, atol=0.03 * law.std())


@pytest.mark.parametrize("count", [1, 3])
def test_the_law_s_influence_is_the_derivative_in_the_rows_weights(count):
    rng = np.random.default_rng(0)
    data, formula = analytes(rng, np.ones(count), n=3000, correlation=0.6)
    if count == 1:
        data = bracketed(rng.lognormal(0.5 * data.z, 0.7), [0, 0.5, 1, 2, 9e3], y=data.y, z=data.z)
        formula = f"y ~ {BETWEEN} + z"
    loads = np.column_stack([np.ones(3000), data.z]) / 3000

    def totals(weights):
        design = censreg.ols(formula, data, weights=weights).design
        law = Calibration(design)
        # Each covariate's effect is its value on the scale of the formula.
        effects = [values if count == 1 else np.log(values) for values in law.values]
        return loads.T @ sum(effects).mean(axis=0), law.carried(effects, loads)[0]

    influence = totals(None)[1]
    for column in range(2):
        direction = influence[:, column] / np.abs(influence[:, column]).max()
        up, down = (totals(1 + h * direction)[0][column] for h in (0.02, -0.02))
        # The correlations' information is only approximate.
        ratio = (up - down) / 0.04 / (direction @ influence[:, column])
        assert ratio == pytest.approx(1, abs=0.05 if count == 1 else 0.3)


@pytest.mark.parametrize("name", MARGINS)
def test_several_analytes_beat_complete_cases_under_any_tail(name):
    samples = repeat(lambda rng: analytes(rng, SLOPES, name), 60)
    fits, plain = (
        [censreg.ols(f, d, m).fit() for d, f in samples] for m in ("auto", "complete_case")
    )
    errors = np.array([(fit.params.iloc[1:9] - SLOPES) / fit.bse.iloc[1:9] for fit in fits])
    assert np.abs(errors.mean(axis=0)).max() < 0.55
    assert np.mean(np.abs(errors) < 1.96) > 0.91
    ours, theirs = (np.median([fit.bse.iloc[1:9].mean() for fit in each]) for each in (fits, plain))
    assert ours <= 0.65 * theirs


def test_a_tail_that_follows_z_otherwise_than_the_law_says():
    def fit(rng):
        z, n = rng.normal(size=8000), 8000
        logs = rng.multivariate_normal([0, 0], [[1, 0.4], [0.4, 1]], n) + 0.5 * z[:, None]
        logs -= (logs < 0) * np.exp(0.4 * z)[:, None] * (z[:, None] > 0)
        data = {"a": logs[:, 0].clip(0), "b": logs[:, 1].clip(0), "z": z, "u": rng.normal(size=n)}
        data["y"] = logs.sum(axis=1) + 0.3 * z + rng.normal(size=n)
        return censreg.ols("y ~ cens(a, below=0) + cens(b, below=0) + z + u", data).fit()

    assert_covers(repeat(fit, 30), 0.3, "z")


@pytest.mark.parametrize("edges", [[0, 30, 70, np.inf], [0, 25, 50, 100, np.inf]])
def test_brackets_with_unequal_variance(edges):
    def fit(rng):
        z = rng.normal(size=2000)
        x = np.exp(3.7 + 0.3 * z + 0.7 * rng.normal(size=2000))
        y = x / 50 + 0.3 * z + rng.normal(size=2000) * np.sqrt(x / 50)
        return censreg.ols(f"y ~ {BETWEEN} + z", bracketed(x, edges, y=y, z=z)).fit()

    assert_covers(repeat(fit, 40), 0.02)


def test_brackets_with_overdispersed_counts_unrelated_to_x():
    def fit(rng):
        z, y = rng.normal(size=2000), rng.poisson(3 * rng.gamma(1, 1, 2000))
        data = bracketed(rng.lognormal(3.7 + 0.3 * z, 0.7), [0, 25, 50, 100, np.inf], y=y, z=z)
        return censreg.poisson(f"y ~ np.log({BETWEEN}) + z", data).fit()

    assert_covers(repeat(fit, 40), 0)


@pytest.mark.parametrize("model", ["logit", "poisson", "tobit", "phreg"])
def test_a_strong_effect_is_not_flattened_by_wide_brackets(model):
    slope = 1.0 if model == "poisson" else 2.0

    def fit(rng):
        x, z = rng.normal(size=(2, 4000))
        eta = slope * x + z
        y = {
            "logit": (rng.logistic(eta) > 0) * 1,
            "poisson": rng.poisson(np.exp(eta)),
            "tobit": rng.normal(eta).clip(0),
            "phreg": rng.exponential(np.exp(-eta)),
        }[model]
        left = {"tobit": "cens(y, below=0)", "phreg": "cens(y, above=2)"}.get(model, "y")
        data = bracketed(x, [-6, -1.5, 0, 1.5, 6], y=y, z=z)
        return getattr(censreg, model)(f"{left} ~ {BETWEEN} + z", data).fit()

    fits = repeat(fit, 25)
    assert_unbiased(fits, 1, "z", allowed=0.3)
    assert_covers(fits, slope)


def test_brackets_that_stop_between_two_humps():
    def fit(rng):
        x = np.where(rng.random(3000) < 0.6, rng.gamma(9, 1 / 6, 3000), rng.normal(5, 0.8, 3000))
        data = bracketed(x, [0, 1, 1.3, 1.6, 2.2, 3.3, np.inf], y=0.5 * x + rng.normal(size=3000))
        return censreg.ols(f"y ~ {BETWEEN}", data).fit()

    assert_covers(repeat(fit, 30), 0.5)


def test_one_closed_bracket_is_refused_and_closing_another_mends_it():
    rng = np.random.default_rng(0)
    x = rng.gamma(2, 1, 500)
    data = bracketed(x, [-np.inf, 1, 3, np.inf], y=x + rng.normal(size=500))
    with pytest.raises(censreg.NotApplicableError, match="lower bound of 0"):
        censreg.ols(f"y ~ {BETWEEN}", data).fit()
    fit = censreg.ols(f"y ~ {BETWEEN}", data.assign(lo=data.lo.clip(0))).fit()
    assert abs(fit.params.iloc[1] - 1) < 3.7 * fit.bse.iloc[1]


def test_a_level_seen_only_in_the_tail_is_refused():
    rng = np.random.default_rng(0)
    x = rng.gamma(2, 1, 500)
    data = bracketed(x, [0, 1, 2, 3, np.inf], y=x + rng.normal(size=500), rich=(x > 5) * 1)
    with pytest.raises(censreg.DataError, match="'rich' is constant"):
        censreg.ols(f"y ~ {BETWEEN} + rich", data).fit()


def test_too_many_rows_for_the_law_leave_complete_cases(monkeypatch):
    monkeypatch.setattr("censreg.laws.calibration.MAX_CELLS", 1000)
    data, formula = analytes(np.random.default_rng(0), SLOPES[:2], n=300)
    with pytest.raises(censreg.DataError, match="takes up to 27 rows"):
        censreg.ols(formula, data, "tail_free").fit()
    fit = censreg.ols(formula, data).fit()
    assert fit.method == "complete_case" and "could not be fitted" in words(fit)


def test_the_bootstrap_agrees_and_a_fit_pickles():
    data, formula = analytes(np.random.default_rng(0), SLOPES[:3] * 3, n=500)
    model = censreg.ols(formula, data, random_state=0)
    fit = pickle.loads(pickle.dumps(model.fit()))
    assert_allclose(fit.bse, model.fit("bootstrap", {"n_resamples": 200}).bse, rtol=0.2)


@settings(max_examples=12)
@given(st.integers(0, 1000), st.sampled_from([1e-6, 1e6]), st.sampled_from(["ols", "logit"]))
def test_units_order_and_whole_weights_change_nothing(seed, unit, outcome):
    rng = np.random.default_rng(seed)
    z, x, v = rng.normal(size=300), rng.gamma(2, 1, 300), rng.lognormal(size=300)
    y = 0.3 * x + 0.2 * v + z - 1 + rng.logistic(size=300)
    data = bracketed(
        x, [0, 1, 2, 3, np.inf], y=y if outcome == "ols" else y > 0, z=z, v=v.clip(0.6)
    )
    data = data.assign(lod=0.6, count=rng.integers(1, 4, 300))

    def fit(rows, **options):
        formula = f"y ~ {BETWEEN} + cens(v, below=lod) + z"
        return getattr(censreg, outcome)(formula, rows, **options).fit()

    base, scaled = fit(data), data.sample(frac=1, random_state=seed)
    scaled[["lo", "hi", "v", "lod"]] *= unit
    assert_allclose(fit(scaled).tvalues, base.tvalues, atol=0.01)
    gaps = (
        fit(data, weights="count").params - fit(data.loc[data.index.repeat(data["count"])]).params
    )
    assert (gaps.abs() < 0.02 * base.bse).all()


@pytest.mark.parametrize("count", [2, 3])
def test_an_unexposed_group_far_below_two_limits(count):
    names = list("abc"[:count])

    def fit(rng):
        z, unexposed = rng.normal(size=500), rng.random(500) < 0.25
        x = rng.multivariate_normal([0] * count, 0.5 + np.eye(count) / 2, 500) + 0.3 * z[:, None]
        x[unexposed, :2] = -4
        y = x @ np.full(count, 0.4) + 0.3 * z + rng.normal(size=500)
        data = pd.DataFrame(x.clip(-0.5), columns=names).assign(y=y, z=z)
        return censreg.ols(
            "y ~ z" + "".join(f" + cens({v}, below=-0.5)" for v in names), data
        ).fit()

    fits = repeat(fit, 100)
    assert_covers(fits, 0.4)
    assert_covers(fits, 0.3, "z")
    if count == 2:
        assert_unbiased(fits, 0.3, "z")


def test_predictions_with_several_analytes_average_over_a_quick_law():
    data, formula = analytes(np.random.default_rng(0), np.full(5, 0.4), n=1000)
    fit = censreg.ols(formula, data).fit()
    censored = ~fit.model.design.exact
    errors = (data["y"] - fit.get_prediction().predicted_mean)[censored]
    assert fit.prediction_law.name == "lognormal"
    assert abs(errors.mean()) < 3.7 * errors.sem()


def test_an_analyte_that_is_never_detected_is_named():
    data, formula = analytes(np.random.default_rng(0), np.full(2, 0.4), n=200)
    with pytest.raises(censreg.DataError, match="Every row of .*x1"):
        censreg.ols(formula, data.assign(x1=0.01)).fit()
