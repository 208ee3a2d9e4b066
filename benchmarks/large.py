"""Large simulated inputs, which are quick to write because their video is one short clip, repeated."""

import itertools
from pathlib import Path

import av
import numpy as np
import pandas as pd

from jaxsurg.data.readers.cholec80 import HZ
from jaxsurg.data.readers.manifest import SIMULATED_MARK
from jaxsurg.data.simulators.pegs import simulate
from jaxsurg.evaluation.boundaries import CHOLEC80_PHASES

CLIP_S = 10


def write_phases(folder: Path, videos: int) -> None:
    """Hour-long truth in Cholec80's format, and predictions with a row per frame that are wrong for 10% of seconds."""
    rng, frames = np.random.default_rng(0), np.arange(3600 * HZ)
    truth = frames * len(CHOLEC80_PHASES) // len(frames)
    guessed = np.where((rng.random(3600) < 0.1).repeat(HZ), rng.integers(0, 7, 3600).repeat(HZ), truth)
    true_text = "Frame\tPhase\n" + "".join(f"{n}\t{CHOLEC80_PHASES[p]}\n" for n, p in enumerate(truth.tolist()))
    guessed_text = "time_s,label\n" + "".join(
        f"{n / HZ},{CHOLEC80_PHASES[p]}\n" for n, p in enumerate(guessed.tolist())
    )
    for side, name, text in (("truth", "-phase.txt", true_text), ("predicted", ".csv", guessed_text)):
        (folder / side).mkdir(parents=True)
        for video in range(1, videos + 1):
            (folder / side / f"video{video:02}{name}").write_text(text)


def _write_clip(source: Path, clip: Path, size: tuple[int, int], fps: int) -> None:
    """With grain, without which a large frame would be far easier to decode than a camera's."""
    rng = np.random.default_rng(0)
    grain = rng.integers(0, 24, (2 * size[0], size[1], 3), np.uint8)
    with av.open(str(source)) as small, av.open(str(clip), "w") as container:
        stream = container.add_stream("libx264", fps, options={"preset": "veryfast"})
        stream.codec_context.height, stream.codec_context.width = size
        stream.codec_context.bit_rate = 2 * size[0] * size[1]
        for frame in small.decode(video=0):
            image = frame.reformat(size[1], size[0], "rgb24").to_ndarray() // 8 * 7
            image += grain[(top := rng.integers(size[0])) : top + size[0]]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        container.mux(stream.encode())


def _repeat(clip: Path, video: Path, times: int) -> None:
    with av.open(str(clip)) as source, av.open(str(video), "w") as container:
        container.metadata["title"] = video.stem  # Two files with the same bytes would be refused as one recording.
        stream, original = container.add_stream_from_template(source.streams.video[0]), source.streams.video[0]
        packets, period = [p for p in source.demux(original) if p.size], original.duration or 0
        for number, each in itertools.product(range(times), packets):
            packet, shift = av.Packet(bytes(each)), number * period
            packet.pts, packet.dts = (each.pts or 0) + shift, (each.dts or 0) + shift
            packet.stream, packet.time_base, packet.is_keyframe = stream, each.time_base, each.is_keyframe
            container.mux(packet)


def write_dataset(folder: Path, recordings: int, minutes: int, classes: int, size: tuple[int, int], fps: int) -> Path:
    """Recordings r0, r1 and so on in ten groups, with the demo's columns at 30 Hz. Their labels are random."""
    seed = simulate(folder / "seed", 1, 1, CLIP_S, size=(48, 64), fps=fps)
    _write_clip(seed / "A1.mp4", folder / "clip.mp4", size, fps)
    columns, rng = pd.read_csv(seed / "A1_kinematics.csv").columns, np.random.default_rng(0)
    rows, starts = ["id,group,video,kinematics,labels"], np.arange(0, 60 * minutes, 5)
    for number in range(recordings):
        name = f"r{number}"
        _repeat(folder / "clip.mp4", folder / f"{name}.mp4", 60 * minutes // CLIP_S)
        robot = pd.DataFrame(rng.standard_normal((1800 * minutes, len(columns))).cumsum(0), columns=columns)
        robot.assign(time_s=robot.index / 30).round(4).to_csv(folder / f"{name}.csv", index=False)
        labels = {"start_s": starts, "end_s": starts + 5, "label": rng.integers(classes, size=len(starts))}
        pd.DataFrame(labels).to_csv(folder / f"{name}_labels.csv", index=False)
        rows.append(f"{name},g{number % 10},{name}.mp4,{name}.csv,{name}_labels.csv")
    (folder / "manifest.csv").write_text("\n".join(rows))
    (folder / SIMULATED_MARK).touch()
    return folder
