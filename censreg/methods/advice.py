"""Advice to use another method, checked against the data before it is given."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from censreg.errors import CensregError, without_warnings
from censreg.methods import model_class
from censreg.methods.covariance import read_covariance
from censreg.methods.problem import Problem
from censreg.results.estimate import Inference

#: What is tried when none of an error's own suggestions serves.
_GENERAL = ("auto", "complete_case", "mle")
#: A likelihood is tried in full only on so many rows, so that a refusal stays quick.
_MOST_ROWS = 3000
#: The methods that are quick at any size, and what makes the others so.
_QUICK = ("auto", "complete_case", "augmented")
_BRIEF: dict[str, dict[str, Any]] = {"mi": {"n_imputations": 2}}


@contextmanager
def checked_advice(
    problem: Problem, method: str, inference: Inference | None = None
) -> Iterator[None]:
    """Keep, of the methods that an error advises, those that take this problem."""
    try:
        yield
    except CensregError as error:
        if error.instead:
            refusals: dict[str, CensregError | None] = {}
            for names in (error.instead, _GENERAL):
                for name in (name for name in names if name != method and name not in refusals):
                    refusals[name] = _refusal(problem, name, inference)
                if serving := tuple(name for name, found in refusals.items() if found is None):
                    break
            else:
                name, first = next(iter(refusals.items()))
                assert first is not None
                reason = "" if first.cause == error.cause else f" {first.cause} {first.remedy}"
                error.remedy = f"{error.remedy} Nor does method={name!r} serve.{reason}".strip()
            error.instead = serving
        raise


def _refusal(problem: Problem, name: str, inference: Inference | None) -> CensregError | None:
    design, quiet = problem.design, replace(problem, runner=replace(problem.runner, progress=False))
    try:
        with without_warnings():
            model = model_class(name, problem.outcome)(quiet, **_BRIEF.get(name, {}))
            inference = inference or read_covariance(problem, None, None)[0]
            model.check_inference(inference)
            small = len(design) <= _MOST_ROWS and len(design.x) == 1 and name != "bayes"
            if small or name in _QUICK:
                model.run(model.design, inference)
    except CensregError as error:
        return error
    return None
