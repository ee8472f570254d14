"""First and second derivatives of a log density, element by element."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from censreg.typing import Value


@dataclass
class Derivatives:
    """Derivatives in a density's arguments.

    `second` is keyed by (i, j) with i <= j, and leaves out entries that are zero. Each
    (c, v) in `outer` adds c v v' to it, which spares listing every pair of many arguments.
    """

    #: A list or, for many arguments, one array.
    first: Any
    second: dict[tuple[int, int], Value]
    outer: list[tuple[Value, Any]] = field(default_factory=list)


class Density(Protocol):
    """A log density whose first parameter is a linear index; outcomes and laws are both this."""

    def log_density(self, value: Value, parameters: Sequence[Value]) -> Value: ...

    def derivatives(self, value: Value, parameters: Sequence[Value]) -> Derivatives: ...


def central_differences(
    function: Callable[..., Value], arguments: Sequence[Value], step: float = 2e-4
) -> Derivatives:
    """Differentiate an element-wise function whose arguments have no units."""
    steps = [step * np.maximum(1, np.abs(argument) / 10) for argument in arguments]

    def moved(sign: int, *which: int) -> Value:
        return function(
            *(a + sign * steps[i] if i in which else a for i, a in enumerate(arguments))
        )

    centre = function(*arguments)
    result = Derivatives([], {})
    bends = []
    for j, h in enumerate(steps):
        up, down = moved(1, j), moved(-1, j)
        bends.append(up + down - 2 * centre)
        result.first.append((up - down) / (2 * h))
        result.second[j, j] = bends[j] / h**2
        for i in range(j):
            both = moved(1, i, j) + moved(-1, i, j) - 2 * centre
            result.second[i, j] = (both - bends[i] - bends[j]) / (2 * steps[i] * h)
    return result
