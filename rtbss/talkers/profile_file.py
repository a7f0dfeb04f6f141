"""A profile as a file: a zip of plain numpy arrays. docs/profiles.md has the format, which must stay readable."""

import io
import os
import zipfile
import zlib
from pathlib import Path

import numpy as np

from rtbss.candidate import NO_MICROPHONE
from rtbss.drafts import write_whole
from rtbss.errors import RtbssError
from rtbss.settings import FEWEST, MOST
from rtbss.talkers.layout import Layout
from rtbss.talkers.profile import Profile, Seating

VERSION = 1
_MOST_BYTES = 1 << 25  # unpacked. The largest that we write, for 8 microphones, has 10 MB
_BIN_HZ = 0.5, 40
_LARGEST = 1e20


def save(profile: Profile, path: Path) -> None:
    """Only a profile that this one could have been loaded from is replaced."""
    load(path, profile.microphones, len(profile.order))
    arrays = {"version": VERSION, "microphones": profile.microphones, "order": profile.order, "kma": profile.kma}
    if seating := profile.seating:
        arrays |= seating._asdict() | seating.layout._asdict()
        del arrays["layout"]
    np.savez(file := io.BytesIO(), allow_pickle=False, **arrays)  # type: ignore[arg-type]
    write_whole(path, file.getvalue())


def load(path: Path, microphones: int, outputs: int) -> Profile | None:
    """None if there is no such file."""
    if not os.path.lexists(path):
        return None
    if not path.is_file():
        raise RtbssError(f"the profile {path} is not a file: give another name")
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            _require(sum(member.file_size for member in zipfile.ZipFile(file).infolist()) < _MOST_BYTES)
            version = int(_array(archive, "version", np.int64, ()))
            profile = _profile(archive) if version == VERSION else None
            _require(version >= VERSION)
    except PermissionError as error:
        raise RtbssError(f"cannot read the profile {path}: {error.strerror}: check its permissions") from None
    except zipfile.BadZipFile, zlib.error, OSError, EOFError, KeyError, ValueError, RuntimeError, MemoryError:
        raise RtbssError(
            f"{path} is damaged, or is no profile: delete it to start afresh, or give another name"
        ) from None
    if profile is None:
        raise RtbssError(f"the profile {path} has version {version}, from a newer rtbss: upgrade, or give another name")
    for what, stored, now in (
        ("microphones", profile.microphones, microphones),
        ("talkers", len(profile.order), outputs),
    ):
        if stored != now:
            raise RtbssError(f"the profile {path} is for {stored} {what}, not {now}: use as many, or give another name")
    return profile


def _profile(archive: np.lib.npyio.NpzFile) -> Profile:
    """Kernels check no bounds, so nothing in the file is trusted."""
    microphones, order = int(_array(archive, "microphones", np.int64, ())), _indices(archive, "order")
    _require(FEWEST <= len(order) <= microphones <= MOST and sorted(order) == list(range(len(order))))
    kma = _array(archive, "kma", np.float64, (2, 2))
    if len(archive) == 4:
        return Profile(microphones, order, kma, None)
    layout = Layout(microphones, _indices(archive, "channels"), _indices(archive, "references"))
    used = [m for m in layout.references if m != NO_MICROPHONE]
    _require(list(layout.channels) == sorted(set(layout.channels)) and len(set(used)) == len(used))
    _require({*layout.channels, *used} <= set(range(microphones)) and len(layout.references) == len(order))
    talkers, channels, bins = len(layout.fitted), len(layout.channels), np.size(archive["demixing"], -1)
    seating = Seating(
        layout,
        float(_array(archive, "bin_hz", np.float64, ())),
        _array(archive, "demixing", np.complex64, (talkers, channels, bins)),
        _array(archive, "covariance", np.float32, (channels, channels, bins)),
        _array(archive, "evidence", np.float64, (talkers,)),
        float(_array(archive, "cancelled", np.float64, ())),
    )
    _require(
        talkers >= FEWEST and bins > 1 and _BIN_HZ[0] < seating.bin_hz < _BIN_HZ[1] and seating.evidence.min() >= 0
    )
    return Profile(microphones, order, kma, seating)


def _indices(archive: np.lib.npyio.NpzFile, name: str) -> tuple[int, ...]:
    return tuple(_array(archive, name, np.int64, (np.size(archive[name]),)).tolist())


def _array(archive: np.lib.npyio.NpzFile, name: str, kind: type, shape: tuple[int, ...]) -> np.ndarray:
    array = np.asarray(archive[name])
    _require(np.can_cast(array.dtype, kind) and array.shape == shape and (abs(array) < _LARGEST).all())
    return array.astype(kind)


def _require(condition: bool | np.bool_) -> None:
    if not condition:
        raise ValueError
