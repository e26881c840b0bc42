"""The packed form of summaries, the format's golden file, and the kernels that align them."""

import base64
import hashlib
import json
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

from lumamark.errors import InputError
from lumamark.marking.format.payload import tag
from lumamark.records.timeline.aligning import least_sums
from lumamark.records.timeline.searching import follow
from lumamark.records.timeline.summaries import block_of, pack, unpack
from tests.runtime.timeline.streams import GATE, ID, KEY, cut, judge, scene

GOLDEN = Path(__file__).with_name("golden-recording.jsonl")  # of `scene(6)`, rolling over after 5 s


@pytest.mark.parametrize("seed", range(8))
def test_a_run_keeps_to_its_budget_and_to_its_stated_errors(seed):
    rng = np.random.default_rng(seed)
    frames, rows, columns = rng.integers(1, 120), rng.integers(2, 30), rng.integers(2, 40)
    cells = (
        (128 + rng.normal(0, 2.0**seed / 8, (frames, rows, columns)).cumsum(0))
        .clip(0, 255)
        .astype(np.float32)
    )
    times_ms = rng.integers(0, 70_000, frames + 1).cumsum()
    data = pack(times_ms, cells, 4000)
    run = unpack(data, (rows, columns))
    assert len(data) <= 4000
    assert run.times_ms.tolist() == times_ms.tolist()
    assert (np.abs(run.cells - cells) <= run.peaks[:, block_of(rows)][:, :, block_of(columns)] + 1e-3).all()


def test_bytes_that_no_stamper_writes_are_refused():
    data = pack([0, 40, 80], np.full((2, 6, 8), 99, np.float32), 1000)
    bomb = struct.pack("<IIf", 2, 1, 2) + zlib.compress(bytes(1 << 24))
    for bad in (
        b"",
        data[:-9],
        bomb,
        struct.pack("<IIf", 10**6, 0, 2) + data[12:],
        data[:8] + b"\xff" * 4 + data[12:],
    ):
        with pytest.raises(InputError, match="the timeline is damaged"):
            unpack(bad, (6, 8))


def by_the_page(size, blocks):
    """Return a side's basis, one coefficient in each row, and each place's block."""
    block = [index * blocks // size for index in range(size)]
    rows = []
    for number in range(blocks):
        first, length = block.index(number), block.count(number)
        for frequency in range(length):
            row = np.zeros(size)
            row[first : first + length] = np.cos(np.pi * frequency * (np.arange(length) + 0.5) / length)
            rows.append((frequency, number, row / np.linalg.norm(row)))
    return np.array([row for _, _, row in sorted(rows, key=lambda each: each[:2])]), block


def test_the_golden_recording_opens_by_the_format_page_alone():
    head, *pieces = [
        line for line in map(json.loads, GOLDEN.read_text().splitlines()) if line["id"] == ID.hex()
    ]
    (timeline,), label, previous = head["timelines"], f"{ID.hex()}/{tag(ID, KEY).hex()}", None
    (columns, rows), planes, times = timeline["grid"], iter(scene(5)), []
    for number, line in enumerate(pieces):
        signature, piece = bytes.fromhex(line.pop("signature")), line["piece"]
        digest = hashlib.sha256(json.dumps(line, sort_keys=True, separators=(",", ":")).encode()).digest()
        Ed25519PublicKey.from_public_bytes(GATE.certificate.public_key).verify(
            signature, b"lumamark/record/2\0" + digest
        )
        assert line["commitment"] == KEY.stream(f"record/timeline/{timeline['name']}/{label}", 16).hex()
        assert (piece["number"], piece["previous"], piece["last"]) == (number, previous, number == 1)
        previous = digest[:16].hex()
        cipher = ChaCha20Poly1305(KEY.stream(f"record/piece/{label}", 32))
        data = cipher.decrypt(bytes.fromhex(line["nonce"]), base64.b64decode(piece["data"]), None)
        after, data = data[2 : 2 + data[1]], data[2 + data[1] :]
        following = GATE.prefix + b"\0\0\0\2"
        assert after[8:] == (tag(following, KEY) + following if piece["last"] else b"")

        frames, count, step = struct.unpack_from("<IIf", data)
        blocks, raw, arrays = (-(-frames // 6), rows // 5, columns // 5), zlib.decompress(data[12:]), []
        for length in (frames + 1, int(np.prod(blocks)), count, count):
            arrays.append([int.from_bytes(raw[at : 4 * length : length], "little") for at in range(length)])
            raw = raw[4 * length :]
        spectrum, place = np.zeros(frames * rows * columns), -1
        for zeros, code in zip(*arrays[2:], strict=True):
            place += zeros + 1
            spectrum[place] = (code // 2 + 1) * (-1) ** code * step
        (time, _), (down, row_block), (across, column_block) = map(
            by_the_page, (frames, rows, columns), (1, *blocks[1:])
        )
        cells = np.einsum(
            "abc,at,by,cx->tyx", spectrum.reshape(frames, rows, columns), time, down, across, optimize=True
        )
        peaks = 2 ** (np.reshape(arrays[1], blocks) / 3)
        for index, frame in enumerate(cells):
            plane = (next(planes) - 16.0) * 255 / 219
            true = (
                plane.repeat(rows, 0)
                .reshape(rows, -1, plane.shape[1])
                .mean(1)
                .repeat(columns, 1)
                .reshape(rows, columns, -1)
                .mean(2)
            )
            assert (
                np.abs(frame - true) <= peaks[index // 6][row_block][:, column_block] + 4
            ).all()  # 4 for the mark
        times += np.cumsum(arrays[0]).tolist()[:-1]
    assert times == [round(62.5 * index) for index in range(80)]


def test_the_golden_recording_still_judges_a_copy():
    listing = judge(GOLDEN, cut(list(scene(6)), (1, 2), (3, 6)))
    assert [(each.kind, each.start_s) for each in listing.edits] == [("missing", 1)]
    assert len(listing.timeline.ids) == 2


def test_least_sums_matches_its_slow_twin():
    rng = np.random.default_rng(0)
    ours, theirs = rng.integers(0, 500, (2, 9, 37), np.int16)
    shrinks, frames, lows = rng.uniform(0.2, 1, 9).astype(np.float32), np.arange(9), rng.integers(0, 6, 9)
    sums, bests = np.empty(9, np.float32), np.empty(9, np.int64)
    least_sums(ours, theirs, shrinks, (frames, lows, lows + 3), sums, bests)
    every = np.minimum(shrinks[:, None] * np.square(ours[:, None] - theirs.astype(float)), 192**2).sum(2)
    assert bests.tolist() == [low + row[low : low + 4].argmin() for row, low in zip(every, lows, strict=True)]
    assert sums == pytest.approx(every[frames, bests], rel=1e-5)


def test_follow_finds_the_path_of_a_full_viterbi():
    costs, places, jump = (
        np.random.default_rng(0).uniform(0, 1, (12, 7)).astype(np.float32),
        np.arange(22, -1, -2),
        0.7,
    )
    totals, since, bests = (
        np.full(29, np.inf, np.float32),
        np.zeros(29, np.int32),
        np.zeros((12, 2), np.int64),
    )
    for first in (0, 6):
        follow(costs[first : first + 6], places, first, jump, totals, since, bests)
    paths = {None: (0.0, [])}
    for row, place in zip(costs, places, strict=True):
        paths = {
            state: min(
                (total + cost + jump * (state != last), [*path, state])
                for last, (total, path) in paths.items()
            )
            for state, cost in enumerate(row, place)
        }
    found = []
    while len(found) < 12:
        state, jumped = bests[11 - len(found)]
        found[:0] = [state] * (12 - len(found) - jumped)
    assert found == min(paths.values())[1]
