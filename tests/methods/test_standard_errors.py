"""Each method's standard errors against a jackknife of the same sample.

A jackknife over a few parts is noisy, but the influence summed within those parts has the same
noise. Their ratio is sharp where a simulation of equal cost would allow an error of a quarter.
"""

import numpy as np
import pandas as pd
import pytest
from helpers import FORMULA
from numpy.testing import assert_allclose
from scipy import stats

import censreg
from censreg.methods import METHODS
from censreg.simulate import OtherOutcome, Study, Trajectory

PARTS = 8
WEIBULL = {"x_model": "weibull"}
LINEAR = Study(share=0.4)
CASES = {
    **{
        method: (LINEAR, {})
        for method in ("auto", "naive", "substitution", "indicator", "complete_case", "ipw")
    },
    **dict.fromkeys(("aipw", "acc", "macc", "sparcc", "cmi", "mle"), (LINEAR, WEIBULL)),
    "augmented": (LINEAR, {}),
    "tail_free": (LINEAR, {}),
    "mi": (LINEAR, WEIBULL | {"n_imputations": 40, "random_state": 0}),
    # A threshold that moved between the parts would add noise of its own.
    "threshold": (LINEAR, {"threshold": 0.7}),
    "ace": (Trajectory(linear=True), {}),
}


def over_jackknife(design, **options):
    """The fit's standard errors over the jackknife's, on average over the coefficients."""
    data = design.sample(3000, 0)
    part = data.get("subject", data.index).to_numpy() % PARTS
    fit = design.model(data, **options).fit()
    rest = [design.model(data[part != k], **options).fit().params for k in range(PARTS)]
    moved = (fit.params.to_numpy() - np.array(rest)) * (PARTS - 1) / PARTS
    influence = fit.estimate.influence @ fit.estimate.scaling.to_user.T
    by_part = np.array([influence[part == k].sum(axis=0) for k in range(PARTS)])
    if "subject" in data:
        influence = pd.DataFrame(influence, data["subject"]).groupby("subject").sum()
    norms = [np.linalg.norm(each, axis=0) for each in (influence, by_part, moved)]
    return stats.gmean(fit.bse / norms[0] * norms[1] / norms[2])


def test_every_method_is_checked():
    assert {*CASES, "bayes"} == set(METHODS)


@pytest.mark.parametrize("method", CASES)
def test_a_methods_standard_errors(method):
    design, options = CASES[method]
    assert over_jackknife(design, method=method, **options) == pytest.approx(1, abs=0.08)


@pytest.mark.parametrize("options", [{}, {"method": "mle", **WEIBULL}], ids=["auto", "mle"])
@pytest.mark.parametrize(
    "design",
    [Study(outcome=name, share=0.4) for name in ("logit", "poisson", "negativebinomial")]
    + [OtherOutcome(name) for name in ("nls", "tobit", "aft", "phreg")],
    ids=lambda design: design.outcome,
)
def test_an_outcomes_standard_errors(design, options):
    assert over_jackknife(design, **options) == pytest.approx(1, abs=0.08)


@pytest.mark.parametrize("law", ["spline", "cox", "piecewise", "aft"])
def test_a_flexible_laws_standard_errors(law):
    assert over_jackknife(LINEAR, method="mle", x_model=law) == pytest.approx(1, abs=0.08)


def test_the_posteriors_spread_is_the_likelihoods():
    data = LINEAR.sample(600, 0)
    bayes, mle = (
        censreg.ols(FORMULA, data, method, random_state=0, **WEIBULL).fit()
        for method in ("bayes", "mle")
    )
    assert_allclose(bayes.bse, mle.bse, rtol=0.08)
