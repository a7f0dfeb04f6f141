"""Real-time blind speech separation: 2 to 8 microphones in, one talker on each output."""

# The engine is imported on first use, so that `rtbss --help` need not wait for numba.
from rtbss.errors import RtbssError
lazy from rtbss.events import Event
lazy from rtbss.recording.recording import separate
lazy from rtbss.separator import Separator
lazy from rtbss.status import Status
lazy from rtbss.sync.tracks import align
lazy from rtbss.talkers.turns import Turn

__all__ = ["Event", "RtbssError", "Separator", "Status", "Turn", "align", "separate"]
