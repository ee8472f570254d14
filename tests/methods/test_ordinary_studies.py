"""Untidy studies on which the default, and each method that shares its parts, must be right."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from helpers import assert_covers, assert_seldom_rejects, assert_unbiased, repeat, words
from numpy.testing import assert_allclose

import censreg
from benchmarks.designs import bracketed, followed
from benchmarks.random_studies.scoring import record

LINE = "y ~ cens(w, d)"


@pytest.mark.parametrize("seed", range(4))
def test_studies_drawn_at_random(seed):
    records = pd.DataFrame(record(100 + seed, index) for index in range(150))
    assert not (records["status"] == "internal error").any()
    owed = records[records["enough"]]
    assert (owed["status"] != "answered").sum() <= 2
    covers = owed[["x_covers", "other_covers"]].stack().dropna()
    assert covers.mean() > 0.95 - 3.7 * np.sqrt(0.0475 / len(covers))


@pytest.mark.parametrize("options", [{}, {"method": "aipw", "x_model": "weibull"}])
@pytest.mark.parametrize("groups", [4, 8])
def test_few_groups(groups, options):
    def fit(rng):
        n = 80 * groups
        x, site = rng.gamma(2, 1, n), np.arange(n) // 80
        data = followed(x, rng.exponential(3, n), y=x + rng.normal(size=n), site=site)
        return censreg.ols(LINE, data, groups="site", **options).fit()

    fits = repeat(fit, 100)
    assert_covers(fits, 1)
    assert "too few groups" in words(fits[0]) or fits[0].tests["censoring"].pvalue < 0.01


def test_unequal_variance_at_a_fixed_limit():
    def fit(rng):
        x = rng.gamma(2, 1, 500)
        return censreg.ols(LINE, followed(x, 4.0, y=x + rng.normal(size=500) * x**2)).fit()

    assert_covers(repeat(fit, 200), 1)


@pytest.mark.parametrize("method", ["auto", "ipw"])
def test_a_level_with_four_rows(method):
    def fit(rng):
        x, rare = rng.gamma(2, 1, 400), (np.arange(400) < 4) * 1
        data = followed(x, rng.exponential(5, 400), y=x + rng.normal(size=400), rare=rare)
        return censreg.ols(LINE + " + rare", data, method).fit() if data.d[:4].any() else None

    assert_covers([each for each in repeat(fit, 200) if each is not None], 0, "rare")


@pytest.mark.parametrize("options", [{}, {"method": "mle", "x_model": "lognormal"}])
def test_thirty_rows(options):
    def fit(rng):
        x, (a, b, noise) = np.sort(rng.normal(size=30)), rng.normal(size=(3, 30))
        limit = np.full(30, np.exp(x[13:15].mean()))
        data = {"w": np.maximum(np.exp(x), limit), "lod": limit, "y": 0.5 * x + noise}
        formula = "y ~ np.log(cens(w, below=lod)) + a + b"
        return censreg.ols(formula, data | {"a": a, "b": b}, **options).fit()

    assert_covers(repeat(fit, 600), 0.5)


def fixed_times(kind, rng):
    x, y, other = rng.gamma(2, 1, 500), rng.normal(size=500), rng.uniform(0, 5, 500)
    if kind == "batch":
        other = rng.integers(20, size=500)
    ends = {
        "closing date": 6 - other,
        "curved": 0.5 + 5 / (1 + np.exp(-3 * (other - 2.5))) + other**3 / 20,
        "batch": rng.uniform(1, 4, 20)[other.astype(int)],
    }
    data = followed(x, ends[kind], y=x + y, other=other)
    return LINE + (" + C(other)" if kind == "batch" else " + other"), data


@pytest.mark.parametrize("method", ["auto", "augmented", "ipw", "aipw", "macc", "acc", "sparcc"])
@pytest.mark.parametrize("kind", ["closing date", "curved", "batch"])
def test_a_covariate_that_fixes_the_censoring_time_gives_complete_cases(kind, method):
    formula, data = fixed_times(kind, np.random.default_rng(0))
    fit = censreg.ols(formula, data, method).fit()
    plain = smf.ols(formula.replace("cens(w, d)", "w"), data[data.d]).fit(cov_type="HC2")
    assert_allclose([fit.params, fit.bse], [plain.params, plain.bse])
    assert "covariates fix the censoring time" in words(fit)


def test_the_weighter_gives_ones_under_a_closing_date():
    data = fixed_times("closing date", np.random.default_rng(0))[1].drop(columns="y")
    assert_allclose(censreg.CensoringWeighter("w", "d").fit_transform(data)[:, 0], data.d)


def drifting_limits(rng, count=5):
    x, drift = rng.lognormal(0, 0.7, 600), rng.choice(np.linspace(-0.75, 0.75, count), 600)
    y, limit = 0.5 * x + drift + rng.normal(size=600), np.exp(drift)
    return pd.DataFrame({"w": np.maximum(x, limit), "lod": limit, "d": x > limit, "y": y})


@pytest.mark.parametrize("term", ["cens(w, below=lod)", "cens(w, d, side='left')"])
@pytest.mark.parametrize("count", [2, 5, 11])
def test_limits_that_track_the_outcome(term, count):
    assert_covers(
        repeat(lambda rng: censreg.ols(f"y ~ {term}", drifting_limits(rng, count)).fit(), 60), 0.5
    )


def test_known_limits_that_track_the_outcome_leave_the_rows_above_the_highest():
    data = drifting_limits(np.random.default_rng(0))
    fit = censreg.ols("y ~ cens(w, below=lod)", data, random_state=0).fit()
    plain = smf.ols("y ~ w", data[data.w > data.lod.max()]).fit(cov_type="HC2")
    assert_allclose([fit.params, fit.bse], [plain.params, plain.bse])
    assert_allclose(fit.model.fit("bootstrap").bse, fit.bse, rtol=0.2)


def test_whole_years_with_dropout_that_follows_the_outcome():
    def fit(rng):
        x = np.ceil(rng.gamma(2, 2, 1000))
        y = 0.2 * x + rng.normal(size=1000)
        c = np.ceil(rng.exponential(6, 1000) * np.exp(-0.5 * (y - 1))).clip(1, 10)
        return censreg.ols(LINE, followed(x, c, y=y)).fit()

    assert_covers(repeat(fit, 60), 0.2)


@pytest.mark.parametrize("tie", ["seen", "censored", "either"])
def test_ties_with_the_censoring_time_raise_no_false_alarm(tie):
    def fit(rng):
        x, c = np.ceil(rng.gamma(2, 2, 2000)), np.ceil(rng.exponential(6, 2000))
        seen = x < c + {"seen": 0.5, "censored": -0.5, "either": rng.uniform(-1, 1, 2000)}[tie]
        data = {"w": np.minimum(x, c), "d": seen, "y": x + rng.normal(size=2000)}
        return censreg.ols(LINE, data).fit()

    fits = repeat(fit, 100)
    assert_seldom_rejects(fits, "censoring")
    assert_covers(fits, 1)


@pytest.mark.parametrize("pattern", ["random", "limit", "brackets"])
def test_a_curved_mean_fitted_as_a_line_is_flagged(pattern):
    def fit(rng, power):
        x = rng.gamma(4, 0.5, 1500)
        y = x**power + rng.normal(size=1500) * np.sqrt(x) / 2
        if pattern == "brackets":
            data = bracketed(x, [0, 0.8, 1.2, 1.6, 2, 2.5, 3, 4, np.inf], y=y)
            return censreg.ols("y ~ cens(lower=lo, upper=hi)", data).fit()
        c = rng.exponential(4, 1500) if pattern == "random" else 3.0
        return censreg.ols(LINE, followed(x, c, y=y)).fit()

    assert "Warning: the mean does not have the form" in words(fit(np.random.default_rng(0), 1.6))
    assert_seldom_rejects(repeat(lambda rng: fit(rng, 1), 100), "form")


@pytest.mark.parametrize("model", [censreg.phreg, censreg.aft])
@pytest.mark.parametrize("term", ["cens(w, d)", "cens(lower=lo, upper=hi)"])
def test_a_covariate_censored_by_the_outcome_itself_is_refused(model, term):
    rng = np.random.default_rng(0)
    x, death, end = rng.gamma(2, 1, 500), rng.exponential(4, 500), rng.uniform(2, 10, 500)
    time = np.minimum(death, end)
    data = followed(x, time, time=time, died=death <= end)
    seen = np.ceil(2 * x) / 2 <= time
    data["lo"] = np.floor(2 * data.w) / 2
    data["hi"] = np.where(seen, data.lo + 0.5, np.inf)
    with pytest.raises(censreg.NotApplicableError, match="after"):
        model(f"cens(time, died) ~ {term}", data)
    fit = censreg.phreg(f"cens(time, died) ~ after({term})", data).fit()
    assert abs(fit.tvalues.iloc[0]) < 3.7


@pytest.mark.parametrize("unit", [1, 12])
def test_that_covariate_is_refused_when_it_is_stored_as_an_age(unit):
    rng = np.random.default_rng(0)
    x, death, start = rng.gamma(2, 1, 500), rng.exponential(4, 500), rng.uniform(40, 70, 500)
    rest, formula = {"time": death * unit, "died": 1, "start": start}, "cens(time, died) ~ "
    with pytest.raises(censreg.NotApplicableError, match="after"):
        censreg.phreg(formula + "cens(w, d) + start", followed(start + x, start + death, **rest))
    apart = followed(start + x, start + rng.exponential(4, 500), **rest)
    assert censreg.phreg(formula + "cens(w, d) + start", apart).fit().tvalues.abs().max() < 3.7


def test_no_weighted_fit_is_claimed_when_the_outcome_fixes_the_censoring():
    rng = np.random.default_rng(0)
    x = rng.gamma(2, 1, 1000)
    y = 0.3 * x + rng.normal(size=1000)
    with pytest.warns(UserWarning, match="could not be fitted"):
        fit = censreg.ols(LINE, followed(x, np.exp(0.5 * y), y=y)).fit()
    assert "cover either" not in words(fit)


@pytest.mark.parametrize("method", ["auto", "complete_case"])
@pytest.mark.parametrize("model", [censreg.logit, censreg.probit])
def test_separation_among_the_exact_rows_is_refused(model, method):
    x = np.linspace(0.1, 3, 40)
    data = {"w": np.maximum(x, 2), "y": (x > 2) | (np.arange(40) % 2 == 0)}
    with pytest.raises(censreg.ConvergenceError, match="separation"):
        model("y ~ cens(w, below=2)", data, method).fit()


def risks(rng):
    x = rng.normal(size=3000)
    return {"w": np.maximum(x, 0.5), "y": (rng.random(3000) < np.exp(-0.9 + 0.25 * x)) * 1}


@pytest.mark.parametrize("method", ["mle", "mi", "bayes"])
def test_a_likelihood_refuses_a_variance_that_the_data_refute(method):
    rng = np.random.default_rng(0)
    with pytest.raises(censreg.NotApplicableError, match="risk ratio.*'auto'"):
        censreg.poisson("y ~ cens(w, below=0.5)", risks(rng), method)
    counts = rng.poisson(3 * rng.gamma(1, 1, 2000))
    data = bracketed(rng.lognormal(3.7, 0.7, 2000), [0, 25, 50, 100, np.inf], y=counts)
    with pytest.raises(censreg.NotApplicableError, match="overdispersed"):
        censreg.poisson("y ~ cens(lower=lo, upper=hi)", data, method)


def test_the_ways_to_a_risk_ratio_that_the_refusal_names():
    formula, family = "y ~ cens(w, below=0.5)", sm.families.Binomial(sm.families.links.Log())
    fits = repeat(lambda rng: censreg.poisson(formula, risks(rng)).fit(), 50)
    assert_covers(fits, 0.25)
    assert np.isfinite(fits[0].predict()).all()
    data = pd.DataFrame(risks(np.random.default_rng(0))).query("w < 2.5")
    fit = censreg.glm(formula, data, "mle", family, x_model="normal").fit()
    assert abs(fit.params.iloc[1] - 0.25) < 3.7 * fit.bse.iloc[1]


def test_events_with_their_time_at_risk_are_a_poisson_likelihood():
    rng = np.random.default_rng(0)
    x = rng.normal(size=3000)
    time = rng.exponential(np.exp(-0.5 * x))
    data = {"w": np.maximum(x, 0), "y": (time < 1) * 1, "t": np.minimum(time, 1)}
    options = {"x_model": "normal", "exposure": "t"}
    fit = censreg.poisson("y ~ cens(w, below=0)", data, "mle", **options).fit()
    assert abs(fit.params.iloc[1] - 0.5) < 3.7 * fit.bse.iloc[1]


def test_a_normal_likelihood_warns_of_a_variance_that_grows():
    def fit(rng, power):
        x = rng.lognormal(0, 0.5, 1000)
        data = followed(x, 2.0, y=x + rng.normal(size=1000) * x**power)
        return censreg.ols(LINE, data, "mle", x_model="lognormal").fit()

    assert "variance is not the one" in words(fit(np.random.default_rng(0), 1))
    assert_seldom_rejects(repeat(lambda rng: fit(rng, 0), 60), "variance")


def pairs(rng, n=600):
    pair = np.arange(n) // 2
    shared = rng.normal(size=n // 2)[pair]
    x = shared + 0.7 * rng.normal(size=n)
    time, end = rng.exponential(np.exp(shared - 0.7 * x)), rng.exponential(3, n)
    columns = {"t": np.minimum(time, end), "e": time < end, "w": np.maximum(x, 0), "pair": pair}
    return bracketed(x, [-np.inf, -1.5, -0.7, 0, 0.7, 1.5, np.inf], **columns)


@pytest.mark.parametrize(
    ("term", "options"),
    [
        ("cens(w, below=0)", {}),
        ("cens(lower=lo, upper=hi)", {}),
        ("cens(w, below=0)", {"method": "cmi", "x_model": "normal"}),
    ],
)
def test_matched_pairs(term, options):
    formula = f"cens(t, e) ~ {term}"
    fits = repeat(
        lambda rng: censreg.phreg(formula, pairs(rng), strata="pair", **options).fit(), 150
    )
    assert_covers(fits, 0.7)
    assert_unbiased(fits, 0.7, allowed=0.2)
    assert fits[0].method == "complete_case" or "in the rest of the stratum" in words(fits[0])


def test_a_likelihood_refuses_matched_pairs():
    data = pairs(np.random.default_rng(0), 300)
    with pytest.raises(censreg.NotApplicableError, match="matched sets.*'auto'"):
        censreg.phreg("cens(t, e) ~ cens(w, below=0)", data, "mle", strata="pair")


def test_a_calendar_year_in_a_cox_model():
    rng = np.random.default_rng(0)
    x, year = rng.gamma(2, 1, 300), rng.normal(size=300)
    data = {"t": rng.exponential(np.exp(-year)), "e": np.ones(300, bool), "x": x}
    near, far = (
        censreg.phreg("cens(t, e) ~ cens(x, above=4) + year", data | {"year": year + origin}).fit()
        for origin in (0, 2000)
    )
    assert_allclose([far.params, far.bse], [near.params, near.bse], rtol=1e-6)
    assert_allclose(far.predict(), near.predict(), rtol=1e-3)


def test_check_reports_the_form_and_skips_what_a_term_cannot_do():
    rng = np.random.default_rng(0)
    x = rng.gamma(2, 1, 600)
    data = followed(x, rng.exponential(4, 600), y=x**1.6 + rng.normal(size=600))
    assert "form of the mean" in str(censreg.check(censreg.ols(LINE, data).fit())["residuals"])
    found = censreg.check(censreg.ols("y ~ bs(cens(w, d), df=4)", data).fit())
    assert "censoring" in found.checks
