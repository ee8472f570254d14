"""Reading `cov_type` and `cov_kwds`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from censreg.design.design import Design
from censreg.errors import (
    DataError,
    OptionError,
    listing,
    require_choice,
    require_count,
    which_rows,
)
from censreg.methods.problem import Problem
from censreg.numerics.sandwich import Sampling
from censreg.reading.table import as_series, tidy
from censreg.results.estimate import Inference

_KEYWORDS = {
    None: ("groups", "strata", "n_resamples"),
    "nonrobust": (),
    "sandwich": (),
    "cluster": ("groups", "strata"),
    "bootstrap": ("groups", "strata", "n_resamples"),
}
#: The sandwiches of White, and of MacKinnon and White.
_WHITE = ("HC0", "HC1", "HC2", "HC3")


def read_covariance(
    problem: Problem, cov_type: str | None, cov_kwds: Mapping[str, Any] | None
) -> tuple[Inference, int | None]:
    """The covariance asked for, and the number of bootstrap samples."""
    require_choice("cov_type", cov_type, (*_KEYWORDS, *_WHITE))
    white = _WHITE.index(cov_type) if cov_type in _WHITE else None
    kind, keywords = cov_type if white is None else "sandwich", dict(cov_kwds or {})
    if unknown := set(keywords) - set(_KEYWORDS[kind]):
        raise OptionError(
            f"cov_kwds holds {listing(sorted(unknown))}, which cov_type={cov_type!r} does not "
            "take. 'cluster' takes groups and strata; 'bootstrap' takes those and n_resamples."
        )
    design = problem.design
    n_resamples = keywords.pop("n_resamples", None)
    if n_resamples is not None:
        require_count("n_resamples", n_resamples, 20, 100_000)
    columns = {key: _labels(problem, value, key) for key, value in keywords.items()}
    clusters = columns.get("groups", design.groups)
    if kind == "cluster" and clusters is None and "strata" not in columns:
        raise OptionError("cov_type='cluster' needs cov_kwds={'groups': ...}, or groups=.")
    dependent = design.groups is not None and not problem.outcome.models_groups
    if kind == "nonrobust" and (design.weighted or dependent):
        raise OptionError(
            "cov_type='nonrobust' takes rows as independent and equally sampled, which "
            "weights= and groups= deny. Leave cov_type out."
        )
    survey = design.weighted or "strata" in columns
    sampling = _sampling(problem, columns, survey)
    if white and sampling.units is not None:
        raise OptionError(
            f"cov_type={cov_type!r} takes rows as independent, and these are grouped. Leave it out."
        )
    if design.groups is not None and sampling.units is not None:
        pairs = np.unique(design.groups * (sampling.units.max() + 1) + sampling.units)
        if len(pairs) > design.groups.max() + 1:
            raise DataError("Each subject in groups= must lie within one cluster and one stratum.")
    modelled = not (design.weighted or dependent or columns)
    return Inference(kind, sampling, survey, modelled, white), n_resamples


def _sampling(problem: Problem, columns: Mapping[str, pd.Series], survey: bool) -> Sampling:
    """A survey keeps its whole design, however few of its rows the fit uses."""
    design, columns, name = problem.design, dict(columns), problem.recipe.options.get("groups")
    if "groups" not in columns:
        own = problem.outcome.linked_rows(design) if design.groups is None else design.groups
        if survey and name is not None and problem.table is not None:
            columns["groups"] = tidy(problem.table.column(name))
        elif own is not None:
            columns["groups"] = pd.Series(own)
    used = None
    if survey and columns and all(len(column) > len(design) for column in columns.values()):
        placed = np.flatnonzero(np.logical_and.reduce([c.notna() for c in columns.values()]))
        columns, used = (
            {k: c.take(placed) for k, c in columns.items()},
            placed.searchsorted(design.kept),
        )
    else:
        columns = {key: _usable(column, design) for key, column in columns.items()}
    coded = {key: pd.factorize(column, sort=True) for key, column in columns.items()}
    (groups, _), (strata, names) = (coded.get(key, (None, ())) for key in ("groups", "strata"))
    return Sampling.of(groups, strata, used, names)


def _usable(column: pd.Series, design: Design) -> pd.Series:
    return column.take(design.kept) if len(column) > len(design) else column


def _labels(problem: Problem, values: Any, key: str) -> pd.Series:
    """The labels of all rows, or of the usable ones if only those were given."""
    design, table = problem.design, problem.table
    if not isinstance(values, str) and np.shape(values) == (len(design),) != (len(table or ()),):
        column = as_series(values.loc[design.labels] if _covers(values, design) else values, key)
    elif table is not None:
        column = table.aligned(values, key)
    else:
        raise OptionError(f"A loaded model has no table to find {key} in. Give its usable rows'.")
    column = tidy(column)
    if (blank := _usable(column, design).isna().to_numpy()).any():
        raise DataError(
            f"cov_kwds[{key!r}] is missing in {which_rows(blank, design.labels)}. "
            "Fill those in, or remove the rows."
        )
    return column


def _covers(values: Any, design: Design) -> bool:
    """Whether a Series is labelled by exactly the usable rows, in any order."""
    labelled = isinstance(values, pd.Series) and values.index.is_unique
    return labelled and design.labels.is_unique and design.labels.isin(values.index).all()
