import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from lumamark import Key
from lumamark.marking.format import payload as code
from lumamark.marking.format.payload import TAG_BITS
from lumamark.marking.read.checks import Checks
from lumamark.marking.read.thresholds import MAX_TAG_CHECKS
from lumamark_calibration.bench.false_accepts import short_checker

KEY = Key.from_seed(b"payload")


@given(st.binary(min_size=1, max_size=32))
@example(b"\0")
@example(bytes(8))
@example(bytes(32))
@example(b"a" + bytes(6) + b"\x01")  # a full field that looks like the padding of b"a"
def test_any_payload_comes_back_without_its_length(payload):
    assert Checks().decode(code.encode(payload, KEY), KEY).payload == payload


def test_the_wrong_key_reads_nothing():
    assert Checks().decode(code.encode(b"12345678", KEY), Key.from_seed(b"other")) is None


def test_a_device_cannot_tag_another_devices_id():
    thief = KEY.for_device(1)
    forger = Key(thief._carrier, thief._tag_secret, 2)
    assert Checks().decode(code.encode(b"\0\0\0\2rest", forger), KEY) is None
    assert Checks().decode(code.encode(b"\0\0\0\1rest", thief), KEY).payload == b"\0\0\0\1rest"


def test_a_verdict_stops_at_its_allowance():
    rng, verdict = np.random.default_rng(0), Checks()
    for _ in range(12):
        assert verdict.decode(rng.normal(size=1024), KEY) is None
    assert verdict.decode(code.encode(b"12345678", KEY), KEY)  # long lists have left some in reserve
    for _ in range(300):
        assert verdict.decode(rng.normal(size=1024), KEY) is None
    assert verdict.spent == MAX_TAG_CHECKS
    assert verdict.decode(code.encode(b"12345678", KEY), KEY) is None
    assert MAX_TAG_CHECKS / 2**TAG_BITS < 1e-9


def test_a_shortened_tag_accepts_noise_as_often_as_the_bound_says():
    rng = np.random.default_rng(0)
    accepts = checks = 0
    for _ in range(1500):
        verdict = Checks(short_checker(6))
        accepts += verdict.decode(rng.normal(size=1024), KEY, thorough=False) is not None
        checks += verdict.spent
    expected = checks / 2**6
    assert expected > 50
    assert accepts == pytest.approx(expected, abs=3.5 * expected**0.5)


def test_the_margin_follows_the_noise():
    signs, noise = code.encode(b"12345678", KEY), np.random.default_rng(0).normal(size=1024)
    quiet, loud = (Checks().decode(signs + sigma * noise, KEY).margin_db for sigma in (0.5, 1.0))
    assert quiet - loud == pytest.approx(6, abs=0.5)
