"""From a law's name to a law that has taken its settings from the data."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np

from censreg.censored import Censored
from censreg.errors import ConvergenceError, require_choice
from censreg.formula.design import Covariates, Design
from censreg.laws import NAMED, Law, LogNormal, Normal, Spline
from censreg.likelihood.fitted_law import fit_law, require_information
from censreg.typing import Array

_KNOTS = (4, 6, 9, 13, 18)
_VALUES_PER_KNOT = 12
#: The spline's form is chosen on at most so many rows; fewer if it is only a working law.
_MOST_ROWS, _MOST_WORKING_ROWS = 20_000, 2_000


def named_law(law: Any) -> Law:
    """The law with this name; a law object stands for itself."""
    if isinstance(law, Law):
        return law
    require_choice("x_model", law, NAMED)
    return NAMED[law]()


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
    law = named_law(law)
    require_information(x)
    if not isinstance(law, Spline):
        return law.adapted(x, covariates, weights)
    if law.placed:
        return law
    whole = x
    if len(x) > most_rows:
        # Evenly spaced in sorted order, so that the order of the rows plays no part.
        order = np.lexsort((covariates.matrix.sum(axis=1), x.exact, x.recorded))
        rows = order[np.linspace(0, len(x) - 1, most_rows).astype(int)]
        x, covariates, weights = x.take(rows), covariates.take(rows), weights[rows]
    return _choose_spline(law, x, covariates, weights, positive).with_tails(whole)


def _choose_spline(
    wanted: Spline, x: Censored, covariates: Covariates, weights: Array, positive: bool
) -> Spline:
    @cache
    def normal(log: bool) -> tuple[float, Array]:
        law = LogNormal() if log else Normal()
        try:
            found = fit_law(law, x, covariates, weights, tolerance=1e-3)
        except ConvergenceError:
            return -np.inf, law.start(law.typical(x), covariates.matrix, weights)
        return found.llf or 0.0, found.vector

    if wanted.log is not None or positive or not x.could_be_positive:
        scales = [positive if wanted.log is None else wanted.log]
    elif x.left.any():
        # Only a row with no lower bound leaves it open whether X can be negative.
        scales = [normal(True)[0] >= normal(False)[0]]
    else:
        scales = [True, False]

    @cache
    def candidate(knots: int, log: bool, shift: str) -> tuple[float, Spline]:
        law = wanted.with_form(knots, log, shift)
        law = law.place(x, covariates.matrix, weights, normal(log)[1])
        try:
            found = fit_law(law, x, covariates, weights, tolerance=0.05)
        except ConvergenceError:
            return np.inf, law
        return found.effective_size - (found.llf or 0.0), law.starting_at(found.vector)

    def best(options: Iterable[tuple[int, bool, str]]) -> tuple[int, bool, str]:
        return min(options, key=lambda option: candidate(*option)[0])

    informative = weights @ ~(x.left | x.right)
    sizes = [k for k in _KNOTS if k == _KNOTS[0] or k * _VALUES_PER_KNOT <= informative]
    sizes = sizes if wanted.knots is None else [wanted.knots]
    shifted = covariates.matrix.shape[1] > 1
    free = shifted and wanted.shift is None
    shifts = ["location", "score"] if free else [wanted.shift or "score"]
    # The spline absorbs the scale of X, except where covariates move its location.
    forms = [(scales[0], shift) for shift in shifts]
    forms += [(log, shifts[0]) for log in scales[1:] if shifted and shifts[0] != "score"]
    knots, log, shift = best((sizes[:2][-1], *form) for form in forms)
    for size in sizes:
        knots = best([(knots, log, shift), (size, log, shift)])[0]
        if knots < size >= _KNOTS[2]:
            break
    if free:
        shift = best([(knots, log, shift), (knots, log, "both")])[2]
    return candidate(knots, log, shift)[1]
