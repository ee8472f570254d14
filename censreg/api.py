"""The model functions: one for each kind of outcome."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from censreg.design.syntax import after, term_labels
from censreg.errors import FormulaError, OptionError
from censreg.keywords import SHARED, documented
from censreg.methods.base import Model
from censreg.methods.building import Method, build
from censreg.outcomes.base import Outcome
from censreg.outcomes.censored import AFT, Tobit
from censreg.outcomes.cox import Cox
from censreg.outcomes.families import by_name, from_family
from censreg.outcomes.nonlinear import Nonlinear
from censreg.outcomes.normal import NormalOutcome
from censreg.outcomes.switch import SwitchingCox
from censreg.typing import Frame, PerRow, RandomState, Value

if TYPE_CHECKING:
    from statsmodels.genmod.families import Family

Missing: TypeAlias = Literal["drop", "raise"]
Scope: TypeAlias = Mapping[str, Any] | None


@documented
def ols(
    formula: str, data: Frame, method: Method = "auto", *, weights: PerRow = None,
    groups: PerRow = None, offset: PerRow = None, missing: Missing = "drop", subset: PerRow = None,
    random_state: RandomState = None, n_jobs: int | None = None, progress: bool | None = None,
    eval_env: Scope = None, **options: Any,
) -> Model:  # fmt: skip
    """Linear regression with censored covariates.

    References
    ----------
    Lotspeich and others (2024). Making sense of censored covariates: statistical methods for
    studies of Huntington's disease. Annual Review of Statistics and Its Application 11.

    Examples
    --------
    >>> import censreg
    >>> data = censreg.simulate.Study().sample(2000, random_state=0)
    >>> fit = censreg.ols("y ~ cens(w, delta) + z", data).fit()
    >>> print(f"{fit.params['cens(w, delta)']:.1f}")
    0.5
    """
    return _model(by_name("ols"), locals())


@documented
def logit(
    formula: str, data: Frame, method: Method = "auto", *, weights: PerRow = None,
    groups: PerRow = None, offset: PerRow = None, missing: Missing = "drop", subset: PerRow = None,
    random_state: RandomState = None, n_jobs: int | None = None, progress: bool | None = None,
    eval_env: Scope = None, **options: Any,
) -> Model:  # fmt: skip
    """Logistic regression of a 0/1 outcome; the results' `ratios` are odds ratios.

    References
    ----------
    McCullagh and Nelder (1989). Generalized Linear Models, second edition.

    Examples
    --------
    >>> import censreg
    >>> data = censreg.simulate.Study(outcome="logit").sample(2000, random_state=0)
    >>> fit = censreg.logit("y ~ cens(w, delta) + z", data).fit()
    >>> print(f"{fit.params['cens(w, delta)']:.1f}")
    0.5
    """
    return _model(by_name("logit"), locals())


@documented
def probit(
    formula: str, data: Frame, method: Method = "auto", *, weights: PerRow = None,
    groups: PerRow = None, offset: PerRow = None, missing: Missing = "drop", subset: PerRow = None,
    random_state: RandomState = None, n_jobs: int | None = None, progress: bool | None = None,
    eval_env: Scope = None, **options: Any,
) -> Model:  # fmt: skip
    """Probit regression of a 0/1 outcome.

    References
    ----------
    McCullagh and Nelder (1989). Generalized Linear Models, second edition.

    Examples
    --------
    >>> import censreg
    >>> data = censreg.simulate.Study(outcome="probit").sample(2000, random_state=0)
    >>> fit = censreg.probit("y ~ cens(w, delta) + z", data).fit()
    >>> print(f"{fit.params['cens(w, delta)']:.1f}")
    0.5
    """
    return _model(by_name("probit"), locals())


@documented
def poisson(
    formula: str, data: Frame, method: Method = "auto", *, weights: PerRow = None,
    groups: PerRow = None, offset: PerRow = None, exposure: PerRow = None,
    missing: Missing = "drop", subset: PerRow = None, random_state: RandomState = None,
    n_jobs: int | None = None, progress: bool | None = None, eval_env: Scope = None,
    **options: Any,
) -> Model:  # fmt: skip
    """Poisson regression of a count; the results' `ratios` are rate ratios.

    References
    ----------
    McCullagh and Nelder (1989). Generalized Linear Models, second edition.

    Examples
    --------
    >>> import censreg
    >>> data = censreg.simulate.Study(outcome="poisson").sample(2000, random_state=0)
    >>> fit = censreg.poisson("y ~ cens(w, delta) + z", data).fit()
    >>> print(f"{fit.params['cens(w, delta)']:.1f}")
    0.5
    """
    return _model(by_name("poisson"), locals())


@documented
def negativebinomial(
    formula: str, data: Frame, method: Method = "auto", *, weights: PerRow = None,
    groups: PerRow = None, offset: PerRow = None, exposure: PerRow = None,
    missing: Missing = "drop", subset: PerRow = None, random_state: RandomState = None,
    n_jobs: int | None = None, progress: bool | None = None, eval_env: Scope = None,
    **options: Any,
) -> Model:  # fmt: skip
    """Negative binomial (NB2) regression; the overdispersion is the results' ``shapes["alpha"]``.

    References
    ----------
    Cameron and Trivedi (2013). Regression Analysis of Count Data, second edition.

    Examples
    --------
    >>> import censreg
    >>> data = censreg.simulate.Study(outcome="negativebinomial").sample(2000, random_state=0)
    >>> fit = censreg.negativebinomial("y ~ cens(w, delta) + z", data).fit()
    >>> print(f"{fit.params['cens(w, delta)']:.1f}")
    0.5
    """
    return _model(by_name("negativebinomial"), locals())


@documented
def glm(
    formula: str, data: Frame, method: Method = "auto", family: Family | None = None, *,
    weights: PerRow = None, groups: PerRow = None, offset: PerRow = None, exposure: PerRow = None,
    missing: Missing = "drop", subset: PerRow = None, random_state: RandomState = None,
    n_jobs: int | None = None, progress: bool | None = None, eval_env: Scope = None,
    **options: Any,
) -> Model:  # fmt: skip
    """A generalised linear model.

    Parameters
    ----------
    family : statsmodels family, optional
        Gaussian (the default), Binomial, Poisson, Gamma or InverseGaussian, with its link.
        An exposure needs a log link.

    References
    ----------
    McCullagh and Nelder (1989). Generalized Linear Models, second edition.

    Examples
    --------
    >>> import statsmodels.api as sm
    >>> family = sm.families.Gamma(sm.families.links.Log())
    >>> import censreg
    >>> data = censreg.simulate.Study(outcome="gamma").sample(2000, random_state=0)
    >>> fit = censreg.glm("y ~ cens(w, delta) + z", data, family=family).fit()
    >>> print(f"{fit.params['cens(w, delta)']:.1f}")
    0.5
    """
    return _model(from_family(family), locals())


@documented
def nls(
    formula: str, data: Frame, method: Method = "auto", *, start: Mapping[str, float],
    mean: Callable[..., Value] | None = None, weights: PerRow = None, groups: PerRow = None,
    missing: Missing = "drop", subset: PerRow = None, random_state: RandomState = None,
    n_jobs: int | None = None, progress: bool | None = None, eval_env: Scope = None,
    **options: Any,
) -> Model:  # fmt: skip
    """Normal regression with any mean.

    The right of the formula is Python, as in ``"y ~ a + b * np.tanh(c * cens(w, d))"``.

    Parameters
    ----------
    start : dict
        Each parameter's name, with a starting value.
    mean : callable, optional
        With it, the right of the formula lists its arguments: ``"y ~ cens(w, d) + age"`` calls
        ``mean(x, age, **parameters)``, which must broadcast as NumPy does.

    References
    ----------
    Bates and Watts (1988). Nonlinear Regression Analysis and Its Applications.

    Examples
    --------
    >>> import censreg
    >>> data = censreg.simulate.Study().sample(2000, random_state=0)
    >>> formula = "y ~ a + b * cens(w, delta) ** c + d * z"
    >>> fit = censreg.nls(formula, data, start=dict(a=0, b=1, c=1, d=0)).fit()
    >>> list(fit.params.index)
    ['a', 'b', 'c', 'd']
    """
    given, names = dict(locals()), {}
    if not (
        isinstance(start, Mapping) and start and all(str(name).isidentifier() for name in start)
    ):
        raise OptionError("start must map each parameter's name to a value, as in {'a': 1.0}.")
    if mean is not None:
        arguments = [term for term in term_labels(formula) if term != "Intercept"]
        arguments += [f"{name}={name}" for name in start]
        given["formula"] = f"{formula.partition('~')[0]}~ mean({', '.join(arguments)})"
        names["mean"] = mean
    start = {name: float(value) for name, value in start.items()}
    return _model(Nonlinear(), given, names=names, start=start)


@documented
def tobit(
    formula: str, data: Frame, method: Method = "auto", *, weights: PerRow = None,
    groups: PerRow = None, offset: PerRow = None, missing: Missing = "drop", subset: PerRow = None,
    random_state: RandomState = None, n_jobs: int | None = None, progress: bool | None = None,
    eval_env: Scope = None, **options: Any,
) -> Model:  # fmt: skip
    """Linear regression of a censored outcome, as in ``"cens(y, below=0) ~ x"``.

    References
    ----------
    Tobin (1958). Estimation of relationships for limited dependent variables. Econometrica 26.

    Examples
    --------
    >>> import censreg
    >>> data = censreg.simulate.Study().sample(2000, random_state=0)
    >>> data["y"] = data["y"].clip(lower=0)
    >>> fit = censreg.tobit("cens(y, below=0) ~ cens(w, delta) + z", data).fit()
    >>> print(f"{fit.params['cens(w, delta)']:.1f}")
    0.5
    """
    return _model(Tobit(), locals())


@documented
def aft(
    formula: str, data: Frame, method: Method = "auto",
    dist: Literal["weibull", "lognormal", "loglogistic"] = "weibull", *, weights: PerRow = None,
    groups: PerRow = None, offset: PerRow = None, entry: PerRow = None, missing: Missing = "drop",
    subset: PerRow = None, random_state: RandomState = None, n_jobs: int | None = None,
    progress: bool | None = None, eval_env: Scope = None, **options: Any,
) -> Model:  # fmt: skip
    """Accelerated failure time regression, as in ``"cens(time, status) ~ x"``.

    The left of the formula may also name a scikit-survival structured array.

    Parameters
    ----------
    dist : {"weibull", "lognormal", "loglogistic"}
        The law of the outcome's time.

    References
    ----------
    Kalbfleisch and Prentice (2002). The Statistical Analysis of Failure Time Data, second edition.

    Examples
    --------
    >>> import censreg
    >>> data = censreg.simulate.OtherOutcome("aft").sample(500, random_state=0)
    >>> fit = censreg.aft("cens(time, status) ~ cens(w, delta) + z", data).fit()
    >>> print(f"{fit.params['cens(w, delta)']:.1f}")
    0.5
    """
    return _model(AFT(dist), locals())


@documented
def phreg(
    formula: str, data: Frame, method: Method = "auto",
    ties: Literal["breslow", "efron"] = "breslow", *, weights: PerRow = None,
    groups: PerRow = None, offset: PerRow = None, entry: PerRow = None, strata: PerRow = None,
    missing: Missing = "drop", subset: PerRow = None, random_state: RandomState = None,
    n_jobs: int | None = None, progress: bool | None = None, eval_env: Scope = None,
    **options: Any,
) -> Model:  # fmt: skip
    """Cox regression, with the outcome as for `aft`; the results' `ratios` are hazard ratios.

    The term ``after(cens(...))`` is 0 before a censored time and 1 after it.

    Parameters
    ----------
    ties : {"breslow", "efron"}
        How events at one time share their risk set.

    References
    ----------
    Cox (1972). Regression models and life-tables. Journal of the Royal Statistical Society B 34.

    Examples
    --------
    >>> import censreg
    >>> data = censreg.simulate.OtherOutcome("phreg").sample(500, random_state=0)
    >>> fit = censreg.phreg("cens(time, status) ~ cens(w, delta) + z", data).fit()
    >>> print(f"{fit.params['cens(w, delta)']:.1f}")
    0.5
    """
    given = dict(locals())
    if not re.search(r"\bafter\s*\(", str(formula)):
        return _model(Cox(ties), given)
    switches = re.findall(r"\bafter\s*\(\s*cens\b", formula)
    if len(switches) != formula.partition("~")[2].count("cens("):
        raise FormulaError("With after(), write every censored covariate as after(cens(...)).")
    return _model(SwitchingCox(ties), given, names={"after": after})


@documented
def mixedlm(
    formula: str, data: Frame, method: Method = "auto", *, re_formula: str | None = None,
    groups: PerRow, weights: PerRow = None, offset: PerRow = None, missing: Missing = "drop",
    subset: PerRow = None, random_state: RandomState = None, n_jobs: int | None = None,
    progress: bool | None = None, eval_env: Scope = None, **options: Any,
) -> Model:  # fmt: skip
    """A linear mixed model by maximum likelihood; `cov_re` is the random effects' covariance.

    Parameters
    ----------
    re_formula : str, optional
        The random effects, such as ``"~time"``; by default, an intercept.

    References
    ----------
    Laird and Ware (1982). Random-effects models for longitudinal data. Biometrics 38.

    Examples
    --------
    >>> import censreg
    >>> data = censreg.simulate.OtherOutcome("mixedlm").sample(500, random_state=0)
    >>> fit = censreg.mixedlm("y ~ cens(w, delta) + z", data, groups="subject").fit()
    >>> print(f"{fit.params['cens(w, delta)']:.1f}")
    0.5
    """
    if groups is None:
        raise OptionError("mixedlm needs groups=, the subject of each row.")
    return _model(NormalOutcome(), locals(), re_formula=re_formula or "1")


def _model(outcome: Outcome, given: Mapping[str, Any], **settings: Any) -> Model:
    """Build from a model function's own variables, of which the shared keywords pass on."""
    shared = {key: given[key] for key in SHARED if given.get(key) is not None}
    options = shared | given["options"]
    return build(outcome, given["formula"], given["data"], given["method"], options, **settings)
