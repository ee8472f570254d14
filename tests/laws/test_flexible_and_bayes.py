"""Semiparametric laws, several censored covariates, and Bayesian fits."""

import numpy as np
import pytest
from helpers import assert_calibrated
from numpy.testing import assert_allclose
from scipy import stats

import censreg
from censreg.simulate import Analytes, OtherOutcome, Study


def test_two_covariates_reference(reference):
    data, expected, tolerance = reference("mle_left_two_covariates")
    formula = "Y ~ cens(W1, below=-0.3) + cens(W2, below=0) + Z"
    found = censreg.ols(formula, data, method="mle", x_model="normal").fit()
    assert_allclose(found.params, expected["coef"], atol=tolerance["coef_abs"])
    assert_allclose(found.bse, expected["se"], rtol=tolerance["se_rel"])


@pytest.mark.parametrize("outcome", ["ols", "logit"])
def test_correlated_analytes_are_calibrated(outcome):
    assert_calibrated(Analytes(outcome=outcome), {"method": "mle", "x_model": "lognormal"}, 500, 50)


@pytest.mark.parametrize("law", ["cox", "aft", "km"])
def test_semiparametric_laws_are_calibrated(law):
    design = Study(f"two_humped_{law}", share=0.4)
    options = {"method": "mle", "x_model": law, "x_formula": "1" if law == "km" else "z"}
    assert_calibrated(design, options, 400, 30)


def test_the_posterior_agrees_with_jags(reference):
    data, expected, _ = reference("bayes_right_weibull_linear")
    options = {"method": "bayes", "x_model": "weibull", "random_state": 0}
    found = censreg.ols("Y ~ cens(W, delta) + Z", data, **options).fit()
    sd = np.array(expected["sd"][:3])
    # Each side has about a thousand effective draws, so a mean is known to 0.045 SD.
    assert_allclose(found.params / sd, expected["mean"][:3] / sd, atol=0.17)
    assert_allclose(found.bse, sd, rtol=0.1)


@pytest.mark.parametrize("design", [Study(outcome="logit"), OtherOutcome("phreg")])
def test_the_posterior_agrees_with_the_likelihood_in_large_samples(design):
    data = design.sample(1500, 0)
    peak = design.model(data, method="mle", x_model="weibull").fit()
    options = {"x_model": "weibull", "n_chains": 2, "n_draws": 500, "random_state": 0}
    found = design.model(data, method="bayes", **options).fit()
    assert_allclose(found.params / peak.bse, peak.params / peak.bse, atol=0.3)
    assert_allclose(found.bse, peak.bse, rtol=0.15)


def test_a_firm_prior_gives_the_precision_weighted_mean():
    data, options = Study().sample(1000, 0), {"x_model": "weibull"}
    peak = Study().model(data, method="mle", **options).fit()
    centre, spread = peak.params["z"], peak.bse["z"]
    options |= {"priors": {"z": stats.norm(centre + 2 * spread, spread)}, "random_state": 0}
    found = Study().model(data, method="bayes", **options).fit()
    assert abs(found.params["z"] - centre - spread) < 0.15 * spread
    assert_allclose(found.bse["z"], spread / np.sqrt(2), rtol=0.1)
    band = found.credible_band(data.query("delta == 1"))
    assert (band["joint_lower"] < band["lower"]).all()
    assert (band["upper"] < band["joint_upper"]).all()
