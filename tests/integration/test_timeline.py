"""With --timeline, samples keep the time at which they ended, by the system clock."""
import pytest

from cue import record_on_cue
from estimates import assert_near
from support import rubies

STEPS = {"compute": "cpu-time", "doze": "wall-time", "collect": "timeline"}
WORKLOAD = f"timeline.rb {' '.join(STEPS)}"


def end_times(profile, kind, under=None):
    return [sample.labels["end_timestamp_ns"] / 1e9 for sample in profile.having(kind, under)]


def assert_timed(profile, truth, steps, slack=0.02):
    for step, kind in steps.items():
        began, ended = truth[step]
        times = end_times(profile, kind, f"Object#{step}")
        assert began - slack <= min(times) and max(times) <= ended + slack, step


@pytest.mark.parametrize("variant", ("2.5.7", rubies.SYSTEM, "4.0.6"))
def test_each_sample_has_the_time_at_which_it_happened(lab, variant):
    profile = record_on_cue(lab, "--timeline", "--", *lab.ruby(WORKLOAD, variant))

    assert_timed(profile, lab.truth(), STEPS)
    start, length = profile.message.time_nanos, profile.message.duration_nanos
    assert all(start <= sample.labels["end_timestamp_ns"] <= start + length for sample in profile.samples)


@pytest.mark.parametrize("inside", ("target", "both"))
@pytest.mark.statistical
def test_times_are_right_in_a_time_namespace(lab, inside):
    unshare = ["unshare", "--time", "--fork", "--monotonic", "86400", "--boottime", "172800"]
    command = lab.ruby(WORKLOAD)
    profile = (record_on_cue(lab, "--timeline", "--", *unshare, *command) if inside == "target" else
               record_on_cue(lab, "--timeline", "--", *command, prefix=unshare))

    assert_timed(profile, lab.truth(), STEPS)
    began, ended = lab.truth()["doze"]
    assert_near(profile.total("wall-time", "Object#doze") / 1e9, ended - began, rel=0.05)


def test_without_the_flag_nothing_has_a_time(lab):
    profile = record_on_cue(lab, "--", *lab.ruby("timeline.rb collect"))

    assert "timeline" not in profile.units
    assert not any("end_timestamp_ns" in sample.labels for sample in profile.samples)
