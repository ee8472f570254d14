"""The small-sample correction of a sandwich, after Bell and McCaffrey (2002).

A unit's residuals are too small by the share of the fit that the unit itself decides. Dividing
that out makes the sandwich unbiased, and Satterthwaite's degrees of freedom count how few units
each coefficient really rests on.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from censreg.numerics.sandwich import Sampling, group_sums
from censreg.typing import Array, Value

#: Above this leverage a unit decides a direction alone, and its residual says nothing of it.
_WHOLE = 0.99
#: Clusters with more leverage than this are decomposed exactly. Leverages sum to the number of
#: coefficients, so there are few of them.
_HEAVY = 0.3
#: What the model's own variance counts for beside the residuals', in coefficients.
_MODEL_WEIGHT = 0.1


@dataclass
class _Units:
    """What each independent unit adds, in coordinates in which the information is the identity."""

    #: The rise in each unit's influence.
    rises: Array
    #: One row for each direction that a unit decides alone, scaled as its variance is.
    alone: Array
    #: Each unit's share of each contrast's variance if the model holds, leaving out `alone`.
    variances: Array
    #: Those shares times h / (1 - h), for a leverage h.
    hidden: Array
    #: The real variance over the model's.
    dispersion: float


@dataclass(frozen=True, eq=False)
class Leverage:
    """An outcome fit seen as least squares, with any nuisance coefficients last."""

    #: A row for each row of the data, such that their cross-product is the information.
    rows: Array
    #: Each row's share of the error in that fit alone, with no first stage.
    influence: Array
    #: The weights inside `rows` that sample the rows, and so do not measure their precision.
    weights: Array

    @property
    def hat(self) -> Array:
        """Each row's leverage, short of one."""
        basis = np.linalg.qr(self.rows)[0]
        return np.minimum(np.einsum("np,np->n", basis, basis), _WHOLE)

    def corrected(
        self, influence: Array, sampling: Sampling, contrasts: Array
    ) -> tuple[Array, Array]:
        """The covariance of an estimate, and the degrees of freedom of each row of `contrasts`."""
        p = influence.shape[1]
        values, vectors = np.linalg.eigh(self.rows.T @ self.rows)
        kept = values > 1e-13 * values[-1]
        roots, vectors = np.sqrt(values[kept]), vectors[:, kept]
        back = (vectors[:p] / roots).T
        rows, own = self.rows @ (vectors / roots), self.influence @ (vectors * roots)
        directions = back @ contrasts.T
        if sampling.units is None:
            units, totals = _by_row(rows, own, self.weights, directions), influence
        else:
            units = _by_cluster(rows, own, self.weights, directions, sampling.units)
            totals = group_sums(influence, sampling.units)
        parts, alone = sampling.centred(totals + units.rises @ back), units.alone @ back
        count = len(parts)
        # The correction already makes up for the one overall mean that `centred` allows for.
        covariance = parts.T @ parts * (1 if sampling.units is None else (count - 1) / count)
        df = _satterthwaite(units, np.square(units.alone @ directions).sum(axis=0))
        if sampling.units is not None:
            df = np.minimum(df * sampling.df / (count - 1), sampling.df)
        most = max(int(np.count_nonzero(self.weights)) - len(roots), 1)
        return covariance + units.dispersion * alone.T @ alone, np.clip(df, 1, most)


def _by_row(rows: Array, own: Array, weights: Array, directions: Array) -> _Units:
    hat = np.einsum("np,np->n", rows, rows)
    alone = hat > _WHOLE
    hat[alone] = 0.0
    variances = np.square(rows @ directions) * (weights * ~alone)[:, None]
    return _Units(
        own * ((1 - hat) ** -0.5 - 1)[:, None],
        rows[alone] * np.sqrt(weights[alone])[:, None],
        variances,
        variances * (hat / (1 - hat))[:, None],
        _dispersion(own, weights @ (hat * (1 - hat))),
    )


def _by_cluster(rows: Array, own: Array, weights: Array, directions: Array, codes: Array) -> _Units:
    totals, hat = group_sums(own, codes), np.einsum("np,np->n", rows, rows)
    traces = np.bincount(codes, hat)
    pulled = group_sums(rows * np.einsum("np,np->n", rows, totals[codes])[:, None], codes)
    # One leverage, that along the cluster's own influence, is enough when all of them are small.
    along = np.square(pulled).sum(axis=1) / np.maximum((pulled * totals).sum(axis=1), 1e-300)
    along = np.clip(along, 1e-8, _HEAVY)
    rises = pulled * (((1 - along) ** -0.5 - 1) / along)[:, None]
    variances = group_sums(np.square(rows @ directions) * weights[:, None], codes)
    hidden = variances * (along / (1 - along))[:, None]
    weight = np.bincount(codes, hat * weights) / np.maximum(traces, 1e-300)
    expected, alone = weight * traces * (1 - along), [rows[:0]]
    for cluster in np.flatnonzero(traces > _HEAVY):
        _, sizes, axes = np.linalg.svd(rows[codes == cluster], full_matrices=False)
        whole = sizes**2 > _WHOLE
        hats = np.where(whole, 0, sizes**2)
        rises[cluster] = (axes @ totals[cluster] * ((1 - hats) ** -0.5 - 1)) @ axes
        alone.append(axes[whole] * np.sqrt(weight[cluster]))
        shares = np.square(axes @ directions) * (weight[cluster] * hats)[:, None]
        variances[cluster], hidden[cluster] = shares.sum(axis=0), (hats / (1 - hats)) @ shares
        expected[cluster] = weight[cluster] * hats @ (1 - hats)
    return _Units(rises, np.vstack(alone), variances, hidden, _dispersion(totals, expected.sum()))


def _dispersion(influence: Array, expected: float) -> float:
    """The real variance over the model's, which stands where no residual is left to tell."""
    return float((np.square(influence).sum() + _MODEL_WEIGHT) / (expected + _MODEL_WEIGHT))


def _satterthwaite(units: _Units, pooled: Array) -> Array:
    """Degrees of freedom; `pooled` is the variance that is taken from all the units together."""
    variances = units.variances
    total, squares = variances.sum(axis=0), np.einsum("gp,gp->p", variances, variances)
    # A unit's residuals are correlated with those of the units that share its leverage. Taking
    # those to be typical of the rest spares a matrix with an entry for each pair of units.
    others = (squares - variances**2) / np.maximum(total - variances, 1e-12 * total + 1e-300)
    shared = np.einsum("gp,gp->p", units.hidden, np.clip(others, 0, variances))
    return (total + pooled) ** 2 / np.maximum(squares + shared, 1e-300)


def absorbing(df: Value, inflation: Value) -> Array:
    """Degrees of freedom that widen a 95% interval as multiplying its variance would."""
    reach = special.stdtrit(df, 0.975) * np.sqrt(np.maximum(inflation, 1))
    return np.asarray(np.clip(special.stdtridf(0.975, reach), 0.1, df))
