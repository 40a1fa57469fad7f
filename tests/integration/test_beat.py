"""Sampling keeps step with no beat in the program, and its totals stay true."""
import pytest

from cue import record_on_cue
from estimates import assert_near
from variants import with_slow

JOBS = [f"Object#{name}_job" for name in ("first", "second", "third", "fourth")]


@pytest.mark.statistical
@pytest.mark.parametrize("rate, beats", with_slow([(500, 500), (500, 250), (500, 1000), (999, 999.2)], (500, 250)))
def test_jobs_that_share_a_beat_equally_get_equal_time(lab, rate, beats):
    profile = record_on_cue(lab, "-c", "cpu", "--rate", rate, "--overhead-target", "off", "--",
                            *lab.ruby(f"beat.rb {beats} 1.2"))
    seconds = [profile.total(under=job) / 1e9 for job in JOBS]

    assert profile.total() == profile.total("cpu-samples") * (10**9 // rate)
    assert_near(sum(seconds), lab.truth()["seconds"], rel=0.05, weight=0.25 / rate)  # as in stage.assert_seconds
    assert_near(seconds, [sum(seconds) / 4] * 4, rel=0.05, weight=1 / rate)
