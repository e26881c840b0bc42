"""Run the examples in the manual, and follow its links."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image
from skimage import data

from lumamark import Key

ROOT = Path(__file__).parent.parent
GUIDES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES = [*GUIDES, ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*/*.md"))]
# These set up a machine or start a server. tests/deploy, tests/runtime/server and tests/runtime/gpu cover them.
ELSEWHERE = {"deploy.md", "gpu.md", "kiosk.md", "server.md"}


def examples(page, language):
    blocks = re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    if language == "console":  # commands with their output
        blocks = ["\n".join(re.findall(r"^\$ ((?:.*\\\n)*.*)", block, re.MULTILINE)) for block in blocks]
    # Installing is tested in tests/deploy. A name in capitals stands for a data set that users bring.
    return [block for block in blocks if not re.search(r"^(make|pip) | PHOTOS\b", block, re.MULTILINE)]


def write_video(path, photo, crf):
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 25, options={"preset": "ultrafast", "crf": str(crf)})
        stream.width, stream.height = 512, 384
        for left in range(40):
            container.mux(
                stream.encode(av.VideoFrame.from_ndarray(photo[:384, left : left + 512].copy(), "rgb24"))
            )
        container.mux(stream.encode())


def write_sound(path, codec, samples):
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, 16000, layout="mono")
        frame = av.AudioFrame.from_ndarray(samples, "flt", "mono")
        frame.rate = 16000
        container.mux([*stream.encode(frame), *stream.encode()])


@pytest.fixture(scope="module")
def media(tmp_path_factory):
    folder = tmp_path_factory.mktemp("media")
    (folder / "photos").mkdir()
    (folder / "field").mkdir()
    photo = Image.fromarray(data.coffee())
    for name in ("photo.jpg", "photo.png", "photos/photo.jpg"):
        photo.save(folder / name, quality=92)
    Image.fromarray(~data.horse()).save(folder / "logo.png")
    write_video(folder / "clip.mp4", data.coffee(), crf=18)
    write_video(folder / "processed.mp4", data.coffee(), crf=30)
    (folder / "report.pdf").write_bytes(bytes(range(256)) * 4)
    sound = np.random.default_rng(0).normal(0, 0.1, (1, 70 * 16000)).astype(np.float32)
    write_sound(folder / "field/dawn.wav", "pcm_s16le", sound)
    write_sound(folder / "song.ogg", "libopus", sound[:, : 20 * 16000])
    write_sound(folder / "clip.mp3", "mp3", sound[:, 5 * 16000 : 15 * 16000])
    return folder


@pytest.mark.parametrize(
    "page",
    [p for p in GUIDES if p.name not in ELSEWHERE and re.search("```(sh|console|python)", p.read_text())],
    ids=lambda page: page.name,
)
def test_the_examples_run(page, media, tmp_path):
    shell = "\n".join(examples(page, "console") + examples(page, "sh"))
    for program in ("ffmpeg", "gst-launch-1.0", "openssl"):
        if re.search(rf"^\s*{program} ", shell, re.MULTILINE) and not shutil.which(program):
            pytest.skip(f"this page's examples need {program}")
    shutil.copytree(media, tmp_path, dirs_exist_ok=True)
    if "keygen fleet.key" not in shell:
        Key.generate().save(tmp_path / "fleet.key")
    (tmp_path / "example.py").write_text("\n".join(examples(page, "python")))

    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for command in (["bash", "-euo", "pipefail", "-c", shell], [sys.executable, "example.py"]):
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, stdin=subprocess.DEVNULL, capture_output=True
        )
        assert done.returncode == 0, done.stderr.decode()[-2000:]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings]
