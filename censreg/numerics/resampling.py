"""Seeded replicates through joblib, with results that do not depend on the workers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from censreg.errors import (
    CensregError,
    ConvergenceError,
    OptionError,
    warn,
    without_warnings,
)
from censreg.numerics.progress import bar
from censreg.typing import RandomState

if TYPE_CHECKING:
    from tqdm import tqdm

T = TypeVar("T")
#: With more failures than this, the replicates that remain are a selected sample.
_MOST_FAILURES = 0.1


@dataclass(frozen=True)
class Runner:
    """The options that every random or repeated computation shares."""

    random_state: RandomState = None
    n_jobs: int | None = None
    progress: bool | None = None

    def seeds(self) -> np.random.SeedSequence:
        """A fresh seed sequence; spawning advances one, so none is ever kept."""
        state = self.random_state
        if isinstance(state, np.random.RandomState):
            return np.random.SeedSequence(state.randint(2**31, size=4))
        if isinstance(state, np.random.Generator):
            return np.random.SeedSequence(state.integers(2**31, size=4))
        if state is not None and not (isinstance(state, int | np.integer) and state >= 0):
            raise OptionError(
                f"random_state must be a whole number or a NumPy generator, not {state!r}."
            )
        return np.random.SeedSequence(state)

    def bar(self, total: int, label: str) -> tqdm:
        """A progress bar over so many steps."""
        return bar(self.progress, label, total)

    def attempt(
        self, task: Callable[[np.random.Generator], T], count: int, label: str
    ) -> list[T | CensregError]:
        """Run `task` on independent streams; a replicate that fails yields its error."""
        from joblib import Parallel, delayed

        jobs = (delayed(_guarded)(task, seed) for seed in self.seeds().spawn(count))
        outcomes = []
        with self.bar(count, label) as bar:
            for outcome in Parallel(self.n_jobs, return_as="generator")(jobs):
                outcomes.append(outcome)
                bar.update()
        return outcomes

    def replicate(
        self, task: Callable[[np.random.Generator], T], count: int, label: str
    ) -> list[T]:
        """The replicates that succeed; a few failures draw one warning, and many an error."""
        outcomes = self.attempt(task, count, label)
        failures = [outcome for outcome in outcomes if isinstance(outcome, CensregError)]
        if failures:
            report = f"{len(failures)} of {count} {label} could not be fitted"
            if len(failures) > _MOST_FAILURES * count:
                raise ConvergenceError(
                    f"{report}, too many for the rest to be trusted. The first said: {failures[0]}"
                )
            warn(f"{report}, and were left out. The first said: {failures[0]}")
        return [outcome for outcome in outcomes if not isinstance(outcome, CensregError)]


def _guarded(
    task: Callable[[np.random.Generator], T], seed: np.random.SeedSequence
) -> T | CensregError:
    # The fit to the original rows has already said whatever these would.
    with without_warnings():
        try:
            return task(np.random.default_rng(seed))
        except CensregError as error:
            return error
