import pytest

from lumamark.records import Registry


@pytest.fixture(params=["sqlite", "postgresql"])
def location(request, tmp_path):
    if request.param == "sqlite":
        return str(tmp_path / "new folder" / "fleet #1?.db")
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def problems():
    return []


@pytest.fixture
def registry(location, problems):
    with Registry(location, create=True, on_problem=problems.append) as opened:
        yield opened
