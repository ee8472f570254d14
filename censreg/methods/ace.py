"""ACE (Grosser, Lotspeich and Garcia, 2023): imputation, corrected for its own error.

An imputation's error is one number per subject, so it acts as one more random effect.
Projecting out every random effect removes the imputed value altogether.
"""

from __future__ import annotations

import numpy as np

from censreg.design.design import Design
from censreg.design.varying import is_linear
from censreg.errors import NotApplicableError, listing
from censreg.methods.base import Model
from censreg.numerics.groups import cross_products, less_group_fits
from censreg.outcomes.capabilities import Need, SubjectEffects
from censreg.results.estimate import Estimate, Inference
from censreg.typing import Array


class ACE(Model):
    """Least squares within subjects. It needs no law for X or for the random effects."""

    name = "ace"
    needs = frozenset({Need.ROWS_STAND_ALONE, Need.ONE_VALUE_PER_TERM, Need.SUBJECT_EFFECTS})
    assumption = "X enters linearly, and errors are independent of censoring"

    def check_data(self) -> None:
        self._slopes(self.design)

    def _slopes(self, design: Design) -> Array:
        """How each column that holds X changes with it, shaped (rows, columns)."""
        (x,) = design.x
        steps = np.array([0.1, 0.6, 1.1])
        points = x.recorded + x.size * steps[:, None]
        columns = np.array(design.varying.at(np.arange(len(x)), [points]))
        if not is_linear(columns, steps):
            raise NotApplicableError(
                "method='ace' needs X to enter linearly, as in I(age - cens(...)).",
                instead=["auto", "mle"],
            )
        return (columns[:, -1] - columns[:, 0]).T

    def estimate(self, design: Design, inference: Inference | None) -> Estimate:
        assert isinstance(self.outcome, SubjectEffects) and design.groups is not None
        groups, weights = design.groups, design.weights
        effects = np.hstack(
            [self.outcome.effects(design), self._slopes(design) * ~design.complete[:, None]]
        )
        gram = cross_products(effects, groups)
        inverse = np.linalg.pinv(gram, 1e-10, True)

        columns = np.column_stack([design.y - design.offset, design.exog])
        within = less_group_fits(columns, effects, inverse, groups)
        y, exog = within[:, 0], within[:, 1:]
        values, vectors = np.linalg.eigh((exog.T * weights) @ exog)
        null = values < 1e-9 * weights.sum()
        # A coefficient can be estimated only if no undetermined direction moves it.
        to_user = design.scaling.to_user / np.linalg.norm(design.scaling.to_user, axis=1)[:, None]
        kept = np.flatnonzero(np.linalg.norm(to_user @ vectors[:, null], axis=1) < 1e-6)
        if not len(kept):
            raise NotApplicableError(
                "The random effects absorb every term, so method='ace' has nothing to estimate. It "
                "needs a term that varies within subjects and has no random slope.",
                instead=["mle"],
            )
        bread = (vectors[:, ~null] / values[~null]) @ vectors[:, ~null].T
        params = bread @ (exog.T @ (weights * y))
        residual = y - exog @ params
        used = np.einsum("na,nab,nb->n", effects, inverse[groups], effects)
        sigma = np.sqrt(weights @ residual**2 / (weights @ (1 - used) - (~null).sum()))
        scaling = design.scaling.select(kept)
        if scaling.intercept is not None and len(kept) < len(params):
            kept, scaling = (
                np.delete(kept, scaling.intercept),
                design.scaling.select(np.delete(kept, scaling.intercept)),
            )
        influence = (exog * (weights * residual)[:, None]) @ bread[:, kept]
        estimate = Estimate(
            self.name, params[kept], scaling, influence, len(design), np.log([sigma])
        )
        estimate.notes.append(
            "ACE uses only changes within subjects, so it assumes no law for X or "
            "the random effects."
        )
        if left_out := [name for name in design.scaling.names if name not in scaling.names]:
            estimate.notes.append(
                f"It cannot estimate {listing(left_out, 20)}, which it leaves out."
            )
        return estimate
