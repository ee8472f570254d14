"""A joint law for several censored covariates: f(x1 | z) f(x2 | x1, z) and so on.

Each law takes the earlier covariates, on their own scales, as further covariates. So normal
and lognormal laws together make a multivariate normal.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from censreg.design.design import Covariates, Design
from censreg.errors import DataError, OptionError
from censreg.laws import NPMLE, Law, LogNormal, Normal, Spline
from censreg.laws.choice import choose_law
from censreg.laws.fitted import Expectation, FittedLaw, Functions, fit_law
from censreg.laws.registry import density_law
from censreg.laws.terms import LawTerms
from censreg.likelihood.box_nodes import Axis, BoxNodes
from censreg.numerics.boxes import Shape
from censreg.numerics.factors import Columns, Factor, IndexedFactor, Nodes
from censreg.numerics.louis import Block, Piece, chunks, joint_log_density
from censreg.numerics.quadrature import ROUGH, Rule
from censreg.numerics.scaling import Scaling
from censreg.reading.censored import Censored
from censreg.typing import Array

MAX_COVARIATES = 12
#: Nodes are stored between passes, and this many values take 1.6 GB.
MAX_STORED = 200_000_000


@dataclass(frozen=True, eq=False)
class JointLaw:
    """The laws, with the scaling of each one's covariates and rough parameters."""

    laws: list[Law]
    scalings: list[Scaling]
    start: Array
    #: Each covariate's name, and the centre and spread of its values on its law's scale.
    names: list[str]
    centres: Array
    spreads: Array
    #: Each law's standard deviation about its index, which sets the scale of a search.
    widths: Array
    #: That of the laws in their censored ranges, on the scales of their integrals.
    shape: Shape

    @property
    def name(self) -> str:
        """The laws' names."""
        return ", ".join(dict.fromkeys(law.name for law in self.laws))

    @property
    def flexible(self) -> bool:
        """Whether some law has parameters that little but its prior holds."""
        return any(law.accuracy is not None for law in self.laws)

    @property
    def parts(self) -> list[slice]:
        """Where each law's parameters lie among the joint law's."""
        sizes = [len(law.parameter_names(s.names)) for law, s in zip(self.laws, self.scalings)]
        ends = np.cumsum([0, *sizes])
        return [slice(*pair) for pair in pairwise(ends)]

    def axes(self, vector: Array) -> list[Axis]:
        """For each covariate, the scale on which its integrals are easiest."""
        return [
            Axis(law.positive, 0.0, 1.0, own)
            if (own := law.normal_scale(vector[part]))
            else Axis(law.positive, centre, width)
            for law, part, centre, width in zip(self.laws, self.parts, self.centres, self.widths)
        ]

    def unconstrained_names(self, covariates: Sequence[str]) -> list[str]:
        """Names of all the parameters."""
        return [
            f"{name}: {own}"
            for name, law, scaling in zip(self.names, self.laws, self.scalings)
            for own in law.unconstrained_names(scaling.names)
        ]

    def to_user(self, scaling: Scaling) -> Array:
        """As for one law."""
        return block_diag(*(law.to_user(s) for law, s in zip(self.laws, self.scalings)))

    def penalty(self, z: Array) -> Array:
        """As for one law."""
        widths = (len(scaling.names) for scaling in self.scalings)
        return block_diag(*(law.penalty(np.empty((0, w))) for law, w in zip(self.laws, widths)))


def choose_joint_law(
    laws: Any,
    x: Sequence[Censored],
    covariates: Covariates,
    weights: Array,
    positive: Sequence[bool],
    free_tails: bool = False,
) -> tuple[JointLaw, list[Array]]:
    """Settle each law in turn, with the earlier covariates filled in; return those fills too."""
    if len(x) > MAX_COVARIATES:
        raise DataError(
            f"There are {len(x)} censored covariates, and a joint law takes up to "
            f"{MAX_COVARIATES}.",
            "Use fewer.",
            ["auto", "complete_case"],
        )
    chosen, scalings, starts, filled, moments = [], [], [], [], []
    for wanted, column, known in zip(laws, x, positive):
        if wanted in ("km", "npmle") or isinstance(wanted, NPMLE):
            raise OptionError(
                "A stratified law cannot depend on another censored covariate. Use "
                "'cox' or 'spline'."
            )
        law = density_law(wanted)
        law = law.for_fixed_nodes(column) if isinstance(law, Spline) else law
        law = choose_law(law, column, covariates, weights, known)
        if free_tails and _at_one_limit(column):
            law = law.with_free_tails(column)
        vector = fit_law(law, column, covariates, weights, tolerance=0.1).vector
        terms = LawTerms(law, column, covariates.matrix, accuracy=ROUGH)
        t, variance = terms.natural_moments(vector)
        residual = t - covariates.matrix @ np.linalg.lstsq(covariates.matrix, t, rcond=None)[0]
        own = Covariates.of(
            t[:, None], [f"log {column.name}" if law.positive else column.name], weights
        )
        width = np.sqrt(np.average(residual**2 + variance, weights=weights))
        chosen.append(law)
        scalings.append(covariates.scaling)
        starts.append(vector)
        moments.append([own.scaling.center[1], own.scaling.spread[1], width])
        filled.append(np.exp(t) if law.positive else t)
        covariates = covariates.joined(own)
    names = [column.name for column in x]
    shape = max(map(_shape, chosen, starts, x))
    centres, spreads, widths = np.transpose(moments)
    start = np.concatenate(starts)
    return JointLaw(chosen, scalings, start, names, centres, spreads, widths, shape), filled


def _shape(law: Law, vector: Array, x: Censored) -> Shape:
    if type(law) in (Normal, LogNormal):
        return Shape.NORMAL
    # A spline has no knots past its one limit.
    return Shape.NEARLY_NORMAL if _at_one_limit(x) and law.normal_scale(vector) else Shape.ANY


def _at_one_limit(x: Censored) -> bool:
    """Whether every integral lies past the last bound, where a free tail's density jumps."""
    first, last = x.horizons
    return bool((x.exact | (x.upper <= first) | (x.lower >= last)).all())


class JointLawTerms:
    """A joint law's terms in a likelihood, on given rows; its parameters begin at `start`."""

    def __init__(
        self, joint_law: JointLaw, x: Sequence[Censored], z: Array, start: int = 0
    ) -> None:
        self.joint_law, self.x, self.start = joint_law, x, start
        self.positive = [law.positive for law in joint_law.laws]
        ends = np.array([law.bounds(c) for law, c in zip(joint_law.laws, x)])
        self.lower, self.upper = ends[:, 0], ends[:, 1]
        self.factors: list[Factor] = []
        for j, (law, part) in enumerate(zip(joint_law.laws, joint_law.parts)):
            earlier = [
                partial(_standardised, k, joint_law.centres[k], joint_law.spreads[k])
                for k in range(j)
            ]
            columns = Columns(np.hstack([law.fenced(z), np.zeros((len(z), j))]), earlier)
            predictors = law.predictors(columns, start + part.start)
            self.factors.append(IndexedFactor(law, partial(_natural, j), predictors))

    def jacobian(self, weights: Array) -> Array:
        """What turns the densities of exact values on the log scale into densities of X."""
        logged = (self.lower == self.upper) & np.array(self.positive)[:, None]
        return -np.where(logged, self.lower, 0).sum(axis=0) * weights

    def entry_bounds(self) -> tuple[Array, Array] | None:
        """The box that every row had to be in, if there is delayed entry."""
        if all(x.entry is None for x in self.x):
            return None
        ends = [law.bounds(x.unbounded()) for law, x in zip(self.joint_law.laws, self.x)]
        return np.array([low for low, _ in ends]), np.array([high for _, high in ends])

    def block(
        self,
        params: Array,
        weights: Array,
        effort: int,
        others: Sequence[Factor] = (),
        shape: Shape = Shape.NORMAL,
        bounds: tuple[Array, Array] | None = None,
        rng: np.random.Generator | None = None,
    ) -> Block:
        """Nodes adapted at `params`, which then stay fixed.

        `shape` is that of `others`. With `rng`, the nodes are a
        weighted random sample in every row.
        """
        factors, (lower, upper) = [*others, *self.factors], bounds or (self.lower, self.upper)
        open_count = (lower < upper).sum(axis=0)
        if open_count[weights != 0].sum() * 32 * effort * len(lower) > 4 * MAX_STORED:
            raise DataError(
                "These rows and censored covariates need more memory for their integrals than the "
                "limit of 1.6 GB.",
                "Use fewer of either.",
                ["auto", "complete_case"],
            )
        axes, shape = self.joint_law.axes(params[self.start :]), max(self.joint_law.shape, shape)
        log_integrand = partial(joint_log_density, factors, params)
        layer, stored = BoxNodes(axes, log_integrand, shape, effort, rng), []
        for d in np.unique(open_count[weights != 0]):
            rows = np.flatnonzero((open_count == d) & (weights != 0))
            with np.errstate(all="ignore"):
                for part in chunks(len(rows), layer.nodes_per_row(d), factors):
                    stored.append(layer.lay(rows[part], lower[:, rows[part]], upper[:, rows[part]]))
        return Block(factors, partial(_weigh, factors, stored), weights, fixed=True)

    def draw(
        self, params: Array, rng: np.random.Generator, others: Sequence[Factor], shape: Shape
    ) -> list[Array]:
        """One draw of every censored value, by resampling a weighted sample."""
        values = np.array([x.lower for x in self.x])
        censored = (self.lower < self.upper).any(axis=0).astype(float)
        with np.errstate(all="ignore"):
            for piece in self.block(params, censored, 4, others, shape, rng=rng).pieces(params):
                totals, columns = np.cumsum(piece.rule.weights, axis=0), np.arange(len(piece.rows))
                pick = (totals[:-1] < rng.random(len(columns))).sum(axis=0)
                values[:, piece.rows] = [x[pick, columns] for x in piece.nodes.x]
        return [np.clip(value, x.lower, x.upper) for value, x in zip(values, self.x)]


def _natural(number: int, nodes: Nodes) -> Array:
    return nodes.natural[number]


def _standardised(number: int, centre: float, spread: float, nodes: Nodes) -> Array:
    t = nodes.natural[number]
    return nodes.remember(t, lambda: (t - centre) / spread)


def _weigh(
    factors: Sequence[Factor], stored: Sequence[tuple[Nodes, Array]], params: Array
) -> Iterator[Piece]:
    for kept, log_weights in stored:
        # A fresh view, so that what is worked out for one pass is not kept with the nodes.
        nodes = Nodes(kept.rows, kept.natural, kept.positive)
        rule = Rule.weighing(joint_log_density(factors, params, nodes) + log_weights)
        yield Piece(nodes.rows, nodes, rule)


class FittedJointLaw(list[FittedLaw]):
    """The fitted laws of several censored covariates, each given those before it."""

    #: As for one law.
    prior_covariance: Array | None = None

    def __init__(
        self, joint_law: JointLaw, vector: Array, covariance: Array, influence: Array
    ) -> None:
        super().__init__(
            FittedLaw(law, scaling, vector[part], covariance[part, part], influence[:, part])
            for law, scaling, part in zip(joint_law.laws, joint_law.scalings, joint_law.parts)
        )
        self.joint_law, self.name = joint_law, joint_law.name
        self.vector, self.covariance, self.influence = vector, covariance, influence

    @property
    def params(self) -> pd.Series:
        """Every law's parameters."""
        return pd.concat([law.params for law in self], keys=self.joint_law.names)

    def expect(
        self,
        x: Sequence[Censored],
        z: Array,
        functions: Functions,
        count: int,
        gradients: bool = False,
    ) -> Expectation:
        """Average functions of all the covariates within each censored row's bounds."""
        terms = JointLawTerms(self.joint_law, x, z)
        found = Expectation.blank(count, len(z), len(self.vector) if gradients else None)
        censored = (terms.lower < terms.upper).any(axis=0).astype(float)
        with np.errstate(all="ignore"):
            for piece in terms.block(self.vector, censored, 8, shape=Shape.ANY).pieces(self.vector):
                found.add(piece, np.array(functions(piece.nodes)), terms.factors, self.vector)
        return found

    def average(
        self, design: Design, functions: Functions, count: int, gradients: bool = False
    ) -> Expectation:
        """`expect`, for the rows of a design."""
        return self.expect(design.x, design.covariates["x"].matrix, functions, count, gradients)

    def means(self, x: Sequence[Censored], z: Array) -> list[Array]:
        """The mean of each covariate, given the bounds of all of them."""
        values = self.expect(x, z, lambda nodes: nodes.x, len(x)).values
        return [np.clip(value, column.lower, column.upper) for value, column in zip(values, x)]
