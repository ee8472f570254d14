"""A cohort with repeated visits, whose time of diagnosis is the censored covariate."""

import numpy as np
import pandas as pd
import pytest
from helpers import assert_covers, assert_seldom_rejects, assert_unbiased, repeat, words
from numpy.testing import assert_allclose

import censreg
from benchmarks.designs import cohort, motor_curve

EXACT = "I(age - cens(onset, dx, entry=age0))"
BETWEEN = "age - cens(lower=lo, upper=hi, entry=age0)"


@pytest.mark.parametrize("term", [EXACT, f"I({BETWEEN})"])
def test_every_subject_counts_and_unequal_visits_raise_no_false_alarm(term):
    formula, samples = f"cognition ~ {term} + educ", repeat(cohort, 40)
    fits = [censreg.mixedlm(formula, data, groups="id").fit() for data in samples]
    assert_covers(fits, -0.8)
    assert_unbiased(fits, -0.8)
    assert_seldom_rejects(fits, "censoring")
    exact = f"cognition ~ {EXACT} + educ"
    plain = [censreg.mixedlm(exact, data, "complete_case", groups="id").fit() for data in samples]
    ours, theirs = (np.median([fit.bse.iloc[1] for fit in each]) for each in (fits, plain))
    assert ours <= 0.63 * theirs


def test_the_changes_are_those_of_generalised_least_squares():
    data = cohort(np.random.default_rng(0), 30)
    fit = censreg.mixedlm(f"cognition ~ {EXACT} + educ", data, groups="id").fit()
    information, total = 0, 0
    for _, rows in data.groupby("id"):
        columns = np.column_stack([np.ones(len(rows)), rows.age - rows.onset, rows.educ])
        # An unknown level is a random intercept of endless variance.
        level = fit.shapes["var(Intercept)"] if rows.dx.all() else 1e9
        weighted = columns.T @ np.linalg.inv(level + fit.scale * np.eye(len(rows)))
        information, total = information + weighted @ columns, total + weighted @ rows.cognition
    assert_allclose(fit.params, np.linalg.solve(information, total), rtol=1e-4)


def test_the_order_of_the_visits_plays_no_part():
    data = cohort(np.random.default_rng(0), 400)
    first, second = (
        censreg.mixedlm(f"cognition ~ {EXACT} + cag", rows, groups="id").fit()
        for rows in (data, data.sample(frac=1, random_state=0))
    )
    assert_allclose([first.params, first.bse], [second.params, second.bse], rtol=1e-5)


def test_a_curve_fitted_as_a_line_shows_in_the_changes():
    fit = censreg.mixedlm(f"motor ~ {EXACT}", cohort(np.random.default_rng(0)), groups="id").fit()
    assert "change at another rate" in words(fit)


def test_the_law_conditions_on_an_entry_that_shares_a_cause_with_x():
    formula, options = f"cognition ~ I({BETWEEN}) + educ", {"groups": "id", "x_model": "lognormal"}
    fits = repeat(lambda rng: censreg.mixedlm(formula, cohort(rng), "mle", **options).fit(), 20)
    assert_unbiased(fits, -0.8, allowed=0.3)
    assert "Law of X given: educ, entry" in words(fits[0])


def test_spline_knots_span_the_true_values():
    data, formula = (
        cohort(np.random.default_rng(0)),
        f"motor ~ cr({BETWEEN}, df=6, constraints='center') + cag",
    )
    fit = censreg.mixedlm(formula, data, groups="id").fit()
    years = np.array([-25.0, -15.0])
    new = pd.DataFrame({"age": 50 + years, "lo": 50.0, "hi": 50.0, "age0": 20.0, "cag": 42})
    assert abs(np.diff(fit.predict(new)) - np.diff(motor_curve(years))).item() < 0.7
    ((knots,),) = fit.knots.values()
    true = np.quantile(data.age - data.true_onset, np.arange(1, 6) / 6)
    assert_allclose(knots[1:-1], true, atol=2.5)
    assert f"Knots: {knots[0]:.4g}, {knots[1]:.4g}" in words(fit)


def test_a_time_to_diagnosis_stored_per_visit_is_told_what_to_write():
    data = cohort(np.random.default_rng(0), 400).eval("left = onset - age")
    formula = "cognition ~ cens(left, dx) + educ"
    fit = censreg.mixedlm(formula, data, groups="id").fit()
    assert "value + age" in words(fit) and "I(cens(date, ...) - age)" in words(fit)
    with pytest.raises(censreg.NotApplicableError, match="value \\+ age"):
        censreg.mixedlm(formula, data, "mi", groups="id", x_model="normal")
    mended = data.assign(date=data.left + data.age)
    better = censreg.mixedlm(
        "cognition ~ I(cens(date, dx) - age) + educ", mended, groups="id"
    ).fit()
    assert better.bse.iloc[1] < 0.75 * fit.bse.iloc[1] and "stored once" not in words(better)
