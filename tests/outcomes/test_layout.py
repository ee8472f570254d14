"""An outcome may report more than a coefficient for each column."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special
from statsmodels.miscmodels.ordinal_model import OrderedModel

from censreg import NotApplicableError
from censreg.api import build
from censreg.numerics.derivatives import central_differences
from censreg.outcomes.base import Outcome
from censreg.outcomes.layout import Layout, ParameterBlock
from censreg.simulate import Study


class ThreeGrades(Outcome):
    """Proportional odds, with the intercept as minus the first cut point."""

    name = title = "grades"

    def layout(self, design):
        gap = ParameterBlock.plain("cuts", ["gap"], "log", reported=True)
        return Layout(ParameterBlock("coefficients", design.scaling, reported=True), gap)

    def read(self, response):
        return response.single(self.name)

    def log_density(self, value, parameters):
        eta, log_gap = parameters
        cuts = (-np.inf, 0, np.exp(log_gap), np.inf)
        ends = [np.choose(value.astype(int) + step, cuts) for step in (0, 1)]
        return np.log(special.expit(eta - ends[0]) - special.expit(eta - ends[1]))

    def derivatives(self, value, parameters):
        return central_differences(lambda *each: self.log_density(value, each), parameters)

    def start(self, y, exog, offset, weights):
        return np.zeros(exog.shape[1] + 1)


DATA = Study("uniform", share=0.3).sample(1000, 0)
DATA["y"] = np.digitize(DATA["x"] + np.random.default_rng(1).logistic(size=1000), [0.5, 2])


def test_cut_points_match_statsmodels():
    fit = build(ThreeGrades(), "y ~ x + z", DATA).fit()
    theirs = OrderedModel(DATA["y"], DATA[["x", "z"]], distr="logit").fit(method="newton", disp=0)
    assert_allclose(fit.params * [-1, 1, 1, 1], theirs.params.iloc[[2, 0, 1, 3]], atol=1e-4)
    assert_allclose(fit.bse, theirs.bse.iloc[[2, 0, 1, 3]], rtol=1e-3)


@pytest.mark.parametrize("method", ["auto", "complete_case", "ipw", "aipw", "macc", "mle", "mi"])
def test_cut_points_get_standard_errors_under_censoring(method):
    fit = build(ThreeGrades(), "y ~ cens(w, delta) + z", DATA, method, {"random_state": 0}).fit()
    assert abs(fit.params["log gap"] - np.log(1.5)) < 3.7 * fit.bse["log gap"] < 0.4


@pytest.mark.parametrize("method", ["cmi", "tail_free", "indicator"])
def test_a_method_for_one_predictor_refuses_cut_points(method):
    with pytest.raises(NotApplicableError, match="one predictor"):
        build(ThreeGrades(), "y ~ cens(w, delta) + z", DATA, method)
