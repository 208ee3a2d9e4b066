"""A simulated two-arm peg transfer, written as ordinary files.

Four steps move a block from one side of the board to the other. Between them the surgeon may pause in one of three
ways, which last alike: `hold` does nothing, `inspect` turns up the lamp, which only video shows, and `squeeze` works
the jaws, which are too small to see. So either stream alone confuses two of the pauses.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from string import ascii_uppercase

import numpy as np

from jaxsurg.data.simulators.folder import new_dataset
from jaxsurg.data.video.video_files import write_video

PAUSES = ("hold", "inspect", "squeeze")
KINEMATICS_HZ = 30
HOME = np.array([[0.15, 0.2, 1, 1], [0.85, 0.2, 1, 1]])
"""Each arm's x, y, height and jaw opening, on a board one unit wide."""
PEGS = np.array([[[x, y] for x in xs for y in (0.55, 0.7, 0.85)] for xs in ((0.22, 0.34), (0.66, 0.78))])


@dataclass(frozen=True)
class Surgeon:
    pace: float
    tremor: float
    bias: np.ndarray
    """Of the robot's calibration."""
    light: np.ndarray


@dataclass(frozen=True)
class Script:
    """The scene at each time in `edges`, and the step between each pair of them."""

    edges: np.ndarray
    steps: list[str]
    arms: np.ndarray
    block: np.ndarray

    def at(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The arms, the block and the step at each time."""
        i = self.edges.searchsorted(times, side="right") - 1
        eased = (1 - np.cos(np.pi * (times - self.edges[i]) / np.diff(self.edges)[i])) / 2
        arms = self.arms[i] + eased[:, None, None] * (self.arms[i + 1] - self.arms[i])
        return arms, self.block[i] + eased[:, None] * (self.block[i + 1] - self.block[i]), np.array(self.steps)[i]


def _script(rng: np.random.Generator, surgeon: Surgeon, seconds: float) -> Script:
    side, peg = 0, PEGS[0, rng.integers(6)]
    edges, steps, arms, block = [0.0], [], [HOME], [peg]

    def add(step: str, length: float, poses: dict[int, tuple], carried: np.ndarray) -> None:
        edges.append(round(edges[-1] + length * surgeon.pace * rng.uniform(0.8, 1.25), 2))
        steps.append(step)
        arms.append(np.array([poses.get(arm, arms[-1][arm]) for arm in range(2)]))
        block.append(carried)

    while edges[-1] < seconds:
        middle, target = np.array([0.5, 0.4]) + rng.normal(0, 0.02, 2), PEGS[1 - side, rng.integers(6)]
        lifted = peg - (0, 0.15)
        moves = [
            ("reach", {side: (*peg, 0, 1), 1 - side: tuple(HOME[1 - side])}, peg),
            ("lift", {side: (*lifted, 1, 0)}, lifted),
            ("exchange", {side: (*middle, 1, 1), 1 - side: (*middle, 1, 0)}, middle),
            ("place", {side: tuple(HOME[side]), 1 - side: (*target, 0, 1)}, target),
        ]
        for step, poses, carried in moves:
            add(step, 2.0, poses, carried)
            if rng.random() < 0.8:
                add(PAUSES[rng.integers(3)], 2.5, {}, carried)
        side, peg = 1 - side, target
    return Script(np.array(edges), steps, np.array(arms), np.array(block))


def _kinematics(rng: np.random.Generator, surgeon: Surgeon, script: Script, seconds: float) -> np.ndarray:
    times = np.arange(round(seconds * KINEMATICS_HZ)) / KINEMATICS_HZ
    arms, _, steps = script.at(times)
    velocity = np.gradient(arms[..., :3], times, axis=0)
    arms[..., :3] += surgeon.bias
    arms[steps == "squeeze", :, 3] -= 0.4 + 0.1 * np.sin(9 * times[steps == "squeeze", None])
    table = np.concatenate([arms[..., :3], velocity, arms[..., 3:]], 2).reshape(len(times), -1)
    return np.column_stack([times, table + rng.normal(0, surgeon.tremor, table.shape)])


def _frames(surgeon: Surgeon, script: Script, times: np.ndarray, size: tuple[int, int]) -> Iterator[np.ndarray]:
    y, x = (np.linspace(0, 1, side, dtype=np.float32) for side in size)
    y, x = y[:, None], x[None]

    def disc(centre: np.ndarray, radius: float) -> np.ndarray:
        return (x - centre[0]) ** 2 + (y - centre[1]) ** 2 < radius**2

    board = np.broadcast_to((70 + 30 * y[..., None]) * surgeon.light, (*size, 3)).astype(np.float32)
    for peg in PEGS.reshape(-1, 2):
        board[disc(peg, 0.02)] = 30
    lamp = np.exp(-((x - 0.5) ** 2 + (y - 0.5) ** 2) / 0.08)[..., None] * (120, 110, 40)
    dim, lit = board.astype(np.uint8), np.minimum(board + lamp, 255).astype(np.uint8)
    for arms, block, step in zip(*script.at(times)):
        image = (lit if step == "inspect" else dim).copy()
        image[disc(block, 0.06)] = (220, 60, 60)
        for edge, (tip_x, tip_y, height, _), colour in zip((0, 1), arms, ((200, 200, 215), (120, 190, 230))):
            along = (x - edge) / (tip_x - edge)
            image[(along <= 1) & (np.abs(y - 0.1 - along * (tip_y - 0.1)) < 0.02)] = colour
            image[disc(np.array([tip_x, tip_y]), 0.025 + 0.02 * height)] = colour
        yield image


def simulate(
    folder: Path | str,
    surgeons: int = 4,
    trials: int = 3,
    seconds: float = 60.0,
    size: tuple[int, int] = (96, 128),
    fps: int = 15,
    seed: int = 0,
    *,
    overwrite: bool = False,
) -> Path:
    """Writes videos of `size` (height, width), kinematics, labels and a manifest into a folder of their own."""
    names = [f"{arm}_{name}" for arm in ("left", "right") for name in ("x", "y", "z", "vx", "vy", "vz", "gripper")]
    with new_dataset(Path(folder), "id,group,video,kinematics,labels", overwrite) as (scratch, manifest):
        for number in range(surgeons):
            rng, group = np.random.default_rng([seed, number]), ascii_uppercase[number % 26] * (number // 26 + 1)
            pace, tremor = rng.uniform(0.8, 1.25), rng.uniform(0.005, 0.02)
            surgeon = Surgeon(pace, tremor, rng.normal(0, 0.02, (2, 3)), rng.uniform(0.9, 1.1, 3))
            for name in (f"{group}{trial + 1}" for trial in range(trials)):
                script = _script(rng, surgeon, seconds)
                frames = _frames(surgeon, script, np.arange(round(seconds * fps)) / fps, size)
                write_video(scratch / f"{name}.mp4", frames, fps)
                table, header = _kinematics(rng, surgeon, script, seconds), ",".join(["time_s", *names])
                np.savetxt(scratch / f"{name}_kinematics.csv", table, "%.4f", ",", header=header, comments="")
                spans = zip(script.edges, script.edges[1:], script.steps)
                rows = [f"{start:.2f},{min(end, seconds):.2f},{step}" for start, end, step in spans if start < seconds]
                (scratch / f"{name}_labels.csv").write_text("\n".join(["start_s,end_s,label", *rows, ""]))
                manifest.append(f"{name},{group},{name}.mp4,{name}_kinematics.csv,{name}_labels.csv")
    return Path(folder)
