"""Reading and writing pictures changes nothing in the host program, and leaves it free to fork."""

import os
import subprocess
import sys

import pytest

from lumamark.files import Picture, encode_image
from lumamark.media.images.formats import FORMATS
from tests.runtime.files.kinds import SCENE, tiff, turning, with_chunks
from tests.runtime.files.samples import saved, small

USE = """
import pathlib, sys

def use(path):
    from lumamark.media.images import formats
    data = pathlib.Path(path).read_bytes()
    shapes = [view.pixels.shape for view in formats.views(data, 10**6)]
    if not path.endswith("pdf"):
        formats.encode_image(formats.decode_image(data))
    return shapes
"""
FORKING = """
import multiprocessing

shapes = [use(path) for path in sys.argv[1:]]
with multiprocessing.get_context("fork").Pool(1) as pool:
    assert pool.map_async(use, sys.argv[1:]).get(120) == shapes
"""
SETTINGS = """
import logging, os, warnings
import cv2, numpy, pillow_heif
from PIL import Image, ImageFile

def settings():
    loggers = [logging.getLogger(name) for name in ("", "PIL", "tifffile", "imagecodecs", "pypdfium2")]
    return {
        "warnings": list(warnings.filters),
        "environment": dict(os.environ),
        "logging": [(each.level, list(each.handlers), list(each.filters), each.disabled) for each in loggers],
        "pillow": (Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES, "HEIF" in Image.OPEN),
        "libheif": {name: repr(value) for name, value in vars(pillow_heif.options).items() if name.isupper()},
        "threads": cv2.getNumThreads(),
        "arithmetic": numpy.geterr(),
    }

before = settings()
for path in sys.argv[1:]:
    use(path)
after = settings()
assert before == after, [name for name in before if before[name] != after[name]]
"""


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    files = {format: encode_image(Picture(small(), orientation=6), format) for format in FORMATS}
    files |= {format: saved(SCENE, format) for format in ("gif", "bmp", "pdf")}
    files["strips.tiff"] = tiff(small().repeat(4, 0), compression="zlib", rowsperstrip=128)
    # Each library would warn of one of these.
    cut_exif = turning(6)[:14] + b"\xff" + turning(6)[15:]
    files["bad-exif.jpeg"] = saved(SCENE, "JPEG", exif=cut_exif)
    files["bad-profile.png"] = with_chunks(saved(SCENE, "PNG"), iCCP=b"icc\0\0no profile")
    files["bad-tag.tiff"] = tiff(SCENE, extratags=[(274, "H", 1, 99)])
    folder = tmp_path_factory.mktemp("host")
    for name, data in files.items():
        (folder / name).write_bytes(data)
    return [str(folder / name) for name in files]


def run(script, paths):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONWARNINGS"}
    command = [sys.executable, "-c", USE + script, *paths]
    done = subprocess.run(command, capture_output=True, text=True, timeout=180, env=environment)
    assert done.returncode == 0, done.stderr
    return done


def test_a_forked_child_reads_and_writes_every_format_that_its_parent_did(paths):
    run(FORKING, paths)


def test_no_setting_changes_and_no_library_prints(paths):
    done = run(SETTINGS, paths)
    assert done.stdout + done.stderr == ""
