import base64
import functools
import json
import math
from pathlib import Path

import cv2
import numpy as np
import pytest

from lumamark import Key
from lumamark.errors import FileError
from lumamark.files import embed_bytes, embed_file, verify_bytes
from lumamark.pixels.luma import Luma
from lumamark.provenance import Manifest
from lumamark.records import Record
from lumamark_calibration import attacks
from lumamark_calibration.bench.edits.version_1 import fingerprint_of
from lumamark_calibration.suite import select
from tests.runtime.files.samples import PAYLOAD, marker, opened, photo, saved, with_moved_mark

GOLDEN = Path(__file__).parent / "golden" / "manifest-v1.jsonl"  # of skimage's coffee, with PAYLOAD


@functools.cache
def stamped():
    return embed_bytes(marker(), saved(photo(), "PNG"), PAYLOAD, recorded=True)


def marked():
    return np.asarray(opened(stamped().data))


def judge(image, path=GOLDEN):
    with Manifest(path) as manifest:
        report = verify_bytes(marker(), saved(image, "PNG", compress_level=0), manifest=manifest)
    assert report.result.found
    assert bool(report) == (report.listings[0].status == "copy")
    return report.listings[0]


@pytest.mark.parametrize(
    "name",
    ["none", "darker", "rotate", "mirror", "crop-25", "crop-60-aspect-0.8", "400px-jpeg-80", "screenshot"],
)
def test_a_copy_matches_a_version_1_manifest(name):
    listing = judge(select([name])[name](marked(), np.random.default_rng(1)))
    assert (listing.status, listing.path) == ("copy", "coffee.png")


def test_a_mirrored_and_turned_crop_matches():
    assert judge(attacks.rotate(attacks.mirror(marked()), 25)[40:, 90:]).status == "copy"


@pytest.mark.parametrize("other", ["chelsea", "rocket", "astronaut"])
def test_a_moved_mark_is_rejected(other):
    forged = with_moved_mark(photo(), marked(), photo(other))
    assert judge(forged).status == "moved"
    assert judge(forged[90:, 150:]).status == "moved"


def test_an_id_without_a_line_is_unlisted():
    assert judge(marker().embed(photo(), b"other ID")).status == "unlisted"


@pytest.mark.parametrize("level", [0, 128, 255])
def test_a_blank_picture_matches_itself_and_no_photo(tmp_path, level):
    (tmp_path / "in.png").write_bytes(saved(np.full((400, 600), level, np.uint8), "PNG"))
    with Manifest(tmp_path / "m", write=True) as manifest:
        blank = embed_file(marker(), tmp_path / "in.png", tmp_path / "blank.png", PAYLOAD, manifest=manifest)
    assert judge(np.asarray(opened(blank.data)), tmp_path / "m").status == "copy"
    assert judge(marked(), tmp_path / "m").status == "moved"


def test_the_fingerprint_follows_its_specification():
    from scipy.ndimage import gaussian_filter

    def mean(image, sigma):
        return gaussian_filter(image, sigma, mode="constant") / gaussian_filter(
            image * 0 + 1, sigma, mode="constant"
        )

    side = math.sqrt(400 * 600 / 4096)
    rows, columns = round(400 / side), round(600 / side)
    luma = cv2.resize(photo() @ [0.299, 0.587, 0.114], (2 * columns, 2 * rows), interpolation=cv2.INTER_AREA)
    band = mean(luma, 1.2) - mean(luma, 3)
    cells = (band / np.sqrt(mean(band**2, 4) + 0.49)).reshape(rows, 2, columns, 2).mean((1, 3)).ravel()
    expected = [0 if cell < -0.35 else 1 if cell < 0.35 else 2 for cell in cells]
    made, stored = fingerprint_of(Luma.of_image(photo())), json.loads(GOLDEN.read_text())["fingerprint"]
    assert [*made.picture_size, *made.size] == [*stored["size"], *stored["grid"]] == [600, 400, columns, rows]
    for cells in (made.data, base64.b64decode(stored["cells"])):
        digits = [byte // 3**place % 3 for byte in cells for place in range(5)]
        assert np.mean(np.equal(digits[: len(expected)], expected)) > 0.995


@pytest.mark.parametrize(
    "tail", [b"", b"\n", b"\n" + GOLDEN.read_bytes()[:9], b"\n" + GOLDEN.read_bytes()[:500]]
)
def test_a_line_cut_by_a_crash_does_not_spoil_the_next(tmp_path, tail):
    path = tmp_path / "m"
    path.write_bytes(GOLDEN.read_bytes().rstrip() + tail)
    assert judge(marked(), path)
    with Manifest(path, write=True) as manifest:
        manifest.add(Record.sign(marker().key, PAYLOAD, stamped().thumbnail, path="new \udcff.png"))
        assert manifest.records_of(tmp_path / "new \udcff.png", marker().key)[0].payload == PAYLOAD
    assert [json.loads(line)["path"] for line in path.read_text().splitlines()] == [
        "coffee.png",
        "new \udcff.png",
    ]


def test_a_manifest_saved_by_a_windows_editor_reads(tmp_path):
    (tmp_path / "m").write_bytes(b"\xef\xbb\xbf" + GOLDEN.read_bytes().rstrip() + b"\r\n\r\n")
    assert judge(marked(), tmp_path / "m")


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"my notes", "not a lumamark manifest"), (GOLDEN.read_bytes().replace(b"\n", b"\r") * 2, "end in CR")],
    ids=["other", "carriage-returns"],
)
def test_another_file_is_refused_and_left_alone(tmp_path, content, cause):
    (tmp_path / "m").write_bytes(content)
    with pytest.raises(FileError, match=cause):
        Manifest(tmp_path / "m", write=True)
    assert (tmp_path / "m").read_bytes() == content


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b'"id"', b'"ID"', "is damaged"),
        (b'"version": 1', b'"version": 3', "needs a later lumamark"),
        (b'"cells": "', b'"cells": "", "rest": "', "has a damaged thumbnail"),
        (b"[600,", b"[NaN,", "is damaged"),
        (b"[600,", b"[Infinity,", "is damaged"),
    ],
)
def test_a_damaged_line_is_named_and_stops_nothing_else(tmp_path, caplog, old, new, cause):
    (tmp_path / "m").write_bytes(GOLDEN.read_bytes() + GOLDEN.read_bytes().replace(old, new))
    assert judge(marked(), tmp_path / "m").status == "copy"
    assert caplog.messages == [f"{tmp_path / 'm'}: line 2 {cause}"]


def test_a_random_id_that_is_taken_is_drawn_again(monkeypatch):
    draws = iter([PAYLOAD, b"under way", b"fresh"])
    monkeypatch.setattr(Key, "random_payload", lambda key: next(draws))
    with Manifest(GOLDEN) as manifest:
        assert manifest.unused_id(Key.generate().for_device(0x01234567), {b"under way"}) == b"fresh"
