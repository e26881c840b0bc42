import numpy as np
import pytest

import lumamark
from lumamark import audio
from lumamark.errors import InputError, LimitError
from lumamark_calibration.bench.audio import attacks
from tests.runtime.audio.sounds import RATE, babble, clicks, melody

LOGO = np.random.default_rng(0).random((32, 32)) > 0.5
TIME = np.arange(6 * RATE) / RATE


def test_a_whole_copy_gives_the_mark_and_the_signer(talk, certificate, signer):
    match = audio.verify(talk, RATE, certificate, signer.public_key)
    assert match.found
    assert (match.mark, match.signer, match.reason) == (b"\x00mark\xff\x00", signer.public_key, None)
    assert (match.offset_s, match.speed, match.ber) == (0, 1, 0)
    assert (match.start_s, match.end_s) == pytest.approx((0, 40), abs=0.1)


@pytest.mark.parametrize("name", attacks.ATTACKS)
def test_an_attacked_copy_is_found(name, talk, signer):
    sound = attacks.Sound(talk[: 7 * RATE], RATE)
    certificate = audio.register(*sound, b"x", signer)
    match = audio.verify(*attacks.ATTACKS[name](sound), certificate, signer.public_key)
    assert match.found
    assert match.ber <= (0.1 if name.startswith(("noise", "speed", "tempo")) else 0.01)


@pytest.mark.parametrize("seed", range(12))
def test_any_excerpt_at_any_speed_is_placed(seed, talk, certificate, signer):
    rng = np.random.default_rng(seed)
    length_s, speed = rng.uniform(3, 30), rng.uniform(0.88, 1.12) if seed % 2 else 1.0
    start_s = rng.uniform(0, 40 - length_s)
    clip = attacks.speed(attacks.Sound(talk, RATE).part(start_s, start_s + length_s), speed)
    match = audio.verify(clip.samples * 10 ** rng.uniform(-4, 4), RATE, certificate, signer.public_key)
    assert match.offset_s == pytest.approx(start_s, abs=0.03)
    assert match.speed == pytest.approx(speed, abs=0.006)


@pytest.mark.parametrize(
    ("semitones", "tempo"), [(1, 1), (-1, 1), (2, 0.88), (-2, 1.12), (0, 1.12), (0.5, 0.93)]
)
def test_pitch_and_tempo_are_found_apart(semitones, tempo, talk, certificate, signer):
    clip = attacks.tempo(attacks.pitch(attacks.Sound(talk, RATE).part(13, 23), semitones), tempo)
    match = audio.verify(*clip, certificate, signer.public_key)
    assert match.offset_s == pytest.approx(13, abs=0.08)
    assert match.speed == pytest.approx(tempo, abs=0.006)
    assert match.semitones == pytest.approx(semitones, abs=0.15)


@pytest.mark.parametrize("seed", range(6))
def test_a_far_microphone_in_a_live_room_is_found(seed, talk, certificate, signer):
    clip = attacks.room(attacks.Sound(talk, RATE).part(5 * seed, 5 * seed + 10), np.random.default_rng(seed))
    assert audio.verify(*clip, certificate, signer.public_key).offset_s == pytest.approx(5 * seed, abs=0.08)


@pytest.mark.parametrize("seed", range(4))
def test_a_tune_that_shares_half_its_notes_fails_the_peak_check(seed, signer):
    tune, other = (melody(10, 2 * seed + turn).reshape(40, -1) for turn in (0, 1))
    certificate = audio.register(tune.ravel(), RATE, b"x", signer)
    other[::5], other[1::5] = tune[::5], tune[1::5]
    match = audio.verify(other.ravel(), RATE, certificate, signer.public_key)
    assert (match.found, match.mark, match.score > 11) == (False, None, True)
    assert "above the threshold of 11, but the peak check failed" in match.reason


def test_a_brief_overlap_fails_the_overlap_check(talk, signer):
    certificate = audio.register(talk[: 10 * RATE], RATE, b"x", signer)
    match = audio.verify(talk[round(7.5 * RATE) : 13 * RATE], RATE, certificate, signer.public_key)
    assert (match.found, match.score > 11) == (False, True)
    assert "the overlap check failed: the clip and the recording share 2.2" in match.reason


def test_agreement_at_only_some_moments_fails_the_continuity_check(talk, signer):
    certificate = audio.register(talk[: 5 * RATE], RATE, b"x", signer)
    clip = talk[: 5 * RATE].copy()
    clip[RATE : RATE * 9 // 4] = 0.9 * babble(1.25, seed=5)
    match = audio.verify(clip, RATE, certificate, signer.public_key)
    assert (match.found, match.score > 11) == (False, True)
    assert "the continuity check failed" in match.reason


def test_a_short_recording_is_found_inside_a_long_clip(talk, signer):
    certificate = audio.register(talk[22 * RATE : 26 * RATE], RATE, b"x", signer)
    assert audio.verify(talk, RATE, certificate, signer.public_key).offset_s == pytest.approx(-22, abs=0.02)


def test_an_edited_clip_is_placed_by_its_longest_run(talk, certificate, signer):
    clip = np.concatenate((talk[30 * RATE :], talk[: 26 * RATE]))
    assert audio.verify(clip, RATE, certificate, signer.public_key).offset_s == pytest.approx(-10, abs=0.02)


def test_a_copy_under_another_voice_is_found(talk, certificate, signer):
    assert audio.verify(talk[: 10 * RATE] + 0.5 * babble(10, seed=9), RATE, certificate, signer.public_key)


@pytest.mark.parametrize("make", [babble, melody, clicks])
def test_recordings_of_one_kind_match_only_themselves(make, signer):
    sounds = [make(6, seed) for seed in range(16)]
    certificates = [audio.register(sound, RATE, bytes([seed]), signer) for seed, sound in enumerate(sounds)]
    for seed, sound in enumerate(sounds):
        assert [m.mark for m in audio.search(sound, RATE, certificates, signer.public_key)] == [bytes([seed])]


@pytest.mark.parametrize(
    "clip",
    [np.zeros(6 * RATE), np.ones(6 * RATE), np.random.default_rng(0).standard_normal(6 * RATE), np.zeros(0)],
)
def test_silence_and_noise_give_nothing_away(clip, certificate, signer):
    match = audio.verify(clip, RATE, certificate, signer.public_key)
    assert not match
    assert (match.mark, match.signer, match.offset_s) == (None, None, None)


def test_two_seconds_are_enough_and_one_is_not(talk, certificate, signer):
    assert audio.verify(talk[RATE : 3 * RATE], RATE, certificate, signer.public_key)
    assert "too short" in audio.verify(talk[:RATE], RATE, certificate, signer.public_key).reason


def test_another_signers_certificate_fails(talk, certificate, signer):
    trusted = lumamark.SigningKey.generate().public_key
    match = audio.verify(talk, RATE, certificate, trusted)
    assert (match.found, match.mark) == (False, None)
    assert signer.public_key.id in match.reason
    assert audio.search(talk, RATE, [certificate], trusted) == []


def test_a_logo_is_read_from_the_clip_with_its_errors(talk, signer):
    sound = attacks.Sound(talk[: 4 * RATE], RATE)
    certificate = audio.register(*sound, LOGO.astype(np.uint8) * 255, signer)
    assert np.array_equal(audio.verify(*sound, certificate, signer.public_key).extracted, 255 * LOGO)
    noisy = audio.verify(*attacks.noise(sound, 5), certificate, signer.public_key)
    assert np.array_equal(noisy.mark, LOGO)
    assert np.mean(noisy.extracted != 255 * LOGO) == pytest.approx(noisy.ber) != 0
    half = audio.verify(*sound.part(0, 2), certificate, signer.public_key)
    assert 0.3 < np.mean(half.extracted == 128) < 0.7


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: (x * 32767).astype(np.int16),
        lambda x: (x * 32767).astype(">i2"),
        lambda x: (x * 2**31).astype(np.int32),
        lambda x: np.rint(x * 127 + 128).astype(np.uint8),
        lambda x: np.stack([x, 0 * x]).astype(np.float64),
        lambda x: np.stack([x] * 6, axis=1),
    ],
)
def test_any_sample_format_and_rate_registers_the_same_sound(convert, talk, signer):
    certificate = audio.register(convert(babble(4, seed=1, rate=22_050)), 22_050, b"x", signer)
    assert audio.verify(talk[: 4 * RATE], RATE, certificate, signer.public_key).ber < 0.02


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        (np.zeros(6 * RATE), "silence"),
        (np.full(6 * RATE, 0.5), "silence"),
        (np.random.default_rng(0).integers(-1, 2, 6 * RATE).astype(np.int16), "silence"),
        (0.3 * np.sin(2 * np.pi * 440 * TIME), "steady tone"),
        (np.pad(babble(0.4, seed=0), 3 * RATE), "mostly silence"),
        (babble(2.999, seed=0), "too short to register: 2.99 s"),
        (np.zeros(0), "too short"),
        (np.where(TIME > 5, np.nan, 0.1), "NaN"),
        (np.where(TIME > 5, 1e300, 0.1), "NaN"),
        (np.zeros((4, 4, 4)), "shape"),
        (np.zeros(9, complex), "complex"),
    ],
)
def test_what_cannot_be_registered_says_why(samples, message, signer):
    with pytest.raises(InputError, match=message):
        audio.register(samples, RATE, b"x", signer)


@pytest.mark.parametrize("mark", [b"", bytes(33), "text", np.zeros((16, 16)), np.full((32, 32), 7)])
def test_a_bad_mark_is_refused(mark, talk, signer):
    with pytest.raises(InputError, match=r"a mark is|a logo is"):
        audio.register(talk, RATE, mark, signer)


@pytest.mark.parametrize("rate", [0, -8000, 16, float("nan"), 10**9, "16000"])
def test_a_bad_rate_is_refused(rate, talk, signer):
    with pytest.raises(InputError, match="sample rate"):
        audio.register(talk, rate, b"x", signer)


def test_more_than_a_day_is_refused(signer):
    with pytest.raises(LimitError, match="24 hours"):
        audio.register(np.broadcast_to(0.0, 25 * 3600 * RATE), RATE, b"x", signer)


def test_the_wrong_kind_of_key_or_certificate_is_named(talk, certificate, signer):
    with pytest.raises(InputError, match="SigningKey"):
        audio.register(talk, RATE, b"x", signer.public_key)
    with pytest.raises(InputError, match="PublicKey"):
        audio.verify(talk, RATE, certificate, signer)
    with pytest.raises(InputError, match="Certificate"):
        audio.verify(talk, RATE, "talk.lmcert", signer.public_key)
