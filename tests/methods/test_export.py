"""An export's function against `predict`. Its inputs are made here, from what export.json says of them."""

import json
import re
import subprocess
import sys

import jax
import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file

import jaxsurg
from jaxsurg import InputError
from jaxsurg.cli import main
from jaxsurg.data.cache import Cache
from jaxsurg.data.recording import Recording, Source
from jaxsurg.data.video.depth import open_stream
from tests.fixtures.make_format import FILES, FOLDER
from tests.helpers import ROOT, assert_close, tiny


def inputs_of(about, video=None, kinematics=None, boxes=None):
    inputs, hz = {}, about["hz"]
    for name in {"video", "depth"} & set(about["inputs"]):
        opened = open_stream(Recording("a", "a", {"video": Source(video)}), name, hz, Cache())
        inputs[name] = np.array(list(opened.frames(about["inputs"][name]["row"][:2])))[: about["most_steps"]]
    if kinematics:
        inputs["kinematics"] = pd.read_csv(kinematics)[about["columns"]].to_numpy(np.float32)[:: round(30 / hz)]
    if boxes:
        table, (height, width) = pd.read_csv(boxes).query("name != 'patient'"), opened.size(Cache())
        inputs["boxes"] = np.zeros((len(inputs["video"]), *about["inputs"]["boxes"]["row"]), np.float32)
        for step, row in enumerate(inputs["boxes"]):
            corners = table.query(f"time_s == {step}").sort_values("x1")[["x1", "y1", "x2", "y2"]]
            row[: len(corners)] = (corners / [width, height, width, height]).clip(0, 1)
    return inputs


def function_of(folder):
    about = json.loads((folder / "export.json").read_text())
    call = jax.jit(jax.export.deserialize(bytearray((folder / about["function"]).read_bytes())).call)
    return lambda inputs: np.asarray(call({name: load_file(folder / name) for name in about["weights"]}, inputs))


def test_the_manuals_example_matches_predict_without_jaxsurg(trained, tmp_path):
    (run, data), out = trained, tmp_path / "model"
    assert main(["export", str(run), "--out", str(out)]) == 0
    files, about = (data / "C1.mp4", data / "C1_kinematics.csv"), json.loads((out / "export.json").read_text())
    np.savez(tmp_path / "recording.npz", **inputs_of(about, *files))
    example = re.search(r"```python\n(.*?)```", (ROOT / "docs/reference/export.md").read_text(), re.S)[1]
    script = f"import sys\nsys.modules.update(jaxsurg=None, flax=None)\n{example}np.save('found', probabilities)"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    expected = jaxsurg.load(run).predict(*files)
    assert_close(np.load(tmp_path / "found.npy"), expected.probabilities)
    assert about["classes"] == expected.classes and about["simulated"] and len(about["members"]) == 2
    everything = b"".join(file.read_bytes() for file in out.rglob("*.*"))
    assert not [text for text in (ROOT, data, "B2.", '"B2"') if str(text).encode() in everything]
    (out / about["function"]).unlink()
    np.testing.assert_array_equal(jaxsurg.load(out).predict(*files).probabilities, expected.probabilities)


@pytest.mark.parametrize("method", ["sensors", "early"])
def test_the_other_methods_match_predict_at_any_length(method, tmp_path):
    inputs = inputs_of(jaxsurg.export(FOLDER / method, tmp_path), **FILES[method])
    function, expected = function_of(tmp_path), np.load(FOLDER / f"{method}.npy")
    assert np.ptp(expected, axis=0).max() > 1e-3
    assert_close(function(inputs), expected)
    start = function({name: x[:5] for name, x in inputs.items()})
    assert_close(start, expected[: {"sensors": 2, "early": 5}[method]])


@pytest.mark.parametrize(
    ("name", "options"),
    [("grad", "--data.streams video --frames.finetune False --temporal.window_s 8"), ("lstm", "--data.calibrate 0.5")],
)
def test_many_windows_a_frozen_backbone_and_a_model_that_sees_all(simulated, tmp_path, name, options):
    jaxsurg.cross_validate(tiny(options, name), simulated, tmp_path / "run", folds=["A"], quiet=True, report=False)
    about = jaxsurg.export(tmp_path / "run", tmp_path / "out", longest_s=30)
    files = {"video": simulated / "A1.mp4"} if name == "grad" else {"kinematics": simulated / "A1_kinematics.csv"}
    function, inputs = function_of(tmp_path / "out"), inputs_of(about, **files)
    assert_close(function(inputs), jaxsurg.load(tmp_path / "run").predict(**files).probabilities)
    assert about["most_steps"] == (192 if name == "lstm" else None)
    if name == "lstm":
        with pytest.raises(ValueError, match="shape"):
            function({"kinematics": np.tile(inputs["kinematics"], (2, 1))})


def test_nothing_is_overwritten_and_an_export_is_no_run(simulated, tmp_path):
    (tmp_path / ".mine").touch()
    with pytest.raises(InputError, match="is not empty"):
        jaxsurg.export(FOLDER / "grad-run", tmp_path)
    with pytest.raises(InputError, match="is an export"):
        jaxsurg.robustness(FOLDER / "grad")
