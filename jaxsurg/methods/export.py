"""A run's models, with a serialised function that needs only JAX and without anything of the run's recordings."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import unflatten_dict
from jaxtyping import Array

from jaxsurg import __version__
from jaxsurg.data.recording import MAX_DURATION_S
from jaxsurg.errors import InputError
from jaxsurg.evaluation.calibration import tempered
from jaxsurg.evaluation.run_files import run_files
from jaxsurg.evaluation.runs import EXPORT_FILE, FORMAT, fold_and_seed, read_versioned
from jaxsurg.methods.model import Model, load
from jaxsurg.methods.portable import Portable
from jaxsurg.outputs import OutputFolder, require_not_inputs
from jaxsurg.storage import as_path, copy, write_bytes, write_json
from jaxsurg.training.engine import FROZEN_FILE
from jaxsurg.training.stage import Batch
from jaxsurg.training.weights import load_tensors

FUNCTION_FILE = "predict.jaxexport"
PLATFORMS = ("cpu", "cuda", "tpu")


def _file(member: str, stage: str) -> str:
    return f"{member}/{stage}.safetensors"


def _averaged(model: Model, portable: Portable) -> Callable[[Mapping[str, Any], Batch], Array]:
    """From each file's tensors, and the inputs, to probabilities of (answer, class)."""

    def predict(tensors: Mapping[str, Any], inputs: Batch) -> Array:
        weights = {file: unflatten_dict(each, sep="/") for file, each in tensors.items()}
        inputs = portable.shared(weights[FROZEN_FILE], inputs) if portable.shared else inputs

        def one(member: tuple) -> Array:
            stages, temperature, placing = member
            return jnp.matmul(
                tempered(portable.probabilities(stages, inputs), temperature), placing, precision="highest"
            )

        # Members of one shape share a loop, so that 45 compile as fast as one.
        alike = defaultdict(list)
        for name, member in model.members.items():
            stages = {stage: weights[_file(name, stage)] for stage in portable.stages}
            placing = np.zeros((len(stages[portable.stages[-1]]["known"]), len(model.classes)), np.float32)
            placing[range(len(member["classes"])), list(map(model.classes.index, member["classes"]))] = 1
            alike[str(jax.tree.map(np.shape, stages))].append((stages, member.get("temperature", 1.0), placing))
        found = [jax.lax.map(one, jax.tree.map(lambda *x: jnp.stack(x), *each)) for each in alike.values()]
        return jnp.concatenate(found).mean(0)

    return predict


def _serialised(model: Model, portable: Portable, files: list[str]) -> bytes:
    limits = [f"steps <= {portable.longest}"] if portable.longest else []
    (steps,) = jax.export.symbolic_shape("steps", constraints=limits)
    inputs = {name: jax.ShapeDtypeStruct((steps, *each.row), each.dtype) for name, each in portable.inputs.items()}
    tensors = {
        file: {name: jax.ShapeDtypeStruct(x.shape, x.dtype) for name, x in load_tensors(model.folder / file).items()}
        for file in files
    }
    # Otherwise the function would hold the paths of this machine's source files.
    frames = jax.config.values["jax_traceback_in_locations_limit"]
    jax.config.update("jax_traceback_in_locations_limit", 0)
    try:
        exported = jax.export.export(jax.jit(_averaged(model, portable)), platforms=PLATFORMS)(tensors, inputs)
    finally:
        jax.config.update("jax_traceback_in_locations_limit", frames)
    return bytes(exported.serialize())


def _output(out: Path, run: Path, overwrite: bool) -> OutputFolder:
    inputs = run_files(run)
    require_not_inputs([out / "config.json"], inputs)
    if (out / "splits.json").exists() and (out / "config.json").exists():
        raise InputError(f"{out} is a run, which an export would spoil. Give --out a new folder.")
    earlier = []
    if overwrite and (out / EXPORT_FILE).exists():
        # An export of an earlier release has no record, and its models must not stay among the new ones.
        with suppress(InputError, KeyError):
            about = read_versioned(out / EXPORT_FILE)
            earlier = [*about["weights"], *(f"{member}/model.json" for member in about["members"])]
    output = OutputFolder(out, "export", inputs, overwrite, earlier)
    output.require_own_folder()
    return output


def export(
    run: Path | str,
    out: Path | str,
    *,
    fold: str | None = None,
    seed: int | None = None,
    longest_s: float = 3600.0,
    config: Path | str | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Writes the folder `out`, which `load` opens as it does a run, and returns its export.json.

    `fold`, `seed` and `config` are as in `load`. `longest_s` is the longest recording that the function takes, if the
    model sees a recording whole. Without `overwrite`, `out` must be new, empty or an unedited export.
    """
    model, out = load(run, fold, seed, config), as_path(out)
    (name, first), folds = next(iter(model.members.items())), {fold_and_seed(name)[0] for name in model.members}
    output = _output(out, model.folder, overwrite)
    if not 0 < longest_s <= MAX_DURATION_S:
        raise InputError("--longest-s is above 0, and at most 24 hours.")
    if len(folds) > 1 and any(stream["per_fold"] for stream in first["streams"].values()):
        raise InputError(f"Each fold of {run} has its own ready-made features, so choose one with --fold.")
    portable = model.config.portable(model.folder / name, first, longest_s)
    files = [_file(name, stage) for name in model.members for stage in dict.fromkeys(portable.stages)]
    files += [FROZEN_FILE] * bool(portable.shared)
    origin = next((f for f in (model.folder / "results.json", model.folder / EXPORT_FILE) if f.exists()), None)
    about = {
        "format": FORMAT,
        "method": model.config.method,
        "simulated": origin and read_versioned(origin)["simulated"],
        "online": model.config.online,
        "classes": model.classes,
        "hz": model.config.data.hz,
        "answer_hz": model.config.data.hz / portable.every,
        "most_steps": portable.longest,
        "inputs": {name: each._asdict() for name, each in portable.inputs.items()},
        "columns": first["columns"],
        "members": list(model.members),
        "weights": files,
        "function": FUNCTION_FILE,
        "versions": {"jaxsurg": __version__, "jax": jax.__version__},
    }
    function = _serialised(model, portable, files)
    with output.replacing() as folder:
        for file in (*files, *(f"{name}/model.json" for name in model.members)):
            copy(model.folder / file, folder / file)
        write_bytes(folder / FUNCTION_FILE, function)
        write_json(folder / "config.json", {"format": FORMAT, "method": model.config.method, **asdict(model.config)})
        write_json(folder / EXPORT_FILE, about)
    return about
