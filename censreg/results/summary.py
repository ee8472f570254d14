"""A summary that renders as text, HTML or LaTeX."""

from __future__ import annotations

import html
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

_WIDTH = 78
_LATEX = str.maketrans(
    {symbol: "\\" + symbol for symbol in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}"}
    | {"*": "{*}", "\u2264": r"$\leq$", "\u2265": r"$\geq$"}
)


def format_cell(value: Any, column: str = "") -> str:
    """A number with at least four significant digits, whatever its units."""
    if isinstance(value, str):
        return value
    if value is None or value != value:
        return ""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    if column.startswith("P>"):
        return f"{value:.3f}" if value >= 0.001 else "<0.001"
    if column in ("t", "z"):
        return f"{value:.3f}"
    size = abs(value)
    if size == 0 or 0.1 <= size < 1e5:
        return f"{value:.4f}" if size < 1e3 else f"{value:.2f}"
    return f"{value:#.4g}" if size < 1 else f"{value:.1f}" if size < 1e9 else f"{value:.4e}"


def _cells(frame: pd.DataFrame) -> list[list[str]]:
    """The header row, then the body, as text."""
    columns = [str(column) for column in frame.columns]
    body = [
        [str(label), *map(format_cell, values, columns)]
        for label, *values in frame.itertuples(name=None)
    ]
    return [[str(frame.index.name or ""), *columns], *body]


@dataclass(repr=False)
class Summary:
    """A title, labelled facts, captioned tables and notes.

    `tables` holds the numbers at full precision, as data frames.
    """

    title: str
    facts: Mapping[str, Any]
    tables: Sequence[pd.DataFrame]
    captions: Sequence[str] = ()
    notes: Sequence[str] = field(default_factory=list)

    def _parts(self) -> list[tuple[str, list[list[str]], list[bool]]]:
        """Each table's caption, its cells, and which columns hold text."""
        captions = [*self.captions, *[""] * len(self.tables)]
        return [
            (
                caption,
                _cells(table),
                [True, *map(pd.api.types.is_string_dtype, map(table.get, table))],
            )
            for caption, table in zip(captions, self.tables)
        ]

    def as_text(self) -> str:
        """Plain text."""
        tables = []
        for caption, cells, texts in self._parts():
            widths = [max(map(len, column)) for column in zip(*cells)]
            spare = max(0, _WIDTH - sum(widths) - 2 * (len(widths) - 1))
            gap = " " * (2 + min(3, spare // len(widths)))
            rows = [
                gap.join(
                    cell.ljust(width) if text else cell.rjust(width)
                    for cell, width, text in zip(row, widths, texts)
                ).rstrip()
                for row in cells
            ]
            tables.append((caption, rows))
        width = max([_WIDTH, *(len(row) for _, rows in tables for row in rows)])
        lines = [self.title.center(width).rstrip(), *["=" * width] * bool(self.facts)]
        indent = max(map(len, self.facts), default=0) + 3
        for label, value in self.facts.items():
            lines += _wrap(format_cell(value), width, f"{label}:".ljust(indent))
        for caption, rows in tables:
            lines += ["=" * width, *_wrap(caption, width), rows[0], "-" * width, *rows[1:]]
        lines.append("=" * width)
        for note in self.notes:
            lines += _wrap(note, width, "* ")
        return "\n".join(lines)

    def as_html(self) -> str:
        """HTML, in which the user's names stay text."""

        def row(cells: Sequence[str], tag: str) -> str:
            tags = ["th", *[tag] * len(cells)]
            return (
                f"<tr>{''.join(f'<{t}>{html.escape(c)}</{t}>' for t, c in zip(tags, cells))}</tr>"
            )

        def table(caption: str, rows: list[str]) -> list[str]:
            head = [f"<caption>{html.escape(caption)}</caption>"] if caption else []
            return ['<table class="simpletable">', *head, *rows, "</table>"]

        facts = [row([label, format_cell(value)], "td") for label, value in self.facts.items()]
        lines = table(self.title, facts)
        for caption, cells, _ in self._parts():
            lines += table(caption, [row(cells[0], "th"), *(row(r, "td") for r in cells[1:])])
        return "\n".join(lines + [f"<p>{html.escape(note)}</p>" for note in self.notes])

    def as_latex(self) -> str:
        """LaTeX that needs the ``booktabs`` package, in which the user's names stay text."""
        escape: Callable[[str], str] = lambda text: text.translate(_LATEX)  # noqa: E731

        def table(caption: str, layout: str, *groups: Sequence[Sequence[str]]) -> list[str]:
            bodies = [
                "\n".join(" & ".join(map(escape, cells)) + r" \\" for cells in group)
                for group in groups
            ]
            return [
                r"\begin{center}",
                *([rf"\textbf{{{escape(caption)}}}\\[2pt]"] if caption else []),
                rf"\begin{{tabular}}{{{layout}}}",
                r"\toprule",
                "\n\\midrule\n".join(bodies),
                r"\bottomrule",
                r"\end{tabular}",
                r"\end{center}",
            ]

        facts = [[label, format_cell(value)] for label, value in self.facts.items()]
        lines = table(self.title, r"lp{0.65\linewidth}", facts)
        for caption, cells, texts in self._parts():
            layout = "".join("l" if text else "r" for text in texts)
            lines += table(caption, layout, cells[:1], cells[1:])
        return "\n".join(lines + [f"\n{escape(note)}" for note in self.notes])

    def _repr_html_(self) -> str:
        return self.as_html()

    def __repr__(self) -> str:
        return self.as_text()


def _wrap(text: str, width: int, lead: str = "") -> list[str]:
    return textwrap.wrap(
        text,
        width,
        initial_indent=lead,
        subsequent_indent=" " * len(lead),
        break_on_hyphens=False,
        break_long_words=False,
    )
