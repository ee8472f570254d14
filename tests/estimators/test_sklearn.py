"""The estimators as scikit-learn users meet them."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import FORMULA
from numpy.testing import assert_allclose
from sklearn.compose import ColumnTransformer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import censreg
from censreg import (
    CensoredClassifier,
    CensoredImputer,
    CensoredRegressor,
    CensoringWeighter,
    MultipleImputer,
    WeightedEstimator,
)
from censreg.simulate import Analytes, Study

# The checks feed arbitrary floats, which only the form with a limit can take.
LIMIT = {"value": 0, "below": -1.5}
TRANSFORMERS = [
    CensoredImputer(**LIMIT),
    CensoringWeighter(**LIMIT),
    MultipleImputer(**LIMIT, n_imputations=2),
]


@pytest.mark.filterwarnings("ignore::censreg.CensregWarning")
@estimator_checks.parametrize_with_checks(
    [
        *TRANSFORMERS,
        CensoredRegressor("cens(x0, below=-1.5) + ."),
        CensoredClassifier("cens(x0, below=-1.5) + ."),
        WeightedEstimator(Ridge(), **LIMIT),
        WeightedEstimator(LogisticRegression(), **LIMIT),
    ]
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("transformer", TRANSFORMERS, ids=lambda t: type(t).__name__)
@pytest.mark.parametrize(
    "check",
    [
        "check_set_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_dataframe_column_names_consistency",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
    ],
)
@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
def test_scikit_learns_frame_checks(transformer, check):
    getattr(estimator_checks, check)(type(transformer).__name__, transformer)


@pytest.fixture(scope="module")
def data():
    return Study(slope=1.0).sample(500, 0)


@pytest.mark.parametrize("law", ["spline", "weibull", "cox"])
def test_a_pipeline_gives_the_coefficients_of_cmi(data, law):
    if law == "spline":
        # With light censoring no tail is unseen, and so `cmi` frees none.
        data = Study(share=0.25, slope=1.0).sample(1000, 0)
    X = data[["w", "delta", "z"]]
    pipeline = make_pipeline(CensoredImputer("w", "delta", x_model=law), LinearRegression()).fit(
        X, data["y"]
    )
    fit = censreg.ols(FORMULA, data, "cmi", x_model=law).fit("bootstrap", {"n_resamples": 20})
    assert_allclose([pipeline[-1].intercept_, *pipeline[-1].coef_], fit.params, rtol=1e-7)
    assert_allclose(pickle.loads(pickle.dumps(pipeline)).predict(X[:1]), pipeline.predict(X)[:1])


def test_search_and_cross_validation(data):
    X = data[["w", "delta", "z"]]
    pipeline = make_pipeline(CensoredImputer("w", "delta"), Ridge())
    search = GridSearchCV(pipeline, {"censoredimputer__x_model": ["weibull", "cox"]}, cv=3).fit(
        X, data["y"]
    )
    assert search.best_score_ > cross_val_score(Ridge(), X[["w", "z"]], data["y"], cv=3).mean()
    classifier = CensoredClassifier("cens(w, delta) + .", x_model="weibull")
    labels = np.where(data["y"] > 0.3, "high", "low")
    assert cross_val_score(classifier, X, labels, scoring="roc_auc", cv=3).mean() > 0.6


def test_the_imputer_takes_levels_and_gaps(data):
    site, z = np.where(data["z"] > 0, "north", "south"), data["z"].mask(data.index < 50)
    raw = data[["w", "delta"]].assign(site=site, z=z)
    coded = raw.assign(site=site == "south", z=z.fillna(z.mean()), gap=z.isna())
    imputer = CensoredImputer("w", "delta", x_model="weibull").set_output(transform="pandas")
    expected, found = imputer.fit_transform(coded), imputer.fit_transform(raw)
    assert_allclose(found["w"], expected["w"])
    pd.testing.assert_frame_equal(found[["site", "z"]], raw[["site", "z"]])
    assert np.isfinite(imputer.transform(raw.assign(site="east"))["w"]).all()


@pytest.mark.parametrize("kind", [CensoredImputer, censreg.MultipleImputer])
def test_keep_adds_the_imputed_column(data, kind):
    X = data[["w", "delta", "z"]]
    kept, plain = (
        kind("w", "delta", keep=keep).set_output(transform="pandas").fit_transform(X, data["y"])
        for keep in (True, False)
    )
    assert list(kept) == ["w", "delta", "z", "w_imputed"]
    assert_allclose(kept, X.assign(new=plain["w"]))


def test_polars_in_and_out_inside_a_column_transformer(data):
    X = data[["z", "w", "delta"]]
    steps = ColumnTransformer([("fill", CensoredImputer("w", "delta"), ["w", "delta", "z"])])
    filled = steps.set_output(transform="polars").fit_transform(pl.from_pandas(X))
    assert filled.columns == ["fill__w", "fill__z"]
    assert_allclose(filled["fill__w"], CensoredImputer(1, 2).fit_transform(X.to_numpy())[:, 1])


@pytest.mark.parametrize("law", ["lognormal", "spline"])
def test_several_columns_use_each_others_bounds_not_their_fills(law):
    X = Analytes(2, correlation=0.8).sample(800, 0).drop(columns="y")
    X = X.assign(low0=X["w0"] <= X["lod"], low1=X["w1"] <= X["lod"])
    imputer = CensoredImputer(["w0", "w1"], censored=["low0", "low1"], below="lod", x_model=law)
    filled = imputer.fit_transform(X)
    assert_allclose(imputer.fit_transform(X.assign(w1=X["w1"].mask(X["low1"], -99.0))), filled)
    assert filled[X["low0"] & X["low1"], 0].mean() < 0.85 * filled[X["low0"] & ~X["low1"], 0].mean()
    assert list(imputer.get_feature_names_out()) == ["w0", "w1", "lod", "z"]


def test_the_regressor_predicts_as_the_likelihood_does(data):
    regressor = CensoredRegressor("cens(w, delta) + z", x_model="weibull").fit(data, data["y"])
    fit = censreg.ols(FORMULA, data, "mle", x_model="weibull").fit()
    assert_allclose(regressor.predict(data), fit.predict(), atol=1e-5)
    slopes = pd.Series(regressor.coef_, regressor.feature_names_in_)
    assert_allclose(slopes[slopes != 0][["w", "z"]], fit.params.iloc[1:], atol=1e-5)


@pytest.mark.parametrize("use_outcome", [False, True])
def test_the_weighted_estimator_is_ipw_and_averages_censored_rows(data, use_outcome):
    X, inner = data[["w", "delta", "z"]], make_pipeline(StandardScaler(), LinearRegression())
    weighted = WeightedEstimator(
        inner, "w", "delta", use_outcome=use_outcome, x_model="weibull"
    ).fit(X, data["y"])
    fit = censreg.ols(FORMULA, data, "ipw", c_formula="z + y" if use_outcome else "z").fit()
    filled = pd.DataFrame(
        CensoredImputer("w", "delta", x_model="weibull").fit_transform(X), columns=["w", "z"]
    )
    assert_allclose(weighted.predict(X), fit.predict(filled.assign(delta=1)), atol=0.01)
