"""A run's models, with a serialised function that needs only JAX and without anything of the run's recordings."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import jax

from jaxsurg import __version__
from jaxsurg.data.recording import MAX_DURATION_S
from jaxsurg.errors import InputError
from jaxsurg.evaluation.run_files import run_files
from jaxsurg.evaluation.runs import EXPORT_FILE, FORMAT, fold_and_seed, read_versioned
from jaxsurg.methods.base import Method
from jaxsurg.methods.configs import to_stored
from jaxsurg.outputs import OutputFolder, require_not_inputs
from jaxsurg.pipeline.ensemble import Ensemble, load
from jaxsurg.pipeline.members import read_tensors
from jaxsurg.pipeline.portable import PortableFunction
from jaxsurg.storage import as_path, write_bytes, write_json
from jaxsurg.training.weights import save_variables

FUNCTION_FILE = "predict.jaxexport"
PLATFORMS = ("cpu", "cuda", "tpu")


def _serialised(function: PortableFunction, shapes: Mapping[str, Any]) -> bytes:
    limits = [f"steps <= {function.most_steps}"] if function.most_steps else []
    (steps,) = jax.export.symbolic_shape("steps", constraints=limits)
    inputs = {name: jax.ShapeDtypeStruct((steps, *each.row), each.dtype) for name, each in function.inputs.items()}
    # Otherwise the function would hold the paths of this machine's source files.
    frames = jax.config.values["jax_traceback_in_locations_limit"]
    jax.config.update("jax_traceback_in_locations_limit", 0)
    try:
        exported = jax.export.export(jax.jit(function.__call__), platforms=PLATFORMS)(shapes, inputs)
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
    config: Method | Path | str | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Writes the folder `out`, which `load` opens as it does a run, and returns its export.json.

    `fold`, `seed` and `config` are as in `load`. `longest_s` is the longest recording that the function takes, if the
    model sees a recording whole. Without `overwrite`, `out` must be new, empty or an unedited export.
    """
    return write_export(load(run, fold, seed, config), as_path(out), longest_s, overwrite)


def write_export(model: Ensemble, out: Path, longest_s: float, overwrite: bool) -> dict[str, Any]:
    first, folds = next(iter(model.members.values())), {fold_and_seed(name)[0] for name in model.members}
    output = _output(out, model.folder, overwrite)
    if not 0 < longest_s <= MAX_DURATION_S:
        raise InputError("--longest-s is above 0, and at most 24 hours.")
    if len(folds) > 1 and any(stream["per_fold"] for stream in first["streams"].values()):
        raise InputError(f"Each fold of {model.folder} has its own ready-made features, so choose one with --fold.")
    function = PortableFunction(model.config, model.network, model.stored_members, longest_s)
    origin = next((f for f in (model.folder / "results.json", model.folder / EXPORT_FILE) if f.exists()), None)
    about = {
        "format": FORMAT,
        "method": model.config.method,
        "simulated": origin and read_versioned(origin)["simulated"],
        "online": model.config.online,
        "classes": model.classes,
        "hz": model.config.data.hz,
        "answer_hz": model.config.data.hz / model.config.answer_every,
        "most_steps": function.most_steps,
        "inputs": {name: each._asdict() for name, each in function.inputs.items()},
        "columns": first["columns"],
        "members": list(model.members),
        "weights": list(function.files),
        "function": FUNCTION_FILE,
        "versions": {"jaxsurg": __version__, "jax": jax.__version__},
    }
    with output.replacing() as folder:
        shapes = {}
        for name, file in function.files.items():
            tensors = read_tensors(model.config, file)
            shapes[name] = {path: jax.ShapeDtypeStruct(x.shape, x.dtype) for path, x in tensors.items()}
            save_variables(folder / name, tensors)
        for name, member in model.members.items():
            write_json(
                folder / name / "model.json",
                member | {"format": FORMAT, "feature_shape": model.network.spec.feature_shape},
            )
        write_bytes(folder / FUNCTION_FILE, _serialised(function, shapes))
        write_json(folder / "config.json", {"format": FORMAT, **to_stored(model.config)})
        write_json(folder / EXPORT_FILE, about)
    return about
