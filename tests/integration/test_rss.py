"""--collect rss gives each stack what the kernel says that it added, and nothing that was given back.

Without an overhead target a sample stands for 32 KiB, and a run of pages is off by a sample at each of its ends.
"""
import re
import subprocess
from pathlib import Path

import pytest

from estimates import assert_near
from lab import BINARY, wait_for
from memory import matrix
from stage import Puppet, Recording
from support import rubies
from support.profiles import Profile

RSS = "rss-growth"
STACKLESS = "Pages Without a Stack"
MB = 1_000_000
SLACK = 1.5 * MB
JEMALLOC = next(Path("/usr/lib").glob("*/libjemalloc.so.2"), "libjemalloc.so.2")


def puppet(lab, variant=rubies.SYSTEM, prefix=()):
    return Puppet(lab, prefix, lab.ruby("resident.rb", rubies.eager(variant)))


def record(lab, pid, *options):
    return Recording(lab, "--collect", "rss", *options, "-p", pid)


def growth(profile, *jobs):
    return {job: profile.total(RSS, f"Object#{job}") for job in jobs}


def assert_growth(profile, truth):
    assert growth(profile, *truth) == pytest.approx(truth, abs=SLACK)


@matrix(rubies.SYSTEM, "3.4.8 --yjit", among=(rubies.SYSTEM, "2.7.2", "3.3.6", "3.4.8 --yjit"))
def test_each_stack_has_what_it_added(lab, variant):
    ruby = puppet(lab, variant)
    recording = record(lab, ruby.pid)
    jobs = {"keep": 30, "append": 30, "leak_natively": 20, "read_from_kernel": 20, "fill_huge_pages": 10, "churn": 3}
    truth = {job: ruby.ask(f"growth_of(:{job}, {size})") for job, size in jobs.items()}
    profile = recording.stop()

    assert min(size for job, size in truth.items() if job != "churn") > 15 * MB
    assert_growth(profile, truth)
    assert set(profile.by("page", RSS)) == {"new"}
    assert lab.stats()["rss"]["new_bytes"] == profile.total(RSS) - profile.total(RSS, STACKLESS)
    assert lab.stats()["rss"]["anonymous_growth_bytes"] == pytest.approx(profile.total(RSS), abs=2 * SLACK)
    assert lab.stats()["losses"]["page_faults"] == 0
    assert re.search(r"^Anonymous RSS: \+\d", recording.log.read_text(), re.MULTILINE)


def test_jemalloc_makes_no_difference(lab):
    ruby = puppet(lab, prefix=["env", f"LD_PRELOAD={JEMALLOC}", "MALLOC_CONF=dirty_decay_ms:0,muzzy_decay_ms:0"])
    assert "jemalloc" in Path(f"/proc/{ruby.pid}/maps").read_text()
    recording = record(lab, ruby.pid)
    jobs = {"churn": 3, "keep": 30, "append": 20, "leak_natively": 20}
    truth = {job: ruby.ask(f"growth_of(:{job}, {size})") for job, size in jobs.items()}

    assert_growth(recording.stop(), truth)


def test_a_page_counts_once_for_the_last_stack_that_made_it_resident(lab):
    ruby = puppet(lab)
    recording = record(lab, ruby.pid)
    ruby.ask("$at = map_pages(40 * MB); scan($at, 40 * MB); fill($at, 24 * MB); give_back($at, 16 * MB)")
    ruby.ask("refill($at, 8 * MB)")

    assert_growth(recording.stop(), {"scan": 0, "fill": 8 * MB, "refill": 8 * MB})


def test_pages_that_come_without_faults_have_their_stacks_or_a_frame_that_says_so(lab):
    ruby = puppet(lab)
    recording = record(lab, ruby.pid)
    ruby.ask("populate(20); populate_in_place(10)")
    ruby.ask("$at = (map_pages(50 * MB) + HUGE_PAGE) & -HUGE_PAGE; fill($at, 5 * HUGE_PAGE); lock($at, 40 * MB)")
    ruby.ask("populate_and_unmap(15)")
    profile = recording.stop()

    assert_growth(profile, {"populate": 20.5 * MB, "populate_and_unmap": 0, "fill": 10.5 * MB, "lock": 29.5 * MB})
    assert profile.total(RSS, STACKLESS) == lab.stats()["rss"]["stackless_bytes"] == pytest.approx(10 * MB, abs=SLACK)
    assert profile.total(RSS) == pytest.approx(lab.stats()["rss"]["anonymous_growth_bytes"], abs=SLACK)
    assert re.search(r"^Anonymous RSS: .* have stacks, [\d.]+ MB have none$", recording.log.read_text(), re.MULTILINE)


def test_locking_pages_from_before_the_recording_is_no_growth(lab):
    ruby = puppet(lab)
    ruby.ask("$at = map_pages(30 * MB); fill($at, 20 * MB)")
    recording = record(lab, ruby.pid)
    ruby.ask("lock($at, 30 * MB)")

    assert_growth(recording.stop(), {"lock": 10 * MB})


def test_a_worker_is_charged_for_the_pages_that_it_copies_and_its_parent_is_not(lab):
    ruby = puppet(lab)
    recording = record(lab, ruby.pid)
    ruby.ask("keep(30)")
    child = ruby.ask("hand_over")
    ruby.ask("KEPT.each { |text| read_pages(text) }; KEPT.first(20).each { |text| write_pages(text) }; 0")
    ruby.ask("exit!(0)")
    ruby.ask("KEPT.each { |text| write_pages(text) }; 0")
    profile = recording.stop()

    assert re.search(r"made the RSS grow.*\n.* in Object#keep\n(.*\n)*.*broke copy-on-write.*\n.*Object#write_pages\n",
                     recording.log.read_text().replace("block in ", ""))
    assert_growth(profile, {"keep": 30 * MB, "read_pages": 0, "write_pages": 20 * MB})
    assert set(profile.by(lambda sample: (sample.labels["pid"], sample.labels["page"]), RSS, "Object#write_pages")) == \
        {(child, "copied")}


def test_a_worker_from_before_the_recording_does_not_copy_what_is_its_own(lab):
    ruby = puppet(lab)
    ruby.ask("keep(10)")
    child = ruby.ask("hand_over")
    ruby.ask("keep(20)")
    recording = record(lab, child)
    ruby.ask("Process.wait(fork { exit!(0) }); KEPT.each { |text| write_pages(text) }; 0")

    assert recording.stop().by("page", RSS, "Object#write_pages")["copied"] == pytest.approx(10 * MB, abs=SLACK)


def test_a_process_that_ends_at_once_has_what_it_held(lab):
    ruby = puppet(lab)
    recording = record(lab, ruby.pid)
    ruby.tell("keep(30); exit!(0)")

    assert_growth(recording.finish(), {"keep": 30 * MB})


def test_each_period_has_all_the_growth_so_far_and_a_report_of_them_has_it_once(lab):
    ruby = puppet(lab)
    folder = lab.folder / "periods"
    recording = record(lab, ruby.pid, "--period", "1s", "-o", folder)
    ruby.ask("keep(20); $at = map_pages(10 * MB); fill($at, 10 * MB)")
    wait_for("a period with both", lambda: any(
        growth(Profile(path), "fill")["fill"] > 9 * MB for path in folder.glob("*.pb.gz")))
    ruby.ask("give_back($at, 10 * MB); append(10)")
    recording.process.terminate()
    recording.process.wait()
    subprocess.run([BINARY, "report", folder, "-o", lab.output], check=True)

    assert_growth(Profile(lab.output), {"keep": 20 * MB, "fill": 0, "append": 10 * MB})


@pytest.mark.statistical
def test_a_storm_of_faults_is_sampled_sparsely_and_a_leak_in_it_is_found(lab):
    ruby = puppet(lab)
    recording = record(lab, ruby.pid, "--overhead-target", "0.5")
    ruby.ask("20.times { churn(1); keep(10) }")
    profile = recording.stop()

    assert lab.stats()["rss"]["samples"] < 1000 * MB / 32768 / 2
    assert_near(growth(profile, "keep", "churn"), {"keep": 200 * MB, "churn": 0}, abs=40 * MB)


def test_growth_has_the_endpoint_of_its_request(lab):
    rules = lab.folder / "labels.yaml"
    rules.write_text("rules: [{method: 'Object#growth_of', job: arguments, label: endpoint, value: 'job {job}'}]")
    ruby = puppet(lab)
    recording = record(lab, ruby.pid, "--label-rules", rules)
    truth = {f"job {job}": ruby.ask(f"growth_of(:{job}, 10)") for job in ("keep", "leak_natively")}
    endpoints = recording.stop().by("trace endpoint", RSS)

    assert {name: endpoints[name] for name in truth} == pytest.approx(truth, abs=SLACK)
    assert re.search(r"Object#keep, for job keep$", recording.log.read_text(), re.MULTILINE)
