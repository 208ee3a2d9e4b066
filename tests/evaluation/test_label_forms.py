"""A labelling gets the same scores however it is written, and no file's form changes what is compared."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxsurg import InputError, score

HZ = 25


def clock(frame):
    return f"{frame // (60 * HZ):02}:{frame % (60 * HZ) / HZ:06.3f}"


def timecode(frame):
    return f"00:{frame // (60 * HZ):02}:{frame // HZ % 60:02}:{frame % HZ:02}"


def table(header, row):
    return lambda spans: header + "\n" + "".join(row(*span) + "\n" for span in spans)


def each_frame(spans):
    return [(frame, label) for start, end, label in spans for frame in range(start, end)]


FORMS = {
    "seconds": table("start_s,end_s,label", lambda a, b, x: f"{a / HZ},{b / HZ},{x}"),
    "unordered": lambda spans: FORMS["seconds"](spans[::-1]),
    "milliseconds": table("Label;Start (ms);Stop (ms)", lambda a, b, x: f"{x};{a * 40};{b * 40}"),
    "minutes": table("start_min,end_min,phase", lambda a, b, x: f"{a / HZ / 60},{b / HZ / 60},{x}"),
    "frames": table("startFrame,endFrame,gesture", lambda a, b, x: f"{a},{b},{x}"),
    "last frames from 1": table("first_frame,last_frame,label", lambda a, b, x: f"{a + 1},{b},{x}"),
    "clock": table("Start\tEnd\tStep", lambda a, b, x: f"{clock(a)}\t{clock(b)}\t{x}"),
    "timecode": table("start,end,label", lambda a, b, x: f"{timecode(a)},{timecode(b)},{x}"),
    "durations": table("onset_s,duration_s,action", lambda a, b, x: f"{a / HZ},{(b - a) / HZ},{x}"),
    "events": table("Time (s),Behavior,Status", lambda a, b, x: f"{a / HZ},{x},START\n{b / HZ},{x},STOP"),
    "marks": lambda spans: table("time_s,label", lambda a, b, x: f"{a / HZ},{x}")([*spans, (spans[-1][1], 0, "-")]),
    "samples": lambda spans: table("time_s,label", lambda n, x: f"{n / HZ},{x}")(each_frame(spans)),
    "frame samples": lambda spans: table("Frame\tPhase", lambda n, x: f"{n}\t{x}")(each_frame(spans)),
    "lines": lambda spans: "".join(f"{label}\n" for _, label in each_frame(spans)),
}


@st.composite
def labellings(draw, frames=80 * HZ):
    """Spans of frames that fill the recording. Some are unlabelled, and no two neighbours are alike."""
    cuts = draw(st.sets(st.integers(1, frames // 5 - 1), max_size=8))
    edges = [0, *(5 * cut for cut in sorted(cuts | {frames // 10})), frames]
    labels = ["cut"]
    for _ in edges[2:]:
        labels.append(draw(st.sampled_from([x for x in ("cut", "tie knot", "3", "-") if x != labels[-1]])))
    return [(start, end, label) for (start, end), label in zip(itertools.pairwise(edges), labels)]


@given(labellings(), labellings(), st.sampled_from(list(FORMS)), st.sampled_from(list(FORMS)))
def test_any_labelling_gets_the_same_scores_however_it_is_written(tmp_path_factory, truth, predicted, form, other):
    folder = tmp_path_factory.mktemp("forms")
    (folder / "truth.txt").write_text(FORMS[form](truth))
    (folder / "predicted.txt").write_text(FORMS[other](predicted))
    results = score(folder / "truth.txt", folder / "predicted.txt", hz=HZ)

    frames = [(a, b) for (_, a), (_, b) in zip(each_frame(truth), each_frame(predicted)) if a != "-"]
    assert results["pooled"]["accuracy"] == pytest.approx(100 * sum(a == b for a, b in frames) / len(frames))
    (folder / "truth.txt").write_text(FORMS["lines"](truth))
    (folder / "predicted.txt").write_text(FORMS["lines"](predicted))
    assert results["pooled"] == score(folder / "truth.txt", folder / "predicted.txt", hz=HZ)["pooled"]


@pytest.fixture
def scored(tmp_path):
    """Scores files whose lines are written with | between them."""

    def score_texts(truth, predicted, name="case.txt", **options):
        for side, texts in (("truth", truth), ("predicted", predicted)):
            (tmp_path / side).mkdir(exist_ok=True)
            for number, text in enumerate([texts] if isinstance(texts, str) else texts):
                (tmp_path / side / name.replace("case", f"case{number}")).write_text(text.replace("|", "\n"))
        return score(tmp_path / "truth", tmp_path / "predicted", **options)

    return score_texts


def rows(header, labels, step=1):
    return header + "".join(f"|{n * step},{label}" for n, label in enumerate(labels))


def test_a_file_with_few_rows_does_not_set_the_rate_of_scoring(scored):
    truth = "start_s,end_s,label|0,100,prep|100,300,cut|300,600,close"
    predicted = ["time_s,label|0,prep|290,cut|295,prep|590,close", "time_s,label|0,prep|595,close"]
    results = scored([truth, truth], predicted)
    assert results["recordings"]["case0"]["accuracy"] == pytest.approx(100 * 115 / 600)
    slow = rows("time_s,label", ["prep"] * 12, step=50)
    assert scored([truth, truth], [predicted[0], slow])["recordings"]["case0"] == results["recordings"]["case0"]


@pytest.mark.parametrize(
    ("truth", "predicted", "cause"),
    [
        ("time_s,label|0,a|100,b|500,c", rows("time_s,label", "a" * 60), "its truth has a change at 500.0 s"),
        ("time_s,label|0,a|100,b|500,-", rows("time_s,label", "a" * 60), "ends at 60.0 s, and its truth at 500.0 s"),
        (rows("Frame,Phase", "a" * 500), rows("Frame,Phase", "a" * 400), "ends before its truth"),
        ("time_s,label|0,a|100,b", "time_s,label|0,a|90,b", "nothing says when the recording ends"),
        ("start_s,end_s,label|0,10,a|10,20,b", rows("time,label", "a" * 100, 200), "does not state its unit"),
        ("start_s,end_s,label|0,10,a|10,20,b", rows("time_s,label", "a" * 100, 200), "only 1/1000"),
        ("start_s,end_s,label|0,10,a|10,20,b", "time,label|0,a|12000,b", "does not state its unit"),
        ("start_s,end_s,label|0,300,a|300,600,b", rows("time_s,label", "a" * 6, 10), "ends at 60.0 s"),
        ("start_s,end_s,label|0,300,a|300,600,b", rows("time_s,label", "ab" * 10, 5), "rows that stop at 95.0 s"),
        ("start_s,end_s,label|0,300,a|300,600,b", rows("time_s,label", "abab"), "rows that stop at 3.0 s"),
        ("start_frame,end_frame,label|0,2,a|2,4,b", "a|a|b|b", "Give their rate with --hz"),
        ("0 250 a|250 500 b", "0 200 a|200 500 b", "could be frames or seconds"),
        ("start_s,end_s,label|0,10,a", "start_frame,end_frame,label|0,250,a", "no frame rate is known"),
    ],
)
def test_predictions_that_cover_too_little_or_are_in_another_unit_are_refused(scored, truth, predicted, cause):
    with pytest.raises(InputError, match=cause):
        scored(truth, predicted)


def test_samples_that_are_far_apart_do_not_hide_the_segments_between_them(scored):
    results = scored("start_s,end_s,label|0,100,a|100,106,b|106,600,a", rows("time_s,label", "a" * 10, step=60))
    assert results["pooled"]["accuracy"] == pytest.approx(99)


def test_frame_numbers_under_a_plain_time_header_are_not_seconds(scored):
    truth, predicted = "start_s,end_s,label|0,10,a|10,20,b", rows("time,label", "a" * 50 + "b" * 50)
    with pytest.raises(InputError, match="does not state its unit"):
        scored(truth, predicted, hz=5)
    assert scored(truth, predicted, hz=5, time_unit="frames")["pooled"]["accuracy"] == 100


def test_the_rate_of_the_predictions_rows_gives_that_of_their_frames(scored):
    predicted = rows("Frame,Phase", "a" * 25 + "b" * 75, step=5)
    assert scored("start_s,end_s,label|0,10,a|10,20,b", predicted, predictions_hz=5)["pooled"]["accuracy"] == 75


def test_a_table_for_each_fold_may_hold_the_predictions(tmp_path):
    header = "video,start_s,end_s,label\n"
    (tmp_path / "truth.csv").write_text(header + "c1,0,10,a\nc2,0,10,a\nc3,0,10,b\n")
    (folds := tmp_path / "folds").mkdir()
    (folds / "fold1.csv").write_text(header + "c1,0,10,a\nc2,0,10,b\n")
    (folds / "fold2.csv").write_text(header + "c3,0,10,b\n")
    recordings = score(tmp_path / "truth.csv", folds)["recordings"]
    assert {name: scores["accuracy"] for name, scores in recordings.items()} == {"c1": 100, "c2": 0, "c3": 100}


def test_positions_for_the_truth_are_not_applied_to_other_columns_of_the_predictions(scored):
    truth, predicted = "n,when,what|x,0,a|x,10,b|x,20,-", "start_s,end_s,label|0,10,a|10,20,b"
    assert scored(truth, predicted, start_column=2, label_column=3)["pooled"]["accuracy"] == 100


def test_a_column_of_predictions_is_not_scored_against_itself(tmp_path):
    (table := tmp_path / "both.csv").write_text("start_s,end_s,gt,pred\n0,10,a,b\n")
    with pytest.raises(InputError, match="would be compared with itself"):
        score(table, table, label_column="pred")


def test_an_abstention_at_the_end_is_not_the_prediction_before_it(scored):
    assert scored("start_s,end_s,label|0,20,a", rows("time_s,label", "a" * 15 + "-" * 5))["pooled"]["accuracy"] == 75


def test_frame_numbers_are_read_at_the_rate_that_hz_allows(scored):
    truth, predicted = rows("Frame,Phase", "1" * 750 + "2" * 750), rows("Frame,Phase", "1" * 45 + "2" * 15, step=25)
    assert scored(truth, predicted)["convention"] == "strict, line by line"
    for options in ({"hz": 1}, {"frame_hz": 25}, {"hz": 25}):
        results = scored(truth, predicted, boundaries="relaxed", **options)
        assert results["pooled"]["accuracy"] == pytest.approx(100 * 55 / 60)
    with pytest.raises(InputError, match="could be the rate of the rows or of the frames"):
        scored(truth, rows("Frame,Phase", "1" * 300, step=5), hz=5)


def test_cholec80_files_that_were_numbered_anew_are_not_read_at_25_hz(scored):
    sides = rows("Frame,Phase", "1" * 30 + "2" * 30), rows("Frame,Phase", "1" * 45 + "2" * 15)
    for options in ({"hz": 1}, {"boundaries": "relaxed"}):
        with pytest.raises(InputError, match="could also be seconds that were numbered anew"):
            scored(*sides, name="video41-phase.txt", **options)
    results = scored(*sides, name="video41-phase.txt", frame_hz=1, boundaries="relaxed")
    assert results["pooled"]["accuracy"] == pytest.approx(100 * 55 / 60)


def test_ms_tcn_results_may_have_one_label_more(scored):
    predicted = "### Frame level recognition: ###|" + " ".join("aabbbb")
    assert scored("a|a|a|b|b", predicted)["pooled"]["accuracy"] == 80


def test_level_picks_the_column_on_the_side_that_has_several(scored):
    truth = "start_s,end_s,phase,step|0,4,p,a|4,10,p,b"
    assert scored(truth, "start_s,end_s,label|0,10,b", level="step")["pooled"]["accuracy"] == 60
    with pytest.raises(InputError, match=r"data\.level is 'stpe'"):
        scored("start_s,end_s,step|0,10,a", "start_s,end_s,label|0,10,a", level="stpe")


def test_a_phase_that_is_never_predicted_has_no_precision_under_relaxed_boundaries(scored):
    results = scored("1|" * 30 + "2|" * 30, "1|" * 60, hz=1, boundaries="relaxed")
    assert (results["classes"]["2"]["precision"], results["classes"]["2"]["f1"]) == (0, 0)
    assert results["pooled"]["macro_precision"] == pytest.approx(100 * 30 / 50 / 2)


@pytest.mark.parametrize("names", [("TrocarPlacement", "Preparation", "GallbladderRetraction"), "017", "128"])
def test_relaxed_boundaries_know_the_phases_of_m2cai16(scored, names):
    first, second, last = (f"{name}|" for name in names)
    results = scored(
        first * 20 + second * 20 + last * 5, first * 25 + second * 15 + last * 5, hz=1, boundaries="relaxed"
    )
    assert results["pooled"]["accuracy"] == 100


def test_macro_means_over_both_sides_match_scikit_learn(scored):
    from sklearn.metrics import f1_score

    truth, predicted = "1111122222", "1111132222"
    results = scored("|".join(truth), "|".join(predicted), macro_over="both")
    assert results["pooled"]["macro_f1"] == pytest.approx(100 * f1_score(list(truth), list(predicted), average="macro"))
