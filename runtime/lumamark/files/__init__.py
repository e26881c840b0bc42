"""The public names for files: pictures' pixels and metadata, and stamping and verifying a file of any kind."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lumamark import lazy
from lumamark.files.formats import (
    decode_image,
    encode_image,
    format_for,
    is_lossless,
    read_image,
    write_image,
)
from lumamark.files.picture import MAX_PIXELS, Picture

if TYPE_CHECKING:
    from lumamark.pipeline.results import Report, Stamped
    from lumamark.pipeline.stamping import embed_bytes, embed_file
    from lumamark.pipeline.verifying import verify_bytes, verify_file

__all__ = [
    "MAX_PIXELS",
    "Picture",
    "Report",
    "Stamped",
    "decode_image",
    "embed_bytes",
    "embed_file",
    "encode_image",
    "format_for",
    "is_lossless",
    "read_image",
    "verify_bytes",
    "verify_file",
    "write_image",
]
__getattr__ = lazy.loader(
    __name__,
    {
        **dict.fromkeys(("Report", "Stamped"), "pipeline.results"),
        **dict.fromkeys(("embed_bytes", "embed_file"), "pipeline.stamping"),
        **dict.fromkeys(("verify_bytes", "verify_file"), "pipeline.verifying"),
    },
)
