"""Workers on Dask distributed. The scheduler gives a lost worker's files to the others."""

from __future__ import annotations

import warnings
from concurrent.futures import CancelledError
from dataclasses import replace
from types import SimpleNamespace
from typing import Any
from urllib.parse import urlsplit

from lumamark.errors import KeyFileError, LumamarkError, needs_extra
from lumamark.keys import keys_in_environment
from lumamark.marking.recipe import Recipe, shared_marker
from lumamark.pipeline.pool import Call, CrashError, attempt

with needs_extra("cluster"):
    import distributed

_CONNECT_S = 10
_WORKER_WAIT_S = 120


class ClusterError(LumamarkError):
    """A Dask cluster that cannot be reached, or that cannot run lumamark."""


def is_private(scheduler_address: str) -> bool:
    """Whether all traffic of a scheduler that listens here is encrypted, or stays on one machine."""
    address = urlsplit(scheduler_address)
    return address.scheme == "tls" or address.hostname in ("127.0.0.1", "::1")


def _work(recipe: Recipe, withheld: tuple[tuple[str, int | None], ...], call: Call) -> Any:
    """Do one file on a worker. It loads its own copies of keys that could not safely be sent."""
    held = {(key.id, key.device): key for key in keys_in_environment()} if withheld else {}
    for name in withheld:
        if name not in held:
            raise KeyFileError(
                f"a worker lacks key {name[0]}, and keys are not sent over plain TCP: "
                "name the key file in each worker's LUMAMARK_KEY, or use a tls:// cluster"
            )
    return attempt(
        call, shared_marker(replace(recipe, keys=recipe.keys or tuple(map(held.__getitem__, withheld))))
    )


class ClusterPool:
    """Sends the keys along only where nobody can overhear them."""

    def __init__(self, address: str, recipe: Recipe) -> None:
        self._address = address
        try:
            self._client = distributed.Client(address, timeout=_CONNECT_S, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise ClusterError(f"{address}: cannot reach a Dask scheduler: {error}") from error
        try:
            self._client.wait_for_workers(1, timeout=_WORKER_WAIT_S)
        except distributed.TimeoutError as error:
            self.close()
            raise ClusterError(f"{address}: no worker joined within {_WORKER_WAIT_S} s") from error
        self.size: int = max(1, sum(self._client.nthreads().values()))
        # Ask where it listens too: a tunnel makes any scheduler look local.
        addresses = (self._client.scheduler.address, self._client.scheduler_info()["address"])
        names = tuple((key.id, key.device) for key in recipe.keys)
        self._keys = (recipe, ()) if all(map(is_private, addresses)) else (replace(recipe, keys=()), names)

    def submit(self, call: Call) -> Any:
        if self._client.status != "running":
            raise self._lost()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            future = self._client.submit(_work, *self._keys, call, pure=False)
        return SimpleNamespace(result=lambda: self._result(future))

    def _result(self, future: Any) -> Any:
        try:
            return future.result()
        except distributed.KilledWorker:
            return CrashError("several workers died on this file, perhaps for lack of memory")
        except (CancelledError, OSError) as error:
            raise self._lost() from error
        except (ImportError, RuntimeError) as error:
            raise ClusterError(f"{self._address}: the cluster cannot run this lumamark: {error}") from error

    def close(self) -> None:
        self._client.close()

    def _lost(self) -> ClusterError:
        return ClusterError(f"{self._address}: lost the scheduler; run again to resume")
