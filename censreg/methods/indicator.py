"""The missing-indicator method. It is biased whenever X is related to other covariates."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from censreg.design.design import Design
from censreg.errors import DataError
from censreg.methods.base import Model, ordinary_estimate
from censreg.methods.complete_case import require_exact_rows
from censreg.outcomes.capabilities import Need
from censreg.results.estimate import Estimate, Inference


class Indicator(Model):
    """Set the terms that hold X to zero in censored rows, and flag each kind of censoring."""

    name = "indicator"
    needs = frozenset({Need.ROWS_STAND_ALONE, Need.COLUMNS, Need.SINGLE_INDEX})
    assumption = "biased unless X is unrelated to the other covariates"

    def check_data(self) -> None:
        require_exact_rows(self.design, self.name)

    def plug_in(self, design: Design) -> Design:
        if design.complete.all() and self.design.complete.all():
            return design
        (x,), scaling = design.x, design.scaling
        kinds = [kind for kind, count in self.design.x[0].counts().items() if count][1:]
        flags = np.array([getattr(x, kind) for kind in kinds], dtype=float).reshape(-1, len(x)).T
        if (unseen := ~x.exact & ~flags.any(axis=1)).any():
            raise DataError(f"The fit has no indicator for the censoring of {x.which(unseen)}.")
        exog = np.asfortranarray(np.hstack([design.exog, flags]))
        for j in design.varying.positions:
            exog[~x.exact, j] = -scaling.center[j] / scaling.spread[j]
        wider = scaling.with_columns([f"{kind}-censored" for kind in kinds])
        return replace(design, exog=exog, scaling=wider, x=())

    def estimate(self, design: Design, inference: Inference | None) -> Estimate:
        estimate = ordinary_estimate(self.name, self.outcome.fit(self.plug_in(design)))
        estimate.biased = True
        estimate.notes.append(
            "This method is biased, however large the sample, unless the model is linear and the "
            "censored values are unrelated to the other covariates. Use it only for comparison, "
            "and report method='auto'."
        )
        return estimate

    def run(self, design: Design, inference: Inference | None) -> Estimate:
        # A resample with no censored row lacks a coefficient, and must count as a failure.
        return (self.uncensored if self.design.complete.all() else self.estimate)(design, inference)
