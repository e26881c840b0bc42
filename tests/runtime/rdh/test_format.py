"""The kernels against their slow twin, the golden files, and headers that no writer makes."""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest

import lumamark
from lumamark import files, rdh
from lumamark.rdh import header
from lumamark.rdh.expansion import LEVELS, embed_pass
from tests.runtime.rdh import reference
from tests.runtime.rdh.pictures import make

GOLDEN = Path(__file__).parent / "golden"
EXPECTED = json.loads((GOLDEN / "expected.json").read_text())


@pytest.mark.parametrize(
    ("kind", "shape", "dtype", "options"),
    [
        ("photo", (40, 45), np.uint8, {"predictor": "lasso"}),
        ("clipped", (37, 38, 2), np.uint8, {"predictor": "rhombus"}),
        ("photo", (28, 27, 3), np.uint16, {"predictor": "lasso", "support": 34, "window": 5}),
        ("text", (30, 30, 4), np.uint16, {"predictor": "lasso", "support": 4, "window": 32}),
        ("stripes", (44, 41), np.uint16, {"predictor": "lasso", "window": 1}),
        ("photo", (7, 531), np.uint8, {"predictor": "lasso", "support": 6, "window": 32}),  # two strips
    ],
)
@pytest.mark.parametrize("fill", [0.05, 0.6])
def test_the_reference_reader_agrees(kind, shape, dtype, options, fill):
    image = make(kind, shape, dtype)
    data = np.random.default_rng(0).bytes(int(fill * rdh.capacity(image)))
    original, found, signed = reference.restore(rdh.hide(image, data, **options))
    assert found == data and signed is None and np.array_equal(original, image)


def test_the_reference_reader_checks_a_seal():
    image, signer = make("photo", (64, 64)), lumamark.SigningKey.generate()
    original, data, (key, signature, message) = reference.restore(lumamark.seal(image, signer, {"é": 1}))
    assert np.array_equal(original, image) and data == '{"é":1}'.encode()
    assert key == signer.public_key.raw and signer.public_key.verifies(signature, message)


def test_the_reference_reader_finds_a_seals_look():
    image, look = make("photo", (64, 64)), {"orientation": "6", "inks": "CMYK"}
    sealed = lumamark.seal(image, lumamark.SigningKey.generate(), {}, look=look)
    original, data, _ = reference.restore(sealed)
    assert np.array_equal(original, image) and data == b"{}"
    slots = sealed.ravel()[64 + 1 + 768 :] & 1
    assert slots[:3].tolist() == [0, 1, 0]
    expected = hashlib.sha256(b"lumamark/seal/lookinks=CMYK\norientation=6\n").digest()[:16]
    assert np.packbits(slots[3:131]).tobytes() == expected


def test_a_seal_of_a_later_version_is_not_called_damaged(monkeypatch):
    signer = lumamark.SigningKey.generate()
    with monkeypatch.context() as patch:
        patch.setattr(header, "VERSION", 3)
        sealed = lumamark.seal(make("photo", (64, 64)), signer, {})
    with pytest.raises(rdh.VersionError, match="format 3"):
        lumamark.unseal(sealed, signer.public_key)


def test_every_value_and_level_undoes_near_the_limits():
    assert LEVELS.tolist() == [list(run) for run in reference.RUNS]
    top, rng = 11, np.random.default_rng(0)
    values, guesses = (grid.ravel() for grid in np.indices((top + 1, 2 * top + 2)))
    for run in LEVELS[:36]:
        stack = rng.integers(0, 2, 3 * len(values), np.uint8)
        before, marked = stack[: len(values) + 1].tolist(), values.astype(np.uint16)
        classes = np.zeros(len(values), np.uint8)
        depth, start = embed_pass(
            marked, guesses.astype(np.int32), classes, run[None], top, stack, len(before)
        )
        assert start == 0 and marked.max() <= top
        rest = stack[:depth].tolist()
        undone = [
            reference.restore_target(value, guess >> 1, 2 * (guess & 1) - 1, *run.tolist(), top, rest)
            for value, guess in zip(marked.tolist(), guesses.tolist(), strict=True)
        ]
        assert undone == values.tolist() and rest == before


@pytest.mark.parametrize("name", EXPECTED)
def test_golden_files_restore(name):
    marked = files.read_image(GOLDEN / name).pixels
    if "record" in EXPECTED[name]:
        original, record = lumamark.unseal(marked, lumamark.PublicKey.load(GOLDEN / "signer.pub"))
        assert record == EXPECTED[name]["record"]
    else:
        original, data = rdh.restore(marked)
        assert hashlib.sha256(data).hexdigest() == EXPECTED[name]["data"]
    assert reference.digest(np.atleast_3d(original)).hex() == EXPECTED[name]["original"]


def with_fresh_check(pixels):
    header.strip_check(pixels)
    header.write_check(pixels, header.digest(pixels))
    return pixels


def test_a_later_version_is_named():
    marked = rdh.hide(make("photo", (64, 64, 1)), b"data")
    header.set_low_bits(marked, 65, np.array([0, 1, 0], np.uint8))
    with pytest.raises(rdh.VersionError, match="format 2"):
        rdh.restore(with_fresh_check(marked))


@pytest.mark.parametrize("predictor", ["rhombus", "lasso"])
def test_damage_behind_a_valid_check_never_gives_wrong_data(predictor):
    image, data = make("clipped", (48, 48, 1)), bytes(range(60))
    marked = rdh.hide(image, data, predictor=predictor)
    places = [*range(66, 200), *range(200, marked.size, 23)]
    refused = 0
    for place in places:
        changed = marked.copy()
        changed.flat[place] ^= 1
        try:
            original, found = rdh.restore(with_fresh_check(changed))
        except rdh.RestoreError:
            refused += 1
        else:  # a header bit that made no difference
            assert found == data and np.array_equal(original, image)
    assert refused > 0.8 * len(places)
