"""Tools to judge an answer: comparisons, sensitivity, tests, bounds, and checks on a fit."""

from censreg.diagnostics.checks import check
from censreg.diagnostics.comparison import compare
from censreg.diagnostics.draws import check_imputations, check_survival_imputations, check_traces
from censreg.diagnostics.law import check_censoring, check_law, check_weights
from censreg.diagnostics.outcome import check_curve, check_residuals
from censreg.diagnostics.partial import bounds
from censreg.diagnostics.reverse import reverse_test
from censreg.diagnostics.scenarios import sensitivity

__all__ = [
    "bounds",
    "check",
    "check_censoring",
    "check_curve",
    "check_imputations",
    "check_law",
    "check_residuals",
    "check_survival_imputations",
    "check_traces",
    "check_weights",
    "compare",
    "reverse_test",
    "sensitivity",
]
