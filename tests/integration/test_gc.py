"""The collector's time is shown on the stack that triggered it, labelled, and agrees with Ruby's own count."""
import os
import resource
import signal
from pathlib import Path

import pytest

from cue import record_on_cue
from estimates import assert_at_least, assert_at_most, assert_between, assert_near, assert_usually
from lab import wait_for
from stage import Puppet, Recording
from support import rubies
from test_wall import debian_13
from variants import TWINS, with_slow

SOME = ("2.5.7", rubies.SYSTEM, "4.0.6")
LEAF = "Garbage Collection"
PROBED = ("--timeline", "--overhead-target", "off", "--rate", "997")


def collections(profile, under, kind="cpu-time"):
    return [sample for sample in profile.having(kind, under) if sample.labels.get("event") == "gc"]


def seconds(profile, kind, pid):
    return sum(sample.values[kind] for sample in collections(profile, "Object#work", kind)
               if sample.labels["pid"] == pid) / 1e9


def assert_timeline_agrees(profile, truth, tolerance=0.1):
    """Ruby counts CPU time and a pause is wall time, so they differ by what the collector waited for a CPU."""
    delay = profile.by(lambda sample: (sample.labels["pid"], sample.labels["state"]), "wall-time",
                       "Object#work")[truth["pid"], "waiting for cpu"] / 1e9
    paused = seconds(profile, "timeline", truth["pid"])
    assert_between(paused, (1 - tolerance) * truth["gc"], (1 + tolerance) * truth["gc"] + delay)


@pytest.mark.parametrize("variant", SOME)
def test_a_collection_is_a_labelled_leaf_on_the_stack_that_triggered_it(lab, variant):
    profile = record_on_cue(lab, *PROBED, "--", *lab.ruby("gc.rb causes", variant))

    for sample in profile.having():
        assert (sample.names[0] == LEAF) == (sample.labels.get("event") == "gc")
        if sample.names[0] == LEAF:
            assert (sample.labels["state"], sample.labels["thread name"]) == ("had cpu", "main")
            assert ("gc reason" in sample.labels) == sample.labels["gc type"].startswith("major")

    for kind in ("cpu-time", "timeline"):
        def usual(method, label):
            totals = profile.by(label, kind, f"Object#{method}")
            return max((value for value in totals if value), key=totals.get)

        assert {method: usual(method, "gc cause") for method in ("litter", "inflate", "request_major")} == {
            "litter": "object allocation", "inflate": "malloc()", "request_major": "GC.start()"}
        assert "stress" in profile.by("gc cause", kind, "Object#strain")
        assert (usual("request_minor", "gc type"), usual("request_major", "gc type")) == ("minor", "major")
        assert usual("request_major", "gc reason") == "requested (FORCE)"
    assert set(profile.by("gc type", under="Object#age")) >= {"major (ongoing, marking)", "major (ongoing, sweeping)"}


@pytest.mark.parametrize("variant", with_slow((*rubies.EVERY, "stripped"), *TWINS, "2.6.6", "3.2.2", "3.3.6"))
@pytest.mark.statistical
def test_the_total_agrees_with_rubys_own(lab, variant):
    command = debian_13(lab, "gc.rb total") if variant == "stripped" else lab.ruby("gc.rb total", variant)
    profile = record_on_cue(lab, *PROBED, "--", *command)

    truth = lab.truth()
    assert_near(seconds(profile, "cpu-time", truth["pid"]), truth["gc"], rel=0.1)
    assert_timeline_agrees(profile, truth)


@pytest.mark.parametrize("variant", with_slow(("2.5.7", "2.6.6", "2.7.2"), "2.5.7", "2.7.2"))
@pytest.mark.statistical
def test_where_ruby_does_not_time_incremental_steps_the_probes_agree_with_the_samples(lab, variant):
    profile = record_on_cue(lab, *PROBED, "--", *lab.ruby("gc.rb stepwise", variant))

    pid = lab.truth()["pid"]
    assert_timeline_agrees(profile, {"pid": pid, "gc": seconds(profile, "cpu-time", pid)}, tolerance=0.15)


@pytest.mark.parametrize("variant", with_slow(SOME, "2.5.7", "4.0.6"))
@pytest.mark.statistical
def test_the_total_agrees_in_each_forked_worker(lab, variant):
    profile = record_on_cue(lab, *PROBED, "--", *lab.ruby("gc.rb workers", variant))

    for truth in lab.truth():
        assert_near(seconds(profile, "cpu-time", truth["pid"]), truth["gc"], rel=0.1)
        assert_timeline_agrees(profile, truth)


@pytest.mark.statistical
def test_the_total_agrees_when_the_governor_rests_the_probes(lab):
    profile = record_on_cue(lab, "--timeline", "--rate", "499", "--", *lab.ruby("gc.rb total"))

    assert_timeline_agrees(profile, lab.truth(), tolerance=0.2)


@pytest.mark.parametrize("variant", rubies.EVERY)
def test_each_major_collection_is_one_event(lab, variant):
    profile = record_on_cue(lab, *PROBED, "--", *lab.ruby("gc.rb majors", variant))

    events = collections(profile, "Object#work", "timeline")
    assert [sample.labels["gc type"] for sample in events] == ["major"] * lab.truth()["count"]


@pytest.mark.parametrize("variant", with_slow(SOME, rubies.SYSTEM))
@pytest.mark.statistical
def test_minor_collections_within_10_ms_are_one_event(lab, variant):
    profile = record_on_cue(lab, *PROBED, "--", *lab.ruby("gc.rb minors", variant))

    events = [sample for sample in collections(profile, "Object#work", "timeline")
              if sample.labels["gc type"] == "minor"]
    ends = [sample.labels["end_timestamp_ns"] for sample in events]
    assert 1 < len(events) <= (max(ends) - min(ends)) / 10e6 + 3
    assert_usually(len(events) < lab.truth()["count"])
    # Merging drops no step. For pauses this short, it matters that Ruby's clock and ours start at different places.
    assert_at_least(sum(sample.values["timeline"] for sample in events) / 1e9, 0.75 * lab.truth()["gc"])


@pytest.mark.parametrize("variant", with_slow(SOME, rubies.SYSTEM))
@pytest.mark.statistical
def test_a_thread_that_runs_outside_the_gvl_is_not_collecting(lab, variant):
    profile = record_on_cue(lab, "--overhead-target", "off", "--rate", "499", "--",
                            *lab.ruby("gc.rb bystander", variant))

    events = profile.by("event", under="Zlib.deflate")
    assert_at_most(events["gc"], 0.1 * events[None])
    assert collections(profile, "Object#request_major")


def changed_code(pid):
    """How many bytes of the code of a process's libruby differ from those in the file."""
    [(span, offset, path)] = [(words[0], words[2], words[5]) for words in
                              map(str.split, Path(f"/proc/{pid}/maps").read_text().splitlines())
                              if words[1] == "r-xp" and "libruby" in words[-1]]
    start, end = (int(address, 16) for address in span.split("-"))
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory, open(path, "rb") as file:
        memory.seek(start)
        file.seek(int(offset, 16))
        loaded, stored = memory.read(end - start), file.read(end - start)
    return 0 if loaded == stored else sum(ours != theirs for ours, theirs in zip(loaded, stored))


@pytest.mark.parametrize("ending", (signal.SIGINT, signal.SIGKILL))
def test_probes_leave_the_program_as_it_was(lab, ending):
    with (lab.folder / "sums").open("w") as sums:
        target = lab.start(lab.ruby("gc.rb endless"), stdout=sums)
    recording = Recording(lab, "--timeline", "-p", target.pid)
    wait_for("the probes", lambda: changed_code(target.pid) > 0)
    size = (lab.folder / "sums").stat().st_size
    wait_for("some work", lambda: (lab.folder / "sums").stat().st_size > size + 20)
    recording.process.send_signal(ending)
    recording.process.wait()

    wait_for("the probes to go", lambda: changed_code(target.pid) == 0)
    assert target.poll() is None
    assert set((lab.folder / "sums").read_text().split()) == {str(sum(range(10_000)))}


def test_probes_that_could_not_be_attached_at_first_are_attached_later(lab):
    puppet = Puppet(lab)
    recording = Recording(lab, "--timeline", "-p", puppet.pid)
    wait_for("the parent's probes", lambda: changed_code(puppet.pid) > 0)
    # Enough descriptors to read a process, and too few to keep one for its probes.
    limits = resource.prlimit(recording.pid, resource.RLIMIT_NOFILE)
    in_use = len(os.listdir(f"/proc/{recording.pid}/fd"))
    resource.prlimit(recording.pid, resource.RLIMIT_NOFILE, (in_use + 16, limits[1]))
    child = puppet.ask("($child = IO.popen([RbConfig.ruby, $0], 'r+')).gets.to_i")
    puppet.ask("$child.puts('first_job'); $child.gets")
    assert changed_code(child) == 0

    resource.prlimit(recording.pid, resource.RLIMIT_NOFILE, limits)
    wait_for("the child's probes", lambda: changed_code(child) > 0)
    assert child in recording.stop().by("pid", under="Object#first_job")
