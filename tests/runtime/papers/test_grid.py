import dataclasses
import hashlib
import hmac
import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

from lumamark import GridMarker, Key
from lumamark.backends.card import Card
from lumamark.errors import InputError, ModelError
from lumamark.files import read_image
from lumamark.marking.papers import networks
from lumamark.marking.papers.impulses import repair_impulses
from lumamark.marking.papers.scrambling import Scrambler
from lumamark_calibration import attacks, paper_attacks, scenes

GOLDEN = Path(__file__).parent / "golden"


def random_bits(shape):
    return np.random.default_rng(0).random(shape) < 0.5


def errors(grid, image, bits):
    return (grid.extract(image) != bits).mean()


@pytest.mark.parametrize("shape", [(16, 16), (17, 95), (64, 64), (111, 143)])
def test_bits_come_back_at_any_size(grid, photo, shape):
    image = photo(200, 300)[: shape[0], : shape[1]]
    bits = random_bits((shape[0] // 16, shape[1] // 16))
    marked = grid.embed(image, bits)
    assert marked.shape == image.shape
    assert errors(grid, marked, bits) <= 0.02


def test_the_mark_is_faint_and_survives_damage(grid, photo):
    image, bits, rng = attacks.greyscale(photo(160, 240)), random_bits((10, 15)), np.random.default_rng(0)
    marked = grid.embed(image, bits)
    assert cv2.PSNR(image, marked) > 36
    assert errors(grid, attacks.jpeg(marked, 50), bits) < 0.03
    assert errors(grid, paper_attacks.salt_and_pepper(marked, 0.09, rng), bits) < 0.03
    assert errors(grid, paper_attacks.rescale_and_back(marked, 0.5), bits) < 0.05


def test_only_the_key_reads_the_bits(grid, model, photo):
    image, bits = photo(160, 240), random_bits((10, 15))
    assert errors(grid, image, bits) > 0.35
    assert errors(GridMarker(Key.from_seed(b"other"), model), grid.embed(image, bits), bits) > 0.35


@pytest.mark.parametrize("level", [0, 128, 255])
def test_a_blank_logo_on_a_blank_picture(grid, level):
    bits = np.ones((6, 6), int)
    assert errors(grid, grid.embed(np.full((96, 96), level, np.uint8), bits), bits) <= 0.03


def test_depth_alpha_and_channel_order(grid, photo):
    image, bits = photo(64, 96), random_bits((4, 6))
    marked = grid.embed(image, bits)
    swapped = grid.embed(image[..., ::-1], bits, bgr=True)
    assert np.abs(swapped[..., ::-1].astype(int) - marked).max() <= 1

    deep = np.dstack([image, image[..., 0]]).astype(np.uint16) * 257
    deep_marked = grid.embed(deep, bits)
    assert np.array_equal(deep_marked[..., 3], deep[..., 3])
    assert np.abs(deep_marked[..., :3] / 257 - marked).max() < 1.1
    assert errors(grid, deep_marked, bits) == 0


def test_strength_multiplies_the_amplitude(key, grid, model, photo):
    image, bits = attacks.greyscale(photo(64, 96)) // 2 + 64, random_bits((4, 6))
    doubled = GridMarker(key, model, strength=2).embed(image, bits)
    assert cv2.PSNR(image, grid.embed(image, bits)) - cv2.PSNR(image, doubled) == pytest.approx(6, abs=0.3)


@pytest.mark.parametrize("shape", [(39, 333), (333, 39)])
def test_tiles_give_what_one_pass_gives(grid, model, photo, monkeypatch, shape):
    luma = attacks.greyscale(photo(*shape)).astype(np.float32)
    whole = grid.networks
    signs = np.where(random_bits([side // 16 * 16 // whole.cell for side in shape]), 1, -1).astype(np.float32)
    small = dataclasses.replace(networks._GEOMETRIES[model], tile=64)
    monkeypatch.setitem(networks._GEOMETRIES, model, small)
    tiled, windows = networks.GridNetworks(whole.card), []

    def source(window):
        windows.append(luma[window].shape)
        return luma[window]

    np.testing.assert_allclose(tiled.residual(luma, signs), whole.residual(luma, signs), atol=1e-3)
    np.testing.assert_allclose(tiled.scores(source, shape), whole.scores(luma.__getitem__, shape), atol=1e-3)
    assert max(map(max, windows)) == 64 + 2 * small.reach


@pytest.mark.parametrize(
    ("shape", "bits", "message"),
    [
        ((15, 64), np.zeros((0, 4)), "one bit needs 16x16"),
        ((32, 64), np.zeros((4, 2)), r"shape \(2, 4\), not \(4, 2\)"),
        ((32, 32), np.full((2, 2), 255), "booleans, or 0 and 1"),
        ((32, 32), [["0", "1"], ["1", "0"]], "booleans, or 0 and 1"),
        ((32, 32), [[0, 1], [1]], "differ in length"),
        ((32, 32, 2), np.zeros((2, 2)), "HxWx3"),
    ],
)
def test_bad_input_is_named(grid, shape, bits, message):
    with pytest.raises(InputError, match=message):
        grid.embed(np.zeros(shape, np.uint8), bits)


def test_bad_options_are_named(key, tmp_path):
    with pytest.raises(ModelError, match="lee or dari, not 'lattice'"):
        GridMarker(key, "lattice")
    with pytest.raises(InputError, match="one Key"):
        GridMarker([key])
    with pytest.raises(InputError, match="strength"):
        GridMarker(key, strength=0)
    card = Path(shutil.copytree(Card.load("dari").path.parent, tmp_path / "later")) / "card.json"
    card.write_text(card.read_text().replace('"version": 1', '"version": 2'))
    with pytest.raises(ModelError, match="version 2 of dari"):
        GridMarker(key, card)


@pytest.mark.parametrize("cell", [16, 8])
def test_scrambling_follows_the_manual(key, cell):
    bit_signs = np.where(random_bits((3, 5)), -1, 1)
    rows, columns = 48 // cell, 80 // cell
    seed = hmac.digest(key._carrier, f"lumamark/1/stream/grid-bits/1/{rows}x{columns}".encode(), "sha256")
    stream = hashlib.shake_256(seed).digest(8 * rows * columns)
    draws = [int.from_bytes(stream[at : at + 8], "big") for at in range(0, len(stream), 8)]
    order = sorted(range(len(draws)), key=lambda place: draws[place] // 2)
    expected = [bit_signs.flat[order[place] % 15] * (-1) ** (draws[place] % 2) for place in range(len(draws))]

    scrambler = Scrambler(key, "grid-bits", (3, 5), cell)
    cells = scrambler.spread(bit_signs)
    assert cells.ravel().tolist() == expected
    assert np.array_equal(scrambler.gather(cells), bit_signs * (16 // cell) ** 2)


def test_repair_takes_specks_and_leaves_text_and_photos(photo):
    rng = np.random.default_rng(0)
    clean = attacks.greyscale(photo(200, 300))
    repaired = repair_impulses(paper_attacks.salt_and_pepper(clean, 0.05, rng).astype(np.float32))
    assert cv2.PSNR(attacks.to_uint8(repaired), clean) > 35
    lines = np.full((64, 64), 255, np.uint8)
    lines[::5] = 0
    for picture in (clean, lines, attacks.greyscale(scenes.page(400, 300, rng))):
        assert np.array_equal(repair_impulses(picture.astype(np.float32)), picture)


def test_the_released_weights_and_a_released_mark(grid, model):
    expected = json.loads((GOLDEN / "expected.json").read_text())[model]
    if grid.networks.card.networks["extractor"][1] != expected["extractor_sha256"]:
        # Other weights than the first release's must compute what those did.
        luma = attacks.greyscale(read_image(GOLDEN / f"{model}-id.jpg").pixels).astype(np.float32)
        released = np.load(GOLDEN / f"{model}-id-scores.npy")
        scores = grid.networks.scores(luma.__getitem__, luma.shape)
        np.testing.assert_allclose(scores, released, atol=1e-3 * np.abs(released).max())
    bits = grid.extract(read_image(GOLDEN / f"{model}-bits.png").pixels)
    assert np.packbits(bits).tobytes().hex() == expected["bits"]
