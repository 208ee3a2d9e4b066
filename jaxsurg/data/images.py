"""A folder of numbered images, read as a video."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from jaxsurg.data.video import MAX_PIXELS
from jaxsurg.errors import InputError

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp")


def numbered(folder: Path) -> dict[int, Path]:
    """The images in order, under the last number in each name."""
    files: dict[int, Path] = {}
    for path in folder.iterdir():
        if path.suffix.lower() in SUFFIXES and not path.name.startswith("."):
            numbers = re.findall("[0-9]+", path.stem)
            if not numbers or files.setdefault(int(numbers[-1]), path) != path:
                raise InputError(
                    f"{path}: each image in a folder of frames needs a number of its own, last in its name."
                )
    if not files:
        raise InputError(f"{folder} has no frames ({', '.join(SUFFIXES)}).")
    return dict(sorted(files.items()))


def frame_edges(folder: Path, hz: float | None) -> np.ndarray:
    """As `video.frame_edges`. Numbers may count in any step, and a missing one leaves a gap."""
    if hz is None:
        raise InputError(f"{folder} is a folder of frames, and no rate is given for it. Set hz.")
    numbers = np.array(list(numbered(folder)))
    places = (numbers - numbers[0]) / (np.median(np.diff(numbers)) if len(numbers) > 1 else 1)
    return np.append(places, places[-1] + 1) / hz


def decode(folder: Path, wanted: np.ndarray, size: Sequence[int]) -> Iterator[np.ndarray]:
    """As `video.decode`."""
    from PIL import Image, ImageOps

    files = list(numbered(folder).values())
    for number, repeats in zip(*np.unique(wanted, return_counts=True)):
        try:
            with files[number].open("rb") as file, Image.open(file) as image:
                if image.width * image.height > MAX_PIXELS or image.mode.startswith(("I", "F")):
                    raise ValueError("frames are 8-bit and at most 8K")
                small = ImageOps.exif_transpose(image).convert("RGB").resize((size[1], size[0]), Image.Resampling.BOX)
        except (OSError, ValueError, Image.DecompressionBombError) as error:
            raise InputError(f"{files[number]} cannot be used as a frame ({error}).") from error
        yield from [np.asarray(small)] * repeats
