"""The options that requests take, and the answers as OpenAPI describes them."""

from __future__ import annotations

from typing import Any, Literal, TypeVar
from urllib.parse import parse_qs

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette.requests import Request

from lumamark.marking.result import Geometry, Hint, Region
from lumamark.media.images.formats import FORMATS
from lumamark.provenance import Binding, Listing
from lumamark.records.thumbnail import MAX_DETAIL
from lumamark.server.refusals import Refusal

_Options = TypeVar("_Options", bound="Options")


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")  # a misspelt `payload` must not lead to a random ID


class Options(_Strict):
    """A route's query. FastAPI's own reading of it would take a fifth of the HTTP process's time."""

    @classmethod
    def of(cls: type[_Options], request: Request) -> _Options:
        try:  # Starlette's own reading turns all bytes that are not UTF-8 into one character
            query = parse_qs(request.scope["query_string"].decode(), keep_blank_values=True, errors="strict")
        except UnicodeDecodeError:
            raise Refusal(
                "the URL's query is not UTF-8; give an ID of other bytes as `payload`, in hex"
            ) from None
        given: dict[str, Any] = {}
        for name, values in query.items():
            if len(values) > 1 and name != "field":
                raise Refusal(f"{name}: takes one value, and is given {len(values)} times")
            given[name] = values if name == "field" else values[0]
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            problem = error.errors()[0]
            cause = "there is no such option" if problem["type"] == "extra_forbidden" else problem["msg"]
            raise Refusal(f"{problem['loc'][-1]}: {cause}") from None

    @classmethod
    def parameters(cls) -> list[dict[str, Any]]:
        """Describe the fields for OpenAPI."""
        schema = cls.model_json_schema()
        return [
            {
                "name": name,
                "in": "query",
                "required": name in schema.get("required", ()),
                "description": field["description"],
                "schema": field,
            }
            for name, field in schema["properties"].items()
        ]


class VerifyOptions(Options):
    search: Literal["none", "quick", "full"] = Field(
        "full", description="none reads whole copies; quick adds crops and turns; full adds prints."
    )
    all: bool = Field(False, description="Find every mark in a collage or a video, and list them in `marks`.")


class FrameOptions(Options):
    session: str = Field(min_length=1, max_length=64, description="A random name for this run of frames.")


class EmbedOptions(Options):
    source_type: str | None = Field(None, description="For the C2PA manifest. Default: the server's.")
    payload: str | None = Field(None, description="The ID: 1 to 32 bytes in hex, or a UUID. Default: random.")
    text: str | None = Field(None, description="The ID as text, at most 32 bytes of UTF-8.")
    format: Literal[FORMATS] | None = Field(None, description="Default: the upload's.")  # type: ignore[valid-type]
    quality: int | None = Field(None, ge=1, le=100, description="For lossy formats. Default: the upload's.")
    field: list[str] = Field([], description="NAME=VALUE, for the record. Only title and author are public.")
    detail: int = Field(
        1, ge=1, le=MAX_DETAIL, description="How fine the record's thumbnail is; 4 for documents."
    )


class Mark(_Strict):
    found: bool
    payload: str | None = Field(description="The ID, in hex.")
    text: str | None = Field(description="The ID, if it is printable UTF-8.")
    key_id: str | None
    margin_db: float | None = Field(description="How far the mark lies above the weakest that usually reads.")
    geometry: Geometry | None
    region: Region | None = Field(description="(x, y) corners of the marked area.")
    page: int | None = Field(None, description="In a document or an animation, from 1.")
    track: int | None = Field(None, description="In a video with several tracks of pictures.")
    start_s: float | None = Field(None, description="Where in a video the mark was found.")
    end_s: float | None = None
    followed: bool | None = Field(
        None,
        description="In a video: the mark was followed to its end, as `all` does. If not, the rest may lack it.",
    )
    manifest: Listing | None = Field(
        None, description="Present if the server has records. Only the token gets `path` and private fields."
    )
    recovered_c2pa: Binding | None = Field(
        None, description="The original's C2PA manifest, if this copy lost it."
    )


class Verdict(Mark):
    """What `lumamark verify --json` prints."""

    path: str = Field(description='The name of a form\'s file, or "-".')
    ok: bool = Field(
        description="A mark was found, and no C2PA manifest speaks against it. With records, every mark is a "
        "`copy`, and nothing is `unmarked`. The mark's own members are those of the first that fails, if one does."
    )
    hint: Hint | None = Field(None, description="Why a full search may have found nothing. Never evidence.")
    c2pa: Binding | None = None
    marks: list[Mark] | None = Field(None, description="With `all`, or if records were asked about several.")
    unmarked: list[dict[Literal["page", "track"], int]] | None = Field(
        None, description="With records or `all`: the pages or tracks on which no mark was found."
    )
    unconfirmed_share: float | None = Field(
        None,
        description="With records: the most of any page that lies beside the recorded pictures, if over 3%.",
    )
    error: None


class SealVerdict(_Strict):
    """What `lumamark unseal --json` prints."""

    path: str
    found: bool = Field(description="A known signer sealed exactly these pixels.")
    signer: str | None
    record: dict[str, Any] | None = None
    covers_look: bool | None = Field(None, description="The seal also covers orientation and colour tags.")
    reason: str | None = None


class AudioRecord(_Strict):
    registered: str = Field(description="When the registry received the certificate, in UTC.")
    fields: dict[str, str] = Field(description="Only the token gets more than `title` and `author`.")
    path: str | None = Field(description="Of the file that was registered. Only the token gets it.")


class AudioMatch(_Strict):
    """What `lumamark audio verify --json` prints of a match."""

    found: bool
    signer: str | None
    payload: str | None = Field(description="The mark in hex, unless it is a logo.")
    text: str | None = Field(description="The mark, if it is printable UTF-8.")
    logo: bool
    score: float = Field(description="A match needs 11, and further checks. Decide on `found`.")
    ber: float | None = Field(description="The share of the compared bits that are wrong.")
    offset_s: float | None = Field(description="The original's time at the clip's start.")
    start_s: float | None = Field(description="The stretch of the original that was compared.")
    end_s: float | None
    speed: float | None = Field(description="1.04 for a copy that plays 4% fast.")
    semitones: float | None = Field(description="How much higher the copy sounds.")
    reason: str | None = Field(description="Why nothing was found, with the check that failed.")
    record: AudioRecord | None


class AudioVerdict(AudioMatch):
    """The best match, or the miss."""

    path: str
    matches: list[AudioMatch] = Field(description="Every match, best first.")


class Preview(_Strict):
    jpeg: str = Field(description="In Base64: the page or frame of the first mark, at most 1600 pixels long.")
    width: int = Field(description="Of the picture itself, in whose pixels regions and outlines lie.")
    height: int
    video: bool


class Inspection(Verdict):
    """What `verify` answers with `all`, and two more members. `ok` does not cover the seal."""

    seal: SealVerdict | None = Field(description="For a picture, if the server knows any signer.")
    preview: Preview


class RefusedLine(_Strict):
    line: int
    cause: str


class Receipt(_Strict):
    """What became of the uploaded lines."""

    added: int
    known: int = Field(description="Lines that the registry had already.")
    refused: int
    adopted: Literal[0]
    revoked: int = Field(description="Lines, added or known, from a device that is revoked by now.")
    problems: list[RefusedLine]
    error: str | None = Field(description="The first of the problems.")


class Info(_Strict):
    version: str
    key_ids: list[str]
    signers: list[str]
    manifest: bool = Field(description="Marks are judged by their records.")
    registry: bool = Field(description="Those are in a registry, which takes uploads.")
    embedding: bool
    max_body_bytes: int
    max_megapixels: int


class Problem(_Strict):
    error: str = Field(description="One line that names the cause.")


_BINARY = {"type": "string", "format": "binary"}
_FORM = {"type": "object", "properties": {"image": _BINARY}, "required": ["image"]}
PICTURES = {f"image/{format}": {"schema": _BINARY} for format in FORMATS}
PICTURE_BODY = {
    "requestBody": {
        "required": True,
        "content": {
            **PICTURES,
            "application/octet-stream": {"schema": _BINARY},
            "multipart/form-data": {"schema": _FORM},
        },
    }
}
_SOUND_FORM = {"type": "object", "properties": {"clip": _BINARY}, "required": ["clip"]}
_SOUNDS = {"application/octet-stream": {"schema": _BINARY}, "multipart/form-data": {"schema": _SOUND_FORM}}
SOUND_BODY = {"requestBody": {"required": True, "content": _SOUNDS}}
LINES_BODY = {"requestBody": {"required": True, "content": {"application/jsonl": {"schema": _BINARY}}}}
PROBLEMS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Problem, "description": "The request or its picture cannot be used."},
    429: {"model": Problem, "description": "Past the rate limit; try again after `Retry-After` seconds."},
    503: {
        "model": Problem,
        "description": "Overloaded, or cut off from its records; try again after `Retry-After` seconds.",
    },
}
