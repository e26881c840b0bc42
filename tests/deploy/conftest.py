import pytest

from lumamark import files
from lumamark.records import Registry
from tests.runtime.server.support import KEY, marker, plain, post


@pytest.fixture
def key_file(tmp_path):
    KEY.for_reader().save(path := tmp_path / "reader.key")
    return path


@pytest.fixture(scope="session")
def recorded(tmp_path_factory):
    """A folder with marked.jpg, titled "Cup", and snapshot.db, which has its record."""
    folder = tmp_path_factory.mktemp("recorded")
    (folder / "photo.jpg").write_bytes(plain())
    with Registry(folder / "fleet.db", create=True) as registry:
        files.embed_file(
            marker(), folder / "photo.jpg", folder / "marked.jpg", manifest=registry, fields={"title": "Cup"}
        )
        registry.export(folder / "snapshot.db")
    return folder


@pytest.fixture
def title_read_by(recorded):
    def read(server):
        verdict = post(server, "/v1/verify", (recorded / "marked.jpg").read_bytes()).json()
        assert (verdict["ok"], verdict["manifest"]["path"]) == (True, None)
        return verdict["manifest"]["fields"]["title"]

    return read
