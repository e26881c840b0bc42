"""Time and memory: registering, verifying, looking up, and an hour through the command line."""

from __future__ import annotations

import tempfile
import wave
from functools import partial
from pathlib import Path

import numpy as np

from lumamark import audio
from lumamark.audio.stream import RATE
from lumamark.signing import SigningKey
from lumamark_calibration.bench.audio.attacks import Sound, filtered, speed
from lumamark_calibration.bench.audio.schemes import MARK, Chromaprint, to_pcm
from lumamark_calibration.bench.child import Children
from lumamark_calibration.bench.report import median_ms, table

_TRACK_S = 180
_DISTINCT_TRACKS = 20


def _lasting(sound: Sound, seconds: float) -> Sound:
    return Sound(np.resize(sound.samples, round(seconds * sound.rate)), sound.rate)


def registering(source: Sound, peer: Chromaprint | None) -> str:
    """Time `register` on arrays of 16-bit samples, as times real time."""
    signer = SigningKey.generate()
    rows = []
    for seconds, rate, channels in ((4, 16_000, 1), (180, 16_000, 1), (4, 44_100, 2), (180, 48_000, 2)):
        mono = filtered(_lasting(source, seconds), rate=rate).samples
        pcm = to_pcm(np.repeat(mono[:, None], channels, axis=1))
        register = partial(audio.register, pcm, rate, MARK, signer)
        times_ms = [median_ms(register, 5)]
        if peer is not None:
            times_ms.append(median_ms(partial(peer.fingerprint, pcm, rate), 3))
        label = f"{seconds} s, {rate / 1000:g} kHz {'stereo' if channels == 2 else 'mono'}"
        rows.append(
            [label, *(f"{1000 * seconds / ms:,.0f}x" for ms in times_ms), f"{len(bytes(register())):,}"]
        )
    return table(["Registering", "lumamark", *([peer.name] if peer else []), "Certificate, bytes"], rows)


def searching(source: Sound, count: int) -> str:
    """Time a 10 s clip against one three-minute certificate, and against a folder of `count`."""
    signer = SigningKey.generate()
    track = _lasting(source, _TRACK_S)
    own = audio.register(*track, MARK, signer)
    # The rest are of the sound reversed, from several starts: the cost is the same, and none should match.
    reverse = filtered(source, rate=RATE).samples[::-1]
    starts = np.linspace(0, len(reverse), min(count, _DISTINCT_TRACKS), endpoint=False).astype(int)
    others = [
        audio.register(*_lasting(Sound(np.roll(reverse, s), RATE), _TRACK_S), MARK, signer) for s in starts
    ]
    clip = track.part(61.3, 71.3)
    fast = speed(clip, 1.04)
    key = signer.public_key
    with tempfile.TemporaryDirectory() as folder:
        own.save(Path(folder, "own.lmcert"))
        for index in range(count - 1):
            Path(folder, f"{index}.lmcert").write_bytes(bytes(others[index % len(others)]))
        loaded = audio.load_certificates(folder)
        found = len(audio.search(*fast, loaded, key))
        timings = {
            "one certificate, a copy": median_ms(lambda: audio.verify(*clip, own, key)),
            "one certificate, a stranger": median_ms(lambda: audio.verify(*clip, others[0], key)),
            f"{count:,} certificates in memory ({found} found)": median_ms(
                lambda: audio.search(*fast, loaded, key), 3
            ),
            "the same, read from a folder and signatures checked": median_ms(
                lambda: audio.search(*fast, audio.load_certificates(folder), key), 3
            ),
        }
    return table(["A 10 s clip against", "ms"], [[name, f"{ms:,.1f}"] for name, ms in timings.items()])


def commands(source: Sound, minutes: tuple[float, ...]) -> str:
    """Run the command line on WAV files of several lengths, for wall time and peak memory."""
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        signer, key = SigningKey.generate(), Path(folder, "signer.pem")
        children = Children(Path(folder))
        signer.save(key)
        signer.public_key.save(f"{key}.pub")
        for length in minutes:
            recording = Path(folder, f"{length}.wav")
            with wave.open(str(recording), "wb") as file:
                file.setparams((1, 2, source.rate, 0, "NONE", ""))
                file.writeframes(
                    np.resize(to_pcm(source.samples), round(60 * length * source.rate)).tobytes()
                )
            register = children.lumamark(f"audio register {recording.name} --key signer.pem --text benchmark")
            verify = children.lumamark(
                f"audio verify {recording.name} {recording.name}.lmcert --key signer.pem.pub"
            )
            rows.append([f"{length:g} min", register, verify])
    return table([f"{source.rate / 1000:g} kHz WAV", "`audio register`", "`audio verify`"], rows)
