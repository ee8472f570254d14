"""The manual's examples and the quickstart run; CI repeats this on the oldest versions allowed."""

import re
import runpy
from pathlib import Path

import matplotlib
import pytest

ROOT = Path(__file__).parents[1]
EXAMPLE = re.compile(r"```python\n(.*?)```", re.DOTALL)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
matplotlib.use("Agg")


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if EXAMPLE.search(page.read_text("utf-8"))],
    ids=lambda p: p.name,
)
def test_examples(page, capsys):
    text = page.read_text("utf-8")
    exec("\n".join(EXAMPLE.findall(text)), {"__name__": "example"})
    printed = capsys.readouterr().out.split()
    for shown in re.findall(r"```text\n(.*?)```", text, re.DOTALL):
        assert shown.split() == printed


def test_quickstart(capsys):
    runpy.run_path(str(ROOT / "docs" / "examples" / "quickstart.py"))
    assert "0.4585" in capsys.readouterr().out
