"""A `statistical` test whose only fault is a missed estimate runs again, if pytest-rerunfailures is installed.

estimates.py pools the runs. This file is above the tests, so that xdist's controller loads it too.
"""
import json

import pytest

from estimates import MOST_RUNS, POOL, Miss

RERUNS = MOST_RUNS - 1


def pytest_collection_modifyitems(config, items):
    for item in items:
        if item.get_closest_marker("statistical") and config.pluginmanager.has_plugin("rerunfailures"):
            item.add_marker(pytest.mark.flaky(reruns=RERUNS))


def pytest_runtest_logstart(nodeid):
    POOL.begin_run(nodeid)


@pytest.hookimpl(trylast=True)
def pytest_runtest_call():
    """Reached only if the test itself raised nothing."""
    POOL.judge()


def pytest_runtest_makereport(item, call):
    if call.excinfo and not call.excinfo.errisinstance(Miss) and item.get_closest_marker("flaky"):
        item.add_marker(pytest.mark.flaky(reruns=RERUNS, condition=False), append=False)


@pytest.fixture(autouse=True)
def log_of_readings(tmp_path_factory):
    """Every reading goes to estimates.jsonl in pytest's temporary folder, to choose tolerances by."""
    yield
    with open(tmp_path_factory.getbasetemp() / "estimates.jsonl", "a") as log:
        for place, reading in POOL.latest:
            print(json.dumps({"test": POOL.test, "place": place, **reading._asdict()}), file=log)


def pytest_terminal_summary(terminalreporter):
    """The plugin only counts them."""
    for report in terminalreporter.stats.get("rerun", ()):
        terminalreporter.line(f"RERUN {report.nodeid} - {report.longrepr.reprcrash.message.splitlines()[0]}")
