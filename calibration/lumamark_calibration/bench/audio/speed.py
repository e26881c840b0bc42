"""Time and memory: registering, verifying, and an hour through the command line."""

from __future__ import annotations

import statistics
import tempfile
import time
import timeit
import wave
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from lumamark import audio
from lumamark.signing import SigningKey
from lumamark_calibration.bench.audio.attacks import Sound, filtered, speed
from lumamark_calibration.bench.audio.filler import TRACK_S
from lumamark_calibration.bench.audio.schemes import MARK, Chromaprint, to_pcm
from lumamark_calibration.bench.child import Children
from lumamark_calibration.bench.report import table


def _cpu_ms(call: Callable[[], object], repeats: int) -> float:
    call()
    return 1000 * statistics.median(timeit.repeat(call, timer=time.process_time, repeat=repeats, number=1))


def _lasting(sound: Sound, seconds: float) -> Sound:
    return Sound(np.resize(sound.samples, round(seconds * sound.rate)), sound.rate)


def write_wav(path: Path, sound: Sound) -> None:
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, sound.rate, 0, "NONE", ""))
        file.writeframes(to_pcm(sound.samples).tobytes())


def registering(source: Sound, peer: Chromaprint | None) -> str:
    """Time `register` on arrays of 16-bit samples, as times real time."""
    signer = SigningKey.generate()
    rows = []
    for seconds, rate, channels in ((4, 16_000, 1), (180, 16_000, 1), (4, 44_100, 2), (180, 48_000, 2)):
        mono = filtered(_lasting(source, seconds), rate=rate).samples
        pcm = to_pcm(np.repeat(mono[:, None], channels, axis=1))
        register = partial(audio.register, pcm, rate, MARK, signer)
        times_ms = [_cpu_ms(register, 5)]
        if peer is not None:
            times_ms.append(_cpu_ms(partial(peer.fingerprint, pcm, rate), 3))
        label = f"{seconds} s, {rate / 1000:g} kHz {'stereo' if channels == 2 else 'mono'}"
        rows.append(
            [label, *(f"{1000 * seconds / ms:,.0f}x" for ms in times_ms), f"{len(bytes(register())):,}"]
        )
    return table(["Registering", "lumamark", *([peer.name] if peer else []), "Certificate, bytes"], rows)


def verifying(source: Sound) -> str:
    """Time a 10 s clip against one three-minute certificate."""
    signer = SigningKey.generate()
    track = _lasting(source, TRACK_S)
    certificate, clip = audio.register(*track, MARK, signer), track.part(61.3, 71.3)
    clips = {
        "a copy": clip,
        "a copy, 4% fast": speed(clip, 1.04),
        "a stranger": Sound(clip.samples[::-1], clip.rate),
    }
    rows = [
        [name, f"{_cpu_ms(partial(audio.verify, *one, certificate, signer.public_key), 9):.1f}"]
        for name, one in clips.items()
    ]
    return table(["Verifying 10 s", "ms"], rows)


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
            write_wav(recording, _lasting(source, 60 * length))
            register = children.lumamark(f"audio register {recording.name} --key signer.pem --text benchmark")
            verify = children.lumamark(
                f"audio verify {recording.name} {recording.name}.lmcert --key signer.pem.pub"
            )
            rows.append([f"{length:g} min", register, verify])
    return table([f"{source.rate / 1000:g} kHz WAV", "`audio register`", "`audio verify`"], rows)
