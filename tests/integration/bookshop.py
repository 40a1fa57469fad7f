"""Runs examples/bookshop as its user would, and servers for other tests of Rails."""
from __future__ import annotations

import contextlib
import re
import socket
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lab import PATIENCE, ROOT, Lab
from support import packages, rubies

FOLDER = ROOT / "examples/bookshop"
RAILS_8_RUBY = "3.4.8"


def rails_8() -> Path:
    """For GEM_PATH. Rails turns YJIT on."""
    return packages.conda_gems(RAILS_8_RUBY, "rails-8.1.3", "railties:8.1.3", "activerecord:8.1.3", "activejob:8.1.3",
                               "pg:1.6.3", "puma:7.1.0", "sidekiq:8.0.10")


def accepts(path: Path) -> bool:
    """Whether a server listens on this Unix socket yet."""
    with socket.socket(socket.AF_UNIX) as client:
        return client.connect_ex(str(path)) == 0


@contextlib.contextmanager
def _terminating(child: subprocess.Popen[Any]) -> Iterator[None]:
    """The lab's SIGKILL would leave PostgreSQL's folder and shared memory behind."""
    try:
        yield
    finally:
        child.terminate()
        child.wait(PATIENCE)


@contextlib.contextmanager
def running(lab: Lab, variant: str = rubies.SYSTEM) -> Iterator[int]:
    """Gives Puma's pid, once the app is under load."""
    run = lab.spawn([*rubies.command(variant), FOLDER / "run.rb"], stdout=subprocess.PIPE, text=True)
    with _terminating(run):
        assert run.stdout
        advice = next(filter(None, (re.search(r"record -p (\d+)", line) for line in run.stdout)), None)
        assert advice, "the bookshop did not start"
        yield int(advice[1])


@contextlib.contextmanager
def services(lab: Lab) -> Iterator[dict[str, str]]:
    """The app's database and its partner, without the app. Gives the environment variables that lead to them."""
    with _terminating(lab.start(lab.ruby("rails/services.rb"))):
        yield lab.truth()
