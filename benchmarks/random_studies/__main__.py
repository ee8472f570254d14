"""How often the default answers a random study, and how often its 95% intervals cover.

python -m benchmarks.random_studies --count 10000 --seed 1 --jobs 2
"""

import argparse
from pathlib import Path

import pandas as pd
from joblib import Parallel, delayed, parallel_config
from threadpoolctl import threadpool_limits

from .scoring import commonest_messages, record, tabulate

RESULTS = Path(__file__).parents[1] / "results"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--dependent", action="store_true", help="censoring follows X or Y")
    parser.add_argument("--output", type=Path, help="the table, as CSV")
    parser.add_argument("--records", type=Path, help="a row for each study, as a pickled frame")
    args = parser.parse_args()

    # The first limit is for one job, which runs in this process; the second is for workers.
    with threadpool_limits(1), parallel_config("loky", inner_max_num_threads=1):
        tasks = (delayed(record)(args.seed, index, args.dependent) for index in range(args.count))
        records = pd.DataFrame(Parallel(args.jobs)(tasks))
    if args.records:
        records.to_pickle(args.records)

    table = tabulate(records).round(4)
    name = "random_studies_dependent.csv" if args.dependent else "random_studies.csv"
    table.to_csv(args.output or RESULTS / name, index=False)
    print(f"{records.enough.sum()} of {len(records)} studies have enough rows.")
    print(table.round(3).to_string(index=False, na_rep=""))
    for title, chosen in {
        "Refusals, with enough rows": records.enough & (records.status == "refused"),
        "Internal errors": records.status == "internal error",
    }.items():
        print(f"\n{title}: {chosen.sum()}")
        if chosen.any():
            for row in commonest_messages(records[chosen]).itertuples():
                print(f"{row.studies:6}  index {row.example}: {row.message[:200]}")


if __name__ == "__main__":
    main()
