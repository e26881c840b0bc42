"""The mark's true margin: how far it can be turned down before a damaged copy stops reading."""

import numpy as np
import pytest
from skimage import data

from lumamark import Key, Marker
from lumamark_calibration import attacks

# After a change that is meant to move these, copy the figures that `pytest -rP` prints for this file.
MEASURED_DB = {"tile": 12.3, "coarse layer": 3.2}
ALLOWED_FALL_DB = 1.5

PHOTOS = (data.coffee, data.chelsea, data.astronaut, data.rocket, data.camera, data.coins)
DAMAGE = {
    "tile": lambda marked, rng: attacks.jpeg(attacks.crop(attacks.rotate(marked, 10), 0.8, rng), 80),
    "coarse layer": lambda marked, rng: attacks.jpeg(attacks.long_side(marked, 256), 85),
}


def margin_db(photo, layer, seed):
    marker = Marker(Key.from_seed(bytes([seed])), threads=1)
    reads, fails = -8.0, 24.0
    while fails - reads > 0.5:
        middle = (reads + fails) / 2
        marked = marker.embed(photo, b"lumamark", check=False, boost=10 ** (-middle / 20))
        copy = DAMAGE[layer](marked, np.random.default_rng(seed))
        found = marker.verify(copy, search="quick" if layer == "tile" else "none").payload == b"lumamark"
        reads, fails = (middle, fails) if found else (reads, middle)
    return reads


@pytest.mark.parametrize("layer", MEASURED_DB)
def test_the_margin_has_not_fallen(layer):
    margins = [margin_db(load(), layer, seed) for seed, load in enumerate(PHOTOS)]
    print(f"{layer}: {np.mean(margins):.1f} dB, the mean of {margins}")
    assert np.mean(margins) > MEASURED_DB[layer] - ALLOWED_FALL_DB
