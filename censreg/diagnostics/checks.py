"""Every check that applies to a fit, in one call."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pandas as pd

from censreg.diagnostics import draws, law, outcome
from censreg.diagnostics.base import Check, Report, axes_for
from censreg.errors import FormulaError, NotApplicableError
from censreg.results.results import Results

_CHECKS: dict[str, Callable[[Results], Check]] = {
    "censoring": law.check_censoring,
    "law": law.check_law,
    "weights": law.check_weights,
    "residuals": outcome.check_residuals,
    "curve": outcome.check_curve,
    "imputations": draws.check_imputations,
    "survival": draws.check_survival_imputations,
    "traces": draws.check_traces,
}


@dataclass(repr=False)
class Checks(Report):
    """The checks by name, as in ``checks["law"].plot()``."""

    checks: dict[str, Check]

    def __getitem__(self, name: str) -> Check:
        return self.checks[name]

    def plot(self, axes: Any = None) -> Any:
        """Draw each check on one of `axes`, and return them."""
        if axes is None:
            rows = (len(self.checks) + 1) // 2
            figure = axes_for(None, (11, 3.6 * rows)).figure
            figure.clear()
            axes = [figure.add_subplot(rows, 2, place + 1) for place in range(len(self.checks))]
        return [found.plot(ax) for found, ax in zip(self.checks.values(), axes)]


def check(fit: Results) -> Checks:
    """Run the checks that apply to a fit. Each has a table and a plot.

    Parameters
    ----------
    fit : Results
        A fit by any method.

    Returns
    -------
    Checks
        Which checks raised a flag. Index it by a check's name for that check's report.

    Examples
    --------
    >>> import censreg
    >>> data = censreg.simulate.Study(share=0.3).sample(500, random_state=0)
    >>> checks = censreg.check(censreg.ols("y ~ cens(w, delta) + z", data).fit())
    >>> bool(checks["residuals"].flagged)
    False
    """
    found = {}
    for name, function in _CHECKS.items():
        # A term such as bs() has no value where a check would put censored rows.
        with suppress(NotApplicableError, FormulaError):
            found[name] = function(fit)
    table = pd.DataFrame({"flagged": [each.flagged for each in found.values()]}, list(found))
    return Checks(
        "Checks", table, [f"{name}: {each.notes[0]}" for name, each in found.items()], found
    )
