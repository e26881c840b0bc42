"""The whole procedure for one video: noise by rank, a model of each rank's noise, and its capacity."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from av.video.reformatter import VideoReformatter

from lumamark.errors import InputError, naming
from lumamark.media.video.source import Source, open_source
from lumamark_calibration.capacity import channel
from lumamark_calibration.capacity.attacks import Pairs, attacked
from lumamark_calibration.capacity.mixture import Mixture
from lumamark_calibration.capacity.model import NoiseModel, fit_model
from lumamark_calibration.capacity.noise import MARK_BELOW_HOST_DB, noise_by_rank


@dataclass(frozen=True)
class Settings:
    ranks: Sequence[int] = (1, 150, 300)
    size: tuple[int, int] | None = None  # (width, height) to resize frames to, before the attack
    below_host_db: float = MARK_BELOW_HOST_DB
    sets: int | None = None
    components: int | None = None


@dataclass(frozen=True)
class Capacity:
    """In bits a coefficient."""

    lower_limit: float
    upper_limit: float
    five_gaussians: float
    blahut_arimoto: float

    @classmethod
    def of(cls, noise: Mixture, power: float) -> Capacity:
        return cls(
            *channel.shannon_limits(noise, power),
            channel.five_gaussian_search(noise, power),
            channel.blahut_arimoto(noise, power),
        )


@dataclass(frozen=True)
class Finding:
    """One rank of one video."""

    video: Path
    rank: int
    frame_rate: float
    noise: np.ndarray  # [frames]
    mark_power: float
    model: NoiseModel
    capacity: Capacity

    @property
    def bits_per_second(self) -> float:
        return self.capacity.blahut_arimoto * self.frame_rate


def study(
    video: Path,
    attack: str | Path,
    settings: Settings,
    watch: Callable[[Pairs, int | None], Pairs] | None = None,
) -> list[Finding]:
    """Measure a named attack, or the path of a processed copy. `watch` wraps the frames, given their number."""
    with open_source(video) as source:
        decoder = source.stream.codec_context
        frame_rate, size = source.frame_rate, settings.size or (decoder.width, decoder.height)
        frames = _rgb_frames(source, size)
        pairs = (
            _beside_copy(frames, attack, size)
            if isinstance(attack, Path)
            else attacked(frames, attack, frame_rate)
        )
        ranked = noise_by_rank(watch(pairs, source.stream.frames or None) if watch else pairs, settings.ranks)
    findings = []
    for index, rank in enumerate(settings.ranks):
        noise = ranked.noise[:, index]
        with naming(f"{video}: rank {rank}"):
            model = fit_model(noise, settings.sets, settings.components)
        power = float(ranked.mark_powers(settings.below_host_db)[index])
        findings.append(
            Finding(video, rank, float(frame_rate), noise, power, model, Capacity.of(model.mixture, power))
        )
    return findings


def _rgb_frames(source: Source, size: tuple[int, int]) -> Iterator[np.ndarray]:
    converter = VideoReformatter()
    for frame in source.frames():
        yield converter.reformat(frame, *size, format="rgb24", interpolation="AREA").to_ndarray()


def _beside_copy(frames: Iterator[np.ndarray], copy: Path, size: tuple[int, int]) -> Pairs:
    with open_source(copy) as source:
        for count, (original, processed) in enumerate(
            itertools.zip_longest(frames, _rgb_frames(source, size))
        ):
            if original is None or processed is None:
                raise InputError(
                    f"{copy}: has {'more' if original is None else 'fewer'} frames than its original (one ends "
                    f"after {count}); a copy must keep every frame, in order"
                )
            yield original, processed
