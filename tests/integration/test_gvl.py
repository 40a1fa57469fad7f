"""Waits for the GVL are told apart from the waits before them, and sampled waits keep their shares."""
import itertools
import os
import re

import pytest

from cue import record_on_cue
from estimates import assert_at_most, assert_near, assert_usually
from support import rubies
from support.profiles import Profile
from variants import with_slow

SOME = ("2.5.7", rubies.SYSTEM, "3.3.6", "4.0.6")
GVL = "waiting for gvl"
# Each end of a wait is known only to within a gap between the holder's samples, and a busy machine widens those.
FINE = ("--overhead-target", "off", "--rate", "997")


def gvl_waits(profile, thread, under=None):
    return [sample for sample in profile.having("wall-time", under)
            if sample.labels["state"] == GVL and sample.labels["thread name"] == thread]


def seconds(samples):
    return sum(sample.values["wall-time"] for sample in samples) / 1e9


def assert_split(profile, truth):
    states = profile.by("state", "wall-time", "Object#receive")
    slack = 0.1 * (truth["gvl"] + truth["before"]) + states["waiting for cpu"] / 1e9
    assert_near(states[GVL] / 1e9, truth["gvl"], abs=slack)
    assert_near(states["waiting"] / 1e9, truth["before"], abs=slack)


@pytest.mark.parametrize("variant, scenario", with_slow(
    itertools.product(SOME, ("after_io", "after_queue")),
    (rubies.SYSTEM, "after_io"), ("3.3.6", "after_queue"), ("4.0.6", "after_queue")))
@pytest.mark.statistical
def test_a_wait_for_the_gvl_is_split_from_the_wait_before_it(lab, variant, scenario):
    assert_split(record_on_cue(lab, *FINE, "--", *lab.ruby(f"gvl.rb {scenario}", variant)), lab.truth())


@pytest.mark.statistical
def test_a_wait_for_the_gvl_counts_in_full_while_its_holder_is_kept_off_the_cpu(lab):
    pin = ["taskset", "-c", min(os.sched_getaffinity(0))]
    lab.spawn([*pin, "sh", "-c", "while :; do :; done"])

    assert_split(record_on_cue(lab, *FINE, "--", *pin, *lab.ruby("gvl.rb after_queue", "4.0.6")), lab.truth())


@pytest.mark.parametrize("variant", with_slow(SOME, "3.3.6"))
@pytest.mark.statistical
def test_a_wait_is_blamed_on_the_thread_that_held_the_gvl(lab, variant):
    profile = record_on_cue(lab, "--", *lab.ruby("gvl.rb holders", variant))

    for holder in ("greedy", "modest"):
        blamed = [sample for sample in gvl_waits(profile, "victim") if sample.labels.get("gvl holder") == holder]
        assert_near(seconds(blamed), lab.truth()[holder], rel=0.15)


def test_the_total_wait_of_a_process_is_in_the_summary_the_comments_and_the_stats(lab):
    summary = lab.run("record", "-o", lab.output, "--stats", lab.stats_file, "--", *lab.ruby("gvl.rb holders")).stderr

    profile, pid = Profile(lab.output), lab.truth()["pid"]
    total = profile.by("state", "wall-time")[GVL]
    assert int(profile.comments[f"gvl_wait_ns.{pid}"]) == total
    assert lab.stats()["gvl_waits"] == [{"pid": pid, "wait_ns": total}]
    waited, margin, unit = re.search(r"GVL: threads waited ([\d.]+)m?s ±([\d.]+)(m?s)", summary).groups()
    assert float(waited) == pytest.approx(total / (1e6 if unit == "ms" else 1e9), abs=float(margin))


@pytest.mark.parametrize("variant", with_slow(("2.5.7", rubies.SYSTEM, "4.0.6"), rubies.SYSTEM))
@pytest.mark.statistical
def test_sampled_waits_keep_their_shares_and_a_long_one_keeps_its_stack(lab, variant):
    profile = record_on_cue(lab, "--", *lab.ruby("gvl.rb mixed", variant))

    assert_usually(lab.stats()["governor"]["drawn_waits"])
    measured = {name: profile.total("wall-time", f"Object#{name}") / 1e9 for name in lab.truth()}
    assert_near(measured, lab.truth(), rel=0.25)


@pytest.mark.parametrize("variant", SOME)
@pytest.mark.statistical
def test_a_wait_over_the_threshold_has_a_sample_of_its_own_among_thousands(lab, variant):
    profile = record_on_cue(lab, "--timeline", "--gvl-threshold", "20ms", "--", *lab.ruby("gvl.rb rare", variant))

    assert_usually(lab.stats()["governor"]["drawn_waits"])
    long = [sample for sample in gvl_waits(profile, "main", "Object#starved") if seconds([sample]) >= 0.02]
    assert_usually(sum(sample.labels.get("gvl holder") == "hog" for sample in long) >= lab.truth()["long"])
    assert_at_most(seconds(long), 1.25 * lab.truth()["at_most"])
