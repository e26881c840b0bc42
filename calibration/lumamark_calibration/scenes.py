"""Attacks that put a picture inside a larger scene: a page on a screen, or a camera's view of a print."""

from __future__ import annotations

import string

import cv2
import numpy as np

from lumamark.pixels.plane import between
from lumamark_calibration import attacks


def _colour(rng: np.random.Generator, low: int = 0, high: int = 256) -> list[int]:
    return rng.integers(low, high, 3).tolist()


def page(width: int, height: int, rng: np.random.Generator) -> np.ndarray:
    """Draw an RGB page full of text, dark on light or light on dark."""
    paper, ink = _colour(rng, 240), _colour(rng, 0, 60)
    if rng.random() < 0.2:
        paper, ink = ink, paper
    canvas = np.full((height, width, 3), paper, np.uint8)
    size = rng.uniform(0.45, 0.8)
    letters = list(string.ascii_lowercase + "     ")
    for baseline in range(24, height, round(44 * size)):
        line = "".join(rng.choice(letters, int(width / size / 17 * rng.uniform(0.6, 1.0))))
        cv2.putText(canvas, line, (16, baseline), cv2.FONT_HERSHEY_SIMPLEX, size, ink, 1, cv2.LINE_AA)
    return canvas


def screenshot(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Show an RGB picture, at most 900 px long, somewhere on a 1920x1080 page of text."""
    shown = attacks.long_side(image, min(900, max(image.shape[:2])))
    canvas = page(1920, 1080, rng)
    height, width = shown.shape[:2]
    top, left = rng.integers(1080 - height + 1), rng.integers(1920 - width + 1)
    canvas[top : top + height, left : left + width] = shown
    return canvas


def clutter(width: int, height: int, rng: np.random.Generator) -> np.ndarray:
    """Draw an RGB background of blotches, slanted boxes, discs and long straight lines."""
    blotches = rng.integers(30, 226, (height // 80, width // 80, 3), dtype=np.uint8)
    canvas = attacks.resize_to(blotches, width, height)
    for _ in range(30):
        centre, other = (rng.uniform((0, 0), (width, height)) for _ in range(2))
        box = cv2.boxPoints((tuple(centre), tuple(rng.uniform(40, 500, 2)), rng.normal(0, 15)))
        cv2.fillConvexPoly(canvas, box.astype(np.int32), _colour(rng), cv2.LINE_AA)
        cv2.circle(
            canvas, other.astype(int).tolist(), int(rng.integers(10, 90)), _colour(rng), -1, cv2.LINE_AA
        )
    for _ in range(15):
        start, end = (rng.integers((0, 0), (width, height)).tolist() for _ in range(2))
        cv2.line(canvas, start, end, _colour(rng), int(rng.integers(1, 9)), cv2.LINE_AA)
    return attacks.noise(canvas, 6, rng)


def recapture(
    image: np.ndarray,
    rng: np.random.Generator,
    background: np.ndarray | None = None,
    *,
    long_side: int = 1000,
    turn_deg: float = 0,
) -> np.ndarray:
    """Simulate a 1600x1200 camera's view of a print of an RGB picture, by default 1,000 px on its long side.

    Each corner moves by up to 6% of the picture's size, along each axis, and the print turns by up to `turn_deg`.
    Then come blur, gamma, uneven light, sensor noise and JPEG 85.
    """
    frame = np.array([1600, 1200])
    shown = attacks.long_side(image, long_side)
    size = np.array(shown.shape[1::-1])
    corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * size
    origin = rng.uniform(0.06 * size, frame - 1.06 * size)
    moved = corners + origin + rng.uniform(-0.06, 0.06, (4, 2)) * size
    if turn_deg:
        turn = cv2.getRotationMatrix2D(moved.mean(0), rng.uniform(-turn_deg, turn_deg), 1.0)
        moved = cv2.transform(moved[None], turn)[0]
    matrix = between(corners, moved)
    scene = clutter(1600, 1200, rng) if background is None else attacks.resize_to(background, 1600, 1200)
    cv2.warpPerspective(shown, matrix, (1600, 1200), scene, cv2.INTER_LINEAR, cv2.BORDER_TRANSPARENT)

    scene = attacks.tone(attacks.blur(scene, 1.0), gamma=rng.uniform(0.8, 1.25))
    light = attacks.resize_to(rng.uniform(0.7, 1.1, (3, 3)).astype(np.float32), 1600, 1200)
    return attacks.jpeg(attacks.noise(scene * light[..., None], 2.5, rng), 85)


def close_up(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Show a picture in perspective with none of its edges in view: corners move inwards by up to 12%. Then JPEG 85."""
    size = np.array(image.shape[1::-1])
    unit = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])
    seen = np.abs(unit - rng.uniform(0, 0.12, (4, 2))) * size
    return attacks.jpeg(
        cv2.warpPerspective(image, between(seen, unit * size), size.tolist(), flags=cv2.INTER_CUBIC), 85
    )
