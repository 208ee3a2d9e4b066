"""A figure that is an output of its own: the timeline of `check`, or the examples of `robustness`."""

from collections.abc import Sequence
from pathlib import Path

from jaxsurg.errors import InputError
from jaxsurg.outputs import OutputFile

PIXEL_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".webp")
SUFFIXES = (*PIXEL_SUFFIXES, ".pdf", ".svg", ".eps", ".ps")
DEFAULT_NAMES = ("check-*.png", "robustness-examples.png")
EARLIER_WIDTH = 1100
PNG_END = b"IEND\xaeB`\x82"


def _is_from_earlier_release(path: Path) -> bool:
    """Those had a name of jaxsurg's choice and a fixed width, and named Matplotlib as their software."""
    if not any(path.match(name) for name in DEFAULT_NAMES):
        return False
    content = path.read_bytes()
    width = int.from_bytes(content[16:20], "big")
    return width == EARLIER_WIDTH and b"Software\0Matplotlib" in content[:200] and content.endswith(PNG_END)


def picture_output(path: Path, inputs: Sequence[Path], overwrite: bool) -> OutputFile:
    """Where a picture goes, once it is known that it may. A name without an extension gets a PNG."""
    if path.suffix and path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path}: a picture cannot be written as {path.suffix}. Use one of {', '.join(SUFFIXES)}.")
    if path.suffix.lower() in PIXEL_SUFFIXES:
        # In a folder of frames, it would replace a frame or be read as one.
        inputs = [*inputs, *(source / f"*{path.suffix}" for source in inputs if source.is_dir())]
    output = OutputFile(path, "picture", inputs, overwrite, _is_from_earlier_release)
    output.require_replaceable()
    return output
