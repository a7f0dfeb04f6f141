"""Notices that a JACK client has left. PortAudio does not: its stream runs on, unconnected, and hears zeros."""

from collections.abc import Iterable
from typing import Any

from rtbss.errors import RtbssError


class JackWatch:
    def __init__(self, names: Iterable[str]) -> None:
        import jack

        self.gone: set[str] = set()
        self._names = set(names)
        jack.set_error_function(lambda _: None)
        try:
            self._client = jack.Client("rtbss-watch", no_start_server=True)
            self._client.set_client_registration_callback(self._on_client)
            self._client.set_port_registration_callback(self._on_port)
            self._client.activate()
        except jack.JackError:
            raise RtbssError("the JACK server does not answer: check that it is running") from None

    def _on_client(self, name: str, arrived: bool) -> None:
        if not arrived and name in self._names:
            self.gone.add(name)

    def _on_port(self, port: Any, arrived: bool) -> None:
        """A bridge to a sound card stays when the card is unplugged, and loses its ports."""
        self._on_client(port.name.partition(":")[0], arrived or not port.is_physical)

    def close(self) -> None:
        self._client.close()
