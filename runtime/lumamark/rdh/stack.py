"""The stack of bits that passes draw on: the payload at the bottom, then plans, flags and displaced bits."""

from __future__ import annotations

import hashlib

import numpy as np

from lumamark.rdh.header import BitReader, damaged, to_bits

CHECKSUM_BYTES = 4


class Stack:
    """A uint8 array of bits, and how many of them are in use."""

    def __init__(self, bits: np.ndarray, room: int = 0) -> None:
        """Copy `bits`, and reserve `room` for more."""
        self.bits, self.depth = bits, len(bits)
        self.reserve(room)

    def reserve(self, count: int) -> None:
        """Make room for `count` more bits. Kernels check no bounds, and touch one bit past the top."""
        if len(self.bits) <= self.depth + count:
            bits = np.empty(self.depth + count + 1, np.uint8)
            bits[: self.depth] = self.bits[: self.depth]
            self.bits = bits

    def push(self, bits: np.ndarray | list[int]) -> None:
        """Add bits so that the first of them is on top."""
        self.reserve(len(bits))
        self.bits[self.depth : self.depth + len(bits)] = bits[::-1]
        self.depth += len(bits)

    def from_top(self) -> np.ndarray:
        """Return a view of the bits, top first."""
        return self.bits[: self.depth][::-1]

    def reader(self) -> BitReader:
        """Read fields from the top, without removing them."""
        return BitReader(self.from_top())

    def pop(self, count: int) -> np.ndarray:
        """Remove and return `count` bits, top first."""
        if count > self.depth:
            raise damaged()
        bits = self.from_top()[:count].copy()
        self.depth -= count
        return bits


def _whiten(data: bytes) -> bytes:
    """Make ones as likely as zeros, as the planner assumes. The stream is public: this is no cipher."""
    stream = hashlib.shake_128(b"lumamark/rdh/whiten").digest(len(data))
    return (np.frombuffer(data, np.uint8) ^ np.frombuffer(stream, np.uint8)).tobytes()


def _checksum(cover_digest: bytes, data: bytes) -> bytes:
    return hashlib.sha256(cover_digest + data).digest()[:CHECKSUM_BYTES]


def pack_payload(cover_digest: bytes, data: bytes) -> np.ndarray:
    """Return the bottom of the stack: the data, and a checksum of it and the original picture."""
    return to_bits(_whiten(_checksum(cover_digest, data) + data))


def unpack_payload(cover_digest: bytes, stack: Stack) -> bytes:
    """Return the data in a stack that holds nothing else."""
    if stack.depth % 8:
        raise damaged()
    payload = _whiten(np.packbits(stack.bits[: stack.depth]).tobytes())
    checksum, data = payload[:CHECKSUM_BYTES], payload[CHECKSUM_BYTES:]
    if checksum != _checksum(cover_digest, data):
        raise damaged()
    return data
