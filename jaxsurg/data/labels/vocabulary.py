"""What the name of a label table's column says that it holds."""

import re
from typing import Literal, NamedTuple

from jaxsurg.data.tables.units import UNIT_OF_WORD, TimeUnit

TimeRole = Literal["start", "end", "duration", "time"]

GENERIC_LABEL_NAMES = ("label", "labels", "class")
KINDS_OF_LABEL = ("gesture", "phase", "step", "action", "activity", "behavior", "behaviour", "task", "surgeme")
LAST_RESORT_LABEL_NAMES = ("annotation", "event", "prediction", "predicted", "pred", "state", "category", "code")
"""These name the label column only in a table that has no column of a plainer name."""

RECORDING_NAME = re.compile(r"(int|str)?(recording|video|vid|case|observation|operation)(id|name|no|number|file|path)?")
POSSIBLE_RECORDING_NAME = re.compile(r"id|(file|trial|clip|patient|session|surgery|procedure)(id|name|no|number)?")
"""Names that are also used for a row's own number, or for a part of one recording."""
TIER_NAME = re.compile(r"(tier|track|layer)(id|name)?")
"""A column that divides the rows into separate labellings of one recording."""
POSSIBLE_TIER_NAME = re.compile(r"(level|annotator|rater|observer|hand|arm|side|subject)(id|name)?")
"""A column that may do the same, or may only describe each row. Spans that do not overlap are one labelling."""
BOOKKEEPING_NAME = re.compile(r"unnamed[0-9]+|file(name|path)?")
"""Columns that pandas and ELAN add to a table, and that never hold its labels."""
TRUTH_OR_PREDICTION_NAME = re.compile(
    r"(y|label|class|phase|step)?(pred|predicted|predictions?|gt|true|truth|groundtruth)(label|class|phase|step)?"
)
TIME_SHIFT_NAME = re.compile(r"timeoffset(s)?")
"""BORIS has such a column, which holds a shift of all times."""
FRAME_RATE_NAME = re.compile(r"(video)?(fps|framerate)(frames)?")
UNIT_NAME = re.compile(r"(time)?units?")
SWITCH_NAME = re.compile(
    r"(is)?(valid|invalid|excluded?|included?|deleted?|ignored?|discard(ed)?|keep|active|present|outside)"
)
"""A column that says whether its row counts."""
STATUS_NAME = re.compile(r"(event|behaviou?r)?(status|state|type|event|value|on|edge)")
SCORE_NAME = re.compile(r".*(conf|score|prob|logit|likelihood|certainty|entropy).*")

_ROLE_OF_WORD: dict[str, TimeRole] = {
    **dict.fromkeys(("start", "begin", "onset", "from", "first"), "start"),
    **dict.fromkeys(("end", "stop", "offset", "finish", "until", "to", "last"), "end"),
    **dict.fromkeys(("duration", "dur", "length", "len"), "duration"),
}
_ROLE = "|".join(_ROLE_OF_WORD)
# The parts of a name in order, each optional. The role comes before the word "time", after it, or last.
_TIME_NAME = re.compile(
    rf"(?P<owner>video|media|int|label|segment|event|{'|'.join(KINDS_OF_LABEL)})?"
    rf"(?P<role>{_ROLE})?(?P<time>timestamp|timecode|time|t)?(?P<middle_role>{_ROLE})?"
    r"((?P<clock>(hh?)?mm(ss)?(ms|f+|s+)?|hms|minsec|tc)"
    r"|(?P<seconds>ssmsec)"  # ELAN writes "ss.msec" over seconds with a fraction.
    rf"|(in)?(?P<unit>{'|'.join(UNIT_OF_WORD)}))?"
    rf"(no|nr|num|number|index|idx|id)?(?P<last_role>{_ROLE})?"
)


class TimeName(NamedTuple):
    role: TimeRole
    unit: TimeUnit | None
    is_clock: bool
    """Whether the name gives a clock format, such as mm:ss."""


def letters_of(name: str) -> str:
    """A name without case, spaces or punctuation, so that "End (s)", "end_s" and "endS" are alike."""
    return re.sub(r"[\W_]+", "", name.casefold())


def time_name(name: str) -> TimeName | None:
    """What a name such as "Start (s)", "endFrame" or "duration_ms" says. None if it does not name a time."""
    match = _TIME_NAME.fullmatch(letters_of(name))
    if match is None:
        return None
    role_word = match["role"] or match["middle_role"] or match["last_role"]
    unit = "s" if match["seconds"] else UNIT_OF_WORD.get(match["unit"] or "")
    is_clock = bool(match["clock"])
    if not role_word:
        # Alone, "h", "min" and the like are as likely to be a height or a minimum.
        names_a_time = match["time"] or (match["unit"] and match["unit"] not in ("s", "h", "min", "us", "ns"))
        return TimeName("time", unit, is_clock) if names_a_time else None
    if _ROLE_OF_WORD[role_word] == "duration" and match["owner"] in ("video", "media"):
        return None
    return TimeName(_ROLE_OF_WORD[role_word], unit, is_clock)


def label_rank(name: str) -> int | None:
    """How plainly a name says that its column holds the labels. 0 is the plainest, and None is not at all."""
    letters = letters_of(name)
    if letters in GENERIC_LABEL_NAMES:
        return 0
    kinds = "|".join(GENERIC_LABEL_NAMES + KINDS_OF_LABEL)
    if re.fullmatch(rf"(int|str|surgical|pred|predicted)?({kinds})s?(name|label|id|no|number)?", letters):
        return 1
    return 2 if letters in LAST_RESORT_LABEL_NAMES else None
