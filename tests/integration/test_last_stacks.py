"""A process that crashes or is killed leaves the stacks of its threads."""
import json
import os
import signal
import stat
import subprocess
from pathlib import Path

import pytest

from lab import PATIENCE, wait_for
from memory import has_breakpoints
from stage import Puppet, Recording, is_waiting
from support.profiles import Profile

pytest_plugins = ["fleet"]

MEMORY_LIMIT = 80 << 20


def names_in(thread):
    return [frame["name"] for frame in thread["frames"]]


def assert_died_in(report, method):
    culprit = report["threads"][0]
    assert culprit["name"] == "worker"
    assert names_in(culprit)[-2:] == [method, "block in <main>"]


def start(lab, arguments, variant="system", prefix=()):
    """The workload does not go on until its input is closed."""
    lab.env["GO_AT_END_OF_INPUT"] = "1"
    return lab.start([*prefix, *lab.ruby(f"doomed.rb {arguments}", variant)], stdin=subprocess.PIPE,
                     stderr=subprocess.DEVNULL)


def let_die(lab, arguments, *options, variant="system"):
    """Gives the process, and what `record` said of it."""
    process = start(lab, arguments, variant)
    recording = Recording(lab, *options, "-p", process.pid)
    if "heap" in options:
        wait_for("the probes", lambda: has_breakpoints(process.pid) and is_waiting(recording.pid))
    process.stdin.close()
    recording.finish()
    process.wait(PATIENCE)
    return process, recording.log.read_text()


@pytest.mark.parametrize("arguments, variant, cause", [
    ("fault", "system", "SIGSEGV"), ("fault", "2.5.7", "SIGSEGV"), ("fault", "3.4.8 --yjit", "SIGSEGV"),
    ("bus", "system", "SIGBUS"), ("signal KILL", "system", "SIGKILL"), ("signal KILL", "4.0.6", "SIGKILL")])
def test_the_thread_that_brought_the_process_down_comes_first_and_the_others_follow(lab, arguments, variant, cause):
    process, log = let_die(lab, arguments, "--quiet", variant=variant)

    [report] = lab.stats()["last_stacks"]
    assert (report["pid"], report["cause"]) == (process.pid, cause)
    assert report["signal"] == signal.Signals(-process.returncode).name
    assert_died_in(report, f"Object#{arguments.split()[0]}")
    assert {thread["name"]: names_in(thread) for thread in report["threads"][1:]} == {
        "main": ["Thread#join", "<main>"], "bystander": ["Kernel#sleep", "Object#stand_by", "block in <main>"]}
    assert lab.stats()["deaths"][cause] == sum(lab.stats()["deaths"].values()) == 1
    assert f"process {process.pid} " in log and cause in log and "Object#stand_by" in log


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGABRT])
def test_a_signal_from_outside_finds_the_running_thread(lab, number):
    process = start(lab, "spin")
    recording = Recording(lab, "-p", process.pid)
    lab.truth_file.unlink()
    process.stdin.close()
    wait_for("the work to begin", lab.truth_file.exists)

    os.kill(process.pid, number)
    recording.finish()

    [report] = lab.stats()["last_stacks"]
    assert report["cause"] == number.name
    [worker] = [thread for thread in report["threads"] if thread["name"] == "worker"]
    assert "Object#spin" in names_in(worker)


@pytest.mark.parametrize("arguments, status", [("signal TERM", -signal.SIGTERM), ("overflow", 3)])
def test_other_endings_and_a_fault_that_ruby_recovers_from_are_not_reported(lab, arguments, status):
    process, log = let_die(lab, arguments)

    assert process.returncode == status
    assert lab.stats()["last_stacks"] == [] and "died" not in log


def test_of_many_deaths_the_first_are_shown_and_the_rest_are_counted(lab):
    puppet = Puppet(lab)
    recording = Recording(lab, "--command-lines", "-p", puppet.pid)

    puppet.ask("Process.setproctitle(\"evil\\e[2J\"); 25.times { Process.wait(fork { Process.kill(:KILL, $$) }) }")
    recording.stop()

    log = recording.log.read_text()
    assert log.count("died of SIGKILL") == len(lab.stats()["last_stacks"]) == 20
    assert "5 more processes died" in log and lab.stats()["deaths"]["SIGKILL"] == 25
    assert "\x1b" not in log


@pytest.fixture
def small_cgroup(lab):
    """Below the test's own, in cgroup v1's memory hierarchy or else in v2's."""
    own = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    hierarchy, limit = ("memory", "memory.limit_in_bytes") if "memory" in own else ("", "memory.max")
    group = Path("/sys/fs/cgroup", hierarchy, own[hierarchy].lstrip("/"), lab.folder.name)
    try:
        group.mkdir()
        (group / limit).write_text(str(MEMORY_LIMIT))
    except OSError as error:
        pytest.skip(f"a cgroup with a memory limit cannot be made here: {error}")
    else:
        yield group
    finally:
        lab.close()
        if group.exists():
            group.rmdir()


def test_an_oom_kill_comes_with_the_sites_that_retained_the_memory(lab, small_cgroup):
    process, log = let_die(lab, f"hoard {small_cgroup}", "--collect", "heap")

    [report] = lab.stats()["last_stacks"]
    assert (report["signal"], report["cause"]) == ("SIGKILL", "OOM")
    assert_died_in(report, "Object#hoard")
    top = report["retainers"][0]
    assert top["name"] == "block in Object#keep" and MEMORY_LIMIT / 10 < top["bytes"] < 2 * MEMORY_LIMIT
    assert "from the OOM killer" in log and "objects from block in Object#keep" in log


def test_the_agent_logs_counts_and_keeps_each_death_and_removes_the_oldest(fleet):
    kept = fleet.state / "last-stacks"
    agent = fleet.agent("--metrics", "127.0.0.1:0")
    kept.mkdir()
    for number in range(100):
        (kept / f"2020-01-01T00-00-00.{number:06}Z-1.json").touch()
    process = start(fleet.lab, "fault", prefix=fleet.prefix)
    agent.await_that("the process", lambda: agent.metrics()["rbprof_processes"] == 1)

    process.stdin.close()
    agent.await_log("died of ")
    assert agent.metrics()['rbprof_deaths_total{cause="SIGSEGV"}'] == 1
    agent.stop()

    files = sorted(kept.iterdir())
    assert len(files) == 100 and files[0].name == "2020-01-01T00-00-00.000001Z-1.json"
    assert_died_in(json.loads(files[-1].read_text()), "Object#fault")
    assert stat.S_IMODE(files[-1].stat().st_mode) == 0o600
    [line] = [line for line in agent.log.splitlines() if "died of " in line]
    assert "Object#fault" in line and str(files[-1]) in line


def test_the_agent_reads_a_heap_near_its_limit_so_that_an_oom_report_names_the_holders(small_cgroup, fleet):
    lab = fleet.lab
    agent = fleet.agent("--holders-at", str(30e6 * 100 / MEMORY_LIMIT))
    process = lab.start([*fleet.prefix, *lab.ruby(f"holders_unruly.rb hoard {small_cgroup}")], stdin=subprocess.PIPE)
    agent.await_log("near its memory limit, KEPT holds")
    process.stdin.close()
    agent.await_log("from the OOM killer")
    agent.stop()

    [report] = (json.loads(path.read_text()) for path in (fleet.state / "last-stacks").iterdir())
    assert report["holders"][0]["name"] == "KEPT" and report["holders"][0]["bytes"] > 25e6
    assert report["holders_time"] < report["time"] and f"; {report['holders'][0]['text']}" in agent.log


def test_the_agent_keeps_heaps_on_a_schedule(fleet):
    lab = fleet.lab
    agent = fleet.agent("--holders-every", "200ms")
    lab.start([*fleet.prefix, *lab.ruby("holders_unruly.rb grow")], stdin=subprocess.PIPE)
    agent.await_log("MB in 100,000 String; see ", count=2)
    agent.stop()
    newest = max((fleet.state / "holders").iterdir())
    assert Profile(newest).total("heap-objects", "KEPT") == 100_001
