"""The public names for files: pictures' pixels and metadata, and stamping and verifying a file of any kind."""

from lumamark.media.images.formats import (
    decode_image,
    encode_image,
    format_for,
    is_lossless,
    read_image,
    write_image,
)
from lumamark.media.images.picture import MAX_PIXELS, Picture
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
