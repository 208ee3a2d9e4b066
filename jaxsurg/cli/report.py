"""Write a run's report again, or compare runs and other tools' predictions by recording."""

from argparse import ArgumentParser, Namespace

from jaxsurg.cli import shared


def declare(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="+", metavar="RUN", help="runs, or beside one, folders of predictions")
    add("--out", metavar="DIR", help="default: the run's own folder, or comparison/ for several")
    add("--hz", type=float, metavar="N", help="the rate of predictions with one label per line")
    add("--frames", metavar="DIR", help="the dataset, to show a video frame of each class")
    shared.declare_overwrite(parser)


def run(args: Namespace) -> int:
    from jaxsurg.evaluation.report import report

    print(report(*args.paths, out=args.out, hz=args.hz, frames=args.frames, overwrite=args.overwrite))
    return 0
