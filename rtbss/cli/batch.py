"""From the arguments of `rtbss separate` to its jobs: which files are recordings, and where each result goes."""

import os
from argparse import Namespace
from collections import Counter
from dataclasses import replace
from pathlib import Path

from rtbss.audio.files import turn_files
from rtbss.audio.files.reader import holds_sound
from rtbss.audio.files.stdout import STDOUT
from rtbss.cli.messages import complain
from rtbss.cli.setup import check_tracks, plan_from
from rtbss.errors import RtbssError
from rtbss.recording.job import Job
from rtbss.settings import MOST

_MARK = ".separated"
# In a folder, one of these that cannot be read is a failure. Any other file is taken if it holds sound.
_SOUND_TYPES = "wav wave bwf rf64 w64 aif aiff aifc caf au flac mp3 ogg oga opus m4a aac wma mka"


def jobs_from(args: Namespace) -> list[Job]:
    check_tracks(args, bool(args.inputs))
    if args.output == STDOUT:
        raise RtbssError("separate writes files: name one with -o, or use `rtbss replay -o -`")
    recordings = [(file,) for path in args.inputs for file in (_recordings_in(path, args) if path.is_dir() else [path])]
    recordings = [tuple(args.tracks)] if args.tracks else list(dict.fromkeys(recordings))
    several = len(recordings) > 1 or any(path.is_dir() for path in args.inputs)
    into_folder = args.output is not None and (args.output.is_dir() or not (args.output.suffix or args.output.exists()))
    if args.output and several and not into_folder:
        remedy = "give -o a folder, or use --tracks (for two, --pair) if they are of one conversation"
        raise RtbssError(f"{args.output} is not a folder, and there are several recordings: {remedy}")
    if args.turns and len(recordings) > 1 and not _is_extension(args.turns):
        remedy = "give only the extension, as in --turns .rttm, for one beside each result"
        raise RtbssError(f"--turns names one file, and there are several recordings: {remedy}")
    paths = _result_paths([sources[0] for sources in recordings], args.output if into_folder else None)
    jobs = [
        _job(sources, args.output if args.output and not into_folder else path, args)
        for sources, path in zip(recordings, paths, strict=True)
    ]
    path, count = Counter(os.path.realpath(job.outputs[0]).casefold() for job in jobs).most_common(1)[0]
    if count > 1:
        raise RtbssError(f"{count} recordings would be written to {path}: separate them into different folders")
    if into_folder and any(sources[0].exists() for sources in recordings):
        args.output.mkdir(parents=True, exist_ok=True)
    return jobs


def _job(sources: tuple[Path, ...], path: Path, args: Namespace) -> Job:
    plan = replace(plan_from(args, MOST), path=path)  # until the recording is opened, any result's name may be needed
    turns = path.with_suffix(args.turns.name) if _is_extension(args.turns) else args.turns
    if turns:
        turn_files.check_name(turns)
    return Job(sources, plan, args.channels, args.streams, args.talkers, args.suppress is not False, args.report, turns)


def _is_extension(turns: Path | None) -> bool:
    return str(turns).lower() in turn_files.FORMATS


def _result_paths(files: list[Path], folder: Path | None) -> list[Path]:
    """talk.wav and talk.mp3 must not share one."""
    keys = [(os.path.realpath(folder or file.parent), file.stem.casefold()) for file in files]
    counts = Counter(keys)
    return [
        (folder or file.parent) / f"{file.stem if counts[key] == 1 else file.name}{_MARK}.wav"
        for file, key in zip(files, keys, strict=True)
    ]


def _recordings_in(folder: Path, args: Namespace) -> list[Path]:
    entries = sorted(folder.iterdir())
    sounds = [entry for entry in entries if _is_recording(entry)]
    results: set[str] = set()
    # A result's name is longer than its recording's, so each file is met after the one that it may have come from.
    for file, path in sorted(zip(sounds, _result_paths(sounds, None), strict=True), key=lambda pair: len(pair[0].stem)):
        if file.name not in results:
            results |= {output.name for output in _job((file,), path, args).outputs}
    files = [file for file in sounds if file.name not in results]
    if not files:
        raise RtbssError(f"{folder} holds no recordings: name the files themselves")
    taken = set(files)
    for entry in entries:
        if entry not in taken and not entry.name.startswith("."):
            why = "an earlier result" if entry.name in results else "a folder" if entry.is_dir() else "not a recording"
            complain(f"left out {entry}, which is {why}")
    return files


def _is_recording(entry: Path) -> bool:
    if entry.name.startswith((".rtbss-", "._")):  # drafts, and macOS's notes on a file
        return False
    return not entry.is_dir() and (entry.suffix.lower()[1:] in _SOUND_TYPES.split() or holds_sound(entry))
