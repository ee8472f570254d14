"""What the law of X must condition on, although the formula's terms do not name it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from censreg.design.design import SMALL_STRATUM
from censreg.reading.censored import Censored
from censreg.typing import Array

#: More strata than this share one coefficient, as matched sets do.
_MOST_LEVELS = 20


@dataclass(frozen=True, eq=False)
class Implied:
    """Each covariate's entry, the offset, and the strata.

    An entry shares causes with X, and the outcome model conditions on the other two. A matched
    set is too small for a coefficient of its own, so the other members' values stand for it.
    """

    #: The strata that have a column of their own, by name.
    levels: dict[str, int] = field(default_factory=dict)
    #: Otherwise, for each covariate, the mean centred rank in each stratum.
    ranks: tuple[Array, ...] = ()

    @classmethod
    def of(cls, x: Sequence[Censored], strata: Array | None, labels: Sequence[object]) -> Implied:
        """Learn from the rows of the fit; `labels` names the strata."""
        if strata is None:
            return cls()
        sizes = np.bincount(strata)
        if len(sizes) <= _MOST_LEVELS and sizes.min() >= SMALL_STRATUM:
            return cls({f"stratum {labels[k]}": k for k in range(1, len(sizes))})
        return cls(ranks=tuple(np.bincount(strata, _centred_ranks(each)) / sizes for each in x))

    def columns(
        self, x: Sequence[Censored], extras: Mapping[str, Array], training: bool
    ) -> dict[str, Array]:
        """The columns by name. In `training`, the rows are those that were learnt from."""
        tags = [f" of {each.name}" * (len(x) > 1) for each in x]
        found = {f"entry{tag}": each.entry for each, tag in zip(x, tags) if each.entry is not None}
        found |= {"offset": extras["offset"]} if "offset" in extras else {}
        found |= {name: extras["strata"] == level for name, level in self.levels.items()}
        for each, tag, means in zip(x, tags, self.ranks):
            strata = extras["strata"]
            others = means[strata]
            if training:
                sizes = np.bincount(strata)[strata]
                others = (others * sizes - _centred_ranks(each)) / np.maximum(sizes - 1, 1)
            found[f"rank{tag} in the rest of the stratum"] = others
        return found


def _centred_ranks(x: Censored) -> Array:
    ranks = pd.Series(x.recorded).rank().to_numpy()
    return (ranks - ranks.mean()) / len(x)
