"""Every method that applies, side by side."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from censreg.diagnostics.base import Report, forest, read_problem
from censreg.errors import CensregError, OptionError, listing, without_warnings
from censreg.laws.choice import design_law
from censreg.methods import METHODS, model_class
from censreg.methods.problem import Problem
from censreg.results.results import Results, row_facts
from censreg.results.summary import Summary
from censreg.typing import Frame

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from censreg.methods.base import Model

_COLUMNS = ["method", "term", "estimate", "std_err", "lower", "upper", "pvalue", "biased"]
#: A comparison needs fewer draws than a final fit.
_QUICK = {"mi": {"n_imputations": 20}, "bayes": {"n_chains": 2, "n_draws": 300}}
_MOST_SAMPLED = 20_000


def coefficient_rows(fit: Results, alpha: float) -> pd.DataFrame:
    """A fit's coefficients in long form."""
    interval = fit.conf_int(alpha)
    columns = [fit.params, fit.bse, interval[0], interval[1], fit.pvalues]
    return pd.DataFrame(dict(zip(_COLUMNS[2:], columns))).rename_axis("term").reset_index()


def main_term(problem: Problem) -> str:
    """The first coefficient that holds X."""
    design = problem.design
    return design.scaling.names[design.varying.positions[0] if design.x else -1]


@dataclass(repr=False)
class Comparison(Report):
    """`fits` holds each method's results, and `skipped` the reason for each that has none."""

    fits: dict[str, Results]
    skipped: dict[str, str]
    term: str

    def _rows(self, term: str | None) -> pd.DataFrame:
        rows = self.table[self.table["term"] == (term or self.term)]
        if term is not None and rows.empty:
            raise OptionError(
                f"No fit has the term {term!r}; try {listing(self.table['term'].unique(), 20)}."
            )
        return rows

    def summary(self, term: str | None = None) -> Summary:
        """One coefficient under each method, with what the method assumes."""
        rows = self._rows(term).set_index("method")[["estimate", "std_err", "lower", "upper"]]
        rows["assumes"] = [_assumption(self.fits[method]) for method in rows.index]
        notes = [f"{method} gave no estimate. {reason}" for method, reason in self.skipped.items()]
        notes += [
            f"{method}: {fit.notes[-1]}"
            for method, fit in self.fits.items()
            if method not in rows.index
        ]
        return Summary(
            self.title, self.facts | {"Coefficient": term or self.term}, [rows], notes=notes
        )

    def plot(self, term: str | None = None, ax: Axes | None = None) -> Axes:
        """A forest plot of one coefficient; biased methods are hollow squares."""
        rows = self._rows(term)
        labels = rows["method"] + rows["biased"].map({True: " (biased)", False: ""})
        return forest(ax, rows, labels, rows["biased"].to_numpy(bool), term or self.term)


def _assumption(fit: Results) -> str:
    text = model_class(fit.method, fit.model.outcome).assumption
    text = f"as {fit.method}" if fit.model.name == "auto" else text
    return "biased here; see mi" if fit.biased and not text.startswith("biased") else text


def compare(
    formula: str,
    data: Frame,
    model: Callable[..., Model] | None = None,
    methods: Sequence[str] | None = None,
    alpha: float = 0.05,
    cov_kwds: dict[str, Any] | None = None,
    **options: Any,
) -> Comparison:
    """Fit every method that applies, to see how much the answer depends on the choice.

    Parameters
    ----------
    formula, data
        As for `censreg.ols`.
    model : function, optional
        Such as `censreg.logit`; by default `censreg.ols`.
    methods : list of str, optional
        By default all of them; ``"bayes"`` only up to 20,000 rows.
    alpha : float
        The intervals cover with probability 1 - `alpha`.
    cov_kwds : dict, optional
        Clusters and strata, as for `fit`.
    **options
        Those of the model. One that belongs to a method, such as `x_model`, goes to each
        method that takes it.

    Examples
    --------
    >>> from censreg.simulate import Study
    >>> data = Study().sample(300, random_state=0)
    >>> found = compare("y ~ cens(w, delta) + z", data, methods=["naive", "auto"])
    >>> found.to_frame().shape
    (6, 8)
    """
    names = list(METHODS if methods is None else methods)
    takes = {
        name: set(model_class(name).Options.names()) - {"x_formula", "c_formula"} for name in names
    }
    own = {key: options.pop(key) for key in set().union(*takes.values()) & set(options)}
    problem = read_problem(model, formula, data, options)
    own |= {key: options[key] for key in ("x_formula", "c_formula") if key in options}
    if "x_model" not in own and len(problem.design.x) == 1:
        # The spline's size is the same for every method, so it is chosen once.
        with suppress(CensregError):
            own["x_model"] = design_law("spline", problem.design)
    fits, skipped, quiet = {}, {}, replace(problem, runner=replace(problem.runner, progress=False))
    with problem.runner.bar(len(names), "methods") as bar, without_warnings():
        for name in names:
            cls = model_class(name, problem.outcome)
            given = {k: v for k, v in own.items() if k in cls.Options.names() and name != "auto"}
            try:
                if name == "bayes" and methods is None and len(problem.design) > _MOST_SAMPLED:
                    raise OptionError(
                        "With this many rows it matches mle. Name it in methods= to run it."
                    )
                fits[name] = cls(quiet, **(_QUICK.get(name, {}) | given)).fit(cov_kwds=cov_kwds)
            except CensregError as error:
                skipped[name] = str(error)
            bar.update()
    parts = [
        coefficient_rows(fit, alpha).assign(method=name, biased=fit.biased)
        for name, fit in fits.items()
    ]
    table = (
        pd.concat(parts, ignore_index=True)[_COLUMNS] if parts else pd.DataFrame(columns=_COLUMNS)
    )
    facts = {"Formula": formula} | row_facts(problem)
    return Comparison("Methods compared", table, [], fits, skipped, main_term(problem), facts=facts)
