"""Score a run under 18 corruptions of its video and 10 failures of its streams. The same command again resumes."""

from argparse import ArgumentParser, Namespace

from jaxsurg.cli import shared
from jaxsurg.cli.output import print_table


def declare(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("run", metavar="RUN")
    add("--data", metavar="DIR", help="where the run's dataset is, if it has moved")
    add("--only", nargs="+", metavar="NAME", help="only these corruptions or failures")
    add("--sheet", action="store_true", help="write RUN/robustness-examples.png, which shows a frame of the data")
    shared.declare_overwrite(parser)
    shared.declare_own_model(parser)
    shared.declare_cache(parser)


def run(args: Namespace) -> int:
    from jaxsurg.pipeline.robustness import robustness

    names = "data", "only", "sheet", "config", "cache", "overwrite"
    found = robustness(args.run, **{name: getattr(args, name) for name in names})
    print_table(("severity", *"12345"), ((name, *row) for name, row in found["accuracy"].items()))
    kept = f" Under the corruptions it keeps {found['kept']:.1f}% of that." if found["kept"] else ""
    print(f"Clean accuracy is {found['clean']:.1f}.{kept}{' The data is SIMULATED.' * found['simulated']}")
    return 0
