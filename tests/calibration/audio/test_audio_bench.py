import shutil
import subprocess

import numpy as np
import pytest
from click.testing import CliRunner

from lumamark_calibration.bench.audio import attacks, speed
from lumamark_calibration.bench.audio.command import audio
from lumamark_calibration.bench.audio.schemes import Chromaprint, Paper, to_pcm
from tests.runtime.audio.sounds import RATE, babble, write

SOUND = attacks.Sound(babble(12, seed=0), RATE)


def level_db(samples):
    return 20 * np.log10(samples.std())


def test_the_attacks_are_as_strong_as_their_names():
    assert level_db(SOUND.samples) - level_db(
        attacks.noise(SOUND, 10).samples - SOUND.samples
    ) == pytest.approx(10, abs=0.1)
    assert attacks.speed(SOUND, 1.04).duration_s == pytest.approx(12 / 1.04, abs=0.01)
    assert attacks.tempo(SOUND, 0.96).duration_s == pytest.approx(12 / 0.96, abs=0.1)
    assert len(np.unique(attacks.eight_bit(SOUND).samples)) <= 256
    high = attacks.Sound(np.sin(2 * np.pi * 6500 * np.arange(RATE) / RATE), RATE)
    for name in ("low-pass 5 kHz", "resample to half"):
        assert level_db(attacks.ATTACKS[name](high).samples) < level_db(high.samples) - 20
    delayed = attacks.mp3(SOUND).samples[1105:][: len(SOUND.samples)]
    assert np.corrcoef(delayed, SOUND.samples)[0, 1] > 0.99


def test_the_papers_scheme_bears_noise_and_loses_a_trimmed_copy():
    paper = Paper([SOUND])
    record = paper.register(SOUND)
    assert paper.compare(attacks.noise(SOUND, 30), [record])[0].ber < 0.02
    assert paper.compare(attacks.cut(SOUND, start_s=1), [record])[0].ber > 0.3


def test_chromaprint_gives_what_fpcalc_gives_and_finds_an_offset():
    peer = Chromaprint.if_installed()
    if peer is None or shutil.which("fpcalc") is None:
        pytest.skip("needs libchromaprint and fpcalc (Debian: libchromaprint-tools)")
    pcm = to_pcm(attacks.filtered(SOUND, rate=11_025).samples)
    command = ["fpcalc", "-raw", "-plain", "-format", "s16le", "-rate", "11025", "-channels", "1", "-"]
    printed = subprocess.run(command, input=pcm.tobytes(), capture_output=True, check=False).stdout
    assert peer.fingerprint(pcm, 11_025).tolist() == [int(item) for item in printed.split(b",")]
    (reading,) = peer.compare(attacks.cut(SOUND, start_s=2), [peer.register(SOUND)])
    assert reading.offset_s == pytest.approx(2, abs=0.13)


def test_the_command_fills_its_tables(tmp_path):
    for kind, seconds in (("speech", 8), ("music", 12)):
        (tmp_path / kind).mkdir()
        write(tmp_path / kind / "one.wav", babble(seconds, seed=seconds))
    parts = [f"--part={part}" for part in ("unrelated", "attacks", "excerpts")]
    output = CliRunner().invoke(audio, [str(tmp_path), *parts, "--excerpts=2"], catch_exceptions=False).output
    rows = {cells[1].strip(): cells[2:] for line in output.splitlines() if len(cells := line.split("|")) > 2}
    assert rows["lumamark"][4].strip() == "0"
    assert rows["first 2 s cut"][0].strip() == "2, 0.0%"
    assert rows["10 s excerpt"][0].strip() == "2, 2"
    assert "paper as written" in rows


def test_the_timed_lookup_finds_its_one_match():
    assert "3 certificates in memory (1 found)" in speed.searching(SOUND, 3)
