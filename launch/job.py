"""What a launcher runs: the command, and the code and config that go with it."""

import argparse
import math
import re
import shlex
import sys
import tarfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[1]
SHIPPED = ("pyproject.toml", "uv.lock", "README.md", "LICENSE", "jaxsurg", "configs", "benchmarks")
MODULES = {"benchmarks": ["benchmarks"], "selftest": ["benchmarks.selftest"]}
MODULES |= {name: ["jaxsurg", name] for name in ("train", "sweep", "robustness")}
STOPPED = 143
"""The exit status of a job that was sent SIGTERM."""


class LaunchError(Exception):
    """Printed without a traceback."""


def plain_name(text: str) -> str:
    if not re.fullmatch(r"[a-z]([a-z0-9-]{0,58}[a-z0-9])?", text):
        raise argparse.ArgumentTypeError("a name has lower-case letters, digits and hyphens, and starts with a letter")
    return text


def hours(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError("hours are a number above 0")
    return float(text)


@dataclass(frozen=True)
class Job:
    words: tuple[str, ...]
    """A key of MODULES, and then its arguments, each value a word of its own."""

    @classmethod
    def of(cls, words: Sequence[str]) -> "Job":
        if not words or words[0] not in MODULES:
            raise LaunchError(f"After --, give one of {', '.join(MODULES)}, with its arguments.")
        return cls(tuple(part for word in words for part in (word.split("=", 1) if word[:2] == "--" else [word])))

    def option(self, name: str) -> str | None:
        return dict(zip(self.words, self.words[1:])).get(name)

    @property
    def can_resume(self) -> bool:
        return self.words[0] not in ("benchmarks", "selftest")

    @property
    def config_file(self) -> Path | None:
        """The user's config, unless it is given by the name of a shipped one."""
        name = self.option("--config")
        if name is None or Path(name).is_file():
            return Path(name) if name else None
        if not (ROOT / "configs" / ("sweeps" * (self.words[0] == "sweep")) / f"{name}.py").is_file():
            raise LaunchError(f"{name} is neither a file nor a shipped config.")
        return None

    def command(self, python: str, folder: Path) -> str:
        """For a shell, once the archive is unpacked in `folder`."""
        shipped = self.config_file and str(folder / "job" / self.config_file.name)
        arguments = [
            shipped if shipped and before == "--config" else word for before, word in zip(self.words, self.words[1:])
        ]
        return shlex.join([python, "-m", *MODULES[self.words[0]], *arguments])

    def pack(self, archive: Path) -> None:
        """The code as it is now, and the config. No data and no run goes with them."""
        with tarfile.open(archive, "w:gz", dereference=True) as tar:
            for name in SHIPPED:
                tar.add(ROOT / name, name, filter=lambda item: None if "__pycache__" in item.name else item)
            if self.config_file:
                tar.add(self.config_file, f"job/{self.config_file.name}")


def main(parser: argparse.ArgumentParser, run: Callable[[argparse.Namespace, list[str]], int]) -> int:
    """Parses what comes before --, and calls `run` with that and the rest."""
    parser.add_argument("--max-hours", type=hours, default=6.0, metavar="H", help="stop after this long (default: 6)")
    parser.add_argument("--dry-run", action="store_true", help="print what would be run, and run nothing")
    words = sys.argv[1:]
    split = words.index("--") if "--" in words else len(words)
    try:
        return run(parser.parse_args(words[:split]), words[split + 1 :])
    except (LaunchError, OSError) as error:
        print(f"launch: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
