"""Grouping rows that are alike."""

from __future__ import annotations

import numpy as np

from censreg.numerics.sandwich import group_sums
from censreg.typing import Array


def similar_rows(coordinates: Array, weights: Array, levels: int) -> tuple[Array, Array]:
    """Halve the rows `levels` times, each cell along its widest coordinate.

    `coordinates` is shaped (coordinates, rows). Returns each row's cell, and the row
    nearest the centre of each cell. Identical rows are never parted.
    """
    centred = coordinates.T - np.average(coordinates, axis=1, weights=weights)
    spread = np.sqrt(np.average(centred**2, axis=0, weights=weights))
    points = centred / np.where(spread > 1e-9 * np.abs(coordinates).max(axis=1), spread, np.inf)
    cell, rows = np.zeros(len(points), int), np.arange(len(points))

    def offsets() -> Array:
        sums = group_sums(points * weights[:, None], cell)
        return points - (sums / np.bincount(cell, weights)[:, None])[cell]

    for _ in range(levels):
        apart = offsets()
        # Coordinates that are copies of one another tie, and rounding must not pick among them.
        widths = group_sums(apart**2 * weights[:, None], cell) * 0.999 ** np.arange(points.shape[1])
        side = apart[rows, widths.argmax(axis=1)[cell]] > 1e-7
        halves = 2 * cell + side
        cell = (np.cumsum(np.bincount(halves) > 0) - 1)[halves]
    distance = ((offsets() - 1e-5) ** 2).sum(axis=1)
    order = np.lexsort((distance, cell))
    return cell, order[np.searchsorted(cell[order], np.arange(cell.max() + 1))]
