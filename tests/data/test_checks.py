import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxsurg.data.checks import check_dataset
from jaxsurg.data.config import DataConfig
from jaxsurg.data.readers import open_dataset
from jaxsurg.data.recording import Segments, latest, step_count
from jaxsurg.errors import InputError
from tests.helpers import edit, encode_again


def lines(change):
    return lambda text: "\n".join(change(text.splitlines()))


def check(folder, cache, **options):
    return check_dataset(open_dataset(folder), DataConfig(**options), cache)


@given(st.sampled_from([5, 7.5, 25, 29.97, 30, 1000]), st.sampled_from([1, 3, 5, 30]), st.integers(1, 3000))
def test_a_stream_and_its_labels_meet_on_the_same_row(rate, hz, rows):
    edges = np.arange(rows + 1) / rate
    times = np.arange(step_count(edges[-1], hz)) / hz
    labels = Segments.from_spans(edges[:-1], edges[1:], (np.arange(rows) % 10).astype(str)).at(times, "0123456789")
    chosen = latest(edges[:-1], times)
    assert (labels == chosen % 10)[labels >= 0].all()
    assert (labels[:-1] >= 0).all()
    assert ((times - edges[chosen] > -0.0011) & (times - edges[chosen] < 1 / rate)).all()


def test_simulated_files_are_sound(simulated, cache):
    checked = check(simulated, cache)
    assert checked.problems == []
    assert [(fold.name, fold.test) for fold in checked.folds] == [(g, (f"{g}1", f"{g}2")) for g in "ABC"]
    assert checked.recordings["A1"].kinematics.shape == (120, 14)


def test_every_problem_is_reported_at_once(dataset, cache):
    (dataset / "A1.mp4").unlink()
    (dataset / "A2.mp4").write_text("not a video")
    edit(dataset / "B1_kinematics.csv", lines(lambda rows: rows[:-90]))
    edit(dataset / "B2_kinematics.csv", lines(lambda rows: [*rows[:5], rows[5].rsplit(",", 1)[0] + ",NaN", *rows[6:]]))
    edit(dataset / "C1_kinematics.csv", lines(lambda rows: rows[:100] + rows[200:]))
    edit(dataset / "C2_labels.csv", lambda text: text.replace("reach", "Reach"))
    with pytest.raises(InputError) as error:
        check(dataset, cache).require_sound()
    for cause in (
        "A1.mp4: no such file",
        "A2.mp4 is truncated, damaged or not a video",
        "B1_kinematics.csv ends at 21.0 s",
        "B2_kinematics.csv, line 6: column right_gripper holds 'NaN'",
        "C1_kinematics.csv has a hole from 3.3 s",
        "C2: the label 'Reach' differs from 'reach' only by case",
    ):
        assert cause in str(error.value)


def test_the_message_offers_exclude(dataset, cache):
    (dataset / "A1.mp4").unlink()
    with pytest.raises(InputError, match=r"--exclude A1$"):
        check(dataset, cache).require_sound()
    assert not check_dataset(open_dataset(dataset).without(["A1"]), DataConfig(), cache).problems
    assert not check(dataset, cache, streams=("kinematics",)).problems


def test_a_small_difference_in_length_is_ordinary(dataset, cache):
    edit(dataset / "B1_kinematics.csv", lines(lambda rows: rows[:-45]))
    checked = check(dataset, cache)
    assert (checked.problems, checked.recordings["B1"].steps) == ([], 120)


def test_labels_in_frames_are_caught(dataset, cache):
    (dataset / "A1_labels.csv").write_text("start_s,end_s,label\n0,240,reach\n")
    assert "Are their times in seconds" in check(dataset, cache).problems[0].message


def test_a_copy_across_the_split_is_caught(dataset, cache):
    shutil.copy(dataset / "A1.mp4", dataset / "B1.mp4")
    assert ("A1", "it has the same data as B1, which is on the other side of the split.") in check(
        dataset, cache
    ).problems


def test_a_copy_that_was_encoded_again_is_caught_by_its_labels(dataset, cache):
    encode_again(dataset / "A1.mp4", dataset / "B1.mp4")
    (dataset / "B1_labels.csv").write_text((dataset / "A1_labels.csv").read_text().replace("reach", "approach"))
    problems = check(dataset, cache, streams=("video",)).problems
    assert [(p.recording, p.message.split(",")[0]) for p in problems] == [
        ("A1", "its labels change at the same times as those of B1"),
        ("B1", "its labels change at the same times as those of A1"),
    ]


@pytest.mark.parametrize(
    ("changes_s", "recordings"),
    [((3, 7, 12, 18), "A1 B1 C1"), ((4, 8, 12, 16, 20), "A1 B1"), ((3, 7, 12), "A1 B1")],
    ids=["shared by three groups", "regular", "too few to tell"],
)
def test_the_label_times_of_a_timed_exercise_are_no_sign_of_a_copy(dataset, cache, changes_s, recordings):
    rows = [f"{time_s},{('reach', 'lift')[n % 2]}" for n, time_s in enumerate((0, *changes_s))]
    for name in recordings.split():
        (dataset / f"{name}_labels.csv").write_text("\n".join(["time_s,label", *rows]))
    assert check(dataset, cache).problems == []


def test_columns_are_matched_by_name(dataset, simulated, cache):
    edit(dataset / "A1_kinematics.csv", lines(lambda rows: [",".join(row.split(",")[::-1]) for row in rows]))
    np.testing.assert_equal(*(check(d, cache).recordings["A1"].kinematics for d in (dataset, simulated)))
    edit(dataset / "A1_kinematics.csv", lambda text: text.replace("left_x", "lx"))
    assert "in the columns left_x, lx" in check(dataset, cache).problems[0].message


def test_labels_can_be_renamed_and_ignored(simulated, cache):
    checked = check(simulated, cache, rename=(("inspect", "hold"), ("squeeze", "hold")), ignore=("hold", "lift"))
    assert checked.classes(list(checked.recordings)) == ["exchange", "place", "reach"]


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.full((120, 4), np.nan), "row 0 holds NaN"),
        (np.ones((120, 5)), "where others have"),
        (np.ones(120), "not \\(time"),
    ],
)
def test_bad_features(dataset, cache, array, cause):
    for number, name in enumerate("ABC"):
        np.save(dataset / f"{name}.npy", np.full((120, 4), number) if number else array)
    (dataset / "manifest.csv").write_text(
        "id,hz,features,labels\n" + "".join(f"{n},5,{n}.npy,{n}1_labels.csv\n" for n in "ABC")
    )
    with pytest.raises(InputError, match=rf"A\.npy.*{cause}"):
        check(dataset, cache, streams=("video",)).require_sound()
