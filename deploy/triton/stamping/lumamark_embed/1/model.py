"""Triton loads the class of this name. LUMAMARK_KEY names the key files, and LUMAMARK_REGISTRY the records."""

import os
import sys

# Triton's embedded Python ignores PYTHONPATH, which may be where lumamark is installed.
sys.path[:0] = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))

from lumamark.server.triton import EmbedModel as TritonPythonModel  # noqa: E402

__all__ = ["TritonPythonModel"]
