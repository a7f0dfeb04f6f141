"""The reader and the writer, on files as people have them."""

import struct

import av
import numpy as np
import pytest
import soundfile as sf
from helpers import RATE, decibels, scene

from rtbss import RtbssError
from rtbss.audio.reader import read_whole
from rtbss.audio.writer import Writer

AUDIO = scene("room", 8).mixture[: 2 * RATE]


@pytest.mark.parametrize(
    ("container", "subtype"),
    [("WAV", subtype) for subtype in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW")]
    + [
        ("WAVEX", "PCM_24"),
        ("RF64", "FLOAT"),
        ("W64", "PCM_16"),
        ("AIFF", "PCM_24"),
        ("FLAC", "PCM_16"),
        ("CAF", "FLOAT"),
    ],
)
def test_lossless_files_give_their_samples_under_any_name(tmp_path, container, subtype):
    path = tmp_path / "http:Ünï côde [1] %d.MP3"
    sf.write(path, AUDIO, RATE, subtype, format=container)
    audio, rate = read_whole(path)
    assert rate == RATE
    np.testing.assert_array_equal(audio, sf.read(path, dtype="float32")[0])


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp3", "mp3"), ("a.m4a", "aac"), ("a.opus", "libopus"), ("a.mkv", "flac")]
)
def test_compressed_files_keep_their_timing(tmp_path, name, codec):
    with av.open(str(tmp_path / name), "w") as container:
        stream = container.add_stream(codec, 48_000, layout="stereo")
        frame = av.AudioFrame.from_ndarray(np.repeat(AUDIO, 3, 0).reshape(1, -1), "flt", "stereo")
        frame.sample_rate, frame.pts = 48_000, 0
        container.mux(stream.encode(frame) + stream.encode(None))
    audio, rate = read_whole(tmp_path / name)
    assert rate == 48_000
    assert decibels(audio[1::3][: len(AUDIO)] - AUDIO, AUDIO) < -12


@pytest.mark.parametrize("claimed", [0, 4000, 0xFFFFFFFF])
def test_a_header_that_was_never_finished(tmp_path, claimed):
    sf.write(tmp_path / "a.wav", AUDIO, RATE, "FLOAT")
    data = bytearray((tmp_path / "a.wav").read_bytes())
    struct.pack_into("<I", data, data.index(b"data") + 4, claimed)
    (tmp_path / "a.wav").write_bytes(data)
    np.testing.assert_array_equal(read_whole(tmp_path / "a.wav")[0], AUDIO)


@pytest.mark.parametrize("tail", [b"LIST\x04\0\0\0INFO", b"TAG" + bytes(125)])
def test_tags_after_the_audio_are_not_audio(tmp_path, tail):
    sf.write(tmp_path / "a.wav", AUDIO, RATE, "FLOAT")
    (tmp_path / "a.wav").write_bytes((tmp_path / "a.wav").read_bytes() + tail)
    np.testing.assert_array_equal(read_whole(tmp_path / "a.wav")[0], AUDIO)


@pytest.mark.parametrize(
    "text",
    [
        "ffconcat version 1.0\nfile other.wav\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\nother.wav\n#EXT-X-ENDLIST\n",
    ],
)
def test_a_playlist_opens_nothing(tmp_path, monkeypatch, text):
    monkeypatch.chdir(tmp_path)
    sf.write("other.wav", AUDIO, RATE)
    (tmp_path / "list.m3u8").write_text(text)
    with pytest.raises(RtbssError):
        read_whole(tmp_path / "list.m3u8")


def test_damaged_headers_give_samples_or_one_line(tmp_path):
    sf.write(tmp_path / "a.wav", AUDIO[:500], RATE, "PCM_16", format="RF64")
    original, rng, refused = (tmp_path / "a.wav").read_bytes(), np.random.default_rng(0), 0
    for _ in range(300):
        data = np.frombuffer(original, np.uint8)[: rng.choice([rng.integers(120), 9999])].copy()
        spots = rng.integers(110, size=3)
        data[spots[spots < len(data)]] = rng.choice([0, 255, rng.integers(256)])
        (tmp_path / "b.wav").write_bytes(data)
        try:
            assert read_whole(tmp_path / "b.wav")[0].dtype == np.float32
        except RtbssError as error:
            assert "\n" not in str(error)
            refused += 1
    assert 0 < refused < 300


def test_a_recording_carries_on_past_4_gb(tmp_path):
    """Seeking leaves a hole, so the file takes no space."""
    writer, frames = Writer(tmp_path / "long.wav", RATE, 2), 2**29 + RATE
    writer.write(AUDIO)
    assert (tmp_path / "long.wav").read_bytes()[:4] == b"RIFF"
    writer._file.seek(frames)
    writer.write(AUDIO)
    with sf.SoundFile(tmp_path / "long.wav") as unfinished:  # as a crash would leave it
        assert (unfinished.format, unfinished.frames) == ("RF64", frames + len(AUDIO))
        unfinished.seek(frames)
        np.testing.assert_array_equal(unfinished.read(dtype="float32"), AUDIO)
    writer.close()


@pytest.mark.parametrize(("container", "kept"), [("WAV", 44 + 32_768 + 2), ("FLAC", -700)])
def test_a_file_cut_in_its_last_packet_gives_what_comes_before(tmp_path, container, kept):
    path, audio = tmp_path / "cut", np.random.default_rng(0).integers(-9999, 9999, (40_000, 2), np.int16)
    sf.write(path, audio, 16_000, format=container)
    path.write_bytes(path.read_bytes()[:kept])
    found = read_whole(path)[0]
    assert len(found) >= 8192
    np.testing.assert_array_equal(found * 32_768, audio[: len(found)])
