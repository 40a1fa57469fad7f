"""The memory of a process whose Ractors allocate in parallel. From Ruby 4.1 each may also collect a heap of its own."""
import pytest

from estimates import assert_near
from lab import WORKLOADS
from memory import ALLOCATIONS, LIVE, Probed, classes, command
from stage import Puppet
from support import rubies
from test_heap import STRAYS, kept, lost_objects
from test_holders import paths_of, read_heap

JOBS = f"require '{WORKLOADS / 'ractor_jobs.rb'}'"
HOARD = "hoard_amid_litter"


@pytest.mark.parametrize("ending, survivors", [
    ("nil", 6000),
    pytest.param("join_hoarders(2); 2.times { GC.start }", 4000, marks=pytest.mark.slow),
    pytest.param("GC.compact; join_hoarders(1); GC.compact; GC.start", 2000, marks=pytest.mark.slow),
], ids=["running", "joined", "compacted"])
def test_what_each_ractor_keeps_is_in_the_heap_and_its_garbage_is_not(lab, ending, survivors):
    ruby = Probed(lab, "--collect", "heap", "--alloc-exact", variant=rubies.NEWEST)
    ruby.ask(f"{JOBS}; start_hoarders(3, 2000, 10); {ending}")
    profile = ruby.recording.stop()

    assert classes(profile, ALLOCATIONS, HOARD)["Kept"] == 6000
    assert survivors - lost_objects(lab) <= kept(profile, HOARD) <= survivors + STRAYS
    assert classes(profile, LIVE, HOARD)["Litter"] <= STRAYS


@pytest.mark.slow
@pytest.mark.statistical
def test_sampled_allocations_add_up_over_ractors_that_run_and_that_were_joined(lab):
    ruby = Probed(lab, "--collect", "alloc", variant=rubies.NEWEST)
    ruby.ask(f"{JOBS}; start_hoarders(2, 20_000, 50); join_hoarders(0); wide_litter(1_000_000)")
    ruby.ask("start_hoarders(2, 20_000, 50)")
    profile = ruby.recording.stop()

    assert_near(profile.total(ALLOCATIONS), 5_040_000, rel=0.03)
    assert_near(classes(profile, ALLOCATIONS, HOARD)["Litter"], 3_960_000, rel=0.1)
    assert_near(classes(profile, ALLOCATIONS, "wide_litter")["Wide"], 1_000_000, rel=0.1)


def test_the_heap_command_names_what_other_ractors_hold(lab):
    ruby = Puppet(lab, command=command(lab, "memory.rb", rubies.NEWEST))
    ruby.ask(f"{JOBS}; start_hoarders(3, 1000, 1); join_hoarders(1); start_hoarders(2, 1000, 1)")

    assert paths_of(read_heap(lab, ruby.pid), "Kept") == {"$kept [] []": 1000,
                                                          "block (2 levels) in Object#start_hoarders treasure []": 2000}
