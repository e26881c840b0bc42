import itertools

import numpy as np
import pytest

from lumamark.marking.format import polar


def generator_matrix():
    matrix = np.ones((1, 1), int)
    for _ in range(10):
        matrix = np.kron(matrix, [[1, 0], [1, 1]])
    return matrix


def slow_successive_cancellation(soft, is_message):
    """Return the code word that a list of one finds."""
    if len(soft) == 1:
        return np.array([int(is_message[0] and soft[0] < 0)])
    half = len(soft) // 2
    a, b = soft[:half], soft[half:]
    left = slow_successive_cancellation(np.sign(a * b) * np.minimum(abs(a), abs(b)), is_message[:half])
    right = slow_successive_cancellation(b + (1 - 2 * left) * a, is_message[half:])
    return np.concatenate([left ^ right, right])


@pytest.mark.parametrize("count", [105, 169, 297])
def test_encoding_is_the_kronecker_matrix(count):
    message = np.random.default_rng(count).integers(0, 2, count)
    expected = message @ generator_matrix()[polar.message_positions(count)] % 2
    assert np.array_equal(polar.encode(message), expected)


@pytest.mark.parametrize("count", [105, 169, 297])
def test_a_list_of_one_is_plain_successive_cancellation(count):
    rng = np.random.default_rng(count)
    is_message = np.isin(np.arange(1024), polar.message_positions(count))
    for _ in range(3):
        soft = 1 - 2.0 * polar.encode(rng.integers(0, 2, count)) + rng.normal(0, 2, 1024)
        (message,) = polar.decode(soft, count, 1)
        assert np.array_equal(polar.encode(message), slow_successive_cancellation(soft, is_message))


def test_a_list_of_every_word_is_ranked_by_likelihood():
    soft = np.random.default_rng(0).normal(size=1024)
    messages = np.array(list(itertools.product((0, 1), repeat=6)))
    agreement = [soft @ (1 - 2.0 * polar.encode(message)) for message in messages]
    assert np.array_equal(polar.decode(soft, 6, 64), messages[np.argsort(agreement)[::-1]])


def test_a_long_list_decodes_near_the_channels_limit():
    rng = np.random.default_rng(1)
    hits = {1: 0, 128: 0}
    for _ in range(40):
        message = rng.integers(0, 2, 105)
        soft = np.sqrt(2.2 * 105 / 1024) * (1 - 2.0 * polar.encode(message)) + rng.normal(size=1024)
        for size in hits:
            hits[size] += (polar.decode(soft, 105, size) == message).all(1).any()
    assert hits[128] >= 36
    assert hits[1] < 30


@pytest.mark.parametrize("value", [0.0, 1.0, np.inf, np.nan])
def test_constant_and_non_finite_input_gives_a_full_list(value):
    assert polar.decode(np.full(1024, value), 105, 4).shape == (4, 105)
