"""The webcam that the search is tuned against: a pinhole that casts a ray through each pixel onto the print."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from lumamark_calibration import attacks
from lumamark_calibration.camera.shots import FOCAL_PIXELS, FRAMES_PER_S, HEIGHT, WIDTH, Frame, Shot

_PAPER = (0.03, 0.88)  # of linear light, from ink to white
_MIDDLE = np.array([WIDTH - 1, HEIGHT - 1]) / 2
_LINEAR = ((np.arange(256) / 255) ** 2.2).astype(np.float32)


@dataclass(frozen=True)
class Webcam:
    """A lens, a sensor and its processor. Training varies them."""

    blur_pixels: float = 0.8
    electrons: float = 2500  # in a white pixel
    denoising_levels: float = 8  # differences that the bilateral filter smooths away
    sharpening: float = 0.5
    quality: int = 80  # JPEG's

    def develop(self, light: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Turn HxW linear light, from 0 to 1, into a uint8 frame."""
        light = np.maximum(attacks.blur(light, self.blur_pixels), 0)
        light += np.sqrt((light + 0.004) / self.electrons) * rng.standard_normal(light.shape, np.float32)
        grey = attacks.to_uint8(255 * cv2.pow(light.clip(0, 1), 1 / 2.2))
        grey = cv2.bilateralFilter(grey, 5, self.denoising_levels, 2)
        sharp = cv2.addWeighted(grey, 1 + self.sharpening, attacks.blur(grey, 1.2), -self.sharpening, 0)
        return attacks.jpeg(sharp, self.quality)


@dataclass(frozen=True)
class _Sheet:
    """The surface z = bow x², turned and moved. One unit is a pixel at the focal length's distance."""

    turn: np.ndarray
    centre: np.ndarray
    bow: float
    size: np.ndarray

    def locate(self, shares: np.ndarray) -> np.ndarray:
        flat = (shares - 0.5) * self.size
        points = np.concatenate([flat, self.bow * flat[..., :1] ** 2], -1) @ self.turn.T + self.centre
        return FOCAL_PIXELS * points[..., :2] / points[..., 2:] + _MIDDLE

    def hits(self) -> np.ndarray:
        """Return where each pixel's ray meets the sheet, [H, W, 2], in shares of the picture's sides."""
        across, down = (
            (np.arange(side, dtype="f4") - (side - 1) / 2) / FOCAL_PIXELS for side in (WIDTH, HEIGHT)
        )
        dx, dy, dz = (a * across + (b * down[:, None] + c) for a, b, c in self.turn.T.tolist())
        x, y, z = (-self.centre @ self.turn).tolist()
        a, b, c = self.bow * dx**2, 2 * self.bow * x * dx - dz, self.bow * x**2 - z
        reach = 2 * c / (np.sqrt(np.maximum(b**2 - 4 * a * c, 0)) - b)
        width, height = self.size.tolist()
        return cv2.merge([(x + reach * dx) / width + 0.5, (y + reach * dy) / height + 0.5])


def film(picture: np.ndarray, room: np.ndarray, shot: Shot, rng: np.random.Generator) -> Iterator[Frame]:
    """A `Simulator`. The hand sways by about 10 pixels and a degree; the camera and the room stay still."""
    size = shot.size((picture.shape[0], picture.shape[1]))
    paper, margin = _printed(attacks.resize_to(picture, *np.rint(1.2 * size).astype(int)), shot, rng)
    backdrop = _LINEAR[_wall(room, shot, rng)]
    light = attacks.resize_to(rng.uniform(0.7, 1.1, (3, 3)).astype(np.float32), WIDTH, HEIGHT)
    pose = np.array([rng.uniform(-10, 10), rng.choice([-1, 1]) * shot.sideways_deg, rng.uniform(-8, 8)])
    centre = np.array([rng.uniform(-120, 120), rng.uniform(-40, 40), FOCAL_PIXELS])
    bow = float(rng.choice([-1, 1]) * shot.curl * FOCAL_PIXELS / (size[0] / 2) ** 2)
    rates, phases = rng.uniform(1.5, 5, 6), rng.uniform(0, 2 * np.pi, 6)
    for index in itertools.count():
        sway = np.sin(rates * index / FRAMES_PER_S + phases)
        turn = cv2.Rodrigues(np.radians(pose + sway[:3]))[0]
        sheet = _Sheet(turn, centre + 10 * sway[3:], bow, size)
        inner = np.array(paper.shape[::-1], np.float32) - 2 * margin
        places = sheet.hits() * inner + np.float32(margin - 0.5)
        seen, cover = (
            cv2.remap(layer, places, None, cv2.INTER_LINEAR) for layer in (paper, np.ones_like(paper))
        )
        if shot.shake_pixels:
            kernel = smear(shot.shake_pixels, rng.uniform(0, np.pi))
            seen, cover = (cv2.filter2D(layer, -1, kernel) for layer in (seen, cover))
        if shot.border == "bezel":
            seen *= 1 + 0.04 * np.cos(places[..., 0] * np.float32(4.9)) * np.cos(
                places[..., 1] * np.float32(4.9)
            )
        yield Frame(Webcam().develop((seen + (1 - cover) * backdrop) * light, rng), sheet.locate)


def on_paper(picture: np.ndarray) -> np.ndarray:
    """Return the share of light that a print of a uint8 picture reflects."""
    return _PAPER[0] + (_PAPER[1] - _PAPER[0]) * _LINEAR[picture]


def _printed(picture: np.ndarray, shot: Shot, rng: np.random.Generator) -> tuple[np.ndarray, int]:
    """Return the sheet in linear light, and the width of the margin around its picture."""
    height, width = picture.shape
    paper = on_paper(picture)
    if shot.glare:
        y, x = np.ogrid[:height, :width]
        spot = rng.uniform(0.2, 0.8, 2) * (width, height)
        paper += 0.8 * np.exp(-((x - spot[0]) ** 2 + (y - spot[1]) ** 2) / (2 * (0.09 * width) ** 2))
    if shot.thumbs:
        for side in (0, width):
            place, axes = (side, rng.uniform(0.3, 0.9) * height), (0.24 * width, 0.09 * width)
            cv2.ellipse(paper, (place, axes, rng.uniform(-40, 40)), (0.35,), -1)
    margin = round(0.05 * width) if shot.border else 0
    return np.pad(paper, margin, constant_values=_PAPER[shot.border == "white"]), margin


def _wall(room: np.ndarray, shot: Shot, rng: np.random.Generator) -> np.ndarray:
    if shot.wall == "photo":
        return attacks.resize_to(room, WIDTH, HEIGHT)
    slant, (y, x) = rng.normal(0, 0.02), np.ogrid[:HEIGHT, :WIDTH]
    x, y = x + slant * y + rng.uniform(0, 200), y - slant * x + rng.uniform(100, 300)
    if shot.wall == "tiles":
        pitch = rng.uniform(45, 130)
        wall = np.where((x % pitch < 4) | (y % pitch < 4), rng.uniform(50, 130), rng.uniform(170, 230))
    elif shot.wall == "blinds":
        wall = 90 + 130 * (y / rng.uniform(18, 45) % 1)
    else:
        pitch = rng.uniform(130, 220)
        books = rng.uniform(30, 220, (16, 128))[(y // pitch).astype(int), (x // 26).astype(int)]
        wall = np.where(y % pitch < 16, 170, np.where(y % pitch < 45, 35, books))
    return attacks.to_uint8(wall)


def smear(length: float, angle: float) -> np.ndarray:
    """Return the kernel of a straight motion."""
    steps = np.linspace(-length / 2, length / 2, 32)[:, None]
    taps = np.arange(-math.ceil(length / 2), math.ceil(length / 2) + 1)
    along_x, along_y = (np.maximum(1 - np.abs(taps - steps * f(angle)), 0) for f in (np.cos, np.sin))
    return along_y.T @ along_x / len(steps)
