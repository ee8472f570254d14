"""Kaplan-Meier and Cox against scikit-survival, and their influence functions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.nonparametric import kaplan_meier_estimator
from sksurv.util import Surv
from statsmodels.duration.hazard_regression import PHReg

from censreg.design.design import Covariates
from censreg.laws.steps.cox import StepLaw, Strata
from censreg.numerics.risk_sets import RiskSets

RNG = np.random.default_rng(0)
Z = np.column_stack([RNG.normal(size=300), RNG.integers(2, size=300)])
TIME = np.ceil(RNG.exponential(np.exp(-Z @ [0.5, -0.3])) * 10) + 1
EVENT, ENTRY = RNG.random(300) < 0.7, np.floor(TIME * RNG.random(300) * 0.8) + 0.5
ONES = np.ones(300)


def survival(law, times, z):
    z = np.tile(z, (len(times), 1))
    return np.exp(-law.cumulative_hazard(law.steps(times, z), z))


@pytest.mark.parametrize("entry", [None, ENTRY])
def test_kaplan_meier_with_ties_and_negative_times(entry):
    times, expected = kaplan_meier_estimator(EVENT, TIME, entry)
    sets = RiskSets(TIME - 20, EVENT, ONES, None if entry is None else entry - 20)
    law = StepLaw(sets, Covariates.of(Z[:, :0], []), product_limit=True)
    assert_allclose(survival(law, times - 20, [1.0]), expected, atol=1e-10)


def test_cox_with_ties_and_weights():
    counts, covariates = np.random.default_rng(1).integers(1, 4, 300), Covariates.of(Z, ["a", "b"])
    theirs = CoxPHSurvivalAnalysis(tol=1e-13).fit(
        Z.repeat(counts, axis=0), Surv.from_arrays(EVENT, TIME).repeat(counts)
    )
    law = StepLaw(RiskSets(TIME, EVENT, counts * 1.0), covariates)
    curve = theirs.predict_survival_function(Z[:1])[0]
    assert_allclose(law.table["coef"], theirs.coef_, rtol=1e-6)
    assert_allclose(survival(law, curve.x, covariates.matrix[0]), curve.y, rtol=1e-5)


def test_cox_with_delayed_entry():
    law = StepLaw(RiskSets(TIME, EVENT, ONES, ENTRY), Covariates.of(Z, ["a", "b"]))
    assert_allclose(law.table["coef"], PHReg(TIME, Z, EVENT, entry=ENTRY).fit().params, rtol=1e-6)


@pytest.mark.parametrize("kind", ["cox", "km", "stratified"])
def test_influence_is_the_derivative_in_a_rows_weight(kind):
    covariates = Covariates.of(Z, ["a", "b"]).select([0, 1, 2] if kind == "cox" else [0, 2])
    z, loads = covariates.matrix, np.random.default_rng(2).normal(size=(1, 300))
    strata = Strata(covariates, "km", "x_formula") if kind == "stratified" else None

    def fitted(weights):
        sets = RiskSets(TIME, EVENT, weights, ENTRY, strata and strata.of(z))
        law = StepLaw(sets, covariates, kind != "cox", strata)
        return law, law.steps(TIME.clip(max=15), z)

    law, steps = fitted(ONES)
    influence = law.hazard_influence(steps, z, loads)[:, 0]
    for row in range(4):
        moved = [fitted(ONES + h * (np.arange(300) == row))[0] for h in (1e-3, -1e-3)]
        up, down = (loads[0] @ law.cumulative_hazard(steps, z) for law in moved)
        assert influence[row] == pytest.approx((up - down) / 2e-3, abs=1e-5)
