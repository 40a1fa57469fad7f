"""The parts of a stress test: a trial's plan, a host of its own, a target whose output is known, and a profiler.

Tests load this as a plugin, for its fixture, after importing it: PYTEST_DONT_REWRITE.
"""
from __future__ import annotations

import contextlib
import os
import random
import re
import signal
import subprocess
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from estimates import assert_near
from fleet import Fleet
from lab import BINARY, PATIENCE, WORKLOADS, Lab, wait_for
from stage import children_of, is_waiting
from stress_traces import LIBC, bpf_object_exists, bpf_objects_of, changed_code
from support import rubies
from support.profiles import Profile
from support.rubies import Missing

SEED = os.environ.get("STRESS_SEED", "1")
TRIALS = int(os.environ.get("STRESS_TRIALS", "0"))  # of each case; with 0, only the quick subset runs
TERMS = 20_000  # as in workloads/stress.rb
VARIANTS = (*rubies.EVERY, *rubies.JITS)
MODES = ("pid", "host", "agent")  # `record -p`, `record` with no target, and `agent`
EVERYTHING = "--collect all --timeline"
OPTIONS = (f"{EVERYTHING} --overhead-target off", EVERYTHING, f"{EVERYTHING} --native", "--collect all",
           "--collect cpu,wall --timeline", "--native --overhead-target off")
REPORT = re.compile(r"(halted|used|allocated) \d+")  # a line of a target that is not a sum
SANITIZER_REPORT = re.compile("Sanitizer|runtime error:|-CRITICAL|-WARNING|-ERROR")


class Plan(NamedTuple):
    variant: str = rubies.SYSTEM
    mode: str = "pid"
    options: str = OPTIONS[0]
    seed: str = "quick"


def trials(quick: Plan | None = None, variants: Sequence[str] = VARIANTS,
           modes: Sequence[str] = MODES) -> Callable[[Any], Any]:
    """Runs a case on plans that are drawn from the seed, or in the quick subset on `quick`, if it has one."""
    def decorate(test: Any) -> Any:
        plans = [quick] if quick and not TRIALS else []
        first_mode = random.Random(f"{SEED} {test.__name__}").randrange(len(modes))
        for number in range(TRIALS):
            draw = random.Random(f"{SEED} {test.__name__} {number}").choice
            plans.append(Plan(draw(variants), modes[(first_mode + number) % len(modes)], draw(OPTIONS),
                              f"{SEED}.{number}"))
        test.__test__ = bool(plans)
        names = [re.sub("[ -]+", "-", f"{plan.seed} {plan.variant} {plan.mode} {plan.options}") for plan in plans]
        return pytest.mark.statistical(pytest.mark.parametrize("plan", plans, ids=names)(test))
    return decorate


class Host(Fleet):
    """Whatever a storm starts ends with this PID namespace."""

    def __init__(self, lab: Lab, plan: Plan) -> None:
        super().__init__(lab)
        self.plan = plan
        self.random = random.Random(plan.seed)
        self.guests: list[subprocess.Popen[Any]] = []
        self.quotas: list[Path] = []

    def spawn(self, command: Sequence[object], **options: Any) -> subprocess.Popen[Any]:
        """As the test's own child. nsenter would stand in between, and stop whenever its child did."""
        with open(f"/proc/{self.init}/ns/pid") as inner, open("/proc/self/ns/pid") as own:
            assert LIBC.setns(inner.fileno(), 0) == 0
            try:
                self.guests.append(self.lab.spawn([*(word for word in self.prefix if word != "--pid"), *command],
                                                  **options))
            finally:
                assert LIBC.setns(own.fileno(), 0) == 0
        return self.guests[-1]

    def folder(self, name: str) -> Path:
        """A new one, with a number after its name."""
        path = self.lab.folder / f"{name}-{len(self.guests)}"
        path.mkdir()
        return path

    def throttle(self, pid: int, percent: int) -> Path:
        """Moves a process to a new cgroup, with that share of one core. Gives the cgroup."""
        for _, point, kind, options, *_ in map(str.split, Path("/proc/mounts").read_text().splitlines()):
            if kind == "cgroup" and "cpu" in options.split(","):
                limit = "cpu.cfs_quota_us"
            elif kind == "cgroup2" and "cpu" in Path(point, "cgroup.subtree_control").read_text().split():
                limit = "cpu.max"
            else:
                continue
            group = Path(point, f"{self.lab.folder.name}-{pid}")
            group.mkdir()
            self.quotas.append(group)
            (group / limit).write_text(str(percent * 1000))  # of the default period, 100 ms
            (group / "cgroup.procs").write_text(str(pid))
            return group
        raise Missing("a CPU quota needs the cpu controller of cgroups")

    def close(self) -> None:
        """A namespace cannot end before its processes have been waited for."""
        for guest in self.guests:
            guest.kill()
            guest.wait(PATIENCE)
        super().close()
        for group in self.quotas:
            group.rmdir()


@pytest.fixture  # type: ignore[misc]
def host(lab: Lab, plan: Plan) -> Iterator[Host]:
    with contextlib.closing(Host(lab, plan)) as opened:
        yield opened


class Target:
    """workloads/stress.rb, which takes the jobs in turn. It is halted once this is constructed."""

    def __init__(self, host: Host, *jobs: str) -> None:
        self.output = host.folder("target") / "output"
        with self.output.open("w") as output:
            self.process = host.spawn([*rubies.command(host.plan.variant), "--disable-gems", WORKLOADS / "stress.rb",
                                       *jobs], stdin=subprocess.PIPE, stdout=output, stderr=output, bufsize=0)
        self.halts = 0
        self._await_halt()
        self.inner_pid = int(self.output.read_text().split()[-1])
        self._boot_seconds = self._cpu_clock()

    def _await(self, what: str, condition: Callable[[], object]) -> None:
        wait_for(what, lambda: condition() or self.process.poll() is not None)
        assert self.process.poll() is None, self.output.read_text()[-4000:]

    def _await_halt(self) -> None:
        self.halts += 1
        self._await("the target to halt", lambda: self.output.read_text().count("halted") == self.halts)

    def _cpu_clock(self) -> float:
        times = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return sum(map(int, times)) / os.sysconf("SC_CLK_TCK")

    def seconds(self) -> float:
        """The CPU time that the kernel has charged to it since its boot, and to its children."""
        children_us = sum(map(int, re.findall(r"^used (\d+)$", self.output.read_text(), re.MULTILINE)))
        return self._cpu_clock() - self._boot_seconds + children_us / 1e6

    @property
    def allocations(self) -> int:
        """By the VM's own count, until the halt before the last, which check_unharmed() adds."""
        return int(re.findall(r"^allocated (\d+)$", self.output.read_text(), re.MULTILINE)[-2])

    def go(self) -> None:
        assert self.process.stdin
        self.process.stdin.write(b"\n")

    def use(self, seconds: float) -> None:
        """Waits for this much more CPU time."""
        until = self.seconds() + seconds
        self._await("the target to work", lambda: self.seconds() >= until)

    def halt(self) -> None:
        self.go()
        self._await_halt()

    def work(self, seconds: float) -> None:
        self.go()
        self.use(seconds)
        self.halt()

    def await_probes(self) -> None:
        self._await("the probes", lambda: changed_code(self.process.pid))

    def kill(self, number: int) -> float:
        """Gives all the CPU time that it used."""
        self.process.send_signal(number)
        os.waitid(os.P_PID, self.process.pid, os.WEXITED | os.WNOWAIT)
        seconds = self.seconds()
        assert self.process.wait() == -number, self.output.read_text()[-4000:]
        self.check_output()
        return seconds

    def check_output(self) -> None:
        lines = [line for line in self.output.read_text().splitlines() if not REPORT.fullmatch(line)]
        for number, line in enumerate(lines, 1):
            assert line == f"{number} {number * TERMS * (TERMS + 1) // 2}", "\n".join(lines[number - 1:][:40])

    def check_unharmed(self) -> None:
        """For a halted target that no profiler has any more. It must work on, and end well."""
        for pid in (self.process.pid, *children_of(self.process.pid)):
            wait_for(f"the breakpoints to leave process {pid}", lambda: not changed_code(pid))
        self.work(0.02)
        self.process.communicate(timeout=PATIENCE)
        assert self.process.returncode == 0, self.output.read_text()[-4000:]
        self.check_output()


class Profiler:
    """The plan's command. Once this is constructed it is sampling, or has ended."""

    def __init__(self, host: Host, targets: Sequence[Target], *options: object, wrapper: Sequence[object] = (),
                 folder: Path | None = None) -> None:
        self.host = host
        self.is_agent = host.plan.mode == "agent"
        own = host.folder("profiler")
        self.log_file, self.rescued = own / "log", own / "rescued"
        self.rescued.mkdir()
        folder = folder or own
        self.folder = host.path(folder / "profiles")
        arguments: list[object] = ["record", "-o", folder / "profiles"]
        if self.is_agent:
            arguments = ["agent", "--state-dir", folder, "--memory-limit", "2GB"]  # ASan alone nears the default
        if host.plan.mode == "pid":
            arguments += ["-p", ",".join(str(target.inner_pid) for target in targets)]
        with self.log_file.open("w") as log:
            self.process = host.spawn(["env", f"TMPDIR={self.rescued}", *wrapper, BINARY, *arguments, "--period", "1s",
                                       "--rate", 997, *host.plan.options.split(), *options], stderr=log)
        self.held: set[tuple[str, int]] = set()
        wait_for("the profiler to begin", lambda: self.process.poll() is not None or is_waiting(self.process.pid))
        self._note_objects()

    @property
    def log(self) -> str:
        return self.log_file.read_text()

    def _note_objects(self) -> None:
        if self.process.poll() is None:
            self.held |= bpf_objects_of(self.process.pid)

    def await_that(self, what: str, condition: Callable[[], object]) -> None:
        wait_for(what, lambda: self.process.poll() is not None or condition())
        assert self.process.poll() is None, self.log

    @contextlib.contextmanager
    def stalled(self) -> Iterator[None]:
        self.process.send_signal(signal.SIGSTOP)
        yield
        self.process.send_signal(signal.SIGCONT)

    def end(self, number: int = signal.SIGTERM) -> int:
        """Checks that it made no sanitizer speak and left nothing in the kernel, and gives its status."""
        self._note_objects()
        self.process.send_signal(number)
        status = self.process.wait(PATIENCE)
        assert not SANITIZER_REPORT.search(self.log), self.log
        assert self.held or status != 0, self.log
        wait_for("its BPF objects to go", lambda: not any(bpf_object_exists(*held) for held in self.held))
        return status

    def files(self) -> list[Path]:
        return [*self.host.files(self.folder), *self.host.files(self.rescued)]

    def profiles(self) -> list[Profile]:
        """Each must open, both with pprof's own schema and with `report`."""
        files = self.files()
        if files:
            self.host.lab.run("report", *files)
        return [Profile(path) for path in files]

    def check_total(self, seconds: float) -> list[Profile]:
        """Recorded plus lost is the CPU time that was used. Other losses have placeholders, and so are in a total."""
        profiles = self.profiles()
        assert profiles, self.log
        print(self.log)  # shown if the estimate is missed
        left_out = lost(profiles, "unexamined")
        if self.is_agent:  # which has no profile for the samples that were lost by nobody knows whom
            left_out += lost(profiles, "buffer_full") - total(profiles, "cpu-samples", "Lost Samples")
        assert_near(total(profiles) / 1e9 + left_out / int(profiles[0].comments["rate_hz"]), seconds, rel=0.15, abs=0.1)
        return profiles

    def conclude(self, target: Target) -> list[Profile]:
        """Ends the profiler of a halted target, and makes every check."""
        seconds = target.seconds()
        assert self.end() == 0, self.log
        target.check_unharmed()
        return self.check_total(seconds)


def total(profiles: Sequence[Profile], kind: str = "cpu-time", under: str | None = None) -> int:
    return sum(profile.total(kind, under) for profile in profiles)


def lost(profiles: Sequence[Profile], cause: str) -> int:
    """Each of the agent's profiles has the losses of its whole period, which is told apart by its cost."""
    periods = {profile.comments.get("agent.cost.profiler_cpu_ns", number): profile.comments
               for number, profile in enumerate(profiles)}
    return sum(int(comments.get(f"lost.{cause}") or comments[f"agent.lost.{cause}"]) for comments in periods.values())
