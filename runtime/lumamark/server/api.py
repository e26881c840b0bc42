"""The routes under /v1."""

# FastAPI reads annotations as it builds a route, so they are not postponed in this module.

import asyncio
import hmac
import json
import logging
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from operator import methodcaller
from typing import TYPE_CHECKING, Annotated, Any

from fastapi import APIRouter, Depends, Request, Response
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from lumamark.errors import InputError, LumamarkError
from lumamark.ids import parse_payload
from lumamark.pipeline.pool import CrashError, Pool
from lumamark.pipeline.results import Outcome, Report
from lumamark.pipeline.stamping import Order
from lumamark.records.fields import parse_fields
from lumamark.records.lines import StoreError
from lumamark.server import schemas
from lumamark.server.limiting import Limiter
from lumamark.server.listings import unavailable, using_records
from lumamark.server.metrics import Metrics
from lumamark.server.refusals import Refusal, client_left, overloaded
from lumamark.server.settings import Settings
from lumamark.server.signing import credentials_for, signing
from lumamark.server.uploads import Upload, Uploads
from lumamark.storage import STREAM
from lumamark.version import __version__

if TYPE_CHECKING:
    from lumamark.records.lookup import Store

MAX_UPLOAD_LINES = 10_000  # about 3 s of one worker

log = logging.getLogger("lumamark")

# Only so that OpenAPI describes the token.
Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


def json_response(value: object, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    """Answer with one line of ASCII, as the command line does, whatever text a file's name holds."""
    return Response(json.dumps(value) + "\n", status, headers, "application/json")


class Api:
    def __init__(
        self,
        settings: Settings,
        pool: Pool,
        uploads: Uploads,
        limiter: Limiter,
        metrics: Metrics,
        store: "Store | None",
    ) -> None:
        self._settings, self._pool, self._uploads = settings, pool, uploads
        self._limiter, self._metrics, self._store = limiter, metrics, store
        self._keys = settings.worker.recipe.keys
        self._has_registry = hasattr(store, "add_lines")

    def add_routes(self, router: APIRouter) -> None:
        posts: list[tuple[str, Any, type[schemas.Options], dict[str, Any]]] = [
            ("verify", self.verify, schemas.VerifyOptions, {"model": schemas.Verdict}),
            (
                "embed",
                self.embed,
                schemas.EmbedOptions,
                {"content": schemas.PICTURES, "description": "The marked file."},
            ),
            ("unseal", self.unseal, schemas.Options, {"model": schemas.SealVerdict}),
            ("frames", self.frames, schemas.FrameOptions, {"model": schemas.Verdict}),
            ("inspect", self.inspect, schemas.Options, {"model": schemas.Inspection}),
        ]
        for name, handler, options, success in posts:
            router.add_api_route(
                f"/v1/{name}",
                handler,
                methods=["POST"],
                operation_id=name,
                responses={200: success, **schemas.PROBLEMS},
                openapi_extra={**schemas.PICTURE_BODY, "parameters": options.parameters()},
                **({"response_class": Response} if name == "embed" else {}),  # type: ignore[arg-type]
            )
        router.add_api_route(
            "/v1/records",
            self.records,
            methods=["POST"],
            operation_id="records",
            responses={200: {"model": schemas.Receipt}, 422: {"model": schemas.Receipt}, **schemas.PROBLEMS},
            openapi_extra=schemas.LINES_BODY,
        )
        router.add_api_route(
            "/v1/audio",
            self.audio,
            methods=["POST"],
            operation_id="audio",
            responses={200: {"model": schemas.AudioVerdict}, **schemas.PROBLEMS},
            openapi_extra=schemas.SOUND_BODY,
        )
        router.add_api_route("/v1/info", self.info, operation_id="info")

    async def verify(self, request: Request) -> Response:
        """Say which ID a picture or a video carries. A file with no mark is a 200 with `found` false."""
        options = schemas.VerifyOptions.of(request)
        return await self._read(request, "verify", options.all, search=options.search, find_all=options.all)

    async def frames(self, request: Request) -> Response:
        """Read a camera's frame, with the help of the session's earlier frames."""
        options = schemas.FrameOptions.of(request)
        return await self._read(request, "frames", False, affinity=options.session, session=options.session)

    async def inspect(self, request: Request) -> Response:
        """Give all that the kiosk page shows of a file, from one upload: every mark, the seal and a preview."""
        schemas.Options.of(request)
        async with self._receive(request) as upload:
            report, seal, preview = await self._run(
                request, "inspect", upload.data, glimpse=self._store is not None
            )
        verdict = await self._verdict(request, upload, report, with_marks=True)
        return json_response({**verdict, "seal": seal and {"path": upload.name, **seal}, "preview": preview})

    async def embed(self, request: Request, bearer: Bearer) -> Response:
        """Stamp a picture or a video with the server's first key. The header `Lumamark-Payload` gives the ID in hex."""
        options = schemas.EmbedOptions.of(request)
        self._authorise(request)
        key, store = self._keys[0], self._store
        try:
            # A name that a client chose has no place in the owner's records.
            order = Order(
                STREAM,
                STREAM,
                parse_payload(options.payload, options.text),
                fields=parse_fields(options.field),
                detail=options.detail,
                credentials=credentials_for(self._settings.credentials, options.source_type),
            )
            order = await using_records(order.prepared, key, store)
        except InputError as error:
            raise Refusal(str(error)) from None
        async with self._receive(request) as upload:
            if order.credentials:
                await signing(order.check_signable, upload.data, options.format)
            stamped = await self._run(
                request,
                "embed",
                upload.data,
                payload=order.payload,
                format=options.format,
                quality=options.quality,
                detail=order.detail,
                recorded=store is not None,
            )
            if order.credentials:
                stamped = await signing(order.sign, stamped, upload.data)
            await using_records(order.record, stamped, upload.data, key, store)
        headers = {
            "Lumamark-Payload": stamped.payload.hex(),
            "Lumamark-Key-Id": stamped.key_id,
            "Lumamark-Notes": json.dumps(stamped.notes),
        }
        return Response(stamped.data, headers=headers, media_type=stamped.media_type)

    async def records(self, request: Request) -> Response:
        """Add a manifest's lines to the registry. Their signatures are the credential, and twice is harmless."""
        schemas.Options.of(request)
        self._need_registry()
        async with self._receive(request, picture=False) as upload:
            if upload.data.count(b"\n") > MAX_UPLOAD_LINES:
                raise Refusal(
                    f"send at most {MAX_UPLOAD_LINES:,} lines at a time, as `lumamark registry upload` does",
                    413,
                )
            if not upload.data.strip():
                raise Refusal("no record was sent: give a manifest's lines as the body")
            receipt = await self._run(request, "records", upload.data)
        return json_response(receipt, 422 if receipt["refused"] else 200)

    async def unseal(self, request: Request) -> Response:
        """Check that no pixel has changed since a known signer sealed the picture, and show the record."""
        schemas.Options.of(request)
        self._need_signer()
        async with self._receive(request) as upload:
            verdict = await self._run(request, "unseal", upload.data)
        self._metrics.verdicts.labels("/v1/unseal", "found" if verdict["found"] else "not_found").inc()
        return json_response({"path": upload.name, **verdict})

    async def audio(self, request: Request) -> Response:
        """Look a sound or video of up to 15 minutes up among the known signers' audio certificates in the registry."""
        schemas.Options.of(request)
        self._need_registry()
        self._need_signer()
        async with self._receive(request, picture=False) as upload:
            if not upload.data:
                raise Refusal("no sound was sent: give a file's bytes as the body, or as a form's file")
            answers = await self._run(request, "audio", upload.data, private=self._has_token(request))
        matches = [answer for answer in answers if answer["found"]]
        self._metrics.verdicts.labels("/v1/audio", "found" if matches else "not_found").inc()
        return json_response({"path": upload.name, **answers[0], "matches": matches})

    async def info(self) -> schemas.Info:
        """What this server can check, and its limits."""
        worker = self._settings.worker
        return schemas.Info(
            version=__version__,
            key_ids=[key.id for key in worker.recipe.keys],
            signers=[signer.id for signer in worker.signers],
            manifest=self._store is not None,
            registry=self._has_registry,
            embedding=worker.embedding,
            max_body_bytes=self._settings.max_body_bytes,
            max_megapixels=worker.max_megapixels,
        )

    @asynccontextmanager
    async def _receive(self, request: Request, picture: bool = True) -> AsyncIterator[Upload]:
        """Admit a request, and then read its upload, which would otherwise only be thrown away."""
        with nullcontext() if self._has_token(request) else self._limiter.admit(request):
            self._check_room()
            async with self._uploads.receive(request, picture) as upload:
                yield upload

    def _need_registry(self) -> None:
        if not self._has_registry:
            raise Refusal("this server has no registry: start it with --registry", 403)

    def _need_signer(self) -> None:
        if not self._settings.worker.signers:
            raise Refusal("this server knows no signer: start it with --signer KEYFILE.pub", 403)

    def _check_room(self) -> None:
        if len(self._pool.waiting) >= self._settings.queue:
            raise overloaded()

    async def _run(
        self, request: Request, job: str, data: bytes, affinity: str | None = None, **options: object
    ) -> Any:
        """Return what a worker's method of `Jobs` does, unless the client leaves first."""
        self._check_room()
        future = self._pool.submit(methodcaller(job, data, **options), affinity)
        # With the body read, the only message that can still come is that the client has left.
        answer, leaving = asyncio.wrap_future(future), asyncio.ensure_future(request.receive())
        try:
            await asyncio.wait([answer, leaving], return_when=asyncio.FIRST_COMPLETED)
        finally:
            leaving.cancel()
        if not answer.done():
            self._pool.abandon(future)
            answer.cancel()
            raise client_left()
        try:
            value = answer.result()
        except (LumamarkError, OSError):
            raise Refusal("the server has no working process; try again shortly", 503) from None
        if isinstance(value, StoreError):
            raise unavailable(value)
        if isinstance(value, CrashError):
            log.error("%s: %s", job, value)
        if isinstance(value, LumamarkError):
            raise Refusal.of(value)
        return value

    def _has_token(self, request: Request) -> bool:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if self._settings.token is None or scheme.lower() != "bearer":
            return False
        return hmac.compare_digest(given.strip().encode("latin-1"), os.fsencode(self._settings.token))

    def _authorise(self, request: Request) -> None:
        if self._keys[0].kind == "reader":
            raise Refusal(
                "stamping is off: it needs a device key or the fleet key, and this server has a reader key",
                403,
            )
        if self._settings.token is None:
            raise Refusal("stamping is off: start the server with a secret in LUMAMARK_TOKEN", 403)
        if not self._has_token(request):
            raise Refusal("stamping needs the server's token, as 'Authorization: Bearer TOKEN'", 401)

    async def _read(self, request: Request, job: str, with_marks: bool, **options: Any) -> Response:
        async with self._receive(request) as upload:
            report = await self._run(request, job, upload.data, glimpse=self._store is not None, **options)
        return json_response(await self._verdict(request, upload, report, with_marks))

    async def _verdict(
        self, request: Request, upload: Upload, report: Report, with_marks: bool
    ) -> dict[str, Any]:
        if self._store and report.results:
            report = await using_records(report.against, self._store, self._keys)
            report = report if self._has_token(request) else report.public()
        self._metrics.verdicts.labels(request.scope["route"].path, report.verdict.replace(" ", "_")).inc()
        return Outcome(upload.name, "read", report=report).verify_record(with_marks)
