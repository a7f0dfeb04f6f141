"""`rtbss separate`"""

import contextlib
import json
import os
import sys
import threading
from argparse import Namespace
from concurrent.futures import Future, ThreadPoolExecutor, wait

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from rtbss.cli.batch import jobs_from
from rtbss.cli.first_run import watch_for_compiling
from rtbss.cli.messages import INTERRUPTED, complain
from rtbss.cli.signals import interrupt_on_signals
from rtbss.drafts import discard_drafts
from rtbss.errors import RtbssError
from rtbss.recording.job import Job, perform
from rtbss.recording.outcome import Outcome
from rtbss.text import printable, wrote

_FAILED, _UNCHANGED = 1, 3
_POLL_SECONDS = 0.1  # on Windows, Ctrl-C ends no wait
_LEAVING_SECONDS = 0.4  # for jobs to clear up. One that compiles or fits does not look


def run(args: Namespace) -> int:
    interrupt_on_signals()
    jobs = jobs_from(args)
    inputs = [path for job in jobs for path in job.sources]
    watch_for_compiling()
    cancelled, statuses = threading.Event(), set()
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    bar = Progress(
        *columns,
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    )
    task = bar.add_task(f"Separating {len(jobs)} recording{'s' * (len(jobs) > 1)}", total=len(jobs))

    def attempt(job: Job) -> Outcome | RtbssError:
        shown = 0.0

        def progress(share: float) -> None:
            nonlocal shown
            if cancelled.is_set():
                raise KeyboardInterrupt
            bar.advance(task, max(share - shown, 0))
            shown = max(share, shown)

        try:
            return perform(job, inputs, args.force, progress, complain)
        except RtbssError as error:
            return error
        except OSError as error:
            return RtbssError(f"cannot finish {job.name}: {error.strerror}: check the disk, and try again")
        finally:
            bar.advance(task, 1 - shown)

    pool = ThreadPoolExecutor(args.jobs)
    futures = [pool.submit(attempt, job) for job in jobs]
    try:
        with bar if sys.stderr.isatty() else contextlib.nullcontext():
            for job, future in zip(jobs, futures, strict=True):
                while not wait([future], _POLL_SECONDS).done:
                    pass
                statuses.add(_tell(job, future.result(), args.json))
    except KeyboardInterrupt:
        cancelled.set()
        _leave(futures)
        raise
    finally:
        cancelled.set()
        pool.shutdown(cancel_futures=True)
    return _FAILED if _FAILED in statuses else max(statuses)


def _leave(futures: list[Future]) -> None:
    """Ends the process, if a job does not end at once."""
    if wait([future for future in futures if not future.cancel()], _LEAVING_SECONDS).not_done:
        discard_drafts()
        os._exit(INTERRUPTED)


def _tell(job: Job, result: Outcome | RtbssError, as_json: bool) -> int:
    """Returns the exit status for this job."""
    fields: dict[str, object] = {"inputs": list(map(str, job.sources))}
    if isinstance(result, RtbssError):
        complain(str(result))
        if as_json:
            print(json.dumps(fields | {"error": str(result)}), flush=True)
        return _FAILED
    line = printable(f"{job.name}: {result.summary} {wrote(result.outputs)}")
    print(json.dumps(fields | result.fields) if as_json else line, flush=True)
    return 0 if result.separated else _UNCHANGED
