"""Weights as safetensors files, which run no code when they are opened."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from safetensors import SafetensorError
from safetensors.numpy import load, load_file, save

from jaxsurg.errors import InputError
from jaxsurg.storage import as_path, on_bucket, write_bytes
from jaxsurg.training.stage import Weights


def save_weights(path: Path, weights: Weights, curves: Mapping[str, Any] | None = None) -> None:
    tensors = {name: np.asarray(x, order="C") for name, x in flatten_dict(weights, sep="/").items()}
    write_bytes(path, save(tensors, {"curves": json.dumps(curves or {})}))


def load_tensors(path: Path) -> dict[str, np.ndarray]:
    try:
        return load(path.read_bytes()) if on_bucket(path) else load_file(path)
    except (SafetensorError, OSError, TypeError, KeyError) as error:
        raise InputError(f"{path} is not a readable safetensors file ({error}).") from error


def load_weights(path: Path) -> Weights:
    return unflatten_dict(load_tensors(path), sep="/")


def load_curves(path: Path) -> dict[str, list[float]]:
    """The mean of each scalar over stretches of training, which end at the steps under "step"."""
    with path.open("rb") as file:  # Only the header is fetched.
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
    return json.loads(header["__metadata__"]["curves"])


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


def load_pretrained(name: str, from_torch: Callable[[Mapping], Weights], shapes: Any, kind: str) -> Weights:
    """The variables that `from_torch` makes of a `pretrained_file`, if they have these shapes."""
    try:
        variables = from_torch(load_tensors(path := pretrained_file(name)))
    except (KeyError, ValueError) as error:
        raise InputError(f"{path} is not a {kind}: {'it lacks ' * isinstance(error, KeyError)}{error}.") from error
    if shapes and jax.tree.map(np.shape, variables) != jax.tree.map(np.shape, shapes):
        raise InputError(f"{path} is not a {kind}.")
    return variables
