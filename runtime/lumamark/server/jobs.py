"""What a worker can do with a file's bytes."""

from __future__ import annotations

import io
import time
from dataclasses import asdict
from typing import Any

from lumamark.errors import FileError, InputError
from lumamark.marking.read.checks import Checker, check_tag
from lumamark.marking.read.frames import StreamReader
from lumamark.marking.result import Trace
from lumamark.media.images import formats
from lumamark.pipeline.pages import glimpse_of
from lumamark.pipeline.pool import stop_if_unwanted
from lumamark.pipeline.results import Mark, Report, Stamped
from lumamark.pipeline.stamping import embed_bytes
from lumamark.pipeline.verifying import verify_bytes
from lumamark.pipeline.warming import warm
from lumamark.rdh.sealing import Verdict, judge_seal
from lumamark.server.listening import Listener
from lumamark.server.previews import preview
from lumamark.server.settings import WorkerSettings

MAX_SESSIONS = 8
SESSION_IDLE_S = 10


class _Stoppable(Trace):
    """Ends a search between two stages if its client has left."""

    def begin(self, name: str | None) -> None:
        stop_if_unwanted()
        super().begin(name)


class Jobs:
    """Warm once it is made. `glimpse` asks for what a record's check needs, which is most of a report's bytes."""

    def __init__(self, settings: WorkerSettings) -> None:
        self._settings, self._limit = settings, settings.max_megapixels * 10**6
        self.marker = settings.recipe.build()
        self._sessions: dict[str, tuple[float, StreamReader]] = {}  # the longest unused comes first
        self._checker: Checker = check_tag
        if settings.open_store and any(key.kind != "fleet" for key in self.marker.keys):
            self._checker = settings.open_store().checker
        warm(self.marker, embedding=settings.embedding, seals=bool(settings.signers))
        self._listener = Listener.if_served(settings)

    def verify(self, data: bytes, **options: Any) -> Report:
        anchors = self._settings.trust_anchors
        options |= {"trace": _Stoppable(), "progress": stop_if_unwanted}
        return verify_bytes(
            self.marker, data, trust_anchors=anchors, max_pixels=self._limit, checker=self._checker, **options
        )

    def inspect(self, data: bytes, glimpse: bool) -> tuple[Report, dict[str, Any] | None, dict[str, Any]]:
        """Return every mark, and as JSON the seal and a preview."""
        report = self.verify(data, find_all=True, glimpse=glimpse)
        shown = preview(data, report.marks[0].place if report.marks else {}, self._limit)
        seal = None
        if self._settings.signers and not shown["video"]:
            try:
                seal = self.unseal(data)
            except (FileError, InputError) as error:  # a kind of file that is read, but cannot be sealed
                seal = Verdict(None, str(error)).as_json()
        return report, seal, shown

    def frames(self, data: bytes, session: str, glimpse: bool) -> Report:
        view = next(formats.views(data, self._limit, max_pixels=self._limit))
        result = self._reader(session).read(view.pixels)
        if not result:
            return Report(trace=result.trace)
        del self._sessions[session]
        return Report(
            (Mark(result, glimpse=glimpse_of(data, view, self._limit) if glimpse else None),),
            trace=result.trace,
            trust=self._settings.trust_anchors,
        )

    def embed(self, data: bytes, **options: Any) -> Stamped:
        return embed_bytes(self.marker, data, max_pixels=self._limit, progress=stop_if_unwanted, **options)

    def records(self, data: bytes) -> dict[str, Any]:
        """Add a stranger's lines to the registry, and say what became of them."""
        registry: Any = self._settings.open_store and self._settings.open_store()
        problems: list[dict[str, Any]] = []
        tally = registry.add_lines(
            io.BytesIO(data),
            self.marker.keys,
            lambda line, cause: problems.append({"line": line, "cause": cause}),
        )
        first = "line {line} {cause}".format(**problems[0]) if problems else None
        return {**asdict(tally), "problems": problems, "error": first}

    def audio(self, data: bytes, private: bool) -> list[dict[str, object]]:
        assert self._listener is not None
        return self._listener.identify(data, private)

    def unseal(self, data: bytes) -> dict[str, Any]:
        """Answer as `lumamark unseal --json` does, for whichever known signer made the seal."""
        return judge_seal(
            formats.decode_image(data, max_pixels=self._limit), self._settings.signers
        ).as_json()

    def _reader(self, session: str) -> StreamReader:
        now = time.monotonic()
        recent = {name: entry for name, entry in self._sessions.items() if now - entry[0] < SESSION_IDLE_S}
        reader = (
            recent.pop(session)[1] if session in recent else StreamReader(self.marker, checker=self._checker)
        )
        self._sessions = dict([*recent.items(), (session, (now, reader))][-MAX_SESSIONS:])
        return reader
