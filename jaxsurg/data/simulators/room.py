"""A room with flat things that face the camera, seen in colour, depth and infrared. Lengths are in metres."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

EYE_HEIGHT = 1.9
WALL = 6.0
CENTRE = 3.6
"""How far the middle of the room is from a camera."""


class Thing(NamedTuple):
    x: float
    z: float
    """Its place on the floor, from the middle of the room."""
    bottom: float
    top: float
    width: float
    colour: ArrayLike
    albedo: float = 1.0
    """In infrared."""


def person(x: float, z: float, colour: ArrayLike) -> list[Thing]:
    """A body and then a head."""
    return [Thing(x, z, 0, 1.5, 0.5, colour), Thing(x, z, 1.5, 1.75, 0.24, (215, 175, 150), 1.4)]


@dataclass(frozen=True)
class Camera:
    size: tuple[int, int]
    focal: float
    """As a share of the width."""
    yaw: float = 0.0
    aside: float = 0.0

    def rectangle(self, thing: Thing) -> tuple[np.ndarray, float]:
        """Its left, top, right and bottom in pixels, and its distance."""
        x = thing.x * np.cos(self.yaw) - thing.z * np.sin(self.yaw) - self.aside
        z = thing.x * np.sin(self.yaw) + thing.z * np.cos(self.yaw) + CENTRE
        corners = np.array(
            [x - thing.width / 2, EYE_HEIGHT - thing.top, x + thing.width / 2, EYE_HEIGHT - thing.bottom]
        )
        return corners * self.focal * self.size[1] / z + np.tile(self.size[::-1], 2) / 2, z

    @cached_property
    def _empty(self) -> tuple[np.ndarray, np.ndarray]:
        below = np.maximum(np.arange(self.size[0]) + 0.5 - self.size[0] / 2, 1e-3)
        depth = np.minimum(EYE_HEIGHT * self.focal * self.size[1] / below, WALL)[:, None].repeat(self.size[1], 1)
        return np.where(depth[..., None] < WALL, (120.0, 125, 130), (185.0, 190, 185)), depth

    def see(self, things: Sequence[Thing]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Colour, distance along the axis, and the infrared that comes back."""
        (colour, depth), albedo = (x.copy() for x in self._empty), np.ones(self.size)
        for thing in things:
            corners, z = self.rectangle(thing)
            left, top, right, bottom = np.round(corners).astype(int).clip(0)
            area = np.s_[top:bottom, left:right]
            nearer = depth[area] >= z
            colour[area][nearer], depth[area][nearer], albedo[area][nearer] = thing.colour, z, thing.albedo
        return colour, depth, 4000 * albedo / depth**2
