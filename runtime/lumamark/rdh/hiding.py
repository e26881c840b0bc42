"""`hide`, `restore` and `capacity`: the checks on their input, over the writer and the reader."""

from __future__ import annotations

import numpy as np

from lumamark.cores import check_threads
from lumamark.errors import InputError, LimitError
from lumamark.rdh import reader
from lumamark.rdh.errors import RestoreError
from lumamark.rdh.header import digest, strip_check, write_check
from lumamark.rdh.lasso import Lasso
from lumamark.rdh.writer import Writer

MAX_SIDE = 65_535


def hide(
    image: np.ndarray,
    data: bytes,
    *,
    predictor: str = "auto",
    support: int = 26,
    window: int = 17,
    threads: int | None = None,
) -> np.ndarray:
    """Return a copy of `image` that holds `data`, and from which `restore` recovers both exactly.

    `image` is HxW, or HxWx1 to HxWx4, of uint8 or uint16; alpha is left as it is. `predictor` is "rhombus",
    "lasso", or "auto" for whichever changes this picture less. `support` and `window` are the LASSO's
    N and L. `threads` limits the CPU threads. The data is not encrypted. Raises `CapacityError` if it does not fit.
    """
    pixels = as_pixels(image)
    if not isinstance(data, bytes | bytearray | memoryview):
        raise InputError(f"the data to hide must be bytes, not {type(data).__name__}")
    lasso = Lasso(support, window)
    choices: dict[str, list[Lasso | None]] = {"auto": [None, lasso], "rhombus": [None], "lasso": [lasso]}
    if not isinstance(predictor, str) or predictor not in choices:
        raise InputError(f"the predictor is auto, lasso or rhombus, not {predictor!r}")
    marked = Writer(pixels, threads=check_threads(threads)).write(bytes(data), choices[predictor])
    write_check(marked, digest(marked))
    return marked.reshape(image.shape)


def restore(marked: np.ndarray) -> tuple[np.ndarray, bytes]:
    """Return the original picture and the data that `hide` put into it.

    Raises `RestoreError` if the picture hides nothing, or if any sample has changed since.
    """
    pixels = as_pixels(marked, copy=True)
    if strip_check(pixels) is None:
        raise RestoreError("no hidden data: the picture holds none, or was changed after it was hidden")
    data = reader.read(pixels)
    return pixels.reshape(marked.shape), data


def capacity(image: np.ndarray) -> int:
    """Return how many bytes `hide` can put into `image`: 0 also if it has no room for the header."""
    return max(0, Writer(as_pixels(image)).capacity(None))


def as_pixels(image: np.ndarray, *, copy: bool = False) -> np.ndarray:
    """Check a picture, and return it as contiguous (height, width, channels) in native byte order."""
    if not isinstance(image, np.ndarray):
        raise InputError(f"a picture must be a NumPy array, not {type(image).__name__}")
    if image.dtype.kind != "u" or image.itemsize > 2:
        raise InputError(f"a picture must be uint8 or uint16, not {image.dtype}")
    if image.ndim not in (2, 3) or image.size == 0 or (image.ndim == 3 and image.shape[2] > 4):
        raise InputError(f"a picture must be HxW, or HxWxC with 1 to 4 channels, not of shape {image.shape}")
    if max(image.shape) > MAX_SIDE:
        raise LimitError(f"a picture's sides may be at most {MAX_SIDE:,} pixels, not {max(image.shape):,}")
    convert = np.array if copy else np.asarray
    return np.atleast_3d(convert(image, image.dtype.newbyteorder("="), order="C"))
