import numpy as np
import pytest

from jaxsurg.data.checks import check_dataset
from jaxsurg.data.config import DataConfig
from jaxsurg.data.labels import load_labels
from jaxsurg.data.readers import open_dataset
from jaxsurg.data.splits import make_folds


def test_release_layout(tmp_path, cache):
    task = tmp_path / "Knot_Tying"
    for folder in ("transcriptions", "kinematics/AllGestures"):
        (task / folder).mkdir(parents=True)
    for number, trial in enumerate(("B001", "C001", "C002")):
        table = np.arange(76) + 100 * np.arange(30)[:, None] + number / 4
        np.savetxt(task / f"kinematics/AllGestures/Knot_Tying_{trial}.txt", table, "%15.8f", "")
        if trial != "C002":
            (task / f"transcriptions/Knot_Tying_{trial}.txt").write_bytes(b"7 12 G12 \r\n13 19 G1 \r\n")
    checked = check_dataset(open_dataset(task), DataConfig(streams=("kinematics",)), cache)
    assert (checked.problems, [fold.name for fold in checked.folds]) == ([], ["B", "C"])
    first = checked.recordings["Knot_Tying_B001"]
    assert first.labels.at(first.times, ["G1", "G12"]).tolist() == [-1, 1, 0, 0, -1]
    row = dict(zip(first.columns, first.kinematics[1]))
    assert (len(row), row["left_x"], row["right_x"], row["right_gripper"]) == (14, 657, 638, 656)


def test_real_suturing(shared):
    dataset = open_dataset(shared / "jigsaws/Suturing")
    labels = [load_labels(r.streams["labels"]) for r in dataset.recordings]
    assert (len(labels), sum(len(x.labels) for x in labels)) == (39, 793)
    assert sum((x.ends - x.starts).sum() for x in labels) * 30 == pytest.approx(129_166)
    assert make_folds(dataset, "official", 5) == make_folds(dataset, "leave-one-group-out", 5)
    assert all(i.endswith("003") for i in make_folds(dataset, "super-trial-out", 5)[2].test)
