"""Columns as users bring them give the clean file's answer, or a message that names the cause."""

import re
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import censreg

rng = np.random.default_rng(0)
x, z = rng.lognormal(0, 0.6, 300), rng.normal(size=300)
BASE = pd.DataFrame({"x": x, "z": z, "y": 0.5 * x + 0.3 * z + rng.normal(0, 0.5, 300)})
LOW, HIGH = x < 0.6, x > 2.5


def fit(term, **columns):
    return censreg.ols(f"y ~ {term} + z", BASE.assign(**columns), "mle", x_model="lognormal").fit()


def assert_same(found, clean):
    np.testing.assert_allclose(found.params, clean.params, rtol=1e-6)


def message(run):
    """The error, or failing that the warnings, that `run` gives."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            run()
        except censreg.CensregError as error:
            return str(error)
    return " ".join(str(warning.message) for warning in caught)


def test_a_blank_remark_stays_exact_when_other_codes_are_mapped():
    remark = np.select([LOW, x < 0.9], ["ND", "J"], None)
    found = fit("cens(v, remark=remark, codes={'ND': '<', 'J': '='})", v=x.clip(0.6), remark=remark)
    assert_same(found, fit("cens(x, below=0.6)"))


def test_flagged_rows_with_no_value_and_no_limit_are_not_dropped():
    with pytest.raises(censreg.CensregError, match="below|limit"):
        fit("cens(v, seen, side='left')", v=np.where(LOW, np.nan, x), seen=~LOW)


def test_blanks_beside_a_limit_that_censors_nothing():
    assert "censored=" in message(lambda: fit("cens(v, below=0.6)", v=np.where(LOW, np.nan, x)))


def test_non_detects_stored_as_zero():
    d = BASE.assign(v=np.where(LOW, 0, x), nd=LOW)
    assert "below" in message(
        lambda: censreg.ols("y ~ cens(v, censored=nd, side='left')", d, "mle").fit()
    )


def test_non_detects_taken_for_right_censored():
    d = BASE.assign(v=x.clip(0.6), nd=LOW)
    d.loc[d.index[~LOW][:2], "v"] = 0.55
    assert "left" in message(lambda: censreg.ols("y ~ cens(v, censored=nd)", d).fit())


def test_one_limit_column_for_both_sides():
    condition = np.select([LOW, HIGH], ["Not Detected", "Above Range"], None)
    found = fit(
        "cens(v, remark=condition, codes={'Not Detected': '<', 'Above Range': '>'}, limit=limit)",
        v=np.where(LOW | HIGH, np.nan, x),
        condition=condition,
        limit=np.where(HIGH, 2.5, 0.6),
    )
    assert_same(found, fit("cens(x, below=0.6, above=2.5)"))


@pytest.mark.parametrize("word", ["ND", "Undetermined"])
def test_no_signal_by_the_last_cycle(word):
    assert_same(
        fit("cens(ct, above=2.5)", ct=np.where(HIGH, word, x.astype(str))),
        fit("cens(x, above=2.5)"),
    )


def test_the_advice_for_several_censoring_codes_is_right():
    code = np.where(HIGH, 1 + np.arange(300) % 3, 0)
    advice = message(lambda: fit("cens(v, censored=code)", v=x.clip(max=2.5), code=code))
    for written in re.findall(r"code (?:==|!=|>=?) \d", advice) or ["no advice"]:
        assert_same(
            fit(f"cens(v, censored={written})", v=x.clip(max=2.5), code=code),
            fit("cens(x, above=2.5)"),
        )


@pytest.mark.parametrize(
    ("cell", "lower", "upper"),
    [
        ("$25,000 to $49,999", 25000, 49999),
        ("$200,000 and up", 200000, np.inf),
        ("Under $10,000", -np.inf, 10000),
        ("90+", 90, np.inf),
        ("1:40", 40, 40),
        ("<1:10", -np.inf, 10),
    ],
)
def test_survey_labels_and_titres(cell, lower, upper):
    found = censreg.Censored.parse([cell], thousands=",")
    assert (found.lower[0], found.upper[0]) == (lower, upper)


def test_pandas_intervals():
    bins = pd.cut(x, [0, 0.5, 1, 1.5, 2.5, np.inf])
    assert_same(
        fit("cens(bins)", bins=bins),
        fit("cens(lower=a, upper=b)", a=[v.left for v in bins], b=[v.right for v in bins]),
    )


@pytest.mark.parametrize("cell", ["#DIV/0!", ".", "<18"])
def test_one_bad_cell_is_quoted(cell):
    y = BASE.y.round(2).astype(str).mask(BASE.index == 30, cell)
    found = message(lambda: fit("cens(x, below=0.6)", y=y))
    assert repr(cell) in found and "30" in found


def test_levels_that_differ_only_in_case_or_spaces():
    region = np.where(z > 0, "South", "North").astype(object)
    region[np.flatnonzero(~LOW)[:2]] = "SOUTH", "South "
    assert "SOUTH" in message(lambda: fit("cens(x, below=0.6) + region", region=region))


def test_a_fill_short_of_the_limit_draws_a_warning():
    assert "fill" in message(
        lambda: fit("cens(v, censored=nd, side='left')", v=np.where(LOW, 0.3, x), nd=LOW)
    )
    assert not message(lambda: fit("cens(v, censored=nd, side='left')", v=x.clip(0.6), nd=LOW))


def test_the_advice_for_blanks_works():
    blanks = np.where(LOW, np.nan, x)
    advice = re.search(
        r"write (censored=\S+),", message(lambda: fit("cens(v, below=0.6)", v=blanks))
    )
    assert_same(fit(f"cens(v, below=0.6, {advice[1]})", v=blanks), fit("cens(x, below=0.6)"))


def test_a_non_detect_word_stands_whatever_the_flag_lacks():
    text, flag = np.where(LOW, "ND", x.astype(str)), np.where(LOW, np.nan, 0)
    assert_same(fit("cens(v, censored=nd, below=0.6)", v=text, nd=flag), fit("cens(x, below=0.6)"))


@pytest.mark.parametrize("low, lost", [("trace", "QNS"), (-1, -9)])
def test_codes_for_the_values_themselves(low, lost):
    v = (
        pd.Series(x, dtype=object if low == "trace" else float)
        .mask(LOW, low)
        .mask(BASE.index < 3, lost)
    )
    found = fit(f"cens(v, below=0.6, codes={{{low!r}: '<', {lost!r}: None}})", v=v)
    assert_same(found, fit("cens(v, below=0.6)", v=BASE.x.mask(BASE.index < 3)))
    assert found.censoring["dropped"] == 3


@pytest.mark.parametrize("cell", ["0,125", "1,25", "12,3456", "20-10", "5 mg", "1:2:3", "(1, 2"])
def test_doubtful_text_is_quoted(cell):
    with pytest.raises(censreg.DataError, match=re.escape(cell)):
        censreg.Censored.parse([cell], thousands=",")


def test_other_marks_and_saved_intervals():
    found = censreg.Censored.parse(["1.250,5", "2.000 - 3.000 \u20ac"], thousands=".", decimal=",")
    assert (found.lower.tolist(), found.upper.tolist()) == ([1250.5, 2000], [1250.5, 3000])
    found = censreg.Censored.parse(["(0.5, 1.0]", "(-inf, 2]", "[3, inf)"])
    assert (found.lower.tolist(), found.upper.tolist()) == ([0.5, -np.inf, 3], [1, 2, np.inf])


@pytest.mark.parametrize("term", ["bmi", "np.log(bmi)", "bmi:z"])
def test_a_bad_cell_in_a_covariate_is_quoted(term):
    bmi = (BASE.z + 25).round(1).astype(str).mask(BASE.index == 30, "n/a")
    assert "'n/a' in 1 of 300 rows (row 30)" in message(
        lambda: fit(f"cens(x, below=0.6) + {term}", bmi=bmi)
    )


def test_rows_outside_the_subset_are_not_read():
    data = BASE.assign(v=BASE.x.astype(str).mask(BASE.index == 0, "spilt"))
    found = censreg.ols("y ~ cens(v, below=0.6)", data, subset=data.index > 0).fit()
    assert_same(found, censreg.ols("y ~ cens(x, below=0.6)", BASE[1:]).fit())


def test_an_ordinary_covariate_of_nls_is_no_entry():
    data = BASE.assign(z=-BASE.x - 1 - z**2)
    formula = "y ~ a + b * cens(x, below=0.6) + c * z"
    found = censreg.nls(formula, data, "mle", start=dict.fromkeys("abc", 0), x_model="lognormal")
    assert found.fit().params["b"] == pytest.approx(0.5, abs=0.2)


@pytest.mark.parametrize(
    "cells, code", [(["999", "2"], 999), ([999.0, 2], "999"), ([" 999.0", "2"], "999")]
)
def test_a_code_matches_by_value(cells, code):
    assert censreg.Censored.parse(cells, codes={code: None}).missing.tolist() == [True, False]


@pytest.mark.parametrize("blank", ["", None, np.nan])
def test_a_blank_can_be_a_code(blank):
    found = fit(
        "cens(v, below=0.6, codes={blank: '<'})".replace(
            "blank", repr(blank).replace("nan", "np.nan")
        ),
        v=np.where(LOW, np.nan, x),
    )
    assert_same(found, fit("cens(x, below=0.6)"))


def test_the_side_of_a_word():
    def sides(cells, **limits):
        found = censreg.Censored.parse(cells, **limits)
        return found.lower[0], found.upper[0]

    assert sides(["Undetermined", "20"], below=15, above=38) == (38, np.inf)
    assert sides(["No Ct", "20"], limit=38) == (38, np.inf)
    assert sides(["ND", "20"], below=15, above=38) == (-np.inf, 15)
    assert "codes=" in message(lambda: sides(["ND", ">20"], above=20))
    assert sides(["ND", ">20"], above=20, codes={"ND": ">"}) == (20, np.inf)


def test_single_precision_keeps_a_value_at_its_limit():
    limits = np.linspace(0.3, 0.9, 300).round(2)
    found = fit("cens(v, below=lod)", v=np.maximum(x, limits).astype("float32"), lod=limits)
    assert found.censoring["left"] == (x <= limits).sum()


def test_flags_that_are_blank_for_a_reason():
    clean, v = fit("cens(x, below=0.6)"), x.clip(0.6)
    flags = {"nd": np.where(LOW, 1, np.nan), "u": np.select([LOW, x < 0.7], ["U", "J"], None)}
    for doubtful, advised in [("nd", "nd.notna()"), ("u == 'U'", "u.fillna('') == 'U'")]:
        said = message(lambda: fit(f"cens(v, censored={doubtful}, side='left')", v=v, **flags))  # noqa: B023
        assert advised[1:] in said
        assert_same(fit(f"cens(v, censored={advised}, side='left')", v=v, **flags), clean)


def test_a_high_fill_is_no_limit():
    assert "999" in message(
        lambda: fit("cens(v, censored=nd, side='left')", v=np.where(LOW, 999, x), nd=LOW)
    )


def test_an_empty_string_among_numbers_is_missing():
    found = fit("cens(x, below=0.6)", y=BASE.y.astype(object).mask(BASE.index < 2, " "))
    assert found.censoring["dropped"] == 2


def test_intervals_in_an_arrow_table():
    data = BASE.assign(bins=pd.cut(x, [0, 0.5, 1, 1.5, 2.5, np.inf]).astype("interval"))
    assert_same(*(censreg.ols("y ~ cens(bins)", d).fit() for d in (pa.table(data), data)))
