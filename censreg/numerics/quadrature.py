"""Many one-dimensional integrals at once, each with nodes adapted to its own integrand.

Each row starts with one Gauss-Legendre panel on a guess at its range. A panel is
kept if it passes an error check. Otherwise it is trimmed to where the integrand
lives, or halved. A range grows wherever the integrand is still alive at its end.
Node arrays have shape (nodes, panels), so that sums over nodes run down long rows.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import legendre

from censreg.errors import ConvergenceError
from censreg.numerics import progress
from censreg.typing import Array

#: ``f(rows, points)``: the log integrand at `points`, whose columns belong to `rows`.
LogIntegrand = Callable[[Array, Array], Array]

_MAX_ROUNDS = 80
_MAX_PANELS_PER_ROW = 200
_FLOOR = -1e300


class Accuracy:
    """A panel's nodes, and how much error is let through.

    `reach` is how far, in logs, the integrand must fall before it is neglected.
    `tolerance` bounds a pessimistic estimate of a panel's share of relative error.
    `margin` is how many dead nodes a trimmed panel keeps on each side, because a second
    mode that close to the first does not show between the nodes.
    """

    def __init__(self, nodes: int, reach: float, tolerance: float, margin: int = 0) -> None:
        self.nodes, self.reach, self.tolerance, self.margin = nodes, reach, tolerance, margin
        roots, weights = legendre.leggauss(nodes)
        self.grid, self.weights = (roots + 1) / 2, weights / 2
        self.fence = np.concatenate([[0.0], self.grid, [1.0]])
        # The integrand's mean, then its last Legendre coefficients. The rule's error lies at
        # twice their degree, so it is about their square when they fall geometrically. Two
        # alone are both small by chance in about one bad panel in a thousand.
        last = [
            legendre.Legendre.basis(nodes - k)(roots) * 2 * nodes * 0.6 ** (k - 1)
            for k in range(1, nodes // 4 + 1)
        ]
        self.probes = self.weights * np.array([np.ones(nodes), *last])


#: For everything that is reported, and for starting values.
FINE, ROUGH = Accuracy(24, 18.0, 2e-3), Accuracy(10, 11.0, 1.5)
#: For integrands that may have knots, or several modes.
CAREFUL = Accuracy(24, 18.0, 5e-5, margin=3)


@dataclass
class Rule:
    """Nodes and weights that average over each row's normalised integrand.

    A row may own several columns; `rows` says whose each is. The weights of a row
    sum to one.
    """

    rows: Array
    points: Array
    weights: Array
    log_integral: Array

    @classmethod
    def weighing(cls, logs: Array) -> Rule:
        """The rule with one column for each row, whose nodes contribute exp(logs)."""
        logs = np.fmax(logs, _FLOOR)
        top = logs.max(axis=0)
        weights = np.exp(logs - top)
        total = weights.sum(axis=0)
        log_integral = np.where(top > _FLOOR, top + np.log(total), -np.inf)
        return cls(np.arange(len(top)), np.empty(0), weights / total, log_integral)

    def by_row(self, values: Array) -> Array:
        """Sum the last axis, which runs over columns, within rows."""
        n = len(self.log_integral)
        if len(self.rows) == n:
            return values
        totals = values[..., :n].copy()
        flat, extra = totals.reshape(-1, n), values[..., n:].reshape(-1, len(self.rows) - n)
        cells = (np.arange(len(flat))[:, None] * n + self.rows[n:]).ravel()
        flat += np.bincount(cells, extra.ravel(), flat.size).reshape(flat.shape)
        return totals

    def mean(self, values: Array) -> Array:
        """Average values at the nodes, shaped (..., nodes, columns), within each row."""
        return self.by_row(np.einsum("kp,...kp->...p", self.weights, values))

    def condensed(self, count: int) -> Rule:
        """Gauss's rule for each row's weights: the `count` nodes that keep the most moments."""
        n, centre = len(self.log_integral), self.mean(self.points)
        x, jacobi = self.points - centre[self.rows], np.zeros((n, count + 1, count))
        # Stieltjes's recurrence for orthogonal polynomials, then Golub and Welsch's eigenvalues.
        before, here = np.zeros(x.shape), np.ones(x.shape)
        for k in range(count):
            jacobi[:, k, k] = self.mean(x * here * here)
            after = (x - jacobi[self.rows, k, k]) * here - jacobi[self.rows, k, k - 1] * before
            jacobi[:, k + 1, k] = np.sqrt(self.mean(after * after))
            before, here = here, after / (jacobi[self.rows, k + 1, k] + 1e-300)
        nodes, vectors = np.linalg.eigh(np.nan_to_num(jacobi[:, :-1]))
        return Rule(np.arange(n), nodes.T + centre, vectors[:, 0].T ** 2, self.log_integral)

    def quantiles(self, shares: Array, accuracy: Accuracy) -> Array:
        """Quantiles of each row's integrand; the last axis of `shares` runs over rows.

        Each node stands for a cell about as wide as its Gauss weight. Within the cell the log
        density is taken as linear, since a flat one would inflate the variance.
        """
        k, order = accuracy.nodes, np.lexsort((self.points[0], self.rows))
        mass, widths = _over_cells(self.weights).T[order].ravel(), _over_cells(accuracy.weights)
        totals = np.cumsum(mass)
        n = len(self.log_integral)
        ends = np.searchsorted(self.rows[order], np.arange(n + 1)) * k
        before = np.append(0, totals)[ends]
        wanted = before[:-1] + shares * np.diff(before)
        cell = np.clip(np.searchsorted(totals, wanted), ends[:-1], ends[1:] - 1)
        within = np.clip(
            1 - (totals[cell] - wanted) / np.maximum(mass[cell], 1e-300), 1e-9, 1 - 1e-9
        )
        node, column = cell % k, order[cell // k]
        sides = np.array([np.maximum(node - 1, 0), np.minimum(node + 1, k - 1)])
        logs = np.log(self.weights[sides, column] / accuracy.weights[sides] + 1e-300)
        tilt = (logs[1] - logs[0]) / np.ptp(accuracy.grid[sides], axis=0) * widths[node]
        tilt = np.clip(tilt, -8, 8) + 1e-9
        place = np.cumsum(widths)[node] - accuracy.grid[0]
        place += (np.log1p(within * np.expm1(tilt)) / tilt - 1) * widths[node]
        first, last = self.points[0, column], self.points[-1, column]
        return first + place * (last - first) / np.ptp(accuracy.grid)


def _over_cells(weights: Array) -> Array:
    """Weights as integrals over cells: the midpoint rule's second-order error, put back."""
    flux = np.clip(np.diff(weights, axis=0) / 24, -weights[:-1] / 2, weights[1:] / 2)
    return weights + np.diff(flux, axis=0, prepend=0, append=0)


@dataclass
class _Panels:
    rows: Array
    start: Array
    stop: Array
    #: Whether nothing has yet been tried beyond each end.
    open_start: Array
    open_stop: Array

    def take(self, which: Array) -> _Panels:
        return _Panels(*(field[which] for field in vars(self).values()))

    @staticmethod
    def join(parts: list[_Panels]) -> _Panels:
        return _Panels(*map(np.concatenate, zip(*(vars(part).values() for part in parts))))

    def split(self, which: Array, at: Array) -> _Panels:
        head, tail = self.take(which), self.take(which)
        head.stop = tail.start = at[which]
        head.open_stop = tail.open_start = np.zeros(len(head.rows), bool)
        return _Panels.join([head, self.take(~which), tail])


def integrate(
    log_integrand: LogIntegrand,
    lower: Array,
    upper: Array,
    guess: tuple[Array, Array],
    breaks: Sequence[Array] = (),
    accuracy: Accuracy = FINE,
) -> Rule:
    """Integrate each row from `lower` to `upper`, which may be infinite.

    `guess` is a finite range within the bounds that should hold most of the mass.
    Each of `breaks` holds a point for each row where the integrand is not smooth.
    In the rule, column i belongs to row i, and further columns follow.
    """
    progress.step()
    n = len(lower)
    pending = _Panels(np.arange(n), *guess, guess[0] > lower, guess[1] < upper)
    if len(breaks):
        pending = _cut(pending, np.array(breaks))
    kept: list[tuple[Array, ...]] = []
    settled = np.full(n, _FLOOR)
    for _ in range(_MAX_ROUNDS):
        width = pending.stop - pending.start
        points = np.multiply.outer(accuracy.grid, width)
        points += pending.start
        logs = log_integrand(pending.rows, points)
        if not logs.min() > _FLOOR:
            logs = np.fmax(logs, _FLOOR)
        top = logs.max(axis=0)
        logs -= top
        heights = np.exp(logs)
        probes = accuracy.probes @ heights
        log_mass = top + np.log(probes[0] * width)
        total = _add_logs(settled, pending.rows, log_mass)
        # The height of each panel's top, if all of its row's mass lay evenly on the panel.
        level = np.minimum(top + np.log(width) - total[pending.rows], 50.0)
        error = np.exp(level) * np.einsum("cp,cp->p", probes[1:], probes[1:]) / probes[0]
        rough = (error > accuracy.tolerance) | _hides_peak(logs, level, accuracy.reach)
        # A panel at the limit of floating point cannot be improved.
        rough &= width > 1e-12 * np.abs(pending.start)
        further = _extensions(pending, logs, level, (lower, upper), accuracy)
        if rough.any():
            further.append(_refine(pending.take(rough), logs[:, rough] + level[rough], accuracy))
            log_mass[rough] = -np.inf
            total = _add_logs(settled, pending.rows, log_mass)
        settled = total
        kept.append((pending.rows, points, heights, log_mass, probes[0], rough))
        if not further:
            return _collect(kept, settled, accuracy)
        pending = _Panels.join(further)
        if len(pending.rows) > _MAX_PANELS_PER_ROW * n or np.abs(pending.stop).max() > 1e100:
            break
    raise ConvergenceError("An integral over a censored value did not converge.")


def _cut(whole: _Panels, breaks: Array) -> _Panels:
    """Cut each row's one panel at the breaks inside it, the rows' first pieces coming first."""
    inside = (whole.start < breaks) & (breaks < whole.stop)
    edges = np.sort(
        np.vstack([whole.start, np.where(inside, breaks, whole.stop), whole.stop]), axis=0
    )
    wanted = edges[1:] > edges[:-1]
    wanted[0] = True
    piece, rows = np.nonzero(wanted)
    start, stop = edges[piece, rows], edges[piece + 1, rows]
    at_stop = stop == whole.stop[rows]
    return _Panels(
        rows, start, stop, whole.open_start[rows] & (piece == 0), whole.open_stop[rows] & at_stop
    )


def _add_logs(totals: Array, rows: Array, logs: Array) -> Array:
    """Add to each row's log total the log masses of its panels."""
    top = totals.copy()
    np.maximum.at(top, rows, logs)
    # Exponentials that underflow are slow, and add nothing.
    old, new = np.maximum(totals - top, -100.0), np.maximum(logs - top[rows], -100.0)
    return top + np.log(np.exp(old) + np.bincount(rows, np.exp(new), len(top)))


def _potential(logs: Array) -> Array:
    """A ceiling for the log integrand near each node: a peak may hide beside a local maximum."""
    # An end node has one neighbour, which may be as high; the node after that shows the fall.
    slope = np.diff(logs, axis=0, prepend=logs[2:3], append=logs[-3:-2])
    peak = (slope[:-1] > 0) & (slope[1:] <= 0)
    return logs + peak * np.maximum(slope[:-1], -slope[1:])


def _hides_peak(logs: Array, level: Array, reach: float) -> Array:
    """Panels with a mode, too narrow for their nodes, that the error check cannot see."""
    rising = logs[1:] > logs[:-1]
    suspect = (rising[1:] > rising[:-1]).any(axis=0) | (level < 0)
    if suspect.any():
        values = logs[:, suspect] + level[suspect]
        ceiling = _potential(values)
        suspect[suspect] = ((ceiling > -reach / 2) & (ceiling > values + 4)).any(axis=0)
    return suspect


def _refine(panels: _Panels, logs: Array, accuracy: Accuracy) -> _Panels:
    """Trim panels to their live nodes, and halve those that this does not shrink enough."""
    live = _potential(logs) > np.minimum(logs.max(axis=0), 0) - accuracy.reach
    first = np.maximum(live.argmax(axis=0) - accuracy.margin, 0)
    last = len(live) + 1 - np.maximum(live[::-1].argmax(axis=0) - accuracy.margin, 0)
    width = panels.stop - panels.start
    start, stop = (
        panels.start + width * accuracy.fence[first],
        panels.start + width * accuracy.fence[last],
    )
    closed = np.zeros(len(start), bool)
    trimmed = _Panels(panels.rows, start, stop, closed, closed)
    return trimmed.split(stop - start > 0.75 * width, (start + stop) / 2)


def _extensions(
    panels: _Panels, logs: Array, level: Array, bounds: tuple[Array, Array], accuracy: Accuracy
) -> list[_Panels]:
    """New panels beyond each open end at which the integrand is alive or rising."""
    found, (lower, upper) = [], bounds
    for is_open, edge, inner in ((panels.open_start, 0, 1), (panels.open_stop, -1, -2)):
        if not is_open.any():
            continue
        decay = (logs[inner] - logs[edge]) / (accuracy.grid[1] - accuracy.grid[0])
        # An exponential tail holds its height over its rate of decay.
        alive = is_open & (np.exp(logs[edge] + level) > 20 * np.exp(-accuracy.reach) * decay)
        alive &= (decay != 0) | (logs[edge] + level > -accuracy.reach)
        if alive.any():
            old = panels.take(alive)
            step, closed = 2 * (old.stop - old.start), np.zeros(len(old.rows), bool)
            if edge == 0:
                start = np.maximum(old.start - step, lower[old.rows])
                found.append(_Panels(old.rows, start, old.start, start > lower[old.rows], closed))
            else:
                stop = np.minimum(old.stop + step, upper[old.rows])
                found.append(_Panels(old.rows, old.stop, stop, closed, stop < upper[old.rows]))
    return found


def _collect(kept: list[tuple[Array, ...]], log_integral: Array, accuracy: Accuracy) -> Rule:
    """Gather the accepted panels, the first n columns being one for each row in order."""
    n = len(log_integral)
    rows, points, heights, log_mass, mean, rough = (
        parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1) for parts in zip(*kept)
    )
    share = np.exp(log_mass - log_integral[rows]) / mean
    if len(rows) > n:
        good = np.flatnonzero(~rough & (share * mean > np.exp(-accuracy.reach)))
        lead = np.zeros(n, int)
        lead[rows[good]] = good
        order = np.concatenate([lead, good[lead[rows[good]] != good]])
        rows, share = np.concatenate([np.arange(n), rows[order[n:]]]), share[order]
        points, heights = points.take(order, axis=1), heights.take(order, axis=1)
    heights *= share
    heights *= accuracy.weights[:, None]
    return Rule(rows, points, heights, np.where(log_integral > _FLOOR / 2, log_integral, -np.inf))


def quantile_rule() -> tuple[Array, Array]:
    """Probabilities, and weights with which a law's quantiles at them give its means."""
    roots, weights = np.polynomial.legendre.leggauss(12)
    return (roots + 1) / 2, weights / 2
