"""SPARCC's integral equation, and the estimating function that follows from it.

The published equation asks the corrected score to have mean zero at every x. Where no row
is followed it has no stable solution, and the estimate comes to lean on the working law's
tail. So here the tail is one state whose outcome may have any distribution. Its correction
can be solved for in closed form, and leaves the weight `-cumulative / total` on each
followed state.
"""

from __future__ import annotations

import numpy as np
from scipy import special

from censreg.errors import ConvergenceError
from censreg.methods.sparcc_grid import Grid
from censreg.numerics.factors import Nodes, stacked
from censreg.numerics.louis import Evaluation, chunks
from censreg.numerics.sandwich import group_sums
from censreg.outcomes.capabilities import Discretisable
from censreg.typing import Array, Value

#: Times at which the error of the censoring model is followed through to the estimate.
_HAZARD_KNOTS = 6


class EfficientScore:
    """Each row's S - a(X), averaged over the states that it could be in."""

    def __init__(self, grid: Grid, params: Array) -> None:
        self.grid, self.outcome, self.design = grid, grid.outcome, grid.design
        design, m, time = self.design, grid.followed, grid.clock.time
        self.hazard = -grid.censoring.log_survival(grid.times[:, :m].T, grid.z).T
        self.slots = self.outcome.factor(design, varying=True).slots
        eta = grid.predictor.value(params, grid.nodes).T[:, :m]
        count = int(np.clip(1.2 * np.ptp(eta, axis=1).max() * grid.precision + 20, 20, 150))
        assert isinstance(self.outcome, Discretisable)
        self.y, self.log_spacing = self.outcome.support(
            design.y[..., grid.anchors], eta, params[grid.shapes], count
        )
        # A value seen in the tail counts as censored where the tail begins.
        seen = design.exact & (time < grid.edges[grid.cell, m])
        self.seen, self.hidden = np.flatnonzero(seen), np.flatnonzero(~seen)
        times, own = grid.times[grid.cell[self.seen], :m].T, time[self.seen]
        gap, columns = np.clip((times <= own).sum(axis=0) - 1, 0, m - 2), np.arange(len(own))
        start, stop = times[gap, columns], times[gap + 1, columns]
        self.left, self.share = gap + m * grid.cell[self.seen], (own - start) / (stop - start)

    def _scores(self, y: Value, eta: Value, columns: list[Value], params: Array) -> Array:
        """The complete-data score's features."""
        slope, *others = self.outcome.derivatives(y, [eta, *params[self.grid.shapes]]).first
        features = stacked(
            [*(slope if c is None else slope * c for c in columns), *others], slope.shape
        )
        return (
            features if np.isfinite(features.sum()) else np.nan_to_num(features, posinf=0, neginf=0)
        )

    def _joint(
        self, y: Value, eta: Value, mass: Array, params: Array, axis: int
    ) -> tuple[Array, Array]:
        """The outcome's log density, and each state's mass times that density, up to a factor."""
        logs = np.fmax(self.outcome.log_density(y, [eta, *params[self.grid.shapes]]), -1e30)
        return logs, mass * np.exp(np.maximum(logs - logs.max(axis, keepdims=True), -200))

    def _correction(self, params: Array, mass: Array, drops: Array) -> Array:
        """Solve for a. Arrays are shaped (cells, outcome values, states), after any features."""
        m, expansion = self.grid.followed, self.grid.predictor.expand(params, self.grid.nodes)
        y, eta = self.y[..., None], expansion.value.T[:, None]
        columns = [c if c is None else c.T[:, None, :m] for c in expansion.first]
        logs, joint = self._joint(y, eta, mass[:, None], params, axis=2)
        given_x = special.softmax(logs[..., :m] + self.log_spacing[..., None], axis=1)
        beyond = np.cumsum(joint[..., ::-1], axis=2)[..., ::-1][..., : m + 1]
        cumulative = np.cumsum(drops[:, None] / beyond, axis=2)
        reached, remaining = cumulative[..., :m], 1 - cumulative[..., :m] / cumulative[..., m:]
        # The kernel joining states j <= k is reached[j] * remaining[k].
        early, late = given_x * reached, given_x * remaining
        before, after = joint[..., :m] * reached, joint[..., :m] * remaining
        matrix = np.triu(early.transpose(0, 2, 1) @ after) + np.tril(
            late.transpose(0, 2, 1) @ before, -1
        )
        matrix += np.eye(m) * (1 - np.cumsum(drops[:, None, :m], axis=2))
        target = [
            np.triu(early.transpose(0, 2, 1) @ (after * score)).sum(axis=2)
            + np.tril(late.transpose(0, 2, 1) @ (before * score), -1).sum(axis=2)
            for score in self._scores(y, eta[..., :m], columns, params)
        ]
        return np.linalg.solve(matrix, np.stack(target, axis=2)).transpose(2, 0, 1)

    def by_row(self, params: Array, hazard: Array | None = None) -> Array:
        """Each row's weighted estimating function."""
        grid, design = self.grid, self.design
        followed = np.exp(-(self.hazard if hazard is None else hazard))
        mass, drops = grid.masses(params), -np.diff(followed, axis=1, prepend=1, append=0)
        found = Evaluation.blank(grid.shapes.stop, len(design))
        with np.errstate(all="ignore"):
            table = self._correction(params, mass, drops)
            rows, flat = self.seen, table.reshape(len(table), -1)
            expansion = grid.predictor.expand(
                params, Nodes(rows, [design.x[0].lower[None, rows]], [False])
            )
            means = self._scores(
                design.y[..., rows], expansion.value, list(expansion.first), params
            )[:, 0]
            means -= flat[:, self.left] * (1 - self.share) + flat[:, self.left + 1] * self.share
            found.records.append((rows, self.slots, means * design.weights[rows]))
            for part in chunks(len(self.hidden), grid.times.shape[1]):
                rows = self.hidden[part]
                means = self._hidden_means(rows, params, mass, drops, table)
                found.records.append((rows, self.slots, means * design.weights[rows]))
        scores = found.scores()
        if not np.isfinite(scores.sum()):
            raise ConvergenceError("The efficient score is not finite.", instead=["augmented"])
        return scores

    def _hidden_means(
        self, rows: Array, params: Array, mass: Array, drops: Array, table: Array
    ) -> Array:
        """The mean corrected score of censored rows. Arrays are shaped (states, rows)."""
        grid, m, y = self.grid, self.grid.followed, self.design.y[..., rows]

        def own(values: Array) -> Array:
            return values.swapaxes(-1, -2).take(grid.cell[rows], axis=-1)

        x = grid.clock.value_at(own(grid.times), rows)
        expansion = grid.predictor.expand(params, Nodes(rows, [x], [False]))
        joint = self._joint(y, expansion.value, own(mass), params, axis=0)[1]
        # Products with a triangle of ones are several times quicker than cumulative sums here.
        beyond = np.triu(np.ones((m + 1, len(joint)))) @ joint
        cumulative = np.tril(np.ones((m + 1, m + 1))) @ (own(drops) / beyond)
        edges = grid.edges[:, : m + 1]
        allowed = (own(edges[:, 1:]) - grid.clock.time[rows]) / own(np.diff(edges, axis=1))
        allowed, joint = np.clip(allowed, 0, 1), joint[:m]
        total = np.einsum("kp,kp->p", joint, allowed) + beyond[m]
        weights = joint * (allowed - cumulative[:m] / cumulative[m])
        columns = [c if c is None else c[:m] for c in expansion.first]
        corrected = self._scores(y, expansion.value[:m], columns, params) - own(table)
        return np.einsum("kp,fkp->fp", weights, corrected) / total

    def with_jacobian(self, params: Array, se: Array) -> tuple[Array, Array]:
        """The rows, and their sum's derivatives in as many parameters as `se` has scales for."""
        rows, moves = self.by_row(params), np.eye(len(se), len(params)) * 1e-4 * se[:, None]
        changes = [(self.by_row(params + move) - rows).sum(axis=0) for move in moves]
        return rows, np.transpose(changes) / (1e-4 * se)

    def censoring_adjustment(self, params: Array, rows: Array) -> Array | None:
        """Each row's influence on the sum, through the censoring model.

        A cell's rows depend on its own hazard only, so all cells are moved at once.
        """
        grid, m, step = self.grid, self.grid.followed, 1e-6
        knots = np.linspace(0, m - 1, _HAZARD_KNOTS + 1).round().astype(int)
        loads = []
        for hat in np.eye(len(knots))[1:]:
            moved = self.by_row(params, self.hazard + step * np.interp(np.arange(m), knots, hat))
            loads.append(group_sums(moved - rows, grid.cell) / step)
        times, z = grid.times[:, knots[1:]].T.ravel(), np.tile(grid.z, (_HAZARD_KNOTS, 1))
        return grid.censoring.adjustment(times, z, np.vstack(loads).T)
