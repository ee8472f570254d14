"""How a flexible law goes on past the last bound in its data.

A distance e past that horizon counts as ``g(decay * e)``, in standard deviations. The slope of g
passes from one value close by to another far out, and the log of their ratio is the `bend`. It
leaves a typical distance as it is, so the decay alone sets the tail's length, and the bend its
shape: the two are then nearly independent, which a search and a normal approximation both need.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from censreg.numerics.derivatives import Derivatives
from censreg.typing import Array, Value

#: The distance over which the one slope gives way to the other, and the typical distance.
_REACH, _TYPICAL = 1.5, 0.8
#: The share of the typical distance that the far slope multiplies.
_FAR = _TYPICAL / (_TYPICAL + _REACH)


def _slopes(bend: float) -> tuple[float, float, float]:
    """The near slope, the far one, and the far one's share in a typical distance."""
    share = 1 / (1 + np.exp(-bend) * (1 - _FAR) / _FAR)
    return (1 - share) / (1 - _FAR), share / _FAR, share


@dataclass(frozen=True)
class Horizon:
    """With a log decay and a bend of zero, nothing changes."""

    last: float
    #: 1 if the tail lies above `last`, and -1 if below.
    sign: int
    spread: float
    log_decay: float
    bend: float

    @classmethod
    def expecting(
        cls, last: float, sign: int, spread: float, slope: float, trend: float
    ) -> Horizon:
        """The horizon whose slope starts at `slope`, and rises in logs by `trend` for each SD."""
        bend = trend * _REACH
        return cls(last, sign, spread, np.log(slope / _slopes(bend)[0]), bend)

    def changed(self, log_decay: float, bend: float) -> Horizon:
        """The horizon with these added to its own."""
        return replace(self, log_decay=self.log_decay + log_decay, bend=self.bend + bend)

    def reached_by(self, t: Value) -> bool:
        """Whether any value lies past the horizon."""
        return bool(np.max(t) > self.last if self.sign > 0 else np.min(t) < self.last)

    def _excess(self, t: Value) -> Array:
        return np.maximum((t - self.last) * (self.sign / self.spread), 0)

    def moved(self, t: Value) -> tuple[Array, Array]:
        """Where t is moved to, and the derivative of that in t."""
        (near, far, _), excess, c = _slopes(self.bend), self._excess(t), np.exp(self.log_decay)
        s = _REACH / (c * excess + _REACH)
        shift = excess * (c * far - 1 + c * (near - far) * s) * (self.sign * self.spread)
        return t + shift, np.where(excess > 0, c * far + c * (near - far) * s * s, 1)

    def restored(self, t: Value) -> Array:
        """The inverse of `moved`, which is the root of a quadratic."""
        (near, far, _), g = _slopes(self.bend), self._excess(t)
        half = (g - near * _REACH) / 2
        root = np.sqrt(half * half + far * _REACH * g)
        w = np.where(half > 0, (half + root) / far, _REACH * g / (root + np.abs(half)))
        return t + (w * np.exp(-self.log_decay) - g) * (self.sign * self.spread)

    def derivatives(self, t: Array) -> tuple[Derivatives, Derivatives]:
        """In the log decay and the bend: those of `moved`, in SDs, and of the log of its rate."""
        near, far, share = _slopes(self.bend)
        w = self._excess(t) * np.exp(self.log_decay)
        s = _REACH / (w + _REACH)
        square = s * s
        # The slope of g; then w times its second derivative, over near less far.
        slope, curve = far + (near - far) * square, -2 * square * (1 - s)
        # How the far slope, and near less far, change with the bend.
        of_far = share * (1 - share) / _FAR
        of_gap, turn = -of_far / (1 - _FAR), 1 - 2 * share
        of_slope, along = of_far + of_gap * square, self.sign * w
        first = [along * slope, along * (of_far + of_gap * s)]
        second = {(0, 0): first[0] + along * (near - far) * curve, (0, 1): along * of_slope}
        moved = Derivatives(first, second | {(1, 1): turn * first[1]})
        curve /= slope
        a, b = (near - far) * curve, of_slope / slope * (w > 0)
        second = {(0, 0): a * (3 * s - 2 - a), (0, 1): of_gap * curve - a * b}
        return moved, Derivatives([a + (w > 0), b], second | {(1, 1): b * (turn - b)})
