"""The right of the formula: each term's text, and its columns under patsy's names."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from patsy import EvalFactor

from .covariates import significant


@dataclass
class Term:
    """A term that holds one censored covariate."""

    text: str
    names: list  # of its coefficients; empty if their truth depends on the library's basis
    columns: Callable  # from values of X to a list of columns
    direction: tuple = (1,)  # the relative effects of the standardised columns
    code: tuple = ()  # each column as Python, for a nonlinear formula
    is_factor: bool = False


def _name(code):
    return EvalFactor(code).name()


def _numeric(codes, columns, direction=(1,)):
    python = tuple(code.removeprefix("I") for code in codes)
    return Term(" + ".join(codes), [_name(code) for code in codes], columns, direction, python)


def cut_points(rng, recorded, x, step):
    """Two rising points inside the range that is seen, where an analyst would put them."""
    if len(recorded.edges) > 1:
        closed = recorded.edges[:-1] if len(recorded.edges) > 2 else recorded.edges
        return sorted(rng.choice(closed, 2, replace=False).tolist())
    seen = x[np.isfinite(recorded.upper - recorded.lower)]
    low, high = significant(np.quantile(seen if len(seen) else x, [0.35, 0.7]))
    if step:
        # Between grid values, since a tie at a cut would leave a censored row's side in doubt.
        low, high = (float(step * (np.round(cut / step) + 0.5)) for cut in (low, high))
    return [low, high if high > low else low + (step or 0.01 * abs(low))]


def censored_term(kind, call, cuts, data):
    low, high = cuts
    match kind:
        case "X":
            return _numeric([call], lambda x: [x])
        case "log":
            return _numeric([f"np.log({call})"], lambda x: [np.log(x)])
        case "sqrt":
            return _numeric([f"np.sqrt({call})"], lambda x: [np.sqrt(x)])
        case "square":
            return _numeric([call, f"I({call} ** 2)"], lambda x: [x, x**2], (1, -0.4))
        case "age - X":
            return _numeric([f"I(age - {call})"], lambda x: [data["age"] - x])
        case "hinge":
            codes = [call, f"np.maximum({call} - {low}, 0)".replace("- -", "+ ")]
            return _numeric(codes, lambda x: [x, np.maximum(x - low, 0)], (1, -0.6))
        case "interaction":
            names = [_name(call), f"{_name(call)}:treated"]
            text, code = f"{call} + {call}:treated", (call, f"{call} * treated")
            return Term(text, names, lambda x: [x, x * data["treated"]], (1, 0.5), code)
        case "threshold":
            text = f"I({call} > {low})"
            names = [f"{_name(text)}[T.True]"]
            return Term(text, names, lambda x: [x > low], code=(text[1:],), is_factor=True)
        case "categories":
            text = f"pd.cut({call}, [-np.inf, {low}, {high}, np.inf], labels=['low', 'mid', 'top'])"
            names = [f"{_name(text)}[T.{level}]" for level in ("mid", "top")]
            return Term(
                text, names, lambda x: [(low < x) & (x <= high), x > high], (0.5, 1), is_factor=True
            )
        case "spline":
            # The truth is linear. A cubic has the spline's rank, which is all else that is asked.
            text = f"cr({call}, df=3, constraints='center')"
            return Term(text, [], lambda x: [x, (x - low) ** 2, (x - low) ** 3], (1, 0, 0))
    raise ValueError(f"unknown term: {kind}")


def plain_term(name, values):
    """The text of an uncensored covariate's term, and its columns by coefficient."""
    if name not in ("site", "batch"):
        return name, {name: values}
    levels = np.unique(values)[1:]
    return f"C({name})", {f"C({name})[T.{level}]": (values == level) * 1 for level in levels}
