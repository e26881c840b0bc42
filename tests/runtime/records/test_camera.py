import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from lumamark import Camera, LumamarkError
from lumamark.records import Manifest, counter
from lumamark.records.counter import Counter
from tests.runtime.files.samples import photo
from tests.runtime.records.fleet import FLEET, GATE, OLD_GATE, READER, judge, record


def plane():
    return photo("camera").copy()


def ids_in(path):
    return [
        json.loads(line)["id"] for line in path.read_bytes().splitlines(keepends=True) if line.endswith(b"\n")
    ]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "card" / "captures.jsonl"


@pytest.fixture
def no_clock(monkeypatch):
    monkeypatch.setattr(counter, "_EPOCH_S", 1 << 40)


def test_a_capture_tells_a_reader_its_camera_and_time(path):
    camera, first, second = Camera(GATE, manifest=path, threads=1), plane(), plane().astype(np.uint16) << 8
    records = (
        camera.capture(first, title="Gate", lane="3"),
        camera.capture(second, bit_depth=10, msb_aligned=True),
    )
    assert records[0].payload < records[1].payload
    with Manifest(path) as manifest:
        listing = judge(manifest, first[60:, 80:])
        assert judge(manifest, second).status == "copy"
    assert (listing.status, listing.device["name"], listing.time) == ("copy", "North gate", records[0].time)
    assert (listing.fields, listing.public().fields) == ({"title": "Gate", "lane": "3"}, {"title": "Gate"})


def test_bad_input_changes_nothing(path):
    for key in (FLEET, READER, "camera.key"):
        with pytest.raises(LumamarkError, match="needs a device key"):
            Camera(key, path)
    camera, frame, frozen = Camera(OLD_GATE, path, threads=1), plane(), plane()
    frozen.flags.writeable = False
    for given, fields, cause in [
        (frame, {"lane": 3}, "text"),
        (frame[:9], {}, "smallest"),
        (frozen, {}, "read-only"),
    ]:
        with pytest.raises(LumamarkError, match=cause):
            camera.capture(given, **fields)
    assert (frame == plane()).all() and not path.read_bytes()
    assert camera.capture(frame).signer is None


def test_ids_do_not_repeat_after_kill_9_and_no_reader_or_database_is_loaded(path, tmp_path):
    GATE.save(tmp_path / "key")
    program = """
import sys, numpy, lumamark
camera = lumamark.Camera(lumamark.Key.load(sys.argv[1]), manifest=sys.argv[2], threads=1)
while True:
    record = camera.capture(numpy.full((128, 128), 99, "uint8"))
    assert not [name for name in sys.modules if name.startswith(("sqlite3", "psycopg", "lumamark.marking.read"))]
    print(record.payload.hex(), flush=True)
"""
    given, recorded = [], []
    for count in (3, 70):
        with subprocess.Popen(
            [sys.executable, "-c", program, tmp_path / "key", path], stdout=subprocess.PIPE, text=True
        ) as run:
            given += [run.stdout.readline().strip() for _ in range(count)]
            run.kill()
        recorded += ids_in(path)
        path.unlink()  # as after an upload
    assert set(given) <= set(recorded) and len(set(recorded)) == len(recorded)


def test_no_number_is_handed_out_before_the_disk_has_it(path, no_clock, monkeypatch):
    """After a power cut, the disk holds what had been flushed: the file's bytes, and then its name."""
    file, durable, fsync = path.with_name("counter"), [0], os.fsync

    def flush(descriptor):
        fsync(descriptor)
        if os.path.samestat(os.fstat(descriptor), file.parent.stat()) and file.exists():
            durable.append(int(file.read_text().split()[0]))

    monkeypatch.setattr(os, "fsync", flush)
    ids = Counter(GATE, file, path)
    assert all(int.from_bytes(ids.next_id()[4:], "big") < durable[-1] for _ in range(200))


def test_counters_and_threads_share_a_file(path, no_clock):
    counters = [Counter(GATE, path.with_name("counter"), path) for _ in range(2)]
    with ThreadPoolExecutor(4) as threads:
        assert len(set(threads.map(lambda n: counters[n % 2].next_id(), range(600)))) == 600


def test_a_lost_counter_goes_on_from_the_manifest_or_the_clock(path, monkeypatch):
    def first_number(name):
        return int.from_bytes(Counter(GATE, path.with_name(name), path).next_id()[4:], "big")

    monkeypatch.setattr(time, "time", lambda: counter._EPOCH_S + 500)
    assert first_number("a") == 500
    capture, file = (
        record(payload=GATE.prefix + b"\0\0\x10\0", path=None),
        record(payload=GATE.prefix + b"\xff" * 4),
    )
    path.write_bytes(capture.to_bytes() + file.to_bytes())
    monkeypatch.setattr(time, "time", lambda: 5e9)
    assert first_number("b") == 0x1001


@pytest.mark.parametrize(
    ("content", "cause"),
    [("", "damaged"), ("0000000064 0000000065\n", "damaged"), ("4294967296 4294967296", "all its IDs")],
)
def test_a_counter_never_guesses_or_wraps(tmp_path, path, content, cause):
    (tmp_path / "counter").write_text(content)
    with pytest.raises(LumamarkError, match=cause):
        Counter(GATE, tmp_path / "counter", path)
