"""How often `compare` is wrong, and how long it takes, on a job in the liquid gem."""
import json
import subprocess
import time
from statistics import median
from typing import NamedTuple

from lab import BINARY, Lab

from .targets import WORKLOADS

_SLOWED = "Storefront#receipt"
_UNCHANGED_PER_TRIAL = 5


class _Trial(NamedTuple):
    status: int
    blamed: str  # the function that a regression leads with
    seconds: float


def _compare(lab: Lab, scales: str) -> _Trial:
    for side, text in (("base", "1 1"), ("new", scales)):
        (lab.folder / side).mkdir(exist_ok=True)
        (lab.folder / side / "scales").write_text(text)
    start = time.monotonic()
    child = lab.spawn([BINARY, "compare", "base", "new", "--fail-above", "10%", "--max-time", "2m", "--format", "json",
                       "--", "/usr/bin/ruby", WORKLOADS / "storefront.rb"],
                      stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    stdout, stderr = child.communicate()
    if not stdout:
        raise RuntimeError(stderr)
    regressions = json.loads(stdout)["regressions"]
    return _Trial(child.returncode, regressions[0]["function"] if regressions else "", time.monotonic() - start)


def _rows(name: str, trials: list[_Trial], outcome: str, count: int, goal: str) -> list[tuple[str, str, str]]:
    seconds = [trial.seconds for trial in trials]
    return [(f"{name}: {outcome}", f"{count} of {len(trials)}", goal),
            (f"{name}: undecided", f"{sum(trial.status == 3 for trial in trials)} of {len(trials)}", ""),
            (f"{name}: median and longest time", f"{median(seconds):.0f} s and {max(seconds):.0f} s", "≤ 120 s")]


def figures(lab: Lab, trials: int) -> list[tuple[str, str, str]]:
    """Each figure's name, value and goal."""
    same = [_compare(lab, "1 1") for _ in range(_UNCHANGED_PER_TRIAL * trials)]
    one, every = ([_compare(lab, scales) for _ in range(trials)] for scales in ("1 1.2", "1.15 1"))
    return [*_rows("unchanged", same, "false alarms", sum(trial.status == 1 for trial in same), "≤ 1%"),
            *_rows("20% in a tenth", one, "caught and blamed", sum(_SLOWED in trial.blamed for trial in one), "≥ 95%"),
            *_rows("15% in every method", every, "caught", sum(trial.status == 1 for trial in every), "≥ 95%")]
