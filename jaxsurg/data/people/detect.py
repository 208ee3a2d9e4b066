"""Person boxes from a pretrained COCO detector, for a user who has only video. It needs the `detect` extra."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from jaxsurg.data.cache import Cache
from jaxsurg.data.input_files import stream_files
from jaxsurg.data.paths import joining_notes
from jaxsurg.data.recording import Source
from jaxsurg.data.video.frames import Video
from jaxsurg.errors import InputError
from jaxsurg.outputs import OutputFile, require_csv_name, require_not_inputs
from jaxsurg.progress import Log
from jaxsurg.storage import as_path, write_text

Detector = Callable[[Sequence[np.ndarray]], Iterator[np.ndarray]]
"""RGB frames to each one's people, as rows of left, top, right and bottom in shares of the frame, and a score."""
MODEL = "facebook/detr-resnet-50"
LONGEST_SIDE = 1333
"""Detectors shrink larger frames anyway."""


def load_detector(model: str) -> tuple[Detector, int]:
    """A Hugging Face model or a folder with one, and how many frames to give it at once."""
    try:
        import torch
        from transformers import AutoImageProcessor, AutoModelForObjectDetection
    except ImportError as error:
        raise InputError("detect needs the detect extra: uv sync --extra detect.") from error
    device = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        processor = AutoImageProcessor.from_pretrained(model)
        network = AutoModelForObjectDetection.from_pretrained(model, use_safetensors=True).to(device).eval()
    except Exception as error:  # Which errors the hub raises depends on its version and HTTP client.
        raise InputError(f"The detector {model} could not be loaded: {str(error)[:300]}") from error
    if not (people := [int(n) for n, name in network.config.id2label.items() if name.casefold() == "person"]):
        raise InputError(f"The detector {model} has no class called person.")

    def detector(frames: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
        with torch.inference_mode():
            outputs = network(**processor(images=list(frames), return_tensors="pt").to(device))
        for found in processor.post_process_object_detection(outputs, threshold=0.0):
            rows = torch.column_stack([found["boxes"], found["scores"]])
            yield rows[found["labels"] == people[0]].cpu().numpy()

    return detector, 16 if device == "cuda" else 1


def detect(
    video: Path | str,
    out: Path | str,
    *,
    hz: float = 1.0,
    most_people: int = 8,
    threshold: float = 0.7,
    model: str = MODEL,
    source_hz: float | None = None,
    cache: Path | str | None = None,
    quiet: bool = False,
    overwrite: bool = False,
) -> int:
    """Writes time_s,x1,y1,x2,y2,score for the surest `most_people` in `hz` frames a second, and returns how many boxes.

    `source_hz` is the rate of a folder of frames. `overwrite` replaces `out` even if it is no unedited detection.
    """
    video, out, log = as_path(video), as_path(out), Log(quiet)
    if not (0 < hz <= 120 and most_people > 0 and 0 <= threshold < 1 and 0 < (source_hz or 1) < np.inf):
        raise InputError(
            "--hz is above 0 and at most 120, --most-people is at least 1, and --threshold is from 0 to 1."
        )
    output = OutputFile(out, "detection", stream_files([video]), overwrite)
    require_not_inputs([out], output.inputs)
    require_csv_name(out)
    output.require_replaceable()
    opened = Video.open(Source(video, source_hz), hz, store := Cache(cache))
    size, (detector, batch) = opened.size(store), load_detector(model)
    frames = opened.frames(np.maximum(size * min(LONGEST_SIDE / size.max(), 1), 1).astype(int).tolist())
    rows, crowded, step = ["time_s,x1,y1,x2,y2,score"], 0, 0
    for note in joining_notes("video", video):
        log.say(note)
    with log.bar("Detecting people", opened.steps, "frames") as advance:
        while block := [np.array(frame) for frame in islice(frames, batch)]:
            for found in detector(block):
                found = found[np.argsort(-found[:, 4])][: (found[:, 4] >= threshold).sum()]
                boxes = np.column_stack(
                    [found[:most_people, :4].clip(0, 1) * np.tile(size[::-1], 2), found[:most_people, 4]]
                )
                cells = ["{:.1f},{:.1f},{:.1f},{:.1f},{:.3f}".format(*box) for box in boxes]
                rows += [f"{step / hz:.4f},{each}" for each in cells or [",,,,"]]
                crowded, step = crowded + (len(found) > most_people), step + 1
            advance(len(block))
    with output.replacing() as scratch:
        write_text(scratch, "\n".join([*rows, ""]))
    if crowded:
        log.say(f"{crowded} frames had more than {most_people} people, and only the surest were kept.")
    return sum(not row.endswith(",") for row in rows[1:])
