"""The ways in which a visitor holds a print before a kiosk's 1280x720 webcam, and what a simulator returns."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import cv2
import numpy as np

from lumamark.marking.format.grid import working_shape
from lumamark.pixels.luma import Shape

WIDTH, HEIGHT = 1280, 720
FOCAL_PIXELS = 1000.0
FRAMES_PER_S = 6


@dataclass(frozen=True)
class Shot:
    """Every print is also tilted by up to 10 degrees, and turned by up to 8 within the frame."""

    width: float = (
        700  # pixels that a 3:2 picture would span if it faced the camera; others get the same area
    )
    sideways_deg: float = 15
    border: Literal["white", "bezel"] | None = None  # a bezel is a phone's, whose screen adds moire
    curl: float = 0.0  # the relative change of the print's height from its middle to its sides
    glare: bool = False
    thumbs: bool = False
    shake_pixels: float = 0.0
    wall: Literal["photo", "tiles", "shelves", "blinds"] = "photo"

    def size(self, shape: Shape) -> np.ndarray:
        """Return the (width, height) in pixels of a picture that faces the camera."""
        return np.array(shape[::-1]) * self.width / np.sqrt(1.5 * shape[0] * shape[1])


EIGHT_VIEWS = {
    "plain": Shot(),
    "white border": Shot(620, border="white"),
    "glare and thumbs": Shot(glare=True, thumbs=True),
    "turned 35 degrees": Shot(sideways_deg=35),
    "shaken": Shot(shake_pixels=4),
    "close": Shot(1500),
    "far": Shot(450),
    "curled": Shot(curl=0.05),
}
SHOTS = {
    **EIGHT_VIEWS,
    "tiles": Shot(wall="tiles"),
    "shelves": Shot(wall="shelves"),
    "blinds": Shot(wall="blinds"),
    "phone": Shot(620, border="bezel"),
}
HAND_HELD = ("far", "close", "curled", "shaken")


class Frame(NamedTuple):
    pixels: np.ndarray  # HxW uint8: only luma is simulated, since a reader takes nothing else
    locate: Callable[[np.ndarray], np.ndarray]  # from [..., 2] shares of the picture's sides to (x, y) pixels

    def straightened(self, shape: Shape) -> np.ndarray:
        """Undo the true geometry: return the working grid of the picture, which had this shape."""
        height, width = working_shape(shape)
        shares = (np.mgrid[: 2 * height, : 2 * width][::-1].transpose(1, 2, 0) + 0.5) / (
            2 * width,
            2 * height,
        )
        places = self.locate(shares).astype(np.float32)
        fine = cv2.remap(self.pixels, places, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
        return cv2.resize(fine, (width, height), interpolation=cv2.INTER_AREA)


# Films a luma picture before a luma photo of a room, for as long as frames are taken.
Simulator = Callable[[np.ndarray, np.ndarray, Shot, np.random.Generator], Iterator[Frame]]
