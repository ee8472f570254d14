"""Each subject's random effects, given its outcomes and its bounds."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from censreg.design.design import Design
from censreg.laws.fitted import FittedLaw
from censreg.likelihood.univariate import UnivariateIntegrator
from censreg.numerics.quadrature import quantile_rule
from censreg.typing import Array

if TYPE_CHECKING:
    from censreg.results.results import Results


def subject_effects(results: Results) -> tuple[pd.DataFrame, pd.Series]:
    """The effects' means, in a row for each subject; and each row's mean with them."""
    model = results.model
    design, outcome, shapes = model.plug_in(model.design), model.outcome, results.estimate.shapes
    # The effects are linear in the residuals, so the mean over X needs only that of those.
    fixed = _fixed_part(results, design)
    effects = outcome.mean_effects(design, shapes, design.y - fixed)
    to_user = outcome.scaling.to_user[outcome.first :, outcome.first :]
    table = pd.DataFrame(effects @ to_user.T, model.recipe.subjects, results.cov_re.columns)
    own = np.einsum("nq,nq->n", outcome.effects(design), effects[design.groups])
    return table, pd.Series(fixed + own, design.labels)


def _fixed_part(results: Results, design: Design) -> Array:
    """Each row's mean, over what the subject's outcomes and bounds say of its one X."""
    outcome, estimate = results.model.outcome, results.estimate
    shared = design.per_subject and not design.complete.all()
    if not (shared and isinstance(law := results.prediction_law, FittedLaw)):
        return results.predict().to_numpy()
    joint = UnivariateIntegrator(outcome, design, law.law)
    params = np.concatenate([estimate.params, estimate.shapes, law.vector])
    shares, weights = quantile_rule()
    shares = np.broadcast_to(shares[:, None], (len(shares), len(design)))
    values = joint.terms.quantiles(params, shares, [joint.factor], joint.censored)
    means = [
        design.filled([each]).exog @ estimate.params
        for each in values[:, outcome.first_rows(design)]
    ]
    return weights @ means + design.offset
