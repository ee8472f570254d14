"""Parsing: each ``cens(...)`` call becomes a variable that stands for the true value."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from patsy import ModelDesc, PatsyError

from censreg.design.namespace import Resolver
from censreg.errors import FormulaError


@dataclass(frozen=True)
class Expression:
    """A piece of a formula: `code` is what runs, and `label` what the user wrote."""

    code: str
    label: str = field(compare=False)

    @property
    def columns(self) -> list[str]:
        """Aliases of the data columns that it reads."""
        return list(dict.fromkeys(re.findall(r"\b_column_\d+\b", self.code)))

    @property
    def true_values(self) -> list[int]:
        """Numbers of the censored covariates that it holds."""
        return sorted({int(number) for number in re.findall(r"\b_true_(\d+)\b", self.code)})


Term = tuple[Expression, ...]


@dataclass(frozen=True)
class CensCall:
    """One censored variable: the keywords of its call, in order of name."""

    keywords: tuple[tuple[str, Expression], ...]
    label: str = field(compare=False)


def true_name(number: int) -> str:
    """The variable that stands for a censored covariate."""
    return f"_true_{number}"


def holds_x(term: Term) -> bool:
    """Whether a term depends on a censored covariate."""
    return any(factor.true_values for factor in term)


class Parser:
    """Parses the formulas of one model, which share their variables."""

    def __init__(self, resolver: Resolver) -> None:
        self.resolver = resolver
        self.calls: list[CensCall] = []

    def formula(self, text: str) -> tuple[list[Expression] | CensCall, list[Term]]:
        """The outcome, which may be censored, and the terms on the right."""
        description = _describe(text)
        return self.outcome([term.name() for term in description.lhs_termlist]), self._terms(
            description
        )

    def nonlinear(self, text: str) -> tuple[list[Expression] | CensCall, list[Term], Expression]:
        """The outcome, a term for each input of the mean, and the mean, which is plain Python."""
        left, tilde, right = text.partition("~")
        if not tilde:
            raise FormulaError("The formula needs the form 'y ~ mean'.")
        outcome, mean = self.outcome([left.strip()]), self.expression(right.strip())
        inputs = [Expression(true_name(j), call.label) for j, call in enumerate(self.calls)]
        inputs += [Expression(alias, str(self.resolver.columns[alias])) for alias in mean.columns]
        return outcome, [(), *((factor,) for factor in inputs)], mean

    def outcome(self, pieces: list[str]) -> list[Expression] | CensCall:
        """The left of a formula, from the pieces that ``+`` separates."""
        trees = [_tree(piece) for piece in pieces]
        if len(pieces) == 1 and (fields := self.resolver.record(pieces[0])):
            time, event = (Expression(alias, pieces[0]) for alias in fields)
            return CensCall((("observed", event), ("value", time)), pieces[0])
        if len(trees) == 1 and _is_cens(trees[0]):
            return self._call(trees[0])
        if any(_is_cens(node) for tree in trees for node in ast.walk(tree)):
            raise FormulaError(
                "A censored outcome must be one bare cens(...) call. Transform inside it, "
                "as in cens(np.log(y), observed)."
            )
        return [self.expression(piece) for piece in pieces]

    def right_side(self, text: str, option: str) -> list[Term]:
        """The terms of an option such as `x_formula`, which hold no censored value."""
        description = _describe(text, option)
        terms = self._terms(description)
        if description.lhs_termlist or any(map(holds_x, terms)):
            raise FormulaError(f"{option} lists observed covariates only, as in 'z + age'.")
        return terms

    def expression(self, text: str) -> Expression:
        """One piece of Python."""
        tree = _tree(text)
        bound = {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)} | {
            node.id
            for node in ast.walk(tree)
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
        }
        return Expression(ast.unparse(_Rewriter(self, bound).visit(tree)), text)

    def number(self, node: ast.AST) -> int:
        """The number of a censored covariate; the same call written twice has one."""
        call = self._call(node)
        if call not in self.calls:
            self.calls.append(call)
        return self.calls.index(call)

    def _terms(self, description: ModelDesc) -> list[Term]:
        return [
            tuple(self.expression(factor.code) for factor in term.factors)
            for term in description.rhs_termlist
        ]

    def _call(self, node: ast.AST) -> CensCall:
        assert isinstance(node, ast.Call)
        label = ast.unparse(node)
        named = [*zip(("value", "observed"), node.args)]
        named += [("observed" if k.arg == "delta" else str(k.arg), k.value) for k in node.keywords]
        if len(node.args) > 2 or len(dict(named)) < len(named):
            raise FormulaError(
                f"In {label}: give the value and at most one flag by position, and the rest "
                "by name, as in cens(w, delta, side='left')."
            )
        if any(_is_cens(inner) for _, value in named for inner in ast.walk(value)):
            raise FormulaError(f"In {label}: one cens() cannot hold another.")
        keywords = {key: self.expression(ast.unparse(value)) for key, value in named}
        return CensCall(tuple(sorted(keywords.items())), label)


class _Rewriter(ast.NodeTransformer):
    def __init__(self, parser: Parser, bound: set[str]) -> None:
        self.parser, self.resolver, self.bound = parser, parser.resolver, bound

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
            names = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
            plain_call = isinstance(node, ast.Call) and isinstance(node.func, ast.Name)
            if not (plain_call or names & self.bound) and (
                alias := self.resolver.column_of_frame(ast.unparse(node), names)
            ):
                return ast.Name(alias)
        return super().visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if _is_cens(node):
            return ast.Name(true_name(self.parser.number(node)))
        if not isinstance(node.func, ast.Name):
            return self.generic_visit(node)
        if node.func.id == "Q" and node.args and isinstance(node.args[0], ast.Constant):
            return ast.Name(self.resolver.variable(node.args[0].value, quoted=True))  # type: ignore[arg-type]
        self.resolver.function(node.func.id)
        node.args = [self.visit(argument) for argument in node.args]
        node.keywords = [self.visit(keyword) for keyword in node.keywords]
        return node

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return node if node.id in self.bound else ast.Name(self.resolver.variable(node.id))


def _is_cens(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and getattr(node.func, "id", None) == "cens"


def _tree(text: str) -> ast.expr:
    try:
        return ast.parse(text.strip(), mode="eval").body
    except SyntaxError:
        raise FormulaError(
            f"{text!r} is not valid in a formula. Write a name that holds spaces or symbols "
            f"as Q('the name')."
        ) from None


def _describe(text: str, what: str = "The formula") -> ModelDesc:
    if not isinstance(text, str):
        raise FormulaError(f"{what} must be a string, not {type(text).__name__}.")
    try:
        return ModelDesc.from_formula(text)
    except PatsyError as error:
        raise FormulaError(f"{what} cannot be parsed: {error}") from None


def term_labels(text: str) -> list[str]:
    """The terms on the right of a formula, as written; the intercept is "Intercept"."""
    return [term.name() for term in _describe(text).rhs_termlist]


def after(x: Any) -> Any:
    """Stands for "X has passed". A Cox model asks for it only at the two infinities."""
    return np.where(np.isfinite(x), 0.5, x < 0)
