"""Changes within subjects, which are known even where X is not.

With one X for each subject, and terms such as ``age - X``, not knowing X leaves only a subject's
level unknown. So a subject whom a fit leaves out can come back with a free level.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import numpy as np

from censreg.design.design import Design
from censreg.design.known import within_bounds
from censreg.errors import FormulaError
from censreg.methods.form_test import FORM_LEVEL
from censreg.methods.law_check import chi_square_test
from censreg.numerics.groups import within_groups
from censreg.numerics.leverage import Leverage
from censreg.outcomes.base import Outcome
from censreg.outcomes.capabilities import SubjectEffects
from censreg.results.estimate import Estimate, Inference
from censreg.typing import Array

#: Places within the bounds: two that show how X moves the terms, and two that confirm it.
_PROBES = np.array([0.3, 0.6, 0.01, 0.9])


def is_curved_trajectory(design: Design) -> bool:
    """Whether the terms follow a subject's visits along a curve whose place X decides."""
    if not design.per_subject or design.groups is None or len(design.x) > 1:
        return False
    with suppress(FormulaError), np.errstate(all="ignore"):
        _, moves, checks = _probed(design)
        return not _absorbed(within_groups(checks, moves, design.groups), checks)
    return False


def _probed(design: Design) -> tuple[Array, Array, Array]:
    """The columns that hold X at one of its values; the ways they move; and other moves of them."""
    probes, varying = [within_bounds(x, _PROBES) for x in design.x], design.varying
    first, *others = np.array(varying.at(np.arange(len(design)), probes)).transpose(1, 2, 0)
    # A step may lie between no two probes, and then it moves the level, or a factor beside it.
    moves = np.column_stack([np.ones(len(design)), *varying.factors_beside, others[0] - first])
    return first, moves, np.hstack([other - first for other in others[1:]])


def _absorbed(left: Array, moves: Array) -> bool:
    """Under a curve, X changes the terms in more ways than one pair of its values shows."""
    return bool(np.abs(left).max() <= 1e-6 * np.abs(moves).max())


def with_changes(
    estimate: Estimate,
    outcome: Outcome,
    design: Design,
    left_out: Array,
    inference: Inference | None,
) -> Estimate:
    """Add the equations within the subjects that an estimate left out, if they have any."""
    if not (isinstance(outcome, SubjectEffects) and design.per_subject and left_out.any()):
        return estimate
    found = _equations(outcome, design, np.flatnonzero(left_out), estimate.shapes)
    if found is None:
        return estimate
    assert estimate.leverage is not None and estimate.influence is not None
    before, p = estimate.leverage, len(estimate.params)
    rows, y = np.zeros(before.rows.shape), np.zeros(len(design))
    rows[left_out, :p], y[left_out] = found
    known = before.rows.T @ before.rows
    bread = np.linalg.inv(known + rows.T @ rows)
    params = estimate.params + (bread @ (rows.T @ (y - rows[:, :p] @ estimate.params)))[:p]
    added = (rows * (y - rows[:, :p] @ params)[:, None]) @ bread
    kept = known @ bread
    # The first fit's equations are no longer solved, and each subject takes its share of that.
    gap = before.rows[:, :p] @ (params - estimate.params)
    moved = (before.rows * gap[:, None]) @ bread
    influence = estimate.influence @ kept[:p, :p] + (added - moved)[:, :p]
    after = replace(
        estimate,
        params=params,
        influence=influence,
        nobs=len(design),
        leverage=Leverage(
            before.rows + rows, before.influence @ kept + added - moved, design.weights
        ),
        widening=kept[:p, :p].T @ (estimate.widening + np.zeros((p, p))) @ kept[:p, :p],
        model_covariance=None,
        llf=None,
    )
    after.notes.append("Changes between visits are known for every subject, and all are used.")
    if inference is not None:
        held, sampling = design.varying.positions, inference.sampling
        test = after.tests["changes"] = chi_square_test(
            "Test that censored subjects change as the others do",
            (params - estimate.params)[held],
            sampling.covariance((influence - estimate.influence)[:, held]),
            sampling,
        )
        if test.pvalue < FORM_LEVEL:
            after.notes.append(
                "Warning: censored subjects change at another rate than the rest imply, so the "
                "trajectory is not the one in the formula. Let it curve, as with cr()."
            )
    return after


def _equations(
    outcome: SubjectEffects, design: Design, rows: Array, shapes: Array
) -> tuple[Array, Array] | None:
    """The columns and outcome of some subjects, whitened and rid of all that X could change."""
    part = design.take(rows)
    assert part.groups is not None
    with suppress(FormulaError), np.errstate(all="ignore"):
        first, moves, checks = _probed(part)
        exog, whiten = part.exog.copy(), outcome.whitener(part, shapes, part.weights)
        exog[:, part.varying.positions] = first
        moves, checks = whiten(moves), whiten(checks)
        columns = whiten(np.column_stack([exog, part.y - part.extras.get("offset", 0)]))
        left = within_groups(np.hstack([columns, checks]), moves, part.groups)
        columns, errors = np.split(left, [columns.shape[1]], axis=1)
        varies = np.abs(columns[:, :-1]).max() > 1e-6 * np.abs(whiten(exog)).max()
        if varies and _absorbed(errors, checks):
            return columns[:, :-1], columns[:, -1]
    return None
