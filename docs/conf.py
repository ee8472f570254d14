"""Sphinx settings."""

import sys
from pathlib import Path

import censreg

sys.path.insert(0, str(Path(__file__).parent / "_ext"))

project, release = "censreg", censreg.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "tables"]
myst_enable_extensions = ["dollarmath"]
html_theme_options = {"page_width": "1100px", "description": "Regression with censored covariates"}
autodoc_typehints = "none"
default_role = "code"
