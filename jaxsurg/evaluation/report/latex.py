"""Tables as LaTeX, in which labels and other names print as they were typed. They need only booktabs."""

import re
from typing import Any

import pandas as pd

REPLACEMENTS = {
    "\\": r"\textbackslash{}",
    "&": r"\&",
    "%": r"\%",
    "$": r"\$",
    "#": r"\#",
    "_": r"\_",
    "{": r"\{",
    "}": r"\}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    # LaTeX's default font encoding has other characters in the place of these.
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\UseTextSymbol{T1}{\textquotedbl}",
    "'": r"\textquotesingle{}",
    "`": r"\textasciigrave{}",
    # At the start of a row, these would be read as options of the \\ or the rule before it.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
}
CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f]")
LIGATURE = re.compile(r"([-,])(?=\1)")
"""The first of two hyphens or commas, which LaTeX would join into a dash or a low quotation mark."""


def escape(text: str) -> str:
    one_line = CONTROL_CHARACTER.sub(" ", text)
    return LIGATURE.sub(r"\1{}", one_line.translate(str.maketrans(REPLACEMENTS)))


def _cell(value: Any) -> Any:
    return escape(value) if isinstance(value, str) else value


def to_latex(table: pd.DataFrame) -> str:
    escaped = table.map(_cell).rename(columns=_cell)
    return escaped.style.hide().format(precision=1, na_rep="").to_latex(hrules=True)
