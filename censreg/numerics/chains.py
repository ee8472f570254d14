"""Markov chains: a Metropolis sampler for nearly normal targets, and convergence checks."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import special, stats

from censreg.errors import ConvergenceError
from censreg.typing import Array


def metropolis(
    log_target: Callable[[Array], float],
    centre: Array,
    root: Array,
    draws: int,
    thin: int,
    rng: np.random.Generator,
) -> Array:
    """Sample with proposals that leave a t distribution about `centre` unchanged.

    At full stride each proposal is independent of the last. Warm-up shortens the stride
    until enough are accepted, which makes this the Crank-Nicolson random walk.
    """
    d, warm_up = len(centre), draws * thin // 6 + 50
    df = max(8.0, 2.0 * d)

    def excess(u: Array) -> float:
        return log_target(centre + root @ u) + (df + d) / 2 * np.log1p(u @ u / df)

    for _ in range(500):
        # Chains start further apart than the target is wide, so that R-hat can see them meet.
        u = rng.normal(size=d) * rng.uniform(0.5, 1.5)
        if np.isfinite(here := excess(u)):
            break
    else:
        raise ConvergenceError("The posterior is zero wherever the data point. Check the priors.")
    total, stride, kept = warm_up + draws * thin, 1.0, np.empty((draws, d))
    noise, gammas = rng.normal(size=(total, d)), rng.chisquare([[df], [df + d]], (2, total))
    for step, threshold in enumerate(np.log(rng.random(total))):
        if stride == 1 or step % 8 == 0:
            proposal = noise[step] * np.sqrt(df / gammas[0, step])
        else:
            spread = stride * np.sqrt((df + u @ u) / gammas[1, step])
            proposal = np.sqrt(1 - stride**2) * u + spread * noise[step]
        there = excess(proposal)
        if accepted := bool(there - here > threshold):
            u, here = proposal, there
        if step < warm_up:
            stride = min(1.0, stride * np.exp((accepted - 0.33) * 2 / (step + 10) ** 0.7))
        else:
            kept[(step - warm_up) // thin] = u
    return centre + kept @ root.T


def _halves(draws: Array) -> Array:
    half = draws.shape[1] // 2
    return np.concatenate([draws[:, :half], draws[:, half : 2 * half]])


def _normal_scores(draws: Array) -> Array:
    flat = draws.reshape(-1, draws.shape[2])
    return special.ndtri((stats.rankdata(flat, axis=0) - 0.375) / (len(flat) + 0.25)).reshape(
        draws.shape
    )


def _variances(chains: Array) -> tuple[Array, Array]:
    """The variance within chains, and the pooled estimate of the target's."""
    n, within = chains.shape[1], chains.var(axis=1, ddof=1).mean(axis=0) + 1e-300
    return within, within * (n - 1) / n + chains.mean(axis=1).var(axis=0, ddof=1)


def r_hat(draws: Array) -> Array:
    """Rank-normalised split R-hat (Vehtari and others, 2021) of (chains, draws, parameters)."""
    halves = _halves(draws)
    folded = np.abs(halves - np.median(halves, axis=(0, 1)))
    ratios = [np.divide(*_variances(_normal_scores(values))[::-1]) for values in (halves, folded)]
    return np.sqrt(np.maximum(*ratios))


def effective_size(draws: Array) -> Array:
    """The bulk effective sample size, with Geyer's monotone truncation."""
    chains = _normal_scores(_halves(draws))
    m, n, _ = chains.shape
    spectrum = np.fft.rfft(chains - chains.mean(axis=1, keepdims=True), 2 * n, axis=1)
    covariance = np.fft.irfft(np.abs(spectrum) ** 2, axis=1)[:, : n - n % 2].mean(axis=0) / n
    within, pooled = _variances(chains)
    correlation = 1 - (within - covariance) / pooled
    correlation[0] = 1
    pairs = np.minimum.accumulate(np.maximum(correlation[::2] + correlation[1::2], 0))
    return m * n / np.maximum(2 * pairs.sum(axis=0) - 1, 1 / np.log10(m * n))
