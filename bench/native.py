"""What --native costs on Rails, and how many of its stacks are whole."""
import signal
import subprocess
from collections.abc import Iterator
from typing import NamedTuple

from lab import BINARY, PATIENCE, Lab, wait_for
from stage import is_waiting

from . import meters, targets
from .twins import Effort

_RATE_HZ = 99
_GAPS = {"Unknown Native Frames", "Unknown Frame", "Lost Samples"}


class Cost(NamedTuple):
    """The first two are shares of the target's CPU time, which is a core's unless something else runs there."""

    own: float
    bpf: float
    starting_seconds: float  # of the profiler's CPU, until the measurement began
    peak_rss_bytes: int

    def __str__(self) -> str:
        return f"{self.own + self.bpf:.2%} ({self.own:.2%} own, {self.bpf:.2%} BPF)"


def _let_work(target: targets.Target, seconds: float) -> None:
    until = meters.cpu_seconds(target.pid) + seconds
    wait_for("the target to work", lambda: meters.cpu_seconds(target.pid) >= until)


def _cost(lab: Lab, target: targets.Target, effort: Effort, *flags: str) -> Cost:
    """The first turn is left out: its samples read each library's tables."""
    child = lab.spawn([*targets.ON_OTHER_CORE, BINARY, "record", "--quiet", "--collect", "cpu", "--rate", _RATE_HZ,
                       *flags, "-o", lab.output, "-p", target.pid], stderr=subprocess.DEVNULL)
    cpu = meters.CpuMeter(child.pid)

    def read() -> tuple[float, float, float]:
        return cpu.seconds(), meters.bpf_seconds(child.pid), meters.cpu_seconds(target.pid)

    wait_for("the recording to begin", lambda: is_waiting(child.pid))
    _let_work(target, effort.seconds)
    before = read()
    for _ in range(effort.rounds):
        _let_work(target, effort.seconds)
    own, bpf, worked = (after - start for after, start in zip(read(), before))
    cost = Cost(own / worked, bpf / worked, before[0], meters.peak_rss_bytes(child.pid))
    child.send_signal(signal.SIGINT)
    child.wait(PATIENCE)
    return cost


def _whole(lab: Lab, target: targets.Target, effort: Effort) -> tuple[str, str, str]:
    profile = lab.record("--native", "--collect", "cpu", "--rate", 999, "--overhead-target", "off",
                         "--duration", effort.rounds * effort.seconds, "-p", target.pid)
    whole = profile.by(lambda sample: _GAPS.isdisjoint(sample.names), "cpu-samples")
    return f"whole stacks, of {whole.total():,}", f"{whole[True] / whole.total():.2%}", "≥ 99%"


def figures(lab: Lab, effort: Effort) -> Iterator[tuple[str, str, str]]:
    """Each is a name, a value and a goal."""
    target = targets.start(lab, "requests.rb")
    native, plain = _cost(lab, target, effort, "--native"), _cost(lab, target, effort)
    yield "BPF time and profiler's CPU, of a core", str(native), "≤ 1%"
    yield "the same without --native", str(plain), ""
    yield "profiler's CPU to start, with and without", \
        f"{native.starting_seconds:.2f} s and {plain.starting_seconds:.2f} s", ""
    yield "profiler's peak RSS", f"{native.peak_rss_bytes / 2**20:.0f} MB", ""
    yield _whole(lab, target, effort)
