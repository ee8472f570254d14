"""Integrals over boxes in several dimensions, on nodes that stay fixed once adapted.

Each row's integrand is approximated by a normal density, and points are laid in the box one
coordinate at a time, as in the GHK simulator. Up to two dimensions use product rules. More
use Sobol points, so that the cost does not grow exponentially.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from enum import IntEnum, auto
from functools import cache

import numpy as np
from numpy.polynomial import legendre

from censreg.numerics.distributions import (
    LOGISTIC,
    NORMAL,
    truncated_normal_mean,
    truncated_normal_quantile,
)
from censreg.numerics.quadrature import Rule
from censreg.typing import Array

#: In standard deviations; a nearly normal integrand holds nothing further out.
_GAUSS_REACH = 8.0
#: A parabola is taken as no flatter than this, beside the law's own curvature.
_LEAST_PRECISION, _MOST_ROUNDS = 0.2, 12
#: The fall in logs that stands for an integrand of zero, and the one that undoes a move.
_CLIFF, _MOST_FALL = 30.0, 3.0


def three_points_serve(low: Array, high: Array) -> Array:
    """Where the moments behind `three_point_rule` keep enough digits."""
    return (low < 10) & (high > -10) & (high - low > 0.1)


def three_point_rule(low: Array, high: Array, log_mass: Array) -> tuple[Array, Array]:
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


def approximate(
    log_integrand: Callable[[Array], Array],
    lower: Array,
    upper: Array,
    centre: Array,
    scale: Array,
    normal: bool,
) -> tuple[Array, Array]:
    """The mean and Cholesky factor of a normal that resembles the integrand within the box.

    Bounds, `centre` and `scale` are shaped (dimensions, rows), and points (dimensions,
    points, rows). One parabola is exact for a `normal` integrand. For any other it is fitted
    again about the mean that it gives, at the integrand's own spread, until those stay put.
    """
    if normal:
        _, slope, precision = _parabola(log_integrand, centre, scale, scale)
        return _normal(centre, slope, precision, scale)
    step, best = scale, centre
    moving, height = np.ones(lower.shape[1], bool), np.full(lower.shape[1], -np.inf)
    for _ in range(_MOST_ROUNDS):
        # A law may change its form at the edge of the box, so nothing outside is looked at.
        step = np.minimum(step, 0.99 * np.minimum(centre - lower, upper - centre))
        level, slope, precision = _parabola(log_integrand, centre, step, scale)
        values, vectors = np.linalg.eigh(precision)
        values = np.clip(values, _LEAST_PRECISION, 1e8)
        precision = (vectors * values[:, None]) @ vectors.transpose(0, 2, 1)
        mean, root = _normal(centre, slope, precision, scale)
        middle, spread = _inside(
            mean, precision / (scale.T[:, None] * scale.T[..., None]), lower, upper
        )
        fell = ~(level > height - _MOST_FALL)
        best, height = np.where(level > height, centre, best), np.fmax(level, height)
        moving &= fell | ((np.abs(middle - centre) > step) | (spread < step / 2)).any(axis=0)
        if not moving.any():
            return mean, root
        move = np.where(fell, (best - centre) / 2, np.clip(middle - centre, -2 * scale, 2 * scale))
        centre = centre + moving * move
        step = np.where(moving & ~fell, np.minimum(spread, scale), step)
    # No parabola suits a ridge that curves, so its nodes spread about the highest point found.
    return np.where(moving, best, mean), np.where(
        moving, np.eye(len(best))[..., None] * scale / 2, root
    )


def _normal(centre: Array, slope: Array, precision: Array, scale: Array) -> tuple[Array, Array]:
    """The mean and Cholesky factor of the normal whose log is this parabola."""
    covariance = np.linalg.inv(precision) if len(centre) > 1 else 1 / precision
    root = np.linalg.cholesky(covariance) if len(centre) > 1 else np.sqrt(covariance)
    mean = centre + scale * np.einsum("pij,jp->ip", covariance, slope)
    return mean, root.transpose(1, 2, 0) * scale[:, None]


def _parabola(
    log_integrand: Callable[[Array], Array], centre: Array, step: Array, scale: Array
) -> tuple[Array, Array, Array]:
    """The value; then the gradient and minus the Hessian, by differences, in units of `scale`."""
    d, ratio = len(centre), (scale / step).T
    (i, j), unit = np.triu_indices(d, 1), np.eye(d)
    stencil = np.vstack([np.zeros(d), unit, -unit, unit[i] + unit[j]]).T[..., None]
    logs = log_integrand(centre[:, None] + stencil * step[:, None])
    level, logs = logs[0], np.nan_to_num(logs - logs[0], nan=-_CLIFF, posinf=_CLIFF, neginf=-_CLIFF)
    up, down, pairs = logs[1 : d + 1], logs[d + 1 : 2 * d + 1], logs[2 * d + 1 :]
    precision = np.empty((len(ratio), d, d))
    precision[:, range(d), range(d)] = -(up + down).T
    precision[:, i, j] = precision[:, j, i] = (up[i] + up[j] - pairs).T
    return level, (up - down) / 2 * ratio.T, precision * ratio[:, None] * ratio[..., None]


def _inside(mean: Array, precision: Array, lower: Array, upper: Array) -> tuple[Array, Array]:
    """Roughly the mean of a truncated normal, and each coordinate's conditional spread."""
    centre, spread = np.clip(mean, lower, upper), np.einsum("pii->ip", precision) ** -0.5
    for k in [*range(len(mean))] * 2:
        own = centre[k] - np.einsum("pj,jp->p", precision[:, k], centre - mean) * spread[k] ** 2
        shift = truncated_normal_mean((lower[k] - own) / spread[k], (upper[k] - own) / spread[k])
        inset = np.minimum(spread[k], upper[k] - lower[k]) / 50
        centre[k] = np.clip(
            own + spread[k] * np.nan_to_num(shift), lower[k] + inset, upper[k] - inset
        )
    return centre, spread


class Shape(IntEnum):
    """How like a normal density an integrand is known to be, which decides the nodes it needs.

    A product has the greatest of its factors' shapes.
    """

    NORMAL = auto()
    #: A normal density times smooth, slowly changing factors.
    NEARLY_NORMAL = auto()
    ANY = auto()

    @property
    def most_axes(self) -> int:
        """The dimensions that product rules cover."""
        return 3 if self is Shape.NEARLY_NORMAL else 2

    def count(self, dimensions: int, effort: int) -> int:
        """The nodes along each axis of a product rule."""
        growth = (1.5 if dimensions < 3 else 1.3) ** np.log2(effort)
        if self is Shape.NEARLY_NORMAL:
            return round((4 if dimensions > 1 else 8) * growth)
        return int((10 if self is Shape.NORMAL or dimensions > 1 else 24) * growth + 2)


def product_points(
    mean: Array, root: Array, lower: Array, upper: Array, effort: int, shape: Shape
) -> tuple[Array, Array]:
    """Points and log weights of a product rule; three serve for a normal integrand's last axis."""
    count, normal = shape.count(len(mean), effort), shape is Shape.NORMAL
    z, log_weights = np.empty((0, 1, lower.shape[1])), np.zeros((1, lower.shape[1]))
    for k in range(len(mean)):
        low, high = _bounds(k, z, mean, root, lower, upper)
        last = normal and k == len(mean) - 1
        if shape is Shape.NEARLY_NORMAL:
            points, logs = _gauss_rule(low, high, count)
        else:
            points, logs = _stretched_rule(low, high, 3 if last else count, 5.7 if normal else 14.0)
        if last:
            log_mass, easy = NORMAL.log_between(low, high), three_points_serve(low, high)
            nodes, weights = three_point_rule(low, high, log_mass)
            points = np.where(easy, nodes, points)
            logs -= np.log(np.exp(logs + NORMAL.logpdf(points) - log_mass).sum(axis=0))
            logs = np.where(easy, np.log(weights) + log_mass - NORMAL.logpdf(nodes), logs)
        z = np.concatenate([np.tile(z, (1, len(points), 1)), points.reshape(1, -1, z.shape[2])])
        log_weights = (log_weights + logs + np.log(root[k, k])).reshape(z.shape[1:])
    return mean[:, None] + np.einsum("ijp,jkp->ikp", root, z), log_weights


def _stretched_rule(low: Array, high: Array, count: int, reach: float) -> tuple[Array, Array]:
    """Gauss-Legendre nodes that crowd about the part of the range nearest zero."""
    near = np.clip(0, low, high)
    width = 3 / (1 + np.abs(near) / 1.5)
    length = np.sqrt(near**2 + reach**2) - np.abs(near)
    start, stop = (np.arcsinh(np.clip(end - near, -length, length) / width) for end in (low, high))
    roots, weights = (values[:, None, None] for values in _legendre(count))
    s = start + (stop - start) * (roots + 1) / 2
    return near + width * np.sinh(s), np.log(weights * (stop - start) / 2 * width * np.cosh(s))


def _gauss_rule(low: Array, high: Array, count: int) -> tuple[Array, Array]:
    """Gauss's rule for a standard normal density on each range, as a rule for any integrand.

    Like ranges share the rule of a rounded one, stretched to fit.
    """
    far = np.sqrt(np.clip(0, low, high) ** 2 + _GAUSS_REACH**2)
    start, stop = np.maximum(low, -far), np.minimum(high, far)
    half = (stop - start) / 2
    # Over (-1, 1), the log density is -tilt * x - bend * x**2 / 2.
    rounded = np.round(16 * np.arcsinh((start + half) * half)) + 1j * np.round(
        16 * np.log1p(half**2)
    )
    kinds, kind = np.unique(np.nan_to_num(rounded), return_inverse=True)
    tilt, bend = np.sinh(kinds.real / 16), np.expm1(kinds.imag / 16)
    x, weights = (values[:, None] for values in _legendre(2 * count + 30))
    rule = Rule.weighing(np.log(weights) - tilt * x - bend * x * x / 2)
    rule = replace(rule, points=np.broadcast_to(x, rule.weights.shape)).condensed(count)
    nodes = rule.points
    logs = np.log(rule.weights) + rule.log_integral + tilt * nodes + bend * nodes * nodes / 2
    kind = kind.reshape(half.shape)
    return start + half * (1 + nodes[:, kind]), logs[:, kind] + np.log(half)


_legendre = cache(legendre.leggauss)


def sampled_points(
    mean: Array, root: Array, lower: Array, upper: Array, count: int, shifts: Array, normal: bool
) -> tuple[Array, Array]:
    """Sobol points and log weights; `shifts` moves each row's, so that their errors cancel."""
    z, log_weights = np.empty((len(mean), count, lower.shape[1])), -np.log(count)
    for k, column in enumerate(_sobol(len(mean), count)):
        low, high = _bounds(k, z[:k], mean, root, lower, upper)
        # Folding makes the integrand periodic, which shifted points integrate better.
        share = np.clip(np.abs(2 * ((column[:, None] + shifts[k]) % 1) - 1), 1e-12, 1 - 1e-12)
        if normal:
            z[k], log_mass = truncated_normal_quantile(low, high, share)
            log_density = NORMAL.logpdf(z[k])
        else:
            # Logistic tails keep the weights bounded when the integrand's are not normal.
            low, high, scale = low / 0.7, high / 0.7, 0.7
            log_mass = LOGISTIC.log_between(low, high)
            below = np.logaddexp(LOGISTIC.logcdf(low), np.log(share) + log_mass)
            value = below - np.logaddexp(LOGISTIC.logsf(high), np.log1p(-share) + log_mass)
            z[k], log_density = scale * value, LOGISTIC.logpdf(value) - np.log(scale)
        log_weights = log_weights + log_mass - log_density + np.log(root[k, k])
    return mean[:, None] + np.einsum("ijp,jkp->ikp", root, z), np.asarray(log_weights)


@cache
def _sobol(dimensions: int, count: int) -> Array:
    from scipy.stats import qmc

    return qmc.Sobol(dimensions, seed=0).random(count).T


def _bounds(
    k: int, z: Array, mean: Array, root: Array, lower: Array, upper: Array
) -> tuple[Array, Array]:
    """The box's bounds on standardised coordinate k, given the earlier ones."""
    given = mean[k] + np.einsum("jp,jkp->kp", root[k, :k], z)
    return (lower[k] - given) / root[k, k], (upper[k] - given) / root[k, k]
