"""The people in a 4D-OR take, from its 2-D keypoints.

Those are projections of the 3-D poses in `annotations/`, and have lost the poses' names. So the patient is found by
projecting the pose named Patient in the same way, and looking for the keypoints that coincide with it.
"""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxsurg.data.recording import Boxes
from jaxsurg.errors import InputError
from jaxsurg.storage import read_json

FRAME_TABLE = "timestamp_to_pcd_and_frames_list.json"
PATIENT = "Patient"
PAIRED_JOINTS = ("shoulder", "hip", "elbow", "wrist", "knee", "foot")
JOINTS = ("head", "neck", *(side + joint for joint in PAIRED_JOINTS for side in ("left", "right")))
MARGIN = 0.1
"""Around a person's keypoints, as a share of their extent, since joints lie inside the body."""
MATCH_PIXELS = 20
"""The largest mean distance between the patient's projected joints and keypoints that are taken to be the same."""


def _transform(pose: dict[str, Any]) -> np.ndarray:
    """The 4x4 matrix of a rotation and a translation."""
    from scipy.spatial.transform import Rotation

    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_quat([pose["rotation"][axis] for axis in "xyzw"]).as_matrix()
    matrix[:3, 3] = [pose["translation"][row] for row in ("m00", "m10", "m20")]
    return matrix


class Camera(NamedTuple):
    """A pinhole colour camera."""

    from_room: np.ndarray
    focal: np.ndarray
    centre: np.ndarray

    @classmethod
    def read(cls, path: Path) -> "Camera":
        try:
            calibration = read_json(path)["value0"]
            lens = calibration["color_parameters"]
            to_room = _transform(calibration["camera_pose"]) @ _transform(calibration["color2depth_transform"])
            # The file calls the focal lengths fov.
            focal, centre = np.array([lens["fov_x"], lens["fov_y"]]), np.array([lens["c_x"], lens["c_y"]])
            return cls(np.linalg.inv(to_room), focal, centre)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path} is not a 4D-OR calibration ({type(error).__name__}: {error}).") from error

    def project(self, points: np.ndarray) -> np.ndarray:
        """The pixels of (point, 3) positions in the room."""
        x, y, z, _ = self.from_room @ np.column_stack([points, np.ones(len(points))]).T
        # The camera looks along its negative z axis, with y pointing up.
        return np.column_stack([x / -z, y / z]) * self.focal + self.centre


def _patient_pose(path: Path) -> np.ndarray | None:
    """The patient's joints in the room's coordinates, if this frame's annotation has a patient."""
    try:
        labels = [label for label in read_json(path)["labels"] if label["humanName"] == PATIENT]
        places = {label["jointName"]: label["point3d"]["location"] for label in labels}
        if not places:
            return None
        x, y, z = 25 * np.array([[places[joint][axis] for joint in JOINTS] for axis in "xyz"], float)
    except FileNotFoundError:  # A frame with nobody in it has no file.
        return None
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} does not hold 4D-OR's 3-D poses ({type(error).__name__}: {error}).") from error
    # The annotation tool had axes, units and an origin of its own.
    return np.column_stack([x, z + 1000, -y]) / 500


def _patient_pixels(take: Path, camera: str) -> dict[int, np.ndarray]:
    """Where the camera sees the patient's joints, in each frame that has a patient."""
    if not (take / "annotations").is_dir():
        return {}
    colour_camera = Camera.read(take / f"camera0{camera}.json")
    poses = [_patient_pose(take / f"annotations/{ids['pcd']}.json") for _, ids in read_json(take / FRAME_TABLE)]
    return {frame: colour_camera.project(pose) for frame, pose in enumerate(poses) if pose is not None}


def _is_patient(joints: np.ndarray, patient: np.ndarray | None) -> bool:
    return patient is not None and np.linalg.norm(joints[:, :2] - patient, axis=1).mean() < MATCH_PIXELS


def read_keypoints(path: Path, camera: str, must_find_patient: bool) -> Boxes:
    """Keys are a frame and a camera, and each person has triples of x, y and whether the joint is seen."""
    corners, frames, names, places = [], [], [], []
    try:
        patient = _patient_pixels(path.parent, camera)
        for key, people in read_json(path).items():
            frame, _, key_camera = key.partition("_")
            if key_camera != camera:
                continue
            for person in people:
                joints = np.reshape(person["keypoints"], (-1, 3)).astype(float)
                seen = joints[joints[:, 2] > 0, :2]
                if len(seen) > 1:
                    margin = MARGIN * np.ptp(seen, axis=0)
                    corners.append([*(seen.min(0) - margin), *(seen.max(0) + margin)])
                    frames.append(int(frame))
                    names.append(PATIENT if _is_patient(joints, patient.get(int(frame))) else "")
                    places.append(key)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not 4D-OR's table of keypoints ({type(error).__name__}: {error}).") from error
    if must_find_patient and PATIENT not in names:
        raise InputError(
            f"{path} names nobody, and nobody in it matches the patient's poses in {path.parent / 'annotations'}, so "
            "the patient would count as staff. Add that folder, or give --data.patient_region."
        )
    return Boxes("4D-OR's keypoints", np.reshape(corners, (-1, 4)), places, names, frames=np.array(frames, float))
