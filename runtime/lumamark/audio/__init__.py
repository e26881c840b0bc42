"""Audio zero-watermarks: a signed certificate ties a mark to a recording, and the audio is never changed."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from lumamark.audio.basis import Basis
from lumamark.audio.certificate import Certificate, CertificateError, Mark, certificate_files
from lumamark.audio.decoding import from_file
from lumamark.audio.matching import AudioRecord, Match, best_first, match_chunks
from lumamark.audio.registration import register_chunks
from lumamark.audio.stream import from_samples
from lumamark.signing import PublicKey, SigningKey
from lumamark.storage import StrPath

__all__ = [
    "AudioRecord",
    "Basis",
    "Certificate",
    "CertificateError",
    "Match",
    "load_certificates",
    "register",
    "register_file",
    "search",
    "search_file",
    "verify",
    "verify_file",
]


def register(
    samples: np.ndarray, sample_rate: float, mark: Mark, signer: SigningKey, *, basis: Basis | None = None
) -> Certificate:
    """Certify that `mark`, 1 to 32 bytes or a 32x32 binary logo, belongs to a recording of 3 s or more.

    `samples` is (time,), (time, channels) or (channels, time): floats with a full scale of 1, or integer PCM.
    """
    return register_chunks(from_samples(samples, sample_rate), mark, signer, basis)


def verify(
    samples: np.ndarray,
    sample_rate: float,
    certificate: Certificate,
    public_key: PublicKey,
    *,
    basis: Basis | None = None,
) -> Match:
    """Say whether a clip is a copy of the recording that the owner of `public_key` certified, and where."""
    return match_chunks(from_samples(samples, sample_rate), [certificate], public_key, basis)[0]


def search(
    samples: np.ndarray,
    sample_rate: float,
    certificates: Iterable[Certificate],
    public_key: PublicKey,
    *,
    basis: Basis | None = None,
) -> list[Match]:
    """Verify a clip against many certificates at once. Returns the matches that were found, best first.

    It compares each one. For more than a hundred or so, `lumamark.records.Catalogue` is faster.
    """
    return best_first(match_chunks(from_samples(samples, sample_rate), list(certificates), public_key, basis))


def register_file(
    path: StrPath, mark: Mark, signer: SigningKey, *, basis: Basis | None = None
) -> Certificate:
    """`register` an audio file or a video's sound track, in bounded memory."""
    return register_chunks(from_file(path, whole=True), mark, signer, basis)


def verify_file(
    path: StrPath, certificate: Certificate, public_key: PublicKey, *, basis: Basis | None = None
) -> Match:
    """`verify` an audio file or a video's sound track, in bounded memory."""
    return match_chunks(from_file(path), [certificate], public_key, basis)[0]


def search_file(
    path: StrPath, certificates: Iterable[Certificate], public_key: PublicKey, *, basis: Basis | None = None
) -> list[Match]:
    """`search` for an audio file or a video's sound track, in bounded memory."""
    return best_first(match_chunks(from_file(path), list(certificates), public_key, basis))


def load_certificates(folder: StrPath) -> list[Certificate]:
    """Read every certificate under a folder, in order of path. Other files are passed over."""
    return [Certificate.load(path) for path in certificate_files(folder)]
