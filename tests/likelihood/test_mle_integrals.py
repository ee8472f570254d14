"""The likelihood against brute-force integration of SciPy's densities."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from helpers import FORMULA, assert_is_maximum, log_integral
from numpy.testing import assert_allclose
from scipy import special, stats

import censreg
from censreg.simulate import Study

LAWS = {
    "lognormal": lambda mu, s: stats.lognorm(np.exp(s[0]), scale=np.exp(mu)),
    "weibull": lambda mu, s: stats.weibull_min(np.exp(-s[0]), scale=np.exp(mu)),
    "exponential": lambda mu, s: stats.expon(scale=np.exp(mu)),
    "loglogistic": lambda mu, s: stats.fisk(np.exp(-s[0]), scale=np.exp(mu)),
    "gamma": lambda mu, s: stats.gamma(np.exp(s[0]), scale=np.exp(mu)),
    "gengamma": lambda mu, s: stats.gengamma(
        s[1] ** -2, s[1] / np.exp(s[0]), scale=np.exp(mu + np.exp(s[0]) * np.log(s[1] ** 2) / s[1])
    ),
}


def normal(y, eta, shape):
    return stats.norm.logpdf(y, eta, np.exp(shape[0]))


def brute_force(data, law, density=normal, terms=lambda x: [x], shapes=1, top=60.0, points=1001):
    """The log-likelihood in censreg's order of parameters, for bounds `lo` and `hi`."""
    exact, y, z = (data["lo"] == data["hi"]).to_numpy(), *data[["y", "z"]].to_numpy().T[..., None]
    low, high = np.log(data[["lo", "hi"]].clip(1e-9, top).to_numpy().T)
    p = 2 + len(terms(1.0))

    def loglike(params):
        beta, shape, own = np.split(params, [p, p + shapes])

        def joint(x, rows):
            eta = beta[0] + sum(b * t for b, t in zip(beta[1:], terms(x))) + beta[-1] * z[rows]
            return density(y[rows], eta, shape) + LAWS[law](
                own[0] + own[1] * z[rows], own[2:]
            ).logpdf(x)

        total = joint(data["lo"].to_numpy()[exact, None], exact).sum()
        total += log_integral(
            lambda t: joint(np.exp(t), ~exact) + t, low[~exact], high[~exact], points
        ).sum()
        if "entry" in data:
            total -= LAWS[law](own[0] + own[1] * z[:, 0], own[2:]).logsf(data["entry"]).sum()
        return total

    return loglike


def bounded(study, n=120):
    data = study.sample(n, 1)
    if "lo" in data:
        return data
    censored = data["delta"] == 0
    if study.side == "right":
        return data.assign(lo=data["w"], hi=data["w"].mask(censored, np.inf))
    return data.assign(lo=data["w"].mask(censored, 0.0), hi=data["w"])


@pytest.mark.parametrize("law", LAWS)
@pytest.mark.parametrize("pattern", ["right", "left", "visits", "entry"])
def test_every_law_under_every_pattern(law, pattern):
    study = Study(
        "gamma",
        "exponential" if pattern in ("right", "left") else pattern,
        share=0.3,
        side="left" if pattern == "left" else "right",
    )
    data = bounded(study, 200)
    fit = study.model(data, method="mle", x_model=law, x_formula="z").fit()
    assert_is_maximum(fit, brute_force(data, law))


LOG = sm.families.links.Log()
OUTCOMES = {
    "probit": (0, lambda y, eta, s: special.log_ndtr((2 * y - 1) * eta)),
    "poisson": (0, lambda y, eta, s: stats.poisson.logpmf(y, np.exp(eta))),
    "negativebinomial": (
        1,
        lambda y, eta, s: stats.nbinom.logpmf(y, np.exp(-s[0]), special.expit(-eta - s[0])),
    ),
    "gamma": (1, lambda y, eta, s: stats.gamma.logpdf(y, np.exp(-s[0]), scale=np.exp(eta + s[0]))),
    "inverse_gaussian": (
        1,
        lambda y, eta, s: stats.invgauss.logpdf(y, np.exp(eta + s[0]), scale=np.exp(-s[0])),
    ),
}


@pytest.mark.parametrize("outcome", OUTCOMES)
def test_every_outcome(outcome):
    study, (shapes, density) = Study(outcome=outcome), OUTCOMES[outcome]
    data = bounded(study, 200)
    fit = study.model(data, method="mle", x_model="weibull").fit()
    assert_is_maximum(fit, brute_force(data, "weibull", density, shapes=shapes, top=20))


def test_gamma_outcome_with_its_default_inverse_link():
    data = bounded(Study(), 200)
    data["y"] = np.random.default_rng(0).gamma(4, 1 / (4 * (2 + data["x"] + 0.1 * data["z"])))
    options = {"family": sm.families.Gamma(), "method": "mle", "x_model": "weibull"}

    def density(y, eta, s):
        return stats.gamma.logpdf(y, np.exp(-s[0]), scale=np.exp(s[0]) / eta)

    assert_is_maximum(
        censreg.glm(FORMULA, data, **options).fit(), brute_force(data, "weibull", density)
    )


@pytest.mark.parametrize("sigma", [0.02, 0.002])
def test_a_residual_far_smaller_than_the_covariates_effect(sigma):
    study = Study(slope=1.0, sigma=sigma)
    data = bounded(study, 60)
    fit = study.model(data, method="mle", x_model="weibull").fit()
    assert_is_maximum(fit, brute_force(data, "weibull", top=8, points=40_001))


@pytest.mark.parametrize("sigma", [0.3, 0.02])
def test_a_quadratic_mean_has_two_modes(sigma):
    data = bounded(Study("lognormal", share=0.7), 80)
    data["y"] = np.random.default_rng(0).normal((data["x"] - 1.5) ** 2, sigma)
    formula = "y ~ cens(w, delta) + I(cens(w, delta) ** 2) + z"
    fit = censreg.ols(formula, data, method="mle", x_model="lognormal").fit()
    loglike = brute_force(data, "lognormal", terms=lambda x: [x, x * x], top=12, points=20_001)
    assert_is_maximum(fit, loglike)


def test_large_counts():
    study = Study(outcome="poisson", intercept=9.0)
    data = bounded(study, 60)
    fit = study.model(data, method="mle", x_model="weibull").fit()
    loglike = brute_force(data, "weibull", OUTCOMES["poisson"][1], shapes=0, top=8, points=20_001)
    assert_is_maximum(fit, loglike)


@pytest.mark.parametrize("law", ["lognormal", "weibull"])
def test_a_bound_far_in_the_tail(law):
    data = bounded(Study("lognormal", share=0.1, slope=0.01), 1500)
    data.loc[data.index[data["delta"] == 0][0], ["w", "lo"]] = 3000.0
    fit = censreg.ols(FORMULA, data, method="mle", x_model=law).fit()
    assert_is_maximum(fit, brute_force(data, law, top=1e5, points=2001))


def test_a_step_in_the_mean():
    data = bounded(Study(), 100)
    fit = censreg.ols(
        "y ~ I(1.0 * (cens(w, delta) > 1)) + z", data, method="mle", x_model="weibull"
    ).fit()
    y, z, w, exact = data["y"], data["z"], data["w"], data["delta"] == 1

    def loglike(p):
        law = LAWS["weibull"](p[4] + p[5] * z, p[6:])
        low, high = (np.exp(normal(y, p[0] + p[1] * step + p[2] * z, p[3:])) for step in (0, 1))
        beyond = law.sf(np.maximum(w, 1))
        censored = high * beyond + low * (law.sf(w) - beyond)
        return np.log(np.where(exact, np.where(w > 1, high, low) * law.pdf(w), censored)).sum()

    assert_is_maximum(fit, loglike)


def test_the_closed_form_matches_brute_force_for_mixed_censoring():
    data = bounded(Study("lognormal", "visits", share=0.3), 150)
    data.loc[:40, "lo"] = data.loc[:40, "hi"] = data["x"][:41]
    data.loc[41:45, "lo"], data.loc[41:45, "hi"] = data["x"] - 1e-6, data["x"] + 1e-6
    formula = "y ~ np.log(cens(lower=lo, upper=hi)) + z"
    fit = censreg.ols(formula, data, method="mle", x_model="lognormal").fit()
    assert_is_maximum(fit, brute_force(data, "lognormal", terms=lambda x: [np.log(x)]))


def test_piecewise_exponential_law():
    data, cuts = bounded(Study(), 200), np.array([0, 0.4, 0.9, np.inf])
    fit = censreg.ols(FORMULA, data, method="mle", x_model=censreg.laws.Piecewise(cuts)).fit()
    y, z, w = data[["y", "z", "w"]].to_numpy().T[..., None]
    exact = data["delta"].to_numpy() == 1

    def loglike(p):
        def joint(x, piece):
            rates = np.exp(np.r_[0, p[6:]])
            spent = np.clip(x[..., None] - cuts[:-1], 0, np.diff(cuts)) @ rates
            risk = np.exp(p[4] + p[5] * z)
            return (
                normal(y, p[0] + p[1] * x + p[2] * z, p[3:])
                + np.log(risk * rates[piece])
                - risk * spent
            )

        with np.errstate(divide="ignore"):
            parts = [
                log_integral(
                    lambda x, j=j: joint(x, j), w[:, 0].clip(*ends), np.full(len(w), ends[1]), 601
                )
                for j, ends in enumerate([(0, 0.4), (0.4, 0.9), (0.9, 25)])
            ]
        at_value = joint(w, np.searchsorted(cuts, w) - 1)[:, 0]
        return np.where(exact, at_value, special.logsumexp(parts, axis=0)).sum()

    assert_is_maximum(fit, loglike)


@pytest.mark.parametrize("law", ["normal", "weibull", "gengamma", "piecewise"])
@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_units_do_not_matter(law, factor):
    data = Study().sample(400, 0)
    scaled = data.assign(w=data["w"] * factor, z=data["z"] / factor + 5 / factor, y=data["y"] * 1e3)
    plain, moved = (
        censreg.ols(FORMULA, d, method="mle", x_model=law).fit() for d in (data, scaled)
    )
    assert_allclose(moved.params.iloc[1] * factor / 1e3, plain.params.iloc[1], rtol=1e-6)
    assert_allclose(moved.tvalues.iloc[1:], plain.tvalues.iloc[1:], rtol=1e-5)
    jacobian = data["delta"].sum() * np.log(factor) + len(data) * np.log(1e3)
    assert moved.llf + jacobian == pytest.approx(plain.llf, abs=1e-4)


def test_many_rows_reach_the_same_maximum_through_subsamples():
    fit = censreg.ols(FORMULA, Study().sample(30_000, 0), method="mle", x_model="weibull").fit()
    score, covariance = (
        fit.model.score(fit.all_params),
        np.linalg.inv(fit.model.information(fit.all_params)),
    )
    assert np.sqrt(score @ covariance @ score) < 2e-3
    assert fit.model.loglike(fit.all_params) == pytest.approx(fit.llf, abs=1e-3)
    assert_allclose(fit.bse, np.sqrt(np.diag(covariance))[:3], rtol=1e-3)


def test_a_users_law_matches_the_built_in_one():
    class Gumbel(censreg.LocationScaleLaw):
        positive = True

        def logpdf(self, u):
            return stats.gumbel_l.logpdf(u)

    data = Study(censoring="entry").sample(300, 0)
    formula = "y ~ cens(w, delta, entry=entry) + z"
    own, built_in = (
        censreg.ols(formula, data, method="mle", x_model=m).fit() for m in (Gumbel(), "weibull")
    )
    pd.testing.assert_frame_equal(own.to_frame(), built_in.to_frame(), atol=1e-5)


def test_a_users_law_must_be_a_density():
    class Careless(censreg.LocationScaleLaw):
        def logpdf(self, u):
            return -u * u / 2

    with pytest.raises(censreg.OptionError, match="integrates to 2.507"):
        censreg.ols(FORMULA, Study().sample(100, 0), method="mle", x_model=Careless()).fit()


def test_a_hinge_at_a_different_place_in_each_row():
    data = bounded(Study(slope=2.0, sigma=0.3), 100).assign(age=np.linspace(0.2, 2, 100))
    formula = "y ~ np.maximum(cens(w, delta) - age, 0) + z"
    fit = censreg.ols(formula, data, method="mle", x_model="weibull", x_formula="z").fit()
    age = data["age"].to_numpy()[:, None]
    exact = data["delta"].to_numpy() == 1

    def hinge(x):
        return [x] if np.ndim(x) == 0 else [np.maximum(x - age[exact == (x.shape[1] == 1)], 0)]

    assert_is_maximum(fit, brute_force(data, "weibull", terms=hinge, top=10, points=20_001))
