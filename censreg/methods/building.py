"""From an outcome, a formula, data and a method's name to a model."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal, TypeAlias

from censreg.design.freezing import freeze
from censreg.design.namespace import caller_scope
from censreg.design.syntax import term_labels
from censreg.errors import OptionError, listing
from censreg.methods import METHODS, model_class
from censreg.methods.advice import checked_advice
from censreg.methods.base import Model
from censreg.methods.problem import Problem
from censreg.numerics.resampling import Runner
from censreg.outcomes.base import Outcome
from censreg.outcomes.mixed import Mixed
from censreg.reading.table import Table
from censreg.typing import Frame

_RUN_OPTIONS = ("random_state", "n_jobs", "progress")
_ROW_OPTIONS = ("missing", "subset")


Method: TypeAlias = (
    Literal[
        "auto", "naive", "substitution", "indicator", "complete_case", "ipw", "aipw", "acc",
        "macc", "augmented", "tail_free", "sparcc", "cmi", "mi", "ace", "mle", "bayes",
        "threshold",
    ]
    | type[Model]
)  # fmt: skip


def build(
    outcome: Outcome,
    formula: str,
    data: Frame,
    method: Method = "auto",
    options: Mapping[str, Any] | None = None,
    names: Mapping[str, Any] | None = None,
    start: Mapping[str, float] | None = None,
    re_formula: str | None = None,
) -> Model:
    """Read the data once, and hand it to the method; `options` are a model function's keywords."""
    cls, own = model_class(method, outcome), dict(options or {})
    scope = own.pop("eval_env", None)
    if not isinstance(scope, Mapping | None):
        raise OptionError("eval_env must be a dict of the names that the formula uses.")
    scope = ChainMap(dict(names or {}), caller_scope() if scope is None else scope)  # type: ignore[arg-type]
    runner = Runner(**{key: own.pop(key) for key in _RUN_OPTIONS if key in own})
    row_options = {key: own.pop(key) for key in _ROW_OPTIONS if key in own}
    per_row = {key: own.pop(key, None) for key in ("weights", "groups", *outcome.row_options)}
    for option in own:
        if option not in cls.Options.names():
            raise _misplaced(option, method, outcome)
    formulas = {key: own.get(f"{key}_formula") for key in ("x", "c")}
    formulas |= {} if re_formula is None else {"re": re_formula}
    table = Table(data)
    recipe, design, response = freeze(
        formula,
        table,
        scope,
        formulas,
        per_row,
        intercept=outcome.has_intercept,
        start=start,
        settled_by_bounds=outcome.complete_cases_valid,
        **row_options,
    )
    if re_formula is not None:
        outcome = Mixed(design.covariates["re"].scaling, "Intercept" in term_labels(re_formula))
    design = replace(design, y=outcome.read(response))
    problem = Problem(recipe, design, outcome, runner, table)
    with checked_advice(problem, cls.name):
        return cls(problem, **own)


def _misplaced(option: str, method: Any, outcome: Outcome) -> OptionError:
    takers = [name for name in METHODS if option in model_class(name).Options.names()]
    if takers:
        return OptionError(
            f"{option}= does not apply to method={method!r}. Remove it, or use one of the "
            f"methods that take it: {listing(takers, 20)}."
        )
    known = ["weights", "groups", *outcome.row_options, *_ROW_OPTIONS, *_RUN_OPTIONS]
    return OptionError(
        f"{option}= is not an option of this {outcome.name} model. With method={method!r} it "
        f"takes {listing([*model_class(method).Options.names(), *known], 30)}."
    )
