"""Sample formats and file types, by the names that users give them."""

from pathlib import Path

from rtbss.errors import RtbssError
from rtbss.settings import checked_rate

MOST_CHANNELS = 64
PIECE_FRAMES = 16_384  # that readers give at a time
# Raw PCM, named as in ffmpeg, and libsndfile's name for the same samples in a file.
SAMPLE_FORMATS = {"s16le": "PCM_16", "s24le": "PCM_24", "s32le": "PCM_32", "f32le": "FLOAT"}
SAMPLE_BYTES = {"PCM_16": 2, "PCM_24": 3, "PCM_32": 4, "FLOAT": 4}

# Extension: libsndfile's format, and the samples it gets unless --format says otherwise.
FILE_TYPES = {
    ".wav": ("RF64", "FLOAT"),  # written as plain WAV until it passes 4 GB
    ".rf64": ("RF64", "FLOAT"),
    ".w64": ("W64", "FLOAT"),
    ".caf": ("CAF", "FLOAT"),
    ".aif": ("AIFF", "PCM_24"),
    ".aiff": ("AIFF", "PCM_24"),
    ".flac": ("FLAC", "PCM_24"),
    ".mp3": ("MP3", "MPEG_LAYER_III"),
    ".ogg": ("OGG", "VORBIS"),
    ".opus": ("OGG", "OPUS"),
}


def file_type(path: Path, sample_format: str | None) -> tuple[str, str]:
    """libsndfile's format and subtype for `path`."""
    if path.suffix.lower() not in FILE_TYPES:
        raise RtbssError(f"cannot write {path}: end its name in one of {', '.join(FILE_TYPES)}")
    container, subtype = FILE_TYPES[path.suffix.lower()]
    return container, SAMPLE_FORMATS[sample_format] if sample_format else subtype


def check_layout(rate: int, channels: int) -> None:
    """Of a file that is to be read."""
    checked_rate(rate, "its sample rate in Hz")
    if not 0 < channels <= MOST_CHANNELS:
        raise RtbssError(f"it has {channels} channels: keep at most {MOST_CHANNELS}")
