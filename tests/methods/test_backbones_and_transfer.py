"""The new backbones in every method, and what transfer gains. All data is simulated."""

import av
import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import save_file

import jaxsurg
from jaxsurg.data.video.video_files import write_video
from jaxsurg.options import changed
from tests.fixtures.seeded import image_backbone
from tests.helpers import assert_close, probabilities, shrunk

pytestmark = pytest.mark.long


@pytest.mark.parametrize(
    ("name", "backbone", "changes", "data", "fold"),
    [
        (
            "sensors",
            "convnext v2",
            {"fusion": "early", "clips.narrowing": 1, "clips.most_blocks": None},
            "rooms",
            "case1",
        ),
        (
            "early",
            "dinov2, registers",
            {"appearance.narrowing": 1, "appearance.size": (60, 76)},
            "takes",
            "take1+take2",
        ),
    ],
)
@pytest.mark.mostly_compiles
def test_the_other_methods_train_from_a_file_and_from_their_own_run(
    request, tmp_path, name, backbone, changes, data, fold
):
    save_file(image_backbone(backbone), file := tmp_path / "weights.safetensors")
    option, data = "weights.other" if name == "sensors" else "appearance.weights", request.getfixturevalue(data)
    config = changed(shrunk(jaxsurg.load_config(name)), changes | {option: str(file)})
    if name == "sensors":
        usual = jaxsurg.load_config(name)
        config = changed(config, {"late": usual.late, "clips.frames": usual.clips.frames})
    options = {"folds": [fold], "quiet": True, "report": False}
    assert jaxsurg.cross_validate(config, data, tmp_path / "run", **options)["complete"]
    model = jaxsurg.load(tmp_path / "run")
    assert model.config.backbone_choice.name == {"sensors": "convnext", "early": "vit"}[name]
    assert all(
        len(curves["validation"]["step"]) > 1 for curves in model.members[f"fold-{fold}/seed-0"]["curves"].values()
    )
    file.unlink()
    assert jaxsurg.cross_validate(None, data, tmp_path / "again", init=tmp_path / "run", **options)["complete"]
    results = model.predict_dataset(data, tmp_path / "predicted")
    for own in (tmp_path / "run").glob("fold-*/seed-0/predictions/*.csv"):
        assert own.stem in results["recordings"] and own.stem not in results["trained_on"]
        assert_close(probabilities(tmp_path / "predicted/predictions" / own.name), probabilities(own), 2e-3)


@pytest.mark.mostly_compiles
def test_phases_online_streams_and_exports_what_it_predicts(simulated, tmp_path):
    save_file(image_backbone("convnext"), file := tmp_path / "weights.safetensors")
    sizes = {"frames.size": (32, 40), "frames.batch": 16, "model.width": 8, "model.video_layers": 2}
    sizes |= {"model.refine_layers": 2, "temporal.steps": 40, "frames.weights": str(file)}
    config = changed(jaxsurg.load_config("phases_online"), sizes)
    jaxsurg.cross_validate(config, simulated, tmp_path / "run", folds=["A"], quiet=True, report=False)
    jaxsurg.export(tmp_path / "run", tmp_path / "export", longest_s=60)
    streamed = jaxsurg.load(tmp_path / "export").predict(simulated / "A1.mp4", online=True)
    assert_close(streamed.probabilities, probabilities(tmp_path / "run/fold-A/seed-0/predictions/A1.csv"), 2e-3)


def through_another_camera(video):
    """Nearer, dimmer, with warmer colours, and between black borders."""
    with av.open(str(video)) as container:
        frames = np.array([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])
    frames = (frames[:, 2:-2, 2:-2] * np.array([0.9, 0.75, 0.6])).astype(np.uint8)
    write_video(video, np.pad(frames, [(0, 0), (0, 0), (10, 10), (0, 0)]), 5)


def test_transfer_to_a_new_camera_with_two_recordings_beats_training_from_scratch(tmp_path):
    old = jaxsurg.simulate(tmp_path / "old", 6, 3, 60, (48, 64), 5)
    new = jaxsurg.simulate(tmp_path / "new", 4, 2, 30, (48, 64), 5, seed=1)
    for video in new.glob("*.mp4"):
        through_another_camera(video)
    manifest = pd.read_csv(new / "manifest.csv")
    manifest.assign(split=["train"] * 2 + ["test"] * 6).to_csv(new / "manifest.csv", index=False)
    sizes = {"data.hz": 5.0, "frames.epochs": 3.0, "model.video_layers": 3, "model.refine_layers": 3}
    config = changed(jaxsurg.load_config("phases").demo(), sizes | {"frames.width": 8, "temporal.steps": 300})

    def accuracy(config, data, out, **options):
        results = jaxsurg.cross_validate(config, data, tmp_path / out, quiet=True, report=False, **options)
        return results["metrics"]["accuracy"]["mean"]

    accuracy(config, old, "source", folds=["A"])
    transferred, from_scratch = (
        accuracy(None, new, "transfer", init=tmp_path / "source"),
        accuracy(config, new, "scratch"),
    )
    assert transferred > from_scratch + 5
