import io
import json
import shutil
import subprocess
import sys

import c2pa
import pytest
from click.testing import CliRunner
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from lumamark import Key, Marker
from lumamark.cli.main import main
from lumamark.errors import KeyFileError
from lumamark.files import Picture, embed_file, encode_image, verify_bytes
from lumamark.media.images.formats import FORMATS
from lumamark.provenance import Credentials
from lumamark.provenance.binding import read_binding, read_trust_anchors
from tests.runtime.files.samples import KEY, PAYLOAD, marker, saved, small
from tests.runtime.provenance.certificates import PURPOSES, write_credentials

JPEG = saved(small(), "JPEG")


@pytest.fixture
def pems(tmp_path):
    return write_credentials(tmp_path / "pems")


@pytest.mark.parametrize("format", FORMATS)
def test_a_signed_file_binds_its_id_as_a_cbor_byte_string(tmp_path, pems, format):
    (tmp_path / "in.jpg").write_bytes(JPEG)
    target = tmp_path / f"out.{format}"
    embed_file(marker(), tmp_path / "in.jpg", target, PAYLOAD, credentials=Credentials(*pems[:2]))
    data = target.read_bytes()
    assert b"evalue\x48" + PAYLOAD in data
    assert b"c2pa.watermarked.bound" in data
    report = verify_bytes(marker(), data)
    assert report
    assert (report.c2pa.binding, report.c2pa.state, report.c2pa.signer) == ("matches", "valid", "Test camera")
    assert verify_bytes(marker(), data, trust_anchors=pems[2].read_text()).c2pa.state == "trusted"


@pytest.mark.parametrize(
    "make_key",
    [
        lambda: ec.generate_private_key(ec.SECP384R1()),
        lambda: ec.generate_private_key(ec.SECP521R1()),
        ed25519.Ed25519PrivateKey.generate,
        lambda: rsa.generate_private_key(65537, 2048),
    ],
)
@pytest.mark.parametrize("payload", [b"\xff", bytes(range(32))])
def test_every_kind_of_key_signs(tmp_path, make_key, payload):
    credentials = Credentials(*write_credentials(tmp_path, make_key())[:2])
    binding = read_binding(credentials.sign(JPEG, "jpeg", payload, JPEG, "jpeg"), "jpeg", [payload])
    assert (binding.binding, binding.state, binding.payload) == ("matches", "valid", payload.hex())


def test_a_binding_to_another_id_fails_the_verdict(pems):
    marked = encode_image(Picture(marker().embed(small(), PAYLOAD)), "png")
    report = verify_bytes(marker(), Credentials(*pems[:2]).sign(marked, "png", b"other ID", JPEG, "jpeg"))
    assert report.result.payload == PAYLOAD
    assert report.c2pa.binding == "differs"
    assert not report


def test_a_binding_of_a_later_version_is_not_taken_for_none(pems, monkeypatch):
    monkeypatch.setattr("lumamark.provenance.credentials.ALGORITHM", "org.lumamark.2")
    monkeypatch.setattr(Credentials, "_check", lambda *_: None)
    binding = read_binding(
        Credentials(*pems[:2]).sign(JPEG, "jpeg", PAYLOAD, JPEG, "jpeg"), "jpeg", [PAYLOAD]
    )
    assert binding.binding == "unread"
    assert "a later lumamark" in binding.problem


@pytest.mark.parametrize("purpose", PURPOSES)
def test_every_kind_of_certificate_signs_and_is_trusted(tmp_path, purpose):
    chain, private, authority = write_credentials(tmp_path, purpose=PURPOSES[purpose])
    signed = Credentials(chain, private).sign(JPEG, "jpeg", PAYLOAD, JPEG, "jpeg")
    assert read_binding(signed, "jpeg", [PAYLOAD]).state == "valid"
    assert read_binding(signed, "jpeg", [PAYLOAD], authority.read_text()).state == "trusted"


@pytest.mark.parametrize("change", ["date", "claim"])
def test_a_file_with_an_invalid_manifest_is_not_ok(tmp_path, pems, change):
    (tmp_path / "in.jpg").write_bytes(JPEG)
    KEY.save(tmp_path / "key")
    signed = tmp_path / "out.jpg"
    embed_file(marker(), tmp_path / "in.jpg", signed, credentials=Credentials(*pems[:2]))
    page = str(tmp_path / "page.html")
    if change == "date":
        exiftool = shutil.which("exiftool") or pytest.skip("needs exiftool")
        subprocess.run([exiftool, "-q", "-DateTimeOriginal=2001:01:01 00:00:00", signed], check=True)
    else:  # so that it cannot even be parsed
        signed.write_bytes(signed.read_bytes().replace(b"created_assertions", b"\xff" * 18))
    done = CliRunner().invoke(
        main, ["verify", str(signed), "--key", str(tmp_path / "key"), "--json", "--report", page]
    )
    said = json.loads(done.stdout)
    assert (done.exit_code, said["found"], said["ok"], said["c2pa"]["state"]) == (1, True, False, "invalid")
    assert "Content Credentials are not valid" in (tmp_path / "page.html").read_text()


def test_a_changed_byte_makes_the_manifest_invalid(pems):
    signed = bytearray(Credentials(*pems[:2]).sign(JPEG, "jpeg", PAYLOAD, JPEG, "jpeg"))
    signed[-50] ^= 1
    binding = read_binding(bytes(signed), "jpeg", [PAYLOAD])
    assert binding.state == "invalid"
    assert "dataHash" in binding.problem


@pytest.mark.parametrize("format", FORMATS)
def test_a_sources_manifest_becomes_the_parent_or_is_left_out(tmp_path, pems, format):
    credentials, source = Credentials(*pems[:2]), tmp_path / f"in.{format}"
    source.write_bytes(credentials.sign(encode_image(Picture(small()), format), format, b"old", JPEG, "jpeg"))
    plain = embed_file(marker(), source, tmp_path / f"plain.{format}")
    assert verify_bytes(marker(), plain.data).c2pa is None
    assert "left out its C2PA manifest" in plain.notes
    chained = embed_file(marker(), source, tmp_path / f"chained.{format}", credentials=credentials)
    assert verify_bytes(marker(), chained.data).c2pa.binding == "matches"
    with c2pa.Reader(f"image/{format}", io.BytesIO(chained.data)) as reader:
        assert len(json.loads(reader.json())["manifests"]) == 2


def test_a_store_that_spans_several_jpeg_segments_is_signed(pems):
    signer = c2pa.Signer.from_callback(
        Credentials(*pems[:2])._signature, c2pa.C2paSigningAlg.ES256, pems[0].read_text()
    )
    builder = c2pa.Builder({"assertions": [{"label": "org.example.notes", "data": {"text": "x" * 150_000}}]})
    builder.set_intent(c2pa.C2paBuilderIntent.CREATE, c2pa.C2paDigitalSourceType.DIGITAL_CAPTURE)
    parent = io.BytesIO()
    builder.sign(signer, "image/jpeg", io.BytesIO(JPEG), parent)
    signed = Credentials(*pems[:2]).sign(JPEG, "jpeg", PAYLOAD, parent.getvalue(), "jpeg")
    assert len(signed) > 150_000
    assert read_binding(signed, "jpeg", [PAYLOAD]).state == "valid"


def test_without_the_extra_the_manifest_is_reported_unread(pems, monkeypatch):
    signed = Credentials(*pems[:2]).sign(JPEG, "jpeg", PAYLOAD, JPEG, "jpeg")
    monkeypatch.setitem(sys.modules, "c2pa", None)
    report = verify_bytes(Marker(Key.generate()), signed, search="none")
    assert report.c2pa.binding == "unread"
    assert "'c2pa' extra" in report.c2pa.problem


def test_roots_are_read_as_editors_save_them_and_bad_ones_are_not_blamed_on_the_file(pems):
    signed, root = Credentials(*pems[:2]).sign(JPEG, "jpeg", PAYLOAD, JPEG, "jpeg"), pems[2].read_text()
    for text in (f"\ufeff{root}", f"# Ours, from Zo\xeb\n{root}".replace("\n", "\r\n"), root.rstrip()):
        pems[2].write_bytes(text.encode())
        assert read_binding(signed, "jpeg", [PAYLOAD], read_trust_anchors(pems[2])).state == "trusted"
    pems[2].write_text(damaged := root.replace("MII", "M!I"))
    with pytest.raises(KeyFileError, match="damaged"):
        read_trust_anchors(pems[2])
    with pytest.raises(KeyFileError, match="the roots to trust"):
        read_binding(signed, "jpeg", [PAYLOAD], damaged)


def test_unusable_credentials_are_named(tmp_path, pems):
    chain, private, authority = pems
    for pair, cause in [
        ((private, private), "not a PEM certificate"),
        ((chain, chain), "not a PEM private key"),
        ((authority, private), "not the key of the first certificate"),
    ]:
        with pytest.raises(KeyFileError, match=cause):
            Credentials(*pair)
