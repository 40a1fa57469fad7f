"""The agent, with its defaults, on a private host full of Rubies that come and go."""
import contextlib
import os
import sys
import time
from pathlib import Path
from typing import NamedTuple

from fleet import Fleet
from lab import Lab
from support.receiver import Receiver

from . import meters, targets

_PERIOD_SECONDS = 60


class Minute(NamedTuple):
    """One period. The first two are shares of a core."""

    own: float
    bpf: float
    rss_bytes: int
    descriptors: int


class Run(NamedTuple):
    minutes: list[Minute]
    peak_rss_bytes: int
    profiles: int
    lost: int

    @property
    def own(self) -> float:
        return sum(minute.own for minute in self.minutes) / len(self.minutes)

    @property
    def bpf(self) -> float:
        return sum(minute.bpf for minute in self.minutes) / len(self.minutes)


def _watch_a_minute(pid: int) -> Minute:
    """Descriptors are the fewest seen, since an upload or a look at a process holds a few for a moment."""
    cpu = meters.CpuMeter(pid)
    before = (cpu.seconds(), meters.bpf_seconds(pid), time.monotonic())
    descriptors = []
    while time.monotonic() < before[2] + _PERIOD_SECONDS:
        time.sleep(1)
        cpu.seconds()  # before an idle parser is ended
        descriptors.append(len(os.listdir(f"/proc/{pid}/fd")))
    seconds = time.monotonic() - before[2]
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    minute = Minute((cpu.seconds() - before[0]) / seconds, (meters.bpf_seconds(pid) - before[1]) / seconds,
                    pages * os.sysconf("SC_PAGE_SIZE"), min(descriptors))
    print(f"  {minute.own:.3%} own, {minute.bpf:.3%} BPF, {minute.rss_bytes / 2**20:.1f} MB, "
          f"{minute.descriptors} descriptors", file=sys.stderr)
    return minute


def measure(lab: Lab, processes: int, gap_seconds: int, minutes: int) -> Run:
    """Each minute starts mid-period, so that it holds one cut and its uploads."""
    with contextlib.closing(Fleet(lab)) as fleet, Receiver() as receiver:
        lab.spawn([*fleet.prefix, "env", f"GAP={gap_seconds}", *targets.command("crowd.rb", processes)])
        time.sleep(3)
        agent = fleet.agent("--datadog", receiver.url, "--metrics", "127.0.0.1:0", wrapper=targets.ON_OTHER_CORE)
        time.sleep(_PERIOD_SECONDS / 2)
        watched = [_watch_a_minute(agent.pid) for _ in range(minutes)]
        metrics = agent.metrics()
        lost = sum(value for name, value in metrics.items() if name.startswith(("rbprof_lost", "rbprof_dropped")))
        run = Run(watched, meters.peak_rss_bytes(agent.pid), len(receiver.requests), int(lost))
        agent.stop()
        return run
