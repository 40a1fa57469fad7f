"""The `heap` command: who holds each live object of a running process."""
import contextlib
import gzip
import os
import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from lab import BINARY, WORKLOADS, Lab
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
    "InCStack": "(native code) (C stack)",
    "InFibersCStack": "(native code) (C stack)",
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
            # A C stack may have a stale word for an element, beside that for its array.
            path = " ".join(reversed(sample.names)).replace("(C stack) []", "(C stack)")
            paths[path] += sample.values["heap-objects"]
    return paths


def expected_paths(release: str) -> dict[str, str]:
    paths = {**PATHS, "InSet": "SET []" if release >= "4" else "SET @hash (key)"}
    if release < "3":
        paths["InFinalizer"] = "(finalizers) [] [] (closure) notes []"
    if release >= "3":
        paths["InRactorLocal"] = "Ractor.current[:cache] []"
        paths["InInbox"] = "(Ractor inbox)"
    if release >= "3.2":
        paths["InFiberStorage"] = "Fiber[:request] []"
    return paths


def assert_paths(profile: Profile, pid: int) -> None:
    expected = expected_paths(profile.comments[f"ruby.{pid}"])
    found = {name: paths_of(profile, f"Held::{name}") for name in expected}
    assert not {name: paths for name, paths in found.items() if paths != {expected[name]: 50}}
    assert paths_of(profile, "Link") == {"CHAIN": 1, "CHAIN @rest": 1, "CHAIN @rest (repeated)": 19_998}
    garbage = paths_of(profile, "Held::Garbage")
    assert set(garbage) <= {"(native code) (C stack)"} and garbage.total() < 25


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


def test_the_table_leads_with_the_holders_and_diff_names_the_one_that_grew(lab):
    process = lab.start(lab.ruby("holders_unruly.rb grow"), stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    table = lab.run("heap", "-p", process.pid).stdout.splitlines()
    assert re.fullmatch(rf"Process {process.pid}, Ruby [\d.]+: ruby holders_unruly.rb", table[0])
    assert re.fullmatch(r"KEPT holds [\d.]+ MB in 100,000 String", table[1])
    assert re.fullmatch(r"STEADY holds [\d.]+ MB in 1,000 String, through \[\] \[\]", table[2])
    assert any(line.endswith("  RSS") for line in table)

    before, after = lab.folder / "before.pb.gz", lab.folder / "after.pb.gz"
    lab.run("heap", "-p", process.pid, "-o", before)
    process.stdin.write(b"\n")
    process.stdin.flush()
    process.stdout.readline()
    lab.run("heap", "-p", process.pid, "-o", after)
    verdict = lab.run("diff", before, after, "--fail-above", "10%", status=1).stdout
    assert "KEPT" in verdict and "STEADY" not in verdict and "[]" not in verdict
    report = lab.run("report", before, after).stdout
    assert "MB in 101,000 String\n" in report and "±" not in report


def test_a_large_collection_in_random_order_keeps_its_keys_and_values_apart(lab):
    profile = read_heap(lab, lab.start(lab.ruby("holders_unruly.rb shuffle")).pid)
    assert paths_of(profile, "Key") == {"INDEX (key)": 40_000}
    assert paths_of(profile, "Value") == {"INDEX []": 40_000}


def test_what_only_an_extension_holds_is_called_native(lab):
    folders = subprocess.check_output([*rubies.command("3.4.8"), "-e",
                                       "puts RbConfig::CONFIG.values_at('rubyhdrdir', 'rubyarchhdrdir')"], text=True)
    subprocess.run(["cc", "-shared", "-fPIC", *(f"-I{folder}" for folder in folders.split()), "-o",
                    lab.folder / "vault.so", WORKLOADS / "holders_vault.c"], check=True)
    process = lab.start(lab.ruby(f"holders_unruly.rb native {lab.folder}/vault.so", "3.4.8"))
    profile = read_heap(lab, process.pid)
    paths = paths_of(profile, "Treasure")
    del paths["(native code) (C stack)"]
    assert paths == {"VAULT (native data) []": 50, "(native code) Vault []": 50, "(native code) []": 50}
    assert paths_of(profile, "Listed") == {"(native code) Vault": 20}


def has_begun(reader: int) -> bool:
    """It opens the page map as it starts on the heap."""
    with contextlib.suppress(OSError):
        return any(os.readlink(path).endswith("pagemap") for path in Path(f"/proc/{reader}/fd").iterdir())
    return False


@pytest.mark.parametrize("deed", ["swell", "compact", "fork", "exit", "exec"])
def test_a_process_that_is_unruly_during_the_read_gives_a_whole_answer_or_an_error(lab, deed):
    process = lab.start(lab.ruby(f"holders_unruly.rb {deed}", "3.4.8"), stdin=subprocess.PIPE)
    reader = lab.spawn([BINARY, "heap", "-p", process.pid, "-o", lab.output], stderr=subprocess.PIPE, text=True)
    while reader.poll() is None and not has_begun(reader.pid):
        pass
    process.stdin.close()
    errors = reader.communicate()[1]
    if reader.returncode == 0:
        profile = Profile(lab.output)
        assert profile.total("heap-objects", "KEPT") == 100_001
        assert paths_of(profile, "String")["KEPT []"] == 100_000
    else:
        assert reader.returncode == 2 and deed not in ("swell", "fork") and not lab.output.exists()
        assert re.search("compacted during each" if deed == "compact" else "exited or started another", errors)


def test_a_ruby_that_is_too_old_is_refused(lab):
    process = lab.start(lab.ruby("holders_unruly.rb grow", "2.6.6"), stdin=subprocess.PIPE)
    assert "needs 2.7 or later" in lab.run("heap", "-p", process.pid, status=2).stderr
