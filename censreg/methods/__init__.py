"""One estimation method per file. Each is imported only when it is asked for."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from censreg.errors import require_choice

if TYPE_CHECKING:
    from censreg.methods.base import Model
    from censreg.outcomes.base import Outcome

#: Each method's module and class.
METHODS = {
    "auto": ("auto", "Auto"),
    "naive": ("substitution", "Naive"),
    "substitution": ("substitution", "Substitution"),
    "indicator": ("indicator", "Indicator"),
    "complete_case": ("complete_case", "CompleteCase"),
    "ipw": ("ipw", "IPW"),
    "aipw": ("aipw", "AIPW"),
    "acc": ("aipw", "ACC"),
    "macc": ("aipw", "MACC"),
    "augmented": ("augmented", "Augmented"),
    "tail_free": ("tail_free", "TailFree"),
    "sparcc": ("sparcc", "SPARCC"),
    "cmi": ("cmi", "CMI"),
    "mi": ("mi", "MI"),
    "ace": ("ace", "ACE"),
    "mle": ("mle", "MLE"),
    "bayes": ("bayes", "Bayes"),
    "threshold": ("threshold", "Threshold"),
}


def model_class(method: str | type[Model], outcome: Outcome | None = None) -> type[Model]:
    """The class that implements a method; a subclass of `Model` stands for itself."""
    if isinstance(method, type):
        return method
    require_choice("method", method, METHODS)
    module, name = METHODS[method]
    cls: type[Model] = getattr(import_module(f"censreg.methods.{module}"), name)
    return cls if outcome is None else cls.form_for(outcome)
