"""Decode a dataset into a cache, from which train then runs without the raw files."""

import shlex
from argparse import ArgumentParser, Namespace

from jaxsurg.cli import shared

TAKES_OVERRIDES = True


def declare(parser: ArgumentParser) -> None:
    parser.epilog = "Any option of the config can be set too, as with train."
    add = parser.add_argument
    add("--config", required=True, metavar="FILE|NAME", help="the config that will be trained")
    add("--data", required=True, metavar="DIR", help="a dataset as downloaded, or a manifest's folder")
    add("--cache", required=True, metavar="PATH", help="a folder, or a URL such as gs://bucket/cache")
    shared.declare_exclude(parser)


def run(args: Namespace) -> int:
    from jaxsurg.methods.configs import load_config
    from jaxsurg.options import override
    from jaxsurg.pipeline.prepare import prepare

    name = prepare(override(load_config(args.config), args.overrides), args.data, args.cache, exclude=args.exclude)
    command = ["jaxsurg", "train", "--config", args.config, "--data", name, "--cache", args.cache, *args.overrides]
    print(f"Prepared. On any machine that sees the cache: {shlex.join(command)}")
    return 0
