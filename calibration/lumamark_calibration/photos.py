"""Loading a folder of photos for training and measuring."""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np

from lumamark.errors import InputError, needs_extra
from lumamark.files import read_image
from lumamark.folders.tree import is_taken, walk
from lumamark.media.images.formats import EXTENSIONS
from lumamark.media.images.picture import to_8_bits
from lumamark_calibration import attacks

_TRAINING_SHORT_SIDE = 576


def list_photos(folder: Path) -> list[Path]:
    """Return the picture files in and below a folder, sorted, without hidden ones."""
    paths = [path for path, _ in walk(folder) if is_taken(path, EXTENSIONS)]
    if not paths:
        raise InputError(f"{folder}: no photos here; looked for {', '.join(EXTENSIONS)}")
    return paths


def load_rgb(path: Path) -> np.ndarray:
    """Return a picture as HxWx3 uint8."""
    pixels = to_8_bits(read_image(path).colour())
    return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB) if pixels.ndim == 2 else pixels


def one_photo(path: Path | None) -> np.ndarray:
    """Return a photo as `load_rgb` does: the one named, a folder's first, or else scikit-image's cup of coffee."""
    if path is not None:
        return load_rgb(list_photos(path)[0] if path.is_dir() else path)
    with needs_extra("calibration"):
        from skimage import data

    return data.coffee()


def load_training_luma(folder: Path) -> list[np.ndarray]:
    """Return each photo's luma as HxW uint8, shrunk to at most the size of a working grid."""
    photos = (attacks.greyscale(load_rgb(path)) for path in list_photos(folder))
    return [attacks.resize(luma, min(1.0, _TRAINING_SHORT_SIDE / min(luma.shape))) for luma in photos]
