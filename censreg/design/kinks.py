"""Where a term jumps or bends as X changes, so that integrals can be split there."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping
from contextlib import suppress

import numpy as np

from censreg.design.namespace import Namespace
from censreg.design.syntax import Expression, true_name
from censreg.errors import FormulaError
from censreg.typing import Array


def switches(factor: Expression, namespace: Namespace) -> Iterator[str]:
    """Code for each quantity at whose zero the factor switches from one rule to another."""
    for node in ast.walk(ast.parse(factor.code)):
        pairs: list[tuple[ast.expr, ast.expr]] = []
        if isinstance(node, ast.Compare):
            pairs = list(zip([node.left, *node.comparators], node.comparators))
        elif isinstance(node, ast.Call) and node.args:
            name = getattr(node.func, "attr", getattr(node.func, "id", ""))
            if name in ("maximum", "minimum", "fmax", "fmin", "clip"):
                pairs = [(node.args[0], other) for other in node.args[1:]]
            elif name in ("abs", "absolute", "sign", "heaviside"):
                pairs = [(node.args[0], ast.Constant(0))]
            elif name in ("cut", "digitize"):
                pairs = [(node.args[0], ast.Constant(edge)) for edge in _edges(node, namespace)]
        for left, right in pairs:
            code = f"({ast.unparse(left)}) - ({ast.unparse(right)})"
            if Expression(code, code).true_values == [0]:
                yield code


def _edges(call: ast.Call, namespace: Namespace) -> list[float]:
    """The finite edges given to ``pandas.cut`` or ``numpy.digitize``."""
    for bins in [*call.args[1:2], *(k.value for k in call.keywords if k.arg == "bins")]:
        with suppress(FormulaError):
            found = namespace.evaluate(ast.unparse(bins), {}, "bins")
            edges = np.ravel([found.left, found.right] if hasattr(found, "left") else found)
            return np.unique(edges[np.isfinite(edges)]).tolist()
    return []


def root(code: str, namespace: Namespace, columns: Mapping[str, Array], near: Array) -> Array:
    """Each row's zero of a quantity that is linear in X or in log X; NaN for any other."""

    def at(x: Array) -> Array:
        return namespace.evaluate(code, {**columns, true_name(0): x}, code)

    found = np.full(len(near), np.nan)
    with np.errstate(all="ignore"), suppress(FormulaError):
        first = at(near)
        steps = first / (first - at(2 * near))
        for guess in (near * (1 + steps), near * 2**steps):
            found = np.where(np.abs(at(guess)) <= 1e-9 * np.abs(first), guess, found)
    return found
