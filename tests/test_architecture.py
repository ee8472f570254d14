"""Imports point one way, and the public names are documented."""

import ast
import inspect
from pathlib import Path
from typing import get_args

import pytest

import censreg
from censreg.methods import METHODS
from censreg.methods.building import Method

SOURCE = Path(__file__).parents[1] / "censreg"
#: From the bottom up.
LAYERS = [
    "typing", "errors", "numerics", "reading", "design", "laws", "outcomes", "likelihood",
    "results", "imputers", "methods", "keywords", "api", "estimators", "diagnostics", "simulate",
    "datasets", "formula",
]  # fmt: skip


def imports(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)


def test_imports_point_down():
    for path in set(SOURCE.rglob("*.py")) - {SOURCE / "__init__.py"}:
        layer = path.relative_to(SOURCE).parts[0].removesuffix(".py")
        for package, *inner in imports(path):
            assert package != "patsy" or layer == "design", path
            if package == "censreg":
                # The package's own names come from as high as the diagnostics.
                used = inner[0] if inner else "diagnostics"
                assert LAYERS.index(used) <= LAYERS.index(layer), (path, used)


@pytest.mark.parametrize("name", censreg.__all__)
def test_a_public_function_documents_its_keywords_and_has_an_example(name):
    public = getattr(censreg, name)
    if inspect.isfunction(public):
        assert all(keyword in public.__doc__ for keyword in inspect.signature(public).parameters)
    assert (
        inspect.ismodule(public) or name.endswith(("Error", "Warning")) or ">>>" in public.__doc__
    )


def test_an_editor_offers_every_method():
    assert list(get_args(get_args(Method)[0])) == list(METHODS)
