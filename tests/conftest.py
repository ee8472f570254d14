import json
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import settings

pytest.register_assert_rewrite("helpers")
settings.register_profile("repeatable", deadline=None, derandomize=True, database=None)
settings.load_profile("repeatable")

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def reference():
    """A function from a reference case's name to its data, expected values and tolerances."""
    cases = json.loads((HERE / "reference" / "expected.json").read_text())["cases"]

    def load(name):
        case = cases[name]
        return pd.read_csv(HERE / "reference" / case["data"]), case["expected"], case["tolerance"]

    return load


@pytest.fixture(scope="session")
def published():
    """A function from the name of a paper's simulated example to its data."""
    return lambda name: pd.read_csv(HERE.parent / "notebooks" / "data" / f"{name}.csv")
