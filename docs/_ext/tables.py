"""Directives for the manual's generated tables, so that no figure is typed twice."""

from pathlib import Path

import pandas as pd
from docutils import nodes
from docutils.parsers.rst import Directive

from censreg.simulate.support import cells

RESULTS = Path(__file__).parents[2] / "benchmarks" / "results"


def html(frame):
    table = frame.to_html(classes="docutils", border=0, na_rep="", float_format="{:,.4g}".format)
    return [
        nodes.raw("", f'<div style="overflow-x:auto;font-size:85%">{table}</div>', format="html")
    ]


class Support(Directive):
    def run(self):
        marks = {}
        for outcome, method, model in cells():
            marks.setdefault(outcome, {})[method] = "" if model is None else "✓"
        return html(pd.DataFrame(marks))


class Measured(Directive):
    required_arguments = 1

    def run(self):
        table = pd.read_csv(RESULTS / f"{self.arguments[0]}.csv", index_col=0)
        if "task" in table:
            keys = [key for key in ("outcome", "columns", "rows") if key in table]
            table = table.pivot_table("times statsmodels", "task", keys, sort=False).round(1)
        return html(table)


class Coverage(Directive):
    has_content = True

    def run(self):
        studies = {name: pd.read_csv(RESULTS / f"{name}.csv") for name in self.content}
        table = pd.concat(studies, names=["study", "cell"])
        table["ratio"] = table["mean_se"] / table["sd"]
        columns = {
            "cells": ("coverage", "size"),
            "mean coverage": ("coverage", "mean"),
            "lowest": ("coverage", "min"),
            "largest MC error": ("coverage_mcse", "max"),
            "SE / SD": ("ratio", "mean"),
            "failed fits": ("failed", "sum"),
        }
        return html(table.groupby(["study", "method"], sort=False).agg(**columns).round(3))


class Precision(Directive):
    def run(self):
        table = pd.read_csv(RESULTS / "default.csv")
        spreads = table.pivot_table("sd", ["design", "n"], "method").dropna()
        ratios = (spreads["auto"] / spreads["complete_case"]) ** 2
        words = ratios.index.get_level_values("design").str.split()
        censoring = pd.Index([each[2 if len(each) > 1 else 0] for each in words], name="censoring")
        return html(ratios.groupby(censoring).agg(["size", "mean", "min", "max"]).round(3))


def setup(app):
    for directive in (Support, Measured, Coverage, Precision):
        app.add_directive(directive.__name__.lower(), directive)
