"""Reading `cov_type` and `cov_kwds`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from censreg.errors import (
    DataError,
    OptionError,
    listing,
    require_choice,
    require_count,
    which_rows,
)
from censreg.numerics.sandwich import Sampling
from censreg.reading.table import as_series, tidy
from censreg.results.estimate import Inference
from censreg.typing import Array

if TYPE_CHECKING:
    from censreg.methods.base import Problem

_KEYWORDS = {
    None: ("groups", "strata", "n_resamples"),
    "nonrobust": (),
    "sandwich": (),
    "cluster": ("groups", "strata"),
    "bootstrap": ("groups", "strata", "n_resamples"),
}


def read_covariance(
    problem: Problem, cov_type: str | None, cov_kwds: Mapping[str, Any] | None
) -> tuple[Inference, int | None]:
    """The covariance asked for, and the number of bootstrap samples."""
    require_choice("cov_type", cov_type, (*_KEYWORDS, "HC0"))
    kind, keywords = "sandwich" if cov_type == "HC0" else cov_type, dict(cov_kwds or {})
    if unknown := set(keywords) - set(_KEYWORDS[kind]):
        raise OptionError(
            f"cov_kwds holds {listing(sorted(unknown))}, which cov_type={cov_type!r} does not "
            "take. 'cluster' takes groups and strata; 'bootstrap' takes those and n_resamples."
        )
    design = problem.design
    n_resamples = keywords.pop("n_resamples", None)
    if n_resamples is not None:
        require_count("n_resamples", n_resamples, 20, 100_000)
    codes = {key: _codes(problem, value, key) for key, value in keywords.items()}
    clusters = codes.get("groups", design.groups)
    if kind == "cluster" and clusters is None and "strata" not in codes:
        raise OptionError("cov_type='cluster' needs cov_kwds={'groups': ...}, or groups=.")
    dependent = design.groups is not None and not problem.outcome.models_groups
    if kind == "nonrobust" and (design.weighted or dependent):
        raise OptionError(
            "cov_type='nonrobust' takes rows as independent and equally sampled, which "
            "weights= and groups= deny. Leave cov_type out."
        )
    if clusters is None:
        clusters = problem.outcome.linked_rows(design)
    sampling = Sampling.of(clusters, codes.get("strata"))
    if design.groups is not None and sampling.units is not None:
        pairs = np.unique(design.groups * (sampling.units.max() + 1) + sampling.units)
        if len(pairs) > design.groups.max() + 1:
            raise DataError("Each subject in groups= must lie within one cluster and one stratum.")
    modelled = not (design.weighted or dependent or codes)
    survey = design.weighted or "strata" in codes
    return Inference(kind, sampling, survey, modelled, cov_type == "HC0"), n_resamples


def _codes(problem: Problem, values: Any, key: str) -> Array:
    """Number the labels of the usable rows, given those of all rows or of the usable ones."""
    design, table = problem.design, problem.table
    if not isinstance(values, str) and np.shape(values) == (len(design),) != (len(table or ()),):
        column = as_series(values.loc[design.labels] if _covers(values, design) else values, key)
    elif table is not None:
        column = table.aligned(values, key).take(design.kept)
    else:
        raise OptionError(f"A loaded model has no table to find {key} in. Give its usable rows'.")
    codes = pd.factorize(tidy(column), sort=True)[0]
    if (codes < 0).any():
        raise DataError(
            f"cov_kwds[{key!r}] is missing in {which_rows(codes < 0, design.labels)}. "
            "Fill those in, or remove the rows."
        )
    return codes


def _covers(values: Any, design: Any) -> bool:
    """Whether a Series is labelled by exactly the usable rows, in any order."""
    labelled = isinstance(values, pd.Series) and values.index.is_unique
    return labelled and design.labels.is_unique and design.labels.isin(values.index).all()
