"""What version 2 of Pyroscope does with a push, by its defaults, and what Grafana then draws."""
from __future__ import annotations

import json
import math
import time
from collections import defaultdict
from collections.abc import Callable

from support.backends import PyroscopeUpload, pushed_series
from support.receiver import Reply

FLUSH_SECONDS = 0.5
SERIES_AT_ONCE = 256
BURST_BYTES = 2 * 2**20
BYTES_A_SECOND = 4 * 2**20
STEP_SECONDS = 15
STATUSES = {"resource_exhausted": 429, "invalid_argument": 400}


class PyroscopeServer:
    """A receiver's `default`. It takes or refuses each series on its own, and answers after the flush that stores them.

    `objection` may give the code with which a series is refused.
    """

    def __init__(self, objection: Callable[[PyroscopeUpload], str | None] = lambda series: None) -> None:
        self.objection = objection
        self.stored: list[PyroscopeUpload] = []
        self._allowance = float(BURST_BYTES)
        self._refilled = time.monotonic()

    def _store(self, series: PyroscopeUpload) -> str | None:
        size = series.profile.message.ByteSize() + sum(len(name + value) for name, value in series.labels.items())
        if size > self._allowance:
            return "resource_exhausted"
        self._allowance -= size
        code = self.objection(series)
        if not code:
            self.stored.append(series)
        return code

    def __call__(self, body: bytes) -> Reply:
        now = time.monotonic()
        self._allowance = min(self._allowance + (now - self._refilled) * BYTES_A_SECOND, BURST_BYTES)
        self._refilled = now
        pushed = pushed_series(body)
        failed = [(index, series.id, code) for index, series in enumerate(pushed) if (code := self._store(series))]
        flushes = math.ceil((len(pushed) - len(failed)) / SERIES_AT_ONCE)
        delay = max(flushes * FLUSH_SECONDS - time.monotonic() % FLUSH_SECONDS, 0)
        if not failed:
            return Reply(delay=delay)
        message = "; ".join(f"push series with index {index} and id {name} failed: {code}: over a limit"
                            for index, name, code in failed)
        code = failed[0][2]
        return Reply(STATUSES[code], body=json.dumps({"code": code, "message": message}).encode(), delay=delay)

    def graph(self, kind: str, offset_seconds: float = 0) -> list[float]:
        """A rate for each step from the first with data to the last. A profile's whole value stands at its start."""
        steps: dict[int, float] = defaultdict(float)
        for series in self.stored:
            if kind in series.profile.units:
                step = math.ceil((series.profile.message.time_nanos / 1e9 - offset_seconds) / STEP_SECONDS)
                steps[step] += series.profile.total(kind) / STEP_SECONDS
        return [steps[step] for step in range(min(steps), max(steps) + 1)]
