"""The one training loop: seeded, resumable, on CPU or CUDA."""

from __future__ import annotations

import math
import time
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from lumamark.errors import InputError, ModelError
from lumamark.storage import atomic_output
from lumamark_export.trainable import Trainable, build

_SAVE_EVERY_S = 30
_WARM_UP_STEPS = 100
_FIGURE_WINDOW_STEPS = 200


@dataclass(frozen=True)
class Settings:
    """All that decides a run's weights, beside the photos. Saved with them."""

    model: str
    steps: int
    seed: int
    data: str  # the photos' origin and licences, for the card

    def command(self) -> str:
        return f"lumamark train PHOTOS -o CHECKPOINT --model {self.model} --steps {self.steps} --seed {self.seed}"


@dataclass
class Checkpoint:
    """A run's state after `step` steps."""

    settings: Settings
    model: Trainable
    step: int = 0
    optimiser_state: dict[str, Any] | None = None

    def save(self, path: Path) -> None:
        state = {
            "settings": asdict(self.settings),
            "weights": self.model.state_dict(),
            "step": self.step,
            "optimiser": self.optimiser_state,
        }
        with atomic_output(path, overwrite=True) as scratch, scratch.open("wb") as file:
            torch.save(state, file)

    @classmethod
    def load(cls, path: Path) -> Checkpoint:
        try:
            state = torch.load(path, map_location="cpu", weights_only=True)
            settings = Settings(**state["settings"])
            model = build(settings.model)
            model.load_state_dict(state["weights"])
            return cls(settings, model, state["step"], state["optimiser"])
        except Exception as error:  # unpickling a damaged file can raise nearly anything
            raise ModelError(
                f"{path}: not a checkpoint from this release's `lumamark train`, or a damaged one"
            ) from error


def train(
    photos: Sequence[np.ndarray],
    path: Path,
    settings: Settings,
    device: str = "cpu",
    stop_at: int | None = None,
) -> Checkpoint:
    """Train on HxW uint8 luma photos, saving to `path`. If `path` exists, carry on from it."""
    if device == "cuda" and not torch.cuda.is_available():
        raise InputError("this PyTorch sees no CUDA device; train with --device cpu")
    torch.manual_seed(settings.seed)
    run = Checkpoint.load(path) if path.exists() else Checkpoint(settings, build(settings.model))
    if run.settings != settings:
        raise InputError(
            f"{path} holds another run ({run.settings.command()}); repeat its options or rename it"
        )
    model = run.model.to(device).train()
    optimiser = model.optimiser()
    if run.optimiser_state:
        optimiser.load_state_dict(run.optimiser_state)

    recent: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=_FIGURE_WINDOW_STEPS))
    saved_at = time.monotonic()
    last = min(stop_at or settings.steps, settings.steps)
    bar = tqdm(
        range(run.step, last), initial=run.step, total=settings.steps, desc=settings.model, mininterval=2
    )
    for step in bar:
        # Each step has its own seed, so a resumed run draws what an unbroken one would.
        rng = np.random.default_rng([settings.seed, step])
        torch.manual_seed(int(rng.integers(1 << 62)))
        progress = step / settings.steps
        warm_up = min(1.0, (step + 1) / min(_WARM_UP_STEPS, settings.steps / 10))
        for group in optimiser.param_groups:
            group["lr"] = model.learning_rate * warm_up * (1 + math.cos(math.pi * progress)) / 2

        loss, figures = model.loss(photos, rng, progress)
        optimiser.zero_grad()
        loss.backward()
        if torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0).isfinite():
            optimiser.step()

        for name, value in {"loss": loss.item(), **figures}.items():
            recent[name].append(value)
        bar.set_postfix({name: f"{np.mean(values):.3g}" for name, values in recent.items()}, refresh=False)
        if step + 1 == last or time.monotonic() - saved_at > _SAVE_EVERY_S:
            run.step, run.optimiser_state = step + 1, optimiser.state_dict()
            run.save(path)
            saved_at = time.monotonic()
    return run
