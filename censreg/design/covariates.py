"""Which columns the laws of X and of its censoring depend on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from censreg.design.design import Covariates
from censreg.design.layout import one_row_each
from censreg.design.syntax import Expression, Term, holds_x
from censreg.design.terms import Terms
from censreg.numerics.scaling import Scaling, independent_columns, require_full_rank
from censreg.typing import Array


def default_terms(terms: Sequence[Term], names: Mapping[str, Any]) -> list[Term]:
    """The terms that hold no X, plus the variables that appear only beside it."""
    chosen = [term for term in terms if term and not holds_x(term)]
    seen = {alias for term in chosen for factor in term for alias in factor.columns}
    for factor in (factor for term in terms if holds_x(term) for factor in term):
        if not factor.true_values:
            beside = [factor]
        else:
            beside = [Expression(alias, str(names[alias])) for alias in factor.columns]
        for candidate in beside:
            if not seen.issuperset(candidate.columns):
                chosen.append((candidate,))
                seen.update(candidate.columns)
    return [(), *chosen]


def constant_within(values: Array, groups: Array) -> Any:
    """Whether each column takes one value in every group."""
    return (values == values[one_row_each(groups)]).all(axis=0)


@dataclass(frozen=True, eq=False)
class CovariateRecipe:
    """Some columns of some frozen terms."""

    terms: Terms
    columns: Array
    scaling: Scaling
    holds_outcome: bool = False
    #: The names of the implied columns that follow those of the terms.
    implied: tuple[str, ...] = ()

    @classmethod
    def freeze(
        cls,
        terms: Terms,
        raw: Array,
        option: str | None,
        subjects: Array | None,
        weights: Array | None,
    ) -> CovariateRecipe:
        """Keep the columns that hold no X.

        Columns that the user listed in `option` must all be usable. A default list
        sheds those that are redundant, or that vary within `subjects`.
        """
        columns = np.flatnonzero(
            [not any(piece.factor.true_values for piece in pieces) for pieces in terms.pieces]
        )
        if option is None and subjects is not None:
            columns = columns[constant_within(raw[:, columns], subjects)]
        found = Covariates.of(raw[:, columns[1:]], [terms.names[j] for j in columns[1:]], weights)
        if option is not None:
            require_full_rank(found.matrix, found.scaling.names, f"In {option}", "Remove it.")
        keep = np.flatnonzero(independent_columns(found.matrix))
        return cls(terms, columns[keep], found.scaling.select(keep))

    def reading(self, outcome: Sequence[Expression]) -> CovariateRecipe:
        """Note whether these terms read a column of the outcome."""
        used = {alias for factor in self.terms.factors for alias in factor.columns}
        return replace(self, holds_outcome=any(used & set(e.columns) for e in outcome))

    def implying(
        self,
        raw: Array,
        implied: Mapping[str, Array],
        subjects: Array | None,
        weights: Array | None,
    ) -> CovariateRecipe:
        """Add those implied columns that tell something more, and do not vary within `subjects`."""
        names = [k for k, v in implied.items() if subjects is None or constant_within(v, subjects)]
        if not names:
            return self
        added = Covariates.of(np.column_stack([implied[name] for name in names]), names, weights)
        whole = self.apply(raw, {}).joined(added)
        keep = np.flatnonzero(independent_columns(whole.matrix))
        scaling = whole.scaling.select(keep)
        return replace(self, scaling=scaling, implied=scaling.names[len(self.columns) :])

    def apply(self, raw: Array, implied: Mapping[str, Array]) -> Covariates:
        """The covariates, from the raw design of `terms` and the implied columns."""
        columns = np.vstack([raw.T[self.columns], *(implied[name] for name in self.implied)]).T
        return Covariates(self.scaling.apply(columns), self.scaling, self.holds_outcome)
