"""IPW, its augmentations, and SPARCC."""

import numpy as np
import pytest
from helpers import FORMULA, assert_calibrated
from numpy.testing import assert_allclose
from sksurv.linear_model import CoxPHSurvivalAnalysis

import censreg
from censreg.simulate import Huntington, Study

REFERENCE = "Y ~ cens(W, delta) + Z"


@pytest.mark.parametrize("model", ["lognormal", "cox"])
def test_reference_weights(reference, model):
    data, expected, tolerance = reference(f"ipw_{model}_weights")
    fit = censreg.ols(REFERENCE, data, method="ipw", c_model=model, stabilize=False).fit()
    assert_allclose(fit.params, expected["coef"], atol=tolerance["coef_abs"], rtol=0)
    assert fit.weighter.max_weight_ == pytest.approx(expected["max_weight"])
    weighter = censreg.CensoringWeighter("W", "delta", c_model=model, stabilize=False)
    weights = weighter.fit_transform(data.drop(columns="Y"))[:, 0]
    assert weights.sum() == pytest.approx(expected["sum_of_weights"])
    known = censreg.ols("Y ~ W + Z", data, weights=weights).fit()
    assert_allclose(known.bse, expected["se"], rtol=tolerance["se_rel"])


def test_reference_aipw(reference):
    data, expected, tolerance = reference("aipw_lognormal")
    published_form = {"augmentation": "plain", "guarantee": False, "positivity": 0}
    laws = {"c_model": "lognormal", "x_model": "lognormal", "stabilize": False}
    fit = censreg.ols(REFERENCE, data, method="aipw", **laws, **published_form).fit()
    assert_allclose(fit.params, expected["coef"], atol=tolerance["coef_abs"], rtol=0)


def test_published_weights_on_the_outcome(published):
    options = {"method": "ipw", "c_model": "weibull", "c_formula": "y + z", "stabilize": False}
    fit = censreg.ols(
        "y ~ I(a - cens(w, delta)) + z", published("outcome_dependent"), **options
    ).fit()
    assert_allclose(fit.params, [0.8967120, 0.9327407, 1.0412579], atol=1e-6)
    assert fit.bse.iloc[1] == pytest.approx(0.0309, abs=5e-5)


def test_tied_times_are_weighted_by_the_left_limit():
    X = np.array([[1, 1], [2, 1], [2, 0], [3, 1]])
    weights = censreg.CensoringWeighter(0, 1, c_model="km", stabilize=False).fit_transform(X)
    assert_allclose(weights[:, 0], [1, 1, 0, 2])


@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize("model", ["cox", "weibull", "gamma", "logistic"])
def test_influence_counts_the_fitted_weights(model, side):
    study = Study(side=side)
    data = study.sample(200, 0)
    fit = study.model(data, method="ipw", c_model=model).fit()
    influence = fit.estimate.influence @ fit.estimate.scaling.to_user.T
    for row in (data["delta"].idxmin(), data["delta"].idxmax()):
        up, down = (
            study.model(data, method="ipw", c_model=model, weights=1 + h * (data.index == row))
            .fit()
            .params
            for h in (0.01, -0.01)
        )
        assert_allclose(influence[row], (up - down) / 0.02, atol=2e-5)


def test_a_scikit_survival_model_gives_the_same_weights_and_a_bootstrap():
    data = Study().sample(200, 0)
    ours = censreg.ols(FORMULA, data, method="ipw").fit()
    theirs = censreg.ols(
        FORMULA, data, method="ipw", c_model=CoxPHSurvivalAnalysis(), random_state=0
    )
    fit = theirs.fit(cov_kwds={"n_resamples": 60})
    assert_allclose(fit.params, ours.params, atol=1e-5)
    assert fit.cov_type == "bootstrap"
    assert_allclose(fit.bse, ours.bse, rtol=0.35)


def test_truncation_and_the_summary():
    data, options = Study().sample(500, 0), {"method": "ipw", "stabilize": False}
    whole, capped = (censreg.ols(FORMULA, data, truncate=t, **options).fit() for t in (None, 0.9))
    weights = whole.censoring_weights
    assert capped.weighter.max_weight_ == np.quantile(
        weights[weights > 0], 0.9, method="inverted_cdf"
    )
    assert f"{weights.sum() ** 2 / (weights**2).sum():.1f}" in str(whole.summary())
    assert "Largest weight" in str(whole.summary())


def test_weighting_on_the_outcome_removes_the_bias_of_complete_cases():
    assert_calibrated(
        Study(censoring="follows_y", share=0.4), {"method": "ipw", "c_formula": "y + z"}, 1000
    )


@pytest.mark.parametrize("method", ["aipw", "acc", "macc", "sparcc"])
@pytest.mark.parametrize(
    "study",
    [
        Study("heavy_tailed", "follow_up", slope=1.0),
        Study("two_humped", outcome="logit", side="left"),
    ],
    ids=["follow-up", "left logit"],
)
def test_a_wrong_law_of_x_costs_only_precision(method, study):
    assert_calibrated(study, {"method": method, "x_model": "weibull"}, 800, 100)


@pytest.mark.parametrize(
    "study", [Study(censoring="odd", slope=1.5), Huntington()], ids=["odd", "entry"]
)
def test_sparcc_with_a_wrong_censoring_model(study):
    assert_calibrated(
        study, {"method": "sparcc", "x_model": "weibull", "c_model": "exponential"}, 800, 100
    )


# Precision is the point here; the test of censoring raises a false alarm in 1% of samples.
@pytest.mark.filterwarnings("ignore:censoring is related")
def test_sparcc_lies_between_the_likelihood_and_the_augmented_fit_in_precision():
    data = Study().sample(20_000, 0)
    laws = {"mle": {"x_model": "weibull"}, "sparcc": {"x_model": "weibull"}, "augmented": {}}
    errors = [censreg.ols(FORMULA, data, m, **law).fit().bse.iloc[1] for m, law in laws.items()]
    assert errors == sorted(errors)


@pytest.mark.parametrize("method", ["aipw", "macc", "sparcc", "augmented"])
@pytest.mark.parametrize(
    "outcome", ["ols", "probit", "poisson", "negativebinomial", "gamma", "inverse_gaussian"]
)
def test_every_outcome_gains_precision(method, outcome):
    study = Study(outcome=outcome)
    data, options = study.sample(4000, 0), {} if method == "augmented" else {"x_model": "weibull"}
    fit = study.model(data, method=method, **options).fit()
    assert (abs(fit.params - list(study.truth.values())) < 3.7 * fit.bse).all()
    assert (fit.bse < study.model(data, method="ipw").fit().bse).all()


@pytest.mark.parametrize(
    ("study", "options", "message"),
    [
        (Study(), {"method": "ipw", "c_model": "logistic", "c_formula": "y"}, "hazard model"),
        (Study(), {"method": "ipw", "c_model": "km"}, "'z' is continuous"),
        (Study(), {"method": "macc", "c_formula": "y"}, "use method='aipw'"),
        (Study(censoring="visits"), {"method": "ipw"}, "needs exact values.*'mle'"),
        (Study(censoring="limit"), {"method": "aipw"}, "needs random censoring"),
        (Study(censoring="limit"), {"method": "sparcc"}, "needs random censoring"),
    ],
)
def test_refusals_say_what_does_apply(study, options, message):
    with pytest.raises(censreg.CensregError, match=message):
        study.model(study.sample(200, 0), **options).fit()
