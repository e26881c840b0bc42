"""C2PA's Soft Binding Resolution API 2.2, over the server's records. Its base address is /v1."""

# FastAPI reads annotations as it builds a route, so they are not postponed in this module.

import base64
from itertools import islice
from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from lumamark.provenance.binding import ALGORITHM, STORE_TYPE
from lumamark.server import schemas
from lumamark.server.api import Api, json_response
from lumamark.server.listings import using_records
from lumamark.server.refusals import Refusal

_MOST_RESULTS = 100
_MAX_QUERY_BYTES = 1 << 16


class _Query(schemas.Options):
    model_config = ConfigDict(extra="ignore")  # the standard has hints, which a service may pass over


class Limit(_Query):
    maxResults: int = Field(10, ge=1, description=f"No more than {_MOST_RESULTS} are given.")


class BindingQuery(_Query):
    alg: str = Field(description=f"Must be {ALGORITHM}.")
    value: str = Field(min_length=1, description="The ID's bytes, in Base64.")


class ContentQuery(Limit):
    alg: str = Field(ALGORITHM, description="The only algorithm that there is.")


class ManifestQuery(_Query):
    returnActiveManifest: bool = Field(False, description="Leave out its parents, which only the token gets.")


class Match(BaseModel):
    manifestId: str
    similarityScore: int = Field(ge=0, le=100)


class Matches(BaseModel):
    matches: list[Match]


class ResolvingApi(Api):
    """All of `Api`, and the routes that lead from a mark back to its C2PA manifest."""

    def add_routes(self, router: APIRouter) -> None:
        super().add_routes(router)
        matches, store = {"model": Matches}, {"content": {STORE_TYPE: {}}, "description": "A manifest store."}
        in_json = {
            "requestBody": {"content": {"application/json": {"schema": BindingQuery.model_json_schema()}}}
        }
        routes: list[tuple[str, str, Any, list[type[schemas.Options]], dict[str, Any], dict[str, Any]]] = [
            ("GET", "matches/byBinding", self.by_binding, [BindingQuery, Limit], {}, matches),
            ("POST", "matches/byBinding", self.by_posted_binding, [Limit], in_json, matches),
            ("POST", "matches/byContent", self.by_content, [ContentQuery], schemas.PICTURE_BODY, matches),
            ("GET", "manifests/{manifestId}", self.manifest, [ManifestQuery], {}, store),
            ("GET", "services/supportedAlgorithms", self.supported_algorithms, [], {}, {}),
        ]
        for method, path, handler, queries, body, success in routes:
            router.add_api_route(
                f"/v1/{path}",
                handler,
                methods=[method],
                operation_id=handler.__name__,
                responses={200: success, **schemas.PROBLEMS},
                openapi_extra={
                    **body,
                    "parameters": [each for query in queries for each in query.parameters()],
                },
                **({"response_class": Response} if success is store else {}),  # type: ignore[arg-type]
            )

    async def by_binding(self, request: Request) -> Response:
        """List the C2PA manifests that bind an ID. No picture is seen, so this cannot tell that a mark was moved."""
        async with self._receive(request, picture=False):
            return await self._bound(BindingQuery.of(request), Limit.of(request))

    async def by_posted_binding(self, request: Request) -> Response:
        """The same, with `alg` and `value` in a JSON body."""
        async with self._receive(request, picture=False) as upload:
            try:
                query = BindingQuery.model_validate_json(upload.data[:_MAX_QUERY_BYTES])
            except ValidationError:
                raise Refusal("the body is a JSON object with the texts `alg` and `value`") from None
            return await self._bound(query, Limit.of(request))

    async def by_content(self, request: Request) -> Response:
        """Find the C2PA manifest of the picture or video of which this is a copy."""
        _check_algorithm(ContentQuery.of(request).alg)
        store = self._records()
        async with self._receive(request) as upload:
            report = await self._run(request, "verify", upload.data, glimpse=True)
        listings = (await using_records(report.against, store, self._keys)).listings
        return _matches([(each.c2pa_id, each.similarity) for each in listings if each and each.c2pa_id])

    async def manifest(self, request: Request, manifestId: str) -> Response:
        """Give a C2PA manifest, unless its record is revoked."""
        alone = ManifestQuery.of(request).returnActiveManifest or not self._has_token(request)
        async with self._receive(request, picture=False):
            kept = await using_records(
                next, self._records().c2pa_manifests(self._keys, name=manifestId), None
            )
        if kept is None:
            raise Refusal("there is no such C2PA manifest", 404)
        return Response(kept.alone if alone else kept.with_parents or kept.alone, media_type=STORE_TYPE)

    async def supported_algorithms(self) -> dict[str, list[dict[str, str]]]:
        """Name the soft bindings that this server resolves."""
        return {"watermarks": [{"alg": ALGORITHM}], "fingerprints": []}

    async def _bound(self, query: BindingQuery, limit: Limit) -> Response:
        _check_algorithm(query.alg)
        text = query.value.replace(" ", "+")  # as a + arrives if it was not escaped
        try:
            payload = base64.b64decode(text + "=" * (-len(text) % 4), b"-_", validate=True)
        except ValueError:
            raise Refusal("value: the ID's bytes in Base64") from None
        found = self._records().c2pa_manifests(self._keys, payload=payload)
        kept: list[Any] = await using_records(list, islice(found, min(limit.maxResults, _MOST_RESULTS)))
        return _matches([(each.id, 1.0) for each in kept])

    def _records(self) -> Any:
        if self._store is None:
            raise Refusal("this server has no records: start it with --registry or --manifest", 403)
        return self._store


def _check_algorithm(name: str) -> None:
    if name != ALGORITHM:
        raise Refusal(f"alg: this server resolves only {ALGORITHM}")


def _matches(found: list[tuple[str, float]]) -> Response:
    scores = {name: round(100 * min(max(similarity, 0), 1)) for name, similarity in found}
    return json_response(
        {"matches": [{"manifestId": name, "similarityScore": n} for name, n in scores.items()]}
    )
