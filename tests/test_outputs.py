"""The rules by which any output replaces a file."""

import os
import shutil
from pathlib import Path

import pytest

from jaxsurg import InputError
from jaxsurg.data.input_files import stream_files
from jaxsurg.outputs import OutputFile, OutputFolder, receipts
from jaxsurg.storage import as_path, write_text


@pytest.fixture(autouse=True)
def own_receipts(tmp_path, monkeypatch):
    monkeypatch.setenv("JAXSURG_CACHE", str(tmp_path / "cache"))


@pytest.fixture(params=["disk", "bucket"])
def place(request, tmp_path):
    return tmp_path / "place" if request.param == "disk" else as_path(request.getfixturevalue("bucket") + "/place")


def write_file(path, text, kind="prediction", **options):
    with OutputFile(path, kind, **options).replacing() as scratch:
        scratch.write_text(text)


def write_folder(folder, files, **options):
    with OutputFolder(folder, "report", **options).replacing(must_go=["frames"]) as staged:
        for name, text in files.items():
            write_text(staged / name, text)


def contents(folder):
    files = [path for path in folder.glob("**/*") if path.is_file() and not path.name.startswith(".")]
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


def test_only_an_unedited_file_of_the_same_kind_is_replaced(place):
    path = place / "a.csv"
    write_file(path, "first")
    write_file(path, "second")
    assert [file.name for file in place.iterdir()] == ["a.csv"]
    with pytest.raises(InputError, match=r"a\.csv would be lost"):
        write_file(path, "boxes", kind="detection")
    write_text(path, "sec0nd")
    with pytest.raises(InputError, match=r"a\.csv would be lost.*--overwrite"):
        write_file(path, "third")
    assert path.read_text() == "sec0nd"
    write_file(path, "third", overwrite=True)
    assert path.read_text() == "third"


def test_a_copy_of_an_output_is_known_through_the_cache(tmp_path):
    write_file(tmp_path / "a.csv", "first")
    shutil.copyfile(tmp_path / "a.csv", tmp_path / "b.csv")
    write_file(tmp_path / "b.csv", "second")
    assert (tmp_path / "b.csv").read_text() == "second"


def test_an_output_is_known_without_the_cache(tmp_path):
    try:
        os.setxattr(tmp_path, receipts.ATTRIBUTE, b"")
    except (OSError, AttributeError):
        pytest.skip("needs a file system with extended attributes")
    write_file(tmp_path / "a.csv", "first")
    shutil.rmtree(tmp_path / "cache")
    write_file(tmp_path / "a.csv", "second")
    assert (tmp_path / "a.csv").read_text() == "second"


@pytest.mark.parametrize(
    ("stream", "out"),
    [
        ("data/part1.csv", "data/../data/part1.csv"),
        ("data/part1.csv", "soft.csv"),
        ("soft.csv", "data/part1.csv"),
        ("data/part1.csv", "hard.csv"),
        ("data/part*.csv", "linked/part1.csv"),
        ("data/part*.csv", "data/part_predicted.csv"),
        ("data/part{fold}.csv", "data/part1.csv"),
    ],
)
def test_an_input_is_never_replaced_under_any_name(tmp_path, monkeypatch, stream, out):
    monkeypatch.chdir(tmp_path)
    write_text(Path("data/part1.csv"), "mine")
    Path("soft.csv").symlink_to("data/part1.csv")
    Path("hard.csv").hardlink_to("data/part1.csv")
    Path("linked").symlink_to("data")
    with pytest.raises(InputError, match="one of this command's inputs"):
        write_file(Path(out), "new", inputs=stream_files([Path(stream)], ["1"]), overwrite=True)
    assert contents(Path("data")) == {"part1.csv": "mine"}


def test_a_part_of_an_input_is_kept_wherever_it_is(place):
    write_text(place / "part1.csv", "mine")
    inputs = stream_files([place / "part*.csv"])
    with pytest.raises(InputError, match="one of this command's inputs"):
        write_file(place / "part1.csv", "new", inputs=inputs, overwrite=True)
    write_file(place / "out.csv", "new", inputs=inputs)
    assert contents(place) == {"part1.csv": "mine", "out.csv": "new"}


def test_what_is_no_file_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "file").touch()
    for path, cause in ((tmp_path, "folder"), (tmp_path / "pipe", "device"), (tmp_path / "file/a.csv", "is a file")):
        with pytest.raises(InputError, match=cause):
            OutputFile(path, "prediction", overwrite=True).require_replaceable()


def test_a_folder_loses_its_stale_files_and_keeps_the_users(place):
    write_folder(place, {"page": "1", "old/stale": "1", "edited": "1", "frames": "1"})
    write_text(place / "notes", "mine")
    write_text(place / "edited", "mine")
    write_folder(place, {"page": "2"})
    assert contents(place) == {"page": "2", "notes": "mine", "edited": "mine"}
    assert not (place / "old").exists()
    with pytest.raises(InputError, match="notes would be lost"):
        write_folder(place, {"page": "3", "notes": "3"})
    assert contents(place)["page"] == "2"


def test_a_file_that_must_go_does_not_stay_because_it_was_edited(place):
    write_folder(place, {"page": "1", "frames": "1"})
    write_text(place / "frames", "cropped")
    with pytest.raises(InputError, match="frames would be lost"):
        write_folder(place, {"page": "2"})
    write_folder(place, {"page": "2"}, overwrite=True)
    assert contents(place) == {"page": "2"}


def test_a_folder_that_was_interrupted_halfway_can_be_written_on_another_machine(tmp_path, monkeypatch):
    write_folder(tmp_path / "out", {"a": "1", "b": "1", "c": "1"})
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        moved = []

        def move_once(source, target):
            if moved:
                raise KeyboardInterrupt
            moved.append(source.replace(target))

        patch.setattr(OutputFolder, "_move", staticmethod(move_once))
        write_folder(tmp_path / "out", {"a": "2", "b": "2"})
    assert sorted(contents(tmp_path / "out").values()) == ["1", "2"]
    monkeypatch.setattr(receipts, "has_receipt", lambda *_: False)
    write_folder(tmp_path / "out", {"a": "3", "b": "3"})
    assert contents(tmp_path / "out") == {"a": "3", "b": "3"}
