"""The default's precision and speed: ``python -m benchmarks.default [precision] [speed]``.

Precision is its standard error over the complete-case one. Speed is its time, from the frame to
the standard errors, over that of statsmodels' formula fit of the same rows uncensored.
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from threadpoolctl import threadpool_limits

import censreg
from benchmarks.designs import MARGINS, analytes, bracketed, cohort, followed
from benchmarks.timing import RESULTS, seconds

SLOPES = np.array([0.3, 0, 0.15, 0, 0.3, 0, -0.2, 0.3])
TRAJECTORY = "cognition ~ I(age - cens({}, entry=age0)) + educ + cag"


def precision(replicates=500):
    """Each study's spread and standard error over the complete-case ones, and its coverage."""
    studies = {
        f"8 analytes, {name} margin": (partial(_analytes, margin=name), SLOPES) for name in MARGINS
    }
    studies["cohort with repeated visits"] = (_cohort, np.array([-0.8]))
    for label, (model, truth) in studies.items():
        found, own = np.zeros((2, 3, replicates, len(truth))), slice(1, 1 + len(truth))
        for number in range(replicates):
            fit_by = model(np.random.default_rng([1, number]))
            for table, method in zip(found, ("auto", "complete_case")):
                fit = fit_by(method=method).fit()
                lower, upper = fit.conf_int().to_numpy()[own].T
                covers = (lower <= truth) & (truth <= upper)
                table[:, number] = fit.params.iloc[own], fit.bse.iloc[own], covers
        spreads, errors = found[:, 0].std(axis=1).mean(axis=1), found[:, 1].mean(axis=2)
        yield {
            "study": label,
            "median SE ratio": np.median(errors[0] / errors[1]),
            "mean SE ratio": errors[0].mean() / errors[1].mean(),
            "SD ratio": spreads[0] / spreads[1],
            "coverage": found[0, 2].mean(),
            "replicates": replicates,
        }


def _analytes(rng, margin):
    data, formula = analytes(rng, SLOPES, margin)
    return partial(censreg.ols, formula, data)


def _cohort(rng):
    return partial(censreg.mixedlm, TRAJECTORY.format("onset, dx"), cohort(rng), groups="id")


def _patterns(rng, n, binary):
    """Each pattern's data, its formula, and the formula with nothing censored."""
    z, u = rng.normal(size=(2, n))
    x, v = rng.gamma(2, np.exp(0.2 * z)), rng.lognormal(0.3 * z + 0.3 * u, 0.7)
    eta = 0.4 * x + 0.3 * z - 1
    y = (rng.logistic(eta) > 0) * 1 if binary else rng.normal(eta)
    rest, edges = {"x": x, "v": v, "y": y, "z": z}, [0, 0.7, 1.4, 2.4, 4, np.inf]
    limits = rng.uniform(0.5, 2, 8)[rng.integers(8, size=n)]
    visits = np.cumsum(rng.uniform(0.3, 1.2, (n, 5)), axis=1)
    lo = np.where(visits < x[:, None], visits, 0).max(axis=1)
    hi = np.where(visits >= x[:, None], visits, np.inf).min(axis=1)
    second = bracketed(v, edges).add_suffix("2")
    between, plain = "cens(lower=lo, upper=hi)", "y ~ x + z"
    yield "random", followed(x, rng.exponential(3, n), **rest), "y ~ cens(w, d) + z", plain
    days = followed(np.ceil(x * 30), np.ceil(rng.exponential(90, n)), **rest)
    yield "random, with ties", days, "y ~ cens(w, d) + z", plain
    yield "one limit", followed(x, 2.0, **rest), "y ~ cens(w, d) + z", plain
    batches = pd.DataFrame({"w": np.maximum(x, limits), "lod": limits, **rest})
    yield "batch limits", batches, "y ~ cens(w, below=lod) + z", plain
    yield "brackets", bracketed(x, edges, **rest), f"y ~ {between} + z", plain
    yield "visits", pd.DataFrame({"lo": lo, "hi": hi, **rest}), f"y ~ {between} + z", plain
    both = f"y ~ {between} + cens(lower=lo2, upper=hi2) + z"
    yield "two bracketed", bracketed(x, edges, **rest).join(second), both, "y ~ x + v + z"
    for count in (3, 10):
        data, formula = analytes(rng, np.full(count, 0.2), n=n, binary=binary)
        logs = " + ".join(f"np.log(x{j})" for j in range(count))
        yield f"{count} analytes", data, formula, f"y ~ {logs} + z"


def speed(sizes=(1000, 100_000)):
    """The time of each pattern, for a normal and a binary outcome."""
    rng = np.random.default_rng()
    for n in sizes:
        for outcome, quiet in (("ols", {}), ("logit", {"disp": 0})):
            for label, data, formula, plain in _patterns(rng, n, outcome == "logit"):
                ours = seconds(_standard_errors, getattr(censreg, outcome), formula, data, {})
                theirs = seconds(_standard_errors, getattr(smf, outcome), plain, data, quiet)
                cell = {"task": label, "outcome": outcome, "rows": n}
                yield cell | {"seconds": ours, "times statsmodels": ours / theirs}


def _standard_errors(model, formula, data, options):
    return model(formula, data).fit(**options).bse


def main():
    parts = {"precision": precision, "speed": speed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="precision or speed; by default, both")
    with threadpool_limits(1):
        for name in parser.parse_args().parts or parts:
            table = pd.DataFrame(parts[name]())
            table.to_csv(RESULTS / f"default_{name}.csv", index=False, float_format="%.4g")
            print(table.round(3).to_string(index=False))


if __name__ == "__main__":
    main()
