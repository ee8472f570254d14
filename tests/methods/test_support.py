"""The manual's support table is what theory says, and each of its cells lands near the truth."""

import numpy as np
import pytest

from censreg.methods import METHODS
from censreg.simulate.support import DESIGNS, cells

CELLS = {(outcome, method): model for outcome, method, model in cells()}
#: `threshold` is for least squares, `ace` for a trajectory, and `sparcc` sums over outcomes.
NOT_ORDINARY = {"threshold", "ace", "sparcc"}
REFUSED = {
    "ols": {"ace"},
    **dict.fromkeys(
        ["logit", "probit", "poisson", "negativebinomial", "glm"], NOT_ORDINARY - {"sparcc"}
    ),
    "nls": {"threshold", "ace", "indicator", "cmi"},
    **dict.fromkeys(["tobit", "aft", "phreg", "mixedlm"], NOT_ORDINARY),
    "mixedlm, age - X": NOT_ORDINARY - {"ace"},
    "after()": set(METHODS) - {"auto", "aipw", "mi", "mle", "bayes"},
}
SUPPORTED = [(outcome, method) for outcome, method in CELLS if method not in REFUSED[outcome]]


@pytest.mark.parametrize("outcome", DESIGNS)
def test_which_methods_an_outcome_refuses(outcome):
    assert {method for method in METHODS if CELLS[outcome, method] is None} == REFUSED[outcome]


@pytest.mark.filterwarnings("ignore::censreg.CensregWarning")
@pytest.mark.parametrize(("outcome", "method"), SUPPORTED)
def test_a_supported_cell(outcome, method):
    fit, design = CELLS[outcome, method].fit(), DESIGNS[outcome]
    assert (fit.bse > 0).all() and method.replace("auto", "") in str(fit.summary())
    if not fit.biased and design.term in fit.params:
        assert abs(fit.params[design.term] - design.truth[design.term]) < 4 * fit.bse[design.term]


def test_the_defaults_errors_are_standard_over_all_outcomes():
    errors = []
    for number, design in enumerate(list(DESIGNS.values())[:10]):
        for replicate in range(40):
            fit = design.model(design.sample(400, 40 * number + replicate)).fit()
            term = design.term
            errors.append((fit.params[term] - design.truth[term]) / fit.bse[term])
    assert abs(np.mean(errors)) < 3.7 / np.sqrt(len(errors))
    assert abs(np.std(errors) - 1) < 3.7 / np.sqrt(2 * len(errors))
