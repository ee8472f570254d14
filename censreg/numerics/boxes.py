"""Integrals over boxes in several dimensions, on nodes that stay fixed once adapted.

Each row's integrand is approximated by a normal density, and points are laid in the box one
coordinate at a time, as in the GHK simulator. Up to two dimensions use product rules. More
use Sobol points, so that the cost does not grow exponentially.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.polynomial import legendre

from censreg.numerics.distributions import (
    LOGISTIC,
    NORMAL,
    truncated_normal_mean,
    truncated_normal_quantile,
)
from censreg.typing import Array

#: Dimensions that product rules cover.
PRODUCT_DIMENSIONS = 2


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
    rounds: int,
) -> tuple[Array, Array]:
    """The mean and Cholesky factor of a normal that resembles the integrand within the box.

    Bounds, `centre` and `scale` are shaped (dimensions, rows), and points (dimensions,
    points, rows). A parabola is fitted at the scale of the integrand's own spread, then
    again about the mean that this gives. One round is exact for a normal integrand.
    """
    d = len(lower)
    i, j = np.triu_indices(d, 1)
    unit = np.eye(d)
    stencil = np.vstack([np.zeros(d), unit, -unit, unit[i] + unit[j]]).T[..., None]
    step, exact = scale, rounds == 1
    for _ in range(rounds):
        logs = log_integrand(centre[:, None] + stencil * step[:, None])
        logs = np.fmax(
            np.nan_to_num(logs - logs[0], nan=0 if exact else -np.inf), -np.inf if exact else -30
        )
        logs = logs if exact else np.minimum(logs, 30)
        up, down, pairs = logs[1 : d + 1], logs[d + 1 : 2 * d + 1], logs[2 * d + 1 :]
        precision = np.empty((lower.shape[1], d, d))
        precision[:, range(d), range(d)] = -(up + down).T
        precision[:, i, j] = precision[:, j, i] = (up[i] + up[j] - pairs).T
        ratio = (scale / step).T
        precision *= ratio[:, None] * ratio[..., None]
        if not exact:
            values, vectors = np.linalg.eigh(precision)
            precision = (vectors * np.clip(values, 0.4, 1e8)[:, None]) @ vectors.transpose(0, 2, 1)
        covariance = np.linalg.inv(precision) if d > 1 else 1 / precision
        mean = centre + scale * np.einsum("pij,jp->ip", covariance, (up - down) / 2 * ratio.T)
        if not exact:
            centre, step = _inside(
                mean, precision / scale.T[:, None] / scale.T[..., None], lower, upper
            )
    root = np.linalg.cholesky(covariance) if d > 1 else np.sqrt(covariance)
    return mean, root.transpose(1, 2, 0) * scale[:, None]


def _inside(mean: Array, precision: Array, lower: Array, upper: Array) -> tuple[Array, Array]:
    """Roughly the mean of a truncated normal, and each coordinate's conditional spread."""
    centre, spread = np.clip(mean, lower, upper), np.einsum("pii->ip", precision) ** -0.5
    for k in [*range(len(mean))] * 2:
        own = centre[k] - np.einsum("pj,jp->p", precision[:, k], centre - mean) * spread[k] ** 2
        shift = truncated_normal_mean((lower[k] - own) / spread[k], (upper[k] - own) / spread[k])
        centre[k] = np.clip(own + spread[k] * np.nan_to_num(shift), lower[k], upper[k])
    return centre, spread


def product_points(
    mean: Array, root: Array, lower: Array, upper: Array, count: int, normal: bool
) -> tuple[Array, Array]:
    """Points and log weights of a product rule; with `normal`, three serve for the last axis."""
    z, log_weights = np.empty((0, 1, lower.shape[1])), np.zeros((1, lower.shape[1]))
    for k in range(len(mean)):
        low, high = _bounds(k, z, mean, root, lower, upper)
        last = normal and k == len(mean) - 1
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
