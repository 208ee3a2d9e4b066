"""Train and score many variants of a config, and tabulate them. The same command again resumes."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from jaxsurg.cli import train

TAKES_OVERRIDES = True


def declare(parser: ArgumentParser) -> None:
    parser.epilog = "Any option of the base config can be set too. A variant's own changes come after those."
    train.declare_run(parser, "a Python file, or a shipped sweep such as sensors")
    parser.add_argument("--seeds", nargs="+", type=int, metavar="N", help="default: the sweep's")
    parser.add_argument("--base", metavar="FILE|NAME", help="another config to start from, such as grad_paper")
    parser.add_argument("--dry-run", action="store_true", help="print the trainings, disk and time that it would take")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="only these variants")


def run(args: Namespace) -> int:
    from jaxsurg.pipeline.sweep import sweep

    out = args.out or Path("runs", f"sweep-{train.default_name(args)}")
    options = {name: getattr(args, name) for name in ("overrides", "only", "base", "dry_run")} | train.run_options(args)
    found = sweep(args.config, args.data, out, **options)
    if args.dry_run:
        print(
            f"{found['variants']} variants, with {found['trainings']} trainings left. They need "
            f"{found['bytes'] / 1e9:.2f} GB of disk, and by a rough estimate {60 * found['hours']:.0f} minutes here."
        )
        return 0
    print(f"\n{found['table']}\nThe table, as Markdown, CSV, LaTeX and a report, is in {out}.")
    if found["complete"]:
        return 0
    return 3 if any(row["run"] for row in found["rows"]) else 2
