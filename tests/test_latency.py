"""`rtbss latency`. How long things take is for the benchmarks; this checks what is measured, and how it is shown."""

import json

import numpy as np
import pytest
from helpers import RATE, assert_refused, rtbss

from rtbss import Separator
from rtbss.audio.devices.simulated import SimulatedCard
from rtbss.evaluation.latency import measure


def test_measures_each_method_rate_and_block(tmp_path):
    flags = "--method", "auto", "kma", "--rate", 8000, 44_100, "--block", 256, 64, "--seconds", 0.3, "--latency-ms", 10
    results = json.loads(rtbss("latency", *flags, "--json", "--plot", tmp_path / "plot.svg").stdout)
    assert [(one["method"], one["rate"], one["delay_ms"]) for one in results] == [
        ("auto", 8000, 10),
        ("auto", 44_100, 10),
        ("kma", 8000, 0),
        ("kma", 44_100, 0),
    ]
    for result in results:
        assert 0 < result["seconds_to_separate"] < 3
        assert [one["block"] for one in result["callbacks"]] == [64, 256]
        for one in result["callbacks"]:
            assert one["calls"] == round(0.3 * result["rate"]) // one["block"]
            assert one["deadline_us"] == pytest.approx(1e6 * one["block"] / result["rate"])
    assert "deadline" in (tmp_path / "plot.svg").read_text()


def test_the_figures_are_those_of_the_calls(monkeypatch):
    """Calls of 1 to 1001 µs, but for one of 3 ms in blocks of 32, which have 2 ms."""
    times = np.arange(1, 1002) * 1e-6
    monkeypatch.setattr(
        SimulatedCard, "play", lambda _, audio, block, stop: np.append(times[:-1], {32: 3e-3}.get(block, times[-1]))
    )
    result = measure(Separator(RATE, "kma"), [16, 32, 64, 128], 0.1, lambda: None)
    figures = [(one.median_us, one.p99_us, one.p999_us, one.worst_us) for one in result.callbacks[1:3]]
    np.testing.assert_allclose(figures, [(501, 991, 1000, 3000), (501, 991, 1000, 1001)])
    assert result.safe_block == 64


def test_the_table_and_refusals(tmp_path):
    lines = rtbss("latency", "--method", "complexity", "--rate", RATE, "--block", 128, "--seconds", 0.2).stdout
    assert "complexity at 16000 Hz: delay 4.00 ms" in lines and "smallest safe block" in lines
    (tmp_path / "old.png").touch()
    assert_refused(rtbss("latency", "--plot", tmp_path / "old.png"), "--force")
    assert_refused(rtbss("latency", "--plot", tmp_path / "new.doc"), ".png")
    assert_refused(rtbss("latency", "--device", "studio"), "--loopback")


def cable(server, delay):
    """A device whose second microphone hears its first loudspeaker, `delay` frames later and upside down."""
    client, held = server.client("cable"), np.zeros(delay, np.float32)
    loudspeaker, microphones = client.inports.register("in"), [client.outports.register(f"out_{k}") for k in range(2)]

    @client.set_process_callback
    def _(frames):
        nonlocal held
        microphones[0].get_array()[:] = 0
        microphones[1].get_array()[:], held = np.split(np.append(held, -0.1 * loudspeaker.get_array()), [frames])

    return client


def test_the_loopback_finds_a_known_round_trip(server):
    with cable(server, 333):
        flags = "latency", "--loopback", "--device", "cable"
        result = json.loads(rtbss(*flags, "--channel", 2, "--json", env=server.environment).stdout)
        assert_refused(rtbss(*flags, env=server.environment), "did not come back")
    trip_ms = 1000 * (333 + server.period) / RATE  # JACK closes a loop with one period
    assert result["measured_ms"] == pytest.approx(trip_ms)
    assert result["total_ms"] == pytest.approx(trip_ms + 4)
    assert result["spread_ms"] == 0
    assert 0 <= (result["claimed_ms"] or 0) < 1000  # PortAudio's own figure wraps around for such a port
