"""The verdict on a video file, and its JSON record."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from lumamark.files import Report
from lumamark.video.spans import Span


@dataclass(frozen=True)
class VideoReport(Report):
    """A report whose marks may each have a time range."""

    spans: tuple[Span, ...] = ()

    def record(self, with_marks: bool = False) -> dict[str, Any]:
        record = super().record(with_marks)
        for mark, span in zip(record.get("marks", ()), self.spans, strict=False):
            mark.update(start_s=round(span.start_s, 3), end_s=round(span.end_s, 3))
        return record
