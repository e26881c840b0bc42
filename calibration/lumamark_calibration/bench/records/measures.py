"""The tables of `bench records`. Each function returns its header and then its rows."""

from __future__ import annotations

import os
import statistics
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from lumamark import Camera, Key, Marker, files
from lumamark.marking.format.payload import tag
from lumamark.pixels.luma import Luma
from lumamark.records import Record, Registry
from lumamark.records.comparison.glimpse import Glimpse
from lumamark.records.database import open_database
from lumamark.records.record import DOMAIN
from lumamark.records.rows import INSERT, rest_of
from lumamark.records.thumbnail import Thumbnail
from lumamark_calibration import attacks
from lumamark_calibration.bench.server.pictures import encoded
from lumamark_calibration.photos import load_rgb
from lumamark_calibration.suite import TIERS

Table = list[Sequence[Any]]

FLEET = Key.from_seed(b"records")
DEVICE, READER = FLEET.for_device(7, "North gate"), FLEET.for_reader()
_LONG_SIDE = 1920
_SLACK_PX = 12  # about two of the comparison's cells
_DEVICES = 100
_CHUNK = 20_000


def _photo(path: Path) -> np.ndarray:
    image = load_rgb(path)
    return attacks.long_side(image, min(_LONG_SIDE, max(image.shape[:2])))


def _cpu_ms(call: Callable[..., object], *arguments: object, **options: object) -> float:
    start = time.process_time()
    call(*arguments, **options)
    return 1000 * (time.process_time() - start)


def _add_all(registry: Registry, records: Sequence[Record], scratch: Path) -> None:
    (scratch / "lines").write_bytes(b"".join(map(Record.to_bytes, records)))
    assert registry.add_manifest(scratch / "lines", READER).added == len(records)


def capture(paths: Sequence[Path], scratch: Path) -> Table:
    """Time `Camera.capture` beside `embed_frame`, in turns. CPU time leaves out the wait for the disk."""
    camera, marker = Camera(DEVICE, scratch / "captures.jsonl", threads=1), Marker(DEVICE, threads=1)
    plain, signed, sizes = [], [], []
    for path in paths:
        plane = cv2.resize(
            cv2.cvtColor(load_rgb(path), cv2.COLOR_RGB2GRAY), (3840, 2160), interpolation=cv2.INTER_CUBIC
        )
        sizes.append(len(camera.capture(plane.copy(), title="Gate").to_bytes()))
        times = [
            (
                _cpu_ms(marker.embed_frame, plane.copy(), DEVICE.random_payload()),
                _cpu_ms(camera.capture, plane.copy(), title="Gate"),
            )
            for _ in range(7)
        ]
        plain.append(statistics.median(each[0] for each in times))
        signed.append(statistics.median(each[1] for each in times))
    ratios = np.divide(signed, plain)
    return [
        ["3840x2160", "mean", "largest"],
        ["embed_frame, ms", f"{np.mean(plain):.1f}", f"{max(plain):.1f}"],
        ["Camera.capture, ms", f"{np.mean(signed):.1f}", f"{max(signed):.1f}"],
        ["ratio", f"{ratios.mean():.2f}", f"{ratios.max():.2f}"],
        ["a record's line, bytes", f"{np.mean(sizes):,.0f}", f"{max(sizes):,}"],
    ]


def verdicts(paths: Sequence[Path], scratch: Path) -> Table:
    """Judge attacked copies with a reader key.

    A moved mark is a perfect transplant: the copy is judged by a registry that gives its ID to another photo.
    """
    stamper, reader, rng = Marker(DEVICE, threads=1), Marker(READER, threads=1), np.random.default_rng(0)
    images = list(map(_photo, paths))
    thumbnails = [Thumbnail.of(Luma.of_image(image)) for image in images]
    ids = [DEVICE.prefix + number.to_bytes(4, "big") for number in range(len(paths))]
    true, *false = registries = [
        Registry(scratch / f"verdicts{shift}", create=True) for shift in range(min(3, len(ids)))
    ]
    for shift, registry in enumerate(registries):
        _add_all(
            registry,
            [Record.sign(DEVICE, each, thumbnails[n - shift]) for n, each in enumerate(ids)],
            scratch,
        )
    counts: Counter[tuple[str, bool, bool]] = Counter()
    for image, payload in zip(images, ids, strict=True):
        marked = stamper.embed(image, payload)
        for tier in ("everyday", "hard"):
            for attack in TIERS[tier].values():
                damaged = attack(marked, rng)
                if result := reader.verify(damaged, checker=true.checker):
                    glimpse = Glimpse.of(damaged)
                    counts.update(
                        (tier, each is true, bool(each.check(READER, result, glimpse)))
                        for each in (true, *false)
                    )
    for registry in registries:
        registry.close()

    def share(tier: str, honest: bool) -> str:
        return (
            f"{counts[tier, honest, True]:,} of {counts[tier, honest, True] + counts[tier, honest, False]:,}"
        )

    rows = [[tier, share(tier, True), share(tier, False)] for tier in ("everyday", "hard")]
    return [["attack tier", "true copies called copy", "moved marks called copy"], *rows]


def shared_id(paths: Sequence[Path], count: int, scratch: Path) -> Table:
    """Give one ID to many overlapping crops of the photos, and see which file a copy is said to be."""
    marker, rng, payload = Marker(DEVICE, threads=1), np.random.default_rng(0), DEVICE.random_payload()
    images = [attacks.long_side(_photo(path), 768) for path in paths]

    def window(number: int) -> np.ndarray:
        """Return the (top, left) and the (bottom, right) of a random crop."""
        shape = np.array(images[number % len(images)].shape[:2])
        corner = rng.integers(shape - 2 * shape // 3)
        return np.array([corner, corner + 2 * shape // 3])

    def picture(number: int) -> np.ndarray:
        (top, left), (bottom, right) = windows[number]
        return images[number % len(images)][top:bottom, left:right]

    def holds(named: int, number: int, trim: tuple[int, int]) -> bool:
        """Several overlapping pictures may hold a crop, and then each is a right answer."""
        outside = np.r_[windows[named][0] - windows[number][0] - trim, windows[number][1] - windows[named][1]]
        return (named - number) % len(images) == 0 and outside.max() <= _SLACK_PX

    windows = [window(number) for number in range(count)]
    thumbnails = (Thumbnail.of(Luma.of_image(picture(number))) for number in range(count))
    records = [Record.sign(DEVICE, payload, each, path=str(number)) for number, each in enumerate(thumbnails)]
    rows: Table = [
        [
            f"one ID for {count:,} pictures",
            "its own file",
            "a file that holds it",
            "its photo",
            "median ms",
            "slowest ms",
        ]
    ]
    with Registry(scratch / "shared", create=True) as registry:
        _add_all(registry, records, scratch)
        for name, trim in (("resized", (0, 0)), ("cropped", (40, 80))):
            answers, times = [], []
            for number in rng.permutation(count)[:40]:
                copy = marker.embed(picture(number), payload)[trim[0] :, trim[1] :]
                copy = np.ascontiguousarray(copy if any(trim) else attacks.long_side(copy, 400))
                if result := marker.verify(copy):
                    start = time.process_time()
                    listing = registry.check(DEVICE, result, Glimpse.of(copy))
                    times.append(1000 * (time.process_time() - start))
                    named = int(listing.path or 0)
                    right = [named == number, holds(named, number, trim), (named - number) % len(images) == 0]
                    answers.append([bool(listing) and each for each in right])
            shares = (f"{each} of {len(answers)}" for each in np.sum(answers, 0))
            rows.append([name, *shares, f"{np.median(times):.0f}", f"{max(times):,.0f}"])
    return rows


def _pad(location: str, record: Record, count: int) -> None:
    """Store one record's bytes under random IDs of the same devices, at a fraction of the cost of signing."""
    rest, rng = rest_of(record)[1:], np.random.default_rng(1)
    with closing(open_database(location, create=False)) as database:
        for start in range(0, count, 5 * _CHUNK):
            batch = [
                (
                    device.to_bytes(4, "big") + os.urandom(4),
                    os.urandom(16),
                    b"",
                    os.urandom(32),
                    start,
                    device,
                    *rest,
                )
                for device in rng.integers(_DEVICES, size=min(5 * _CHUNK, count - start)).tolist()
            ]
            database.run(partial(database.execute_many, INSERT, batch), write=True)


def scale(
    path: Path, count: int, signed: int, small_location: str, large_location: str, scratch: Path
) -> Table:
    """Fill two registries with tiny records of random IDs, and time them in turns by the wall clock.

    Only the last `signed` records of the large one are signed, added with their checks, and looked up.
    """
    devices, rng = (
        [FLEET.for_device(number, f"Camera {number}") for number in range(_DEVICES)],
        np.random.default_rng(0),
    )
    image = _photo(path)
    tiny, real = Thumbnail.of(Luma.of_image(image), 64), Thumbnail.of(Luma.of_image(image))
    payload = DEVICE.random_payload()
    data = encoded(Marker(DEVICE).embed(image, payload), "jpeg")
    adding_s = checking_s = 0.0
    ids: list[list[bytes]] = [[], []]
    with Registry(small_location, create=True) as small, Registry(large_location, create=True) as large:
        _pad(large_location, Record.sign(DEVICE, payload, tiny), count - signed)
        for registry, size, sample in zip((small, large), (min(1000, count), signed), ids, strict=True):
            for start in range(0, size, _CHUNK):
                keys = [devices[each] for each in rng.integers(len(devices), size=min(_CHUNK, size - start))]
                records = [Record.sign(key, key.random_payload(), tiny) for key in keys]
                sample += [record.payload for record in records[:1000]]
                claims = [
                    (key.signer.public_key, bytes.fromhex(record.line["signature"]), DOMAIN + record.digest)
                    for key, record in zip(keys, records, strict=True)
                ]
                (scratch / "lines").write_bytes(b"".join(map(Record.to_bytes, records)))
                del records
                begun = time.perf_counter()
                assert all(signer.verifies(signature, message) for signer, signature, message in claims)
                checked = time.perf_counter()
                assert registry.add_manifest(scratch / "lines", READER).added == len(claims)
                if registry is large:
                    checking_s, adding_s = (
                        checking_s + checked - begun,
                        adding_s + time.perf_counter() - checked,
                    )
            registry.add(Record.sign(DEVICE, payload, real))
        reader = Marker(READER, threads=1)

        def look_up(which: int) -> None:
            chosen = ids[which][rng.integers(len(ids[which]))]
            assert (small, large)[which].checker(READER, chosen, tag(chosen, FLEET) or b"")

        def verify(which: int) -> None:
            assert files.verify_bytes(reader, data, manifest=(small, large)[which])

        rows: Table = [["", f"{min(1000, count):,} records", f"{count:,} records", "ratio"]]
        for name, call, repeats in (("a lookup, ms", look_up, 2000), ("verify_bytes, ms", verify, 100)):
            few, many = np.median(
                [[_wall_ms(call, which) for which in (0, 1)] for _ in range(repeats)], axis=0
            )
            rows.append([name, f"{few:.2f}", f"{many:.2f}", f"{many / few:.2f}"])
    rows.append([f"checking {signed:,} signatures alone, s", "", f"{checking_s:.1f}", ""])
    return [*rows, ["adding their records, s", "", f"{adding_s:.1f}", f"{adding_s / checking_s:.2f}"]]


def _wall_ms(call: Callable[[int], None], which: int) -> float:
    start = time.perf_counter()
    call(which)
    return 1000 * (time.perf_counter() - start)
