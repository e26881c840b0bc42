import io
import itertools

import av
import cv2
import numpy as np
import pytest
from PIL import Image
from skimage import data

from lumamark import Geometry, Key, Marker
from lumamark.marking.format.payload import encode
from lumamark.marking.read.checks import Checks
from lumamark_calibration import attacks, metrics, scenes, suite
from lumamark_calibration.trials import generator

ID = b"lumamark"


@pytest.fixture(scope="module")
def full_size(marker, photo):
    return marker.embed(attacks.long_side(photo, 800), ID)


@pytest.mark.parametrize("name", suite.select(list(suite.GROUPS)))
def test_the_attack_suite(marker, full_size, name):
    copy = suite.select([name])[name](full_size, generator(name))
    assert marker.verify(copy).payload == ID


@pytest.mark.parametrize("resample", ["BOX", "BILINEAR", "BICUBIC", "LANCZOS"])
def test_thumbnails_of_a_large_photo(marker, photo, resample):
    large = Image.fromarray(marker.embed(attacks.long_side(photo, 2400), ID))
    thumbnail = np.asarray(large.resize((240, 160), Image.Resampling[resample]))
    assert marker.verify(attacks.jpeg(thumbnail, 90)).payload == ID


def test_an_h264_frame(marker, full_size):
    file = io.BytesIO()
    with av.open(file, "w", format="h264") as container:
        stream = container.add_stream("libx264", options={"crf": "23"})
        stream.width, stream.height = 800, 532
        for frame in (av.VideoFrame.from_ndarray(full_size[:532], "rgb24"), None):
            container.mux(stream.encode(frame))
    with av.open(io.BytesIO(file.getvalue())) as container:
        assert marker.verify(next(container.decode()).to_ndarray(format="rgb24")).payload == ID


@pytest.mark.parametrize("area", [1.0, 0.64], ids=["whole", "cropped"])
@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (lambda image: image, Geometry()),
        (attacks.mirror, Geometry(mirrored=True)),
        (np.rot90, Geometry(rotation_deg=90)),
        (lambda image: np.rot90(attacks.mirror(image), -1), Geometry(rotation_deg=-90, mirrored=True)),
        (lambda image: attacks.rotate(image, -143.5), Geometry(rotation_deg=-143.5)),
        (lambda image: attacks.rotate(attacks.mirror(image), 37), Geometry(rotation_deg=37, mirrored=True)),
        (lambda image: attacks.resize(image, 1, aspect=0.7), Geometry(aspect=0.7)),
        (
            lambda image: attacks.rotate(attacks.resize(image, 1, 1.2), 20),
            Geometry(rotation_deg=20, aspect=1.2),
        ),
    ],
)
def test_the_geometry_is_reported(marker, full_size, edit, expected, area):
    geometry = marker.verify(attacks.crop(edit(full_size), area, generator(0))).geometry
    assert geometry.mirrored == expected.mirrored
    assert geometry.rotation_deg == pytest.approx(expected.rotation_deg, abs=0.2)
    assert geometry.aspect == pytest.approx(expected.aspect, abs=0.02)
    assert geometry.scale == pytest.approx(area**-0.5, abs=0.01)


def test_a_stretch_after_a_turn(marker, full_size):
    assert marker.verify(attacks.resize(attacks.rotate(full_size, 35), 1, aspect=0.8)).payload == ID


def test_perspective_is_undone_and_the_outline_reported(marker, full_size):
    corners = np.float32([(330, 260), (1270, 330), (1230, 900), (290, 960)])
    matrix = cv2.getPerspectiveTransform(np.float32([(0, 0), (800, 0), (800, 533), (0, 533)]), corners)
    scene = scenes.clutter(1600, 1200, generator(1))
    cv2.warpPerspective(full_size, matrix, (1600, 1200), scene, borderMode=cv2.BORDER_TRANSPARENT)
    result = marker.verify(scene)
    assert result.payload == ID
    assert result.geometry.perspective > 0.2
    assert np.abs(result.region - corners).max() < 8


def test_a_picture_with_no_outline_within_a_larger_frame(marker, full_size):
    frame = cv2.copyMakeBorder(full_size, 200, 330, 500, 300, cv2.BORDER_REPLICATE)
    result = marker.verify(frame)
    assert result.payload == ID
    assert np.abs(np.array(result.region)[[0, 2]] - [(500, 200), (1300, 733)]).max() < 40


@pytest.mark.parametrize("name", ["crop-10", "chain", "screenshot", "simulated-recapture"])
def test_threads_change_no_result(key, marker, full_size, name):
    copy = suite.select([name])[name](full_size, generator(name))
    assert Marker(key, threads=3).verify(copy) == marker.verify(copy)


def test_each_search_stops_where_it_says(marker, full_size):
    copies = [full_size, full_size[100:, 200:], scenes.screenshot(full_size, generator(0))]
    found = [
        [marker.verify(copy, search=search).found for copy in copies] for search in ("none", "quick", "full")
    ]
    assert found == [[True, False, False], [True, True, False], [True, True, True]]


def test_every_mark_in_a_collage_with_its_region(key, marker):
    other_key = Key.from_seed(b"other")
    photos = [
        attacks.resize_to(load(), 840, 560)
        for load in (data.coffee, data.chelsea, data.rocket, data.astronaut)
    ]
    stamped = [
        marker.embed(photos[0], b"first"),
        marker.embed(photos[1], b"second, and longer"),
        photos[2],
        Marker(other_key, threads=1).embed(photos[3], b"fourth"),
    ]
    tiles = [attacks.resize_to(picture, 600, 400) for picture in stamped]
    collage = attacks.jpeg(np.vstack([np.hstack(tiles[:2]), np.hstack(tiles[2:])]), 92)
    results = Marker([key, other_key], threads=1).verify_all(collage)
    assert Marker([key, other_key], threads=3).verify_all(collage) == results
    assert [(r.payload, r.key_id) for r in results] == [
        (b"first", key.id),
        (b"second, and longer", key.id),
        (b"fourth", other_key.id),
    ]
    for result, (left, top) in zip(results, [(0, 0), (600, 0), (600, 400)], strict=True):
        region, truth = (
            np.float32(result.region),
            np.float32([(0, 0), (600, 0), (600, 400), (0, 400)]) + np.float32([left, top]),
        )
        shared = cv2.intersectConvexConvex(region, truth)[0]
        assert shared / (cv2.contourArea(region) + 600 * 400 - shared) > 0.85


def test_verify_all_on_one_photo_and_on_none(marker, photo, marked):
    assert [result.payload for result in marker.verify_all(marked)] == [ID]
    assert marker.verify_all(photo) == []


def test_a_thumbnail_too_faint_for_either_layer_reads_from_both(key):
    signs, rng = encode(ID, key), generator(0)
    tile, coarse = (signs + 2.9 * rng.standard_normal(1024) for _ in range(2))
    alone, together, unrelated = Checks(), Checks(), Checks()
    together.coarse_bits[key], unrelated.coarse_bits[key] = coarse, 20 * encode(b"another", key)
    assert alone.decode(tile, key) is alone.decode(coarse, key) is None
    assert together.decode(tile, key).payload == ID
    assert unrelated.decode(tile, key) is None


def table_page():
    page = np.full((1080, 1920, 3), 255, np.uint8)
    page[:70] = (40, 70, 90)
    for top, left in itertools.product(range(220, 900, 44), range(260, 1700, 240)):
        cv2.rectangle(page, (left, top), (left + 240, top + 44), (220, 220, 220))
        cv2.putText(page, f"order {top * left}", (left + 10, top + 28), 0, 0.5, (0, 0, 0), 1, cv2.LINE_AA)
    return page


def test_a_white_page_reads_from_a_screenshot_of_a_chat(marker):
    sent = attacks.jpeg(attacks.long_side(marker.embed(table_page(), ID), 1280), 75)
    phone = np.full((2500, 1170, 3), 236, np.uint8)
    phone[700:1150, 180:980], phone[400:500, 400:1000] = attacks.resize_to(sent, 800, 450), (150, 235, 110)
    assert marker.verify(attacks.jpeg(attacks.long_side(phone, 1920), 75)).payload == ID


def test_a_photo_on_a_white_backdrop_is_not_stamped_as_a_page(marker, photo):
    product = np.pad(photo, ((150, 150), (200, 200), (0, 0)), constant_values=255)
    assert metrics.ssimulacra2(product, marker.embed(product, ID)) > 85.5
