"""The cells of each simulation study."""

from dataclasses import dataclass
from itertools import product

from censreg.simulate import (
    Analytes,
    Huntington,
    OtherOutcome,
    Study,
    Switch,
    Trajectory,
    literature,
)

STUDIES = {}
#: The default method was tuned on the first three, and is judged on all five.
LAWS = ("weibull", "uniform", "heavy_tailed", "lognormal", "two_humped")
BOTH = ("ols", "logit")


@dataclass
class Cell:
    label: str
    design: object
    methods: object
    n: int
    replicates: int
    terms: list | None = None


def study(function):
    STUDIES[function.__name__] = function
    return function


def simple(methods, n, replicates, *arguments, **options):
    design = Study(*arguments, **options)
    label = f"{design.outcome} {design.x_law} {design.censoring} {design.share}"
    return Cell(label + " left" * (design.side == "left"), design, methods, n, replicates)


class Rounded(Study):
    """Exact values are recorded to the nearest 0.15, about a quarter of their SD."""

    def sample(self, n, random_state=None):
        data = super().sample(n, random_state)
        return data.assign(w=data["w"].mask(data["delta"] == 1, (data["w"] / 0.15).round() * 0.15))


def mle(law, **options):
    return {"method": "mle", "x_model": law, **options}


@study
def likelihood():
    """The right law, for every outcome family."""
    families = (*BOTH, "probit", "poisson", "negativebinomial", "gamma", "inverse_gaussian")
    for outcome, (share, n) in product(families, [(0.5, 500), (0.85, 2000)]):
        yield simple({"mle": mle("weibull")}, n, 1000, share=share, outcome=outcome)
    methods = {"mle": mle("weibull"), "two stages": mle("weibull", stages=2)}
    yield Cell("Huntington", Huntington(), methods, 1000, 1000)


@study
def default():
    """The default against complete cases, on one-sided patterns."""
    methods = ["auto", "complete_case"]
    patterns = ("exponential", "follow_up", "odd", "limit", "entry")
    sizes = [(300, 0.4), (300, 0.85), (1000, 0.6), (5000, 0.85)]
    for outcome, law, censoring, (n, share) in product(BOTH, LAWS, patterns, sizes):
        own = methods[:1] if censoring == "limit" else methods
        yield simple(own, n, 500, law, censoring, share, outcome)
    yield Cell("Huntington", Huntington(), methods, 2000, 1000)


@study
def default_dependent():
    """The default when censoring follows X or the outcome."""
    for outcome, law, censoring, n in product(BOTH, LAWS, ("follows_x", "follows_y"), (300, 2000)):
        yield simple(["auto"], n, 400, law, censoring, 0.6, outcome)


@study
def default_visits():
    """The default with no exact row; the share is that past the last visit."""
    sizes = [(300, 0.1, 200), (300, 0.4, 200), (1000, 0.4, 200), (2000, 0.8, 200), (5000, 0.4, 100)]
    for outcome, law, (n, share, replicates) in product(BOTH, LAWS, sizes):
        yield simple(["auto"], n, replicates, law, "visits", share, outcome)


@study
def spline():
    """Each method with the default law, on fine values and on rounded ones."""
    for kind, law in product((Study, Rounded), LAWS):
        patterns = [("exponential", 0.6), ("follow_up", 0.6), ("limit", 0.6), ("visits", 0.25)]
        designs = [kind(law, *pattern) for pattern in patterns[: 4 if kind is Study else 3]]
        for design in [*designs, kind(law, outcome="logit")]:
            label = f"{design.outcome} {law} {design.censoring} {design.share}"
            # A conditional mean is biased under a link, whatever the law.
            methods = ["mle", "mi", "cmi"][: 3 if design.outcome == "ols" else 2]
            yield Cell(
                label + " rounded" * (kind is Rounded),
                design,
                methods,
                1000,
                150 if kind is Study else 75,
            )
    yield Cell("SPARCC design 0.8", literature.sparcc(0.8), ["mle"], 8000, 100)


@study
def weighting():
    """The weighting methods with a wrong law of X, and SPARCC with either law wrong."""
    methods = {"complete_case": {"method": "complete_case"}, "ipw": {"method": "ipw"}}
    methods |= {m: {"method": m, "x_model": "weibull"} for m in ("aipw", "acc", "macc", "sparcc")}
    for outcome, censoring in product(BOTH, ("exponential", "follow_up")):
        yield simple(methods, 1000, 300, "two_humped", censoring, 0.6, outcome)
    right_law = {"sparcc": methods["sparcc"]}
    yield simple(right_law, 1000, 300, "weibull", "odd")
    yield Cell("Huntington", Huntington(), right_law, 1000, 300)


@study
def dirichlet():
    """A two-humped X, under the Dirichlet mixture and under a wrong law."""
    short = {"method": "bayes", "n_chains": 2, "n_draws": 500}
    methods = {law: short | {"x_model": law} for law in ("dirichlet", "lognormal")}
    yield simple(methods, 500, 50, "two_humped", slope=1.5)


@study
def published_review():
    """The naive fit's bias, and its type I error when X depends on Z."""
    methods = ["naive", "complete_case"]
    for rate in (0.5, 2.9, 20):
        yield Cell(f"rate {rate}", literature.review(rate), methods, 1000, 300)
    null = literature.review(x_depends_on_z=True, slope=0.0)
    yield Cell("no effect of X", null, methods, 1000, 500)


@study
def published_parallels():
    normal = {"x_model": "normal", "x_formula": "z"}
    weights = {"c_model": "normal", "c_formula": "z", "stabilize": False}
    methods = {
        "naive": {"method": "naive"},
        "complete_case": {"method": "complete_case"},
        "ipw": {"method": "ipw", **weights},
        "aipw": {"method": "aipw", **weights, **normal},
        "mle": {"method": "mle", **normal},
    }
    for dependent in (False, True):
        label = "dependent" if dependent else "independent"
        yield Cell(label, literature.parallels(dependent), methods, 1000, 500)


@study
def published_sparcc():
    methods = {
        "complete_case": {"method": "complete_case"},
        "sparcc": {"method": "sparcc", "c_model": "km"},
        "sparcc, X wrong": {
            "method": "sparcc",
            "c_model": "km",
            "x_model": "weibull",
            "x_formula": "1",
        },
        "sparcc, C wrong": {"method": "sparcc", "c_model": "km", "c_formula": "1"},
    }
    for share, replicates in ((0.4, 150), (0.8, 400)):
        yield Cell(f"censored {share}", literature.sparcc(share), methods, 8000, replicates)


@study
def sparcc_precision():
    """Enough replicates to tell SPARCC's spread from the published one."""
    methods = {"sparcc": {"method": "sparcc", "c_model": "km"}}
    yield Cell("censored 0.8", literature.sparcc(0.8), methods, 8000, 1500)


@study
def published_complete_case():
    methods = {"complete_case": {"method": "complete_case", "cov_type": "sandwich"}}
    for mechanism, share in product("abcdef", (0.25, 0.75)):
        design = literature.complete_case(mechanism, share)
        yield Cell(f"{mechanism} {share}", design, methods, 400, 1000, list(design.truth))


@study
def imputation():
    """The right law."""
    cmi, mi = ({"method": m, "x_model": "weibull"} for m in ("cmi", "mi"))
    mi["n_imputations"] = 20
    yield simple({"cmi": cmi, "mi": mi}, 1000, 1000)
    for outcome in ("logit", "poisson"):
        yield simple({"mi": mi}, 1000, 1000, outcome=outcome)


@study
def published_conditional_mean():
    laws = ("lognormal", "loglogistic", "weibull", "exponential")
    methods = {law: {"method": "cmi", "x_model": law} for law in laws}
    methods["lognormal with y"] = methods["lognormal"] | {"given": ("bounds", "z", "y")}
    yield Cell("rate 0.7", literature.conditional_mean(), methods, 1000, 1000)


@study
def published_cox_tail():
    """Bias and spread only, so a token bootstrap serves."""
    options = {"method": "cmi", "x_model": "cox", "cov_kwds": {"n_resamples": 20}}
    methods = {tail: options | {"tail": tail} for tail in ("weibull", "drop")}
    for rate in (0.5, 2.9, 20):
        yield Cell(f"rate {rate}", literature.cox_tail(rate), methods, 2000, 300)


@study
def semiparametric():
    """Laws of X that no parametric family here fits, on designs that each model identifies."""
    for law, censoring, share in [
        ("cox", "exponential", 0.5),
        ("aft", "exponential", 0.5),
        ("km", "exponential", 0.5),
        ("npmle", "visits", 0.05),
    ]:
        design = Study(f"two_humped_{law}".replace("npmle", "km"), censoring, share)
        options = mle(law, x_formula="1") if law in ("km", "npmle") else mle(law)
        plain = {} if law == "npmle" else {"complete_case": {"method": "complete_case"}}
        yield Cell(f"{law} {censoring}", design, {law: options} | plain, 800, 400)


@study
def analytes():
    for outcome, (count, replicates) in product(BOTH, [(3, 400), (8, 150)]):
        design = Analytes(count, outcome=outcome)
        yield Cell(
            f"{outcome} {count}",
            design,
            {"mle": mle("lognormal")},
            800,
            replicates,
            list(design.truth),
        )


@study
def other_outcomes():
    methods = {
        "auto": {},
        "mle": mle("weibull"),
        "mi": {"method": "mi", "x_model": "weibull", "n_imputations": 10},
    }
    for outcome in ("tobit", "aft", "phreg", "nls", "mixedlm"):
        slow = outcome in ("nls", "mixedlm")
        yield Cell(
            outcome,
            OtherOutcome(outcome),
            methods,
            300 if outcome == "mixedlm" else 600,
            250 if slow else 600,
        )
    yield Cell("mixedlm, linear trajectory", Trajectory(linear=True), ["ace"], 300, 1000)


@study
def switch():
    """With after(): the likelihood, and the doubly robust estimator with either model wrong."""
    yield Cell("visits", Switch(), {"mle": mle("weibull", algorithm="em")}, 500, 150)
    wrong_law = {"x_model": "exponential", "x_formula": "1"}
    methods = {
        "aipw, law wrong": {"method": "aipw", "c_formula": "time + status + z", **wrong_law},
        "aipw, weights wrong": {"method": "aipw", "x_model": "weibull", "c_formula": "1"},
        "aipw, both wrong": {"method": "aipw", "c_formula": "1", **wrong_law},
    }
    yield Cell("some dated", Switch(dated=True), methods, 600, 100)


@study
def threshold():
    kinds = {k: {"method": "threshold", "kind": k} for k in ("deletion", "complete", "residual")}
    yield Cell("X free of Z", literature.review(1.5), kinds, 1000, 1000)
    yield Cell("X depends on Z", literature.cox_tail(0.5), kinds, 1000, 1000)
