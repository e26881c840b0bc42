"""The frame that all reports share. A report is a template that extends `frame.html` and uses `parts.html`."""

from __future__ import annotations

import base64
import io
import math
import shlex
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup
from PIL import Image

from lumamark.media.images.picture import to_8_bits
from lumamark.times import utc_text
from lumamark.version import __version__

_SHOWN_PIXELS = 1200 * 900
_QUALITY = 88
# Unicode's classes of the characters that reorder the text around them.
_DIRECTIONS = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}


@dataclass(frozen=True)
class Figure:
    """A picture within a page. Outlines are polygons of (x, y), measured from the top left edge of `size`."""

    uri: str
    size: tuple[float, float]
    outlines: dict[str, list[list[list[float]]]]

    @classmethod
    def of(
        cls, pixels: np.ndarray, size: tuple[float, float] | None = None, **outlines: Iterable[Any]
    ) -> Figure:
        """Take a grey or RGB picture, which stands for one of this (width, height).

        Outlines are drawn by their keyword: `edits` red and numbered, `hidden` dotted, and `shown` dashed.
        """
        image = Image.fromarray(to_8_bits(pixels))
        size, shrink = size or image.size, max(1.0, math.sqrt(image.width * image.height / _SHOWN_PIXELS))
        image = image.resize((math.ceil(image.width / shrink), math.ceil(image.height / shrink)))
        image.convert("RGB").save(file := io.BytesIO(), "JPEG", quality=_QUALITY, subsampling=0)
        polygons = {kind: [np.round(each, 1).tolist() for each in group] for kind, group in outlines.items()}
        return cls(f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}", size, polygons)


def render(template: str, *, name: str, sha256: str, command: Sequence[str] = (), **values: Any) -> bytes:
    """Return the page about the file with this name and hash. `command` is the words that repeat the check."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("lumamark.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template(template).render(
        name=name,
        sha256=sha256,
        command=" ".join(map(_quoted, command)),
        version=__version__,
        now=utc_text(),
        **values,
    )
    return page.encode()


def _is_hidden(character: str) -> bool:
    category = unicodedata.category(character)
    return category in ("Cc", "Cs", "Zl", "Zp") or unicodedata.bidirectional(character) in _DIRECTIONS


def _visible(value: Any) -> Any:
    """Spell out control characters, and the bytes of a file's name that are not UTF-8."""
    if isinstance(value, Markup) or (text := str(value)).isprintable():
        return value
    return "".join(ascii(each)[1:-1] if _is_hidden(each) else each for each in text)


def _quoted(word: str) -> str:
    """Quote for a shell, so that the word survives being shown."""
    if not any(map(_is_hidden, word)):
        return shlex.quote(word)
    return "$'{}'".format("".join(f"\\x{byte:02x}" for byte in word.encode(errors="surrogateescape")))
