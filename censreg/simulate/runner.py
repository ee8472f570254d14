"""Repeat a design many times, and measure bias, spread, coverage and power."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import pandas as pd

from censreg.errors import CensregError, FormulaError, OptionError, require_count
from censreg.numerics.resampling import Runner
from censreg.typing import Array, RandomState

if TYPE_CHECKING:
    from censreg.methods.base import Model


class Simulated(Protocol):
    """What `run` needs of a design; write your own to plan a study."""

    @property
    def truth(self) -> Mapping[str, float]: ...

    def sample(self, n: int, random_state: RandomState) -> pd.DataFrame: ...

    def model(self, data: pd.DataFrame, **options: Any) -> Model: ...


def run(
    designs: Simulated | Mapping[Any, Simulated],
    methods: Sequence[str] | Mapping[str, Mapping[str, Any]] = ("auto",),
    n: int = 1000,
    replicates: int = 1000,
    alpha: float = 0.05,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> pd.DataFrame:
    """Fit every method to the same simulated samples, and summarise the fits.

    Parameters
    ----------
    designs : design, or dict of them
        Each has ``sample(n, random_state)``, ``model(data, **options)`` and `truth`,
        the true value of each coefficient to report, as `Study` does.
    methods : list of names, or dict from a label to the model's options
        The options may include `cov_type` and `cov_kwds`, which go to `fit`.
    n, replicates : int
        Rows in a sample, and samples for each design.
    alpha : float
        One minus the level of the intervals, and the size of the test of zero.
    random_state, n_jobs, progress
        The work goes through joblib, and results do not depend on its backend.

    Returns
    -------
    DataFrame
        One row per design, method and coefficient: `bias`, `sd`, `mean_se`, `coverage`
        and `power`, each with a Monte Carlo error (`_mcse`), and the count of `failed` fits.

    Examples
    --------
    >>> from censreg.simulate import Study
    >>> table = run(Study(), ["naive", "complete_case"], n=200, replicates=20, random_state=0)
    >>> table.shape[0], int(table["failed"].sum())
    (6, 0)
    """
    require_count("replicates", replicates, 2, 1_000_000)
    named = designs if isinstance(designs, Mapping) else {type(designs).__name__: designs}
    if not isinstance(methods, Mapping):
        methods = {name: {"method": name} for name in methods}
    seeds = Runner(random_state).seeds().generate_state(len(named))
    records = []
    for (label, design), seed in zip(named.items(), seeds):
        # A first draw here lets the design calibrate itself once, not once per worker.
        design.sample(n, 0)
        task = partial(_one_sample, design, methods, n, alpha)
        fits = Runner(int(seed), n_jobs, progress).attempt(task, replicates, str(label))
        if errors := [fit for fit in fits if isinstance(fit, CensregError)]:
            raise errors[0]
        for method, by_term in zip(methods, np.moveaxis(np.array(fits), 0, -1)):
            for (term, truth), values in zip(design.truth.items(), by_term):
                key = {"design": label, "method": method, "term": term, "truth": truth}
                records.append(key | _summarise(truth, *values))
    return pd.DataFrame(records)


def _one_sample(
    design: Simulated,
    methods: Mapping[str, Mapping[str, Any]],
    n: int,
    alpha: float,
    rng: np.random.Generator,
) -> Array:
    data, terms = design.sample(n, rng), list(design.truth)
    seed = int(rng.integers(2**31))
    found = np.full((len(methods), len(terms), 4), np.nan)
    for row, options in zip(found, methods.values()):
        own = {"random_state": seed, "progress": False, **options}
        covariance = {key: own.pop(key) for key in ("cov_type", "cov_kwds") if key in own}
        try:
            fit = design.model(data, **own).fit(**covariance)
        except (OptionError, FormulaError):
            raise
        except CensregError:
            continue
        table = pd.concat([fit.params, fit.bse, fit.conf_int(alpha)], axis=1)
        row[:] = table.reindex(terms).to_numpy()
    return found


def _summarise(truth: float, estimate: Array, se: Array, low: Array, high: Array) -> dict[str, Any]:
    fitted = ~np.isnan(estimate)
    count = int(fitted.sum())
    summary: dict[str, Any] = {"fits": count, "failed": len(estimate) - count}
    if count < 2:
        return summary
    samples = {
        "bias": estimate - truth,
        "mean_se": se,
        "coverage": (low <= truth) & (truth <= high),
        "power": (low > 0) | (high < 0),
    }
    for name, values in samples.items():
        summary[name] = values[fitted].mean()
        summary[f"{name}_mcse"] = values[fitted].std(ddof=1) / np.sqrt(count)
    sd = estimate[fitted].std(ddof=1)
    return summary | {"sd": sd, "sd_mcse": sd / np.sqrt(2 * (count - 1))}
