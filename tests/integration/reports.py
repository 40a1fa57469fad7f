"""Writes profiles in a few words, and reads back what `report` makes of them."""
from __future__ import annotations

import gzip
import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from lab import Lab
from support import sketch
from support.profiles import Frame, Profile

MS = 10**6
SECOND = 10**9
START = 1_800_000_000 * SECOND  # 2027-01-15T08:00:00Z
TIME = {"cpu-time": "nanoseconds", "wall-time": "nanoseconds"}


def frames(names: str) -> list[Frame]:
    """From the root, with semicolons between."""
    return [Frame(name, "/app/shop.rb", 1) for name in names.split(";")]


def write(path: Path, stacks: Iterable[sketch.Stack], units: Mapping[str, str] = TIME, start: int = START,
          comments: Sequence[str] = ()) -> Path:
    """A profile of ten seconds, at 100 Hz."""
    message = Profile(sketch.write(path, stacks, units)).message
    message.time_nanos, message.duration_nanos, message.period = start, 10 * SECOND, 10 * MS
    message.period_type.unit = len(message.string_table)
    message.string_table.append("nanoseconds")
    for comment in comments:
        message.comment.append(len(message.string_table))
        message.string_table.append(comment)
    path.write_bytes(gzip.compress(message.SerializeToString()))
    return path


def document(lab: Lab, *arguments: object, kind: str = "json") -> Any:
    return json.loads(lab.run("report", "--format", kind, *arguments).stdout)


def folded(lab: Lab, *arguments: object) -> dict[str, int]:
    lines = lab.run("report", "--format", "folded", *arguments).stdout.splitlines()
    return {stack: int(value) for stack, _, value in (line.rpartition(" ") for line in lines if line[0] != "#")}


def refusal(lab: Lab, *arguments: object, **options: Any) -> str:
    result = lab.run("report", *arguments, status=2, **options)
    assert result.stdout == "" and result.stderr.count("\n") == 1, result.stderr
    return result.stderr


def speedscope_stacks(file: Any, profile: Any) -> list[tuple[str, int]]:
    names = [frame["name"] for frame in file["shared"]["frames"]]
    return [(";".join(names[frame] for frame in stack), weight)
            for stack, weight in zip(profile["samples"], profile["weights"], strict=True)]


class FirefoxThread:
    """Follows every reference in a thread's tables, as the profiler does."""

    def __init__(self, file: Any, thread: Any) -> None:
        self.strings = file["shared"]["stringArray"]
        self.categories = [category["name"] for category in file["meta"]["categories"]]
        self.facts = thread
        self.samples = [(row["time"], *self._stack(row["stack"]), row["weight"]) for row in self.rows("samples")]
        self.markers = [(self.strings[row["name"]], row["startTime"], row["endTime"], row["data"])
                        for row in self.rows("markers")]
        fields = {schema["name"]: {"type", *(field["key"] for field in schema["fields"])}
                  for schema in file["meta"]["markerSchema"]}
        assert all(set(data) <= fields[data["type"]] and start <= end for _, start, end, data in self.markers)
        times = thread["samples"]["time"]
        assert times == sorted(times)

    def rows(self, name: str) -> list[dict[str, Any]]:
        columns = {key: column for key, column in self.facts[name].items() if isinstance(column, list)}
        assert {len(column) for column in columns.values()} == {self.facts[name]["length"]}
        return [dict(zip(columns, row)) for row in zip(*columns.values())]

    def _stack(self, stack: int) -> tuple[str, str]:
        """Its names, and its leaf's category."""
        prefix, frame = (self.facts["stackTable"][column][stack] for column in ("prefix", "frame"))
        assert prefix is None or prefix < stack
        name = self.strings[self.facts["funcTable"]["name"][self.facts["frameTable"]["func"][frame]]]
        return (name if prefix is None else f"{self._stack(prefix)[0]};{name}",
                self.categories[self.facts["frameTable"]["category"][frame]])

    def weights(self) -> Counter[str]:
        totals: Counter[str] = Counter()
        for _, stack, _, weight in self.samples:
            totals[stack] += weight
        return +totals


def firefox_threads(file: Any) -> dict[str, FirefoxThread]:
    return {thread["name"]: FirefoxThread(file, thread) for thread in file["threads"]}
