"""Whether a study has enough rows to be owed an answer, judged without the library."""

import numpy as np
import pandas as pd


def has_enough_rows(terms, bounds, plain, data, outcome, features):
    """Whether the usable rows could fit the model by themselves.

    A row is usable if every censored covariate is exact or in a closed bracket. A non-detect is
    not closed, nor is a bracket from 0 under a log. The usable rows must:

    - number at least 10, and 3 for each coefficient (subjects, in a mixed model);
    - give a design of full rank, with each bracket at its midpoint and within any strata, so that
      a term of k columns needs k + 1 distinct values or brackets;
    - hold 5 events for each coefficient, and an event in every level of every factor or binary
      covariate. An event is a 1, a positive count, a failure or an uncensored tobit outcome; in
      matched pairs, a failure while a usable partner is at risk. A binary outcome needs the same
      of its non-events;
    - come from at least 4 groups, if there are groups.
    """
    usable = np.all([np.isfinite(upper - lower) for lower, upper in bounds], axis=0)
    if features["term"] == "log":
        usable &= np.all([lower > 0 for lower, _ in bounds], axis=0)

    # Each factor is a list of dummies, without its reference level.
    factors = [block for block in plain if all(np.isin(column, (0, 1)).all() for column in block)]
    columns = [column for block in plain for column in block]
    for term, (lower, upper) in zip(terms, bounds):
        block = term.columns(np.where(usable, (lower + upper) / 2, 1))
        columns += block
        if term.is_factor:
            factors.append(block)
    coefficients = len(columns) + (features["outcome"] != "phreg")

    groups = len(np.unique(data["group"][usable])) if "group" in data else np.inf
    units = groups if features["outcome"] == "mixedlm" else usable.sum()
    if units < max(10, 3 * coefficients) or groups < 4:
        return False

    design = np.column_stack(columns).astype(float)[usable]
    sizes = np.abs(design).max(axis=0)
    strata = data["stratum"][usable] if "stratum" in data else np.zeros(len(design))
    design = design - pd.DataFrame(design).groupby(strata).transform("mean").to_numpy()
    if not sizes.all() or np.linalg.matrix_rank(design / sizes, tol=1e-8) < len(columns):
        return False

    if outcome.events is None:
        return True
    events = outcome.events
    if features["strata"] == "matched pairs":
        partner = np.minimum(np.arange(len(events)) ^ 1, len(events) - 1)
        time = outcome.columns["time"]
        events = events & usable[partner] & (time[partner] >= time)
    levels = [level > 0 for block in factors for level in (*block, 1 - np.sum(block, axis=0))]
    return all(
        (kind & usable).sum() >= 5 * coefficients
        and all((kind & usable & level).any() for level in levels)
        for kind in ([events, ~events] if outcome.binary else [events])
    )
