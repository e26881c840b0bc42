"""The steps of `records.compare`."""
