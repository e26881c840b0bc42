"""Certificates in a registry: the index, records, and the commands."""

import hashlib
import itertools
import json
import os
import shutil
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime, timezone
from pathlib import Path

import numpy as np
import pytest

import lumamark
from lumamark import audio
from lumamark.audio.basis import train
from lumamark.audio.index import cell_keys
from lumamark.audio.stream import from_samples
from lumamark.errors import InputError
from lumamark.folders import recordings
from lumamark.records import Catalogue, Registry, postings
from lumamark.records.catalogue import Filing
from lumamark.records.database import open_database
from lumamark_calibration.bench.audio import attacks
from tests.runtime.audio.sounds import RATE, babble, clicks, melody, write
from tests.runtime.audio.test_audio_cli import run
from tests.runtime.records.conftest import location  # noqa: F401

GOLDEN = Path(__file__).parent / "golden"
FIELDS = {"title": "Größe", "isrc": "GBAAA2700001"}


def slow_notes(seconds, seed):
    """One plucked note a second, so that nearly all landmarks fall on a few frames."""
    time, rng = np.arange(RATE) / RATE, np.random.default_rng(seed)
    phases = 2 * np.pi * rng.uniform(150, 700, (seconds, 1)) * time
    return (0.2 * np.exp(-4 * time) * sum(np.sin(phases * k) / k for k in range(1, 5))).ravel()


@pytest.fixture
def catalogue(location):  # noqa: F811
    with Catalogue(location, create=True) as opened:
        yield opened


@pytest.fixture
def lite(tmp_path):
    problems = []
    with Catalogue(tmp_path / "audio.db", create=True, on_problem=problems.append) as opened:
        opened.problems = problems
        yield opened


def alter(catalogue, sql, *values):
    with closing(sqlite3.connect(catalogue.name)) as connection, connection:
        connection.execute(sql, values)


def specified_keys(cells):
    """Follows docs/formats/audio.md."""
    drawn = hashlib.shake_128(b"lumamark audio index 1").digest(16_384)
    frames = np.repeat(np.arange(len(cells.starts) - 1), np.diff(cells.starts))
    columns = (frames.tolist(), cells.features.tolist(), cells.signs.tolist(), cells.is_landmark)
    marks = [(2 * k + (sign > 0), t) for t, k, sign, landmark in zip(*columns, strict=True) if landmark]

    def pair(one, other):
        (low, t), (high, u) = sorted((one, other))
        apart = high // 2 - low // 2
        return apart > 0 and drawn[128 * low + high] < 56 and (apart >= 6 or abs(t - u) >= 3)

    for number, first in enumerate(marks):
        partners = [m for m in marks[number + 1 :] if m[1] - first[1] <= 24 and pair(first, m)][:24]
        for two in itertools.combinations(partners, 2):
            if pair(*two):
                (a, ta), (b, tb), (c, tc) = sorted((first, *two))
                word = (
                    b << 24 | a << 17 | (16 + round((ta - tb) / 3)) << 12 | c << 5 | 16 + round((tc - tb) / 3)
                )
                yield word * 0x9E3779B97F4A7C15 % 2**64 >> 40, first[1]


@pytest.mark.parametrize("make", [babble, clicks])
def test_keys_are_as_specified(make, signer):
    cells = audio.register(make(8, 0), RATE, b"x", signer).cells
    assert list(zip(*cell_keys(cells), strict=True)) == list(specified_keys(cells)) != []


def test_the_first_stored_registry_is_still_searched_and_added_to(certificate, tmp_path):
    key = lumamark.PublicKey.load(GOLDEN / "registry-1.pub")
    with Catalogue(shutil.copy(GOLDEN / "registry-1.db", tmp_path)) as catalogue:
        catalogue.add(certificate)
        (match,) = catalogue.search_file(GOLDEN / "babble.flac", key)
        assert (match.mark, match.record.fields, match.record.path) == (
            b"golden",
            FIELDS,
            "/music/babble.flac",
        )
        assert match.record.registered.startswith("2027-01-04T")
        (released,) = catalogue.search_file(
            GOLDEN / "babble.flac", lumamark.PublicKey.load(GOLDEN / "signer.pub")
        )
        assert (released.mark, released.record.fields) == (b"golden", {})


def test_postings_come_back_from_every_level(location):  # noqa: F811
    rng, expected = np.random.default_rng(0), {}
    # Keys that share their leading bits fill rows, at each level, with few postings.
    keys = np.unique(
        np.concatenate([0xAB0000 + rng.integers(0, spread, 40) for spread in (64, 2048, 65_536)])
    )
    with closing(open_database(location, True)) as database:
        for size in (50, 700, 9000, 300, 1, 600, 40):
            some, positions = rng.choice(keys, size), rng.integers(0, 2**32, size)
            words = postings.packed(some, positions)
            database.run(lambda w=words: (database.begin_audio(), postings.insert(database, w)), write=True)
            for key, position in zip(some, positions, strict=True):
                expected.setdefault(key, []).append(position)
        nodes = database.query("SELECT node FROM lumamark_audio_postings")
        assert {node.bit_length() - 1 for (node,) in nodes} == {8, 13, 18}
        asked = np.unique([*keys[::2], 0, 0xAAFFFF, 0xFFFFFF, *(keys[1:9:2] ^ 0x10000)])
        starts, positions = postings.read(database, asked)
    for key, found in zip(asked, np.split(positions, starts[1:-1]), strict=True):
        assert sorted(found) == sorted(expected.get(key, []))


def test_a_clip_is_found_with_its_record(catalogue, talk, certificate, signer):
    clip = talk[12 * RATE : 22 * RATE]
    assert catalogue.search(clip, RATE, signer.public_key) == []
    catalogue.add(audio.register(babble(5, seed=2), RATE, b"other", signer))
    record = catalogue.add(certificate, signer, fields=FIELDS)
    (match,) = catalogue.search(clip, RATE, signer.public_key)
    assert (match.mark, match.offset_s, match.record) == (certificate.mark, 12, record)
    age = datetime.now(timezone.utc) - datetime.strptime(record.registered, "%Y-%m-%dT%H:%M:%S%z")
    assert (record.fields, 0 <= age.total_seconds() < 600) == (FIELDS, True)
    assert catalogue.search(clip, RATE, lumamark.SigningKey.generate().public_key) == []
    assert catalogue.search(babble(5, seed=3), RATE, signer.public_key) == []


@pytest.mark.parametrize("make", [babble, melody, slow_notes])
def test_the_index_finds_what_the_exhaustive_search_finds(make, lite, signer):
    sounds = [make(14, seed).astype(np.float32) for seed in range(len(attacks.EDITS))]
    certificates = [audio.register(sound, RATE, bytes([n]), signer) for n, sound in enumerate(sounds)]
    lite.add_all(list(map(Filing, certificates)))
    rng, found = np.random.default_rng(0), 0
    for sound, edit in zip(sounds, attacks.EDITS.values(), strict=True):
        clip = edit(attacks.Sound(sound, RATE).part(2.1, 12.1), rng)
        expected = [(m.mark, m.offset_s) for m in audio.search(*clip, certificates, signer.public_key)]
        assert [(m.mark, m.offset_s) for m in lite.search(*clip, signer.public_key)] == expected
        found += len(expected)
    assert found >= 7


def test_a_long_clip_gives_every_recording_in_it_and_every_certificate_of_each(lite, talk, signer):
    parts = [talk[: 4 * RATE], talk[10 * RATE : 30 * RATE], *[talk[33 * RATE :]] * 30]
    lite.add_all([Filing(audio.register(part, RATE, bytes([n]), signer)) for n, part in enumerate(parts)])
    matches = {match.mark[0]: match for match in lite.search(talk, RATE, signer.public_key)}
    assert {n: round(match.offset_s) for n, match in matches.items()} == {0: 0, 1: -10} | dict.fromkeys(
        range(2, 32), -33
    )
    assert matches[1].end_s - matches[1].start_s > 19


def test_a_miss_in_a_registry_says_why(lite, talk, signer):
    def reason(clip):
        (miss,) = lite.identify(from_samples(clip, RATE), [signer.public_key])
        assert (miss.found, miss.certificate, miss.record) == (False, None, None)
        return miss.reason

    assert "holds no audio certificate" in reason(talk)
    lite.add(audio.register(talk[: 10 * RATE], RATE, b"x", signer))
    assert "overlap check failed" in reason(talk[round(7.5 * RATE) : 13 * RATE])
    assert "too short" in reason(talk[:RATE])
    assert reason(np.zeros(5 * RATE)) == "the clip matches no certificate"


def test_adding_again_keeps_the_date_and_changes_a_field_only_if_told(lite, certificate, signer):
    lite.add(certificate, signer, fields={"title": "One"})
    alter(lite, "UPDATE lumamark_audio SET received_us = 0")
    assert lite.add(certificate) == audio.AudioRecord("1970-01-01T00:00:00Z", {"title": "One"}, None)
    assert lite.add(certificate, signer, fields={"isrc": "X"}).fields == {"title": "One", "isrc": "X"}
    with pytest.raises(InputError, match="its field title is 'One'"):
        lite.add(certificate, signer, fields={"title": "Two"})
    with pytest.raises(InputError, match="the key that signed"):
        lite.add(certificate, lumamark.SigningKey.generate(), fields={"author": "Not me"})
    lite.add(certificate, signer, fields={"title": "Two"}, replace_fields=True)
    assert [record.fields for _, record in lite.entries(signer.public_key)] == [{"title": "Two", "isrc": "X"}]


def test_altered_rows_are_named_and_not_believed(lite, talk, certificate, signer):
    clip, trusted = talk[: 5 * RATE], lumamark.SigningKey.generate().public_key
    lite.add(certificate, signer, fields=FIELDS)
    alter(lite, "UPDATE lumamark_audio SET public = private")
    assert lite.search(clip, RATE, signer.public_key)[0].record.fields == {}
    assert "record is damaged or altered" in lite.problems.pop()
    alter(lite, "UPDATE lumamark_audio SET signer = ?", trusted.raw)
    assert lite.search(clip, RATE, trusted) == list(lite.entries(trusted)) == []
    alter(
        lite,
        "UPDATE lumamark_audio SET signer = ?, certificate = ?",
        signer.public_key.raw,
        bytes(certificate)[:-1],
    )
    assert lite.search(clip, RATE, signer.public_key) == []
    assert "damaged" in lite.problems.pop()


def test_a_registry_keeps_a_basis_of_ones_own(lite, talk, certificate, signer):
    basis, _ = train([from_samples(talk, RATE)])
    own = audio.register(talk[: 8 * RATE], RATE, b"own", signer, basis=basis)
    with pytest.raises(audio.CertificateError, match=basis.sha256):
        lite.add(own)
    lite.add_all([Filing(own), Filing(certificate)], basis=basis)
    assert {m.mark for m in lite.search(talk[: 5 * RATE], RATE, signer.public_key)} == {
        b"own",
        certificate.mark,
    }


def test_writers_at_once_lose_nothing(catalogue, location, talk, signer):  # noqa: F811
    parts = [talk[start * RATE : (start + 5) * RATE] for start in range(0, 40, 5)]

    def add(number):
        with Catalogue(location) as own:
            own.add(audio.register(parts[number], RATE, bytes([number]), signer))

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(add, [*range(8), *range(8)]))
    assert catalogue.count() == 8
    assert [catalogue.search(part, RATE, signer.public_key)[0].mark[0] for part in parts] == list(range(8))


@pytest.mark.parametrize("private", [False, True])
def test_an_export_takes_the_audio_along(private, catalogue, location, talk, certificate, signer, tmp_path):  # noqa: F811
    (filed,) = catalogue.add_all([Filing(certificate, FIELDS, "/secret/path")], signer)
    with Registry(location) as registry:
        assert registry.export(tmp_path / "copy.db", private=private) == 1
    with Catalogue(tmp_path / "copy.db") as copy:
        record = copy.search(talk[: 5 * RATE], RATE, signer.public_key)[0].record
    assert record == (
        filed.record if private else audio.AudioRecord(record.registered, {"title": "Größe"}, None)
    )
    stored = (tmp_path / "copy.db").read_bytes()
    assert (b"secret" in stored, b"GBAAA" in stored) == (private, private)


REGISTER = ("audio", "register", "music", "--key", "signer", "--text", "label", "-j", "1")


@pytest.fixture
def analysed(talk, tmp_path, monkeypatch):
    """Makes a folder of three recordings, and lists those that this process decodes to register."""
    monkeypatch.chdir(tmp_path)
    run("keygen", "--signing", "signer")
    Path("music/side b").mkdir(parents=True)
    for number, name in enumerate(("a.wav", "b.WAV", "side b/ç.wav")):
        write(tmp_path / "part.wav", talk[5 * number * RATE : 5 * (number + 1) * RATE]).rename(
            Path("music", name)
        )
    Path("music/cover.jpg").write_bytes(b"not sound")
    names, decode = [], recordings.from_file
    monkeypatch.setattr(
        recordings, "from_file", lambda path, **how: names.append(path.name) or decode(path, **how)
    )
    return names


def lookup(clip, *options, status=0):
    return run(
        "audio", "verify", clip, "--registry", "audio.db", "--key", "signer.pub", *options, status=status
    )


def test_a_folder_goes_into_a_registry_with_each_files_fields(analysed):
    Path("list.csv").write_text(
        'File;Title;ISRC\r\na.wav;"One; two";GB1\r\nside b\\c\u0327.wav;\x1b[2J;\r\n', "utf-8-sig"
    )
    Path("music/broken.mp3").write_text("words")
    options = ("--registry", "audio.db", "--fields-from", "list.csv", "--field", "author=Us")
    result = run(*REGISTER[:-1], "2", *options, status=2)
    assert "3 registered, 1 failed, 1 skipped" in result.stderr
    assert "broken.mp3" in result.stderr
    answer = json.loads(lookup("music/a.wav", "--json").stdout)
    assert answer["record"]["fields"] == {"author": "Us", "isrc": "GB1", "title": "One; two"}
    assert answer["certificate"] == answer["record"]["path"] == str(Path("music/a.wav").absolute())
    assert 'author "Us", title "\\u001b[2J"' in lookup("music/side b/ç.wav").stdout
    assert run("audio", "show", "audio.db", "--key", "signer.pub").stdout.count("; registered 20") == 3
    assert list(Path().rglob("*.lmcert")) == []


@pytest.mark.parametrize("target", [("--registry", "audio.db"), ("-o", "out"), ()])
def test_an_interrupted_folder_is_resumed(target, analysed, monkeypatch, request):
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    monkeypatch.setattr(recordings, "_FILES_PER_WORKER", 2)
    with monkeypatch.context() as patch:
        choose = recordings.choose_cells
        patch.setattr(
            recordings,
            "choose_cells",
            lambda *given: os.kill(os.getpid(), 2) if len(analysed) == 3 else choose(*given),
        )
        assert "interrupted" in run(*REGISTER, *target, status=2).stderr
    analysed.clear()
    assert "2 known, 1 skipped, 1 registered" in run(*REGISTER, *target).stderr
    assert analysed == ["ç.wav"]
    place = target if "--registry" in target else target[1:] or ["music"]
    assert "matches" in run("audio", "verify", "music/side b/ç.wav", *place, "--key", "signer.pub").stdout


def test_a_replaced_recording_is_not_taken_for_the_old_one(analysed):
    run(*REGISTER, "--registry", "audio.db", "-o", "out")
    before = Path("out/a.wav.lmcert").read_bytes()
    os.utime(write(Path("music/a.wav"), babble(4, seed=7)), (0, 0))
    assert "out/a.wav.lmcert: already exists" in run(*REGISTER, "-o", "out", status=2).stderr
    assert Path("out/a.wav.lmcert").read_bytes() == before
    assert "1 registered, 2 known" in run(*REGISTER, "--registry", "audio.db").stderr


@pytest.mark.parametrize("shared_s, own_s", [(0, 20), (20, 3)])
def test_a_namesake_in_another_folder_is_not_taken_for_the_registered_one(shared_s, own_s, analysed):
    first = babble(20, seed=7)
    for folder, sound in (("one", first), ("two", np.r_[first[: shared_s * RATE], babble(own_s, seed=8)])):
        Path(folder).mkdir()
        write(Path(folder, "track.wav"), sound)
    one, two = ([folder if word == "music" else word for word in REGISTER] for folder in ("one", "two"))
    run(*one, "-o", "out")
    assert "out/track.wav.lmcert: already exists" in run(*two, "-o", "out", status=2).stderr
    analysed.clear()
    assert "1 known" in run(*one, "-o", "out").stderr
    assert analysed == []


def test_certificate_files_are_added_past_a_damaged_one(analysed):
    run(*REGISTER, "-o", "out")
    Path("out/0.lmcert").write_bytes(b"LMAC")
    assert "1 failed, 3 registered" in run("audio", "add", "audio.db", "out", status=2).stderr
    assert (
        "1 updated"
        in run("audio", "add", "audio.db", "out/a.wav.lmcert", "--key", "signer", "--field", "title=A").stderr
    )
    assert lookup("music/a.wav").stdout.endswith('title "A"\n')
    assert "matches no certificate" in lookup(str(write(Path("x.wav"), babble(4, seed=7))), status=1).stdout


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("file,title\nmissing.wav,x\n", "line 2: 'missing.wav' is not among"),
        ("file,title\na.wav,x\n./a.wav,y\n", "line 3: './a.wav' is listed twice"),
        ("file,track title\na.wav,x\n", "a field's name"),
        ("file,title,Title\na.wav,x,y\n", "the column title is there twice"),
        ("name,title\na.wav,x\n", "the column file"),
    ],
)
def test_a_bad_list_of_fields_stops_the_run_before_it_starts(table, message, analysed):
    Path("list.csv").write_text(table)
    assert message in run(*REGISTER, "--registry", "audio.db", "--fields-from", "list.csv", status=2).stderr
    assert not Path("audio.db").exists()


def test_options_that_would_be_dropped_are_refused(analysed):
    assert "--registry" in run(*REGISTER, "--field", "title=x", status=2).stderr
    assert "--key" in run("audio", "add", "audio.db", "music", "--field", "title=x", status=2).stderr
    assert "either" in lookup("music/a.wav", "music", status=2).stderr
    assert "audio.db" in lookup("music/a.wav", status=2).stderr
