"""The time of each law of X, the default above all: ``python -m benchmarks.laws [--rows N ...]``.

Each task runs on one thread, on fresh samples of several designs with half their rows censored.
It is set against statsmodels' formula fit of the same rows uncensored.
"""

import argparse
import warnings
from functools import partial

import pandas as pd
import statsmodels.formula.api as smf
from threadpoolctl import threadpool_limits

import censreg
from benchmarks.timing import RESULTS, seconds
from censreg.laws.registry import DENSITIES
from censreg.simulate import Study

DESIGNS = [
    ("lognormal", "exponential"),
    ("gamma", "limit"),
    ("weibull", "follow_up"),
    ("heavy_tailed", "limit"),
    ("two_humped", "exponential"),
]
#: Sampling takes thousands of passes over the rows, and the other laws are timed only this far.
FEW_ROWS = 1000


def tasks(study, data):
    """Named calls, with default options but for any law that the name gives."""
    X, y, few = data[["w", "delta", "z"]], data["y"], len(data) <= FEW_ROWS
    for method in ["mle", "cmi", "mi", *["bayes"] * few]:
        yield method, partial(_fit, study, data, method=method)
    yield "CensoredImputer", partial(censreg.CensoredImputer("w", "delta").fit_transform, X)
    yield "CensoredRegressor", partial(censreg.CensoredRegressor("cens(w, delta) + z").fit, X, y)
    for law in [name for name in DENSITIES if name != "spline"] if few else ["weibull"]:
        stratified = {"x_formula": "1"} if law in ("km", "npmle") else {}
        yield f"mle, {law}", partial(_fit, study, data, method="mle", x_model=law, **stratified)


def _fit(study, data, **options):
    return study.model(data, **options).fit().bse


def _ordinary(data):
    return smf.ols("y ~ x + z", data).fit().bse


def ratios(sizes):
    for n in sizes:
        for design in DESIGNS:
            study = Study(*design, share=0.5, slope=0.8, sigma=0.7)
            data = study.sample(n)
            yardstick = seconds(_ordinary, data)
            for name, task in tasks(study, data):
                yield {"call": f"{name}, {n:,} rows", "ratio": seconds(task) / yardstick}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[FEW_ROWS, 100_000])
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        found = pd.DataFrame(ratios(parser.parse_args().rows))
    table = found.groupby("call", sort=False)["ratio"].agg(best="min", median="median", worst="max")
    table.to_csv(RESULTS / "laws.csv", float_format="%.3g")
    print(table.round().to_string())


if __name__ == "__main__":
    main()
