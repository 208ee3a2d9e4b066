"""Checks of a dataset's labels that need all of its recordings."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence

from jaxsurg.data.align import Aligned
from jaxsurg.data.config import DataConfig
from jaxsurg.data.recording import MAX_CLASSES, Dataset
from jaxsurg.data.tables import spelling
from jaxsurg.errors import Problem


def _label_names(recordings: Sequence[Aligned]) -> Iterator[Problem]:
    users: dict[str, list[str]] = defaultdict(list)
    for r in recordings:
        for label in dict.fromkeys(map(str, r.labels.labels)):
            users[label].append(r.id)
    if len(users) > MAX_CLASSES:
        yield Problem(None, f"The labels name {len(users)} classes, and the limit is {MAX_CLASSES}.")
        return
    usual: dict[str, str] = {}
    for label in sorted(users, key=lambda label: -len(users[label])):
        twin = usual.setdefault(spelling(label), label)
        for user in users[label] if twin != label else ():
            advice = f"Spell them alike, or pass --data.rename {shlex.join([label, twin])}"
            yield Problem(user, f"the label {label!r} differs from {twin!r} only by case or spacing. {advice}")


def label_problems(dataset: Dataset, recordings: Sequence[Aligned], config: DataConfig) -> list[Problem]:
    problems = list(_label_names(recordings))
    labelled = {label for r in recordings for label in r.labels.labels.tolist()}
    if not any(r.problems for r in recordings) and (unknown := [n for n in config.unscored if n not in labelled]):
        problems.append(Problem(None, f"data.unscored names {', '.join(unknown)}, which no label is."))
    return problems


def label_notes(dataset: Dataset, recordings: Sequence[Aligned]) -> Iterator[str]:
    if ids := [r.id for r in recordings if not len(r.labels.labels) and not r.problems]:
        yield f"These have no labels, so they are neither learnt from nor scored: {', '.join(ids)}."
