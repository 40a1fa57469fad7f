"""The time and memory of `report` against those of `pprof -top`, on profiles of up to a million samples."""
import gzip
import subprocess
from collections.abc import Sequence
from operator import truediv
from pathlib import Path
from statistics import median
from typing import NamedTuple

from lab import BINARY, Lab
from support import sketch
from support.profiles import Profile, message_class

SIZES = (250_000, 500_000, 1_000_000)
_BATCH = 10_000
_METHODS = 2000
_VIEWS = ("--format summary", "--app", "--callers step_3")
_RUNS = 3  # pprof runs once, since it takes minutes
_START_NS = 1_700_000_000 * 10**9


class Cost(NamedTuple):
    cpu_seconds: float
    wall_seconds: float
    peak_bytes: float


def _write_profiles(lab: Lab) -> dict[int, Path]:
    """Each is a batch of stacks, over and over with other times. Messages laid end to end read as one."""
    timed: dict[str, str | int] = {"state": "had cpu", "end_timestamp_ns": _START_NS}
    stacks = ((frames, values, {**labels, **timed})
              for frames, values, labels in sketch.many_stacks(_BATCH, _METHODS))
    head = Profile(sketch.write(lab.output, stacks)).message
    batch = message_class()(sample=head.sample)
    del head.sample[:]

    members = [gzip.compress(head.SerializeToString())]
    for first in range(0, max(SIZES), _BATCH):
        for number, sample in enumerate(batch.sample, first):
            sample.label[-1].num = _START_NS + number * 10**7
        members.append(gzip.compress(batch.SerializeToString(), compresslevel=6))
    paths = {size: lab.folder / f"{size}.pb.gz" for size in SIZES}
    for size, path in paths.items():
        path.write_bytes(b"".join(members[:1 + size // _BATCH]))
    return paths


def _cost(lab: Lab, command: Sequence[object], times: int) -> Cost:
    """GNU time takes it: a child of this process would begin with this process's peak."""
    figures = lab.folder / "time.txt"
    runs = []
    for _ in range(times):
        subprocess.run(["time", "-o", figures, "-f", "%U %S %e %M", *map(str, command)], stdout=subprocess.DEVNULL,
                       check=True)
        user, system, wall, kilobytes = map(float, figures.read_text().split())
        runs.append(Cost(user + system, wall, kilobytes * 1024))
    return Cost._make(map(median, zip(*runs)))


def _shown(cost: Cost) -> str:
    return f"{cost.cpu_seconds:.2f} s CPU, {cost.wall_seconds:.2f} s wall, {cost.peak_bytes / 1e6:.0f} MB"


def figures(lab: Lab) -> list[tuple[str, str, str]]:
    """Each figure's name, value and goal."""
    paths = _write_profiles(lab)
    ours = {size: _cost(lab, [BINARY, "report", path], _RUNS) for size, path in paths.items()}
    least, most = min(SIZES), max(SIZES)
    theirs = _cost(lab, ["go", "tool", "pprof", "-top", "-symbolize=none", paths[most]], 1)
    views = {flags: _cost(lab, [BINARY, "report", paths[most], *flags.split()], _RUNS) for flags in _VIEWS}
    lead, growth = (Cost._make(map(truediv, *pair)) for pair in ((theirs, ours[most]), (ours[most], ours[least])))
    return [*((f"report, {size:,} samples", _shown(cost), "") for size, cost in ours.items()),
            *((f"report {flags}, {most:,} samples", _shown(cost), "") for flags, cost in views.items()),
            (f"pprof -top, {most:,} samples", _shown(theirs), ""),
            ("times as fast as pprof -top", f"{lead.cpu_seconds:.1f} by CPU, {lead.wall_seconds:.1f} by wall", "≥ 3"),
            (f"CPU time and memory for {most // least} times the samples",
             f"× {growth.cpu_seconds:.1f}, × {growth.peak_bytes:.1f}", f"× {most // least}")]
