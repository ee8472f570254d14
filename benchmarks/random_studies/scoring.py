"""Fit the default to one study, and tabulate many such records."""

import re
import time
import warnings

import numpy as np
import pandas as pd

import censreg

from .features import NOT_APPLICABLE
from .study import draw

KINDS = ("x", "other", "rare")
#: The coverage that counts as nominal.
BAND = (0.935, 0.965)


def record(seed, index, dependent=False):
    """The features of one study, and how the default did on it."""
    study = draw(seed, index, dependent)
    row = {"index": index, **study.features, "enough": study.enough}
    row |= {"status": "answered", "message": "", "method": None}
    for kind in KINDS:
        row[f"{kind}_name"] = study.judged.get(kind)
        row |= dict.fromkeys([f"{kind}_covers", f"{kind}_z", f"{kind}_se"], np.nan)
    started = time.perf_counter()
    with warnings.catch_warnings(record=True) as caught:
        # Recorded and not raised, so that the fit takes the path that it would for a user.
        warnings.simplefilter("always")
        try:
            row |= _score(study, study.model().fit())
        except censreg.CensregError as error:
            row |= {"status": "refused", "message": _describe(error)}
        except Exception as error:
            row |= {"status": "internal error", "message": _describe(error)}
    row["seconds"] = time.perf_counter() - started
    numerical = [each for each in caught if issubclass(each.category, RuntimeWarning)]
    if numerical and row["status"] != "internal error":
        row |= {"status": "internal error", "message": _describe(numerical[0].message)}
    row["warning"] = next((_describe(w.message) for w in caught if w not in numerical), "")
    return row


def _describe(error):
    return f"{type(error).__name__}: {error}"


def _score(study, fit):
    row = {"method": fit.method} | {f"p_{name}": test.pvalue for name, test in fit.tests.items()}
    intervals = fit.conf_int()
    for kind, name in study.judged.items():
        truth, se = study.truth[name], np.float64(fit.bse[name])
        lower, upper = intervals.loc[name]
        row[f"{kind}_covers"] = float(lower <= truth <= upper)  # an interval of NaN misses
        with np.errstate(all="ignore"):
            row[f"{kind}_z"], row[f"{kind}_se"] = (fit.params[name] - truth) / se, se
    return row


def _summary(records):
    owed = records[records.enough]
    answered = owed[owed.status == "answered"]
    row = {
        "studies": len(owed),
        "answered": len(answered) / len(owed) if len(owed) else np.nan,
        "internal_errors": (records.status == "internal error").sum(),
    }
    flags = []
    for kind in KINDS:
        covers = answered[f"{kind}_covers"].dropna()
        # At the nominal level, since a small cell's own share can give an error of zero.
        error = np.sqrt(0.95 * 0.05 / len(covers)) if len(covers) else np.nan
        row[f"{kind}_coverage"], row[f"{kind}_mc_error"] = covers.mean(), error
        if covers.mean() < BAND[0] - 2 * error:
            flags.append(f"{kind} low")
        elif covers.mean() > BAND[1] + 2 * error:
            flags.append(f"{kind} high")
    return row | {"flag": ", ".join(flags)}


def tabulate(records):
    """A row for all studies with enough rows, and for each level of each feature.

    Coverage is among those answered. Internal errors are counted whether or not rows are enough.
    """
    rows = [{"feature": "all", "level": "all", **_summary(records)}]
    for feature in records.loc[:, "index":"enough"].columns[1:-1]:
        rows += [
            {"feature": feature, "level": level, **_summary(part)}
            for level, part in records.groupby(feature)
            if level != NOT_APPLICABLE
        ]
    return pd.DataFrame(rows)


def commonest_messages(records, count=10):
    """Messages that differ only in their numbers are counted as one."""
    kinds = records.message.map(lambda text: re.sub(r"\d[\d.,]*(e[-+]?\d+)?", "#", text)[:90])
    table = records.groupby(kinds.to_numpy()).agg(
        studies=("index", "size"), example=("index", "first"), message=("message", "first")
    )
    return table.nlargest(count, "studies")
