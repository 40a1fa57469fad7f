"""Large strings, arrays and hashes are found however rare they are, under the stack that made them, and count once."""
import math
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from estimates import assert_near, assert_usually
from lab import WORKLOADS, wait_for
from memory import CLASS, LIVE, LIVE_BYTES, Probed, matrix
from stage import Recording, is_waiting

ALLOCATED_BYTES = "alloc-size"
JOBS = ("repeated", "just_large", "interpolated", "appended", "inflated", "filled", "pushed", "indexed", "copied")
WHOLE = ("--collect", "heap", "--overhead-target", "off")
GOVERNED = ("--collect", "heap", "--overhead-target", "2%")


def malloc_is_probed(pid: int) -> bool:
    smaps = Path(f"/proc/{pid}/smaps").read_text()
    pattern = r" r-xp .*(?:libc\.so|malloc[^/\n]*\.so).*\n(?:.*\n)*?Anonymous: +(\d+)"
    return any(int(size) for size in re.findall(pattern, smaps))


def probed(lab, *options, **keywords) -> Probed:
    ruby = Probed(lab, *options, **keywords)
    wait_for("the probes in malloc", lambda: malloc_is_probed(ruby.pid) and is_waiting(ruby.recording.pid))
    ruby.ask("require File.expand_path('buffer_jobs', File.dirname($0))")
    return ruby


def check_jobs(ruby: Probed) -> None:
    sizes = {job: ruby.ask(f"keep_large(:{job}, 20)") for job in JOBS}
    made = {job: sizes[job] for job in ("repeated", "filled", "copied")}
    # Up to Ruby 2.6, Hash#dup copies the table, and then rehashes it into another.
    made["copied"] *= ruby.ask("RUBY_VERSION < '2.7' ? 2 : 1")
    ruby.ask("GC.start")
    profile = ruby.recording.stop()

    # A stale word on the machine's stack may keep a few of those that were dropped.
    assert {job: profile.total(LIVE_BYTES, f"Object#{job}") for job in JOBS} == pytest.approx(sizes, rel=0.2)
    assert {job: profile.total(ALLOCATED_BYTES, f"Object#{job}") / 2 for job in made} == pytest.approx(made, rel=0.1)


@matrix("system", "4.0.6")
def test_large_objects_have_rubys_sizes_under_the_stacks_that_made_them(lab, variant):
    check_jobs(probed(lab, *WHOLE, variant=variant))


@matrix("system", "4.0.6")
def test_a_buffer_that_is_cleared_at_once_was_allocated_and_one_of_c_was_not(lab, variant):
    jobs = ("cleared_string", "cleared_again", "cleared_array")
    ruby = probed(lab, *WHOLE, variant=variant)
    for job in jobs:
        ruby.ask(f"50.times {{ {job} }}")
    ruby.ask("require 'fiddle'; malloc_for_nobody(500); GC.start")
    profile = ruby.recording.stop()

    allocated = {job: profile.total(ALLOCATED_BYTES, f"Object#{job}") for job in jobs}
    assert allocated == pytest.approx(dict.fromkeys(jobs, 50 * 200_000), rel=0.15)
    assert sum(profile.total(LIVE_BYTES, f"Object#{job}") for job in jobs) < 200_000
    assert profile.total(ALLOCATED_BYTES, "Object#malloc_for_nobody") < 500 * 20_000 / 5


def test_large_objects_are_found_with_jemalloc(lab):
    check_jobs(probed(lab, *WHOLE, variant="3.4.8", environment=["LD_PRELOAD=libjemalloc.so.2"]))


@pytest.mark.parametrize("options", [WHOLE, (*WHOLE, "--alloc-exact")], ids=["sampled", "exact"])
def test_a_buffer_that_is_shared_or_has_grown_counts_once(lab, options):
    ruby = probed(lab, *options)
    before = ruby.ask("GC.start; ObjectSpace.memsize_of_all(String)")
    ruby.ask("shared_three_ways; add_to_journal(20); keep_large(:repeated, 10)")
    after = ruby.ask("GC.start; ObjectSpace.memsize_of_all(String)")
    profile = ruby.recording.stop()

    methods = ("shared_three_ways", "add_to_journal", "keep_large")
    found = sum(profile.total(LIVE_BYTES, f"Object#{method}") for method in methods)
    assert found == pytest.approx(after - before, rel=0.04)


def test_an_object_older_than_the_recording_is_found_where_it_grew(lab):
    ruby = probed(lab, *WHOLE)
    ruby.ask("$journal = String.new; 4.times { GC.start }")
    size = ruby.ask("add_to_journal(20)")
    ruby.ask("litter(50_000); GC.start")

    assert ruby.recording.stop().total(LIVE_BYTES, "Object#add_to_journal") == pytest.approx(size, rel=0.01)


@pytest.mark.statistical
def test_rare_large_objects_lead_the_summary_and_the_report_at_the_default_overhead(lab):
    ruby = probed(lab, *GOVERNED)
    size = ruby.ask("leak_rarely(100)")
    ruby.ask("GC.start")
    profile = ruby.recording.stop()

    # Each has a sample of its own, unless the machine is so slow that the weights rise.
    assert_near(profile.total(LIVE_BYTES, "Object#repeated"), size, rel=0.1, weight=size / 100)
    assert_near(profile.total(LIVE, "Object#repeated"), 100, rel=0.1, weight=1)
    assert profile.total(ALLOCATED_BYTES, "Object#repeated") > profile.total(ALLOCATED_BYTES, "Object#litter")
    assert profile.default_type == LIVE_BYTES
    summary = ruby.recording.log.read_text()
    assert re.search(r"^ retained .*\n +\d.*MB .*buffer_jobs.rb:\d+ in Object#repeated$", summary, re.MULTILINE)


@pytest.mark.statistical
def test_a_size_that_only_c_has_asked_for_still_counts_once_objects_own_it(lab):
    ruby = probed(lab, "--collect", "heap", "--overhead-target", "20%")
    ruby.ask("malloc_for_nobody(500)")
    size = ruby.ask("keep_large(:just_large, 1000)")
    ruby.ask("GC.start")

    assert_near(ruby.recording.stop().total(LIVE_BYTES, "Object#just_large"), size, rel=0.1, weight=size / 100)


@pytest.mark.statistical
def test_a_flood_of_buffers_has_its_true_bytes_and_a_leak_within_it_is_found(lab):
    ruby = probed(lab, "--collect", "heap", "--overhead-target", "5%")
    size, leaked = ruby.ask("flood_with_buffers(3)")
    ruby.ask("GC.start")
    profile = ruby.recording.stop()

    found = profile.total(ALLOCATED_BYTES, "Object#flood_with_buffers")
    units = {"-variance": 1e6, "-large-variance": 1e12, "-step-variance": 1e6, "-large-step-variance": 1e18}
    margin = 2 * math.sqrt(sum(unit * profile.total(ALLOCATED_BYTES + suffix, "Object#flood_with_buffers")
                               for suffix, unit in units.items()))
    assert_usually(abs(found - size) < margin + size / 10 and margin < size)
    assert_usually(leaked / 5 < profile.total(LIVE_BYTES, "Object#leak_in_flood") < leaked * 5)


@pytest.mark.statistical
@matrix("system")
def test_the_heap_is_right_while_minor_collections_are_too_many_to_follow(lab, variant):
    ruby = probed(lab, "--collect", "heap", "--overhead-target", "0.5%", variant=variant)
    ruby.ask("keep_for_now(50_000); 4.times { GC.start }")
    leaked, dropped = ruby.ask("storm(2); let_go; GC.start; sizes = leak_in_storm(20); GC.start; sizes")
    profile = ruby.recording.stop()

    assert_usually(lab.stats()["allocations"]["skipped_minor_gcs"])
    assert_usually(lab.stats()["losses"]["tracked_objects"] == 0)
    # By class, since these methods also make call caches and an array that do stay.
    classes = profile.by(CLASS, LIVE)
    assert_usually(classes["Kept"] + classes["Litter"] == 0)
    assert profile.total(LIVE_BYTES, "Object#filled") <= dropped / 4
    assert_near(profile.total(LIVE_BYTES, "Object#repeated"), leaked, rel=0.1, weight=leaked / 100)
    assert_near(profile.total(ALLOCATED_BYTES, "Object#filled"), dropped, rel=0.1, weight=dropped / 20)


@pytest.mark.statistical
@matrix("system", "4.0.6")
def test_in_a_storm_of_collections_an_extensions_strings_count_and_its_own_memory_does_not(lab, variant):
    ruby = probed(lab, "--collect", "heap", "--overhead-target", "0.5%", variant=variant)
    ruby.ask("malloc_for_nobody(0); storm(2)")
    size = ruby.ask("requests_in_storm(20)")
    ruby.ask("GC.start")
    profile = ruby.recording.stop()

    assert_usually(lab.stats()["allocations"]["skipped_minor_gcs"])
    assert profile.total(ALLOCATED_BYTES, "Object#malloc_beside_strings") < size / 10
    for job in ("made_by_zlib", "appended_once"):
        assert_near(profile.total(ALLOCATED_BYTES, f"Object#{job}"), size, rel=0.15, weight=size / 20)


@pytest.mark.statistical
def test_an_unknown_malloc_is_probed_at_its_entry_and_a_flood_there_is_warned_of(lab):
    library = lab.folder / "libplain_malloc.so"
    subprocess.run(["cc", "-O1", "-shared", "-fPIC", "-o", library, WORKLOADS / "plain_malloc.c"], check=True)
    environment = [f"LD_PRELOAD={library}"]
    ruby = probed(lab, *WHOLE, environment=environment)
    size = ruby.ask("keep_large(:repeated, 20)")
    ruby.ask("GC.start")
    assert ruby.recording.stop().total(LIVE_BYTES, "Object#repeated") == pytest.approx(size, rel=0.2)

    ruby = Probed(lab, *GOVERNED, environment=environment)
    ruby.ask("finish = Time.now + 2; 1000.times { 'b' * 1000 } while Time.now < finish")
    ruby.recording.stop()
    assert_usually("rare large objects may be missing" in ruby.recording.log.read_text())


def test_in_a_crowd_a_quiet_process_gets_its_probes_in_malloc_once_it_grows(lab):
    script = "STDOUT.sync = true; 66.times { fork { trap(:USR1) { $kept = 'x' * 6_000_000 }; puts $$; sleep } }; sleep"
    crowd = lab.spawn(["/usr/bin/ruby", "--disable-gems", "-e", script], stdout=subprocess.PIPE)
    pids = [int(crowd.stdout.readline()) for _ in range(66)]
    recording = Recording(lab, *GOVERNED, *(word for pid in pids for word in ("-p", pid)))
    wait_for("the probes of 64 processes", lambda: sum(map(malloc_is_probed, pids)) >= 64)
    grown, quiet = (pid for pid in pids if not malloc_is_probed(pid))

    os.kill(grown, signal.SIGUSR1)
    wait_for("the probes of the one that grew", lambda: malloc_is_probed(grown))
    assert not malloc_is_probed(quiet)
    recording.stop()
