"""Colour spaces that files name by code (ITU-T H.273), for the formats that know only ICC profiles."""

from __future__ import annotations

import struct

import numpy as np

from lumamark.errors import InputError
from lumamark.media.images.picture import ColourSpace, by_bands

BT709, UNSPECIFIED, SRGB, PQ, HLG = 1, 2, 13, 16, 18
_D65, _ILLUMINANT_C, _P3 = (0.3127, 0.3290), (0.310, 0.316), (0.680, 0.320, 0.265, 0.690, 0.150, 0.060)
_PRIMARIES = {
    BT709: (*_D65, 0.640, 0.330, 0.300, 0.600, 0.150, 0.060),
    4: (*_ILLUMINANT_C, 0.67, 0.33, 0.21, 0.71, 0.14, 0.08),
    5: (*_D65, 0.64, 0.33, 0.29, 0.60, 0.15, 0.06),
    **dict.fromkeys((6, 7), (*_D65, 0.630, 0.340, 0.310, 0.595, 0.155, 0.070)),
    8: (*_ILLUMINANT_C, 0.681, 0.319, 0.243, 0.692, 0.145, 0.049),
    9: (*_D65, 0.708, 0.292, 0.170, 0.797, 0.131, 0.046),
    11: (0.314, 0.351, *_P3),
    12: (*_D65, *_P3),
    22: (*_D65, 0.630, 0.340, 0.295, 0.605, 0.155, 0.077),
}
_SHOWN_AS_SRGB = (0, 1, UNSPECIFIED, 3, 6, 7, 11, 12, SRGB, 14, 15)  # as browsers show video's curves
_GAMMAS = {4: 2.2, 5: 2.8, 8: 1.0, 17: 2.6}
_SRGB_CURVE = (2.4, 1 / 1.055, 0.055 / 1.055, 1 / 12.92, 0.04045)
_D50 = (0.9642, 1.0, 0.8249)
_BRADFORD = ((0.8951, 0.2664, -0.1614), (-0.7502, 1.7135, 0.0367), (0.0389, -0.0685, 1.0296))
_PAPER_WHITE_NITS = 203  # ITU-R BT.2408
_PEAK_NITS = 1000  # of the display that HDR is graded for
_CURVE_POINTS = 1024


def from_codes(primaries: int, transfer: int, limited_range: bool = False) -> ColourSpace | None:
    """Return the colour space of two H.273 codes, or None for sRGB."""
    space = ColourSpace(
        BT709 if primaries in (0, UNSPECIFIED, 3) else primaries,
        SRGB if transfer in _SHOWN_AS_SRGB else transfer,
        limited_range,
    )
    return None if space == ColourSpace(BT709, SRGB) else space


def from_gamma(gamma: float | None, chromaticities: tuple[float, ...] | None) -> ColourSpace | None:
    """Return the colour space of a PNG's gAMA and cHRM, or None for the values that stand for sRGB."""
    usual = not chromaticities or np.allclose(chromaticities, _PRIMARIES[BT709], atol=0.002)
    if usual and (not gamma or abs(gamma - 2.2) < 0.02):
        return None
    return ColourSpace(
        BT709 if usual or not chromaticities else chromaticities, round(gamma, 4) if gamma else SRGB
    )


def codes(space: ColourSpace | None) -> tuple[int, int] | None:
    """Return the H.273 codes of a colour space, if it has them."""
    space = space or ColourSpace(BT709, SRGB)
    if isinstance(space.primaries, int) and isinstance(space.transfer, int):
        return space.primaries, space.transfer
    return None


def is_hdr(space: ColourSpace | None) -> bool:
    return space is not None and isinstance(space.transfer, int) and space.transfer in (PQ, HLG)


def hdr_of_profile(icc: bytes | None) -> ColourSpace | None:
    """Return the HDR colour space that a profile names in its cicp tag."""
    tag = _tag(icc or b"", b"cicp")
    space = from_codes(tag[8], tag[9], not tag[11]) if len(tag) >= 12 else None
    return space if is_hdr(space) else None


def tone_mapped(colour: np.ndarray, space: ColourSpace) -> np.ndarray:
    """Return HDR grey or RGB as 8-bit sRGB."""
    light = _light(np.linspace(0, 1, 1 << 8 * colour.itemsize), space).astype(np.float32)
    to_srgb = (np.linalg.inv(_to_xyz(BT709)[0]) @ _to_xyz(space.primaries)[0]).astype(np.float32)

    def convert(band: np.ndarray) -> np.ndarray:
        linear = light[band] if band.ndim == 2 else np.einsum("ij,hwj->hwi", to_srgb, light[band])
        shown = _squeezed(np.maximum(linear, 0))
        return np.rint(255 * np.where(shown > 0.0031308, 1.055 * shown ** (1 / 2.4) - 0.055, 12.92 * shown))

    return by_bands(convert, None, colour, dtype=np.uint8)


def profile(space: ColourSpace, grey: bool) -> bytes:
    """Return an ICC profile of a colour space. One of HDR has its codes, and a tone map for other viewers."""
    gamma = _gamma(space)
    if is_hdr(space) or space.limited_range:
        light = _light(np.linspace(0, 1, _CURVE_POINTS), space)
        table = np.rint(65535 * (_squeezed(light) if is_hdr(space) else light)).astype(">u2")
        curve = b"curv" + struct.pack(">II", 0, _CURVE_POINTS) + table.tobytes()
    else:
        curve = b"para" + struct.pack(">IHH", 0, 0 if gamma else 3, 0) + _fixed(gamma or _SRGB_CURVE)
    more = {}
    if is_hdr(space) and not grey and (known := codes(space)):
        more[b"cicp"] = b"cicp\0\0\0\0" + bytes([*known, 0, not space.limited_range])
    primaries = "of its own" if isinstance(space.primaries, tuple) else space.primaries
    transfer = {SRGB: "sRGB", PQ: "SMPTE ST 2084 (PQ)", HLG: "HLG"}.get(space.transfer)  # type: ignore[arg-type]
    name = f"H.273 primaries {primaries}, " + (f"gamma {gamma:g}" if gamma else f"{transfer} curve")
    return _profile(name, None if grey else space.primaries, curve, more)


def is_grey_profile(icc: bytes | None) -> bool:
    return icc is not None and icc[16:20] == b"GRAY"


def rgb_profile(grey_icc: bytes) -> bytes | None:
    """Return an RGB profile that shows greys as a grey profile does. Viewers ignore that one on RGB."""
    curve = _tag(grey_icc, b"kTRC")
    return _profile("RGB with a grey profile's curve", BT709, curve, {}) if curve else None


def _gamma(space: ColourSpace) -> float | None:
    if isinstance(space.transfer, float):
        return space.transfer
    if space.transfer not in (SRGB, PQ, HLG, *_GAMMAS):
        raise InputError(f"the transfer curve {space.transfer} of H.273 cannot be converted; keep the format")
    return _GAMMAS.get(space.transfer)


def _light(signal: np.ndarray, space: ColourSpace) -> np.ndarray:
    """Return the light of samples from 0 to 1, where 1 is paper white. The HDR curves are ITU-R BT.2100's."""
    if space.limited_range:
        signal = np.clip((signal * 255 - 16) / 219, 0, 1)
    if gamma := _gamma(space):
        return signal**gamma
    if space.transfer == PQ:
        root = signal ** (32 / 2523)
        ratio = np.maximum(root - 107 / 128, 0) / (2413 / 128 - 2392 / 128 * root)
        return 10_000 / _PAPER_WHITE_NITS * ratio ** (8192 / 1305)
    if space.transfer == HLG:
        scene = np.where(
            signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        )
        return _PEAK_NITS / _PAPER_WHITE_NITS * scene**1.2
    power, gain, offset, slope, joint = _SRGB_CURVE
    return np.where(signal < joint, slope * signal, (gain * signal + offset) ** power)


def _squeezed(light: np.ndarray) -> np.ndarray:
    """Show paper white at half of white, as browsers do, and bend the highlights smoothly into the rest."""
    headroom = _PEAK_NITS / _PAPER_WHITE_NITS - 1
    above = np.clip(light - 1, 0, headroom)
    return (np.minimum(light, 1) + above / (above + 1 - above / headroom)) / 2


def _to_xyz(primaries: int | tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return the matrix from linear RGB to XYZ under D50, and the part of it that adapts the white."""
    points = _PRIMARIES.get(primaries) if isinstance(primaries, int) else primaries
    x, y = np.reshape(points or np.zeros(8), (4, 2)).T
    xyz = np.array([x, y, 1 - x - y])
    if y[0] <= 0 or abs(np.linalg.det(xyz[:, 1:])) < 1e-3:
        raise InputError(f"the colour primaries {primaries} cannot be converted; keep the format")
    white, cones = xyz[:, 0] / y[0], np.array(_BRADFORD)
    adaptation = np.linalg.inv(cones) @ np.diag(cones @ _D50 / (cones @ white)) @ cones
    return adaptation @ (xyz[:, 1:] * np.linalg.solve(xyz[:, 1:], white)), adaptation


def _fixed(numbers: object) -> bytes:
    return np.rint(np.clip(np.ravel(np.asarray(numbers)), -32767, 32767) * 65536).astype(">i4").tobytes()


def _tag(icc: bytes, name: bytes) -> bytes:
    count = min(int.from_bytes(icc[128:132], "big"), max(0, len(icc) - 132) // 12)
    table = struct.iter_unpack(">4sII", icc[132 : 132 + 12 * count])
    return next((icc[start : start + size] for tag, start, size in table if tag == name), b"")


def _profile(
    name: str, primaries: int | tuple[float, ...] | None, curve: bytes, more: dict[bytes, bytes]
) -> bytes:
    """Return an ICC 4.4 display profile: grey, or a matrix and one curve."""

    def text(words: str) -> bytes:
        return (
            b"mluc"
            + struct.pack(">3I4s2I", 0, 1, 12, b"enUS", 2 * len(words), 28)
            + words.encode("utf-16-be")
        )

    tags = {
        b"desc": text(name),
        b"cprt": text("No copyright"),
        b"wtpt": b"XYZ \0\0\0\0" + _fixed(_D50),
        **more,
    }
    if primaries is None:
        tags[b"kTRC"] = curve
    else:
        matrix, adaptation = _to_xyz(primaries)
        tags[b"chad"] = b"sf32\0\0\0\0" + _fixed(adaptation)
        for letter, column in zip((b"r", b"g", b"b"), matrix.T, strict=True):
            tags |= {letter + b"XYZ": b"XYZ \0\0\0\0" + _fixed(column), letter + b"TRC": curve}
    start, table, body = 132 + 12 * len(tags), b"", b""
    for tag, value in tags.items():
        if value is not curve or curve not in body:
            body += value + bytes(-len(value) % 4)
        table += struct.pack(">4sII", tag, start + body.rindex(value), len(value))
    kind = b"GRAY" if primaries is None else b"RGB "
    header = struct.pack(
        ">I4xI4s4s4s6H4s28x",
        start + len(body),
        0x04400000,
        b"mntr",
        kind,
        b"XYZ ",
        2000,
        1,
        1,
        0,
        0,
        0,
        b"acsp",
    )
    return (header + _fixed(_D50)).ljust(128, b"\0") + struct.pack(">I", len(tags)) + table + body
