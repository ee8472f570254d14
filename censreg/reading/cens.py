"""``cens()`` outside a formula, and so the home of its documentation."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Literal

from numpy.typing import ArrayLike

from censreg.reading.censored import Censored


def cens(
    value: ArrayLike | None = None,
    observed: ArrayLike | None = None,
    *,
    censored: ArrayLike | None = None,
    remark: ArrayLike | None = None,
    side: Literal["right", "left"] | None = None,
    below: ArrayLike | None = None,
    above: ArrayLike | None = None,
    limit: ArrayLike | None = None,
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    entry: ArrayLike | None = None,
    codes: Mapping[Hashable, str | None] | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
) -> Censored:
    """A censored column. In a formula it stands for the true value, and needs no import.

    Called on arrays, it shows how a formula would read them.

    Parameters
    ----------
    value : column
        Numbers, or text such as ``<0.5``, ``ND``, ``10-20`` and ``90+``.
    observed, censored : column of bool
        True where the value is exact; or true where it is not. Give at most one, or `remark`.
    remark : column
        ``<``, ``>`` or ``=`` for each value. A blank is exact.
    side : {"right", "left"}
        Where the true value of a flagged row lies: above its record (the default), or below.
    below, above : number or column
        Limits of detection. Without a flag, a value at or past its limit is censored.
    limit : number or column
        One limit, for whichever side the flag or remark says.
    lower, upper : column
        Two bounds in place of a value: equal when exact, and infinite or blank when open.
    entry : number or column
        A row is in the data only if its true value exceeded this.
    codes : dict
        What other values or remarks mean: ``"<"``, ``">"``, ``"="``, or None for missing.
    decimal, thousands : str
        The marks that numbers in text use.

    Returns
    -------
    Censored
        Each row's `lower` and `upper` bound.

    References
    ----------
    Helsel (2012). Statistics for Censored Environmental Data Using Minitab and R, second edition.

    Examples
    --------
    >>> import censreg
    >>> censreg.cens([2.0, 5.0], [True, False]).upper.tolist()
    [2.0, inf]
    >>> censreg.cens(["<0.5", "3.2", "ND"], below=0.1).upper.tolist()
    [0.5, 3.2, 0.1]
    """
    return Censored.of_columns({key: given for key, given in locals().items() if given is not None})
