import json
import stat
from pathlib import Path

import pytest
from click.testing import CliRunner

from lumamark import Key, LumamarkError, PublicKey, SigningKey
from lumamark.cli.main import main

FLEET = Key.from_seed(b"keys")


def keygen(*arguments):
    return CliRunner().invoke(main, ["keygen", *map(str, arguments)], env={"LUMAMARK_KEY": None})


@pytest.mark.parametrize(
    "key", [FLEET, FLEET.for_device(0, "Tür 北"), FLEET.for_reader()], ids=lambda key: key.kind
)
def test_a_key_file_is_private_and_never_overwritten(tmp_path, key):
    path = tmp_path / "new folder" / "clé.key"
    key.save(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    with pytest.raises(LumamarkError, match="already exists"):
        Key.generate().save(path)
    loaded = Key.load(path)
    assert (loaded, loaded.kind, loaded.certificate) == (key, key.kind, key.certificate)
    assert loaded.authority == FLEET.authority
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
        (lambda text: text.replace('"version": 1', '"version": 3'), "later lumamark"),
        (lambda text: text.replace("lumamark-key", "lumamark-manifest"), "not a lumamark key file"),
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


def test_a_reader_key_holds_nothing_that_stamps_or_signs(tmp_path):
    FLEET.save(tmp_path / "fleet")
    assert keygen(tmp_path / "reader", "--reader", "--key", tmp_path / "fleet").exit_code == 0
    reader, stored = Key.load(tmp_path / "reader"), json.loads((tmp_path / "reader").read_text())
    assert (stored["tag"], stored["signing"], reader.id) == ("", "", FLEET.id)
    assert (reader.tag_key(b"\0\0\0\7"), reader.signer) == (None, None)
    for forbidden in (reader.random_payload, reader.for_reader, lambda: reader.for_device(7)):
        with pytest.raises(LumamarkError, match="fleet key"):
            forbidden()
    assert "only the fleet key" in keygen(tmp_path / "x", "--reader", "--key", tmp_path / "reader").output


def test_a_name_edited_in_a_key_file_is_noticed(tmp_path):
    FLEET.for_device(7, "North gate").save(path := tmp_path / "key")
    path.write_text(path.read_text().replace("North", "South"))
    with pytest.raises(LumamarkError, match="checksum"):
        Key.load(path)


@pytest.mark.parametrize("name", ["a\nb", "x" * 101, "\udcff", 7])
def test_a_bad_device_name(name):
    with pytest.raises(LumamarkError, match="device's name"):
        FLEET.for_device(7, name)


def issue(tmp_path, table):
    (tmp_path / "devices.csv").write_bytes(table)
    if not (tmp_path / "fleet").exists():
        FLEET.save(tmp_path / "fleet")
    return keygen(tmp_path / "keys", "--devices", tmp_path / "devices.csv", "--key", tmp_path / "fleet")


@pytest.mark.parametrize(
    "table",
    [
        'device,name\n7,"Tür, north"\n8,\n',
        "\ufeffOur cameras\r\n\r\nName;Site;Device\r\nTür, north;A;007\r\n;;\r\n;B; 8\r\n",
        "device\tname\r7\tTür, north\r8",
    ],
)
def test_keys_from_a_table_and_again(tmp_path, table):
    assert "2 device keys" in issue(tmp_path, table.encode()).output
    issued = {path.name: Key.load(path).certificate for path in (tmp_path / "keys").iterdir()}
    assert issued == {
        "7.key": FLEET.for_device(7, "Tür, north").certificate,
        "8.key": FLEET.for_device(8).certificate,
    }
    assert "2 were there" in issue(tmp_path, table.encode()).output
    assert "7.key: already holds another" in issue(tmp_path, b"device,name\n9,a\n7,b").output
    assert not (tmp_path / "keys" / "9.key").exists()


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (b"7,a\n", "header row"),
        (b"device,name\n", "no device"),
        (b"device,name\n7,a\n7,b\n", "line 3: device 7 is listed twice"),
        (b"device,name\n7,a\n1.234,b\n", "line 3: a device number"),
        (b"device,name\n7,Gate, north\n", "line 2: more cells"),
        (b'device,name\n7,"a\n8,b\n', "line 3"),
        (b"device,name\n7,T\xfcr\n", "UTF-8"),
    ],
)
def test_a_bad_table_issues_nothing(tmp_path, table, cause):
    result = issue(tmp_path, table)
    assert (result.exit_code, cause in result.output) == (2, True), result.output
    assert not (tmp_path / "keys").exists()
