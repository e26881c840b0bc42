import shutil
import subprocess

import numpy as np
import pytest
from click.testing import CliRunner

from lumamark import SigningKey
from lumamark_calibration.bench.audio import attacks, filler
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
    tone = attacks.Sound(np.sin(2 * np.pi * 1000 * np.arange(2 * RATE) / RATE), RATE)
    raised = attacks.pitch(tone, 1)
    assert raised.duration_s == pytest.approx(2, abs=0.05)
    assert np.abs(np.fft.rfft(raised.samples, RATE)).argmax() == pytest.approx(1059, abs=2)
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
    parts = [f"--part={part}" for part in ("unrelated", "attacks", "excerpts", "catalogue")]
    parts += ["--certificates=3", "--lookups=1"]
    output = CliRunner().invoke(audio, [str(tmp_path), *parts, "--excerpts=2"], catch_exceptions=False).output
    rows = {cells[1].strip(): cells[2:] for line in output.splitlines() if len(cells := line.split("|")) > 2}
    assert rows["lumamark"][5].strip() == "0"
    assert rows["first 2 s cut"][0].strip() == "2, 0.0%"
    assert "2 (0 + 2), 2" in next(line for line in output.splitlines() if "a semitone" in line)
    assert [cell.strip() for cell in rows["all"][:3]] == ["9", "9", "0"]
    assert "paper as written" in rows


def test_made_up_certificates_are_full_and_all_different():
    made = list(filler.certificates(SOUND, 4, SigningKey.generate()))
    assert len({one.cells.features.tobytes() for one in made}) == 4
    assert all(one.duration_s == 180 and len(bytes(one)) > 23_000 for one in made)
