"""`lumamark audio`."""

from __future__ import annotations

import click

from lumamark.cli.audio import registering, training, verifying

audio = click.Group(
    "audio",
    [registering.register, registering.add, verifying.verify, verifying.show, training.train],
    help="Certify recordings and recognise their copies. The audio is never changed.",
)
