"""Columns that hold the labels or the time are no inputs, whatever they are called."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from jaxsurg.data import prepared
from jaxsurg.data.align import align
from jaxsurg.data.checks import check_dataset
from jaxsurg.data.config import DataConfig
from jaxsurg.data.readers import open_dataset
from jaxsurg.data.recording import Fold
from jaxsurg.training.hosts import Hosts
from jaxsurg.training.sharing import open_checked

CONFIG = DataConfig(streams=("kinematics",))
ROW = np.arange(240)
TIME = ROW / 10
ORDERS = ("abcd", "dcab", "badc")
"""The classes of each recording, in equal spans."""


def write(folder, extra, orders=ORDERS, moving=True):
    """Recordings with a column `extra(code, number, rng)`, where `code` is each row's class or -1."""
    folder.mkdir(exist_ok=True)
    for number, order in enumerate(orders):
        rng, length = np.random.default_rng(number), 24 / len(order)
        code = np.array(["abcd".find(label) for label in order])[(TIME // length).astype(int)]
        x = rng.normal(size=len(ROW)) if moving else number
        table = pd.DataFrame({"time_s": TIME, "x": x, "extra": extra(code, number, rng)})
        table.to_csv(folder / f"k{number}.csv", index=False)
        spans = "".join(f"{i * length},{(i + 1) * length},{label}\n" for i, label in enumerate(order))
        (folder / f"l{number}.csv").write_text("start_s,end_s,label\n" + spans)
    rows = "".join(f"r{number},k{number}.csv,l{number}.csv\n" for number in range(len(orders)))
    (folder / "manifest.csv").write_text("id,kinematics,labels\n" + rows)
    return open_dataset(folder)


def inputs(dataset, cache, only=None, **options):
    checked = check_dataset(dataset, replace(CONFIG, **options), cache, only)
    assert checked.problems == []
    (columns,) = {r.columns for r in checked.recordings.values()}
    assert all(r.kinematics.shape[1] == len(columns) for r in checked.recordings.values())
    return columns, " ".join(checked.notes())


def label(code, number, rng):
    return code


LABEL_COLUMNS = {
    "codes": (label, ORDERS),
    "a row late": (lambda code, *_: np.roll(code, 1) / 7, ("abcd" * 4, "dcab" * 4)),
    "numbered afresh in each file": (lambda code, *_: pd.factorize(code)[0], ORDERS),
    "two classes share a code": (lambda code, *_: code.clip(max=2), ORDERS),
    "some classes in each recording": (label, ("ab", "bc", "cd")),
    "one class in each recording": (label, "abcabc"),
    "blank in unlabelled time": (lambda code, *_: np.where(code < 0, np.nan, code), ("a-bc", "cb-a")),
    "stale in unlabelled time": (lambda code, _, rng: np.where(code < 0, rng.random(240), code), ("a-bc", "cb-a")),
}
CLOCKS = {
    "epoch seconds": lambda _, number, rng: 1.7e9 + number * 86400 + TIME + rng.normal(0, 0.005, 240),
    "epoch nanoseconds": lambda *_: 1_700_000_000 * 10**9 + ROW * 10**8,
    "uptime": lambda *_: 9e7 + TIME,
    "whole seconds": lambda *_: ROW // 10,
    "counter": lambda *_: ROW + 500,
    "countdown": lambda *_: 1 - TIME / 24,
    "reset in one recording": lambda _, number, __: TIME % 12 if number == 0 else TIME,
}
SIGNALS = {
    "constant": lambda *_: 1.7e9,
    "parked arm": lambda _, number, rng: number + rng.integers(0, 2, 240) * 1e-4,
    "pedal of one class": lambda code, *_: (code == 1) * 1,
    "gripper of three levels": lambda *_: ROW // 17 % 3,
    "level and noise": lambda code, _, rng: code + rng.normal(0, 0.01, 240),
    "one steady move": lambda *_: TIME.clip(5, 15),
    "slow drift": lambda _, __, rng: np.sqrt(TIME),
    "a ramp in one recording": lambda _, number, rng: TIME if number == 0 else rng.random(240),
}


@pytest.mark.parametrize(("extra", "orders"), LABEL_COLUMNS.values(), ids=LABEL_COLUMNS)
def test_a_column_of_labels_is_left_out(tmp_path, cache, extra, orders):
    columns, notes = inputs(write(tmp_path, extra, orders), cache)
    assert columns == ("x",)
    assert "extra is not an input, since it takes a constant for each class" in notes


@pytest.mark.parametrize("options", [{"rename": (("a", "b"), ("c", "d"))}, {"ignore": ("a", "b")}])
def test_a_column_of_labels_is_found_when_labels_are_merged_or_ignored(tmp_path, cache, options):
    assert inputs(write(tmp_path, label), cache, **options)[0] == ("x",)


@pytest.mark.parametrize("extra", CLOCKS.values(), ids=CLOCKS)
def test_a_second_clock_is_left_out(tmp_path, cache, extra):
    columns, notes = inputs(write(tmp_path, extra), cache)
    assert columns == ("x",)
    assert "extra is not an input, since it is linear in time" in notes


@pytest.mark.parametrize("extra", SIGNALS.values(), ids=SIGNALS)
def test_ordinary_signals_raise_no_alarm(tmp_path, cache, extra):
    columns, notes = inputs(write(tmp_path, extra), cache)
    assert columns == ("x", "extra")
    assert ("24 times their scale" in notes) if extra is SIGNALS["a ramp in one recording"] else not notes


def test_a_constant_of_each_recording_is_not_a_label(tmp_path, cache):
    assert inputs(write(tmp_path, lambda _, number, __: number, "abc"), cache) == (("x", "extra"), "")


def test_steady_motion_is_kept_where_nothing_else_moves(tmp_path, cache):
    assert inputs(write(tmp_path, CLOCKS["countdown"], moving=False), cache)[0] == ("x", "extra")
    assert inputs(write(tmp_path, CLOCKS["epoch nanoseconds"], moving=False), cache)[0] == ("x",)


@pytest.mark.parametrize("extra", [label, CLOCKS["counter"]])
def test_only_an_exact_name_keeps_such_a_column(tmp_path, cache, extra):
    dataset = write(tmp_path, extra)
    assert inputs(dataset, cache, columns=("x", "Extra")) == (("x", "extra"), "")
    assert inputs(dataset, cache, columns=("x", "ex*"))[0] == ("x",)
    problems = check_dataset(dataset, replace(CONFIG, columns=("ex*",)), cache).problems
    assert "has no inputs besides clocks and labels" in problems[0].message
    stored_run = replace(CONFIG, columns=("extra", "time_s"))
    assert align(dataset.recordings[0], ["kinematics"], stored_run, [], cache).columns == ("extra", "time_s")


def test_a_column_that_only_some_recordings_have_is_left_out_too(tmp_path, cache):
    dataset = write(tmp_path, label)
    pd.read_csv(tmp_path / "k0.csv").drop(columns="extra").to_csv(tmp_path / "k0.csv", index=False)
    assert inputs(dataset, cache)[0] == ("x",)


def test_the_inputs_do_not_depend_on_the_chosen_folds(tmp_path, cache):
    dataset = write(tmp_path, lambda code, number, rng: code if number < 2 else rng.random(240))
    folds = Fold("1", ("r0",), ("r1",)), Fold("2", ("r0",), ("r2",))
    dataset = replace(dataset, splits={"official": folds})
    assert inputs(dataset, cache, ["1"])[0] == inputs(dataset, cache)[0] == ("x", "extra")


def test_a_prepared_dataset_keeps_its_inputs_and_notes(tmp_path, cache):
    config = replace(CONFIG, ignore=("a",))
    checked = check_dataset(write(tmp_path / "study", label), config, cache)
    prepared.store(checked, config, cache)
    shutil.rmtree(tmp_path / "study")
    again = open_checked(tmp_path / "study", config, cache, None, (), Hosts())
    assert (again.recordings["r0"].columns, again.notes()) == (("x",), checked.notes())
    assert again.describe(again.folds[0]) == checked.describe(checked.folds[0])


def test_a_counter_without_a_rate_is_not_taken_for_seconds(tmp_path, cache):
    dataset = write(tmp_path, SIGNALS["constant"])
    table = pd.read_csv(tmp_path / "k0.csv")
    table.drop(columns="time_s").assign(t=ROW).to_csv(tmp_path / "k0.csv", index=False)
    (problem,) = check_dataset(dataset, CONFIG, cache).problems
    assert "If it counts rows, set hz" in problem.message
