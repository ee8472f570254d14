"""The default method, the augmented complete case, and the spline law."""

import numpy as np
import pytest
from helpers import FORMULA, assert_calibrated
from numpy.testing import assert_allclose
from scipy import integrate, stats
from statsmodels.tools.numdiff import approx_fprime

import censreg
from censreg.simulate import Huntington, Study


def words(fit):
    return " ".join(str(fit.summary()).split())


@pytest.mark.parametrize(
    ("study", "method", "phrase"),
    [
        (Study(), "augmented", "censoring is random"),
        (Study(side="left"), "augmented", "no law for X"),
        (Huntington(), "augmented", "no law for X"),
        (Study(censoring="limit"), "complete_case", "fixed limits"),
        (Study(censoring="visits", share=0.2), "mle", "lean on its tail"),
        (Study(censoring="follows_y"), "complete_case", "the intervals cover either"),
    ],
)
def test_the_rule_and_its_explanation(study, method, phrase):
    fit = study.model(study.sample(800, 0)).fit()
    assert fit.method == method and phrase in words(fit)


def test_type_two_censoring_and_limits_on_both_sides_use_complete_cases():
    data = Study().sample(400, 0)
    stop = np.sort(data["x"])[249]
    type_two = data.assign(w=data["x"].clip(upper=stop), delta=data["x"] <= stop)
    assert censreg.ols(FORMULA, type_two).fit().nobs == 250
    assert censreg.ols("y ~ cens(x, below=0.3, above=2) + z", data).fit().method == "complete_case"


def test_too_few_exact_rows_names_the_alternatives():
    with pytest.raises(censreg.NotApplicableError, match="'mle'.*bounds"):
        censreg.ols(FORMULA, Study(share=0.95).sample(100, 0))


def test_an_option_that_the_chosen_method_cannot_use_is_an_error():
    with pytest.raises(censreg.OptionError, match="runs 'augmented'.*'mle'"):
        censreg.ols(FORMULA, Study().sample(200, 0), x_model="weibull")


def test_augmented_is_the_complete_case_at_one_limit():
    data = Study(censoring="limit").sample(300, 0)
    ours, plain = (
        censreg.ols(FORMULA, data, method=m).fit() for m in ("augmented", "complete_case")
    )
    assert_allclose([ours.params, ours.bse], [plain.params, plain.bse])


def test_augmented_warns_when_censoring_follows_the_outcome():
    with pytest.warns(censreg.CensregWarning, match="related to the outcome"):
        censreg.ols(FORMULA, Study(censoring="follows_y").sample(800, 0), method="augmented").fit()


@pytest.mark.parametrize(
    ("study", "most"),
    [
        (Study("lognormal"), 0.85),
        (Study("two_humped", "odd", outcome="logit"), 0.9),
        (Study("uniform", "follow_up", 0.4), 0.95),
        (Study("heavy_tailed", side="left", slope=1.0), 1.05),
        (Huntington(), 1.05),
    ],
)
def test_auto_is_calibrated_and_beats_complete_cases(study, most):
    auto = assert_calibrated(study, {}, 1000, 300, list(study.truth))
    plain = assert_calibrated(study, {"method": "complete_case"}, 1000, 300, list(study.truth))
    assert (auto["sd"] ** 2 / plain["sd"] ** 2).iloc[1] < most


@pytest.mark.parametrize("censoring", ["follows_x", "follows_y"])
def test_auto_covers_when_censoring_is_not_independent(censoring):
    table = censreg.simulate.run(Study(censoring=censoring), n=1000, replicates=200, random_state=0)
    assert (table["coverage"] >= 0.9).all()


def test_auto_with_many_covariates():
    rng = np.random.default_rng(0)
    data = Study().sample(3000, rng)
    data[list("abcde")] = rng.normal(size=(3000, 5))
    fits = [
        censreg.ols(FORMULA + " + a + b + c + d + e", data, method=m).fit()
        for m in ("auto", "complete_case")
    ]
    assert (fits[0].bse < 0.9 * fits[1].bse).drop("Intercept").all()


def test_a_fit_without_a_law_predicts_censored_rows_with_the_spline():
    data = Study().sample(2000, 0)
    prediction = censreg.ols(FORMULA, data).fit().get_prediction(data)
    truth = censreg.ols(FORMULA, data, method="mle", x_model="weibull").fit().predict(data)
    assert np.mean(np.abs(prediction.predicted_mean - truth) < 3 * prediction.se_mean) > 0.98


@pytest.mark.parametrize("shift", ["location", "score", "both"])
def test_spline_law_is_a_density_with_right_derivatives(shift):
    study = Study("two_humped", "entry")
    fit = study.model(
        study.sample(300, 0), method="mle", x_model=censreg.laws.Spline(6, shift=shift)
    ).fit()
    model, point = fit.model, fit.all_params.to_numpy() + 0.01
    assert_allclose(
        model.score(point), approx_fprime(point, model.loglike, 1e-4, centered=True), atol=2e-3
    )
    assert_allclose(
        model.hessian(point), approx_fprime(point, model.score, 1e-4, centered=True), atol=0.05
    )
    law, vector = fit.x_model.law, fit.x_model.vector
    parameters = [0.3, *[0.1] * (shift != "score"), *vector[-len(law.shape_names) :]]
    grid = np.linspace(-15, 0.2, 100_001)
    mass = integrate.trapezoid(np.exp(law.log_density(grid, parameters)), grid)
    assert mass == pytest.approx(stats.norm.cdf(law.score_of(grid[-1:], parameters)[0]), abs=1e-6)


@pytest.mark.parametrize("law", ["uniform", "two_humped", "heavy_tailed", "normal"])
def test_spline_law_follows_the_distribution(law):
    data = Study(law, share=0.3).sample(4000, 0)
    fit = censreg.ols("y ~ cens(w, delta)", data, method="mle").fit()
    grid = np.quantile(data["x"], np.linspace(0.02, 0.95, 30))
    fitted = np.exp(fit.x_model.log_survival(grid, np.ones((30, 1))))
    assert_allclose(fitted, 1 - np.linspace(0.02, 0.95, 30), atol=0.03)


@pytest.mark.parametrize(
    "study", [Study("two_humped"), Study("uniform", "visits", 0.1)], ids=["right", "visits"]
)
def test_spline_likelihood_is_calibrated(study):
    assert_calibrated(study, {"method": "mle"}, 500, 100)


def test_an_unseen_tail_widens_the_interval():
    study = Study("lognormal", "limit", 0.5)
    free, named = (
        study.model(study.sample(3000, 0), method="mle", x_model=m).fit()
        for m in ("spline", "lognormal")
    )
    assert free.bse.iloc[1] > 1.3 * named.bse.iloc[1]


def test_intervals_hold_in_small_samples_when_censoring_follows_the_outcome():
    table = censreg.simulate.run(
        Study("two_humped", "follows_y"), n=300, replicates=300, random_state=0
    )
    assert table["coverage"].iloc[1] > 0.9
