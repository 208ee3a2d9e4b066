"""What a trained model does with inputs that are unlike those of its training."""

import shutil

import numpy as np
import pandas as pd
import pytest

import jaxsurg
from jaxsurg import InputError
from jaxsurg.data.video import write_video
from jaxsurg.pipeline.combining import ensemble_mean
from tests.fixtures.make_format import FILES, FOLDER
from tests.helpers import assert_close, edit, tiny


def in_millimetres(table):
    table[table.filter(regex="_v?[xyz]").columns] *= 1000


def lost_row(table):
    table.iloc[300, :3] = -9999


def frozen(table):
    table.iloc[240:] = table.iloc[240].to_numpy()


@pytest.fixture
def damaged(simulated, tmp_path):
    def write(change, source=simulated / "A1_kinematics.csv"):
        table = pd.read_csv(source, index_col="time_s")
        change(table)
        table.to_csv(tmp_path / "robot.csv")
        return tmp_path / "robot.csv"

    return write


@pytest.fixture(scope="module")
def robot_alone(simulated, once):
    def train(folder):
        config = tiny("--baseline.width 16 --temporal.steps 200 --temporal.optimiser.learning_rate 0.02", "lstm")
        jaxsurg.cross_validate(config, simulated, folder / "run", folds=["A", "B"], quiet=True, report=False)

    return jaxsurg.load(once("robot alone", train) / "run")


@pytest.mark.parametrize("run", ["trained", "format 2"])
def test_a_fused_model_leaves_out_kinematics_in_other_units(trained, simulated, damaged, run):
    model, video, source = jaxsurg.load(trained[0]), simulated / "A1.mp4", simulated / "A1_kinematics.csv"
    if run == "format 2":
        model, video, source = jaxsurg.load(FOLDER / "grad-run"), *FILES["grad"].values()
    found = model.predict(video, damaged(in_millimetres, source))
    assert found.columns["no_kinematics"].all() and "no_kinematics" not in model.predict(video, source).columns
    assert_close(found.probabilities, model.predict(video).probabilities)


def test_one_bad_row_spoils_only_its_own_step(trained, robot_alone, simulated, damaged):
    for model, video in ((jaxsurg.load(trained[0]), simulated / "A1.mp4"), (robot_alone, None)):
        clean, found = model.predict(video, simulated / "A1_kinematics.csv"), model.predict(video, damaged(lost_row))
        assert np.flatnonzero(found.columns["no_kinematics"]).tolist() == [50]
        assert np.delete(np.abs(found.probabilities - clean.probabilities), 50, 0).mean() < 0.002
    assert found.labels[50] == "-" and found.confidence[50] == pytest.approx(1 / len(found.classes))


def test_a_model_on_kinematics_alone_refuses_and_names_the_columns(robot_alone, damaged):
    for online in (False, True):
        with pytest.raises(InputError, match=r"robot\.csv cannot be used.*left_x, left_y.*right_vz are far outside"):
            robot_alone.predict(kinematics=damaged(in_millimetres), online=online)
    with pytest.raises(InputError, match="as if the robot had frozen"):
        robot_alone.predict(kinematics=damaged(frozen))


def test_streaming_marks_the_same_steps(robot_alone, damaged):
    def several_faults(table):
        lost_row(table)
        table.iloc[480:660] = table.iloc[480].to_numpy()

    batch, online = (robot_alone.predict(kinematics=damaged(several_faults), online=flag) for flag in (False, True))
    assert np.flatnonzero(batch.columns["no_kinematics"]).tolist() == [50, *range(96, 110)]
    np.testing.assert_equal(online.columns, batch.columns)
    assert_close(online.probabilities, batch.probabilities)
    stream = robot_alone.stream()
    stream.step(kinematics=np.full(len(stream.columns), -9999.0))
    assert stream.marks == ["no_kinematics", "no_answer"]


def test_damaged_video_is_left_out_beside_kinematics_and_marked_alone(trained, simulated, tmp_path):
    write_video(tmp_path / "black.mp4", (np.zeros((48, 64, 3), np.uint8) for _ in range(240)), 10)
    model = jaxsurg.load(trained[0])
    fused, alone = (model.predict(tmp_path / "black.mp4", k) for k in (simulated / "A1_kinematics.csv", None))
    assert fused.columns["no_video"].mean() > 0.9 and "unfamiliar_video" not in fused.columns
    assert alone.columns["unfamiliar_video"].mean() > 0.9 and alone.distrusted_s > 21 and "-" not in alone.labels


def test_a_model_needs_each_stream_that_it_was_never_trained_without(trained, simulated, damaged, tmp_path):
    run = shutil.copytree(trained[0], tmp_path / "run")
    edit(run / "config.json", lambda text: text.replace('"hide_kinematics": 0.1', '"hide_kinematics": 0.0'))
    model, video = jaxsurg.load(run), simulated / "A1.mp4"
    assert model.predict(kinematics=simulated / "A1_kinematics.csv").columns["no_video"].all()
    with pytest.raises(InputError, match="never trained without kinematics"):
        model.predict(video)
    pd.read_csv(simulated / "A1_kinematics.csv").drop(index=range(150, 360)).to_csv(tmp_path / "holed.csv", index=False)
    with pytest.raises(InputError, match="has a hole from"):
        model.predict(video, tmp_path / "holed.csv")
    with pytest.raises(InputError, match="far outside"):
        model.predict(video, damaged(in_millimetres))


def test_joined_files_are_announced_by_name(robot_alone, simulated, capsys):
    robot_alone.predict(kinematics=simulated / "A*_kinematics.csv", quiet=False)
    assert (
        "joins 2 files into one recording's kinematics, in this order: A1_kinematics.csv, A2_"
        in capsys.readouterr().err
    )


def test_a_member_abstains_on_a_class_that_it_never_saw():
    knowing, ignorant = [0.1, 0.0, 0.9], [0.5, 0.5, 0.0]
    places = np.array([[0, 1, 2], [0, 1, -1], [0, 1, -1]])
    mean = ensemble_mean(np.array([[knowing], [ignorant], [ignorant]]), places)
    np.testing.assert_allclose(mean, [[0.2 / 3, 0.1 / 3, 0.9]])
    np.testing.assert_allclose(ensemble_mean(np.array([[knowing], [ignorant]]), places[[0, 0]]), [[0.3, 0.25, 0.45]])
