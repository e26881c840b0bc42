"""The sequence header of an AV1 stream (section 5.5 of its standard), which the codec does not show."""

from __future__ import annotations

from typing import NamedTuple

_SEQUENCE_HEADER = 1
_MOST_BYTES = 512


class Header(NamedTuple):
    width: int  # of the largest frame that may follow
    height: int
    colour_bit: int | None  # where in the stream a still picture's three H.273 codes start, if it has them


class _Bits:
    def __init__(self, data: bytes, start: int) -> None:
        self.place, self._end = 8 * start, 8 * (start + _MOST_BYTES)
        self._value = int.from_bytes(data[start : start + _MOST_BYTES].ljust(_MOST_BYTES, b"\0"), "big")

    def take(self, count: int) -> int:
        self.place += count
        return self._value >> self._end - self.place & (1 << count) - 1  # a ValueError past the end


def header(data: bytes) -> Header:
    place = 0
    while place < len(data):
        kind, sized = data[place] >> 3 & 15, data[place] & 2
        place += 1 + (data[place] >> 2 & 1)
        length = 0 if sized else len(data)
        for shift in range(0, 56 if sized else 0, 7):
            length, place = length | (data[place] & 0x7F) << shift, place + 1
            if data[place - 1] < 0x80:
                break
        if kind == _SEQUENCE_HEADER:
            return _header(_Bits(data, place))
        place += length
    raise ValueError("its AV1 stream has no header")


def _header(bits: _Bits) -> Header:
    take = bits.take
    profile, short = take(3), take(2) & 1
    if short:
        take(5)
    else:
        _pass_operating_points(bits)
    width_bits, height_bits = take(4) + 1, take(4) + 1
    width, height = take(width_bits) + 1, take(height_bits) + 1
    if not short:
        return Header(width, height, None)
    deep = take(7) & 1  # after six switches of coding tools
    take((deep and profile == 2) + (profile != 1))  # whether it has 12 bits, and whether it is grey
    return Header(width, height, bits.place if take(1) else None)


def _pass_operating_points(bits: _Bits) -> None:
    take, delay_bits = bits.take, 0
    if take(1):  # timing
        if take(65) & 1:
            zeros = 0
            while not take(1):
                zeros += 1
            take(zeros)
        if take(1):
            delay_bits = take(5) + 1
            take(42)
    has_delays = take(1)
    for _ in range(take(5) + 1):
        take(take(17) & 31 > 7)
        if delay_bits and take(1):
            take(2 * delay_bits + 1)
        if has_delays and take(1):
            take(4)


def colour_box(data: bytes) -> bytes | None:
    """Return a stream's colour codes and range, as the body of a container's box."""
    if (place := header(data).colour_bit) is None:
        return None
    bits = _Bits(data, place // 8)
    bits.take(place % 8)
    codes = [bits.take(8) for _ in range(3)]
    full = codes == [1, 13, 0] or bits.take(1)  # plain sRGB has no flag
    return b"nclx" + b"".join(code.to_bytes(2, "big") for code in codes) + bytes([full << 7])


def with_colour(data: bytes, primaries: int, transfer: int) -> bytes:
    """Return a stream that names these codes. FFmpeg goes by them, and not by the container's."""
    if (place := header(data).colour_bit) is None or max(primaries, transfer) > 255:
        return data
    start, shift = place // 8, 8 - place % 8
    window = int.from_bytes(data[start : start + 3], "big") & ~(0xFFFF << shift)
    return (
        data[:start] + (window | (primaries << 8 | transfer) << shift).to_bytes(3, "big") + data[start + 3 :]
    )
