"""Pictures that are awkward for reversible hiding."""

import numpy as np
import skimage.data

KINDS = ("photo", "flat", "black", "white", "binary", "text", "clipped", "noisy", "noise", "stripes", "mixed")
_PHOTO = skimage.data.astronaut()


def make(kind, shape, dtype=np.uint8, seed=0):
    """Return a picture of `shape`, which is (H, W) or (H, W, C)."""
    rng = np.random.default_rng(seed)
    top = np.iinfo(dtype).max
    height, width, channels = (*shape, 1)[:3]
    full = (height, width, channels)
    y, x = rng.integers(0, 256, 2)
    rows = _PHOTO.take(range(y, y + height), 0, mode="wrap")
    photo = rows.take(range(x, x + width), 1, mode="wrap")[..., [0, 1, 2, 0][:channels]] / 255
    values = {
        "photo": lambda: photo + rng.normal(0, 0.001, full),
        "flat": lambda: np.full(full, rng.choice([1 / top, 0.5, 1 - 1 / top, 1 - 3 / top])),
        "black": lambda: np.zeros(full),
        "white": lambda: np.ones(full),
        "binary": lambda: rng.integers(0, 2, full),
        "text": lambda: photo > np.median(photo),
        "clipped": lambda: 0.5 + 4 * (photo - photo.mean()),
        "noisy": lambda: photo + rng.normal(0, 0.08, full),
        "noise": lambda: rng.random(full),
        "stripes": lambda: np.indices(full)[seed % 2] // 3 % 2,
        "mixed": lambda: np.where(np.indices(full)[seed % 3] % 40 < 2 + seed % 20, rng.random(full), photo),
    }[kind]()
    return np.rint(np.clip(values, 0, 1) * float(top)).astype(dtype).reshape(shape)


def psnr(original, marked):
    error = np.mean((original.astype(float) - marked) ** 2)
    return 10 * np.log10(np.iinfo(original.dtype).max ** 2 / error)
