"""The integral for a normal law and a normal outcome whose mean is linear in it.

Given the outcome, the covariate is then a truncated normal. Score and information
are polynomials in it of degree four at most, so three nodes that match its first
four moments give them exactly, through the same code as any other rule.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from censreg.likelihood.law_terms import LawTerms
from censreg.numerics.distributions import NORMAL
from censreg.numerics.factors import Factor
from censreg.numerics.louis import Piece, chunks, joint_log_density
from censreg.numerics.quadrature import Rule
from censreg.typing import Array

#: Beyond these, in standard deviations, the moments lose too many digits to cancellation.
_FARTHEST, _NARROWEST = 10.0, 0.1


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
        easy = (low < _FARTHEST) & (high > -_FARTHEST) & (high - low > _NARROWEST)
        awkward.append(chunk[~easy])
        if easy.any():
            log_peak = (middle + slope**2 / (2 * bend) + np.log(spread))[easy]
            log_mass = NORMAL.log_between(low[easy], high[easy])
            points, weights = _three_point_rule(low[easy], high[easy], log_mass)
            points = mean[easy] + spread[easy] * points
            log_integral = log_peak - NORMAL.logpdf(0.0) + log_mass
            rule = Rule(np.arange(len(log_mass)), points, weights, log_integral)
            yield Piece(chunk[easy], terms.nodes(chunk[easy], points), rule)
    if awkward:
        yield from terms.pieces(params, np.concatenate(awkward), [factor])


def _three_point_rule(low: Array, high: Array, log_mass: Array) -> tuple[Array, Array]:
    """Nodes and weights with the first four moments of a standard normal on (low, high)."""
    ends = np.clip([low, high], -50, 50)
    edge = np.exp(NORMAL.logpdf(ends) - log_mass)
    mean = edge[0] - edge[1]
    central = [1.0, 0.0]
    for k in range(1, 4):
        edge *= ends - mean
        central.append(k * central[k - 1] - mean * central[k] + edge[0] - edge[1])
    spread = np.sqrt(central[2])
    skew, kurtosis = central[3] / spread**3, central[4] / spread**4
    half = np.sqrt(kurtosis - 0.75 * skew**2)
    up, down = skew / 2 + half, skew / 2 - half
    weights = np.array([-1 / (2 * half * down), 1 + 1 / (up * down), 1 / (2 * half * up)])
    return mean + spread * np.array([down, np.zeros_like(up), up]), weights
