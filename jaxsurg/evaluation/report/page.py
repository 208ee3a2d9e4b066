"""A report's sections, as one HTML file and as figures and tables to put in a paper."""

from dataclasses import dataclass, field
from pathlib import Path

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from jaxsurg.data.labels import as_text
from jaxsurg.evaluation import figures
from jaxsurg.evaluation.report.files import PAGE
from jaxsurg.evaluation.report.latex import to_latex
from jaxsurg.storage import write_text


@dataclass
class Section:
    title: str
    text: str = ""
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    """By file name, as are `figures`."""
    figures: dict[str, Figure] = field(default_factory=dict)
    code: str = ""
    folded: bool = False


def _as_text(table: pd.DataFrame) -> pd.DataFrame:
    return table.map(lambda cell: as_text(cell) if isinstance(cell, str) else cell).rename(columns=as_text)


def write_page(folder: Path, title: str, warnings: list[str], sections: list[Section]) -> None:
    """Writes into `folder` whatever is there, so callers give it the scratch folder of an `OutputFolder`."""
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)
    environment.filters["data_uri"] = figures.data_uri
    environment.filters["html"] = lambda t: t.to_html(index=False, border=0, na_rep="", float_format="{:.1f}".format)
    with pd.option_context("display.max_colwidth", None):
        page = environment.get_template("page.html").render(title=title, warnings=warnings, sections=sections)
    for section in sections:
        for name, figure in section.figures.items():
            figures.save(figure, folder / "figures" / f"{name}.pdf")
        for name, table in section.tables.items():
            write_text(
                folder / "tables" / f"{name}.csv", _as_text(table).round(4).to_csv(index=False, lineterminator="\n")
            )
            write_text(folder / "tables" / f"{name}.tex", to_latex(table))
    write_text(folder / PAGE, page)
