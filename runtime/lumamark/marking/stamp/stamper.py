"""`Stamper`: all that a camera needs to add a mark."""

from __future__ import annotations

import numpy as np

from lumamark.backends.card import Card
from lumamark.cores import default_threads
from lumamark.errors import ModelError
from lumamark.keys import Key, as_keys
from lumamark.marking.format import payload as payload_code
from lumamark.marking.inputs import MIN_EMBED_SIDE, check_size, check_strength, luma_type
from lumamark.marking.papers.networks import GridNetworks
from lumamark.marking.papers.scrambling import ID_BITS, ID_SHAPE, Scrambler
from lumamark.marking.stamp.embedder import Embedder
from lumamark.pixels.luma import Luma
from lumamark.storage import StrPath


class _GridEmbedder:
    """The `lee` and `dari` models: the coded bits as a grid, on the picture at one fixed size."""

    def __init__(self, card: Card, key: Key, backend: str, threads: int | None) -> None:
        self._networks = GridNetworks(card, backend, threads)
        self._scrambler = Scrambler(key, "grid-id", ID_BITS, self._networks.cell)
        self.backend = self._networks.embedder.backend

    def residual(self, luma: Luma, code_signs: np.ndarray, strength: float) -> np.ndarray:
        signs = self._scrambler.spread(code_signs)
        return np.float32(strength) * self._networks.residual(luma.grid(ID_SHAPE), signs)


class Stamper:
    """Adds marks, and never looks for one. The arguments are `Marker`'s. Threads may share it."""

    def __init__(
        self,
        key: Key,
        model: StrPath = "lattice",
        strength: float = 1.0,
        backend: str = "auto",
        threads: int | None = None,
    ) -> None:
        self.key = as_keys(key)[0]
        self.strength = check_strength(strength)
        self.card = Card.load(model)
        if self.card.model not in ("lattice", "lee", "dari"):
            raise ModelError(f"{self.card.path}: this lumamark has no code for the model {self.card.model!r}")
        kind = Embedder if self.card.model == "lattice" else _GridEmbedder
        self.embedder = kind(self.card, self.key, backend, threads)
        self._threads = threads or default_threads()
        self.backend = self.embedder.backend  # "onnxruntime" or "tensorrt", never "auto"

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
        luma = luma_type(y_plane).of_plane(y_plane, limited_range, bit_depth, msb_aligned)
        luma.add_in_place(self.residual(luma, payload))

    def residual(self, luma: Luma, payload: bytes, boost: float = 1.0) -> np.ndarray:
        """Return a picture's mark as float32 grey levels, on a grid to be spread over the picture."""
        luma.threads = self._threads  # for shrinking it here, and for adding the mark to it next
        code_signs = payload_code.encode(payload, self.key)
        return self.embedder.residual(check_size(luma, MIN_EMBED_SIDE), code_signs, self.strength * boost)
