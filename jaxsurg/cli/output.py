"""Printing results."""

import json
from collections.abc import Iterable, Sequence
from typing import Any


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=1, allow_nan=False))


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    lines = [header, *([f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in row] for row in rows)]
    first, *widths = (max(map(len, column)) for column in zip(*lines))
    for name, *cells in lines:
        print("  ".join([name.ljust(first), *map(str.rjust, cells, widths)]))
    print()
