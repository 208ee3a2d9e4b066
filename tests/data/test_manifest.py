import pytest

from jaxsurg.data.readers import open_dataset
from jaxsurg.data.recording import Fold
from jaxsurg.data.splits import default_protocol, make_folds, with_validation
from jaxsurg.errors import InputError
from tests.data.test_tables import SAVED

MANIFEST = "id,group,hz,video,video_offset_s\n01,NA,2.5,a/v1,-0.5\n02,NA,2.5,a/v2,\n03,B,2.5,a/v3,0\n"


def read(folder, text):
    (folder / "manifest.csv").write_text(text, encoding="utf-8")
    return open_dataset(folder)


@pytest.mark.parametrize("save", [*SAVED.values(), lambda t: t.replace("/", "\\")], ids=[*SAVED, "backslashes"])
def test_a_manifest_however_saved(tmp_path, save):
    first, *others = read(tmp_path, save(MANIFEST)).recordings
    source = first.streams["video"]
    assert (first.id, first.group, source.path, source.hz, source.offset_s) == (
        "01",
        "NA",
        tmp_path / "a/v1",
        2.5,
        -0.5,
    )
    assert len(others) == 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,video\na,v\n", "needs a header with an id column"),
        ("id,groups\na,A\n", "Rename it group"),
        ("id,video\n../x,v\n", "line 2: id is '../x'"),
        ("id,group\na,A\nb,\n", "line 3: group is ''"),
        ("id,group\na,A\nb,a\n", "line 3: the group 'a' differs from 'A'"),
        ("id,group\na,01\nb,1\n", "line 3: the group '1' differs from '01'"),
        ("id,group\na,Dr. Lee-2\nb,dr lee 02\n", "line 3: the group 'dr lee 02' differs"),
        ("id,surgeon\na,X\nb,X\nc,Y\n", "has a column surgeon and none named group"),
        ("id,Patient ID,split\na,7,train\nb,07,test\n", "has a column patient_id and none named group"),
        ("id,video\na,v\nA,w\n", "line 3: the id A is used twice"),
        ("id,hz,video\na,fast,v\n", "line 2: hz is 'fast'"),
        ("id,split\na,train\nb,tset\n", "line 3: split is 'tset'"),
    ],
)
def test_a_bad_manifest_names_the_line_and_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


@pytest.mark.parametrize(
    "text",
    [
        "id,patient\na,1\nb,2\n",
        "id,patient_age,surgeon_experience\na,60,5\nb,60,5\n",
        "id,surgeon,split\na,X,train\nb,X,train\nc,Y,test\n",
        "id,group,surgeon\na,1,X\nb,2,X\n",
        "id,group\na,1.5\nb,1.05\nc,1-5\nd,15\n",
    ],
)
def test_columns_that_leak_nothing_raise_no_alarm(tmp_path, text):
    assert len(read(tmp_path, text).recordings) == text.count("\n") - 1


def test_validation_rows_are_the_validation_set_also_when_one_is_asked_for(tmp_path):
    dataset = read(tmp_path, "id,split\na,train\nb,train\nc,validation\nd,test\n")
    folds = with_validation(make_folds(dataset, "official", 5), dataset.recordings, rotate=False)
    assert folds == (Fold("d", ("a", "b"), ("d",), ("c",)),)


def test_the_split_column(tmp_path):
    fixed = read(tmp_path, "id,group,split\na,P,Train\nb,Q,val\nc,R,test\nd,S,test\n")
    assert make_folds(fixed, default_protocol(fixed), 5) == (Fold("R+S", ("a",), ("c", "d"), ("b",)),)
    numbered = read(tmp_path, "id,split\na,1\nb,2\nc,1\n")
    assert make_folds(numbered, "official", 5) == (Fold("1", ("b",), ("a", "c")), Fold("2", ("a", "c"), ("b",)))


@pytest.mark.parametrize(
    ("protocol", "count", "times"),
    [("leave-one-group-out", 5, 1), ("leave-one-trial-out", 12, 1), ("k-fold", 3, 1), ("all-pairs", 10, 4)],
)
def test_no_protocol_puts_a_group_on_both_sides(tmp_path, protocol, count, times):
    dataset = read(tmp_path, "id,group\n" + "".join(f"{i},g{i % 5}\n" for i in range(12)))
    folds = make_folds(dataset, protocol, 3)
    assert len({fold.name for fold in folds}) == count
    assert sorted(int(i) for fold in folds for i in fold.test) == sorted([*range(12)] * times)
    for fold in folds:
        assert {int(i) % 5 for i in fold.train} == set(range(5)) - {int(i) % 5 for i in fold.test}
