"""Containers and codecs: bytes to pixels and back. Nothing here knows of marks."""
