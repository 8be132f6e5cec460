"""Rows as CSV, Markdown or LaTeX. Names and settings are the user's text, and stay text in each."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from typing import Any

from rich.cells import cell_len

Rows = Sequence[dict[str, Any]]

_FORMULA = ("=", "+", "-", "@", "\t", "\r")
_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": "$<$", ">": "$>$",
    "|": "$|$", "[": "{[}", "]": "{]}", "*": "{*}", "±": r"$\pm$", "−": "$-$",
    "λ": r"$\lambda$", "τ": r"$\tau$", "α": r"$\alpha$",
}  # fmt: skip


def as_csv(rows: Rows) -> str:
    def guarded(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA) else cell

    csv.writer(text := io.StringIO()).writerows(map(guarded, line) for line in _lines(rows))
    return text.getvalue()


def as_markdown(rows: Rows) -> str:
    # An underscore after a letter opens no emphasis, and a bracket alone makes no link.
    header, *body = _aligned(rows, lambda text: re.sub(r"[\\`*|<>&~$]|(?<![^\W_])_|\](?=[(\[])", r"\\\g<0>", text))
    rule = ["-" * cell_len(cell) for cell in header]
    return "".join(f"| {' | '.join(line)} |\n" for line in (header, rule, *body))


def as_latex(rows: Rows) -> str:
    lines = _aligned(rows, lambda text: text.translate(str.maketrans(_LATEX)))
    header, *body = (" & ".join(line) + r" \\" for line in lines)
    opening = r"\begin{tabular}{l" + "c" * (len(lines[0]) - 1) + "}"
    return "\n".join([opening, r"\hline", header, r"\hline", *body, r"\hline", r"\end{tabular}", ""])


def _lines(rows: Rows) -> list[list[Any]]:
    header = list({key: None for row in rows for key in row})
    return [header, *([row.get(key, "") for key in header] for row in rows)]


def _aligned(rows: Rows, escape: Callable[[str], str]) -> list[list[str]]:
    lines = [[escape(" ".join(str(cell).split())) for cell in line] for line in _lines(rows)]
    widths = [max(3, *map(cell_len, column)) for column in zip(*lines, strict=True)]
    return [[cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)] for line in lines]
