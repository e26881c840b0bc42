"""The signed certificate file. docs/formats/audio.md specifies it."""

from __future__ import annotations

import hashlib
import os
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from lumamark.audio.stream import RATE
from lumamark.errors import FileError, InputError, LumamarkError, naming
from lumamark.signing import SIGNATURE_BYTES, PublicKey, SigningKey
from lumamark.storage import StrPath, read_file, write_file

if TYPE_CHECKING:
    from lumamark.timestamps import TimestampAuthority

SUFFIX = ".lmcert"
LOGO_SIDE = 32
MAX_MARK_BYTES = 32
_MAGIC = b"LMAC"
_VERSION = 1
_TIMESTAMPED = b"LMAC\x02"  # then a version 1 certificate's length, that certificate, and its timestamp
_ENVELOPE_BYTES = len(_TIMESTAMPED) + 4
_HEADER = struct.Struct("<4sBBB32s32sIII")
_BYTES, _LOGO = 0, 1
_LOGO_BYTES = LOGO_SIDE * LOGO_SIDE // 8
_FEATURE_MASK, _LANDMARK_BIT, _KEY_BIT = 0x3F, 6, 7
_FILE_LIMIT_BYTES = 1 << 24  # 24 hours take 14 MB

Mark = bytes | np.ndarray


class CertificateError(LumamarkError):
    """A certificate that is damaged, altered, or made with a basis that is not at hand."""


@dataclass(frozen=True)
class Cells:
    """The places where a recording's bits are read, in order of time."""

    starts: np.ndarray  # int32 (frames + 1,): the cells of frame f are starts[f]:starts[f + 1]
    features: np.ndarray  # uint8 (cells,)
    signs: np.ndarray  # int8 (cells,): +1 where the change is positive, which is bit 1, or else -1
    is_landmark: np.ndarray  # bool (cells,): the strongest, which count double in a search and make the index

    @property
    def symbols(self) -> np.ndarray:
        """Twice each cell's feature, plus its bit: uint8 (cells,)."""
        return 2 * self.features + (self.signs > 0)


def checked_mark(mark: Mark) -> Mark:
    """Return a caller's mark as bytes, or as a 32x32 bool array."""
    if isinstance(mark, bytes | bytearray | memoryview):
        if not 1 <= len(bytes(mark)) <= MAX_MARK_BYTES:
            raise InputError(f"a mark is 1 to {MAX_MARK_BYTES} bytes, not {len(bytes(mark))}")
        return bytes(mark)
    if not isinstance(mark, np.ndarray):
        raise InputError(f"a mark is bytes or a 32x32 NumPy array, not {type(mark).__name__}")
    if mark.shape != (LOGO_SIDE, LOGO_SIDE) or not any(np.isin(mark, (0, on)).all() for on in (1, 255)):
        raise InputError(
            f"a logo is 32x32 and holds only 0 and 1, or 0 and 255; this {mark.dtype} array of shape "
            f"{mark.shape} is not one, but lumamark.logo.to_logo(picture, 32, 32) reduces any picture"
        )
    return mark != 0


def packed_mark(mark: Mark) -> bytes:
    return mark if isinstance(mark, bytes) else np.packbits(mark).tobytes()


def _repeated_bits(packed: bytes, count: int) -> np.ndarray:
    return np.unpackbits(np.frombuffer(packed * (count // (8 * len(packed)) + 1), np.uint8), count=count)


class Certificate:
    """A signer's statement that ties a mark to a recording.

    `Certificate(data)` parses the bytes that `bytes(certificate)` gives, and checks that they are as `signer`
    signed them. Whether that signer is trusted is for `verify` to decide.
    """

    def __init__(self, data: bytes, *, _just_signed: bool = False) -> None:
        self._file = data = bytes(data)
        self.timestamp: bytes | None = None  # an RFC 3161 response, which `existed_by` checks
        if data.startswith(_TIMESTAMPED):
            end = _ENVELOPE_BYTES + int.from_bytes(data[len(_TIMESTAMPED) : _ENVELOPE_BYTES], "little")
            data, self.timestamp = data[_ENVELOPE_BYTES:end], data[end:]
            if not self.timestamp:
                raise CertificateError("the certificate is cut short")
        if not data.startswith(_MAGIC):
            raise CertificateError("not a lumamark audio certificate")
        if len(data) < _HEADER.size + SIGNATURE_BYTES:
            raise CertificateError("the certificate is cut short")
        _, version, kind, mark_bytes, signer, basis_hash, samples, frames, cells = _HEADER.unpack_from(data)
        if version != _VERSION:
            raise CertificateError(f"a version {version} certificate; a later lumamark may read it")
        size = _HEADER.size + mark_bytes + frames + cells + SIGNATURE_BYTES
        if len(data) != size:
            raise CertificateError(f"the certificate is damaged: it has {len(data):,} bytes of {size:,}")
        self.signer = PublicKey(signer)
        if not _just_signed and not self.signer.verifies(data[-SIGNATURE_BYTES:], data[:-SIGNATURE_BYTES]):
            raise CertificateError("the certificate is damaged or altered: its signature does not check")
        self._data = data
        self._is_logo = kind == _LOGO
        self._mark = data[_HEADER.size : _HEADER.size + mark_bytes]
        self._counts = np.frombuffer(data, np.uint8, frames, _HEADER.size + mark_bytes)
        self._codes = np.frombuffer(data, np.uint8, cells, _HEADER.size + mark_bytes + frames)
        self.basis_sha256: str = basis_hash.hex()
        self.duration_s: float = samples / RATE
        mark_fits = {_BYTES: 1 <= mark_bytes <= MAX_MARK_BYTES, _LOGO: mark_bytes == _LOGO_BYTES}.get(kind)
        if (
            not mark_fits
            or cells == 0
            or self._counts.sum() != cells
            or self._counts.max() > _FEATURE_MASK + 1
        ):
            raise CertificateError("the certificate is signed but malformed: its fields disagree")

    @classmethod
    def sign(
        cls, cells: Cells, samples: int, mark: Mark, basis_sha256: str, signer: SigningKey
    ) -> Certificate:
        """Lay out and sign the certificate of a recording of `samples` samples at 8 kHz."""
        packed = packed_mark(mark)
        key = (cells.signs > 0) ^ _repeated_bits(packed, len(cells.signs))
        codes = cells.features | cells.is_landmark.view(np.uint8) << _LANDMARK_BIT | key << _KEY_BIT
        counts = np.diff(cells.starts).astype(np.uint8)
        kind = _BYTES if isinstance(mark, bytes) else _LOGO
        names = (signer.public_key.raw, bytes.fromhex(basis_sha256))
        header = _HEADER.pack(_MAGIC, _VERSION, kind, len(packed), *names, samples, len(counts), len(codes))
        body = header + packed + counts.tobytes() + codes.tobytes()
        return cls(body + signer.sign(body), _just_signed=True)  # a check would slow short clips

    @classmethod
    def load(cls, path: StrPath) -> Certificate:
        """Read a file that `save` wrote."""
        data = read_file(path, _FILE_LIMIT_BYTES, "certificate")
        with naming(path):
            return cls(data)

    def save(self, path: StrPath, *, overwrite: bool = False) -> None:
        """Write the certificate, whole or not at all."""
        write_file(path, self._file, overwrite=overwrite)

    def __bytes__(self) -> bytes:
        return self._file

    def timestamped(self, authority: TimestampAuthority) -> Certificate:
        """Return the certificate with the authority's word that it exists now."""
        if self.timestamp is not None:
            raise InputError("this certificate has a timestamp, and a later one would prove less")
        size = len(self._data).to_bytes(4, "little")
        return Certificate(_TIMESTAMPED + size + self._data + authority.stamp(self._data))

    def existed_by(self, roots: str) -> str | None:
        """Return its timestamp's UTC time, if it has one. TimestampError if the PEM `roots` do not vouch for it."""
        from lumamark.timestamps import existed_by

        return None if self.timestamp is None else existed_by(self.timestamp, self._data, roots)

    @property
    def digest(self) -> bytes:
        """The SHA-256 that names it, with or without its timestamp."""
        return hashlib.sha256(self._data).digest()

    @property
    def mark(self) -> Mark:
        """The signed mark: bytes, or a 32x32 bool logo."""
        if not self._is_logo:
            return self._mark
        return np.unpackbits(np.frombuffer(self._mark, np.uint8)).reshape(LOGO_SIDE, LOGO_SIDE).astype(bool)

    @property
    def cells(self) -> Cells:
        """The cells, with the bits that the recording had: the zero-watermark key XOR the mark."""
        bits = (self._codes >> _KEY_BIT) ^ _repeated_bits(self._mark, len(self._codes))
        starts = np.zeros(len(self._counts) + 1, np.int32)
        np.cumsum(self._counts, dtype=np.int32, out=starts[1:])
        is_landmark = (self._codes & 1 << _LANDMARK_BIT) != 0
        return Cells(starts, self._codes & _FEATURE_MASK, 2 * bits.view(np.int8) - 1, is_landmark)


def certificate_files(folder: StrPath) -> list[Path]:
    """List the certificates under a folder: files named *.lmcert, and others that begin like one."""

    def refuse(error: OSError) -> None:
        raise FileError(f"{error.filename}: cannot list this folder: {error.strerror}") from error

    found = []
    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if not name.startswith(".")]
        found += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(filter(_is_certificate, found))


def _is_certificate(path: Path) -> bool:
    if not path.is_file():
        return False
    if path.suffix.lower() == SUFFIX:
        return True
    try:
        with path.open("rb") as file:
            return file.read(len(_MAGIC)) == _MAGIC
    except OSError:
        return True  # it may be one, and loading it names the fault
