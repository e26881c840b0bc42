"""Work with no kernel in it. Results are lists, since NumPy 1 and 2 pickle arrays differently."""

import importlib
import resource

import numpy as np

from lumamark.backends import open_network
from lumamark.backends.card import Card


def outputs():
    values = {"luma": np.random.default_rng(0).uniform(0, 255, (1, 1, 64, 96)), "zoom": np.ones((1, 1, 1, 1))}
    card = Card.load("lattice")
    networks = [open_network(card, name, "onnxruntime", threads=2) for name in card.networks]
    return [
        each(*(values[name].astype(np.float32) for name in each.input_names)).tolist() for each in networks
    ]


def import_unguarded():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    importlib.import_module("onnxruntime")
