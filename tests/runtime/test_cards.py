import json
import shutil

import pytest

from lumamark import Key, LumamarkError, Marker
from lumamark.backends.card import SHIPPED


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(SHIPPED / "lattice", tmp_path / "model")


def edit_card(folder, change):
    card = json.loads((folder / "card.json").read_text())
    change(card)
    (folder / "card.json").write_text(json.dumps(card))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "gain.onnx").write_bytes(b"broken"), "gain.onnx.*checksum"),
        (lambda folder: (folder / "filter.onnx").unlink(), "filter.onnx.*No such file"),
        (lambda folder: (folder / "card.json").write_text("{"), "damaged"),
        (lambda folder: (folder / "card.json").unlink(), "nor a model card"),
        (lambda folder: edit_card(folder, lambda card: card.update(format=2)), "card format 2"),
        (lambda folder: edit_card(folder, lambda card: card.update(version=2)), "version 2 of lattice"),
        (
            lambda folder: edit_card(folder, lambda card: card["settings"].update(version="1.1")),
            "version '1.1'",
        ),
        (lambda folder: edit_card(folder, lambda card: card.update(model="future")), "no code for"),
        (lambda folder: edit_card(folder, lambda card: card["settings"].clear()), "lacks the setting"),
        (
            lambda folder: edit_card(folder, lambda card: card["settings"]["layer_amplitudes"].pop()),
            "do not fit",
        ),
    ],
)
def test_a_damaged_model_is_named(folder, damage, message):
    assert Marker(Key.generate(), folder / "card.json").backend == "onnxruntime"
    damage(folder)
    with pytest.raises(LumamarkError, match=message):
        Marker(Key.generate(), folder)


@pytest.mark.parametrize("card", sorted(SHIPPED.glob("*/card.json")), ids=lambda card: card.parent.name)
def test_shipped_cards_say_how_they_were_trained(card):
    training = json.loads(card.read_text())["training"]
    assert training["command"].startswith("lumamark train")
    assert "CC BY" in training["data"]
