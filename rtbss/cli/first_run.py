"""The first run on a machine, which compiles: it says so, and shares the work with a second process."""

import atexit
import functools
import os
import subprocess
import sys
from typing import Any

lazy from numba.core import event

from rtbss.cli.messages import complain

_HELPER = "from rtbss.stream.warmup import warm_up_learner; warm_up_learner('auto')"


@functools.cache
def watch_for_compiling() -> None:
    """Call it before any kernel runs."""

    class Watcher(event.Listener):
        told = False

        def on_start(self, happening: Any) -> None:
            if not self.told and happening.data["dispatcher"].py_func.__module__.startswith("rtbss"):
                self.told = True
                complain("compiling what this command needs, once: it takes from a second to half a minute")
                if (os.process_cpu_count() or 1) > 1:
                    _compile_learner()

        def on_end(self, happening: Any) -> None:
            """Nothing to say."""

    event.register("numba:compile", Watcher())


def _compile_learner() -> None:
    """Into the cache, while this process compiles the audio path. What it has not done by then is done here."""
    quiet = subprocess.DEVNULL
    helper = subprocess.Popen([sys.executable, "-P", "-c", _HELPER], stdin=quiet, stdout=quiet, stderr=quiet)
    atexit.register(helper.wait)
    atexit.register(helper.kill)
