"""What the options of every method share."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, fields
from functools import cache
from typing import Any, Literal, cast, get_args, get_origin, get_type_hints

from censreg.errors import require_choice


@dataclass(frozen=True, kw_only=True)
class Options:
    """A method's own options. A field typed with `Literal` or `bool` takes only those values."""

    def __post_init__(self) -> None:
        for name, choices in _choices(cast(Hashable, type(self))).items():
            require_choice(name, getattr(self, name), choices)

    @classmethod
    def names(cls) -> list[str]:
        """The keywords that the method takes."""
        return [field.name for field in fields(cls)]


@cache
def _choices(cls: Any) -> dict[str, tuple[object, ...]]:
    hints = {
        name: Literal[True, False] if hint is bool else hint
        for name, hint in get_type_hints(cls).items()
    }
    return {name: get_args(hint) for name, hint in hints.items() if get_origin(hint) is Literal}
