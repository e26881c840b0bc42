"""The named attacks. Each turns a run of RGB frames into (original, attacked) pairs."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction

import av
import cv2
import numpy as np

from lumamark_calibration import attacks
from lumamark_calibration.paper_attacks import STENCILS

Pairs = Iterator[tuple[np.ndarray, np.ndarray]]

JPEG_QUALITY = 50
H264_CRF = 28
ROTATION_DEG = 0.5
_BEND_CORNERS = 0.005  # of each side
_BEND_RIPPLE_PIXELS = 0.3


def bend(frame: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Distort as StirMark does: move the corners a little, add a smooth random ripple, then compress lightly."""
    height, width = frame.shape[:2]
    corners = rng.uniform(-_BEND_CORNERS, _BEND_CORNERS, (2, 2, 2)) * (width, height)
    knots = cv2.resize(corners, (8, 8)) + rng.normal(0, _BEND_RIPPLE_PIXELS, (8, 8, 2))
    places: np.ndarray = cv2.resize(knots.astype(np.float32), (width, height), interpolation=cv2.INTER_CUBIC)
    places[..., 0] += np.arange(width, dtype=np.float32)
    places[..., 1] += np.arange(height, dtype=np.float32)[:, None]
    bent = cv2.remap(frame, places[..., 0], places[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    return attacks.jpeg(bent, 90)


_ON_FRAMES: dict[str, Callable[[np.ndarray, np.random.Generator], np.ndarray]] = {
    "gaussian": lambda frame, _: cv2.GaussianBlur(frame, (3, 3), 0),
    "sharpen": lambda frame, _: cv2.filter2D(frame, -1, STENCILS[5]),
    "median": lambda frame, _: cv2.medianBlur(frame, 3),
    "rotate": lambda frame, _: attacks.rotate(frame, ROTATION_DEG),
    "jpeg": lambda frame, _: attacks.jpeg(frame, JPEG_QUALITY),
    "bend": bend,
}


def attacked(frames: Iterable[np.ndarray], name: str, frame_rate: Fraction) -> Pairs:
    """Apply a named attack. Those that involve chance are seeded."""
    if name == "h264":
        return _through_h264(frames, frame_rate)
    rng = np.random.default_rng(0)
    return ((frame, _ON_FRAMES[name](frame, rng)) for frame in frames)


def _through_h264(frames: Iterable[np.ndarray], frame_rate: Fraction) -> Pairs:
    """Encode and decode as the frames pass, holding only those that the encoder has not yet given back."""
    encoder, decoder = av.CodecContext.create("libx264", "w"), av.CodecContext.create("h264", "r")
    encoder.pix_fmt, encoder.time_base, encoder.framerate = "yuv420p", 1 / frame_rate, frame_rate
    encoder.options = {"crf": str(H264_CRF)}
    # Each direction keeps its converter, since building one takes longer than a small frame does.
    to_yuv, to_rgb = av.video.reformatter.VideoReformatter(), av.video.reformatter.VideoReformatter()
    waiting: deque[np.ndarray] = deque()

    def decoded(packets: Iterable[av.Packet | None]) -> Pairs:
        for packet in packets:
            for frame in decoder.decode(packet):
                original = waiting.popleft()
                rgb = to_rgb.reformat(frame, format="rgb24").to_ndarray()
                yield original, rgb[: original.shape[0], : original.shape[1]]

    for index, frame in enumerate(frames):
        even = cv2.copyMakeBorder(frame, 0, frame.shape[0] % 2, 0, frame.shape[1] % 2, cv2.BORDER_REPLICATE)
        if index == 0:
            encoder.height, encoder.width = even.shape[:2]
        picture = to_yuv.reformat(
            av.VideoFrame.from_ndarray(np.asarray(even, np.uint8), "rgb24"), format="yuv420p"
        )
        picture.pts = index
        waiting.append(frame)
        yield from decoded(encoder.encode(picture))
    if waiting:
        yield from decoded([*encoder.encode(None), None])
