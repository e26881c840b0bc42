"""The owner's own words about a capture."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

from lumamark.errors import InputError, LimitError

PUBLIC_FIELDS = frozenset(("title", "author"))
MAX_FIELDS = 64
MAX_VALUE_LENGTH = 1000

_NAME = re.compile(r"[\w.:-]{1,64}")
_SURROGATE = re.compile(r"[\ud800-\udfff]")


def check_fields(fields: Mapping[str, str] | None) -> dict[str, str]:
    """Return fields that a record can hold."""
    if not isinstance(fields, Mapping | None):
        raise InputError(f"fields are a mapping of names to text, not {type(fields).__name__}")
    checked = dict(fields or {})
    if len(checked) > MAX_FIELDS:
        raise LimitError(f"a record holds at most {MAX_FIELDS} fields, not {len(checked)}")
    for name, value in checked.items():
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            raise InputError(f"a field's name is 1 to 64 letters, digits and _.:- characters, not {name!r}")
        if not isinstance(value, str) or _SURROGATE.search(value):
            raise InputError(f"the field {name} must be Unicode text, not {value!r}")
        if len(value) > MAX_VALUE_LENGTH:
            raise LimitError(
                f"the field {name} has {len(value):,} characters; the limit is {MAX_VALUE_LENGTH:,}"
            )
    return checked


def parse_fields(assignments: Iterable[str]) -> dict[str, str]:
    """Read fields that were typed as NAME=VALUE."""
    fields: dict[str, str] = {}
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(f"a field is NAME=VALUE, not {assignment!r}")
        if name in fields:
            raise InputError(f"the field {name} is given twice")
        fields[name] = value
    return check_fields(fields)
