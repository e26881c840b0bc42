"""The format, and that nothing but a true record is believed."""

import base64
import hashlib
import hmac
import io
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from lumamark import Camera, Key, LumamarkError
from lumamark.pixels.luma import Luma
from lumamark.records import Manifest, Record, Registry
from lumamark.records.fields import parse_fields
from lumamark.records.lines import RecordError, parse_line
from lumamark.records.members import PRIVATE
from lumamark.records.thumbnail import Thumbnail
from tests.runtime.files.samples import PAYLOAD, photo
from tests.runtime.records.fleet import (
    FLEET,
    GATE,
    ID,
    READER,
    YARD,
    judge,
    line_of,
    marked,
    record,
    thumbnail,
)

# Of skimage's coffee, with ID, from device 7; and in the snapshot also a late record of device 8, which is revoked.
GOLDEN = Path(__file__).parent / "golden"
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3),
    max_leaves=4,
)


def test_the_golden_record_follows_the_specification(tmp_path):
    """Uses docs/formats/records.md and the fleet's key file alone."""
    FLEET.save(tmp_path / "key")
    carrier, root = (bytes.fromhex(json.loads((tmp_path / "key").read_text())[n]) for n in ("carrier", "tag"))
    line = json.loads((GOLDEN / "manifest-v2.jsonl").read_bytes())

    def derive(secret, label):
        return hmac.digest(secret, b"lumamark/1/" + label, "sha256")

    def digest(value):
        return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).digest()

    def stream(part, size):
        return hashlib.shake_256(
            derive(carrier, f"stream/record/{part}/{ID.hex()}/{tag.hex()}".encode())
        ).digest(size)

    authority = Ed25519PrivateKey.from_private_bytes(derive(root, b"authority")).public_key()
    device = Ed25519PrivateKey.from_private_bytes(derive(root, b"signing/\0\0\0\7")).public_key()
    tag = hmac.digest(derive(root, b"device/\0\0\0\7"), b"\1\x08" + ID, "sha256")[:5]
    certified = b"lumamark/certificate/1\0" + b"\0\0\0\7" + device.public_bytes_raw() + b"North gate"
    authority.verify(bytes.fromhex(line["certificate"].get("signature")), certified)
    private = {name: line.pop(name) for name in ("path", "source", "source_sha256", "private_fields", "salt")}
    assert digest(private).hex() == line["private_sha256"]
    device.verify(bytes.fromhex(line.pop("signature")), b"lumamark/record/2\0" + digest(line))
    assert stream("commitment", 16).hex() == line["commitment"]
    sealed = base64.b64decode(line["thumbnail"]["data"])
    webp = ChaCha20Poly1305(stream("thumbnail", 32)).decrypt(bytes.fromhex(line["nonce"]), sealed, None)
    assert (line["size"], line["thumbnail"]["size"]) == ([600, 400], [204, 136])
    expected = Image.fromarray(photo()).convert("L").resize((204, 136), Image.Resampling.BOX)
    assert np.abs(np.asarray(Image.open(io.BytesIO(webp)).convert("L"), float) - expected).mean() < 4


def test_the_golden_files_give_their_verdicts():
    reader, gate = Key.load(GOLDEN / "reader.key"), Key.load(GOLDEN / "device-7.key")
    assert (gate.certificate, reader.authority) == (GATE.certificate, FLEET.authority)
    assert Record.checked(line_of(record(gate)), reader).signer == "device"
    with Manifest(GOLDEN / "manifest-v2.jsonl") as manifest, Registry(GOLDEN / "snapshot-1.db") as snapshot:
        whole, public = judge(manifest, key=reader), judge(snapshot, key=reader)
        assert judge(snapshot, marked(payload=YARD.prefix + b"late"), reader).status == "revoked"
    assert (whole.status, whole.device, whole.path) == (
        "copy",
        {"number": 7, "name": "North gate"},
        "witness/home.jpg",
    )
    assert whole.fields == {"title": "Tür 北 🚪", "case": "secret-2291"}
    assert replace(public, received=None) == whole.public()
    assert (public.path, public.fields) == (None, {"title": "Tür 北 🚪"})


def test_the_golden_backup_keeps_each_kind_of_signer_and_a_withdrawal(tmp_path):
    with Registry(shutil.copy(GOLDEN / "backup-1.db", tmp_path)) as backup:
        fine, adopted, gone = (
            judge(backup, marked(payload=each)) for each in (b"by fleet", PAYLOAD, GATE.prefix + b"gone")
        )
    assert (fine.status, fine.signer, fine.path, fine.fields) == (
        "copy",
        "fleet",
        "fine.jpg",
        {"case": "secret"},
    )
    assert fine.thumbnail.size == (407, 272)  # of detail 2
    assert (adopted.status, adopted.signer, gone.status) == ("copy", "adopted", "revoked")


def test_the_golden_counter_goes_on(tmp_path, monkeypatch):
    monkeypatch.setattr("time.time", lambda: 0)
    camera = Camera(GATE, tmp_path / "manifest", counter=shutil.copy(GOLDEN / "device-7.counter", tmp_path))
    assert camera.capture(photo()[..., 1].copy()).payload == GATE.prefix + (31850092).to_bytes(4, "big")


def places_in(value, path=()):
    for name, inner in value.items() if isinstance(value, dict) else enumerate(value):
        yield (*path, name)
        if isinstance(inner, dict | list):
            yield from places_in(inner, (*path, name))


def changed(line, place, change):
    line = holder = json.loads(json.dumps(line))
    for name in place[:-1]:
        holder = holder[name]
    if change is None:
        del holder[place[-1]]
    else:
        holder[place[-1]] = change(holder[place[-1]])
    return line


def nudged(value):
    if isinstance(value, str):
        return ("1" if value[0] == "0" else "0") + value[1:]
    return value + 1 if isinstance(value, int) else {}


def believed(line):
    return Record.checked(parse_line(json.dumps(line).encode()), READER)


@pytest.mark.parametrize("key", [GATE, FLEET], ids=["device", "fleet"])
def test_no_member_can_be_changed_removed_or_added(key):
    line = line_of(record(key, sha256="a" * 64, source="in.jpg", source_sha256="b" * 64))
    assert believed(line).digest == believed({n: v for n, v in line.items() if n not in PRIVATE}).digest
    forgeries = [changed(line, place, change) for place in places_in(line) for change in (nudged, None)]
    forgeries += [
        line | {"adopted": True},
        line | {"note": "x"},
        line | {"certificate": YARD.certificate.to_json()},
    ]
    assert len(forgeries) > 50
    for forgery in forgeries:
        with pytest.raises(RecordError):
            believed(forgery)


def signed_anew(line, key):
    return Record({**line})._signed_by(key).line


def test_a_device_signs_only_its_own_ids_and_name():
    line = line_of(record())
    stranger = Key.generate().for_device(7, "North gate")
    own_certificate = replace(GATE.certificate, public_key=YARD.certificate.public_key)
    for forgery, cause in [
        (signed_anew(line | {"certificate": YARD.certificate.to_json()}, YARD), "does not own its ID"),
        (signed_anew(line, YARD), "does not match its signature"),
        (signed_anew(line | {"certificate": own_certificate.to_json()}, YARD), "did not issue"),
        (signed_anew(changed(line, ("certificate", "name"), nudged), GATE), "did not issue"),
        (signed_anew(changed(line, ("certificate",), None), GATE), "does not match its signature"),
        (signed_anew(line | {"certificate": stranger.certificate.to_json()}, stranger), "did not issue"),
        (signed_anew(line | {"size": [1, 1]}, GATE), "damaged"),  # which any picture would match
        (signed_anew(line | {"size": [128, 8192]}, GATE), "damaged"),
        (line_of(record(stranger)), "is of fleet"),
        (signed_anew(line | {"fields": {"case": "made public"}}, GATE), "damaged"),
    ]:
        with pytest.raises(RecordError, match=cause):
            believed(forgery)


@given(st.sampled_from(list(places_in(line_of(record())))), JSON)
def test_whatever_a_stolen_device_signs_is_refused_or_usable(place, value):
    line = changed(line_of(record()), place, lambda _: value)
    try:
        accepted = believed(
            line if "NaN" in json.dumps(value) or "Infinity" in json.dumps(value) else signed_anew(line, GATE)
        )
    except RecordError:
        return
    assert all(
        isinstance(each, str) for each in (accepted.time, *accepted.fields.values(), accepted.path or "")
    )
    assert accepted.certificate == GATE.certificate


def test_the_thumbnail_opens_only_with_the_tag():
    signed = record()
    assert signed.thumbnail(FLEET) == signed.thumbnail(GATE) == thumbnail()
    assert b"WEBP" not in base64.b64decode(signed.line["thumbnail"]["data"])
    for key, tag in [(READER, None), (YARD, None), (READER, bytes(5))]:
        with pytest.raises(LumamarkError, match="thumbnail"):
            signed.thumbnail(key, tag)


@pytest.mark.parametrize("name", ["coffee", "astronaut", "grass", "gravel"])
def test_a_record_is_about_6_kb_at_most(name):
    assert len(record(name=name).to_bytes()) < 6300


def test_a_finer_thumbnail_fits_and_a_small_picture_is_not_enlarged():
    fine = Thumbnail.of(Luma.of_image(photo()), 4 * 192 * 144)
    assert believed(line_of(Record.sign(GATE, ID, fine))).thumbnail(GATE).luma().shape == (272, 407)
    assert Thumbnail.of(Luma.of_image(photo()[:128, :130])).size == (130, 128)


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        (["title"], "NAME=VALUE"),
        (["a=1", "a=2"], "twice"),
        (["a b=1"], "field's name"),
        (["=1"], "field's name"),
        (["a=\udcff"], "Unicode"),
        (["a=" + "x" * 1001], "limit"),
        ([f"f{n}=" for n in range(65)], "at most 64"),
    ],
)
def test_bad_fields(typed, cause):
    with pytest.raises(LumamarkError, match=cause):
        parse_fields(typed)


def test_the_largest_fields_fit_in_a_line():
    fields = parse_fields(f"{'名' * 60}{n}={'🚪' * 1000}" for n in range(64))
    assert believed(line_of(record(fields=fields))).fields == fields
