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
from lumamark.records.timeline.aligning import least_misfits
from lumamark.records.timeline.details import Details, detail_levels, detail_of
from lumamark.records.timeline.searching import follow
from lumamark.records.timeline.summaries import block_of, pack, unpack
from tests.runtime.timeline.streams import GATE, ID, KEY, cut, judge, scene

# Of `scene(6)`, rolling over after 5 s: with one step for each piece, and with shots and details.
GOLDEN = [Path(__file__).with_name(f"golden-{name}.jsonl") for name in ("recording", "shots")]
GOLDEN_FILE = Path(__file__).with_name("golden-file.jsonl")  # of `scene(5)`, stamped as a file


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
    cells[frames // 2 :] = cells[frames // 2 :, ::-1]
    details = Details(np.arange(0, frames, 6), cells[::6] / 4)
    data = pack(times_ms, cells, details, 4000)
    run = unpack(data, (rows, columns))
    assert len(data) <= 4000
    assert (run.details.frames.tolist(), run.details.maps.shape) == (
        details.frames.tolist(),
        details.maps.shape,
    )
    assert run.times_ms.tolist() == times_ms.tolist()
    assert (np.abs(run.cells - cells) <= run.peaks[:, block_of(rows)][:, :, block_of(columns)] + 1e-3).all()


def test_bytes_that_no_stamper_writes_are_refused():
    cells = np.full((2, 6, 8), 99, np.float32)
    data = pack([0, 40, 80], cells, Details(np.arange(2), cells), 1000)
    bomb = struct.pack("<IIf", 2, 1, 2) + zlib.compress(bytes(1 << 24))
    for bad in (
        b"",
        data[:-9],
        bomb,
        struct.pack("<IIf", 10**6, 0, 2) + data[12:],
        data[:8] + b"\xff" * 4 + data[12:],
        data[:12] + b"\0" + data[13:],
        data[:13] + b"\1" + data[14:],
        pack([0, 40, 80], cells, Details(np.array([0, 2]), cells), 1000),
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


def section_by_the_page(data, rows, columns):
    """Return a section's marks, its values, the bounds of their errors, and what follows it."""
    frames, count, step = struct.unpack_from("<IIf", data)
    shots, data = [(frames, step, step)], data[12:]
    if step == 0:
        shots, data = list(struct.iter_unpack("<Hff", data[1 : 1 + 10 * data[0]])), data[1 + 10 * data[0] :]
    blocks, stream, arrays = (rows // 5, columns // 5), zlib.decompressobj(), []
    raw, spans = stream.decompress(data), sum(-(-shot[0] // 6) for shot in shots)
    for length in (frames + 1, spans * blocks[0] * blocks[1], count, count):
        arrays.append([int.from_bytes(raw[at : 4 * length : length], "little") for at in range(length)])
        raw = raw[4 * length :]
    levels, place = np.zeros(frames * rows * columns), -1
    for zeros, code in zip(*arrays[2:], strict=True):
        place += zeros + 1
        levels[place] = (code // 2 + 1) * (-1) ** code
    (down, row_block), (across, column_block) = map(by_the_page, (rows, columns), blocks)
    levels, peaks = levels.reshape(frames, rows, columns), 2 ** (np.reshape(arrays[1], (-1, *blocks)) / 3)
    values, bounds = [], []
    for length, mean_step, step in shots:
        spectrum = levels[len(values) :][:length] * step
        spectrum[:, : blocks[0], : blocks[1]] *= mean_step / step
        values += [
            *np.einsum("abc,at,by,cx->tyx", spectrum, by_the_page(length, 1)[0], down, across, optimize=True)
        ]
        bounds += [peaks[index // 6][row_block][:, column_block] for index in range(length)]
        peaks = peaks[-(-length // 6) :]
    return np.cumsum(arrays[0]).tolist(), values, bounds, stream.unused_data


def area_means(plane, rows, columns):
    means = plane.repeat(rows, 0).reshape(rows, -1, plane.shape[1]).mean(1)
    return means.repeat(columns, 1).reshape(rows, columns, -1).mean(2)


def detail_by_the_page(plane, rows, columns):
    def smoothed(values, taps, edge="reflect"):
        padded, (height, width) = np.pad(values, 1, edge), values.shape
        parts = (
            taps[y] * taps[x] * padded[y : y + height, x : x + width] for y in range(3) for x in range(3)
        )
        return sum(parts) / sum(taps) ** 2

    smooth = smoothed(area_means(plane, 4 * rows, 4 * columns), (1, 2, 1))
    means = area_means(np.abs(smooth - smoothed(smooth, (1, 1, 1))), rows, columns)
    return smoothed(16 * np.log(1 + 4 * means), (1, 2, 1), "edge")


def test_detail_is_what_the_format_page_says():
    samples = np.random.default_rng(0).uniform(0, 255, (24, 36)).astype(np.float32)
    assert detail_of(samples) == pytest.approx(detail_by_the_page(samples, 6, 9), abs=1e-3)
    assert detail_levels(detail_of(np.full_like(samples, 77))) == pytest.approx(0, abs=1e-3)


@pytest.mark.parametrize("golden", GOLDEN, ids=lambda path: path.stem)
def test_a_golden_recording_opens_by_the_format_page_alone(golden):
    head, *pieces = [
        line for line in map(json.loads, golden.read_text().splitlines()) if line["id"] == ID.hex()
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

        marks, cells, bounds, rest = section_by_the_page(data, rows, columns)
        lumas = [(next(planes) - 16.0) * 255 / 219 for _ in cells]
        for frame, bound, luma in zip(cells, bounds, lumas, strict=True):
            assert (np.abs(frame - area_means(luma, rows, columns)) <= bound + 4).all()  # 4 for the mark
        times += marks[:-1]
        assert bool(rest) == (golden.stem == "golden-shots")
        if rest:
            marks, maps, _, rest = section_by_the_page(rest, rows, columns)
            assert (marks, rest) == ([*range(0, len(cells), 4), len(cells)], b"")
            assert np.abs(maps[-1] - detail_by_the_page(lumas[marks[-2]], rows, columns)).mean() < 3
    assert times == [round(62.5 * index) for index in range(80)]


@pytest.mark.parametrize("golden", [*GOLDEN, GOLDEN_FILE], ids=lambda path: path.stem)
def test_a_golden_timeline_still_judges_a_copy(golden):
    planes = list(scene(5 if golden == GOLDEN_FILE else 6))
    assert judge(golden, planes).status == "copy"
    listing = judge(golden, cut(planes, (1, 2), (3, 6)))
    assert [(each.kind, each.start_s) for each in listing.edits] == [("missing", 1)]
    assert len(listing.timeline.ids) == (1 if golden == GOLDEN_FILE else 2)


def test_least_misfits_matches_its_slow_twin():
    rng = np.random.default_rng(0)
    ours, theirs = zip(*(rng.integers(0, 500, (2, 9, count), np.int16) for count in (37, 5)), strict=True)
    shrinks, frames, lows = (
        rng.uniform(0.2, 1, (9, 2)).astype(np.float32),
        np.arange(9),
        rng.integers(0, 6, 9),
    )
    misfits, bests = np.empty(9, np.float32), np.empty(9, np.int64)
    least_misfits(ours, theirs, shrinks, np.float32([37, 5]), (frames, lows, lows + 3), misfits, bests)
    every = sum(
        np.minimum(shrink[:, None] * np.square(one[:, None] - other.astype(float)), 192**2).mean(2)
        for one, other, shrink in zip(ours, theirs, shrinks.T, strict=True)
    )
    assert bests.tolist() == [low + row[low : low + 4].argmin() for row, low in zip(every, lows, strict=True)]
    assert misfits == pytest.approx(every[frames, bests], rel=1e-5)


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
