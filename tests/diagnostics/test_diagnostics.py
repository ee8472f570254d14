"""Threshold regression, the reverse test, bounds, and the checks on a fit."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from helpers import FORMULA, assert_calibrated
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import censreg
from censreg import diagnostics
from censreg.simulate import Study

DATA = Study(share=0.4).sample(2000, 0)


@pytest.mark.parametrize("kind", ["deletion", "complete"])
def test_threshold_reference(reference, kind):
    data, expected, _ = reference(f"threshold_{kind}_fixed")
    found = censreg.ols("Y ~ cens(W, delta) + Z", data, "threshold", kind=kind, threshold=0.3).fit()
    assert_allclose(found.params.iloc[1] * found.correction, expected["indicator_coef"], atol=1e-6)


def test_the_default_threshold_is_calibrated_when_x_depends_on_z():
    assert_calibrated(Study(share=0.4), {"method": "threshold"}, 600, 100)


def test_the_published_reverse_test(published):
    found = censreg.reverse_test(FORMULA, published("review"), robust=False)
    assert_allclose(found.pvalue, 1.795412e-08, rtol=1e-5)


def test_the_reverse_test_holds_its_size_under_a_wrong_cox_model():
    design = Study("two_humped", slope=0.0)
    pvalues = np.array(
        [censreg.reverse_test(FORMULA, design.sample(300, i)).pvalue for i in range(400)]
    )
    assert abs((pvalues < 0.05).mean() - 0.05) < 3.7 * np.sqrt(0.05 * 0.95 / 400)


def test_bounds_hold_the_truth_and_shrink_with_the_brackets():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 6, 20_000)
    y, widths = x + rng.normal(size=len(x)), []
    for step in (2, 1, 0.5):
        data = pd.DataFrame({"y": y, "lo": x // step * step, "hi": x // step * step + step})
        slope = censreg.bounds("y ~ cens(lower=lo, upper=hi)", data).to_frame().iloc[1]
        assert slope["lower"] < 1 < slope["upper"]
        widths.append(slope["upper"] - slope["lower"])
    assert widths == sorted(widths, reverse=True)


def test_compare_repeats_each_fit_and_draws_them():
    found = censreg.compare(FORMULA, DATA[:300])
    rows = found.to_frame().query("method == 'complete_case'")
    assert_allclose(
        rows["estimate"], smf.ols("y ~ w + z", DATA[:300].query("delta == 1")).fit().params
    )
    axes = Figure().subplots()
    assert found.plot(ax=axes) is axes


def test_sensitivity_draws_on_the_given_axes():
    axes = Figure().subplots()
    assert censreg.sensitivity(FORMULA, DATA[:300]).plot(axes) is axes
    assert axes.lines


def test_a_wrong_law_is_flagged():
    def flagged(data):
        return diagnostics.check_law(
            censreg.ols(FORMULA, data, "mle", x_model="weibull").fit()
        ).flagged

    assert flagged(Study("two_humped", share=0.4).sample(2000, 0))
    assert not flagged(DATA)


def test_an_imputation_that_ignores_the_outcome_is_flagged():
    data = Study(slope=1.5).sample(2000, 0)
    fit, blind = (
        censreg.ols(FORMULA, each, "mi", x_model="weibull", random_state=0).fit()
        for each in (data, data.assign(y=np.random.default_rng(1).normal(size=2000)))
    )
    assert diagnostics.check_imputations(fit, blind.imputations).flagged
    assert not diagnostics.check_imputations(fit).flagged


def test_weights_near_zero_are_flagged():
    def flagged(data):
        return diagnostics.check_weights(censreg.ols(FORMULA, data, "ipw").fit()).flagged

    # Rows with a low z are all but certain to be censored.
    end = np.random.default_rng(0).exponential(size=2000) * np.exp(3 * DATA["z"] - 1)
    assert flagged(DATA.assign(w=np.minimum(DATA["x"], end), delta=DATA["x"] <= end))
    assert not flagged(Study("uniform", share=0.2).sample(2000, 0))


def test_marginal_effects_agree_with_statsmodels():
    data = Study(outcome="logit").sample(500, 0).assign(w=lambda data: data["x"], delta=1)
    expected = smf.logit("y ~ x + z", data).fit(disp=0).get_margeff()
    found = censreg.logit(FORMULA, data).fit().get_margeff()
    assert_allclose(found.margeff, expected.margeff, atol=1e-5)
    assert_allclose(found.margeff_se, expected.margeff_se, rtol=1e-3)


def test_sensitivity_undoes_a_known_dependence():
    data = Study("lognormal", share=0.5).sample(3000, 0)
    rng, censored = np.random.default_rng(1), data["delta"] == 0
    true = data["x"] + censored * (data["x"] - data["w"])
    data["y"] = true + rng.normal(scale=0.5, size=len(data))
    found = censreg.sensitivity(FORMULA, data, x_model="lognormal", laws=[], factors=[2])
    rows = found.to_frame().query("scenario == 'dependence'").set_index("setting")
    errors = (rows["estimate"] - 1) / rows["std_err"]
    assert abs(errors[2]) < 3.7 < errors[1]
