"""Azure Kinect's calibration, and the warp of depth and infrared into the colour camera."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from jaxsurg.errors import InputError

DEPTH_CROPS = {(576, 640): (192 / 1024, 180 / 1024, 640 / 1024, 576 / 1024), (1, 1): (0, 0, 1, 1)}
COLOUR_CROPS = {(9, 16): (0, 1 / 8, 1, 3 / 4), (3, 4): (0, 0, 1, 1)}
"""For the shape of each mode's frames, the left, top, width and height that they take of the sensor, as shares."""
LEGACY_COLOUR_CROPS = {(9, 16): (0, 0, 1, 1), (3, 4): (0, -1 / 6, 1, 4 / 3)}
"""The same for early cameras, whose colour calibration describes the 16:9 middle of the sensor."""
NOTHING = 2**32 - 1


@dataclass(frozen=True)
class Lens:
    """Brown and Conrady's rational model. Places are shares of the frame, so that they hold at any resolution."""

    centre: tuple[float, float]
    focal: tuple[float, float]
    distortion: tuple[float, ...]
    """k1 to k6, the centre of distortion, p2 and p1."""

    @classmethod
    def of(cls, parameters: Sequence[float], crop: Sequence[float]) -> "Lens":
        (cx, cy, fx, fy, *distortion), (left, top, width, height) = map(float, parameters), crop
        if len(distortion) != 10 or not np.isfinite(parameters).all() or min(fx, fy) <= 0:
            raise ValueError("a camera needs 14 finite ModelParameters")
        return cls(((cx - left) / width, (cy - top) / height), (fx / width, fy / height), tuple(distortion))

    def _distorted(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        k1, k2, k3, k4, k5, k6, x0, y0, p2, p1 = self.distortion
        x, y = x - x0, y - y0
        r = x * x + y * y
        gain = (1 + r * (k1 + r * (k2 + r * k3))) / (1 + r * (k4 + r * (k5 + r * k6))) + 2 * (p2 * x + p1 * y)
        return x * gain + p2 * r + x0, y * gain + p1 * r + y0

    def project(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, ...]:
        """Where the rays (x, y, 1) meet the frame."""
        return tuple(f * d + c for f, d, c in zip(self.focal, self._distorted(x, y), self.centre))

    def rays(self, across: np.ndarray, down: np.ndarray) -> np.ndarray:
        """The inverse of `project`, as (x or y, place), with NaN where the model has none."""
        target = np.array([(p - c) / f for p, c, f in zip((across, down), self.centre, self.focal)])
        rays = target.copy()
        with np.errstate(all="ignore"):
            for _ in range(20):  # Newton's method.
                here = np.array(self._distorted(*rays))
                (a, c), (b, d) = (
                    (np.array(self._distorted(*(rays + step[:, None]))) - here) / 1e-6 for step in 1e-6 * np.eye(2)
                )
                u, v = target - here
                rays += np.array([d * u - b * v, a * v - c * u]) / (a * d - b * c)
            return np.where(np.hypot(*(target - self._distorted(*rays))) < 1e-5, rays, np.nan)


def _colour_crops(camera: dict) -> dict:
    width, height = camera.get("SensorWidth"), camera.get("SensorHeight")
    if width is None or width * 3 // 4 == height:
        return COLOUR_CROPS
    if width * 9 // 16 == height:
        return LEGACY_COLOUR_CROPS
    raise ValueError(f"the colour sensor is {width}x{height}, which is neither 4:3 nor 16:9")


@dataclass(frozen=True)
class Rig:
    depth: Lens
    colour: Lens
    pose: tuple[float, ...]
    """The rotation from the depth camera to the colour camera by rows, and then the translation in metres."""

    @classmethod
    def parse(cls, text: bytes, where: Path, depth_size: Sequence[int], colour_size: Sequence[int]) -> "Rig":
        def crop(crops: dict, size: Sequence[int], kind: str) -> Sequence[float]:
            for (height, width), found in crops.items():
                if abs(size[1] * height / width / size[0] - 1) < 0.01:
                    return found
            raise InputError(f"{where}: {kind} frames of {size[1]}x{size[0]} have the shape of no Azure Kinect mode.")

        try:
            listed = json.loads(text.rstrip(b"\0"))["CalibrationInformation"]["Cameras"]
            cameras = {camera["Location"].removeprefix("CALIBRATION_CameraLocation"): camera for camera in listed}
            depth, colour = (cameras[name]["Intrinsics"]["ModelParameters"] for name in ("D0", "PV0"))
            pose = tuple(map(float, cameras["PV0"]["Rt"]["Rotation"] + cameras["PV0"]["Rt"]["Translation"]))
            if len(pose) != 12 or not np.isfinite(pose).all():
                raise ValueError("Rt needs 12 finite numbers")
            return cls(
                Lens.of(depth, crop(DEPTH_CROPS, depth_size, "depth")),
                Lens.of(colour, crop(_colour_crops(cameras["PV0"]), colour_size, "colour")),
                pose,
            )
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{where} holds no Azure Kinect calibration ({type(error).__name__}: {error}).") from error


class Warp:
    """Depth frames of `source` size, as the colour camera would see them at `size`. Both are (height, width)."""

    def __init__(self, rig: Rig, source: Sequence[int], size: Sequence[int]) -> None:
        self._rig, self._size = rig, size
        # How many output pixels a depth pixel covers. Where that is few, only some depth pixels are needed.
        spans = [size[i] * rig.colour.focal[1 - i] / (source[i] * rig.depth.focal[1 - i]) for i in (0, 1)]
        strides = [max(int(0.6 / span), 1) for span in spans]
        self._taken = np.s_[:: strides[0], :: strides[1]]
        down, across = np.meshgrid(*((np.arange(0, n, s) + 0.5) / n for n, s in zip(source, strides)), indexing="ij")
        rays = np.vstack([rig.depth.rays(across.ravel(), down.ravel()), np.ones(down.size)])
        self._rays = (np.reshape(rig.pose[:9], (3, 3)) @ rays).astype(np.float32)
        # Each covers the patch up to its neighbours, or what lies behind would show through a near surface.
        seen = self._rays[:2] / self._rays[2]
        self._usable = np.hypot(*seen) < 1.25 * np.nanmax(
            np.hypot(*rig.colour.rays(np.array([0.0, 1]), np.array([0.0, 1]))), initial=1
        )
        places = np.where(self._usable, rig.colour.project(*seen), np.nan)[::-1].reshape(2, *down.shape)
        gaps = [np.abs(np.gradient(places[i], axis=i)).ravel() * size[i] for i in (0, 1)]
        self._reach = 0.6 * np.nan_to_num(gaps).clip(0, 3 * max(*spans, 0.6)).astype(np.float32)

    def __call__(self, depth: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        """Millimetres along the colour camera's axis, or the `values` of the nearest surface. 0 where none is seen."""
        (height, width), distances = self._size, depth[self._taken].ravel()
        valid = np.flatnonzero(self._usable & (distances > 0))
        x, y, z = (ray[valid] * distances[valid] + 1000 * t for ray, t in zip(self._rays, self._rig.pose[9:]))
        z = z.clip(1, 65534)
        across, down = self._rig.colour.project(x / z, y / z)
        # With the distance in the high bits, the least key at a pixel is that of the nearest surface.
        keys = np.round(z).astype(np.uint32) << 16 | (0 if values is None else values[self._taken].ravel()[valid])
        bounds = []
        for place, reach, side in zip((down, across), self._reach, self._size):
            centre, reach = place * side - 0.5, reach[valid]
            bounds += [
                np.ceil(centre - reach).clip(0, side).astype(np.int32),
                np.floor(centre + reach).clip(-1, side - 1).astype(np.int32),
            ]
        top, bottom, left, right = bounds
        nearest = np.full(height * width, NOTHING, np.uint32)
        corner = top * width + left
        rows = bottom - top
        columns = right - left
        for i, j in np.ndindex(rows.max(initial=-1) + 1, columns.max(initial=-1) + 1):
            covering = np.flatnonzero((rows >= i) & (columns >= j))
            np.minimum.at(nearest, corner[covering] + (i * width + j), keys[covering])
        nearest[nearest == NOTHING] = 0
        return (nearest >> 16 if values is None else nearest).astype(np.uint16).reshape(height, width)
