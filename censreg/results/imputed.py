"""Results that hold draws of the censored values."""

from __future__ import annotations

import pandas as pd

from censreg.errors import OptionError
from censreg.reading.table import completed_frame
from censreg.results.results import Results
from censreg.typing import Array


class ImputedResults(Results):
    """Results that also hold the draws.

    Attributes
    ----------
    imputations : ndarray of shape (n_imputations, censored covariates, rows)
    frac_miss_info, mcse : Series
        The fraction of missing information, and the Monte Carlo error, of each coefficient.
    """

    imputations: Array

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
