"""The kiosk page, with the operator's name, logo and wording."""

from __future__ import annotations

import base64
import json
import logging
import re
from pathlib import Path
from typing import Any

import jinja2

from lumamark.errors import FileError, naming
from lumamark.media.images import formats
from lumamark.storage import StrPath, read_file

STATIC = Path(__file__).parent / "static"

_MAX_BYTES = 5_000_000
_LOGO_FORMATS = ("png", "jpeg", "webp", "avif", "gif")
_PLACEHOLDER = re.compile(r"\{[^{}]*\}")
_LANGUAGE_TAG = re.compile(r"[a-z]{2,3}(-[a-z]{4})?(-([a-z]{2}|\d{3}))?(-u(-[a-z\d]{2,8})+)?", re.IGNORECASE)

log = logging.getLogger("lumamark")


def render_page(
    name: str | None = None, logo: StrPath | None = None, wording: StrPath | None = None
) -> bytes:
    """Return the page's HTML. It holds all three, so it can speak even when the server has stopped."""
    words = json.loads((STATIC / "wording.json").read_bytes())
    if wording is not None:
        words |= _read_wording(wording, words)
    source = (Path(__file__).parent / "kiosk.html").read_text("utf-8")
    template = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined)
    address = "static/icon.svg" if logo is None else _read_logo(logo)
    return template.render(name=name or "lumamark", logo=address, words=words).encode(errors="replace")


def _read_logo(path: StrPath) -> str:
    data = read_file(path, _MAX_BYTES, "logo")
    if re.match(rb"(\xef\xbb\xbf)?\s*(?=<).*?<svg[\s>]", data, re.DOTALL):
        kind = "svg+xml"
    else:
        with naming(path):
            if (kind := formats.sniff(data)) not in _LOGO_FORMATS:
                raise FileError(f"browsers do not show {kind.upper()}; give the logo as PNG, SVG or JPEG")
            next(formats.views(data, 1))
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def _read_wording(path: StrPath, english: dict[str, str]) -> dict[str, str]:
    data = read_file(path, _MAX_BYTES, "wording file")
    with naming(path):
        try:
            words = json.loads(data, object_pairs_hook=_without_repeats)
        except UnicodeDecodeError:
            raise FileError("not UTF-8 text; save it as that") from None
        except (ValueError, RecursionError) as error:
            raise FileError(f"not JSON: {error}") from None
        if not isinstance(words, dict):
            raise FileError("must be one JSON object, as /static/wording.json is")
        for key, text in words.items():
            _check_entry(key, text, english)
    if words.get("language", "en")[:2].lower() != "en" and (missing := sorted(english.keys() - words.keys())):
        log.warning("%s lacks these entries, which stay in English: %s", path, ", ".join(missing))
    return words


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    entries: dict[str, Any] = {}
    for key, value in pairs:
        if entries.setdefault(key, value) != value:
            raise FileError(f"{key!r} is given twice")
    return entries


def _check_entry(key: str, text: object, english: dict[str, str]) -> None:
    if key not in english:
        raise FileError(f"the page has no entry {key!r}; /static/wording.json lists them")
    if not isinstance(text, str) or not text.strip():
        raise FileError(f"{key!r} must be some text in quotes")
    if set(_PLACEHOLDER.findall(text)) != (wanted := set(_PLACEHOLDER.findall(english[key]))):
        raise FileError(f"{key!r} must have these placeholders: {', '.join(sorted(wanted)) or 'none'}")
    if key == "language" and not _LANGUAGE_TAG.fullmatch(text):
        raise FileError(f"'language' is a tag such as de or pt-BR, not {text!r}")
    if key == "direction" and text not in ("ltr", "rtl"):
        raise FileError(f"'direction' is ltr or rtl, not {text!r}")
