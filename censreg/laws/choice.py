"""From a law's name to a law that has taken its settings from the data."""

from __future__ import annotations

from typing import Any

from censreg.design.design import Covariates, Design
from censreg.laws.base import Law
from censreg.laws.fitted import require_information
from censreg.laws.registry import density_law
from censreg.reading.censored import Censored
from censreg.typing import Array

#: The spline's form is chosen on at most so many rows; fewer if it is only a working law.
_MOST_ROWS, _MOST_WORKING_ROWS = 5_000, 2_000


def design_law(law: Any, design: Design, working: bool = False) -> Law:
    """The law of a design's one censored covariate; a `working` law need not be right."""
    (x,), (positive,) = design.x, design.needs_positive()
    # A working law is averaged over its whole range, which must not leave that of the data.
    positive = positive or (working and x.could_be_positive and not x.left.any())
    most_rows = _MOST_WORKING_ROWS if working else _MOST_ROWS
    return choose_law(law, x, design.covariates["x"], design.law_weights, positive, most_rows)


def choose_law(
    law: Any,
    x: Censored,
    covariates: Covariates,
    weights: Array,
    positive: bool = False,
    most_rows: int = _MOST_ROWS,
) -> Law:
    """Resolve a name or a law object; `positive` says that X is known to be so."""
    law = density_law(law)
    require_information(x)
    return law.chosen(x, covariates, weights, positive, most_rows)
