"""Run the examples in the manual, follow its links, and keep it short and current."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image
from skimage import data

from lumamark import Key, __version__

ROOT = Path(__file__).parent.parent
README, GUIDES = ROOT / "README.md", sorted(ROOT.glob("docs/*.md"))
PAGES = [README, ROOT / "CHANGELOG.md", *GUIDES, *sorted(ROOT.glob("docs/*/*.md"))]
ELSEWHERE = {"deploy.md", "gpu.md"}  # these set up a machine: tests/deploy and tests/runtime/gpu cover them
RUN = [page for page in (README, *GUIDES, ROOT / "docs/results/capacity.md") if page.name not in ELSEWHERE]

# A page's server takes a free port, and the page goes on once it is ready.
HELPERS = """
serve() { exec 9< <(exec lumamark serve "$@" --port 0 --workers 1); trap "kill $!" EXIT; read -r _ _ URL _ <&9; }
"""


def examples(page):
    blocks = re.findall(r"^```(sh|console|python)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    # Installing is tested in tests/deploy. A name in capitals stands for a data set that users bring.
    return [block for block in blocks if not re.search(r"^(make|pip) | PHOTOS\b", block[1], re.MULTILINE)]


def script_of(page):
    """Return one script of a page's examples, in order, and what its `console` commands are shown to print."""
    script, shown = "", []
    for language, block in examples(page):
        if language == "python":  # one that follows another goes on in the same program
            opening = "cat > example.py <<'END'\n"
            ending = "END\npython example.py\n"
            script = script.removesuffix(ending) if script.endswith(ending) else script + opening
            script += block + ending
        elif language == "sh":
            script += re.sub(r"^lumamark serve (.*?)( &)?$", r"serve \1", block, flags=re.MULTILINE)
        else:
            for command, output in re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:[^$].*\n)*)", block, re.MULTILINE):
                # A verdict that is shown may be one that gives status 1.
                script += f"{{ {command}\n}} > printed-{len(shown)} 2>&1{' || [ $? = 1 ]' * bool(output)}\n"
                shown.append(output)
    return script.replace("http://127.0.0.1:8000", "${URL}"), shown


def words(text):
    """Leave out IDs, times and other numbers, which differ from run to run."""
    return [word for word in re.findall(r"\w+", text) if not re.search(r"\d|^[a-f]{8}$", word)]


def write_video(path, photo, crf):
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 25, options={"preset": "ultrafast", "crf": str(crf)})
        stream.codec_context.width, stream.codec_context.height = 512, 384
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


@pytest.mark.parametrize("page", [page for page in RUN if examples(page)], ids=lambda page: page.name)
def test_the_examples_run(page, media, tmp_path):
    script, shown = script_of(page)
    for program in ("convert", "curl", "ffmpeg", "gst-launch-1.0", "openssl"):
        if re.search(rf"^[\s{{]*{program} ", script, re.MULTILINE) and not shutil.which(program):
            pytest.skip(f"this page's examples need {program}")
    shutil.copytree(media, tmp_path, dirs_exist_ok=True)
    if "keygen fleet.key" not in script:
        Key.generate().save(tmp_path / "fleet.key")

    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", HELPERS + script],
        cwd=tmp_path,
        env={**os.environ, "PATH": path, "no_proxy": "*"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    printed = [
        file.read_text() for file in sorted(tmp_path.glob("printed-*"), key=lambda file: int(file.name[8:]))
    ]
    assert done.returncode == 0, (done.stderr.decode()[-2000:], printed[-1:])
    for expected, actual in zip(shown, printed, strict=True):
        rest = iter(words(actual))
        assert all(word in rest for word in words(expected)), actual


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings]


def test_the_readme_leads_to_every_page():
    assert [page for page in PAGES[1:] if f"]({page.relative_to(ROOT)}" not in README.read_text()] == []


def test_the_guides_are_short():
    assert sum(len(page.read_text().split()) for page in GUIDES) < 12_000


def test_the_reference_is_current():
    pages = runpy.run_path(str(ROOT / "docs/reference/generate.py"))["pages"]()
    assert [path.name for path, text in pages.items() if path.read_text() != text] == [], (
        "run `make reference`"
    )


def test_the_changelog_and_the_image_tags_name_this_version():
    assert re.search(r"^## (\d.*)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)[1] == __version__
    files = [*PAGES, ROOT / "deploy/container/Containerfile", ROOT / "deploy/kubernetes/kustomization.yaml"]
    tags = re.findall(r"(?:lumamark:|newTag: )(\d[\d.]*)", "".join(file.read_text() for file in files))
    assert set(tags) == {__version__}
