"""Each command on pictures as a whole process: small to very large, and the first run after installing."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np

from lumamark import Key, SigningKey
from lumamark.files import Picture, write_image
from lumamark_calibration import attacks
from lumamark_calibration.bench.child import Children
from lumamark_calibration.bench.peers import InvisibleWatermark
from lumamark_calibration.bench.report import table

SIZES = {"small": (267, 200), "2 MP": (1921, 1079), "12 MP": (3000, 4000), "100 MP": (12248, 8165)}
MANIFEST_LINES = 100_000
FILES = (
    *((size, "RGB", "jpg") for size in SIZES),
    ("12 MP", "CMYK", "jpg"),
    *(("12 MP", kind, "png") for kind in ("RGB", "RGBA", "16-bit RGB")),
    *(("12 MP", "RGB", extension) for extension in ("tif", "webp", "avif")),
    ("12 MP", "RGBA", "tif"),
    *([("12 MP", "RGB", "heic")] if find_spec("pillow_heif") else []),
)

_DECODE = "import sys; from lumamark import files; picture = files.read_image(sys.argv[1])"
_RECODE = f"{_DECODE}; files.write_image(sys.argv[2], picture, overwrite=True)"
_PEER = "import cv2, imwatermark; image = cv2.imread('2.jpg'); "
_PEER_JOBS = {
    "embed": "tool = imwatermark.WatermarkEncoder(); tool.set_watermark('bytes', b'lumamark'); "
    "cv2.imwrite('peer.jpg', tool.encode(image, 'dwtDct'))",
    "read": "imwatermark.WatermarkDecoder('bytes', 64).decode(image, 'dwtDct')",
}
_EMBED, _VERIFY = "embed 2.jpg -o marked.jpg --key key --force", "verify marked.jpg --key key"
_SEAL = "seal 12.png -o sealed.png --key signer --force"
# A label, the command line, and its exit status.
_FIRST_RUNS = (
    ("embed, 2 MP", _EMBED, 0),
    ("verify, 2 MP", _VERIFY, 0),
    ("verify, 2 MP, not found", "verify 2.jpg --key key", 1),
    ("seal, 12 MP PNG", _SEAL, 0),
)
_OTHERS = (
    ("--version", "--version", 0),
    (
        f"verify, 2 MP, with a manifest of {MANIFEST_LINES:,} lines",
        "verify listed.jpg --key key --manifest lines",
        0,
    ),
    ("verify --all, 2 MP", f"{_VERIFY} --all", 0),
    ("verify --all, 2 MP, not found", "verify 2.jpg --key key --all", 1),
    ("seal, 12 MP PNG", _SEAL, 0),
    ("unseal, 12 MP PNG", "unseal sealed.png --key signer.pub", 0),
    ("hide, 12 MP PNG, 100 kB", "hide 12.png -o hidden.png --data data --force", 0),
    ("restore, that file", "restore hidden.png --data restored --force", 0),
    *(
        (f"{label} --model {model}, 2 MP", f"{line} --model {model} --key key", 0)
        for model in ("lee", "dari")
        for label, line in (
            ("embed", "embed 2.jpg -o id.jpg --force"),
            ("verify", "verify id.jpg"),
            ("logo embed", "logo embed 2.jpg --logo 2.jpg -o logo.png --force"),
            ("logo extract", "logo extract logo.png -o bits.png --force"),
        )
    ),
)


def report(photo: np.ndarray, parts: Sequence[str], repeats: int) -> Iterator[str]:
    """Yield a table for each part, on resized copies of an RGB photo."""
    if "peer" in parts:
        InvisibleWatermark("dwtDct")  # a missing peer should fail before the long run
    with tempfile.TemporaryDirectory() as name:
        children = Children(Path(name), repeats)
        _lay_out(children.folder, photo)
        Children(children.folder).lumamark(_EMBED)  # so that no later row pays for compiling these kernels
        if "files" in parts:
            header = ("File", "Recode alone", "embed", "Decode alone", "verify", "verify, not found")
            yield table(header, (_file_row(children, photo, *file) for file in FILES))
        if "peer" in parts:
            rows = zip(_PEER_JOBS.items(), (_EMBED, _VERIFY), strict=True)
            yield table(
                ("2 MP JPEG", "lumamark", "dwtDct"),
                (
                    (job, children.lumamark(ours), children.python("-c", _PEER + theirs))
                    for (job, theirs), ours in rows
                ),
            )
        if "others" in parts:
            _write_manifest(children.folder)
            yield table(
                ("Command", "Cost"),
                ((label, children.lumamark(line, status)) for label, line, status in _OTHERS),
            )
        if "first-run" in parts:
            yield table(("First run", "Cost"), (_first_run(children, *run) for run in _FIRST_RUNS))


def _lay_out(folder: Path, photo: np.ndarray) -> None:
    signer = SigningKey.generate()
    signer.save(folder / "signer")
    signer.public_key.save(folder / "signer.pub")
    Key.generate().save(folder / "key")
    write_image(folder / "2.jpg", _picture(photo, "2 MP", "RGB"))
    write_image(folder / "12.png", large := _picture(photo, "12 MP", "RGB"))
    (folder / "data").write_bytes(np.random.default_rng(0).bytes(large.pixels.size // 360))


def _write_manifest(folder: Path) -> None:
    Children(folder).lumamark("embed 2.jpg -o listed.jpg --key key --manifest lines")
    line = json.loads((folder / "lines").read_bytes())
    with (folder / "lines").open("a") as file:
        for number in range(1, MANIFEST_LINES):
            print(json.dumps({**line, "id": f"{number:016x}", "path": f"{number}.jpg"}), file=file)


def _picture(photo: np.ndarray, size: str, kind: str) -> Picture:
    pixels = attacks.resize_to(photo * np.uint16(257) if kind == "16-bit RGB" else photo, *SIZES[size])
    if kind in ("RGBA", "CMYK"):
        pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2RGBA)
    return Picture(~pixels, cmyk=True) if kind == "CMYK" else Picture(pixels)


def _file_row(
    children: Children, photo: np.ndarray, size: str, kind: str, extension: str
) -> Sequence[object]:
    plain, marked = f"in.{extension}", f"out.{extension}"
    write_image(children.folder / plain, _picture(photo, size, kind), overwrite=True)
    return (
        f"{'x'.join(map(str, SIZES[size]))} {kind} .{extension}",
        f"{children.python('-c', _RECODE, plain, marked).seconds:.2f} s",
        children.lumamark(f"embed {plain} -o {marked} --key key --force"),
        f"{children.python('-c', _DECODE, marked).seconds:.2f} s",
        children.lumamark(f"verify {marked} --key key"),
        children.lumamark(f"verify {plain} --key key", status=1),
    )


def _first_run(children: Children, label: str, line: str, status: int) -> Sequence[object]:
    with tempfile.TemporaryDirectory() as empty:
        return label, replace(children, repeats=1, environment={"NUMBA_CACHE_DIR": empty}).lumamark(
            line, status
        )
