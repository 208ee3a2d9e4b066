import shutil
import subprocess

import pandas as pd
import pytest

from jaxsurg.evaluation.report.latex import escape, to_latex

EXPECTED = {
    "[idle]": "{[}idle{]}",
    "*other": "{*}other",
    "Lift <5 mm | >2": r"Lift \textless{}5 mm \textbar{} \textgreater{}2",
    "a--b---c,,d": "a-{}-b-{}-{}-c,{},d",
    "''!`": r"\textquotesingle{}\textquotesingle{}!\textasciigrave{}",
    '5"': r"5\UseTextSymbol{T1}{\textquotedbl}",
    r"\input{x}": r"\textbackslash{}input\{x\}",
    "#1 $x^2$ 5% a&b_c~": r"\#1 \$x\textasciicircum{}2\$ 5\% a\&b\_c\textasciitilde{}",
    "two\n\nlines": "two  lines",
}


@pytest.mark.parametrize(("text", "latex"), EXPECTED.items())
def test_text_is_escaped_in_cells_and_headers(text, latex):
    assert escape(text) == latex
    lines = to_latex(pd.DataFrame({text: [text], "score": [-1.26], "spread": [float("nan")]})).splitlines()
    assert (lines[2], lines[4]) == (rf"{latex} & score & spread \\", rf"{latex} & -1.3 &  \\")


def test_latex_prints_the_labels_as_they_were_typed(tmp_path):
    if not (shutil.which("pdflatex") and shutil.which("pdftotext")):
        pytest.skip("needs pdflatex and pdftotext")
    labels = ["[idle]", "*other", "Lift <5 mm | >2", "a--b---c,,d", r"\input{x}", "#1 $x$ 5% a&b"]
    rules = r"\let\toprule\hline \let\midrule\hline \let\bottomrule\hline"
    table = to_latex(pd.DataFrame({"class": labels}))
    (tmp_path / "a.tex").write_text(rf"\documentclass{{article}} {rules} \begin{{document}} {table} \end{{document}}")
    subprocess.run(["pdflatex", "-halt-on-error", "a.tex"], cwd=tmp_path, check=True, capture_output=True)
    text = subprocess.run(["pdftotext", "-raw", "a.pdf", "-"], cwd=tmp_path, check=True, capture_output=True, text=True)
    assert text.stdout.splitlines()[1 : len(labels) + 1] == labels
