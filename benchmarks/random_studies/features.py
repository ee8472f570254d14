"""The features of a study, their levels, and which levels can go together."""

BY_COVARIATE = ("covariate, proportional", "covariate, not proportional")
BY_CALENDAR = ("closing date", "current age", "closing date and dropout")
#: These break the default's assumption, so the main run never draws them.
DEPENDENT = ("follows X", "follows the outcome")

#: Each pattern, with what can set its censoring besides nothing.
PATTERNS = {
    "random right": BY_COVARIATE + BY_CALENDAR,
    "bounded follow-up": BY_COVARIATE + BY_CALENDAR,
    "delayed entry": BY_COVARIATE + BY_CALENDAR,
    "two right-censored": BY_COVARIATE + BY_CALENDAR,
    "random left": BY_COVARIATE,
    "lower limit": (),
    "upper limit": (),
    "both limits": (),
    "batch limits, column": (BY_COVARIATE[1], "batch in the model"),
    "batch limits, flag": (BY_COVARIATE[1], "batch in the model"),
    "brackets": (),
    "two bracketed": (),
    "irregular visits": BY_COVARIATE,
    "yearly visits": (*BY_COVARIATE, "closing date"),
    "exact and bracketed": BY_COVARIATE[1:],
    "2-3 analytes": (),
    "5-10 analytes": (),
}
BRACKETS = ("brackets", "two bracketed")
INTERVALS = (*BRACKETS, "irregular visits", "yearly visits", "exact and bracketed")
ANALYTES = ("2-3 analytes", "5-10 analytes")
#: Patterns in which X is a measurement and not a time, so that it can be negative.
MEASURED = (*BRACKETS, *ANALYTES, "lower limit", "upper limit", "both limits")

SHAPES = ("lognormal", "gamma", "Weibull", "uniform", "normal", "two humps", "heavy tail")
TERMS = ("X", "log", "sqrt", "square", "interaction", "age - X", "threshold", "hinge")
#: A nonlinear formula is plain Python, which has no terms of several columns.
PATSY_TERMS = ("categories", "spline")

UNEQUAL_VARIANCE = ("variance follows X", "variance follows a covariate")
#: Each outcome model, with the errors that leave it correct.
OUTCOMES = {
    "ols": ("normal", "t5", "skewed", *UNEQUAL_VARIANCE),
    "nls": ("normal", "t5", "skewed", *UNEQUAL_VARIANCE),
    "poisson": ("as stated", "overdispersed", *UNEQUAL_VARIANCE),
    "gamma": ("as stated", "skewed", *UNEQUAL_VARIANCE),
    "logit": ("as stated",),
    "probit": ("as stated",),
    "risk ratio": ("as stated",),
    "negativebinomial": ("as stated",),
    "tobit": ("as stated",),
    "aft": ("as stated",),
    "phreg": ("as stated",),
    "mixedlm": ("as stated",),
}
SURVIVAL = ("aft", "phreg")
GRID = ("grid, tie seen", "grid, tie censored")
NOT_APPLICABLE = "n/a"


def draw_features(rng, dependent, fixed):
    """A level of each feature, uniform over those that the earlier features allow."""
    features = {}

    def pick(name, levels, applies=True):
        level = levels[rng.integers(len(levels))] if applies else NOT_APPLICABLE
        features[name] = fixed.get(name, level)
        return features[name]

    pattern = pick("pattern", [name for name, by in PATTERNS.items() if by or not dependent])
    censoring = pick("censoring", DEPENDENT if dependent else ("nothing", *PATTERNS[pattern]))
    if pattern in ANALYTES:
        pick("share", ("10-60% each",))
    else:
        # Of brackets and visits this is the open end's share. No questionnaire puts 70% there.
        pick("share", ("15%", "40%") if pattern in BRACKETS else ("15%", "40%", "70%"))
    pick("shape", SHAPES)
    pick("unit", (0.1, 1, 10))

    outcome = pick("outcome", tuple(OUTCOMES))
    term = pick("term", TERMS if outcome == "nls" else TERMS + PATSY_TERMS)
    pick("effect", ("none", "moderate", "strong"))
    errors = pick("errors", OUTCOMES[outcome])
    pick("strata", ("none", "none", "a few", "matched pairs"), outcome == "phreg")
    pick("random_effects", ("intercept", "intercept and slope"), outcome == "mixedlm")
    pick("aft_law", ("weibull", "lognormal", "loglogistic"), outcome == "aft")

    mixed = outcome == "mixedlm"
    pick("size", (30, 60, 150, 400, 1000) if mixed else (30, 60, 150, 400, 1000, 3000))
    groups = pick("groups", ("subjects",) if mixed else ("none", "4-8", "15-30", "many small"))
    pick("groups_share_x", ("no", "yes"), groups not in ("none", "subjects"))
    pick("weights", ("none", "mild", "variable"))
    roundings = ["none"]
    if pattern not in INTERVALS:
        roundings += GRID
    if outcome in SURVIVAL:
        roundings.append("outcome time")
    pick("rounding", roundings)
    pick("rare_level", ("no", "yes"))

    # A spline is judged by the other coefficients, so it needs one too.
    needs_one = censoring in BY_COVARIATE or errors == UNEQUAL_VARIANCE[1] or term == "spline"
    count = pick("covariates", (1, 3, 6) if needs_one else (0, 1, 3, 3, 6, 6))
    pick("x_depends", ("not at all", "by scale", "by location") if count else ("not at all",))

    if unknown := set(fixed) - set(features):
        raise TypeError(f"unknown features: {sorted(unknown)}")
    return features
