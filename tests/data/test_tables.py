"""Label tables as people save them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxsurg.data.labels import read_labels, write_labels
from jaxsurg.data.recording import Segments
from jaxsurg.data.tables.parsing import spelling
from jaxsurg.errors import InputError

SPANS = "start_s,end_s,label\n0.0,1.5,reach\n2.0,3.0,lift\n"
SAMPLES = "time_s,label\n0.0,reach\n0.5,reach\n1.0,reach\n1.5,\n2.0,lift\n2.5,lift\n"
SAVED = {
    "clean": lambda t: t,
    "tabs": lambda t: t.replace(",", "\t"),
    "decimal commas": lambda t: t.replace(",", ";").replace(".", ","),
    "spaces after commas": lambda t: t.replace(",", ", "),
    "bom and crlf": lambda t: "\ufeff" + t.replace("\n", "\r\n"),
    "header case": lambda t: t.replace("_s", " (S)").replace("label", "Label").replace("grip", "GRIP"),
    "blank rows": lambda t: "\n" + t.replace("\n", "\n\n,,\n" if t.count(",") > 7 else "\n\n"),
    "title": lambda t: "Trial 3, left camera\n\n" + t,
    "quoted": lambda t: '"' + t.strip().replace(",", '","').replace("\n", '"\n"') + '"',
    "trailing separator": lambda t: t.replace("\n", ",\n"),
    "index column": lambda t: "".join(f"{i - 1 if i else ''},{line}\n" for i, line in enumerate(t.splitlines())),
}


@pytest.fixture
def file(tmp_path):
    def write(text):
        (tmp_path / "table.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / "table.csv"

    return write


def listed(segments):
    return list(zip(segments.starts.tolist(), segments.ends.tolist(), segments.labels.tolist()))


@pytest.mark.parametrize("text", [SPANS, SAMPLES], ids=["spans", "samples"])
@pytest.mark.parametrize("save", [*SAVED.values(), lambda t: t.split("\n", 1)[1]], ids=[*SAVED, "no header"])
def test_label_tables_however_saved(file, text, save):
    assert listed(read_labels(file(save(text)), duration_s=3)) == [(0, 1.5, "reach"), (2, 3, "lift")]


@pytest.mark.parametrize(
    "text",
    [
        "1 knot\n1 knot\n-\nNA\n",
        "\ufeffLabel\r\n1 knot \r\n1 knot\r\n-\r\nNA",
        "1 knot\n1 knot\n\nNA\n",
        '"1 knot"\n\n"1 knot"\n-\n\nNA\n\n',
    ],
)
def test_one_label_per_line(file, text):
    assert listed(read_labels(file(text), hz=2, duration_s=2)) == [(0, 1, "1 knot"), (1.5, 2, "NA")]


def test_rows_that_mark_changes_hold_until_the_next_and_the_end(file):
    assert listed(read_labels(file("time_s,label\n0,a\n1,b\n9,a\n"), duration_s=30)) == [
        (0, 1, "a"),
        (1, 9, "b"),
        (9, 30, "a"),
    ]


def test_rows_missing_from_samples_are_unlabelled(file):
    assert listed(read_labels(file("time_s,label\n0,a\n1,a\n2,a\n9,a\n10,a\n"), duration_s=30)) == [
        (0, 3, "a"),
        (9, 11, "a"),
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("start_s,end_s,label\n0,2,a\n\n1,3,b\n", "line 4: b overlaps a of line 2"),
        ("start_s,end_s,label\n3,2,a\n", "line 2: the label ends at 2 s"),
        ("start_s,end_s,label\n0,2 s,a\n", "line 2: column end_s holds '2 s'"),
        ("start_s,end_s,label\n0,5,1,5,a\n", "line 2: the row has more cells"),
        ("time_s,label\n1,a\n0,a\n", "line 3: times must increase"),
        ("a\n\nb\n" + "b\n" * 9, "line 2: a blank line could be"),
        ("a\nb\n", "has 2 labels"),
        ("time_s\n0\n1\n", "has times and no labels"),
        ("My trial\n" + "a\n" * 10, "If it is a title or header"),
        (SPANS.encode("utf-16"), "not UTF-8"),
    ],
)
def test_bad_labels_name_the_file_and_cause(file, text, cause):
    with pytest.raises(InputError, match=rf"table\.csv.*{cause}"):
        read_labels(file(text), hz=1, duration_s=10)


def test_spellings_that_are_slips_and_those_that_are_not():
    assert len(set(map(spelling, ["knot 2", "Knot_2", "KNOT2.", "\uff4bnot 2.0"]))) == 1
    assert len(set(map(spelling, ["1_1", "11", "1.1", "10"]))) == 4


names = st.sampled_from(["a", "=1+1", "'=x", "<script>", 'say "x", y', "knot; tie", "NA", "3", "-1", "naht ü", "@a"])


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(1, 50), names), min_size=1, max_size=8))
def test_labels_survive_being_written(tmp_path_factory, rows):
    gaps, lengths, labels = map(np.array, zip(*rows))
    ends = np.cumsum(gaps + lengths) / 4
    segments, path = Segments.from_spans(ends - lengths / 4, ends, labels), tmp_path_factory.getbasetemp() / "l.csv"
    write_labels(path, segments)
    assert listed(read_labels(path)) == listed(segments)
    assert ",=" not in path.read_text()
