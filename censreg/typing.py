"""Type names shared by the whole package."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array: TypeAlias = NDArray[Any]
#: A number, or an array that broadcasts against the rows or nodes in hand.
Value: TypeAlias = Any
RandomState: TypeAlias = int | np.random.Generator | np.random.RandomState | None
#: Any data frame that narwhals reads, or a dict of columns.
Frame: TypeAlias = Any
#: A value for each row: a column's name, or the values themselves.
PerRow: TypeAlias = str | ArrayLike | None
