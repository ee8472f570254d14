"""Every cell of the manual's support table fits, and lands near the truth unless labelled."""

import pytest

from censreg.simulate.support import DESIGNS, cells

SUPPORTED = {(outcome, method): model for outcome, method, model in cells() if model is not None}


@pytest.mark.filterwarnings("ignore::censreg.CensregWarning")
@pytest.mark.parametrize(("outcome", "method"), SUPPORTED)
def test_a_supported_cell(outcome, method):
    fit, design = SUPPORTED[outcome, method].fit(), DESIGNS[outcome]
    assert (fit.bse > 0).all() and method.replace("auto", "") in str(fit.summary())
    if not fit.biased and design.term in fit.params:
        assert abs(fit.params[design.term] - design.truth[design.term]) < 4 * fit.bse[design.term]
