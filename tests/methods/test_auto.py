"""The default method, and the augmented complete case."""

from pathlib import Path

import numpy as np
import pytest
import statsmodels.formula.api as smf
from helpers import FORMULA, assert_calibrated, words
from numpy.testing import assert_allclose

import censreg
from censreg.methods.auto import RULES
from censreg.simulate import Huntington, Study


@pytest.mark.parametrize(
    ("study", "method", "phrase"),
    [
        (Study(), "augmented", "censoring is random"),
        (Study(side="left"), "augmented", "no law for X"),
        (Huntington(), "augmented", "no law for X"),
        (Study(censoring="limit"), "complete_case", "at a fixed limit"),
        (Study(censoring="visits", share=0.2), "tail_free", "nothing rests on a tail"),
        (Study(censoring="follows_y"), "complete_case", "the intervals cover either"),
    ],
)
def test_the_rule_and_its_explanation(study, method, phrase):
    fit = study.model(study.sample(800, 0)).fit()
    assert fit.method == method and phrase in words(fit)
    assert "that the mean has the form in X" in words(fit)
    assert fit.cov_type == "sandwich" and "form" in fit.tests


def test_the_manual_shows_the_rule():
    page = (Path(__file__).parents[2] / "docs" / "choosing.md").read_text("utf-8")
    lines = page.split("|---|---|---|\n")[1].split("\n\n")[0].splitlines()
    shown = [line.split("|")[2].strip(" `") for line in lines]
    assert shown == ["the ordinary fit", *(rule.method for rule in RULES[1:])]


def test_type_two_censoring_and_limits_on_both_sides_use_complete_cases():
    data = Study().sample(400, 0)
    stop = np.sort(data["x"])[249]
    type_two = data.assign(w=data["x"].clip(upper=stop), delta=data["x"] <= stop)
    assert censreg.ols(FORMULA, type_two).fit().nobs == 250
    assert censreg.ols("y ~ cens(x, below=0.3, above=2) + z", data).fit().method == "complete_case"


def test_too_few_exact_rows_names_the_alternatives():
    with pytest.raises(censreg.NotApplicableError, match="bounds.*'mle'"):
        censreg.ols(FORMULA, Study(share=0.98).sample(100, 0))


def test_an_option_that_the_chosen_method_cannot_use_is_an_error():
    with pytest.raises(censreg.OptionError, match="runs 'augmented'.*'mle'"):
        censreg.ols(FORMULA, Study().sample(200, 0), x_model="weibull")


def test_augmented_is_the_complete_case_at_one_limit():
    data = Study(censoring="limit").sample(300, 0)
    ours, plain = (
        censreg.ols(FORMULA, data, method=m).fit() for m in ("augmented", "complete_case")
    )
    assert_allclose(ours.params, plain.params)
    assert_allclose(ours.bse, smf.ols("y ~ w + z", data.query("delta == 1")).fit("pinv", "HC2").bse)


def test_augmented_warns_when_censoring_follows_the_outcome():
    with pytest.warns(censreg.CensregWarning, match="related to the outcome"):
        censreg.ols(FORMULA, Study(censoring="follows_y").sample(800, 0), method="augmented").fit()


@pytest.mark.parametrize(
    ("study", "most"),
    [
        (Study("lognormal"), 0.8),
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


def test_intervals_hold_in_small_samples_when_censoring_follows_the_outcome():
    table = censreg.simulate.run(
        Study("two_humped", "follows_y"), n=300, replicates=300, random_state=0
    )
    assert table["coverage"].iloc[1] > 0.9


def test_a_hump_past_every_visit_does_not_bias_the_default():
    assert_calibrated(Study("two_humped", "visits", 0.7), {}, 1500, 60)


def test_outcomes_of_open_rows_play_no_part_when_the_tail_is_long():
    study = Study(censoring="visits", share=0.7)
    data = study.sample(1000, 0)
    spoiled = data.assign(y=data["y"] + 3 * np.isinf(data["hi"]))
    first, second = (study.model(rows).fit() for rows in (data, spoiled))
    assert_allclose([first.params, first.bse], [second.params, second.bse], rtol=2e-3)
    bounded = study.model(data, method="mle", open_ended="bounds").fit()
    assert f"{np.isfinite(data['hi']).sum()}, in rows with no open end" in words(bounded)
    assert "because you named a law" in words(study.model(data, x_model="weibull").fit())


@pytest.mark.parametrize("outcome", ["ols", "logit"])
def test_leaving_out_open_rows_gives_complete_cases_when_the_rest_are_exact(outcome):
    study = Study(outcome=outcome)
    data = study.sample(500, 0)
    ours = study.model(data, method="mle", x_model="weibull", open_ended="bounds").fit()
    assert_allclose(ours.params, study.model(data, method="complete_case").fit().params, atol=1e-6)


def test_one_closed_bracket_cannot_do_without_the_open_rows():
    data = Study().sample(500, 0)
    data = data.assign(lo=np.where(data["x"] > 1, 1, 0), hi=np.where(data["x"] > 1, np.inf, 1))
    with pytest.raises(censreg.NotApplicableError, match="too few or too alike"):
        censreg.ols("y ~ cens(lower=lo, upper=hi) + z", data, method="mle", open_ended="bounds")


def test_a_prediction_in_the_unseen_tail_is_uncertain():
    study = Study(censoring="visits", share=0.7)
    data = study.sample(2000, 0)
    fit = study.model(data, method="mle", open_ended="bounds").fit()
    prediction, open_rows = fit.get_prediction(data), np.isinf(data["hi"]).to_numpy()
    relative = np.asarray(prediction.se_mean)[open_rows].mean() / abs(fit.params.iloc[1])
    # A tail twice as long would move these rows' mean X by more than this.
    assert relative > 0.5 and np.isfinite(fit.aic)


@pytest.mark.parametrize("censoring", ["visits", "exponential"])
def test_a_straight_line_by_nls_gets_the_default_of_ols(censoring):
    # nls has no columns with which to free a tail, so the two agree only where there is none.
    study = Study(censoring=censoring, share=0.7)
    data = study.sample(1500, 0)
    data = data.assign(lo=np.floor(data["x"] * 4) / 4).eval("hi = lo + 0.25")
    start = {"a": 0.0, "b": 1.0, "c": 0.0}
    curve = censreg.nls(f"y ~ a + b * {study.term} + c * z", data, start=start).fit()
    line = study.model(data).fit()
    assert_allclose([curve.params, curve.bse], [line.params, line.bse], atol=2e-3)


@pytest.mark.parametrize("x_law", ["uniform", "heavy_tailed"])
def test_a_strong_effect_does_not_bias_the_default(x_law):
    assert_calibrated(Study(x_law, share=0.85, slope=2.5), {}, 2000, 400, bias=0.15)


def test_the_j_test_sees_a_dependence_that_changes_with_time():
    rng = np.random.default_rng(0)
    data = Study().sample(2000, rng)
    # High outcomes leave either early or late, and low ones in between.
    spread = np.exp(0.3 * (data["y"] - data["y"].mean()).clip(-2, 2))
    c = 0.8 * np.exp(0.7 * spread * rng.normal(size=len(data)))
    data = data.assign(w=np.minimum(data["x"], c), delta=data["x"] <= c)
    fit = censreg.ols(FORMULA, data).fit()
    assert fit.method == "complete_case" and fit.tests["censoring"].df == 3
