"""PyTorch's pickles as safetensors files, so that training needs no PyTorch."""

import json
from argparse import Namespace
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxsurg.errors import InputError
from jaxsurg.methods.pretrained import fitting, recognise
from jaxsurg.models.backbones import BACKBONES
from jaxsurg.models.backbones.state_dict import with_timm_names
from jaxsurg.outputs import OutputFile
from jaxsurg.storage import as_path
from jaxsurg.training.weights import save_tensors

STATE_KEYS = ("model_state", "teacher", "model", "state_dict", "model_state_dict")
"""Where training code keeps the state dict in a checkpoint. Of DINO's two networks, the teacher is the one to use."""


def write_converted(
    tensors: Mapping[str, np.ndarray], source: Path | str, out: Path, preprocessing: Mapping[str, Any] | None = None
) -> str:
    """Writes a state dict, under timm's names, if it is that of a backbone here. Returns which."""
    tensors = with_timm_names(tensors)
    name = recognise({name: tensor.shape for name, tensor in tensors.items()}, source)
    with fitting(source, name):
        BACKBONES[name].from_torch(tensors)
    save_tensors(out, tensors, {"preprocessing": json.dumps(preprocessing or {})})
    return name


def _read_state_dict(weights: Path) -> dict[str, np.ndarray]:
    try:
        import torch
    except ImportError as error:
        raise InputError("convert needs PyTorch, this once: uv sync --extra convert, or pip install torch.") from error
    try:
        # A checkpoint often holds the arguments of its training too, which are plain values.
        with weights.open("rb") as file, torch.serialization.safe_globals([Namespace]):
            content = torch.load(file, map_location="cpu", weights_only=True)
        state = next((content[key] for key in STATE_KEYS if key in content), content)
        return {name: (x.float() if x.is_floating_point() else x).detach().numpy() for name, x in state.items()}
    except Exception as error:  # A file that is no checkpoint can fail in any way.
        raise InputError(
            f"{weights} is not a whole PyTorch state dict of plain tensors ({type(error).__name__})."
        ) from error


def _preprocessing(mean: Sequence[float] | None, std: Sequence[float] | None) -> dict[str, list[float]]:
    if mean is None and std is None:
        return {}
    if mean is None or std is None or len(mean) != 3 or len(std) != 3:
        raise InputError("--mean and --std go together, each with a number for red, green and blue.")
    if not all(0 <= x <= 1 for x in mean) or not all(0 < x <= 1 for x in std):
        raise InputError("--mean and --std are those of images from 0 to 1, and --std is above 0.")
    return {"mean": list(mean), "std": list(std)}


def convert(
    weights: Path | str,
    out: Path | str,
    *,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    overwrite: bool = False,
) -> str:
    """Reads a PyTorch checkpoint without running its code, and returns the name of the backbone that it holds.

    `mean` and `std` are the normalisation that the weights expect, if it is not the backbone's usual one.
    """
    weights, out, preprocessing = as_path(weights), as_path(out), _preprocessing(mean, std)
    if not weights.is_file() or out.suffix != ".safetensors":
        raise InputError(f"convert takes an existing file, which {weights} must be, and a .safetensors as --out.")
    output = OutputFile(out, "conversion", [weights], overwrite)
    output.require_replaceable()
    tensors = _read_state_dict(weights)
    with output.replacing() as scratch:
        return write_converted(tensors, weights, scratch, preprocessing)
