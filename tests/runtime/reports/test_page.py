import subprocess

import numpy as np

from lumamark import __version__
from lumamark.reports import page


def test_the_frame_names_the_file_and_keeps_its_name_as_text():
    html = page.render("frame.html", name="<b>\u202e\udcff\n.jpg", sha256="ab" * 32).decode()
    assert r"&lt;b&gt;\u202e\udcff\n.jpg" in html and "<b>" not in html
    assert "ab" * 32 in html and f"lumamark {__version__}" in html


def test_a_shell_reads_the_command_as_it_was_given():
    words = ["a b", "it's", "$(id)", "line\nbreak", "\udcff.jpg", "é\u202e", ""]
    line = " ".join(map(page._quoted, ["printf", r"%s\0", *words]))
    printed = subprocess.run(["bash", "-c", line], capture_output=True, check=True).stdout
    assert line.isprintable() and printed.decode(errors="surrogateescape").split("\0")[:-1] == words


def test_a_large_picture_is_shrunk_and_keeps_its_coordinates():
    figure = page.Figure.of(np.zeros((3000, 4000), np.uint16), edits=[[(0, 0), (4000, 0), (10.04, 3000)]])
    assert figure.size == (4000, 3000) and len(figure.uri) < 100_000
    assert figure.outlines == {"edits": [[[0, 0], [4000, 0], [10, 3000]]]}
