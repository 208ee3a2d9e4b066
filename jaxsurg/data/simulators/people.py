"""Simulated knee replacements, in which the number, place and motion of the people tell the process.

Everyone starts a process anywhere and takes some 20 s to find their place, so the answer grows clearer with time. What
people wear and how the room is furnished say nothing. The two preparations differ only in where the team stands.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from jaxsurg.data.simulators.folder import new_dataset
from jaxsurg.data.simulators.room import Camera, Thing, person
from jaxsurg.data.video.video_files import write_video

PHASES_S = {"": 138, "patient_prep": 175, "knee_prep": 116, "knee_insert": 102, "surgery_conclusion": 88, " ": 54}
"""The mean lengths in 4D-OR. The blank ones are the unlabelled time before and after the four processes."""
PLACES = {
    "patient_prep": [(-1.5, 0.5), (-1.0, -0.4), (-0.5, 0.6)],
    "knee_prep": [(0.5, 0.6), (1.0, -0.4), (1.5, 0.5)],
    "knee_insert": [(-0.6, 0.6), (0.0, -0.5), (0.6, 0.6), (1.3, 0.0)],
    "surgery_conclusion": [(-0.9, 0.6), (0.0, -0.5), (0.9, 0.6)],
}
PATIENT = Thing(0, 0, 0.8, 1.05, 1.6, (40, 130, 220))


def _walks(rng: np.random.Generator, phase: str, seconds: int) -> Iterator[np.ndarray]:
    """Where each person who is present stands, at each second."""
    targets = np.array(PLACES.get(phase, [(0, 0.8)])) + rng.normal(0, 0.15, (1, 2))
    starts, pace = rng.uniform((-1.8, -0.6), (1.8, 1.2), targets.shape), rng.uniform(14, 26, (len(targets), 1))
    enters, beats = rng.integers(6, 18), rng.uniform(0, 6, len(targets))
    for time in range(seconds):
        places = starts + (targets - starts) * np.minimum(time / pace, 1) + rng.normal(0, 0.04, targets.shape)
        places[:, 0] += 0.8 * np.sin(0.9 * time + beats) * min(time / 12, 1) * (phase == "surgery_conclusion")
        yield places[: 3 if time < enters else None]


def simulate_people(
    folder: Path | str,
    takes: int = 10,
    height: int = 96,
    shorter: float = 1.0,
    seed: int = 0,
    *,
    overwrite: bool = False,
) -> Path:
    """Writes a video at 1 Hz, boxes and labels for each take, and a manifest. `shorter` divides the phases' lengths."""
    with new_dataset(Path(folder), "id,group,video,boxes,labels", overwrite) as (scratch, rows):
        for take in (f"take{n + 1}" for n in range(takes)):
            rng = np.random.default_rng([seed, int(take[4:])])
            camera, scrubs = Camera((height, height * 4 // 3), 0.6), rng.uniform(40, 200, (4, 3))
            room = [
                PATIENT,
                *(Thing(x, 2.0, 0, rng.uniform(1, 4), 1.0, rng.uniform(0, 255, 3)) for x in rng.uniform(-4.5, 4.5, 12)),
            ]
            frames: list[np.ndarray] = []
            boxes, labels = ["time_s,x1,y1,x2,y2,name"], ["start_s,end_s,label"]
            for phase, mean in PHASES_S.items():
                seconds = max(round(mean * rng.uniform(0.75, 1.25) / shorter), 1)
                labels += [f"{len(frames)},{len(frames) + seconds},{phase}"] * (phase in PLACES)
                for places in _walks(rng, phase, seconds):
                    staff = [person(x, z, colour) for (x, z), colour in zip(places, scrubs)]
                    named = [(body._replace(top=head.top), "staff") for body, head in staff] + [(PATIENT, "patient")]
                    for thing, name in named:
                        boxes.append(
                            ",".join([str(len(frames)), *(f"{x:.1f}" for x in camera.rectangle(thing)[0]), name])
                        )
                    frames.append(camera.see([*room, *(part for each in staff for part in each)])[0].astype(np.uint8))
            write_video(scratch / f"{take}.mp4", frames, 1)
            for kind, lines in (("boxes", boxes), ("labels", labels)):
                (scratch / f"{take}_{kind}.csv").write_text("\n".join([*lines, ""]))
            rows.append(f"{take},{take},{take}.mp4,{take}_boxes.csv,{take}_labels.csv")
    return Path(folder)
