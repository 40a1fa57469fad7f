"""For tests that act while a recording runs: a Ruby that obeys, a profiler in the background, and a private host.

Tests load this as a plugin, for its fixture, after importing it: PYTEST_DONT_REWRITE.
"""
from __future__ import annotations

import contextlib
import json
import os
import platform
import select
import signal
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pytest

from estimates import assert_near
from lab import BINARY, PATIENCE, Lab, wait_for
from support.profiles import Profile

DENSE_HZ = 997
DENSE = ("--overhead-target", "off", "--collect", "cpu", "--rate", str(DENSE_HZ))
PPOLL_ON = {"x86_64": "271", "aarch64": "73"}
PPOLL = PPOLL_ON[platform.machine()]


def seconds_by(profile: Profile, label: str, under: str) -> dict[Any, float]:
    """CPU seconds under a method, for each value of a label."""
    return {value: total / 1e9 for value, total in profile.by(label, under=under).items()}


def assert_seconds(measured: Any, truth: Any, rate_hz: int = DENSE_HZ) -> None:
    """For CPU time: a number, or one for each key. At DENSE_HZ, 0.3 s must be right to within 17%.

    Ticks are evenly spaced, so a turn on a CPU gets one more or less, with a variance of at most 1/4. That is taken for
    each tick. The 5% is for a virtual CPU that stalls, and has no ticks while the thread's clock runs on.
    """
    assert_near(measured, truth, rel=0.05, weight=0.25 / rate_hz)


def _read(path: str) -> bytes:
    """Empty for a task that has ended."""
    try:
        return Path(path).read_bytes()
    except OSError:
        return b""


def children_of(pid: int, parsers: bool = False) -> list[int]:
    """Either the processes of the profiler's sandbox, or all others."""
    children = []
    with contextlib.suppress(OSError):
        for task in os.listdir(f"/proc/{pid}/task"):
            children += [child for child in map(int, _read(f"/proc/{pid}/task/{task}/children").split())
                         if _read(f"/proc/{child}/cmdline").startswith(b"rbprof-bpf-parser") == parsers]
    return sorted(children)


def is_waiting(profiler: int) -> bool:
    """The profiler polls two descriptors only once it samples, and has dealt with all that it was told."""
    try:
        return Path(f"/proc/{profiler}/syscall").read_text().split()[:3:2] == [PPOLL, "0x2"]
    except OSError:
        return False


class Puppet:
    """A Ruby that runs workloads/puppet.rb. `pid` is as its own PID namespace sees it."""

    def __init__(self, lab: Lab, prefix: Sequence[object] = (), command: Sequence[object] = ()) -> None:
        self.process = lab.spawn([*prefix, *(command or lab.ruby("puppet.rb"))], stdin=subprocess.PIPE,
                                 stdout=subprocess.PIPE, bufsize=0)
        self.pid: int = self.hear()

    def tell(self, code: str) -> None:
        assert self.process.stdin
        self.process.stdin.write(f"{code}\n".encode())

    def hear(self) -> Any:
        assert self.process.stdout and select.select([self.process.stdout], [], [], PATIENCE)[0]
        return json.loads(self.process.stdout.readline())

    def ask(self, code: str) -> Any:
        self.tell(code)
        return self.hear()[0]

    def end(self) -> None:
        self.tell("exit")
        self.process.wait(PATIENCE)


class Recording:
    """`record` in the background. It is sampling by the time that this is constructed."""

    def __init__(self, lab: Lab, *arguments: object, prefix: Sequence[object] = (), **options: Any) -> None:
        self.lab = lab
        self.log = lab.folder / "record.log"
        with self.log.open("w") as log:
            self.process = lab.spawn([*prefix, BINARY, "record", "-o", lab.output, "--stats", lab.stats_file, *DENSE,
                                      *arguments], stderr=log, **options)
        self.pid = self.process.pid
        wait_for("the recording to begin", self._has_begun)

    def _has_begun(self) -> bool:
        assert self.process.poll() is None, self.log.read_text()
        for pid in (self.process.pid, *children_of(self.process.pid)):
            with contextlib.suppress(OSError):
                if Path(f"/proc/{pid}/exe").samefile(BINARY):
                    self.pid = pid
                    return is_waiting(pid)
        return False

    def finish(self, status: int = 0) -> Profile:
        assert self.process.wait(PATIENCE) == status, self.log.read_text()
        return Profile(self.lab.output)

    def stop(self, number: int = signal.SIGINT) -> Profile:
        os.kill(self.pid, number)
        return self.finish()


class Sandbox:
    """PID, mount, UTS and network namespaces. A profiler that is run with `prefix` sees only what the test put here."""

    def __init__(self, lab: Lab, own_network: bool = True) -> None:
        self.lab = lab
        others = ["--uts", "--net"] if own_network else ["--uts"]
        self.keeper = lab.spawn(["unshare", "--pid", "--fork", "--mount-proc", *others,
                                 "sh", "-c", "echo; exec cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.keeper.stdout and self.keeper.stdout.readline()
        [self.init] = children_of(self.keeper.pid)
        self.prefix = ["nsenter", f"--target={self.init}", "--pid", "--mount", *others, "--wd"]
        self.cgroups: list[tuple[int, str]] = []

    def path(self, inside: Path | str) -> Path:
        """Where the test finds a file of the sandbox."""
        return Path(f"/proc/{self.init}/root{inside}")

    def shell(self, script: str) -> None:
        subprocess.run([*self.prefix, "sh", "-ec", script], check=True)

    def cgroup(self, version: int) -> Path:
        """A new group below the test's own, in a hierarchy that is mounted here alone."""
        own = {kinds: name for _, kinds, name in
               (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())}
        if version == 2:
            kind, name = "cgroup2", own.get("", "/")
        elif "pids" in own:
            kind, name = "cgroup -o pids", own["pids"]
        else:
            kind, name = "cgroup -o none,name=rbprof-test", "/"
        point = self.lab.folder / f"cgroup{version}"
        self.shell(f"mkdir {point}; mount -t {kind} cgroup {point}")
        parent = point / name.lstrip("/")
        self.path(parent / self.lab.folder.name).mkdir()
        self.cgroups.append((os.open(self.path(parent), os.O_DIRECTORY), self.lab.folder.name))
        return parent / self.lab.folder.name

    def within(self, group: Path) -> list[object]:
        """The prefix for a command that starts in a group, which is made if need be."""
        self.path(group).mkdir(parents=True, exist_ok=True)
        return [*self.prefix, "sh", "-ec", 'echo $$ > "$0/cgroup.procs"; exec "$@"', group]

    def close(self) -> None:
        """The end of its first process ends all the others."""
        self.keeper.communicate(timeout=PATIENCE)
        self.lab.children.remove(self.keeper)
        for parent, name in self.cgroups:
            for folder, _, _, _ in list(os.fwalk(name, topdown=False, dir_fd=parent)):
                os.rmdir(folder, dir_fd=parent)
            os.close(parent)


@pytest.fixture  # type: ignore[misc]
def sandbox(lab: Lab) -> Iterator[Sandbox]:
    with contextlib.closing(Sandbox(lab)) as opened:
        yield opened


def with_patched_version(lab: Lab, version: str) -> list[object]:
    """The prefix that makes the system's Ruby use a copy of its library, which claims another version."""
    library, real = copy_of_libruby(lab)
    claimed = version.encode().ljust(len(real), b"\0")
    library.write_bytes(library.read_bytes().replace(real.encode() + b"\0", claimed + b"\0"))
    # RubyGems loads rbconfig, which would notice.
    return ["env", f"LD_LIBRARY_PATH={library.parent}", "RUBYOPT=--disable-gems"]


def copy_of_libruby(lab: Lab) -> tuple[Path, str]:
    """Copies the system's libruby into a folder for LD_LIBRARY_PATH. Gives the copy and its version."""
    folder, name, version = subprocess.check_output(
        ["/usr/bin/ruby", "-e", "puts RbConfig::CONFIG.values_at('archlibdir', 'LIBRUBY_SONAME'), RUBY_VERSION"],
        text=True).split()
    copy = lab.folder / "lib" / name
    copy.parent.mkdir()
    copy.write_bytes(Path(folder, name).read_bytes())
    return copy, version
