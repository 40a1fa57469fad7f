"""Each scenario gives rows of the table."""
import re
import statistics
import sys
import time
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from lab import BINARY, Lab, wait_for
from support import rubies
from support.profiles import Profile, Sample

from . import agent, crowd, delivery, folder, gate, goals, holders, least_sampler, native, overhead, page, patterns
from . import report, targets, twins
from .twins import Cost, Effort, Profiler

_RATE_HZ = 99
_SLEEPERS = 1000
_FAULTS_A_UNIT = 256  # in workloads/faults.rb
_FIBERS = 10_000
_PLACEHOLDERS = ("Unknown Frame", "Lost Samples", "Truncated Frames", "In native code")
# Where the threads of workloads/puma.rb begin.
_ROOT = re.compile(r"<main>|block in (Puma::(Server#run|Reactor#run|ThreadPool(#spawn_thread|::Automaton#start!))"
                   r"|ActiveRecord::.*Reaper\.spawn_thread)")


class Row(NamedTuple):
    figure: str
    ours: str
    goal: str = ""
    rbspy: str = ""


def _ours(lab: Lab, collect: str) -> Profiler:
    return lambda pid: [BINARY, "record", "--collect", collect, "--rate", _RATE_HZ, "-o", lab.output, "-p", pid]


def _cost_of_rbspy(lab: Lab, pair: list[targets.Target], effort: Effort) -> Cost | None:
    try:
        rbspy = rubies.conda_program("rbspy", "rbspy", "rbspy")
    except rubies.Missing as missing:
        print(f"leaving out rbspy: {missing}", file=sys.stderr)
        return None
    return twins.compare(lab, lambda pid: [rbspy, "record", "--silent", "--rate", _RATE_HZ, "--format", "pprof",
                                           "--file", lab.output, "--raw-file", "raw.gz", "--pid", pid], pair, effort)


def _slowdown(cost: Cost) -> str:
    return f"{cost.slowdown:+.1%} ± {cost.standard_error:.1%}"


def _own_cpu(cost: Cost) -> str:
    return f"{cost.median(lambda turn: turn.own_of_core):.2%}"


def _peak_rss(cost: Cost) -> str:
    return f"{max(turn.peak_rss_bytes for turn in cost.turns) / 2**20:.0f} MB"


def _cost_rows(cost: Cost, goal: str) -> list[Row]:
    return [Row("slowdown of the target", _slowdown(cost), goal),
            Row("BPF time, of the target's CPU", f"{cost.median(lambda turn: turn.bpf_of_target):.2%}"),
            Row("profiler's CPU, of a core", _own_cpu(cost))]


def cpu(lab: Lab, effort: Effort) -> list[Row]:
    pair = [targets.start(lab, "requests.rb") for _ in range(2)]
    ours, theirs = twins.compare(lab, _ours(lab, "cpu"), pair, effort), _cost_of_rbspy(lab, pair, effort)

    # A second of the target's CPU time is _RATE_HZ samples.
    sample_us = ours.median(lambda turn: turn.bpf_of_target) / _RATE_HZ * 1e6
    figures = [("profiler's CPU, of a core", _own_cpu, "≤ 0.2%"), ("profiler's peak RSS", _peak_rss, "≤ 25 MB"),
               ("slowdown of the target", _slowdown, "")]
    return [Row("BPF time a sample", f"{sample_us:.1f} µs", "≤ 20 µs"),
            *(Row(name, show(ours), goal, show(theirs) if theirs else "") for name, show, goal in figures)]


def floors(lab: Lab, effort: Effort) -> list[Row]:
    """By turns with the least sampler, on one process. Each recording is new, so first sights of frames count."""
    target = targets.start(lab, "context.rb")
    context = target.meter.with_suffix(".context").read_text()
    rounds = []
    samples = 0
    for _ in range(effort.rounds):
        least, ours = (twins.take_turn(lab, profiler, [target], 3 * effort.seconds) for profiler in (
            lambda pid: least_sampler.command(pid, context, _RATE_HZ), _ours(lab, "cpu")))
        own_of_target = ours.own_of_core * ours.bpf_of_target / ours.bpf_of_core
        rounds.append([share / _RATE_HZ * 1e6 for share in (least.bpf_of_target, ours.bpf_of_target, own_of_target)])
        samples += Profile(lab.output).total("cpu-samples")

    def in_floors(column: int) -> str:
        ratio, error = twins.mean_and_error([figures[column] / figures[0] for figures in rounds])
        return f"{ratio:.2f} ± {error:.2f} floors ({statistics.mean(figures[column] for figures in rounds):.1f} µs)"

    return [Row("the floor", "{:.1f} ± {:.1f} µs".format(*twins.mean_and_error([figures[0] for figures in rounds]))),
            Row("BPF time a sample", in_floors(1), "≤ 2.5"), Row("profiler's CPU a sample", in_floors(2), "≤ 1"),
            Row("samples taken", f"{samples:,}")]


def labels(lab: Lab, effort: Effort) -> list[Row]:
    """Each round is off, on, on, off, which cancels a steady drift."""
    target = targets.start_puma(lab)

    def sample_us(*flags: str) -> float:
        turn = twins.take_turn(lab, lambda pid: [*_ours(lab, "cpu")(pid), "--overhead-target", "off", *flags], [target],
                               effort.seconds)
        return turn.bpf_of_target / _RATE_HZ * 1e6

    off = ("--label-rules", "off")
    rounds = [[sample_us(*flags) for flags in (off, (), (), off)] for _ in range(effort.rounds)]
    added, error = twins.mean_and_error([(sum(on) - first - last) / 2 for first, *on, last in rounds])
    profile = lab.record("--collect", "cpu", "--rate", 999, "--duration", 2 * effort.seconds, "-p", target.pid)
    names = profile.by("trace endpoint", "cpu-samples", "Puma::Request#handle_request")
    return [Row("BPF time that labels add to a sample", f"{added:.1f} ± {error:.1f} µs", "≤ 2 µs"),
            Row("BPF time a sample without them", f"{statistics.mean(turns[0] for turns in rounds):.1f} µs"),
            Row(f"named, of {names.total():,} samples in requests", f"{1 - names[None] / names.total():.2%}", "≥ 99%")]


def _flaw(sample: Sample) -> str | None:
    placeholder = next((name for name in sample.names if name in _PLACEHOLDERS), None)
    return placeholder or (None if _ROOT.fullmatch(sample.names[-1]) else f"the root {sample.names[-1]}")


def whole(lab: Lab, effort: Effort) -> list[Row]:
    target = targets.start_puma(lab)
    profile = lab.record("--collect", "cpu", "--rate", 999, "--duration", effort.rounds * effort.seconds,
                         "-p", target.pid)
    flaws: Counter[str | None] = profile.by(_flaw, "cpu-samples")
    total = flaws.total()
    return [Row(f"whole samples, of {total:,}", f"{flaws[None] / total:.3%}", "≥ 99.9%"),
            *(Row(f"samples with {flaw}", str(count)) for flaw, count in flaws.most_common() if flaw)]


def puma(lab: Lab, effort: Effort) -> list[Row]:
    pair = [targets.start_puma(lab) for _ in range(2)]
    return _cost_rows(twins.compare(lab, _ours(lab, "cpu,wall"), pair, effort), "≤ 1%")


def everything(lab: Lab, effort: Effort) -> list[Row]:
    pair = [targets.start(lab, "requests.rb") for _ in range(2)]
    cost = twins.compare(lab, _ours(lab, "all"), pair, effort)
    return [*_cost_rows(cost, "≤ 2%"), Row("profiler's peak RSS", _peak_rss(cost), "≤ 40 MB")]


def overhead_target(lab: Lab, effort: Effort) -> list[Row]:
    return [Row(*figure) for figure in overhead.figures(lab, effort)]


def resident_growth(lab: Lab, effort: Effort) -> list[Row]:
    pair = [targets.start(lab, "requests.rb") for _ in range(2)]
    return _cost_rows(twins.compare(lab, _ours(lab, "rss"), pair, effort), "≤ 2%")


def fault_storm(lab: Lab, effort: Effort) -> list[Row]:
    """Every process pays for its faults, which a twin would hide. So recordings with and without rss alternate."""
    target = targets.start(lab, "faults.rb")
    rounds = [[twins.take_turn(lab, _ours(lab, collect), [target], effort.seconds).cpu_per_unit[0]
               for collect in ("cpu", "cpu,rss")] for _ in range(effort.rounds)]
    added_ns = twins.mean_and_error([(on - off) / _FAULTS_A_UNIT * 1e9 for off, on in rounds])
    slowdown = twins.mean_and_error([on / off - 1 for off, on in rounds])
    return [Row("time added to a page fault", "{:.0f} ± {:.0f} ns".format(*added_ns)),
            Row("slowdown of a program that only faults", "{:+.1%} ± {:.1%}".format(*slowdown), "≤ 2%")]


def ping_pong(lab: Lab, effort: Effort) -> list[Row]:
    profile = lab.record("--collect", "cpu,wall", "--", *targets.command("ping_pong.rb", 10 * effort.seconds))
    errors = []
    for kind in ("wall-time", "cpu-time"):
        totals = profile.by("thread name", kind)
        error = max((totals[name] / truth[kind] - 1 for name, truth in lab.truth().items()), key=abs)
        errors.append(Row(f"{kind} against the truth, worse thread", f"{error:+.1%}", "within 5%"))

    pair = [targets.start(lab, "ping_pong.rb") for _ in range(2)]
    return [*_cost_rows(twins.compare(lab, _ours(lab, "cpu,wall"), pair, effort), "≤ 2%"), *errors]


def sleepers(lab: Lab, effort: Effort) -> list[Row]:
    meter = lab.folder / "meter"
    target = targets.Target(lab.spawn(["env", f"METER={meter}", *targets.command("sleepers.rb", _SLEEPERS)]).pid, meter)
    wait_for("the threads to fall asleep", target.work_done)
    turn = twins.take_turn(lab, _ours(lab, "cpu,wall"), [target], 5 * effort.seconds)
    return [Row("BPF time and profiler's CPU, of a core", f"{turn.bpf_of_core + turn.own_of_core:.3%}", "< 0.1%")]


def parked_fibers(lab: Lab, effort: Effort) -> list[Row]:
    meter = lab.folder / "meter"
    command = ["env", f"METER={meter}", *targets.command("parked_fibers.rb", _FIBERS)]
    target = targets.Target(lab.spawn(command).pid, meter)
    wait_for("the fibers to be parked", target.work_done)
    turn = twins.take_turn(lab, _ours(lab, "cpu,wall"), [target], 5 * effort.seconds)
    profile = Profile(lab.output)
    parked = profile.by("thread id", "wall-time")[f"fibers-{target.pid}"] / 1e9 / profile.seconds
    started = time.monotonic()
    lab.run("snapshot", "-p", target.pid)
    return [Row("BPF time and profiler's CPU, of a core", f"{turn.bpf_of_core + turn.own_of_core:.2%}", "≤ 2%"),
            Row("their wall time against the truth", f"{parked / _FIBERS - 1:+.1%}", "within 5%"),
            Row("a snapshot of them all", f"{time.monotonic() - started:.2f} s")]


def fixed_patterns(lab: Lab, _: Effort) -> list[Row]:
    rows = []
    for variant in patterns.RUBIES:
        for heap, goal in (("fresh", "within 25%"), ("fragmented", "within 15%")):
            error, period = patterns.worst_error(lab, variant, heap)
            rows.append(Row(f"worst site, Ruby {variant}, {heap} heap", f"{error:+.1%} at period {period}", goal))
    return rows


def many_processes(lab: Lab, _: Effort) -> list[Row]:
    return [Row(*figure) for figure in crowd.figures(lab)]


def whole_heap(lab: Lab, effort: Effort) -> list[Row]:
    return [Row(*figure) for figure in holders.figures(lab)]


def html_page(lab: Lab, effort: Effort) -> list[Row]:
    return [Row(*figure) for figure in page.figures(lab, effort.rounds)]


def gate_errors(lab: Lab, effort: Effort) -> list[Row]:
    return [Row(*figure) for figure in gate.figures(lab, effort.trials)]


def native_frames(lab: Lab, effort: Effort) -> list[Row]:
    return [Row(*figure) for figure in native.figures(lab, effort)]


def quick_goals(lab: Lab, _: Effort) -> list[Row]:
    return [Row(*figure) for figure in goals.figures(lab)]


def large_report(lab: Lab, _: Effort) -> list[Row]:
    return [Row(*figure) for figure in report.figures(lab)]


def agent_folder(lab: Lab, _: Effort) -> list[Row]:
    return [Row(*figure) for figure in folder.figures(lab)]


def _agent_rows(host: str, run: agent.Run) -> list[Row]:
    cost = f"{run.own + run.bpf:.2%} ({run.own:.2%} own, {run.bpf:.2%} BPF)"
    return [Row(f"{host}: CPU, of a core", cost, "≤ 1%"),
            Row(f"{host}: peak RSS", f"{run.peak_rss_bytes / 2**20:.0f} MB", "≤ 100 MB"),
            Row(f"{host}: profiles sent, and losses", f"{run.profiles} and {run.lost}")]


def agent_cost(lab: Lab, _: Effort) -> list[Row]:
    quiet, few, many = (agent.measure(lab, *host, minutes=2) for host in ((200, 10), (20, 1), (200, 1)))
    return [*_agent_rows("200, a job every 10 s", quiet), *_agent_rows("20, a job a second", few),
            *_agent_rows("200, a job a second", many),
            Row("CPU for 200, over that for 20", f"{(many.own + many.bpf) / (few.own + few.bpf):.1f}", "≤ 10")]


def agent_soak(lab: Lab, _: Effort) -> list[Row]:
    run = agent.measure(lab, 200, gap_seconds=1, minutes=20)
    ends = [run.minutes[index] for index in (2, 9, -1)]
    return [Row("RSS at minutes 3, 10 and 20", ", ".join(f"{end.rss_bytes / 2**20:.1f} MB" for end in ends), "flat"),
            Row("descriptors then", ", ".join(str(end.descriptors) for end in ends), "flat"),
            Row("peak RSS", f"{run.peak_rss_bytes / 2**20:.0f} MB", "≤ 100 MB"),
            Row("profiles sent, and losses", f"{run.profiles} and {run.lost}")]


def pyroscope_delivery(lab: Lab, _: Effort) -> list[Row]:
    return [Row(*figure) for figure in delivery.figures(lab)]


SCENARIOS: dict[str, Callable[[Lab, Effort], list[Row]]] = {
    "cpu": cpu, "whole": whole, "puma": puma, "all": everything, "ping-pong": ping_pong, "sleepers": sleepers,
    "floors": floors, "labels": labels, "fibers": parked_fibers,
    "patterns": fixed_patterns, "native": native_frames, "goals": quick_goals,
    "page": html_page, "report": large_report, "holders": whole_heap, "folder": agent_folder,
    "gate": gate_errors, "crowd": many_processes,
    "rss": resident_growth, "target": overhead_target, "faults": fault_storm,
    "agent": agent_cost, "soak": agent_soak, "pyroscope": pyroscope_delivery,
}
