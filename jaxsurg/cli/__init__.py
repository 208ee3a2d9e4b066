"""The command line. Each command parses its arguments, calls the library and prints, and imports it only to run."""

import argparse
import gc
import sys
from collections.abc import Sequence
from contextlib import suppress

from jaxsurg import __version__
from jaxsurg.cli import (
    benchmark,
    cache,
    check,
    convert,
    detect,
    export,
    features,
    predict,
    prepare,
    report,
    robustness,
    score,
    sweep,
    train,
)
from jaxsurg.errors import BucketError, InputError, Terminated
from jaxsurg.training import stopping

COMMANDS = {
    "train": train,
    "sweep": sweep,
    "check": check,
    "prepare": prepare,
    "predict": predict,
    "features": features,
    "score": score,
    "report": report,
    "robustness": robustness,
    "export": export,
    "benchmark": benchmark,
    "cache": cache,
    "detect": detect,
    "convert": convert,
}


def _remove_abandoned_frames(args: argparse.Namespace) -> None:
    """A command deletes what a killed `predict` left, also one that has no use for the cache."""
    from jaxsurg.data.cache import SCRATCH
    from jaxsurg.scratch import remove_abandoned
    from jaxsurg.storage import cache_folders

    for folder in {None, getattr(args, "cache", None)}:
        with suppress(InputError, OSError):  # A command that does need the cache reports what is wrong with it.
            remove_abandoned(cache_folders(folder).local, SCRATCH)


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns the exit status: 0, 1 for problems that `check` found, 2 for bad input, 3 if a member diverged."""
    # Importing and tracing make millions of objects. Looking for cycles after every 700 would add a third to both.
    gc.set_threshold(100_000)
    parser = argparse.ArgumentParser(prog="jaxsurg", description="Surgical workflow recognition in JAX.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in COMMANDS.items():
        summary, has_help = module.__doc__, module is not benchmark
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False, add_help=has_help)
        module.declare(command)
    args, unknown = parser.parse_known_args(arguments)
    args.overrides = unknown
    if unknown and not hasattr(COMMANDS[args.command], "TAKES_OVERRIDES"):
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    try:
        with stopping.as_exceptions():
            if COMMANDS[args.command] is not benchmark:
                _remove_abandoned_frames(args)
            return COMMANDS[args.command].run(args)
    except (InputError, BucketError) as error:
        print(f"jaxsurg: {error}", file=sys.stderr)
    except BrokenPipeError:
        return 141  # The reader, such as `head`, has seen enough.
    except OSError as error:
        print(f"jaxsurg: {error.filename or 'a file could not be written'}: {error.strerror or error}", file=sys.stderr)
    except KeyboardInterrupt as error:
        with suppress(OSError):  # After SIGHUP there may be no terminal.
            print("jaxsurg: interrupted.", file=sys.stderr)
        return error.status if isinstance(error, Terminated) else 130
    return 2
