"""Train and score many variants of a config, and tabulate them. The same command again resumes."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from jaxsurg.cli import train

TAKES_OVERRIDES = True


def declare(parser: ArgumentParser) -> None:
    parser.epilog = "Any option of the base config can be set too. A variant's own changes come after those."
    train.declare_run(parser, "a Python file, or a shipped sweep such as sensors")
    parser.add_argument("--seeds", nargs="+", type=int, metavar="N", help="default: the sweep's")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="only these variants")


def run(args: Namespace) -> int:
    from jaxsurg.methods.sweep.runner import sweep

    out = args.out or Path("runs", f"sweep-{train.default_name(args)}")
    found = sweep(args.config, args.data, out, overrides=args.overrides, only=args.only, **train.run_options(args))
    print(f"\n{found['table']}\nThe table, as Markdown, CSV, LaTeX and a report, is in {out}.")
    if found["complete"]:
        return 0
    return 3 if any(row["run"] for row in found["rows"]) else 2
