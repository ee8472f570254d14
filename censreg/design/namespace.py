"""What the names in a formula stand for."""

from __future__ import annotations

import builtins
import importlib
import inspect
from collections import ChainMap
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
import patsy.builtins

from censreg.errors import FormulaError, callers_frame
from censreg.reading.table import Table

_PATSY = {name: getattr(patsy.builtins, name) for name in patsy.builtins.__all__}


def caller_scope() -> Mapping[str, Any]:
    """The variables of whatever called into the package."""
    frame = callers_frame()[0]
    return ChainMap(dict(frame.f_locals), frame.f_globals)


class Namespace(dict[str, Any]):
    """The few outside objects that a formula uses; modules are pickled by name."""

    def __reduce__(self) -> tuple[Any, ...]:
        modules = {k: v.__name__ for k, v in self.items() if isinstance(v, ModuleType)}
        return _restore, (modules, {k: v for k, v in self.items() if k not in modules})

    def evaluate(self, code: str, columns: Mapping[str, Any], label: str) -> Any:
        """Evaluate a piece of the formula, which is the caller's own code."""
        try:
            with np.errstate(all="ignore"):
                return eval(code, {**_PATSY, **self, **columns})
        except Exception as error:
            raise FormulaError(f"Cannot evaluate {label}: {error}") from error


@dataclass(frozen=True)
class OnCopies:
    """A function of the caller's, which may work in place, and so is given copies."""

    function: Callable[..., Any]

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.function(
            *map(_copied, arguments), **{k: _copied(v) for k, v in keywords.items()}
        )


def _copied(value: Any) -> Any:
    return value.copy() if isinstance(value, np.ndarray | pd.Series) else value


def _restore(modules: dict[str, str], others: dict[str, Any]) -> Namespace:
    return Namespace(others | {key: importlib.import_module(name) for key, name in modules.items()})


class Resolver:
    """Looks each name up in the data, then in the caller's scope, and remembers what it found.

    Columns get aliases, so that one named ``C`` or ``I`` hides no function.
    """

    def __init__(
        self, table: Table, scope: Mapping[str, Any], parameters: Mapping[str, float]
    ) -> None:
        for name in set(parameters) & set(table.names):
            raise FormulaError(f"{name!r} is both a parameter and a column. Rename the parameter.")
        layers: list[Any] = [{**table.records, **parameters}, scope, {"np": np, "pd": pd}]
        self.table, self.scope = table, ChainMap(*layers)
        self.namespace = Namespace()
        #: From each alias to its column's name.
        self.columns: dict[str, Any] = {}
        #: Arrays of the caller's that act as columns.
        self.outside: dict[Any, pd.Series] = {}

    def alias(self, name: Any) -> str:
        """The alias of a column."""
        known = {column: alias for alias, column in self.columns.items()}
        alias = known.get(name, f"_column_{len(known)}")
        self.columns[alias] = name
        return alias

    def variable(self, name: str, quoted: bool = False) -> str:
        """The code that stands for a name used as a value."""
        if name in self.table:
            return self.alias(name)
        if name in self.scope:
            value = self.scope[name]
            if isinstance(value, np.ndarray | pd.Series) and value.shape == (len(self.table),):
                self.outside[name] = self.table.aligned(value, name)
                return self.alias(name)
            self.namespace[name] = value
        elif quoted or not (name in _PATSY or hasattr(builtins, name)):
            raise FormulaError(self.table.absence(name))
        return name

    def column_of_frame(self, code: str, names: Collection[str]) -> str | None:
        """The alias of code such as ``df.age``, if it reads a column of a table in scope."""
        if any(name in self.table or name not in self.scope for name in names):
            return None
        used = {name: self.scope[name] for name in names}
        if not any(hasattr(value, "columns") or np.ndim(value) == 2 for value in used.values()):
            return None
        value = Namespace(used).evaluate(code, {}, code)
        if np.ndim(value) != 1 or len(value) != len(self.table):
            return None
        self.outside[code] = self.table.aligned(value, code)
        return self.alias(code)

    def record(self, name: str) -> tuple[str, str] | None:
        """The aliases of the time and the event, if a name is a scikit-survival outcome."""
        value = None if name in self.table else self.scope.get(name)
        if not (isinstance(value, np.ndarray) and len(value.dtype.names or ()) == 2):
            return None
        event, time = (f"{name}[{field!r}]" for field in value.dtype.names or ())
        for label, field in zip((event, time), value.dtype.names or ()):
            self.outside[label] = self.table.aligned(value[field], label)
        return self.alias(time), self.alias(event)

    def function(self, name: str) -> None:
        """Capture a name that the formula calls."""
        if callable(self.scope.get(name)):
            function = self.scope[name]
            guarded = inspect.isfunction(function) and not hasattr(
                function, "__patsy_stateful_transform__"
            )
            self.namespace[name] = OnCopies(function) if guarded else function
        elif name not in _PATSY and not hasattr(builtins, name):
            raise FormulaError(f"The formula calls {name}(), which is not defined. Import it.")
