"""CSV files that users type or save from a spreadsheet."""

from __future__ import annotations

import csv
import io
from collections.abc import Callable, Sequence
from contextlib import suppress

from lumamark.errors import FileError, InputError
from lumamark.storage import StrPath, read_file

_LIMIT_BYTES = 1 << 26


def read_table(
    table: StrPath, what: str, columns: Sequence[str], take: Callable[[dict[str, str]], None]
) -> None:
    """Give `take` each row below the header, which has these `columns`. Its InputError gets the line's number."""
    try:
        text = read_file(table, _LIMIT_BYTES, what).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise FileError(f"{table}: not UTF-8 text; save it as CSV UTF-8") from None
    for delimiter in ",;\t":
        rows = csv.reader(
            io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True, strict=True
        )
        header: list[str] = []
        with suppress(csv.Error):
            header = next(
                filter(set(columns).issubset, ([c.strip().lower() for c in row] for row in rows)), []
            )
        if header:
            break
    else:
        raise InputError(
            f"{table}: needs a header row with the column{'s' * (len(columns) > 1)} {' and '.join(columns)}"
        )
    try:
        if twice := next((name for name in header if name and header.count(name) > 1), None):
            raise InputError(f"the column {twice} is there twice")
        for row in filter(lambda row: any(map(str.strip, row)), rows):
            if any(map(str.strip, row[len(header) :])):
                raise InputError(f"more cells than the header; put a name with {delimiter!r} in quotes")
            take(dict(zip(header, map(str.strip, row), strict=False)))
    except (InputError, csv.Error) as error:
        raise InputError(f"{table}: line {rows.line_num}: {error}") from None
