"""Runs examples/bookshop as its user would."""
from __future__ import annotations

import contextlib
import re
import signal
import subprocess
from collections.abc import Iterator

from lab import PATIENCE, ROOT, Lab
from support import rubies

FOLDER = ROOT / "examples/bookshop"


@contextlib.contextmanager
def running(lab: Lab, variant: str = rubies.SYSTEM) -> Iterator[int]:
    """Gives Puma's pid, once the app is under load."""
    run = lab.spawn([*rubies.command(variant), FOLDER / "run.rb"], stdout=subprocess.PIPE, text=True)
    try:
        assert run.stdout
        advice = next(filter(None, (re.search(r"record -p (\d+)", line) for line in run.stdout)), None)
        assert advice, "the bookshop did not start"
        yield int(advice[1])
    finally:
        run.send_signal(signal.SIGTERM)
        run.wait(PATIENCE)
