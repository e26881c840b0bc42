"""What honest users do to a picture, beyond the attack suite: filters, frames, and holding a print to a camera."""

from __future__ import annotations

import cv2
import numpy as np

from lumamark_calibration import attacks, scenes
from lumamark_calibration.suite import Attack

_SEPIA = np.array([[0.393, 0.769, 0.189], [0.349, 0.686, 0.168], [0.272, 0.534, 0.131]])


def _squared_radius(image: np.ndarray) -> np.ndarray:
    """Return 0 in the middle and 1 in the corners, [height, width, 1]."""
    y, x = (np.linspace(-1, 1, side, dtype=np.float32) for side in image.shape[:2])
    return (y[:, None, None] ** 2 + x[:, None] ** 2) / 2


def vignette(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return attacks.to_uint8(image * (1 - rng.uniform(0.4, 0.7) * _squared_radius(image) ** rng.uniform(1, 2)))


def photo_filter(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Change the saturation, bend each channel by its own S-curve, lift the blacks and darken the corners."""
    grey = attacks.greyscale(image)[..., None].astype(np.float32)
    levels = (np.clip(grey + rng.uniform(0.5, 1.6) * (image - grey), 0, 255) / 255) ** rng.uniform(
        0.75, 1.3, 3
    )
    levels += rng.uniform(0.3, 0.8) * (levels * levels * (3 - 2 * levels) - levels)
    return attacks.to_uint8((20 + 235 * levels) * (1 - 0.3 * _squared_radius(image)))


def turn_hues(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Turn every hue by 30 degrees."""
    hsv = cv2.cvtColor(image, cv2.COLOR_RGB2HSV_FULL)
    hsv[..., 0] += 21
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB_FULL)


def framed(image: np.ndarray, shade: int, above: float, beside: float) -> np.ndarray:
    rows, columns = round(above * image.shape[0]), round(beside * image.shape[1])
    return cv2.copyMakeBorder(image, rows, rows, columns, columns, cv2.BORDER_CONSTANT, value=(shade,) * 3)


def held_print(image: np.ndarray, rng: np.random.Generator, glare: bool, thumbs: bool) -> np.ndarray:
    """Simulate a camera's view of a print, with a patch of glare, or thumbs over two of its edges."""
    view = attacks.long_side(image, 1000).astype(np.float32)
    size = np.array(view.shape[1::-1])
    if glare:
        places = np.indices(view.shape[:2], np.float32)[::-1].transpose(1, 2, 0)
        offsets = (places - rng.uniform(0.15, 0.85, 2) * size) / rng.uniform(50, 130, 2)
        view += rng.uniform(90, 280) * np.exp(-(offsets**2).sum(2, keepdims=True) / 2)
    for x in (20, view.shape[1] - 20) if thumbs else ():
        skin = np.array([225, 170, 140]) * rng.uniform(0.45, 1.05)
        centre, angle, cover = (
            (x, rng.uniform(0.3, 0.8) * size[1]),
            rng.uniform(-40, 40),
            np.zeros(size[::-1]),
        )
        cv2.ellipse(cover, (centre, (rng.uniform(180, 280), rng.uniform(70, 110)), angle), 1.0, -1)
        shading, cover = (attacks.blur(cover.astype(np.float32), sigma)[..., None] for sigma in (12, 2))
        view += cover * (skin * (0.55 + 0.45 * shading) - view)
    return scenes.recapture(attacks.to_uint8(view), rng)


HONEST: dict[str, dict[str, Attack]] = {
    "filters": {
        "vignette": vignette,
        "photo-filter": photo_filter,
        "sepia": lambda image, rng: cv2.transform(image, _SEPIA),
        "hues": turn_hues,
        "plain-grey": lambda image, rng: attacks.to_uint8(image.mean(2)),
    },
    "frames": {
        "border": lambda image, rng: framed(image, 255, 0.06, 0.06),
        "crop-letterbox": lambda image, rng: framed(attacks.crop(image, 0.6, rng), 0, 0.2, 0),
        "crop-rotate": lambda image, rng: attacks.rotate(attacks.crop(image, 0.6, rng), rng.uniform(5, 40)),
        "crop-screenshot": lambda image, rng: scenes.screenshot(attacks.crop(image, 0.6, rng), rng),
    },
    "camera": {
        "print": scenes.recapture,
        "close-up": scenes.close_up,
        "glare": lambda image, rng: held_print(image, rng, glare=True, thumbs=False),
        "thumbs": lambda image, rng: held_print(image, rng, glare=False, thumbs=True),
    },
}
