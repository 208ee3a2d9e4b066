"""The folder that a simulator fills."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from jaxsurg.data.cache import Cache
from jaxsurg.data.readers.manifest import SIMULATED_MARK
from jaxsurg.errors import InputError
from jaxsurg.outputs import OutputFolder

VERSION = 1
"""Part of the demo data's cache key. Raise it when a simulator would write other files."""


@contextmanager
def new_dataset(folder: Path, header: str, overwrite: bool) -> Iterator[tuple[Path, list[str]]]:
    """Yields where to write, and a list for the manifest's rows.

    Without `overwrite`, `folder` must be new, empty or an unedited simulation.
    """
    output = OutputFolder(folder, "simulation", overwrite=overwrite)
    output.require_own_folder()
    with output.replacing() as scratch:
        yield scratch, (rows := [header])
        (scratch / "manifest.csv").write_text("\n".join([*rows, ""]))
        (scratch / SIMULATED_MARK).write_text("These recordings are simulated. Runs on them say so.\n")


def demo_dataset(simulate: Callable[[Path], Path], cache: Cache) -> Path:
    """What a simulator writes by default, put into the cache the first time."""
    # A report names a dataset by its folder, so this entry's name is readable and not a hash.
    simulator = simulate.__module__.rpartition(".")[2]
    folder = cache.entry("simulated", f"demo-{simulator}-v{VERSION}", "")
    try:
        return folder if folder.exists() else simulate(folder)
    except (OSError, InputError):
        if not folder.exists():
            raise
        return folder  # Another process was quicker.
