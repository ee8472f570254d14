"""Outcomes that follow each model, with groups that leave its marginal coefficients unchanged."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import log_ndtr, ndtr
from statsmodels.genmod import families

from .covariates import from_normal, normal_scores, significant

#: The share of the latent error's variance that a group has in common.
WITHIN_GROUP = 0.2
#: The level of the nonlinear mean, in residual SDs.
NLS_LEVEL = 3.0
AFT_SIGMA = 0.6
ERROR_SDS = {"weibull": np.pi / 6**0.5, "lognormal": 1, "loglogistic": np.pi / 3**0.5}
LOG_LINKS = ("poisson", "risk ratio", "negativebinomial", "gamma", "phreg")
#: What one residual SD, or one log odds, comes to on each model's linear predictor.
EFFECT_UNITS = dict.fromkeys(LOG_LINKS, 0.5) | {"probit": 0.6, "aft": AFT_SIGMA}


@dataclass
class Outcome:
    function: str  # of censreg
    columns: dict
    left: str = "y"
    options: dict = field(default_factory=dict)
    events: np.ndarray | None = None
    binary: bool = False


def draw_outcome(rng, features, eta, x, data):
    """An outcome with linear predictor `eta`, up to an intercept. For `nls`, that is the mean."""
    model, rows = features["outcome"], len(eta)
    groups = data.get("group")
    own = rng.normal(size=rows)
    shared = np.zeros(rows) if groups is None else rng.normal(size=groups.max() + 1)[groups]
    within = 0 if groups is None else WITHIN_GROUP
    # Standard normal in each row whatever the groups: a Gaussian copula.
    latent = within**0.5 * shared + (1 - within) ** 0.5 * own
    errors = features["errors"]
    spread = 1.0
    if errors.startswith("variance"):
        spread = 0.35 + 1.2 * ndtr(normal_scores(x) if errors.endswith("X") else data["z"])

    if model in ("ols", "nls"):
        if errors == "t5":
            own = rng.standard_t(5, rows) * 0.6**0.5
        elif errors == "skewed":
            own = rng.exponential(size=rows) - 1
        return Outcome(
            model, {"y": eta + within**0.5 * shared + (1 - within) ** 0.5 * spread * own}
        )

    eta = eta - np.median(eta)
    if model in ("poisson", "gamma"):
        mean = rng.uniform(1, 4) * np.exp(eta) * (1 if groups is None else _mean_one(shared, 0.3))
        if model == "poisson":
            y = rng.poisson(mean * (1 if errors == "as stated" else _mean_one(own, 0.6 * spread)))
            return Outcome(model, {"y": y}, events=y > 0)
        shape = 3 / spread**2
        noise = _mean_one(own, 0.7) if errors == "skewed" else rng.gamma(shape, 1 / shape, rows)
        family = families.Gamma(families.links.Log())
        return Outcome("glm", {"y": mean * noise}, options={"family": family})
    if model == "negativebinomial":
        y = rng.poisson(rng.uniform(1, 4) * np.exp(eta) * from_normal("gamma errors", latent))
        return Outcome(model, {"y": y}, events=y > 0)
    if model in ("logit", "probit", "risk ratio"):
        if model == "logit":
            y = _logistic(latent) < eta - rng.uniform(0, 1.2)
        elif model == "probit":
            y = latent < eta - rng.uniform(0, 0.7)
        else:
            # The intercept keeps every risk under one, so that the log link holds in each row.
            y = log_ndtr(latent) < eta + min(np.log(0.3), np.log(0.95) - eta.max())
        function = "poisson" if model == "risk ratio" else model
        return Outcome(function, {"y": y * 1}, events=y, binary=True)
    if model == "tobit":
        y = np.maximum(eta + latent + rng.uniform(0.3, 1.2), 0)
        return Outcome(model, {"y": y}, "cens(y, below=0)", events=y > 0)
    if model == "mixedlm":
        y, options = eta + 0.7 * shared + 0.7 * own, {}
        if features["random_effects"] == "intercept and slope":
            slopes = 0.05 * shared + 0.2 * rng.normal(size=groups.max() + 1)[groups]
            y, options = y + slopes * data["visit"], {"re_formula": "~visit"}
        return Outcome(model, {"y": y}, options=options)
    if features["strata"] == "matched pairs":
        # A copula would change which of a pair fails first. A frailty goes into their baseline.
        eta, latent = eta + 0.5 * shared, own
    return _survival(rng, features, eta, latent, data)


def _mean_one(scores, sigma):
    return np.exp(sigma * scores - sigma**2 / 2)


def _logistic(scores):
    return log_ndtr(scores) - log_ndtr(-scores)


def _survival(rng, features, eta, latent, data):
    model, extreme = features["outcome"], np.log(-log_ndtr(-latent))
    if model == "aft":
        law = features["aft_law"]
        error = {"weibull": extreme, "lognormal": latent, "loglogistic": _logistic(latent)}[law]
        log_time, options = eta + AFT_SIGMA * error / ERROR_SDS[law], {"dist": law}
    else:
        options = {}
        if "stratum" in data:
            eta = eta + 0.5 * rng.normal(size=data["stratum"].max() + 1)[data["stratum"]]
            options["strata"] = "stratum"
        log_time = (extreme - eta) / 1.5
    time, end = np.exp(log_time), rng.uniform(0.2, 1, len(eta)) * rng.uniform(1.5, 5)
    time, status = np.minimum(time, end), time <= end
    if features["rounding"] == "outcome time":
        # Two figures, and Efron's ties: a coarser record, or Breslow's, would move the truth.
        time = np.array(significant(time, 2))
        if model == "phreg":
            options["ties"] = "efron"
    columns = {"time": time, "status": status * 1}
    return Outcome(model, columns, "cens(time, status)", options, events=status)
