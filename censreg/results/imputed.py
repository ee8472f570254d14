"""Results that hold draws of the censored values."""

from __future__ import annotations

import pandas as pd

from censreg.errors import OptionError
from censreg.reading.table import completed_frame
from censreg.results.details import Detail
from censreg.results.results import Results
from censreg.typing import Array


class ImputedResults(Results):
    """Results that also hold the draws."""

    imputations = Detail[Array]("The draws, shaped (sets, censored covariates, rows).")
    frac_miss_info = Detail[pd.Series](
        "Each coefficient's fraction of missing information in ``mi``."
    )
    mcse = Detail[pd.Series]("Each coefficient's Monte Carlo error in ``mi``.")
    trace = Detail[Array]("The mean draw at each sweep, when ``mi`` draws across visits.")

    def completed_data(self) -> list[pd.DataFrame]:
        """The usable rows of the data, once for each set of draws.

        Draws replace the value (or `lower`) column. If that was an expression, they go in
        a new column named as the ``cens()`` call is.
        """
        table, recipe = self.model.problem.table, self.model.recipe
        if table is None:
            raise OptionError("A loaded fit no longer has the caller's table. Use its imputations.")
        frame = pd.DataFrame({name: table.column(name) for name in table.names})
        frame = frame.take(self.model.design.kept).set_axis(self.model.design.labels)
        targets = [recipe.column_of(number) for number in range(len(recipe.calls))]
        return [completed_frame(frame, targets, values) for values in self.imputations]
