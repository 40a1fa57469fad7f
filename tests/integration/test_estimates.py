"""The suite's own rule: a test runs again for a missed estimate alone, and is judged on all its runs together."""
import itertools
import math
import os
import random
import shutil
import subprocess
import sys
from collections import Counter
from xml.etree import ElementTree

import pytest

import estimates
from estimates import MOST_MISSES, MOST_RUNS, assert_at_least, assert_at_most, assert_near, assert_usually
from lab import PATIENCE, ROOT

TESTS = """
import pytest
from estimates import assert_near

@pytest.fixture
def run(request):
    with open("runs", "a+") as runs:
        print(request.node.name, file=runs)
        runs.seek(0)
        return runs.read().split().count(request.node.name)

@pytest.mark.statistical
def test_unlucky(run): assert_near(115 if run == 1 else 100, 100, rel=0.1)

@pytest.mark.statistical
def test_wrong_once(run): assert_near(0 if run == 1 else 100, 100, rel=0.1)

@pytest.mark.statistical
def test_biased(run): assert_near(115, 100, rel=0.1)

@pytest.mark.statistical
def test_wrong_after_a_miss(run):
    assert_near(run, 2, rel=0.1)
    assert run == 2

@pytest.mark.statistical
def test_wrong_key(run): assert_near({run: 1}, {2: 1}, rel=0.1)

def test_unmarked(run): assert_near(run, 2, rel=0.1)

def test_sound(run): assert_near(run, 1, rel=0.1)
"""


def test_only_a_marked_test_whose_only_fault_is_a_miss_runs_again(tmp_path, pytestconfig):
    for path in (ROOT / "pytest.ini", ROOT / "tests/conftest.py"):
        shutil.copy(path, tmp_path)
    (tmp_path / "test_cases.py").write_text(TESTS)
    done = subprocess.run([sys.executable, "-B", "-m", "pytest", "--junitxml=results.xml", "--basetemp=scratch",
                           "test_cases.py"],
                          cwd=tmp_path, env={**os.environ, "PYTHONPATH": f"{ROOT}/tests:{ROOT}/tests/integration"},
                          capture_output=True, text=True, timeout=PATIENCE)

    reruns = {"test_unlucky": 1, "test_wrong_once": MOST_RUNS - 1, "test_biased": MOST_MISSES - 1} \
        if pytestconfig.pluginmanager.has_plugin("rerunfailures") else {}
    runs = Counter((tmp_path / "runs").read_text().split())
    assert len(runs) == TESTS.count("def test_") and runs - Counter(set(runs)) == reruns
    failed = {case.get("name") for case in ElementTree.parse(tmp_path / "results.xml").findall(".//testcase[failure]")}
    assert runs.keys() - failed == {"test_sound"} | (reruns.keys() & {"test_unlucky"})
    assert done.stdout.count("RERUN test_cases.py") == sum(reruns.values())
    assert len((tmp_path / "scratch/estimates.jsonl").read_text().splitlines()) == runs.total() - runs["test_wrong_key"]


def passes(check, values):
    """Runs a check on each value in turn, for as long as conftest.py would."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(estimates, "POOL", pool := estimates.Pool())
        for value in itertools.islice(values, MOST_RUNS):
            pool.begin_run("test")
            check(value)
            try:
                pool.judge()
                return True
            except estimates.Miss:
                continue
            except estimates.FinalMiss:
                break
        return False


@pytest.mark.parametrize("check, right, wrong, share", [
    (lambda value: assert_near(value, 300, rel=0.05, weight=0.25), 300, 0, 1 / 2),
    (lambda value: assert_near(value, 300, rel=0.05, weight=0.25), 300, 150, 1 / 2 + 1 / 32),
    (lambda value: assert_at_most(value, 5, weight=1), 0, 100, 1 / 2),
    (lambda value: assert_at_least(value, 90), 100, 0, 1 / 2),
    (assert_usually, True, False, 1 / 2 + 1 / 8 + 1 / 32),
], ids=["all lost", "half lost", "at most", "at least", "usually"])
def test_a_fault_in_half_of_all_runs_seldom_passes_once_it_has_shown(check, right, wrong, share):
    """In half of the sequences the first run has no fault to see."""
    sequences = list(itertools.product((right, wrong), repeat=MOST_RUNS))

    assert sum(passes(check, sequence) for sequence in sequences) == share * len(sequences)


def test_chance_causes_no_failure_and_reruns_seldom_hide_a_bias():
    draw = random.Random(1).gauss

    def failures(mean):
        return sum(not passes(lambda value: assert_near(value, 400, weight=1),
                              (draw(mean, math.sqrt(400)) for _ in itertools.count())) for _ in range(200))

    assert failures(400) == 0
    # At the edge of the tolerance half of all first runs miss. With two blind reruns an eighth would fail.
    assert failures(480) > 0.4 * 200


def test_the_allowance_for_chance_shrinks_with_the_runs_and_that_for_the_method_does_not():
    assert not passes(lambda value: assert_near(value, 400, weight=1), [490, *[470] * 5])
    assert passes(lambda value: assert_near(value, 400, rel=0.2), [490, *[470] * 5])


def test_errors_of_different_checks_do_not_cancel():
    def in_a_loop(values):
        for value in values:
            assert_near(value, 100, rel=0.1)

    def by_pid(values):
        pids = random.sample(range(10**6), 2)
        assert_near(dict(zip(pids, values)), dict.fromkeys(pids, 100), rel=0.1)

    for check in (in_a_loop, by_pid, lambda values: assert_near(values, [100, 100], rel=0.1)):
        assert not passes(check, [(0, 200), *[(100, 100)] * 5])
        assert passes(check, [(85, 115), (100, 100)])


def test_a_miss_stands_if_a_rerun_does_not_reach_its_check():
    assert not passes(lambda values: [assert_near(value, 100, rel=0.1) for value in values], [[0], *[[]] * 5])
