"""Text tables as people save them: any usual separator, decimal commas, a header or none, titles and blank rows."""

import csv
import io
import re
import unicodedata
import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from jaxsurg.errors import InputError

SPACES = r"\s+"
SEPARATORS = ("\t", ";", ",", "|", SPACES)
SAMPLED_LINES = 200
TIME_NAMES = ("time_s", "time", "timestamp", "t")
NUMBER = re.compile(r"[-+]?(([0-9]+[.,]?[0-9]*|[.,][0-9]+)(e[-+]?[0-9]+)?|nan|inf)", re.IGNORECASE)
BLANK = re.compile(r'[\s,;|"]*')


def read_text(path: Path, normalise: bool = True) -> str:
    """`normalise` gives each accented letter one encoding, which names of files must be spared."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text ({error.reason}). Save it as CSV UTF-8.") from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from error
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text (it holds zero bytes). Save it as CSV UTF-8.")
    return unicodedata.normalize("NFC", text) if normalise else text


def column_name(cell: str) -> str:
    """A header cell without its case, spacing and unit brackets: "Time (s)" is time_s."""
    return re.sub(r"[\s()\[\]]+", "_", cell.casefold().lstrip("# ")).strip("_")


def spelling(name: str) -> str:
    """What is left of a label or group without case, spacing and a final dot. Two names alike in it are a slip."""
    name = unicodedata.normalize("NFKC", name).casefold().strip()
    return re.sub(r"(?<![0-9])[\s_]+|[\s_]+(?![0-9])|\.0?$", "", name)


def split_line(line: str, separator: str) -> list[str]:
    line, delimiter = (" ".join(line.split()), " ") if separator == SPACES else (line, separator)
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]


@dataclass(frozen=True)
class Layout:
    """How a table is written, judged from its first lines."""

    separator: str
    rows: list[list[str]]
    """The first rows that hold anything, after any title."""
    lines: list[int]
    """The line of each of those rows, from 0."""


def sniff(text: str, header_words: Collection[str] = ()) -> Layout:
    """Finds the separator and the first row. `header_words` are names, the most of which mark the header row."""
    numbered = enumerate(match[0] for match in re.finditer(r"^.*$", text, re.MULTILINE))
    sample = dict(islice(((i, line) for i, line in numbered if not BLANK.fullmatch(line)), SAMPLED_LINES))
    split = {sep: [split_line(line[:100_000], sep) for line in sample.values()] for sep in SEPARATORS}
    known = {
        (separator, first): sum(column_name(cell) in header_words for cell in row)
        for separator, rows in split.items()
        for first, row in enumerate(rows[:20])
        if len(row) > 1 and (separator != SPACES or all(column_name(cell) in header_words for cell in row))
    }
    if any(known.values()):
        separator, first = max(known, key=lambda place: known[place])
        return Layout(separator, split[separator][first:], list(sample)[first:])
    separator = next((sep for sep, rows in split.items() if all(len(row) > 1 for row in rows[len(rows) // 2 :])), ",")
    rows = split[separator]
    filled = [sum(map(bool, row)) for row in rows]
    # A title or comment has fewer cells than the table or, in a table of numbers, a header below it.
    numeric = [any(map(NUMBER.fullmatch, row)) for row in rows]
    first = 0
    while first < len(rows) - 1 and not NUMBER.fullmatch(rows[first][0]) and filled[-1] > 1:
        if filled[first] > 1 and len(rows[first]) >= filled[-1] and (numeric[first + 1] or not numeric[-1]):
            break
        first += 1
    return Layout(separator, rows[first:], list(sample)[first:])


@dataclass(frozen=True)
class Table:
    """The rows of a file that hold anything. The frame's index is the line number and its columns are positions."""

    path: Path
    header: list[str] | None
    frame: pd.DataFrame

    def fail(self, row: int, cause: str) -> InputError:
        return InputError(f"{self.path}, line {self.frame.index[row]}: {cause}")

    def text(self, column: int) -> np.ndarray:
        """A column read with `text_columns`, stripped, with "" for an empty cell."""
        codes, names = pd.factorize(self.frame[column].to_numpy())
        return np.array([*(name.strip() for name in names), ""], object)[codes]

    def numbers(self, column: int) -> np.ndarray:
        """A column of finite numbers."""
        cells = self.frame[column]
        if not pd.api.types.is_numeric_dtype(cells):
            cells = pd.to_numeric(cells.astype(str).str.strip().str.replace(",", "."), errors="coerce")
        values = cells.to_numpy(np.float64, na_value=np.nan)
        if len(bad := np.flatnonzero(~np.isfinite(values))):
            cell, name = self.frame[column].iloc[bad[0]], self.header[column] if self.header else column + 1
            shown = "is empty" if pd.isna(cell) else f"holds {str(cell)[:40]!r}"
            count = f" ({len(bad)} of its {len(values)} cells are NaN or not numbers)"
            raise self.fail(bad[0], f"column {name} {shown} where a finite number belongs{count}.")
        return values


def parse(
    path: Path,
    text: str,
    layout: Layout,
    has_header: bool,
    text_columns: Sequence[int] = (),
    only: Sequence[int] | None = None,
) -> Table:
    """Reads the table. Columns are numbers where they can be, but for `text_columns`; `only` skips the others."""
    header = [column_name(cell) for cell in layout.rows[0]] if has_header else None
    skipped = layout.lines[0] + has_header
    cells = (cell for row in layout.rows for cell in row if "," in cell)
    commas = layout.separator != "," and any(re.fullmatch(r"[-+]?[0-9]*,[0-9]+([eE].*)?", cell) for cell in cells)
    width = max(map(len, layout.rows))
    body = text.split("\n", skipped)[skipped:] or [""]
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", pd.errors.ParserWarning)
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            frame = pd.read_csv(
                # Blank lines stand in for the title and header, so that the parser counts lines as the file does.
                io.BytesIO(("\n" * skipped + body[0]).encode()),
                sep=layout.separator,
                decimal="," if commas else ".",
                names=range(width),
                usecols=only,
                index_col=False,
                skiprows=skipped,
                skip_blank_lines=False,
                skipinitialspace=True,
                keep_default_na=False,
                na_values=[""],
                dtype=dict.fromkeys(text_columns, object),
            )
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        raise InputError(f"{path}: its rows do not form a table ({str(error).strip()}).") from error
    frame.index += skipped + 1
    table = Table(path, header, frame.dropna(how="all"))
    for column in frame.columns[frame.columns >= len(header or frame.columns)]:
        if len(extra := np.flatnonzero(table.frame[column].notna())):
            raise table.fail(extra[0], "the row has more cells than the header. Is a comma both separator and decimal?")
    return table
