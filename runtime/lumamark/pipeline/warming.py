"""Running every path once on made-up pictures, so that no request waits for a compiler or an import."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import cv2
import numpy as np

from lumamark.errors import EmbedError, MissingExtraError
from lumamark.marking.marker import Marker
from lumamark.marking.read.checks import check_tag
from lumamark.marking.stamp import Stamper
from lumamark.media.images import formats
from lumamark.media.images.picture import Picture
from lumamark.pipeline.stamping import embed_bytes
from lumamark.pipeline.verifying import verify_bytes
from lumamark.pixels.luma import Luma
from lumamark.rdh.sealing import seal, unseal
from lumamark.signing import SigningKey


def warm(marker: Marker, *, embedding: bool = False, seals: bool = False) -> None:
    """Warm the reading of files and, if asked, their stamping and the checking of seals."""
    for format in formats.FORMATS:
        with suppress(MissingExtraError):
            formats.codec(format)
    blotches = np.random.default_rng(0).integers(60, 200, (12, 12, 3), np.uint8)
    plain = cv2.resize(blotches, (384, 384), interpolation=cv2.INTER_CUBIC)
    stamper = (
        Stamper(marker.key.stand_in(), marker.card.path, backend=marker.backend, threads=1)
        if marker.key.kind == "reader"
        else marker
    )
    payload, luma = stamper.key.random_payload(), Luma.of_image(plain)
    marked = luma.plus(stamper.residual(luma, payload, 2.0))
    checking: dict[str, Any] = {"checker": lambda key, *claim: check_tag(stamper.key, *claim)}
    grey = np.ascontiguousarray(marked[..., 1])

    # Kernels are compiled for each type of sample, and each step of a search runs only if the last fails.
    for pixels, format in ((marked, "jpeg"), (marked, "png"), (marked * np.uint16(257), "png")):
        verify_bytes(
            marker, formats.encode_image(Picture(pixels), format), search="none", glimpse=True, **checking
        )
    turned = cv2.warpAffine(grey, cv2.getRotationMatrix2D((192, 192), 20, 1), (384, 384))
    marker.verify(cv2.copyMakeBorder(turned, 0, 200, 0, 200, cv2.BORDER_CONSTANT), **checking)
    marker.verify_all(grey, **checking)
    # With no mark, and large enough for the largest views, for which ONNX Runtime then keeps the memory.
    marker.verify(cv2.copyMakeBorder(plain, 120, 120, 200, 200, cv2.BORDER_CONSTANT), **checking)

    deep = plain * np.uint16(257)
    if embedding:
        with suppress(EmbedError):  # a very low strength is no reason not to start
            embed_bytes(marker, formats.encode_image(Picture(plain), "jpeg"), payload)
        marker.embed(deep, payload, check=False)
    if seals:
        signer = SigningKey.generate()
        for pixels in (plain, deep):
            unseal(seal(pixels, signer, {}), signer.public_key)
