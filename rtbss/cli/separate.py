"""`rtbss separate`"""

import contextlib
import json
import os
import sys
import threading
from argparse import Namespace
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from rtbss.audio.stdout import STDOUT
from rtbss.cli.messages import complain
from rtbss.cli.setup import announce_compiling, plan_from
from rtbss.cli.signals import interrupt_on_signals
from rtbss.errors import RtbssError
from rtbss.recording.job import Job, perform
from rtbss.recording.outcome import Outcome
from rtbss.text import printable, wrote

_FAILED, _UNCHANGED = 1, 3
_MARK = ".separated"
# What is taken from a folder. A file that is named outright may have any name.
_SOUND_TYPES = "wav wave bwf rf64 w64 aif aiff aifc caf au flac mp3 ogg oga opus m4a aac wma mp4 mov mkv mka webm avi"


def run(args: Namespace) -> int:
    jobs = _jobs(args)
    inputs = [path for job in jobs for path in job.sources]
    interrupt_on_signals()
    announce_compiling()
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
            return perform(job, inputs, args.force, progress)
        except RtbssError as error:
            return error
        except OSError as error:
            return RtbssError(f"cannot finish {job.name}: {error.strerror}: check the disk, and try again")
        finally:
            bar.advance(task, 1 - shown)

    with bar if sys.stderr.isatty() else contextlib.nullcontext(), ThreadPoolExecutor(args.jobs) as pool:
        try:
            for job, result in zip(jobs, pool.map(attempt, jobs), strict=True):
                statuses.add(_tell(job, result, args.json))
        except BaseException:
            cancelled.set()
            pool.shutdown(cancel_futures=True)
            raise
    return _FAILED if _FAILED in statuses else max(statuses)


def _tell(job: Job, result: Outcome | RtbssError, as_json: bool) -> int:
    """Returns the exit status for this job."""
    fields: dict[str, object] = {"inputs": list(map(str, job.sources))}
    if isinstance(result, RtbssError):
        complain(str(result))
        if as_json:
            print(json.dumps(fields | {"error": str(result)}), flush=True)
        return _FAILED
    outputs = list(map(str, job.outputs))
    line = printable(f"{job.name}: {result.summary} {wrote(outputs)}")
    print(json.dumps(fields | {"outputs": outputs} | result._asdict()) if as_json else line, flush=True)
    return 0 if result.separated else _UNCHANGED


def _jobs(args: Namespace) -> list[Job]:
    if bool(args.inputs) == bool(args.pair):
        raise RtbssError("name recordings or folders, or else two mono tracks with --pair")
    if args.pair and args.channels:
        raise RtbssError("--channels picks from one file, and --pair takes two mono ones: use one or the other")
    if args.output == STDOUT:
        raise RtbssError("separate writes files: name one with -o, or use `rtbss replay -o -`")
    recordings = [tuple(args.pair)] if args.pair else [(file,) for path in args.inputs for file in _files_in(path)]
    recordings = list(dict.fromkeys(recordings))
    several = len(recordings) > 1 or any(path.is_dir() for path in args.inputs)
    into_folder = args.output is not None and (args.output.is_dir() or not (args.output.suffix or args.output.exists()))
    if args.output and several and not into_folder:
        remedy = "give -o a folder, or use --pair for two tracks of one recording"
        raise RtbssError(f"{args.output} is not a folder, and there are several recordings: {remedy}")
    folders = [args.output if into_folder else sources[0].parent for sources in recordings]
    stems = Counter(
        (os.path.realpath(folder), sources[0].stem.casefold())
        for folder, sources in zip(folders, recordings, strict=True)
    )
    jobs = []
    for folder, sources in zip(folders, recordings, strict=True):
        # talk.wav and talk.mp3 must not share an output.
        stem = sources[0].stem if stems[os.path.realpath(folder), sources[0].stem.casefold()] == 1 else sources[0].name
        path = args.output if args.output and not into_folder else folder / f"{stem}{_MARK}.wav"
        jobs.append(
            Job(sources, replace(plan_from(args), path=path), args.channels, args.suppress is not False, args.report)
        )
    path, count = Counter(os.path.realpath(job.outputs[0]).casefold() for job in jobs).most_common(1)[0]
    if count > 1:
        raise RtbssError(f"{count} recordings would be written to {path}: separate them into different folders")
    if into_folder and any(sources[0].exists() for sources in recordings):
        args.output.mkdir(parents=True, exist_ok=True)
    return jobs


def _files_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = [
        file
        for file in sorted(path.glob("*"))
        if file.suffix.lower()[1:] in _SOUND_TYPES.split() and _MARK not in file.name and not file.name.startswith(".")
    ]
    if not files:
        raise RtbssError(f"{path} holds no recordings: name the files themselves")
    return files
