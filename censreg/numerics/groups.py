"""Least squares within each of many small groups at once."""

from __future__ import annotations

import numpy as np

from censreg.numerics.sandwich import group_sums
from censreg.typing import Array


def cross_products(columns: Array, groups: Array, others: Array | None = None) -> Array:
    """Each group's matrix of sums of products of the columns, with themselves or with `others`."""
    products = columns[..., None] * (columns if others is None else others)[:, None]
    sums = group_sums(products.reshape(len(columns), -1), groups)
    return sums.reshape(-1, *products.shape[1:])


def less_group_fits(columns: Array, basis: Array, inner: Array, groups: Array) -> Array:
    """The columns less ``basis @ inner @ basis.T`` of them, with one `inner` for each group."""
    slopes = inner @ cross_products(basis, groups, columns)
    return columns - np.einsum("nq,nqp->np", basis, slopes[groups])


def within_groups(columns: Array, basis: Array, groups: Array) -> Array:
    """What is left of the columns when each group has its own coefficients on `basis`."""
    sizes = np.sqrt(np.mean(basis**2, axis=0))
    basis = basis / np.where(sizes > 0, sizes, 1)
    inverse = np.linalg.pinv(cross_products(basis, groups), 1e-10, True)
    return less_group_fits(columns, basis, inverse, groups)
