"""An outcome's parameters, in named blocks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.linalg import block_diag

from censreg.numerics.scaling import Scaling, Units
from censreg.typing import Array


@dataclass(frozen=True, eq=False)
class ParameterBlock:
    """Parameters of one kind."""

    name: str
    #: Their names, and the linear map from the scale of the search to the data's units.
    units: Units
    #: Whether results list them with standard errors; otherwise they are shapes.
    reported: bool = False
    #: "log" parameters are searched as logarithms, and "positive" ones as they are.
    transform: Literal["none", "log", "positive"] = "none"

    @classmethod
    def plain(
        cls,
        name: str,
        names: Sequence[str],
        transform: Literal["none", "log", "positive"] = "none",
        reported: bool = False,
    ) -> ParameterBlock:
        """A block whose parameters have no units."""
        units = Scaling(tuple(names), np.zeros(len(names)), np.ones(len(names)), None)
        return cls(name, units, reported, transform)

    @property
    def names(self) -> list[str]:
        """The parameters' names on the scale on which they are searched."""
        return [f"log {name}" if self.transform == "log" else name for name in self.units.names]


@dataclass(frozen=True, eq=False)
class _Joined:
    names: tuple[str, ...]
    to_user: Array
    intercept: int | None


class Layout:
    """Blocks in order, the reported ones first."""

    def __init__(self, *blocks: ParameterBlock) -> None:
        self.blocks = blocks
        self.names = [name for block in blocks for name in block.names]
        self.size = len(self.names)
        self.n_coefficients = sum(len(block.names) for block in blocks if block.reported)

    def positions(self, name: str) -> Array:
        """Where a block's parameters lie."""
        owners = [block.name for block in self.blocks for _ in block.names]
        return np.flatnonzero(np.array(owners) == name)

    @property
    def positive(self) -> Array:
        """The parameters that must stay above zero, though they are searched as they are."""
        return np.array(
            [block.transform == "positive" for block in self.blocks for _ in block.names]
        )

    @cached_property
    def to_user(self) -> Array:
        """The matrix that puts every parameter in the data's units, transforms aside."""
        return block_diag(*(block.units.to_user for block in self.blocks))

    @property
    def units(self) -> Units:
        """Those of the reported parameters."""
        first, p = self.blocks[0].units, self.n_coefficients
        if p == len(first.names):
            return first
        return _Joined(tuple(self.names[:p]), self.to_user[:p, :p], first.intercept)
