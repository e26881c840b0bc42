"""What keeps other web sites away from a server, and from its page."""

from __future__ import annotations

import ipaddress
import socket
from collections.abc import Collection, Iterable
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from lumamark.errors import InputError

ANY = "*"

_POLICY = b"default-src 'self'; img-src 'self' data: blob:; base-uri 'none'; frame-ancestors 'none'"
_HEADERS = [
    (b"content-security-policy", _POLICY),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),  # or a browser might keep an answer on its disk
]
_EXPOSED = ["Lumamark-Payload", "Lumamark-Key-Id", "Lumamark-Notes", "Retry-After"]
_USUAL_PORTS = {"http": 80, "https": 443}


def parse_origin(text: str) -> str:
    """Return an origin as a browser sends it."""
    if text == ANY:
        return text
    try:
        url = urlsplit(text)
        if url.hostname and not (url.path.strip("/") or url.query or url.username or ANY in url.netloc):
            name = f"[{url.hostname}]" if ":" in url.hostname else url.hostname.encode("idna").decode()
            port = "" if url.port in (None, _USUAL_PORTS.get(url.scheme)) else f":{url.port}"
            if url.scheme:
                return f"{url.scheme}://{name}{port}"
    except ValueError:
        pass
    raise InputError(f"an origin is a scheme and a host, such as https://news.example, or *; not {text!r}")


def parse_host(text: str) -> str:
    """Return a name as `Guard` compares it."""
    if "/" in text or (ANY in text and text != ANY):
        raise InputError(f"a host is one whole name, such as check.example, or *; not {text!r}")
    try:
        return _name_in(text).encode("idna").decode()
    except UnicodeError:
        raise InputError(f"{text!r} is not a host's name") from None


def _name_in(host: str) -> str:
    """Take the port, an IPv6 address's brackets and a last dot from a Host header."""
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    return name.lower().removesuffix(".")


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True


class Guard:
    """ASGI middleware. A site that points its own DNS name at the server is refused by that name.

    CORS only hides an answer from another site's page, so that page's request is also refused before any work.
    """

    def __init__(self, app: ASGIApp, hosts: Iterable[str], origins: Collection[str]) -> None:
        machine = socket.gethostname().lower()
        self._names, self._origins = {"localhost", machine, f"{machine}.local", *hosts}, origins
        self._app = app
        if origins:
            self._app = CORSMiddleware(
                app, list(origins), ["GET", "POST"], ["Authorization"], expose_headers=_EXPOSED
            )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        app, headers = self._app, Headers(scope=scope)
        name = _name_in(headers.get("host", "localhost"))
        if not (name in self._names or ANY in self._names or _is_address(name)):
            error = f"this server does not answer to the name {name!r}; --allow-host adds a name"
            app = JSONResponse({"error": error}, 421)
        elif scope["method"] not in ("GET", "HEAD") and not self._allows_origin(headers):
            error = f"this server does not answer pages of {headers['origin']!r}; --allow-origin adds one"
            app = JSONResponse({"error": error}, 403)
        await app(scope, receive, with_headers)

    def _allows_origin(self, headers: Headers) -> bool:
        origin = headers.get("origin")
        return (
            origin is None  # not a browser
            or origin in self._origins
            or ANY in self._origins
            or headers.get("sec-fetch-site") == "same-origin"  # holds even if a proxy changes Host
            or origin.partition("://")[2] == headers.get("host")  # browsers omit the former over plain HTTP
        )
