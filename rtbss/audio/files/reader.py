"""The one reader of audio files. It decodes in pieces, and opens nothing but the file that it is given."""

import contextlib
import io
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Self

import numpy as np
lazy import av

from rtbss.audio.files import markers, riff
from rtbss.audio.files.formats import check_layout
from rtbss.audio.files.wav_reader import WavSamples
from rtbss.errors import RtbssError
from rtbss.samples import Audio, Computed, in_16_bits, sane
from rtbss.settings import MOST
from rtbss.text import clock
lazy from rtbss.audio.files import streams
lazy from rtbss.audio.files.container import Container
lazy from rtbss.audio.files.decoder import Decoder


class Reader:
    def __init__(self, path: Path, wanted_streams: Sequence[int] | None = None) -> None:
        self.path = path
        self._decoders: list[Decoder] = []
        self._samples: WavSamples | None = None
        self._taken = ""  # which streams, if there was a choice
        with contextlib.ExitStack() as self._resources, self._explained():
            if path.exists() and not path.is_file():
                raise RtbssError("it is not a regular file: name an audio file")
            file = self._resources.enter_context(io.FileIO(path))
            if not file.read(1):
                raise RtbssError("it is empty: name a recording")
            wav = riff.parse(file)
            self.chunks: markers.Chunks = wav.chunks if wav else {}
            if wav and wav.subtype and list(wanted_streams or [1]) == [1]:
                self._samples = WavSamples(file, wav)
                self.rate, self.channels, self._pieces = wav.rate, wav.channels, self._samples.pieces()
            else:
                self._open_streams(wanted_streams)
            self._resources = self._resources.pop_all()

    def _open_streams(self, wanted: Sequence[int] | None) -> None:
        with contextlib.closing(Container(self.path)) as container:
            media, picture = container.media, container.picture_start
            sources = streams.choose(self.path, media.streams.audio, wanted)
            self.chunks = self.chunks or markers.from_tags({key.lower(): tag for key, tag in media.metadata.items()})
            if len(media.streams.audio) > 1 and not wanted:
                self._taken = " and ".join(str(source.stream + 1) for source in sources)
        for source in sources:
            self._decoders.append(Decoder(self.path, source.stream))
            self._resources.callback(self._decoders[-1].close)
        pairs = list(zip(self._decoders, sources, strict=True))
        widths = [len(range(decoder.channels)[source.columns]) for decoder, source in pairs]
        self.rate, self.channels = max(decoder.rate for decoder in self._decoders), sum(widths)
        check_layout(self.rate, self.channels)
        origin = min([decoder.start for decoder in self._decoders] + ([] if picture is None else [picture]))
        tracks = [_columns(decoder.pieces(origin, self.rate), source.columns) for decoder, source in pairs]
        self._pieces = tracks[0] if len(tracks) == 1 else side_by_side(tracks, widths)

    @property
    def remarks(self) -> list[str]:
        """What the user should know of how it was read, so far."""
        found = [f"{self.path} has several audio streams: took {self._taken}; --streams chooses"] * bool(self._taken)
        if holes := sorted(hole for decoder in self._decoders for hole in decoder.holes):
            where = "at" if len(holes) == 1 else f"in {len(holes)} places, the first at"
            seconds = max(sum(length for _, length in decoder.holes) for decoder in self._decoders)
            found.append(
                f"{self.path} is damaged or has a gap {where} {clock(holes[0][0])}: filled {seconds:.2f} s with silence"
            )
        return found

    def columns(self, channels: Sequence[int] | None) -> list[int]:
        """The columns of the microphones, from `channels` as users count them."""
        if self.channels == 1:
            remedy = "give a file with a microphone on each channel, or a file for each to --tracks (for two, --pair)"
            raise RtbssError(f"{self.path} is mono: {remedy}")
        if channels is None and self.channels > MOST:
            raise RtbssError(f"{self.path} has {self.channels} channels: choose up to {MOST}, as in --channels 1 2 3")
        if channels is not None and max(channels) > self.channels:
            raise RtbssError(f"{self.path} has no channel {max(channels)}: choose from 1 to {self.channels}")
        return list(range(self.channels)) if channels is None else [channel - 1 for channel in channels]

    def as_track(self) -> Iterator[np.ndarray]:
        """(frames, 1): a phone's two channels are one track."""
        return (_picked(piece, None) for piece in self.pieces())

    def whole(self, columns: list[int] | None, keep: Callable[[Iterable[np.ndarray], int], Audio]) -> Audio:
        """Those columns, or one track, to be read in any order. What cannot be read in place goes to `keep`."""
        if not self._samples:
            pieces = (_picked(piece, columns) for piece in self.pieces())
            if all(decoder.is_lossy for decoder in self._decoders):  # half the space, for far less than its own noise
                pieces = (np.multiply(*in_16_bits(piece)) for piece in pieces)
            return keep(pieces, len(columns or [0]))
        samples = self._samples

        @self._explained()
        def read(part: slice) -> np.ndarray:
            return _picked(samples[part], columns, samples.are_floats)

        return Computed(len(samples), read)

    def pieces(self) -> Iterator[np.ndarray]:
        """(frames, channels) float32, from the start to the end. All but the last have one length. Call it once."""
        with self._explained():
            if (first := next(self._pieces, None)) is None:
                raise RtbssError("it holds no samples: name a recording")
            yield first
            yield from self._pieces

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except RtbssError as error:
            raise RtbssError(f"cannot read {self.path}: {error}") from None
        except av.FFmpegError as error:
            cause = f"it is damaged or not audio ({error.strerror})"
            raise RtbssError(f"cannot read {self.path}: {cause}: check that it plays, and save it again") from None
        except OSError as error:
            raise RtbssError(f"cannot read {self.path}: {error.strerror}: check the name and permissions") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()


def holds_sound(path: Path) -> bool:
    try:
        with contextlib.closing(Container(path)) if path.is_file() else contextlib.nullcontext() as container:
            return bool(container and container.media.streams.audio)
    except av.FFmpegError:
        return False
    except OSError:  # it may be a recording, so it must be tried, and fail in the open
        return True


def _picked(frames: np.ndarray, columns: list[int] | None, are_floats: bool = True) -> np.ndarray:
    """Without `columns`, their mean. What was stored as integers is always sane."""
    frames = frames if columns in (None, list(range(frames.shape[1]))) else frames.take(columns or [], 1)
    frames = sane(frames) if are_floats else frames
    return frames if columns or frames.shape[1] == 1 else frames.mean(1, keepdims=True)


def _columns(pieces: Iterable[np.ndarray], columns: slice) -> Iterator[np.ndarray]:
    return (piece[:, columns] for piece in pieces)


def side_by_side(tracks: Sequence[Iterable[np.ndarray]], widths: Sequence[int]) -> Iterator[np.ndarray]:
    """Joins the pieces of tracks with so many channels. One that ends early goes on in silence."""
    for pieces in itertools.zip_longest(*tracks, fillvalue=np.zeros((0, 1), np.float32)):
        joined = np.zeros((max(map(len, pieces)), sum(widths)), np.float32)
        for piece, width, stop in zip(pieces, widths, itertools.accumulate(widths), strict=True):
            joined[: len(piece), stop - width : stop] = piece
        yield joined


def read_whole(path: Path, remark: Callable[[str], None] = lambda _: None) -> tuple[np.ndarray, int]:
    """(frames, channels) and the rate. `remark` gets each of the reader's remarks."""
    with Reader(path) as reader:
        audio = np.concatenate(list(reader.pieces()))
    for line in reader.remarks:
        remark(line)
    return audio, reader.rate
