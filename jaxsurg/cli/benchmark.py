"""Measure throughput on this machine, beside PyTorch's if that is installed."""

import os
import subprocess
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

import jaxsurg

TAKES_OVERRIDES = True


def declare(parser: ArgumentParser) -> None:
    """Declares nothing, since every argument goes to `python -m benchmarks`, and so does --help."""


def _folder_with_benchmarks() -> Path:
    """The benchmarks are inside the package in a wheel, and beside it in a checkout."""
    package = Path(jaxsurg.__file__).parent
    return package / "shipped" if (package / "shipped").is_dir() else package.parent


def run(args: Namespace) -> int:
    folders = [str(_folder_with_benchmarks()), os.environ.get("PYTHONPATH")]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, folders))}
    # With -P, a folder of the user's that is also called benchmarks is not imported in place of ours.
    return subprocess.run([sys.executable, "-P", "-m", "benchmarks", *args.overrides], env=environment).returncode
