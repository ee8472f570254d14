"""Data as laboratories and surveys deliver it, and what must not change a fit."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import FORMULA
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import censreg
from censreg import Censored, CensregError, CensregWarning, DataError
from censreg.methods import METHODS
from censreg.simulate import Study

DATA = Study().sample(400, 0)
RANDOM = {"mi", "bayes"}
LAWFUL = {"aipw", "sparcc", "cmi", "mle", "mi", "bayes"}
ONE_LEVEL = [name for name in METHODS if name != "ace"]
REPEATABLE = [name for name in ONE_LEVEL if name not in RANDOM]


def fit(data, method="complete_case", formula=FORMULA, **options):
    options |= {"x_model": "weibull"} if method in LAWFUL else {}
    options |= {"random_state": 0} if method in RANDOM else {}
    return censreg.ols(formula, data, method=method, **options).fit()


def assert_same(found, expected, scale=1.0):
    errors = expected.bse.to_numpy()
    assert_allclose(found.params.to_numpy() * scale / errors, expected.params / errors, atol=2e-3)
    assert_allclose(found.bse.to_numpy() * scale, errors, rtol=2e-3)


@pytest.mark.parametrize(
    ("text", "lower", "upper"),
    [
        ("<0.5", -np.inf, 0.5),
        (" < 1e-5 ", -np.inf, 1e-5),
        ("<=2", -np.inf, 2),
        ("≤2", -np.inf, 2),
        (">100", 100, np.inf),
        ("10-20", 10, 20),
        ("-3", -3, -3),
        ("0", 0, 0),
        (7.5, 7.5, 7.5),
        ("nd", -np.inf, 0.1),
        ("BDL", -np.inf, 0.1),
        ("<LOD", -np.inf, 0.1),
    ],
)
def test_lab_strings(text, lower, upper):
    below = 0.1 if upper == 0.1 else None
    parsed = Censored.parse([text, "1"], below=below)
    assert (parsed.lower[0], parsed.upper[0]) == (lower, upper)


def test_a_decimal_comma_is_read_only_when_declared():
    assert Censored.parse(["<0,002", "1,5"], decimal=",").upper.tolist() == [0.002, 1.5]
    with pytest.raises(DataError, match="decimal"):
        Censored.parse(["<0,002", "1,5"])


@given(st.text("<>=≤-+.,e 0159NDinf", max_size=7))
def test_any_text_gives_ordered_bounds_or_our_error(text):
    try:
        parsed = Censored.parse([text, "1"])
    except CensregError:
        return
    assert not parsed.lower[0] > parsed.upper[0]
    if parsed.lower[0] == parsed.upper[0]:
        assert parsed.lower[0] == float(text.replace(" ", "").lstrip("="))


@pytest.mark.parametrize("dtype", [bool, "int8", float, "boolean", "Int64", "category", object])
def test_a_flag_of_any_dtype(dtype):
    assert_same(fit(DATA.assign(delta=DATA["delta"].astype(dtype))), fit(DATA))


@pytest.mark.parametrize("codes", [(1, 2), ("no", "yes"), (5.4e-79, 1)])
def test_other_codes_are_never_cast(codes):
    with pytest.raises(DataError, match="delta"):
        fit(DATA.assign(delta=np.array(codes)[DATA["delta"].astype(int)]))


def test_an_upside_down_flag_is_an_error():
    data = Study(censoring="limit").sample(200, 0)
    with pytest.raises(DataError, match="delta"):
        fit(data.assign(delta=1 - data["delta"]))


def test_a_pile_of_exact_values_draws_a_warning():
    with pytest.warns(CensregWarning, match="censor"):
        fit(DATA.assign(w=DATA["x"].clip(DATA["x"].quantile(0.3)), delta=1))


@pytest.mark.parametrize("stored", [np.nan, 0.01])
def test_a_non_detect_keeps_its_row_whatever_is_stored(stored):
    low = DATA["x"] < 0.2
    data = DATA.assign(v=DATA["x"].mask(low, stored), low=low, w=DATA["x"].clip(0.2), delta=~low)
    found = fit(data, "mle", "y ~ cens(v, censored=low, below=0.2) + z")
    assert_same(found, fit(data, "mle", "y ~ cens(w, delta, side='left') + z"))


@pytest.mark.parametrize(
    "convert",
    [
        lambda data: data.convert_dtypes(),
        lambda data: data.convert_dtypes(dtype_backend="pyarrow"),
        lambda data: data.set_axis(["same"] * len(data)),
        lambda data: {name: column.to_numpy() for name, column in data.items()},
        pl.from_pandas,
    ],
)
def test_every_kind_of_frame_with_missing_cells(convert):
    data = DATA.assign(z=DATA["z"].mask(DATA.index < 5), k=np.linspace(1, 2, 400))
    assert_same(fit(convert(data), weights="k"), fit(data[5:], weights="k"))


@pytest.mark.parametrize("method", REPEATABLE)
@settings(max_examples=3)
@given(seed=st.integers(0, 1000), unit=st.sampled_from([1e-3, 365.25]))
def test_order_units_and_spelling_change_nothing(method, seed, unit):
    before = DATA.copy()
    expected = fit(DATA, method)
    pd.testing.assert_frame_equal(DATA, before)
    data = DATA.sample(frac=1, random_state=seed).assign(w=DATA["w"] * unit)
    data["hi"] = data["w"].where(data["delta"] == 1, np.inf)
    data["text"] = np.where(data["delta"] == 1, "", ">") + data["w"].map(repr)
    for term in ("cens(lower=w, upper=hi)", "cens(text)"):
        found = fit(data, method, f"y ~ {term} + z")
        assert_same(found, expected, np.where(found.params.index == term, unit, 1.0))


@pytest.mark.parametrize("method", REPEATABLE)
def test_whole_weights_are_repeated_rows(method):
    data = DATA.assign(k=np.arange(400) % 3 + 1)
    weighted, repeated = (
        fit(data, method, weights="k"),
        fit(data.take(data.index.repeat(data.k)), method),
    )
    assert_allclose(weighted.params, repeated.params, atol=1e-4)


@pytest.mark.parametrize("method", [name for name in ONE_LEVEL if name != "bayes"])
def test_nothing_censored_is_the_ordinary_fit(method):
    expected = np.linalg.lstsq(np.c_[np.ones(400), DATA[["x", "z"]]], DATA["y"])[0]
    assert_allclose(fit(DATA.assign(w=DATA["x"], delta=1), method).params, expected, atol=1e-7)


@pytest.mark.parametrize("method", ONE_LEVEL)
def test_collinear_columns_are_named(method):
    with pytest.raises(CensregError, match="twice"):
        fit(DATA.assign(twice=2 * DATA["z"]), method, FORMULA + " + twice")


@pytest.mark.parametrize("method", ["auto", "complete_case", "ipw", "mle", "mi", "cmi"])
def test_everything_censored_is_refused(method):
    with pytest.raises(CensregError):
        fit(DATA.assign(delta=0), method)


@pytest.mark.parametrize("method", ["auto", "mle"])
def test_separation_is_an_error(method):
    with pytest.raises(CensregError, match="separat"):
        censreg.logit(FORMULA, DATA.assign(y=DATA["z"] > 0), method=method).fit()
