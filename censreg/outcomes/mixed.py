"""The linear mixed model, fitted by maximum likelihood.

Its unit is the subject, whose whole term of the likelihood sits on its first row. The shapes
are log sigma, then the Cholesky factor of the random effects' covariance over sigma squared.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from censreg.design.design import Covariates, Design
from censreg.errors import DataError, OptionError
from censreg.numerics.derivatives import Derivatives, central_differences
from censreg.numerics.distributions import LOG_ROOT_2PI
from censreg.numerics.factors import Factor, Nodes, Scores, Slot, second_moments, stacked
from censreg.numerics.groups import cross_products, less_group_fits
from censreg.numerics.louis import Likelihood, point_block
from censreg.numerics.sandwich import group_sums
from censreg.numerics.scaling import Scaling
from censreg.outcomes.base import OrdinaryFit
from censreg.outcomes.capabilities import Need, SubjectEffects
from censreg.outcomes.layout import ParameterBlock
from censreg.outcomes.least_squares import LeastSquares, Whitener
from censreg.outcomes.normal import NormalOutcome
from censreg.typing import Array, Value

MAX_EFFECTS = 4


class Mixed(NormalOutcome, SubjectEffects):
    """Random effects for the columns of `re_formula`, correlated with one another."""

    name, title = "mixedlm", "Linear mixed model"
    uses_t = False
    states_only_mean, uncounted = False, frozenset()

    def __init__(self, scaling: Scaling, intercept: bool = True) -> None:
        self.scaling, self.first = scaling, int(not intercept)
        self.q = len(scaling.names) - self.first
        if not 0 < self.q <= MAX_EFFECTS:
            raise OptionError(
                f"re_formula must give 1 to {MAX_EFFECTS} random effects, not {self.q}."
            )
        self.shape_names: tuple[str, ...] = (
            "sigma",
            *(f"cholesky {i + 1},{j + 1}" for i, j in zip(*np.tril_indices(self.q))),
        )

    def shape_blocks(self) -> list[ParameterBlock]:
        return [
            ParameterBlock.plain("sigma", ["sigma"], "log"),
            ParameterBlock.plain("cholesky", self.shape_names[1:]),
        ]

    def effects(self, design: Design) -> Array:
        """The random effects' columns; without an intercept, they cannot be centred."""
        shift = self.first * self.scaling.center / self.scaling.spread
        return (design.covariates["re"].matrix + shift)[:, self.first :]

    def root(self, shapes: Sequence[Value] | Array) -> Array:
        """The Cholesky factor of the effects' covariance, relative to the residual variance."""
        root = np.zeros((self.q, self.q))
        root[np.tril_indices(self.q)] = shapes[1:]
        return root

    def details(self, shapes: Array) -> dict[str, Any]:
        if len(shapes) == 1:
            return {}
        root = (
            self.scaling.to_user[self.first :, self.first :] @ self.root(shapes) * np.exp(shapes[0])
        )
        names = list(self.scaling.names[self.first :])
        return {"cov_re": pd.DataFrame(root @ root.T, names, names)}

    def report(self, shapes: Array) -> dict[str, float]:
        if len(shapes) == 1:
            return {"sigma": float(np.exp(shapes[0]))}
        table = self.details(shapes)["cov_re"]
        found, names = {"sigma": float(np.exp(shapes[0]))}, table.index
        for i, j in zip(*np.tril_indices(self.q)):
            found[f"var({names[i]})" if i == j else f"cov({names[j]}, {names[i]})"] = table.iat[
                i, j
            ]
        return found

    def lacks(self, design: Design) -> dict[Need, str]:
        reason = "needs one censored value per subject, and this one varies by visit"
        return ({} if design.per_subject else {Need.ONE_VALUE_PER_TERM: reason}) | super().lacks(
            design
        )

    def first_rows(self, design: Design, weights: Array | None = None) -> Array:
        assert design.groups is not None
        rows = np.flatnonzero(design.weights if weights is None else weights)[::-1]
        first = np.zeros(design.groups.max() + 1, int)
        first[design.groups[rows]] = rows
        return first[design.groups]

    def _subject_weights(self, design: Design, weights: Array) -> Array:
        first = self.first_rows(design, weights)
        if not np.allclose(weights, weights[first] * (weights != 0)):
            raise DataError(
                "In a mixed model each subject has one weight. Make weights constant within groups."
            )
        return weights * (first == np.arange(len(design)))

    def unit_weights(self, design: Design) -> tuple[Array, Array]:
        weights = self._subject_weights(design, design.weights)
        return weights * design.outcome_counts, weights

    def start(self, y: Array, exog: Array, offset: Value, weights: Array) -> Array:
        fitted = super().start(y, exog, offset, weights)
        fitted[-1] -= 0.3
        return np.append(fitted, 0.7 * np.eye(self.q)[np.tril_indices(self.q)])

    def prior_scale(self, design: Design) -> tuple[Array, Value, Array]:
        centre, unit, shapes = super().prior_scale(design)
        return centre, unit, np.append(shapes, np.eye(self.q)[np.tril_indices(self.q)])

    def penalty(self, design: Design) -> Array:
        # Where a variance is zero the entries beside it are arbitrary, and this settles them.
        penalty, factor = (
            super().penalty(design),
            self.layout(design).positions("cholesky"),
        )
        penalty[factor, factor] = 1e-7
        return penalty

    def factor(self, design: Design, varying: bool) -> Factor:
        return SubjectFactor(self, design, design.weights != 0, varying)

    def likelihood(self, design: Design, weights: Array) -> Any:
        units = self._subject_weights(design, weights)
        block = point_block(
            [SubjectFactor(self, design, weights != 0, False)], np.flatnonzero(units), units
        )
        return Likelihood([block], self.size(design), len(design), penalty=self.penalty(design))

    def classical(self, fit: OrdinaryFit) -> tuple[Array, Array]:
        p = len(fit.coefficients)
        return fit.bread[:p, :p], fit.shapes

    def as_least_squares(self, fit: OrdinaryFit) -> LeastSquares:
        (eta, columns), whiten = (
            self.slopes(fit),
            self.whitener(fit.design, fit.shapes, fit.weights),
        )
        errors = np.zeros((len(columns), 1))
        errors[fit.rows, 0] = fit.design.y[fit.rows] - eta
        return LeastSquares(columns, whiten, whiten(whiten(errors))[:, 0])

    def whitener(self, design: Design, shapes: Array, weights: Array) -> Whitener:
        groups, used = design.groups, (weights != 0)[:, None]
        assert groups is not None
        k = self.effects(design) @ self.root(shapes) * used
        values, vectors = np.linalg.eigh(cross_products(k, groups))
        roots = np.sqrt(1 + np.maximum(values, 0))
        inner = (vectors / (roots * (1 + roots))[:, None]) @ vectors.transpose(0, 2, 1)
        scale = np.sqrt(weights)[:, None] * np.exp(-shapes[0])
        return lambda columns: less_group_fits(columns * used, k, inner, groups) * scale

    def residuals(self, design: Design, covariates: Covariates) -> tuple[Array, Array]:
        assert design.groups is not None
        rows = np.column_stack(NormalOutcome().residuals(design, covariates))
        residual, index = (
            group_sums(rows, design.groups)[design.groups].T
            / np.bincount(design.groups)[design.groups]
        )
        return residual, index

    def summaries(self, design: Design, covariates: Covariates) -> dict[str, Array]:
        return {"outcome": self.residuals(design, covariates)[0]}

    def shape_runaway(self, name: str) -> str:
        return "The random effects do not settle. Use fewer of them; each needs more visits."

    def mean_effects(self, design: Design, shapes: Array, residual: Array, noise: Any = 0) -> Array:
        """Each subject's effects given its residuals; standard normal `noise` makes them a draw."""
        assert design.groups is not None
        k = self.effects(design) @ (root := self.root(shapes))
        lower = np.linalg.cholesky(np.eye(self.q) + cross_products(k, design.groups))
        pull = np.linalg.solve(lower, group_sums(k * residual[:, None], design.groups)[..., None])
        return (
            np.linalg.solve(lower.transpose(0, 2, 1), pull + np.exp(shapes[0]) * noise)[..., 0]
            @ root.T
        )

    def draw_effects(self, design: Design, params: Array, rng: np.random.Generator) -> Array:
        assert design.groups is not None
        p, noise = design.exog.shape[1], rng.normal(size=(design.groups.max() + 1, self.q, 1))
        residual = design.y - design.exog @ params[:p] - design.offset
        draws = self.mean_effects(design, params[p:], residual, noise)
        return np.einsum("nq,nq->n", self.effects(design), draws[design.groups])


@dataclass
class _Visits:
    """The visits behind some nodes' columns, each of which stands for a subject."""

    rows: Array
    owner: Array
    adder: Any
    #: The design's columns at each visit, over the nodes if they hold X.
    columns: list[Array]

    def sums(self, values: Array) -> Array:
        """Sum the last axis within subjects."""
        return (self.adder @ values.reshape(-1, len(self.rows)).T).T.reshape(*values.shape[:-1], -1)


class SubjectFactor:
    """The density of all of a subject's outcomes.

    Minus twice its log is c + a r'r - u'Bu, with r the residuals and u their sums against the
    effects' columns. Only c, a and B hold the shapes, and they do not vary over nodes.
    """

    def __init__(self, outcome: Mixed, design: Design, used: Array, varying: bool) -> None:
        assert design.groups is not None
        self.outcome, self.design, self.varying, self.groups = (
            outcome,
            design,
            varying,
            design.groups,
        )
        self.p, self.effects = design.exog.shape[1], outcome.effects(design).T
        self.slots = [Slot(np.array([j])) for j in range(outcome.size(design))]
        self.order = np.flatnonzero(used)[np.argsort(self.groups[used], kind="stable")]
        self.counts = np.bincount(self.groups, used).astype(int)
        self.gram = cross_products(self.effects.T * used[:, None], self.groups)
        self.y = design.y - design.offset
        self._memory: dict[Any, Any] = {}

    def _visits(self, nodes: Nodes) -> _Visits:
        counts, design = self.counts[self.groups[nodes.rows]], self.design
        owner, ends = np.repeat(np.arange(len(counts)), counts), np.append(0, np.cumsum(counts))
        first = (np.cumsum(self.counts) - self.counts)[self.groups[nodes.rows]]
        rows = self.order[np.arange(ends[-1]) + (first - ends[:-1])[owner]]
        columns = list(design.exog.T[:, rows])
        if self.varying:
            moving = design.varying.at(rows, [x.take(owner, axis=1) for x in nodes.x])
            for j, column in zip(design.varying.positions, moving):
                columns[j] = column
        adder = sparse.csr_array((np.ones(len(rows)), np.arange(len(rows)), ends))
        return _Visits(rows, owner, adder, columns)

    def _coefficients(self, *shapes: float) -> Array:
        """c, a and minus B of every subject, shaped (2 + q * q, subjects)."""
        root, a = self.outcome.root(shapes), np.exp(-2 * shapes[0])
        inner = np.eye(len(root)) + root.T @ self.gram @ root
        c = 2 * self.counts * (shapes[0] + LOG_ROOT_2PI) + np.linalg.slogdet(inner)[1]
        b = a * root @ np.linalg.inv(inner) @ root.T
        return np.vstack([c, np.full(len(c), a), -b.reshape(len(c), -1).T])

    def _shaped(self, params: Array, slopes: bool) -> Any:
        """The coefficients or their derivatives, worked out once for each set of shapes."""
        shapes = tuple(params[self.p : len(self.slots)])
        if self._memory.get("shapes") != shapes:
            self._memory = {"shapes": shapes, False: self._coefficients(*shapes)}
        if slopes not in self._memory:
            self._memory[slopes] = central_differences(self._coefficients, shapes, 1e-4)
        return self._memory[slopes]

    def _statistics(self, params: Array, nodes: Nodes) -> tuple[_Visits, Array, Array, Array]:
        visits = nodes.remember(self, lambda: self._visits(nodes))
        residual = np.atleast_2d(
            self.y[visits.rows] - sum(b * c for b, c in zip(params, visits.columns))
        )
        u = visits.sums(self.effects[:, None, visits.rows] * residual)
        square = visits.sums(residual * residual)
        statistics = stacked(
            [1.0, square, *(u[:, None] * u).reshape(-1, *square.shape)], square.shape
        )
        return visits, residual, u, statistics

    def log_density(self, params: Array, nodes: Nodes) -> Array:
        own = self._shaped(params, False)[:, self.groups[nodes.rows]]
        return -0.5 * np.einsum("sp,skp->kp", own, self._statistics(params, nodes)[3])

    def scores(self, params: Array, nodes: Nodes, weights: Array) -> Scores:
        visits, residual, u, statistics = self._statistics(params, nodes)
        subjects, p, q, m = self.groups[nodes.rows], self.p, len(u), len(self.slots)
        own, found = self._shaped(params, False)[:, subjects], self._shaped(params, True)
        assert isinstance(found, Derivatives)
        slopes = np.array(found.first)[..., subjects]
        columns = stacked(visits.columns, residual.shape)
        along = visits.sums(columns * residual)
        loads = np.array([visits.sums(columns * effect) for effect in self.effects[:, visits.rows]])
        b = own[2:].reshape(q, q, -1)
        features = own[1] * along + np.einsum(
            "ajkp,akp->jkp", loads, np.einsum("abp,bkp->akp", b, u)
        )
        dense = np.zeros((m, m, len(subjects)))
        dense[:p, :p] = -own[1] * visits.sums(
            second_moments(columns, weights.take(visits.owner, axis=1))
        )
        dense[:p, :p] -= np.einsum(
            "ajkp,alkp->jlp", loads * weights, np.einsum("abp,bjkp->ajkp", b, loads)
        )
        crossed = np.einsum("ajkp,bkp->abjp", loads, u * weights).reshape(q * q, p, -1)
        crossed = np.concatenate([np.einsum("jkp,kp->jp", along, weights)[None], crossed])
        dense[:p, p:] = np.einsum("sjp,fsp->jfp", crossed, slopes[:, 1:])
        means = np.einsum("skp,kp->sp", statistics, weights)
        for (i, j), bend in found.second.items():
            dense[p + i, p + j] = -0.5 * np.einsum("sp,sp->p", bend[:, subjects], means)
        return Scores(
            [*features, *(-0.5 * np.einsum("fsp,skp->fkp", slopes, statistics))], {}, dense
        )
