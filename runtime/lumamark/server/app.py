"""The ASGI application: the API, the kiosk page, health, metrics, and one form for every error."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fastapi import FastAPI, Request, Response
from fastapi.responses import FileResponse, HTMLResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from lumamark.pipeline.pool import Pool
from lumamark.server import schemas
from lumamark.server.api import json_response
from lumamark.server.guard import Guard
from lumamark.server.limiting import Limiter, default_rate
from lumamark.server.metrics import Metered, Metrics
from lumamark.server.page import STATIC
from lumamark.server.refusals import Refusal
from lumamark.server.resolution import ResolvingApi
from lumamark.server.settings import Settings
from lumamark.server.uploads import Uploads
from lumamark.version import __version__

if TYPE_CHECKING:
    from lumamark.records.lookup import Store


def build_app(settings: Settings, pool: Pool, store: Store | None, address: str) -> FastAPI:
    """`address` is the IP address on which the server listens."""
    app = FastAPI(
        title="lumamark",
        summary="Stamp and read invisible watermarks.",
        description="A POST takes a file as its body, or as the one file of a form. Options go in the query, and "
        "an unknown one is an error, except in C2PA's resolution API.",
        version=__version__,
        docs_url=None,  # FastAPI's pages load their scripts from the internet
        redoc_url=None,
        exception_handlers={
            Refusal: _refused,
            HTTPException: _no_such_route,
        },
    )
    uploads = Uploads(settings.max_body_bytes, settings.upload_limit_s)
    metrics = app.state.metrics = Metrics(pool, uploads)
    proxied = bool(settings.proxies)
    rate = default_rate(address, proxied) if settings.rate_limit is None else settings.rate_limit
    ResolvingApi(settings, pool, uploads, Limiter(rate, proxied), metrics, store).add_routes(app.router)

    @app.get("/healthz", operation_id="health", responses={503: {"model": schemas.Problem}})
    async def health() -> dict[str, str]:
        """Ready: at least one worker is warm. A full queue does not count against it."""
        if not pool.warm:
            raise Refusal("no worker is ready", 503)
        return {"status": "ready"}

    @app.get("/metrics", operation_id="metrics", response_class=Response)
    async def prometheus() -> Response:
        """Metrics in Prometheus's text format."""
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/", include_in_schema=False)
    async def kiosk() -> HTMLResponse:
        return HTMLResponse(settings.page)

    @app.get("/docs", include_in_schema=False)
    async def docs() -> FileResponse:
        return FileResponse(STATIC / "docs.html")

    app.mount("/static", StaticFiles(directory=STATIC, follow_symlink=True))
    return app


def guarded(app: FastAPI, settings: Settings) -> ASGIApp:
    """Put what every request passes through around the whole app, so that it covers a 500 too."""
    return Metered(Guard(app, settings.allowed_hosts, settings.allowed_origins), app.state.metrics)


async def _refused(request: Request, refusal: Refusal) -> Response:
    return json_response({"error": str(refusal)}, refusal.status, refusal.headers)


async def _no_such_route(request: Request, error: HTTPException) -> Response:
    message = f"{error.detail}; /docs and /openapi.json list the routes"
    return json_response({"error": message}, error.status_code, dict(error.headers or {}))
