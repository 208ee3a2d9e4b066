"""PyTorchVideo's pickles as safetensors files, so that training needs no PyTorch."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from jaxsurg.errors import InputError
from jaxsurg.models.backbones.clip_weights import CLASSIFIERS, Name, from_torch, layout
from jaxsurg.outputs import OutputFile
from jaxsurg.storage import as_path
from jaxsurg.training.weights import save_variables


def write_converted(tensors: Mapping[str, np.ndarray], source: Path | str, out: Path) -> Name:
    """Writes a state dict, under its own names, if it is that of a backbone here. Returns which."""
    names: list[Name] = list(CLASSIFIERS)
    name = min(names, key=lambda name: len(set(layout(name)) ^ set(tensors)))
    try:
        from_torch(name, tensors)
    except ValueError as error:
        raise InputError(f"{source} is none of {', '.join(names)}. It is nearest to {name}, but {error}.") from error
    save_variables(out, dict(tensors))
    return name


def convert(weights: Path | str, out: Path | str, *, overwrite: bool = False) -> Name:
    """Reads a PyTorch checkpoint of X3D-M, I3D or ResNet-50 without running its code, and returns which it is."""
    weights, out = as_path(weights), as_path(out)
    if not weights.is_file() or out.suffix != ".safetensors":
        raise InputError(f"convert takes an existing file, which {weights} must be, and a .safetensors as --out.")
    output = OutputFile(out, "conversion", [weights], overwrite)
    output.require_replaceable()
    try:
        import torch
    except ImportError as error:
        raise InputError("convert needs PyTorch, this once: uv sync --extra convert, or pip install torch.") from error
    try:
        with weights.open("rb") as file:
            content = torch.load(file, map_location="cpu", weights_only=True)
        state = content.get("model_state", content)
        tensors = {name: (x.float() if x.is_floating_point() else x).detach().numpy() for name, x in state.items()}
    except Exception as error:  # A file that is no checkpoint can fail in any way.
        raise InputError(
            f"{weights} is not a whole PyTorch state dict of plain tensors ({type(error).__name__})."
        ) from error
    with output.replacing() as scratch:
        return write_converted(tensors, weights, scratch)
