"""What the terms around cens() mean, and how bad formulas are refused."""

import numpy as np
import patsy
import pytest
from helpers import FORMULA
from numpy.testing import assert_allclose

import censreg
from censreg.simulate import Huntington, Study

MLE = {"method": "mle", "x_model": "weibull"}


@pytest.fixture
def data():
    frame = Study().sample(300, 0)
    return frame.assign(g=np.resize(["a", "b", "c"], 300), age=np.linspace(-3, 5, 300))


@pytest.mark.parametrize(
    "right",
    [
        "np.log(X) + z",
        "I(age - X) * g",
        "0 + X:g + z",
        "X * z + I(X ** 2)",
        "cr(X, df=4, constraints='center') * C(g, Sum)",
        "center(X):np.log(X) + standardize(z)",
        "I(X > 1):g + z",
    ],
)
def test_columns_at_new_values_match_a_full_rebuild(data, right):
    model = censreg.ols("y ~ " + right.replace("X", "cens(w, delta)"), data, method="naive")
    frozen = patsy.dmatrix(right, data.assign(X=data["w"])).design_info
    (expected,) = patsy.build_design_matrices([frozen], data.assign(X=data["x"]))
    filled = model.design.filled([data["x"].to_numpy()])
    assert_allclose(
        filled.exog * filled.scaling.spread + filled.scaling.center, expected, atol=1e-12
    )
    assert model.exog_names == [n.replace("X", "cens(w, delta)") for n in frozen.column_names]


def test_the_same_call_written_twice_is_one_variable(data):
    model = censreg.ols("y ~ cens(w, delta) + I(cens(w, delta=delta) ** 2)", data, **MLE)
    assert len(model.design.x) == 1


def test_columns_named_like_functions_or_with_spaces(data):
    renamed = data.rename(columns={"w": "C", "z": "I", "y": "the score"})
    fit = censreg.ols("Q('the score') ~ C(g) + cens(C, delta) + I(I * 1)", renamed, **MLE).fit()
    assert_allclose(fit.params, censreg.ols("y ~ g + cens(w, delta) + z", data, **MLE).fit().params)


def test_the_callers_variables_are_in_scope(data):
    limit, double, outside = 0.5, lambda v: 2 * v, data["z"].to_numpy()  # noqa: F841
    fit = censreg.ols("y ~ double(cens(x, below=limit)) + outside", data, **MLE).fit()
    plain = censreg.ols("y ~ cens(x, below=0.5) + z", data, **MLE).fit()
    assert_allclose(fit.params * [1, 2, 1], plain.params, rtol=1e-6)


def test_default_covariates_of_the_law(data):
    fit = censreg.ols(
        "y ~ I(age - cens(w, delta)) + cens(w, delta):C(g) + np.abs(z)", data, **MLE
    ).fit()
    expected = {"Intercept", "C(g)[T.b]", "C(g)[T.c]", "np.abs(z)", "age", "shape"}
    assert set(fit.x_model.params.index) == expected


def test_an_undeclared_entry_is_asked_for():
    data = Huntington().sample(400, 0)
    formula = "score ~ I(age - cens(onset, diagnosed{})) + cag"
    with pytest.raises(censreg.OptionError, match="entry=age.*entry=False"):
        censreg.ols(formula.format(""), data, **MLE)
    declared, denied = (
        censreg.ols(formula.format(f", entry={e}"), data, **MLE).fit() for e in ("age", False)
    )
    assert declared.llf > denied.llf
    assert censreg.ols(formula.format(""), data, method="complete_case").fit().nobs < 400


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ I(cens(w, delta) - np.mean(cens(w, delta)))", {}, r"row by row.*center\(\)"),
        ("y ~ patsy.center(cens(w, delta))", {}, "row by row"),
        ("y ~ bs(cens(w, delta), df=4)", MLE, r"outer knots.*cr\("),
        ("y ~ cr(cens(w, delta), df=4)", {}, "constraints='center'"),
        ("y ~ cens(w, delta) + Z", {}, "no column 'Z'. Did you mean 'z'"),
        ("y ~ cens(w)", {}, "which values of 'w' are censored"),
        ("y ~ cens(w, delta, 'left')", {}, "by name"),
        ("y ~ cens(w, delta, side='up')", {}, "'right', 'left'"),
        ("y ~ cens(w, delta, lod=1)", {}, "the keywords are"),
        (
            "y ~ cens(w, delta) + np.log(z)",
            {},
            r"np.log\(z\) is infinite or undefined.* in \d+ of 300",
        ),
        ("y ~ np.log(cens(x, below=0.5))", {"method": "mle", "x_model": "normal"}, "positive law"),
        ("y ~ cens(w, delta) + z + I(2 * z)", {}, r"'I\(2 \* z\)' is constant or a combination"),
        ("cens(w, delta) ~ z", {}, "use tobit"),
        ("g ~ cens(w, delta)", {}, "plain numbers"),
        (FORMULA, {"method": "naive", "x_model": "weibull"}, "x_model= does not apply.*'mle'"),
        (FORMULA, {"method": "ml"}, "'mle'"),
        (FORMULA, {"exposure": "age"}, "exposure= is not an option"),
        (FORMULA, MLE | {"x_formula": "y"}, "must not name the outcome"),
        (FORMULA, {"weights": "z"}, "negative"),
    ],
)
def test_errors_name_the_cause_and_the_way_out(data, formula, options, message):
    with pytest.raises(censreg.CensregError, match=message):
        censreg.ols(formula, data, **options).fit()
