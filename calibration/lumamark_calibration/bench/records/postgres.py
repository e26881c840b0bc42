"""A real PostgreSQL server of its own, which listens only on a Unix socket in a scratch folder."""

from __future__ import annotations

import itertools
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lumamark.errors import LumamarkError


def find_programs() -> Path | None:
    """Return the folder of `initdb`, which Debian keeps off the PATH."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return Path(found).resolve().parent if found else None


class Postgres:
    def __init__(self, programs: Path, folder: Path) -> None:
        self._programs, self._folder = programs, folder
        self._numbers = itertools.count()
        self._user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        if self._user:
            shutil.chown(folder, self._user)
        self._run(
            "initdb", "--auth=trust", "--username=lumamark", "--no-sync", "--no-locale", "--encoding=UTF8"
        )

    def start(self) -> None:
        options = f"-c listen_addresses= -c unix_socket_directories={self._folder}"
        self._run("pg_ctl", "start", "--wait", f"--log={self._folder}/log", f"--options={options}")

    def stop(self) -> None:
        """Stop as in a crash, so that the next start must recover."""
        if (self._folder / "data/postmaster.pid").exists():
            self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def new_database(self) -> str:
        """Return the URL of an empty database."""
        name = f"registry{next(self._numbers)}"
        self._run("createdb", f"--host={self._folder}", "--port=5432", "--username=lumamark", name)
        return f"postgresql://lumamark@/{name}?host={self._folder}&port=5432"

    def _run(self, program: str, *arguments: str) -> None:
        done = subprocess.run(
            [self._programs / program, *arguments],
            user=self._user,
            cwd=self._folder,
            env={"PGDATA": str(self._folder / "data"), "PATH": os.defpath},
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise LumamarkError(f"{program} failed: {done.stderr}")


@contextmanager
def running_postgres() -> Iterator[Postgres]:
    if (programs := find_programs()) is None:
        raise LumamarkError("this needs PostgreSQL's server programs: Debian's package postgresql")
    with tempfile.TemporaryDirectory(prefix="lumamark-postgres-") as folder:
        server = Postgres(programs, Path(folder))
        try:
            server.start()
            yield server
        finally:
            server.stop()
