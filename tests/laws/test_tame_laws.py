"""Data on which every law of X must stay within reason, and the default law must not be misled."""

import numpy as np
import pandas as pd
import pytest
from helpers import assert_covers, repeat, words
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import censreg
from benchmarks.designs import followed
from censreg.imputers.mean import MOST_RANGES
from censreg.laws.horizon import Horizon
from censreg.likelihood.univariate import UnivariateIntegrator
from censreg.numerics.subsample import standing_for_all
from censreg.simulate import Study

LAWS = ["spline", "lognormal", "weibull", "gamma", "piecewise", "aft", "cox", "index"]


def imputed(data, new=None, **options):
    imputer = censreg.CensoredImputer("w", "d", **options).fit(data)
    return imputer.transform(data if new is None else new)[:, 0]


def waits(rng, n=1500):
    size = rng.lognormal(2, 0.5, n)
    x = 5 * size**0.5 * rng.weibull(1.6, n)
    return x, followed(x, rng.uniform(1, 30, n), size=size).astype(float)


@pytest.mark.parametrize("law", LAWS)
def test_a_level_with_no_exact_row(law):
    x, data = waits(np.random.default_rng(0))
    data["rare"] = data.index.isin(data.index[data.d == 0][:5]) * 1.0
    assert imputed(data, x_model=law).max() < 2 * x.max()


@pytest.mark.parametrize("law", [*LAWS, "quantile"])
def test_an_outlying_covariate_in_a_new_row_or_a_censored_one(law):
    x, data = waits(np.random.default_rng(0))
    far = pd.DataFrame({"w": [5.0], "d": [0.0], "size": [1e4]})
    assert imputed(data, far, x_model=law).item() < 4 * x.max()
    assert imputed(pd.concat([data, far], ignore_index=True), x_model=law)[-1] < 4 * x.max()


def test_many_irrelevant_levels_cost_little():
    def loss(rng):
        x, data = waits(rng)
        towns = pd.get_dummies(rng.zipf(1.5, len(x)) % 30, prefix="town", dtype=float)
        errors = [np.mean((imputed(each) - x) ** 2) for each in (data.join(towns), data)]
        return errors[0] / errors[1]

    assert np.mean(repeat(loss, 8)) < 1.1


def test_a_well_informed_fit_has_no_prior():
    data = Study().sample(300, 0).assign(half=np.arange(300) % 2)
    fit = censreg.ols("y ~ cens(w, delta) + z + half", data, "mle", x_model="weibull").fit()
    assert not fit.model.joint.law.penalty(np.ones((1, 3))).any()


@settings(max_examples=60, deadline=None)
@given(
    seed=st.integers(0, 2**32 - 1),
    n=st.integers(5, 200),
    spread=st.floats(0.01, 4),
    law=st.sampled_from([*LAWS, "multiple"]),
    new=st.tuples(st.floats(1e-6, 1e9), st.floats(-1e9, 1e9), st.floats(-1e9, 1e9)),
)
def test_no_imputer_leaves_the_reach_of_its_data(seed, n, spread, law, new):
    rng = np.random.default_rng(seed)
    a, b = rng.standard_cauchy(n), rng.random(n) < 0.1
    x = np.exp(spread * (rng.standard_t(3, n) + np.tanh(a)))
    data = followed(x, rng.lognormal(0, spread, n), a=a, b=b).astype(float)
    rows = pd.concat([data, pd.DataFrame([[new[0], 0.0, *new[1:]]], columns=data.columns)])
    imputer = censreg.CensoredImputer("w", "d", x_model=law)
    if law == "multiple":
        imputer = censreg.MultipleImputer("w", "d", n_imputations=2, random_state=0)
    try:
        values = imputer.fit(data, rng.normal(size=n)).transform(rows)[:, 0]
    except censreg.CensregError:
        return
    top = np.maximum(rows.w, data.w.max()) + MOST_RANGES * np.ptp(data.w)
    assert ((rows.w <= values) & (values <= top)).all()


def test_heaped_dates_are_not_fitted_as_structure():
    def ratio(rng):
        z = rng.normal(size=2000)
        x = 15 * np.exp(0.3 * z) * rng.gamma(2, 0.5, 2000)
        heaped, fine = followed(np.ceil(x / 3) * 3 + rng.normal(0, 0.1, 2000), 16.5, z=z), x <= 15
        law = censreg.CensoredImputer("w", "d").fit(heaped).x_model_.law
        assert law.knots <= 9 and law.shift == "score"
        # An exam finds a diagnosis 1.5 years late on average.
        return imputed(heaped)[~fine].mean() / (x[~fine].mean() + 1.5)

    assert 0.85 < np.mean(repeat(ratio, 6)) < 1.25


@pytest.mark.parametrize("method", ["mle", "cmi"])
@pytest.mark.parametrize("study", [Study("heavy_tailed"), Study("weibull", "limit", 0.4)])
def test_shifting_or_mirroring_x_hardly_moves_an_estimate(study, method):
    data, formula = study.sample(1000, 0), "y ~ cens(lower=lo, upper=hi) + z"
    lo, hi = data.w, data.w.where(data.delta == 1, np.inf)
    plain, shifted, mirrored = (
        censreg.ols(formula, data.assign(lo=a, hi=b), method).fit()
        for a, b in ((lo, hi), (lo + 50, hi + 50), (-hi, -lo))
    )
    slopes = np.array([shifted.params.iloc[1], -mirrored.params.iloc[1]])
    assert np.abs(slopes - plain.params.iloc[1]).max() < 0.5 * plain.bse.iloc[1]


def test_conditional_means_with_an_open_bracket_have_honest_errors():
    study = Study("lognormal", "visits", 0.25)
    fits = repeat(lambda rng: study.model(study.sample(1000, rng), method="cmi").fit(), 80)
    assert_covers(fits, 0.5)
    spread = np.std([fit.params.iloc[1] for fit in fits])
    assert np.median([fit.bse.iloc[1] for fit in fits]) < 1.3 * spread
    assert "a level of its own" in words(fits[0])


@pytest.mark.parametrize("shift", ["score", "location", "both"])
def test_the_table_gives_each_covariates_effect_on_x(shift):
    data = Study("lognormal", share=0.3).sample(3000, 0).assign(z=lambda d: 10 * d.z)
    spline, named = (
        censreg.ols("y ~ cens(w, delta) + z", data, "mle", x_model=law).fit().x_model.table.loc["z"]
        for law in (censreg.laws.Spline(log=True, shift=shift), "lognormal")
    )
    assert abs(spline["coef"] - named["coef"]) < named["std err"]
    assert 0.95 < spline["std err"] / named["std err"] < 1.5


@pytest.mark.parametrize("method", ["mle", "cmi"])
@pytest.mark.parametrize("n", [400, 4000])
def test_whole_number_weights_are_repeated_rows(n, method):
    study = Study("two_humped", "follow_up")
    data = study.sample(n, 0).assign(times=1 + np.arange(n) % 3)
    repeated = data.loc[data.index.repeat(data.times)].reset_index()
    weighted = study.model(data, method=method, weights="times").fit()
    assert_allclose(weighted.params, study.model(repeated, method=method).fit().params, rtol=1e-4)


@given(
    sign=st.sampled_from([-1, 1]),
    log_decay=st.floats(-4, 4),
    bend=st.floats(-6, 6),
    t=st.floats(-20, 20),
)
def test_a_horizon_restores_what_it_moved(sign, log_decay, bend, t):
    horizon = Horizon(0.5, sign, 2.0, log_decay, bend)
    assert horizon.restored(horizon.moved(t)[0]) == pytest.approx(t, abs=1e-7)


@pytest.mark.parametrize("shift", [0.012, 0.15])
def test_draws_that_share_nodes_follow_their_own_parameters(shift):
    fit = Study().model(Study().sample(4000, 0), method="mle", x_model="weibull").fit()
    model, rng = fit.model.joint, np.random.default_rng(0)
    joint = UnivariateIntegrator(model.outcome, model.design, model.law)
    centre = np.linalg.solve(model.to_user, fit.all_params)
    moved = centre + shift * (np.arange(len(centre)) == joint.n_outcome)
    near = joint.draws_near(centre, np.tile(moved, (2000, 1)), rng).mean()
    shares = np.tile((np.arange(500)[:, None] + 0.5) / 500, joint.n)
    own, unmoved = (
        joint.terms.quantiles(p, shares, [joint.factor]).mean() for p in (moved, centre)
    )
    assert near - unmoved == pytest.approx(own - unmoved, rel=0.15)
    assert (
        joint.draws_near(centre, np.tile(centre + 2 * np.eye(len(centre))[1], (2, 1)), rng) is None
    )


def test_a_subsample_stands_for_all_rows_and_keeps_a_rare_level():
    rng = np.random.default_rng(0)
    rare, weights = np.arange(60_000) < 5, rng.uniform(0.5, 1.5, 60_000)
    z = np.column_stack([np.ones(len(rare)), (rare - rare.mean()) / rare.std()])
    rows, drawn = standing_for_all(rng.random(len(rare)), weights, z)
    assert len(rows) < 5000 and drawn.sum() == pytest.approx(weights.sum(), rel=1e-3)
    assert_allclose(drawn[:5], weights[:5], rtol=0.01)
