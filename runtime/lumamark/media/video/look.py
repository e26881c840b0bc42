"""How a video track is shown, which a stamped copy must keep."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import count
from typing import Any

from lumamark.errors import InputError, needs_extra
from lumamark.media.video.planes import has_alpha, is_limited_range
from lumamark.media.video.pyav import Crop, container_crop, fraction

with needs_extra("video"):
    import av.filter
    from av.sidedata.sidedata import Type

_UNSPECIFIED = 2  # these codes are those of ITU-T H.273
_BT601, _BT709 = (5, 6), (1,)
_USUAL_PRIMARIES = (1, 2, 5, 6, 7)
_USUAL_TRANSFERS = (1, 2, 4, 5, 6, 7, 13)
_SD_HEIGHT = 576

# FFmpeg's side data: without the first kind a player shows something else, and the second only advises it.
_NEEDED = {
    "DISPLAYMATRIX": "rotation",
    "SPHERICAL": "360-degree projection",
    "STEREO3D": "stereo layout",
    "ICC_PROFILE": "colour profile",
}
_ADVISORY = {
    "MASTERING_DISPLAY_METADATA": "HDR mastering display",
    "CONTENT_LIGHT_LEVEL": "HDR light levels",
    "AMBIENT_VIEWING_ENVIRONMENT": "HDR viewing environment",
    "DOVI_RPU_BUFFER": "Dolby Vision metadata",
    "DYNAMIC_HDR_PLUS": "HDR10+ metadata",
    "DYNAMIC_HDR_VIVID": "HDR Vivid metadata",
    "A53_CC": "closed captions",
    "AFD": "active format description",
    "S12M_TIMECODE": "frames' time codes",
}


@dataclass(frozen=True)
class Look:
    """A track's first frame, with what it and the container say of all frames."""

    frame: Any
    pixel_aspect: Fraction
    side_data: dict[str, bytes] = field(repr=False)
    crop: Crop

    @classmethod
    def of(cls, stream: Any, frame: Any) -> Look:
        return cls(frame, fraction(stream.sample_aspect_ratio, 1), _side_data(frame), container_crop(stream))

    @property
    def shape(self) -> Fraction:
        """The width over the height, as shown."""
        return self.pixel_aspect * self.frame.width / self.frame.height

    def refuse_dolby_only(self) -> None:
        """Profile 5 has no base layer that looks right without the metadata, which a stamp makes stale."""
        if "DOVI_RPU_BUFFER" in self.side_data and self.frame.color_trc == _UNSPECIFIED:
            raise InputError("its colours need its Dolby Vision metadata; convert it to HDR10 or HLG first")

    def changes(self, copy: Look) -> Iterator[str]:
        """Yield what would make a player show `copy` differently."""
        before, after = self.frame, copy.frame
        yield from (what for name, what in _NEEDED.items() if name in self.side_data.keys() - copy.side_data)
        if self.crop != copy.crop:
            yield "crop"
        if abs(self.shape / copy.shape - 1) > 0.01:
            yield "pixel aspect"
        if before.interlaced_frame and not after.interlaced_frame:
            yield "interlacing"
        if has_alpha(before) and not has_alpha(after):
            yield "transparency"
        if is_limited_range(before) != is_limited_range(after):
            yield "full range"
        if _colours(before) != _colours(after):
            yield "colour space"

    def losses(self, copy: Look) -> Iterator[str]:
        """Yield what else `copy` lacks."""
        yield from (
            what for name, what in _ADVISORY.items() if name in self.side_data.keys() - copy.side_data
        )
        tags = ("colorspace", "color_primaries", "color_trc")
        if any(getattr(self.frame, tag) != _UNSPECIFIED == getattr(copy.frame, tag) for tag in tags):
            yield "colour tags, which are those that players assume"


def cropped(frame: Any, crop: Crop) -> Any:
    """Return a frame without these edges."""
    if not any(crop):
        return frame
    top, bottom, left, right = crop
    return _filtered(frame, ("crop", f"iw-{left + right}:ih-{top + bottom}:{left}:{top}:exact=1"))


def _filtered(frame: Any, *filters: tuple[str, str]) -> Any:
    graph = av.filter.Graph()
    graph.link_nodes(
        graph.add_buffer(template=frame, time_base=frame.time_base),
        *(graph.add(*each) for each in filters),
        graph.add("buffersink"),
    ).configure()
    graph.push(frame)
    return graph.pull()


def _colours(frame: Any) -> tuple[object, ...]:
    """Return the colour tags, with None for those that players assume of an untagged frame."""
    matrices = (_UNSPECIFIED, *(_BT709 if frame.height > _SD_HEIGHT else _BT601))
    tags = frame.colorspace, frame.color_primaries, frame.color_trc
    usual = matrices, _USUAL_PRIMARIES, _USUAL_TRANSFERS
    return tuple(None if tag in codes else tag for tag, codes in zip(tags, usual, strict=True))


def _side_data(frame: Any) -> dict[str, bytes]:
    try:
        listed = frame.side_data
    except ValueError:  # PyAV lists nothing if FFmpeg knows a kind that it does not, such as a frame's EXIF
        unknown = (("sidedata", f"mode=delete:type={len(Type) + later}") for later in range(8))
        listed = _filtered(frame, *unknown).side_data
    found: dict[str, bytes] = {}
    with suppress(IndexError):
        for entry in map(
            listed.__getitem__, count()
        ):  # a kind may come several times, and `len` counts it once
            earlier = found.get(entry.type.name, b"") if entry.type is Type.SEI_UNREGISTERED else b""
            found[entry.type.name] = earlier + bytes(entry)
    if found.get("STEREO3D", b"\0")[0] == 0:  # which states that the picture is flat
        found.pop("STEREO3D", None)
    return found
