"""What a signed manifest says, as C2PA 2.4 wants it, and what signing leaves whole."""

import io
import json
from datetime import datetime, timedelta, timezone
from pathlib import Path

import c2pa
import cbor2
import pytest
from PIL import Image

from lumamark import Key, Marker
from lumamark.errors import InputError, KeyFileError
from lumamark.files import decode_image, embed_file, encode_image, verify_bytes
from lumamark.media.images import embedded, formats, jpeg_trailer
from lumamark.provenance import Credentials, Origin, stores
from lumamark.provenance.binding import offline_context, read_binding
from tests.runtime.files import kinds
from tests.runtime.files.samples import PAYLOAD, XMP, marker, saved, small
from tests.runtime.provenance.certificates import write_credentials

GOLDEN = Path(__file__).parent / "golden"
JPEG = saved(small(), "JPEG")
CAMERA = Origin("digitalCapture", "Acme", "Gatecam", "2.1")


@pytest.fixture
def pems(tmp_path):
    return write_credentials(tmp_path / "pems")


def active_manifest(data):
    with c2pa.Reader("image/jpeg", io.BytesIO(data), context=offline_context()) as reader:
        store = json.loads(reader.json())
    return store["manifests"][store["active_manifest"]]


def content(box):
    return cbor2.loads(stores.last_child(box)[stores.HEADER_BYTES :])


@pytest.mark.parametrize("origin", [None, CAMERA])
def test_every_assertion_is_created_and_the_binding_has_its_pad(pems, origin):
    _, kept = Credentials(*pems[:2], origin=origin).sign_and_keep(JPEG, "jpeg", PAYLOAD, JPEG, "jpeg")
    manifest = stores.last_child(kept.alone)
    claim = content(stores.child(manifest, "c2pa.claim.v2"))
    assert any(each["url"].endswith("c2pa.actions.v2") for each in claim["created_assertions"])
    assert not claim.get("gathered_assertions")
    binding = content(stores.child(stores.child(manifest, "c2pa.assertions"), "c2pa.soft-binding"))
    assert binding == {"alg": "org.lumamark.1", "blocks": [{"scope": {}, "value": PAYLOAD}], "pad": b""}


def test_a_capture_names_its_camera_and_its_time(pems):
    signed = Credentials(*pems[:2], origin=CAMERA).sign(JPEG, "jpeg", PAYLOAD)
    manifest = active_manifest(signed)
    said = {each["label"]: each["data"] for each in manifest["assertions"]}
    created, marked = said["c2pa.actions.v2"]["actions"]
    assert (created["action"], marked["action"]) == ("c2pa.created", "c2pa.watermarked.bound")
    assert created["digitalSourceType"] == "http://cv.iptc.org/newscodes/digitalsourcetype/digitalCapture"
    when = datetime.fromisoformat(created["when"].replace("Z", "+00:00"))
    assert timedelta(0) <= datetime.now(timezone.utc) - when < timedelta(minutes=10)
    camera = [said["c2pa.metadata"][f"tiff:{name}"] for name in ("Make", "Model", "Software")]
    assert camera == ["Acme", "Gatecam", "2.1"]
    assert not manifest.get("ingredients")
    binding = read_binding(signed, "jpeg", [PAYLOAD])
    assert (binding.source_type, binding.made_by) == ("digitalCapture", "Acme Gatecam 2.1")
    assert binding.made_at == created["when"]


def test_every_source_type_signs(pems):
    from lumamark.provenance.origin import SOURCE_TYPES

    credentials = Credentials(*pems[:2])
    for name in SOURCE_TYPES:
        signed = credentials.with_origin(Origin(name, "A", "B", "1")).sign(JPEG, "jpeg", PAYLOAD)
        assert read_binding(signed, "jpeg", [PAYLOAD]).source_type == name


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (["capture"], "a source type is one of digitalCapture"),
        (["digitalCapture", "Acme", "Gatecam"], "its maker, its model and its version"),
        (["algorithmicMedia", "two\nlines"], "printable"),
        (["algorithmicMedia", None, None, "2"], "a version needs"),
    ],
)
def test_an_unusable_origin_is_named(given, cause):
    with pytest.raises(InputError, match=cause):
        Origin(*given)


def test_a_file_with_a_history_is_not_called_a_capture(pems):
    generated = Credentials(*pems[:2], origin=Origin("trainedAlgorithmicMedia")).sign(JPEG, "jpeg", b"old")
    with pytest.raises(InputError, match="not created here"):
        Credentials(*pems[:2], origin=CAMERA).sign(JPEG, "jpeg", PAYLOAD, generated, "jpeg")


def test_an_expired_certificate_is_refused_before_any_work(tmp_path):
    with pytest.raises(KeyFileError, match="valid only from"):
        Credentials(*write_credentials(tmp_path, life=timedelta(days=-1))[:2])


@pytest.mark.parametrize("format", ["BMP", "GIF"])
def test_a_source_that_is_never_written_can_be_a_parent(tmp_path, pems, format):
    (tmp_path / "in").write_bytes(saved(small(), format))
    stamped = embed_file(marker(), tmp_path / "in", tmp_path / "out.png", credentials=Credentials(*pems[:2]))
    assert read_binding(stamped.data, "png", [stamped.payload]).state == "valid"


@pytest.mark.parametrize("format", formats.FORMATS)
@pytest.mark.parametrize(
    "link",
    [' dcterms:provenance="self#jumbf=old">', "><dcterms:provenance>self#jumbf=old</dcterms:provenance>"],
)
def test_the_link_to_a_sources_manifest_goes_with_that_manifest(format, link):
    xmp = XMP.replace(b"<title>", f"<rdf:Description{link}</rdf:Description><title>".encode())
    picture = formats.converted(decode_image(saved(small()[:64, :64], "JPEG", xmp=xmp)), format)
    kept = decode_image(encode_image(picture, format)).xmp
    assert b"<title>" in kept
    assert b"provenance" not in kept
    assert "left out its C2PA manifest" in formats.notes_for(picture, format)


@pytest.mark.parametrize("place", [0, 1, 2])
def test_a_gain_map_is_still_found_wherever_its_index_lies(pems, place):
    data = kinds.with_further(comment=b"hdr-gain-map")
    spans = [(start, end) for _, start, end in embedded.jpeg_markers(data)]
    start, end = next(span for span in spans if jpeg_trailer.is_index(data[span[0] : span[1]]))
    head = [data[a:b] for a, b in spans if b <= start]
    first_end = spans[-1][1]
    parts = [b"\xff\xd8", *head[:place], data[start:end], *head[place:], data[end:first_end]]
    kind, size, _, rest = jpeg_trailer._entries(data[start:end])[1]
    data = b"".join(jpeg_trailer.Trailer(data[first_end:], ((kind, size, 0, rest),)).after(parts))

    signed = Credentials(*pems[:2], origin=CAMERA).sign(data, "jpeg", PAYLOAD)
    with Image.open(io.BytesIO(data)) as before, Image.open(io.BytesIO(signed)) as after:
        assert after.mpinfo[0xB002][0]["Size"] == len(signed) - size
        before.seek(1)
        after.seek(1)
        assert after.tobytes() == before.tobytes()


def test_a_file_that_the_first_release_signed_still_verifies():
    key = Key.load(Path(__file__).parents[1] / "marking/golden/fleet.key")
    roots = (GOLDEN / "signed-1-authority.pem").read_text()
    report = verify_bytes(
        Marker(key), (GOLDEN / "signed-1.jpg").read_bytes(), search="none", trust_anchors=roots
    )
    assert report
    assert (report.c2pa.binding, report.c2pa.state, report.c2pa.payload) == ("matches", "trusted", "c2ba0001")
