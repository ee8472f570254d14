"""The results interface: tests, predictions, covariances, summaries and pickles."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from helpers import FORMULA, assert_calibrated
from numpy.testing import assert_allclose
from scipy import integrate, special, stats
from statsmodels.base.model import GenericLikelihoodModel
from statsmodels.tools.numdiff import approx_fprime

import censreg
from censreg.simulate import Huntington, Study

MLE = {"method": "mle", "x_model": "weibull"}


@pytest.fixture(scope="module")
def data():
    return Study().sample(400, 0)


def test_tests_and_predictions_match_statsmodels(data):
    exact = data.query("delta == 1")
    ours, theirs = (
        censreg.ols(FORMULA, data, "complete_case").fit(),
        smf.ols("y ~ w + z", exact).fit(),
    )
    assert_allclose(ours.t_test("z = 0.2").pvalue, theirs.t_test("z = 0.2").pvalue)
    assert_allclose(ours.t_test([0, 1, -1]).conf_int(), theirs.t_test([0, 1, -1]).conf_int())
    joint = ours.wald_test("cens(w, delta) = 0, z = 0")
    assert_allclose([joint.statistic, joint.pvalue], [theirs.fvalue, theirs.f_pvalue])
    pd.testing.assert_frame_equal(
        ours.get_prediction(exact).summary_frame(0.1),
        theirs.get_prediction(exact).summary_frame(0.1),
    )
    assert ours.scale == pytest.approx(theirs.scale)


def test_logit_predictions_match_statsmodels():
    exact = Study(outcome="logit").sample(400, 0).query("delta == 1")
    ours = censreg.logit(FORMULA, exact).fit().get_prediction(exact)
    theirs = smf.logit("y ~ w + z", exact).fit(disp=0).get_prediction(exact)
    assert_allclose(ours.se_mean, theirs.se, rtol=1e-6)
    assert_allclose(ours.conf_int(), theirs.conf_int(), rtol=1e-6)


def test_a_censored_rows_prediction_averages_over_its_values():
    fit = censreg.logit(FORMULA, Study(outcome="logit").sample(600, 0), **MLE).fit("sandwich")
    new = pd.DataFrame({"w": [0.7, np.nan, 0.7], "delta": [0, 0, 1], "z": 0.3}, index=list("abc"))

    def mean(p):
        law = stats.weibull_min(np.exp(-p[5]), scale=np.exp(p[3] + 0.3 * p[4]))
        curve = lambda x: special.expit(p[0] + p[1] * x + 0.3 * p[2]) * law.pdf(x)  # noqa: E731
        return integrate.quad(curve, 0.7, np.inf, epsabs=1e-12)[0] / law.sf(0.7)

    params = fit.all_params.to_numpy()
    influence = fit.model.score_obs(params) @ np.linalg.inv(fit.model.information(params))
    se = np.linalg.norm(influence @ approx_fprime(params, mean, 1e-4, centered=True))
    frame = fit.get_prediction(new).summary_frame()
    assert_allclose(frame.loc["a", ["mean", "mean_se"]], [mean(params), se], rtol=1e-4)
    assert frame.loc["b"].isna().all()
    assert frame.loc["c", "mean"] == pytest.approx(special.expit(params[:3] @ [1, 0.7, 0.3]))
    assert_allclose(fit.predict(new), frame["mean"], rtol=1e-6)


def test_prediction_refuses_unseen_levels_and_terms_that_are_not_row_wise(data):
    grouped = data.assign(g=np.resize(["a", "b"], len(data)))
    with pytest.raises(censreg.DataError, match="'c', not among"):
        censreg.ols(FORMULA + " + g", grouped, **MLE).fit().predict(grouped.assign(g="c"))
    with pytest.raises(censreg.FormulaError, match="row by row"):
        censreg.ols("y ~ cens(w, delta) + I(z - z.mean())", data, **MLE).fit().predict(data[:3])


def test_the_likelihood_is_a_statsmodels_model(data):
    fit = censreg.ols(FORMULA, data, **MLE).fit()
    model, point = fit.model.likelihood, fit.all_params.to_numpy() + 0.02
    assert isinstance(model, GenericLikelihoodModel)
    assert model.loglike(fit.all_params) == pytest.approx(fit.llf)
    assert model.nloglike(point) == pytest.approx(-model.loglikeobs(point).sum())
    assert_allclose(
        model.score_obs(point),
        approx_fprime(point, model.loglikeobs, 1e-4, centered=True),
        atol=1e-4,
    )
    assert_allclose(
        model.hessian(point), approx_fprime(point, model.score, 1e-4, centered=True), atol=0.01
    )
    assert_allclose(model.information(point), -model.hessian(point))
    for method in ("newton", "bfgs"):
        theirs = model.fit(method=method, disp=0)
        assert_allclose(theirs.params, fit.all_params, atol=1e-3)
        assert_allclose(theirs.bse[:3], fit.bse, rtol=1e-3)
    assert "log sigma" in str(theirs.summary())


@pytest.mark.parametrize("options", [MLE, MLE | {"stages": 2}, {"method": "complete_case"}])
def test_influence_is_the_derivative_in_a_rows_weight(data, options):
    fit = censreg.ols(FORMULA, data, **options).fit()
    influence = fit.estimate.influence @ fit.estimate.scaling.to_user.T
    for row in (data["delta"].idxmin(), data["delta"].idxmax()):
        up, down = (
            censreg.ols(FORMULA, data, weights=1 + h * (data.index == row), **options).fit().params
            for h in (0.02, -0.02)
        )
        assert_allclose(influence[row], (up - down) / 0.04, atol=2e-5)


def test_bootstrap_agrees_with_the_sandwich_and_ignores_n_jobs(data):
    fits = [
        censreg.ols(FORMULA, data, random_state=1, n_jobs=jobs, **MLE).fit(
            "bootstrap", {"n_resamples": 200}
        )
        for jobs in (None, 2)
    ]
    assert_allclose(fits[0].bse, fits[1].bse, rtol=1e-9)
    assert_allclose(fits[0].bse, fits[0].model.fit("sandwich").bse, rtol=0.2)


def test_survey_bootstrap_agrees_with_the_design_formula(data):
    rows = np.arange(len(data))
    survey = data.assign(psu=rows % 2, stratum=rows // 20, weight=1 + rows % 3)
    design = {"groups": "psu", "strata": "stratum"}
    model = censreg.ols(FORMULA, survey, "naive", weights="weight", random_state=0)
    assert_allclose(model.fit("bootstrap", design).bse, model.fit("cluster", design).bse, rtol=0.12)
    assert model.fit("cluster", design).df_inference.iloc[0] == 20


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["HC4"], "is not one of"),
        (["cluster"], "needs cov_kwds"),
        (["HC0", {"groups": "z"}], "does not take"),
    ],
)
def test_covariances_that_do_not_apply_are_refused(data, arguments, message):
    with pytest.raises(censreg.OptionError, match=message):
        censreg.ols(FORMULA, data, **MLE).fit(*arguments)


def test_results_pickle_with_their_knots(data):
    formula = "y ~ cr(np.log(cens(w, delta)), df=3, constraints='center') + z"
    fit = censreg.ols(formula, data, **MLE).fit()
    loaded = pickle.loads(pickle.dumps(fit))
    assert str(loaded.summary()) == str(fit.summary())
    assert_allclose(loaded.predict(data[:5]), fit.predict(data)[:5], rtol=1e-6)


def test_users_text_stays_text(data):
    hostile = data.assign(g=np.resize(["0", "<script>&", r"\input{x}_%"], len(data)))
    summary = censreg.ols(FORMULA + " + g", hostile, **MLE).fit().summary()
    assert "<script>" not in summary.as_html() and "&lt;script&gt;&amp;" in summary.as_html()
    assert r"\textbackslash{}input\{x\}\_\%" in summary.as_latex()
    assert r"\input{x}_%" in summary.as_text()


def test_summary_counts_every_kind_of_row():
    frame = Study(censoring="visits").sample(200, 0)
    frame.loc[:4, "lo"] = frame.loc[:4, "hi"] = frame["x"][:5]
    frame.loc[5:7, ["lo", "hi"]] = [np.nan, 1.0]
    frame.loc[8:9, "z"] = np.nan
    fit = censreg.ols("y ~ cens(lower=lo, upper=hi) + z", frame, **MLE).fit()
    right = int(np.isinf(frame["hi"][10:]).sum())
    expected = {"exact": 5, "left": 3, "right": right, "interval": 190 - right, "dropped": 2}
    assert fit.censoring.to_dict() == expected
    assert f"5 exact, 3 left-, {right} right-" in str(fit.summary())
    assert "2 dropped (2 lack z)" in str(fit.summary())


def test_importing_loads_nothing_heavy():
    code = (
        "import censreg, sys; print({'numpy', 'pandas', 'sklearn', 'statsmodels'} & "
        "set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize(
    "outcome",
    ["ols", "logit", "probit", "poisson", "negativebinomial", "gamma", "inverse_gaussian"],
)
def test_likelihood_is_calibrated_for_every_outcome(outcome):
    assert_calibrated(Study(outcome=outcome, share=0.7), MLE, n=1000)


@pytest.mark.parametrize("stages", [1, 2])
def test_likelihood_is_calibrated_after_delayed_entry(stages):
    assert_calibrated(Huntington(), MLE | {"stages": stages}, n=1000)


class Repeated(Study):
    """Three visits for each subject, whose errors are correlated."""

    def sample(self, n, random_state=None):
        rng = np.random.default_rng(random_state)
        subjects = super().sample(n, rng).rename_axis("subject").reset_index()
        visits = subjects.loc[subjects.index.repeat(3)]
        return visits.assign(y=visits["y"] + rng.normal(0, 0.5, 3 * n))


def test_groups_count_each_subjects_value_once():
    assert_calibrated(Repeated(slope=1.0), MLE | {"groups": "subject"}, n=300)
    visits, options = Repeated().sample(300, 0), MLE | {"stages": 2}
    grouped = censreg.ols(FORMULA, visits, groups="subject", **options).fit()
    single = censreg.ols(FORMULA, visits.drop_duplicates("subject"), **options).fit()
    assert grouped.cov_type == "cluster"
    assert_allclose(grouped.x_model.params, single.x_model.params, rtol=1e-6)
