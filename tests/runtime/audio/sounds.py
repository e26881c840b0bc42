"""Made-up recordings, and real files of them."""

import av
import numpy as np

RATE = 16_000


def babble(seconds, seed, rate=RATE):
    """Syllables with a gliding pitch and random formants, and pauses between them: the same at any rate."""
    rng = np.random.default_rng(seed)
    out = np.zeros(round((seconds + 1) * rate), np.float32)
    start_s = 0.0
    while start_s < seconds:
        length_s, pitch, glide = rng.uniform(0.1, 0.3), rng.uniform(110, 260), rng.uniform(-0.6, 0.6)
        first = int(np.ceil(start_s * rate))
        time = np.arange(first, int((start_s + length_s) * rate)) / rate - start_s
        phase = (2 * np.pi * pitch * (time + glide * time**2)).astype(np.float32)
        harmonics = np.arange(1, int(2900 / pitch), dtype=np.float32)
        formants = rng.uniform((300, 900, 1800), (900, 1800, 2800))
        gains = np.exp(-(((harmonics[:, None] * pitch - formants) / 200) ** 2)) @ (1, 0.6, 0.3) + 0.05
        voice = gains @ np.sin(harmonics[:, None] * phase)
        out[first : first + len(time)] = rng.uniform(0.05, 0.15) * np.sin(np.pi * time / length_s) * voice
        start_s += length_s + rng.exponential(0.04)
    return out[: round(seconds * rate)]


def melody(seconds, seed):
    """Identical notes of one scale on one beat: two of these always share some notes."""
    time = np.arange(RATE // 4) / RATE
    steps = np.random.default_rng(seed).choice([0, 2, 4, 5, 7, 9, 11, 12, 14, 16], 4 * seconds)
    phases = 2 * np.pi * 220 * 2 ** (steps[:, None] / 12) * time
    return (0.2 * np.exp(-6 * time) * sum(np.sin(phases * k) / k for k in range(1, 6))).ravel()


def clicks(seconds, seed):
    """Identical clicks at random times."""
    out = np.zeros(seconds * RATE)
    out[np.random.default_rng(seed).integers(0, len(out), 4 * seconds)] = 0.8
    return out


def write(path, samples, codec="pcm_s16le", rate=RATE, layout="mono", *, sound=True, video=False):
    """Encode mono samples at RATE into a file of any codec, rate and layout."""
    with av.open(str(path), "w") as container:
        if video:
            track = container.add_stream("mpeg4", rate=1, width=32, height=32)
        if sound:
            # PyAV 19's LAME fails on stereo with a bit reservoir.
            options = {"reservoir": "0"} if codec == "libmp3lame" else {"strict": "-2"}
            stream = container.add_stream(codec, rate=rate, layout=layout, options=options)
            frame = av.AudioFrame.from_ndarray(samples.astype(np.float32)[None], format="flt", layout="mono")
            frame.sample_rate, frame.pts = RATE, 0
            container.mux(stream.encode(frame) + stream.encode(None))
        if video:
            picture = av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8))
            container.mux(track.encode(picture) + track.encode(None))
    return path
