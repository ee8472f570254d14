"""What `predict` can predict, hazard ratios, and saving."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import FORMULA
from numpy.testing import assert_allclose
from scipy import stats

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


def test_a_weibulls_hazard_ratios_are_coxs():
    data = OtherOutcome("aft").sample(5000, 0)
    weibull, cox = (
        np.log(model(SURVIVAL, data, "complete_case").fit().ratios(hazard=True).iloc[:, :3])
        for model in (censreg.aft, censreg.phreg)
    )
    widths = [table["upper"] - table["lower"] for table in (weibull, cox)]
    assert_allclose(weibull["hazard ratio"], cox["hazard ratio"], atol=widths[1].min() / 4)
    assert_allclose(*widths, rtol=0.05)


@pytest.mark.parametrize("method", ["auto", "mle", "mi", "ipw"])
def test_a_saved_fit_predicts_as_before(method, tmp_path):
    data = Study().sample(200, 0)
    fit = censreg.ols(FORMULA, data, method, random_state=0).fit()
    fit.save(tmp_path / "fit.pickle")
    loaded = pickle.loads((tmp_path / "fit.pickle").read_bytes())
    assert str(loaded.summary()) == str(fit.summary())
    assert_allclose(loaded.predict(data), fit.predict(data))
