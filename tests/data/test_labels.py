"""What the columns of a label table mean, in the forms that annotation tools and public datasets use."""

import numpy as np
import pytest

import jaxsurg
from jaxsurg.cli import main
from jaxsurg.data.config import DataConfig
from jaxsurg.data.labels import load_labels
from jaxsurg.data.recording import Source, TableOptions
from jaxsurg.errors import InputError

DURATION_S = 120
FRAME_TIMES = np.arange(25 * DURATION_S + 1) / 25
WITH_GAPS = [(0, 10, "reach"), (50, 58, "lift"), (100, 105, "place")]
TOUCHING = [(0, 10, "reach"), (10, 70, "lift"), (70, 120, "place")]
BORIS_EVENTS = """Observation id,obs
Observation date,2020-01-01 10:00:00
Time offset (s),0.0

Time,Media file path,Total length,FPS,Subject,Behavior,Behavioral category,Comment,Status
0.000,a.mp4,120.0,25.0,,reach,,,START
10.000,a.mp4,120.0,25.0,,reach,,,STOP
50.000,a.mp4,120.0,25.0,,lift,,,START
52.000,a.mp4,120.0,25.0,,drop,,,POINT
58.000,a.mp4,120.0,25.0,,lift,,,STOP
100.000,a.mp4,120.0,25.0,,place,,,START
105.000,a.mp4,120.0,25.0,,place,,,STOP
"""


@pytest.fixture
def read(tmp_path):
    """Reads a table, whose lines may be written with | between them, for a video of 120 s at 25 frames a second."""

    def read_text(text, hz=None, recording="case2", **options):
        (tmp_path / "table.csv").write_text(text.replace("|", "\n"))
        source = Source(tmp_path / "table.csv", hz, table=TableOptions(**options), recording=recording)
        labels = load_labels(source, DURATION_S, FRAME_TIMES)
        return list(zip(labels.starts.round(3).tolist(), labels.ends.round(3).tolist(), labels.labels.tolist()))

    return read_text


@pytest.mark.parametrize(
    "text",
    [
        "time_s,end_s,label|0,10,reach|50,58,lift|100,105,place",
        "time_s,duration_s,label|0,10,reach|50,8,lift|100,5,place",
        "Onset (ms);Duration;Phase|0;10000;reach|50000;8000;lift|100000;5000;place",
        "onset,offset,code|00:00:00:000,00:00:10:000,reach|00:00:50:000,00:00:58:000,lift|00:01:40:000,00:01:45:000,place",
        "Video\tStart (ms)\tDuration (ms)\tPhase|c\t0\t10000\treach|c\t50000\t8000\tlift|c\t100000\t5000\tplace",
        "Start,Length,Action|0:00,10,reach|0:50,8,lift|1:40,5,place",
        "time_s,label,status|0,reach,START|10,reach,STOP|50,lift,START|58,lift,STOP|100,place,START|105,place,STOP",
        "time,event,phase|0,begin,reach|10,end,|50,begin,lift|58,end,|100,begin,place|105,end,",
        "time,event|0,reach start|10,reach stop|50,lift start|58,lift stop|100,place start|105,place stop",
        "caseId,comment,frame,endFrame,sec,endSec|9,reach,0,250,0,10|9,lift,1250,1450,50,58|9,place,2500,2625,100,105",
        "first_frame,last_frame,gesture|0,249,reach|1250,1449,lift|2500,2624,place",
        "start,end,label,fps|0:00:00:00,0:00:10:00,reach,30|0:00:50:00,0:00:58:00,lift,30|0:01:40:00,0:01:45:00,place,30",
        "start,end,label,unit|0,10000,reach,ms|50000,58000,lift,ms|100000,105000,place,ms",
        "time_s,label|0,reach|10,-|50,lift|58,|100,place|105,-",
        "Observation id,Total length,Behavior,Behavior type,Start (s),Stop (s),Duration (s)|o,120,reach,STATE,0,10,10|"
        "o,120,lift,STATE,50,58,8|o,120,drop,POINT,52,52,NA|o,120,place,STATE,100,105,5",
        BORIS_EVENTS,
        "Time offset (s),Behavior,Behavior type,Start (s),Stop (s)|0,reach,STATE,0,10|0,lift,STATE,50,58|"
        "0,place,STATE,100,105",
        "Time offset (s),Behavior,Behavior type,Time|0,reach,START,0|0,reach,STOP,10|0,lift,START,50|0,lift,STOP,58|"
        "0,place,START,100|0,place,STOP,105",
        "time_onset,time_offset,label|0,10,reach|50,58,lift|100,105,place",
        "time,event|0,reachStart|10,reachEnd|50,liftStart|58,liftEnd|100,placeStart|105,placeEnd",
        "Start (min:sec),End (min:sec),Step|0:00,0:10,reach|0:50,0:58,lift|1:40,1:45,place",
        "Unnamed: 0,start,end,name,File|0,0,10,reach,a.eaf|1,50,58,lift,a.eaf|2,100,105,place,a.eaf",
        "start,end,phase,tool|0,10,reach,|2,55,,hook|50,58,lift,|100,105,place,",
        "video_path,start,end,label|v/case1.mp4,20,30,x|case2,0,10,reach|case2,50,58,lift|case2,100,105,place",
    ],
)
def test_rows_keep_their_ends(read, text):
    assert read(text) == WITH_GAPS


@pytest.mark.parametrize(
    "text",
    [
        "Step,Start,End,Action|1,0,10,reach|2,10,70,lift|3,70,120,place",
        "start_s,end_s,phase_id,phase_name|0,10,7,reach|10,70,3,lift|70,120,5,place",
        "start_s,end_s,label,phase,surgeon|0,10,reach,p,X|10,70,lift,p,Y|70,120,place,q,X",
        "startFrame\tendFrame\tphase|0\t250\treach|250\t1750\tlift|1750\t3000\tplace",
        "start_frame,end_frame,phase|1,250,reach|251,1750,lift|1751,3000,place",
        "Begin Time - hh:mm:ss.ms\tEnd Time - hh:mm:ss.ms\tMy tier|00:00:00.000\t00:00:10.000\treach|"
        "00:00:10.000\t00:01:10.000\tlift|00:01:10.000\t00:02:00.000\tplace",
        "start_s,end_s,label,target,annotator|0,10,reach,duct,A|10,70,lift,artery,B|70,120,place,duct,A",
        "time_s,label,comment|0,reach,start|10,lift,|70,place,",
        "time_s,label,p|0,reach,0.9|10,lift,0.5|70,place,0.7",
        "00:00 reach|00:10 lift|01:10 place",
        "0 10 reach|10 70 lift|70 120 place",
        "time_s,label,confidence|0,reach,0.9|10,lift,0.5|70,place,0.7",
        "time_s,label|0,reach|10,lift|15,lift|20,lift|25,lift|30,lift|70,place",
        "video,time_s,phase|case1.mp4,0,other|Case_02.mp4,0,reach|Case_02.mp4,10,lift|case2.mp4,70,place",
        "id,start_s,end_s,label|case1,0,50,x|case2,0,10,reach|case2,10,70,lift|case2,70,120,place",
        "id,start_s,end_s,label|1,0,10,reach|2,10,70,lift|3,70,120,place",
    ],
)
def test_a_header_that_says_what_it_holds_needs_no_option(read, text):
    assert read(text) == TOUCHING


def test_labels_that_are_header_words_lose_no_row(read):
    assert read("0.0,start|10.0,step|70.5,end") == [(0, 10, "start"), (10, 70.5, "step"), (70.5, 120, "end")]


def test_frame_numbers_count_at_the_manifests_rate_before_the_videos(read):
    rows = "Frame\tPhase|" + "|".join(f"{n + 1}\t{n // 60}" for n in range(120))
    assert read(rows, hz=1) == [(0, 60, "0"), (60, 120, "1")]
    with pytest.raises(InputError, match="cover only 1/25 of the recording"):
        read(rows)


def test_timecodes_of_video_at_29_97(read):
    """Frame 1,800 is 00:01:00:00 if every number is used, and 00:01:00;02 if two are dropped."""
    for timecode in ("00:01:00:00", "00:01:00;02"):
        start = timecode[:8].replace("01", "00") + timecode[8] + "00"
        assert read(f"time,label|{start},a|{timecode},b", frame_hz=30000 / 1001) == [(0, 60.06, "a"), (60.06, 120, "b")]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (
            "a,b,c,d|x,0,10,reach|x,10,70,lift|x,70,120,place",
            {"start_column": "b", "end_column": "C", "label_column": "4"},
        ),
        (
            "0 250 reach True|250 1750 lift True|1750 3000 place False",
            {"start_column": "1", "end_column": "2", "label_column": "3", "time_unit": "frames"},
        ),
        (
            "phase\t\t0.0\t10.0\treach|tool\t\t0.0\t99.0\thook|phase\t\t10.0\t70.0\tlift|phase\t\t70.0\t120.0\tplace",
            {"start_column": "3", "end_column": "4", "label_column": "5", "level": "phase"},
        ),
        ("start_s,end_s,phase,step|0,10,p,reach|10,70,p,lift|70,120,q,place", {"level": "step"}),
        ("start,end,label,mine|0,10,x,reach|10,70,x,lift|70,120,x,place", {"label_column": "4"}),
        ("time_s,label,pred|0,x,reach|10,x,lift|70,x,place", {"label_column": "pred"}),
        ("time,label|0,reach|10000,lift|70000,place", {"time_unit": "ms"}),
        ("time_s,label,hand|0,reach,L|5,x,R|10,lift,L|70,place,L", {"level": "L"}),
        ("who,time_s,label|case1,0,x|case2,0,reach|case2,10,lift|case2,70,place", {"recording_column": "who"}),
    ],
)
def test_options_name_the_columns_of_any_other_table(read, text, options):
    assert read(text, **options) == TOUCHING


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b,c|0,10,reach", "columns are 1 'a', 2 'b', 3 'c'. Choose them .* --data.start_column"),
        ("0 250 reach True|250 3000 lift True", "has 4 columns and no header. Its first row is 1 '0'"),
        ("0 25 reach|25 50 lift", "could be frames or seconds"),
        ("start,end,label|0,24,a|25,49,b|50,99,c", "as frame numbers do"),
        ("start_s,end_s,phase,step|0,10,p,reach|10,20,p,lift", "labels in the columns phase and step"),
        ("Step,Start,End,Description|1,0,10,reach|2,10,20,lift", "Step numbers its rows"),
        ("time_s,label,through|0,a,10|50,b,58|100,c,105", "through may hold each row's end or duration"),
        ("start,out,label|0:00,0:10,a|0:50,0:58,b", "out may hold each row's end"),
        ("start_s,ende_ms,label|0,10000,a|50,58000,b", "ende_ms may hold each row's end"),
        ("start_s,out,label|0,10,a|50,,a|100,105,a", "out may hold each row's end"),
        ("time_s,label,pred|0,1,1|60,2,1", "label and pred could each hold its labels"),
        ("time_s,gt,pred|0,1,1|60,2,1", "pred and gt could each hold its labels"),
        ("time_s,label,output|0,a,a|60,b,a", "label and output could each hold its labels"),
        ("minute,second,label|0,0,a|0,10,b|1,20,c", "has minutes in the column minute and seconds in another"),
        ("Start (mm.ss),End (mm.ss),label|0.00,0.10,a|0.10,1.10,b", "holds plain numbers, and not clock times"),
        ("Time offset (s),Start (s),Stop (s),Behavior|5,5,10,a", "may or may not include that offset"),
        ("time_s,label,kind|0,a,enter|10,a,exit|50,b,enter|58,b,exit", "may start and stop its labels"),
        ("time,event|0,a start|10,a stop|30,drop|50,b start|58,b stop", "line 4: 'drop' neither starts nor stops"),
        ("tier,start,end,label|phase,0,10,a|phase,50,58,b|bleeding,20,30,yes", "tier puts its rows on several tracks"),
        ("time_s,label,status,valid|0,a,START,1|5,a,STOP,1|7,b,START,0|9,b,STOP,0", "valid may switch rows"),
        ("frame,label,outside|0,a,0|1,a,0|2,a,1", "outside may switch rows"),
        ("0,10,a|start,end,label|50,58,b", "line 1: this row is above the header"),
        ("start_s,end_s,label,valid|0,10,a,1|10,20,b,0", "valid may switch rows on and off"),
        ("time_s,label,hand|0,a,left|5,b,right|10,c,left", "hand puts its rows on several tracks"),
        ("time_s,label,status|0,a,START|5,b,START|9,a,STOP", "line 3: 'b' starts, and no later row stops it"),
        ("time_s,label,status|0,a,START|5,b,STOP", "line 3: 'b' stops, and no earlier row starts it"),
        ("time_s,label|0,a|1,a|2,a|3,a|4,b|60,c", "line 6: b may hold until the next row"),
        ("time,label|0,prep|0.5,stitch|1.5,knot", "cover only 1/60"),
        ("start_s,end_s,label|0,0.05,a|0.05,0.119,b", "cover only 1/1000"),
        ("start,end,label|0,1500,a|1500,3000,b", "run to 3000.0 s"),
        ("video,time_s,label|a,0,x|b,0,y", "no rows of the recording case2. It has those of a, b"),
        ("video,time_s,label|case1,0,x|,5,y|case2,0,z", "line 3: column video names the recordings, and is empty"),
        ("0.0,10.0,a|10.0,20.0,b,late|20.0,30.0,c,late", "columns and no header"),
        ('<?xml version="1.0"?>|<TIER>|</TIER>', "is XML"),
        ('[|  {"start": 0, "label": "a"}|]', "is JSON"),
        ('{"start": 0, "label": "a"}|{"start": 5, "label": "a"}', "is JSON"),
        ("phases:|  - start: 0|    label: a", "is YAML"),
        ("reach: [0, 10]|lift: [10, 20]", "is YAML"),
        ("1|00:00:00,000 --> 00:00:10,000|reach", "is a subtitle file"),
    ],
)
def test_a_table_that_can_be_read_two_ways_is_refused(read, text, cause):
    with pytest.raises(InputError, match=rf"table\.csv.*{cause}"):
        read(text)


@pytest.mark.parametrize("label", ["[idle]", "<none>", "Step 1: cut", "first step", "phase 2", "needle, then knot"])
def test_lines_that_only_resemble_other_formats_are_labels(read, label):
    assert read(f"{label}|" * 60 + "end|" * 60, hz=1) == [(0, 60, label), (60, 120, "end")]


def test_partly_labelled_recordings_are_ordinary(read):
    assert read("start_s,end_s,label|0,3,a") == [(0, 3, "a")]
    assert read("start_s,end_s,label|0,2,a|2,120,-") == [(0, 2, "a")]


def test_a_few_evenly_spaced_samples_do_not_hold_to_the_end(read):
    assert read("time_s,label|0,a|5,a|10,a|15,b|20,b") == [(0, 15, "a"), (15, 25, "b")]


def test_a_misspelt_column_is_refused(read):
    with pytest.raises(InputError, match=r"data\.end_column is 'ned', which does not fit"):
        read("time_s,label,note|0,a,x|60,b,y", end_column="ned")


@pytest.fixture
def study(tmp_path):
    """Three recordings of kinematics that last 10 s, and a function that writes their manifest."""
    for seed, name in enumerate(("case1", "case2", "case3")):
        values = np.random.default_rng(seed).random(50)
        (tmp_path / f"{name}.csv").write_text("time_s,x\n" + "".join(f"{n / 5},{x}\n" for n, x in enumerate(values)))
        (tmp_path / f"{name}_labels.csv").write_text("start_s,end_s,label\n0,4,cut\n4,10,sew\n")

    def with_labels(*files, more=("", "", "", "")):
        rows = [f"case{n},case{n}.csv,{file}{more[n]}\n" for n, file in enumerate(files, 1)]
        (tmp_path / "manifest.csv").write_text(f"id,kinematics,labels{more[0]}\n" + "".join(rows))
        return tmp_path

    return with_labels


def problems(folder, **options):
    return [(p["recording"], p["message"]) for p in jaxsurg.check(folder, DataConfig(**options))["problems"]]


def test_one_table_for_all_recordings_takes_the_same_options_in_check_and_score(study, capsys):
    folder = study("all.txt", "all.txt", "all.txt")
    rows = "".join(f"case{n}\t0\t{n}000\tcut\ncase{n}\t{n}000\t10000\tsew\n" for n in (1, 2, 3))
    (folder / "all.txt").write_text(rows)
    options = [
        "--data.recording_column",
        "1",
        "--data.start_column",
        "2",
        "--data.end_column",
        "3",
        "--data.label_column",
        "4",
    ]
    options += ["--data.time_unit", "ms"]
    assert main(["check", str(folder), "--json", *options]) == 0
    assert '"seconds": 6.0' in capsys.readouterr().out
    (folder / "case2.txt").write_text("time_s,label\n0,sew\n")
    for truth in (folder, folder / "all.txt"):
        assert main(["score", "--truth", str(truth), "--predictions", str(folder / "case2.txt"), *options]) == 0
        assert "80.0" in capsys.readouterr().out


def test_rows_that_no_recording_takes_are_named(study):
    folder = study("all.csv", "all.csv", "all.csv")
    rows = "".join(f"{name},0,5,cut\n" for name in ("case1", "case2", "case3", "csae3"))
    (folder / "all.csv").write_text("video,start_s,end_s,label\n" + rows)
    assert any(note.endswith("which are those of csae3.") for note in jaxsurg.check(folder)["notes"])


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ((",split", ",01", ",1", ",2"), "the split '1' differs from '01'"),
        ((",Operating surgeon", ",A", ",A", ",B"), "has a column operating_surgeon and none named group"),
    ],
)
def test_a_manifest_may_not_put_one_group_on_both_sides_by_a_slip(study, more, cause):
    folder = study("case1_labels.csv", "case2_labels.csv", "case3_labels.csv", more=more)
    with pytest.raises(InputError, match=cause):
        jaxsurg.check(folder)


def test_two_cases_may_not_name_the_same_labels_but_two_views_may(study):
    files = "case1_labels.csv", "case1_labels.csv", "case3_labels.csv"
    ((recording, message),) = problems(study(*files))
    assert (recording, "same labels as case1" in message) == ("case2", True)
    assert len(problems(study(*[files[0]] * 3))) == 2
    assert problems(study(*files, more=(",group,view", ",A,left", ",A,right", ",B,left"))) == []


def test_a_timed_exercise_may_have_one_label_file_for_all(study):
    folder = study("script.csv", "script.csv", "script.csv")
    (folder / "case1_labels.csv").rename(folder / "script.csv")
    found = jaxsurg.check(folder)
    assert found["problems"] == []
    assert any("Every recording has the same labels" in note for note in found["notes"])


@pytest.mark.parametrize(
    "option", [{"ignore": ("Cut",)}, {"rename": (("cut", "a"), ("swe", "a"))}, {"unscored": ("x",)}]
)
def test_a_label_that_an_option_names_must_exist(study, option):
    ((_, message),) = problems(study("case1_labels.csv", "case2_labels.csv", "case3_labels.csv"), **option)
    assert f"data.{next(iter(option))} names" in message
