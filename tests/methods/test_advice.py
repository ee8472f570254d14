"""A method that an error advises takes the same data."""

import re

import pytest

import censreg
from benchmarks.random_studies.study import draw
from censreg.errors import without_warnings
from censreg.methods import METHODS

QUICK = {"mi": {"n_imputations": 2}, "bayes": {"n_draws": 200, "n_chains": 2}}
#: These two refuse little that the others do not, and are slow.
ASKED = [name for name in METHODS if name not in ("bayes", "sparcc")]


@pytest.mark.parametrize("index", range(30))
def test_advice_works_when_followed(index):
    study, advised = draw(7, index, size=60), set()

    def fit(method):
        return study.model(method=method, random_state=0, **QUICK.get(method, {})).fit()

    if len(study.true_x.columns) > 2:
        pytest.skip("a likelihood of so many covariates is slow")
    with without_warnings():
        for method in ASKED:
            try:
                fit(method)
            except censreg.CensregError as error:
                found = re.findall(r"[Uu]se method=((?:'\w+'(?: or )?)+)\.", str(error))
                named = set(re.findall(r"'(\w+)'", "".join(found)))
                assert method not in named
                advised |= named
        for method in advised - {"bayes"}:
            fit(method)


def test_an_error_says_why_the_usual_way_out_is_closed():
    data = censreg.simulate.Study().sample(100, 0).assign(delta=0)
    with pytest.raises(
        censreg.CensregError, match="Nor does method='mle' serve. Every row"
    ) as error:
        censreg.ols("y ~ cens(w, delta)", data).fit()
    assert "se method=" not in str(error.value)
