"""RFC 3161 timestamps: asking an authority that the user named, and checking its answer offline."""

from __future__ import annotations

import base64
from contextlib import closing
from types import ModuleType
from typing import Any
from urllib.parse import unquote, urlsplit

from lumamark.errors import InputError, KeyFileError, TimestampError, needs_extra
from lumamark.times import utc_text

__all__ = ["TimestampAuthority", "TimestampError", "existed_by"]

MAX_RESPONSE_BYTES = 1 << 16  # a token with a chain of three certificates has about 6 kB


class TimestampAuthority:
    """An authority's URL, and the PEM text of the `roots` that its answers must chain to.

    Only that host is called: no redirect is followed and no proxy is used. It is sent a hash, and no content.
    """

    def __init__(self, url: str, roots: str, *, timeout_s: float = 20.0) -> None:
        _library()
        try:
            self._url = parts = urlsplit(url)
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                raise ValueError("another kind of address")
        except ValueError:
            raise InputError(
                "a timestamp authority's address is http://HOST/... or https://HOST/..."
            ) from None
        self.name = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"  # without any secret
        self.roots, self._certificates, self._timeout_s = roots, _certificates(roots), timeout_s

    def stamp(self, message: bytes) -> bytes:
        """Return the authority's checked TimeStampResp, in DER, for a message's SHA-256."""
        library = _library()
        request = library.TimestampRequestBuilder(message, library.HashAlgorithm.SHA256).build()
        try:
            response = self._post(request.as_bytes())
            _checked(response, message, self._certificates, request.nonce)
        except TimestampError as error:
            raise TimestampError(f"{self.name}: no timestamp: {error}") from error
        return response

    def _post(self, body: bytes) -> bytes:
        from http.client import HTTPConnection, HTTPException, HTTPSConnection

        url, headers = self._url, {"Content-Type": "application/timestamp-query"}
        if url.username is not None:
            login = unquote(f"{url.username}:{url.password or ''}")
            headers["Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
        kind = HTTPSConnection if url.scheme == "https" else HTTPConnection
        try:
            with closing(kind(url.netloc.rpartition("@")[2], timeout=self._timeout_s)) as connection:
                connection.request("POST", f"{url.path or '/'}?{url.query}".rstrip("?"), body, headers)
                answer = connection.getresponse()
                if answer.status != 200:
                    raise TimestampError(f"the authority answered with HTTP status {answer.status}")
                response = answer.read(MAX_RESPONSE_BYTES + 1)
        except (OSError, HTTPException, UnicodeError) as error:
            cause = getattr(error, "strerror", None) or type(error).__name__
            raise TimestampError(f"cannot reach the authority: {cause}") from error
        if len(response) > MAX_RESPONSE_BYTES:
            raise TimestampError(f"the answer is longer than {MAX_RESPONSE_BYTES:,} bytes")
        return response


def existed_by(response: bytes, message: bytes, roots: str) -> str:
    """Return the UTC time by which an authority under these `roots` saw a message, or raise TimestampError."""
    return utc_text(_checked(response, message, _certificates(roots)))


def token_of(response: bytes) -> bytes:
    """Return the TimeStampToken in a checked response."""
    return _library().decode_timestamp_response(response).time_stamp_token()


def _checked(response: bytes, message: bytes, roots: list[Any], nonce: int | None = None) -> Any:
    """Return the time. Certificates are judged as of then, so a token outlives them."""
    library = _library()
    try:
        parsed = library.decode_timestamp_response(response)
        if parsed.status != library.PKIStatus.GRANTED:
            raise TimestampError(f"the authority refused, with status {parsed.status}")
        library.VerifierBuilder(roots=roots, nonce=nonce).build().verify_message(parsed, message)
        return parsed.tst_info.gen_time
    except library.VerificationError as error:
        # OpenSSL's stack of errors is too long to show.
        if "certificate verify error" in str(error):
            cause = "its authority is not under the trusted roots"
        elif "ErrorStack" in str(error):
            cause = "its signature is wrong"
        else:
            cause = "it is for another request" if "mismatch" in str(error).lower() else str(error)
        raise TimestampError(f"the timestamp does not check: {cause}") from error
    except (ValueError, OverflowError) as error:
        raise TimestampError("the answer is not an RFC 3161 timestamp") from error


def _certificates(roots: str) -> list[Any]:
    from cryptography import x509

    try:
        return x509.load_pem_x509_certificates(roots.encode())
    except ValueError as error:
        raise KeyFileError("the roots to trust for timestamps are not PEM certificates") from error


def _library() -> ModuleType:
    with needs_extra("timestamps"):
        import rfc3161_client
    return rfc3161_client
