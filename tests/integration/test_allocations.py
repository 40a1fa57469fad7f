"""Allocations have their stacks, classes and sizes, and add up to what Ruby itself counted.

Unless a test sets a target, each page gets a sample. Totals are the VM's own, so only shares are estimates.
"""
import re
import subprocess

import pytest

from estimates import assert_near
from lab import WORKLOADS
from memory import (ALLOCATIONS, CLASS, DEBIAN_13, Probed, await_probes, classes, has_breakpoints, matrix,
                    private_library, stopped)
from stage import Puppet, Recording
from support import rubies
from support.profiles import Profile
from test_builds import TABLES
from test_compatibility import RELEASED
from test_inspection import checks_of

SAMPLED = ("--collect", "alloc")
EXACT = (*SAMPLED, "--alloc-exact")
SKIPPED = "Skipped Samples"
OLD_LAYOUT = RELEASED / "layout-1-ruby-3.4.8-x86_64.json"
COUNT_NOW = "GC.stat(:total_allocated_objects)"


def assert_no_sample_is_too_heavy(profile):
    for sample in profile.having(ALLOCATIONS):
        if sample.names != (SKIPPED,):
            assert sample.values[ALLOCATIONS] <= 10_000 * sample.values["alloc-samples-unscaled"]


@pytest.mark.statistical
@matrix("2.6.6", "3.2.2", DEBIAN_13, "4.0.6 --yjit")
def test_sampled_allocations_add_up_to_rubys_count_in_each_size_pool(lab, variant):
    ruby = Probed(lab, *SAMPLED, variant=variant)
    total = ruby.ask("allocated { $counts = on_two_pools_unevenly(40_000) }")
    counts, sizes = ruby.ask("[$counts, [Litter.new, Wide.new].map { |object| ObjectSpace.memsize_of(object) }]")
    profile = ruby.finish()

    assert profile.total(ALLOCATIONS) == pytest.approx(total, rel=0.02)
    for method, name, count, size in zip(("litter", "wide_litter"), ("Litter", "Wide"), counts, sizes):
        estimate = classes(profile, ALLOCATIONS, method)[name]
        # With one pool, the smaller share of 14,000 samples has a sigma of 1%. Several pools are counted apart.
        assert_near(estimate, count, rel=0.06)
        assert classes(profile, "alloc-size", method)[name] == pytest.approx(estimate * size, rel=0.01)
    assert_no_sample_is_too_heavy(profile)


@pytest.mark.statistical
@pytest.mark.parametrize("job", ["litter(1_500_000); wide_litter(500_000)", "on_two_pools(12_500, 120, 40)"],
                         ids=["phases", "runs"])
@matrix("3.2.2", among=("3.2.2", "3.4.8"))
def test_a_short_program_without_a_short_period_keeps_its_shares(lab, variant, job):
    ruby = Probed(lab, *SAMPLED, variant=variant)
    ruby.ask(job)

    # A few pages of 1,638 slots may cross between phases, and Ruby 3.2 has its pages' counts estimated: a sigma of 1%.
    assert_near(classes(ruby.finish(), ALLOCATIONS, "wide_litter")["Wide"], 500_000, rel=0.06)


@pytest.mark.statistical
@matrix("3.4.8", among=rubies.EVERY)
def test_a_fixed_pattern_that_keeps_step_with_the_pages_is_shared_out_and_takes_nothing_from_the_next(lab, variant):
    ruby = Probed(lab, *SAMPLED, variant=variant)
    ruby.ask("in_turn(named_classes(20), 300_000); keep(1_000_000)")
    profile = ruby.finish()

    # A site lacks up to 6% when the pattern ends, and what a late full trace leaves. Without those some get nothing.
    sorts = classes(profile, ALLOCATIONS, "in_turn")
    assert_near([sorts[f"Sort{index}"] for index in range(20)], [300_000] * 20, rel=0.2)
    assert_near(classes(profile, ALLOCATIONS, "keep")["Kept"], 1_000_000, rel=0.1)
    assert_no_sample_is_too_heavy(profile)


def test_a_launched_commands_total_includes_its_start_and_the_summary_gives_it(lab):
    ruby = Probed(lab, *SAMPLED, "--overhead-target", 2, launched=True)
    total = ruby.ask(f"litter(1_000_000); {COUNT_NOW}")
    profile = ruby.finish()

    assert profile.total(ALLOCATIONS) == pytest.approx(total, rel=0.02)
    assert profile.default_type == ALLOCATIONS
    stats = lab.stats()["allocations"]
    assert (stats["objects"], stats["samples"], stats["skipped"]) == (
        profile.total(ALLOCATIONS), profile.total("alloc-samples-unscaled"), profile.total(ALLOCATIONS, SKIPPED))
    assert f"Allocations: {stats['objects']}, from {stats['samples']} samples" in ruby.recording.log.read_text()


def test_a_start_that_the_profiler_slept_through_is_still_in_the_total(lab):
    ruby = Probed(lab, *SAMPLED)
    child = ruby.fork()
    with ruby.unwatched():
        ruby.tell(f"exec(*{lab.ruby('memory.rb')})")
        assert ruby.hear() == child
        ruby.ask("sleep 1.1")
    total = ruby.ask(f"litter(100_000); {COUNT_NOW}")
    ruby.leave_child()

    assert ruby.finish().by("pid", ALLOCATIONS)[child] == pytest.approx(total, rel=0.02)
    assert not any(lab.stats()["losses"].values())


def test_a_target_that_cannot_pay_for_light_samples_gets_few_and_the_same_total(lab):
    ruby = Probed(lab, *SAMPLED, "--overhead-target", 0.001)
    total = ruby.ask("allocated { litter(5_000_000) }")
    profile = ruby.finish()

    assert profile.total(ALLOCATIONS) == pytest.approx(total, rel=0.02)
    assert profile.total(ALLOCATIONS, SKIPPED) == int(profile.comments.get("skipped_allocations", 0))
    assert profile.total("alloc-samples-unscaled") < total / 10_000 / 2


@matrix("2.5.7", rubies.SYSTEM, DEBIAN_13, "4.0.6 --yjit")
def test_each_allocation_is_counted_with_its_class_type_and_line(lab, variant):
    ruby = Probed(lab, *EXACT, variant=variant)
    ruby.ask("litter(1000); anonymous(100); extended(100); non_ascii(100); hidden([1, 2], 100); nil")
    ruby.ask("100.times { closure(1); literals }")
    profile = ruby.finish()

    def count(method, name, kind):
        return profile.by(lambda sample: (sample.labels.get(CLASS), sample.labels["ruby vm type"]), ALLOCATIONS,
                          f"Object#{method}")[name, kind]

    assert count("litter", "Litter", "T_OBJECT") == 1000
    assert count("anonymous", "Object", "T_OBJECT") == 100
    assert count("extended", "Extended", "T_OBJECT") == 100
    assert count("extended", "(VM Internal, T_ICLASS)", "T_ICLASS") == 100
    assert count("non_ascii", "Größe", "T_OBJECT") == 100
    assert count("closure", "Proc", "T_DATA") == 100
    assert count("closure", "(VM Internal, T_IMEMO, env)", "T_IMEMO") == 100
    assert count("hidden", "Array", "T_ARRAY") >= 100

    source = (WORKLOADS / "memory_jobs.rb").read_text().splitlines()
    lines = profile.by(lambda sample: (source[sample.stack[0].line - 1].strip(), sample.labels.get(CLASS)),
                       ALLOCATIONS, "Object#literals")
    assert {place: count for place, count in lines.items() if count >= 100} == {
        ("_empty = []", "Array"): 100, ("_text = 'text'", "String"): 100, ("_pair = [1, 2]", "Array"): 100,
        ("_table = { a: 1 }", "Hash"): 100, ("_bare = {}", "Hash"): 100, ("_object = Litter.new", "Litter"): 100,
        ("{}", "Hash"): 100}


@matrix("3.4.8 --yjit")
def test_exact_counts_hold_in_threads_and_in_a_forked_worker_that_ends_abruptly(lab, variant):
    ruby = Probed(lab, *EXACT, variant=variant, launched=True)
    ruby.ask("Array.new(4) { Thread.new { 50.times { litter(100); Thread.pass } } }.each(&:join).size")
    child = ruby.fork()
    ruby.ask("litter(7000)")
    ruby.leave_child()
    profile = ruby.finish()

    assert profile.by(lambda sample: (sample.labels["pid"], sample.labels.get(CLASS)), ALLOCATIONS, "Object#litter") \
        .items() >= {(ruby.pid, "Litter"): 20_000, (child, "Litter"): 7000}.items()
    assert len(profile.by("thread id", ALLOCATIONS, "Object#litter")) >= 2


def test_forked_children_are_counted_from_their_first_allocation(lab):
    ruby = Probed(lab, *EXACT, environment=private_library(lab))
    ruby.ask("20.times { Process.wait(fork { litter(500); Process.wait(fork { litter(7); exit! }); exit! }) }")
    with ruby.unwatched():
        ruby.ask("Process.wait(fork { litter(1000); exit! })")
    profile = ruby.finish()

    assert classes(profile, ALLOCATIONS, "litter")["Litter"] == 20 * 507 + 1000
    assert profile.by("pid", ALLOCATIONS, SKIPPED).keys() <= {ruby.pid}


@matrix(rubies.SYSTEM, among=rubies.EVERY)
def test_counting_changes_nothing_that_the_program_allocates(lab, variant):
    job = "allocated { anonymous(500); extended(100); litter(20_000); 100.times { closure(1); literals } }"
    alone = Puppet(lab, command=lab.ruby("memory.rb", variant)).ask(job)
    ruby = Probed(lab, *EXACT, variant=variant)

    assert ruby.ask(job) == alone
    assert ruby.finish().total(ALLOCATIONS, "Object#allocated") == pytest.approx(alone, abs=5)


@matrix(rubies.SYSTEM, among=rubies.EVERY)
def test_what_a_fast_start_allocates_before_the_probes_is_reported_as_out_of_reach(lab, variant):
    count = f"50_000.times {{ Object.new }}; puts {COUNT_NOW}; $stdout.flush; $stdin.gets"
    recording = Recording(lab, *EXACT, "--", "sh", "-c", 'echo $$; read line; exec "$@"', "sh",
                          *rubies.command(variant), "--disable-gems", "-e", f"2.times {{ {count} }}",
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
    pid = int(recording.process.stdout.readline())

    def next_count():
        recording.process.stdin.write(b"\n")
        return int(recording.process.stdout.readline())

    with stopped(recording):
        early = next_count()
    await_probes(pid, recording)
    total = next_count()
    recording.process.stdin.close()
    recording.finish()

    counted, missed = map(int, re.search(r"(\d+) counted; (\d+) more were out of", recording.log.read_text()).groups())
    assert counted + missed == pytest.approx(total, abs=20)
    assert missed == lab.stats()["allocations"]["skipped"] == pytest.approx(early, abs=20)


def test_a_ruby_that_is_not_a_target_has_no_breakpoints(lab):
    bystander = Puppet(lab, command=lab.ruby("memory.rb"))
    ruby = Probed(lab, "--collect", "heap")
    latecomer = Puppet(lab, command=lab.ruby("memory.rb"))
    for puppet in (bystander, ruby, latecomer):
        puppet.ask("litter(100_000)")

    assert [has_breakpoints(puppet.pid) for puppet in (bystander, ruby, latecomer)] == [False, True, False]
    assert ruby.finish().by("pid", ALLOCATIONS).keys() == {ruby.pid}


def test_a_stored_layout_that_lacks_the_heap_gives_a_warning_and_the_rest_of_the_profile(lab):
    result = lab.run("record", "--collect", "all", "--layout", OLD_LAYOUT, "-o", lab.output,
                     "--", *lab.ruby("compatibility.rb", "3.4.8"))

    assert "its layout does not describe the heap: it lacks" in result.stderr
    assert "; make it again with `rbprof-bpf layout`" in result.stderr
    assert Profile(lab.output).total("cpu-time", "Stored#work") > 0


def test_a_build_whose_allocator_is_not_recognised_gives_a_warning_and_the_total(lab):
    layout = lab.folder / "layout.json"
    layout.write_text(re.sub(r'("gc_pooled_slots": )\d+', r"\g<1>3000", (TABLES / "3.4.8.json").read_text()))
    ruby = Probed(lab, *SAMPLED, "--layout", layout, variant="3.4.8", launched=True)
    total = ruby.ask(COUNT_NOW)

    # No poll can come between the last allocations and the exit.
    profile = ruby.finish("litter(500_000); exit")
    assert profile.total(ALLOCATIONS, SKIPPED) == pytest.approx(total + 500_000, abs=1000)
    assert "have no stacks: its allocator's code was not recognised" in ruby.recording.log.read_text()


def test_doctor_says_whether_allocations_and_the_heap_can_be_followed(lab):
    features = ("allocation sampling", "exact allocation counts", "the live heap")
    pid = Puppet(lab, command=lab.ruby("puppet.rb", "3.4.8")).pid
    kernel, process = checks_of(lab, "-p", pid)
    _, stored = checks_of(lab, "-p", pid, "--layout", OLD_LAYOUT)

    assert kernel["allocations and the live heap"]["supported"]
    assert all(process[name]["supported"] and not process[name]["detail"] for name in features)
    assert all(not stored[name]["supported"] and "rbprof-bpf layout" in stored[name]["detail"] for name in features)
