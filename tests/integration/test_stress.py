"""Attempts to break the profiler. `make test` runs the quick subset, and `make stress` all. See docs/stress.md."""
import errno
import re
import signal
import time

import pytest

from estimates import assert_at_least, assert_near
from stress import EVERYTHING, TRIALS, VARIANTS, Plan, Profiler, Target, lost, total, trials
from stress_maps import ids_in, make_room, use_up
from support.profiles import Profile

pytest_plugins = ["stress"]

COMPACTING = [variant for variant in VARIANTS if not variant.startswith("2.")]
SECONDS = 2 if TRIALS else 0.8  # of a target's CPU time


def endure(host, *jobs):
    target = Target(host, *jobs)
    profiler = Profiler(host, [target])
    target.work(SECONDS)
    return profiler.conclude(target)


@trials(quick=Plan(mode="agent"))
def test_a_storm_of_forks_and_threads_adds_up(host):
    profiles = endure(host, "forks", "threads")
    assert len({pid for profile in profiles for pid in profile.by("pid")}) > 5


@trials()
def test_a_storm_of_execs_adds_up(host):
    profiles = endure(host, "execs")
    assert any(profile.total(under="Object#print_share") for profile in profiles)


@trials()
def test_what_has_ended_or_executed_keeps_no_room_in_the_maps(host):
    target = Target(host, "execs", "forks", "threads")
    profiler = Profiler(host, [target])
    target.work(SECONDS)
    for name in ("processes", "threads", "backfilled"):
        profiler.await_that(f"only the living to be in {name}", lambda: all(
            host.path(f"/proc/{number}").exists() for number in ids_in(profiler.process.pid, name)))
    profiler.conclude(target)


@trials()
def test_more_processes_than_can_have_probes_add_up(host):
    profiles = endure(host, "crowd")
    assert len({pid for profile in profiles for pid in profile.by("pid")}) > 64


@trials(quick=Plan("3.4.8 --yjit", "host"))
def test_targets_may_be_stopped_and_killed_at_any_moment(host):
    survivor, *victims = targets = [Target(host, "plain", "threads", "gc_stress") for _ in range(5 if TRIALS else 3)]
    profiler = Profiler(host, targets)
    seconds = 0
    for victim in victims:
        victim.go()
        for _ in range(3):
            victim.use(host.random.uniform(0, SECONDS / 8))
            victim.process.send_signal(signal.SIGSTOP)
            time.sleep(host.random.uniform(0, 0.05))
            victim.process.send_signal(signal.SIGCONT)
        if host.random.random() < 0.5:
            victim.process.send_signal(signal.SIGSTOP)
        seconds += victim.kill(signal.SIGKILL)
    survivor.work(0.2)
    seconds += survivor.seconds()
    survivor.process.send_signal(signal.SIGSTOP)
    assert profiler.end() == 0, profiler.log
    survivor.process.send_signal(signal.SIGCONT)
    survivor.check_unharmed()
    profiler.check_total(seconds)


@trials()
def test_a_collection_at_every_allocation_adds_up(host):
    profiles = endure(host, "gc_stress")
    assert any(profile.by("gc cause")["stress"] for profile in profiles)


@trials(quick=Plan("3.4.8"), variants=COMPACTING)
def test_code_that_is_reloaded_and_compacted_keeps_its_own_names(host):
    check_generations(endure(host, "reloading", "compaction"))


@trials()
def test_code_that_is_reloaded_keeps_its_own_names(host):
    check_generations(endure(host, "reloading"))


def check_generations(profiles):
    frames = {frame for profile in profiles for sample in profile.samples for frame in sample.stack
              if re.search(r"run\d+$", frame.name)}
    assert len(frames) > 10
    assert [frame for frame in frames if len(set(re.findall(r"\d+", f"{frame.name} {frame.file}"))) != 1] == []


def overflow(host, *jobs, full_maps=()):
    target = Target(host, *jobs)
    profiler = Profiler(host, [target], "--rate", 9973, "--overhead-target", "off")
    for name in full_maps:
        use_up(profiler.process.pid, name)
    target.go()
    target.use(host.random.uniform(0.05, 0.3))
    with profiler.stalled():
        target.use(SECONDS)
    target.use(0.2)
    target.halt()
    return profiler.conclude(target)


@trials(quick=Plan(mode="agent"))
def test_what_a_stalled_profiler_loses_is_counted(host):
    assert lost(overflow(host, "deep", "deep_forks"), "buffer_full") > 0


@trials()
def test_rubies_that_come_and_go_while_the_profiler_is_stalled_are_counted(host):
    assert lost(overflow(host, "deep", "execs"), "unexamined") > 0


@trials()
def test_samples_that_are_lost_with_no_room_to_note_whose_they_were_are_counted(host):
    assert lost(overflow(host, "deep", "deep_forks", full_maps=["losses"]), "buffer_full") > 0


def crowd_out(host, maps, *jobs, options=()):
    """A target, and a profiler that has no room for more in those maps."""
    target = Target(host, *jobs)
    profiler = Profiler(host, [target], *options)
    for name in maps:
        use_up(profiler.process.pid, name)
    return target, profiler


@trials(quick=Plan())
def test_children_that_find_the_process_table_full_are_counted(host):
    target, profiler = crowd_out(host, ["processes"], "forks")
    target.work(SECONDS)
    profiles = profiler.conclude(target)
    assert lost(profiles, "process_table_full") > 0
    assert "to follow a process found no room" in profiler.log


@trials()
def test_a_child_that_found_the_process_table_full_is_taken_in_when_there_is_room(host):
    target, profiler = crowd_out(host, ["processes"], "worker")
    target.work(SECONDS / 4)
    make_room(profiler.process.pid, "processes", 8)
    target.work(SECONDS)
    assert total(profiler.conclude(target), under="Object#serve") > 0


@trials()
def test_threads_that_find_their_table_full_keep_their_wall_time_and_their_stacks(host):
    """The governor would leave some twenty polls, which are too few for a share."""
    target, profiler = crowd_out(host, ["threads"], "plain", "plain", "forks", options=["--overhead-target", "off"])
    target.work(SECONDS)
    profiles = profiler.conclude(target)
    assert lost(profiles, "thread_table_full") > 0
    assert "to time a thread found no room" in profiler.log
    assert_at_least(total(profiles, "wall-time", "Jobs.plain"), total(profiles, under="Jobs.plain") / 2)


@trials()
def test_long_waits_that_cannot_be_noted_are_counted(host):
    target, profiler = crowd_out(host, ["backfilled"], "naps", options=["--overhead-target", "1"])
    target.go()
    profiler.await_that("the loss", lambda: lost(list(map(Profile, profiler.files())), "thread_table_full"))
    target.halt()
    profiler.conclude(target)
    assert "to time a thread found no room" in profiler.log


def check_allocations_have_no_room(host, name, spare, reason):
    """The target starts after the profiler, since one that is there first has its room."""
    profiler = Profiler(host, [], *EVERYTHING.split())
    use_up(profiler.process.pid, name, spare)
    target = Target(host, "plain")
    target.work(SECONDS)
    profiles = profiler.conclude(target)
    assert reason in profiler.log
    assert total(profiles, "alloc-samples", "Skipped Samples") == total(profiles, "alloc-samples")
    assert_near(total(profiles, "alloc-samples"), target.allocations, rel=0.15)


@trials(modes=["host", "agent"])
def test_allocations_with_no_room_for_their_heap_are_counted(host):
    check_allocations_have_no_room(host, "heaps", 0, "there are too many processes")


@trials(modes=["host", "agent"])
def test_allocations_with_no_room_for_all_their_sites_are_counted(host):
    check_allocations_have_no_room(host, "sites", host.random.randint(0, 3), "too many different Ruby binaries")


@trials()
def test_objects_with_no_room_to_be_tracked_are_counted(host):
    target, profiler = crowd_out(host, ["spare_chunks"], "plain", "forks", options=EVERYTHING.split())
    target.work(SECONDS)
    assert lost(profiler.conclude(target), "tracked_objects") > 0
    assert "could not be followed" in profiler.log


@trials()
def test_a_storm_with_every_map_nearly_full_adds_up(host):
    target = Target(host, "forks", "threads", "execs", "reloading")
    profiler = Profiler(host, [target], *EVERYTHING.split())
    for name in ("processes", "threads", "backfilled", "losses", "sites", "heaps", "spare_chunks"):
        use_up(profiler.process.pid, name, host.random.randint(0, 4))
    target.work(SECONDS)
    assert lost(profiler.conclude(target), "process_table_full") > 0


@trials()
def test_children_that_end_between_two_governed_samples_add_up(host):
    target = Target(host, "deep", "deep", "deep", "deep_forks")
    profiler = Profiler(host, [target], "--overhead-target", "0.1")
    target.work(SECONDS)
    assert any(profile.total(under="Skipped Samples") for profile in profiler.conclude(target))


@trials()
def test_a_profiler_with_a_cpu_quota_adds_up(host):
    target = Target(host, "deep", "forks", "reloading")
    profiler = Profiler(host, [target])
    group = host.throttle(profiler.process.pid, host.random.randint(2, 5))
    target.work(SECONDS)
    (group.parent / "cgroup.procs").write_text(str(profiler.process.pid))
    profiler.conclude(target)
    assert not re.search(r"^nr_throttled 0$", (group / "cpu.stat").read_text(), re.MULTILINE)


@trials(quick=Plan())
def test_a_profiler_that_is_killed_leaves_no_probe_and_does_not_disturb_another(host):
    target = Target(host, "plain", "gc_stress", "forks")
    victim = Profiler(host, [target], *EVERYTHING.split())
    target.await_probes()
    survivor = Profiler(host, [target])
    target.work(SECONDS / 2)
    target.go()
    target.use(host.random.uniform(0, 0.3))
    assert victim.end(signal.SIGKILL) == -signal.SIGKILL, victim.log
    target.use(SECONDS / 2)
    target.halt()
    survivor.conclude(target)
    victim.profiles()


@trials()
def test_two_profilers_of_one_process_each_add_up(host):
    target = Target(host, "plain", "forks", "reloading")
    first, second = Profiler(host, [target]), Profiler(host, [target])
    target.work(SECONDS)
    assert first.end() == 0, first.log
    first.check_total(target.seconds())
    target.work(SECONDS / 2)
    second.conclude(target)


@trials(quick=Plan(mode="agent"))
def test_a_profiler_that_is_killed_leaves_no_probe_and_only_whole_files(host):
    target = Target(host, "plain", "forks")
    profiler = Profiler(host, [target], *EVERYTHING.split())
    target.await_probes()
    target.work(0.1)
    profiler.await_that("a profile", profiler.files)
    target.go()
    target.use(host.random.uniform(0, SECONDS / 2))
    assert profiler.end(signal.SIGKILL) == -signal.SIGKILL, profiler.log
    target.halt()
    target.check_unharmed()
    assert profiler.profiles()


@trials()
def test_a_low_limit_on_descriptors_is_refused_in_one_line_or_does_no_harm(host):
    """The limits rise in small steps, until a few have been enough."""
    limit, enough = host.random.randint(5, 8), 0
    target = Target(host, "plain", "forks", "execs")
    while enough < 3:
        profiler = Profiler(host, [target], wrapper=["prlimit", f"--nofile={limit}:{limit}"])
        if profiler.process.poll() is None:
            target.work(SECONDS / 2)
            profiler.conclude(target)
            target = Target(host, "plain", "forks", "execs")
            enough += 1
        else:
            assert profiler.end() == (2 if profiler.is_agent else 125), profiler.log
            assert re.fullmatch(r".*(Too many open files|ulimit -n).*\n", profiler.log), limit
        limit += host.random.randint(1, 8)
    target.check_unharmed()


def fill(path):
    with pytest.raises(OSError) as raised, path.open("wb", buffering=0) as ballast:
        for _ in range(1024):
            ballast.write(bytes(4096))
    assert raised.value.errno == errno.ENOSPC


def on_small_disk(host):
    """A target, and a profiler that has written its first profile to the disk."""
    disk = host.folder("disk")
    host.shell(f"mount -t tmpfs -o size=2m small {disk}")
    target = Target(host, "plain", "reloading")
    profiler = Profiler(host, [target], folder=disk)
    target.work(0.2)
    profiler.await_that("a profile", profiler.files)
    return target, profiler, host.path(disk / "ballast")


@trials(quick=Plan(), modes=["pid", "host"])
def test_a_recording_on_a_full_disk_goes_elsewhere_and_loses_nothing(host):
    target, profiler, ballast = on_small_disk(host)
    fill(ballast)
    target.work(SECONDS / 2)
    profiler.await_that("the error", lambda: re.search("No space left on device.*the profile is in", profiler.log))
    ballast.unlink()
    target.work(SECONDS / 4)
    seconds = target.seconds()
    assert profiler.end() == 125, profiler.log
    target.check_unharmed()
    profiler.check_total(seconds)


@trials(modes=["agent"])
def test_the_agent_tells_of_a_full_disk_and_goes_on_when_there_is_room(host):
    target, profiler, ballast = on_small_disk(host)
    target.go()
    fill(ballast)
    profiler.await_that("the warning", lambda: re.search("disk is full|No space left", profiler.log))
    ballast.unlink()
    before = set(profiler.files())
    profiler.await_that("another profile", lambda: set(profiler.files()) - before)
    target.halt()
    assert profiler.end() == 0, profiler.log
    target.check_unharmed()
    assert profiler.profiles()
