"""The options for C2PA manifests and for timestamps."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import click

from lumamark.cli.options import together

if TYPE_CHECKING:
    from lumamark.provenance import Credentials, Trust
    from lumamark.timestamps import TimestampAuthority

_ORIGIN = ("c2pa_source", "c2pa_maker", "c2pa_model", "c2pa_version")

timestamp_url_option = click.option(
    "--timestamp-url",
    metavar="URL",
    help="An RFC 3161 authority to call; https://USER:PASSWORD@HOST/ logs in. It needs --timestamp-trust.",
)
timestamp_trust_option = click.option(
    "--timestamp-trust",
    metavar="PEM",
    envvar="LUMAMARK_TIMESTAMP_TRUST",
    show_envvar=True,
    help="The self-signed roots of the timestamp authorities that you trust.",
)
# For `trust`.
trust_options = together(
    click.option("--c2pa-trust", metavar="PEM", help="The authorities whose C2PA signers you trust."),
    timestamp_trust_option,
)
# For `signer`, with `timestamp_trust_option`.
signing_options = together(
    click.option("--c2pa", is_flag=True, help="Sign a C2PA manifest that binds the ID."),
    click.option(
        "--c2pa-cert",
        metavar="PEM",
        envvar="LUMAMARK_C2PA_CERT",
        show_envvar=True,
        help="Your certificate, then any intermediates. C2PA accepts no self-signed one.",
    ),
    click.option(
        "--c2pa-key",
        metavar="PEM",
        envvar="LUMAMARK_C2PA_KEY",
        show_envvar=True,
        help="Its private key, without a password: P-256, P-384, P-521, Ed25519 or RSA.",
    ),
    click.option(
        "--c2pa-source",
        metavar="TYPE",
        help="Say that the file was created here: digitalCapture, trainedAlgorithmicMedia or another IPTC type.",
    ),
    click.option("--c2pa-maker", metavar="NAME", help="Who makes the camera or the program that created it."),
    click.option("--c2pa-model", metavar="NAME", help="Its model."),
    click.option("--c2pa-version", metavar="TEXT", help="Its version. A capture needs all three."),
    timestamp_url_option,
)


def roots(path: str | None) -> str | None:
    from lumamark.provenance.binding import read_trust_anchors

    return read_trust_anchors(path) if path else None


def trust(given: Mapping[str, Any]) -> Trust:
    from lumamark.provenance import Trust

    return Trust(roots(given["c2pa_trust"]), roots(given["timestamp_trust"]))


def authority(url: str | None, trust_file: str | None) -> TimestampAuthority | None:
    if url is None:
        return None
    if (pem := roots(trust_file)) is None:
        raise click.UsageError(
            "--timestamp-url needs --timestamp-trust, its root certificate, to check its answer"
        )
    from lumamark.timestamps import TimestampAuthority

    return TimestampAuthority(url, pem)


def signer(given: Mapping[str, Any]) -> Credentials | None:
    if not given["c2pa"]:
        source_of = click.get_current_context().get_parameter_source
        for name in ("c2pa_cert", "c2pa_key", *_ORIGIN, "timestamp_url"):
            if source_of(name) == click.core.ParameterSource.COMMANDLINE:
                raise click.UsageError(
                    f"--{name.replace('_', '-')} and the other signing options need --c2pa"
                )
        return None
    if not given["c2pa_cert"] or not given["c2pa_key"]:
        raise click.UsageError("--c2pa needs --c2pa-cert and --c2pa-key")
    source_type, *names = (given[name] for name in _ORIGIN)
    if source_type is None and names != [None] * len(names):
        raise click.UsageError("--c2pa-maker, --c2pa-model and --c2pa-version need --c2pa-source")
    from lumamark.provenance import Credentials, Origin

    return Credentials(
        given["c2pa_cert"],
        given["c2pa_key"],
        origin=None if source_type is None else Origin(source_type, *names),
        timestamp_authority=authority(given["timestamp_url"], given["timestamp_trust"]),
    )
