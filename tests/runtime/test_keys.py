import json
import stat
from pathlib import Path

import pytest
from click.testing import CliRunner

from lumamark import Key, LumamarkError, PublicKey, SigningKey
from lumamark.cli.main import main


def keygen(*arguments):
    return CliRunner().invoke(main, ["keygen", *map(str, arguments)], env={"LUMAMARK_KEY": None})


@pytest.mark.parametrize("key", [Key.generate(), Key.generate().for_device(0)], ids=["fleet", "device"])
def test_a_key_file_is_private_and_never_overwritten(tmp_path, key):
    path = tmp_path / "new folder" / "clé.key"
    key.save(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    with pytest.raises(LumamarkError, match="already exists"):
        Key.generate().save(path)
    assert Key.load(path) == key
    assert list(path.parent.iterdir()) == [path]


def test_secrets_stay_out_of_repr_and_the_root_out_of_device_keys(tmp_path):
    key = Key.generate()
    key.save(tmp_path / "fleet")
    key.for_device(3).save(tmp_path / "device")
    assert repr(key) == "Key(device=None)"
    assert json.loads((tmp_path / "fleet").read_text())["tag"] not in (tmp_path / "device").read_text()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_key_file_saved_again_by_an_editor_loads(tmp_path, encoding):
    key = Key.generate()
    key.save(tmp_path / "key")
    (tmp_path / "key").write_text((tmp_path / "key").read_text(), encoding, newline="\r\n")
    assert Key.load(tmp_path / "key") == key


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:50], "damaged"),
        (lambda text: "", "damaged"),
        (lambda text: "[]", "damaged"),
        (lambda text: text.replace('"tag": "', '"tag": "00'), "checksum"),
        (lambda text: text.replace("null", "5"), "checksum"),
        (lambda text: text.replace("null", '"5"'), "damaged"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "later lumamark"),
        (lambda text: text * 999, "larger than"),
    ],
)
def test_a_damaged_key_file_is_named(tmp_path, damage, message):
    path = tmp_path / "my.key"
    Key.generate().save(path)
    path.write_text(damage(path.read_text()))
    with pytest.raises(LumamarkError, match=f"my.key.*{message}"):
        Key.load(path)


@pytest.mark.parametrize("number", [-1, 1 << 32, "7", 1.0])
def test_a_bad_device_number(number):
    with pytest.raises(LumamarkError, match="device number"):
        Key.generate().for_device(number)


def test_a_device_key_makes_no_other():
    with pytest.raises(LumamarkError, match="only the fleet key"):
        Key.generate().for_device(1).for_device(2)


def test_keygen_makes_each_kind(tmp_path):
    fleet, device, signing = (tmp_path / name for name in ("fleet", "device", "signing"))
    output = keygen(fleet).output
    assert Key.load(fleet).id in output
    assert keygen(device, "--device", 9, "--key", fleet).exit_code == 0
    assert Key.load(device) == Key.load(fleet).for_device(9)
    assert keygen(signing, "--signing").exit_code == 0
    public_key, signature = PublicKey.load(f"{signing}.pub"), SigningKey.load(signing).sign(b"message")
    assert public_key.verifies(signature, b"message")
    assert not public_key.verifies(signature, b"massage")
    assert stat.S_IMODE(signing.stat().st_mode) == 0o600


def test_keygen_refuses_an_existing_file(tmp_path):
    (tmp_path / "taken").write_text("mine")
    (tmp_path / "signing.pub").write_text("mine")
    for result in (keygen(tmp_path / "taken"), keygen(tmp_path / "signing", "--signing")):
        assert (result.exit_code, result.output.count("\n")) == (2, 1)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "taken": "mine",
        "signing.pub": "mine",
    }


def test_the_kinds_of_key_are_not_mistaken_for_each_other(tmp_path):
    keygen(tmp_path / "fleet")
    keygen(tmp_path / "signing", "--signing")
    for load, name in (
        (Key.load, "signing"),
        (SigningKey.load, "fleet"),
        (SigningKey.load, "signing.pub"),
        (PublicKey.load, "signing"),
    ):
        with pytest.raises(LumamarkError, match="keygen"):
            load(tmp_path / name)


def test_released_signing_keys_still_load():
    golden = Path(__file__).parent / "golden"
    public_key = PublicKey.load(golden / "signing.pem.pub")
    assert public_key.id == "bc99cded1ac6c340"
    assert SigningKey.load(golden / "signing.pem").public_key == public_key
