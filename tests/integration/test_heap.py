"""The live heap holds what survived, at the size that Ruby gives it, and nothing that has died.

Without an overhead target each page of 409 slots gets a sample, and at most five cross from one job to the next. So a
sampled job is off by 4,000 objects at most.
"""
import json
import os
import re
import signal
import urllib.request

import pytest

from estimates import assert_near
from lab import PATIENCE, WORKLOADS, wait_for
from memory import ALLOCATIONS, CLASS, DEBIAN_13, LIVE, LIVE_BYTES, Probed, classes, matrix, private_library
from stage import Recording, children_of, is_waiting
from support import rubies
from support.profiles import Profile

SAMPLED = ("--collect", "heap")
EXACT = (*SAMPLED, "--alloc-exact")
STRAYS = 10  # dead objects that a stale word on the machine's stack may keep, since marking is conservative
COMPACTING = [name for name in (*rubies.EVERY, DEBIAN_13) if name >= "2.7"]


def kept(profile, method="keep", kind=LIVE):
    return classes(profile, kind, method)["Kept"]


def kept_by_pid(profile, method):
    return {pid: count for (pid, name), count in profile.by(
        lambda sample: (sample.labels["pid"], sample.labels.get(CLASS)), LIVE, f"Object#{method}").items()
        if name == "Kept"}


def lost_objects(lab):
    return lab.stats()["losses"]["tracked_objects"]


@matrix("2.6.6", DEBIAN_13, "4.0.6 --yjit")
def test_survivors_have_rubys_sizes_and_a_reused_slot_is_not_its_old_object(lab, variant):
    ruby = Probed(lab, *EXACT, variant=variant, launched=True)
    jobs = {"strings": "String", "arrays": "Array", "hashes": "Hash", "objects": "Wide", "frozen_strings": "String",
            "structs": "Row", "sets": "Set", "bignums": "Integer", "regexps": "Regexp", "matches": "MatchData",
            "files": "File"}
    sizes = {job: ruby.ask(f"size_of(:{job}, 200)") for job in jobs}
    ruby.ask("keep_for_now(5000); 4.times { GC.start }; let_go; GC.start; keep(5000); litter(5000); GC.start")
    profile = ruby.finish()

    assert {job: classes(profile, LIVE_BYTES, job)[name] for job, name in jobs.items()} == \
        pytest.approx(sizes, rel=0.1)
    assert kept(profile) == 5000
    assert kept(profile, "keep_for_now") + classes(profile, LIVE, "litter")["Litter"] <= STRAYS
    assert lost_objects(lab) == 0


def test_the_heap_is_the_one_after_the_last_collection_with_each_objects_age(lab):
    ruby = Probed(lab, *EXACT, "--no-heap-size", launched=True)
    ruby.ask("GC.start; GC.disable; keep(300); 2.times { GC.start }; keep(200); GC.start; keep(100)")
    profile = ruby.finish()

    assert {age: count for (age, name), count in profile.by(
        lambda sample: (sample.labels["gc gen age"], sample.labels.get(CLASS)), LIVE, "Object#keep").items()
        if name == "Kept"} == {3: 300, 1: 200}
    assert LIVE_BYTES not in profile.units


@pytest.mark.statistical
def test_tracking_one_sample_in_several_keeps_the_total(lab):
    ruby = Probed(lab, *EXACT, "--heap-sample-every", 10)
    ruby.ask("keep(30_000); GC.start")
    profile = ruby.recording.stop()

    assert_near(kept(profile), 30_000, weight=10)
    assert all(sample.values[LIVE] % 10 == 0 for sample in profile.samples if sample.labels.get(CLASS) == "Kept")
    assert kept(profile, kind=ALLOCATIONS) == 30_000


@matrix("2.7.2", "3.4.8", among=COMPACTING)
def test_objects_are_followed_through_compactions(lab, variant):
    ruby = Probed(lab, *EXACT, variant=variant)
    ruby.ask("keep_for_now(2000); keep_scattered(2000)")
    assert ruby.ask("moved_by { GC.compact }") > 0
    ruby.ask("GC.auto_compact = true if GC.respond_to?(:auto_compact=); keep_scattered(2000); GC.start")
    ruby.ask("let_go; 2.times { GC.start; litter(5000) }; GC.start")
    profile = ruby.recording.stop()

    assert kept(profile, "keep_scattered") == 4000
    assert kept(profile, "keep_for_now") + classes(profile, LIVE, "keep_scattered")["Litter"] <= STRAYS
    assert lost_objects(lab) == 0


@matrix(rubies.SYSTEM, among=rubies.EVERY)
def test_a_collection_at_every_allocation_loses_nothing(lab, variant):
    ruby = Probed(lab, *EXACT, variant=variant)
    ruby.ask("GC.stress = 1; keep(50); litter(50); GC.stress = false; GC.start")
    profile = ruby.finish()

    assert kept(profile) == classes(profile, ALLOCATIONS, "litter")["Litter"] == 50
    assert classes(profile, LIVE, "litter")["Litter"] <= STRAYS


@matrix(rubies.SYSTEM)
def test_a_forked_child_has_its_parents_objects_and_frees_only_its_own_copies(lab, variant):
    ruby = Probed(lab, *EXACT, variant=variant)
    ruby.ask("keep(1000); keep_for_now(2000); GC.start")
    child = ruby.fork()
    ruby.ask("keep(500); let_go; GC.start")
    profile = ruby.recording.stop()
    ruby.leave_child()

    assert kept_by_pid(profile, "keep") == {ruby.pid: 1000, child: 1500}
    assert kept_by_pid(profile, "keep_for_now")[ruby.pid] == 2000
    assert kept_by_pid(profile, "keep_for_now").get(child, 0) <= STRAYS


def test_a_child_that_only_runs_another_program_has_no_heap(lab):
    ruby = Probed(lab, *EXACT)
    ruby.ask("keep(1000); GC.start; system('sleep', '0.1')")

    assert kept_by_pid(ruby.finish(), "keep") == {ruby.pid: 1000}
    assert [heap["pid"] for heap in lab.stats()["heaps"]] == [ruby.pid]


@matrix("4.0.6", among=[name for name in rubies.CONDA if name >= "3"])
def test_what_parallel_ractors_keep_is_counted_exactly_and_is_in_the_heap_unless_reported_lost(lab, variant):
    ruby = Probed(lab, *EXACT, variant=variant)
    ruby.ask("$kept = Array.new(3) { Ractor.new { hoard(5000) } }.map { |r| r.respond_to?(:value) ? r.value : r.take }"
             "; GC.start")
    profile = ruby.finish()

    assert classes(profile, ALLOCATIONS, "hoard")["Kept"] == 15_000
    assert 15_000 - lost_objects(lab) <= kept(profile, "hoard") <= 15_000


@pytest.mark.statistical
def test_what_a_child_allocates_before_its_probes_are_in_does_not_change_the_weight_of_its_inheritance(lab):
    ruby = Probed(lab, *SAMPLED)
    ruby.ask("keep(200_000); GC.start; GC.disable")
    with ruby.unwatched():
        child = ruby.ask("hand_over { litter(300_000) }")
    ruby.ask("litter(10_000)")
    profile = ruby.recording.stop()
    ruby.leave_child()

    assert_near(kept_by_pid(profile, "keep"), {ruby.pid: 200_000, child: 200_000}, rel=0.04)


def test_a_child_that_collects_before_its_probes_are_in_keeps_what_it_inherited(lab):
    ruby = Probed(lab, *EXACT, environment=private_library(lab))
    ruby.ask("keep(1000); keep_for_now(2000); GC.start")
    with ruby.unwatched():
        child = ruby.ask("hand_over { let_go; GC.start; keep(2000) }")
    ruby.ask("GC.start")
    profile = ruby.recording.stop()
    ruby.leave_child()

    assert kept_by_pid(profile, "keep") == {ruby.pid: 1000, child: 3000}
    assert kept_by_pid(profile, "keep_for_now").get(child, 0) <= STRAYS
    assert lost_objects(lab) == 0


def test_children_that_have_ended_hold_no_heap(lab):
    ruby = Probed(lab, *EXACT)
    ruby.ask("keep(3000); GC.start; 5.times { Process.wait(fork { keep(2000); GC.start; exit! }) }; GC.start")

    assert kept_by_pid(ruby.finish(), "keep") == {ruby.pid: 3000}
    assert [heap["pid"] for heap in lab.stats()["heaps"]] == [ruby.pid]


def test_a_heap_that_is_large_enough_to_need_no_collection_has_all_that_was_allocated(lab):
    ruby = Probed(lab, *EXACT, environment=["RUBY_GC_HEAP_INIT_SLOTS=1000000"])
    collections = ruby.ask("GC.count")
    size = ruby.ask("size_of(:frozen_strings, 2000)")
    assert ruby.ask("GC.count") == collections
    profile = ruby.recording.stop()

    assert classes(profile, LIVE_BYTES, "frozen_strings")["String"] == pytest.approx(size, rel=0.1)
    assert profile.by("gc gen age", LIVE).keys() == {0}


@pytest.mark.statistical
def test_a_puma_cluster_that_has_shut_down_leaves_what_was_preloaded_once_and_what_its_workers_leaked(lab):
    log = lab.folder / "puma.log"
    with log.open("w") as stream:
        recording = Recording(lab, *SAMPLED, "--", "/usr/bin/puma", "-w", 2, "-t", "1:1", "--preload",
                              "-b", "tcp://127.0.0.1:0", WORKLOADS / "memory_app.ru", stdout=stream)
    wait_for("two workers", lambda: log.read_text().count("booted") == 2 and is_waiting(recording.pid))
    [master] = children_of(recording.pid)
    url = re.search(r"http://127\.0\.0\.1:\d+", log.read_text())[0]
    busy = json.load(urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=PATIENCE))
    os.kill(master, signal.SIGINT)
    profile = recording.finish()

    assert_near(kept_by_pid(profile, "keep_for_now"), {master: 150_000}, rel=0.04)
    assert_near(kept_by_pid(profile, "keep"), {busy: 100_000}, rel=0.04)


@pytest.mark.statistical
def test_a_full_set_is_thinned_and_keeps_its_total(lab):
    ruby = Probed(lab, *EXACT)
    ruby.ask("keep(140_000); GC.start")
    profile = ruby.finish()

    assert_near(kept(profile), 140_000, weight=4)  # after two halvings at most
    assert lab.stats()["allocations"]["heap_thinnings"] > 0
    assert "thinned and reweighted" in ruby.recording.log.read_text()


def test_each_period_has_the_whole_heap_at_its_present_size(lab):
    folder = lab.folder / "periods"
    ruby = Probed(lab, *EXACT, "--period", "200ms", "-o", folder)

    def some_periods_after(code):
        answer = ruby.ask(code)
        wanted = len(list(folder.glob("*.pb.gz"))) + 4
        wait_for("more periods", lambda: len(list(folder.glob("*.pb.gz"))) >= wanted)
        return answer, Profile(max(folder.glob("*.pb.gz"), key=lambda path: int(re.findall(r"\d+", path.name)[-1])))

    _, first = some_periods_after("buffer; keep(1000); keep_for_now(500); Thread.new { litter(9) }.join; GC.start")
    size, grown = some_periods_after("grow_buffer(1_000_000)")
    frozen_size, last = some_periods_after("let_go; GC.start; ObjectSpace.memsize_of($buffer.freeze)")

    assert [kept(profile) for profile in (first, grown, last)] == [1000] * 3
    assert kept(grown, "keep_for_now") == 500 and kept(last, "keep_for_now") <= STRAYS
    assert classes(first, LIVE_BYTES, "buffer")["String"] < 1000
    assert [classes(profile, LIVE_BYTES, "buffer")["String"] for profile in (grown, last)] == \
        pytest.approx([size, frozen_size], rel=0.1)
    assert kept(last, kind=ALLOCATIONS) == 0 and "Litter" not in last.message.string_table


def test_a_full_ring_loses_stacks_but_never_a_death(lab):
    ruby = Probed(lab, *EXACT)
    ruby.ask("keep(1000); keep_for_now(2000); GC.start")
    with ruby.unwatched():
        ruby.ask("litter(250_000); let_go; GC.start; keep_scattered(1000); GC.start")
    profile = ruby.finish()

    assert lab.stats()["losses"]["allocations"] > 0
    assert kept(profile) == 1000 and kept(profile, "keep_for_now") <= STRAYS
    assert profile.total(LIVE, "Lost Samples") == pytest.approx(1000, abs=100)
    assert profile.total(ALLOCATIONS) == pytest.approx(257_000, abs=1000)


@pytest.mark.statistical
def test_a_killed_process_leaves_its_heap_and_its_growth_is_in_the_summary(lab):
    ruby = Probed(lab, *SAMPLED)
    ruby.ask("GC.start; keep(300_000); litter(100_000); GC.start")
    os.kill(ruby.pid, signal.SIGKILL)
    profile = ruby.recording.finish()

    assert_near(kept(profile), 300_000, rel=0.04)
    [heap] = lab.stats()["heaps"]
    assert (heap["pid"], heap["tracked_objects"], heap["tracked_bytes"]) == (
        ruby.pid, profile.total(LIVE), profile.total(LIVE_BYTES))
    assert heap["last_live_slots"] - heap["first_live_slots"] == pytest.approx(300_000, rel=0.1)
    for key in ("tracked_objects", "tracked_bytes"):
        assert 0 < heap[f"{key}_standard_error"] < heap[key] / 2
    assert heap["last_rss_bytes"] - heap["first_rss_bytes"] > 0.9 * 300_000 * 40
    summary = ruby.recording.log.read_text()
    assert re.search(rf"RSS growth.*\n +{ruby.pid} +\+[\d.]+ MB +\+\d+ +\d+ ±\d+ ", summary)
    assert "Objects older than the recording are not seen" in summary
