"""Which methods fit which outcomes, found by asking each model."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from censreg.errors import NotApplicableError
from censreg.methods import METHODS, model_class
from censreg.simulate.outcomes import OtherOutcome, Switch, Trajectory
from censreg.simulate.study import Study

DESIGNS: dict[str, Any] = {
    **{name: Study(outcome=name, share=0.3) for name in ("ols", "logit", "probit", "poisson")},
    "negativebinomial": Study(outcome="negativebinomial", share=0.3),
    "glm": Study(outcome="gamma", share=0.3),
    **{name: OtherOutcome(name) for name in ("nls", "tobit", "aft", "phreg", "mixedlm")},
    "mixedlm, age - X": Trajectory(linear=True),
    "after()": Switch(dated=True),
}


def cells(n: int = 300) -> Iterator[tuple[str, str, Any]]:
    """Each outcome and method, with a model ready to fit, or None where the pair is refused."""
    for outcome, design in DESIGNS.items():
        data = design.sample(n, 0)
        for method in METHODS:
            known = model_class(method).Options.names() if method != "auto" else []
            quick = {"x_model": "weibull", "n_imputations": 5, "n_chains": 2, "n_draws": 200}
            options = {key: value for key, value in quick.items() if key in known}
            try:
                model = design.model(data, method=method, random_state=0, **options)
                if method == "ace":
                    # Only the fit shows whether the random effects leave anything to estimate.
                    model.fit()
            except NotApplicableError:
                model = None
            yield outcome, method, model
