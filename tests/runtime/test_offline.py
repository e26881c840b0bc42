"""No command connects to a host that its input names. Every request would reach this test's own listener."""

import io
import json
import socketserver
import subprocess
import sys
import threading
from pathlib import Path

import c2pa
import pytest
from click.testing import CliRunner

from lumamark import SigningKey
from lumamark.cli.main import main
from lumamark.provenance import Credentials
from lumamark.provenance.binding import offline_context
from lumamark_calibration.bench.server.launching import serving
from tests.runtime.files.samples import KEY, XMP, saved, small
from tests.runtime.provenance.authority import running_authority
from tests.runtime.provenance.certificates import write_credentials
from tests.runtime.server.support import BEARER, TOKEN, post


@pytest.fixture
def listener(monkeypatch):
    """A port on loopback that notes each connection in `callers`, and hangs up. It is also the proxy."""
    with socketserver.TCPServer(
        ("127.0.0.1", 0), lambda _, peer, server: server.callers.append(peer)
    ) as server:
        server.callers, server.port = [], server.server_address[1]
        for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
            for spelling in (name, name.upper()):
                monkeypatch.setenv(spelling, "" if name == "no_proxy" else f"http://127.0.0.1:{server.port}")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    KEY.save("key")
    write_credentials(tmp_path)


def run(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def with_remote_manifest(port):
    pointer = (
        '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"><rdf:Description rdf:about="" '
        f'xmlns:dcterms="http://purl.org/dc/terms/" dcterms:provenance="http://127.0.0.1:{port}/m"/></rdf:RDF>'
    )
    xmp = XMP.replace(b"<title>", pointer.encode() + b"<title>")
    return saved(small(), "JPEG", xmp=xmp, comment=b"jumdc2pa")


def with_identity(port):
    """Return a JPEG whose manifest has a CAWG identity, from an issuer whose key must be fetched."""
    payload = {"referenced_assertions": [], "sig_type": "cawg.identity_claims_aggregation"}
    provider = {"id": f"https://127.0.0.1:{port}", "name": "A provider"}
    identity = {"type": "cawg.social_media", "verifiedAt": "2024-01-01T00:00:00Z", "provider": provider}
    credential = {
        "@context": ["https://www.w3.org/ns/credentials/v2", "https://cawg.io/identity/1.1/ica/context/"],
        "type": ["VerifiableCredential", "IdentityClaimsAggregationCredential"],
        "issuer": "did:web:issuer.invalid",  # reserved, and only ever asked of the proxy
        "validFrom": "2024-01-01T00:00:00Z",
        "credentialSubject": {"verifiedIdentities": [identity], "c2paAsset": payload},
    }
    header, body = b"\xa2\x01\x27\x03\x6eapplication/vc", json.dumps(credential).encode()
    cose_sign1 = b"\xd2\x84%c%b\xa0\x59%b%b\x58\x40%b" % (
        *(0x40 + len(header), header),
        *(len(body).to_bytes(2, "big"), body),
        bytes(64),
    )
    assertion = {"signer_payload": payload, "signature": list(cose_sign1), "pad1": []}
    sign, chain = Credentials("chain.pem", "private.pem")._signature, Path("chain.pem").read_text()
    output = io.BytesIO()
    with offline_context() as context:
        builder = c2pa.Builder(
            {"assertions": [{"label": "cawg.identity", "data": assertion}]}, context=context
        )
        builder.set_intent(c2pa.C2paBuilderIntent.CREATE, c2pa.C2paDigitalSourceType.DIGITAL_CAPTURE)
        signer = c2pa.Signer.from_callback(sign, c2pa.C2paSigningAlg.ES256, chain)
        builder.sign(signer, "image/jpeg", io.BytesIO(saved(small(), "JPEG")), output)
    return output.getvalue()


def python(*arguments):
    """The C2PA library looks up its proxy once, so each use needs a process of its own."""
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True).stdout


@pytest.mark.parametrize("make", [with_remote_manifest, with_identity])
def test_a_host_that_a_picture_names_is_not_called(listener, make):
    Path("in.jpg").write_bytes(make(listener.port))
    signing = ("--c2pa", "--c2pa-cert", "chain.pem", "--c2pa-key", "private.pem")
    python("-m", "lumamark", "embed", "in.jpg", "-o", "out.jpg", "--key", "key", *signing)
    said = python("-m", "lumamark", "verify", "in.jpg", "out.jpg", "--key", "key", "--search", "none", "-j1")
    assert "in.jpg: C2PA manifest" in said
    assert "binding matches" in said
    assert not listener.callers
    python("-c", "import c2pa; c2pa.Reader('in.jpg').json()")
    assert listener.callers  # as the library does when left to itself


def test_only_the_timestamp_authority_that_was_named_is_called(listener, tmp_path):
    Path("in.jpg").write_bytes(with_remote_manifest(listener.port))
    signing = ("--key", "key", "--c2pa", "--c2pa-cert", "chain.pem", "--c2pa-key", "private.pem")
    with running_authority(tmp_path / "tsa") as authority:
        naming = ("--timestamp-url", authority.url, "--timestamp-trust", str(authority.roots))
        python("-m", "lumamark", "embed", "in.jpg", "-o", "out.jpg", *signing, *naming)
        assert "existed by" in python("-m", "lumamark", "verify", "out.jpg", "--key", "key", *naming[2:])
        assert len(authority.requests) == 1
        authority.answer = lambda query: (307, b"")
        authority.headers = {"Location": f"http://127.0.0.1:{listener.port}/"}
        assert run("embed", "in.jpg", "-o", "other.jpg", *signing, *naming).exit_code == 2
        assert len(authority.requests) == 2
    assert not listener.callers


def test_the_server_calls_no_host_that_an_upload_names(listener):
    with serving(["--key", "key", "--workers", 1], {"LUMAMARK_TOKEN": TOKEN}) as server:
        for data in (with_remote_manifest(listener.port), with_identity(listener.port)):
            assert json.loads(post(server, "/v1/verify?search=none", data).body)["c2pa"]
            assert post(server, "/v1/embed", data, BEARER).status == 200
    assert not listener.callers


@pytest.mark.parametrize(
    "text",
    [
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nhttp://127.0.0.1:{port}/a.ts\n#EXT-X-ENDLIST\n",
        "ffconcat version 1.0\nfile http://127.0.0.1:{port}/a.ts\n",
        '<MPD profiles="urn:mpeg:dash:profile:isoff-on-demand:2011"><BaseURL>http://127.0.0.1:{port}/</BaseURL>'
        '<Period><AdaptationSet mimeType="video/mp4"><Representation id="1"><BaseURL>a.mp4</BaseURL>'
        "</Representation></AdaptationSet></Period></MPD>",
    ],
    ids=["hls", "concat", "dash"],
)
def test_playlists_and_addresses_are_not_followed(listener, text):
    Path("list.mp4").write_text(text.format(port=listener.port))
    SigningKey.generate().save("signing.key")
    for name in (
        "list.mp4",
        f"http://127.0.0.1:{listener.port}/a.mp4",
        f"tcp://127.0.0.1:{listener.port}/a.mp4",
    ):
        assert run("verify", name, "--key", "key").exit_code == 2
        assert run("embed", name, "-o", "out.mp4", "--key", "key").exit_code == 2
        assert run("audio", "register", name, "--key", "signing.key", "--text", "a").exit_code == 2
    assert not listener.callers
