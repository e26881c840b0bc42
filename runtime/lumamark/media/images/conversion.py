"""Fitting a picture to a format: what changes its look is converted or refused, and all else is noted.

Each step does nothing to a picture that already fits, so converting twice is converting once.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from lumamark.errors import InputError
from lumamark.media.images import colour, embedded, exif, ifd, xmp
from lumamark.media.images.picture import C2PA_PART, GAIN_PART, VIDEO_PART, Picture, to_8_bits, turned

_JPEG_EXIF_BYTES = 65527
_MOST_LOST_BITS = 3  # of data with spare bits, that a lossy format may round away beside its usual loss


@dataclass(frozen=True)
class _Holds:
    """What a format can store."""

    bits: int
    side: int  # the longest that its codec takes
    exact: bool = False  # whether it keeps every sample
    cmyk: bool = False
    alpha: bool = True
    grey_profile: bool = True
    colour_codes: bool = False
    resolution: bool = False  # outside EXIF
    iptc: bool = False
    comment: bool = False


HOLDS = {
    "jpeg": _Holds(8, 65500, cmyk=True, alpha=False, resolution=True, iptc=True, comment=True),
    "png": _Holds(16, 1_000_000, exact=True, colour_codes=True, resolution=True, iptc=True, comment=True),
    "tiff": _Holds(16, 1 << 31, exact=True, cmyk=True, iptc=True),
    "webp": _Holds(8, 16383, grey_profile=False),
    "avif": _Holds(12, 32768, grey_profile=False, colour_codes=True),
    "heic": _Holds(12, 32768, grey_profile=False, colour_codes=True),
}


def check_fits(picture: Picture, format: str) -> None:
    """Refuse a picture that `format` can neither hold nor have converted."""
    pixels, holds, name = picture.pixels, HOLDS[format], format.upper()
    shaped = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] in (2, 3, 4))
    if not shaped or not pixels.size or pixels.dtype not in (np.uint8, np.uint16):
        raise InputError(
            f"a picture is HxW or HxWx2, 3 or 4, of uint8 or uint16, not {pixels.shape} of {pixels.dtype}"
        )
    if max(pixels.shape[:2]) > holds.side:
        raise InputError(f"{name} cannot hold a side of more than {holds.side} pixels; write TIFF")
    if picture.cmyk and not holds.cmyk:
        raise InputError(f"{name} cannot hold a CMYK picture; write JPEG or TIFF")
    if picture.cmyk and picture.extra and any(picture.extra.kinds) and format != "tiff":
        raise InputError(f"{name} cannot hold this CMYK picture's transparency; write TIFF")
    if picture.has_alpha and not holds.alpha and pixels[..., -1].min() < np.iinfo(pixels.dtype).max:
        raise InputError(f"{name} cannot hold this picture's transparency; write PNG, TIFF, WebP or AVIF")


def converted(picture: Picture, format: str) -> Picture:
    """Return the picture as a file of `format` will hold it. For PNG and TIFF the pixels stay the same."""
    check_fits(picture, format)
    for step in (_parts, _unmarked_copies, _colour, _samples, _orientation, _resolution, _exif):
        picture = step(picture, format)
    return picture


def for_stamping(picture: Picture, format: str) -> Picture:
    """Convert a picture whose pixels are about to change anyway."""
    if picture.spare_bits > _MOST_LOST_BITS and not HOLDS[format].exact:
        raise InputError(
            f"holds {16 - picture.spare_bits}-bit data in 16-bit samples, "
            f"most of which {format.upper()} would round away; write PNG or TIFF"
        )
    if format == "png" != picture.format:  # few viewers read a PNG's EXIF
        picture = _upright(picture, format)
    return converted(picture, format)


def notes(picture: Picture) -> tuple[str, ...]:
    """Return what the user should be told about a converted picture."""
    return (
        *picture.changes,
        *(f"left out {part}" for part in picture.left_out),
        *(f"kept {part}, which carries no mark" for part in picture.unmarked_parts),
    )


def _noting(picture: Picture, note: str) -> Picture:
    return picture if note in picture.changes else replace(picture, changes=(*picture.changes, note))


def _leaving(picture: Picture, *parts: str) -> Picture:
    return replace(picture, left_out=tuple(dict.fromkeys(picture.left_out + parts)))


def _parts(picture: Picture, format: str) -> Picture:
    holds = HOLDS[format]
    if picture.own_parts and picture.format != format:
        picture = replace(_leaving(picture, *picture.own_parts), own_parts=(), unmarked_parts=())
    for part, names in ((GAIN_PART, xmp.GAIN_MAP_NAMES), (VIDEO_PART, xmp.VIDEO_NAMES)):
        if picture.xmp and part in picture.left_out:
            picture = replace(picture, xmp=xmp.without(picture.xmp, names))
    if picture.xmp and (packet := xmp.without(picture.xmp, xmp.MANIFEST_LINK)) != picture.xmp:
        picture = replace(_leaving(picture, C2PA_PART), xmp=packet)
    if picture.iptc and not holds.iptc:
        picture = replace(_leaving(picture, "its IPTC"), iptc=None)
    if picture.comment and not holds.comment:
        picture = replace(_leaving(picture, "its comment"), comment=None)
    if picture.light_levels and not holds.colour_codes:
        picture = replace(_leaving(picture, "its HDR light levels"), light_levels={})
    if extra := picture.extra:
        fits = (extra.samples.shape[:2], extra.samples.dtype) == (
            picture.pixels.shape[:2],
            picture.pixels.dtype,
        )
        if format != "tiff" or not fits:
            picture = replace(_leaving(picture, "its extra channels"), extra=None)
    return picture


def _unmarked_copies(picture: Picture, format: str) -> Picture:
    side = max(picture.pixels.shape[:2])
    if picture.exif and embedded.holds_copy(picture.exif, side):
        tags = ifd.read(picture.exif)
        picture = _leaving(picture, "the large preview in its EXIF")
        for directory in (tags, *tags.children.values()):
            for tag in [
                tag for tag, each in directory.fields.items() if embedded.holds_copy(each.value, side)
            ]:
                del directory.fields[tag]
                picture = _leaving(picture, _tag_part(tag))
        picture = replace(picture, exif=ifd.to_exif(tags))
    if picture.xmp and (packet := xmp.without_copies(picture.xmp, side)) != picture.xmp:
        picture = replace(_leaving(picture, "the large picture in its XMP"), xmp=packet)
    return picture


def _tag_part(tag: int) -> str:
    return "its maker note" if tag == ifd.MAKER_NOTE else f"its EXIF tag {tag}"


def _colour(picture: Picture, format: str) -> Picture:
    holds, space, name = HOLDS[format], picture.colour_space, format.upper()
    hdr = space or (colour.hdr_of_profile(picture.icc) if picture.format != format else None)
    if hdr and colour.is_hdr(hdr) and holds.bits == 8 and not picture.cmyk:
        mapped = colour.tone_mapped(picture.colour(), hdr)
        pixels = np.dstack([mapped, to_8_bits(picture.pixels[..., -1])]) if picture.has_alpha else mapped
        picture = replace(picture, pixels=pixels, colour_space=None, icc=None, bit_depth=None)
        return _noting(picture, f"{name} cannot hold HDR, so the colours were tone-mapped to sRGB")
    if space and picture.format != format:
        coded = holds.colour_codes and colour.codes(space) and (format == "png" or not space.limited_range)
        if coded and format != "png":
            if picture.icc:  # which there would override the codes
                picture = replace(_leaving(picture, "its ICC profile, for its colour codes"), icc=None)
        elif coded:  # and a profile for the viewers that do not know cICP
            picture = replace(picture, icc=picture.icc or colour.profile(space, picture.channels <= 2))
        else:
            picture = replace(picture, icc=colour.profile(space, picture.channels <= 2), colour_space=None)
            kind = "HDR colour space" if colour.is_hdr(space) else "colour space"
            picture = _noting(picture, f"its {kind} is now named by an ICC profile")
    if (
        picture.icc
        and colour.is_grey_profile(picture.icc)
        and picture.channels <= 2
        and not holds.grey_profile
    ):
        picture = replace(picture, icc=colour.rgb_profile(picture.icc))
        picture = _noting(picture, f"its grey profile became an RGB one, since viewers show {name} as RGB")
    return picture


def _samples(picture: Picture, format: str) -> Picture:
    holds = HOLDS[format]
    if picture.has_alpha and not holds.alpha:
        picture = _leaving(picture.with_pixels(picture.colour()), "its alpha channel, which was all opaque")
    if picture.pixels.dtype == np.uint16 and (picture.bit_depth or 16) > holds.bits:
        picture = _noting(picture, f"{format.upper()} holds only {holds.bits} bits a sample")
        if holds.bits == 8:
            return replace(picture, pixels=to_8_bits(picture.pixels), bit_depth=None)
        return replace(picture, bit_depth=holds.bits)
    return picture


def _orientation(picture: Picture, format: str) -> Picture:
    # Chromium ignores a WebP's EXIF, and other viewers obey it.
    if format == "webp" != picture.format:
        picture = _upright(picture, format)
    elif picture.format == "webp" != format and picture.orientation != 1:
        picture = _noting(picture, "is turned as its EXIF says, which browsers ignore in a WebP")
    if picture.applied_orientation != 1 and picture.format != format:
        picture = replace(picture, xmp=picture.xmp and xmp.upright(picture.xmp), applied_orientation=1)
        picture = _noting(picture, "turned the pixels upright, and reset the orientation")
    return replace(picture, exif=exif.with_orientation(picture.exif, picture.orientation))


def _upright(picture: Picture, format: str) -> Picture:
    turn = picture.orientation
    if turn == 1:
        return picture
    picture = replace(
        picture,
        pixels=turned(picture.pixels, turn),
        orientation=1,
        exif=exif.upright(picture.exif, turn),
        xmp=picture.xmp and xmp.upright(picture.xmp),
        dpi=picture.dpi[::-1] if picture.dpi and turn >= 5 else picture.dpi,
    )
    return _noting(
        picture, f"turned the pixels upright, as some viewers ignore the orientation in a {format.upper()}"
    )


def _resolution(picture: Picture, format: str) -> Picture:
    dpi, tagged = picture.dpi, exif.resolution(picture.exif)
    if not dpi or HOLDS[format].resolution or (tagged and np.allclose(dpi, tagged, rtol=1e-3)):
        return picture
    if tagged and picture.format != format:
        return replace(_leaving(picture, "a resolution that differs from its EXIF's"), dpi=tagged)
    usual = format != "tiff" and np.allclose(dpi, exif.USUAL_DPI, rtol=1e-3)
    return picture if usual else replace(picture, exif=exif.with_resolution(picture.exif, dpi))


def _exif(picture: Picture, format: str) -> Picture:
    """Drop what is lost where EXIF must be laid out again: in a TIFF, or to fit a JPEG's one segment."""
    too_large = format == "jpeg" and len(picture.exif or b"") > _JPEG_EXIF_BYTES
    if not picture.exif or not (too_large or format == "tiff"):
        return picture
    tags = ifd.read(picture.exif)
    picture = _leaving(
        picture, *["its EXIF thumbnail"] * tags.has_next, *["its damaged EXIF tags"] * bool(tags.unread)
    )
    directories = (tags, *tags.children.values())
    fields = [
        (len(each.value), tag, directory)
        for directory in directories
        for tag, each in directory.fields.items()
    ]
    excess = len(ifd.to_exif(tags)) - _JPEG_EXIF_BYTES if too_large else 0
    for size, tag, directory in sorted(fields, key=lambda each: -each[0]):
        if excess <= 0:
            break
        del directory.fields[tag]
        excess -= 12 + size * (size > 4)
        picture = _leaving(picture, f"{_tag_part(tag)}, which is too large for JPEG")
    return replace(picture, exif=ifd.to_exif(tags)) if too_large else picture
