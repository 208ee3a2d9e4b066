"""Weights as safetensors files, which run no code when they are opened."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from flax.traverse_util import flatten_dict
from safetensors import SafetensorError
from safetensors.numpy import load, load_file, save

from jaxsurg.errors import InputError
from jaxsurg.evaluation.runs import FORMAT
from jaxsurg.storage import on_bucket, write_bytes
from jaxsurg.training.variables import Variables

FROZEN_FILE = "backbone.safetensors"
LONGEST_HEADER = 10**8
"""In bytes, as the safetensors format sets it."""


def save_tensors(path: Path, tensors: Mapping[str, np.ndarray], metadata: dict[str, str]) -> None:
    write_bytes(path, save({name: np.asarray(x, order="C") for name, x in tensors.items()}, metadata))


def save_variables(path: Path, variables: Variables, curves: Mapping[str, Any] | None = None) -> None:
    save_tensors(path, flatten_dict(variables, sep="/"), {"format": str(FORMAT), "curves": json.dumps(curves or {})})


def load_tensors(path: Path) -> dict[str, np.ndarray]:
    try:
        return load(path.read_bytes()) if on_bucket(path) else load_file(path)
    except (SafetensorError, OSError, TypeError, KeyError) as error:
        raise InputError(f"{path} is not a readable safetensors file ({error}).") from error


def read_header(path: Path) -> dict[str, Any]:
    """The shape and type of each tensor, and the "__metadata__". Nothing more of the file is fetched."""
    with path.open("rb") as file:
        try:
            return dict(json.loads(file.read(min(int.from_bytes(file.read(8), "little"), LONGEST_HEADER))))
        except (ValueError, TypeError) as error:
            raise InputError(f"{path} is not a readable safetensors file: it has no header.") from error


def read_metadata(path: Path) -> dict[str, str]:
    """What `save_variables` wrote beside the arrays. Files of formats 1 and 2 have no "format" in it."""
    return read_header(path).get("__metadata__", {})


def load_curves(path: Path) -> dict[str, Any]:
    """The mean of each scalar over stretches of training, which end at the steps under "step", and any "validation"."""
    return json.loads(read_metadata(path)["curves"])
