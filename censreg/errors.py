"""The package's exceptions, and the phrases that their messages share."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from types import FrameType
from typing import Any

import numpy as np
import pandas as pd

from censreg.typing import Value


class CensregError(ValueError):
    """Base of every error that censreg raises on purpose.

    `instead` names methods that might serve. A model checks them against its data, and advises
    only those that pass.
    """

    def __init__(self, cause: str, remedy: str = "", instead: Sequence[str] = ()) -> None:
        super().__init__(cause)
        self.cause, self.remedy, self.instead = cause, remedy, tuple(instead)

    def __str__(self) -> str:
        methods = " or ".join(map(repr, self.instead))
        lead = "Or use" if self.remedy else "Use"
        return " ".join(
            filter(None, [self.cause, self.remedy, methods and f"{lead} method={methods}."])
        )


class DataError(CensregError):
    """The data cannot be read, or cannot support the model."""


class MissingValueError(DataError):
    """A value is missing where the caller asked for none to be dropped."""


class FormulaError(CensregError):
    """The formula cannot be understood or evaluated."""


class OptionError(CensregError):
    """An option is unknown, has a bad value, or does not apply to the method."""


class NotApplicableError(CensregError):
    """The method is not valid for this outcome or this pattern of censoring."""


class ConvergenceError(CensregError):
    """No estimate was found."""


class CensregWarning(UserWarning):
    """The fit ran, but something about it deserves a look."""


# Python's warning filters are shared by all threads, so they are left alone.
_SILENT = ContextVar("silent", default=False)


@contextmanager
def without_warnings() -> Iterator[None]:
    """Hold back the package's warnings, in this thread only."""
    token = _SILENT.set(True)
    try:
        yield
    finally:
        _SILENT.reset(token)


def warn(message: str) -> None:
    """Issue a warning that points at the caller's line, however deep it arises."""
    if _SILENT.get():
        return
    warnings.warn(message, CensregWarning, stacklevel=callers_frame()[1])


def callers_frame() -> tuple[FrameType, int]:
    """The nearest frame outside the package, and its level as `warnings` counts from the asker."""
    package, frame, level = str(Path(__file__).parent) + os.sep, sys._getframe(1), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    return frame, level


def listing(items: Iterable[Any], most: int = 5) -> str:
    """Quote the first few items."""
    shown = [repr(item.item() if isinstance(item, np.generic) else item) for item in items]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")


def which_rows(mask: Value, labels: pd.Index | None = None) -> str:
    """Count the rows under `mask` and name the first few by their index labels."""
    positions = np.flatnonzero(mask)
    first = positions[:6] if labels is None else labels[positions[:6]]
    word = "row" if len(positions) == 1 else "rows"
    return f"{len(positions)} of {len(mask)} rows ({word} {listing(first)})"


def require_choice(option: str, value: Any, choices: Collection[Any]) -> None:
    """Refuse a value that is not among an option's choices."""
    if not any(type(value) is type(choice) and value == choice for choice in choices):
        raise OptionError(f"{option}={value!r} is not one of {listing(choices, most=30)}.")


def require_count(option: str, value: Any, least: int, most: int) -> None:
    """Refuse a value that is not a whole number within the limits."""
    whole = isinstance(value, int | np.integer) and not isinstance(value, bool)
    if not whole or not least <= value <= most:
        raise OptionError(
            f"{option} must be a whole number from {least:,} to {most:,}, not {value!r}."
        )
