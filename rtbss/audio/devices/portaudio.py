"""Sound devices, through PortAudio. The only user of sounddevice, and of its private expert interface."""

import atexit
import contextlib
import ctypes
import functools
import itertools
import re
import shutil
import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rtbss.errors import RtbssError
from rtbss.settings import HIGHEST_RATE, LOWEST_RATE, checked_rate

_WASAPI = "Windows WASAPI"  # with 10 ms of delay, where MME, the default, has 90
_CLOSE_SECONDS = 0.7  # closing a lost device can hang for ever
_ABSURD_SECONDS = 60  # on JACK, PortAudio takes a period from a port's unsigned latency, which may wrap around


@dataclass(frozen=True)
class Device:
    index: int
    name: str
    host: str
    inputs: int
    outputs: int
    rate: int
    default_input: bool

    def __str__(self) -> str:
        return f"{self.index} ({self.name}, {self.host})"

    @property
    def on_jack(self) -> bool:
        return self.host.startswith("JACK")

    @property
    def on_wasapi(self) -> bool:
        return self.host == _WASAPI

    def shares_clock_with(self, other: Device) -> bool:
        """Windows lists the two sides of a card apart, as "Line (Its Name)" and "Speakers (Its Name)"."""
        card, other_card = (re.findall(r" \(.+\)$", device.name) for device in (self, other))
        one_card = self.on_wasapi and other.on_wasapi and card == other_card != [] and self.rate == other.rate
        return self.index == other.index or (self.on_jack and other.on_jack) or one_card

    @property
    def lasting_name(self) -> str:
        """ALSA's names hold the card's number, which may be another when it is plugged in again."""
        return re.sub(r"\(hw:\d+,", "(hw:,", self.name)

    def own_rate(self) -> int:
        """Refuses one that the separator cannot work at."""
        return checked_rate(self.rate, f"the rate of device {self}, unless --rate overrides it,")

    def check_channel(self, channel: int) -> None:
        """Users count them from 1."""
        if channel > self.inputs:
            raise RtbssError(f"device {self} has no channel {channel}: choose from 1 to {self.inputs}")


def _library() -> Any:
    try:
        import sounddevice
    except OSError:
        remedy = "install it with `sudo apt install libportaudio2` (Fedora: `sudo dnf install portaudio`)"
        raise RtbssError(f"sound devices need PortAudio, which is missing: {remedy}") from None
    except Exception as error:  # its own error class cannot be imported before it has started
        raise RtbssError(f"PortAudio did not start ({error}): check that the sound server is running") from None
    return sounddevice


def devices() -> list[Device]:
    library = _library()
    hosts = library.query_hostapis()
    preferred = (host["default_input_device"] for host in hosts if host["name"] == _WASAPI)
    default = next((index for index in preferred if index >= 0), library.default.device[0])
    return [
        Device(
            index=info["index"],
            name=info["name"],
            host=hosts[info["hostapi"]]["name"],
            inputs=info["max_input_channels"],
            outputs=info["max_output_channels"],
            rate=round(info["default_samplerate"]),
            default_input=info["index"] == default,
        )
        for info in library.query_devices()
    ]


def find(wanted: str | None, output: bool = False) -> Device:
    return choose(devices(), wanted, output)


def choose(listed: list[Device], wanted: str | None, output: bool = False) -> Device:
    """The device with that index or that piece of a name, or else the default input."""
    side = "output" if output else "input"
    usable = [device for device in listed if (device.outputs if output else device.inputs)]
    if not usable:
        raise RtbssError(f"there is no {side} device: plug one in, and check it with `rtbss devices`")
    if wanted is None:
        found = [device for device in usable if device.default_input] or usable
    elif wanted.isdecimal():
        found = [device for device in usable if device.index == int(wanted)]
    else:
        found = [device for device in usable if wanted.casefold() in device.name.casefold()]
        found = [device for device in found if device.on_wasapi] or found  # Windows lists each once for each host
        found = [device for device in found if device.name.casefold() == wanted.casefold()] or found
    if len(found) != 1:
        cause = f"{len(found)} {side} devices match" if found else f"no {side} device matches"
        raise RtbssError(f"{cause} {wanted or 'the default'!r}: choose one of {'; '.join(map(str, found or usable))}")
    return found[0]


def find_again(listed: list[Device], device: Device, others: list[Device]) -> Device:
    """`device` after a rescan. None of the `others`, which were there beside it, can be it."""
    taken = {(other.name, other.host) for other in others} - {(device.name, device.host)}
    alike = [
        one
        for one in listed
        if (one.lasting_name, one.host) == (device.lasting_name, device.host)
        and (one.name, one.host) not in taken
        and one.inputs >= min(device.inputs, 1)
        and one.outputs >= min(device.outputs, 1) * (not device.inputs)
    ]
    if not alike:
        raise RtbssError(f"device {device} is not there: plug it back in")
    return alike[0]


def find_partner(listed: list[Device], source: Device, wanted: str | None) -> Device:
    """An output that can be in one stream with `source`: the `wanted` one, or else that of its own card."""
    if wanted is None:
        own = (one for one in [source, *listed] if one.outputs and not one.on_jack and one.shares_clock_with(source))
        if not (listener := source if source.outputs else next(own, None)):
            raise RtbssError(f"device {source} cannot play: name one that can with --output-device")
        return listener
    same_host = [one for one in listed if one.host == source.host]
    listener = choose(listed if wanted.isdecimal() else same_host, wanted, output=True)
    if listener.host != source.host:
        raise RtbssError(f"devices {source} and {listener} are of different hosts: choose two of one")
    return listener


def find_microphones(wanted: list[str], channels: list[int] | None) -> list[tuple[Device, list[int]]]:
    """Each input device, with the indices of its `channels`. Users count those from 1, on through the devices."""
    found = [find(name) for name in wanted] or [find(None)]
    if len(set(found)) < len(found):
        raise RtbssError("--device names one device twice: name it once, and its microphones with --channels")
    if len(found) == 1 and found[0].inputs == 1:
        remedy = "add another with a second --device, or choose one with two inputs from `rtbss devices`"
        raise RtbssError(f"device {found[0]} is mono, and separation needs two microphones: {remedy}")
    if channels is None:
        return [(device, [0]) for device in found]
    if len(found) == 1:
        found[0].check_channel(max(channels))
    starts = list(itertools.accumulate((device.inputs for device in found), initial=1))
    own = [[one - start for one in channels if start <= one < stop] for start, stop in itertools.pairwise(starts)]
    if not all(own) or sum(map(len, own)) < len(channels):
        ranges = "; ".join(
            f"{start} to {start + one.inputs - 1} of {one}" for one, start in zip(found, starts, strict=False)
        )
        raise RtbssError(f"--channels must name some of each device: choose from {ranges}")
    return list(zip(found, own, strict=True))


def obstacle(device: Device) -> str | None:
    """Why `device` cannot give two microphones, if it cannot."""
    if device.inputs < 2:
        return "it has one input, so it must be joined by another --device" if device.inputs else "it has no inputs"
    if not LOWEST_RATE <= device.rate <= HIGHEST_RATE:
        return f"its own rate is {device.rate} Hz; try --rate 48000"
    library = _library()
    try:
        library.check_input_settings(device.index, 2, "float32", samplerate=device.rate)
    except library.PortAudioError as error:
        return f"it does not open ({error.args[0]})"
    return None


class Stream:
    """A stream of float32 with low latency, whose callback is a C function."""

    def __init__(
        self,
        sides: tuple[Device | None, Device | None],
        channels: tuple[int, int],
        rate: int,
        block: int | None,
        callback: Any,
        state: Any,
    ) -> None:
        """`sides` and `channels` are for input and output. `callback` gets the address of the pinned `state`."""
        library, used = _library(), [side for side in (0, 1) if sides[side]]
        self._kept = callback, state
        self._on_jack = any(device.on_jack for device in sides if device)
        on_wasapi = any(device.on_wasapi for device in sides if device)
        self._name = " and ".join(dict.fromkeys(str(device) for device in sides if device))
        with self._explained(f"at {rate} Hz"):
            self._stream = library._StreamBase(
                "duplex" if len(used) == 2 else ("input", "output")[used[0]],
                samplerate=rate,
                blocksize=block or 0,
                device=tuple(device.index if device else None for device in sides),
                channels=channels,
                dtype="float32",
                latency="low",
                # Without it, WASAPI takes only the rate and the channels that Windows mixes at.
                extra_settings=library.WasapiSettings(auto_convert=True) if on_wasapi else None,
                callback=callback.address,
                wrap_callback=None,
                userdata=library._ffi.cast("void *", state.address),
            )

    @property
    def claimed_latency(self) -> float | None:
        """In seconds, of both sides together. It can be far from the truth, and None where it is absurd."""
        latency = self._stream.latency
        total = float(sum(latency) if isinstance(latency, tuple) else latency)
        return total if total < _ABSURD_SECONDS else None

    def start(self) -> None:
        with self._explained("just now"):
            self._stream.start()

    def close(self) -> None:
        # A JACK stream whose server has died waits ten minutes to stop, and then uses the dead client.
        if not (self._on_jack and not self._stream.active and not self._stream.stopped):
            closer = threading.Thread(target=self._stream.close, name="rtbss closer", daemon=True)
            closer.start()
            closer.join(_CLOSE_SECONDS)
            if not closer.is_alive():
                return
        library = _library()
        _abandoned.append(library._lib)
        _keep_to_the_end(self, library._lib)
        atexit.unregister(library._exit_handler)  # which would hang as well

    @contextlib.contextmanager
    def _explained(self, how: str) -> Any:
        try:
            yield
        except _library().PortAudioError as error:
            remedy = "close other programs that use it, or try another --rate, --block or device"
            raise RtbssError(f"device {self._name} does not work {how} ({error.args[0]}): {remedy}") from None


_abandoned: list[Any] = []  # instances of PortAudio with a stream that would not close


def _keep_to_the_end(*things: Any) -> None:
    """A thread that cannot be stopped may run their code at any time, also while Python frees all else."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(things))


def rescan() -> None:
    """PortAudio sees devices that have come back only when it starts again. No stream may be open."""
    library = _library()
    if any(instance is library._lib for instance in _abandoned):
        # That instance can never end. A copy of the library's file loads as a new one.
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            copy = shutil.copy(_library_file(library._libname), folder)
            library._lib, library._initialized = library._ffi.dlopen(copy), 0
            _keep_to_the_end(library._lib)
    with contextlib.suppress(library.PortAudioError):
        library._terminate()
    try:
        library._initialize()
    except library.PortAudioError as error:
        raise RtbssError(f"PortAudio did not start again ({error}): check that the sound server is running") from None


@functools.cache
def _library_file(name: str) -> str:
    """Linux names a library without its folder."""
    if Path(name).is_absolute():
        return name
    return next(line[line.index("/") :] for line in Path("/proc/self/maps").read_text().splitlines() if name in line)
