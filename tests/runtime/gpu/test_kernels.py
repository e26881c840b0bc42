"""The CUDA kernels beside the Numba ones, which tests/runtime/marking holds against slow twins."""

import subprocess
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from lumamark import LumamarkError
from lumamark.gpu import kernels
from lumamark.gpu.device import open_gpu
from lumamark.gpu.frames import ResidentArray
from lumamark.gpu.luma import GpuLuma
from lumamark.pixels.luma import Luma

CANVAS_BYTES = 1 << 17
many = settings(max_examples=200, suppress_health_check=[HealthCheck.function_scoped_fixture])

# Each cuts a picture out of a flat array: (samples that it needs for each of its own, the view).
LAYOUTS = {
    "plain": (1, lambda flat, shape: flat.reshape(shape)),
    "padded rows": (2, lambda flat, shape: flat.reshape(shape[0], -1, *shape[2:])[:, shape[1] :]),
    "upside down": (1, lambda flat, shape: flat.reshape(shape)[::-1]),
    "every other": (2, lambda flat, shape: flat.reshape(shape[0], -1, *shape[2:])[:, 1::2]),
    "axes reversed": (1, lambda flat, shape: flat.reshape(shape[::-1]).T),
}


@st.composite
def canvases(draw, channels):
    """Memory with a picture at its start or its very end, where a kernel that overruns faults."""
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    dtype = np.dtype(draw(st.sampled_from(["uint8", "uint16"])))
    width = draw(st.integers(1, 35)) * draw(st.sampled_from([1, 4]))
    shape = (draw(st.integers(2, 45)), max(width, 2), *draw(st.sampled_from(channels)))
    canvas = rng.integers(0, 256, CANVAS_BYTES, np.uint8).view(dtype)
    factor, cut = LAYOUTS[draw(st.sampled_from(list(LAYOUTS)))]
    count = factor * int(np.prod(shape))
    start = draw(st.sampled_from([0, 1, len(canvas) - count]))
    grid = draw(st.integers(1, shape[0] + 3)), draw(st.integers(1, shape[1] + 3))
    return canvas, cut(canvas[start : start + count], shape), grid, rng


def on_gpu(canvas, picture):
    resident = ResidentArray(canvas)
    address = resident.address + picture.ctypes.data - canvas.ctypes.data
    interface = {**picture.__array_interface__, "data": (address, False)}
    return resident, SimpleNamespace(__cuda_array_interface__=interface, memory=resident)


@pytest.mark.parametrize("architecture", ["sm_87", "sm_89"])
def test_the_kernels_compile_cleanly_and_stay_in_registers(architecture, tmp_path):
    if not (nvcc := kernels.find_nvcc()):
        pytest.skip("needs nvcc: run `.ci/gpu-tools FOLDER`, and set LUMAMARK_GPU_TOOLS")
    (tmp_path / "kernels.cu").write_text(kernels.source())
    command = [nvcc, "--cubin", f"-arch={architecture}", "--Werror=all-warnings", "-Xptxas=-v", "kernels.cu"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert all(f"'{name}' for '{architecture}'" in done.stderr for name in kernels.NAMES)
    assert done.stderr.count(" 0 bytes stack frame, 0 bytes spill stores") == len(kernels.NAMES)


@many
@given(canvases([(), (3,), (4,)]), st.booleans())
def test_shrinking_agrees_with_the_cpu(cuda, case, bgr):
    canvas, picture, grid, _ = case
    actual = GpuLuma.of_image(on_gpu(canvas, picture)[1], bgr).grid(grid)
    np.testing.assert_allclose(actual, Luma.of_image(picture, bgr).grid(grid), atol=1e-3)


@many
@given(canvases([()]), st.booleans(), st.integers(8, 16), st.booleans(), st.sampled_from([0.3, 4, 1e3]))
def test_adding_gives_the_cpus_bits_and_touches_nothing_else(cuda, case, limited, depth, msb_aligned, level):
    canvas, plane, grid, rng = case
    coding = limited, min(depth, 8 * plane.itemsize), msb_aligned
    residual = rng.normal(0, level, grid).astype(np.float32)
    resident, frame = on_gpu(canvas, plane)
    GpuLuma.of_plane(frame, *coding).add_in_place(residual)
    Luma.of_plane(plane, *coding).add_in_place(residual)
    assert np.array_equal(resident.get(), canvas)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_4k_frame_agrees_with_the_cpu(cuda, dtype):
    rng = np.random.default_rng(0)
    plane = rng.integers(0, np.iinfo(dtype).max, (2160, 3840), dtype)
    resident, residual = ResidentArray(plane), rng.normal(0, 3, (432, 768)).astype(np.float32)
    lumas = GpuLuma.of_plane(resident), Luma.of_plane(plane)
    np.testing.assert_allclose(*(luma.grid(residual.shape) for luma in lumas), atol=1e-3)
    for luma in lumas:
        luma.add_in_place(residual)
    assert np.array_equal(resident.get(), plane)


def test_compiled_kernels_are_kept_and_checked(driver, cache, monkeypatch):
    kernels.Kernels(open_gpu())
    [cubin] = cache.glob("kernels-sm_87-*.cubin")
    monkeypatch.setattr(kernels, "find_nvcc", lambda: None)
    kernels.Kernels(open_gpu())
    cubin.write_bytes(cubin.read_bytes()[:-100])
    with pytest.raises(LumamarkError, match="nvcc is not on the PATH"):
        kernels.Kernels(open_gpu())


def test_a_compilers_complaint_is_passed_on(driver, monkeypatch):
    monkeypatch.setattr(kernels, "source", lambda: "#error this compiler is too old\n")
    with pytest.raises(LumamarkError, match=r"cannot compile the kernels for sm_87.*too old"):
        kernels.Kernels(open_gpu())
