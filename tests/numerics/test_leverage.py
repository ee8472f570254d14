"""The corrected sandwich, against its definition in matrices."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

import censreg
from censreg.simulate import Study

FORMULA = "y ~ cens(w, delta) + z + treated"


def sample(n, groups):
    rng = np.random.default_rng(groups)
    site = np.sort(rng.choice(groups, n, p=rng.dirichlet(np.full(groups, 8))))
    data = Study(censoring="limit", share=0.2).sample(n, rng)
    return data.assign(site=site, treated=(site % 3 == 0) * 1.0)


def by_definition(rows, clusters):
    """Bell and McCaffrey's standard errors and degrees of freedom."""
    x = np.column_stack([np.ones(len(rows)), rows[["w", "z", "treated"]]])
    solver = np.linalg.pinv(x)
    maker = np.eye(len(x)) - x @ solver
    blocks = []
    for cluster in np.unique(clusters):
        own = clusters == cluster
        values, vectors = np.linalg.eigh(maker[np.ix_(own, own)])
        blocks.append(solver[:, own] @ (vectors / np.sqrt(values)) @ vectors.T @ maker[own])
    blocks = np.array(blocks)
    grams = np.einsum("gpn,hpn->pgh", blocks, blocks)
    df = np.einsum("pgg->p", grams) ** 2 / (grams**2).sum(axis=(1, 2))
    return np.linalg.norm(blocks @ rows.y.to_numpy(), axis=0), df


@pytest.mark.parametrize(("n", "groups"), [(30, None), (200, None), (200, 6), (400, 30)])
def test_standard_errors_and_degrees_of_freedom(n, groups):
    data = sample(n, groups or 9)
    rows = data.query("delta == 1")
    fit = censreg.ols(FORMULA, data, groups=groups and "site").fit()
    se, df = by_definition(rows, rows.site.to_numpy() if groups else np.arange(len(rows)))
    # Clusters' totals are centred, and small leverages take a shortcut.
    assert_allclose(fit.bse, se, rtol=0.03 if groups else 1e-8)
    assert_allclose(stats.t.isf(0.025, fit.df_inference), stats.t.isf(0.025, df), rtol=0.07)


def test_hc0_stays_uncorrected():
    data = sample(60, 9)
    plain = smf.ols("y ~ w + z + treated", data.query("delta == 1")).fit(cov_type="HC0")
    assert_allclose(censreg.ols(FORMULA, data).fit("HC0").bse, plain.bse)


def test_a_row_that_decides_a_coefficient_takes_the_variance_of_the_rest():
    data = sample(300, 9).query("delta == 1").reset_index(drop=True)
    data = data.assign(treated=(data.index == 0) * 1.0, delta=data.index < 200)
    plain = smf.ols("y ~ w + z + treated", data[:200]).fit()
    fit = censreg.ols(
        FORMULA.replace("delta", "delta, side='right'"), data.assign(w=data.w.where(data.delta, 9))
    ).fit()
    assert fit.bse["treated"] == pytest.approx(plain.bse["treated"], rel=0.15)


def test_a_published_method_keeps_its_errors_and_widens_its_intervals():
    data = sample(30, 9).assign(weight=np.linspace(1, 1.5, 30))
    ours, theirs = (
        censreg.ols(FORMULA, data, m, weights="weight") for m in ("auto", "complete_case")
    )
    assert_allclose(theirs.fit().bse, theirs.fit("HC0").bse)
    assert_allclose(theirs.fit().conf_int(), ours.fit().conf_int(), rtol=1e-6)


def test_a_rare_level_widens_only_its_own_predictions():
    data = sample(300, 9).sort_values("delta", ascending=False, ignore_index=True)
    data["treated"] = (data.index < 2) * 1.0
    fit = censreg.ols(FORMULA, data).fit()
    prediction = fit.get_prediction(data[:3])
    reach = np.diff(prediction.conf_int())[:, 0] / prediction.se_mean / 2
    assert reach[0] > stats.t.isf(0.025, 2) and reach[2] < stats.t.isf(0.025, 30)
