"""Each table of docs/results.md: the commands that measure its rows, and how their outputs are laid out."""

import statistics
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from benchmarks.present import markdown
from jaxsurg.storage import read_json

DEVELOPMENT_FOLDS = "BCDE"
"""The surgeons of JIGSAWS on whom the defaults were tuned."""


@dataclass(frozen=True)
class Table:
    dataset: Literal["suturing", "features", "simulated"]
    commands: Mapping[str, str]
    """For each row or sweep, the arguments of `jaxsurg`, without --data and --out."""
    layout: Callable[[Mapping[str, Path]], str]
    """Gives the table as Markdown, from the output folder of each command."""
    robustness: str | None = None
    """The options of `jaxsurg robustness`, if that follows each command."""


def _mean_accuracy(results: dict[str, Any], on_development_folds: bool) -> str:
    """JIGSAWS names a trial after its surgeon, as in Suturing_B001."""
    scores = [
        metrics["accuracy"]
        for name, metrics in results["recordings"].items()
        if (name.rpartition("_")[2][0] in DEVELOPMENT_FOLDS) == on_development_folds
    ]
    return f"{statistics.mean(scores):.1f}" if scores else ""


def scores(runs: Mapping[str, Path]) -> str:
    rows = []
    for name, run in runs.items():
        results = read_json(run / "results.json")
        accuracy, edit, f1 = (results["metrics"][metric] for metric in ("accuracy", "edit", "f1@10"))
        spread = "" if accuracy["std"] is None else f" ± {accuracy['std']:.1f}"
        overall = [f"{accuracy['mean']:.1f}{spread}", f"{edit['mean']:.1f}", f"{f1['mean']:.1f}"]
        by_surgeon = [_mean_accuracy(results, True), _mean_accuracy(results, False)]
        rows.append([name, *overall, *by_surgeon, f"{results['calibration']['ece']:.3f}"])
    return markdown(["Config", "Accuracy", "Edit", "F1@10", "Accuracy, B to E", "F to I", "ECE"], rows)


def accuracies(runs: Mapping[str, Path]) -> str:
    means = {name: read_json(run / "results.json")["metrics"]["accuracy"]["mean"] for name, run in runs.items()}
    return markdown(["Config", "Accuracy"], [[name, f"{mean:.1f}"] for name, mean in means.items()])


def sweeps(folders: Mapping[str, Path]) -> str:
    return "\n".join((folder / "table.md").read_text("utf-8") for folder in folders.values())


def severities(runs: Mapping[str, Path]) -> str:
    """A row for each kind of damage, with each run's accuracy at the five severities."""
    found = [read_json(run / "robustness.json") for run in runs.values()]
    rows = [["None", *(f"{each['clean']:.1f}" for each in found)]]
    for kind in found[0]["accuracy"]:
        rows.append([kind, *(", ".join(f"{score:.1f}" for score in each["accuracy"][kind]) for each in found)])
    return markdown(["Damage", *runs], rows)


def _train(*configs: str) -> dict[str, str]:
    return {config: f"train --config {config}" for config in configs}


FROZEN = "train --config phases --data.hz 5 --frames.finetune False --frames.size 168 224 --frames.weights timm/"
SMALL_VIDEO = "--data.hz 2 --frames.size 48 64 --frames.crop None"
SMALL_SWEEP = f"--folds C E --seeds 0 {SMALL_VIDEO} --frames.last_stage 3 --frames.epochs 2"
SMALL_X3D = (
    "train --config sensors --folds B --data.streams video --data.protocol leave-one-group-out --data.validate False "
    "--weights.x3d_m None --clips.size 72 80 --clips.crop 64 --clips.narrowing 2 --clips.most_blocks 2 "
    "--training.adapt_epochs 0 --training.whole_epochs 12 --training.balanced False "
    "--training.whole.learning_rate 0.03 --training.whole.schedule cosine --training.whole.warmup 0.1"
)

TABLES = {
    "headline": Table("suturing", _train("grad_cpu", "kinematics"), scores),
    "fine_tuned": Table("suturing", _train("grad"), scores),
    "kinematics_baselines": Table("suturing", _train("bilstm", "lstm", "ed_tcn", "rl_tcn", "lc_sc_crf"), scores),
    "features": Table(
        "features",
        {
            "grad, three seeds": "train --config grad --seeds 0 1 2",
            "kinematics, three seeds": "train --config kinematics --seeds 0 1 2",
            "grad_online": "train --config grad_online",
        },
        scores,
    ),
    "frozen_backbones": Table(
        "suturing",
        {
            "ResNet-18": f"{FROZEN}resnet18.tv_in1k",
            "DINOv2 ViT-S": f"{FROZEN}vit_small_patch14_dinov2.lvd142m",
            "ConvNeXt-T": f"{FROZEN}convnext_tiny.fb_in22k_ft_in1k",
        },
        scores,
    ),
    "baselines": Table(
        "features",
        {"table1": "sweep --config grad_table1 --seeds 0 --temporal.steps 500 --baseline.stages 2 --model.kernel 15"},
        sweeps,
    ),
    "video_baselines": Table(
        "suturing",
        {
            "surgformer": f"train --config surgformer --folds C {SMALL_VIDEO} --frames.clip 4 --frames.clip_spacing 1 "
            "--frames.weights timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k",
            "pitfall_bn": f"train --config pitfall_bn --folds C {SMALL_VIDEO} --frames.last_stage 3 --frames.epochs 2",
        },
        scores,
    ),
    "modules": Table(
        "suturing",
        {
            "grad": f"sweep --config grad_table3 {SMALL_SWEEP} --temporal.steps 500",
            "grad_paper": f"sweep --config grad_table3 --base grad_paper {SMALL_SWEEP} --temporal.steps 1000 "
            "--only 'CAL, VRD, VKA' 'no CAL, no VRD, no VKA'",
        },
        sweeps,
    ),
    "corruptions": Table(
        "suturing", {"table12": f"sweep --config grad_table12 {SMALL_SWEEP} --temporal.steps 500"}, sweeps
    ),
    "robustness": Table("suturing", {"grad_cpu": "train --config grad_cpu --folds B"}, severities, robustness=""),
    "kinematics_faults": Table(
        "features",
        _train("grad", "grad_online"),
        severities,
        robustness="--only missing_kinematics frozen_kinematics sentinel_kinematics wrong_unit_kinematics",
    ),
    "x3d": Table("suturing", {"sensors": SMALL_X3D}, accuracies),
    "demos": Table(
        "simulated",
        _train("grad", "grad --data.streams video", "grad --data.streams kinematics", "sensors", "early"),
        accuracies,
    ),
}
