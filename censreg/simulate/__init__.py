"""Simulated studies, and a runner that measures how methods behave on them."""

from censreg.simulate import literature
from censreg.simulate.analytes import Analytes
from censreg.simulate.huntington import Huntington
from censreg.simulate.outcomes import OtherOutcome, Switch, Trajectory
from censreg.simulate.runner import run
from censreg.simulate.study import Study

__all__ = [
    "Analytes",
    "Huntington",
    "OtherOutcome",
    "Study",
    "Switch",
    "Trajectory",
    "literature",
    "run",
]
