"""A sample that lands in the middle of a call or a return shows only calls that the program makes."""
import os
from collections import Counter

import pytest

from oracle import HIGH_RATE, names_of, whole_samples
from support import rubies
from variants import TWINS, with_slow

SECONDS = os.environ.get("RBPROF_EDGE_SECONDS", "1")
CALLER_OF = {
    **{f"Edges#{name}": "Edges#spin" for name in "abcdefghijk"},
    "Edges#x": "Edges#a",
    "Edges#y": "Edges#b",
    "String#ord": "Edges#c",
    "Array#rindex": "Edges#d",
    "Edges#yielding": "Edges#e",
    "block in Edges#e": "Edges#yielding",
    "Array#reverse_each": "Edges#f",
    "block in Edges#f": "Array#reverse_each",
    "block in <class:Edges>": "Edges#g",
    "Base#h": "Edges#h",
    "Edges#method_missing": "Edges#i",
    "block in Edges#initialize": "Edges#j",
    "Array#each_index": "Edges#k",
    "block in Edges#k": "Array#each_index",
}


def impossible_edges(profile):
    """Counts the samples with each (caller, callee) that workloads/frames_edges.rb lacks."""
    found = Counter()
    for sample in whole_samples(profile, "Edges#spin"):
        names = names_of(sample)
        for callee, caller in zip(names[:names.index("Edges#spin")], names[1:]):
            if CALLER_OF.get(callee) != caller:
                found[caller, callee] += sample.values["cpu-samples"]
    return found


@pytest.mark.parametrize("variant", with_slow(rubies.EVERY + rubies.JITS, *TWINS, "2.6.6", "3.3.6 --yjit"))
@pytest.mark.statistical
def test_a_sample_in_mid_call_yields_no_edge_that_the_program_lacks(lab, variant):
    profile = lab.record(*HIGH_RATE, "--", *lab.ruby(f"frames_edges.rb {SECONDS}", variant))
    total = profile.total("cpu-samples", under="Edges#spin")

    assert total > 1000
    assert impossible_edges(profile) == {}
    assert lab.stats()["samples_in_mid_call"] < total / 4
    if variant in rubies.EVERY:  # a JIT inlines some of them
        assert {names_of(sample)[0] for sample in profile.having()} >= set(CALLER_OF)
