"""The joint likelihood of the outcome and one censored covariate."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from censreg.formula.design import Design
from censreg.laws import Law
from censreg.likelihood.closed_form import has_closed_form, normal_pieces
from censreg.likelihood.law_terms import LawTerms
from censreg.numerics.louis import Block, Likelihood, Piece
from censreg.outcomes.base import Outcome
from censreg.typing import Array


class Joint(Likelihood):
    """f(y | x, z) f(x | z) over each row's bounds; the outcome's parameters come first.

    When a subject's rows share one X, each row contributes the density of its outcome
    given the bounds, and the subject contributes the bounds once. Multiplying the
    outcomes inside one integral would be biased whenever they are correlated.
    """

    def __init__(self, outcome: Outcome, design: Design, law: Law) -> None:
        z, weights = design.covariates["x"].matrix, design.weights
        self.n_outcome = outcome.size(design)
        self.terms = terms = LawTerms(law, design.x[0], z, self.n_outcome)
        self.factor = outcome.factor(design, varying=True)
        self.censored = np.flatnonzero(~design.complete)
        self.closed_form = has_closed_form(outcome, design, terms)
        blocks = [
            terms.exact_block(weights, [outcome.factor(design, varying=False)]),
            Block([self.factor, terms.factor], self._pieces, weights),
            *terms.entry_blocks(design.law_weights),
        ]
        if design.per_subject:
            blocks += terms.marginal_blocks(design.law_weights - weights)
        size = self.n_outcome + law.size(z)
        super().__init__(blocks, size, len(design), terms.jacobian(design.law_weights))

    def _pieces(self, params: Array) -> Iterator[Piece]:
        if self.closed_form:
            return normal_pieces(self.terms, self.factor, params, self.censored)
        return self.terms.pieces(params, self.censored, [self.factor])
