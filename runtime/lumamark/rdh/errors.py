"""The failures of hiding, restoring and unsealing."""

from __future__ import annotations

from lumamark.errors import InputError, LumamarkError


class CapacityError(InputError):
    """More data than the picture can hold. `capacity` is the number of bytes that it can."""

    def __init__(self, message: str, capacity: int = 0) -> None:
        super().__init__(message)
        self.capacity = capacity


class RestoreError(LumamarkError):
    """The picture hides nothing, or was changed afterwards: the two cannot be told apart."""


class NoSealError(RestoreError):
    """The picture has no seal, or was changed after it was sealed."""


class LookChangedError(NoSealError):
    """The samples are as `signer_id` sealed them, but the file now has them shown in another way."""

    def __init__(self, message: str, signer_id: str = "") -> None:
        super().__init__(message)
        self.signer_id = signer_id


class OtherSignerError(LumamarkError):
    """The seal is intact, but was made with another key. `signer_id` is that key's `id`."""

    def __init__(self, message: str, signer_id: str = "") -> None:
        super().__init__(message)
        self.signer_id = signer_id


class VersionError(InputError):
    """The picture is intact, but in a format that only a later release reads."""
