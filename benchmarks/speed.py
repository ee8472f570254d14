"""Time every method, outcome and estimator: ``python -m benchmarks.speed [--rows N ...]``.

Each task has its default options. It is timed on one thread beside statsmodels' formula fit of the
same rows with nothing censored, and run once more to record peak memory.
Tables go to ``benchmarks/results``.
"""

import argparse
import tracemalloc
import warnings
from functools import partial

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from threadpoolctl import threadpool_limits

import censreg
from benchmarks.timing import RESULTS, seconds
from censreg.methods import METHODS
from censreg.simulate import Analytes, OtherOutcome, Study, Trajectory

FAMILIES = ("ols", "logit", "probit", "poisson", "negativebinomial")
OTHERS = ("nls", "tobit", "aft", "phreg", "mixedlm")
#: Sampling takes thousands of passes over the rows, so larger sizes would take hours.
MOST_BAYES_ROWS = 1000


def fit(model, method):
    return model(method=method).fit()


def tasks(outcome, n, columns):
    """Named calls on one fresh sample, the first being the yardstick."""
    study = Study("lognormal", share=0.5, outcome=outcome if outcome in FAMILIES else "ols")
    if outcome in OTHERS:
        design = OtherOutcome(outcome, study)
        data = design.sample(n // 4 if outcome == "mixedlm" else n)
        model, plain = partial(design.model, data), study.sample(n)
        yield "statsmodels", lambda: smf.ols("y ~ x + z", plain).fit().bse
    else:
        extra = {f"u{j}": np.random.default_rng().normal(size=n) for j in range(columns - 3)}
        data, rest = study.sample(n).assign(**extra), " + ".join(["z", *extra])
        model = partial(getattr(censreg, outcome), f"y ~ cens(w, delta) + {rest}", data)
        quiet = {} if outcome == "ols" else {"disp": 0}
        yield "statsmodels", lambda: getattr(smf, outcome)(f"y ~ x + {rest}", data).fit(**quiet).bse
    for method in METHODS:
        if method != "bayes" or n <= MOST_BAYES_ROWS:
            yield method, partial(fit, model, method)
    if outcome == "ols":
        yield from interfaces(model, data, rest)


def interfaces(model, data, rest):
    results, X, y = fit(model, "mle"), data.drop(columns=["y", "x"]), data["y"]
    yield "summary", lambda: str(results.summary())
    yield "predict", lambda: results.predict(data)
    columns, formula = ("w", "delta"), f"cens(w, delta) + {rest}"
    estimators = {
        "CensoredImputer": (censreg.CensoredImputer(*columns), y),
        "CensoredImputer cox": (censreg.CensoredImputer(*columns, x_model="cox"), y),
        "CensoringWeighter": (censreg.CensoringWeighter(*columns), y),
        "CensoredRegressor": (censreg.CensoredRegressor(formula), y),
        "CensoredClassifier": (censreg.CensoredClassifier(formula), y > 0),
        "WeightedEstimator": (censreg.WeightedEstimator(Ridge(), *columns), y),
        "SimpleImputer": (SimpleImputer(), y),
    }
    for name, (estimator, target) in estimators.items():
        yield f"{name}.fit", partial(estimator.fit, X, target)
        use = getattr(estimator, "predict", None) or estimator.transform
        yield f"{name}.{use.__name__}", partial(use, X)
        yield f"{name}.{use.__name__}, one row", partial(use, X[:1])


def measure(task):
    try:
        spent = seconds(task)
    except censreg.CensregError as error:
        return {"refused": type(error).__name__}
    tracemalloc.start()
    task()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return {"seconds": spent, "peak MB": peak / 1e6}


def grid(options):
    for outcome in options.outcomes:
        for n in options.rows:
            for columns in options.columns if outcome in FAMILIES else [3]:
                cell = {"outcome": outcome, "rows": n, "columns": columns}
                for name, task in tasks(outcome, n, columns):
                    if options.tasks and name.split(".")[0] not in ["statsmodels", *options.tasks]:
                        continue
                    row = cell | {"task": name} | measure(task)
                    if name == "statsmodels":
                        yardstick = row["seconds"]
                    yield row | {"times statsmodels": row.get("seconds", np.nan) / yardstick}


def studies():
    """Three whole studies, each beside statsmodels' own model for it."""
    analytes, survival, cohort = Analytes(8), OtherOutcome("phreg"), Trajectory()
    few, many, visits = analytes.sample(2000), survival.sample(100_000), cohort.sample(5000)
    logs = " + ".join(f"np.log(w{j})" for j in range(8))
    curve = cohort.term.replace("cens(onset, diagnosed, entry=entry_age)", "true_onset")
    pairs = {
        "8 analytes": (
            lambda: analytes.model(few, method="mle", x_model="lognormal").fit(),
            lambda: smf.ols(f"y ~ {logs} + z", few).fit(),
        ),
        "phreg": (
            lambda: survival.model(many, method="mle", x_model="weibull").fit(),
            lambda: smf.phreg("time ~ x + z", many, status="status").fit(),
        ),
        "trajectory": (
            lambda: cohort.model(visits, method="mle", x_model="weibull").fit(),
            lambda: smf.mixedlm(f"score ~ {curve} + cag", visits, groups="subject").fit(reml=False),
        ),
    }
    for name, pair in pairs.items():
        ours, theirs = map(seconds, pair)
        yield {"study": name, "seconds": ours, "times statsmodels": ours / theirs}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[300, 10_000, 1_000_000])
    parser.add_argument("--columns", type=int, nargs="+", default=[3, 50])
    parser.add_argument("--outcomes", nargs="*", default=FAMILIES + OTHERS)
    parser.add_argument("--tasks", nargs="+", help="methods or estimators; by default, all")
    parser.add_argument("--name", default="speed", help="the table's name")
    parser.add_argument("--studies", action="store_true", help="time the whole studies instead")
    options, rows = parser.parse_args(), []
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        for row in studies() if options.studies else grid(options):
            print(*row.values(), flush=True)
            rows.append(row)
            table = pd.DataFrame(rows)
            table.to_csv(RESULTS / f"{options.name}.csv", index=False, float_format="%.4g")


if __name__ == "__main__":
    main()
