"""Stacks, allocations and the heap of Rubies that are built as distributions and images build them."""
import json
import shutil

import pytest

import builds
from estimates import assert_near
from guest import debian
from lab import BINARY, WORKLOADS, wait_for
from memory import ALLOCATIONS, LIVE, LIVE_BYTES, Probed, classes
from oracle import HIGH_RATE, assert_frames_are_rubys
from stage import is_waiting
from test_builds import WITHOUT_LIBRARY, ruby_that_ran, run, with_mounted
from test_call_edges import SECONDS, impossible_edges
from test_holders import assert_paths, read_heap
from test_large_buffers import WHOLE, malloc_is_probed

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("toolchains")]


def library():
    """These builds have no extensions, and the part of the library that is in Ruby stays in their source."""
    return [*WITHOUT_LIBRARY, f"-I{debian.source('trixie', 'ruby3.3') / 'lib'}"]


def musl(lab):
    """Stripped, as Alpine's package is."""
    built = builds.with_musl()
    run("strip", "-o", lab.folder / "libruby.so.3.3", built.with_name("libruby.so.3.3"))
    return ["env", f"LD_LIBRARY_PATH={lab.folder}", built], ("3.3.8", "built-in table")


def lto(lab):
    run("strip", "-o", lab.folder / "ruby", builds.with_lto())
    return [lab.folder / "ruby"], ("3.3.8", "built-in table")


def debug_package(lab):
    """The same, as a release that has no table, with its DWARF where and as dh_dwz and dh_strip put it."""
    ruby = builds.relabel(builds.with_lto(), lab.folder / "ruby", "3.3.8", "3.3.9")
    symbols = builds.debug_file_of(ruby, lab.folder / "debug")
    twin = shutil.copy(ruby, lab.folder / "twin")
    common = lab.folder / "debug/.dwz/ruby.debug"
    common.parent.mkdir()
    run("dwz", "-m", common, "-M", "/usr/lib/debug/.dwz/ruby.debug", ruby, twin)
    run("objcopy", "--compress-debug-sections", common)
    run("objcopy", "--only-keep-debug", "--compress-debug-sections", ruby, symbols)
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={symbols}", ruby)
    return with_mounted(lab.folder / "debug", "/usr/lib/debug", ruby), ("3.3.9", "DWARF")


@pytest.fixture(params=[musl, lto, debug_package])
def build(lab, request):
    """The command, and the release and layout that a recording should name."""
    command, identity = request.param(lab)
    return [*command, *library()], identity


@pytest.mark.statistical
def test_stacks_are_rubys_own(lab, build):
    ruby, identity = build
    assert_frames_are_rubys(lab, ruby)
    assert ruby_that_ran(lab) == identity
    assert impossible_edges(lab.record(*HIGH_RATE, "--", *ruby, WORKLOADS / "frames_edges.rb", SECONDS)) == {}


@pytest.mark.statistical
def test_sampled_allocations_add_up_to_rubys_count(lab, build):
    ruby = Probed(lab, "--collect", "alloc", ruby=build[0])
    total = ruby.ask("allocated { $counts = on_two_pools_unevenly(20_000) }")
    counts = ruby.ask("$counts")
    profile = ruby.finish()

    assert profile.total(ALLOCATIONS) == pytest.approx(total, rel=0.02)
    assert_near([classes(profile, ALLOCATIONS, "litter")["Litter"],
                 classes(profile, ALLOCATIONS, "wide_litter")["Wide"]], counts, rel=0.06)


def test_each_allocation_is_counted_and_followed_through_a_compaction(lab, build):
    ruby = Probed(lab, "--collect", "heap", "--alloc-exact", ruby=build[0])
    ruby.ask("litter(3000); keep_scattered(2000); GC.compact; 100.times { closure(1); literals }; GC.start")
    profile = ruby.finish()

    assert classes(profile, ALLOCATIONS, "litter")["Litter"] == 3000
    assert classes(profile, ALLOCATIONS, "closure")["Proc"] == 100
    assert classes(profile, ALLOCATIONS, "literals")["Array"] == 200
    assert classes(profile, LIVE, "keep_scattered")["Kept"] == 2000
    assert classes(profile, LIVE, "keep_scattered")["Litter"] < 20
    assert not any(lab.stats()["losses"].values())


def test_large_strings_are_found_in_musls_malloc(lab):
    ruby = Probed(lab, *WHOLE, ruby=[*musl(lab)[0], *library()])
    wait_for("the probes in malloc", lambda: malloc_is_probed(ruby.pid) and is_waiting(ruby.recording.pid))
    ruby.ask("def large = 20.times { $kept << 'x' * 1_000_000 }; large; GC.start")

    assert ruby.recording.stop().total(LIVE_BYTES, "Object#large") == pytest.approx(20_000_000, rel=0.1)


def test_each_kind_of_holder_is_named(lab, build):
    pid = lab.start([*build[0], WORKLOADS / "holders.rb"]).pid

    assert_paths(read_heap(lab, pid), pid)


def test_a_debug_package_gives_the_layout_of_the_dwarf_that_it_was_made_from(lab):
    *mounted, ruby = debug_package(lab)[0]
    packaged = run(*mounted, BINARY, "layout", ruby, capture_output=True).stdout

    assert json.loads(packaged)["fields"] == json.loads(lab.run("layout", builds.with_lto()).stdout)["fields"]
