"""rbprof-bpf beside other Ruby profilers and the floor, in one table.

Each workload runs as twins (see twins.py). In a round every profiler has a turn on each twin, so that all meet the same
drift. After a few rounds, the workload's share of the time goes to whichever small cost has the largest error,
until all are resolved.
"""
import contextlib
import math
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from typing import NamedTuple

from lab import Lab
from support import rubies
from support.receiver import Receiver

from . import floor, gems, meters, twins
from .contenders import CONTENDERS, RATE_HZ, RBSPY_VERSION, Contender, Guest, Ours, Stackprof, Tallies
from .contestants import Contestant, Failure, Workload

FLOOR = "floor"
PROFILERS = (FLOOR, *(contender.name for contender in CONTENDERS))
# The small workloads run on a Ruby that every peer supports, with the features that they strain.
WORKLOADS = {
    "rails-3.1": Workload("Rails, Ruby 3.1", rubies.SYSTEM, "contested_puma.rb", Ours.offers, share=28),
    "rails-3.4": Workload("Rails, Ruby 3.4 YJIT", "3.4.8 --yjit", "contested_puma.rb", Ours.offers, share=36,
                          warm_after=1500),
    "allocations": Workload("allocation loop", "3.4.8", "jobs.rb allocations", ("cpu", "all"), share=12),
    "deep": Workload("1,000 frames", "3.4.8", "jobs.rb deep 1000", ("cpu", "cpu,wall"), share=12),
    "threads": Workload("100 threads", "3.4.8", "jobs.rb threads 100", ("cpu", "cpu,wall"), share=12),
}
_HEADINGS = ("workload", "collects", "profiler", "samples a CPU second", "cost to the target", "of it in BPF",
             "own CPU", "total cost", "p99, and unprofiled", "added memory", "error of a share", "rounds")
_SETTLING_SECONDS = 0.5
_TURN_SECONDS = {True: 3.0, False: 0.8}  # by whether the workload is served
_FLOOR_SHARE = 0.04  # of the time
_FEWEST_ROUNDS = 2
_ROUNDS_FOR_AN_ERROR = 8
_RESOLVED_ERROR = 0.0008  # with the floor's, it is under 0.1 points


class Choice(NamedTuple):
    workloads: Sequence[str]
    profilers: Sequence[str]
    minutes: float


class Turn(NamedTuple):
    """Shares are of the profiled twin's CPU time."""

    ratio: float  # of the twins' CPU times for a unit of work
    own_share: float
    bpf_share: float
    p99_seconds: list[float]  # of each twin
    rss_bytes: int
    map_bytes: int
    profiled_cpu_seconds: float  # from the profiler's start, as are the tallies and the truth
    tallies: Tallies
    truth: dict[str, list[int]]  # of the known part, and of the whole


def _take_turn(contender: Contender, pair: Sequence[Contestant], seconds: float) -> Turn:
    """Profile the first of the twins, and meter both."""
    def read() -> list[float]:
        return [*contender.spent_seconds(), meters.cpu_seconds(profiled.target.pid)]

    def rss_lead() -> int:
        return meters.rss_bytes(profiled.target.pid) - meters.rss_bytes(pair[1].target.pid)

    profiled = pair[0]
    lead, first_truth = rss_lead(), profiled.ask("truth")
    contender.start(profiled)
    first_cpu = meters.cpu_seconds(profiled.target.pid)
    time.sleep(_SETTLING_SECONDS)
    for twin in pair:
        twin.start_timing()
    before, begun = read(), [twin.target.progress() for twin in pair]
    time.sleep(seconds)
    own, bpf, cpu = (after - start for after, start in zip(read(), before))
    # A gem may hook the collector. And under stackprof's CPU timer, Ruby's own count of the collector's time is wrong.
    with_gc = isinstance(contender, Guest)
    slowed, other = (twin.target.progress().cpu_per_unit(start, with_gc) for twin, start in zip(pair, begun))

    rss_bytes, map_bytes = contender.held_bytes()
    if isinstance(contender, Guest):
        rss_bytes = profiled.bytes_to_load[contender.name] + max(0, rss_lead() - lead)
    p99_seconds = [twin.p99_seconds() for twin in pair]
    truth = {kind: [after - start for after, start in zip(totals, first_truth[kind])]
             for kind, totals in profiled.ask("truth").items()}
    profiled_cpu = meters.cpu_seconds(profiled.target.pid) - first_cpu
    tallies = contender.stop(profiled)
    if math.isnan(slowed / other):
        raise Failure("a twin did no work in a turn")
    return Turn(slowed / other, own / cpu, bpf / cpu, p99_seconds, rss_bytes, map_bytes, profiled_cpu, tallies, truth)


def _error_of_share(turns: Sequence[Turn], kind: str) -> str:
    """In points of percentage, with the standard error that so many samples leave."""
    part, whole, samples = map(sum, zip(*(turn.tallies[kind] for turn in turns)))
    true_part, true_whole = map(sum, zip(*(turn.truth[kind] for turn in turns)))
    if not samples:
        return f"{kind}: no samples"
    truth = true_part / true_whole
    return f"{kind} {100 * (part / whole - truth):+.1f} ± {100 * math.sqrt(truth * (1 - truth) / samples):.1f}"


def _with_error(value: float, error: float) -> str:
    return f"{value:.2%} ± {error:.2%}"


def _cells(workload: Workload, contender: Contender, turns: Sequence[Turn], hertz: tuple[float, float]) -> list[str]:
    cost, error = twins.slowdown([turn.ratio for turn in turns])
    ours = isinstance(contender, Ours)
    if ours:  # Its timer interrupts both twins, so their ratio lacks it.
        cost, error = cost + hertz[0] * RATE_HZ, math.hypot(error, hertz[1] * RATE_HZ)
    own = statistics.mean(turn.own_share for turn in turns)
    own_error = statistics.stdev(turn.own_share for turn in turns) / math.sqrt(len(turns))
    rate_hz = sum(turn.tallies["cpu"].samples for turn in turns) / sum(turn.profiled_cpu_seconds for turn in turns)
    p99, unprofiled = (1e3 * statistics.median(side) for side in zip(*(turn.p99_seconds for turn in turns)))
    memory = f"{max(turn.rss_bytes for turn in turns) / 2**20:.1f} MB"
    maps = f" + {max(turn.map_bytes for turn in turns) / 2**20:.0f} MB of maps" if ours else ""
    kinds = ["cpu", "alloc"] if contender.features == "all" and not workload.is_served else ["cpu"]
    return [f"{rate_hz:.0f}", _with_error(cost, error),
            f"{statistics.mean(turn.bpf_share for turn in turns):.2%}" if ours else "",
            "in the target" if isinstance(contender, Guest) else f"{own:.2%}",
            _with_error(cost + own, math.hypot(error, own_error)),
            f"{p99:.1f}, {unprofiled:.1f} ms", memory + maps,
            ", ".join(_error_of_share(turns, kind) for kind in kinds), str(len(turns) // 2)]


class _Contest:
    """All the chosen profilers on one workload."""

    def __init__(self, lab: Lab, receiver: Receiver, workload: Workload, profilers: Sequence[str]) -> None:
        """Installs what it needs."""
        self._lab, self._receiver, self.workload = lab, receiver, workload
        self._contenders = [kind(lab, receiver, features) for features in workload.features for kind in CONTENDERS
                            if kind.name in profilers and features in kind.offers]
        self._turns: dict[Contender, list[Turn]] = {contender: [] for contender in self._contenders}
        self._reasons: dict[Contender, str] = {}
        rubies.command(workload.ruby)
        if workload.is_served:
            gems.rails(workload.release)
        for contender in self._contenders:
            try:
                contender.install(workload)
            except rubies.Missing as missing:
                self._reasons[contender] = str(missing)
            except subprocess.CalledProcessError as failure:
                self._reasons[contender] = f"installing it ended with status {failure.returncode}"

    def _running(self) -> list[Contender]:
        return [contender for contender in self._contenders if contender not in self._reasons]

    def _start_twins(self) -> list[Contestant]:
        guests = list(dict.fromkeys(contender.name for contender in self._running() if isinstance(contender, Guest)))
        pair = [Contestant(self._lab, self.workload, guests, self._receiver.url) for _ in range(2)]
        for step in (Contestant.await_boot, Contestant.await_warmth):
            for twin in pair:
                step(twin)
        return pair

    def _play_round(self, contender: Contender, pair: Sequence[Contestant]) -> None:
        try:
            self._turns[contender] += [_take_turn(contender, order, _TURN_SECONDS[self.workload.is_served])
                                       for order in (pair, pair[::-1])]
        except Failure as failure:
            self._reasons[contender] = str(failure)

    def _need(self, contender: Contender) -> float:
        """For another round. Ours have it, and the one peer that may be as cheap, whose noise could take them all."""
        turns = self._turns[contender]
        ours = [len(self._turns[other]) for other in self._running() if isinstance(other, Ours)]
        if not isinstance(contender, (Ours, Stackprof)):
            return 0
        if isinstance(contender, Stackprof) and ours and len(turns) > max(ours) / 2:
            return 0
        if len(turns) < 2 * _ROUNDS_FOR_AN_ERROR:
            return 1 / len(turns)
        return max(twins.slowdown([turn.ratio for turn in turns])[1] - _RESOLVED_ERROR, 0)

    def _row(self, contender: Contender, hertz: tuple[float, float]) -> list[str]:
        turns, reason = self._turns[contender], self._reasons.get(contender)
        if not reason and not any(turn.tallies["cpu"].samples for turn in turns):
            reason = "its profiles had no sample of the workload"
        cells = ["", f"not run: {reason}"] if reason else _cells(self.workload, contender, turns, hertz)
        return [self.workload.title, contender.features, contender.name, *cells]

    def run(self, seconds: float, hertz: tuple[float, float]) -> list[list[str]]:
        deadline = time.monotonic() + seconds
        with contextlib.closing(self._lab):
            pair = self._start_twins()
            for _ in range(_FEWEST_ROUNDS):
                for contender in self._running():
                    self._play_round(contender, pair)
            while any(map(self._need, self._running())) and time.monotonic() < deadline:
                self._play_round(max(self._running(), key=self._need), pair)
        return [self._row(contender, hertz) for contender in self._contenders]


def table(lab: Lab, choice: Choice) -> list[Sequence[str]]:
    """With its headings first. The time does not include installing."""
    rows: list[list[str]] = []
    with Receiver() as receiver:
        contests = []
        for name in choice.workloads:
            (lab.folder / name).mkdir()
            try:
                contests.append(_Contest(Lab(lab.folder / name), receiver, WORKLOADS[name], choice.profilers))
            except rubies.Missing as missing:
                rows.append([WORKLOADS[name].title, "", "", "", f"not run: {missing}"])
        # What one leaves of its time goes to those after it, so Rails comes last.
        waiting = sorted(contests, key=lambda contest: contest.workload.share)
        deadline, results = time.monotonic() + 60 * choice.minutes, {}
        hertz = floor.cost_of_a_hertz(RATE_HZ, _FLOOR_SHARE * 60 * choice.minutes)
        if FLOOR in choice.profilers:
            cost = _with_error(*(figure * RATE_HZ for figure in hertz))
            rows.append(["any", "nothing", FLOOR, str(RATE_HZ), cost, "", "", cost])
        for index, contest in enumerate(waiting):
            print(f"  {contest.workload.title}", file=sys.stderr)
            share = contest.workload.share / sum(later.workload.share for later in waiting[index:])
            results[contest] = contest.run(share * (deadline - time.monotonic()), hertz)
    rows += [row for contest in contests for row in results[contest]]
    return [_HEADINGS, *(row + [""] * (len(_HEADINGS) - len(row)) for row in rows)]


def notes(choice: Choice) -> list[str]:
    """Each peer's version, and why it lacks some rows."""
    return [f"- {kind.name} {gems.VERSIONS.get(kind.name, RBSPY_VERSION)} {kind.remark}."
            for kind in CONTENDERS if kind.remark and kind.name in choice.profilers]
