"""A score test of the form that the formula gives to the mean in X.

Censoring decides which values of X a fit sees. If the form is wrong, a slope therefore belongs to
those values, and is not the one that uncensored data would give.
"""

from __future__ import annotations

import numpy as np

from censreg.methods.law_check import chi_square_test
from censreg.numerics.sandwich import Sampling
from censreg.numerics.scaling import independent_columns
from censreg.outcomes.base import OrdinaryFit
from censreg.outcomes.least_squares import LeastSquares
from censreg.results.estimate import Estimate
from censreg.typing import Array

MEAN_IS_RIGHT = "that the mean has the form in X that the formula gives it"
#: The level at which the test is taken to show a wrong form.
FORM_LEVEL = 0.01
#: Rows to spare that each added column needs before a score test can reject at all.
_ROWS_PER_COLUMN = 5


def check_form(
    estimate: Estimate,
    fit: OrdinaryFit,
    seen: Array,
    sampling: Sampling,
    linear: LeastSquares | None = None,
) -> None:
    """Test for a bend or an S-shape in each covariate, over the rows in which it is `seen`.

    `seen` is shaped (rows, covariates). `linear` stands for the fit, if that was refined.
    """
    design, used, linear = fit.design, fit.weights != 0, linear or fit.least_squares
    axes, p, curves = design.varying.axes(design), len(fit.coefficients), []
    for (axis, sloped), rows in zip(axes, seen.T & used):
        values = axis[rows]
        if len(values) and (spread := values.std()) > 0:
            u = (values - values.mean()) / spread
            # Unlike a square and a cube, these leave no outlying row to decide the test.
            bends = [c - c.mean() - u * np.mean(u * c) for c in (np.hypot(1, u), np.tanh(1.5 * u))]
            # Where the terms have no slope in X, as with categories, a slope is the first doubt.
            for curve in bends if sloped else [u, *bends]:
                curves.append(np.zeros(len(design)))
                curves[-1][rows] = curve
    added = np.array(curves).reshape(-1, len(design)).T
    whole = np.hstack([np.ones((len(fit.rows), 1)), linear.columns[used], added[used]])
    added = added[:, independent_columns(whole, 1e-8)[1 + p :]]
    q = added.shape[1]
    if not 0 < q * _ROWS_PER_COLUMN <= len(fit.rows) - p:
        return
    scores = linear.beside(added)[0]
    test = estimate.tests["form"] = chi_square_test(
        "Test of the form of the mean in X",
        scores.sum(axis=0),
        sampling.covariance(scores),
        sampling,
    )
    if test.pvalue < FORM_LEVEL:
        estimate.notes.append(
            "Warning: the mean does not have the form in X that the formula gives it. The "
            "coefficients then describe the values that are seen, and uncensored data would give "
            "others. Transform X, or write cr(..., df=4, constraints='center') around it."
            + " Wide brackets that hide a lumpy X can look the same."
            * (not design.exact[used].all())
        )
