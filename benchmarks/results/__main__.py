"""Train the models of docs/results.md, and print its tables. The same command again resumes."""

import argparse
import re
import shlex
import subprocess
import sys
from pathlib import Path

from benchmarks.results.tables import TABLES, Table
from jaxsurg.storage import write_text

PARTLY_FAILED = 3
"""The status of a sweep of which some variants failed. Its table names them."""


def _folder(args: argparse.Namespace, table_name: str, row: str) -> Path:
    return args.out / table_name / re.sub(r"\W+", "-", row)


def _data_options(table: Table, args: argparse.Namespace) -> list[str]:
    if table.dataset == "simulated":
        return []
    options = ["--data", str(getattr(args, table.dataset))]
    if table.dataset == "suturing" and args.exclude:
        options += ["--exclude", *args.exclude]
    return options


def commands(name: str, args: argparse.Namespace) -> list[list[str]]:
    """The arguments of each call of `jaxsurg` that a table needs."""
    table, found = TABLES[name], []
    # The cache is the experiment's own, so that no backbone or feature comes from an earlier one.
    cache = ["--cache", str(args.out / "cache")]
    for row, command in table.commands.items():
        folder = str(_folder(args, name, row))
        found.append([*shlex.split(command), *_data_options(table, args), "--out", folder, *cache])
        if table.robustness is not None:
            found.append(["robustness", folder, *shlex.split(table.robustness), *cache])
    return found


def run_jaxsurg(arguments: list[str]) -> int:
    """Returns the command's status. It prints to standard error, so that standard output has only the tables."""
    return subprocess.run([sys.executable, "-m", "jaxsurg", *arguments], stdout=sys.stderr).returncode


def measure(name: str, args: argparse.Namespace) -> bool:
    """Runs a table's commands, and writes and prints it. Returns False if one of them fails."""
    for command in commands(name, args):
        status = run_jaxsurg(command)
        if status and (command[0], status) != ("sweep", PARTLY_FAILED):
            print(f"The table {name} is left out, since this failed: jaxsurg {shlex.join(command)}", file=sys.stderr)
            return False
    table = TABLES[name]
    text = table.layout({row: _folder(args, name, row) for row in table.commands})
    write_text(args.out / f"{name}.md", text + "\n")
    print(f"## {name}\n\n{text}\n", flush=True)
    return True


def _has_data(table: Table, args: argparse.Namespace) -> bool:
    return table.dataset == "simulated" or getattr(args, table.dataset) is not None


def parse_arguments(arguments: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.results", description=__doc__)
    add = parser.add_argument
    add("tables", nargs="*", metavar="TABLE", help=f"any of {', '.join(TABLES)} (default: all whose data is given)")
    add("--suturing", metavar="DIR", help="the Suturing folder of JIGSAWS")
    add("--features", metavar="DIR", help="a manifest dataset of the same trials, with features in place of video")
    add("--exclude", nargs="+", default=[], metavar="ID", help="trials of Suturing to leave out")
    add("--out", type=Path, default=Path("runs/results"), metavar="DIR", help="a new one trains from scratch")
    add("--dry-run", action="store_true", help="print the commands, and run none")
    args = parser.parse_args(arguments)
    for name in args.tables:
        if name not in TABLES:
            parser.error(f"there is no table {name}. The tables are {', '.join(TABLES)}.")
        if not _has_data(TABLES[name], args):
            parser.error(f"the table {name} needs --{TABLES[name].dataset}.")
    args.tables = args.tables or [name for name, table in TABLES.items() if _has_data(table, args)]
    return args


def main() -> int:
    args = parse_arguments()
    if args.dry_run:
        for name in args.tables:
            print(f"# {name}", *(f"jaxsurg {shlex.join(command)}" for command in commands(name, args)), sep="\n")
        return 0
    succeeded = [measure(name, args) for name in args.tables]
    return 0 if all(succeeded) else 1


if __name__ == "__main__":
    sys.exit(main())
