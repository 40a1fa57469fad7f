"""The `heap` command: who holds each live object of a running process."""
import gzip
import re
from collections import Counter

import pytest

from lab import Lab
from support import rubies
from support.profiles import Profile

RUBIES = ("2.7.2", rubies.SYSTEM, "3.2.2", "3.3.6", "3.4.8", "4.0.6")
PATHS = {
    "InConstant": "Shop::LIST []",
    "InClassIvar": "Shop::Catalog.@by_id []",
    "InClassVariable": "Shop::Catalog.@@all []",
    "InGlobal": "$journal []",
    "InIvar": "BOXES [] @content",
    "InSmallHash": "SMALL [] []",
    "InKey": "KEYS (key)",
    "InDefault": "FALLBACK (default) []",
    "InStruct": "PAIR .right []",
    "InWideStruct": "WIDE .member99 []",
    "InQueue": "QUEUE []",
    "InSlice": "SLICE []",
    "InClosure": "HANDLER (closure) captured []",
    "InMethod": "BOUND (internal) @content []",
    "InStringIvar": "TAGGED @extra []",
    "InStructIvar": "TAGGED_PAIR @extra []",
    "InDataIvar": "TAGGED_TIME @extra []",
    "InIrregular": "IRREGULAR @extra []",
    "InCrowded": "CROWDED @extra []",
    "InFiber": "FIBER Object#pause parked []",
    "InFiberLocal": "Thread.current[:drafts] []",
    "InThreadVariable": "Thread.current.thread_variable_get(:session) []",
    "InMain": "main.@top []",
    "InLocal": "Object#work batch []",
    "InExitHandler": "(at_exit) (closure) farewell []",
    "InMethodBody": "Box (code) (closure) table []",
    "InFinalizer": "(finalizers) [] (closure) notes []",
}


def read_heap(lab: Lab, pid: int) -> Profile:
    lab.run("heap", "-p", pid, "-o", lab.output)
    return Profile(lab.output)


def paths_of(profile: Profile, name: str) -> Counter[str]:
    paths: Counter[str] = Counter()
    for sample in profile.samples:
        if sample.labels["allocation class"] == name:
            paths[" ".join(reversed(sample.names))] += sample.values["heap-objects"]
    return paths


def expected_paths(release: str) -> dict[str, str]:
    paths = {**PATHS, "InSet": "SET []" if release >= "4" else "SET @hash (key)"}
    if release < "3":
        paths["InFinalizer"] = "(finalizers) [] [] (closure) notes []"
    if release >= "3":
        paths["InRactorLocal"] = "Ractor.current[:cache] []"
    if release >= "3.2":
        paths["InFiberStorage"] = "Fiber[:request] []"
    return paths


def assert_paths(profile: Profile, pid: int) -> None:
    expected = expected_paths(profile.comments[f"ruby.{pid}"])
    found = {name: paths_of(profile, f"Held::{name}") for name in expected}
    assert not {name: paths for name, paths in found.items() if paths != {expected[name]: 50}}
    assert paths_of(profile, "Link") == {"CHAIN": 1, "CHAIN @rest": 1, "CHAIN @rest (repeated)": 19_998}
    assert not paths_of(profile, "Held::Garbage")


@pytest.mark.parametrize("variant", RUBIES)
def test_each_kind_of_holder_is_named_and_the_totals_are_rubys_own(lab, variant):
    pid = lab.start(lab.ruby("holders.rb", variant)).pid
    profile, truth = read_heap(lab, pid), lab.truth()
    assert_paths(profile, pid)
    assert profile.total("heap-size", "TEXTS") == truth["texts"]
    found = profile.by("ruby vm type", "heap-objects")
    for kind in ("T_OBJECT", "T_STRING", "T_ARRAY", "T_HASH", "T_CLASS", "T_IMEMO", "T_DATA"):
        assert found[kind] == pytest.approx(truth["counts"][kind], rel=0.02, abs=30), kind
    assert b"secret" not in gzip.decompress(lab.output.read_bytes())


@pytest.mark.parametrize("variant", ["2.7.2", "3.4.8"])
def test_slots_that_are_reused_during_the_read_make_no_false_path(lab, variant):
    pid = lab.start(lab.ruby("holders.rb busy", variant)).pid
    for _ in range(3):
        profile = read_heap(lab, pid)
        assert_paths(profile, pid)
        assert all(re.match(r"block |Array|Class#new|Box#initialize|\(native code", path)
                   for path in paths_of(profile, "Held::Passing"))
