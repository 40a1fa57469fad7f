"""Follows docs/leaks.md on examples/leak.rb, which runs faster here."""
import re
import subprocess
from pathlib import Path

import pytest

from estimates import assert_at_least, assert_near, assert_usually
from lab import ROOT, wait_for
from memory import ALLOCATIONS, LIVE_BYTES, await_probes
from stage import Recording
from support import rubies
from support.profiles import Profile

MB = 1_000_000
LINES = {"Pricing.quote": 15, "Audit.note": 25, "Thumbnail.draw": 35}


def await_growth(pid, megabytes):
    def resident():
        return int(re.findall(r"RssAnon:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) * 1024
    start = resident()
    wait_for("the example to grow", lambda: resident() > start + megabytes * MB)


def holders(lab, pid, name):
    table = lab.run("heap", "-p", pid, "-o", name).stderr
    assert set(re.findall(r"^(\S+) holds", table, re.MULTILINE)[:2]) == {"Audit::JOURNAL", "Pricing.@quotes"}
    return Profile(lab.folder / name).by(lambda sample: sample.names[-1], "heap-size")


@pytest.mark.statistical
def test_the_guide_finds_the_three_leaks_of_the_example(lab):
    app = lab.spawn([*rubies.command(rubies.SYSTEM), ROOT / "examples/leak.rb", 4000], stdout=subprocess.PIPE)
    assert app.stdout.readline() == f"Serving as process {app.pid}\n".encode()
    await_growth(app.pid, 10)
    before = holders(lab, app.pid, "before.pb.gz")
    recording = Recording(lab, "-c", "heap,rss", "-p", app.pid)
    await_probes(app.pid, recording)
    await_growth(app.pid, 60)
    profile = recording.stop()
    after = holders(lab, app.pid, "after.pb.gz")
    app.kill()

    assert {name for name in after if after[name] > before[name] + 2 * MB} == {"Audit::JOURNAL", "Pricing.@quotes"}
    retained, growth = re.findall(r"the lines that made .*\n((?: .*leak\.rb:.*\n)+)", recording.log.read_text())
    for method, line in LINES.items():
        assert f"leak.rb:{line} in {method}" in growth
        assert f"leak.rb:{line} in {method}" in (ROOT / "docs/leaks.md").read_text()
    assert_usually("Audit.note" in retained and "Pricing.quote" in retained)
    assert_near(profile.total(LIVE_BYTES, "Thumbnail.draw"), 0, abs=2 * MB)
    assert_near(profile.total("rss-growth", "Thumbnail.draw") / profile.total("rss-growth"), 0.42, abs=0.12)
    assert_at_least(profile.total(ALLOCATIONS, "Page.render") / profile.total(ALLOCATIONS), 0.5)
    assert "Fiddle" in lab.run("report", lab.output, "--type", "rss", "--callers", "Thumbnail.draw").stdout
