"""No row of a table is lost to a quotation mark."""

import csv
import io
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxsurg.data.people.box_files import read_table
from jaxsurg.data.readers import open_dataset
from jaxsurg.data.tables import parsing
from jaxsurg.data.tables.parsing import parse, parse_blocks, read_blocks, sniff, spelling
from jaxsurg.errors import InputError

SPANS = "start_s,end_s,label,surgeon\n0,30,prep,X\n"
MANIFEST = "id,kinematics,labels,note\na,a.csv,l.csv,\n"


def parsed(text, has_header=True):
    layout = sniff(text)
    return parse(Path("table.csv"), text, layout, has_header, range(len(layout.rows[0])))


@pytest.mark.parametrize("separator", [",", ";", "\t", ", "])
@pytest.mark.parametrize(
    "text",
    [
        SPANS + '30,60,stitch,"\n60,90,knot,"\n90,100,cut,Y\n',
        SPANS + '30,60,stitch,"\n60,90,knot,Y\n',
        SPANS + '30,60,stitch,"',
        SPANS + '30,60,",X\n60,90,",X\n',
        SPANS + '30,60,stitch,"\n60,90,",X\n',
        SPANS + '",60,stitch,X\n",90,knot,X\n',
        SPANS + '30,60,","\n',
        SPANS + '30,60,stitch,"slow\n60,90,knot\n90,100,cut,5"\n',
        SPANS + '30,60,stitch,"slow\n60,90,knot,"fast"\n',
        MANIFEST + 'b,b.csv,l.csv,"\nc,c.csv,l.csv,"\n',
        MANIFEST + 'b,b.csv,l.csv,"short\nc,c.csv,l.csv,needle 2"\n',
        MANIFEST + '"b,b.csv,l.csv,\nc",c.csv,l.csv,\n',
    ],
)
def test_a_stray_quotation_mark_is_refused_with_its_line(text, separator):
    with pytest.raises(InputError, match=r"table\.csv, line 3: a quotation mark"):
        parsed(text.replace(",", separator))


def test_a_first_row_with_a_stray_quotation_mark_is_not_taken_for_a_title():
    with pytest.raises(InputError, match="line 1: a quotation mark"):
        parsed('"0,30,prep\n30,60,stitch\n60,90,knot\n', has_header=False)


def test_manifests_and_boxes_lose_no_rows(tmp_path):
    (tmp_path / "manifest.csv").write_text(MANIFEST + 'b,b.csv,l.csv,"\nc,c.csv,l.csv,"\n')
    with pytest.raises(InputError, match="line 3: a quotation mark"):
        open_dataset(tmp_path)
    (tmp_path / "boxes.csv").write_text('time_s,x1,y1,x2,y2,name\n0,1,1,5,5,nurse\n1,1,1,5,5,"\n2,1,1,5,5,"\n')
    with pytest.raises(InputError, match="line 3: a quotation mark"):
        read_table(tmp_path / "boxes.csv")


COMMENTS = ["", "ok", "slow\nthen fast", "a, b, c, d\ne, f, g, h", 'a 5" gap\n\n"so"', "\nlate", "late\n", "1\n2", ","]


@given(
    st.lists(st.sampled_from(COMMENTS), min_size=1, max_size=5),
    st.integers(0, 3),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["{}", "case{}"]),
)
def test_cells_with_line_breaks_are_ordinary(comments, column, separator, quoting, form):
    rows = [["start", "end", "label"], *([form.format(i), form.format(i + 1), "cut"] for i in range(len(comments)))]
    for row, comment in zip(rows, ["comment\n(optional)", *comments]):
        row.insert(column, comment)
    text, lines = io.StringIO(), []
    for row in rows:
        lines.append(text.getvalue().count("\n") + 1)
        csv.writer(text, delimiter=separator, quoting=quoting, lineterminator="\n").writerow(row)
    layout = sniff(text.getvalue(), ["start", "end", "label"])
    table = parse(Path("table.csv"), text.getvalue(), layout, True, range(4))
    assert table.header[column] == "comment_optional"
    assert table.frame.fillna("").to_numpy().tolist() == rows[1:]
    assert table.frame.index.tolist() == lines[1:]


def test_an_inch_mark_inside_a_cell_is_ordinary():
    assert parsed(SPANS + '30,60,stitch,5" gap\n60,90,knot,3"\n').text(3).tolist() == ["X", '5" gap', '3"']


@pytest.mark.parametrize("size", range(60, 90, 3))
def test_blocks_give_the_rows_and_lines_of_the_whole_table(tmp_path, monkeypatch, size):
    monkeypatch.setattr(parsing, "BLOCK_CHARACTERS", size)
    text = SPANS + "".join(f'{i},{i + 1},knot,"slow\nthen\nfast"\n' + "\n" * i**2 for i in range(15))
    (path := tmp_path / "table.csv").write_text(text)
    blocks = parse_blocks(path, read_blocks(path), sniff(text), True, range(4))
    assert [row for table in blocks for row in table.frame.itertuples()] == list(parsed(text).frame.itertuples())
    path.write_text(text + '20,21,cut,"\n' + "21,22,cut,X\n" * 50)
    with pytest.raises(InputError, match=f"line {len(text.splitlines()) + 1}: a quotation mark"):
        list(parse_blocks(path, read_blocks(path), sniff(text), True))


def test_leading_zeros_are_a_slip():
    for one, other in [("01", "1"), ("S01", "S1"), ("s_001", "S 1"), ("00", "0"), ("1_01", "1_1"), ("no.01", "no.1")]:
        assert spelling(one) == spelling(other)
    for one, other in [("1.05", "1.5"), ("1,05", "1,5"), (".05", ".5"), ("101", "11"), ("100", "10"), ("S0", "S")]:
        assert spelling(one) != spelling(other)
