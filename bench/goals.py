"""Quick figures for the cost of a sample, the start, memory, the highest rate, and how cost grows."""
import contextlib
import os
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from lab import BINARY, Lab, wait_for
from support.profiles import Profile

from . import meters, targets, twins
from .targets import ON_OTHER_CORE, Target

Figure = tuple[str, str, str]  # its name, value and goal

_HIGH_RATE_HZ = 10_000
_UNGOVERNED = ("--overhead-target", "off")
_STARTS = 9


class _Run(NamedTuple):
    """Its times are the profiler's own CPU time and BPF time together."""

    profile: Profile
    processes: int
    recording_ms: float
    whole_ms: float  # with its start, and the writing of its profile
    peak_rss_bytes: int


@contextlib.contextmanager
def _job(lab: Lab, *arguments: object, core: int = targets.TARGET_CORE) -> Iterator[Target]:
    meter = lab.folder / f"meter{core}"
    with contextlib.closing(Lab(lab.folder)) as own:
        meter.unlink(missing_ok=True)
        target = Target(own.spawn(["env", f"METER={meter}", *targets.command("jobs.rb", *arguments)],
                                  stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL).pid, meter)
        wait_for("the workload to start", target.work_done)
        os.sched_setaffinity(target.pid, {core})
        yield target


def _sample_time(lab: Lab, target: Target, rate_hz: int, seconds: float) -> Figure:
    turn = twins.take_turn(lab, lambda pid: [BINARY, "record", "--collect", "cpu", "--rate", rate_hz, *_UNGOVERNED,
                                             "-o", lab.output, "-p", pid], [target], seconds)
    return f"BPF time for 100 frames, at {rate_hz:,} Hz", f"{turn.bpf_of_target / rate_hz * 1e6:.1f} µs", "≤ 8 µs"


def _first_sample_ns(profile: Profile) -> int:
    """Only a timeline dates samples. Without one, a busy target has its first within a tick of the profile's start."""
    samples = profile.having("cpu-samples", "Truth.whole_unit")
    assert samples, "the workload was not sampled"
    return min(int(sample.labels.get("end_timestamp_ns", profile.message.time_nanos + profile.message.period))
               for sample in samples)


def _start_time(lab: Lab, target: Target, options: str) -> Figure:
    """From before the profiler is spawned, to the first CPU sample that has the workload's stack."""
    waits_ms = []
    for _ in range(_STARTS):
        began_ns = time.time_ns()
        profile = lab.record("--collect", *options.split(), "--duration", "300ms", "-p", target.pid)
        waits_ms.append((_first_sample_ns(profile) - began_ns) / 1e6)
    return f"start to first sample, `{options}`", f"{statistics.median(waits_ms):.0f} ms", "≤ 150 ms"


def _short_command(lab: Lab) -> Figure:
    def milliseconds(*command: object) -> float:
        began = time.monotonic()
        subprocess.run([str(word) for word in command], check=True, stderr=subprocess.DEVNULL)
        return (time.monotonic() - began) * 1e3

    ruby = ("ruby", "-e", 1)
    rounds = [(milliseconds(*ruby), milliseconds(BINARY, "record", "-o", lab.output, "--", *ruby))
              for _ in range(_STARTS)]
    alone, recorded = (statistics.median(pair[side] for pair in rounds) for side in (0, 1))
    return ("`record -- ruby -e 1`, over `ruby -e 1` alone",
            f"{recorded / alone:.1f}× ({recorded:.0f} and {alone:.0f} ms)", "≤ 2.2×")


def _memory(lab: Lab, target: Target, collect: str) -> tuple[float, float]:
    """Megabytes of RSS and of BPF maps, after 8 s."""
    with contextlib.closing(Lab(lab.folder)) as own:
        pid = own.spawn([BINARY, "record", "--quiet", "--collect", collect, "-o", lab.output, "-p", target.pid]).pid
        time.sleep(8)
        return meters.rss_bytes(pid) / 2**20, meters.bpf_map_bytes(pid) / 2**20


def _memory_on_rails(lab: Lab) -> list[Figure]:
    with contextlib.closing(Lab(lab.folder)) as own:
        target = targets.start(own, "requests.rb")
        (rss, maps), (all_rss, all_maps) = _memory(lab, target, "cpu"), _memory(lab, target, "all")
    return [("RSS and BPF maps on Rails, `cpu`", f"{rss + maps:.1f} MB ({rss:.1f} and {maps:.1f})", "≤ 16 MB"),
            ("RSS on Rails, `all`", f"{all_rss:.1f} MB (and {all_maps:.1f} of maps)", "≤ 25 MB")]


def _every_core(lab: Lab) -> list[Figure]:
    """The samples that are due show whether the timer kept its rate, which no count of losses would."""
    with contextlib.ExitStack() as jobs:
        pids = [jobs.enter_context(_job(lab, "deep", 100, core=core)).pid for core in os.sched_getaffinity(0)]
        began, before = time.monotonic(), sum(map(meters.cpu_seconds, pids))
        lab.run("record", "--collect", "cpu", "--rate", _HIGH_RATE_HZ, *_UNGOVERNED, "--duration", 5, "-o", lab.output,
                "--stats", lab.stats_file, "-p", ",".join(map(str, pids)))
        busy_cores = (sum(map(meters.cpu_seconds, pids)) - before) / (time.monotonic() - began)
    stats = lab.stats()
    losses = ", ".join(f"{count:,} {cause}" for cause, count in stats["losses"].items() if count)
    due = busy_cores * stats["duration_ns"] / 1e9 * _HIGH_RATE_HZ
    return [(f"samples lost at {_HIGH_RATE_HZ:,} Hz on {len(pids)} cores", losses or "0", "0"),
            ("samples taken then", f"{stats['samples']:,} of about {round(due, -3):,.0f} due", "")]


def _run(lab: Lab, pid: int, *options: object) -> _Run:
    before = os.times()
    lab.run("record", *_UNGOVERNED, *options, "-o", lab.output, "--stats", lab.stats_file, "-p", pid,
            prefix=ON_OTHER_CORE)
    after, cost = os.times(), lab.stats()["cost"]
    own_seconds = after.children_user + after.children_system - before.children_user - before.children_system
    return _Run(Profile(lab.output), lab.stats()["processes"], (cost["profiler_cpu_ns"] + cost["bpf_ns"]) / 1e6,
                own_seconds * 1e3 + cost["bpf_ns"] / 1e6, cost["profiler_peak_rss_bytes"])


def _with_processes(lab: Lab, count: int) -> _Run:
    with contextlib.closing(Lab(lab.folder)) as own:
        pid = own.spawn(["env", "GAP=1", *targets.command("crowd.rb", count)]).pid
        children = Path(f"/proc/{pid}/task/{pid}/children")
        wait_for("the crowd", lambda: len(children.read_text().split()) >= count - 1)
        return _run(lab, pid, "--duration", 6)


def _with_stacks(lab: Lab, count: int) -> _Run:
    """Each stack is sampled about twice, so that most of the cost is that of new ones."""
    with _job(lab, "stacks", count) as target:
        return _run(lab, target.pid, "--collect", "cpu", "--rate", _HIGH_RATE_HZ,
                    "--duration", 2 * count / _HIGH_RATE_HZ)


def _with_duration(lab: Lab, seconds: int) -> _Run:
    with _job(lab, "deep", 100) as target:
        return _run(lab, target.pid, "--rate", 999, "--duration", seconds)


def _growth(what: str, size: Callable[[_Run], float], small: _Run, large: _Run) -> list[Figure]:
    def times(before: float, after: float, unit: str) -> str:
        return f"{after / before:.1f}× ({before:.0f} to {after:.0f} {unit})"

    return [(f"from {size(small):,.0f} to {size(large):,.0f} {what}: CPU while recording",
             times(small.recording_ms, large.recording_ms, "ms"), "≤ 10×"),
            ("the same, with start and writing", times(small.whole_ms, large.whole_ms, "ms"), "≤ 10×"),
            ("the same, peak RSS", times(small.peak_rss_bytes / 2**20, large.peak_rss_bytes / 2**20, "MB"), "≤ 10×")]


def figures(lab: Lab) -> list[Figure]:
    with _job(lab, "deep", 100) as target:
        found = [_sample_time(lab, target, 99, seconds=8), _sample_time(lab, target, _HIGH_RATE_HZ, seconds=2),
                 *(_start_time(lab, target, options) for options in ("cpu", "cpu,wall", "cpu,wall --timeline"))]
    return [*found, _short_command(lab), *_memory_on_rails(lab), *_every_core(lab),
            *_growth("processes", lambda run: run.processes, _with_processes(lab, 20), _with_processes(lab, 200)),
            *_growth("distinct stacks", lambda run: len({sample.stack for sample in run.profile.samples}),
                     _with_stacks(lab, 4000), _with_stacks(lab, 40_000)),
            *_growth("seconds", lambda run: run.profile.seconds, _with_duration(lab, 2), _with_duration(lab, 20))]
