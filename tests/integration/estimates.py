"""Checks of what is measured from random samples, or on a scheduler that others share.

Such a check has false alarms, so a miss does not end the test, and one that is marked `statistical` runs again. A rerun
never replaces a run. Each check is judged on the sum of all its runs:

    sum(low) - SIGMAS * sqrt(sum(variance)) <= sum(measured) <= sum(high) + SIGMAS * sqrt(sum(variance))

So chance shrinks, a bias stays, and a gross fault in one run is not made up for by good runs.

A check is the same in two runs if it is reached through the same lines for the same time.
"""
from __future__ import annotations

import inspect
import math
import traceback
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

SIGMAS = 4
MOST_RUNS = 6
MOST_MISSES = 3  # a check that has missed in so many single runs gets no further one
USUALLY = 2 / 3


class Miss(Exception):
    """An estimate was off, in a test that had no other fault."""


class FinalMiss(Exception):
    """An estimate was off so often that it is not chance."""


class Reading(NamedTuple):
    measured: float
    low: float
    high: float
    variance: float

    def bounds(self) -> tuple[float, float]:
        chance = SIGMAS * math.sqrt(self.variance)
        return self.low - chance, self.high + chance

    def misses(self) -> bool:
        low, high = self.bounds()
        return not low <= self.measured <= high

    def __str__(self) -> str:
        return "{:.6g}, which should be from {:.6g} to {:.6g}".format(self.measured, *self.bounds())


class Check(NamedTuple):
    place: str
    readings: list[Reading]

    def pooled(self) -> Reading:
        return Reading(*map(math.fsum, zip(*self.readings)))

    def __str__(self) -> str:
        runs = ", ".join(f"{reading.measured:.6g}" for reading in self.readings)
        return f"{self.place}: measured {self.pooled()}" + (f"; the sum of {runs}" if len(self.readings) > 1 else "")


class Pool:
    """The checks of one test, over all its runs."""

    def __init__(self) -> None:
        self.test = ""
        self.checks: dict[Hashable, Check] = {}
        self.visits: Counter[Hashable] = Counter()  # in this run
        self.latest: list[tuple[str, Reading]] = []  # likewise

    def begin_run(self, test: str) -> None:
        if test != self.test:
            self.test, self.checks = test, {}
        self.visits.clear()
        self.latest.clear()

    def add(self, reading: Reading, name: str = "") -> None:
        stack = traceback.walk_stack(inspect.currentframe())
        callers = [(Path(frame.f_code.co_filename).name, line) for frame, line in stack]
        lines = [f"{file}:{line}" for file, line in reversed(callers) if file.startswith("test_")]
        route = (*callers, name)
        self.visits[route] += 1
        place = " ".join(filter(None, [*lines, name]))
        self.checks.setdefault((route, self.visits[route]), Check(place, [])).readings.append(reading)
        self.latest.append((place, reading))

    def judge(self) -> None:
        missed = [check for check in self.checks.values() if check.pooled().misses()]
        if missed:
            is_final = any(sum(map(Reading.misses, check.readings)) >= MOST_MISSES for check in missed)
            raise (FinalMiss if is_final else Miss)("\n".join(map(str, missed)))


POOL = Pool()


def assert_near(measured: Any, truth: Any, rel: float = 0, abs: float = 0, weight: float = 0) -> None:
    """Compares two numbers, sequences or mappings. Lengths and keys must be equal, and the values are estimates.

    The larger of `rel` and `abs` allows for the method's own error, which more samples would not lessen. `weight` is
    what one independent sample stands for, and adds the error of their number: a variance of truth * weight.
    """
    if isinstance(truth, Mapping):
        assert set(measured) == set(truth), f"measured {measured}, and the truth is {truth}"
        # Any other key than a name, such as a pid, differs from run to run. Such values are paired by their order.
        pairs = [(key if isinstance(key, str) else "", measured[key], truth[key]) for key in truth]
    elif isinstance(truth, Sequence):
        pairs = [(f"[{index}]", *pair) for index, pair in enumerate(zip(measured, truth, strict=True))]
    else:
        pairs = [("", measured, truth)]
    for name, value, true in pairs:
        allowed = max(rel * math.fabs(true), abs)
        POOL.add(Reading(value, true - allowed, true + allowed, math.fabs(true) * weight), name)


def assert_between(measured: float, low: float, high: float) -> None:
    POOL.add(Reading(measured, low, high, 0))


def assert_at_least(measured: float, low: float) -> None:
    """Keep the bound near the truth: what a good run has to spare can pay for a bad run."""
    assert_between(measured, low, math.inf)


def assert_at_most(measured: float, high: float, weight: float = 0) -> None:
    """Likewise. With `weight`, as for assert_near, `high` is the most that may be expected."""
    POOL.add(Reading(measured, -math.inf, high, high * weight))


def assert_usually(happened: object) -> None:
    """For an event that the scheduler can prevent. Each run without it takes two with it."""
    assert_at_least(bool(happened), USUALLY)
