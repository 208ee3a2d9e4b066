"""Kinematics as people and robots save them."""

import tracemalloc

import numpy as np
import pytest

from jaxsurg.data.kinematics import file
from jaxsurg.data.kinematics.stream import Findings, read_kinematics
from jaxsurg.data.recording import Source
from jaxsurg.data.tables import parsing
from jaxsurg.errors import InputError
from tests.data.test_tables import SAVED

KINEMATICS = "time_s,x,grip\n0.0,1.5,-2\n0.5,2.25,3e-1\n1.0,-0.5,4\n"
EPOCH = 1_700_000_000
MILLISECONDS = [0, 1, 2, 750, 1001]


@pytest.fixture
def read(tmp_path):
    """Reads texts as the consecutive parts of one stream."""

    def read(*texts, patterns=None, skip_blanks=False, findings=None, **source):
        for number, text in enumerate(texts):
            (tmp_path / f"table{number}.csv").write_bytes(text.encode())
        return read_kinematics(Source(tmp_path / "table*.csv", **source), patterns, skip_blanks, findings)

    return read


def table(header, rows):
    return f"{header},x\n" + "".join(f"{row},{i % 2}\n" for i, row in enumerate(rows))


@pytest.mark.parametrize("save", [*SAVED.values(), lambda t: t.replace(",", "    ")], ids=[*SAVED, "spaces"])
def test_kinematics_however_saved(read, save):
    times, values, columns = read(save(KINEMATICS))
    assert (times.tolist(), columns) == ([0, 0.5, 1], ("x", "grip"))
    np.testing.assert_allclose(values, [[1.5, -2], [2.25, 0.3], [-0.5, 4]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("time_s,x\n0,1\n1,nan\n", "line 3: column x holds 'nan'"),
        ("time_s,x,y\n0,1,2\n1,,2\n", "line 3: column x is empty"),
        ("time_s,x,y\n0,1 mm,2\n1,2 mm,2\n", "line 2: column x holds '1 mm'"),
        ("time_s,x,y\n0,lost,2\n1,lost,2\n2,1,2\n", "line 2: column x holds 'lost'"),
        ("time_s,x\n0,1\n1,1e40\n", "line 3: a value is too large"),
        ("time_s,x\n1,1\n0,1\n", "line 3: time_s goes backwards"),
        ("time_s,x\n0,1\n,1\n", "line 3: column time_s is empty"),
        ("time_s,x\n1700000000000,1\n1700000000001,1\n", "line 2: time_s is too large for a time in s"),
        ("%time,x\n1.7E+18,1\n1.7E+18,2\n", "most rows have the same %time"),
        ("time_s,x,x\n0,1,2\n", "two columns named x"),
        ('time_s,x,note\n0,1,a\n1,2,"\n2,3,"\n', "line 3: a quotation mark"),
        ("x,y\n1,2\n", "no time_s column"),
        ("time_s,x\n", "no rows"),
        ("", "is empty"),
    ],
)
def test_bad_kinematics_name_the_file_and_cause(read, text, cause):
    with pytest.raises(InputError, match=rf"table0\.csv.*{cause}"):
        read(text)


def test_counters_labels_and_text_are_left_out_with_a_note_unless_named(read):
    text, findings = "Frame,x,label,remarks,day,empty\n0,1,3,G1,2024-05-01,\n1,2,3,,2024-05-01,\n", Findings()
    assert read(text, hz=5, findings=findings).columns == ("x",)
    assert [note.split()[3] for note in findings.notes] == ["frame", "label", "remarks", "day", "empty"]
    assert read(text, hz=5, patterns=["Frame", "*"]).columns == ("frame", "x")
    with pytest.raises(InputError, match="looks like a time or counter"):
        read("0.0,7\n0.2,3\n0.4,5\n", hz=5)


@pytest.mark.parametrize(
    ("header", "write"),
    [
        ("time_ms", lambda ms: ms),
        ("Time [µs]", lambda ms: ms * 1000),
        ("timestampNs", lambda ms: ms * 10**6),
        ("Seconds", lambda ms: ms / 1000),
        ("robot_time_ms", lambda ms: ms),
        ("timestamp", lambda ms: f"{EPOCH + ms // 1000}.{ms % 1000:03}000123"),
        ("time", lambda ms: EPOCH * 1000 + ms),
        ("unix_time", lambda ms: (EPOCH * 1000 + ms) * 1000),
        ("t", lambda ms: (EPOCH * 1000 + ms) * 10**6 + 123),
        ("received", lambda ms: EPOCH * 1000 + ms),
        ("secs,nsecs", lambda ms: f"{EPOCH + (ms + 500) // 1000},{(ms + 500) % 1000 * 10**6}"),
        ("tv_sec,tv_usec", lambda ms: f"{ms // 1000},{ms % 1000 * 1000}"),
        ("header.stamp.sec,header.stamp.nanosec", lambda ms: f"{35 + ms // 1000},{ms % 1000 * 10**6}"),
        ("timestamp", lambda ms: f"2024-05-01T10:00:0{ms / 1000:.3f}+02:00"),
        ("Date Time", lambda ms: f"2024-05-01 10:00:0{ms / 1000:g}"),
        ("%time", lambda ms: (2000 + ms) * 10**6),
        ("%time,field.header.stamp", lambda ms: f"{(EPOCH * 1000 + ms) * 10**6},0"),
        ("%time,field.header.stamp", lambda ms: f"{(EPOCH * 1000 + ms) * 10**6},{EPOCH * 10**9 + ms if ms else 0}"),
        ("%time,field.header.stamp", lambda ms: f"{(EPOCH * 1000 + 2 * ms) * 10**6},{(EPOCH * 1000 + ms) * 10**6}"),
        ("t,time_ms", lambda ms: f"{MILLISECONDS.index(ms)},{ms}"),
    ],
)
def test_clocks_of_every_form_give_the_same_times(read, header, write):
    times, _, columns = read(table(header, map(write, MILLISECONDS)).replace("\n", "\n\n", 2))
    np.testing.assert_allclose(times, np.divide(MILLISECONDS, 1000), rtol=0, atol=1e-12)
    assert columns == ("x",)


def test_a_row_of_units_typographic_minus_signs_and_remarks_with_numbers(read):
    times, values, columns = read('Time,x,y,note\nms,mm,mm,-\n0,\u22121,2,"44 mm, then 49 mm"\n500,3,4,\n')
    assert (times.tolist(), values.tolist(), columns) == ([0, 0.5], [[-1, 2], [3, 4]], ("x", "y"))
    assert read("Start time,10:00\nx,y\n1,2\n", hz=5).columns == ("x", "y")


def test_a_rostopic_log_of_joint_states(read):
    header = "%time,field.header.seq,field.header.stamp,field.header.frame_id,field.name0,field.position0\n"
    rows = [f"{EPOCH * 10**9 + i * 10**8},{i},0,,joint_1,{i / 2}\n" for i in (0, 1, 5)]
    times, values, columns = read(header + "".join(rows))
    assert (times.tolist(), values.tolist(), columns) == ([0, 0.1, 0.5], [[0], [0.5], [2.5]], ("field.position0",))


def test_a_clock_that_counts_rows_is_timed_by_the_rate(read):
    assert read(table("t", [1, 2, 3, 5]), hz=10).times.tolist() == [0, 0.1, 0.2, 0.4]
    assert read(table("time_s", [0, 1, 2]), hz=10).times.tolist() == [0, 1, 2]
    assert read(table("t", [0, 0.5, 1]), hz=10).times.tolist() == [0, 0.5, 1]
    assert read("t,x\n0,\n1,5\n2,6\n3,7\n", hz=10, skip_blanks=True).times.tolist() == [0.1, 0.2, 0.3]


def test_a_clock_too_coarse_for_its_rows_needs_the_rate(read):
    text = table("timestamp", [EPOCH + i // 4 for i in range(8)])
    assert read(text, hz=4).times.tolist() == [i / 4 for i in range(8)]
    with pytest.raises(InputError, match="most rows have the same timestamp"):
        read(text)


def test_parts_follow_on_in_natural_order(tmp_path):
    for part in (10, 2):
        (tmp_path / f"k{part}.csv").write_text(f"time_s,a_x,b_x\n0,{part},0\n1,{part},0\n")
    times, values, _ = read_kinematics(Source(tmp_path / "k*.csv", offset_s=0.5), ["a_*"])
    assert (times.tolist(), values.tolist()) == ([0.5, 1.5, 2.5, 3.5], [[2], [2], [10], [10]])


def test_epoch_time_runs_on_through_parts(read):
    first, second = (table("time", [EPOCH + start, EPOCH + start + 0.5]) for start in (0, 2))
    assert read(first, second, offset_s=-1).times.tolist() == [-1, -0.5, 1, 1.5]
    assert read(first, second, offset_s=-EPOCH + 0.25).times.tolist() == [0.25, 0.75, 2.25, 2.75]
    with pytest.raises(InputError, match=r"table1\.csv starts 2\.500 s before"):
        read(second, first)
    with pytest.raises(InputError, match="another kind of clock"):
        read(first, table("time", [0, 0.5]))


def test_blocks_change_neither_values_nor_lines(read, monkeypatch):
    text = "time_s,x,pedal,note\n" + "".join(f'{i / 8},{i // 90 * 0.1:g},{i > 9},"a\nb"\n' for i in range(200)) + "\n"
    whole = read(text)
    assert whole.columns == ("x", "pedal")
    monkeypatch.setattr(parsing, "BLOCK_CHARACTERS", 300)
    np.testing.assert_equal(tuple(read(text)), tuple(whole))
    with pytest.raises(InputError, match="line 403: column x holds 'lost'"):
        read(text + "25,lost,True,\n")
    with pytest.raises(InputError, match="line 403"):
        read(text + "25,1,True,a,b\n")


def test_reading_takes_less_than_twice_the_size_of_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(parsing, "BLOCK_CHARACTERS", 2**16)
    rows = "".join(f"{i / 1000:.3f}" + ",-0.1234" * 14 + "\n" for i in range(30_000))
    (path := tmp_path / "k.csv").write_text("time_s," + ",".join(f"c{i}" for i in range(14)) + "\n" + rows)
    tracemalloc.start()
    try:
        assert read_kinematics(Source(path)).values.shape == (30_000, 14)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 1.5 * path.stat().st_size


def test_running_out_of_memory_names_the_file(read, monkeypatch):
    def fail(*_):
        raise MemoryError

    monkeypatch.setattr(file.Column, "add", fail)
    with pytest.raises(InputError, match=r"table0\.csv: ran out of memory"):
        read(KINEMATICS)
