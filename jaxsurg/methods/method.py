"""What a method gives the cross-validation. A method is its config: a frozen dataclass with these members."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol, Self, runtime_checkable

from jaxsurg.data.align import Aligned
from jaxsurg.data.cache import Cache
from jaxsurg.data.checks import Checked
from jaxsurg.data.config import DataConfig
from jaxsurg.data.recording import Segments
from jaxsurg.evaluation.predictions import Prediction
from jaxsurg.evaluation.runs import Run
from jaxsurg.progress import Log
from jaxsurg.training.engine import Engine
from jaxsurg.training.stage import Member


class Trained(NamedTuple):
    member: Member
    classes: Sequence[str]
    nodes: Sequence[str]
    """Names for the columns of `Prediction.attention`."""
    predictions: Iterator[tuple[str, Prediction]]
    """Of its test and validation recordings."""


class Job(Protocol):
    def run(self) -> Iterator[Trained]:
        """Trains, and gives this host's share of the members that do not diverge."""


@runtime_checkable
class Config(Protocol):
    __dataclass_fields__: ClassVar[dict[str, Any]]
    method: ClassVar[str]
    online: ClassVar[bool]
    """Whether a prediction depends on nothing later."""

    @property
    def data(self) -> DataConfig: ...

    @property
    def frame_size(self) -> tuple[int, int]:
        """The height and width that videos are cached at."""

    def faults(self) -> Iterator[str]:
        """A sentence for each way in which the options do not go together."""

    def demo(self) -> Self: ...

    def demo_data(self, cache: Cache) -> Path:
        """The simulated dataset that the demo runs on."""

    def job(self, data: Checked, members: Sequence[Member], engine: Engine) -> Job: ...

    def scored(self, recording: Aligned) -> Segments:
        """The labels that its predictions of a recording are scored against."""

    def summary(self, run: Run, side: str) -> dict[str, Any]:
        """What replaces or joins the scores by recording in results.json, for "test" or "validation"."""

    def predict(
        self, run: Path, members: Mapping[str, Sequence[str]], recording: Aligned, cache: Cache, log: Log
    ) -> Iterator[Prediction]:
        """What each member of a run, given by its name with its classes, makes of a new, decoded recording."""
