"""`check` on kinematics in other units, with sentinel values, or of a frozen robot."""

import numpy as np
import pandas as pd
import pytest

import jaxsurg
from jaxsurg.data.config import DataConfig


def problems(dataset, change, names=("B1",)):
    for name in names:
        table = pd.read_csv(file := dataset / f"{name}_kinematics.csv", index_col="time_s")
        change(table)
        table.to_csv(file)
    found = jaxsurg.check(dataset, DataConfig(streams=("kinematics",)))["problems"]
    return {problem["recording"]: problem["message"] for problem in found}


@pytest.mark.parametrize(
    ("pattern", "factor"), [("_v?[xyz]", 1000), ("_v?[xyz]", 0.01), ("left_x", 100), ("grip", 57.3)]
)
def test_a_recording_in_other_units_is_named_with_its_columns(dataset, pattern, factor):
    def scale(table):
        table[table.filter(regex=pattern).columns] *= factor

    found = problems(dataset, scale, ("B1", "B2"))
    assert list(found) == ["B1", "B2"] and "B1_kinematics.csv has left_" in found["B1"] and "same units" in found["B1"]


@pytest.mark.parametrize("names", [("B1",), ("A1", "A2", "B1", "B2", "C1", "C2")])
def test_a_sentinel_is_named_even_if_every_recording_has_one(dataset, names):
    def lose_a_reading(table):
        table.iloc[300:306, :2] = -9999

    found = problems(dataset, lose_a_reading, names)
    assert (
        tuple(found) == names and "has -9999 at 10.0 s, which dwarfs the other values of left_x, left_y" in found["B1"]
    )


def test_a_frozen_robot_is_named(dataset):
    def freeze(table):
        table.iloc[:] = table.iloc[0].to_numpy()

    assert "as if the robot had frozen" in problems(dataset, freeze)["B1"]


@pytest.mark.parametrize("names", [("B1",), ("A1", "A2", "B1", "B2", "C1")])
def test_an_arm_that_is_parked_in_few_or_most_recordings_is_ordinary(dataset, names):
    def park(table):
        left = table.filter(like="left_").columns
        resting = [0 if "_v" in name else table[name].iloc[0] for name in left]
        table[left] = resting + np.random.default_rng(0).normal(0, 1e-5, (len(table), len(left)))

    assert not problems(dataset, park, names)
