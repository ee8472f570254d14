"""The clock that every speed benchmark uses."""

import time
from pathlib import Path
from statistics import median

RESULTS = Path(__file__).parent / "results"


def seconds(function, *arguments, budget=0.3):
    """The median CPU time of up to nine calls, as the `budget` of seconds allows.

    A first call under two seconds only warms up.
    """
    times = []
    while len(times) < 10 and sum(times) < (budget if len(times) > 1 else 2):
        start = time.process_time()
        function(*arguments)
        times.append(time.process_time() - start)
    return median(times[1:] or times)
