"""After `lumamark warm`, users meet no kernel and no signature that it did not."""

import gc
import importlib
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import pytest
from click.testing import CliRunner
from skimage import data

import lumamark
from lumamark import Camera, GridMarker, Key, Marker, SigningKey, audio, files, rdh, video
from lumamark.cli.main import main
from lumamark.jit.families import all_families
from lumamark.jit.kernel import Kernel
from lumamark.records import Catalogue, Manifest
from lumamark_calibration import scenes
from tests.runtime.audio import sounds
from tests.runtime.video import footage

KEY, PAYLOAD = Key.from_seed(b"warm test"), b"payload"


def kernels():
    root = Path(lumamark.__file__).parent
    for path in root.rglob("*.py"):
        if "from lumamark.jit import" in path.read_text():
            importlib.import_module(".".join(path.relative_to(root.parent).with_suffix("").parts))
    return [each for each in gc.get_objects() if type(each) is Kernel]


def signatures():
    return {f"{each.__module__}.{each.__name__}{types}" for each in kernels() for types in each.signatures}


def forms(image):
    """Numba compiles anew for each type, layout and writability of an array."""
    frozen = image.copy()
    frozen.flags.writeable = False
    grey = image[..., 1]
    return [
        frozen,
        image[::-1, ::2],
        np.asfortranarray(image),
        image * np.uint16(257),
        grey,
        np.dstack([image, grey]),
    ]


def use_pictures(folder):
    marker, photo = Marker([KEY, Key.from_seed(b"older")]), data.astronaut()
    for image in [*forms(photo), cv2.resize(photo, (2600, 1500)), photo[:200, :260]]:
        marker.verify(marker.embed(image, PAYLOAD, check=False), search="none")
    marked = marker.embed(photo, PAYLOAD)
    turned = cv2.warpAffine(marked, cv2.getRotationMatrix2D((256, 256), 33, 0.8), (470, 400))
    recaptured = scenes.recapture(marked, np.random.default_rng(0))
    for copy in (turned, marked[:, ::-1], cv2.resize(marked, (700, 430))[40:], recaptured, photo):
        marker.verify(copy)
    marker.verify_all(np.hstack([marked, photo]))
    Marker(KEY, "dari").verify(Marker(KEY, "dari").embed(photo[:256, :256], PAYLOAD, check=False))
    grid, patch = GridMarker(KEY, "lee"), photo[:64, :64]
    grid.extract(grid.embed(patch, np.ones(grid.grid_shape(patch), bool)))
    with Manifest(folder / "pictures", write=True) as records:
        files.write_image(folder / "photo.jpg", files.Picture(photo))
        files.embed_file(marker, folder / "photo.jpg", folder / "sold.png", manifest=records)
        files.write_image(
            folder / "leak.jpg", files.Picture(files.read_image(folder / "sold.png").pixels[60:, 90:])
        )
        assert files.verify_file(marker, folder / "leak.jpg", manifest=records)
        lumamark.trace(folder / "leak.jpg", folder / "photo.jpg", KEY, records)


def use_frames(folder):
    camera, marker = Camera(KEY.for_device(2), folder / "captures"), Marker(KEY)
    for pixel_format in ("nv12", "yuyv422", "p010le"):
        layout = video.FrameFormat(pixel_format, 640, 360)
        buffer = bytearray(np.random.default_rng(0).integers(60, 200, layout.frame_bytes, np.uint8))
        with camera.recording(layout, limited_range=True) as recording:
            for number in range(4):
                recording.stamp(buffer, number / 2)
    camera.capture(data.camera()[::-1], limited_range=True)
    reader = video.StreamReader(marker)
    for plane in footage.pan(3):
        reader.read(plane)
    with Manifest(folder / "clips", write=True) as records:
        files.embed_file(
            marker, footage.write_clip(folder / "a.mp4", footage.pan(16)), folder / "b.mp4", manifest=records
        )
        assert files.verify_file(marker, folder / "b.mp4", manifest=records)


def use_hiding(folder):
    signer = SigningKey.generate()
    for image in forms(data.astronaut()[:150, :300]):
        rdh.restore(rdh.hide(image, bytes(range(100))))
    rdh.restore(
        rdh.hide(data.coins(), bytes(rdh.capacity(data.coins()) // 2), predictor="lasso", support=8, window=5)
    )
    lumamark.unseal(lumamark.seal(data.camera(), signer, {}), signer.public_key)


def use_audio(folder):
    signer, speech = SigningKey.generate(), sounds.babble(12, 0)
    logo = np.eye(32, dtype=bool)
    certificates = [
        audio.register(speech, sounds.RATE, b"a", signer),
        audio.register(sounds.melody(6, 1), 8000, logo, signer),
    ]
    sounds.write(folder / "clip.wav", speech[30_000:], rate=44_100, layout="stereo")
    assert audio.search_file(folder / "clip.wav", certificates, signer.public_key)
    for clip, rate in ((speech[:90_000], 17_000), ((9000 * sounds.babble(4, 5)).astype(np.int16), 8000)):
        audio.search(clip, rate, certificates, signer.public_key)
    with Catalogue(folder / "audio.db", create=True) as catalogue:
        catalogue.add(certificates[0])
        assert catalogue.search_file(folder / "clip.wav", signer.public_key)
        assert not catalogue.search(np.zeros(40_000), 8000, signer.public_key)


def missed_by_warm(folder):
    done = CliRunner().invoke(main, ["warm"])
    assert done.exit_code == 0, done.output
    unreached = {each.__name__ for each in kernels() if not each.signatures} - inner_kernels()
    warmed = signatures()
    for use in (use_pictures, use_frames, use_hiding, use_audio):
        use(folder)
    return unreached, signatures() - warmed


def inner_kernels():
    """Those that another kernel names."""
    return {name for each in kernels() for name in each.py_func.__code__.co_names}


def test_nothing_compiles_afterwards(tmp_path):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        assert fresh.submit(missed_by_warm, tmp_path).result() == (set(), set())


@pytest.fixture
def warm_one_kernel(monkeypatch):
    def rehearse():
        lumamark.jit.exact_kernel(lambda number: number + 1)(1)

    def run(folder, *options):
        monkeypatch.setenv("NUMBA_CACHE_DIR", str(folder))
        return CliRunner().invoke(main, ["warm", "video", *options])

    monkeypatch.setattr("lumamark.rehearsals.video", rehearse)
    return run


def test_portable_adds_the_other_families(warm_one_kernel, tmp_path):
    for options, count in (((), 1), (("--portable",), len(all_families()))):
        assert warm_one_kernel(tmp_path, *options).exit_code == 0
        assert len(list(tmp_path.rglob("*.nbc"))) == count


def test_a_cache_that_cannot_be_written_is_an_error(warm_one_kernel, tmp_path):
    (tmp_path / "file").touch()
    done = warm_one_kernel(tmp_path / "file")
    assert done.exit_code == 2 and "cannot keep compiled kernels in" in done.output
