"""Every kind of picture file, each made by a program that is not ours."""

import functools
import io
import struct
import subprocess
import tempfile
import zlib
from pathlib import Path

import numpy as np
import pillow_heif
import tifffile
from PIL import Image, ImageCms, PngImagePlugin

from tests.runtime.files.samples import ICC, photo, saved
from tests.runtime.server.support import program

SCENE = np.asarray(Image.fromarray(photo("astronaut")[:400, :496]).resize((165, 133), Image.Resampling.BOX))
GREY = SCENE[..., 1]
DEEP = SCENE * np.uint16(257)
ALPHA = np.clip(np.hypot(*np.ogrid[-66:67, -82:83]) * -12 + 900, 0, 255).astype(np.uint8)
RGBA = np.dstack([SCENE, ALPHA])
INKS = np.asarray(Image.fromarray(SCENE).convert("CMYK"))
WORDS = "Zoë Ωμέγα 写真 صورة"
# sRGB with red and green swapped, so that a viewer which misses the profile is far off.
SWAPPED_ICC = ICC.replace(b"rXYZ", b"_XYZ").replace(b"gXYZ", b"rXYZ").replace(b"_XYZ", b"gXYZ")
GAIN_MAP_XMP = (
    b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    b'<rdf:Description xmlns:hdrgm="http://ns.adobe.com/hdr-gain-map/1.0/" hdrgm:Version="1.0"'
    b' xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmp:Rating="4"/></rdf:RDF></x:xmpmeta>'
)
VIDEO = b"\0\0\0\x10ftypmp42\0\0\0\0" + struct.pack(">I4s", 5008, b"mdat") + b"frame" * 1000


def through(data, suffix, *command, output="out"):
    """Run a program, in a folder of its own, on the file `in` + `suffix`, and return what it wrote."""
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / f"in{suffix}").write_bytes(data)
        subprocess.run([program(command[0]), *command[1:]], cwd=folder, check=True, capture_output=True)
        return next(Path(folder).glob(f"{output}*")).read_bytes()


def magick(pixels, options, output):
    return through(saved(pixels, "PNG"), ".png", "convert", "in.png", *options.split(), output)


def avif(pixels, options=""):
    source = pixels if isinstance(pixels, bytes) else saved(pixels, "PNG")
    quality = ["-s", "10", "--min", "8", "--max", "8"]
    return through(source, ".png", "avifenc", *quality, *options.split(), "in.png", "out.avif")


def heic(pixels, mode, **options):
    output = io.BytesIO()
    options |= {"quality": 70, "enc_params": {"preset": "ultrafast"}}
    pillow_heif.encode(mode, pixels.shape[1::-1], pixels.tobytes(), output, **options)
    return output.getvalue()


def tiff(pixels, **options):
    output = io.BytesIO()
    tifffile.imwrite(output, pixels, metadata=None, **options)
    return output.getvalue()


def with_chunks(png, **chunks):
    framed = (
        struct.pack(">I", len(body))
        + kind.encode()
        + body
        + struct.pack(">I", zlib.crc32(kind.encode() + body))
        for kind, body in chunks.items()
    )
    return png[:33] + b"".join(framed) + png[33:]


def turning(orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    return tags.tobytes()


def camera_exif(thumbnail=b""):
    """Return EXIF with a maker note as Canon's are: its offsets count from the start of the EXIF."""
    owner = b"A Camera Owner".ljust(32, b"\0")
    first = struct.pack("<H" + "HHII" * 2 + "I", 2, 271, 2, 6, 38, 34665, 4, 1, 44, 112 * bool(thumbnail))
    second = struct.pack("<HHHIII", 1, 37500, 7, 50, 62, 0)
    note = struct.pack("<HHHIII", 1, 9, 2, 32, 80, 0) + owner
    last = struct.pack("<H" + "HHII" * 2 + "I", 2, 513, 4, 1, 142, 514, 4, 1, len(thumbnail), 0)
    return (
        b"Exif\0\0II*\0\x08\0\0\0" + first + b"Canon\0" + second + note + (last + thumbnail) * bool(thumbnail)
    )


@functools.cache
def described_jpeg():
    tags = [
        f"-{tag}={WORDS}"
        for tag in ("EXIF:Artist", "EXIF:UserComment", "XMP:Title", "IPTC:By-line", "Comment")
    ]
    tags += ["-IPTC:CodedCharacterSet=UTF8", "-GPSLatitude=51.5", "-InteropIndex=R98", "-ExposureTime=1/250"]
    plain = saved(SCENE, "JPEG", quality=95, exif=camera_exif(saved(SCENE[::4, ::4], "JPEG")), dpi=(300, 300))
    return through(plain, ".jpg", "exiftool", *tags, "-o", "out.jpg", "in.jpg")


def described(data, suffix):
    """Have exiftool copy the JPEG's metadata into a file."""
    with tempfile.NamedTemporaryFile(suffix=".jpg") as source:
        source.write(described_jpeg())
        source.flush()
        copying = ["-tagsFromFile", source.name, "-all:all", "--ThumbnailImage"]
        return through(data, suffix, "exiftool", *copying, "-o", f"out{suffix}", f"in{suffix}")


def with_further(pixels=SCENE, further=GREY[::2, ::2], **options):
    second = Image.fromarray(further)
    second.encoderinfo = options
    return saved(pixels, "MPO", save_all=True, append_images=[second], quality=95, **options)


def png_with_text():
    info = PngImagePlugin.PngInfo()
    info.add_itxt("Author", WORDS, zip=True)
    info.add_text("Comment", "café")
    return saved(SCENE, "PNG", pnginfo=info)


def grey_profile():
    """Return a profile of linear grey, made from the one of sRGB."""
    curve = ICC.index(b"para\0\0\0\0\0\3")
    linear = ICC[:curve] + b"curv" + bytes(8) + ICC[curve + 12 :]
    profile = (linear[:16] + b"GRAY" + linear[20:]).replace(b"rTRC", b"kTRC")
    assert ImageCms.ImageCmsProfile(io.BytesIO(profile)).profile.xcolor_space == "GRAY"
    return profile


def long_xmp():
    subjects = "".join(f"<rdf:li>subject {number} {'x' * 400}</rdf:li>" for number in range(200))
    listed = (
        f'<dc:subject xmlns:dc="http://purl.org/dc/elements/1.1/"><rdf:Bag>{subjects}</rdf:Bag></dc:subject>'
    )
    head = GAIN_MAP_XMP[: GAIN_MAP_XMP.index(b"<rdf:Description")]
    return head + f"<rdf:Description>{listed}</rdf:Description></rdf:RDF></x:xmpmeta>".encode()


def xmp_png(xmp):
    return with_chunks(saved(SCENE, "PNG"), iTXt=b"XML:com.adobe.xmp\0\0\0\0\0" + xmp)


_HDR = (DEEP * 0.55).astype(np.uint16)  # up to about paper white, in PQ
_ADOBE_RGB = struct.pack(">8I", 31270, 32900, 64000, 33000, 21000, 71000, 15000, 6000)
_PREMULTIPLIED = np.dstack([np.rint(SCENE * (ALPHA[..., None] / 255)).astype(np.uint8), ALPHA])


def _png16(pixels):
    return through(tiff(pixels, photometric="rgb"), ".tif", "convert", "in.tif", "-strip", "PNG48:out.png")


KINDS = {
    "described.jpg": described_jpeg,
    "grey.jpg": lambda: saved(GREY, "JPEG", quality=95),
    "grey-profile.jpg": lambda: saved(GREY, "JPEG", quality=95, icc_profile=grey_profile()),
    "cmyk.jpg": lambda: saved(Image.fromarray(SCENE).convert("CMYK"), "JPEG", quality=95),
    "progressive-profile.jpg": lambda: saved(
        SCENE, "JPEG", quality=95, progressive=True, icc_profile=SWAPPED_ICC
    ),
    "turned.jpg": lambda: saved(SCENE, "JPEG", quality=95, exif=turning(6)),
    "transposed.jpg": lambda: saved(SCENE, "JPEG", quality=95, exif=turning(5), dpi=(200, 100)),
    "gain-map.jpg": lambda: with_further(xmp=GAIN_MAP_XMP),
    "motion.jpg": lambda: saved(SCENE, "JPEG", quality=95) + VIDEO,
    "described.png": lambda: described(saved(SCENE, "PNG"), ".png"),
    "text.png": png_with_text,
    "long-xmp.png": lambda: xmp_png(long_xmp()),
    "alpha-turned.png": lambda: saved(RGBA, "PNG", exif=turning(7)),
    "grey-alpha.png": lambda: saved(np.dstack([GREY, ALPHA]), "PNG"),
    "palette.png": lambda: saved(Image.fromarray(RGBA).quantize(200), "PNG"),
    "interlaced-16.png": lambda: magick(SCENE, "-interlace PNG", "PNG48:out.png"),
    "gamma.png": lambda: with_chunks(saved(SCENE, "PNG"), gAMA=struct.pack(">I", 70000), cHRM=_ADOBE_RGB),
    "p3.png": lambda: with_chunks(saved(SCENE, "PNG"), cICP=bytes([12, 13, 0, 1])),
    "hlg.png": lambda: with_chunks(_png16(_HDR), cICP=bytes([9, 18, 0, 1])),
    "described.tif": lambda: described(tiff(SCENE, byteorder=">", compression="lzw"), ".tif"),
    "big-tiled-16.tif": lambda: tiff(
        DEEP, bigtiff=True, tile=(64, 64), compression="zlib", iccprofile=SWAPPED_ICC
    ),
    "planes-turned.tif": lambda: tiff(
        SCENE.transpose(2, 0, 1), photometric="rgb", planarconfig="separate", extratags=[(274, "H", 1, 8)]
    ),
    "white-is-zero.tif": lambda: tiff(255 - GREY, photometric="miniswhite", compression="packbits"),
    "palette.tif": lambda: saved(Image.fromarray(SCENE).quantize(256), "TIFF"),
    "cmyk.tif": lambda: tiff(INKS, photometric="separated"),
    "premultiplied.tif": lambda: tiff(_PREMULTIPLIED, photometric="rgb", extrasamples=["assocalpha"]),
    "packed-12.tif": lambda: magick(GREY, "-depth 12", "out.tif"),
    "jpeg.tif": lambda: tiff(SCENE, compression="jpeg", compressionargs={"level": 95}),
    "fax.tif": lambda: saved(Image.fromarray(GREY > 128), "TIFF", compression="group4"),
    "described.webp": lambda: saved(SCENE, "WEBP", quality=95, exif=camera_exif(), icc_profile=SWAPPED_ICC),
    "lossless-alpha.webp": lambda: saved(RGBA, "WEBP", lossless=True),
    "described.avif": lambda: described(avif(SCENE), ".avif"),
    "alpha-turned.avif": lambda: avif(RGBA, "--irot 1 --imir 1 --premultiply"),
    "grid.avif": lambda: avif(SCENE[:132, :164], "--grid 2x2 -y 420"),
    "limited.avif": lambda: avif(SCENE, "-r limited -y 422 --cicp 1/1/1 --pasp 4,3"),
    "grey-limited.avif": lambda: avif(GREY, "-r limited -y 400 -d 10"),
    "wide.avif": lambda: avif(SCENE, "-d 12 --cicp 9/13/9"),
    "pq.avif": lambda: avif(_png16(_HDR), "-d 10 -y 420 --cicp 9/16/9"),
    "profile-turned.heic": lambda: heic(SCENE, "RGB", exif=turning(6), icc_profile=SWAPPED_ICC),
    "alpha.heic": lambda: heic(RGBA, "RGBA"),
    "hlg.heic": lambda: heic(
        _HDR, "RGB;16", color_primaries=9, transfer_characteristics=18, matrix_coefficients=9
    ),
    "still.gif": lambda: saved(SCENE, "GIF"),
    "plain.bmp": lambda: saved(SCENE, "BMP"),
}
