"""A worker's lookups of sound. The audio code is loaded only by a server that can answer them."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from lumamark.errors import LimitError
from lumamark.pipeline.pool import stop_if_unwanted
from lumamark.server.settings import WorkerSettings
from lumamark.signing import PublicKey
from lumamark.storage import StrPath

if TYPE_CHECKING:
    import numpy as np

MAX_CLIP_MINUTES = 15  # at most about 20 s of one worker


class Listener:
    """Warm once it is made."""

    def __init__(self, registry: StrPath, signers: Sequence[PublicKey]) -> None:
        from lumamark.records.catalogue import Catalogue, warm

        self._catalogue = Catalogue(registry, on_problem=logging.getLogger("lumamark").error)
        self._signers = signers
        warm()

    @classmethod
    def if_served(cls, settings: WorkerSettings) -> Listener | None:
        """Return one if the server has a registry, and trusts some signer."""
        store = settings.open_store() if settings.signers and settings.open_store else None
        registry = getattr(store, "registry_location", None)
        return None if registry is None else cls(registry, settings.signers)

    def identify(self, data: bytes, private: bool) -> list[dict[str, object]]:
        """Return as JSON the matches, best first, or else one miss."""
        matches = self._catalogue.identify(_sound(data), self._signers, private=private)
        return [match.as_json() for match in matches]


def _sound(data: bytes) -> Iterator[np.ndarray]:
    """Decode it all first, so that a clip that is too long is refused before any lookup."""
    from lumamark.audio.decoding import from_file
    from lumamark.audio.stream import RATE

    chunks, samples = [], 0
    for chunk in from_file(data):
        stop_if_unwanted()
        chunks.append(chunk)
        if (samples := samples + len(chunk)) > 60 * MAX_CLIP_MINUTES * RATE:
            raise LimitError(f"the clip is longer than the limit of {MAX_CLIP_MINUTES} minutes")
    for chunk in chunks:
        stop_if_unwanted()
        yield chunk
