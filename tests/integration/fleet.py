"""A host of the test's own for the agent: a PID namespace that shares loopback with the test's receivers.

Tests load this as a plugin, for its fixture, after importing it: PYTEST_DONT_REWRITE.
"""
from __future__ import annotations

import contextlib
import os
import re
import signal
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pytest

from lab import BINARY, PATIENCE, Lab, wait_for
from stage import Puppet, Sandbox, children_of
from support.profiles import Profile


class Agent:
    """`agent` in the background, with its state in the lab's folder. It is sampling once this is constructed."""

    def __init__(self, lab: Lab, prefix: Sequence[object], arguments: Sequence[object], **options: Any) -> None:
        self.log_file = lab.folder / f"agent-{len(lab.children)}.log"
        with self.log_file.open("w") as log:
            self.process = lab.spawn([*prefix, BINARY, "agent", "--state-dir", lab.folder / "state", *arguments],
                                     stderr=log, **options)
        self.await_log(" started: ")
        [self.pid] = children_of(self.process.pid)

    @property
    def log(self) -> str:
        return self.log_file.read_text()

    def await_that(self, what: str, condition: Callable[[], Any]) -> Any:
        def has_come() -> Any:
            ended = self.process.poll() is not None
            result = condition()
            assert result or not ended, self.log
            return result
        return wait_for(what, has_come)

    def await_log(self, text: str, count: int = 1) -> None:
        self.await_that(f"{text!r} in the log", lambda: self.log.count(text) >= count)

    def reload(self) -> bool:
        """Whether it took the new config."""
        def verdicts() -> list[str]:
            return re.findall("reloaded: |the old config stays", self.log)
        before = len(verdicts())
        os.kill(self.pid, signal.SIGHUP)
        self.await_that("the reload", lambda: len(verdicts()) > before)
        return verdicts()[-1] == "reloaded: "

    def fetch(self, path: str) -> str:
        """For an agent with `--metrics 127.0.0.1:0`."""
        port = re.findall(r"are on port (\d+)", self.log)[-1]
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://127.0.0.1:{port}{path}", timeout=PATIENCE) as reply:
            return str(reply.read().decode())

    def metrics(self) -> dict[str, float]:
        """By name and labels, as they are written."""
        lines = [line.rsplit(" ", 1) for line in self.fetch("/metrics").splitlines() if not line.startswith("#")]
        return {name: float(value) for name, value in lines}

    def stop(self) -> None:
        os.kill(self.pid, signal.SIGTERM)
        assert self.process.wait(PATIENCE) == 0, self.log

    def kill(self) -> None:
        os.kill(self.pid, signal.SIGKILL)
        self.process.wait(PATIENCE)


class Fleet(Sandbox):
    def __init__(self, lab: Lab) -> None:
        super().__init__(lab, own_network=False)
        self.state = lab.folder / "state"
        lab.env = {name: value for name, value in lab.env.items()
                   if not name.startswith(("DD_", "OTEL_")) and not name.lower().endswith("_proxy")}

    def ruby(self, **variables: object) -> Puppet:
        """A Ruby that the agent will see, with these in its environment."""
        return Puppet(self.lab, [*self.prefix, "env", *(f"{name}={value}" for name, value in variables.items())])

    def agent(self, *arguments: object, wrapper: Sequence[object] = (), **options: Any) -> Agent:
        """`wrapper` is a command, such as env or setpriv, that executes the agent."""
        return Agent(self.lab, [*self.prefix, *wrapper], arguments, **options)

    def config(self, text: str) -> Path:
        path = self.lab.folder / "agent.yaml"
        path.write_text(text)
        return path

    def files(self, folder: Path | None = None) -> list[Path]:
        return sorted((folder or self.state / "profiles").glob("**/*.pb.gz"), key=lambda path: path.name)

    def profiles(self, folder: Path | None = None) -> list[Profile]:
        """Those in a folder, by default the agent's own, oldest first."""
        return [Profile(path) for path in self.files(folder)]


@pytest.fixture  # type: ignore[misc]
def fleet(lab: Lab) -> Iterator[Fleet]:
    with contextlib.closing(Fleet(lab)) as opened:
        yield opened
