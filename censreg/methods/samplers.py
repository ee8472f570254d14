"""The two samplers behind ``method="bayes"``. Each runs one chain at a time, and pickles."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from censreg.design.design import Design
from censreg.errors import NotApplicableError
from censreg.likelihood.model import JointModel
from censreg.likelihood.priors import Prior, joint_prior, outcome_prior
from censreg.likelihood.sampled import SampledLikelihood, cheapest_level
from censreg.likelihood.search import JointFit
from censreg.numerics.chains import metropolis
from censreg.numerics.factors import Nodes
from censreg.numerics.newton import inverse_information, maximize
from censreg.outcomes.base import Outcome
from censreg.typing import Array

#: A chain's draws of the parameters, and any draws that it made of the censored values.
Chain = tuple[Array, Array | None]
_KEPT_IMPUTATIONS = 25
#: The draws of a first, short chain, and how many draws the nodes are checked at.
_PILOT, _CHECKED = 150, 20


class Marginal:
    """Metropolis on the likelihood with the censored values integrated out."""

    #: The steps for each kept draw, in each attempt. The second has better proposals.
    thinning = (1, 1, 3, 10)

    def __init__(
        self, outcome: Outcome, design: Design, x_model: Any, priors: Mapping[str, Any] | None
    ) -> None:
        self.joint = joint = JointModel(outcome, design, x_model)
        self.names, self.to_user, self.law_name = joint.names, joint.to_user, joint.law.name
        self.outcome, self.prior = joint.outcome, joint_prior(joint, priors)
        # Under separation the likelihood alone has no maximum to start from.
        plain, joint.outcome = (
            joint.outcome,
            joint.outcome.regularised(joint.design.y, design.weights),
        )
        start, joint.outcome = joint.fit().params, plain
        likelihood = joint.likelihood(start)
        mode = maximize(lambda params: self.prior.added_to(likelihood(params), params), start, 1e-2)
        self.mode = JointFit.at(mode, likelihood, joint.n_outcome)
        self.centre, self.level = mode.params, 0
        self.root = np.linalg.cholesky(inverse_information(mode.surface.hessian))
        self._likelihood: SampledLikelihood | None = None
        pilot = self.chain(_PILOT, 1, np.random.default_rng(0))[0]
        self._check_nodes(pilot)

    def __getstate__(self) -> dict[str, Any]:
        # It holds closures, so each process builds its own.
        return vars(self) | {"_likelihood": None}

    def chain(self, draws: int, thin: int, rng: np.random.Generator) -> Chain:
        """One chain."""
        likelihood = self._likelihood = self._likelihood or SampledLikelihood(
            self.joint, self.mode.params, self.level
        )

        def target(params: Array) -> float:
            return likelihood(params) + self.prior(params)

        return metropolis(target, self.centre, self.root, draws, thin, rng), None

    def _check_nodes(self, draws: Array) -> None:
        """Take more nodes from now on, if they were too few at these draws."""
        some = draws[:: len(draws) // _CHECKED]
        level = cheapest_level(self.joint, self.mode.params, some, self.level)
        if level != self.level:
            self.level, self._likelihood = level, None

    def learn(self, draws: Array) -> None:
        """Shape the next proposals, and check the nodes, by draws that have not mixed yet."""
        flat = draws.reshape(-1, draws.shape[2])
        self.centre = flat.mean(axis=0)
        self.root = np.linalg.cholesky(
            0.9 * np.cov(flat, rowvar=False) + 0.2 * self.root @ self.root.T
        )
        self._check_nodes(flat)


class Gibbs:
    """Alternates the outcome's parameters with a Dirichlet law and the censored values."""

    thinning = (1, 3, 10)

    def __init__(
        self, outcome: Outcome, design: Design, law: Any, priors: Mapping[str, Any] | None
    ) -> None:
        if len(design.x) > 1 or design.x[0].entry is not None:
            raise NotApplicableError(
                "The Dirichlet laws take one censored covariate, without delayed entry. Use the "
                "spline law, which is flexible too."
            )
        self.outcome, self.design = outcome.parametric(design)
        self.law, self.law_name, layout = law, law.name, self.outcome.layout(self.design)
        self.names, self.to_user = layout.names, layout.to_user
        means, sds = outcome_prior(self.outcome, self.design)
        self.prior = Prior(self.names, self.to_user, means, sds, layout.positive, priors)

    def chain(self, draws: int, thin: int, rng: np.random.Generator) -> Chain:
        """One chain, with a few of its sets of censored values."""
        outcome, design = self.outcome, self.design
        units = np.flatnonzero(outcome.unit_weights(design)[0])
        unit_of = np.searchsorted(units, outcome.first_rows(design))
        x = design.x[0].take(units)
        positive = design.needs_positive()[0] or x.could_be_positive
        state = self.law.begin(x, design.covariates["x"].matrix[units], positive, rng)
        factor, hidden = outcome.factor(design, varying=True), units[state.hidden]
        regularised = outcome.regularised(design.y, design.weights)
        params = regularised.fit(design.filled([state.x[unit_of]]), tolerance=0.1).params
        warm_up, kept, values = draws * thin // 8 + 100, np.empty((draws, len(params))), []
        with np.errstate(all="ignore"):
            for step in range(-warm_up, draws * thin):
                state.sweep(
                    lambda at, params=params: np.fmax(
                        factor.log_density(params, Nodes(hidden, [at], [False])), -1e300
                    )
                )
                params = self._update(
                    design.filled([state.x[unit_of]]), params, rng, step < -warm_up // 2
                )
                kept[max(step, 0) // thin] = params
                if step >= 0 and step % max(1, draws * thin // _KEPT_IMPUTATIONS) == 0:
                    values.append(np.clip(state.x, x.lower, x.upper)[unit_of])
        return kept, np.array(values)[:, None]

    def _update(
        self, completed: Design, params: Array, rng: np.random.Generator, greedy: bool
    ) -> Array:
        """A Metropolis step whose proposal is one Newton step plus noise."""
        likelihood = self.outcome.likelihood(completed, completed.weights)

        def local(point: Array) -> tuple[float, Array, Array] | None:
            found = likelihood(point)
            value, found = found.value + self.prior(point), self.prior.added_to(found, point)
            if not np.isfinite(found.value + found.hessian.sum()):
                return None
            values, vectors = np.linalg.eigh(-found.hessian)
            root = vectors * np.sqrt(np.abs(values))
            return value, point + np.linalg.solve(root @ root.T, found.gradient), root

        if (here := local(params)) is None:
            return params
        noise = rng.normal(size=len(params))
        proposal = here[1] + np.linalg.solve(here[2].T, noise)
        if (there := local(proposal)) is None:
            return params
        back = there[2].T @ (params - there[1])
        volumes = np.linalg.slogdet(there[2])[1] - np.linalg.slogdet(here[2])[1]
        # Far from the posterior the way back is too unlikely for any step to be accepted.
        correction = 5.0 if greedy else volumes + (noise @ noise - back @ back) / 2
        return proposal if there[0] - here[0] + correction > np.log(rng.random()) else params

    def learn(self, draws: Array) -> None:
        """Gibbs steps have nothing to tune."""
