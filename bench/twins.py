"""Measures a profiler's cost on a machine whose speed drifts.

Two copies of a workload share a core, so that drift hits both alike, and one of them is profiled. Then they swap,
which cancels any standing difference between them. What is compared is CPU time for each unit of work, by default
outside the collector.
"""
import math
import signal
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from lab import BINARY, PATIENCE, Lab, wait_for
from stage import is_waiting

from . import meters
from .targets import ON_OTHER_CORE, Target

Profiler = Callable[[int], Sequence[object]]  # the command that profiles a pid until SIGINT
SETTLING_SECONDS = 1.0


class Effort(NamedTuple):
    rounds: int
    seconds: float
    trials: int = 20  # of the gate


@dataclass(frozen=True)
class Turn:
    """One run of a profiler, not counting its start."""

    cpu_per_unit: list[float]  # of each target
    bpf_of_target: float  # BPF time, as a share of the profiled target's CPU time
    bpf_of_core: float
    own_of_core: float
    peak_rss_bytes: int


@dataclass(frozen=True)
class Cost:
    slowdown: float
    standard_error: float
    turns: list[Turn]

    def median(self, figure: Callable[[Turn], float]) -> float:
        return statistics.median(map(figure, self.turns))


def take_turn(lab: Lab, profiler: Profiler, targets: Sequence[Target], seconds: float, with_gc: bool = False,
              settling_seconds: float = SETTLING_SECONDS) -> Turn:
    """Profile the first of the targets, and meter them all."""
    child = lab.spawn([*ON_OTHER_CORE, *profiler(targets[0].pid)], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    own_cpu = meters.CpuMeter(child.pid)

    def read() -> list[float]:
        if child.poll() is not None:
            raise RuntimeError(f"the profiler ended early: {child.communicate()[1].decode()}")
        return [time.monotonic(), meters.bpf_seconds(child.pid), own_cpu.seconds(), meters.cpu_seconds(targets[0].pid)]

    settled = time.monotonic() + settling_seconds
    if BINARY in profiler(targets[0].pid):
        wait_for("the recording to begin", lambda: child.poll() is not None or is_waiting(child.pid))
    time.sleep(max(settled - time.monotonic(), SETTLING_SECONDS / 2))
    before, begun = read(), [target.progress() for target in targets]
    time.sleep(seconds)
    elapsed, bpf, own, cpu = (after - start for after, start in zip(read(), before))
    cpu_per_unit = [target.progress().cpu_per_unit(start, with_gc) for target, start in zip(targets, begun)]
    peak_rss_bytes = meters.peak_rss_bytes(child.pid)
    child.send_signal(signal.SIGINT)
    child.communicate(timeout=PATIENCE)

    return Turn(cpu_per_unit, bpf_of_target=bpf / cpu if cpu else math.nan, bpf_of_core=bpf / elapsed,
                own_of_core=own / elapsed, peak_rss_bytes=peak_rss_bytes)


def mean_and_error(values: Sequence[float]) -> tuple[float, float]:
    return statistics.mean(values), statistics.stdev(values) / math.sqrt(len(values))


def slowdown(ratios: Sequence[float]) -> tuple[float, float]:
    """With its standard error, from each turn's ratio of the profiled twin to the other. They swap at every turn."""
    return mean_and_error([statistics.geometric_mean(pair) - 1 for pair in zip(ratios[::2], ratios[1::2])])


def compare(lab: Lab, profiler: Profiler, twins: Sequence[Target], effort: Effort, with_gc: bool = False,
            settling_seconds: float = SETTLING_SECONDS) -> Cost:
    turns = [take_turn(lab, profiler, order, effort.seconds, with_gc, settling_seconds)
             for _ in range(effort.rounds) for order in (twins, twins[::-1])]
    return Cost(*slowdown([turn.cpu_per_unit[0] / turn.cpu_per_unit[1] for turn in turns]), turns)
