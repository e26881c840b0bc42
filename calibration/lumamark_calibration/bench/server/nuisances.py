"""Clients that stall or leave, as those on a bad network do."""

from __future__ import annotations

import itertools
import socket
import threading
from collections import Counter, deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

_HEAD = b"POST /v1/verify HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
_STALLED_UPLOADS = 4  # enough to fill the server's memory for uploads
_STALLED_HEADS = 64
_PATIENCE_S = (0, 0.01, 0.03, 0.1)  # before a client leaves
_PAUSE_S = 0.25


@contextmanager
def nuisances(port: int, unmarked: bytes, max_body_bytes: int) -> Iterator[Counter[str]]:
    """Keep them coming until the block ends, and count them. An unmarked picture asks for the longest search."""
    done, counts = threading.Event(), Counter[str]()
    uploads: deque[socket.socket] = deque()
    almost_all = _HEAD % max_body_bytes + bytes(max_body_bytes - 1)

    def connect(kind: str, data: bytes) -> socket.socket:
        counts[kind] += 1
        link = socket.create_connection(("127.0.0.1", port))
        with suppress(ConnectionError):
            link.sendall(data)
        return link

    def keep_coming() -> None:
        for patience_s in itertools.cycle(_PATIENCE_S):
            with connect("left before the answer", _HEAD % len(unmarked) + unmarked):
                done.wait(patience_s)
            if not patience_s:
                uploads.append(connect("stalled in the upload", almost_all))
                uploads.popleft().close()
            if done.wait(_PAUSE_S - patience_s):
                return

    heads = [connect("stalled in the headers", _HEAD[:30]) for _ in range(_STALLED_HEADS)]
    uploads.extend(connect("stalled in the upload", almost_all) for _ in range(_STALLED_UPLOADS))
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(keep_coming)
        try:
            yield counts
        finally:
            done.set()
            coming.result()
            for link in (*heads, *uploads):
                link.close()
