"""What programs call: arrays in place of files, dotted overrides, and scalars."""

import av
import numpy as np
import pandas as pd
import pytest

import jaxsurg
from jaxsurg import InputError
from jaxsurg.cli import main
from tests.helpers import ROOT, tiny


def accuracy(*sides, **options):
    return jaxsurg.score(*sides, **options)["metrics"]["accuracy"]["mean"]


def test_score_takes_arrays_tables_and_dicts():
    assert accuracy(np.array([0, 0, 1, 1]), [0, 1, 1, 1]) == 75
    assert accuracy(pd.Series([np.nan, 0, 1, 1]), np.array([1, 1, 1, 1])) == pytest.approx(200 / 3)
    assert accuracy(["=a", "=a", "b", None], ["=a", "b", "b", "b"], ignore=["=a"]) == 100
    assert accuracy({"x": [1, 1], "y": [1, 2]}, {"y": [1, 1], "x": [1, 1]}) == 75
    spans = pd.DataFrame({"start_s": [0, 1], "end_s": [1, 4], "label": ["a", "b"]})
    assert accuracy(spans, ["a", "a", "b", "b"], hz=1) == 75
    assert accuracy(spans, pd.DataFrame({"y": list("aabb")}), hz=1) == 75
    assert accuracy(spans, pd.Series(list("aabbbbbb"), index=np.arange(8) / 2)) == 100
    assert accuracy(pd.DataFrame({"time_s": range(4), "label": [1, 1, None, 2]}), [1, 1, 2, 2], hz=1) == 100
    assert accuracy(np.ma.masked_equal([9, 1, 1], 9), [np.array(0), np.array(1), np.array(1)]) == 100
    assert accuracy([-1, 0, 12, 1], [0, 0, 0, 1], ignore=[-1, 12]) == accuracy([12, 1], [1, 1], ignore="12") == 100


@pytest.mark.parametrize(
    ("predictions", "message"),
    [
        (np.eye(4), r"predictions has the shape \(4, 4\)"),
        ([[0, 1], [0]], "one label for each time step"),
        ([0.2, 0.9, 1, 1], "holds 0.2"),
        ({"time_s": [0, 1], "label": [0, 1]}, "give a DataFrame"),
        ([0, 1], "truth has 4 labels and predictions has 2"),
    ],
)
def test_score_refuses_other_arrays(predictions, message):
    with pytest.raises(InputError, match=message):
        jaxsurg.score([0, 0, 1, 1], predictions)


def write_losslessly(path, frames, fps):
    with av.open(path, "w") as container:
        stream = container.add_stream("png", rate=fps)
        stream.codec_context.height, stream.codec_context.width = frames.shape[1:3]
        stream.codec_context.pix_fmt = "rgb24"
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())
    return path


def test_arrays_predict_as_their_files_do(trained, tmp_path):
    run, data = trained
    model, table = jaxsurg.load(run, "A"), pd.read_csv(data / "C1_kinematics.csv")
    with av.open(data / "C1.mp4") as video:
        frames = np.stack([frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)])
    from_files = model.predict(data / "C1.mp4", data / "C1_kinematics.csv")
    assert np.array_equal(model.predict(data / "C1.mp4", table.iloc[:, ::-1]).probabilities, from_files.probabilities)
    rows, hz = table.drop(columns="time_s").to_numpy(), round(1 / table["time_s"].diff().median())
    assert np.array_equal(model.predict(data / "C1.mp4", rows, hz=hz).probabilities, from_files.probabilities)
    from_frames = model.predict(frames, table, hz=10)
    from_the_same_pixels = model.predict(write_losslessly(tmp_path / "a.mov", frames, 10), table)
    assert np.array_equal(from_frames.probabilities, from_the_same_pixels.probabilities)
    assert from_frames.video is None and from_files.video == data / "C1.mp4"
    assert accuracy(data / "C1_labels.csv", from_files) == accuracy(data / "C1_labels.csv", from_files.segments(), hz=5)
    for streams, message in [
        ({"video": frames, "kinematics": table}, "video array has no times"),
        ({"video": frames / 255, "hz": 10}, "must be RGB as uint8"),
        ({"kinematics": rows.T, "hz": hz}, rf"must be \(time, {rows.shape[1]}\)"),
        ({"kinematics": table.iloc[:, :3]}, "^kinematics array.csv"),
    ]:
        with pytest.raises(InputError, match=message):
            model.predict(**streams)


def test_overrides_by_name_and_a_callback_for_scalars(simulated, tmp_path):
    scalars, config = [], tiny("--data.streams kinematics")
    overrides = {"temporal.steps": 40, "data.validation_groups": ["B"]}
    jaxsurg.cross_validate(
        config, simulated, tmp_path, overrides=overrides, folds=["A"], on_scalar=scalars.append, report=False
    )
    assert {(each.member, each.name) for each in scalars} == {
        ("fold-A/seed-0", f"temporal/{name}") for name in ("loss", "validation loss", "validation accuracy")
    }
    assert max(each.step for each in scalars) == 40 and all(type(each.value) is float for each in scalars)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"temporal.step": 5}, "Did you mean temporal.steps"),
        ({"temporal.steps": "5"}, "must be a whole number"),
        ({"frames.finetune": "False"}, "must be True or False"),
        ({"temporal": {"steps": 5}}, "is a group of options"),
        ({"joint.batch": 2}, "has no effect here"),
    ],
)
def test_wrong_overrides_are_refused(simulated, tmp_path, overrides, message):
    with pytest.raises(InputError, match=message):
        jaxsurg.cross_validate("grad", simulated, tmp_path / "run", overrides=overrides)


def test_the_package_lists_what_the_api_page_describes():
    page = (ROOT / "docs/reference/api.md").read_text()
    assert dir(jaxsurg) == sorted([*jaxsurg.__all__, "__version__"])
    assert all(f"`{name}" in page and getattr(jaxsurg, name).__doc__ for name in jaxsurg.__all__)


def test_options_lists_only_what_applies_as_the_manual_spells_it(capsys):
    assert main(["train", "--config", "tecno", "--options", "--frames.finetune", "False"]) == 0
    text = capsys.readouterr().out
    listed = {line.split()[0] for line in text.splitlines() if line.startswith("  --")}
    assert {"--baseline.stages", "--data.score_hz", "--temporal.optimiser.learning_rate"} <= listed
    assert not listed & {"--model.graph.kind", "--loss.delta", "--frames.epochs", "--data.columns", "--frames.wavelet"}
    assert "--frames.finetune False" in text and "The rate at which the model reads" in text
