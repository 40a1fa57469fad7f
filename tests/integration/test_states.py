"""A wait's state comes from what the VM and the kernel know of it."""
import os
import subprocess
import tempfile
from collections import Counter

import pytest

from cue import record_on_cue
from estimates import assert_at_least, assert_near
from lab import ROOT
from support import rubies
from test_wall import debian_13
from variants import TWINS, with_slow

THREADS = {
    "sleeping": ("sleep", "timed sleep"),
    "waiting": ("queue", "full queue", "condition", "select", "pipe read", "pipe write", "child", "impostor"),
    "blocked": ("mutex", "monitor", "join", "timed join", "file lock"),
    "network": ("socket read", "socket gets", "socket write", "accept", "wait_readable", "connect"),
}
STATES = {name: state for state, names in THREADS.items() for name in names}
VARIANTS = [*((variant, "0") for variant in rubies.EVERY), ("3.3.6", "1"), ("4.0.6", "1")]


def usual_states(profile):
    """The state in which each of the waiting threads spent the most time, other than in getting to its wait."""
    totals = profile.by(lambda sample: (sample.labels["thread name"], sample.labels["state"]), "wall-time")
    return {name: state for (name, state), _ in reversed(totals.most_common())
            if name in STATES and state not in ("had cpu", "waiting for cpu")}


def seconds_in_states(profile, under):
    return Counter({state: total / 1e9 for state, total in profile.by("state", "wall-time", under).items()})


@pytest.mark.parametrize(("variant", "m_to_n"), with_slow(
    VARIANTS, *((variant, "0") for variant in (*TWINS, "2.6.6", "3.2.2", "3.3.6"))))
def test_waits_that_began_before_the_recording_have_their_states(lab, variant, m_to_n):
    lab.env["RUBY_MN_THREADS"] = m_to_n
    target = lab.start(lab.ruby("states.rb", variant))

    assert usual_states(lab.record("-p", target.pid, "-d", "0.2")) == STATES


@pytest.mark.parametrize(("variant", "m_to_n"), with_slow(VARIANTS, *((variant, "0") for variant in TWINS)))
def test_waits_that_begin_in_the_recording_have_their_states(lab, variant, m_to_n):
    lab.env["RUBY_MN_THREADS"] = m_to_n

    assert usual_states(lab.record("--", *lab.ruby("states.rb 0.5", variant))) == STATES


def test_waits_have_their_states_on_a_stripped_ruby(lab):
    assert usual_states(lab.record("--", *debian_13(lab, "states.rb 0.5"))) == STATES


@pytest.mark.parametrize("variant", ("2.5.7", rubies.SYSTEM))
@pytest.mark.statistical
def test_waiting_for_fsync_is_disk(lab, variant):
    with tempfile.NamedTemporaryFile(dir=ROOT / "build") as file:
        if subprocess.check_output(["stat", "-fc%T", file.name], text=True).strip() == "tmpfs":
            pytest.skip("the build folder is not on a disk")
        profile = lab.record("--", *lab.ruby(f"states_working.rb store {file.name}", variant))

    states = seconds_in_states(profile, "IO#fsync")
    assert states["disk"] > 0
    assert_at_least(states["disk"], 0.9 * (states.total() - states["had cpu"] - states["waiting for cpu"]))


def assert_held_up(profile, truth, rel=0.1):
    states = seconds_in_states(profile, "Object#compute")
    assert_at_least(truth["wall"], 1.5 * truth["cpu"])
    assert_near(states["waiting for cpu"], truth["wall"] - truth["cpu"], rel=rel)
    assert_near(states["had cpu"], truth["cpu"], rel=rel)


@pytest.mark.statistical
def test_time_lost_to_a_rival_on_the_same_core_is_waiting_for_cpu(lab):
    pin = ["taskset", "-c", min(os.sched_getaffinity(0))]
    for _ in range(2):
        lab.spawn([*pin, "sh", "-c", "while :; do :; done"])

    assert_held_up(record_on_cue(lab, "--rate", 997, "--overhead-target", "off", "--", *pin,
                                 *lab.ruby("states_working.rb compute")), lab.truth())
