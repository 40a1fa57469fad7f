"""Whether --overhead-target holds: the whole cost of `--collect all` on each workload."""
import contextlib
import itertools
import json
import statistics
import tempfile
from collections.abc import Sequence
from pathlib import Path

from lab import BINARY, Lab

from . import targets, twins

_TARGET_PERCENT = 1  # of a core, of which a twin has half
_SETTLED_SECONDS = 6  # by then the governor has made up for what a recording overspends as it starts
WORKLOADS = {
    "Rails": "requests.rb",
    "Puma": "puma.rb",
    "allocation loop": "jobs.rb allocations",
    "1,000 frames": "jobs.rb deep 1000",
    "100 threads": "jobs.rb threads 100",
    "ping-pong": "ping_pong.rb",
    "strings of 30 KB": "buffers.rb 30000",
    "strings of 500 KB": "buffers.rb 500000",
    "page faults": "faults.rb",
}


def _figure(lab: Lab, workload: str, effort: twins.Effort, from_seconds: float) -> str:
    stats = lab.folder / "stats.json"
    pair = [targets.start_puma(lab) if workload == "puma.rb" else targets.start(lab, *workload.split())
            for _ in range(2)]
    cost = twins.compare(lab, lambda pid: [BINARY, "record", "--collect", "all", "--overhead-target", _TARGET_PERCENT,
                                           "--stats", stats, "-o", lab.output, "-p", pid],
                         pair, effort, with_gc=True, settling_seconds=from_seconds)
    own = statistics.mean(turn.own_of_core for turn in cost.turns)
    busy = cost.median(lambda turn: turn.bpf_of_core / turn.bpf_of_target) / (1 + cost.slowdown)
    last = json.loads(stats.read_text())
    allocations, seconds = last["allocations"], last["duration_ns"] / 1e9
    return (f"{cost.slowdown * busy + own:.2%} ± {cost.standard_error * busy:.2%}; "
            f"a second, {last['samples'] / seconds:.0f} CPU and "
            f"{allocations['samples'] / seconds:.0f} allocation samples; "
            f"{allocations['skipped'] / max(allocations['objects'], 1):.1%} skipped")


def figures(lab: Lab, effort: twins.Effort, names: Sequence[str] = tuple(WORKLOADS),
            starts: Sequence[float] = (twins.SETTLING_SECONDS, _SETTLED_SECONDS)) -> list[tuple[str, str, str]]:
    rows = []
    for name, start in itertools.product(names, starts):
        with contextlib.closing(Lab(Path(tempfile.mkdtemp(dir=lab.folder)))) as own:
            rows.append((f"{name}, from {start:.0f} s: of a core", _figure(own, WORKLOADS[name], effort, start),
                         f"≤ {_TARGET_PERCENT}%"))
    return rows
