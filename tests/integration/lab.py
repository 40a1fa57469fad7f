"""One test's scratch folder and processes. It profiles only what it started, and ends those by id."""
from __future__ import annotations

import json
import os
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from support import rubies
from support.profiles import Profile

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("RBPROF_BPF", ROOT / "build/rbprof-bpf")).absolute()
WORKLOADS = Path(__file__).resolve().parent / "workloads"
PATIENCE = 120  # seconds; only a hang takes this long


def wait_for(what: str, condition: Callable[[], Any]) -> Any:
    """Gives the first true result. The asking takes at most a fifth of a core, which what is awaited may need."""
    deadline = time.monotonic() + PATIENCE
    while True:
        used = time.thread_time()
        if result := condition():
            return result
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(max(0.02, 4 * (time.thread_time() - used)))


class Lab:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.output = folder / "profile.pb.gz"
        self.stats_file = folder / "stats.json"
        self.truth_file = folder / "truth.json"
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("SUDO_")}
        self.env.update(TRUTH=str(self.truth_file), LANG="C.UTF-8")
        self.children: list[subprocess.Popen[Any]] = []

    def close(self) -> None:
        for child in self.children:
            try:
                os.killpg(child.pid, signal.SIGKILL)
            except ProcessLookupError:
                pass
            with child:  # closes its pipes, and waits
                pass

    def ruby(self, workload: str, variant: str = rubies.SYSTEM) -> list[str]:
        """The command for a file in workloads/, with any arguments after its name."""
        script, *arguments = workload.split()
        return [*rubies.command(variant), str(WORKLOADS / script), *arguments]

    def spawn(self, command: Sequence[object], **options: Any) -> subprocess.Popen[Any]:
        """Starts a process in a group of its own, which ends with the test."""
        child = subprocess.Popen([str(word) for word in command], env=self.env, cwd=self.folder,
                                 start_new_session=True, **options)
        self.children.append(child)
        return child

    def start(self, command: Sequence[object], **options: Any) -> subprocess.Popen[Any]:
        """Starts a workload, and waits until it reports."""
        self.truth_file.unlink(missing_ok=True)
        child = self.spawn(command, **options)
        wait_for("the workload's report", lambda: self.truth_file.exists() or child.poll() is not None)
        assert self.truth_file.exists(), f"the workload ended with {child.returncode}"
        return child

    def run(self, *arguments: object, status: int = 0, prefix: Sequence[object] = (),
            **options: Any) -> subprocess.CompletedProcess[str]:
        """Runs the profiler, and checks its exit status."""
        child = self.spawn([*prefix, BINARY, *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True,
                           **options)
        stdout, stderr = child.communicate(timeout=PATIENCE)
        assert child.returncode == status, stderr
        return subprocess.CompletedProcess(child.args, child.returncode, stdout, stderr)

    def record(self, *arguments: object, **options: Any) -> Profile:
        self.run("record", "-o", self.output, "--stats", self.stats_file, *arguments, **options)
        return Profile(self.output)

    def truth(self) -> Any:
        """What the workload reported of itself."""
        return json.loads(self.truth_file.read_text())

    def stats(self) -> Any:
        return json.loads(self.stats_file.read_text())
