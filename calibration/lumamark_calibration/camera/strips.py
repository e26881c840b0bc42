"""The webcam that is kept for measuring. Do not tune against it.

It shares no step with `raycast`. The print is an arc of a circle, drawn as flat strips at twice the sensor's
resolution. The lens has barrel distortion, a disc of defocus and vignetting. The sensor has an automatic
exposure, the sRGB curve, and a guided filter for a denoiser. The hand's sway is a random walk.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from functools import cache, partial

import cv2
import numpy as np

from lumamark_calibration import attacks
from lumamark_calibration.camera.shots import FOCAL_PIXELS, HEIGHT, WIDTH, Frame, Shot

_BARREL = -0.02  # the first radial coefficient, which moves the frame's corners by 8 pixels
_STRIPS = 24
_FINE = (2 * WIDTH, 2 * HEIGHT)
_LEVELS = np.arange(256) / 255
_DECODED = np.where(_LEVELS < 0.04045, _LEVELS / 12.92, ((_LEVELS + 0.055) / 1.055) ** 2.4).astype(np.float32)
_ENCODED = attacks.to_uint8(np.interp(np.arange(4096) / 4095, _DECODED, np.arange(256)))


def film(picture: np.ndarray, room: np.ndarray, shot: Shot, rng: np.random.Generator) -> Iterator[Frame]:
    """A `Simulator`."""
    focal = FOCAL_PIXELS * rng.uniform(0.9, 1.1)
    size = shot.size((picture.shape[0], picture.shape[1]))
    sheet, extent = _sheet(attacks.resize_to(picture, *np.rint(1.6 * size).astype(int)), shot, rng)
    background = cv2.resize(_DECODED[room if shot.wall == "photo" else wall(shot, rng)], _FINE)
    curvature = rng.choice([-8, 8]) * shot.curl * focal / size[0] ** 2
    angles = rng.uniform(-1, 1, 3) * (10, 0, 8) + (0, rng.choice([-1, 1]) * shot.sideways_deg, 0)
    rest, sway = np.array([*np.radians(angles), *rng.normal(0, (60, 20)), focal]), np.zeros(6)
    lamp = cv2.resize(rng.uniform(0.65, 1, (2, 2)).astype(np.float32), (WIDTH, HEIGHT))
    while True:
        sway = 0.7 * sway + rng.normal(0, (0.008, 0.008, 0.008, 5, 5, 6))
        project = partial(_project, size=size, curvature=curvature, pose=rest + sway, focal=focal)
        shifts = np.linspace(-0.5, 0.5, 9)[:, None] * shot.shake_pixels * _direction(rng)
        scene = _draw(sheet, extent, background, partial(project, barrel=0.0), shifts, bool(curvature))
        yield Frame(_expose(_through_lens(scene, focal) * lamp, rng), project)


def _direction(rng: np.random.Generator) -> np.ndarray:
    step = rng.normal(size=2)
    return step / np.hypot(*step)


def _project(
    shares: np.ndarray,
    size: np.ndarray,
    curvature: float,
    pose: np.ndarray,
    focal: float,
    barrel: float = _BARREL,
) -> np.ndarray:
    arc, height = np.moveaxis((shares - 0.5) * size, -1, 0)
    angle = curvature * arc
    across, depth = arc * np.sinc(angle / np.pi), arc * angle / 2 * np.sinc(angle / (2 * np.pi)) ** 2
    points = np.stack([across, height, depth], -1) @ cv2.Rodrigues(pose[:3])[0].T + pose[3:]
    rays = points[..., :2] / points[..., 2:]
    return focal * rays * (1 + barrel * (rays**2).sum(-1, keepdims=True)) + (
        (WIDTH - 1) / 2,
        (HEIGHT - 1) / 2,
    )


def _sheet(picture: np.ndarray, shot: Shot, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the sheet's reflectance, and its size in units of the picture's sides."""
    height, width = picture.shape
    sheet = 0.03 + 0.85 * _DECODED[picture]
    if shot.border == "bezel":
        sheet *= (1 + 0.15 * np.sin(np.arange(width) * rng.uniform(1.9, 2.4))).astype(np.float32)
    if shot.glare:
        streak = np.zeros((64, 96), np.float32)
        cv2.ellipse(
            streak, (rng.uniform((20, 12), (76, 52)).tolist(), (34, 12), rng.uniform(0, 180)), (1.0,), -1
        )
        sheet += cv2.resize(attacks.blur(streak, 4), (width, height))
    if shot.thumbs:
        for edge, inwards in ((0, 1), (width, -1)):
            root = np.array([edge, rng.uniform(0.5, 1) * height])
            tip = root + width * np.array([0.09 * inwards, -rng.uniform(0, 0.08)])
            cv2.line(sheet, root.astype(int).tolist(), tip.astype(int).tolist(), (0.28,), width // 11)
    if shot.border:
        rim = int(width * rng.uniform(0.025, 0.06))
        sheet = np.pad(sheet, rim, constant_values=0.88 if shot.border == "white" else 0.01)
    return sheet, np.array(sheet.shape[::-1]) / (width, height)


def wall(shot: Shot, rng: np.random.Generator) -> np.ndarray:
    """Draw a shot's tiles, shelves or blinds, seen a little from the side, as luma."""
    pitch = int(rng.integers(*{"tiles": (40, 120), "shelves": (110, 200), "blinds": (14, 36)}[shot.wall]))
    cells = (900 // pitch + 1, {"tiles": 1500 // pitch + 1, "shelves": 50, "blinds": 1}[shot.wall])
    spread = 60 if shot.wall == "shelves" else 6
    shades = attacks.to_uint8(rng.normal(rng.uniform(120, 215), spread, cells))
    plan = shades.repeat(pitch, 0).repeat(pitch if shot.wall == "tiles" else 1500 // cells[1], 1)
    joint, shade = max(pitch // 18, 3), rng.choice([45, 90, 245])
    plan[np.arange(len(plan)) % pitch < joint] = shade
    if shot.wall == "tiles":
        plan[:, np.arange(plan.shape[1]) % pitch < joint] = shade
    frame = np.array([(0, 0), (WIDTH, 0), (WIDTH, HEIGHT), (0, HEIGHT)], np.float32)
    slant = cv2.getPerspectiveTransform((frame + rng.uniform(50, 110, (4, 2))).astype(np.float32), frame)
    return cv2.warpPerspective(plan, slant, (WIDTH, HEIGHT))


def _draw(
    sheet: np.ndarray,
    extent: np.ndarray,
    background: np.ndarray,
    project: partial,
    shifts: np.ndarray,
    curled: bool,
) -> np.ndarray:
    """Lay the sheet on the background, strip by strip. It takes these (x, y) shifts while the shutter is open."""
    height, width = sheet.shape
    padded = np.pad(sheet, 1, "edge")
    drawn, covered = np.zeros((2, *background.shape), np.float32)
    cuts = np.linspace(0, width, (_STRIPS if curled else 1) + 1)
    for left, right in itertools.pairwise(cuts):
        source = np.array([(left, 0), (right, 0), (right, height), (left, height)])
        target = 2 * project((source / (width, height) - 0.5) * extent + 0.5) + 0.5
        x0, y0 = np.floor(target.min(0)).astype(int).clip(0, _FINE)
        x1, y1 = np.ceil(target.max(0) + 1).astype(int).clip(0, _FINE)
        if x1 > x0 and y1 > y0:
            target -= (x0, y0)
            matrix = cv2.getPerspectiveTransform((source + 0.5).astype(np.float32), target.astype(np.float32))
            inside = np.zeros((y1 - y0, x1 - x0), np.uint8)
            cv2.fillConvexPoly(inside, np.rint(16 * target).astype(np.int32), (1,), shift=4)
            strip = cv2.warpPerspective(padded, matrix, inside.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
            np.copyto(drawn[y0:y1, x0:x1], strip, where=inside > 0)
            np.copyto(covered[y0:y1, x0:x1], 1, where=inside > 0)
    if shifts.any():
        reach = int(np.abs(2 * shifts).max()) + 1
        path = np.histogram2d(2 * shifts[:, 1], 2 * shifts[:, 0], np.arange(-reach, reach + 2) - 0.5)[
            0
        ] / len(shifts)
        drawn, covered = (cv2.filter2D(layer, -1, path) for layer in (drawn, covered))
    return drawn + (1 - covered) * background


@cache
def _pixels() -> np.ndarray:
    return (np.mgrid[:HEIGHT, :WIDTH][::-1].T.swapaxes(0, 1) - ((WIDTH - 1) / 2, (HEIGHT - 1) / 2)).astype(
        np.float32
    )


def _through_lens(scene: np.ndarray, focal: float) -> np.ndarray:
    """Return the light on each pixel. With a pixel's own width, the blur's standard deviation is 0.8 pixels."""
    disc = np.hypot(*np.ogrid[-3:4, -3:4]) < 2.9
    scene = cv2.filter2D(scene, -1, disc / disc.sum())
    squared = (_pixels()[..., 0] ** 2 + _pixels()[..., 1] ** 2) / np.float32(focal**2)
    undone = 1 - _BARREL * squared + 3 * (_BARREL * squared) ** 2
    places = 2 * _pixels() * undone[..., None] + np.array([WIDTH - 0.5, HEIGHT - 0.5], np.float32)
    return cv2.remap(scene, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE) / (
        1 + 0.5 * squared
    )


def _expose(light: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    light = light * np.float32(np.clip(0.22 / light.mean(), 0.9, 1.4))
    light += np.sqrt(light / 2500 + 2e-6) * rng.standard_normal(light.shape, np.float32)
    grey = _ENCODED[(light.clip(0, 1) * 4095 + 0.5).astype(np.uint16)].astype(np.float32)
    mean = cv2.blur(grey, (3, 3))
    variance = cv2.blur((grey - mean) ** 2, (3, 3))
    kept = variance / (variance + 12)
    grey = cv2.blur(kept, (3, 3)) * grey + cv2.blur((1 - kept) * mean, (3, 3))
    return attacks.jpeg(attacks.to_uint8(grey - 0.2 * cv2.Laplacian(grey, -1)), 80)
