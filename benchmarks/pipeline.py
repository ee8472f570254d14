"""Held-out error of ways to treat a censored feature: ``python -m benchmarks.pipeline``."""

import numpy as np
import pandas as pd
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from benchmarks.timing import RESULTS
from censreg import CensoredImputer
from censreg.simulate import Study


def main():
    data = Study("lognormal", slope=1.5).sample(20_000, 0)
    blanked = data.assign(w=data["w"].where(data["delta"] == 1, np.nan))
    ways = {
        "the true value": ([], data[["x", "z"]]),
        "CensoredImputer": ([CensoredImputer("w", "delta")], data[["w", "delta", "z"]]),
        "the bound as the value": ([], data[["w", "z"]]),
        "IterativeImputer": ([IterativeImputer()], blanked[["w", "z"]]),
    }
    errors = {
        name: -cross_val_score(
            make_pipeline(*steps, LinearRegression()),
            X,
            data["y"],
            scoring="neg_mean_squared_error",
        ).mean()
        for name, (steps, X) in ways.items()
    }
    table = pd.Series(errors, name="held-out mean squared error").rename_axis("feature")
    table.to_csv(RESULTS / "pipeline.csv", float_format="%.4g")
    print(table)


if __name__ == "__main__":
    main()
