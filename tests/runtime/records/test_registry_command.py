import json

import pytest
from click.testing import CliRunner

from lumamark.cli.main import main
from tests.runtime.records.fleet import FLEET, GATE, ID, READER, YARD, record, text_of


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, key in {"fleet": FLEET, "reader": READER, "gate": GATE}.items():
        key.save(name)
    hostile = record(YARD, YARD.prefix + b"1", fields={"title": '\x1b[2J"; REVOKED\n'})
    (tmp_path / "m").write_bytes(text_of(record(), hostile))
    (tmp_path / "bad").write_bytes(b"{\n" + text_of(record(payload=GATE.prefix + b"\xff" * 28)))


def run(*arguments, status=0):
    result = CliRunner().invoke(main, ["registry", *arguments], env={"LUMAMARK_KEY": None})
    assert result.exit_code == status, result.output
    return result


def test_a_registry_s_life(location):
    assert run("add", location, "m", "--key", "reader").stdout == "m: 2 added\n"
    result = run("add", location, "missing", "bad", "m", "--key", "gate", status=2)
    assert result.stdout == "bad: 1 added, 1 refused\nm: 0 added, 2 already there\n"
    assert "missing: cannot use" in result.stderr and "bad: line 1 is not from" in result.stderr
    assert (
        run("show", location, "--device", "7", "--key", "reader").stdout.count('device 7 "North gate"') == 2
    )
    assert (
        "received from 2020-01-01T00:00:00Z on"
        in run(
            "revoke", location, "--device", "8", "--since", "2020-01-01T01:00+01:00", "--key", "fleet"
        ).stdout
    )
    run("withdraw", location, ID.hex(), "--key", "fleet")
    listed = run("show", location, "--key", "reader").stdout
    assert [line.endswith("REVOKED") for line in listed.splitlines()] == [True, False, True, False, False]
    assert "\x1b" not in listed
    assert "3 records, without" in run("export", location, "-o", "kiosk.db").stdout
    shown = [
        json.loads(run("show", each, ID.hex(), "--key", "reader", "--json").stdout)
        for each in (location, "kiosk.db")
    ]
    assert [(each["path"], each["revoked"]) for each in shown] == [("witness/home.jpg", True), (None, True)]
    run("show", location, "--text", "nothing", "--key", "reader", status=1)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("revoke db --device 7 --key reader", "a reader key; only the fleet key revokes"),
        ("withdraw db 00 --key gate", "the key of device 7; only the fleet key withdraws"),
        ("withdraw db 00 --key fleet", "has no record of 00"),
        ("revoke typo --device 7 --key fleet", "No such file"),
        ("revoke db --device 7 --since yesterday --key fleet", "2027-01-31T12:00:00Z"),
        ("add db db --key fleet", "this is a registry"),
        ("add m m --key fleet", "not a registry"),
        ("export db -o db --force", "this is the input"),
        ("export db -o m", "already exists"),
        ("upload file:///x m", "starts with http"),
    ],
)
def test_mistakes_are_named(arguments, cause):
    run("add", "db", "m", "--key", "fleet")
    assert cause in run(*arguments.split(), status=2).stderr
