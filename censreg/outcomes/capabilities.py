"""What some outcomes can do beyond their density, and what some methods need of an outcome."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from enum import Enum, auto
from typing import Any

import numpy as np

from censreg.design.design import Design
from censreg.outcomes.least_squares import Whitener
from censreg.typing import Array, Value

#: Things to predict, by name, as functions of the linear predictor.
Targets = dict[str, Callable[[Value], Value]]


class Need(Enum):
    """What a method may need of an outcome on some data. `Outcome.lacks` gives the reasons."""

    #: The regression still holds when censored rows are left out, reweighted or filled in.
    ROWS_STAND_ALONE = auto()
    #: The predictor is linear in columns, which can be filled in or flagged.
    COLUMNS = auto()
    #: The coefficients are those of one predictor, and no others.
    SINGLE_INDEX = auto()
    #: Each term of the likelihood holds one value of X.
    ONE_VALUE_PER_TERM = auto()
    #: The values that the outcome might have taken can be listed.
    SUPPORT = auto()
    #: Subjects are seen several times, and have effects of their own.
    SUBJECT_EFFECTS = auto()


class Discretisable(ABC):
    """An outcome whose possible values can be summed over."""

    @abstractmethod
    def support(self, y: Array, eta: Array, shapes: Array, count: int) -> tuple[Array, Array]:
        """About `count` values that cover the outcome, with the log of their spacing.

        `eta` is shaped (rows, possible predictors), and the answers (rows, values).
        """


class MoreTargets(ABC):
    """An outcome with more to predict than its mean."""

    @abstractmethod
    def targets(self, shapes: Array, **given: Any) -> Targets:
        """What else can be predicted, given the shapes."""


class TimeToEvent(ABC):
    """A survival outcome."""

    @abstractmethod
    def events(self, y: Array) -> Array:
        """The rows whose event was seen."""

    @abstractmethod
    def survival(
        self, fitted: Any, design: Design, time: float
    ) -> tuple[Value, Callable[[Value], Value]]:
        """An offset, and a function of the linear predictor plus it, that give P(T > time).

        `fitted` is the fit's baseline if it has one, and otherwise its shapes.
        """

    def log_hazard_ratios(self, coefficients: Array, shapes: Array) -> tuple[Array, Array] | None:
        """Those that the coefficients imply, if any, and their derivatives in every parameter."""
        return None


class StepBaseline(TimeToEvent):
    """A survival outcome whose baseline hazard is a step function."""

    @abstractmethod
    def baseline_at(self, coefficients: Array, design: Design, weights: Array) -> Any:
        """The baseline that goes with some coefficients, on weighted rows."""


class SubjectEffects(ABC):
    """An outcome whose density allows for random effects of each subject."""

    @abstractmethod
    def effects(self, design: Design) -> Array:
        """The random effects' columns."""

    @abstractmethod
    def whitener(self, design: Design, shapes: Array, weights: Array) -> Whitener:
        """Makes each subject's rows independent, with a variance of one over their weight."""

    @abstractmethod
    def draw_effects(self, design: Design, params: Array, rng: np.random.Generator) -> Array:
        """Each row's random part, from a draw of its subject's effects given the outcomes."""
