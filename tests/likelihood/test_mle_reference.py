"""The likelihood against published values and independent calculations."""

import numpy as np
import pytest
from helpers import FORMULA
from numpy.testing import assert_allclose

import censreg


@pytest.mark.parametrize(
    ("options", "slope", "se"),
    [
        ({"method": "naive"}, 0.9586777, 0.1959196),
        ({"method": "complete_case"}, 0.8380126, 0.3005191),
        ({"method": "substitution", "fill": "half"}, 0.9207808, 0.2609862),
    ],
)
def test_baselines_reproduce_the_review(published, options, slope, se):
    fit = censreg.ols(FORMULA, published("review"), **options).fit()
    assert_allclose([fit.params.iloc[1], fit.bse.iloc[1]], [slope, se], atol=5e-8, rtol=0)


@pytest.mark.parametrize("algorithm", ["newton", "em"])
def test_weibull_likelihood_reproduces_the_review(published, algorithm):
    options = {"method": "mle", "x_model": "weibull", "algorithm": algorithm}
    model = censreg.ols(FORMULA, published("review"), **options)
    fit = model.fit()
    assert_allclose(fit.params, [0.9166086, 0.6276730, 0.2346729], atol=1e-5)
    assert_allclose(fit.bse, [0.05735, 0.11395, 0.06695], rtol=1e-3)
    assert_allclose(model.fit("HC0").bse, [0.05842, 0.11817, 0.06686], rtol=1e-3)
    assert fit.llf == pytest.approx(-1246.510236, abs=1e-4)
    assert fit.aic == pytest.approx(2 * 1246.510236 + 14, abs=1e-3)
    assert fit.x_model.params["shape"] == pytest.approx(0.779532, abs=1e-5)


def test_a_law_without_covariates_reproduces_the_review(published):
    options = {"method": "mle", "x_model": "weibull", "x_formula": "1"}
    fit = censreg.ols(FORMULA, published("review"), **options).fit()
    assert fit.llf == pytest.approx(-1246.515746, abs=1e-4)


@pytest.mark.parametrize(
    ("case", "model", "term", "law"),
    [
        ("mle_right_weibull_linear", "ols", "cens(W, delta)", "weibull"),
        ("mle_right_weibull_logistic", "logit", "cens(W, delta)", "weibull"),
        ("mle_right_lognormal_linear", "ols", "cens(W, delta)", "lognormal"),
        ("mle_left_lognormal_linear", "ols", "cens(W, delta, side='left')", "lognormal"),
        ("mle_left_log_linear", "ols", "np.log(cens(W, below=0.93))", "lognormal"),
        ("mle_left_log_logistic", "logit", "np.log(cens(W, below=0.93))", "lognormal"),
    ],
)
def test_reference_cases(reference, case, model, term, law):
    data, expected, tolerance = reference(case)
    model = getattr(censreg, model)(f"Y ~ {term} + Z", data, method="mle", x_model=law)
    fit = model.fit()
    assert_allclose(fit.params, expected["coef"], atol=tolerance["coef_abs"], rtol=0)
    assert_allclose(fit.bse, expected["se"], rtol=tolerance["se_rel"])
    assert_allclose(model.fit("sandwich").bse, expected["se_sandwich"], rtol=tolerance["se_rel"])
    assert fit.llf == pytest.approx(expected["loglik"], abs=tolerance["loglik_abs"])
    index = [expected["covariate_model"][key] for key in ("g0", "g1")]
    assert_allclose(fit.x_model.params.iloc[:2], index, atol=tolerance["coef_abs"])


def test_income_brackets():
    formula = "vote ~ np.log(cens(lower=income_lower, upper=income_upper)) + age + educ"
    data = censreg.datasets.load_anes96()
    fit = censreg.logit(formula, data, method="mle", x_model="lognormal").fit()
    assert fit.params.iloc[1] == pytest.approx(0.458539, abs=1e-5)
    assert fit.bse.iloc[1] == pytest.approx(0.08863, rel=1e-3)
    assert fit.llf == pytest.approx(-3392.2367, abs=1e-4)


def test_a_term_that_mixes_x_with_a_column(published):
    options = {"method": "mle", "x_model": "weibull", "x_formula": "z"}
    fit = censreg.ols(
        "y ~ I(a - cens(w, delta)) + z", published("outcome_dependent"), **options
    ).fit()
    assert_allclose(fit.params, [0.8909905, 0.9522557, 1.0011244], atol=1e-5)
    assert fit.llf == pytest.approx(-797.900506, abs=1e-4)


def test_zero_times_need_a_law_that_can_take_them():
    data, formula = censreg.datasets.load_flchain(), "np.log(kappa) ~ cens(futime, death) + age"
    with pytest.raises(censreg.DataError, match=r"futime.*3 of 7874 rows.*weibull.*normal"):
        censreg.ols(formula, data, method="mle", x_model="weibull").fit()
    fit = censreg.ols(formula, data, method="mle", x_model="exponential").fit()
    assert np.isfinite(fit.llf) and fit.params.iloc[1] < 0


def test_a_wrong_law_is_flagged_and_a_right_one_is_not():
    study = censreg.simulate.Study("two_humped", "limit", share=0.3, slope=1.0)
    wrong = study.model(study.sample(5000, 0), method="mle", x_model="lognormal").fit()
    assert wrong.tests["complete_case"].pvalue < 1e-4
    assert "law of X may be wrong" in " ".join(str(wrong.summary()).split())
    study = censreg.simulate.Study()
    pvalues = [
        study.model(study.sample(500, seed), method="mle", x_model="weibull")
        .fit()
        .tests["complete_case"]
        .pvalue
        for seed in range(200)
    ]
    assert 0.01 <= np.mean(np.array(pvalues) < 0.05) <= 0.11
