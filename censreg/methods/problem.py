"""What every method is given."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from censreg.design.design import Design
from censreg.design.recipe import Recipe
from censreg.numerics.resampling import Runner
from censreg.outcomes.base import Outcome
from censreg.reading.table import Table


@dataclass(eq=False)
class Problem:
    """A model as the caller stated it, whatever method then fits it."""

    recipe: Recipe
    design: Design
    outcome: Outcome
    runner: Runner = field(default_factory=Runner)
    #: The caller's data, so that `fit` can name a column. Pickles leave it out.
    table: Table | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"table": None}
