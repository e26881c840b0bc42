"""HEIC's pixels, through pillow-heif, whose decoder crops and turns them as the container says."""

from __future__ import annotations

import io
from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from lumamark.errors import needs_extra
from lumamark.media.images import heif, heif_boxes
from lumamark.media.images.heif_boxes import Container, Link, Property
from lumamark.media.images.picture import Picture, unpremultiplied

with needs_extra("heic"):  # pi_heif, of the extra `heic-read`, is the same with no encoder
    _library = import_module(
        "pi_heif" if find_spec("pi_heif") and not find_spec("pillow_heif") else "pillow_heif"
    )

_QUALITY = 70  # a HEIC file does not record the quality that made it
_LOSSLESS = -1


def decode(data: bytes, max_pixels: int) -> Picture:
    container = heif_boxes.read(data)
    heif.check_still(container)
    return heif.described(container, "heic", _upright(container, container.primary, max_pixels))


def frames(data: bytes, max_pixels: int) -> Iterator[tuple[int | None, Picture]]:
    container = heif_boxes.read(data)
    for page, number in heif.pages(container):
        yield page, _upright(container, number, max_pixels)


def _upright(container: Container, number: int, max_pixels: int) -> Picture:
    heif.check_picture(container, number, b"hvc1", max_pixels)
    alone = heif_boxes.write(heif.alone(container, number))
    file = _library.open_heif(io.BytesIO(alone), convert_hdr_to_8bit=False, hdr_to_16bit=False)
    picture = heif.stretched(container, number, np.array(file))  # a view would outlive its memory
    return picture.with_pixels(unpremultiplied(picture.pixels)) if file.premultiplied_alpha else picture


def default_quality(picture: Picture) -> int:
    return _QUALITY


def encode(picture: Picture, quality: int | None) -> bytes:
    def code(samples: np.ndarray, coding: heif.Coding) -> Container:
        container = _coded(
            Picture(samples).colour(),
            coding.bits,
            quality=quality or _QUALITY,
            chroma=coding.chroma,
            color_primaries=coding.primaries,
            transfer_characteristics=coding.transfer,
            matrix_coefficients=coding.matrix,
        )
        if picture.has_alpha:  # coded apart, as the library has one quality for both
            alpha = _coded(samples[..., -1], coding.bits, quality=_LOSSLESS)
            plane = alpha.items[alpha.primary]
            properties = [Property(b"auxC", bytes(4) + heif_boxes.ALPHA_NAMES[0] + b"\0", True)]
            properties += [each for each in plane.properties if each.kind != b"colr"]
            alpha.items[alpha.primary] = replace(plane, hidden=True, properties=properties)
            number = container.graft(alpha, {})[alpha.primary]
            container.links.append(Link(b"auxl", number, (container.primary,)))
        return container

    return heif.encode(picture, "heic", "420", code)


def _coded(samples: np.ndarray, bits: int, **options: Any) -> Container:
    with needs_extra("heic"):
        import pillow_heif

    mode = ("L" if samples.ndim == 2 else "RGB") + (f";{bits}" if bits > 8 else "")
    output = io.BytesIO()
    options |= {"enc_params": {"preset": "fast"}, "save_nclx_profile": True, "full_range_flag": 1}
    pillow_heif.encode(mode, samples.shape[1::-1], samples.tobytes(), output, **options)
    return heif_boxes.read(output.getvalue())
