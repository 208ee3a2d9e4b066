"""Streams that `predict` is given as arrays. Each is saved in the scratch folder, and is then read as any file is."""

from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction
from os import PathLike
from pathlib import Path
from typing import Any

import av
import numpy as np
import pandas as pd

from jaxsurg.data.recording import Source
from jaxsurg.data.tables.data_frames import as_csv_text
from jaxsurg.errors import InputError
from jaxsurg.storage import on_bucket


def is_array(stream: Any) -> bool:
    return stream is not None and not isinstance(stream, str | PathLike) and not on_bucket(stream)


def _require_rate(name: str, source: Source) -> float:
    if source.hz is None:
        raise InputError(f"The {name} array has no times. Give its rate as hz.")
    return source.hz


def _save_video(frames: Any, path: Path, hz: float) -> None:
    """It is saved uncompressed, so that the model sees exactly these pixels."""
    frames = np.asarray(frames)
    if frames.ndim != 4 or frames.shape[-1] != 3 or frames.dtype != np.uint8 or not frames.size:
        raise InputError(
            f"The video array is {frames.dtype} of the shape {frames.shape}, and must be RGB as uint8 of the shape "
            "(time, height, width, 3)."
        )
    with av.open(str(path), "w") as container:
        stream: Any = container.add_stream("rawvideo", rate=Fraction(hz).limit_denominator(1001))
        encoder = stream.codec_context
        encoder.height, encoder.width, encoder.pix_fmt = frames.shape[1], frames.shape[2], "rgb24"
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), "rgb24")))


def _kinematics_table(rows: Any, source: Source, model_columns: list[str]) -> pd.DataFrame:
    """An array has the columns that the model reads, or all those of the dataset's files if these have no header."""
    if isinstance(rows, pd.DataFrame):
        return rows
    array = np.asarray(rows)
    for names in (model_columns, source.columns or ()):
        if array.ndim == 2 and array.shape[1] == len(names):
            _require_rate("kinematics", source)
            return pd.DataFrame(array, columns=list(names))
    raise InputError(
        f"The kinematics array has the shape {array.shape}, and must be (time, {len(model_columns)}), with the columns "
        f"{', '.join(model_columns)}. A DataFrame may have them in any order."
    )


def saved_array(name: str, array: Any, source: Source, member: Mapping[str, Any], folder: Path) -> Source:
    """Saves a stream in `folder`. `source` says how the run reads that stream, and `member` is a model.json."""
    if name == "video":
        _save_video(array, folder / "video array.nut", _require_rate(name, source))
        return replace(source, path=folder / "video array.nut")
    if name == "kinematics":
        table = _kinematics_table(array, source, member["columns"])
        (folder / "kinematics array.csv").write_text(as_csv_text(table), encoding="utf-8")
        return replace(source, path=folder / "kinematics array.csv", columns=None)
    if name != "features":
        raise InputError(f"{name} must be the path of a file. Only video, kinematics and features may be arrays.")
    _require_rate(name, source)
    features = np.asarray(array)
    if features.dtype.kind not in "fiu":
        raise InputError(f"The features array holds {features.dtype}, and must hold numbers.")
    np.save(folder / "features array.npy", features)
    return replace(source, path=folder / "features array.npy", time_last=False)
