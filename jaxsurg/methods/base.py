"""What a method tells the pipeline. A method is its config: a frozen dataclass that inherits from `Method`."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from jaxsurg.data.align import Aligned
from jaxsurg.data.cache import Cache
from jaxsurg.data.config import DataConfig
from jaxsurg.data.recording import VIDEO_STREAMS, Segments
from jaxsurg.data.simulators.folder import demo_dataset
from jaxsurg.data.simulators.pegs import simulate
from jaxsurg.evaluation.predictions import Prediction
from jaxsurg.evaluation.runs import Run
from jaxsurg.methods.backbone_choice import BackboneChoice
from jaxsurg.models.network import DataSpec, Network
from jaxsurg.models.prior import TransitionPrior
from jaxsurg.options import Unused
from jaxsurg.training import devices
from jaxsurg.training.stage import Stage
from jaxsurg.training.variables import Variables

if TYPE_CHECKING:
    from jaxsurg.methods.training_data import TrainingData

WHOLE_SEQUENCE_MULTIPLE = 64
"""Whole sequences are padded to a multiple of this, so that similar lengths share a compiled program."""

CACHE_VERSION = 1
"""Part of the cache key of all features and trained encoders. Raise it when a change to views, operations or training
would give other values. `Backbone.version` does the same for one backbone."""


def round_up(count: float, multiple: int) -> int:
    return math.ceil(count / multiple) * multiple


def window_steps(window_s: float | None, hz: float, longest: float) -> int:
    """The steps in a window: those of `window_s`, or enough for the `longest` sequence if that is fewer."""
    whole = round_up(longest, WHOLE_SEQUENCE_MULTIPLE)
    if window_s is None:
        return whole
    # Encoder-decoder TCNs halve the length three times.
    return min(round_up(max(round(window_s * hz), 1), 8), whole)


@dataclass(frozen=True, kw_only=True)
class Encoder:
    """Describes one of the inputs that `Network.encode` computes, so that the pipeline can cache it."""

    name: str
    reads: tuple[str, ...]
    """The streams that it is computed from."""
    shape: tuple[int, ...]
    """The shape of its features at one step."""
    views: tuple[str, ...] = ()
    """What its features are of, such as "rgb", for a dataset that they are saved as."""
    pixels: int
    """How many pixels the backbones see for one step, which decides the size of a batch."""
    settings: Any
    """All but the weights that decides its features, as JSON values. It is part of their cache key."""
    clip_length: int | None = None
    """How many frames up to each step it is given. With None, its rows are single frames without an axis for time."""
    clip_spacing: int = 1
    """The steps from one frame of a clip to the next."""
    trained_in: str | None = None
    """The stage whose variables it uses. If None, it is frozen, and all members share its features."""
    frozen_variables: Callable[[], Variables] = dict
    """Those of its backbones before any training."""
    flops: float = 0.0
    """A rough count for one step."""

    @property
    def history_steps(self) -> int:
        """From the first frame that it reads for a step up to that step, both included."""
        return ((self.clip_length or 1) - 1) * self.clip_spacing + 1

    def frames_at(self, steps: Any) -> Any:
        """The frames that it reads for some steps. Before a recording starts, its first frame stands in."""
        if self.clip_length is None:
            return steps
        return (steps[:, None] + self.clip_spacing * np.arange(1 - self.clip_length, 1)[None]).clip(min=0)


class Method(ABC):
    """A paper. A subclass has to give a network and its stages. The other members have defaults for a model that
    labels every step of whole recordings.
    """

    __dataclass_fields__: ClassVar[dict[str, Any]]
    method: ClassVar[str]
    """Its name in a run's files."""
    predicts_from_a_start: ClassVar[bool] = False
    """Whether `predict` takes the time at which a process starts."""
    data: DataConfig
    precision: devices.Precision = "auto"
    save_features: bool = False
    """Whether a run also holds its encoders' features, as a dataset of their own."""

    # The model and its training.

    def cpu_hint(self, streams: Sequence[str]) -> str:
        """How to shorten a run on these streams that will take long on a CPU."""
        return "Fewer --folds would shorten it."

    @abstractmethod
    def network(self, spec: DataSpec) -> Network: ...

    @abstractmethod
    def stages(self, network: Any, data: "TrainingData") -> Sequence[Stage]:
        """The stages in the order in which they train. Until one does, `data.stores` lacks what it reads."""

    @property
    @abstractmethod
    def final_stage(self) -> str:
        """The name of the stage whose variables `Network.__call__` predicts with."""

    def encoders(self, network: Any) -> Sequence[Encoder]:
        return ()

    @property
    def backbone_choice(self) -> BackboneChoice | None:
        """Where its options name a backbone and its weights, if it uses one."""
        return None

    def smoother(self, variables: Variables) -> TransitionPrior | None:
        """What smooths the probabilities of a whole sequence, given the final stage's variables."""
        return None

    def faults(self) -> Iterator[str]:
        """A sentence for each way in which the options do not go together."""
        return iter(())

    def unused_options(self, streams: Sequence[str]) -> Iterator[Unused]:
        """The options that have no effect on a run that reads these streams. A run that sets one is refused."""
        return iter(())

    def hyperparameters(self) -> dict[str, float]:
        """The options in which configs may differ and still be trained as members of one stack."""
        return {}

    # What it reads, and when it answers.

    @property
    def online(self) -> bool:
        """Whether a prediction depends on nothing later."""
        return False

    @property
    def frame_size(self) -> tuple[int, int]:
        """The height and width that videos are cached at."""
        return 256, 320

    @property
    def answer_every(self) -> int:
        """The number of steps from one answer to the next."""
        return 1

    @property
    def window_s(self) -> float | None:
        """The length of the windows that it predicts on. With None, it sees each sequence whole."""
        return None

    def window_steps(self, longest: float) -> int:
        """The number of answers in a window, if the longest sequence has so many."""
        return window_steps(self.window_s, self.data.hz / self.answer_every, longest)

    def windows_at_once(self, window: int) -> int:
        """How many windows an accelerator predicts in one batch."""
        return max(4096 // window, 1)

    def sequences(self, recording: Aligned) -> list[np.ndarray]:
        """The steps at which it answers, divided into the sequences that it sees apart from each other."""
        return [np.arange(0, recording.steps, self.answer_every)]

    def tables(self, recordings: Mapping[str, Aligned], steps: Mapping[str, np.ndarray]) -> dict[str, dict[str, Any]]:
        """The inputs that are not video, by stream and recording, with a row for each of that recording's `steps`."""
        kinematics = {name: recordings[name].kinematics for name in steps}
        return {
            "kinematics": {name: x.take(steps[name], 0, mode="clip") for name, x in kinematics.items() if x is not None}
        }

    def optional_streams(self, streams: Sequence[str]) -> Sequence[str]:
        """Those of a model's streams that it is trained to do without, one at a time."""
        return ()

    def for_prediction(self, recording: Aligned) -> Aligned:
        """A new, unlabelled recording, as `sequences` needs it."""
        return recording

    def annotate(self, prediction: Prediction, sequences: Sequence[np.ndarray]) -> Prediction:
        """Adds any further columns to a recording's prediction."""
        return prediction

    # Scores and the demo.

    def scored(self, recording: Aligned) -> Segments:
        """The labels that its predictions of a recording are scored against."""
        return recording.labels

    def summary(self, run: Run, side: str) -> dict[str, Any]:
        """What replaces or joins the scores by recording in results.json, for "test" or "validation"."""
        return {}

    @property
    def model_name(self) -> str:
        """What a report calls the model, at the start of a sentence."""
        return f"The method {self.method}"

    def demo(self) -> Self:
        """A version that is small enough for two cores, and needs no download."""
        return self

    def demo_data(self, cache: Cache) -> Path:
        """The simulated dataset that the demo runs on."""
        return demo_dataset(simulate, cache)

    # What follows from the above. A subclass need not change these.

    def build(self, spec: DataSpec, target: devices.Devices | None = None) -> Network:
        """The network, in the precision that suits the `target` devices."""
        return self.network(spec).clone(dtype=devices.compute_dtype(self.precision, target))

    def description(self, network: Network) -> str:
        """The model and its backbone in words, to start a sentence with."""
        encoders, choice = self.encoders(network), self.backbone_choice
        if not encoders or choice is None:
            return self.model_name
        state = "trained" if encoders[0].trained_in else "frozen"
        weights = Path(choice.weights).name if choice.weights else "random weights"
        return f"{self.model_name}, with a {state} {choice.name} backbone from {weights},"

    def input_shapes(self, network: Network) -> dict[str, tuple[int, ...]]:
        """The shape at one step of each stream of the network's `Inputs`."""
        spec = network.spec
        tables = {
            "features": spec.feature_shape,
            "kinematics": (len(spec.columns),),
            "boxes": (self.data.most_people, 4),
        }
        shapes = {encoder.name: encoder.shape for encoder in self.encoders(network)}
        return shapes | {stream: tables[stream] for stream in spec.streams if stream not in VIDEO_STREAMS}
