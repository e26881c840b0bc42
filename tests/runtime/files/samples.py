"""Pictures and files for the tests, made without the code under test."""

import functools
import io
import struct
import zlib

import numpy as np
import skimage.data
from PIL import Image, ImageCms

from lumamark import Key, Marker

KEY = Key.from_seed(b"file tests")
PAYLOAD = bytes.fromhex("0123456789abcdef")
ICC = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
XMP = b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><title>Caf\xc3\xa9</title></x:xmpmeta>'


@functools.cache
def marker():
    return Marker(KEY, threads=1)


@functools.cache
def photo(name="coffee"):
    return getattr(skimage.data, name)()


def small():
    return photo()[60:316, 120:440]


def exif(orientation=1):
    tags = Image.Exif()
    tags[0x010F], tags[0x0112] = "A maker", orientation
    tags[0x8769] = {0x9003: "2020:01:02 03:04:05"}
    tags[0x8825] = {1: "N"}
    return tags.tobytes()


def saved(image, format, **options):
    output = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(output, format, **options)
    return output.getvalue()


def pages(first, *others, format="TIFF"):
    return saved(first, format, save_all=True, append_images=[Image.fromarray(each) for each in others])


def opened(data):
    image = Image.open(io.BytesIO(data))
    image.load()
    return image


def png_header(width, height):
    """Return a grey PNG that claims this size, and holds almost nothing."""
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0),
        b"IDAT" + zlib.compress(b"\0"),
        b"IEND",
    ]
    framed = (
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def write_tree(folder, count):
    """Write `count` different JPEGs, half of them in a subfolder, and return their relative paths."""
    names = [f"{'sub/' * (number % 2)}{number:03}.jpg" for number in range(count)]
    (folder / "sub").mkdir(parents=True)
    for number, name in enumerate(names):
        (folder / name).write_bytes(
            saved(photo()[number : number + 256, 4 * number :][:, :320], "JPEG", quality=92)
        )
    return sorted(names)


def with_moved_mark(original, marked, other):
    """Return `other`, at the original's size, with the difference that the mark made added to it."""
    other = np.asarray(Image.fromarray(other).resize(original.shape[1::-1]))
    return np.clip(other + 1.5 * (marked.astype(float) - original), 0, 255).round().astype(np.uint8)
