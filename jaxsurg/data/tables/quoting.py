"""Splitting the lines of a table into rows, without losing any to a stray quotation mark.

A spreadsheet puts a cell that holds a line break in quotation marks, so one row can take several lines. A ditto mark or
an unclosed quotation looks the same to a CSV parser, which then takes the following rows for the text of one cell.
"""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import chain, takewhile
from typing import NamedTuple

SPACES = r"\s+"
QUOTE = '"'
NUMBER_OR_TIME = re.compile(r"[-+]?\.?[0-9][-+0-9:;.,eE]*")


class Row(NamedTuple):
    line: int
    """Where it starts, counted from 0."""
    line_count: int
    cells: list[str]
    has_stray_quote: bool = False
    """Whether it opens a quotation that would swallow later rows. Such a row is given as its first line alone."""


def _csv_form(line: str, separator: str) -> str:
    return " ".join(line.split()) if separator == SPACES else line


def _delimiter(separator: str) -> str:
    return " " if separator == SPACES else separator


def split_line(line: str, separator: str) -> list[str]:
    reader = csv.reader([_csv_form(line, separator)], delimiter=_delimiter(separator), skipinitialspace=True)
    return [cell.strip() for cell in next(reader, [])]


def split_ignoring_quotes(line: str, separator: str) -> list[str]:
    if separator == SPACES:
        return line.split()
    return [cell.strip() for cell in line.split(separator)]


def _are_ditto_marks(first: list[str], last: list[str]) -> bool:
    """Whether the quotation opens and closes with marks that each stand alone in a cell of a row."""
    if QUOTE not in first or QUOTE not in last:
        return False
    return len(first) == len(last) or first.index(QUOTE) == last.index(QUOTE)


def _swallows_rows(lines: Sequence[str], cells: Sequence[str], separator: str) -> bool:
    """Whether `lines`, which a CSV parser reads as one row of `cells`, look like several rows."""
    split = [split_ignoring_quotes(line, separator) for line in lines]
    if _are_ditto_marks(split[0], split[-1]):
        return True
    quoted_column = next(i for i, cell in enumerate(cells) if "\n" in cell)
    numeric_columns = {i for i in range(quoted_column) if NUMBER_OR_TIME.fullmatch(cells[i].strip())}
    if numeric_columns:
        # Another row of this table would have numbers where this one has.
        for later in split[1:]:
            before_quote = takewhile(lambda cell: QUOTE not in cell, later)
            numbers = {i for i, cell in enumerate(before_quote) if NUMBER_OR_TIME.fullmatch(cell)}
            if len(later) > quoted_column and numbers & numeric_columns:
                return True
        return False
    # In a table of words, only the number of cells tells. The commas of prose are followed by a space.
    outside_quotes = lines[0].partition(QUOTE)[0] + lines[-1].rpartition(QUOTE)[2]
    if separator in (",", ";") and f"{separator} " not in outside_quotes:
        split = [split_ignoring_quotes(line.replace(f"{separator} ", " "), separator) for line in lines]
    # The line that holds the row's other cells proves nothing by being full.
    others = split[:-1] if quoted_column == 0 else split[1:]
    return any(len(line) >= len(cells) for line in others)


def _row_at(lines: Sequence[str], start: int, separator: str) -> Row:
    def read(strict: bool) -> tuple[list[str], int]:
        text = (_csv_form(lines[i], separator).rstrip(" ") + "\n" for i in range(start, len(lines)))
        # With a blank line at the end, a quotation that is never closed spans several lines even if it is in the last.
        reader = csv.reader(chain(text, ["\n"]), delimiter=_delimiter(separator), skipinitialspace=True, strict=strict)
        return next(reader), reader.line_num

    try:
        cells, line_count = read(strict=False)
        if line_count > 1:
            read(strict=True)  # Raises unless the quotation is closed, and at the end of a cell.
        if line_count == 1 or not _swallows_rows(lines[start : start + line_count], cells, separator):
            return Row(start, line_count, [cell.strip() for cell in cells])
    except csv.Error:
        pass
    return Row(start, 1, split_line(lines[start][: csv.field_size_limit()], separator), has_stray_quote=True)


def rows_in(lines: Sequence[str], separator: str) -> Iterator[Row]:
    """Every row, blank ones too."""
    start = 0
    while start < len(lines):
        if QUOTE in lines[start]:
            row = _row_at(lines, start, separator)
        else:
            row = Row(start, 1, split_ignoring_quotes(lines[start], separator))
        yield row
        start += row.line_count


def line_with_paired_ditto_marks(text: str, separator: str, width: int) -> int | None:
    """The first line, from 0, where two ditto marks would make one cell of several, in a table of `width` columns."""
    delimiter = re.escape(_delimiter(separator))
    for mark in re.finditer(rf'"(?<![^{delimiter} \n]") *{delimiter}', text):
        start, end = text.rfind("\n", 0, mark.start()) + 1, text.find("\n", mark.start())
        line = text[start : end if end >= 0 else None][: csv.field_size_limit()]
        cells = split_ignoring_quotes(line, separator)
        if cells.count(QUOTE) > 1 and len(split_line(line, separator)) < len(cells) <= width:
            return text.count("\n", 0, start)
    return None
