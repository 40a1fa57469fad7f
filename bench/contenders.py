"""The profilers that are compared: how each is started, metered and stopped, and what its profile says."""
import abc
import signal
import subprocess
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from lab import BINARY, PATIENCE, Lab, wait_for
from support import backends, rubies
from support.profiles import Profile
from support.receiver import Receiver

from . import gems, meters
from .contestants import MAX_FRAMES, OVERHEAD_PERCENT, Contestant, Failure, Workload
from .targets import ON_OTHER_CORE

# Samples for each second of the target's CPU time. A twin has half a core, so a profiler that goes by the wall clock is
# given half of this. datadog has no such setting.
RATE_HZ = 99
RBSPY_VERSION = "0.45.0"
_VERNIER_ALLOCATION_INTERVAL = 1000


class Tally(NamedTuple):
    """What a profile puts in the two methods of workloads/truth.rb."""

    part: float
    whole: float
    samples: int


Tallies = dict[str, Tally]  # for "cpu" and "alloc"


def _tally(samples: Iterable[tuple[str, int, int]]) -> Tally:
    """From each sample's frames, weight and count."""
    inside = [sample for sample in samples if "whole_unit" in sample[0] and sample[1]]
    return Tally(sum(weight for frames, weight, _ in inside if "known_part" in frames),
                 sum(weight for _, weight, _ in inside), sum(count for _, _, count in inside))


def _pprof_tallies(profile: Profile) -> Tallies:
    kinds = {"cpu": ("cpu-time", "cpu-samples"), "alloc": ("alloc-samples", "alloc-samples-unscaled")}
    return {kind: _tally((" ".join(sample.names), sample.values[weight], sample.values[count])
                         for sample in profile.having(weight))
            for kind, (weight, count) in kinds.items() if weight in profile.units}


class Contender(abc.ABC):
    """One profiler, with one set of features."""

    name: str
    offers: tuple[str, ...]
    remark = ""  # on the features that it lacks

    def __init__(self, lab: Lab, receiver: Receiver, features: str) -> None:
        self.lab, self.receiver, self.features = lab, receiver, features

    @abc.abstractmethod
    def install(self, workload: Workload) -> None:
        """Raises rubies.Missing if it cannot be had for this workload."""

    @abc.abstractmethod
    def start(self, twin: Contestant) -> None:
        """Begin to profile. What starting costs is to be over soon after this returns."""

    @abc.abstractmethod
    def stop(self, twin: Contestant) -> Tallies:
        """End, and read the profile."""

    def spent_seconds(self) -> tuple[float, float]:
        """So far: CPU time outside the target, and BPF time."""
        return 0, 0

    def held_bytes(self) -> tuple[int, int]:
        """Outside the target: peak RSS, and BPF maps."""
        return 0, 0


class Outsider(Contender):
    """A process of its own, which profiles until SIGINT."""

    _child: subprocess.Popen[str]

    @abc.abstractmethod
    def _command(self, pid: int) -> Sequence[object]:
        """It writes to the lab's output."""

    @abc.abstractmethod
    def _read(self) -> Tallies:
        """From the lab's output."""

    def _failure(self, complaints: str) -> Failure:
        return Failure(f"it ended with status {self._child.returncode}: {' '.join(complaints.split())[-200:]}")

    def _pid(self) -> int:
        if self._child.poll() is not None:
            raise self._failure(self._child.communicate()[1])
        return self._child.pid

    def start(self, twin: Contestant) -> None:
        self.lab.output.unlink(missing_ok=True)
        self._child = self.lab.spawn([*ON_OTHER_CORE, *self._command(twin.target.pid)], stdout=subprocess.DEVNULL,
                                     stderr=subprocess.PIPE, text=True)
        self._cpu = meters.CpuMeter(self._child.pid)

    def stop(self, twin: Contestant) -> Tallies:
        self._child.send_signal(signal.SIGINT)
        complaints = self._child.communicate(timeout=PATIENCE)[1]
        if self._child.returncode:
            raise self._failure(complaints)
        return self._read()

    def spent_seconds(self) -> tuple[float, float]:
        pid = self._pid()
        return self._cpu.seconds(), meters.bpf_seconds(pid)

    def held_bytes(self) -> tuple[int, int]:
        return meters.peak_rss_bytes(self._pid()), meters.bpf_map_bytes(self._pid())


class Ours(Outsider):
    name, offers = "rbprof-bpf", ("cpu", "cpu,wall", "all")

    def install(self, workload: Workload) -> None:
        if not BINARY.exists():
            raise rubies.Missing(f"{BINARY} has not been built")

    def _command(self, pid: int) -> Sequence[object]:
        return [BINARY, "record", "--collect", self.features, "--rate", RATE_HZ, "--max-frames", MAX_FRAMES,
                "--overhead-target", OVERHEAD_PERCENT, "-o", self.lab.output, "-p", pid]

    def start(self, twin: Contestant) -> None:
        super().start(twin)
        wait_for("rbprof-bpf to start", lambda: meters.bpf_seconds(self._pid()) and meters.is_asleep(self._pid()))

    def _read(self) -> Tallies:
        """Its profile counts ticks, and under the governor one stack stands for several."""
        profile = Profile(self.lab.output)
        tallies = _pprof_tallies(profile)
        stacks = tallies["cpu"].samples * float(profile.comments["effective_rate_hz"]) / RATE_HZ
        return {**tallies, "cpu": tallies["cpu"]._replace(samples=round(stacks))}


class Rbspy(Outsider):
    name, offers = "rbspy", ("cpu",)
    remark = "samples only the thread that holds the GVL, and no allocations"

    def install(self, workload: Workload) -> None:
        self._program = rubies.conda_program(f"rbspy-{RBSPY_VERSION}", f"rbspy={RBSPY_VERSION}", "rbspy")

    def _command(self, pid: int) -> Sequence[object]:
        return [self._program, "record", "--silent", "--rate", round(RATE_HZ / 2), "--format", "collapsed",
                "--file", self.lab.output, "--raw-file", "raw.gz", "--pid", pid]

    def _read(self) -> Tallies:
        lines = (line.rpartition(" ") for line in self.lab.output.read_text(errors="replace").splitlines())
        return {"cpu": _tally((frames, int(count), int(count)) for frames, _, count in lines)}


class Guest(Contender):
    """A gem, whose every cost falls on the target."""

    @abc.abstractmethod
    def _options(self) -> dict[str, object]:
        """For its class in workloads/guests.rb."""

    def install(self, workload: Workload) -> None:
        gems.profiler(workload.release, self.name)

    def start(self, twin: Contestant) -> None:
        twin.ask("start", guest=self.name, **self._options())

    def stop(self, twin: Contestant) -> Tallies:
        return {kind: Tally(*figures) for kind, figures in twin.ask("stop", guest=self.name).items()}


class Stackprof(Guest):
    name, offers = "stackprof", ("cpu",)
    remark = "has one mode at a time, and its wall mode follows one thread"

    def _options(self) -> dict[str, object]:
        return {"interval_us": 10**6 // RATE_HZ}


class Vernier(Guest):
    name, offers = "vernier", ("cpu,wall", "all")
    remark = f"always takes wall time; its `all` is one allocation in {_VERNIER_ALLOCATION_INTERVAL:,} and no live heap"

    def install(self, workload: Workload) -> None:
        if workload.release == rubies.SYSTEM and subprocess.run(
                [*rubies.command(rubies.SYSTEM), "-e", "exit RUBY_VERSION >= '3.3'"]).returncode:
            raise rubies.Missing("it needs Ruby 3.3 or later")
        super().install(workload)

    def _options(self) -> dict[str, object]:
        return {"interval_us": 2 * 10**6 // RATE_HZ,
                "allocation_interval": _VERNIER_ALLOCATION_INTERVAL if self.features == "all" else 0}


class Datadog(Guest):
    name, offers = "datadog", ("cpu,wall", "all")
    remark = "always takes wall time; on Ruby before 3.1.4 it turns off its live heap and GC profiling"

    def _options(self) -> dict[str, object]:
        return {"memory": self.features == "all"}

    def stop(self, twin: Contestant) -> Tallies:
        self.receiver.requests.clear()
        super().stop(twin)
        if not self.receiver.requests:
            raise Failure("it uploaded no profile")
        return _pprof_tallies(backends.datadog(self.receiver.requests[-1]).profile)


CONTENDERS: tuple[type[Contender], ...] = (Ours, Rbspy, Stackprof, Vernier, Datadog)
