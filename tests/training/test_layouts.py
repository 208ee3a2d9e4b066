"""Which devices a large model's members get, and that this changes no result."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from jaxsurg.data.store import Store
from jaxsurg.training import feed, memory
from jaxsurg.training.engine import Engine
from jaxsurg.training.feed import Feed, Uploads
from jaxsurg.training.layout import DataParallel, Stacked
from jaxsurg.training.weights import load_curves, load_tensors
from tests.helpers import assert_close, normal
from tests.training.test_engine import MEMBERS, STORES, line


@pytest.mark.parametrize(
    ("members", "devices", "expected"),
    [
        (8, 1, ("DataParallel", 4)),
        (8, 4, ("Stacked", 4)),
        (8, 8, ("Stacked", 8)),
        (5, 4, ("Stacked", 3)),
        (5, 8, ("Stacked", 5)),
        (3, 8, ("Groups", 3, 2)),
        (2, 6, ("Groups", 2, 2)),
        (1, 8, ("DataParallel", 4)),
    ],
)
def test_a_batch_is_shared_only_by_devices_that_would_be_left_over(monkeypatch, members, devices, expected):
    for kind in ("DataParallel", "Stacked", "Groups"):
        monkeypatch.setattr(memory, kind, lambda *a, kind=kind, **_: (kind, *(x for x in a if isinstance(x, int))))
    gpus = [SimpleNamespace(platform="gpu")] * devices
    assert memory.choose_layout(line(stacked=False), MEMBERS[:1] * members, gpus) == expected


def test_members_of_different_lengths_train_side_by_side_and_resume_exactly(tmp_path, cache, log):
    def fit(name, stack, **options):
        stage = replace(line(stacked=False, **options), steps=lambda member: {"A": 23, "B": 57}[member.fold.name])
        engine = Engine(tmp_path / name, cache, log, stack, checkpoint_s=0)
        files = [engine.weights_file(member, "line") for member in engine.fit(stage, STORES, MEMBERS[:2])]
        return [(load_tensors(file)["params/line"], load_curves(file)) for file in files]

    side_by_side = fit("side by side", 2)
    assert [curves["step"][-1] for _, curves in side_by_side] == [23, 57]
    assert_close(side_by_side, fit("one by one", 1), 1e-2)
    with pytest.raises(ConnectionError):
        fit("resumed", 2, interrupt_at=55)
    assert list(tmp_path.glob("resumed/fold-B/seed-0/line.checkpoints/*.zip"))
    np.testing.assert_equal(fit("resumed", 2), side_by_side)


def test_a_store_of_files_is_uploaded_once_for_all_layouts(tmp_path, monkeypatch):
    np.save(tmp_path / "a.npy", normal(9, 3))
    uploaded, upload, uploads = [], feed._upload, Uploads()
    monkeypatch.setattr(feed, "_upload", lambda *arguments: uploaded.append(1) or upload(*arguments))
    for layout in (Stacked(1), DataParallel(4), DataParallel(4)):
        resident = Feed({"x": Store({"a": tmp_path / "a.npy"})}, layout, 10**6, uploads).resident["x"]
        np.testing.assert_equal(np.asarray(resident), normal(9, 3))
        assert resident.sharding == layout.common
    assert len(uploaded) == 1
    uploads.keep_only([])
    assert not uploads.holds(Store({"a": tmp_path / "a.npy"}), layout)
