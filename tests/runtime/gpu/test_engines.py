"""The `tensorrt` backend."""

import dataclasses
import inspect
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from skimage import data

from lumamark import GridMarker, LumamarkError, Marker
from lumamark.backends import engine_cache, engines, open_network
from lumamark.backends.card import Card
from lumamark.backends.engine_builder import load_tensorrt
from lumamark.backends.profiles import profile_of, relative_error
from lumamark.gpu.device import open_gpu
from lumamark.gpu.frames import ResidentArray
from lumamark.marking.papers.networks import GridNetworks
from lumamark_export.model_files import read_record, write_model
from lumamark_export.precision import conversion
from tests.runtime.gpu import stand_ins

LATTICE = Card.load("lattice")
PHOTO = data.coffee()


def change_entries(cache, **changes):
    for path in cache.glob("*.engine"):
        engine_cache.write(path, dataclasses.replace(engine_cache.read(path), **changes))


def test_marks_cross_between_the_backends(tensorrt, key):
    on_gpu, on_cpu = Marker(key, backend="tensorrt"), Marker(key, backend="onnxruntime")
    assert (on_gpu.backend, on_cpu.backend) == ("tensorrt", "onnxruntime")
    for stamper, reader in ((on_gpu, on_cpu), (on_cpu, on_gpu)):
        assert reader.verify(stamper.embed(PHOTO, b"lumamark")[30:, 50:]).payload == b"lumamark"
    frame = ResidentArray(data.camera())
    on_gpu.embed_frame(frame, b"frame")
    assert on_gpu.verify(frame).payload == b"frame"


@pytest.mark.gpu
@pytest.mark.parametrize("cuda", ["gpu"], indirect=True)
@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
@pytest.mark.parametrize("model", ["lattice", "lee", "dari"])
def test_every_model_and_precision_stamps_what_the_cpu_reads(tensorrt, key, model, precision, tmp_path):
    card = Card.load(model)
    if precision != "fp32":
        networks = conversion.lowered(card, precision, conversion.choose_photos(None, None)[0])
        files = {name: network.SerializeToString() for name, network in networks.items()}
        write_model(tmp_path, files, {**read_record(card), "precision": precision})
        card = Card.load(tmp_path)
    marked = Marker(key, card.path, backend="tensorrt").embed(PHOTO, b"lumamark")
    assert Marker(key, model, backend="onnxruntime").verify(marked).payload == b"lumamark"


def test_a_grid_model_runs_in_tiles(tensorrt, key):
    picture, marker = PHOTO[:64], GridMarker(key, "dari", backend="tensorrt")
    bits = np.random.default_rng(0).random(marker.grid_shape(picture)) < 0.5
    expected = GridMarker(key, "dari", backend="onnxruntime").embed(picture, bits)
    assert np.abs(marker.embed(picture, bits).astype(int) - expected).max() <= 1


def test_threads_get_their_own_results_at_any_size(tensorrt):
    on_gpu, on_cpu = (open_network(LATTICE, "filter", backend) for backend in ("tensorrt", "onnxruntime"))
    sizes = [(32, 32), (16, 64), (256, 96), (32, 2048), (32, 2064), (512, 512), (48, 48), (96, 256)]
    inputs = [profile_of(LATTICE).probe(["luma"], size)[0] for size in 2 * sizes]
    with ThreadPoolExecutor(4) as pool:
        outputs = list(pool.map(on_gpu, inputs))
    assert max(map(relative_error, outputs, map(on_cpu, inputs))) <= engines.TOLERANCES["fp32"]


def test_engines_are_built_once_for_each_gpu_and_version(stand_in_tensorrt, key, monkeypatch):
    for owner, fact, builds in (
        (open_gpu(), "name", 2),
        (load_tensorrt(), "version", 4),
        (open_gpu(), "name", 6),
    ):
        monkeypatch.setattr(owner, fact, f"{getattr(owner, fact)}+")
        for _ in range(2):
            Marker(key, backend="tensorrt")
        assert stand_in_tensorrt.builds == builds


def test_kernels_for_rtx_are_compiled_once_for_each_driver_and_never_by_auto(stand_in_tensorrt, key, cache):
    for _ in range(2):
        Marker(key, backend="tensorrt")
    change_entries(cache, gpu_ms=0.0, load_ms=0.0)
    assert (Marker(key).backend, stand_in_tensorrt.compilations) == ("tensorrt", 2)
    stand_in_tensorrt.driver_version = b"590"
    with pytest.warns(UserWarning, match="another driver: run lumamark engine"):
        assert (Marker(key).backend, stand_in_tensorrt.compilations) == ("onnxruntime", 2)
    for _ in range(2):
        assert (Marker(key, backend="tensorrt").backend, stand_in_tensorrt.compilations) == ("tensorrt", 4)


@pytest.mark.parametrize(
    ("for_any_card", "wanted"), [(False, {"CURRENT"}), (True, {"SM75", "SM86", "SM120"})]
)
def test_an_engine_for_rtx_does_not_leave_out_turing(_built_plans, for_any_card, wanted):
    tensorrt = load_tensorrt()
    config = tensorrt.configure(tensorrt.module.Builder(tensorrt.logger), for_any_card)
    assert wanted <= {config.get_compute_capability(n).name for n in range(config.num_compute_capabilities)}


def test_a_driver_too_old_for_the_wheel_is_named(stand_in_tensorrt, key, monkeypatch):
    monkeypatch.setattr(open_gpu(), "cuda_version", "12.8")
    with pytest.raises(LumamarkError, match=r"needs driver 580.*CUDA 12\.8.*\[tensorrt-rtx-cu12\]"):
        Marker(key, backend="tensorrt")


def test_an_engine_takes_memory_for_the_sizes_that_it_meets(stand_in_tensorrt):
    open_network(LATTICE, "filter", "tensorrt")
    network = open_network(LATTICE, "filter", "tensorrt")
    for side in (320, 640):
        network(np.zeros((1, 1, side, side), np.float32))
        assert 40 <= stand_in_tensorrt.scratch_bytes / side**2 <= 50


def test_buffers_are_reused(stand_in_tensorrt, driver):
    network, luma = open_network(LATTICE, "filter", "tensorrt"), np.zeros((1, 1, 320, 320), np.float32)
    allocations, runs = driver.count("allocations"), stand_in_tensorrt.runs
    network(luma)
    assert (driver.count("allocations"), stand_in_tensorrt.runs) == (allocations, runs + 1)


@pytest.mark.parametrize(
    "distort",
    [
        lambda output: 1.01 * output,
        lambda output: output * np.nan,
        lambda output: output * (output.size < 50_000),
    ],
    ids=["1% off", "NaN", "wrong at large sizes"],
)
def test_a_wrong_engine_is_refused_and_not_kept(stand_in_tensorrt, key, cache, distort):
    stand_in_tensorrt.distort = distort
    with pytest.raises(LumamarkError, match="differs from ONNX Runtime"):
        Marker(key, backend="tensorrt")
    assert not list(cache.glob("*.engine"))


def test_auto_takes_only_engines_that_are_built_right_and_faster(stand_in_tensorrt, key, cache):
    assert Marker(key).backend == "onnxruntime" and not stand_in_tensorrt.builds
    Marker(key, backend="tensorrt")
    change_entries(cache, gpu_ms=2.0, cpu_ms=1.0, load_ms=0.0)
    assert Marker(key).backend == "onnxruntime"
    change_entries(cache, gpu_ms=0.5, load_ms=5000.0)
    assert Marker(key).backend == "onnxruntime"
    change_entries(cache, load_ms=50.0)
    assert Marker(key).backend == "tensorrt"
    assert Marker(key, backend="onnxruntime").backend == "onnxruntime"

    stand_in_tensorrt.distort = np.negative
    with pytest.warns(UserWarning, match="runs on ONNX Runtime.*differs"):
        assert Marker(key).backend == "onnxruntime"
    assert stand_in_tensorrt.builds == 2


def test_damaged_engines_are_built_again(stand_in_tensorrt, key, cache):
    Marker(key, backend="tensorrt")
    change_entries(cache, plan=b"junk", gpu_ms=0.0, load_ms=0.0)
    with pytest.warns(UserWarning, match="cannot load this engine: not an engine"):
        assert Marker(key).backend == "onnxruntime"
    for path in cache.glob("*.engine"):
        path.write_bytes(path.read_bytes()[:-1])
        assert engine_cache.read(path) is None
    assert Marker(key, backend="tensorrt").backend == "tensorrt" and stand_in_tensorrt.builds == 4


def test_a_cache_that_cannot_be_written_only_costs_time(stand_in_tensorrt, key, cache):
    cache.write_text("a file in the folder's place")
    with pytest.warns(UserWarning, match="built again at each start"):
        assert Marker(key, backend="tensorrt").backend == "tensorrt"
    assert Marker(key).backend == "onnxruntime"


def test_the_stand_in_has_only_calls_that_tensorrt_has(_built_plans):
    for stand_in in (
        stand_ins.Runtime,
        *(value for name, value in vars(stand_ins).items() if name[0] == "I"),
    ):
        for name, method in vars(stand_in).items():
            if not name.startswith("_"):
                signature = getattr(getattr(load_tensorrt().module, stand_in.__name__), name).__doc__
                arguments = set(inspect.signature(method).parameters) - {"plan"}
                assert all(f"{argument}: " in signature for argument in arguments)


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (None, "TensorRT is not installed"),
        (SimpleNamespace(__version__="8.6.2"), r"8\.6\.2 is too old: 10\.3"),
    ],
)
def test_a_missing_or_old_tensorrt_is_named(module, message, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorrt", module)
    monkeypatch.setitem(sys.modules, "tensorrt_rtx", None)
    with pytest.raises(LumamarkError, match=message):
        load_tensorrt.__wrapped__()


@pytest.mark.parametrize("model", ["lee", "dari"])
def test_a_profile_covers_every_tile(model):
    card = Card.load(model)
    networks, sizes = GridNetworks(card, "onnxruntime"), set()

    def record(luma):
        sizes.add(luma.shape[2:])
        return np.zeros(profile_of(card).input_shape("signs", luma.shape[2:]), np.float32)

    networks.extractor = record
    picture = np.zeros((1700, 1700), np.float32)
    networks.scores(picture.__getitem__, picture.shape)
    assert max(sizes) == profile_of(card).largest and networks.cell == profile_of(card).cell
