"""Sample formats and file types, by the names that users give them."""

from pathlib import Path

from rtbss.errors import RtbssError

# Raw PCM, named as in ffmpeg: numpy's type, and libsndfile's for the same samples in a file.
SAMPLE_FORMATS = {"s16le": ("<i2", "PCM_16"), "s32le": ("<i4", "PCM_32"), "f32le": ("<f4", "FLOAT")}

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
    return container, SAMPLE_FORMATS[sample_format][1] if sample_format else subtype
