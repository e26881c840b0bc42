import json
import socket
import subprocess
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest
from click.testing import CliRunner
from cryptography.hazmat.primitives.asymmetric import rsa

from lumamark import PublicKey, SigningKey, audio
from lumamark.cli.main import main
from lumamark.errors import InputError
from lumamark.provenance import Credentials, Origin, Trust
from lumamark.provenance.binding import read_binding
from lumamark.timestamps import TimestampAuthority, TimestampError, existed_by
from tests.runtime.files.samples import KEY, PAYLOAD, saved, small
from tests.runtime.provenance.authority import running_authority
from tests.runtime.provenance.certificates import write_credentials

GOLDEN = Path(__file__).parent / "golden"
SOUNDS = Path(__file__).parents[1] / "audio/golden"
JPEG = saved(small(), "JPEG")
SIGNING = ("--key", "key", "--c2pa", "--c2pa-cert", "chain.pem", "--c2pa-key", "private.pem")
REGISTER = ("audio", "register", SOUNDS / "babble.flac", "-o", "a.lmcert", "--key", "signer", "--text", "a")


@pytest.fixture
def authority(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    KEY.save("key")
    (signer := SigningKey.generate()).save("signer")
    signer.public_key.save("signer.pub")
    write_credentials(tmp_path)
    Path("in.jpg").write_bytes(JPEG)
    with running_authority(tmp_path / "tsa") as server:
        server.options = ("--timestamp-url", server.url, "--timestamp-trust", server.roots)
        yield server


def run(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def client(server, **options):
    return TimestampAuthority(server.url, server.roots.read_text(), **options)


def is_now(time):
    age = datetime.now(timezone.utc) - datetime.fromisoformat(time.replace("Z", "+00:00"))
    return timedelta(0) <= age < timedelta(minutes=10)


def test_a_timestamp_holds_for_its_message_and_its_roots_alone(authority):
    response, roots = client(authority).stamp(b"message"), authority.roots.read_text()
    assert is_now(existed_by(response, b"message", roots))
    with pytest.raises(TimestampError, match="another request"):
        existed_by(response, b"other", roots)
    with pytest.raises(TimestampError, match="not under the trusted roots"):
        existed_by(response, b"message", Path("authority.pem").read_text())


def misbehave(server, how):
    replayed = client(server).stamp(b"message")
    server.headers = {"Location": f"{server.url}/elsewhere"}
    server.requests.clear()
    server.answer = {
        "HTTP status 503": lambda query: (503, b""),
        "HTTP status 307": lambda query: (307, b""),
        "not an RFC 3161": lambda query: (200, b"<html>Welcome</html>"),
        "refused": lambda query: (200, bytes.fromhex("30053003020102")),
        "another request": lambda query: (200, replayed),
        "signature is wrong": lambda query: (200, (good := server.reply(query))[:-1] + bytes([good[-1] ^ 1])),
        "longer than": lambda query: (200, bytes(70_000)),
    }[how]


@pytest.mark.parametrize(
    "cause",
    [
        *("HTTP status 503", "HTTP status 307", "not an RFC 3161", "refused"),
        *("another request", "signature is wrong", "longer than"),
    ],
)
def test_a_wrong_answer_is_named(authority, cause):
    misbehave(authority, cause)
    with pytest.raises(TimestampError, match=cause):
        client(authority).stamp(b"message")
    assert len(authority.requests) == 1


@pytest.mark.parametrize(("listens", "cause"), [(False, "refused"), (True, "Timeout")])
def test_an_authority_that_is_down_or_silent_is_named_without_its_password(authority, listens, cause):
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if listens:
            port.listen()
        url = f"http://me:secret@127.0.0.1:{port.getsockname()[1]}/?key=secret"
        with pytest.raises(TimestampError, match=cause) as caught:
            TimestampAuthority(url, authority.roots.read_text(), timeout_s=0.2).stamp(b"message")
    assert "secret" not in str(caught.value)


def test_a_login_in_the_address_is_sent(authority):
    TimestampAuthority(authority.url.replace("//", "//me:p%40ss@"), authority.roots.read_text()).stamp(b"a")
    assert authority.requests[0]["Authorization"] == "Basic bWU6cEBzcw=="


@pytest.mark.parametrize("url", ["", "127.0.0.1", "file:///tsa", "http://", "http://127.0.0.1:port/"])
def test_an_unusable_address_is_refused(url):
    with pytest.raises(InputError, match="http://HOST"):
        TimestampAuthority(url, "")


def test_a_failed_timestamp_leaves_no_output_and_no_record(authority):
    misbehave(authority, "another request")
    Path("photos").mkdir()
    for name in "ab":
        Path(f"photos/{name}.jpg").write_bytes(JPEG)
    for command in (
        ("embed", "in.jpg", "-o", "out.jpg", "--manifest", "m.jsonl", *SIGNING),
        ("embed", "photos", "-o", "out", "-j1", "--manifest", "m.jsonl", *SIGNING),
        REGISTER,
    ):
        assert "no timestamp" in run(*command, *authority.options, status=2).stderr
    assert len(authority.requests) == 3  # the folder run stops at the first
    assert not [*Path().glob("out.jpg"), *Path().glob("out/*"), *Path().glob("*.lmcert")]
    assert not Path("m.jsonl").read_bytes()


def test_an_authority_needs_its_roots_and_something_to_sign(authority):
    embed = ("embed", "in.jpg", "-o", "out.jpg")
    assert "needs --timestamp-trust" in run(*embed, *SIGNING, *authority.options[:2], status=2).stderr
    assert "need --c2pa" in run(*embed, "--key", "key", *authority.options, status=2).stderr
    assert not authority.requests


def test_a_manifest_existed_by_its_timestamp_if_the_authority_is_trusted(authority):
    run("embed", "in.jpg", "-o", "out.jpg", *SIGNING, *authority.options)
    verify = ("verify", "out.jpg", "--key", "key", "--c2pa-trust", "authority.pem")
    said = json.loads(run(*verify, *authority.options[2:], "--json").stdout)["c2pa"]
    assert said["state"] == "trusted"
    assert is_now(said["existed_by"])
    assert f"existed by {said['existed_by']}" in run(*verify, *authority.options[2:]).stdout
    assert "existed by" not in run(*verify).stdout
    assert len(authority.requests) == 1


def test_a_timestamp_root_vouches_for_no_signer(tmp_path):
    chain, private, signers = write_credentials(tmp_path)
    with running_authority(tmp_path / "tsa", rsa.generate_private_key(65537, 2048)) as server:
        origin, clocks = Origin("digitalCreation"), server.roots.read_text() + signers.read_text()
        signed = Credentials(chain, private, origin=origin, timestamp_authority=client(server)).sign(
            JPEG, "jpeg", PAYLOAD
        )
    assert read_binding(signed, "jpeg", [PAYLOAD], Trust(None, clocks)).state == "valid"
    assert read_binding(signed, "jpeg", [PAYLOAD], Trust(signers.read_text(), clocks)).state == "trusted"


def test_a_timestamped_manifest_outlives_its_certificate():
    """This one's certificate expired a few seconds after it signed."""
    signers, clocks = ((GOLDEN / f"timestamped-{name}.pem").read_text() for name in ("authority", "clock"))
    data, payloads = (GOLDEN / "timestamped.jpg").read_bytes(), [bytes.fromhex("c2ba0002")]
    binding = read_binding(data, "jpeg", payloads, Trust(signers, clocks))
    assert (binding.binding, binding.state, binding.existed_by[:10]) == ("matches", "trusted", "2027-01-02")
    assert read_binding(data, "jpeg", payloads, Trust(None, clocks)).state == "valid"
    unvouched = read_binding(data, "jpeg", payloads, signers)
    assert (unvouched.state, unvouched.existed_by) == ("invalid", None)
    assert "expired; it has a timestamp" in unvouched.problem


def test_an_audio_certificate_existed_by_its_timestamp(authority):
    time = run(*REGISTER, *authority.options).stdout.split()[-1]
    verify = ("audio", "verify", SOUNDS / "babble.flac", "a.lmcert", "--key", "signer.pub")
    assert is_now(time)
    assert f"existed by {time}" in run(*verify, *authority.options[2:]).stdout
    for options, cause in [
        ((), "--timestamp-trust checks"),
        (("--timestamp-trust", "authority.pem"), "roots"),
    ]:
        done = run(*verify, *options, "--json")
        assert json.loads(done.stdout)["existed_by"] is None
        assert cause in done.stderr


def test_a_version_2_certificate_is_as_its_page_says(authority):
    """It is the released certificate, timestamped later."""
    data, inner = (SOUNDS / "bytes-2.lmcert").read_bytes(), (SOUNDS / "bytes-1.lmcert").read_bytes()
    assert data.startswith(b"LMAC\x02" + len(inner).to_bytes(4, "little") + inner)
    Path("reply").write_bytes(data[9 + len(inner) :])
    roots = GOLDEN / "timestamped-clock.pem"
    command = [
        "openssl",
        "ts",
        "-verify",
        "-in",
        "reply",
        "-data",
        SOUNDS / "bytes-1.lmcert",
        "-CAfile",
        roots,
    ]
    subprocess.run(command, check=True, capture_output=True)

    certificate = audio.Certificate(data)
    assert audio.verify_file(SOUNDS / "babble.flac", certificate, PublicKey.load(SOUNDS / "signer.pub"))
    assert certificate.existed_by(roots.read_text()).startswith("2027-01-02")
    other = (SOUNDS / "logo-1.lmcert").read_bytes()
    borrowed = audio.Certificate(
        b"LMAC\x02" + len(other).to_bytes(4, "little") + other + certificate.timestamp
    )
    with pytest.raises(TimestampError, match="another request"):
        borrowed.existed_by(roots.read_text())
    for length in (7, 200, 9 + len(inner)):
        with pytest.raises(audio.CertificateError, match="cut short"):
            audio.Certificate(data[:length])
