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
from jaxsurg.methods.portable import Portable
from jaxsurg.progress import Log
from jaxsurg.training.cost import Work
from jaxsurg.training.engine import Engine
from jaxsurg.training.perturbations import Damage
from jaxsurg.training.stage import Member


class Trained(NamedTuple):
    member: Member
    classes: Sequence[str]
    nodes: Sequence[str]
    """Names for the columns of `Prediction.attention`."""
    predictions: Iterator[tuple[str, Prediction]]
    """Of its test and validation recordings."""


class Inference(Protocol):
    def predict(
        self, member: str, classes: Sequence[str], names: Sequence[str], damage: Damage | None = None
    ) -> Iterator[tuple[str, Prediction]]:
        """What a member of the run makes of some of the recordings."""


class Job(Protocol):
    on_a_cpu: str
    """What to do if the job is too large for one."""

    def work(self) -> Iterator[Work]: ...

    def run(self) -> Iterator[Trained]:
        """Trains, and gives this host's share of the members that do not diverge."""


@runtime_checkable
class Config(Protocol):
    __dataclass_fields__: ClassVar[dict[str, Any]]
    method: ClassVar[str]

    @property
    def online(self) -> bool:
        """Whether a prediction depends on nothing later."""

    @property
    def data(self) -> DataConfig: ...

    @property
    def frame_size(self) -> tuple[int, int]:
        """The height and width that videos are cached at."""

    def faults(self) -> Iterator[str]:
        """A sentence for each way in which the options do not go together."""

    def numbers(self) -> dict[str, float]:
        """The options in which configs may differ and still be trained as members of one job."""

    def demo(self) -> Self: ...

    def demo_data(self, cache: Cache) -> Path:
        """The simulated dataset that the demo runs on."""

    def job(self, data: Checked, members: Sequence[Member], engine: Engine) -> Job: ...

    def scored(self, recording: Aligned) -> Segments:
        """The labels that its predictions of a recording are scored against."""

    def summary(self, run: Run, side: str) -> dict[str, Any]:
        """What replaces or joins the scores by recording in results.json, for "test" or "validation"."""

    def inference(self, run: Path, recordings: Mapping[str, Aligned], cache: Cache, log: Log) -> Inference:
        """For recordings whose frames are in `cache`."""

    def portable(self, folder: Path, member: Mapping[str, Any], longest_s: float) -> Portable:
        """Given any member's folder and model.json. `longest_s` limits a model that sees a recording whole."""
