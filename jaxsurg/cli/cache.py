"""Show what this machine's cache holds, and remove entries by dataset or by age."""

from argparse import ArgumentParser, Namespace

from jaxsurg.cli import shared
from jaxsurg.cli.output import print_json, print_table


def declare(parser: ArgumentParser) -> None:
    parser.epilog = "What is removed is computed again when it is needed. Remove nothing while a run is going."
    add = parser.add_argument
    add("--remove-dataset", metavar="DIR|NAME", help="remove its frames, features and trained backbones")
    add("--remove-older-than", type=float, metavar="DAYS", help="remove what has not been used for so long; 0 is all")
    add("--json", action="store_true")
    shared.declare_cache(parser)


def run(args: Namespace) -> int:
    from jaxsurg.data.cache_contents import cache_contents

    found = cache_contents(
        args.cache, remove_dataset=args.remove_dataset, remove_older_than_days=args.remove_older_than
    )
    if args.json:
        print_json(found)
        return 0
    if found["kinds"]:
        print_table(("kind", "MB"), ((kind, size / 1e6) for kind, size in found["kinds"].items()))
    if found["datasets"]:
        rows = ((name, each["bytes"] / 1e6, each["days_since_use"]) for name, each in found["datasets"].items())
        print_table(("dataset", "MB", "days since use"), rows)
    if args.remove_dataset is not None or args.remove_older_than is not None:
        print(f"Removed {found['freed_bytes'] / 1e6:,.1f} MB.")
    print(f"{found['folder']} holds {sum(found['kinds'].values()) / 1e6:,.1f} MB.")
    return 0
