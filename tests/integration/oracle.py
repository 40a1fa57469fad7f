"""Compares recorded stacks with Ruby's own backtraces, for workloads that use workloads/hold.rb."""
import functools
import json
import os
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cue import record_on_cue
from estimates import assert_at_most
from lab import WORKLOADS, Lab
from support import rubies
from support.profiles import Frame, Profile, Sample

Stack = tuple[Frame, ...]

# For the tests that need many samples from a short run.
UNTHROTTLED = ("--overhead-target", "off", "--collect", "cpu")
HIGH_RATE = (*UNTHROTTLED, "--rate", "10000")
LABELLING_RUBY = "3.4.8"


@functools.cache
def labels(workload: str) -> dict[str, list[str]]:
    """For each hold, the labels that Ruby 3.4 gives its frames."""
    with tempfile.TemporaryDirectory() as folder:
        truth = Path(folder) / "truth.json"
        subprocess.run([*rubies.command(LABELLING_RUBY), WORKLOADS / workload], check=True, cwd=folder,
                       env={**os.environ, "TRUTH": str(truth), "LANG": "C.UTF-8"})
        return {hold: [frame[0] for frame in stack] for hold, stack in json.loads(truth.read_text()).items()}


def expected_stacks(workload: str, truth: Any) -> dict[str, Stack]:
    """Ruby 3.4's labels, with the files and lines of the Ruby that ran."""
    return {hold: tuple(Frame(label, *frame[1:]) for label, frame in zip(names, truth[hold], strict=True))
            for hold, names in labels(workload).items()}


def whole_samples(profile: Profile, under: str | None = None) -> list[Sample]:
    """BPF cannot read a page while the kernel moves it, so the promise is that 99.9% of samples are whole."""
    unread = profile.by(lambda sample: "Unknown Frame" in sample.names, "cpu-samples", under)
    print(*profile.having(under="Unknown Frame"), sep="\n")  # shown if the test fails
    assert_at_most(unread[True], unread.total() / 1000, weight=1)
    return [sample for sample in profile.having(under=under) if "Unknown Frame" not in sample.names]


def held_stacks(profile: Profile) -> dict[str, set[Stack]]:
    """For each hold, every whole stack that was seen below it."""
    stacks = defaultdict(set)
    for sample in whole_samples(profile, "Object#hold"):
        if "Object#burn" in sample.names:
            stacks[str(sample.labels["thread name"])].add(sample.stack[sample.names.index("Object#hold") + 1:])
    return dict(stacks)


def assert_same_stacks(seen: dict[str, set[Stack]], expected: dict[str, Stack]) -> None:
    wrong = [f"{hold}:\n  expected {stack}\n" + "".join(f"  seen     {other}\n" for other in seen.get(hold, ()))
             for hold, stack in expected.items() if seen.get(hold) != {stack}]
    assert not wrong, "".join(wrong)


def assert_frames_are_rubys(lab: Lab, ruby: Sequence[object], *options: object, folder: Path = WORKLOADS) -> None:
    """Records frames.rb, which the command `ruby` finds in `folder`."""
    profile = record_on_cue(lab, *HIGH_RATE, "--no-native-filenames", *options, "--", *ruby, folder / "frames.rb")
    assert_same_stacks(held_stacks(profile), expected_stacks("frames.rb", lab.truth()))


def names_of(sample: Sample) -> tuple[str, ...]:
    """A sample's frame names, leaf first, without the collector's leaf."""
    return tuple(name for name in sample.names if name != "Garbage Collection")
