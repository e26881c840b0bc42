"""`StreamWriter`: stamp consecutive frames, reusing the work that they share."""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from lumamark.errors import InputError
from lumamark.marking.format import payload as payload_code
from lumamark.marking.format.grid import working_shape
from lumamark.marking.inputs import MIN_EMBED_SIDE, check_size, check_strength, luma_type
from lumamark.marking.stamp.embedder import Embedder, weave
from lumamark.marking.stamp.overlay import Overlay
from lumamark.marking.stamp.stamper import Stamper
from lumamark.pixels.frames import FrameFormat
from lumamark.pixels.luma import Coding, Shape, Taps, area_taps, is_on_gpu

if TYPE_CHECKING:
    from lumamark.gpu.overlay import GpuOverlay

# Of the low, middle and high bands, beside a still's. The middle band survives H.264 best for what it shows.
LAYER_WEIGHTS = (1.27, 1.5, 0.93)
REFRESH_FRAMES = 8

_RISE = 0.5  # gains fall at once, so that the mark never shows, and rise by this share of the way
_THUMBNAIL = (18, 32)
_STILL_LEVELS = 0.5  # a thumbnail's mean change, in grey levels, below which the gains are kept
_STILL_FRAMES = 120
_CUT_LEVELS = 5.0
_CUT_RATIO = 3.0  # of a frame's change to that of the frames before it, which tells a cut from a fast pan


class StreamWriter:
    """Stamps one camera's or one video's frames in place, in order. Use one for each stream.

    Frames are raw buffers if `frame_format` is given. Otherwise they are HxW luma planes, with the options of
    `Marker.embed_frame`. `boost` multiplies the marker's strength.
    """

    def __init__(
        self,
        marker: Stamper,
        payload: bytes,
        frame_format: FrameFormat | None = None,
        *,
        limited_range: bool = False,
        bit_depth: int | None = None,
        msb_aligned: bool = False,
        boost: float = 1.0,
    ) -> None:
        boost = check_strength(boost, "boost")
        if not isinstance(marker, Stamper) or not isinstance(marker.embedder, Embedder):
            raise InputError("streams and video files need a Marker of the model 'lattice'")
        self._embedder = marker.embedder
        layers = self._embedder.layers(payload_code.encode(payload, marker.key))
        self._layers = layers * (marker.strength * boost * np.array(LAYER_WEIGHTS, np.float32))[:, None, None]
        self._format = frame_format
        if frame_format:
            bit_depth, msb_aligned = frame_format.bit_depth, frame_format.msb_aligned
        self._coding = (limited_range, bit_depth, msb_aligned)
        self._restart()
        # A spare frame loads the compiled code, or compiles it, so that no live frame waits for that.
        self._stamp(np.zeros((MIN_EMBED_SIDE,) * 2, np.uint8 if bit_depth in (None, 8) else np.uint16))
        self._restart()

    def stamp(self, frame: Any) -> None:
        """Stamp the next frame, on the GPU if it lies there. Only its luma samples change."""
        self._stamp(self._format.luma(frame) if self._format else frame)

    def _restart(self) -> None:
        self._overlay: Overlay | GpuOverlay | None = None
        self._scene = _Scene()
        self._gains = np.empty(0, np.float32)

    def _stamp(self, plane: Any) -> None:
        luma = check_size(luma_type(plane).of_plane(plane, *self._coding), MIN_EMBED_SIDE)
        is_cut = self._scene.is_cut(luma.sampled(*_thumbnail_taps(luma.shape)))
        if self._overlay is None or not self._overlay.fits(plane):
            self._overlay, is_cut = _overlay_for(plane, luma.coding), True
        if is_cut or self._scene.has_drifted():
            gains = self._embedder.gains(luma)
            self._gains = gains if is_cut else np.minimum(gains, self._gains + _RISE * (gains - self._gains))
            self._overlay.draw(weave(self._gains, self._layers, working_shape(luma.shape)))
            self._scene.settle()
        self._overlay.add_to(plane)


def _overlay_for(plane: Any, coding: Coding) -> Overlay | GpuOverlay:
    if not is_on_gpu(plane):
        return Overlay(plane, coding)
    from lumamark.gpu.overlay import GpuOverlay

    return GpuOverlay(plane, coding)


@lru_cache(maxsize=16)
def _thumbnail_taps(shape: Shape) -> tuple[Taps, Taps]:
    """Return taps that read only three of the rows under each row of a thumbnail."""
    step = shape[0] // (3 * _THUMBNAIL[0])
    shares = np.zeros((_THUMBNAIL[0], 2 * step + 1), np.float32)
    shares[:, ::step] = 1 / 3
    firsts = np.arange(_THUMBNAIL[0]) * shape[0] // _THUMBNAIL[0] + step // 2
    return (firsts.astype(np.uint32), shares), area_taps(shape[1], _THUMBNAIL[1])


class _Scene:
    """Follows thumbnails, to say when the gains no longer fit the picture."""

    def __init__(self) -> None:
        self._latest = self._settled = np.zeros(_THUMBNAIL, np.float32)
        self._usual_change = 0.0
        self._age = 0

    def is_cut(self, thumbnail: np.ndarray) -> bool:
        """Take the next frame's thumbnail, and say whether it starts another scene."""
        change = float(np.abs(thumbnail - self._latest).mean())
        cut = change > max(_CUT_LEVELS, _CUT_RATIO * self._usual_change)
        # A cut counts for little, so that the next one is seen; a pan that goes on soon counts in full.
        self._usual_change += (min(change, 2 * self._usual_change + _CUT_LEVELS) - self._usual_change) / 3
        self._latest = thumbnail
        self._age += 1
        return cut

    def has_drifted(self) -> bool:
        if self._age < REFRESH_FRAMES:
            return False
        drift = np.abs(self._latest - self._settled)
        # The largest change counts too, for a small thing that moves over a still background.
        return self._age >= _STILL_FRAMES or drift.mean() > _STILL_LEVELS or drift.max() > 5 * _STILL_LEVELS

    def settle(self) -> None:
        """Note that the gains were made for the latest frame."""
        self._settled, self._age = self._latest, 0
