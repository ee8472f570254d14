"""Progress bars: by default only for long runs, in a terminal or a notebook."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tqdm import tqdm

#: Seconds before a bar that nobody asked for appears.
_DELAY = 2.0
_COUNTER: ContextVar[tqdm | None] = ContextVar("counter", default=None)


def bar(wanted: bool | None, label: str, total: int | None = None) -> tqdm:
    """A bar over `total` steps, or else a counter."""
    from tqdm import tqdm

    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    shown, delay = watched if wanted is None else wanted, 0 if wanted else _DELAY
    layout = None if total else "{desc}: {n} steps [{elapsed}]"
    return tqdm(
        total=total, desc=label, disable=not shown, delay=delay, leave=False, bar_format=layout
    )


@contextmanager
def counting(wanted: bool | None, label: str) -> Iterator[None]:
    """Show each `step` of a search whose length is not known. The outermost count stands."""
    if _COUNTER.get() is not None:
        yield
        return
    with bar(wanted, label) as counter:
        token = _COUNTER.set(counter)
        try:
            yield
        finally:
            _COUNTER.reset(token)


def step() -> None:
    """Count one chunk of work, if anything is counting."""
    if (counter := _COUNTER.get()) is not None:
        counter.update()
