"""The reader and the writer, on files as people have them."""

import struct
import subprocess
import sys
import wave

import av
import numpy as np
import pytest
import soundfile as sf
from helpers import RATE, decibels, need, rtbss, scene

from rtbss import RtbssError
from rtbss.audio.files.reader import read_whole
from rtbss.audio.files.writer import Writer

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
    path = tmp_path / ("http:" * (sys.platform != "win32") + "Ünï côde [1] %d.MP3")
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


TAILS = {
    "list": b"LIST\x04\0\0\0INFO",
    "tag": b"TAG" + bytes(125),
    "cut chunk": b"iXML\0\0\x10\0<BWFXML>" + b"x" * 99_000,
    "zeros": bytes(99_000),
    "zeros and a tag": bytes(99_001) + b"ID3\4" + bytes(range(99)),
    "text": b"made by a recorder, " * 5000,
    "junk": np.random.default_rng(0).bytes(99_000),
    "erased flash": b"\xff" * 99_000,
    "a few bytes": b"\1\2\3\0\1\0\2\0" * 4,
}


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "FLOAT"])
@pytest.mark.parametrize("tail", TAILS)
def test_bytes_after_the_audio_are_not_audio(tmp_path, tail, subtype):
    sf.write(path := tmp_path / "a.wav", AUDIO, RATE, subtype)
    clean = read_whole(path)[0]
    path.write_bytes(path.read_bytes() + TAILS[tail])
    np.testing.assert_array_equal(read_whole(path)[0], clean)


def test_sound_after_the_last_update_of_the_header_is_kept(tmp_path):
    sf.write(path := tmp_path / "a.wav", AUDIO[:RATE], RATE, "FLOAT")
    path.write_bytes(path.read_bytes() + AUDIO[RATE:].tobytes())
    np.testing.assert_array_equal(read_whole(path)[0], AUDIO)


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "FLOAT"])
def test_big_endian_wav(tmp_path, subtype):
    sf.write(path := tmp_path / "a.wav", AUDIO, RATE, subtype, "BIG")
    np.testing.assert_array_equal(read_whole(path)[0], sf.read(path, dtype="float32")[0])


def chunk(name, body):
    return struct.pack("<4sI", name, len(body)) + body + bytes(len(body) % 2)


def wav(*chunks):
    return chunk(b"RIFF", b"WAVE" + b"".join(chunks))


@pytest.mark.parametrize("extensible", [False, True])
@pytest.mark.parametrize(
    "stored", [lambda x: x << 8, lambda x: x, lambda x: x & 0xFFFFFF], ids=["high", "low", "unsigned"]
)
def test_24_valid_bits_in_32(tmp_path, extensible, stored):
    steps = np.rint(AUDIO * 2**23).astype("<i4")
    description = struct.pack("<HHIIHH", 0xFFFE if extensible else 1, 2, RATE, 8 * RATE, 8, 32 if extensible else 24)
    description += struct.pack("<HHII12x", 22, 24, 3, 1) * extensible
    (tmp_path / "a.wav").write_bytes(wav(chunk(b"fmt ", description), chunk(b"data", stored(steps).tobytes())))
    np.testing.assert_array_equal(read_whole(tmp_path / "a.wav")[0] * 2**23, steps)


@pytest.mark.parametrize(("sample_format", "size"), [("s16le", 2), ("s24le", 3), ("s32le", 4), ("f32le", 4)])
@pytest.mark.parametrize("channels", [1, 2])
def test_other_programs_read_our_wav(tmp_path, sample_format, size, channels):
    writer, audio = Writer(path := tmp_path / "a.wav", RATE, channels, sample_format), AUDIO[:1001, :channels]
    for piece in np.array_split(audio, 3):
        writer.write(piece)
    writer.close()
    np.testing.assert_allclose(sf.read(path, always_2d=True)[0], audio, atol=2.0 ** (-8 * size))
    if sample_format != "f32le":
        with wave.open(str(path)) as plain:
            assert plain.getparams()[:4] == (channels, size, RATE, len(audio))
    need("sox")
    assert subprocess.run(["sox", path, "-n"], capture_output=True, check=True).stderr == b""


def test_the_timecode_the_markers_and_ixml_survive(tmp_path):
    notes = chunk(b"iXML", b"<BWFXML><SCENE>7</SCENE></BWFXML>")
    broadcast = chunk(b"bext", b"take 3".ljust(338, b"\0") + struct.pack("<Q256x", 5_000_000_000))
    cues = chunk(b"cue ", struct.pack("<III4s8xI", 1, 9, RATE, b"data", RATE))
    labels = chunk(b"LIST", b"adtl" + chunk(b"labl", b"\x09\0\0\0laugh\0"))
    description = chunk(b"fmt ", struct.pack("<HHIIHH", 3, 2, RATE, 8 * RATE, 8, 32))
    (tmp_path / "a.wav").write_bytes(wav(broadcast, description, chunk(b"data", AUDIO.tobytes()), labels, cues, notes))
    rtbss("separate", tmp_path / "a.wav", "--output-rate", 48_000, "--format", "s24le")
    with av.open(str(tmp_path / "a.separated.wav")) as result:
        assert (result.metadata["time_reference"], result.metadata["comment"]) == ("15000000000", "take 3")
        assert [(one["start"] * one["time_base"], one["metadata"]["title"]) for one in result.chapters()] == [
            (1, "laugh")
        ]
    data = (tmp_path / "a.separated.wav").read_bytes()
    assert notes in data
    assert struct.unpack_from("<5h", data, data.index(b"bext") + 8 + 412) == (0x7FFF,) * 5  # no claim of loudness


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
    writer._file._data_bytes = 8 * frames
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
