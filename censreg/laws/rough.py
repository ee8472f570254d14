"""A quick, rough law of X, for settings that must be chosen before the real one is fitted."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from censreg.design.design import Design
from censreg.errors import CensregError
from censreg.laws.base import Law
from censreg.laws.choice import choose_law
from censreg.laws.fitted import FittedLaw, fit_law
from censreg.laws.location_scale import LogNormal, Normal
from censreg.laws.terms import LawTerms
from censreg.reading.censored import Censored
from censreg.typing import Array


def rough_law(design: Design, number: int) -> FittedLaw | None:
    """The likelier of the normal and lognormal laws of one covariate; None if neither fits."""
    x, fits = design.x[number], []
    laws: list[Law] = [LogNormal()] * x.could_be_positive
    for law in laws + [Normal()] * (not design.needs_positive()[number]):
        with suppress(CensregError):
            data = (x, design.covariates["x"], design.law_weights)
            fits.append(fit_law(choose_law(law, *data), *data, 0.1))
    return max(fits, key=lambda fit: fit.llf or 0.0, default=None)


def spread_shares(design: Design, x: Censored) -> Array:
    """A share for each row, spread evenly among like rows whatever their order in the data."""
    order = np.lexsort(
        (np.nan_to_num(design.exog, posinf=0, neginf=0).sum(axis=1), x.upper, x.lower)
    )
    # Multiples of the golden ratio fill the unit interval evenly along any stretch of them.
    return 0.005 + 0.99 * ((np.argsort(order) + 1) * (np.sqrt(5) - 1) / 2 % 1)


def plausible_values(design: Design) -> list[Array]:
    """For each covariate, values within the bounds that are spread as the true ones might be."""
    found = []
    for number, x in enumerate(design.x):
        if (law := rough_law(design, number)) is None:
            found.append(x.recorded)
            continue
        terms = LawTerms(law.law, x, design.covariates["x"].matrix)
        found.append(terms.quantiles(law.vector, spread_shares(design, x)))
    return found
