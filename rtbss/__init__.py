"""Real-time blind speech separation: 2 to 8 microphones in, one talker on each output."""

from importlib import import_module
from typing import TYPE_CHECKING

from rtbss.errors import RtbssError

if TYPE_CHECKING:
    from rtbss.recording.recording import separate
    from rtbss.separator import Separator
    from rtbss.status import Status
    from rtbss.sync.tracks import align

__all__ = ["RtbssError", "Separator", "Status", "align", "separate"]

_HOMES = {
    "Separator": "rtbss.separator",
    "Status": "rtbss.status",
    "separate": "rtbss.recording.recording",
    "align": "rtbss.sync.tracks",
}


def __getattr__(name: str) -> object:
    """Imports the engine on first use, so that `rtbss --help` need not wait for numba."""
    if name not in _HOMES:
        raise AttributeError(f"module 'rtbss' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
