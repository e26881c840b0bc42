"""Failures as HTTP sees them."""

from __future__ import annotations

from lumamark.errors import AlreadyMarkedError, LimitError, LumamarkError, MissingExtraError, ModelError
from lumamark.pipeline.pool import CrashError

_STATUSES = {
    AlreadyMarkedError: 409,
    LimitError: 413,
    MissingExtraError: 415,
    ModelError: 500,
    CrashError: 500,
}


class Refusal(LumamarkError):
    """A request that is answered with this status, and with the message as its `error`."""

    def __init__(self, message: str, status: int = 400, retry_s: int = 1) -> None:
        super().__init__(message)
        self.status, self._retry_s = status, retry_s

    @property
    def headers(self) -> dict[str, str]:
        """What HTTP asks for beside this status."""
        if self.status in (429, 503):
            return {"Retry-After": str(self._retry_s)}
        return {401: {"WWW-Authenticate": "Bearer"}, 408: {"Connection": "close"}}.get(self.status, {})

    @classmethod
    def of(cls, error: LumamarkError) -> Refusal:
        """Give a failure on a picture its status."""
        statuses = (status for kind, status in _STATUSES.items() if isinstance(error, kind))
        return cls(str(error), next(statuses, 422))


def client_left() -> Refusal:
    """Nobody reads this one. Its status is the one that nginx logs, for the metrics."""
    return Refusal("the client left", 499)


def overloaded() -> Refusal:
    return Refusal("the server is overloaded; try again shortly", 503)
