"""The kernel's table of processes: the ticks before one is in it, changes to its entry, and reused builds."""
import os
import signal
import subprocess

import pytest

from estimates import assert_usually
from lab import WORKLOADS
from stage import Puppet, Recording, copy_of_libruby
from support import rubies
from test_agent import await_periods, await_processes

pytest_plugins = ["fleet"]

WATCHED = ("--period", "200ms", "--rate", "997", "--metrics", "127.0.0.1:0")


@pytest.mark.statistical
@pytest.mark.parametrize("variant", ["2.5.7", rubies.SYSTEM, "4.0.6"])
def test_the_interpreters_start_up_is_no_loss(lab, variant):
    stderr = lab.run("record", "-q", "--rate", "2000", "-o", lab.output, "--",
                     *rubies.command(variant), "-e", "1").stderr
    assert_usually("recognised" not in stderr)


def test_a_programs_own_ticks_before_it_is_recognised_are_a_loss(fleet):
    agent = fleet.agent(*WATCHED)
    os.kill(agent.pid, signal.SIGSTOP)
    fleet.ruby().ask("first_job(0.1)")
    os.waitid(os.P_PID, agent.process.pid, os.WSTOPPED)  # nsenter stops with its child
    os.killpg(agent.process.pid, signal.SIGCONT)
    agent.await_that("the loss", lambda: agent.metrics()['rbprof_lost_total{cause="unrecognised"}'] > 15)
    agent.stop()
    assert sum(profile.total("cpu-samples", under="Unknown Frame") for profile in fleet.profiles()) > 15


def test_setting_the_pace_during_a_collection_invents_no_pause(lab):
    shim = lab.folder / "slow_lookups.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", shim, WORKLOADS / "slow_lookups.c"], check=True)
    puppet = Puppet(lab)
    puppet.ask("$kept = Array.new(200_000) { [] }")
    recording = Recording(lab, "-p", puppet.pid, "--timeline", "--collect", "cpu,alloc", "--overhead-target", "20",
                          prefix=["env", f"LD_PRELOAD={shim}"])
    paused = puppet.ask("Array.new(50) { 20_000.times { [] }; sleep 0.02; from = wall_clock; GC.start; "
                        "wall_clock - from }.sum")
    assert 0 < recording.stop().total("timeline", under="GC.start") / 1e9 <= paused * 1.02


def test_a_ruby_that_replaces_a_forgotten_one_is_read_with_its_own_layout(fleet):
    library, _ = copy_of_libruby(fleet.lab)
    on_every_cpu = [f"system('taskset', '-cp', '{cpu}', $$.to_s, out: File::NULL); first_job(0.05)"
                    for cpu in sorted(os.sched_getaffinity(0))[:2]]
    old = fleet.ruby(LD_LIBRARY_PATH=library.parent)
    agent = fleet.agent(*WATCHED)
    for code in on_every_cpu:
        old.ask(code)
    old.end()
    library.unlink()
    await_processes(agent, 0)
    await_periods(agent, 2)

    new = Puppet(fleet.lab, fleet.prefix, fleet.lab.ruby("puppet.rb", "3.4.8"))
    await_processes(agent, 1)
    for code in on_every_cpu:
        new.ask(code.replace("first_job", "second_job"))
    agent.stop()
    assert sum(profile.total(under="Object#second_job") for profile in fleet.profiles()) > 0
