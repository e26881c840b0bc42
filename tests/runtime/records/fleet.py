"""A small fleet, its captures, and ways to judge them."""

import io
import json
from functools import cache

import numpy as np

from lumamark import Key, Marker
from lumamark.pixels.luma import Luma
from lumamark.records import Record
from lumamark.records.comparison.glimpse import Glimpse
from lumamark.records.thumbnail import Thumbnail
from tests.runtime.files.samples import KEY as FLEET
from tests.runtime.files.samples import photo

GATE, YARD, READER = FLEET.for_device(7, "North gate"), FLEET.for_device(8, "Yard"), FLEET.for_reader()
OLD_GATE = Key(GATE._carrier, GATE._tag_secret, 7)  # as a version 1 key file holds it
ID = GATE.prefix + b"\0\0\0\1"
FIELDS = {"title": "Gate", "case": "secret-2291"}


@cache
def marker(key):
    return Marker(key, threads=1)


@cache
def thumbnail(name="coffee"):
    return Thumbnail.of(Luma.of_image(photo(name)))


@cache
def marked(name="coffee", payload=ID):
    return marker(FLEET).embed(photo(name), payload, check=False)


def record(key=GATE, payload=ID, name="coffee", fields=FIELDS, **facts):
    return Record.sign(key, payload, thumbnail(name), fields, **{"path": "witness/home.jpg", **facts})


def line_of(record):
    return json.loads(record.to_bytes())


def text_of(*lines):
    return b"".join(json.dumps(getattr(line, "line", line)).encode() + b"\n" for line in lines)


def offer(registry, *lines, key=READER, own=False):
    """Return the tally, and the causes of refusal by line number."""
    causes = {}
    return registry.add_lines(io.BytesIO(text_of(*lines)), key, causes.__setitem__, own=own), causes


def judge(store, image=None, key=READER, search="quick", sha256=None):
    """Return the listing of a picture's mark, or None if no mark is accepted."""
    image = marked() if image is None else np.ascontiguousarray(image)
    result = marker(key).verify(image, search=search, checker=store.checker)
    return store.check(key, result, Glimpse.of(image), sha256) if result else None
