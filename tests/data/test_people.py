"""Person boxes from each kind of file, and 4D-OR."""

import json

import numpy as np
import pytest
from PIL import Image

import jaxsurg
from jaxsurg import InputError
from jaxsurg.cli import main
from jaxsurg.data.config import DataConfig
from jaxsurg.data.people import detect
from jaxsurg.data.people.stream import read_people
from jaxsurg.data.recording import Source
from jaxsurg.data.video import video_files
from jaxsurg.data.video.frames import Video

STAFF = {0: [(10, 5, 30, 45), (60, 0, 120, 40)], 1: [(20, 10, 40, 50)], 3: [(50, 10, 70, 30)]}
"""By second. One reaches out of the 100x50 frame, and seconds 2 and 4 have nobody."""
ROWS = [(second, box) for second, boxes in STAFF.items() for box in boxes]
PATIENT = 30, 25, 80, 45


def sized(box):
    return [*box[:2], box[2] - box[0], box[3] - box[1]]


def table(header, rows, separator=","):
    return "\n".join(separator.join(map(str, row)) for row in [header.split(), *rows] if row)


def coco(images, rows=ROWS):
    annotations = [{"id": n, "image_id": 7 + s, "category_id": 1, "bbox": sized(b)} for n, (s, b) in enumerate(rows)]
    chair = {"id": 99, "image_id": 7, "category_id": 62, "bbox": [0, 0, 9, 9]}
    categories = [{"id": 1, "name": "person"}, {"id": 62, "name": "chair"}]
    return json.dumps({"images": images[::-1], "annotations": [*annotations, chair], "categories": categories})


FILES = {
    "corners.csv": table("time_s x1 y1 x2 y2", [(s, *b) for s, b in ROWS[::-1]] + [(2, "", "", "", "")]),
    "sizes.csv": table("Frame X Y Width Height", [(2 * s, *sized(b)) for s, b in ROWS], ";"),
    "named.csv": table("time_s role x1 y1 x2 y2", [(s, "nurse", *b) for s, b in ROWS] + [(2, " Patient", *PATIENT)]),
    "gt.txt": table("", [(2 * s + 1, 1, *sized(b), 1, 1, 1) for s, b in ROWS] + [(5, 9, 1, 1, 9, 9, 0, 1, 1)]),
    "numbered.json": coco([{"id": 7 + s, "file_name": "a", "frame_id": 2 * s + 1} for s in range(5)]),
    "timed.json": coco([{"id": 7 + s, "file_name": f"{s + 8}.jpg"} for s in range(5)]),
}


@pytest.fixture
def people(tmp_path, cache):
    video_files.write_video(tmp_path / "room.mp4", np.zeros((10, 50, 100, 3), np.uint8), 2)

    def people(name, text, hz=None, **options):
        (tmp_path / name).write_text(text)
        room = Video.open(Source(tmp_path / "room.mp4"), 1, cache)
        return read_people(Source(tmp_path / name, hz), room, DataConfig(**options), cache)

    return people


def expected():
    boxes = np.zeros((5, 2, 4))
    for second, each in STAFF.items():
        boxes[second, : len(each)] = np.minimum(np.array(each) / [100, 50, 100, 50], 1)
    return boxes


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_people(people, name):
    boxes, source = people(name, FILES[name], hz=1 if name == "timed.json" else None)
    np.testing.assert_allclose(boxes, expected(), atol=1e-6)
    assert ("by name" in source) == (name == "named.csv")


def test_an_unnamed_patient_is_found_by_region_and_staff_in_it_stay(people):
    text = table("time_s x1 y1 x2 y2", [(s, *b) for s, b in ROWS + [(s, PATIENT) for s in range(5)]])
    boxes, source = people("a.csv", text, patient_region=(0.25, 0.3, 0.85, 0.95))
    np.testing.assert_allclose(boxes, expected(), atol=1e-6)
    assert source == "CSV, with the patient left out by region"


def test_a_recording_with_nobody_is_ordinary(people):
    assert not people("a.csv", "time_s,x1,y1,x2,y2\n")[0].any()


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([(0, 1, 1, 9, 9), (1, 30, 5, 10, 45)], "line 3: the box's corners are swapped"),
        ([(0, 0.1, 0.1, 0.3, 0.9)], "look normalised"),
        ([(1, 1, 1, 9 + n, 9) for n in range(9)], "9 people at 1.0 s, and data.most_people is 8"),
        ([(s, 800, 500, 900, 900) for s in range(4)], "outside the 100x50 frames"),
        ([(1000, 1, 1, 9, 9)], "line 2: the box is in none of the 10 frames"),
        ([(0, 1, 1, "wide", 9)], "line 2: column x2"),
    ],
)
def test_bad_boxes_are_named(people, rows, cause):
    with pytest.raises(InputError, match=f"a.csv.*{cause}"):
        people("a.csv", table("time_s x1 y1 x2 y2", rows))


def test_coco_images_that_could_be_any_frames_are_refused(people):
    with pytest.raises(InputError, match="5 images, and the video has 10 frames"):
        people("a.json", FILES["timed.json"])


def test_detect_writes_the_surest_people_in_pixels(people, tmp_path, monkeypatch, capsys):
    def detector(frames):
        for _ in frames:
            boxes = np.reshape(STAFF.get(next(seconds), ()), (-1, 4)) / [100, 50, 100, 50]
            crowd = [[0, 0, 1, 1, 0.75]] * (len(boxes) == 2)
            yield np.vstack([[0, 0, 1, 1, 0.5], *crowd, np.column_stack([boxes, np.full(len(boxes), 0.9)])])

    seconds = iter(range(5))
    monkeypatch.setattr(detect, "load_detector", lambda _: (detector, 2))
    assert main(["detect", str(tmp_path / "room.mp4"), "--out", str(tmp_path / "found.csv"), "--most-people", "2"]) == 0
    assert "1 frames had more than 2 people" in capsys.readouterr().err
    np.testing.assert_allclose(people("a.csv", (tmp_path / "found.csv").read_text())[0], expected(), atol=1e-6)


def test_the_real_phases_give_table_1(shared):
    found = jaxsurg.check(shared / "4d_or", DataConfig(protocol="all-pairs"))
    means = {name: divmod(round(entry["seconds"] / 10), 60) for name, entry in found["classes"].items()}
    assert means == {
        "knee_prep": (1, 56),
        "knee_insert": (1, 42),
        "patient_prep": (2, 55),
        "surgery_conclusion": (1, 28),
    }
    assert len(found["folds"]) == 45


def test_the_real_mvor_boxes_load(shared, tmp_path, cache):
    """The images are not public here, so blank ones stand in under their names."""
    file = shared / "mvor/annotations/camma_mvor_2018.json"
    Image.new("1", (640, 480)).save(tmp_path / "blank.png")
    for image in json.loads(file.read_text())["images"]:
        (path := tmp_path / image["file_name"]).parent.mkdir(parents=True, exist_ok=True)
        path.hardlink_to(tmp_path / "blank.png")
    videos = [Video.open(Source(folder, 1), 1, cache) for folder in tmp_path.glob("day*/cam*/color")]
    boxes = [read_people(Source(file), each, DataConfig(), cache)[0] for each in videos]
    assert sum((each[..., 2] > 0).sum() for each in boxes) == 4699 - 774  # All but the patients.


def test_a_patient_name_that_no_box_has_is_a_problem(takes):
    (problem,) = jaxsurg.check(takes, DataConfig(("video", "boxes"), 1.0, patient="pateint"))["problems"]
    assert problem["message"] == "data.patient is 'pateint', and no box has that name."
