"""The root of an estimating equation that is the gradient of nothing."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from censreg.typing import Array

#: In standard errors: the longest step taken, and one too short to matter.
_LONGEST, _SHORTEST = 2.0, 1e-4
#: From a consistent start, a root that exists is found in about five steps.
_MOST_STEPS = 40


def broyden(
    equation: Callable[[Array], Array], start: Array, value: Array, jacobian: Array, se: Array
) -> Array | None:
    """Broyden's method, given the `value` and a rough `jacobian` at the start; None if it fails."""
    params, jacobian = start, jacobian * se
    for _ in range(_MOST_STEPS):
        step = np.linalg.solve(jacobian, -value)
        length = np.abs(step).max()
        step /= max(1, length / _LONGEST)
        params = params + step * se
        if length < _SHORTEST:
            return params
        value, before = equation(params), value
        jacobian += np.outer(value - before - jacobian @ step, step / (step @ step))
    return None
