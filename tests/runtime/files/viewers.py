"""What programs that are not ours make of a file."""

import base64
import json
import subprocess
from contextlib import closing

import numpy as np
from PIL import Image, ImageOps
from playwright.sync_api import sync_playwright

from tests.runtime.files.kinds import through, with_chunks
from tests.runtime.server.support import OFFLINE_BROWSER, program

_DRAW = """async ([name, encoded]) => {
    const image = new Image();
    image.src = "data:image/png;base64," + encoded;  // the browser goes by the content
    await image.decode().catch(() => Promise.reject(new Error(`${name} cannot be decoded`)));
    const canvas = new OffscreenCanvas(image.naturalWidth, image.naturalHeight);
    const context = canvas.getContext("2d");
    context.drawImage(image, 0, 0);
    const bytes = context.getImageData(0, 0, canvas.width, canvas.height).data;
    return [canvas.height, canvas.width, btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""))];
}"""


def run(name, *arguments):
    return subprocess.run([program(name), *map(str, arguments)], check=True, capture_output=True).stdout


def exiftool(paths):
    """Return each file's tags, as GROUP:NAME."""
    listed = json.loads(
        run("exiftool", "-json", "-G1", "-a", "-n", "-m", "-all", "-validate", "--Composite:all", *paths)
    )
    return dict(zip(paths, listed, strict=True))


def ffprobe(path):
    return json.loads(run("ffprobe", "-v", "error", "-show_streams", "-of", "json", path))["streams"][0]


def colour_codes(tags):
    """Return the H.273 primaries and transfer curve among a file's tags, or None."""
    names = {name.split(":")[-1]: value for name, value in tags.items() if not name.startswith("ICC")}
    codes = names.get("ColorPrimaries"), names.get("TransferCharacteristics")
    return None if None in codes else codes


def chromium(tags):
    """Return what Chromium shows of each file, as sRGB and alpha. TIFF and HEIC are first made into PNG."""
    shown = {}
    with (
        sync_playwright() as playwright,
        closing(
            playwright.chromium.launch(executable_path=program("chromium"), args=OFFLINE_BROWSER)
        ) as browser,
    ):
        page = browser.new_page()
        for path in tags:
            data = _as_png(path, tags[path]) if path.suffix in (".tif", ".heic") else path.read_bytes()
            height, width, pixels = page.evaluate(_DRAW, [path.name, base64.b64encode(data).decode()])
            shown[path] = np.frombuffer(base64.b64decode(pixels), np.uint8).reshape(height, width, 4)
    return shown


def _as_png(path, tags):
    if path.suffix == ".heic":
        data = through(path.read_bytes(), ".heic", "heif-convert", "in.heic", "out.png")
    else:
        inks = ["-colorspace", "sRGB"] if tags["IFD0:PhotometricInterpretation"] == 5 else []
        data = run("convert", path, "-auto-orient", *inks, "-define", "png:exclude-chunks=gAMA,cHRM", "PNG:-")
    if (start := data.find(b"eXIf")) > 0:  # both programs have turned the pixels
        data = data[: start - 4] + data[start + 8 + int.from_bytes(data[start - 4 : start], "big") :]
    codes = colour_codes(tags)
    return with_chunks(data, cICP=bytes([*codes, 0, 1])) if codes and b"iCCP" not in data else data


def alpha(path, shown):
    """Return a file's alpha. Some builds of Chromium stretch every AVIF's, so Pillow reads those."""
    if path.suffix != ".avif":
        return shown[path][..., 3]
    return np.asarray(ImageOps.exif_transpose(Image.open(path)).convert("RGBA"))[..., 3]
