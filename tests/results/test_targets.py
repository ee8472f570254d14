"""What `predict` can predict, hazard ratios, and saving."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import FORMULA
from numpy.testing import assert_allclose
from scipy import optimize, stats
from statsmodels.tools.numdiff import approx_hess

import censreg
from censreg.simulate import OtherOutcome, Study

NEW = pd.DataFrame({"w": [0.8], "delta": [1], "z": [-0.4]})
SURVIVAL = "cens(time, status) ~ cens(w, delta) + z"


def test_a_tobits_targets():
    design = OtherOutcome("tobit")
    fit = design.model(design.sample(300, 0)).fit()
    latent = stats.norm(fit.params @ [1, 0.8, -0.4], fit.shapes["sigma"])
    expected = {
        "linear": latent.mean(),
        "probability": latent.cdf(0),
        "recorded": latent.expect(lb=0),
        "uncensored": latent.expect(lb=0, conditional=True),
    }
    assert {which: fit.predict(NEW, which)[0] for which in expected} == pytest.approx(expected)


@pytest.mark.parametrize("dist", ["weibull", "lognormal", "loglogistic"])
def test_an_accelerated_models_targets(dist):
    fit = censreg.aft(SURVIVAL, OtherOutcome("aft").sample(300, 0), dist=dist).fit()
    (s,), scale = fit.shapes.values(), np.exp(fit.params @ [1, 0.8, -0.4])
    time = {
        "weibull": stats.weibull_min(1 / s, scale=scale),
        "lognormal": stats.lognorm(s, scale=scale),
        "loglogistic": stats.fisk(1 / s, scale=scale),
    }[dist]
    assert fit.predict(NEW, "median")[0] == pytest.approx(time.median())
    assert fit.predict(NEW, "mean")[0] == pytest.approx(time.mean())
    assert_allclose(fit.predict_survival(NEW, [0.5, 2]).iloc[0], time.sf([0.5, 2]))


def test_a_weibulls_hazard_ratios_maximise_the_likelihood_of_proportional_hazards():
    data = OtherOutcome("aft").sample(500, 0).query("delta == 1")
    exog, logs = np.column_stack([np.ones(len(data)), data[["w", "z"]]]), np.log(data["time"])

    def loss(params):
        log_cumulative = exog @ params[:3] + np.exp(params[3]) * logs
        return np.sum(np.exp(log_cumulative) - data["status"] * (log_cumulative + params[3]))

    best = optimize.minimize(loss, np.zeros(4)).x
    se = np.sqrt(np.diag(np.linalg.inv(approx_hess(best, loss))))[1:3]
    found = np.log(censreg.aft(SURVIVAL, data).fit().ratios(hazard=True).iloc[:, :3])
    assert_allclose(found["hazard ratio"], best[1:3], atol=1e-4)
    assert_allclose(found["upper"] - found["lower"], 2 * 1.96 * se, rtol=1e-3)


@pytest.mark.parametrize("method", ["auto", "mle", "mi", "ipw"])
def test_a_saved_fit_predicts_as_before(method, tmp_path):
    data = Study().sample(200, 0)
    fit = censreg.ols(FORMULA, data, method, random_state=0).fit()
    fit.save(tmp_path / "fit.pickle")
    loaded = pickle.loads((tmp_path / "fit.pickle").read_bytes())
    assert str(loaded.summary()) == str(fit.summary())
    assert_allclose(loaded.predict(data), fit.predict(data))
