"""Example data: three real sets that installed packages ship, and one simulated study."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from censreg.simulate.huntington import Huntington
from censreg.typing import RandomState

#: Edges of the 24 income brackets, in thousands of dollars.
_INCOME_EDGES = np.array(
    [0, 3, 5, 7, 9, 10, 11, 12, 13, 14, 15, 17, 20, 22, 25, 30, 35, 40, 45, 50, 60, 75, 90, 105,
     np.inf]
)  # fmt: skip


def load_anes96() -> pd.DataFrame:
    """The 1996 American National Election Study: 944 voters, with income known by bracket.

    Public domain, from statsmodels. `income_lower` and `income_upper` are the
    bracket's ends in thousands of dollars; the top bracket has no upper end.
    `vote` is 1 for Dole and 0 for Clinton.
    """
    from statsmodels.datasets import anes96

    data = anes96.load_pandas().data
    bracket = data["income"].to_numpy(int)
    return data.assign(income_lower=_INCOME_EDGES[bracket - 1], income_upper=_INCOME_EDGES[bracket])


def load_flchain() -> pd.DataFrame:
    """Serum free light chains in 7,874 residents of Olmsted County (Dispenzieri and others, 2012).

    From scikit-survival. `futime` is days to death where `death` is True, and days
    of follow-up otherwise. Three times are zero, and `creatinine` has gaps.
    """
    return _survival_data("load_flchain")


def load_whas500() -> pd.DataFrame:
    """500 patients of the Worcester Heart Attack Study (Hosmer, Lemeshow and May, 2008).

    From scikit-survival. `lenfol` is days to death where `fstat` is True, and days
    of follow-up otherwise.
    """
    return _survival_data("load_whas500")


def load_huntington(n: int = 1000, random_state: RandomState = 0) -> pd.DataFrame:
    """A **simulated** Huntington's disease study; see `censreg.simulate.Huntington`.

    Subjects enrol at `age` only while undiagnosed. `onset` is the age at diagnosis
    where `diagnosed` is 1, and otherwise the age when last seen, as for about 80%.
    `cag` counts repeats in the gene, and `score` is a symptom score at enrolment.
    """
    data = Huntington().sample(n, random_state).drop(columns="true_onset")
    data.attrs["source"] = "simulated; not patient data"
    return data


def _survival_data(loader: str) -> Any:
    try:
        from sksurv import datasets
    except ImportError as error:
        raise ImportError(
            f"{loader} needs scikit-survival: pip install 'censreg[survival]'."
        ) from error
    features, outcome = getattr(datasets, loader)()
    return features.assign(**{name: outcome[name] for name in outcome.dtype.names})
