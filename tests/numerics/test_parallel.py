"""Results do not depend on where joblib runs the work."""

import joblib
import pandas as pd
from distributed import Client, LocalCluster
from helpers import FORMULA

import censreg
from censreg.simulate import Study, run


def test_a_simulation_and_a_bootstrap_are_identical_on_dask():
    def work(n_jobs):
        table = run(Study(), ["auto"], 200, 12, random_state=0, n_jobs=n_jobs)
        model = censreg.ols(FORMULA, Study().sample(200, 0), random_state=0, n_jobs=n_jobs)
        return table, model.fit(cov_type="bootstrap", cov_kwds={"n_resamples": 50}).cov_params()

    cluster = LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None)
    with cluster, Client(cluster), joblib.parallel_config(backend="dask"):
        spread = work(-1)
    for found, expected in zip(spread, work(1)):
        pd.testing.assert_frame_equal(found, expected, check_exact=True)
