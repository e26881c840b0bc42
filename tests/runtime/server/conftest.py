import pytest

from lumamark import SigningKey, files
from lumamark.provenance import Manifest
from lumamark.records import Registry
from lumamark_calibration.bench.server.launching import serving
from tests.runtime.server.support import KEY, PAYLOAD, TOKEN, marker, plain


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    """A folder with a key, two signers, and a manifest that lists one picture."""
    folder = tmp_path_factory.mktemp("server")
    KEY.save(folder / "fleet.key")
    for name in ("first", "second"):
        signer = SigningKey.generate()
        signer.save(folder / f"{name}.key")
        signer.public_key.save(folder / f"{name}.key.pub")
    with Manifest(folder / "manifest.jsonl", write=True) as manifest:
        (folder / "original.jpg").write_bytes(plain())
        files.embed_file(marker(), folder / "original.jpg", folder / "coffee.jpg", PAYLOAD, manifest=manifest)
    return folder


@pytest.fixture(scope="session")
def server(home):
    """Everything is switched on."""
    options = [
        *("--key", home / "fleet.key", "--manifest", home / "manifest.jsonl", "--workers", 2),
        *("--signer", home / "first.key.pub", "--signer", home / "second.key.pub"),
        *("--allow-host", "Kiosk.example"),
    ]
    with (
        (home / "server.log").open("wb") as log,
        serving(options, {"LUMAMARK_TOKEN": f"{TOKEN}\n"}, log=log) as running,
    ):
        yield running


@pytest.fixture(scope="session")
def small_server(home):
    """Nothing is switched on, and the limits are low."""
    options = ["--workers", 1, "--queue", 2, "--max-body-mb", 2, "--max-megapixels", 3]
    with serving(options, {"LUMAMARK_KEY": str(home / "fleet.key"), "LUMAMARK_TOKEN": ""}) as running:
        yield running


@pytest.fixture(scope="session")
def kiosk_server(home):
    """It has a reader key, a token, and a registry that starts empty."""
    KEY.for_reader().save(home / "reader.key")
    options = ["--key", home / "reader.key", "--registry", home / "fleet.db", "--create", "--workers", 1]
    with serving(options, {"LUMAMARK_TOKEN": TOKEN}) as running:
        yield running


@pytest.fixture
def kiosk_registry(kiosk_server, home):
    with Registry(home / "fleet.db") as registry:
        yield registry
