"""A folder of numbered images, read as a video."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from jaxsurg.data.video import MAX_PIXELS
from jaxsurg.errors import InputError

ORIENTATION = 0x0112
SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp")


def numbered(folder: Path, names: Sequence[str] | None = None) -> dict[int, Path]:
    """The images in order, under their places in `names` or else under the last number in each name."""
    if names:
        if missing := set(names) - {path.name for path in folder.iterdir()}:
            raise InputError(f"{folder} lacks {len(missing)} of its frames, such as {min(missing)}.")
        return {number: folder / name for number, name in enumerate(names)}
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


def frame_edges(folder: Path, hz: float | None, names: Sequence[str] | None = None) -> np.ndarray:
    """As `video.frame_edges`. Numbers may count in any step, and a missing one leaves a gap."""
    if hz is None:
        raise InputError(f"{folder} is a folder of frames, and no rate is given for it. Set hz.")
    numbers = np.array(list(numbered(folder, names)))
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


def size(file: Path) -> tuple[int, int]:
    """Height and width once it is upright, from the header alone."""
    with _image(file) as image:
        return (
            (image.width, image.height)
            if image.format == "JPEG" and image.getexif().get(ORIENTATION, 1) > 4
            else (image.height, image.width)
        )


def _pictures(files: Sequence[Path], wanted: np.ndarray, picture: Callable[[Any], Any]) -> Iterator[np.ndarray]:
    for number, repeats in zip(*np.unique(wanted, return_counts=True)):
        with _image(files[number]) as image:
            array = np.asarray(picture(image))
        yield from [array] * repeats


def decode(files: Sequence[Path], wanted: np.ndarray, size: Sequence[int]) -> Iterator[np.ndarray]:
    """As `video.decode`."""
    from PIL import Image, ImageOps

    def picture(image: Any) -> Any:
        if image.mode.startswith(("I", "F")):
            raise ValueError("colour frames are 8-bit")
        return ImageOps.exif_transpose(image).convert("RGB").resize((size[1], size[0]), Image.Resampling.BOX)

    return _pictures(files, wanted, picture)


def decode_16(files: Sequence[Path], wanted: np.ndarray) -> Iterator[np.ndarray]:
    """As `video.decode_16`."""

    def picture(image: Any) -> np.ndarray:
        if not image.mode.startswith("I"):
            raise ValueError("depth and infrared frames are 16-bit grey, and this is 8-bit or in colour")
        return np.asarray(image).astype(np.uint16)

    return _pictures(files, wanted, picture)


def frames_in(folder: Path, names: Sequence[str] | None = None) -> list[Path]:
    return list(numbered(folder, names).values())
