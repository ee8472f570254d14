"""Simulation-based calibration of the sampler: ``python -m benchmarks.calibration``.

With parameters drawn from the prior, each one's rank among its posterior draws is uniform.
"""

import numpy as np
import pandas as pd
from scipy import stats

import censreg
from benchmarks.timing import RESULTS

PRIORS = {
    "Intercept": stats.norm(0, 1),
    "cens(w, delta)": stats.norm(0.5, 0.5),
    "z": stats.norm(0, 1),
    "log sigma": stats.norm(0, 0.3),
    "x_model: Intercept": stats.norm(0, 0.3),
    "x_model: z": stats.norm(0, 0.3),
    "x_model: -log shape": stats.norm(-0.4, 0.2),
}


def ranks(seed, n=100):
    rng = np.random.default_rng(seed)
    truth = {name: prior.rvs(random_state=rng) for name, prior in PRIORS.items()}
    intercept, slope, other, log_sigma, log_scale, shift, log_spread = truth.values()
    z, end = rng.normal(size=n), rng.exponential(1.5, n)
    x = np.exp(log_scale + shift * z) * rng.weibull(np.exp(-log_spread), n)
    y = rng.normal(intercept + slope * x + other * z, np.exp(log_sigma))
    data = {"y": y, "w": np.minimum(x, end), "delta": x <= end, "z": z}
    options = {"x_model": "weibull", "priors": PRIORS, "n_chains": 2, "n_draws": 250}
    fit = censreg.ols("y ~ cens(w, delta) + z", data, "bayes", random_state=rng, **options).fit()
    return {name: (fit.posterior[name] < value).mean() for name, value in truth.items()}


def main():
    table = pd.DataFrame(map(ranks, range(150)))
    pvalues = table.apply(lambda column: stats.kstest(column, "uniform").pvalue)
    pvalues = pvalues.rename("p for uniform ranks").rename_axis("parameter")
    pvalues.to_csv(RESULTS / "calibration.csv", float_format="%.3f")
    print(pvalues)


if __name__ == "__main__":
    main()
