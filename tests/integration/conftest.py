"""Fixtures, and the rule that what cannot run is skipped with its reason, except in CI, where it fails."""
import os
import tempfile
from pathlib import Path

import pytest

from guest.debian import Unavailable
import shipped
from lab import Lab
from support.rubies import Missing


@pytest.fixture
def unprivileged_lab():
    with tempfile.TemporaryDirectory(prefix="rbprof-test-") as folder:
        lab = Lab(Path(folder).resolve())
        yield lab
        lab.close()


@pytest.fixture
def lab(unprivileged_lab):
    if os.geteuid() != 0:
        pytest.skip("loading BPF programs needs root")
    return unprivileged_lab


def pytest_collection_modifyitems(items):
    """A group takes long, and would keep one worker going after the others if it started late."""
    items.sort(key=lambda item: not item.get_closest_marker("xdist_group"))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    if call.excinfo and call.excinfo.errisinstance((Missing, Unavailable)):
        report.outcome = "skipped"
        report.longrepr = (str(item.path), item.location[1], str(call.excinfo.value))
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"a skipped test is a failure in CI: {report.longrepr}"


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    """The folder that `make release` fills."""
    folder = tmp_path_factory.mktemp("release")
    shipped.static_program()
    shipped.make("release", f"RELEASE={folder}/files", f"DEB_WORK={folder}/work")
    return folder / "files"
