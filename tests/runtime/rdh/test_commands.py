import json
import shlex
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image, ImageCms, PngImagePlugin

from lumamark import files, rdh
from lumamark.cli.main import main
from tests.runtime.rdh.pictures import make


def run(command, status=0):
    result = CliRunner().invoke(main, shlex.split(command), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def pixels(path):
    return files.read_image(path).pixels


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files.write_image("in.png", files.Picture(make("photo", (90, 120, 3))))
    run("keygen --signing signer")
    return tmp_path


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("channels", [(), (2,), (3,), (4,)])
def test_files_of_every_layout_round_trip(channels, dtype, suffix):
    image = make("clipped", (80, 80, *channels), dtype)
    files.write_image("cover.png", files.Picture(image))
    Path("data").write_bytes(bytes(range(200)))
    assert "hides 200 bytes" in run(f"hide cover.png -o marked.{suffix} --data data")
    run(f"restore marked.{suffix} -o back.{suffix} --data found")
    assert Path("found").read_bytes() == bytes(range(200))
    assert np.array_equal(pixels(f"back.{suffix}"), image)


@pytest.mark.parametrize(
    ("name", "mode", "output"),
    [("a.jpg", "RGB", "png"), ("a.jpg", "CMYK", "tif"), ("a.png", "P", "png"), ("a.png", "1", "png")],
)
def test_other_kinds_of_file_can_be_sealed(name, mode, output):
    Image.fromarray(make("photo", (150, 150, 3))).convert(mode, dither=Image.Dither.NONE).save(name)
    run(f"seal {name} -o sealed.{output} --key signer")
    run(f"unseal sealed.{output} -o back.{output} --key signer.pub")
    assert np.array_equal(pixels(f"back.{output}"), pixels(name))


def test_orientation_and_profile_are_kept():
    exif = Image.Exif()
    exif[0x0112] = 6
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.open("in.png").save("turned.jpg", exif=exif, icc_profile=profile)
    run("seal turned.jpg -o sealed.png --key signer")
    run("unseal sealed.png -o back.tif --key signer.pub")
    back = files.read_image("back.tif")
    assert (back.orientation, back.icc) == (6, profile) and np.array_equal(back.pixels, pixels("turned.jpg"))


def test_text_is_shown_as_text():
    run("hide in.png -o out.png --text 'é\x1b[2J\nx'")
    assert run("restore out.png") == "out.png: 8 bytes: é\\x1b[2J\\nx\n"
    assert bytes.fromhex(json.loads(run("restore out.png --json"))["data"]) == "é\x1b[2J\nx".encode()
    files.write_image("binary.png", files.Picture(rdh.hide(pixels("in.png"), b"\xff")))
    assert "not text" in run("restore binary.png")


def test_capacity_is_printed_and_named_when_exceeded():
    capacity = f"can hold {rdh.capacity(pixels('in.png')):,}"
    assert capacity in run("hide in.png --capacity")
    Path("large").write_bytes(bytes(5000))
    assert capacity in run("hide in.png -o out.png --data large", 2)
    assert not Path("out.png").exists()


@pytest.mark.parametrize(
    "command", ["hide --text x", "restore", "seal --key signer", "unseal --key signer.pub"]
)
@pytest.mark.parametrize("output", ["out.jpg", "out.webp", "out.avif"])
def test_a_lossy_output_is_refused_before_the_input_is_read(command, output):
    assert "lossy" in run(f"{command} missing.png -o {output}", 2)


def test_nothing_is_overwritten_or_half_written(folder):
    run("hide in.png -o out.png --text secret")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert "already exists" in run("hide in.png -o out.png --text other", 2)
    assert "already exists" in run("restore out.png -o new.png --data signer", 2)
    assert "this is the input" in run("restore out.png --data out.png --force", 2)
    assert "a file each" in run("restore out.png -o new.png --data new.png --force", 2)
    assert "this is the input" in run("restore out.png -o out.png --force", 2)
    assert "cannot write" in run("restore out.png -o in.png/new.png --data new", 2)
    assert "no hidden data" in run("restore in.png -o new.png --data new", 1)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
    run("hide in.png -o out.png --text other --force")
    assert "other" in run("restore out.png")


@pytest.mark.parametrize(
    "options", ["", "-o a.png", "--text x", "-o a.png --text x --data d", "--capacity --text x"]
)
def test_hide_needs_one_source_of_data(options):
    assert "--capacity" in run(f"hide in.png {options}", 2)


def test_unseal_tells_its_three_outcomes_apart():
    run("keygen --signing other")
    run("seal in.png -o sealed.png --key signer --device gate-3 --note 'a\nb'")
    good = json.loads(run("unseal sealed.png --key signer.pub --json"))
    assert good["found"] and good["record"].keys() == {"device", "time", "note"}
    assert "  note: a\\nb\n" in run("unseal sealed.png --key signer.pub")

    other = json.loads(run("unseal sealed.png --key other.pub --json -o back.png", 1))
    assert (other["found"], other["signer"]) == (False, good["signer"]) and not Path("back.png").exists()

    changed = pixels("sealed.png").copy()
    changed[50, 50, 1] ^= 1
    files.write_image("changed.png", files.Picture(changed))
    assert json.loads(run("unseal changed.png --key signer.pub --json", 1))["signer"] is None
    assert "not a public key" in run("unseal sealed.png --key signer", 2)


def test_unseal_takes_several_signers():
    run("keygen --signing other")
    run("seal in.png -o sealed.png --key signer")
    for keys in ("--key signer.pub --key other.pub", "--key other.pub --key signer.pub"):
        assert json.loads(run(f"unseal sealed.png {keys} --json"))["covers_look"]


def test_the_same_samples_shown_in_another_way_break_a_seal():
    Image.open("in.png").convert("RGBA").save("rgba.png")
    run("seal rgba.png -o sealed.png --key signer")
    sealed, turned, chunks = Image.open("sealed.png"), Image.Exif(), PngImagePlugin.PngInfo()
    turned[0x0112] = 3
    chunks.add(b"cICP", bytes([9, 16, 0, 1]))
    Image.frombytes("CMYK", sealed.size, sealed.tobytes()).save("inks.tif")
    sealed.save("turned.png", exif=turned)
    sealed.save("profile.png", icc_profile=ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    sealed.save("hdr.png", pnginfo=chunks)
    for name in ("inks.tif", "turned.png", "profile.png", "hdr.png"):
        assert np.array_equal(pixels(name), pixels("sealed.png"))
        assert "the samples are intact, but" in run(f"unseal {name} --key signer.pub -o back.tif", 1)
    sealed.save("same.tif", description="another format, and other text")
    run("unseal same.tif --key signer.pub -o back.tif")


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_a_look_that_the_format_states_in_another_way_is_sealed_as_written(suffix):
    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"cICP", bytes([12, 13, 0, 1]))
    Image.open("in.png").save("p3.png", pnginfo=chunks)
    assert ("ICC profile" in run(f"seal p3.png -o sealed.{suffix} --key signer")) == (suffix == "tif")
    run(f"unseal sealed.{suffix} --key signer.pub")
    Image.fromarray(pixels(f"sealed.{suffix}")).save("stripped.png")
    run("unseal stripped.png --key signer.pub", 1)


@pytest.mark.parametrize("command", ["hide --text x", "seal --key signer"])
def test_what_is_left_out_is_named(command):
    Image.open("in.png").save("in.jpg", comment="a comment")
    assert "out.tif: left out its comment" in run(f"{command} in.jpg -o out.tif")


def test_golden_seals_say_whether_they_cover_the_look():
    golden = Path(__file__).parent / "golden"
    assert "does not cover orientation" in run(f"unseal {golden}/sealed.png --key {golden}/signer.pub")
    for name in ("sealed-look.png", "sealed-look.tif"):
        found = json.loads(run(f"unseal {golden}/{name} --key {golden}/look-signer.pub --json"))
        assert (found["record"], found["covers_look"]) == ({"time": "golden"}, True)
