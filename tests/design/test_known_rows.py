"""Censored rows whose terms are known, and the knots of a spline."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from helpers import assert_is_maximum, words
from numpy.testing import assert_allclose
from scipy import stats

import censreg
from benchmarks.designs import followed

RNG = np.random.default_rng(0)
X, Z = RNG.lognormal(0, 1, 800), RNG.normal(size=800)
DATA = pd.DataFrame({"x": X, "w": X.clip(0.35), "z": Z, "y": np.log(X) + Z + RNG.normal(size=800)})
EDGES = [0, 0.7, 3, np.inf]


@pytest.mark.parametrize(
    "method", ["auto", "complete_case", "tail_free", "ipw", "cmi", "mle", "mi"]
)
@pytest.mark.parametrize(
    "term",
    [
        "I({} >= 0.7)",
        "I({} >= 0.35)",
        "pd.cut({}, EDGES)",
        "np.digitize({}, [0, 0.7, 3])",
        "C(np.digitize({}, [0.35, 3]))",
        "np.maximum({} - 1, 0) * z",
    ],
)
def test_terms_that_every_row_determines(term, method):
    known = smf.ols(f"y ~ {term.format('x')} + z", DATA).fit()
    options = {"x_model": "lognormal"} if method == "mi" else {}
    formula = f"y ~ {term.format('cens(w, below=0.35)')} + z"
    fit = censreg.ols(formula, DATA, method, **options).fit()
    assert_allclose([fit.params, fit.bse], [known.params, known.bse], rtol=1e-6)
    assert_allclose(fit.predict(DATA), known.predict(), atol=1e-8)


@pytest.mark.parametrize(
    "term",
    [
        "I({} > 0.2)",
        "I(({0} > 0.2) & ({0} < 0.201))",
        "np.digitize({}, [-1, 1])",
        "C(np.digitize({}, [0.1, 1]))",
    ],
)
def test_terms_that_a_non_detect_leaves_open(term):
    term = term.format("cens(w, below=0.35)")
    model = censreg.ols(f"y ~ {term} + z", DATA, "naive")
    assert model.design.complete.sum() == (X > 0.35).sum()


def followed_up(rng, n):
    x = rng.lognormal(0, 0.7, n)
    return followed(x, rng.exponential(3, n), x=x, y=x + rng.normal(size=n))


def test_a_row_censored_past_the_last_edge_is_a_complete_case():
    data = followed_up(np.random.default_rng(0), 500)
    fit = censreg.ols("y ~ I(cens(w, d) > 1.5)", data, "complete_case").fit()
    plain = smf.ols("y ~ I(w > 1.5)", data.query("d or w > 1.5")).fit()
    assert_allclose([fit.params, fit.bse], [plain.params, plain.bse])


def test_weights_stop_growing_once_a_row_is_known():
    data = followed_up(np.random.default_rng(0), 20_000).query("x < 6")
    data = followed(data.x, np.random.default_rng(1).uniform(0, 2.5, len(data)), x=data.x, y=data.y)
    fit = censreg.ols("y ~ I(cens(w, d) > 1.5)", data, "ipw", stabilize=False).fit()
    # No X past 2.5 is ever exact, so exact rows alone would give too small a contrast.
    assert abs(fit.params.iloc[1] - smf.ols("y ~ I(x > 1.5)", data).fit().params.iloc[1]) < 0.08


def test_the_likelihood_of_categories_against_their_probabilities():
    data = followed_up(np.random.default_rng(0), 300)
    formula = "y ~ pd.cut(cens(w, d), [0, 0.7, 1.5, np.inf])"
    fit, edges = (
        censreg.ols(formula, data, "mle", x_model="lognormal").fit(),
        np.array([0, 0.7, 1.5, np.inf]),
    )

    def loglike(p):
        law, w = stats.lognorm(np.exp(p[5]), scale=np.exp(p[4])), data.w.to_numpy()
        densities = stats.norm.pdf(
            data.y.to_numpy()[:, None], p[0] + np.r_[0, p[1:3]], np.exp(p[3])
        )
        hidden = (np.diff(law.cdf(np.maximum(edges, w[:, None]))) * densities).sum(axis=1)
        seen = densities[np.arange(300), np.searchsorted(edges, w) - 1] * law.pdf(w)
        return np.log(np.where(data.d, seen, hidden)).sum()

    assert_is_maximum(fit, loglike)


def test_an_exact_value_outside_every_category_is_named():
    with pytest.raises(censreg.DataError, match="edges that span"):
        censreg.ols("y ~ pd.cut(cens(w, below=0.35), [0, 1, 3])", DATA)


def test_complete_cases_set_a_spline_on_the_exact_rows():
    data, spline = followed_up(np.random.default_rng(0), 500), "cr({}, df=4, constraints='center')"
    fit = censreg.ols("y ~ " + spline.format("cens(w, d)"), data, "complete_case").fit()
    plain = smf.ols("y ~ " + spline.format("w"), data[data.d]).fit()
    assert_allclose([fit.params, fit.bse], [plain.params, plain.bse], rtol=1e-6)
    assert f"Knots: {data.w[data.d].min():.4g}," in words(fit)
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict(data[data.d]), plain.predict())


def test_a_basis_with_ends_still_spans_the_recorded_values():
    data = followed_up(np.random.default_rng(0), 500)
    data.loc[0, ["w", "d"]] = 30.0, False
    ((knots,),) = censreg.ols("y ~ bs(cens(w, d), df=5)", data).fit().knots.values()
    assert knots[-1] == 30
    assert_allclose(knots[1:3], data.w[data.d].quantile([1 / 3, 2 / 3]), rtol=0.02)


@pytest.mark.parametrize("term", ["I({} >= 0.7)", "pd.cut({}, EDGES)", "C(np.digitize({}, EDGES))"])
def test_the_marginal_effect_of_a_category_is_its_change_from_the_first(term):
    fit = censreg.ols(f"y ~ z + {term.format('cens(w, below=0.35)')}", DATA).fit()
    effects, own = fit.get_margeff(), fit.params.index.drop(["Intercept", "z"])
    assert_allclose(effects.params[own], fit.params[own], rtol=1e-8)
    assert_allclose(effects.bse[own], fit.bse[own], rtol=1e-8)


def test_a_jump_beside_a_slope_has_no_marginal_effect():
    x = "cens(w, below=0.35)"
    with pytest.raises(censreg.NotApplicableError, match="jumps"):
        censreg.ols(f"y ~ {x} + I({x} > 1)", DATA).fit().get_margeff()


@pytest.mark.parametrize("term", ["I({0} > np.median({0}))", "pd.qcut({0}, 2)", "pd.cut({0}, 3)"])
def test_cut_points_from_recorded_values_are_refused_in_any_order_of_rows(term):
    for seed in range(20):
        with pytest.raises(censreg.FormulaError, match="row by row"):
            censreg.ols(
                f"y ~ {term.format('cens(w, below=0.35)')}", DATA.sample(60, random_state=seed)
            )
