"""How visible a mark is. Pictures are HxWx3 RGB, uint8."""

from __future__ import annotations

import io
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

from lumamark.errors import needs_extra
from lumamark_calibration.attacks import greyscale


@dataclass(frozen=True)
class Quality:
    ssimulacra2: float  # 90 is visually lossless; JPEG at quality 90 scores about 84
    psnr_db: float
    ssim: float


def measure(original: np.ndarray, marked: np.ndarray) -> Quality:
    """Compare two pictures. SSIM is that of luma, with the Gaussian window of its paper."""
    with needs_extra("calibration"):
        from skimage.metrics import structural_similarity

    ssim = structural_similarity(
        greyscale(original),
        greyscale(marked),
        gaussian_weights=True,
        use_sample_covariance=False,
        data_range=255,
    )
    return Quality(ssimulacra2(original, marked), cv2.PSNR(original, marked), float(ssim))


def ssimulacra2(original: np.ndarray, marked: np.ndarray) -> float:
    with needs_extra("calibration"):
        from ssimulacra2 import compute_ssimulacra2

    return float(compute_ssimulacra2(_as_file(original), _as_file(marked)))


def _as_file(image: np.ndarray) -> io.BytesIO:
    file = io.BytesIO()
    Image.fromarray(image).save(file, "BMP")
    file.seek(0)
    return file
