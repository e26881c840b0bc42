"""The server's manifest: checked on every read and, if the server stamps, added to."""

from __future__ import annotations

import importlib
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lumamark.errors import FileError
from lumamark.keys import Key
from lumamark.pipeline.results import Report, Stamped
from lumamark.provenance import Manifest
from lumamark.server.refusals import Refusal

log = logging.getLogger("lumamark.server")


class Listings:
    """Its methods wait for the disk, so call them from a thread."""

    def __init__(self, path: str, write: bool) -> None:
        self._path, self._write = Path(path), write
        self._lock = threading.Lock()
        self._version = self._version_on_disk()
        self._manifest = Manifest(path, write=write, wait=False)
        importlib.import_module("lumamark.records.fingerprint")  # too slow for the first request

    def check(self, report: Report) -> Report:
        """Add what the manifest says of each mark. Lines that another program has added since count too."""
        with self._using():
            checked = report.against(self._manifest)
            if all(checked.listings) or self._write or (version := self._version_on_disk()) == self._version:
                return checked
            stale, self._manifest, self._version = self._manifest, Manifest(self._path), version
            stale.close()
            return report.against(self._manifest)

    def unused_id(self, key: Key) -> bytes:
        with self._using():
            return self._manifest.unused_id(key)

    def add(self, source: bytes, stamped: Stamped) -> None:
        """List a picture, with no name: one that a client chose has no place in the owner's records."""
        with self._using():
            self._manifest.add("-", "-", source, stamped)

    def close(self) -> None:
        self._manifest.close()

    def _version_on_disk(self) -> tuple[int, int] | None:
        try:
            status = self._path.stat()
        except OSError:
            return None
        return status.st_size, status.st_mtime_ns

    @contextmanager
    def _using(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except FileError as error:
            log.error("%s", error)
            raise Refusal("the server cannot use its manifest; its log has the cause", 500) from error
