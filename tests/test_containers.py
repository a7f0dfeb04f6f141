"""Sound as cameras, screen recorders and damaged cards leave it."""

from fractions import Fraction

import av
import numpy as np
import pytest
import soundfile as sf
from av.stream import Disposition
from helpers import assert_refused, decibels, posix_only, resampled, rtbss, scene, span

from rtbss import RtbssError
from rtbss.audio.files.reader import Reader, read_whole

RATE = 48_000
STEPS = np.rint(resampled(scene("room", 8).mixture[span(0, 4)], 16_000, RATE) * 32_768).astype(np.int16)
AUDIO = STEPS / np.float32(32_768)
LEFT, RIGHT = STEPS[:, :1], STEPS[:, 1:]
PACKET = 960


def film(path, tracks, codec="pcm_s16le", start=0.0, gap=(0, 0), default=0, picture=True, **options):
    """Each of `tracks` is a stream, which begins `start` seconds into the picture and lacks the `gap`."""
    with av.open(str(path), "w") as container:
        if picture:
            video = container.add_stream("mpeg2video", 25, width=32, height=32)
        streams = [
            container.add_stream(codec, RATE, options, layout=["mono", "stereo"][one.shape[1] - 1]) for one in tracks
        ]
        for number, stream in enumerate(streams):
            stream.disposition = Disposition.default if number == default else Disposition(0)
        for n, first in enumerate(range(0, len(STEPS), PACKET)):
            if picture and n % 2 == 0:
                still = av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8))
                still.pts = n // 2
                container.mux(video.encode(still))
            for stream, track in zip(streams, tracks, strict=True):
                samples = np.ascontiguousarray(track[first : first + PACKET]).reshape(1, -1)
                frame = av.AudioFrame.from_ndarray(samples, "s16", stream.codec_context.layout.name)
                frame.sample_rate, frame.time_base, frame.pts = RATE, Fraction(1, RATE), first + round(start * RATE)
                if not gap[0] <= first / RATE < gap[1]:
                    container.mux(stream.encode(frame))
        for stream in container.streams:
            container.mux(stream.encode(None))
    return path


@pytest.mark.parametrize("name", ["a.mov", "a.mkv", "a.mxf"])
def test_a_stream_for_each_microphone(tmp_path, name):
    np.testing.assert_array_equal(read_whole(film(tmp_path / name, [LEFT, RIGHT]))[0], AUDIO)


@pytest.mark.parametrize(
    "tracks",
    [
        [LEFT.repeat(2, 1), RIGHT.repeat(2, 1)],
        [np.hstack([LEFT, 0 * LEFT]), RIGHT],
        [LEFT, RIGHT, 0 * LEFT, 0 * LEFT],
    ],
    ids=["twice", "one side", "unused streams"],
)
def test_streams_that_hold_one_signal_are_microphones(tmp_path, tracks):
    np.testing.assert_array_equal(read_whole(film(tmp_path / "a.mkv", tracks))[0], AUDIO)


def test_the_default_stream_is_taken_and_named(tmp_path):
    remarks = []
    path = film(tmp_path / "a.mkv", [STEPS[::-1], STEPS], default=1)
    np.testing.assert_array_equal(read_whole(path, remarks.append)[0], AUDIO)
    assert "took 2" in remarks[0]


def test_ambiguous_streams_are_listed_and_a_flag_chooses(tmp_path):
    path = film(tmp_path / "a.mkv", [STEPS[::-1], RIGHT, LEFT])
    assert_refused(rtbss("separate", path), "1 (2 channels, default); 2 (1 channel); 3 (1 channel)", "--streams")
    assert_refused(rtbss("separate", path, "--streams", 4), "no such sound")
    rtbss("replay", path, "--streams", 3, 2, "--speed", 0, "--method", "kma", "--raw", "-o", tmp_path / "out.wav")
    np.testing.assert_array_equal(sf.read(tmp_path / "out.raw.wav")[0], AUDIO)


@pytest.mark.parametrize(("name", "codec"), [("a.mkv", "pcm_s16le"), ("a.mp4", "aac"), ("a.mts", "ac3")])
def test_sound_that_starts_late_stays_with_the_picture(tmp_path, name, codec):
    audio = read_whole(film(tmp_path / name, [STEPS], codec, start=1.5))[0]
    assert not audio[span(0, 1.45, RATE)].any()
    assert decibels(audio[span(1.5, 5.4, RATE)] - AUDIO[span(0, 3.9, RATE)], AUDIO) < -15


def test_a_gap_stays_open_and_is_named(tmp_path):
    remarks, wanted = [], AUDIO.copy()
    wanted[span(1, 3, RATE)] = 0
    np.testing.assert_array_equal(read_whole(film(tmp_path / "a.mkv", [STEPS], gap=(1, 3)), remarks.append)[0], wanted)
    assert "at 0:01: filled 2.00 s" in remarks[0]


def test_a_gap_of_over_an_hour_is_refused(tmp_path):
    with pytest.raises(RtbssError, match="over an hour"):
        read_whole(film(tmp_path / "a.mkv", [STEPS], start=4000))


@pytest.mark.parametrize(("name", "codec"), [("a.mp3", "mp3"), ("a.flac", "flac")])
def test_a_file_that_lacks_bytes_keeps_its_timing(tmp_path, name, codec):
    path = film(tmp_path / name, [STEPS], codec, picture=False)
    data, whole = path.read_bytes(), read_whole(path)[0]
    for spot in np.random.default_rng(0).integers(len(data) // 4, len(data) // 2, 12):
        path.write_bytes(data[:spot] + data[spot + 100 :])
        audio = read_whole(path, (remarks := []).append)[0]
        np.testing.assert_allclose(audio[span(3, 3.9, RATE)], whole[span(3, 3.9, RATE)], atol=1e-5)
        assert "with silence" in remarks[0]
    assert "with silence" in rtbss("separate", path).stderr


@posix_only
def test_gigabytes_of_zeros_are_not_searched(tmp_path):
    """The files are holes, and take no space."""
    with (tmp_path / "nothing.mp3").open("wb") as file:
        file.truncate(20 << 30)
    with pytest.raises(RtbssError, match="not audio"):
        Reader(tmp_path / "nothing.mp3")
    with film(tmp_path / "a.mp3", [STEPS], "mp3", picture=False).open("r+b") as file:
        file.truncate(20 << 30)
    assert len(read_whole(tmp_path / "a.mp3")[0]) == pytest.approx(len(AUDIO), abs=2400)
