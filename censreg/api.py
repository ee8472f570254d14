"""The model functions: from a formula, data and a method's name to a model."""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from censreg.design.namespace import caller_scope
from censreg.design.recipe import freeze
from censreg.design.syntax import after, term_labels
from censreg.errors import FormulaError, OptionError, listing
from censreg.methods import METHODS, model_class
from censreg.methods.advice import checked_advice
from censreg.methods.base import Model
from censreg.methods.problem import Problem
from censreg.numerics.resampling import Runner
from censreg.outcomes.base import Outcome
from censreg.outcomes.censored import AFT, Tobit
from censreg.outcomes.cox import Cox
from censreg.outcomes.families import by_name, from_family
from censreg.outcomes.mixed import Mixed
from censreg.outcomes.nonlinear import Nonlinear
from censreg.outcomes.normal import NormalOutcome
from censreg.outcomes.switch import SwitchingCox
from censreg.reading.table import Table

_RUN_OPTIONS = ("random_state", "n_jobs", "progress")
_ROW_OPTIONS = ("missing", "subset")


def ols(formula: str, data: Any, method: str | type[Model] = "auto", **options: Any) -> Model:
    """Linear regression with censored covariates.

    Parameters
    ----------
    formula : str
        A patsy formula in which ``cens(...)`` stands for a censored covariate's true
        value. It is evaluated as Python code, as in statsmodels.
    data : data frame, or dict of arrays
        Any that narwhals reads: pandas, polars, Arrow, or a lazy one. It is never changed.
    method : str
        How to deal with the censoring. The default rests on the model as written,
        and never on the unseen tail of X.
    weights, groups, offset : column name or array, optional
        Sampling weights; the subject of each row; a term with coefficient one.
    missing : {"drop", "raise"}
        What to do with a row that has a missing value.
    subset : array of bool, column name or Index, optional
        The rows to use. In a survey they are a domain, and the whole design still counts.
    random_state, n_jobs, progress
        For anything random or repeated. Results never depend on `n_jobs`.
    eval_env : mapping, optional
        Where to find the formula's other names; by default, the caller's variables.
    **options
        The method's own options, such as `x_model`. One that does not apply is an error.

    Returns
    -------
    Model
        Call its `fit` method.

    Examples
    --------
    >>> import censreg
    >>> data = censreg.simulate.Study().sample(1000, random_state=0)
    >>> model = censreg.ols("y ~ cens(w, delta) + z", data, method="mle", x_model="weibull")
    >>> list(model.fit().params.index)
    ['Intercept', 'cens(w, delta)', 'z']
    """
    return build(by_name("ols"), formula, data, method, options)


def logit(formula: str, data: Any, method: str = "auto", **options: Any) -> Model:
    """Logistic regression of a 0/1 outcome. The arguments are those of `ols`."""
    return build(by_name("logit"), formula, data, method, options)


def probit(formula: str, data: Any, method: str = "auto", **options: Any) -> Model:
    """Probit regression of a 0/1 outcome. The arguments are those of `ols`."""
    return build(by_name("probit"), formula, data, method, options)


def poisson(formula: str, data: Any, method: str = "auto", **options: Any) -> Model:
    """Poisson regression. The arguments are those of `ols`, and `exposure`."""
    return build(by_name("poisson"), formula, data, method, options)


def negativebinomial(formula: str, data: Any, method: str = "auto", **options: Any) -> Model:
    """Negative binomial (NB2) regression. The arguments are those of `ols`, and `exposure`.

    The fitted overdispersion is ``shapes["alpha"]`` of the results.
    """
    return build(by_name("negativebinomial"), formula, data, method, options)


def glm(formula: str, data: Any, method: str = "auto", family: Any = None, **options: Any) -> Model:
    """A generalised linear model. The other arguments are those of `ols`.

    `family` is a statsmodels Gaussian, Binomial, Poisson, Gamma or InverseGaussian
    family, with its link. With a log link, `exposure` applies.
    """
    return build(from_family(family), formula, data, method, options)


def nls(
    formula: str,
    data: Any,
    method: str = "auto",
    *,
    start: Mapping[str, float],
    mean: Any = None,
    **options: Any,
) -> Model:
    """Normal regression with any mean. The other arguments are those of `ols`.

    The right of the formula is Python, as in ``"y ~ a + b * np.tanh(c * cens(w, d))"``,
    and `start` names each parameter with a starting value. With a callable `mean`, the
    right lists its arguments instead: ``"y ~ cens(w, d) + age"`` calls
    ``mean(x, age, **parameters)``, which must broadcast as NumPy does.
    """
    if not (
        isinstance(start, Mapping) and start and all(str(name).isidentifier() for name in start)
    ):
        raise OptionError("start must map each parameter's name to a value, as in {'a': 1.0}.")
    names = {}
    if mean is not None:
        arguments = [term for term in term_labels(formula) if term != "Intercept"]
        arguments += [f"{name}={name}" for name in start]
        formula, names = (
            f"{formula.partition('~')[0]}~ mean({', '.join(arguments)})",
            {"mean": mean},
        )
    start = {name: float(value) for name, value in start.items()}
    return build(Nonlinear(), formula, data, method, options, names, start)


def tobit(formula: str, data: Any, method: str = "auto", **options: Any) -> Model:
    """Linear regression of a censored outcome, as in ``"cens(y, below=0) ~ x"``.

    The arguments are those of `ols`.
    """
    return build(Tobit(), formula, data, method, options)


def aft(
    formula: str, data: Any, method: str = "auto", dist: str = "weibull", **options: Any
) -> Model:
    """Accelerated failure time regression, as in ``"cens(time, status) ~ x"``.

    `dist` is "weibull", "lognormal" or "loglogistic", and `entry` a delayed entry. The left
    may also name a scikit-survival structured array. The other arguments are those of `ols`.
    """
    return build(AFT(dist), formula, data, method, options)


def phreg(
    formula: str, data: Any, method: str = "auto", ties: str = "breslow", **options: Any
) -> Model:
    """Cox regression, with the outcome as for `aft`, `strata`, and "breslow" or "efron" `ties`.

    The term ``after(cens(...))`` is 0 before a censored time and 1 after it.
    """
    if not re.search(r"\bafter\s*\(", str(formula)):
        return build(Cox(ties), formula, data, method, options)
    if len(re.findall(r"\bafter\s*\(\s*cens\b", formula)) != formula.partition("~")[2].count(
        "cens("
    ):
        raise FormulaError("With after(), write every censored covariate as after(cens(...)).")
    return build(SwitchingCox(ties), formula, data, method, options, {"after": after})


def mixedlm(
    formula: str,
    data: Any,
    method: str = "auto",
    *,
    groups: Any,
    re_formula: str | None = None,
    **options: Any,
) -> Model:
    """A linear mixed model, fitted by maximum likelihood. The other arguments are those of `ols`.

    `groups` gives each row's subject. `re_formula` lists the random effects, such as
    ``"~time"``; by default there is an intercept. Their covariance is the results' `cov_re`.
    """
    if groups is None:
        raise OptionError("mixedlm needs groups=, the subject of each row.")
    options = {**options, "groups": groups}
    return build(NormalOutcome(), formula, data, method, options, re_formula=re_formula or "1")


def build(
    outcome: Outcome,
    formula: str,
    data: Any,
    method: str | type[Model],
    options: Mapping[str, Any],
    names: Mapping[str, Any] | None = None,
    start: Mapping[str, float] | None = None,
    re_formula: str | None = None,
) -> Model:
    """Read the data once, and hand it to the method. A model function must call this directly."""
    cls, own = model_class(method, outcome), dict(options)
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
