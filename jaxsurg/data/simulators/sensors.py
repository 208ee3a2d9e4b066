"""A simulated operating room, filmed by two depth cameras that write Azure Kinect's MKV files.

Rolling in and rolling out differ only in direction. Preparation and monitoring differ only in the colour of a drape.
Angiography and surgery differ only in depth: a screen that looks the same in both is near in one and far in the other.
"""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from jaxsurg.data.simulators.folder import new_dataset
from jaxsurg.data.simulators.room import CENTRE, EYE_HEIGHT, Camera, Thing, person
from jaxsurg.data.video.video_files import write_tracks

PHASES = ("disinfection", "roll_in", "preparation", "monitoring", "angiography", "surgery", "resection", "roll_out")
VIEWS = {"surgical": 0.0, "workflow": 0.45}
FPS = 5
BASELINE = 0.032
COLOUR_FOCAL, DEPTH_FOCAL = 0.6, 0.7
STAFF = {"disinfection": 2, "preparation": 2, "monitoring": 2, "angiography": 1, "surgery": 1, "resection": 4}


def _calibration() -> bytes:
    def camera(location: str, parameters: list[float], aside: float) -> dict:
        pose = {"Rotation": np.eye(3).ravel().tolist(), "Translation": [aside, 0, 0]}
        return {"Location": location, "Intrinsics": {"ModelParameters": parameters + [0] * 10}, "Rt": pose}

    depth = camera("CALIBRATION_CameraLocationD0", [0.5, 0.5, DEPTH_FOCAL, DEPTH_FOCAL], 0)
    colour = camera("CALIBRATION_CameraLocationPV0", [0.5, 0.5, COLOUR_FOCAL, COLOUR_FOCAL * 4 / 3], -BASELINE)
    return json.dumps({"CalibrationInformation": {"Cameras": [depth, colour]}}).encode()


def _screen(distance: float, yaw: float) -> Thing:
    """On one ray of the camera, and of a size and albedo that look alike at any distance."""
    x, z = 0.12 * distance, distance - CENTRE
    x, z = x * np.cos(yaw) + z * np.sin(yaw), z * np.cos(yaw) - x * np.sin(yaw)
    return Thing(
        x,
        z,
        EYE_HEIGHT - 0.02 * distance,
        EYE_HEIGHT + 0.26 * distance,
        0.42 * distance,
        (40, 40, 60),
        distance**2 / 12,
    )


def _scene(phase: str, done: float, time: float, yaw: float, habits: np.ndarray, scrubs: np.ndarray) -> list[Thing]:
    """`done` is the share of the phase that has passed, and `habits` the numbers that make this one unlike others."""
    if phase.startswith("roll"):
        # Trolleys pass close by, one after the other, each with a drip stand and someone at either end.
        travelled = 2 * (done if phase == "roll_in" else 1 - done) + habits[0, 0]
        things = []
        for x in 3.0 * (travelled % 1 + np.arange(-1, 1)):
            things += [Thing(x, -1.2, 0.5, 1.3, 1.1, (230, 90, 90)), Thing(x, -1.2, 1.3, 2.6, 0.25, (20, 20, 20))]
            things += person(x - 1.0, -1.2, scrubs) + person(x + 1.0, -1.2, scrubs)
        return things
    things = [Thing(0, 0, 0, 0.8, 1.6, (90, 90, 100))]
    if phase != "disinfection":
        things.append(Thing(0, -0.05, 0.5, 1.2, 1.7, (220, 130, 40) if phase == "preparation" else (40, 130, 220)))
    if phase in ("angiography", "surgery"):
        things.append(_screen(2.0 if phase == "angiography" else 4.2, yaw))
    for place, (pace, start) in zip((-1.1, 1.1, -0.4, 0.4), habits[: STAFF[phase]]):
        sway = (0.8 if phase == "disinfection" else 0.15) * np.sin((0.4 + pace) * time + 6 * start)
        things += person(place + sway, 0.6 if abs(place) > 1 else -0.7, scrubs)
    return things


def simulate_sensors(
    folder: Path | str,
    cases: int = 8,
    phase_s: float = 8.0,
    height: int = 48,
    views: int = 2,
    seed: int = 0,
    *,
    overwrite: bool = False,
) -> Path:
    """Writes an MKV for each case and view, labels and a manifest. `height` is that of the frames, a multiple of 6."""
    with new_dataset(Path(folder), "id,view,video,depth,ir,labels", overwrite) as (scratch, rows):
        for case in (f"case{n + 1}" for n in range(cases)):
            rng = np.random.default_rng([seed, int(case[4:])])
            edges = np.cumsum([0, *np.round(phase_s * rng.uniform(0.8, 1.25, len(PHASES)) * FPS) / FPS])
            habits = rng.random((len(PHASES), 4, 2))
            light = rng.uniform(0.9, 1.1, 3)
            scrubs = rng.normal((60, 150, 120), 12)
            spans = [f"{start:.1f},{end:.1f},{phase}" for start, end, phase in zip(edges, edges[1:], PHASES)]
            (scratch / f"{case}.csv").write_text("\n".join(["start_s,end_s,label", *spans, ""]))
            for view, yaw in list(VIEWS.items())[:views]:
                camera = Camera((height, height * 4 // 3), COLOUR_FOCAL, yaw + rng.normal(0, 0.03))
                captures = _captures(camera, edges, habits, scrubs, light, rng)
                write_tracks(scratch / (file := f"{case}_{view}.mkv"), captures, FPS, _calibration())
                rows.append(f"{case},{view},{file},{file},{file},{case}.csv")
    return Path(folder)


def _captures(
    colour: Camera,
    edges: np.ndarray,
    habits: np.ndarray,
    scrubs: np.ndarray,
    light: np.ndarray,
    rng: np.random.Generator,
) -> Iterator[dict[str, np.ndarray]]:
    ranging = replace(colour, size=(colour.size[1],) * 2, focal=DEPTH_FOCAL, aside=-BASELINE)
    for time in np.arange(round(edges[-1] * FPS)) / FPS:
        i = edges.searchsorted(time + 1e-6) - 1
        things = _scene(PHASES[i], (time - edges[i]) / (edges[i + 1] - edges[i]), time, colour.yaw, habits[i], scrubs)
        _, depth, infrared = ranging.see(things)
        lost = (rng.random(depth.shape) < 0.02) | (depth > 5.5)
        yield {
            "COLOR": (colour.see(things)[0] * light).clip(0, 255).astype(np.uint8),
            "DEPTH": np.where(lost, 0, 1000 * depth + rng.normal(0, 4, depth.shape)).astype(np.uint16),
            "IR": infrared.astype(np.uint16),
        }
