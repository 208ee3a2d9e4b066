"""Perturbations of a test recording: a corruption of its frames, or a failure of one of its streams."""

import re
import zlib
from dataclasses import dataclass, replace

import numpy as np

from jaxsurg.data.align import Aligned
from jaxsurg.ops.corruptions import CORRUPTIONS

SHARES = (0.1, 0.25, 0.5, 0.75, 1.0)
FAILURES = {
    "dropped_video": ("video", (0.1, 0.3, 0.5, 0.7, 0.9)),
    "frozen_video": ("video", SHARES),
    "black_video": ("video", SHARES),
    "noisy_kinematics": ("kinematics", (0.05, 0.1, 0.2, 0.4, 0.8)),
    "drifting_kinematics": ("kinematics", (0.25, 0.5, 1.0, 2.0, 4.0)),
    "missing_kinematics": ("kinematics", SHARES),
    "frozen_kinematics": ("kinematics", SHARES),
    "sentinel_kinematics": ("kinematics", (0.001, 0.01, 0.1, 0.5, 1.0)),
    "wrong_unit_kinematics": ("kinematics", (10.0, 100.0, 1000.0, 0.01, 0.001)),
    "late_video": ("video", (0.2, 0.5, 1.0, 2.0, 4.0)),
}
"""The stream, and at each severity a share of rows or spans, a multiple of a deviation, a factor, or seconds."""
SPAN_S = 10.0
BLACK = -1
SENTINEL = -9999
NOT_A_LENGTH = re.compile("grip|jaw|angle|rot|quat|roll|pitch|yaw|orient", re.IGNORECASE)
"""The columns that a change in the unit of length leaves alone."""


@dataclass(frozen=True)
class Perturbation:
    """Its randomness depends on its name and the recording's alone."""

    name: str
    severity: int
    """From 1."""

    @property
    def stream(self) -> str:
        return "video" if self.name in CORRUPTIONS else FAILURES[self.name][0]

    @property
    def _level(self) -> float:
        return FAILURES[self.name][1][self.severity - 1]

    def _rng(self, recording: str) -> np.random.Generator:
        return np.random.default_rng(zlib.crc32(f"{self.name}/{recording}".encode()))

    def _spans(self, recording: str, count: int, hz: float) -> np.ndarray:
        """Which steps are in the spans that fail. A higher severity adds to those of a lower."""
        spans = (np.arange(count) / hz // SPAN_S).astype(int)
        return ((self._rng(recording).permutation(spans[-1] + 1) + 0.5) / (spans[-1] + 1) < self._level)[spans]

    def seeds(self, recording: str, count: int) -> np.ndarray:
        return self._rng(recording).integers(2**32, size=(count, 2), dtype=np.uint32)

    def shown(self, recording: str, count: int, hz: float) -> np.ndarray:
        """The step whose frame is seen at each step, or BLACK."""
        steps = np.arange(count)
        match self.name:
            case "dropped_video":
                return np.maximum.accumulate(steps * (self._rng(recording).random(count) >= self._level))
            case "frozen_video":
                return np.maximum.accumulate(steps * ~self._spans(recording, count, hz))
            case "black_video":
                return np.where(self._spans(recording, count, hz), BLACK, steps)
            case "late_video":
                return np.maximum(steps - int(np.ceil(self._level * hz - 1e-6)), 0)
        return steps

    def of_features(self, recording: str, features: np.ndarray, hz: float) -> np.ndarray:
        """Ready-made features of (time, view, channel) after a failure of their video. Black frames give zeros."""
        shown = self.shown(recording, len(features), hz)
        return features[shown] * (shown != BLACK)[:, None, None]

    def of_kinematics(self, recording: Aligned) -> Aligned:
        if (x := recording.kinematics) is None or self.stream != "kinematics":
            return recording
        if self.name == "missing_kinematics":
            return replace(recording, gaps={"kinematics": self._spans(recording.id, recording.steps, recording.hz)})
        return replace(recording, kinematics=self._changed_rows(recording, x).astype(x.dtype))

    def _changed_rows(self, recording: Aligned, x: np.ndarray) -> np.ndarray:
        rng = self._rng(recording.id)
        match self.name:
            case "frozen_kinematics":
                return x[np.maximum.accumulate(np.arange(len(x)) * ~self._spans(recording.id, len(x), recording.hz))]
            case "sentinel_kinematics":
                is_lost = (rng.random((len(x), 1)) < self._level) & (np.arange(x.shape[1]) < 3)[None]
                return np.where(is_lost, SENTINEL, x)
            case "wrong_unit_kinematics":
                is_length = np.array([not NOT_A_LENGTH.search(name) for name in recording.columns])
                return x * np.where(is_length | ~is_length.any(), self._level, 1)
            case "noisy_kinematics":
                return x + self._level * x.std(0) * rng.standard_normal(x.shape)
        return x + self._level * x.std(0) * np.linspace(0, rng.choice([-1, 1], x.shape[1]), len(x))
