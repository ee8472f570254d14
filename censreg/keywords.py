"""The keywords that the model functions share, each described once."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from textwrap import indent
from typing import TypeVar

F = TypeVar("F", bound=Callable[..., object])

_PER_ROW = "column name or array"
_LEADING = {
    "formula": (
        "str",
        "A patsy formula in which `cens` stands for a censored covariate's true value.\n"
        "It is evaluated as Python code, as in statsmodels.",
    ),
    "data": (
        "data frame, or dict of arrays",
        "Any that narwhals reads: pandas, polars, Arrow, or a lazy one. It is never changed.",
    ),
    "method": (
        "str",
        "How to deal with the censoring. The default rests on the model as written,\n"
        "and never on the unseen tail of X.",
    ),
}
SHARED = {
    "weights": (_PER_ROW, "Sampling weights."),
    "groups": (_PER_ROW, "The subject or cluster of each row."),
    "offset": (_PER_ROW, "A term whose coefficient is one."),
    "exposure": (f"{_PER_ROW}, or float", "Time at risk; its logarithm is an offset."),
    "entry": (_PER_ROW, "A row is in the data only if its outcome exceeded this."),
    "strata": (_PER_ROW, "Each stratum has a baseline hazard of its own."),
    "missing": ('{"drop", "raise"}', "What to do with a row that has a missing value."),
    "subset": (
        "array of bool, column name or Index",
        "The rows to use. In a survey they are a domain, and the whole design still counts.",
    ),
    "random_state": ("int or NumPy generator", "The seed of anything random."),
    "n_jobs": ("int", "Workers for anything repeated. Results never depend on it."),
    "progress": ("bool", "Whether to show progress; by default, for long work on a screen."),
    "eval_env": (
        "mapping",
        "Where to find the formula's other names; by default, the caller's variables.",
    ),
}
_LAST = """**options
    The method's own options, such as `x_model`. One that does not apply is an error.
    For those of a method, see the `Options` of its model: ``help(model.Options)``.

Returns
-------
Model
    Call its `fit` method.
"""
_HEADING = "Parameters\n----------\n"


def documented(function: F) -> F:
    """Complete a model function's docstring with the shared keywords that it takes."""
    opening, mark, rest = (inspect.getdoc(function) or "").partition("\nReferences\n")
    summary, _, own = opening.partition(f"\n{_HEADING}")
    taken = inspect.signature(function).parameters
    leading, shared = (
        "".join(
            f"{key} : {kind}\n{indent(text, '    ')}\n"
            for key, (kind, text) in entries.items()
            if key in taken
        )
        for entries in (_LEADING, SHARED)
    )
    function.__doc__ = f"{summary}\n{_HEADING}{leading}{own}{shared}{_LAST}{mark}{rest}"
    return function
