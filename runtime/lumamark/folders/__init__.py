"""Stamping and reading whole folders, on all cores or on a Dask cluster."""

from lumamark.folders.runs import embed_folder, verify_paths
from lumamark.folders.workers import Workers
from lumamark.pipeline.results import Outcome

__all__ = ["Outcome", "Workers", "embed_folder", "verify_paths"]
