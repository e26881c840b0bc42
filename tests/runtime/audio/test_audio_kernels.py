"""Each kernel beside a slow, obvious twin."""

import itertools

import numpy as np
import pytest

from lumamark.audio import correlation, index, nmf, spectrum, stream
from lumamark.audio.window import View


@pytest.mark.parametrize("rate", [4000, 8000, 11_025, 16_000, 44_100, 44_101, 192_000])
def test_resampling_keeps_a_tone_and_its_phase_however_the_input_is_split(rate):
    tone = np.sin(2 * np.pi * 1234 * np.arange(rate) / rate).astype(np.float32)
    whole = np.concatenate(list(stream.resample([tone], rate)))
    pieces = np.concatenate(list(stream.resample(np.split(tone, [1, 3, 700, 701]), rate)))
    assert len(whole) == 8000
    np.testing.assert_allclose(pieces, whole, atol=1e-6)
    np.testing.assert_allclose(
        whole[50:-50], np.sin(2 * np.pi * 1234 * np.arange(50, 7950) / 8000), atol=0.01
    )


@pytest.mark.parametrize("rate", [16_000, 44_100, 48_000])
def test_resampling_does_not_fold_a_high_tone_into_the_bands(rate):
    tone = np.sin(2 * np.pi * 4800 * np.arange(rate) / rate).astype(np.float32)
    assert np.abs(np.concatenate(list(stream.resample([tone], rate)))[50:-50]).max() < 0.003


@pytest.mark.parametrize("total", [0, 5, 13, 14, 100, 107])
def test_windows_cover_the_stream(total):
    samples = np.arange(total, dtype=np.float32)
    windows = list(stream.windows(np.array_split(samples, 6), 10, 8))
    assert [start for start, _ in windows] == list(range(0, 8 * len(windows), 8))
    for start, window in windows[:-1]:
        assert np.array_equal(window, samples[start : start + 10])
    assert np.array_equal(windows[-1][1], samples[windows[-1][0] :])
    assert len(windows[-1][1]) < 14


@pytest.mark.parametrize(("channels", "order"), [(1, "C"), (2, "C"), (2, "F"), (6, "C")])
def test_channels_are_averaged(channels, order):
    block = np.random.default_rng(0).integers(-32768, 32768, (101, channels)).astype(np.int16, order=order)
    np.testing.assert_allclose(stream.to_mono(block), block.mean(axis=1) / 32768, atol=1e-6)


def test_power_spectra():
    samples = np.random.default_rng(0).standard_normal(5000).astype(np.float32)
    frames = np.lib.stride_tricks.sliding_window_view(samples, 1024)[::128] * np.hanning(1025)[:-1]
    powers = spectrum.power_spectra(samples, 128)
    np.testing.assert_allclose(
        powers, np.abs(np.fft.rfft(frames)).T[: len(powers)] ** 2, rtol=1e-3, atol=1e-3
    )


def test_solve_takes_multiplicative_steps_and_leaves_silence_at_zero():
    rng = np.random.default_rng(0)
    components = rng.random((5, 12), np.float32) * (rng.random((5, 12)) > 0.4)
    data = rng.random((12, 30), np.float32)
    data[:, 3] = 0
    expected = components.astype(float) @ data
    for _ in range(6):
        expected *= (components @ data) / (components @ components.T @ expected + 1e-20)
    np.testing.assert_allclose(nmf.solve(components, components @ components.T, data, 6), expected, rtol=1e-4)


def test_factorise_explains_data_of_low_rank():
    rng = np.random.default_rng(0)
    data = rng.random((20, 4), np.float32) ** 4 @ rng.random((4, 200), np.float32) ** 4
    components = nmf.factorise(data, rng.random((4, 20), np.float32), 300)
    fitted = components.T @ nmf.solve(components, components @ components.T, data, 300)
    assert components.min() >= 0
    assert np.linalg.norm(fitted - data) < 0.03 * np.linalg.norm(data)


@pytest.mark.parametrize(("frames", "first", "count"), [(90, -40, 170), (1500, 300, 1100), (60, 20, 1)])
def test_coarse_search(frames, first, count):
    rng, half = np.random.default_rng(frames), 48
    frame_of, features = np.nonzero(rng.random((frames, 64)) < 0.06)
    symbols = (2 * features + rng.integers(0, 2, len(features))).astype(np.uint8)
    is_landmark = rng.random(len(symbols)) < 0.25
    starts = np.searchsorted(frame_of, np.arange(frames + 1)).astype(np.int32)
    peaks = rng.integers(0, 129, (2, 8, 16)).astype(np.uint8)
    centres = half * ((2 * np.arange(8) + 1) / 8 - 1)[:, None]
    times = (centres + rng.uniform(-6, 6, peaks.shape)).astype(np.float32)

    earnings = np.zeros((129, frames + 400))
    for frame, symbol, weight in zip(frame_of + 200, symbols, 1 + is_landmark, strict=True):
        earnings[symbol, frame - 1 : frame + 2] += weight * np.array([1, 2, 1])
        earnings[symbol ^ 1, frame - 1 : frame + 2] -= weight * np.array([1, 2, 1])
    expected = []
    for view, (step, speed) in itertools.product(range(2), enumerate(correlation.SPEEDS)):
        of_group = correlation.SPEEDS[step // 7 * 7 + 3]
        shifts = np.floor(times[view] * of_group + 0.5) + np.floor(centres * (speed - of_group) + 0.5)
        columns = 200 + first + shifts.astype(int).reshape(-1, 1) + np.arange(count)
        expected.append(earnings[peaks[view].reshape(-1, 1), columns].sum(axis=0))
    sums, lanes = correlation.sweep(starts, symbols, is_landmark, peaks, times, half, first, count)
    assert np.array_equal(sums, np.max(expected, axis=0))
    assert np.array_equal(lanes, np.argmax(expected, axis=0))


@pytest.mark.parametrize("scale", [1, 0])
def test_a_windows_peaks(scale):
    change = scale * np.random.default_rng(0).standard_normal((64, 300)).astype(np.float32)
    size, means = np.abs(change), np.abs(change).mean(axis=0)
    levels = np.convolve(np.pad(means, 62, "symmetric"), np.ones(125) / 125, "valid")
    expected = [
        (tick, 2 * k + (change[k, tick] > 0), size[k, tick] / levels[tick], size[k, tick] / means[tick])
        for tick in range(2, 298)
        for k in range(64)
        if size[k, tick] == size[k, tick - 2 : tick + 3].max() > means[tick]
    ]
    np.testing.assert_allclose(np.transpose(View(change).peaks), np.reshape(expected, (-1, 4)), rtol=1e-4)


def test_votes_gather_into_clusters():
    rng = np.random.default_rng(0)
    positions = np.concatenate([rng.integers(0, 10**7, 200), 5000 + rng.integers(0, 4, 30), [9000] * 3])
    owners = np.concatenate([rng.integers(0, 12, 230), [3] * 3])  # the last three are of one moment
    order = np.argsort(owners)
    starts = np.searchsorted(owners[order], np.arange(13))
    slots, weights = np.arange(12) // 2, rng.integers(5, 20, 12)
    votes = index._votes(
        starts, positions[order].astype(np.uint32), np.arange(12), 1024 << 16 | slots << 8 | weights
    )
    assert np.array_equal(votes, ((2 * positions + 1024) << 16 | slots[owners] << 8 | weights[owners])[order])
    (total,), (frame,) = index._clusters(np.sort(votes))
    voters = owners[200:230]
    leading = sum(weights[voters[slots[voters] == slot]].max() for slot in set(slots[voters]))
    assert total == leading + min((weights[voters].sum() - leading) // 8, leading // 2)
    assert 10_000 <= frame <= 10_006


@pytest.mark.parametrize(
    ("place", "speed"), list(itertools.product([-200, -7, 100, 205, 900], [0.957, 1.0, 1.043]))
)
def test_fine_search_and_votes(place, speed):
    rng, ticks = np.random.default_rng(0), 91
    counts = rng.integers(0, 6, 100)
    starts, frames = np.append(0, counts.cumsum()).astype(np.int32), np.repeat(np.arange(100), counts)
    features = rng.integers(0, 64, len(frames)).astype(np.uint8)
    signs = rng.choice([-1, 1], len(frames)).astype(np.int8)
    change = rng.integers(-3, 4, (64, ticks)).astype(np.float32)

    def cells_within(reach):
        inside = np.abs(2 * frames - place) <= reach
        return signs[inside], features[inside], np.rint(45 + (2 * frames[inside] - place) / speed).astype(int)

    sign, feature, tick = cells_within(45 * speed)
    first, stop, votes = correlation.vote(starts, features, signs, change, place, speed)
    assert np.array_equal(votes, sign * np.sign(change[feature, tick]))
    assert len(votes) == counts[first:stop].sum()

    sign, feature, tick = cells_within(41 * speed)
    strengths = correlation.fine_strengths(starts, features, signs, change, place, np.array([speed]))
    assert strengths[0].tolist() == [(sign * change[feature, tick + shift]).sum() for shift in range(-3, 4)]
