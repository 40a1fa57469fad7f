"""The processes that are profiled. They get one core, and the profiler and the load generator get another."""
import math
import os
import struct
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from lab import Lab, wait_for

WORKLOADS = Path(__file__).resolve().parent / "workloads"
_CORES = sorted(os.sched_getaffinity(0))
TARGET_CORE = _CORES[0]
ON_TARGET_CORE = ("taskset", "--cpu-list", str(TARGET_CORE))
ON_OTHER_CORE = ("taskset", "--cpu-list", str(_CORES[-1]))
_WARM_AFTER = 300  # units of work
_PUMA_THREADS = 5


class Progress(NamedTuple):
    """At the end of a unit of work."""

    units: float
    cpu_seconds: float
    gc_seconds: float

    def cpu_per_unit(self, earlier: "Progress", with_gc: bool) -> float:
        """Since then. The collector's bursts are most of the noise in it."""
        gc_seconds = 0 if with_gc else self.gc_seconds - earlier.gc_seconds
        units = self.units - earlier.units
        return (self.cpu_seconds - earlier.cpu_seconds - gc_seconds) / units if units else math.nan


@dataclass(frozen=True)
class Target:
    """A running workload, which counts its units of work in a file (workloads/meter.rb)."""

    pid: int
    meter: Path

    def progress(self) -> Progress:
        content = self.meter.read_bytes() if self.meter.exists() else b""
        units, cpu_ns, gc_ns = struct.unpack("d2Q", content) if content else (0, 0, 0)
        return Progress(units, cpu_ns / 1e9, gc_ns / 1e9)

    def work_done(self) -> float:
        return self.progress().units


def command(workload: str, *arguments: object) -> list[str]:
    return [*ON_TARGET_CORE, "/usr/bin/ruby", str(WORKLOADS / workload), *map(str, arguments)]


def _launch(lab: Lab, workload: str, *arguments: object) -> Target:
    meter = lab.folder / f"meter{len(lab.children)}"
    child = lab.spawn(["env", f"METER={meter}", *command(workload, *arguments)], stdin=subprocess.PIPE,
                      stdout=subprocess.DEVNULL)
    return Target(child.pid, meter)


def _warmed(target: Target) -> Target:
    wait_for("the workload to warm up", lambda: target.work_done() >= _WARM_AFTER)
    return target


def start(lab: Lab, workload: str, *arguments: object) -> Target:
    """Start a workload that drives itself."""
    return _warmed(_launch(lab, workload, *arguments))


def wrk_command(target: Target) -> list[str]:
    """Keeps all of Puma's threads busy until SIGINT."""
    port = target.meter.with_suffix(".port")
    wait_for("Puma's port", lambda: port.exists() and port.read_text())
    return [*ON_OTHER_CORE, "wrk", "--threads=1", f"--connections={_PUMA_THREADS}", "--duration=1h", "--latency",
            f"http://127.0.0.1:{port.read_text()}/books"]


def start_puma(lab: Lab) -> Target:
    """Start the Rails app in Puma, under wrk."""
    target = _launch(lab, "puma.rb")
    lab.spawn(wrk_command(target), stdout=subprocess.DEVNULL)
    return _warmed(target)
