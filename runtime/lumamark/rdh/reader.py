"""Restoring: undo the passes, last first."""

from __future__ import annotations

import numpy as np

from lumamark.rdh.header import (
    PASS_BITS,
    BitReader,
    Header,
    Plan,
    colour_of,
    damaged,
    digest,
    low_bits,
    set_low_bits,
)
from lumamark.rdh.prediction import Canvas
from lumamark.rdh.stack import Stack, unpack_payload

_LONGEST_HEADER_BITS = 4096


def read_header(pixels: np.ndarray) -> tuple[Header, BitReader]:
    """Return the header, and a reader of the bits after it."""
    reader = BitReader(low_bits(pixels, _LONGEST_HEADER_BITS))
    return Header.read(reader, len(pixels)), reader


def read(pixels: np.ndarray) -> bytes:
    """Turn contiguous (height, width, channels) pixels back into the original, in place. Returns the data."""
    header, reader = read_header(pixels)
    if pixels.shape[1] < 2:
        raise damaged()
    band = colour_of(pixels)[header.rows.start : header.rows.stop]
    canvas, stack = Canvas(band), Stack(np.zeros(0, np.uint8))

    fixed_bits = reader.position
    record = _read_record(reader, canvas, canvas.passes)
    _undo(canvas, header, record, stack)
    displaced = stack.pop(reader.position - fixed_bits)
    while stack.pop(1)[0]:
        reader = stack.reader()
        record = _read_record(reader, canvas, record[0])
        stack.pop(reader.position)
        _undo(canvas, header, record, stack)

    canvas.copy_to(band)
    set_low_bits(pixels, 0, np.concatenate([stack.pop(fixed_bits), displaced]))
    return unpack_payload(digest(pixels), stack)


def _read_record(reader: BitReader, canvas: Canvas, later_pass: int) -> tuple[int, int, Plan]:
    number = reader.field(PASS_BITS)
    if number >= later_pass:
        raise damaged()
    return number, reader.field(canvas.count(number).bit_length()), Plan.read(reader)


def _undo(canvas: Canvas, header: Header, record: tuple[int, int, Plan], stack: Stack) -> None:
    number, start, plan = record
    stack.reserve(canvas.count(number))
    stack.depth = canvas.undo(number, header.lasso, plan.runs(), start, stack.bits, stack.depth)
    if stack.depth < 0:
        raise damaged()
