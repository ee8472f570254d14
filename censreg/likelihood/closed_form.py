"""The integral for a normal law and a normal outcome whose mean is linear in it.

Given the outcome, the covariate is then a truncated normal. Score and information
are polynomials in it of degree four at most, so three nodes that match its first
four moments give them exactly, through the same code as any other rule.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from censreg.laws.terms import LawTerms
from censreg.numerics.boxes import three_point_rule, three_points_serve
from censreg.numerics.distributions import NORMAL
from censreg.numerics.factors import Factor
from censreg.numerics.louis import Piece, chunks, joint_log_density
from censreg.numerics.quadrature import Rule
from censreg.typing import Array


def normal_pieces(terms: LawTerms, factor: Factor, params: Array, rows: Array) -> Iterator[Piece]:
    """Exact rules for the rows that allow them, and quadrature for the others."""
    awkward = []
    for part in chunks(len(rows), 3):
        chunk = rows[part]
        centre, log_scale = terms.parameters(params, chunk)
        step = np.exp(log_scale)
        # The log integrand is a parabola, so three values fix it.
        probes = terms.nodes(chunk, centre + step * np.array([[-1.0], [0.0], [1.0]]))
        before, middle, after = joint_log_density([factor, terms.factor], params, probes)
        slope, bend = (after - before) / 2, 2 * middle - before - after
        mean, spread = centre + step * slope / bend, step / np.sqrt(bend)
        low, high = (terms.lower[chunk] - mean) / spread, (terms.upper[chunk] - mean) / spread
        easy = three_points_serve(low, high)
        awkward.append(chunk[~easy])
        if easy.any():
            log_peak = (middle + slope**2 / (2 * bend) + np.log(spread))[easy]
            log_mass = NORMAL.log_between(low[easy], high[easy])
            points, weights = three_point_rule(low[easy], high[easy], log_mass)
            points = mean[easy] + spread[easy] * points
            log_integral = log_peak - NORMAL.logpdf(0.0) + log_mass
            rule = Rule(np.arange(len(log_mass)), points, weights, log_integral)
            yield Piece(chunk[easy], terms.nodes(chunk[easy], points), rule)
    if awkward:
        yield from terms.pieces(params, np.concatenate(awkward), [factor])
