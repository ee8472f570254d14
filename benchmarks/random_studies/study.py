"""One study, from its features to its data, formula and truth."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

import censreg

from .censoring import Censoring
from .covariates import draw_population, draw_site, draw_weights, normal_scores, significant
from .enough import has_enough_rows
from .features import draw_features
from .outcomes import EFFECT_UNITS, LOG_LINKS, NLS_LEVEL, draw_outcome
from .terms import censored_term, cut_points, plain_term

EFFECTS = {"none": 0.0, "moderate": 0.4, "strong": 1.0}


@dataclass
class Study:
    """A data set with the correct mean model for it.

    `truth` has each coefficient but the intercept and a spline's. `judged` names the one that is
    scored of each kind that the study has: "x", "other" and "rare". `true_x` has the uncensored
    values, in a column for each `cens()` call. `has_enough_rows` states the rule for `enough`.
    """

    features: dict
    data: pd.DataFrame
    formula: str
    truth: dict
    enough: bool
    judged: dict
    true_x: pd.DataFrame
    function: str
    options: dict

    def model(self, **options):
        """The censreg model, by the default method unless `options` names another."""
        options = {"eval_env": {"np": np, "pd": pd}, **self.options, **options}
        return getattr(censreg, self.function)(self.formula, self.data, **options)


def draw(seed, index, dependent=False, **fixed):
    """Study number `index` of the run `seed`.

    With `dependent`, censoring follows X or the outcome. Keywords fix features, as in
    ``size=20_000``; the features drawn before a fixed one are not made to suit it.
    """
    rng = np.random.default_rng([seed, index])
    features = draw_features(rng, dependent, fixed)
    population = draw_population(rng, features)
    censoring = Censoring(rng, features, population)
    subject, data, names = _sample(rng, features, population, censoring.covariates)
    xs = list(population.x[subject].T)

    # Further censored covariates share a transformation, but not a shape such as a hinge.
    kind = features["term"]
    kinds = [kind] + [kind if kind in ("log", "sqrt") else "X"] * (len(xs) - 1)
    cuts = cut_points(rng, censoring.recorded[0], population.x[:, 0], population.step)
    terms = [censored_term(k, r.call, cuts, data) for k, r in zip(kinds, censoring.recorded)]
    plain = dict(plain_term(name, data[name]) for name in names)
    others = {name: column for block in plain.values() for name, column in block.items()}

    x_design, x_slopes = _censored_effects(rng, features, terms, xs)
    other_slopes = _other_effects(rng, features, plain)
    eta = x_design @ x_slopes
    if features["outcome"] == "nls":
        centres = significant(x_design.mean(axis=0))
        eta = NLS_LEVEL * np.exp((x_design - centres) @ x_slopes)
    eta = eta + sum(other_slopes[name] * column for name, column in others.items())
    outcome = draw_outcome(rng, features, eta, xs[0], data)

    if features["censoring"] == "follows the outcome":
        y = next(iter(outcome.columns.values()))
        means = np.bincount(subject, y) / np.bincount(subject)
        # The first censoring served only to place the cut points. The calls stay the same.
        censoring = Censoring(rng, features, population, normal_scores(means))
    for recorded in censoring.recorded:
        data |= {name: column[subject] for name, column in recorded.columns.items()}
    bounds = [(r.lower[subject], r.upper[subject]) for r in censoring.recorded]
    blocks = [list(block.values()) for block in plain.values()]
    enough = has_enough_rows(terms, bounds, blocks, data, outcome, features)

    options = outcome.options | {
        option: column
        for option, column in (("groups", "group"), ("weights", "weight"))
        if column in data
    }
    x_names = [name for term in terms for name in term.names or [None] * len(term.direction)]
    labels = {name: name for name in others}
    right = " + ".join([term.text for term in terms] + list(plain))
    if features["outcome"] == "nls":
        x_names = [f"b{j}" for j in range(len(x_names))]
        right, labels = _nonlinear_formula(terms, x_names, centres, others, data)
        options["start"] = {"a": NLS_LEVEL} | dict.fromkeys([*x_names, *labels.values()], 0.0)
    x_truth = {name: float(slope) for name, slope in zip(x_names, x_slopes) if name}

    judged = {"x": _pick(rng, x_truth)} if x_truth else {}
    if common := [text for text in plain if text != "C(site)"]:
        judged["other"] = labels[_pick(rng, plain[_pick(rng, common)])]
    if "site" in data:
        judged["rare"] = labels["C(site)[T.west]"]
    return Study(
        features=features,
        data=pd.DataFrame(outcome.columns | data),
        formula=f"{outcome.left} ~ {right}",
        truth=x_truth | {labels[name]: slope for name, slope in other_slopes.items()},
        enough=enough,
        judged=judged,
        true_x=pd.DataFrame({r.call: x for r, x in zip(censoring.recorded, xs)}),
        function=outcome.function,
        options=options,
    )


def _pick(rng, names):
    return list(names)[rng.integers(len(names))]


def _sample(rng, features, population, censoring_covariates):
    """Each row's place in the population, the uncensored columns, and those that are terms."""
    size, x = features["size"], population.x[:, 0]
    data = {name: v[:size] for name, v in (population.others | censoring_covariates).items()}
    if features["term"] == "interaction":
        data["treated"] = rng.integers(0, 2, size)
    if features["rare_level"] == "yes":
        data["site"] = draw_site(rng, size)
    names = list(data)
    if features["term"] == "age - X":
        names = [name for name in names if name != "age"]
        data.setdefault("age", rng.uniform(*np.quantile(x, [0.1, 0.95]), size))

    if features["weights"] != "none":
        data["weight"] = draw_weights(rng, features["weights"], data.get("z", np.zeros(size)))
    subject = np.arange(size)
    if population.groups is not None:
        data["group"] = population.groups[:size]
    if features["strata"] == "a few":
        data["stratum"] = rng.integers(0, rng.integers(2, 6), size)
    elif features["strata"] == "matched pairs":
        data["stratum"] = subject // 2
        # A pair is sampled whole. Unequal weights within it would bias the partial likelihood.
        for name in {"group", "weight"} & set(data):
            data[name] = np.repeat(data[name], 2)[:size]

    if features["outcome"] == "mixedlm":
        visits = rng.integers(1, 7, size)
        subject = np.repeat(subject, visits)
        data = {name: values[subject] for name, values in data.items()}
        data["group"] = subject
        data["visit"] = np.arange(len(subject)) - (visits.cumsum() - visits)[subject]
        names.append("visit")
        if features["term"] == "age - X":
            data["age"] = data["age"] + significant(x.std() / 5, 1)[0] * data["visit"]
    return subject, data, names


def _sd(values):
    return np.std(values) if np.ptp(values) > 0 else 1.0


def _censored_effects(rng, features, terms, xs):
    """The columns that hold X, and their coefficients. Several covariates share the effect."""
    model = features["outcome"]
    unit = 1 / NLS_LEVEL if model == "nls" else EFFECT_UNITS.get(model, 1)
    effect = EFFECTS[features["effect"]] * unit / len(terms) ** 0.5
    blocks, slopes = [], []
    for term, x in zip(terms, xs):
        block = np.column_stack(term.columns(x)).astype(float)
        direction = np.divide(term.direction, [_sd(column) for column in block.T])
        blocks.append(block)
        slopes.append(rng.choice([-1, 1]) * effect * direction / _sd(block @ direction))
    design, slopes = np.hstack(blocks), np.concatenate(slopes)
    if model in (*LOG_LINKS, "nls"):
        # No real mean is thousands of times its median, so a long tail of X is made protective.
        eta = design @ slopes
        eta -= np.median(eta)
        if eta.max() > max(1.2 if model == "risk ratio" else 3, -eta.min()):
            slopes = -slopes
    return design, slopes


def _other_effects(rng, features, plain):
    unit = 0.25 * EFFECT_UNITS.get(features["outcome"], 1)
    return {
        name: float(unit * rng.uniform(-1, 1) / (0.5 if text.startswith("C(") else _sd(column)))
        for text, block in plain.items()
        for name, column in block.items()
    }


def _nonlinear_formula(terms, x_names, centres, others, data):
    """Exponential in X and linear in the rest, which is identified even if X has no effect.

    Adds each factor's dummies to `data`. Also returns the name of each other coefficient.
    """
    codes = [code for term in terms for code in term.code]
    exponent = " + ".join(
        f"{name} * ({code} - {centre})".replace("- -", "+ ")
        for name, code, centre in zip(x_names, codes, centres)
    )
    parts, labels = [f"a * np.exp({exponent})"], {}
    for name, values in others.items():
        column = name.removeprefix("C(").replace(")[T.", "_").removesuffix("]")
        data[column], labels[name] = values, f"b_{column}"
        parts.append(f"b_{column} * {column}")
    return " + ".join(parts), labels
