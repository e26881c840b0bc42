import hashlib
import struct
from pathlib import Path

import numpy as np
import pytest

import lumamark
from lumamark import audio
from lumamark.audio.basis import shipped_basis
from lumamark.audio.decoding import mono_blocks
from lumamark.errors import FileError, ModelError
from lumamark_calibration.bench.audio import attacks

GOLDEN = Path(__file__).parent / "golden"
SHIPPED = Path(audio.__file__).parent / "bases" / "default-1.lmbasis"


@pytest.mark.parametrize(
    ("name", "mark"), [("bytes", b"golden"), ("logo", np.add.outer(np.arange(32), np.arange(32)) % 5 == 0)]
)
def test_version_1_certificates_still_verify(name, mark):
    certificate = audio.Certificate.load(GOLDEN / f"{name}-1.lmcert")
    match = audio.verify_file(
        GOLDEN / "babble.flac", certificate, lumamark.PublicKey.load(GOLDEN / "signer.pub")
    )
    assert np.array_equal(match.mark, mark)
    assert match.ber < 0.002


def test_the_specification_alone_reads_the_mark():
    """Follows docs/formats/audio.md, using nothing of lumamark.audio but the file reader."""
    data, basis = (GOLDEN / "bytes-1.lmcert").read_bytes(), SHIPPED.read_bytes()
    assert data[:7] == b"LMAC\x01\x00\x06"
    assert lumamark.PublicKey(data[7:39]).verifies(data[-64:], data[:-64])
    assert data[39:71] == hashlib.sha256(basis).digest()
    _, frames, count = struct.unpack_from("<III", data, 71)
    counts, cells = np.frombuffer(data, "u1", frames, 89), np.frombuffer(data, "u1", count, 89 + frames)

    samples = np.concatenate([block for _, block in mono_blocks(GOLDEN / "babble.flac")])  # at 8 kHz
    taper = np.sin(np.pi * np.arange(1024) / 1024) ** 2
    power = np.abs(np.fft.rfft(np.lib.stride_tricks.sliding_window_view(samples, 1024)[::256] * taper)) ** 2
    edges = 600 * (3700 / 600) ** (np.arange(130) / 129) - 500
    bank = np.array(
        [np.interp(np.arange(513) * 8000 / 1024, edges[b : b + 3], [0, 1, 0]) for b in range(128)]
    )
    w = np.frombuffer(basis, "<f4", offset=5).reshape(65, 128)
    h = p = w @ np.sqrt(bank @ power.T)
    for _ in range(4):
        h = h * p / (w @ w.T @ h + 1e-20)
    t, k = np.repeat(np.arange(frames), counts), cells & 63
    bits = (h[k + 1, t + 2] - h[k + 1, t]) - (h[k, t + 2] - h[k, t]) > 0
    assert np.packbits(bits ^ (cells >> 7)).tobytes() == (b"golden" * count)[: count // 8]


def test_a_certificate_survives_a_file_and_is_not_overwritten(certificate, tmp_path):
    certificate.save(tmp_path / "a")
    loaded = audio.Certificate.load(tmp_path / "a")
    assert (bytes(loaded), loaded.duration_s) == (bytes(certificate), 40)
    assert loaded.basis_sha256 == shipped_basis().sha256
    with pytest.raises(FileError, match="already exists"):
        certificate.save(tmp_path / "a")


def test_any_altered_or_missing_byte_is_refused(certificate):
    data = bytes(certificate)
    for place in [*range(100), *range(100, len(data), 97), len(data) - 1]:
        for bad in (data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :], data[:place]):
            with pytest.raises(audio.CertificateError):
                audio.Certificate(bad)


@pytest.mark.parametrize(("place", "message"), [(4, "version 3"), (5, "malformed"), (100, "malformed")])
def test_signed_nonsense_is_refused(place, message, certificate, signer):
    body = bytearray(bytes(certificate)[:-64])
    body[place] += 2
    with pytest.raises(audio.CertificateError, match=message):
        audio.Certificate(bytes(body) + signer.sign(bytes(body)))


def test_a_folder_gives_its_certificates_whatever_their_names(certificate, tmp_path):
    for name in ("a.lmcert", "deeper/b.cert", ".trash/c.lmcert"):
        certificate.save(tmp_path / name)
    for name in ("notes.txt", "._a.lmcert"):
        (tmp_path / name).write_text("not one")
    assert len(audio.load_certificates(tmp_path)) == 2
    with pytest.raises(FileError, match="cannot list"):
        audio.load_certificates(tmp_path / "missing")


@pytest.mark.parametrize("damage", [lambda data: data[:-1], lambda data: data[:-4] + b"\xff" * 4])
def test_a_damaged_basis_is_refused(damage, tmp_path):
    (tmp_path / "basis").write_bytes(damage(SHIPPED.read_bytes()))
    with pytest.raises(ModelError, match="basis"):
        audio.Basis.load(tmp_path / "basis")


@pytest.mark.parametrize(
    ("attack", "setting"), [(attacks.speed, 1.11), (attacks.tempo, 0.89), (attacks.pitch, -1.8)]
)
def test_a_released_certificate_gains_the_wider_search(attack, setting):
    samples = np.concatenate([block for _, block in mono_blocks(GOLDEN / "babble.flac")])
    certificate = audio.Certificate.load(GOLDEN / "bytes-1.lmcert")
    copy = attack(attacks.Sound(samples, 8000), setting)
    assert audio.verify(*copy, certificate, certificate.signer).mark == b"golden"
