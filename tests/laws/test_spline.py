"""The spline law, and what it does beyond the data."""

import numpy as np
import pandas as pd
import pytest
from helpers import assert_calibrated
from numpy.testing import assert_allclose
from scipy import integrate, stats
from statsmodels.tools.numdiff import approx_fprime

import censreg
from censreg.simulate import Study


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


@pytest.mark.parametrize("log", [True, False])
def test_rescaled_tails_keep_a_density_with_right_derivatives(log):
    data, law = Study("lognormal").sample(300, 0), censreg.laws.Spline(4, log, "both")
    fit = censreg.ols(
        "y ~ cens(x, below=0.7, above=1.3) + z", data, method="mle", x_model=law
    ).fit()
    model, point = fit.model, fit.all_params.to_numpy().copy()
    assert model.param_names[-4::3] == ["x_model: log decay below", "x_model: bend above"]
    point[-4:] += [0.5, 1.0, -0.3, -0.6]
    assert_allclose(
        model.score(point), approx_fprime(point, model.loglike, 1e-4, centered=True), atol=0.01
    )
    assert_allclose(
        model.hessian(point), approx_fprime(point, model.score, 1e-4, centered=True), atol=0.1
    )
    law, grid = fit.x_model.law, np.linspace(-3, 3, 600_001)
    parameters = [0.3, 0.1, *point[-len(law.shape_names) :]]
    mass = integrate.cumulative_trapezoid(np.exp(law.log_density(grid, parameters)), grid)
    assert_allclose(
        mass, np.diff(stats.norm.cdf(law.score_of(grid, parameters))).cumsum(), atol=1e-4
    )


def test_a_wrong_dependence_on_z_does_not_pin_down_the_tail():
    # On the log scale, an additive shift looks as if low Z revealed the tail for high Z.
    options = {"method": "mle", "x_model": censreg.laws.Spline(6, log=True, shift="both")}
    assert_calibrated(Study("uniform", "limit"), options, 1000, 30, bias=0.3)


@pytest.mark.parametrize(("x_law", "log"), [("uniform", False), ("lognormal", True)])
def test_the_scale_is_the_one_on_which_z_shifts_x(x_law, log):
    study = Study(x_law, share=0.3)
    assert study.model(study.sample(2000, 0), method="mle").fit().x_model.law.log is log


@pytest.mark.parametrize("method", ["cmi", "mle"])
def test_data_that_end_between_two_humps_give_no_false_precision(method):
    table = censreg.simulate.run(
        Study("two_humped", "limit", 0.5), [method], 1000, 20, random_state=0
    )
    assert (table["failed"] == 0).all() and table["coverage"].iloc[1] >= 0.7


@pytest.mark.parametrize("seed", range(4))
def test_a_chain_of_splines_converges_with_most_values_below_their_limits(seed):
    rng = np.random.default_rng(seed)
    a = rng.gamma(4, 0.5, 1000)
    b = 0.6 * a + rng.logistic(0, 0.45, 1000)
    data = {"a": np.exp(a), "b": np.exp(b), "y": rng.normal(0.5 * a - 0.3 * b)}
    terms = [f"np.log(cens({k}, below={np.quantile(data[k], 0.7)}))" for k in "ab"]
    fit = censreg.ols(f"y ~ {' + '.join(terms)}", pd.DataFrame(data), method="mle").fit()
    assert (np.abs(fit.params.iloc[1:] - [0.5, -0.3]) < 3.7 * fit.bse.iloc[1:]).all()
    assert (fit.bse.iloc[1:] < 0.12).all()
