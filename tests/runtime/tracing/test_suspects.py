"""The bound, and whom soft bits name."""

import itertools
import math
from functools import cache

import numpy as np
import pytest

from lumamark.marking.format import polar
from lumamark.marking.format.payload import MESSAGE_BITS, TAG_BITS, code_signs, encode
from lumamark.tracing.bound import PERIOD, chance, folded
from lumamark.tracing.suspects import Suspects
from tests.runtime.files.samples import KEY


@cache
def suspects(sequential):
    rng = np.random.default_rng(0)
    return Suspects(KEY, [n.to_bytes(8, "big") if sequential else rng.bytes(8) for n in range(1000)])


def soft_bits(payloads, score, rng):
    return sum(score / 32 * encode(each, KEY) for each in payloads) + rng.normal(size=1024)


def names(among, bits, bound=1e-6):
    return {each.payload for each in among.named({"whole": bits}, bound, len(among.payloads))}


@pytest.mark.parametrize("message_bits", MESSAGE_BITS)
def test_a_tag_flips_whole_periods_in_the_pattern_that_the_bound_sums_over(message_bits):
    rows = np.array([polar.encode(row) for row in np.eye(message_bits, dtype=np.uint8)[-TAG_BITS:]])
    assert (rows == np.tile(rows[:, :PERIOD], 16)).all()
    left, right = rows[:, : PERIOD // 2], rows[:, PERIOD // 2 : PERIOD]
    both = right.any(1)
    assert (left[both] == right[both]).all()
    assert both.sum() == 32 or (both.sum() == 31 and not (right.sum(1) % 2).any())


@pytest.mark.parametrize(("length", "message_bits"), [(8, 105), (16, 169), (32, 297)])
def test_the_bound_is_above_the_share_of_tags_that_score_as_high(length, message_bits):
    rng, payload = np.random.default_rng(length), bytes(length)
    words = np.array([code_signs(payload, rng.bytes(5)) for _ in range(4000)])
    for noise in (rng.normal(size=1024), rng.standard_cauchy(1024), 9 * words[1]):
        bits = noise + 0.05 * words[0]
        scores = words @ bits
        for rank in (20, 400):
            word = words[np.argsort(-scores)[rank]]
            assert 0.7 * rank / 4000 < chance(bits * word, message_bits) < 40 * rank / 4000


@pytest.mark.parametrize("message_bits", MESSAGE_BITS)
def test_a_perfect_fit_is_one_tag_of_all(message_bits):
    assert 1 <= chance(np.ones(1024), message_bits) * 2**TAG_BITS < 1.01
    assert chance(-np.ones(1024), message_bits) == chance(np.zeros(1024), message_bits) == 1


def test_folding_sums_each_place_of_the_period():
    values = np.random.default_rng(0).normal(size=1024)
    assert np.allclose(folded(values), [math.fsum(values[place::PERIOD]) for place in range(PERIOD)])


@pytest.mark.parametrize(
    ("sequential", "count", "score"),
    [*itertools.product([False, True], [1, 2, 5], [20, 300]), (False, 10, 15)],
)
def test_every_culprit_is_named_and_no_one_else(sequential, count, score):
    rng, among = np.random.default_rng(count), suspects(sequential)
    for _ in range(3):
        culprits = {among.payloads[index] for index in rng.choice(1000, count, replace=False)}
        assert names(among, soft_bits(sorted(culprits), score, rng)) == culprits


def test_a_strong_mark_that_is_not_on_the_list_frames_none_of_its_neighbours():
    rng, everyone = np.random.default_rng(0), suspects(True).payloads
    among = Suspects(KEY, everyone[::2])
    for culprit in everyone[1:40:8]:
        bits = soft_bits([culprit], 300, rng)
        plain_scores = [encode(each, KEY) @ bits / bits.std() / 32 for each in among.payloads]
        assert max(plain_scores) > 7  # which a bell curve would call certain
        assert not names(among, bits, bound=1e-3)


def test_at_a_lowered_threshold_innocents_are_named_no_more_often_than_stated():
    rng, among, named = np.random.default_rng(1), suspects(True), 0
    for trial in range(60):
        crowd = [among.payloads[index] for index in rng.choice(1000, trial % 3 * 10, replace=False)]
        named += len(names(among, soft_bits(crowd, 4, rng), bound=1.0) - set(crowd))
    assert 0 < named <= 60


def test_ids_of_any_length_are_told_apart_and_repeats_count_once():
    payloads = [b"a", b"b" * 8, b"c" * 9, b"d" * 16, b"e" * 32]
    among = Suspects(KEY, payloads * 2)
    assert among.payloads == payloads
    for payload in payloads:
        assert names(among, soft_bits([payload], 15, np.random.default_rng(0))) == {payload}
    assert not names(among, np.zeros(1024))
    assert names(Suspects(KEY, [b"a"]), encode(b"a", KEY)) == {b"a"}
