"""Made-up streams, and verdicts on copies of them that are never encoded."""

from functools import cache

import cv2
import numpy as np

from lumamark import Marker
from lumamark.marking.format.payload import tag
from lumamark.marking.result import Result
from lumamark.pixels.luma import Luma
from lumamark.recording import Recording
from lumamark.records import Manifest
from lumamark.records.timeline.footage import Footage
from tests.runtime.video.footage import HEIGHT, KEY, WIDTH, pan

GATE, READER = KEY.for_device(7, "North gate"), KEY.for_reader()
ID = GATE.prefix + b"\0\0\0\1"
RATE = 16


@cache
def marker(key=GATE):
    return Marker(key, threads=1)


def scene(seconds, name="coffee", still=(0, 0)):
    """A fixed camera's noisy view of a patch that wanders, but for the seconds that are `still`."""
    background, rng, step = pan(1, name)[0], np.random.default_rng(0), 0
    patch, noise = pan(1, "astronaut")[0][60:150, 100:170], rng.integers(0, 4, (HEIGHT, WIDTH), np.uint8)
    for index in range(round(seconds * RATE)):
        step += not still[0] <= index / RATE < still[1]
        x, y = round(180 + 170 * np.sin(step / 17)), round(110 + 100 * np.sin(step / 29 + 1))
        plane = background.copy()
        plane[y : y + 90, x : x + 70] = patch
        yield cv2.add(plane, np.roll(noise, 37 * index))


def chase(seconds, calm):
    """A camera that swings wildly over three pictures, but creeps for the seconds that are `calm`."""
    pictures, place = (
        [cv2.resize(pan(1, name)[0], None, fx=2, fy=2) for name in ("astronaut", "coffee", "rocket")],
        0,
    )
    for index in range(round(seconds * RATE)):
        place += 0.004 if calm[0] <= index / RATE < calm[1] else 1
        x, y = 220 + 210 * np.sin(place / 2.3), 160 + 150 * np.sin(place / 3.7 + 1)
        move = cv2.getRotationMatrix2D((WIDTH, HEIGHT), 9 * place, 1) - [[0, 0, x], [0, 0, y]]
        yield cv2.warpAffine(
            pictures[int(place / 11) % 3], move, (WIDTH, HEIGHT), borderMode=cv2.BORDER_REFLECT
        )


def record(manifest, planes, times_s=None, payload=ID, **options):
    """Return the stamped planes."""
    planes = list(planes)
    with Recording(marker(), manifest, payload=payload, limited_range=True, **options) as writer:
        for index, plane in enumerate(planes):
            writer.stamp(plane, index / RATE if times_s is None else times_s[index])
    return planes


def judge(store, planes, times_s=None, payload=ID, key=READER, homography=None):
    """Return the listing of these frames, as if their mark had been read."""
    times_s = np.arange(len(planes)) / RATE if times_s is None else times_s
    footage = Footage.of(
        (time_s, Luma.of_plane(plane, True)) for time_s, plane in zip(times_s, planes, strict=True)
    )
    homography = np.eye(3) if homography is None else homography
    result = Result(payload, key_id=KEY.id, homography=homography, tag=tag(payload, KEY))
    if hasattr(store, "check"):
        return store.check(key, result, footage)
    with Manifest(store) as manifest:
        return manifest.check(key, result, footage)


def cut(planes, *spans_s):
    return [
        plane for start_s, end_s in spans_s for plane in planes[round(start_s * RATE) : round(end_s * RATE)]
    ]
