"""One estimation method per file. Each is imported only when it is asked for."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from censreg.errors import require_choice

if TYPE_CHECKING:
    from censreg.methods.base import Model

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
    "sparcc": ("sparcc", "SPARCC"),
    "cmi": ("cmi", "CMI"),
    "mi": ("mi", "MI"),
    "mle": ("mle", "MLE"),
}


def model_class(method: str) -> type[Model]:
    """The class that implements a method."""
    require_choice("method", method, METHODS)
    module, name = METHODS[method]
    return getattr(import_module(f"censreg.methods.{module}"), name)
