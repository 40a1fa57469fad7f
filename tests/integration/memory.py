"""For tests of allocations and the heap: a Ruby that obeys, and whose probes are in before it is told anything."""
from __future__ import annotations

import contextlib
import os
import re
import shutil
import signal
import subprocess
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pytest

from lab import WORKLOADS, Lab, wait_for
from stage import Puppet, Recording, is_waiting
from support import rubies
from support.profiles import Profile
from test_wall import debian_13

ALLOCATIONS, LIVE, LIVE_BYTES = "alloc-samples", "heap-live-samples", "heap-live-size"
CLASS = "allocation class"
DEBIAN_13 = "debian-13"


def matrix(*usual: str, among: Sequence[str] = (*rubies.EVERY, DEBIAN_13, *rubies.JITS)) -> Any:
    """Runs a test on each variant, of which all but the usual ones are slow."""
    return pytest.mark.parametrize("variant", [
        pytest.param(variant, marks=() if variant in usual else pytest.mark.slow) for variant in among])


def command(lab: Lab, workload: str, variant: str = rubies.SYSTEM) -> list[Any]:
    if variant == DEBIAN_13:
        return list(debian_13(lab, workload))
    return lab.ruby(workload, rubies.eager(variant))


def private_library(lab: Lab) -> list[str]:
    """An environment in which the system's Ruby has a libruby of its own, whose breakpoints no other test removes."""
    maps = subprocess.check_output([*rubies.command(rubies.SYSTEM), "--disable-gems", "-e",
                                    "print File.read('/proc/self/maps')"], text=True)
    library = Path(re.findall(r"/\S*libruby\S*", maps)[0])
    for name in library.parent.glob("libruby*.so.*"):
        shutil.copy(name, lab.folder, follow_symlinks=False)
    return [f"LD_LIBRARY_PATH={lab.folder}"]


def has_breakpoints(pid: int) -> bool:
    """The kernel writes a breakpoint into a private copy of the page of code."""
    smaps = Path(f"/proc/{pid}/smaps").read_text()
    return any(int(size) for size in re.findall(r" r-xp .*ruby.*\n(?:.*\n)*?Anonymous: +(\d+)", smaps))


def classes(profile: Profile, kind: str, method: str) -> Counter[Any]:
    return profile.by(CLASS, kind, f"Object#{method}")


def await_probes(pid: int, recording: Recording) -> None:
    wait_for("the probes", lambda: has_breakpoints(pid) and is_waiting(recording.pid))


@contextlib.contextmanager
def stopped(recording: Recording) -> Iterator[None]:
    os.kill(recording.pid, signal.SIGSTOP)
    status = Path(f"/proc/{recording.pid}/status")
    wait_for("the profiler to stop", lambda: "\nState:\tT" in status.read_text())
    yield
    os.kill(recording.pid, signal.SIGCONT)


class Probed(Puppet):
    """workloads/memory.rb under `record`, which either launches it or attaches to it."""

    def __init__(self, lab: Lab, *options: object, variant: str = rubies.SYSTEM, launched: bool = False,
                 environment: Sequence[str] = (), ruby: Sequence[object] = ()) -> None:
        """`ruby` is the command for a Ruby that is no variant."""
        ruby = [*ruby, WORKLOADS / "memory.rb"] if ruby else command(lab, "memory.rb", variant)
        ruby = [*(["env", *environment] if environment else []), *ruby]
        if launched:
            self.recording = Recording(lab, *options, "--", *ruby, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                       bufsize=0)
            self.process = self.recording.process
            self.pid = self.hear()
        else:
            super().__init__(lab, command=ruby)
            self.recording = Recording(lab, *options, "-p", self.pid)
        self.await_probes()

    def await_probes(self) -> None:
        await_probes(self.pid, self.recording)

    @contextlib.contextmanager
    def unwatched(self) -> Iterator[None]:
        """The profiler is stopped throughout the block, and has caught up after it."""
        with stopped(self.recording):
            yield
        self.await_probes()

    def fork(self, first: str = "nil") -> int:
        """A child runs `first` at once, and then obeys in its parent's place until `leave_child`."""
        child: int = self.ask(f"hand_over {{ {first} }}")
        self.await_probes()
        return child

    def leave_child(self) -> None:
        self.ask("exit!(0)")

    def finish(self, ending: str = "exit") -> Profile:
        self.tell(ending)
        return self.recording.finish()
