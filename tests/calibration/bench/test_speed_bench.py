import pytest
from skimage import data

from lumamark import Key, Marker
from lumamark_calibration import attacks
from lumamark_calibration.bench import speed


@pytest.fixture(scope="module")
def marker():
    return Marker(Key.from_seed(b"speed"), threads=1)


def test_each_step_is_timed_beside_the_peer(marker, monkeypatch):
    pytest.importorskip("imwatermark", reason="`make test` installs the peers")
    monkeypatch.setattr(speed, "_SIZES", [(320, 256)])
    rows = list(speed._beside_peer(marker, data.coffee()))
    assert [row[1] for row in rows][2:] == ["verify an uncropped copy", "verify, not found"]
    assert all(float(row[2]) > 0 for row in rows)


def test_a_read_with_the_wrong_verdict_is_not_timed(marker):
    with pytest.raises(RuntimeError, match="wrong verdict"):
        speed._reads(marker, attacks.resize_to(data.coffee(), 200, 200), b"absent")
