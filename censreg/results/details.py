"""Attributes of results that only some methods or outcomes give."""

from __future__ import annotations

from typing import Any, Generic, Self, TypeVar, overload

T = TypeVar("T")


class Detail(Generic[T]):
    """Reads one of a fit's `details`, and says so if this fit has none by that name."""

    def __init__(self, meaning: str) -> None:
        self.__doc__ = meaning

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    @overload
    def __get__(self, results: None, owner: type) -> Self: ...

    @overload
    def __get__(self, results: object, owner: type) -> T: ...

    def __get__(self, results: Any, owner: type) -> Any:
        if results is None:
            return self
        if self.name not in results.details:
            raise AttributeError(f"This {results.method} fit has no {self.name}. {self.__doc__}")
        return results.details[self.name]
