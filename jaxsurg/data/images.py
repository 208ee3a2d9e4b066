"""A folder of numbered images, read as a video."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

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


@contextmanager
def _image(path: Path) -> Iterator[Any]:
    from PIL import Image

    try:
        with path.open("rb") as file, Image.open(file) as image:
            if image.width * image.height > MAX_PIXELS:
                raise ValueError("frames are at most 8K")
            yield image
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} cannot be used as a frame ({error}).") from error


def size(folder: Path) -> tuple[int, int]:
    """The first frame's height and width."""
    with _image(next(iter(numbered(folder).values()))) as image:
        return image.height, image.width


def _pictures(folder: Path, wanted: np.ndarray, picture: Callable[[Any], Any]) -> Iterator[np.ndarray]:
    files = list(numbered(folder).values())
    for number, repeats in zip(*np.unique(wanted, return_counts=True)):
        with _image(files[number]) as image:
            array = np.asarray(picture(image))
        yield from [array] * repeats


def decode(folder: Path, wanted: np.ndarray, size: Sequence[int]) -> Iterator[np.ndarray]:
    """As `video.decode`."""
    from PIL import Image, ImageOps

    def picture(image: Any) -> Any:
        if image.mode.startswith(("I", "F")):
            raise ValueError("colour frames are 8-bit")
        return ImageOps.exif_transpose(image).convert("RGB").resize((size[1], size[0]), Image.Resampling.BOX)

    return _pictures(folder, wanted, picture)


def decode_16(folder: Path, wanted: np.ndarray) -> Iterator[np.ndarray]:
    """As `video.decode_16`."""

    def picture(image: Any) -> np.ndarray:
        if not image.mode.startswith("I"):
            raise ValueError("depth and infrared frames are 16-bit grey, and this is 8-bit or in colour")
        return np.asarray(image).astype(np.uint16)

    return _pictures(folder, wanted, picture)
