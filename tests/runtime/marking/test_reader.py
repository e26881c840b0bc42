"""What a reader is handed, and what it returns beside the ID."""

import cv2
import numpy as np
import pytest

from lumamark import Key, Marker
from lumamark.errors import InputError
from lumamark.marking.format.grid import working_shape
from lumamark.marking.format.payload import tag
from lumamark.marking.format.tile import TILE
from lumamark.pixels import plane
from lumamark_calibration import attacks

ID = b"lumamark"
OTHER = Key.from_seed(b"another fleet")


@pytest.fixture(scope="module")
def large(marker, photo):
    return marker.embed(attacks.long_side(photo, 900), ID)


def to_grid(image):
    return plane.resize_matrix(image.shape[:2], working_shape(image.shape[:2]))


@pytest.mark.parametrize(
    ("matrix", "size", "whole"),
    [
        (np.eye(3), (900, 600), True),
        ([[0, 1, 0], [-1, 0, 899], [0, 0, 1]], (600, 900), True),
        ([[-1.5, 0, 1348.75], [0, 1, 0], [0, 0, 1]], (1350, 600), True),
        ([[1, 0, -210], [0, 1, -75], [0, 0, 1]], (600, 450), False),
        ([[-0.8, 0.3, 600], [0.3, 0.8, -150], [0, 0, 1]], (560, 420), False),
    ],
)
def test_the_homography_maps_the_stamped_grid_to_the_copy(marker, large, matrix, size, whole):
    matrix = np.array(matrix, float)
    result = marker.verify(cv2.warpPerspective(large, matrix, size, borderMode=cv2.BORDER_REPLICATE))
    places = plane.corners_of(size[::-1]) * 0.6 + np.array(size) * 0.2
    error = plane.apply(np.linalg.inv(result.homography), places) - plane.apply(
        to_grid(large) @ np.linalg.inv(matrix), places
    )
    assert result.whole == whole
    assert np.abs(error if whole else (error + TILE / 2) % TILE - TILE / 2).max() < 1


def test_the_checker_alone_decides(key, large):
    kiosk, copy = Marker(key.for_reader(), threads=1), large[60:, 90:]
    known = {(ID, tag(ID, key))}
    result = kiosk.verify(copy, checker=lambda key, *claim: claim in known)
    assert (result.payload, result.tag) in known
    assert [each.payload for each in kiosk.verify_all(copy, checker=lambda key, *claim: claim in known)] == [
        ID
    ]
    refused = kiosk.verify(copy, search="quick", checker=lambda *claim: False)
    assert (refused.found, refused.trace.unchecked, refused.trace.key_seen) == (False, ID, key.id)
    with pytest.raises(InputError, match="a registry or a manifest"):
        kiosk.verify(copy)


def test_the_trace_has_each_stage_that_ran(marker, photo, large):
    stages = marker.verify(attacks.rotate(large, 30)).trace.stages
    assert [(name, stage.read) for name, stage in stages.items()] == [
        ("coarse layer", False),
        ("uncropped tile", False),
        ("crop, turn, mirror", True),
    ]
    assert stages["crop, turn, mirror"].evidence > 20 > stages["coarse layer"].evidence
    assert stages["crop, turn, mirror"].tag_checks > 0
    trace = marker.verify(photo).trace
    assert (len(trace.stages), trace.key_seen) == (12, None)


@pytest.mark.parametrize("edit", [lambda image: image, attacks.mirror, lambda image: image[50:, 120:]])
@pytest.mark.parametrize("boosts", [(2.0, 1.0), (1.0, 2.0)])
def test_two_fleets_marks_are_both_listed_and_the_stronger_is_read(key, marker, photo, boosts, edit):
    first = marker.embed(attacks.long_side(photo, 800), b"first", boost=boosts[0])
    copy = edit(Marker(OTHER, threads=1).embed(first, b"second", boost=boosts[1]))
    for keys in ([key, OTHER], [OTHER, key]):
        both = Marker(keys, threads=1)
        assert sorted(result.payload for result in both.verify_all(copy)) == [b"first", b"second"]
        assert both.verify(copy).payload == (b"first", b"second")[np.argmax(boosts)]


def test_a_crop_that_another_fleet_stamped_lists_both(key, large):
    copy = Marker(OTHER, threads=1).embed(np.ascontiguousarray(large[100:520, 200:830]), b"second")
    assert sorted(result.payload for result in Marker([key, OTHER], threads=1).verify_all(copy)) == [
        ID,
        b"second",
    ]
