"""The folder that a simulator fills."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from jaxsurg.data.cache import Cache
from jaxsurg.data.readers.manifest import SIMULATED_MARK
from jaxsurg.errors import InputError
from jaxsurg.storage import atomic, digest


@contextmanager
def new_dataset(folder: Path, header: str) -> Iterator[tuple[Path, list[str]]]:
    """Yields where to write, and a list for the manifest's rows. `folder` must be new or empty."""
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty.")
    with atomic(folder.absolute()) as scratch:
        scratch.mkdir()
        yield scratch, (rows := [header])
        (scratch / "manifest.csv").write_text("\n".join([*rows, ""]))
        (scratch / SIMULATED_MARK).write_text("These recordings are simulated. Runs on them say so.\n")


def demo_dataset(simulate: Callable[[Path], Path], cache: Cache) -> Path:
    """What a simulator writes by default, put into the cache the first time."""
    code = [cache.content_key(file) for file in sorted(Path(__file__).parent.glob("*.py"))]
    folder = cache.entry("simulated", digest(simulate.__module__, code), "")
    try:
        return folder if folder.exists() else simulate(folder)
    except (OSError, InputError):
        if not folder.exists():
            raise
        return folder  # Another process was quicker.
