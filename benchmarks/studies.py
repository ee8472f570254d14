"""The cells of each simulation study."""

from dataclasses import dataclass
from itertools import product

from censreg.simulate import Huntington, Study, literature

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
    sizes = [(300, 0.1, 300), (1000, 0.4, 200), (5000, 0.1, 60)]
    for outcome, law, (n, share, replicates) in product(BOTH, LAWS, sizes):
        yield simple(["auto"], n, replicates, law, "visits", share, outcome)


@study
def spline():
    """The likelihood with the default law."""
    for law in LAWS:
        for censoring in ("exponential", "follow_up", "limit"):
            yield simple(["mle"], 1000, 250, law, censoring)
        yield simple(["mle"], 1000, 250, law, outcome="logit")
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
def published_complete_case():
    methods = {"complete_case": {"method": "complete_case", "cov_type": "sandwich"}}
    for mechanism, share in product("abcdef", (0.25, 0.75)):
        design = literature.complete_case(mechanism, share)
        yield Cell(f"{mechanism} {share}", design, methods, 400, 1000, list(design.truth))
