"""The options that several commands have."""

from argparse import ArgumentParser


def declare_cache(parser: ArgumentParser) -> None:
    parser.add_argument("--cache", metavar="DIR", help="default: $JAXSURG_CACHE, or ~/.cache/jaxsurg")


def declare_exclude(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--exclude", nargs="+", action="extend", default=[], metavar="ID", help="recordings to leave out"
    )


def declare_overwrite(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--overwrite", action="store_true", help="replace files that were edited or are not jaxsurg's, but no input"
    )


def declare_own_model(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--config", metavar="FILE", help="the config file that defines the run's model, if it is your own"
    )


def declare_models(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("run", metavar="RUN", help="a run, or an export")
    add("--fold", metavar="NAME", help="only this fold's model (default: the average of all)")
    add("--seed", type=int, metavar="N", help="only this seed's")
    declare_own_model(parser)
