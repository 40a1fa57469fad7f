"""Wall time stays whole and unbiased when the scheduler hook cannot watch every wait, or cannot be used at all."""
import contextlib
import os
import resource
import subprocess
import time
from pathlib import Path

import pytest

from cue import record_on_cue
from estimates import assert_near, assert_usually
from lab import BINARY, PATIENCE, wait_for
from stage import is_waiting
from support import rubies
from support.profiles import Profile
from variants import with_slow

pytestmark = pytest.mark.statistical


def assert_methods(profile, truth, methods, rel):
    measured = sum(profile.total("wall-time", f"Object#{method}") for method in methods) / 1e9
    assert_near(measured, sum(truth[method] for method in methods), rel=rel)


@pytest.mark.parametrize(("variant", "m_to_n"), with_slow((("2.7.2", "0"), ("3.4.8", "0"), ("4.0.6", "1")),
                                                          ("2.7.2", "0")))
def test_short_threads_keep_their_time_beside_a_crowd_that_is_polled(lab, variant, m_to_n):
    lab.env["RUBY_MN_THREADS"] = m_to_n
    profile = record_on_cue(lab, "--", *lab.ruby("wall_crowd.rb 1000 1 40 4", variant))

    assert_methods(profile, lab.truth(), ("query", "fetch"), 0.2)
    assert_methods(profile, lab.truth(), ("doze", "slumber"), 0.1)
    assert_methods(profile, lab.truth(), ("slumber",), 0.2)
    assert_usually(m_to_n == "1" or lab.stats()["governor"]["polled"])
    ids = profile.by("thread id", "wall-time", "Object#slumber")
    assert all(name.startswith("mn-") if m_to_n == "1" else name.isdigit() for name in ids)


@pytest.mark.parametrize("variant", (rubies.SYSTEM, "3.4.8"))
def test_each_wait_of_a_short_thread_keeps_its_time_when_waits_are_drawn(lab, variant):
    profile = record_on_cue(lab, "--", *lab.ruby("wall_crowd.rb 8 0.01 20 2", variant))

    assert_methods(profile, lab.truth(), ("query",), 0.1)
    assert_methods(profile, lab.truth(), ("fetch",), 0.1)
    assert_usually(lab.stats()["governor"]["drawn_waits"])


def link_count(pid):
    """Of the BPF programs that a process has attached."""
    count = 0
    for descriptor in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(OSError):
            count += "link_type" in descriptor.read_text()
    return count


def test_wall_time_goes_on_while_the_hook_cannot_be_attached_again_and_the_user_is_told(lab):
    target = lab.start(lab.ruby("wall_storm.rb"), stdin=subprocess.PIPE)
    profiler = lab.spawn([BINARY, "record", "-q", "-o", lab.output, "--stats", lab.stats_file,
                          "--overhead-target", "0.5", "-p", target.pid], stderr=subprocess.PIPE, text=True)
    wait_for("the recording to begin", lambda: is_waiting(profiler.pid))
    links = link_count(profiler.pid)
    os.write(target.stdin.fileno(), b"storm\n")
    wait_for("the hook to be detached", lambda: link_count(profiler.pid) < links)

    limits = resource.prlimit(profiler.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(profiler.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    os.write(target.stdin.fileno(), b"calm\n")
    time.sleep(7)  # the hook is due after three windows of calm, and a profiler with no descriptors gives no sign
    resource.prlimit(profiler.pid, resource.RLIMIT_NOFILE, limits)
    wait_for("the hook to be back", lambda: link_count(profiler.pid) == links)
    target.stdin.close()
    warnings = profiler.communicate(timeout=PATIENCE)[1]

    assert profiler.returncode == 0, warnings
    assert_methods(Profile(lab.output), lab.truth(), ("rest",), 0.05)
    failures = lab.stats()["losses"]["scheduler_hook"]
    assert ("to attach the scheduler hook failed" in warnings) == (failures > 0)
    assert_usually(failures)
