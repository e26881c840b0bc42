import tracemalloc

import av
import numpy as np
import pytest

from lumamark import audio
from lumamark.errors import FileError
from tests.runtime.audio.sounds import RATE, write


@pytest.mark.parametrize(
    ("name", "codec", "rate", "layout"),
    [
        ("a.wav", "pcm_s16le", 8000, "mono"),
        ("a.wav", "pcm_s24le", 96_000, "7.1"),
        ("a.wav", "pcm_f32le", 22_050, "stereo"),
        ("a.flac", "flac", 44_100, "stereo"),
        ("a.mp3", "libmp3lame", 44_100, "stereo"),
        ("a.ogg", "vorbis", 44_100, "stereo"),
        ("a.opus", "libopus", 48_000, "mono"),
        ("a.m4a", "aac", 32_000, "mono"),
        ("a.mp4", "aac", 48_000, "5.1"),
    ],
)
def test_every_format_registers_and_verifies(name, codec, rate, layout, talk, certificate, signer, tmp_path):
    path = write(tmp_path / name, talk[10 * RATE : 14 * RATE], codec, rate, layout, video=name == "a.mp4")
    assert audio.verify_file(path, certificate, signer.public_key).offset_s == pytest.approx(10, abs=0.05)
    own = audio.register_file(path, b"file", signer)
    assert audio.verify(talk[10 * RATE : 14 * RATE], RATE, own, signer.public_key).ber < 0.02
    assert {m.mark for m in audio.search_file(path, [certificate, own], signer.public_key)} == {
        certificate.mark,
        b"file",
    }


def test_joined_mp3s_of_two_rates_are_read_to_the_end(talk, signer, tmp_path):
    first = write(tmp_path / "1.mp3", talk[: 4 * RATE], "libmp3lame", 44_100, "stereo")
    second = write(tmp_path / "2.mp3", talk[20 * RATE : 26 * RATE], "libmp3lame", 32_000)
    joined = tmp_path / "take:\udce9.mp3"  # neither a protocol nor UTF-8
    joined.write_bytes(first.read_bytes() + second.read_bytes())
    certificate = audio.register_file(joined, b"x", signer)
    match = audio.verify(talk[21 * RATE : 25 * RATE], RATE, certificate, signer.public_key)
    assert match.offset_s == pytest.approx(5, abs=0.2)


@pytest.mark.parametrize("content", [b"", b"just words\n" * 99, b"RIFF\xff\xff\xff\xffWAVEfmt ", None])
def test_a_file_that_is_no_recording_is_named(content, signer, tmp_path, capfd):
    if content is not None:
        (tmp_path / "bad.mp3").write_bytes(content)
    with pytest.raises(FileError, match=r"bad\.mp3"):
        audio.register_file(tmp_path / "bad.mp3", b"x", signer)
    assert capfd.readouterr().err == ""


def test_a_file_cut_short_verifies_but_is_not_registered(talk, certificate, signer, tmp_path):
    path = write(tmp_path / "a.flac", talk[: 10 * RATE], "flac")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert audio.verify_file(path, certificate, signer.public_key)
    with pytest.raises(FileError, match=r"cut short: .* of its 10.0 s"):
        audio.register_file(path, b"x", signer)


def test_a_video_without_sound_is_named(signer, tmp_path):
    with pytest.raises(FileError, match="no sound track"):
        audio.register_file(write(tmp_path / "a.mp4", None, sound=False, video=True), b"x", signer)


def test_a_playlist_does_not_open_other_files(talk, signer, tmp_path):
    write(tmp_path / "private.wav", talk[: 4 * RATE])
    (tmp_path / "list.wav").write_text("ffconcat version 1.0\nfile private.wav\n")
    with pytest.raises(FileError):
        audio.register_file(tmp_path / "list.wav", b"x", signer)


def test_memory_does_not_follow_the_length(talk, signer, tmp_path):
    def peak_bytes(repeats):
        path = write(tmp_path / f"{repeats}.wav", np.tile(talk, repeats))
        tracemalloc.start()
        try:
            assert audio.verify_file(path, audio.register_file(path, b"x", signer), signer.public_key)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert audio.verify(talk, RATE, audio.register(talk, RATE, b"x", signer), signer.public_key)  # compiles
    assert peak_bytes(10) < peak_bytes(1) + 3e6  # the extra six minutes are 11 MB even at 8 kHz


def test_a_valid_file_of_another_kind_is_not_called_damaged(signer, tmp_path):
    with av.open(tmp_path / "sound.voc", "w") as output:
        track = output.add_stream("pcm_s16le", 8000, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 8000), np.int16), "s16", "mono")
        frame.sample_rate = 8000
        output.mux(track.encode(frame))
    with pytest.raises(FileError, match="does not read as sound"):
        audio.register_file(tmp_path / "sound.voc", b"x", signer)
