"""Whether one agent keeps up with many services, against a receiver that holds each push as Pyroscope does."""
import contextlib
import time
from collections.abc import Iterator

from fleet import Fleet
from lab import Lab
from support.pyroscope_server import PyroscopeServer
from support.receiver import Receiver

from . import targets

_SERVICES = 500
_PERIODS = 3
_PERIOD_SECONDS = 15


def figures(lab: Lab) -> Iterator[tuple[str, str, str]]:
    with contextlib.closing(Fleet(lab)) as fleet, Receiver() as receiver:
        receiver.default = server = PyroscopeServer()
        lab.spawn([*fleet.prefix, *targets.command("services.rb", _SERVICES)])
        time.sleep(3)
        agent = fleet.agent("--pyroscope", receiver.url, "--metrics", "127.0.0.1:0")
        waiting: list[tuple[float, int, float]] = []
        while len(waiting) < _PERIODS:
            time.sleep(0.2)
            metrics = agent.metrics()
            left = metrics['rbprof_waiting_profiles{destination="pyroscope"}']
            sent = metrics['rbprof_sent_profiles_total{destination="pyroscope"}']
            if sent >= (len(waiting) + 1) * _SERVICES or metrics["rbprof_periods_total"] > 2 * _PERIODS:
                waiting.append((left, len(receiver.requests), time.monotonic()))
        stored = list(server.stored)
        agent.stop()

    firsts = [0, *(requests for _, requests, _ in waiting)]
    longest = max(done - receiver.requests[first].time for first, (_, _, done) in zip(firsts, waiting))
    yield "services that arrived", str(len({series.labels["service_name"] for series in stored})), str(_SERVICES)
    yield "series, and requests, a period", f"{len(stored) / _PERIODS:.0f} and {firsts[-1] / _PERIODS:.1f}", ""
    yield "longest time to deliver a period", f"{longest:.1f} s", f"< {_PERIOD_SECONDS} s"
    yield "most profiles waiting after that", f"{max(left for left, _, _ in waiting):.0f}", "0"
