"""Notices that a JACK client has left. PortAudio does not: its stream runs on, unconnected, and hears zeros."""

from collections.abc import Iterable
from typing import Any

from rtbss.errors import RtbssError


def _owner(port: Any) -> str:
    return str(port.name.partition(":")[0])


class JackWatch:
    def __init__(self, names: Iterable[str]) -> None:
        import jack

        self.gone: set[str] = set()
        self._names, self._ended = set(names), False
        jack.set_error_function(lambda _: None)
        try:
            self._client = jack.Client("rtbss-watch", no_start_server=True)
            self._client.set_client_registration_callback(self._on_client)
            self._client.set_port_registration_callback(self._on_port)
            self._client.set_shutdown_callback(self._on_shutdown)
            self._client.activate()
        except jack.JackError:
            raise RtbssError("the JACK server does not answer: check that it is running") from None

    @property
    def is_waiting(self) -> bool:
        """Whether a client has left a server that still runs."""
        return bool(self.gone) and not self._ended

    @property
    def misses_any(self) -> bool:
        """Whether it waits for one that has no ports yet.

        Meanwhile no client should close, as PortAudio's does when it looks for devices: JACK 2 does not tell one that
        is just opening, and the whole server then hangs once the two are connected.
        """
        return self.is_waiting and bool(self.gone - set(map(_owner, self._client.get_ports())))

    def _on_shutdown(self, *_: Any) -> None:
        self._ended = True

    def _on_client(self, name: str, arrived: bool) -> None:
        if not arrived and name in self._names:
            self.gone.add(name)

    def _on_port(self, port: Any, arrived: bool) -> None:
        """A bridge to a sound card stays when the card is unplugged, and loses its ports."""
        self._on_client(_owner(port), arrived or not port.is_physical)

    def close(self) -> None:
        self._client.close()
