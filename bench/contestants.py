"""The targets on which profilers are compared: twins that know the truth about themselves and can host a gem."""
import array
import json
import re
import select
import signal
import statistics
import subprocess
from collections.abc import Sequence
from typing import Any, NamedTuple

from lab import PATIENCE, Lab, wait_for
from support import rubies

from . import gems, targets

MAX_FRAMES = 1200  # for the profilers whose limit is lower
OVERHEAD_PERCENT = 1  # the default of both rbprof-bpf and datadog is 2% of a core, and a twin has half a core
_DATADOG_EXTRAS = ("INSTRUMENTATION_TELEMETRY", "REMOTE_CONFIGURATION", "CRASHTRACKING", "TRACE", "RUNTIME_METRICS",
                   "APPSEC", "DYNAMIC_INSTRUMENTATION", "DATA_STREAMS")
_WRK_UNITS = {"us": 1e-6, "ms": 1e-3, "s": 1.0}


class Failure(Exception):
    """A profiler could not be measured; the message says why."""


class Workload(NamedTuple):
    title: str
    ruby: str  # a variant, as in support.rubies
    script: str  # with its arguments
    features: tuple[str, ...]
    share: int  # of the run's time
    warm_after: int = 300  # units of work

    @property
    def release(self) -> str:
        return self.ruby.split()[0]

    @property
    def is_served(self) -> bool:
        return "puma" in self.script


class Contestant:
    """One twin. It is asked through workloads/guests.rb."""

    def __init__(self, lab: Lab, workload: Workload, guests: Sequence[str], receiver_url: str) -> None:
        self._lab, self._workload = lab, workload
        self._wrk: subprocess.Popen[str] | None = None
        self.bytes_to_load: dict[str, int] = {}
        meter = lab.folder / f"meter{len(lab.children)}"
        self._log, self._times = meter.with_suffix(".log"), meter.with_suffix(".times")
        folders = [*(gems.rails(workload.release) if workload.is_served else []),
                   *(gems.profiler(workload.release, name) for name in guests)]
        # None of the user's environment, which could name a real backend.
        settings = {"METER": meter, "GUESTS": " ".join(guests), "LANG": "C.UTF-8",
                    "GEM_PATH": ":".join(map(str, folders)) + ":", "DD_TRACE_AGENT_URL": receiver_url,
                    "DD_PROFILING_MAX_FRAMES": MAX_FRAMES, "DD_PROFILING_OVERHEAD_TARGET_PERCENTAGE": OVERHEAD_PERCENT,
                    **{f"DD_{extra}_ENABLED": "false" for extra in _DATADOG_EXTRAS}}
        script, *arguments = workload.script.split()
        with self._log.open("w") as log:
            self._child = lab.spawn([*targets.ON_TARGET_CORE, "env", "-i",
                                     *(f"{name}={value}" for name, value in settings.items()),
                                     *rubies.command(workload.ruby), targets.WORKLOADS / script, *arguments],
                                    stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, bufsize=0)
        self.target = targets.Target(self._child.pid, meter)

    def _answer(self) -> Any:
        assert self._child.stdout
        if not select.select([self._child.stdout], [], [], PATIENCE)[0]:
            raise RuntimeError(f"{self._workload.title} does not answer")
        if not (line := self._child.stdout.readline()):
            raise RuntimeError(f"{self._workload.title} has ended:\n{self._log.read_text()}")
        return json.loads(line)

    def ask(self, order: str, **details: object) -> Any:
        assert self._child.stdin
        self._child.stdin.write(json.dumps({"order": order, **details}).encode() + b"\n")
        answer = self._answer()
        if "failure" in answer:
            raise Failure(answer["failure"])
        return answer

    def await_boot(self) -> None:
        self.bytes_to_load = self._answer()
        self.start_timing()

    def await_warmth(self) -> None:
        wait_for(f"{self._workload.title} to warm up", lambda: self.target.work_done() >= self._workload.warm_after)

    def start_timing(self) -> None:
        """Forgets the latencies so far. wrk gives its own only as it ends, so a new one takes over."""
        if not self._workload.is_served:
            self._times.write_bytes(b"")
            return
        if self._wrk:
            self._wrk.kill()
            self._wrk.communicate()
        self._wrk = self._lab.spawn(targets.wrk_command(self.target), stdout=subprocess.PIPE, text=True)

    def p99_seconds(self) -> float:
        """Since start_timing."""
        if not self._wrk:
            return statistics.quantiles(array.array("d", self._times.read_bytes()), n=100)[-1]
        self._wrk.send_signal(signal.SIGINT)
        report = self._wrk.communicate(timeout=PATIENCE)[0]
        self._wrk = None
        self.start_timing()
        if "Non-2xx" in report or not (found := re.search(r" 99%\s+([\d.]+)(us|ms|s)", report)):
            raise RuntimeError(f"{self._workload.title} did not serve its requests:\n{report}")
        return float(found[1]) * _WRK_UNITS[found[2]]
