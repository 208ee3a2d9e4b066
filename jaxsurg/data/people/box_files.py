"""Person boxes as files hold them: CSV tables, MOT's text files and COCO's JSON."""

from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import numpy as np

from jaxsurg.data.paths import natural
from jaxsurg.data.recording import Boxes
from jaxsurg.data.tables.parsing import NUMBER, TIME_NAMES, Table, column_name, parse, read_text, sniff
from jaxsurg.errors import InputError
from jaxsurg.storage import read_json

CORNERS = (
    ("x1", "y1", "x2", "y2"),
    ("xmin", "ymin", "xmax", "ymax"),
    ("x_min", "y_min", "x_max", "y_max"),
    ("left", "top", "right", "bottom"),
)
SIZES = (("x", "y", "w", "h"), ("x", "y", "width", "height"), ("left", "top", "width", "height"))
NAMES = ("name", "role", "person", "person_role")
FRAME_FIELDS = ("frame_id", "frame_index", "frame")


def _cornered(values: np.ndarray) -> np.ndarray:
    """From left, top, width and height."""
    return np.hstack([values[:, :2], values[:, :2] + values[:, 2:]])


def _places(table: Table) -> list[str]:
    return [f"line {line}" for line in table.frame.index]


def read_table(path: Path) -> Boxes:
    """A CSV file with a header or, without one, MOT's frame, id, left, top, width, height and confidence."""
    text = read_text(path)
    layout = sniff(text, {*TIME_NAMES, "frame", *(name for names in CORNERS + SIZES for name in names)})
    if not layout.rows:
        raise InputError(f"{path} is empty. A recording with nobody in it still has the header time_s,x1,y1,x2,y2.")
    if NUMBER.fullmatch(layout.rows[0][0]) and len(layout.rows[0]) >= 7:
        table = parse(path, text, layout, has_header=False)
        table = Table(path, None, table.frame[table.numbers(6) != 0])  # 0 marks a box that is to be ignored.
        corners = _cornered(np.column_stack([table.numbers(column) for column in range(2, 6)]))
        return Boxes("MOT", corners, _places(table), frames=table.numbers(0) - 1)
    header = [column_name(cell) for cell in layout.rows[0]]
    columns = next((names for names in CORNERS + SIZES if set(names) <= set(header)), None)
    when, named = (next((n for n in names if n in header), None) for names in ((*TIME_NAMES, "frame"), NAMES))
    if not columns or not when:
        raise InputError(f"{path} needs a header with time_s or frame, and x1,y1,x2,y2 or x,y,width,height in pixels.")
    table = parse(path, text, layout, True, [header.index(named)] if named else [])
    places = list(map(header.index, columns))
    table = Table(path, header, table.frame.dropna(how="all", subset=places))  # A time alone says that nobody is there.
    values, at = np.column_stack([table.numbers(column) for column in places]), table.numbers(header.index(when))
    names = table.text(header.index(named)).tolist() if named else None
    corners = values if columns in CORNERS else _cornered(values)
    return Boxes("CSV", corners, _places(table), names, *((None, at) if when == "frame" else (at, None)))


def _frame_numbers(
    path: Path, images: Sequence[dict], files: Sequence[Path] | None, count: int, hz: float | None
) -> dict:
    """The frame that each image is, by its id. Images of other recordings are left out."""
    if files:
        tails = {file.parts[-n:]: i for i, file in enumerate(files) for n in range(1, len(file.parts))}
        names = {image["id"]: PurePosixPath(image["file_name"].replace("\\", "/")).parts for image in images}
        if matched := {key: tails[name] for key, name in names.items() if name in tails}:
            return matched
    for field in FRAME_FIELDS:
        if all(field in image for image in images):
            first = min((image[field] for image in images), default=0) == 1
            if len(numbers := {image["id"]: image[field] - first for image in images}) > len(set(numbers.values())):
                raise InputError(f"{path} has two images with one {field}. Give each recording a file of its own.")
            return numbers
    if len(images) != count and not hz:
        raise InputError(
            f"{path} has {len(images)} images, and the video has {count} frames, so it is unclear which is which. "
            "Give each image a frame_id, or their rate as hz."
        )
    return {image["id"]: i for i, image in enumerate(sorted(images, key=lambda image: natural(image["file_name"])))}


def read_coco(path: Path, files: Sequence[Path] | None, count: int, hz: float | None) -> Boxes:
    """For a video of `count` frames, which are `files` if it is a folder. `hz` is the images' rate, if it has none."""
    content = read_json(path)
    try:
        frames = _frame_numbers(path, content["images"], files, count, hz)
        kinds = {str(each["id"]): each["name"] for each in content.get("categories", ())}
        # In a file of everyday objects, only the people count. Any other file's categories are roles.
        people = {key for key, name in kinds.items() if name.casefold() == "person"}
        kept = [a for a in content["annotations"] if a["image_id"] in frames and not a.get("iscrowd")]
        kept = [a for a in kept if not people or str(a["category_id"]) in people]
        names = [
            next((a[n] for n in NAMES if n in a), "" if people else kinds.get(str(a.get("category_id")), ""))
            for a in kept
        ]
        corners = _cornered(np.array([a["bbox"] for a in kept], float).reshape(len(kept), 4))
        at = np.array([frames[a["image_id"]] for a in kept], float)
        places = [f"annotation {a.get('id', '')}" for a in kept]
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(
            f"{path} is not a COCO file of images and annotations ({type(error).__name__}: {error})."
        ) from error
    timed = hz and not files and len(frames) != count and not any(f in content["images"][0] for f in FRAME_FIELDS)
    return Boxes(
        "COCO",
        corners,
        places,
        list(map(str, names)) if any(names) else None,
        *((at / hz, None) if hz and timed else (None, at)),
    )
