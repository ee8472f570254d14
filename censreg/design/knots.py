"""Splines of a censored covariate: the values that their knots are set on, and the knots."""

from __future__ import annotations

import ast
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from censreg.design.namespace import Namespace
from censreg.design.syntax import Expression, true_name
from censreg.typing import Array

#: Fewer values than this cannot place knots, and the recorded ones serve instead.
_FEWEST = 10


def spline_calls(factor: Expression) -> list[ast.Call]:
    """The calls of patsy's splines in a factor that holds X."""
    nodes = ast.walk(ast.parse(factor.code)) if factor.true_values else ()
    return [
        node
        for node in nodes
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("cr", "cc", "bs")
    ]


def knot_sample(
    factor: Expression, columns: Mapping[str, Any], values: Sequence[Array], namespace: Namespace
) -> dict[str, Array] | None:
    """A factor's inputs with each covariate at `values`, in the rows where those are not NaN."""
    own = {true_name(j): values[j] for j in factor.true_values}
    rows = np.flatnonzero(~np.isnan(list(own.values())).any(axis=0))
    if len(np.unique(next(iter(own.values()))[rows])) < _FEWEST:
        return None
    recorded = {alias: np.asarray(columns[alias]) for alias in (*factor.columns, *own)}
    sample = {alias: column[rows] for alias, column in (recorded | own).items()}
    for call in spline_calls(factor):
        if getattr(call.func, "id", "") == "bs" and call.args:
            # This basis ends at its outer knots, which must still span the recorded values.
            inner = namespace.evaluate(ast.unparse(call.args[0]), recorded, factor.label)
            ends = [np.argmin(inner), np.argmax(inner)]
            sample = {a: np.append(column, recorded[a][ends]) for a, column in sample.items()}
    return sample


def knots_in(state: Mapping[str, Any]) -> list[Array]:
    """The knots of each spline in a frozen patsy factor, which has no public name for them."""
    splines = [each for each in state["transforms"].values() if hasattr(each, "_all_knots")]
    return [np.unique(spline._all_knots) for spline in splines]
