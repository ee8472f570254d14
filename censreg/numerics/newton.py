"""Newton's method for a maximum, with a stopping rule that does not depend on units."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import numpy as np

from censreg.errors import ConvergenceError, OptionError
from censreg.typing import Array

#: How far one step may move a parameter that has a prior; these are logs or standardised.
_LONGEST_HELD_STEP = 1.0
#: A step this short, in standard errors, changes the information only on the way to infinity.
_RUNAWAY_STEP = 1e-5
#: The share of a step below which a search may have stalled.
_STALLED = 0.02


class Surface(Protocol):
    """An objective and its first two derivatives at one point."""

    value: float
    gradient: Array
    hessian: Array


S = TypeVar("S", bound=Surface)


@dataclass
class Maximum(Generic[S]):
    """Where the search ended; `surface` is the last one evaluated, a negligible step away."""

    params: Array
    value: float
    surface: S
    iterations: int


@dataclass(frozen=True, eq=False)
class Search:
    """What the caller asked of a search; `start` is in the data's units."""

    start: Array | None = None
    most_steps: int = 100

    def first(self, to_user: Array, sizes: Collection[int]) -> Array:
        """As many of the first parameters as the caller gave, standardised."""
        if self.start is None:
            return np.empty(0)
        if self.start.shape not in [(size,) for size in sizes] or not np.isfinite(self.start).all():
            raise OptionError(
                f"start_params must hold {' or '.join(map(str, sizes))} finite numbers."
            )
        return np.linalg.solve(to_user[: len(self.start), : len(self.start)], self.start)


class NoMaximumError(ConvergenceError):
    """The search failed at `reached`; `culprit` is the parameter that moved most, if one did."""

    def __init__(
        self, reason: str, culprit: int | None = None, reached: Array | None = None
    ) -> None:
        super().__init__(reason)
        self.culprit, self.reached = culprit, reached


def maximize(
    evaluate: Callable[[Array], S],
    start: Array,
    tolerance: float = 1e-6,
    max_iterations: int = 100,
    penalty: Array | None = None,
    by_step: bool = False,
) -> Maximum[S]:
    """Climb from `start` until one more step would change nothing that is reported.

    A small gradient is not enough: it also vanishes when a coefficient runs off to
    infinity. So the search stops when the step is a small part of a standard error
    *and* would change the information by less than the share `tolerance`, judged by
    how much the previous step changed it. `penalty` is the precision of any prior that
    the objective includes. `by_step`, or a `tolerance` of one or more, asks only for a step of
    that many standard errors, which is enough for a start or to choose among models.
    """
    params = np.asarray(start, dtype=float)
    here = _try(evaluate, params)
    if here is None:
        raise NoMaximumError("the likelihood is zero at the starting values")
    reach, travelled = 2.0, np.zeros_like(params)
    # The Hessian before the last step, and that step's length.
    previous: tuple[Array, float] | None = None
    for iteration in range(1, max_iterations + 1):
        root, concave = _inverse_root(here.hessian)
        whitened = root.T @ here.gradient
        step, length = root @ whitened, float(np.sqrt(whitened @ whitened))
        if concave and length < tolerance and (by_step or tolerance >= 1):
            return Maximum(params + step, here.value + length**2 / 2, here, iteration)
        if concave and length < 0.3:
            if previous is None:
                drift = 0.0 if length < 1e-7 else np.inf
            else:
                change = np.abs(root.T @ (here.hessian - previous[0]) @ root).max(initial=0)
                drift = change * length / previous[1]
                # Far enough towards infinity the gradient rounds to zero, and with it the drift.
                if previous[1] < _RUNAWAY_STEP and change > 0.3:
                    break
                # Steps this small that no longer shrink are following the integrals' noise.
                if length < 2e-3 and length > previous[1] / 3 and change < 1e-2:
                    drift = 0.0
            if drift < tolerance and drift * length < max(1e-4, tolerance / 3):
                return Maximum(params + step, here.value + length**2 / 2, here, iteration)
            if length < 1e-7 and drift > 0.1:
                break
        if penalty is not None:
            step, length = _restrained(step, length, here, penalty)
        # Far from a maximum the quadratic picture is poor, so limit the promised gain.
        fraction = (
            1.0
            if concave
            else min(1.0, reach * np.sqrt(abs(here.value) + 1) / 10 / max(length, 1e-100))
        )
        # Adaptive integrals carry a little noise, which must not stall the last steps.
        slack = max(1e-7, min(tolerance, 0.1) / 1000) * (abs(here.value) + 10)
        loss, accepted = np.inf, False
        for _ in range(30):
            there = _try(evaluate, params + fraction * step)
            if accepted := there is not None and there.value >= here.value - slack:
                break
            before, loss = loss, np.inf if there is None else here.value - there.value
            # A loss that does not shrink with so short a step is the integrals' noise.
            if fraction < _STALLED and 0.9 * before < loss < 1.1 * before:
                break
            fraction *= max(0.1, fraction * length**2 / (2 * (fraction * length**2 + loss)))
            reach = 1.0
        if there is None or not accepted:
            break
        previous = (here.hessian, max(fraction * length, 1e-300))
        params, here, reach = params + fraction * step, there, 2 * reach
        travelled = 0.8 * travelled + fraction * step
    else:
        if max_iterations < Search.most_steps:
            raise NoMaximumError(
                f"the search had not ended after {max_iterations} steps", None, params
            )
    culprit = int(np.argmax(np.abs(travelled))) if travelled.any() else None
    raise NoMaximumError("the likelihood has no single highest point", culprit, params)


def _restrained(step: Array, length: float, here: Surface, penalty: Array) -> tuple[Array, float]:
    """Shorten a step in just those directions that only a prior holds (Levenberg's damping).

    The data say little along them, so a full step can leap to where the integrals overflow.
    """
    held = np.diag(penalty) > 1e-3
    for damping in 3.0 ** np.arange(12):
        if np.abs(step[held]).max(initial=0) <= _LONGEST_HELD_STEP:
            break
        root = _inverse_root(here.hessian - damping * penalty)[0]
        whitened = root.T @ here.gradient
        step, length = root @ whitened, float(np.sqrt(whitened @ whitened))
    return step, length


def _try(evaluate: Callable[[Array], S], params: Array) -> S | None:
    """Evaluate a trial point, which may be far enough out to overflow."""
    try:
        with np.errstate(all="ignore"):
            surface = evaluate(params)
    except ConvergenceError:
        return None
    return surface if np.isfinite(surface.value) and np.isfinite(surface.hessian).all() else None


def _inverse_root(hessian: Array) -> tuple[Array, bool]:
    """R with R R' the inverse information, curvature of the wrong sign being reflected."""
    scale = np.sqrt(np.abs(np.diag(hessian)))
    scale[scale == 0] = 1.0
    values, vectors = np.linalg.eigh(-hessian / scale / scale[:, None])
    concave = bool(values.min(initial=1) > 1e-13)
    values = values if concave else np.maximum(np.abs(values), 1e-6)
    return vectors / np.sqrt(values) / scale[:, None], concave


def inverse_information(hessian: Array) -> Array:
    """The inverse of minus a Hessian, accurate whatever the units of the parameters."""
    root, concave = _inverse_root(np.nan_to_num(hessian, nan=0, posinf=0, neginf=0))
    if not concave:
        raise ConvergenceError(
            "The information matrix is singular, so the data do not determine every parameter. "
            "Remove a term, or use a simpler model."
        )
    return root @ root.T
