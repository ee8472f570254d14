"""Conditional means and multiple imputation."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from helpers import FORMULA, assert_calibrated
from numpy.testing import assert_allclose
from scipy import integrate, stats
from sklearn.linear_model import Ridge
from sksurv.ensemble import GradientBoostingSurvivalAnalysis, RandomSurvivalForest
from sksurv.linear_model import CoxPHSurvivalAnalysis

import censreg
from censreg import Censored, CensoredImputer
from censreg.simulate import Huntington, Study

REFERENCE = "Y ~ cens(W, delta) + Z"
PARAMETRIC = [
    "normal",
    "lognormal",
    "weibull",
    "exponential",
    "loglogistic",
    "gamma",
    "gengamma",
    "piecewise",
]
STEPS = ["cox", "kernel", "index", "quantile"]


@pytest.mark.parametrize(
    ("case", "options"),
    [
        *[
            (law, {"x_model": law})
            for law in ("weibull", "exponential", "lognormal", "loglogistic")
        ],
        ("piecewise_exponential", {"x_model": censreg.laws.Piecewise([0.05, 0.15, 0.4])}),
        ("cox_exponential_tail", {"x_model": "cox", "tail": "exponential"}),
    ],
)
def test_reference_imputations(reference, case, options):
    data, expected, tolerance = reference(f"cmi_{case}")
    filled = CensoredImputer("W", "delta", **options).fit_transform(data.drop(columns="Y"))[:, 0]
    rtol = tolerance["imputed_rel"]
    assert_allclose(filled[expected["first_censored_rows"]], expected["first_imputed_values"], rtol)
    assert_allclose(filled[data["delta"] == 0].mean(), expected["mean_imputed_value"], rtol)
    fit = censreg.ols(REFERENCE, data, method="cmi", **options).fit()
    assert_allclose(fit.params, expected["coef"], atol=tolerance["coef_abs"], rtol=0)


def test_reference_weibull_tail_given_its_shape(reference):
    """The reference fits the tail's shape without each row's risk; all else is the same."""
    data, expected, tolerance = reference("cmi_cox_weibull_tail")
    imputer = CensoredImputer("W", "delta", x_model="cox").fit(X := data.drop(columns="Y"))
    imputer.x_model_.tail.shape = expected["covariate_model"]["tail_shape"]
    filled = imputer.transform(X)[expected["first_censored_rows"], 0]
    assert_allclose(filled, expected["first_imputed_values"], tolerance["imputed_rel"])


@pytest.mark.parametrize(
    ("given", "slope"), [(("bounds", "z"), 0.545328617), (("bounds", "z", "y"), 0.956088171)]
)
def test_published_slopes(published, given, slope):
    fit = censreg.ols(
        FORMULA, published("conditional_mean"), "cmi", x_model="lognormal", given=given
    ).fit()
    assert fit.params.iloc[1] == pytest.approx(slope, abs=1e-7)
    assert fit.biased == ("y" in given)


@pytest.mark.parametrize("law", [*PARAMETRIC, "spline", "aft"])
@pytest.mark.parametrize(
    "bounds", [(1.2, np.inf), (-np.inf, 0.4), (0.5, 0.9), (0.7, 0.700001), (6, np.inf)]
)
def test_means_match_quadrature(law, bounds):
    fitted = (
        CensoredImputer("w", "delta", x_model=law)
        .fit(Study("gamma").sample(500, 0)[["w", "delta"]])
        .x_model_
    )
    terms, (low, high) = fitted.law, fitted.law.natural(np.array(bounds))
    parameters = [np.array([fitted.vector[0]]), *fitted.vector[1:]]
    grid = np.linspace(max(low, -25), min(high, 9 if terms.positive else 30), 400_001)
    logs = terms.log_density(grid[:, None], parameters)[:, 0]
    density, values = np.exp(logs - logs.max()), np.exp(grid) if terms.positive else grid
    expected = integrate.trapezoid(values * density) / integrate.trapezoid(density)
    found = fitted.mean(Censored(bounds[:1], bounds[1:]), np.ones((1, 1)))
    assert found[0] == pytest.approx(expected, rel=5e-5)


def test_kaplan_meier_means_by_hand():
    X = pd.DataFrame({"w": [1.0, 2, 3, 4, 5, 6], "delta": [1, 0, 1, 0, 1, 1]})
    filled = CensoredImputer("w", "delta", x_model="km").fit_transform(X)[:, 0]
    assert_allclose(filled, [1, 3 / 4 + 5.5 * 3 / 4, 3, 5.5, 5, 6])
    mirrored = CensoredImputer("w", "delta", side="left", x_model="km").fit_transform(
        X.assign(w=10 - X["w"])
    )
    assert_allclose(mirrored[:, 0], 10 - filled)


def test_condis_by_hand():
    X = pd.DataFrame({"w": [1.0, 2, 3, 4], "delta": [1, 0, 1, 0]})
    # The curve falls from 3/4 at 1 to 3/8 at 3, so it is 9/16 at 2, and stays flat until 4.
    area = (9 / 16 + 3 / 8) / 2 + 3 / 8
    assert_allclose(
        CensoredImputer("w", "delta", x_model="condis").fit_transform(X)[:, 0],
        [1, 2 + area / (9 / 16), 3, 4],
    )


def test_cox_means_with_a_continuous_covariate_match_scikit_survivals_curves():
    X = Study().sample(400, 0)[["w", "delta", "z"]]
    ours, theirs = (
        CensoredImputer("w", "delta", x_model=m).fit(X) for m in ("cox", CoxPHSurvivalAnalysis())
    )
    new = pd.concat([X, X.assign(z=X["z"] * 2)])
    assert_allclose(ours.transform(new), theirs.transform(new), rtol=2e-4)


@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize(
    "law",
    [
        *STEPS,
        "spline",
        RandomSurvivalForest(20, min_samples_leaf=60, random_state=0),
        GradientBoostingSurvivalAnalysis(n_estimators=20),
    ],
    ids=lambda law: str(law)[:12],
)
def test_flexible_laws_predict_nearly_as_well_as_the_right_one(law, side):
    data = Study(share=0.4, side=side).sample(1500, 0)
    X, censored = data[["w", "delta", "z"]], data["delta"] == 0
    imputer = CensoredImputer("w", "delta", side=side, x_model=law).fit(X)
    truth = CensoredImputer("w", "delta", side=side, x_model="weibull").fit_transform(X)[
        censored, 0
    ]
    filled = imputer.transform(X)[:, 0]
    errors = [np.std(values - data["x"][censored]) for values in (filled[censored], truth)]
    assert errors[0] < 1.1 * errors[1]
    assert (filled[~censored] == data["w"][~censored]).all()
    far = pd.DataFrame({"w": [30.0 if side == "right" else 1e-5], "delta": 0, "z": 4.0})
    value = imputer.transform(far)[0, 0]
    assert 30 <= value < np.inf if side == "right" else 0 < value <= 1e-5
    assert 0 <= imputer.extrapolated_mass_ < 0.1


def test_condis_x_stays_within_bounds_and_is_labelled_biased():
    data = Study().sample(300, 0)
    filled = CensoredImputer("w", "delta", x_model=Ridge()).fit_transform(
        data[["w", "delta", "z"]]
    )[:, 0]
    assert (filled >= data["w"]).all() and (filled > data["w"]).any()
    assert (
        censreg.ols(FORMULA, data, "cmi", x_model=Ridge()).fit(cov_kwds={"n_resamples": 20}).biased
    )


@pytest.mark.parametrize("law", ["cox", "npmle", "spline"])
def test_intervals_and_delayed_entry(law):
    for study, columns in [
        (Study(censoring="visits", share=0.1), {"lower": "lo", "upper": "hi"}),
        (
            Study(censoring="entry", share=0.3),
            {"value": "w", "observed": "delta", "entry": "entry"},
        ),
    ]:
        data = study.sample(3000, 0)
        filled = CensoredImputer(**columns, covariates=[], x_model=law).fit_transform(
            data[list(columns.values())]
        )
        assert abs(np.mean(filled[:, 0] - data["x"])) < 0.04


def test_each_column_gets_its_own_mean():
    data = Study("lognormal", "limit", 0.4, side="left").sample(400, 0)
    fit = censreg.ols(
        "y ~ np.log(cens(w, delta, side='left')) + z", data, "cmi", x_model="lognormal"
    ).fit()
    a, b, sigma = fit.x_model.params
    mean = a + b * data["z"]
    logs = stats.truncnorm.mean(-np.inf, (np.log(data["w"]) - mean) / sigma, mean, sigma)
    expected = smf.ols(
        "y ~ t + z", data.assign(t=np.where(data["delta"], np.log(data["w"]), logs))
    ).fit()
    assert_allclose(fit.params, expected.params, atol=1e-6)


def test_step_laws_average_a_column_too():
    study = Study(share=0.3)
    data, formula = study.sample(1500, 0), "y ~ np.log(cens(w, delta)) + z"
    fits = [
        censreg.ols(formula, data, "cmi", x_model=m).fit("bootstrap", {"n_resamples": 20})
        for m in ("cox", "weibull")
    ]
    assert_allclose(fits[0].params, fits[1].params, atol=0.01)


@pytest.mark.parametrize(
    ("given", "slopes"),
    [
        (("z",), [1.34, 0.33]),
        (("c", "z"), [1.34, 0.33]),
        (("bounds",), [0.96, 0.61]),
        (("bounds", "z"), [1, 0.5]),
        (("bounds", "z", "y"), [1.16, 0.42]),
    ],
)
def test_the_five_means_reach_their_known_limits(given, slopes):
    z, e, noise = np.random.default_rng(0).normal(size=(3, 100_000))
    data = {"x": 0.5 * z + e, "z": z, "y": z + e + noise}
    fit = censreg.ols("y ~ cens(x, below=0) + z", data, "cmi", x_model="normal", given=given).fit()
    assert_allclose(fit.params.iloc[1:], slopes, atol=0.03)
    assert ("biased" in str(fit.summary())) == (given != ("bounds", "z"))


def test_cmi_under_a_nonlinear_link_is_labelled_biased():
    fit = censreg.logit(
        FORMULA, Study(outcome="logit").sample(300, 0), "cmi", x_model="weibull"
    ).fit()
    assert fit.biased and "method='mi'" in str(fit.summary())


def test_cmi_influence_counts_the_law():
    data, options = Study().sample(200, 0), {"method": "cmi", "x_model": "weibull"}
    fit = censreg.ols(FORMULA, data, **options).fit()
    up, down = (
        censreg.ols(FORMULA, data, weights=1 + h * (data.index == 3), **options).fit().params
        for h in (0.01, -0.01)
    )
    assert_allclose(
        fit.estimate.scaling.to_user @ fit.estimate.influence[3], (up - down) / 0.02, atol=1e-5
    )


def test_laws_that_cannot_give_a_mean_are_refused():
    heavy = np.exp(np.random.default_rng(0).logistic(0, 2, 500))[:, None]
    with pytest.raises(censreg.DataError, match="no finite mean"):
        CensoredImputer(0, above=20, x_model="loglogistic").fit(heavy)
    with pytest.raises(censreg.NotApplicableError, match="beyond the limit"):
        CensoredImputer(0, below=0.5, x_model="km").fit(heavy)


@pytest.mark.parametrize(
    ("study", "options"),
    [
        (Study(slope=1.0), {"method": "cmi"}),
        (Huntington(), {"method": "cmi"}),
        *[
            (Study(outcome=o), {"method": "mi", "n_imputations": 10})
            for o in ("ols", "logit", "poisson")
        ],
        (Study(slope=2.0), {"method": "mi", "n_imputations": 5, "parameter_draws": "bootstrap"}),
    ],
)
def test_imputation_is_calibrated(study, options):
    assert_calibrated(study, {"x_model": "weibull", **options}, 600, 150)


def test_draws_follow_the_exact_conditional_law():
    data = Study("normal", slope=2.0).sample(300, 0)
    fit = censreg.ols(FORMULA, data, "mle", x_model="normal").fit()
    a, b, c, log_sigma, g0, g1, log_tau = fit.all_params
    joint, rng = fit.model.joint, np.random.default_rng(0)
    params, integrator = np.linalg.solve(joint.to_user, fit.all_params), joint.integrator()
    draws = np.array([joint.draw(integrator, params, rng)[0] for _ in range(500)])
    precision = b**2 * np.exp(-2 * log_sigma) + np.exp(-2 * log_tau)
    pull = b * (data["y"] - a - c * data["z"]) * np.exp(-2 * log_sigma) + (
        g0 + g1 * data["z"]
    ) * np.exp(-2 * log_tau)
    mean, sd = pull / precision, precision**-0.5
    shares = stats.truncnorm.cdf(draws, (data["w"] - mean) / sd, np.inf, mean, sd)[
        :, data["delta"] == 0
    ]
    assert stats.kstest(shares.ravel(), "uniform").pvalue > 1e-3


def test_reference_multiple_imputation(reference):
    data, expected, tolerance = reference("mi_lod_logistic")
    options = {"x_model": "lognormal", "n_imputations": 200, "random_state": 0}
    fit = censreg.logit("Y ~ np.log(cens(W, below=0.93)) + Z", data, "mi", **options).fit()
    allowed = 4 * np.array(expected["between_imputation_sd"]) * np.sqrt(1 / 500 + 1 / 200)
    assert (abs(fit.params - expected["coef"]) < allowed).all()
    assert_allclose(fit.bse, expected["se"], rtol=tolerance["se_rel"])


def test_completed_data_pool_to_the_same_answer_whatever_the_workers():
    data, options = (
        Study().sample(300, 0),
        {"x_model": "weibull", "n_imputations": 8, "random_state": 3},
    )
    fit = censreg.ols(FORMULA, data, "mi", n_jobs=2, **options).fit()
    imputer = censreg.MultipleImputer("w", "delta", **options).fit(
        data[["w", "delta", "z"]], data["y"]
    )
    for sets in (fit.completed_data(), imputer.completed_data()):
        fits = [smf.ols("y ~ w + z", frame.assign(y=data["y"])).fit() for frame in sets]
        pooled = censreg.pool(fits)
        assert_allclose(pooled.to_frame(), fit.to_frame(), atol=1e-4)
    slopes, within = [f.params["w"] for f in fits], np.mean([f.bse["w"] ** 2 for f in fits])
    total = within + (1 + 1 / 8) * np.var(slopes, ddof=1)
    share = 1 - within / total
    df = 1 / (share**2 / 7 + 300 / (297 * 298 * (1 - share)))
    assert_allclose(
        [pooled.bse["w"], pooled.df_inference["w"], pooled.mcse["w"]],
        [total**0.5, df, stats.sem(slopes)],
    )
    assert share < pooled.frac_miss_info["w"] < 1 and "missing information" in str(fit.summary())
