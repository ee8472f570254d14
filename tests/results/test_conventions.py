"""What statsmodels, survey, pandas, polars and scikit-learn users take for granted."""

import warnings

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.ensemble import VotingRegressor
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import censreg
from benchmarks.designs import cohort, followed

rng = np.random.default_rng(0)
x, z, e = rng.gamma(3, 0.4, 300), rng.normal(size=300), rng.uniform(0.5, 3, 300)
D = followed(
    x, rng.gamma(3, 0.6, 300), x=x, z=z, e=e, one=1, y=0.5 * x + 0.3 * z + rng.normal(size=300)
)
D["g"], D["noise"] = rng.choice(list("abc"), 300), rng.normal(size=300)
D["stratum"], D["psu"] = np.char.add("s", (np.arange(300) % 5).astype(str)), np.arange(300) // 100
DESIGN = {"cov_type": "cluster", "cov_kwds": {"groups": "psu", "strata": "stratum"}}
# It has one unit of the first stratum, and two of the second.
DOMAIN = ~(((D.stratum == "s0") & (D.psu > 0)) | ((D.stratum == "s1") & (D.psu == 1)))


@pytest.mark.parametrize(
    "options",
    [{"weights": "e", "subset": DOMAIN}, {"weights": D.e * DOMAIN}, {"weights": D.e.where(DOMAIN)}],
)
def test_a_domain_keeps_the_whole_design(options):
    fit = censreg.ols("y ~ x", D, **options).fit(**DESIGN)
    columns, weights = np.c_[np.ones(300), x], (D.e * DOMAIN).to_numpy()
    scores = columns * (weights * (D.y - columns @ fit.params).to_numpy())[:, None]
    influence = pd.DataFrame(scores @ np.linalg.inv(columns.T * weights @ columns))
    totals = influence.groupby([D.stratum, D.psu]).sum()
    assert_allclose(fit.bse, np.sqrt(3 * totals.groupby("stratum").var().sum()))
    assert (fit.df_inference == 10).all()


@pytest.mark.parametrize("method", ["auto", "mle", "ipw"])
def test_a_domain_with_censoring(method):
    model = censreg.ols("y ~ cens(w, d) + z", D, method, weights="e", subset=DOMAIN, random_state=0)
    fit = model.fit(**DESIGN)
    assert "15 clusters in 5 strata" in str(fit.summary())
    resampled = model.fit("bootstrap", DESIGN["cov_kwds"] | {"n_resamples": 60})
    assert_allclose(fit.bse, resampled.bse, rtol=0.4)


def test_a_lonely_unit_is_named():
    with pytest.raises(censreg.DataError, match="'s0'.*subset="):
        censreg.ols("y ~ x", D[DOMAIN], weights="e").fit(**DESIGN)


def test_pooling_keeps_the_degrees_of_freedom_of_the_design():
    fit = censreg.ols("y ~ cens(w, d)", D, weights="e").fit(**DESIGN)
    assert censreg.pool([fit] * 5).df_inference.max() <= fit.df_inference.max()


def test_checks_use_the_weights():
    counts = np.where(D.d, 1, 1 + np.arange(300) % 4)
    weighted, repeated = (
        censreg.check(
            censreg.ols("y ~ cens(w, d) + z", frame, "mle", x_model="gamma", weights=k).fit()
        )
        for frame, k in ((D, counts), (D.take(D.index.repeat(counts)), None))
    )
    for name, column in [("censoring", "share"), ("residuals", "residual"), ("curve", "fitted")]:
        assert_allclose(weighted[name].table[column], repeated[name].table[column], atol=1e-4)


def test_a_test_under_a_design_says_so():
    fit = censreg.ols("y ~ cens(w, d) + z", D, "mle", weights="e").fit(**DESIGN)
    test = fit.tests["complete_case"]
    assert f"adjusted Wald F(1, 10) = {test.statistic:.2f}" in str(test)


def test_there_is_no_aic_under_weights():
    fit = censreg.ols("y ~ x", D, weights="e").fit()
    assert not hasattr(fit, "aic") and "AIC" not in str(fit.summary())


def double(values):
    values *= 2
    return values


@pytest.mark.parametrize(
    "term",
    ["I(z * frame.e)", "gaps.fillna(0)", "g.map({'a': 1.0, 'b': 2.0, 'c': 5.0})", "double(z)"],
)
def test_a_term_means_what_it_means_in_statsmodels(term):
    frame = D.assign(gaps=D.z.mask(D.index < 40)).sort_values("y")
    expected = smf.ols(f"y ~ {term.replace('double(z)', 'I(2 * z)')}", frame).fit()
    assert_allclose(censreg.ols(f"y ~ {term}", frame).fit().params, expected.params)


@pytest.mark.parametrize("convert", [lambda f: f, pl.DataFrame.lazy, pl.DataFrame.to_arrow])
def test_other_frames_keep_the_order_of_levels(convert):
    frame = pl.from_pandas(D).with_columns(pl.col("g").cast(pl.Enum(["c", "a", "b"])))
    found, expected = (
        censreg.ols("y ~ cens(w, d) + g", f).fit() for f in (convert(frame), frame.to_pandas())
    )
    pd.testing.assert_series_equal(found.params, expected.params)


@pytest.mark.parametrize("at", ["overall", "mean", "median", "zero"])
def test_marginal_effects_are_those_of_statsmodels(at):
    data = D.assign(high=(D.y > 0.5) * 1, sex=np.where(e > 2, "m", "f"))
    found = (
        censreg.logit("high ~ cens(w, d) + z + sex", data, "complete_case").fit().get_margeff(at)
    )
    theirs = smf.logit("high ~ w + z + sex", data[data.d]).fit(disp=0)
    # At zero, statsmodels sets the intercept's column to zero too.
    point = {"at": "mean", "atexog": {1: 0, 2: 0, 3: 0}} if at == "zero" else {"at": at}
    slopes = theirs.get_margeff(**point)
    assert list(found.params.index) == ["sex[T.m]", "cens(w, d)", "z"]
    assert_allclose(found.margeff[1:], slopes.margeff[1:], rtol=1e-5)
    assert_allclose(found.margeff_se[1:], slopes.margeff_se[1:], rtol=1e-4)
    change = np.diff(theirs.predict(pd.DataFrame({"w": 0, "z": 0, "sex": ["f", "m"]})))[0]
    if at == "median":
        middle = data[data.d][["w", "z"]].median().to_dict()
        change = np.diff(theirs.predict(pd.DataFrame(middle | {"sex": ["f", "m"]})))[0]
    expected = change if at in ("zero", "median") else theirs.get_margeff(at, dummy=True).margeff[0]
    assert found.margeff[0] == pytest.approx(expected)


def test_a_logged_covariate_with_non_detects_has_its_slope_in_the_log():
    data = D.assign(v=np.exp(4 * z).clip(0.5), high=D.y > 0.5)
    term = "np.log2(cens(v, below=0.5))"
    fit = censreg.logit(f"high ~ {term}", data, "mle", x_model="lognormal").fit()
    chances = fit.predict(data.assign(v=2.0 ** (4 * z / np.log(2)).clip(-0.99)))
    expected = fit.params[term] * np.mean(chances * (1 - chances))
    assert fit.get_margeff().params[term] == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize("kind", ["HC0", "HC1", "HC2", "HC3"])
def test_the_usual_results(kind):
    fit = censreg.ols("y ~ cens(w, d) + g", D, "complete_case").fit(cov_type=kind)
    plain = censreg.ols("y ~ w + g", D[D.d]).fit(cov_type=kind)
    expected = smf.ols("y ~ w + g", D[D.d]).fit(cov_type=kind)
    assert_allclose([fit.bse, plain.bse], [expected.bse] * 2)
    assert_allclose(fit.resid[D.d], expected.resid)
    found, wanted = plain.wald_test_terms(), expected.wald_test_terms(scalar=True)
    pd.testing.assert_frame_equal(found.summary_frame(), wanted.summary_frame(), check_dtype=False)


def test_one_exposure_for_every_row():
    data = D.assign(count=np.arange(300) % 4)
    fit = censreg.poisson("count ~ z", data, exposure=2.5).fit()
    expected = smf.poisson("count ~ z", data, exposure=np.full(300, 2.5)).fit(disp=0)
    assert_allclose(fit.params, expected.params)
    assert_allclose(fit.predict(data, exposure=1), expected.predict(data))
    assert_allclose(fit.predict(data), expected.predict())


@pytest.mark.parametrize("method", ["mle", "complete_case"])
def test_a_search_can_be_started_and_cut_short(method):
    law = {"x_model": "gamma"} if method == "mle" else {}
    model = censreg.logit("I(y > 0.5) ~ cens(w, d) + z", D, method, **law)
    fit = model.fit()
    assert_allclose(model.fit(start_params=[1, -1, 0]).params, fit.params, atol=1e-5)
    model.fit(start_params=getattr(fit, "all_params", fit.params), maxiter=2)
    with pytest.raises(censreg.ConvergenceError, match="2 steps"):
        model.fit(start_params=[1, -1, 0], maxiter=2)
    with pytest.raises(censreg.OptionError, match="3"):
        model.fit(start_params=[0, 0])


def test_random_effects_are_those_of_statsmodels():
    data = cohort(np.random.default_rng(0), 150).assign(time=lambda d: d.age - d.age0)
    data["score"] = data.cognition + data.time * (data.id % 3)
    arguments = {"groups": "id", "re_formula": "~time"}
    fit = censreg.mixedlm("score ~ time + educ", data, **arguments).fit()
    expected = smf.mixedlm("score ~ time + educ", data, **arguments).fit(
        reml=False, method="powell", ftol=1e-14
    )
    assert_allclose(
        pd.DataFrame(fit.random_effects), pd.DataFrame(expected.random_effects), atol=2e-3
    )
    assert_allclose(fit.resid, expected.resid, atol=2e-3)


def test_a_censored_subjects_effect_allows_for_what_its_outcomes_say_of_x():
    data = cohort(np.random.default_rng(0), 600)
    formula = "cognition ~ I(age - cens(onset, dx, entry=age0)) + educ + cag"
    fit = censreg.mixedlm(formula, data, "mle", groups="id", x_model="weibull").fit()
    truth = data.cognition - (35 - 0.8 * (data.age - data.true_onset) + 0.5 * (data.educ - 14))
    found, censored = pd.DataFrame(fit.random_effects).iloc[0], ~data.groupby("id").dx.first()
    # A conditional mean is neither too wide nor too narrow.
    slope = np.polyfit(found[censored], truth.groupby(data.id).mean()[censored], 1)[0]
    assert slope == pytest.approx(1, abs=0.1)


def test_the_posterior_opens_in_arviz():
    model = censreg.ols(
        "y ~ cens(w, d) + I(z / 2)", D, "bayes", x_model="gamma", n_draws=200, random_state=0
    )
    fit = model.fit()
    means = fit.to_arviz().posterior.to_dataset().mean(["chain", "draw"])
    assert_allclose([means[name] for name in means][:3], fit.params)


def test_coef_is_in_the_order_of_the_columns():
    X = D[["noise", "z"]].assign(x=x.clip(0.4))
    regressor = censreg.CensoredRegressor("cens(x, below=0.4) + .", x_model="weibull")
    assert list(
        SelectFromModel(regressor, max_features=1).fit(X, 3 * x + z / 9).get_feature_names_out()
    ) == ["x"]


def test_sample_weights_reach_a_penalised_estimator_unscaled():
    weights = np.full(300, 11.0)
    found = censreg.WeightedEstimator(Ridge(100), "x", "one").fit(
        D[["x", "one", "z"]], D.y, sample_weight=weights
    )
    assert_allclose(
        found.estimator_.coef_, Ridge(100).fit(D[["x", "z"]], D.y, sample_weight=weights).coef_
    )


def test_a_one_against_one_classifier():
    classes, X = pd.qcut(z, 3, labels=False), D[["x", "one", "z"]]
    assert (
        censreg.WeightedEstimator(SVC(decision_function_shape="ovo"), "x", "one")
        .fit(X, classes)
        .score(X, classes)
        > 0.9
    )


def test_threads_leave_the_warning_filters_alone():
    before = list(warnings.filters)
    for _ in range(10):
        with joblib.parallel_config(backend="threading"):
            censreg.ols("y ~ cens(w, d) + z", D, "ipw", n_jobs=2).fit(
                "bootstrap", {"n_resamples": 50}
            )
    assert [f for f in warnings.filters if f not in before and f[2] is censreg.CensregWarning] == []


def test_coef_is_absent_where_a_column_has_several():
    regressor = censreg.CensoredRegressor("cens(w, d) + g").fit(D[["w", "d", "g"]], D.y)
    assert not hasattr(regressor, "coef_")


@pytest.mark.parametrize("routing", [False, True])
def test_weights_reach_the_estimator_inside_a_search_and_a_pipeline(routing):
    X = D[["w", "d", "z"]]
    expected = censreg.WeightedEstimator(Ridge(30), "w", "d").fit(X, D.y, e).estimator_.coef_
    with config_context(enable_metadata_routing=routing):
        ridge, same = Ridge(), StandardScaler(with_mean=False, with_std=False)
        if routing:
            ridge.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
            same.set_fit_request(sample_weight=False)
        scoring = None if routing else "r2"
        search = GridSearchCV(make_pipeline(same, ridge), {"ridge__alpha": [30]}, scoring=scoring)
        wrapper, every = censreg.WeightedEstimator(search, "w", "d"), np.arange(300)
        if routing:
            wrapper.set_score_request(sample_weight=True)
        found = cross_validate(
            wrapper, X, D.y, params={"sample_weight": e}, cv=[(every, every)], return_estimator=True
        )
    assert_allclose(found["estimator"][0].estimator_.best_estimator_[-1].coef_, expected)


def test_the_classifier_advises_nothing_that_it_lacks():
    with pytest.raises(censreg.DataError, match="Fill those in first") as error:
        censreg.CensoredClassifier("cens(w, d) + z").fit(D.assign(z=D.z.mask(D.index < 3)), D.y > 0)
    assert "missing=" not in str(error.value)


def test_a_voting_estimator_is_weighted():
    X, voting = D[["w", "d", "z"]], VotingRegressor([("only", Ridge())])
    found, expected = (
        censreg.WeightedEstimator(e, "w", "d").fit(X, D.y) for e in (voting, Ridge())
    )
    assert_allclose(found.predict(X), expected.predict(X))


def test_rows_with_an_infinite_mean_leave_the_other_residuals():
    own = np.random.default_rng(1)
    true = own.lognormal(0.3 * z, 0.6)
    data = followed(true, own.exponential(3, 300), z=z, k=own.poisson(np.exp(0.3 * true)))
    fit = censreg.poisson("k ~ cens(w, d) + z", data, "mle", x_model="lognormal").fit()
    with pytest.warns(censreg.CensregWarning, match="infinite"):
        known = fit.resid.notna()
    assert known[data.d].all() and not known.all()
    assert censreg.check(fit)["residuals"].table["rows"].sum() == known.sum()


def test_a_subset_may_be_labels_or_a_column():
    data = D.assign(old=D.z > 0)
    fits = [
        censreg.ols("y ~ x", data, subset=s).fit() for s in (data.old, "old", data.index[data.old])
    ]
    assert len({tuple(fit.params) for fit in fits}) == 1
