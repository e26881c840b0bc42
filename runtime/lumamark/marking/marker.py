"""`Marker`: stamp a keyed ID into a picture, and read it back from a copy."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from lumamark.keys import Key, as_keys
from lumamark.marking.format.payload import check_payload
from lumamark.marking.inputs import MIN_EMBED_SIDE, check_search, check_size, check_strength, luma_type
from lumamark.marking.read.checks import Checker, Checks, check_tag, usable
from lumamark.marking.read.papers import GridReader
from lumamark.marking.read.reader import Reader
from lumamark.marking.result import Result, Trace
from lumamark.marking.rule import RoundTrip, stamp_checked
from lumamark.marking.stamp import Stamper
from lumamark.pixels.luma import Luma
from lumamark.storage import StrPath


class Marker(Stamper):
    """Stamps and reads robust marks. Load it once and share it, also between threads.

    With several keys, the first stamps and all of them read. `model` is a shipped model's name or the path of
    a card. `strength` multiplies the mark's amplitude. `threads` limits the CPU threads of each call.
    """

    def __init__(
        self,
        key: Key | Sequence[Key],
        model: StrPath = "lattice",
        strength: float = 1.0,
        backend: str = "auto",
        threads: int | None = None,
    ) -> None:
        self.keys = as_keys(key)
        super().__init__(self.keys[0], model, strength, backend, threads)
        kind = Reader if self.card.model == "lattice" else GridReader
        self.reader = kind(self.card, self.keys, backend, threads)
        self.backend = self.reader.backend

    def embed(
        self, image: np.ndarray, payload: bytes, *, check: bool = True, bgr: bool = False, boost: float = 1.0
    ) -> np.ndarray:
        """Return a copy of `image` (HxW, HxWx3 or HxWx4; uint8 or uint16) that carries 1 to 32 bytes.

        Unless `check` is off, a picture that is already marked is refused, the copy is read back, and the mark
        is strengthened if it must be. `boost` multiplies the strength for this call.
        """
        luma = check_size(Luma.of_image(image, bgr), MIN_EMBED_SIDE)
        payload, boost = check_payload(payload, self.key), check_strength(boost, "boost")
        if not check:
            return luma.plus(self.residual(luma, payload, boost))
        trip = RoundTrip(
            self.verify(image, bgr=bgr, search="quick"),
            lambda factor, _: luma.plus(self.residual(luma, payload, boost * factor)),
            lambda marked: self.read_back(marked, bgr=bgr),
            lambda marked: self.verify(marked, bgr=bgr, search="none"),
        )
        return stamp_checked(trip, payload).output

    def verify(
        self,
        image: np.ndarray,
        *,
        bgr: bool = False,
        search: str = "full",
        checker: Checker = check_tag,
        trace: Trace | None = None,
    ) -> Result:
        """Look for a mark made with any of the keys, and return the strongest.

        `search` is "none" for an uncropped copy at any size, "quick" to add crops, rotations and mirrors, or
        "full" to add perspective and a picture inside a larger frame. `image` may lie on the GPU. `checker`
        judges each decoded tag. A `trace` is added to, so that several searches can share one.
        """
        return self.reader.read(
            _readable(image, bgr), check_search(search), Checks(usable(checker, self.keys), trace)
        )

    def verify_all(
        self,
        image: np.ndarray,
        *,
        bgr: bool = False,
        checker: Checker = check_tag,
        trace: Trace | None = None,
    ) -> list[Result]:
        """Return every distinct mark in a collage, each with its region."""
        return self.reader.read_all(_readable(image, bgr), Checks(usable(checker, self.keys), trace))

    def read_back(self, image: np.ndarray, *, bgr: bool = False) -> Result:
        """Check a picture that was just stamped. Stricter than `verify`: the part that survives crops must read."""
        return self.reader.read_back(_readable(image, bgr), self.key)


def _readable(image: np.ndarray, bgr: bool) -> Luma:
    return check_size(luma_type(image).of_image(image, bgr))
