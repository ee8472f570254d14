"""The time of each method with default options, on random studies.

python -m benchmarks.random_studies.speed --count 300 --seed 1

A study counts if it has enough rows and statsmodels has its model. The yardstick is that model's
formula fit to the same rows with nothing censored.
"""

import argparse
import warnings
from contextlib import suppress
from functools import partial

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from threadpoolctl import threadpool_limits

import censreg
from benchmarks.timing import RESULTS, seconds
from censreg.methods import METHODS

from .study import draw

MODELS = {"ols": {}, "logit": {"disp": 0}, "probit": {"disp": 0}, "poisson": {"disp": 0}}
#: Sampling takes thousands of passes over the rows, so only one study in so many is sampled.
ONE_IN, MOST_BAYES_ROWS = 5, 2000


def ordinary(study):
    formula, data = study.formula, study.data.copy()
    for number, (call, values) in enumerate(study.true_x.items()):
        formula, data[f"true{number}"] = formula.replace(call, f"true{number}"), values.to_numpy()
    model = getattr(smf, study.function)
    return lambda: model(formula, data).fit(**MODELS[study.function]).bse


def _fit(study, method):
    return study.model(method=method).fit().bse


def ratios(seed, count):
    for index in range(count):
        study = draw(seed, index)
        if not study.enough or study.function not in MODELS:
            continue
        try:
            yardstick = seconds(ordinary(study))
        except np.linalg.LinAlgError:
            continue
        sampled = index % ONE_IN == 0 and len(study.data) <= MOST_BAYES_ROWS
        for method in (name for name in METHODS if sampled or name != "bayes"):
            # A method refuses a study for which it is not valid.
            with suppress(censreg.CensregError):
                spent = seconds(partial(_fit, study, method), budget=0.0)
                yield {"index": index, "method": method, "ratio": spent / yardstick}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        found = pd.DataFrame(ratios(arguments.seed, arguments.count))
    ratio = found.groupby("method", sort=False)["ratio"]
    table = ratio.agg(
        studies="size", median="median", **{"90%": lambda r: r.quantile(0.9)}, worst="max"
    )
    table.to_csv(RESULTS / "random_studies_speed.csv", float_format="%.3g")
    print(table.assign(worst_study=found["index"][ratio.idxmax()].to_numpy()).round().to_string())


if __name__ == "__main__":
    main()
