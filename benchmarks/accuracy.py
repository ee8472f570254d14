"""Run the simulation studies at full size: ``python -m benchmarks.accuracy [study ...]``.

Each study's table goes to ``benchmarks/results/<study>.csv``.
"""

import argparse
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from benchmarks.studies import STUDIES
from benchmarks.timing import RESULTS
from censreg import simulate


def run_study(name, scale=1.0, n_jobs=None):
    """One row per cell, method and reported coefficient."""
    tables = []
    for cell in STUDIES[name]():
        seed = zlib.crc32(f"{name} {cell.label} {cell.n}".encode())
        replicates = max(10, round(cell.replicates * scale))
        designs = {cell.label: cell.design}
        table = simulate.run(
            designs, cell.methods, cell.n, replicates, random_state=seed, n_jobs=n_jobs
        )
        table = table[table["term"].isin(cell.terms or [cell.design.term])]
        tables.append(table.assign(n=cell.n))
    return pd.concat(tables, ignore_index=True)


def verdict(table):
    """For each method: its cells, and how many miss 93 to 97% by more than chance allows."""
    rows = {}
    for method, cells in table.dropna(subset="coverage").groupby("method", sort=False):
        covered, fits = np.round(cells["coverage"] * cells["fits"]), cells["fits"]
        # Bonferroni over the cells, so that a whole grid raises a false alarm 5% of the time.
        level = 0.025 / len(cells)
        rows[method] = {
            "cells": len(cells),
            "failed fits": cells["failed"].sum(),
            "mean coverage": cells["coverage"].mean(),
            "lowest": cells["coverage"].min(),
            "highest": cells["coverage"].max(),
            "clearly under 93%": (stats.binom.cdf(covered, fits, 0.93) < level).sum(),
            "clearly over 97%": (stats.binom.sf(covered - 1, fits, 0.97) < level).sum(),
            "largest bias / SD": (cells["bias"] / cells["sd"]).abs().max(),
            "mean SE / SD": (cells["mean_se"] / cells["sd"]).mean(),
        }
    return pd.DataFrame.from_dict(rows, orient="index")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", help=f"default: all of {', '.join(STUDIES)}")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the replicates")
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--output", type=Path, default=RESULTS)
    arguments = parser.parse_args()
    arguments.output.mkdir(exist_ok=True)
    for name in arguments.studies or STUDIES:
        table = run_study(name, arguments.scale, arguments.jobs)
        table.to_csv(arguments.output / f"{name}.csv", index=False, float_format="%.4g")
        print(f"\n{name}\n{verdict(table).round(3).to_string()}", flush=True)


if __name__ == "__main__":
    main()
