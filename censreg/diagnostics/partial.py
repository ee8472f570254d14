"""What the bounds alone can say: the identified set of Manski and Tamer (2002)."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import optimize, sparse, special

from censreg.design.design import Design
from censreg.diagnostics.base import Report, only_covariate, read_problem
from censreg.errors import ConvergenceError, DataError, NotApplicableError
from censreg.methods.covariance import read_covariance
from censreg.numerics.sandwich import Sampling
from censreg.outcomes.base import Outcome
from censreg.outcomes.capabilities import Need
from censreg.reading.censored import Censored
from censreg.results.coefficients import critical_value
from censreg.results.results import row_facts
from censreg.typing import Array, Frame

if TYPE_CHECKING:
    from censreg.methods.base import Model

#: Fewer rows than this do not make a mean nearly normal.
_LEAST_ROWS = 15
#: A standardised coefficient this many times the data's own scale is taken as unbounded.
_FAR = 1e4


def bounds(
    formula: str,
    data: Frame,
    model: Callable[..., Model] | None = None,
    alpha: float = 0.05,
    cov_kwds: dict[str, Any] | None = None,
    **options: Any,
) -> Report:
    """The range of each coefficient that the bounds allow, with no law for X.

    The mean outcome must lie between the model's values at the two ends of each row's
    interval. That needs only a mean that rises or falls with X, and bounds that say nothing
    more of the outcome once X is known.

    Parameters
    ----------
    formula, data, model, cov_kwds, **options
        As for `compare`. The model is linear or generalised linear, with X in one column.

    Returns
    -------
    Report
        Its table has a row per coefficient. `lower` and `upper` estimate the identified set,
        moved outwards so that they hold it about four times in five.
        `conf_lower` and `conf_upper` cover with probability about 1 - `alpha` or more.

    References
    ----------
    Manski and Tamer (2002). Inference on regressions with interval data on a regressor or outcome.
    Econometrica 70.

    Examples
    --------
    >>> import censreg
    >>> data = censreg.simulate.Study(share=0.3).sample(500, random_state=0)
    >>> data = data.assign(lo=data["x"] // 0.5 / 2, hi=data["x"] // 0.5 / 2 + 0.5)
    >>> slope = censreg.bounds("y ~ cens(lower=lo, upper=hi) + z", data).to_frame().iloc[1]
    >>> bool(slope["conf_lower"] < 0.5 < slope["conf_upper"])
    True
    """
    problem = read_problem(model, formula, data, options)
    design, outcome = problem.design, problem.outcome
    only_covariate(design, "bounds")
    if {Need.SUPPORT, Need.COLUMNS} & set(outcome.lacks(design)) or len(
        design.varying.positions
    ) != 1:
        raise NotApplicableError(
            "bounds needs a linear or generalised linear model with X in one column."
        )
    inequalities = _Inequalities(
        outcome, design, read_covariance(problem, None, cov_kwds)[0].sampling
    )
    count, least = inequalities.count, min(inequalities.least_slack(sign) for sign in (1, -1))
    confident = float(critical_value(2 * alpha / count, inequalities.df))
    if least > confident:
        raise DataError(
            "No coefficients fit the bounds, even allowing for chance. The mean may not be linear "
            "in these terms, or censoring may depend on the outcome."
        )
    # The tightest of many noisy inequalities is too tight, so allow for their largest error.
    central = min(max(special.ndtri(0.8 ** (1 / count)), least + 0.5), confident)
    ends = np.hstack([inequalities.ranges(slack) for slack in (central, confident)])
    table = pd.DataFrame(
        ends, list(design.scaling.names), ["lower", "upper", "conf_lower", "conf_upper"]
    )
    note = (
        "lower and upper are the coefficients that the bounds cannot rule out, "
        "however X lies within "
        f"them. The wider pair is a {1 - alpha:.0%} confidence set."
    )
    facts = {"Formula": formula} | row_facts(problem) | {"Inequalities": count}
    return Report("Bounds", table, [note], facts=facts)


def _bins(values: Array, most: int) -> Array:
    distinct, codes = np.unique(values, return_inverse=True)
    if len(distinct) <= most:
        return codes
    return np.searchsorted(np.quantile(values, np.arange(1, most) / most), values)


def _cells(x: Censored, others: Array, kinds: Array) -> Any:
    """A matrix with a row for each cell, marking its members. The outcome plays no part."""
    n, members = len(x), []
    bands = _bins(x.recorded, int(np.clip(n / 120, 3, 25))) * 8 + kinds * 2 + x.exact
    for column in others.T if others.shape[1] else [np.zeros(n)]:
        codes = np.unique(bands * 4 + _bins(column, 2 if n < 5000 else 4), return_inverse=True)[1]
        members.append(sparse.csr_array((np.ones(n), (codes, np.arange(n)))))
    cells = sparse.vstack(members).tocsr()
    return cells[np.flatnonzero(cells.sum(axis=1) >= _LEAST_ROWS)]


class _Inequalities:
    """In each cell, the mean outcome lies between the model's means at the two ends."""

    def __init__(self, outcome: Outcome, design: Design, sampling: Sampling) -> None:
        self.outcome, self.design, self.df = outcome, design, sampling.df
        (x,), (self.j,), rows = design.x, design.varying.positions, np.arange(len(design))
        floor = 0 if design.needs_positive()[0] else -np.inf
        far = np.maximum([x.lower, x.upper], floor)
        inner = np.clip(x.recorded + x.size * np.linspace(-1, 3, 9)[:, None], *far)
        with np.errstate(all="ignore"):
            (path,) = design.varying.at(rows, [np.vstack([far[0], inner, far[1]])], strict=False)
            steps = np.nan_to_num(np.diff(path, axis=0))
        if (
            np.isnan(path[[0, -1]]).any()
            or ((steps > 1e-9).any(axis=0) & (steps < -1e-9).any(axis=0)).any()
        ):
            raise NotApplicableError("bounds needs a term that only rises or only falls with X.")
        ends = np.sort(path[[0, -1]], axis=0)
        others = np.delete(
            design.exog,
            [j for j in (self.j, design.scaling.intercept) if j is not None],
            axis=1,
        )
        cells = _cells(x, others, np.isinf(ends[0]) + 2 * np.isinf(ends[1]))
        if cells.shape[0] == 0:
            raise DataError(
                f"bounds needs groups of at least {_LEAST_ROWS} rows with similar bounds."
            )
        means = (
            sparse.diags_array(1 / (cells @ design.weights))
            @ cells
            @ sparse.diags_array(design.weights)
        )
        self.y, self.offset = outcome.observed(design.y)[0], design.offset
        rough = design.exog.copy()
        rough[:, self.j] = np.nan_to_num(rough[:, self.j], posinf=0, neginf=0)
        self.start = (
            outcome.regularised(design.y, design.weights)
            .fit(replace(design, exog=rough))
            .coefficients
        )
        #: For the low and the high end of the column: the design, cell means, and their errors.
        self.sides = []
        for end in ends:
            exog, own = design.exog.copy(), means[np.flatnonzero(cells @ np.isinf(end) == 0)]
            exog[:, self.j] = np.where(np.isinf(end), 0, end)
            residual = self.y - outcome.mean(exog @ self.start + self.offset)
            parts = (own * residual - sparse.diags_array(own @ residual) @ own).tocsr()
            errors = [
                np.linalg.norm(sampling.contributions(parts[[c]].toarray().T))
                for c in range(own.shape[0])
            ]
            # A cell whose outcomes happen to be alike is no surer than its size allows.
            least = residual.std() / 2 * np.sqrt((own * own).sum(axis=1))
            self.sides.append((exog, own, np.maximum(errors, least)))
        self.count = sum(own.shape[0] for _, own, _ in self.sides)
        self.rising = np.sign(
            outcome.mean_slope(np.median(rough @ self.start + self.offset, keepdims=True))[0]
        )
        #: For each sign of the slope, the coefficients that fit best, then their slack.
        self.centres = {sign: self._centre(sign) for sign in (1, -1)}

    def excess(self, params: Array, sign: int) -> tuple[Array, Array]:
        """How many standard errors each inequality is broken by, and the slopes of that."""
        values, slopes = [], []
        for (exog, means, errors), side in zip(self.sides, (1, -1)):
            eta, scale = exog @ params + self.offset, side * sign * self.rising / errors
            values.append(scale * (means @ (self.outcome.mean(eta) - self.y)))
            slopes.append(scale[:, None] * (means @ (exog * self.outcome.mean_slope(eta)[:, None])))
        return np.concatenate(values), np.vstack(slopes)

    def _solve(self, goal: Array, sign: int, slack: float | None, params: Array) -> Array | None:
        """Minimise over (coefficients, slack) by linear programmes; a linear model needs one."""
        far = _FAR * np.abs(self.start).max()
        reach, previous = far if self.outcome.linear else 0.5, np.zeros(len(params))
        for _ in range(200):
            values, slopes = self.excess(params, sign)
            limits = [[-reach, reach] for _ in params] + [[-10 if slack is None else slack, slack]]
            limits[self.j][sign < 0] = np.clip(-params[self.j], -reach, reach)
            found = optimize.linprog(
                goal, np.column_stack([slopes, -np.ones(len(values))]), -values, bounds=limits
            )
            if found.status != 0:
                # A long step can leave the set, and only a longer one gets back into it.
                if self.outcome.linear or reach > 100:
                    return None
                reach *= 3
                continue
            step, params = found.x[:-1], params + found.x[:-1]
            if (
                not self.outcome.linear
                and np.abs(params).max() > 30 + 10 * np.abs(self.start).max()
            ):
                return np.append(params * far, found.x[-1])
            gain = (
                abs(goal[:-1] @ step) + abs(self.excess(params, sign)[0].max() - found.x[-1]) * 1e-2
            )
            if self.outcome.linear or gain < 1e-5 or reach < 1e-5:
                return np.append(params, found.x[-1])
            reach, previous = reach * (0.5 if step @ previous < 0 else 1.2), step
        raise ConvergenceError("The search for the bounds did not settle. Use fewer covariates.")

    def _centre(self, sign: int) -> Array | None:
        start = self.start.copy()
        start[self.j] *= sign * start[self.j] > 0
        return self._solve(np.eye(len(start) + 1)[-1], sign, None, start)

    def least_slack(self, sign: int) -> float:
        """The least allowance, in standard errors, under which a slope of this sign fits."""
        centre = self.centres[sign]
        return np.inf if centre is None else centre[-1]

    def ranges(self, slack: float) -> Array:
        """The least and the greatest value of each coefficient."""
        to_user = self.design.scaling.to_user
        ends = np.tile([-np.inf, -np.inf], (len(to_user), 1))
        for sign in (1, -1):
            if (centre := self.centres[sign]) is None or centre[-1] > slack:
                continue
            inside = (
                centre[:-1] if np.abs(centre).max() < 100 * np.abs(self.start).max() else self.start
            )
            for (k, row), (column, direction) in product(enumerate(to_user), enumerate((-1, 1))):
                unit = row / np.linalg.norm(row)
                found = self._solve(np.append(-direction * unit, 0), sign, slack, inside)
                best = centre[:-1] if found is None else found[:-1]
                unbounded = direction * unit @ best > _FAR * np.abs(self.start).max() / 100
                ends[k, column] = max(
                    ends[k, column], np.inf if unbounded else direction * row @ best
                )
        return ends * [-1, 1]
