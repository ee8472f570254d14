"""Nonlinear, censored, survival and longitudinal outcomes."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from helpers import assert_calibrated, assert_is_maximum, log_integral
from numpy.testing import assert_allclose
from scipy import optimize, stats
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv

import censreg
from censreg.simulate import OtherOutcome, Study, Switch

EXACT = Study().sample(500, 0).assign(w=lambda data: data["x"], delta=1)
RNG = np.random.default_rng(0)
EXACT["time"] = np.round(RNG.weibull(1.5, 500) * np.exp(-0.3 * EXACT["x"]), 2) + 0.01
EXACT["status"] = RNG.random(500) < 0.7
EXACT["site"] = np.arange(500) % 3
SURVIVAL = "cens(time, status) ~ cens(w, delta) + z"


def test_nls_agrees_with_curve_fit():
    data = EXACT.assign(y=2 * np.exp(-EXACT["x"]) + 0.2 * EXACT["y"])
    found = censreg.nls("y ~ a * np.exp(-b * cens(w, delta))", data, start={"a": 1, "b": 1}).fit()
    expected, _ = optimize.curve_fit(lambda x, a, b: a * np.exp(-b * x), data["x"], data["y"])
    assert_allclose(found.params, expected, rtol=1e-4)


def test_tobit_agrees_with_its_closed_form():
    data = EXACT.assign(v=EXACT["y"].clip(-0.5), seen=EXACT["y"] > -0.5)
    found = censreg.tobit("cens(v, seen, side='left') ~ cens(w, delta) + z", data).fit()

    def loss(p):
        law = stats.norm(p[0] + p[1] * data["x"] + p[2] * data["z"], np.exp(p[3]))
        return -np.where(data["seen"], law.logpdf(data["v"]), law.logcdf(-0.5)).sum()

    assert_allclose(found.params, optimize.minimize(loss, np.zeros(4)).x[:3], atol=1e-5)


def test_phreg_agrees_with_statsmodels_under_ties_strata_and_entry():
    data = EXACT.assign(start=EXACT["time"] / 3 + 1e-4)
    formula = "cens(time, status, entry=start) ~ cens(w, delta) + z"
    found = censreg.phreg(formula, data, strata="site", ties="efron").fit()
    columns = {"status": "status", "strata": "site", "entry": "start"}
    expected = smf.phreg("time ~ x + z", data, ties="efron", **columns).fit()
    assert_allclose(found.params, expected.params, atol=1e-6)
    assert_allclose(found.bse, expected.bse, rtol=1e-5)


def test_phreg_and_its_curves_agree_with_scikit_survival():
    outcome, columns = Surv.from_arrays(EXACT["status"], EXACT["time"]), EXACT[["x", "z"]]
    expected = CoxPHSurvivalAnalysis().fit(columns, outcome)
    data = {name: column.to_numpy() for name, column in EXACT.items()} | {"outcome": outcome}
    found = censreg.phreg("outcome ~ cens(w, delta) + z", data, ties="breslow").fit()
    assert_allclose(found.params, expected.coef_, atol=1e-6)
    curves = [curve([0.505, 1.005]) for curve in expected.predict_survival_function(columns[:3])]
    assert_allclose(found.predict_survival(EXACT[:3], times=[0.505, 1.005]), curves, atol=1e-5)


def test_mixedlm_agrees_with_statsmodels():
    data = EXACT.take(np.repeat(np.arange(200), 4)).rename_axis("subject").reset_index()
    data["y"] += np.random.default_rng(1).normal(size=800)
    found = censreg.mixedlm("y ~ cens(w, delta) + z", data, groups="subject").fit()
    expected = smf.mixedlm("y ~ x + z", data, groups="subject").fit(reml=False)
    assert_allclose(found.params, expected.fe_params, atol=1e-5)
    assert_allclose(found.bse, expected.bse_fe, rtol=1e-3)


def test_weibull_outcome_reference(reference):
    data, expected, _ = reference("mle_weibull_outcome_two_stage")
    formula = "cens(time, event) ~ Z + cens(W, delta, side='left')"
    found = censreg.aft(
        formula, data, method="mle", x_model="normal", x_formula="1", stages=2
    ).fit()
    assert_allclose(found.params, list(expected["aft_form"].values())[:3], atol=1e-5)


@pytest.mark.parametrize("outcome", ["nls", "tobit", "aft", "phreg", "mixedlm"])
@pytest.mark.parametrize("options", [{}, {"method": "mle", "x_model": "weibull"}])
def test_calibration(outcome, options):
    assert_calibrated(OtherOutcome(outcome), options, 400, replicates=50)


def test_a_switch_between_visits_is_calibrated():
    assert_calibrated(Switch(), {"method": "mle", "x_model": "weibull"}, 300, replicates=40)


@pytest.mark.parametrize("outcome", ["nls", "tobit"])
def test_the_likelihood_against_brute_force(outcome):
    data = Study("lognormal").sample(150, 0)
    data = data.assign(v=data["y"].clip(-0.5), seen=data["y"] > -0.5)
    options = {"method": "mle", "x_model": "lognormal", "x_formula": "z"}
    if outcome == "nls":
        options |= {"start": {"a": 0, "b": 1, "c": 0}}
        options["mean"] = lambda x, z, a, b, c: a + b * np.tanh(x) + c * z
    left = "y" if outcome == "nls" else "cens(v, seen, side='left')"
    fit = getattr(censreg, outcome)(f"{left} ~ cens(w, delta) + z", data, **options).fit()
    y, z, seen, t = (data[name].to_numpy()[:, None] for name in ("y", "z", "seen", "w"))
    t = np.log(t)

    def loglike(p):
        def joint(t):
            x = np.tanh(np.exp(t)) if outcome == "nls" else np.exp(t)
            law = stats.norm(p[0] + p[1] * x + p[2] * z, np.exp(p[3]))
            own = np.where(seen | (outcome == "nls"), law.logpdf(y), law.logcdf(-0.5))
            return own + stats.norm.logpdf(t, p[4] + p[5] * z, np.exp(p[6]))

        hidden = log_integral(joint, t[:, 0], np.maximum(t[:, 0], 0) + 5, 2001)
        return np.where(data["delta"] == 1, (joint(t) - t)[:, 0], hidden).sum()

    assert_is_maximum(fit, loglike)


def test_a_covariate_that_varies_by_visit():
    rng, subject = np.random.default_rng(0), np.repeat(np.arange(400), 4)
    x = rng.normal(size=400)[subject] + rng.normal(0, 0.7, 1600)
    y = 0.5 * x + rng.normal(size=400)[subject] + rng.normal(size=1600)
    data = {"y": y, "w": x.clip(-0.3), "subject": subject}
    rows, imputed = (
        censreg.mixedlm("y ~ cens(w, below=-0.3)", data, groups="subject", **options).fit()
        for options in (
            {},
            {"method": "mi", "x_model": "normal", "n_imputations": 10, "random_state": 0},
        )
    )
    for fit in (rows, imputed):
        assert abs(fit.params.iloc[1] - 0.5) < 3.7 * fit.bse.iloc[1]
    assert imputed.bse.iloc[1] < rows.bse.iloc[1]
