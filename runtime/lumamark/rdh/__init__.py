"""Reversible data hiding: the marked pixels alone give back the data and the original, bit for bit."""

from lumamark.rdh.errors import (
    CapacityError,
    LookChangedError,
    NoSealError,
    OtherSignerError,
    RestoreError,
    VersionError,
)
from lumamark.rdh.hiding import capacity, hide, restore

__all__ = [
    "CapacityError",
    "LookChangedError",
    "NoSealError",
    "OtherSignerError",
    "RestoreError",
    "VersionError",
    "capacity",
    "hide",
    "restore",
]
