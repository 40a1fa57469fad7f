"""The lines of frames that a JIT is running."""
import pytest

from cue import record_on_cue
from estimates import assert_at_least, assert_near
from oracle import UNTHROTTLED
from support import rubies

SECONDS_A_METHOD = 0.08
RATE_HZ = 5000


def shares_by_line(profile, method):
    """Of the samples in a method and its blocks, by the line of their innermost frame there."""
    names = (f"Lines#{method}", f"block in Lines#{method}")
    lines = profile.by(lambda sample: next(frame.line for frame in sample.stack if frame.name in names), under=names[0])
    return {line: value / lines.total() for line, value in lines.items()}


@pytest.mark.parametrize("variant", ("3.4.8", *rubies.JITS))
@pytest.mark.statistical
def test_time_lands_on_the_lines_that_take_it(lab, variant):
    profile = record_on_cue(lab, *UNTHROTTLED, "--rate", RATE_HZ, "--",
                            *lab.ruby(f"jit_lines.rb {SECONDS_A_METHOD}", variant))

    assert len(lab.truth()) == 8
    for method, truth in lab.truth().items():
        shares = shares_by_line(profile, method)
        assert_near({f"{method}:{line}": shares.get(int(line), 0) for line in truth},
                    {f"{method}:{line}": share for line, share in truth.items()},
                    abs=0.1, weight=0.25 / (SECONDS_A_METHOD * RATE_HZ))


@pytest.mark.parametrize("variant", ("3.3.6 --yjit", "4.0.6 --yjit"))
@pytest.mark.statistical
def test_patched_and_reused_code_has_its_present_lines_also_in_short_processes(lab, variant):
    profile = record_on_cue(lab, *UNTHROTTLED, "--rate", RATE_HZ, "--",
                            *lab.ruby("jit_churn.rb", rubies.eager(variant)))

    leaves = profile.by(lambda sample: sample.stack[0])
    for number in range(4, 13):
        lines = {frame.line: time for frame, time in leaves.items() if frame.file == f"/generation{number}.rb"}
        assert set(lines) <= {0, 1, 2, 3, number, number + 1, number + 2}
        assert_at_least(lines.get(number, 0), 0.85 * sum(lines.values()))
