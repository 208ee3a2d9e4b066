import json
import os
import shutil
import time

import pytest

import jaxsurg
from jaxsurg.cli import main
from tests.helpers import tiny


@pytest.fixture
def filled(simulated, tmp_path):
    """A cache with the frames of two datasets, and a file of the user's."""
    other = jaxsurg.simulate(tmp_path / "other", surgeons=2, trials=1, seconds=8, size=(16, 16), fps=5)
    for data in (simulated, other):
        jaxsurg.prepare(tiny(), data, tmp_path / "cache", quiet=True)
    (tmp_path / "cache/notes.txt").write_text("mine")
    return tmp_path / "cache"


def test_it_shows_each_dataset_and_removes_one_even_if_its_folder_is_gone(filled, simulated, tmp_path, capsys):
    assert main(["cache", "--cache", str(filled), "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert set(found["datasets"]) == {str(simulated), str(tmp_path / "other")} and found["freed_bytes"] == 0
    assert found["kinds"]["frames"] == sum(file.stat().st_size for file in filled.glob("frames/*")) > 0
    shutil.rmtree(tmp_path / "other")
    assert main(["cache", "--cache", str(filled), "--remove-dataset", "other"]) == 0
    assert str(simulated) in capsys.readouterr().out and len(list(filled.glob("frames/*"))) == 6
    assert main(["cache", "--cache", str(filled), "--remove-dataset", "other"]) == 2
    assert f"Give one of these: {simulated}" in capsys.readouterr().err


def test_old_entries_go_unless_a_dataset_has_used_them_since(filled, simulated):
    for file in filled.rglob("*"):
        os.utime(file, (time.time() - 10 * 24 * 3600,) * 2)
    jaxsurg.prepare(tiny(), simulated, filled, quiet=True)
    assert list(jaxsurg.cache_contents(filled, remove_older_than_days=5)["datasets"]) == [str(simulated)]
    assert len(list(filled.glob("frames/*"))) == 6
    assert jaxsurg.cache_contents(filled, remove_older_than_days=0)["kinds"] == {}
    assert (filled / "notes.txt").read_text() == "mine"
