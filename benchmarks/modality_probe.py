"""Whether GRAD's adversary has aligned the modalities: how well a linear probe tells video's node from kinematics'.

50% is chance. Each model's probe is fitted on every other step of its test recordings, and scored on the rest.
"""

import argparse
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jaxsurg
from jaxsurg.data.cache import Cache
from jaxsurg.data.checks import check_dataset
from jaxsurg.data.readers import open_dataset
from jaxsurg.models.network import Inputs

RIDGE = 1e-3


def probe_accuracy(training: np.ndarray, test: np.ndarray) -> float:
    """The accuracy in percent of ridge regression, on arrays of (step, modality, width) with two modalities."""
    signs = np.array([1.0, -1.0])
    mean, deviation = training.mean((0, 1)), training.std((0, 1)) + 1e-6
    rows = ((training - mean) / deviation).reshape(-1, len(mean)).astype(np.float64)
    covariance = rows.T @ rows / len(rows) + RIDGE * np.eye(len(mean))
    weights = np.linalg.solve(covariance, rows.T @ np.tile(signs, len(training)) / len(rows))
    return 100 * float(np.mean(np.sign((test - mean) / deviation @ weights) == signs))


def probe_run(run: Path, data: Path) -> dict[str, float]:
    """The probe's accuracy for each model of a run on ready-made features and kinematics."""
    model, accuracies = jaxsurg.load(run), {}
    if set(model.network.spec.streams) != {"features", "kinematics"} or not model.network.node_names:
        raise SystemExit(f"{run} is not a run of GRAD on ready-made features and kinematics.")
    checked = check_dataset(open_dataset(data), model.config.data, Cache())
    forward: Any = jax.jit(partial(model.network.apply, train=False))
    for member in model.stored_members:
        pairs = []
        for name in next(fold.test for fold in checked.folds if fold.name == member.fold):
            recording = checked.recordings[name]
            streams: Any = {"features": np.load(recording.features[member.fold]), "kinematics": recording.kinematics}
            nodes = np.asarray(forward(model.variables[member.name], Inputs.without_gaps(streams)).nodes)
            pairs.append(nodes[:, [0, -1]])  # The first view's node, and that of kinematics.
        steps = np.concatenate(pairs)
        accuracies[member.name] = probe_accuracy(steps[::2], steps[1::2])
    return accuracies


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.modality_probe", description=__doc__)
    parser.add_argument("runs", type=Path, nargs="+")
    parser.add_argument("--data", type=Path, required=True, help="the dataset that they were trained on")
    arguments = parser.parse_args()
    for folder in arguments.runs:
        for member_name, accuracy in probe_run(folder, arguments.data).items():
            print(f"{folder / member_name}: {accuracy:.1f}%")
