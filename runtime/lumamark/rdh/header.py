"""The header in the first samples' lowest bits, and the codes for its fields."""

from __future__ import annotations

import hashlib
import struct
from dataclasses import dataclass

import numpy as np

from lumamark.rdh.errors import RestoreError, VersionError
from lumamark.rdh.expansion import LEVELS
from lumamark.rdh.lasso import SUPPORT_RANGE, WINDOW_RANGE, Lasso
from lumamark.rdh.prediction import CLASSES

VERSION = 1  # and the one after it has a look
LOOK_BITS = 128
MAX_GROUPING = 7
PASS_BITS = 3
CHECK_BITS = 64
SEAL_BYTES = 96  # an Ed25519 public key and signature
_SEALED_AT = CHECK_BITS
_SEAL_AT = CHECK_BITS + 1
_LONGEST_CODE = 16


def damaged() -> RestoreError:
    """The error for a picture that passes its outer check and still does not decode."""
    return RestoreError("the hidden data is damaged: it does not decode to the picture that it describes")


def to_bits(data: bytes) -> np.ndarray:
    """Return bytes as an array of bits, most significant first."""
    return np.unpackbits(np.frombuffer(data, np.uint8))


def field(value: int, width: int) -> list[int]:
    """Return a number's bits, most significant first."""
    return [value >> shift & 1 for shift in reversed(range(width))]


def _code(value: int) -> list[int]:
    """Return the Exp-Golomb code of a number from 0 up."""
    return field(value + 1, 2 * (value + 1).bit_length() - 1)


class BitReader:
    """Reads fields off the front of an array of bits."""

    def __init__(self, bits: np.ndarray, position: int = 0) -> None:
        self._bits = bits
        self.position = position

    def field(self, width: int) -> int:
        """Read a number of `width` bits."""
        bits = self._bits[self.position : self.position + width]
        if len(bits) < width:
            raise damaged()
        self.position += width
        return sum(int(bit) << shift for shift, bit in enumerate(bits[::-1]))

    def code(self) -> int:
        """Read an Exp-Golomb code."""
        for zeros in range(_LONGEST_CODE):
            if self.field(1):
                return (1 << zeros) + self.field(zeros) - 1
        raise damaged()


@dataclass(frozen=True)
class Plan:
    """One pass's level for each group of 2**grouping neighbouring classes."""

    grouping: int
    levels: tuple[int, ...]

    def runs(self) -> np.ndarray:
        """Return (first rank, number of ranks) for each class."""
        return LEVELS[np.repeat(self.levels, 1 << self.grouping)]

    def bits(self) -> list[int]:
        """Write the levels from the first group in use to the last, each as a step from the one before."""
        used = np.flatnonzero(self.levels)
        first, stop = (int(used[0]), int(used[-1]) + 1) if len(used) else (0, 0)
        bits = _code(self.grouping) + _code(first) + _code(stop - first)
        previous = 0
        for level in self.levels[first:stop]:
            bits.append(int(level > 0))
            if level:
                step, previous = level - previous, level
                bits += _code(2 * step - 1 if step > 0 else -2 * step)
        return bits

    @classmethod
    def read(cls, reader: BitReader) -> Plan:
        """Read what `bits` wrote."""
        grouping, first, count = reader.code(), reader.code(), reader.code()
        levels = [0] * (CLASSES >> grouping)
        if not levels or first + count > len(levels):
            raise damaged()
        level = 0
        for group in range(first, first + count):
            if reader.field(1):
                code = reader.code()
                level += (code + 1) // 2 if code % 2 else -(code // 2)
                if not 0 < level < len(LEVELS):
                    raise damaged()
                levels[group] = level
        return cls(grouping, tuple(levels))


@dataclass(frozen=True)
class Header:
    """What a reader needs before the first pass that it undoes."""

    sealed: bool
    lasso: Lasso | None
    rows: range  # the band that holds the data
    look: int | None = None  # the digest of how a sealed file is shown

    def bits(self, height: int) -> list[int]:
        """Return the header, with zeros in place of the check and the seal."""
        bits = [0] * CHECK_BITS + [int(self.sealed)] + [0] * (8 * SEAL_BYTES * self.sealed)
        bits += _code(VERSION - 1) if self.look is None else _code(VERSION) + field(self.look, LOOK_BITS)
        bits.append(int(self.lasso is not None))
        if self.lasso:
            bits += field(self.lasso.support - SUPPORT_RANGE[0], 5) + field(
                self.lasso.window - WINDOW_RANGE[0], 5
            )
        return bits + field(self.rows.start, height.bit_length()) + field(self.rows.stop, height.bit_length())

    @classmethod
    def read(cls, reader: BitReader, height: int) -> Header:
        """Read what `bits` wrote."""
        reader.position = _SEALED_AT
        sealed = bool(reader.field(1))
        reader.position += 8 * SEAL_BYTES * sealed
        version = reader.code() + 1
        if version > VERSION + sealed:
            raise VersionError(f"the hidden data is in format {version}; a later lumamark may read it")
        look = reader.field(LOOK_BITS) if version > VERSION else None
        lasso = None
        if reader.field(1):
            support, window = SUPPORT_RANGE[0] + reader.field(5), WINDOW_RANGE[0] + reader.field(5)
            if support not in SUPPORT_RANGE:
                raise damaged()
            lasso = Lasso(support, window)
        start, stop = reader.field(height.bit_length()), reader.field(height.bit_length())
        if not start + 2 <= stop <= height:
            raise damaged()
        return cls(sealed, lasso, range(start, stop), look)


def colour_of(pixels: np.ndarray) -> np.ndarray:
    """Return the view of (height, width, channels) pixels that may change: all but alpha."""
    return pixels[..., : 3 if pixels.shape[2] >= 3 else 1]


def low_bits(pixels: np.ndarray, count: int) -> np.ndarray:
    """Return the lowest bits of the first `count` colour samples, or of as many as there are."""
    return (colour_of(pixels).flat[:count] & 1).astype(np.uint8)


def set_low_bits(pixels: np.ndarray, start: int, bits: np.ndarray) -> None:
    """Replace the lowest bits of the colour samples from `start` on."""
    samples, span = colour_of(pixels).flat, slice(start, start + len(bits))
    samples[span] = samples[span] >> 1 << 1 | bits


def digest(pixels: np.ndarray) -> bytes:
    """Return the SHA-256 of contiguous (height, width, channels) pixels, with their shape and depth."""
    state = hashlib.sha256(struct.pack("<4I", *pixels.shape, 8 * pixels.itemsize))
    state.update(pixels.astype(pixels.dtype.newbyteorder("<"), copy=False).data)
    return state.digest()


def _check(picture_digest: bytes, seal: bytes) -> np.ndarray:
    return to_bits(hashlib.sha256(b"lumamark/rdh/check" + picture_digest + seal).digest())[:CHECK_BITS]


def write_check(pixels: np.ndarray, picture_digest: bytes, seal: bytes = b"") -> None:
    """Fill in the two blanks of a header. `picture_digest` was taken while they were blank."""
    set_low_bits(pixels, _SEAL_AT, to_bits(seal))
    set_low_bits(pixels, 0, _check(picture_digest, seal))


def strip_check(pixels: np.ndarray) -> tuple[bytes, bytes] | None:
    """Blank the check and the seal. Return the picture's digest and the seal, or None if the check fails."""
    bits = low_bits(pixels, _SEAL_AT + 8 * SEAL_BYTES)
    if len(bits) <= _SEALED_AT:
        return None
    seal_bits = bits[_SEAL_AT:] if bits[_SEALED_AT] else bits[:0]
    set_low_bits(pixels, 0, np.zeros(CHECK_BITS, np.uint8))
    set_low_bits(pixels, _SEAL_AT, np.zeros_like(seal_bits))
    found = digest(pixels), np.packbits(seal_bits).tobytes()
    return found if np.array_equal(bits[:CHECK_BITS], _check(*found)) else None
