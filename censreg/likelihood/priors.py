"""Priors for the parameters of the outcome and of the law."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from censreg.design.design import Design
from censreg.errors import OptionError, listing
from censreg.laws import Law
from censreg.likelihood.model import JointModel
from censreg.numerics.louis import Evaluation
from censreg.outcomes.base import Outcome
from censreg.typing import Array

#: Default standard deviations on the standardised scale: of a coefficient, and of a log shape.
_COEFFICIENT_SD, _SHAPE_SD = 5.0, 3.0


class Prior:
    """Independent normal priors on the standardised parameters, less those that the user sets.

    `given` maps a parameter's name to a frozen SciPy distribution, in the data's units. A
    shape such as ``"log sigma"`` may also be given on its own scale, as ``"sigma"``.
    """

    def __init__(
        self,
        names: list[str],
        to_user: Array,
        mean: Array,
        sd: Array,
        positive: Array,
        given: Mapping[str, Any] | None,
    ) -> None:
        self.mean, self.precision, self.given = mean, sd**-2.0, []
        # A `positive` parameter gets a lognormal prior: on a hazard, a flat one would add an event.
        self.levels = np.array([name not in (given or {}) for name in names]) & positive
        self.precision[self.levels] = 0.0
        for name, distribution in dict(given or {}).items():
            logged = name not in names and f"log {name}" in names
            if not (logged or name in names) or not hasattr(distribution, "logpdf"):
                raise OptionError(
                    f"priors maps a parameter to a frozen SciPy distribution, as in "
                    f"{{'z': stats.norm(0, 1)}}, but has {name!r}. The parameters are "
                    f"{listing(names, 30)}."
                )
            position = names.index(f"log {name}" if logged else name)
            self.precision[position] = 0.0
            self.given.append((to_user[position], distribution, logged))

    def __call__(self, params: Array) -> float:
        total = -0.5 * (self.precision @ (params - self.mean) ** 2)
        if self.levels.any():
            logs = np.log(np.maximum(params[self.levels], 1e-300))
            total -= logs.sum() + logs @ logs / (2 * _SHAPE_SD**2)
        for row, distribution, logged in self.given:
            value = row @ params
            total += (
                distribution.logpdf(np.exp(value)) + value if logged else distribution.logpdf(value)
            )
        return float(total)

    def added_to(self, evaluation: Evaluation, params: Array) -> Evaluation:
        """An evaluation plus a normal approximation to the prior: enough to find the mode."""
        terms = list(zip(np.eye(len(params)), self.mean, self.precision))
        for row, distribution, logged in self.given:
            points = distribution.ppf([0.16, 0.5, 0.84])
            low, middle, high = np.log(points) if logged else points
            terms.append((row, middle, 4 / (high - low) ** 2))
        rows, means, precisions = (np.array(values) for values in zip(*terms))
        gaps = rows @ params - means
        evaluation.value -= precisions @ gaps**2 / 2
        evaluation.gradient = evaluation.gradient - (precisions * gaps) @ rows
        evaluation.hessian = evaluation.hessian - (rows.T * precisions) @ rows
        return evaluation


def outcome_prior(outcome: Outcome, design: Design) -> tuple[Array, Array]:
    """Default means and standard deviations for the outcome's parameters."""
    centre, unit, shapes = outcome.prior_scale(design)
    sd = np.append(_COEFFICIENT_SD * unit + np.zeros(len(centre)), np.full(len(shapes), _SHAPE_SD))
    return np.append(centre, shapes), sd


def joint_prior(joint: JointModel, given: Mapping[str, Any] | None) -> Prior:
    """The prior of every parameter. A flexible law already carries its own."""
    means, sds = ([values] for values in outcome_prior(joint.outcome, joint.design))
    design = joint.design
    laws = [joint.law] if isinstance(joint.law, Law) else joint.law.laws
    for number, (law, x) in enumerate(zip(laws, design.x)):
        width = design.covariates["x"].matrix.shape[1] + number
        if not law.interpretable:
            size = law.size(np.empty((0, width)))
            means, sds = [*means, np.zeros(size)], [*sds, np.full(size, np.inf)]
            continue
        t = law.typical(x)
        first, *shapes = law.start(t, np.ones((len(t), 1)), design.weights)
        unit = 1.0 if law.positive else 2 * t.std()
        means.append(np.array([first, *np.zeros(width - 1), *shapes]))
        sds.append(
            np.append(np.full(width, _COEFFICIENT_SD * unit), np.full(len(shapes), _SHAPE_SD))
        )
    positive = np.pad(joint.layout.positive, (0, len(joint.names) - joint.n_outcome))
    return Prior(
        joint.names, joint.to_user, np.concatenate(means), np.concatenate(sds), positive, given
    )
