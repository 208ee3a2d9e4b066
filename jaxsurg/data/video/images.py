"""A folder of numbered images, read as a video."""

import hashlib
import io
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from jaxsurg.data.cache import REMEMBERED_BYTES, Cache
from jaxsurg.data.video.dropped import Decoded, on_display
from jaxsurg.data.video.video_files import MAX_PIXELS
from jaxsurg.errors import InputError
from jaxsurg.storage import CONCURRENT_REQUESTS, digest, download, fingerprints, listing_fingerprint, on_bucket

ORIENTATION = 0x0112
SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp")


class UndecodableError(InputError):
    """An image file is damaged."""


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
        raise InputError(f"{folder} has no frames ({', '.join(SUFFIXES)}). To predict a folder of videos, use --data.")
    return dict(sorted(files.items()))


def frame_edges(folder: Path, hz: float | None, names: Sequence[str] | None = None) -> np.ndarray:
    """As `video.frame_edges`. Numbers may count in any step, and a missing one leaves a gap."""
    if hz is None:
        raise InputError(f"{folder} is a folder of frames, and no rate is given for it. Set hz.")
    numbers = np.array(list(numbered(folder, names)))
    places = (numbers - numbers[0]) / (np.median(np.diff(numbers)) if len(numbers) > 1 else 1)
    return np.append(places, places[-1] + 1) / hz


def content_keys(folder: Path, hz: float | None, names: Sequence[str] | None, cache: Cache) -> tuple[str, str]:
    """Two hashes of a folder at its rate: of every frame's number and bytes, and of its listing.

    The first names cache entries, and for a large folder it is remembered until a file changes. The second is what
    runs store: the first frame's bytes and each frame's name, size and date, which moving the folder does not change.
    """
    frames = numbered(folder, names)
    files = list(frames.values())

    def hash_bytes() -> np.ndarray:
        return np.array(digest([hashlib.sha256(file.read_bytes()).hexdigest() for file in files]))

    def hash_listing(stamps: list[list[Any]]) -> str:
        return digest(hz, cache.content_key(files[0]), [(file.name, *each[1:3]) for file, each in zip(files, stamps)])

    if on_bucket(folder):
        # The listing has each frame's checksum, so none is downloaded, and each is looked up only the first time.
        content = digest(listing_fingerprint(folder), [file.name for file in files])
        identity = cache.array("hashes", digest(hz, content), lambda: np.array(hash_listing(fingerprints(files))))
        return digest(hz, list(frames), content), identity.item()
    stamps = fingerprints(files)
    large = files[0].stat().st_size * len(files) > REMEMBERED_BYTES
    content = (cache.array("hashes", digest(stamps), hash_bytes) if large else hash_bytes()).item()
    return digest(hz, list(frames), content), hash_listing(stamps)


@contextmanager
def _image(path: Path, content: bytes | None = None) -> Iterator[Any]:
    """Raises `UndecodableError` for damage, and another `InputError` for a file that is unreadable or unsuitable."""
    from PIL import Image

    try:
        with path.open("rb") if content is None else io.BytesIO(content) as file, Image.open(file) as image:
            if image.width * image.height > MAX_PIXELS:
                raise InputError("frames are at most 8K")
            yield image
    except (InputError, OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        # The errors of the operating system have a number, and those of Pillow's decoders have none.
        sound = isinstance(error, InputError | Image.DecompressionBombError) or getattr(error, "errno", None)
        raise (InputError if sound else UndecodableError)(f"{path} cannot be used as a frame ({error}).") from error


def size(files: Sequence[Path]) -> tuple[int, int]:
    """The upright height and width of the first frame whose header can be read."""
    for file in files:
        with suppress(UndecodableError), _image(file) as image:
            if image.format == "JPEG" and image.getexif().get(ORIENTATION, 1) > 4:
                return image.width, image.height
            return image.height, image.width
    raise InputError(f"{files[0].parent} has no frame that can be decoded, such as {files[0].name}.")


def _decoded(files: Sequence[Path], wanted: np.ndarray, picture: Callable[[Any], Any]) -> Iterator[Decoded]:
    """Each wanted frame or, if it is damaged, the nearest sound one before it. At the start, the first sound one."""

    def first_sound(numbers: range) -> Decoded | None:
        for number in numbers:
            with suppress(UndecodableError), _image(files[number], downloaded.get(number)) as image:
                return Decoded(number, np.asarray(picture(image)))
        return None

    tried, numbers = -1, np.unique(wanted).tolist()
    downloaded: dict[int, bytes] = {}
    for place, number in enumerate(numbers):
        if on_bucket(files[0]) and number not in downloaded:
            batch = numbers[place : place + CONCURRENT_REQUESTS]
            downloaded = dict(zip(batch, download([files[each] for each in batch])))
        found = first_sound(range(number, tried, -1))
        if not found and tried < 0:
            found = first_sound(range(number + 1, len(files)))
            if not found:
                return
        if found:
            yield found
        tried = max(tried, number, found.number if found else -1)


def _pictures(
    files: Sequence[Path], wanted: np.ndarray, edges: np.ndarray, picture: Callable[[Any], Any]
) -> Iterator[np.ndarray]:
    for shown in on_display(files[0].parent, _decoded(files, wanted, picture), wanted, edges):
        yield shown.frame


def decode(files: Sequence[Path], wanted: np.ndarray, edges: np.ndarray, size: Sequence[int]) -> Iterator[np.ndarray]:
    """As `video.decode`."""
    from PIL import Image, ImageOps

    def picture(image: Any) -> Any:
        if image.mode.startswith(("I", "F")):
            raise InputError("colour frames are 8-bit")
        return ImageOps.exif_transpose(image).convert("RGB").resize((size[1], size[0]), Image.Resampling.BOX)

    return _pictures(files, wanted, edges, picture)


def decode_16(files: Sequence[Path], wanted: np.ndarray, edges: np.ndarray) -> Iterator[np.ndarray]:
    """As `video.decode_16`."""

    def picture(image: Any) -> np.ndarray:
        if not image.mode.startswith("I"):
            raise InputError("depth and infrared frames are 16-bit grey, and this is 8-bit or in colour")
        return np.asarray(image).astype(np.uint16)

    return _pictures(files, wanted, edges, picture)


def frames_in(folder: Path, names: Sequence[str] | None = None) -> list[Path]:
    return list(numbered(folder, names).values())
