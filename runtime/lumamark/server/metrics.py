"""Prometheus metrics. No label holds anything that a client chose."""

from __future__ import annotations

import time

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from lumamark.pipeline.pool import Pool
from lumamark.server.uploads import Uploads

_BUCKETS_S = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30)


class Metrics:
    def __init__(self, pool: Pool, uploads: Uploads) -> None:
        self._pool = pool
        self.registry = registry = CollectorRegistry()
        self.requests = Counter(
            "lumamark_requests",
            "Requests answered, by `route` and `status`.",
            ["route", "status"],
            registry=registry,
        )
        self.seconds = Histogram(
            "lumamark_request_seconds",
            "Time to answer, by `route`.",
            ["route"],
            registry=registry,
            buckets=_BUCKETS_S,
        )
        self.verdicts = Counter(
            "lumamark_verdicts",
            "Files and frames read, by `route` and `outcome`: `found`, `not_found` or `rejected`.",
            ["route", "outcome"],
            registry=registry,
        )
        gauges = {
            "workers_ready": ("Workers that are warm.", lambda: len(pool.warm)),
            "workers_busy": ("Workers with a job.", lambda: len(pool.busy)),
            "queue_length": ("Requests that wait for a worker.", lambda: len(pool.waiting)),
            "upload_bytes": ("Bytes of uploads held in memory.", lambda: uploads.held_bytes),
        }
        for name, (meaning, value) in gauges.items():
            Gauge(f"lumamark_{name}", meaning, registry=registry).set_function(value)
        ProcessCollector(registry=registry)
        registry.register(self)

    def collect(self) -> list[CounterMetricFamily]:
        return [CounterMetricFamily("lumamark_worker_restarts", "Workers replaced.", self._pool.restarts)]


class Metered:
    """ASGI middleware that counts and times every request."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start, status = time.perf_counter(), 500

        async def noting_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, noting_status)
        finally:
            route = getattr(scope.get("route"), "path", "other")
            self._metrics.requests.labels(route, status).inc()
            self._metrics.seconds.labels(route).observe(time.perf_counter() - start)
