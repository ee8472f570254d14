"""Held-out error of ways to treat a censored feature: ``python -m benchmarks.pipeline``."""

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from benchmarks.timing import RESULTS
from censreg import CensoredImputer
from censreg.simulate import Study

LEARNERS = {
    "linear model": LinearRegression(),
    "boosted trees": HistGradientBoostingRegressor(random_state=0),
}


def error(steps, learner, X, y):
    pipeline = make_pipeline(*steps, learner)
    return -cross_val_score(pipeline, X, y, scoring="neg_mean_squared_error").mean()


def main():
    data = Study("lognormal", slope=1.5).sample(20_000, 0)
    blanked, raw = (
        data.assign(w=data["w"].where(data["delta"] == 1, np.nan)),
        data[["w", "delta", "z"]],
    )
    ways = {
        "the true value": ([], data[["x", "z"]]),
        "CensoredImputer": ([CensoredImputer("w", "delta")], raw),
        "CensoredImputer, keep=True": ([CensoredImputer("w", "delta", keep=True)], raw),
        "the value and the flag": ([], raw),
        "the bound as the value": ([], data[["w", "z"]]),
        "IterativeImputer": ([IterativeImputer()], blanked[["w", "z"]]),
    }
    errors = {
        kind: {name: error(steps, learner, X, data["y"]) for name, (steps, X) in ways.items()}
        for kind, learner in LEARNERS.items()
    }
    table = pd.DataFrame(errors).rename_axis("feature")
    table.to_csv(RESULTS / "pipeline.csv", float_format="%.4g")
    print(table)


if __name__ == "__main__":
    main()
