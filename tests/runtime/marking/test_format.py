"""docs/formats/mark.md, written out again with nothing from the product, and files from the first release."""

import hashlib
import hmac
import json
import math
from pathlib import Path

import cv2
import numpy as np
import pytest

from lumamark import Key, Marker

GOLDEN = Path(__file__).parent / "golden"
SECRETS = json.loads((GOLDEN / "fleet.key").read_text())


def derive(secret, label):
    return hmac.digest(bytes.fromhex(SECRETS[secret]), b"lumamark/1/" + label, "sha256")


def numbers(label, count):
    stream = hashlib.shake_256(derive("carrier", b"stream/" + label)).digest(4 * count)
    return [int.from_bytes(stream[4 * i : 4 * i + 4], "big") for i in range(count)]


def order(values):
    return sorted(range(len(values)), key=values.__getitem__)


def coded_bits(payload):
    size = min(size for size in (8, 16, 32) if size >= len(payload))
    field = (
        payload if len(payload) == size else payload + bytes(size - 1 - len(payload)) + bytes([len(payload)])
    )
    tag = hmac.digest(derive("tag", b"device/" + payload[:4]), bytes([1, len(payload)]) + payload, "sha256")[
        :5
    ]
    message = [int(len(payload) < size)] + [byte >> 7 - i & 1 for byte in field + tag for i in range(8)]
    weights = [sum(round(1000 * 2 ** (j / 4)) for j in range(10) if i >> j & 1) for i in range(1024)]
    ones = [i for i, bit in zip(sorted(order(weights)[-len(message) :]), message, strict=True) if bit]
    return [sum(i & j == j for i in ones) % 2 for j in range(1024)]


def tile(bits):
    bins = [
        (u, v) for u in range(49) for v in range(-48, 49) if (u > 0 or v > 0) and 16 <= u * u + v * v <= 2304
    ]
    bins.sort(key=lambda bin: (bin[0] ** 2 + bin[1] ** 2, bin[1], bin[0]))
    values, start = {}, 49
    for choice, phase in zip(numbers(b"pilot-bins", 32), numbers(b"pilot-phases", 32), strict=True):
        ring = [(u, v) for u, v in bins if start <= u * u + v * v < start * 9 // 8 and min(u, abs(v)) >= 2]
        pilot = ring[choice % len(ring)]
        values[pilot] = 0.215 * math.hypot(*pilot) * np.exp(2j * math.pi * phase / 2**32)
        start = start * 9 // 8
    data_bins = [bin for bin in bins if bin not in values]
    ranks, signs = numbers(b"bit-order", 7168), numbers(b"bit-signs", 2 * len(data_bins))
    slot_bits = [bit for run in range(7) for bit in order(ranks[1024 * run : 1024 * run + 1024])]
    slots = [(-1) ** (bits[bit] + sign) for bit, sign in zip(slot_bits, signs, strict=False)]
    values |= {bin: complex(*slots[2 * i : 2 * i + 2]) / 2**0.5 for i, bin in enumerate(data_bins)}
    spectrum = np.zeros((128, 128), complex)
    for (u, v), value in values.items():
        spectrum[v, u] = value
    return np.fft.ifft2(spectrum).real


def with_coarse_layer(picture, bits):
    pairs = [(u, v) for v in range(40) for u in range(40) if u * u + v * v >= 16]
    pairs = sorted(pairs, key=lambda pair: (pair[0] ** 2 + pair[1] ** 2, pair[1], pair[0]))[:1152]
    log_aspect = math.log(picture.shape[1] / picture.shape[0])
    shifts = [bit / 2 for bit in bits] + [
        8 * (n / 2**31 - 1) * log_aspect for n in numbers(b"coarse-aspect", 128)
    ]
    table = cv2.dct(picture) / picture.size**0.5
    for index, offset, shift in zip(
        order(numbers(b"coarse-order", 1152)), numbers(b"coarse-offsets", 1152), shifts, strict=True
    ):
        u, v = pairs[index]
        phase = offset / 2**32 + shift
        table[v, u] = 0.052 * (round(table[v, u] / 0.052 - phase) + phase)
    return cv2.idct(table * picture.size**0.5)


@pytest.fixture(scope="module")
def fleet():
    return Marker(Key.load(GOLDEN / "fleet.key"), threads=1)


@pytest.mark.parametrize("payload", [b"x", b"8 bytes!", b"twelve bytes", bytes(range(32))])
def test_a_mark_made_from_the_specification_reads(fleet, payload):
    grain = np.random.default_rng(0).normal(128, 1, (384, 512))
    pattern = np.tile(tile(coded_bits(payload)), (3, 4))
    with_tile = np.rint(grain + pattern / pattern.std()).astype(np.uint8)
    assert fleet.read_back(with_tile).payload == payload
    result = fleet.verify(
        np.rint(with_coarse_layer(grain, coded_bits(payload))).astype(np.uint8), search="none"
    )
    assert (result.payload, result.geometry.aspect) == (payload, 1.0)


@pytest.mark.parametrize(
    ("name", "payload"),
    [
        ("whole.jpg", b"golden 1"),
        ("thumbnail.jpg", b"golden 1"),
        ("turned-crop.jpg", b"golden 1"),
        ("device.jpg", b"\0\0\0\x2a and a longer payload"),
    ],
)
def test_released_marks_still_read(fleet, name, payload):
    assert fleet.verify(cv2.imread(str(GOLDEN / name)), bgr=True).payload == payload


def test_released_key_files_still_load():
    fleet_key, device_key = Key.load(GOLDEN / "fleet.key"), Key.load(GOLDEN / "device-42.key")
    assert device_key == fleet_key.for_device(42)
    assert fleet_key.id == derive("carrier", b"id")[:4].hex()
