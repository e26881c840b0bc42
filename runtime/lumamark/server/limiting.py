"""Each client's share of the server: a leaky bucket, and a bound on its requests in flight."""

from __future__ import annotations

import ipaddress
import logging
import math
import time
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from starlette.requests import Request

from lumamark.server.refusals import Refusal

DEFAULT_PER_MINUTE = 300  # the kiosk page sends at most 240
MAX_IN_FLIGHT = 8
MAX_CLIENTS = 100_000
_BURST_S = 12  # a client may send this many seconds' worth at once

log = logging.getLogger("lumamark")


def default_rate(address: str, proxied: bool) -> int:
    """Return the requests a minute for a server on this IP address. 0 is no limit."""
    return 0 if ipaddress.ip_address(address).is_loopback and not proxied else DEFAULT_PER_MINUTE


def in_both_forms(networks: Iterable[str]) -> list[str]:
    """Add each IPv4 network as a server that listens on IPv6 sees it."""
    given = list(map(ipaddress.ip_network, networks))
    mapped = [f"::ffff:{each.network_address}/{96 + each.prefixlen}" for each in given if each.version == 4]
    return [*map(str, given), *mapped]


def client_of(host: str) -> str:
    """Return who is counted for an address. One IPv6 subscriber has a whole /64."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return "unknown"
    if isinstance(address, ipaddress.IPv6Address):
        return str(address.ipv4_mapped or ipaddress.IPv6Network((int(address), 64), strict=False))
    return str(address)


class Limiter:
    def __init__(self, per_minute: int, proxied: bool, clock: Callable[[], float] = time.monotonic) -> None:
        self._per_minute, self._clock = per_minute, clock
        self._may_warn = not proxied
        self._empty_at: OrderedDict[str, float] = OrderedDict()  # the longest unseen comes first
        self._in_flight: Counter[str] = Counter()

    @contextmanager
    def admit(self, request: Request) -> Iterator[None]:
        """Count a request until the block ends, or refuse it."""
        if not self._per_minute:
            yield
            return
        if self._may_warn and "x-forwarded-for" in request.headers:
            self._may_warn = False
            log.warning("a request came by way of a proxy, whose clients share one rate limit; see --proxy")
        client = client_of(request.client.host if request.client else "")
        if self._in_flight[client] >= MAX_IN_FLIGHT:
            raise Refusal(f"a client may have {MAX_IN_FLIGHT} requests in flight; wait for an answer", 429)
        self._pour(client)
        self._in_flight[client] += 1
        try:
            yield
        finally:
            self._in_flight[client] -= 1
            if not self._in_flight[client]:
                del self._in_flight[client]

    def _pour(self, client: str) -> None:
        now, cost_s = self._clock(), 60 / self._per_minute
        level_s = max(self._empty_at.get(client, now) - now, 0)
        if (wait_s := level_s - max(_BURST_S - cost_s, 0)) > 1e-6:
            message = f"past the limit of {self._per_minute} requests a minute for each client"
            raise Refusal(message, 429, retry_s=math.ceil(wait_s))
        self._empty_at[client] = now + level_s + cost_s
        self._empty_at.move_to_end(client)
        while len(self._empty_at) > MAX_CLIENTS or next(iter(self._empty_at.values())) < now:
            self._empty_at.popitem(last=False)
