"""Coding a large AVIF or HEIC as a grid of tiles, since an encoder takes 20 to 30 bytes for each pixel."""

from __future__ import annotations

import struct
from collections.abc import Callable

import numpy as np

from lumamark.media.images.heif_boxes import Container, Item, Link, Property

# About the most that the highest levels of AV1 and HEVC allow in one frame.
_MOST_PIXELS, _MOST_SIDE = 32_000_000, 8192
_MOST_HEIC_PIXELS = 4_000_000  # as phones tile theirs. A subsampled grid must have even sides
_TILE_SIDES, _BLOCK = {"avif": 2048, "heic": 1024}, 64


def is_needed(height: int, width: int, format: str) -> bool:
    is_lean = format == "heic" and not (height % 2 or width % 2)
    return (
        height * width > (_MOST_HEIC_PIXELS if is_lean else _MOST_PIXELS) or max(height, width) > _MOST_SIDE
    )


def coded(samples: np.ndarray, format: str, code: Callable[[np.ndarray], Container]) -> Container:
    """Return a grid of what `code` makes of each tile, and a second grid of any alpha."""
    height, width = samples.shape[:2]
    rows, columns = (-(-side // _TILE_SIDES[format]) for side in (height, width))
    down, across = (
        -(-side // (count * _BLOCK)) * _BLOCK for side, count in ((height, rows), (width, columns))
    )
    planes = []  # for each tile: its colour, and any alpha
    for top, left in np.ndindex(rows, columns):
        tile = samples[top * down : (top + 1) * down, left * across : (left + 1) * across]
        padding = [(0, down - tile.shape[0]), (0, across - tile.shape[1]), (0, 0)][: tile.ndim]
        part = code(np.pad(tile, padding, "edge"))
        planes.append([part.items[each] for each in (part.primary, *part.alpha_of(part.primary))])
    container = Container(part.brands, primary=1)
    layout = struct.pack(">4B2I", 0, 1, rows - 1, columns - 1, width, height)
    for tiles in zip(*planes, strict=True):
        properties = [Property(b"ispe", struct.pack(">4xII", width, height))]
        properties += [each for each in tiles[0].properties if each.kind in (b"pixi", b"colr", b"auxC")]
        number = container.add(Item(b"grid", layout, hidden=tiles[0].hidden, properties=properties))
        for each in tiles:
            each.hidden = True
        container.links.append(Link(b"dimg", number, tuple(map(container.add, tiles))))
        if number != container.primary:
            container.links.append(Link(b"auxl", number, (container.primary,)))
    return container
