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
from jaxsurg.storage import as_path, on_bucket, write_bytes
from jaxsurg.training.variables import Variables

FROZEN_FILE = "backbone.safetensors"


def save_variables(path: Path, variables: Variables, curves: Mapping[str, Any] | None = None) -> None:
    tensors = {name: np.asarray(x, order="C") for name, x in flatten_dict(variables, sep="/").items()}
    write_bytes(path, save(tensors, {"format": str(FORMAT), "curves": json.dumps(curves or {})}))


def load_tensors(path: Path) -> dict[str, np.ndarray]:
    try:
        return load(path.read_bytes()) if on_bucket(path) else load_file(path)
    except (SafetensorError, OSError, TypeError, KeyError) as error:
        raise InputError(f"{path} is not a readable safetensors file ({error}).") from error


def read_metadata(path: Path) -> dict[str, str]:
    """What `save_variables` wrote beside the arrays. Files of formats 1 and 2 have no "format" in it."""
    with path.open("rb") as file:  # Only the header is fetched.
        return json.loads(file.read(int.from_bytes(file.read(8), "little"))).get("__metadata__", {})


def load_curves(path: Path) -> dict[str, list[float]]:
    """The mean of each scalar over stretches of training, which end at the steps under "step"."""
    return json.loads(read_metadata(path)["curves"])


def pretrained_file(name: str) -> Path:
    """A local .safetensors file, or that of a model on the Hugging Face hub."""
    if (path := as_path(name).expanduser()).is_file():
        return path
    if path.suffix in (".safetensors", ".pt", ".pth", ".bin") or name.count("/") != 1 or name[0] in "./~":
        raise InputError(f"{name}: no such file of weights.")
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(name, "model.safetensors"), str):
        return Path(cached)
    try:
        return Path(hf_hub_download(name, "model.safetensors"))
    except Exception as error:  # Which errors the hub raises depends on its version and HTTP client.
        raise InputError(
            f"The weights {name} could not be downloaded ({type(error).__name__}). Fetch model.safetensors from "
            f"https://huggingface.co/{name} on another machine, and give its path in place of the name."
        ) from error
