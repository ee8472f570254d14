"""Time censreg beside each R peer that is installed: ``python -m benchmarks.peers [case ...]``.

Both sides read the same fresh sample and run on one thread. Times are CPU seconds, without
loading packages. The table goes to ``benchmarks/results/peers.csv``.
"""

import argparse
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import censreg
from benchmarks.timing import RESULTS, seconds

RIGHT = "Y ~ cens(W, delta) + Z"


def sample(design, n):
    """The designs of ``tests/reference``."""
    rng = np.random.default_rng()
    z, noise, other = rng.integers(2, size=n), *rng.normal(size=(2, n))
    if design == "two":
        z = rng.normal(size=n)
        x1 = 0.3 * z + other
        x2 = 0.5 - 0.2 * z + 0.4 * other + rng.normal(0, 0.84**0.5, n)
        y = 1 + 0.5 * x1 - 0.75 * x2 + 0.25 * z + noise
        return pd.DataFrame({"Y": y, "W1": x1.clip(-0.3), "W2": x2.clip(0), "Z": z})
    if design == "survival":
        x, end = 1 + other, rng.exponential(5, n)
        time = (rng.exponential(size=n) / (0.3 * np.exp(0.5 * x - 0.4 * z))) ** (1 / 1.5)
        frame = {"time": np.minimum(time, end), "event": (time < end) * 1, "W": x.clip(0.75)}
        return pd.DataFrame(frame | {"low": np.where(x > 0.75, x, np.nan), "Z": z})
    if design == "limit":
        x = np.exp(0.25 * z + 0.75 * other)
        y = (rng.logistic(size=n) < -0.5 + np.log(x) + 0.25 * z) * 1
        seen = np.where(x > 0.93, x, np.nan)
        return pd.DataFrame({"Y": y, "X": seen, "W": x.clip(0.93), "lod": 0.93, "Z": z})
    x, c = rng.weibull(0.75, n) * (0.25 + 0.25 * z), rng.exponential(1 / 2.9, n)
    if design == "lognormal":
        z = rng.normal(size=n)
        x, c = np.exp(0.2 * z + 0.5 * other), rng.lognormal(0.3 + 0.3 * z)
    if design == "beta":
        x, c = rng.beta(1.5 + 0.5 * z, 2.5), rng.beta(2, 2 + 0.5 * z)
    y = 1 + (2 if design == "beta" else 0.5) * x + 0.25 * z + noise
    if design == "logistic":
        y = (rng.logistic(size=n) < -0.5 + x + 0.25 * z) * 1
    return pd.DataFrame({"Y": y, "W": np.minimum(x, c), "delta": (x <= c) * 1, "Z": z})


@dataclass
class Case:
    package: str
    design: str
    n: int
    target: int
    ours: object
    #: R code; if it sets `units`, both times are per unit, and `ours` returns its own count.
    theirs: str


def fitted(method, model=censreg.ols, formula=RIGHT, **options):
    return lambda data: model(formula, data, method=method, **options).fit().bse


def imputed(law, **options):
    imputer = censreg.CensoredImputer("W", "delta", x_model=law, **options)
    return lambda data: imputer.fit_transform(data[["W", "delta", "Z"]])


def effective_draws(data):
    return censreg.ols(RIGHT, data, "bayes", x_model="weibull").fit().diagnostics["ESS"].iloc[1]


GLM = 'glmCensRd(Y="Y", W="W", D="delta", Z="Z", data=d, distY="{}", distX="{}", robcov=FALSE)'
WEIGHTED = """{}_censored(Y ~ beta[1] + beta[2]*W + beta[3]*Z, data=d, cens_ind="delta",
    cens_name="W", par_vec="beta", starting_vals=c(.1,.1,.1), weight_opt="AFT_lognormal",
    weights_cov="Z"{})"""
AUGMENTED = ', cov_dist_opt="AFT_lognormal", cov_vars="Z", sandwich_se=FALSE'
CMI = 'cmi_fp_analytical(Surv(W, delta) ~ Z, dist="weibull", data=d{})'
THLM = 'thlm(Y ~ W + Z, cens=delta, data=d, method="{}", B={}, control=list(t0.plot=FALSE))'
SURVIVAL = """law <- ParamSampleCens(d[c("low", "W")])$coeff[, 1]
    naive <- ConvertWeibull(survreg(Surv(time, event) ~ Z + W, d))$vars[, 1]
    SurvRegCens(Surv(time, event) ~ Surv(low, W, type="interval2") + Z, data=d,
        Density=function(x) dnorm(x, law[1], law[2]), initial=naive)"""
JAGS = """text <- "model { for (i in 1:n) {
      X[i] ~ dweib(k, exp(-k * (g[1] + g[2] * Z[i]))); above[i] ~ dinterval(X[i], W[i])
      Y[i] ~ dnorm(b[1] + b[2] * X[i] + b[3] * Z[i], tau) }
    for (j in 1:3) { b[j] ~ dnorm(0, 0.01) }
    for (j in 1:2) { g[j] ~ dnorm(0, 0.01) }
    tau ~ dgamma(0.01, 0.01); k ~ dgamma(1, 0.1) }"
    j <- with(d, jags.model(textConnection(text), list(n=nrow(d), Y=Y, Z=Z, W=W, above=1 - delta,
        X=ifelse(delta == 1, W, NA)), list(X=ifelse(delta == 1, NA, W + 0.1), k=1), n.adapt=500))
    update(j, 500); units <- effectiveSize(coda.samples(j, "b", 2000))[2]"""
SPARCC = "dat <- transform(d, Delta=delta); sparcc(dat, xz.interaction=FALSE, mx=40, mc=40, my=5)"
#: Packages that a peer uses without importing them.
UNDECLARED = {"sparcc": "library(statmod); library(fitdistrplus); library(tidyr); library(dplyr)"}
TWO = "Y ~ cens(W1, below=-0.3) + cens(W2, below=0) + Z"
LOD = "cens(time, event) ~ cens(W, below=0.75) + Z"
LOG = "Y ~ np.log(cens(W, below=0.93)) + Z"
# fmt: off
CASES = {
    "mle, Weibull": Case("glmCensRd", "linear", 1000, 1000,
        fitted("mle", x_model="weibull"), GLM.format("normal", "weibull")),
    "mle, lognormal": Case("glmCensRd", "lognormal", 10_000, 1000,
        fitted("mle", x_model="lognormal"), GLM.format("normal", "lognormal")),
    "mle, logit": Case("glmCensRd", "logistic", 1000, 500,
        fitted("mle", censreg.logit, x_model="weibull"), GLM.format("bernoulli", "weibull")),
    "mle, two covariates": Case("lodr", "two", 10_000, 200,
        fitted("mle", formula=TWO, x_model="normal"),
        'lod_lm(d, Y ~ Z + W1 + W2, lod=c(-0.3, 0), var_LOD=c("W1", "W2"), boots=0)'),
    "mle, aft": Case("SurvRegCensCov", "survival", 1000, 1000,
        fitted("mle", censreg.aft, LOD, x_model="normal"), SURVIVAL),
    "ipw": Case("EECovCensRd", "lognormal", 10_000, 1000,
        fitted("ipw", c_model="lognormal"), WEIGHTED.format("ipw", "")),
    "aipw": Case("EECovCensRd", "lognormal", 100, 1000,
        fitted("aipw", c_model="lognormal", x_model="lognormal"),
        WEIGHTED.format("aipw", AUGMENTED)),
    "sparcc": Case("sparcc", "beta", 10_000, 100, fitted("sparcc"), SPARCC),
    "sparcc, two-parameter law": Case("sparcc", "beta", 10_000, 100,
        fitted("sparcc", x_model="weibull"), SPARCC),
    "cmi": Case("speedyCMI", "linear", 10_000, 20, fitted("cmi", x_model="weibull"),
        f"cmi_fp_pool_fit(Y ~ imp + Z, {CMI.format(', boots=20, seed=1')})"),
    "imputer, Weibull": Case("speedyCMI", "linear", 100_000, 5, imputed("weibull"), CMI.format("")),
    "imputer, Cox": Case("imputeCensRd", "linear", 1000, 1000, imputed("cox", tail="exponential"),
        'cmi_sp(Surv(W, delta) ~ Z, data=d, trapezoidal_rule=FALSE, surv_beyond="e")'),
    "mi": Case("lodi", "limit", 10_000, 10,
        fitted("mi", censreg.logit, LOG, x_model="lognormal", n_imputations=20),
        "sets <- clmi(log(X) ~ Y + Z, transform(d, id=1), lod, seed=1, n.imps=20)\n"
        "pool.clmi(Y ~ X_transform_imputed + Z, sets, logistic)"),
    "threshold": Case("censCov", "linear", 10_000, 20,
        fitted("threshold", kind="deletion"), THLM.format("dt", 100)),
    "reverse test": Case("censCov", "linear", 100_000, 5,
        lambda data: censreg.reverse_test(RIGHT, data), THLM.format("rev", 0)),
    "bayes": Case("rjags", "linear", 1000, 20, effective_draws, JAGS),
}
# fmt: on


def peer_seconds(case, data):
    """The peer's time, or NaN where it is not installed or stops with an error."""
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(Path(folder, "d.csv"), index=False, na_rep="NA")
        Path(folder, "run.R").write_text(
            f"library(survival); library({case.package}); {UNDECLARED.get(case.package, '')}\n"
            'd <- read.csv("d.csv"); units <- 1\n'
            f'spent <- system.time({{{case.theirs}}})\ncat("\\n", sum(spent[1:2]) / units)\n'
        )
        done = subprocess.run(["Rscript", "run.R"], cwd=folder, capture_output=True, text=True)
    if done.returncode:
        print(f"Skipped {case.package}: {done.stderr[-300:]}")
        return np.nan
    return float(done.stdout.split()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"default: all of {list(CASES)}")
    names, path = parser.parse_args().cases or CASES, RESULTS / "peers.csv"
    if shutil.which("Rscript") is None:
        raise SystemExit("R is not installed, so there are no peers to time.")
    for name in names:
        case = CASES[name]
        data = sample(case.design, case.n)
        with threadpool_limits(1):
            ours = seconds(case.ours, data)
            ours /= case.ours(data) if "units" in case.theirs else 1
        theirs = peer_seconds(case, data)
        row = {"peer": case.package, "rows": case.n, "peer seconds": theirs, "our seconds": ours}
        row = pd.DataFrame(row | {"ratio": theirs / ours, "target": case.target}, [name])
        print(row.to_string(header=False), flush=True)
        earlier = pd.read_csv(path, index_col=0) if path.exists() else None
        row.combine_first(earlier if earlier is not None else row)[row.columns].to_csv(
            path, index_label="case", float_format="%.6g"
        )


if __name__ == "__main__":
    main()
