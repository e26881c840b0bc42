"""The paper's attacks, and changes of speed. A sound is mono float32 with its rate."""

from __future__ import annotations

from collections.abc import Callable
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple

import av
import av.filter
import numpy as np


class Sound(NamedTuple):
    samples: np.ndarray
    rate: int

    @property
    def duration_s(self) -> float:
        return len(self.samples) / self.rate

    def part(self, start_s: float, end_s: float) -> Sound:
        return Sound(self.samples[round(start_s * self.rate) : round(end_s * self.rate)], self.rate)


def _frame(sound: Sound) -> av.AudioFrame:
    frame = av.AudioFrame.from_ndarray(sound.samples.astype(np.float32)[None], format="fltp", layout="mono")
    frame.sample_rate, frame.pts, frame.time_base = sound.rate, 0, Fraction(1, sound.rate)
    return frame


def filtered(sound: Sound, *filters: str, rate: int | None = None) -> Sound:
    """Apply FFmpeg filters, each as "name=arguments", and resample to `rate`, by default the sound's own."""
    rate = rate or sound.rate
    graph = av.filter.Graph()
    source = graph.add_abuffer(sample_rate=sound.rate, format="fltp", layout="mono")
    steps = [graph.add(*step.split("=", 1)) for step in (*filters, f"aresample={rate}:osf=fltp")]
    graph.link_nodes(source, *steps, graph.add("abuffersink")).configure()
    graph.push(_frame(sound))
    graph.push(None)
    blocks = []
    try:
        while True:
            blocks.append(graph.pull().to_ndarray()[0])
    except av.EOFError:
        return Sound(np.concatenate(blocks), rate)


def noise(sound: Sound, snr_db: float) -> Sound:
    """Add white Gaussian noise, `snr_db` below the whole sound's mean power."""
    white = np.random.default_rng(len(sound.samples)).standard_normal(len(sound.samples), np.float32)
    return Sound(sound.samples + white * np.float32(sound.samples.std() * 10 ** (-snr_db / 20)), sound.rate)


def mp3(sound: Sound) -> Sound:
    """Pass through LAME at 128 kbit/s. With no container to trim it, the codec's delay stays in."""
    encoder = av.CodecContext.create("libmp3lame", "w")
    encoder.sample_rate, encoder.layout, encoder.format, encoder.bit_rate = (
        sound.rate,
        "mono",
        "fltp",
        128_000,
    )
    encoder.options = {"reservoir": "0"}  # with one, PyAV 19's LAME fails at high sample rates
    decoder: Any = av.CodecContext.create("mp3float", "r")
    packets = [av.Packet(bytes(packet)) for packet in (*encoder.encode(_frame(sound)), *encoder.encode(None))]
    blocks = [frame.to_ndarray()[0] for packet in packets for frame in decoder.decode(packet)]
    return Sound(np.concatenate(blocks), sound.rate)


def eight_bit(sound: Sound) -> Sound:
    """Round to 8 bits."""
    return Sound(np.clip(np.rint(sound.samples * 128), -128, 127) / 128, sound.rate)


def speed(sound: Sound, factor: float) -> Sound:
    """Play `factor` times as fast, which moves the pitch too."""
    return filtered(sound, f"asetrate={round(sound.rate * factor)}")


def tempo(sound: Sound, factor: float) -> Sound:
    """Play `factor` times as fast at the same pitch."""
    return filtered(sound, f"atempo={factor}")


def pitch(sound: Sound, semitones: float) -> Sound:
    """Shift the pitch, at the same tempo."""
    factor = 2 ** (semitones / 12)
    return tempo(speed(sound, factor), 1 / factor)


def room(sound: Sound, rng: np.random.Generator) -> Sound:
    """Record with a far microphone, which cuts below 300 Hz, in a live room with noise at 15 dB.

    The response is decaying noise, with an RT60 of 0.8 s and 10 dB more energy than the direct sound.
    """
    length = round(0.8 * sound.rate)
    response = rng.normal(size=length) * 10 ** (-3 * np.arange(length) / length)
    response[: round(0.00375 * sound.rate)] = 0
    response *= 10**0.5 / np.linalg.norm(response)
    response[0] = 1
    size = 1 << (len(sound.samples) + length).bit_length()
    wet = np.fft.irfft(np.fft.rfft(sound.samples, size) * np.fft.rfft(response, size))[: len(sound.samples)]
    heard = noise(filtered(Sound(wet, sound.rate), "highpass=f=300"), 15).samples
    return Sound(heard / (2 * np.abs(heard).max()), sound.rate)


def cut(sound: Sound, start_s: float = 0, end_s: float = 0) -> Sound:
    """Take seconds off the start and the end."""
    return sound.part(start_s, sound.duration_s - end_s)


ATTACKS: dict[str, Callable[[Sound], Sound]] = {
    **{f"noise {snr} dB": partial(noise, snr_db=snr) for snr in (10, 20, 30)},
    "low-pass 5 kHz": lambda sound: filtered(sound, "lowpass=f=5000", "lowpass=f=5000"),
    "resample to half": lambda sound: filtered(sound, f"aresample={sound.rate // 2}"),
    "MP3 128k with delay": mp3,
    "8-bit": eight_bit,
    **{f"first {seconds} s cut": partial(cut, start_s=seconds) for seconds in (0.5, 1, 2)},
    **{f"last {seconds} s cut": partial(cut, end_s=seconds) for seconds in (0.5, 1, 2)},
    **{f"speed {change:+g}%": partial(speed, factor=1 + change / 100) for change in (-4, -1.5, 2.5, 4)},
    **{f"tempo {change:+g}%": partial(tempo, factor=1 + change / 100) for change in (-4, 4)},
}


def _either_way(rng: np.random.Generator, size: float) -> float:
    return size * float(rng.choice((-1, 1)))


# For excerpts. Each draws its own setting.
EDITS: dict[str, Callable[[Sound, np.random.Generator], Sound]] = {
    "unchanged": lambda sound, rng: sound,
    "noise 10 dB": lambda sound, rng: noise(sound, 10),
    "any speed within 10%": lambda sound, rng: speed(sound, rng.uniform(0.9, 1.1)),
    "any tempo within 10%": lambda sound, rng: tempo(sound, rng.uniform(0.9, 1.1)),
    "speed 12% off": lambda sound, rng: speed(sound, 1 + _either_way(rng, 0.12)),
    "a semitone": lambda sound, rng: pitch(sound, _either_way(rng, 1)),
    "two semitones, and tempo 12% off": lambda sound, rng: tempo(
        pitch(sound, _either_way(rng, 2)), 1 + _either_way(rng, 0.12)
    ),
    "room": room,
    "room, and any speed within 10%": lambda sound, rng: room(speed(sound, rng.uniform(0.9, 1.1)), rng),
}
