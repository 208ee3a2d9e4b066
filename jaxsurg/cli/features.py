"""Write a backbone's or a run's features of a dataset, as a dataset of their own."""

from argparse import ArgumentParser, Namespace

from jaxsurg.cli import shared

TAKES_OVERRIDES = True


def declare(parser: ArgumentParser) -> None:
    parser.epilog = "Options of the config can be set too, as in --data.hz 5 --frames.size 224 224."
    add = parser.add_argument
    add("source", metavar="WEIGHTS|RUN", help="a hub name, a .safetensors file, a run or an export")
    add("--data", required=True, metavar="DIR", help="a dataset, or a plain folder of videos")
    add("--out", required=True, metavar="DIR")
    shared.declare_overwrite(parser)
    add("--config", metavar="FILE|NAME", help="how weights see frames (default: phases), or a run's own model's file")
    add("--fold", metavar="NAME", help="only this fold of a run")
    add("--seed", type=int, metavar="N", help="only this seed of a run")
    shared.declare_exclude(parser)
    shared.declare_cache(parser)


def run(args: Namespace) -> int:
    from jaxsurg.pipeline.feature_extraction import extract_features

    names = "config", "overrides", "fold", "seed", "exclude", "cache", "overwrite"
    extract_features(args.source, args.data, args.out, **{name: getattr(args, name) for name in names})
    return 0
