"""Each thread's wall time adds up to its life within the recording, under the stack where it was spent."""
import shutil

import pytest

from cue import record_on_cue
from estimates import assert_at_least, assert_at_most, assert_between, assert_near, assert_usually
from guest import debian
from lab import WORKLOADS
from support import rubies
from test_builds import DEBIAN_ARCH, with_mounted
from variants import TWINS, with_slow

SOME = ("2.5.7", rubies.SYSTEM, "4.0.6")
M_TO_N = ("3.3.6", "4.0.6")
STEADY = ("main", "asleep", "starved", "ticking")

pytestmark = pytest.mark.statistical


def debian_13(lab, workload):
    """The command for a workload on Debian 13's stripped Ruby 3.3, in a chroot."""
    root = debian.root("trixie", DEBIAN_ARCH, ["ruby"])
    shutil.copytree(WORKLOADS, lab.folder / "workloads")
    lab.env["TRUTH"] = f"/var/{lab.truth_file.name}"
    return with_mounted(lab.folder, root / "var", "chroot", root, "/usr/bin/ruby",
                        *f"/var/workloads/{workload}".split())


def wall_by(profile, label="thread name", under=None):
    return {value: total / 1e9 for value, total in profile.by(label, "wall-time", under).items()}


def assert_about(measured, seconds, slack=0.04):
    assert_near(measured, seconds, rel=0.05, abs=slack)


def delay_of(profile, name):
    """A thread's waits for a CPU. It cannot time one at its own end, and one may go to a nearby stack."""
    return wall_by(profile, lambda sample: (sample.labels["thread name"], sample.labels["state"])).get(
        (name, "waiting for cpu"), 0)


def assert_lives(profile, truth, slack=0.04):
    for name, thread in truth.items():
        allowed = slack + delay_of(profile, name)
        # Its moments before its block names it may have a sample, and with that another name.
        lived = wall_by(profile)[name]
        assert_about(lived, min(max(lived, thread["block"]), thread["life"]), allowed)
        # Time on a CPU goes to the stack of the next sample. It is long only where a virtual CPU has stalled.
        assert_about(wall_by(profile, under="Object#nap")[name], thread["nap"], allowed + thread["cpu_in_naps"])


@pytest.mark.parametrize("variant", with_slow(rubies.EVERY, *TWINS))
def test_threads_that_outlive_the_recording_each_get_its_length_and_no_other_thread_appears(lab, variant):
    target = lab.start(lab.ruby("wall_steady.rb busy", variant))
    profile = lab.record("-p", target.pid, "-d", "0.7")

    assert_about(wall_by(profile), dict.fromkeys((*STEADY, "busy"), profile.seconds), 0)
    assert_about(wall_by(profile, under="Object#hibernate"), {"asleep": profile.seconds}, 0)


@pytest.mark.parametrize("variant", SOME)
def test_a_thread_that_starts_and_ends_gets_its_life(lab, variant):
    profile = record_on_cue(lab, "--", *lab.ruby("wall_lives.rb staggered", variant))

    assert_lives(profile, lab.truth())


def assert_relay(lab, profile):
    lives = {name: life for name, life in wall_by(profile).items() if name not in ("main", "napper")}
    most = {name: truth["life"] + delay_of(profile, name) for name, truth in lab.truth().items()}
    assert_at_most(sum(lives.values()), 1.2 * sum(most.values()))
    for name, truth in lab.truth().items():
        assert_between(lives[name], 0.8 * truth["block"], 1.25 * most[name])


@pytest.mark.parametrize("variant", (*SOME, "3.2.2"))
def test_short_threads_on_a_reused_native_thread_get_only_their_own_lives(lab, variant):
    assert_relay(lab, record_on_cue(lab, "--", *lab.ruby("wall_lives.rb relay", variant)))


@pytest.mark.parametrize("variant", (rubies.SYSTEM, "3.2.2"))
def test_a_native_thread_is_seen_to_change_hands_when_few_waits_are_watched(lab, variant):
    assert_relay(lab, record_on_cue(lab, "--", *lab.ruby("wall_lives.rb relay_amid_waits", variant)))
    assert_usually(lab.stats()["governor"]["drawn_waits"])


@pytest.mark.parametrize("variant", with_slow((*SOME, "2.6.6", "3.2.2"), "2.6.6", rubies.SYSTEM))
def test_a_thread_none_of_whose_waits_was_drawn_is_still_found(lab, variant):
    profile = record_on_cue(lab, "--", *lab.ruby("wall_lives.rb heirs", variant))

    naps = wall_by(profile, under="Object#nap")
    assert_about({name: naps[name] for name in lab.truth()}, lab.truth())
    assert_at_least(wall_by(profile, "state", "Object#nap")["sleeping"], sum(lab.truth().values()))


@pytest.mark.parametrize("variant", with_slow(SOME, rubies.SYSTEM))
def test_a_forked_child_counts_from_the_fork(lab, variant):
    profile = record_on_cue(lab, "--", *lab.ruby("wall_lives.rb forked", variant))

    truth = lab.truth()
    assert_about(wall_by(profile, "pid")[truth["pid"]], truth["life"])
    assert_about(wall_by(profile, "pid", "Object#nap"), {truth["pid"]: truth["nap"]})


@pytest.mark.parametrize("variant", with_slow(SOME, rubies.SYSTEM))
def test_exec_ends_the_old_threads_and_starts_a_new_one(lab, variant):
    profile = record_on_cue(lab, "--", *lab.ruby("wall_lives.rb replaced", variant))

    truth = lab.truth()
    allowed = 0.04 + delay_of(profile, "main")
    assert_about(wall_by(profile, under="Object#before_exec"), {"main": truth["before"]}, allowed)
    assert_about(wall_by(profile, under="Object#nap"), {"main": truth["nap"], "doomed": truth["before"]}, allowed)
    assert wall_by(profile)["main"] <= profile.seconds


@pytest.mark.parametrize("variant", with_slow(SOME, rubies.SYSTEM))
def test_a_thread_with_no_ruby_frame_is_in_native_code(lab, variant):
    profile = record_on_cue(lab, "--", *lab.ruby("wall_lives.rb detached", variant))

    native = wall_by(profile, under="In native code")
    assert_about(native["(Unnamed thread from native code)"], lab.truth()["life"], 0.1)


@pytest.mark.parametrize("variant", M_TO_N)
def test_m_to_n_threads_that_start_and_end_get_their_lives(lab, variant):
    lab.env["RUBY_MN_THREADS"] = "1"
    profile = record_on_cue(lab, "--", *lab.ruby("wall_lives.rb staggered", variant))

    assert_lives(profile, lab.truth(), slack=0.1)


@pytest.mark.parametrize("load", ("idle", "busy"))
@pytest.mark.parametrize("variant", M_TO_N)
def test_m_to_n_threads_that_were_there_before_each_get_the_whole_recording(lab, variant, load):
    lab.env["RUBY_MN_THREADS"] = "1"
    target = lab.start(lab.ruby(f"wall_steady.rb {load}", variant))
    profile = lab.record("-p", target.pid, "-d", "0.7")

    names = (*STEADY, "busy") if load == "busy" else STEADY
    assert_about(wall_by(profile), dict.fromkeys(names, profile.seconds))
    assert len(wall_by(profile, "thread id")) == len(names)


@pytest.mark.parametrize("variant", with_slow(("3.1.2", rubies.SYSTEM, "4.0.6"), *TWINS))
def test_the_threads_of_ractors_get_their_lives(lab, variant):
    profile = record_on_cue(lab, "--", *lab.ruby("wall_lives.rb ractors", variant))

    for name, life in lab.truth().items():
        assert_about(wall_by(profile)[name], life, 0.1 + delay_of(profile, name))


def test_wall_time_can_be_collected_alone(lab):
    profile = record_on_cue(lab, "--collect", "wall", "--", *lab.ruby("wall_lives.rb staggered"))

    assert profile.units == {"wall-time": "nanoseconds", "wait-count": "count"}
    assert profile.default_type == "wall-time"
    assert_lives(profile, lab.truth())
    assert profile.total("wall-time", "Object#burn") > 0


@pytest.mark.parametrize("inside", ("target", "both"))
def test_lives_add_up_in_a_pid_namespace(lab, inside):
    unshare = ["unshare", "--pid", "--fork", "--mount-proc"]
    command = lab.ruby("wall_lives.rb staggered")
    profile = (record_on_cue(lab, "--", *unshare, *command) if inside == "target" else
               record_on_cue(lab, "--", *command, prefix=unshare))

    assert_lives(profile, lab.truth())


@pytest.mark.parametrize("variant", with_slow(SOME, rubies.SYSTEM))
def test_sleepers_in_another_pid_namespace_are_found(lab, variant):
    target = lab.start(["unshare", "--pid", "--fork", *lab.ruby("wall_steady.rb", variant)])
    profile = lab.record("-p", target.pid, "-d", "0.5")

    assert_about(wall_by(profile), dict.fromkeys(STEADY, profile.seconds), 0)


def test_lives_add_up_on_a_stripped_ruby(lab):
    assert_lives(record_on_cue(lab, "--", *debian_13(lab, "wall_lives.rb staggered")), lab.truth())
