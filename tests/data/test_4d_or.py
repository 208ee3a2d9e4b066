"""4D-OR's layout, written as its repository's loaders read it."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

from jaxsurg.data.checks import check_dataset
from jaxsurg.data.config import DataConfig
from jaxsurg.data.readers import open_dataset
from jaxsurg.data.readers.or_4d_people import JOINTS

IMAGE_IDS = ["000030", "000010", "000010", "000090"]
STREAMS = ("video", "boxes")


def pose(translation, rotation=(0, 0, 0, 1)):
    return {"translation": dict(zip(("m00", "m10", "m20"), translation)), "rotation": dict(zip("xyzw", rotation))}


def write_patient(take):
    """The colour camera is at (6, 0, 0) and looks along -x. Half of the patient's joints are at each of two points.

    In the room those are (2, 0, 0) and (2, -1, -2). They are 4 from the camera, so it sees them at (500, 250) and at
    (500 + 400 * 2 / 4, 250 + 400 * 1 / 4). Returns those as keypoints.
    """
    quarter_turn = (0, 0.5**0.5, 0, 0.5**0.5)
    calibration = {
        "color_parameters": {"fov_x": 400, "fov_y": 400, "c_x": 500, "c_y": 250},
        "camera_pose": pose((5, 0, 0), quarter_turn),
        "color2depth_transform": pose((0, 0, 1)),
    }
    (take / "camera02.json").write_text(json.dumps({"value0": calibration}))
    places = [{"x": 40, "y": 0, "z": -40}, {"x": 40, "y": 40, "z": -60}] * 7
    labels = [{"humanName": "Patient", "jointName": j, "point3d": {"location": p}} for j, p in zip(JOINTS, places)]
    (take / "annotations").mkdir()
    (take / "annotations/000002.json").write_text(json.dumps({"labels": labels}))
    return [500, 250, 2, 700, 350, 2] * 7


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "phases_to_frames").mkdir()
    for number in (1, 2):
        phases = {"sterile": [0, 0], "knee_prep": [1, 3]}
        (tmp_path / f"phases_to_frames/phase_to_frames_{number}.json").write_text(json.dumps(phases))
        take = tmp_path / f"export_holistic_take{number}_processed"
        (take / "colorimage").mkdir(parents=True)
        for name in IMAGE_IDS:
            Image.new("L", (1000, 500), int(name) + number).save(take / f"colorimage/camera02_colorimage-{name}.jpg")
        listed = [[n, {"color_1": "0", "color_2": name, "pcd": f"{n:06}"}] for n, name in enumerate(IMAGE_IDS)]
        (take / "timestamp_to_pcd_and_frames_list.json").write_text(json.dumps(listed))
        nurse, patient = {"keypoints": [200, 100, 2, 400, 300, 1] * 6 + [0] * 6}, {"keypoints": write_patient(take)}
        keypoints = {"000002_2": [patient, nurse], "000003_2": [], "000001_1": [nurse]}
        (take / "2D_keypoint_annotations.json").write_text(json.dumps(keypoints))
    return tmp_path


def test_frames_are_looked_up_in_the_table_and_the_patient_is_left_out(folder, cache):
    data = check_dataset(open_dataset(folder), DataConfig(STREAMS, 1.0), cache)
    take = data.recordings["take1"]
    assert (data.problems, take.labels.labels.tolist(), take.labels.end) == ([], ["knee_prep"], 4)
    assert [frame.mean() for frame in take.video.frames((4, 4))] == [31, 11, 11, 91]
    nobody, nurse = [[0] * 4], [[0.18, 0.16, 0.42, 0.64]]
    np.testing.assert_allclose(take.boxes, [nobody, nobody, nurse, nobody], atol=1e-6)


def test_a_take_whose_patient_cannot_be_told_needs_a_region(folder, cache):
    shutil.rmtree(folder / "export_holistic_take1_processed/annotations")
    problem = check_dataset(open_dataset(folder), DataConfig(STREAMS, 1.0), cache).problems[0]
    assert "the patient would count as staff" in str(problem)
    config = DataConfig(STREAMS, 1.0, patient_region=(0.5, 0.5, 0.7, 0.7))
    assert check_dataset(open_dataset(folder, config), config, cache).recordings["take1"].boxes.shape == (4, 1, 4)


def test_a_take_without_keypoints_asks_for_boxes(folder, cache):
    (folder / "export_holistic_take2_processed/2D_keypoint_annotations.json").unlink()
    problem = check_dataset(open_dataset(folder), DataConfig(STREAMS, 1.0), cache).problems[0]
    assert "take2_processed/boxes_camera2.csv" in str(problem)
