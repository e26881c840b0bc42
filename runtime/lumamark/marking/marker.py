"""`Marker`: stamp a keyed ID into a picture, and read it back from a copy."""

from __future__ import annotations

import math
import pkgutil
from collections.abc import Sequence
from numbers import Real
from typing import Protocol

import numpy as np

from lumamark.backends.card import Card
from lumamark.errors import AlreadyMarkedError, EmbedError, InputError, LimitError, ModelError
from lumamark.keys import Key, as_keys
from lumamark.marking import payload as payload_code
from lumamark.marking.luma import Luma, is_on_gpu
from lumamark.marking.payload import Verdict
from lumamark.marking.result import Result
from lumamark.storage import StrPath

BOOSTS = (1.0, 1.4, 2.0, 3.0, 4.5, 7.0)  # the strengths that `embed` tries in turn, until the mark reads back
SEARCHES = ("none", "quick", "full")
MIN_EMBED_SIDE = 128
MIN_VERIFY_SIDE = 64
MAX_ASPECT_RATIO = 64
MAX_STRENGTH = 16.0

_SCHEMES = {
    "lattice": "lumamark.marking.lattice.scheme:LatticeScheme",
    "lee": "lumamark.marking.papers.scheme:GridScheme",
    "dari": "lumamark.marking.papers.scheme:GridScheme",
}


class Scheme(Protocol):
    """The part of a model that is its own. Built from (card, keys, backend, threads)."""

    backend: str

    def residual(self, luma: Luma, code_signs: np.ndarray, strength: float) -> np.ndarray:
        """Return float32 grey levels, on a grid of any size, to spread over the picture."""

    def read(self, luma: Luma, search: str, verdict: Verdict) -> Result:
        """Beside SEARCHES there are "glance", for what costs next to nothing, and "read-back"."""

    def read_all(self, luma: Luma, verdict: Verdict) -> list[Result]: ...


class Marker:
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
        self.strength = check_strength(strength)
        self.card = Card.load(model)
        if self.card.model not in _SCHEMES:
            raise ModelError(f"{self.card.path}: this lumamark has no code for the model {self.card.model!r}")
        self.scheme: Scheme = pkgutil.resolve_name(_SCHEMES[self.card.model])(
            self.card, self.keys, backend, threads
        )

    @property
    def backend(self) -> str:
        """The backend that the networks run on: "onnxruntime" or "tensorrt", never "auto"."""
        return self.scheme.backend

    def embed(
        self, image: np.ndarray, payload: bytes, *, check: bool = True, bgr: bool = False, boost: float = 1.0
    ) -> np.ndarray:
        """Return a copy of `image` (HxW, HxWx3 or HxWx4; uint8 or uint16) that carries 1 to 32 bytes.

        Unless `check` is off, the copy is read back, and the mark is strengthened if it must be. `boost`
        multiplies the strength for this call.
        """
        luma = Luma.of_image(image, bgr)
        boost = check_strength(boost, "boost")
        if not check:
            return luma.plus(self._residual(luma, payload, boost))
        payload = payload_code.check_payload(payload, self.keys[0])
        self._reads(check_size(luma, MIN_EMBED_SIDE), "glance", payload)  # refuses one that has another ID
        uncropped_only = None  # failing the strict check, as black and white noise does, this will do
        for factor in BOOSTS:
            marked = luma.plus(self._residual(luma, payload, boost * factor))
            written = Luma.of_image(marked, bgr)
            if self._reads(written, "read-back", payload):
                return marked
            if uncropped_only is None and self._reads(written, "glance", payload):
                uncropped_only = marked
        if uncropped_only is not None:
            return uncropped_only
        raise EmbedError(
            f"the mark does not read back from this {luma.shape[1]}x{luma.shape[0]} picture, even at "
            f"{BOOSTS[-1]:g} times the strength; use a larger picture or a shorter payload"
        )

    def embed_frame(
        self,
        y_plane: np.ndarray,
        payload: bytes,
        *,
        limited_range: bool = False,
        bit_depth: int | None = None,
        msb_aligned: bool = False,
    ) -> None:
        """Stamp a camera's HxW luma plane in place, with any strides, and without reading it back.

        `limited_range` keeps samples within 16 to 235. `bit_depth` is that of the values in a uint16 plane,
        which lie in its top bits if `msb_aligned`, as in P010. A plane on the GPU (`__cuda_array_interface__`)
        is stamped there.
        """
        luma = _luma_type(y_plane).of_plane(y_plane, limited_range, bit_depth, msb_aligned)
        luma.add_in_place(self._residual(luma, payload))

    def verify(self, image: np.ndarray, *, bgr: bool = False, search: str = "full") -> Result:
        """Look for a mark made with any of the keys.

        `search` is "none" for an uncropped copy at any size, "quick" to add crops, rotations and mirrors, or
        "full" to add stretching, perspective and a picture inside a larger frame. `image` may lie on the GPU.
        """
        check_search(search)
        return self.scheme.read(_readable(image, bgr), search, Verdict())

    def verify_all(self, image: np.ndarray, *, bgr: bool = False) -> list[Result]:
        """Return every distinct mark in a collage, each with its region."""
        return self.scheme.read_all(_readable(image, bgr), Verdict())

    def read_back(self, image: np.ndarray, *, bgr: bool = False) -> Result:
        """Check a picture that was just stamped. Stricter than `verify`: the part that survives crops must read."""
        return self.scheme.read(_readable(image, bgr), "read-back", Verdict())

    def _reads(self, luma: Luma, search: str, payload: bytes) -> bool:
        """Say whether the stamping key reads `payload`. Another ID under that key is an error."""
        result = self.scheme.read(luma, search, Verdict())
        if result.key_id == self.keys[0].id and result.payload != payload:
            refuse_marked(result)
        return result.key_id == self.keys[0].id

    def _residual(self, luma: Luma, payload: bytes, boost: float = 1.0) -> np.ndarray:
        code_signs = payload_code.encode(payload_code.check_payload(payload, self.keys[0]), self.keys[0])
        return self.scheme.residual(check_size(luma, MIN_EMBED_SIDE), code_signs, self.strength * boost)


def refuse_marked(earlier: Result) -> None:
    """Stop a stamp if a search of its input found a mark, since two under one key spoil each other."""
    if earlier.payload is not None:
        raise AlreadyMarkedError(
            f"already carries the ID {earlier.payload.hex()} under key {earlier.key_id}; stamp the original"
        )


def check_size(luma: Luma, min_side: int) -> Luma:
    """Return `luma` if it is neither too small nor too thin."""
    height, width = luma.shape
    if min(height, width) < min_side:
        raise InputError(f"the picture is {width}x{height}; the smallest that works is {min_side}x{min_side}")
    if max(height, width) > MAX_ASPECT_RATIO * min(height, width):
        raise LimitError(
            f"the picture is {width}x{height}; one side may be at most {MAX_ASPECT_RATIO} times the other"
        )
    return luma


def _luma_type(array: object) -> type[Luma]:
    if not is_on_gpu(array):
        return Luma
    from lumamark.gpu.luma import GpuLuma

    return GpuLuma


def _readable(image: np.ndarray, bgr: bool) -> Luma:
    return check_size(_luma_type(image).of_image(image, bgr), MIN_VERIFY_SIDE)


def check_search(search: str) -> str:
    if search not in SEARCHES:
        raise InputError(f"search is one of {', '.join(SEARCHES)}, not {search!r}")
    return search


def check_strength(strength: object, name: str = "strength") -> float:
    if not isinstance(strength, Real) or math.isnan(strength) or not 0 < float(strength) <= MAX_STRENGTH:
        raise InputError(f"{name} is a number above 0 and at most {MAX_STRENGTH:g}, not {strength!r}")
    return float(strength)
