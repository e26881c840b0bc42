from pathlib import Path

import pytest

from lumamark import Key, Marker
from lumamark.errors import AlreadyMarkedError
from lumamark.files import read_image
from lumamark_calibration import attacks

GOLDEN = Path(__file__).parent / "golden"


def test_an_id_reads_at_any_size_and_only_under_its_key(key, model, photo):
    other = Key.from_seed(b"other")
    image, payload = photo(400, 600), bytes(range(32))
    marked = Marker(key, model).embed(image, payload)

    reader = Marker([other, key], model)
    result = reader.verify(attacks.jpeg(attacks.resize(marked, 0.8), 70))
    assert (result.payload, result.key_id) == (payload, key.id)
    assert result.region == ((0, 0), (480, 0), (480, 320), (0, 320))
    assert reader.verify_all(image) == []
    assert not Marker(other, model).verify(marked)


def test_a_released_id_reads_and_is_not_stamped_over(key, model):
    marker, marked = Marker(key, model), read_image(GOLDEN / f"{model}-id.jpg").pixels
    assert [result.payload for result in marker.verify_all(marked)] == [b"golden"]
    with pytest.raises(AlreadyMarkedError):
        marker.embed(marked, b"another")
