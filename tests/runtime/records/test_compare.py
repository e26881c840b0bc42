from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest

from lumamark.errors import InputError
from lumamark.pipeline.verifying import verify_bytes
from lumamark.pixels.luma import Luma
from lumamark.records.compare import compare
from lumamark.records.comparison.glimpse import Glimpse
from lumamark.records.thumbnail import Thumbnail, pixels_for
from lumamark_calibration import attacks, scenes
from lumamark_calibration.bench.edits import forgeries, honest
from lumamark_calibration.bench.edits.cases import shared
from lumamark_calibration.bench.edits.version_1 import fingerprint_of
from lumamark_calibration.suite import select
from tests.runtime.files.samples import photo, saved
from tests.runtime.records.documents import forged, invoice, voucher
from tests.runtime.records.fleet import FLEET, ID, marker


@cache
def original(name="coffee"):
    return attacks.long_side(photo(name), 900)


@cache
def marked(name="coffee"):
    return stamp(original(name))


def stamp(image):
    return marker(FLEET).embed(image, ID, check=False)


def rng(seed=0):
    return np.random.default_rng(seed)


def judge(copy, recorded=None, detail=1, version=2):
    luma = Luma.of_image(original() if recorded is None else recorded)
    result = marker(FLEET).verify(copy)
    assert result
    thumbnail = Thumbnail.of(luma, pixels_for(detail)) if version == 2 else fingerprint_of(luma)
    return compare(thumbnail, Glimpse.of(copy), result)


def holds(outline, x, y):
    return cv2.pointPolygonTest(np.float32(outline), (float(x), float(y)), True) > -3


HONEST = {
    **select(
        ["jpeg-30", "rotate", "mirror", "brighter", "greyscale", "chain", "256px-jpeg-85", "screenshot"]
    ),
    **honest.HONEST["filters"],
    **{name: honest.HONEST["frames"][name] for name in ("border", "crop-letterbox", "crop-rotate")},
    "print": scenes.recapture,
}


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_copy_is_a_copy(name):
    comparison = judge(HONEST[name](marked(), rng()))
    assert (comparison.status, comparison.edits, comparison.unclear) == ("copy", (), ())


@pytest.mark.parametrize("name", ["glare", "thumbs", "crop-screenshot"])
def test_what_hides_a_part_is_no_accusation(name):
    comparison = judge((honest.HONEST["camera"] | honest.HONEST["frames"])[name](marked(), rng()))
    assert (comparison.status, comparison.edits) == ("unsure", ()) and comparison.unclear


@pytest.mark.parametrize(("x", "y"), [(420, 200), (0, 300), (848, 548), (700, 60)])
@pytest.mark.parametrize("quarter_turns", [0, 1])
def test_a_patch_is_outlined_in_the_copy_and_in_the_original(x, y, quarter_turns):
    copy = marked().copy()
    copy[y : y + 52, x : x + 52] = photo("astronaut")[100:152, 200:252]
    comparison = judge(shared(np.rot90(copy, quarter_turns).copy()))
    (edit,), x, y = comparison.edits, x + 26, y + 26
    assert comparison.status == "edited" and edit.share < 0.02 and holds(edit.in_original, x, y)
    assert holds(edit.outline, *0.7 * np.array((y, 900 - x) if quarter_turns else (x, y)))


@pytest.mark.parametrize("name", ["cloned, 0.5%", "inpainted, 1%", "pasted, 40%", "meme text"])
def test_other_forgeries_are_edits(name):
    assert judge(shared(forgeries.FORGERIES[name](marked(), original("rocket"), rng(1)))).status == "edited"


def test_a_black_box_at_the_rim_is_no_border():
    copy = marked().copy()
    copy[200:300, :120] = 0
    assert judge(honest.framed(copy, 0, 0.1, 0.1)).status == "edited"


def test_an_edit_shows_through_a_camera():
    copy = marked().copy()
    copy[250:350, 400:500] = photo("astronaut")[80:180, 180:280]
    assert judge(scenes.recapture(copy, rng())).status == "edited"


def test_a_crop_says_which_part_it_shows():
    shown = judge(marked()[150:450, 300:750].copy()).shown
    assert np.allclose(
        [np.min(shown.in_original, 0), np.max(shown.in_original, 0)], [(300, 150), (750, 450)], atol=8
    )
    assert shown.share == pytest.approx(0.25, abs=0.015)


@pytest.mark.parametrize("seed", range(4))
def test_a_square_of_the_stated_size_does_not_pass(seed):
    side, copy = judge(marked()).smallest_edit_px, marked().astype(int)
    top, left = rng(seed).integers(0, 550, 2)
    square = copy[top : top + side, left : left + side]
    square += 64 if square.mean() < 128 else -64
    assert side < 30 and judge(attacks.to_uint8(copy)).status != "copy"


def test_a_voucher_with_swapped_details_is_edited():
    true = voucher()
    comparison = judge(
        attacks.jpeg(forged(stamp(true), true, voucher("Bob Miller", "EUR 9500.00", "chelsea")), 90), true
    )
    for place in ((160, 320), (450, 215), (650, 350)):
        assert any(holds(edit.outline, *place) for edit in comparison.edits)
    assert comparison.status == "edited" and judge(shared(stamp(true)), true).status == "copy"


def test_a_finer_thumbnail_shows_one_changed_digit():
    true = invoice()
    copy, forgery = stamp(true), attacks.jpeg(forged(stamp(true), true, invoice("7,130.00")), 85)
    (edit,) = judge(forgery, true, detail=4).edits
    assert holds(edit.outline, 205, 1051)
    for honest_copy in (attacks.jpeg(copy, 70), shared(copy), attacks.rotate(copy, 3)):
        assert judge(honest_copy, true, detail=4).status == "copy"
    assert judge(copy, true, detail=4).smallest_edit_px < judge(copy, true).smallest_edit_px / 2


def test_an_erased_last_line_is_no_crop():
    true = invoice()
    assert judge(forged(stamp(true), true, invoice(last_line="")), true).status == "edited"


@pytest.mark.parametrize("version", [1, 2])
def test_a_mark_on_another_picture_is_moved(version):
    assert judge(marked("chelsea"), version=version).status == "moved"
    assert judge(attacks.crop(marked("rocket"), 0.5, rng()), version=version).status == "moved"


def test_a_mark_on_the_other_view_of_a_stereo_pair_is_no_copy():
    left, right, _ = photo("stereo_motorcycle")
    assert judge(stamp(right), left).status != "copy"


def test_a_blank_picture_must_be_whole_and_of_its_own_shade():
    grey, darker = (np.full((600, 800, 3), level, np.uint8) for level in (150, 90))
    assert judge(stamp(grey), grey).status == "copy"
    assert judge(stamp(darker), grey).status == "unsure"
    assert judge(stamp(grey)[:400, :500].copy(), grey).status == "unsure"
    assert judge(forgeries.caption(stamp(grey), grey, rng()), grey).status in ("edited", "unsure")


def test_a_version_1_line_looks_for_no_edits_and_accuses_no_true_copy():
    assert (whole := judge(shared(marked()), version=1)).status == "copy" and whole.edits is None
    assert judge(forgeries.caption(marked(), marked(), rng()), version=1).status in ("copy", "unsure")
    large = attacks.long_side(photo("astronaut"), 1600)
    for version in (1, 2):
        assert judge(stamp(large)[200:620, 500:920].copy(), large, version=version).status == "copy"


def test_any_map_and_any_thumbnail_give_a_verdict():
    result, glimpse, random = marker(FLEET).verify(marked()), Glimpse.of(marked()), rng()
    for size in [(128, 128), (900, 600), (2048, 128), (40000, 30000)] * 3:
        shape = np.maximum(np.array(size[::-1]) * random.choice([1, 12, 200, 200, 400]) // max(size), 1)
        data = cv2.imencode(".webp", random.integers(0, 256, shape, np.uint8))[1].tobytes()
        bent = result.homography @ (np.eye(3) + random.normal(0, [[0.3, 0.3, 300]] * 2 + [[4e-4, 4e-4, 0]]))
        wrong = replace(result, homography=bent, whole=False)
        assert compare(Thumbnail(size, tuple(shape[::-1]), "webp", data), glimpse, wrong).status in (
            "moved",
            "unsure",
        )


@pytest.mark.parametrize("detail", [0, 5, 2.0, True])
def test_a_detail_out_of_range_is_refused(detail):
    with pytest.raises(InputError, match="from 1 to 4"):
        pixels_for(detail)


def test_a_jpeg_s_glimpse_has_its_colours():
    report = verify_bytes(marker(FLEET), saved(marked(), "JPEG", quality=90), glimpse=True)
    assert cv2.PSNR(report.marks[0].glimpse.pixels, marked()) > 30
