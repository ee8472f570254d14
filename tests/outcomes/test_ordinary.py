"""Complete cases and the baselines against statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from helpers import FORMULA
from numpy.testing import assert_allclose

import censreg
from censreg.simulate import Study

F, L = sm.families, sm.families.links


@pytest.mark.parametrize("model", ["ols", "logit", "probit", "poisson", "negativebinomial"])
@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0", "cluster"])
def test_complete_cases_match_statsmodels(model, cov_type):
    data = Study(outcome=model, share=0.3).sample(600, 0).assign(site=np.arange(600) % 20)
    exact = data[data["delta"] == 1]
    keywords = {"groups": exact["site"]} if cov_type == "cluster" else {}
    search = {} if model == "ols" else {"disp": 0, "method": "newton", "tol": 1e-12}
    if model == "negativebinomial":
        search["start_params"] = [-0.5, 0.5, 0.25, 0.5]
    theirs = getattr(smf, model)("y ~ w + z", exact).fit(
        cov_type=cov_type, **({"cov_kwds": keywords} if keywords else {}), **search
    )
    ours = getattr(censreg, model)(FORMULA, data, method="complete_case").fit(
        cov_type, {"groups": "site"} if keywords else None
    )
    # statsmodels counts alpha among the parameters in its cluster correction.
    extra = model == "negativebinomial" and cov_type == "cluster"
    factor = np.sqrt((len(exact) - 4) / (len(exact) - 3)) if extra else 1
    assert_allclose(ours.params, theirs.params.iloc[:3], rtol=1e-7)
    assert_allclose(ours.bse, theirs.bse.iloc[:3] * factor, rtol=1e-6)
    assert_allclose([ours.llf, ours.aic, ours.bic], [theirs.llf, theirs.aic, theirs.bic])
    assert ours.nobs == len(exact)
    if cov_type == "nonrobust":
        assert_allclose(ours.conf_int(0.1), theirs.conf_int(0.1).iloc[:3], rtol=1e-5)
        assert_allclose(ours.pvalues, theirs.pvalues.iloc[:3], rtol=1e-4)


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.DomainWarning")
@pytest.mark.parametrize(
    ("family", "link"),
    [
        *[(F.Gaussian, link) for link in (L.Identity, L.Log, L.InversePower)],
        *[(F.Binomial, k) for k in (L.Logit, L.Probit, L.CLogLog, L.LogLog, L.Cauchy, L.Log)],
        *[(F.Poisson, link) for link in (L.Log, L.Identity, L.Sqrt)],
        *[(F.Gamma, link) for link in (L.InversePower, L.Log, L.Identity)],
        *[(F.InverseGaussian, link) for link in (L.InverseSquared, L.InversePower, L.Log)],
    ],
)
def test_glm_families_and_links_match_statsmodels(family, link):
    rng, data = np.random.default_rng(0), Study(share=0.3).sample(500, 0)
    mean = 3 + 0.5 * data["x"] + 0.1 * data["z"]
    draws = {F.Binomial: rng.binomial(1, mean / 10), F.Poisson: rng.poisson(mean)}
    data["y"] = draws.get(family, rng.gamma(10, mean / 10))
    theirs = smf.glm("y ~ w + z", data.query("delta == 1"), family=family(link())).fit(tol=1e-13)
    ours = censreg.glm(FORMULA, data, family=family(link()), method="complete_case").fit()
    assert_allclose(ours.params, theirs.params, rtol=1e-5, atol=1e-7)
    assert_allclose(ours.bse, theirs.bse, rtol=1e-5)
    assert ours.scale == pytest.approx(theirs.scale, rel=1e-6)


def test_successes_and_failures():
    data = Study().sample(300, 0)
    data["s"] = np.random.default_rng(0).binomial(6, 1 / (1 + np.exp(-data["x"])))
    data["f"] = 6 - data["s"]
    theirs = smf.glm("s + f ~ w + z", data.query("delta == 1"), family=F.Binomial()).fit(tol=1e-13)
    ours = censreg.glm("s + f ~ cens(w, delta) + z", data, "complete_case", F.Binomial()).fit()
    assert_allclose(
        [*ours.params, *ours.bse, ours.llf], [*theirs.params, *theirs.bse, theirs.llf], 1e-6
    )


def test_offset_and_exposure():
    data = Study(outcome="poisson").sample(400, 0).assign(time=np.linspace(1, 3, 400))
    exact = data.query("delta == 1")
    theirs = smf.poisson("y ~ w", exact, exposure=exact["time"], offset=exact["z"]).fit(disp=0)
    ours = censreg.poisson(
        "y ~ cens(w, delta)", data, "complete_case", exposure="time", offset="z"
    ).fit()
    assert_allclose(ours.params, theirs.params, rtol=1e-7)
    assert_allclose(ours.predict(exact), theirs.predict(), rtol=1e-7)


def test_an_offset_in_the_likelihood_shifts_its_coefficient():
    data, options = Study(outcome="poisson").sample(400, 0), {"method": "mle", "x_model": "weibull"}
    plain = censreg.poisson(FORMULA, data, **options).fit()
    shifted = censreg.poisson(FORMULA, data, offset=0.2 * data["z"], **options).fit()
    assert_allclose(plain.params - shifted.params, [0, 0, 0.2], atol=1e-6)


@pytest.mark.parametrize(
    ("fill", "value"),
    [(None, 0.25), ("limit", 0.5), ("sqrt2", 0.5**1.5), (0.1, 0.1), (lambda c: c / 5, 0.1)],
)
def test_substitution_acts_before_the_transform(fill, value):
    data = Study().sample(300, 0)
    ours = censreg.ols("y ~ np.log(cens(x, below=0.5))", data, "substitution", fill=fill).fit()
    theirs = smf.ols("y ~ np.log(x)", data.assign(x=data["x"].mask(data["x"] <= 0.5, value))).fit()
    assert_allclose([*ours.params, *ours.bse], [*theirs.params, *theirs.bse])
    assert_allclose(ours.predict(), theirs.predict())


def test_indicator():
    data = Study().sample(300, 0)
    ours = censreg.ols(FORMULA, data, method="indicator").fit()
    theirs = smf.ols("y ~ I(w * delta) + z + I(1 - delta)", data).fit()
    assert_allclose([*ours.params, *ours.bse], [*theirs.params, *theirs.bse])
    assert_allclose(ours.predict(data), theirs.predict())


@pytest.mark.parametrize("method", ["naive", "substitution", "indicator", "complete_case"])
def test_biased_methods_say_so(method):
    fit = censreg.ols(FORMULA, Study().sample(200, 0), method=method).fit()
    assert ("biased" in str(fit.summary())) == fit.biased == (method != "complete_case")
