"""Convergence checks, against ArviZ's."""

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import signal

from censreg.numerics.chains import effective_size, r_hat


def chains(correlation, shift, spread):
    noise = np.random.default_rng(0).normal(size=(4, 1000))
    draws = signal.lfilter([1], [1, -correlation], noise)
    draws[0] = shift + spread * draws[0]
    return draws


@pytest.mark.parametrize("settings", [(0, 0, 1), (0.9, 0, 1), (0.5, 1, 1), (0.5, 0, 3)])
def test_r_hat_and_effective_size(settings):
    draws = chains(*settings)
    assert r_hat(draws[..., None])[0] == pytest.approx(array_stats.rhat(draws), rel=1e-6)
    assert effective_size(draws[..., None])[0] == pytest.approx(array_stats.ess(draws), rel=0.02)
