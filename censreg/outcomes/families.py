"""From a statsmodels family to an outcome."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from statsmodels.genmod import families
from statsmodels.genmod.families import links

from censreg.errors import OptionError, require_choice
from censreg.numerics import distributions
from censreg.outcomes.base import Outcome
from censreg.outcomes.binary import Binomial, LatentBinomial, Logistic
from censreg.outcomes.counts import LogPoisson, NegativeBinomial, Poisson
from censreg.outcomes.glm import GammaOutcome, Gaussian, InverseGaussian, LogLink
from censreg.outcomes.normal import NormalOutcome

if TYPE_CHECKING:
    from statsmodels.genmod.families.links import Link


def binary(link: Link, name: str) -> Outcome:
    """A binomial outcome, worked in logs if the link allows."""
    # statsmodels derives its other binomial links from Logit, so test for those first.
    if isinstance(link, links.Probit):
        return LatentBinomial(link, distributions.NORMAL, name, name == "glm")
    if isinstance(link, links.CLogLog):
        return LatentBinomial(link, distributions.SMALLEST_EXTREME, name, True)
    if type(link).__name__.lower() == "logit":
        return Logistic(link, name, False)
    return Binomial(link)


def from_family(family: Any) -> Outcome:
    """The outcome for `glm`."""
    family = families.Gaussian() if family is None else family
    if not isinstance(family, families.Family):
        raise OptionError(
            f"family must be a statsmodels family, such as sm.families.Gamma(), not {family!r}."
        )
    logged = isinstance(family.link, links.Log)
    link = LogLink() if logged else family.link
    if isinstance(family, families.Gaussian) and isinstance(link, links.Identity):
        outcome = NormalOutcome()
        outcome.name, outcome.uses_t = "glm", False
        return outcome
    if isinstance(family, families.Binomial):
        return binary(link, "glm")
    if isinstance(family, families.Poisson):
        return LogPoisson("glm") if logged else Poisson(link)
    for theirs, ours in (
        (families.Gaussian, Gaussian),
        (families.Gamma, GammaOutcome),
        (families.InverseGaussian, InverseGaussian),
    ):
        if isinstance(family, theirs):
            return ours(link)
    raise OptionError(
        f"glm has no {type(family).__name__} family. It takes Gaussian, Binomial, Poisson, Gamma "
        "and InverseGaussian; for overdispersed counts, use negativebinomial."
    )


def by_name(model: Any) -> Outcome:
    """The outcome for a model function's name, or for a statsmodels family."""
    if not isinstance(model, str):
        return from_family(model)
    makers: dict[str, Callable[[], Outcome]] = {
        "ols": NormalOutcome,
        "logit": lambda: binary(links.Logit(), "logit"),
        "probit": lambda: binary(links.Probit(), "probit"),
        "poisson": LogPoisson,
        "negativebinomial": NegativeBinomial,
    }
    require_choice("model", model, makers)
    return makers[model]()
