"""The agent's periods, its choice of processes, who it says they are, and how it is run."""
import json
import os
import re
import subprocess
import urllib.error
from pathlib import Path

import pytest

from estimates import assert_near
from guest import debian
from lab import BINARY, PATIENCE
from memory import has_breakpoints
from stage import Puppet, assert_seconds, children_of, is_waiting

pytest_plugins = ["fleet"]

FAST = ("--period", "500ms", "--overhead-target", "off", "--host-overhead", "off", "--rate", "997")
ID = "0123456789abcdef" * 4


def of(profiles, pid):
    return sorted((profile for profile in profiles if profile.comments["tag.process_id"] == str(pid)),
                  key=lambda profile: int(profile.comments["sequence"]))


def tags_by_pid(profiles):
    """As each process's last profile has them."""
    return {int(profile.comments["tag.process_id"]):
            {key.removeprefix("tag."): value for key, value in profile.comments.items() if key.startswith("tag.")}
            for profile in profiles}


def cpu_seconds(profiles, under):
    return sum(profile.total(under=under) for profile in profiles) / 1e9


def await_periods(agent, count):
    wanted = agent.metrics()["rbprof_periods_total"] + count
    agent.await_that("more periods", lambda: agent.metrics()["rbprof_periods_total"] >= wanted)


def await_processes(agent, count):
    agent.await_that(f"{count} processes", lambda: agent.metrics()["rbprof_processes"] == count)


@pytest.mark.statistical
def test_periods_abut_and_add_up_and_a_process_that_exits_ships_its_last(fleet):
    stayer = fleet.ruby()
    agent = fleet.agent(*FAST, "--metrics", "127.0.0.1:0")
    leaver = fleet.ruby()
    await_processes(agent, 2)
    second = leaver.ask("second_job(0.4)")
    leaver.end()
    first = stayer.ask("first_job(1.2)")
    await_processes(agent, 1)
    agent.await_that("three periods", lambda: agent.metrics()["rbprof_periods_total"] >= 3)
    agent.stop()

    profiles = fleet.profiles()
    kept, left = of(profiles, stayer.pid), of(profiles, leaver.pid)
    assert len(kept) >= 4 and len(kept) + len(left) == len(profiles)
    assert [int(profile.comments["sequence"]) for profile in kept] == list(range(len(kept)))
    for earlier, later in zip(kept, kept[1:]):
        assert earlier.message.time_nanos + earlier.message.duration_nanos == later.message.time_nanos
    assert_near(sum(profile.total("wall-time") for profile in kept) / 1e9,
                sum(profile.seconds for profile in kept), rel=0.05)
    assert_seconds(cpu_seconds(kept, "Object#first_job"), first)
    assert_seconds(cpu_seconds(left, "Object#second_job"), second)
    assert {sample.labels["pid"] for profile in left for sample in profile.samples} == {leaver.pid}
    assert len({profile.comments["tag.runtime-id"] for profile in kept}) == 1
    assert len({profile.comments["tag.runtime-id"] for profile in profiles}) == 2


@pytest.mark.statistical
def test_the_live_heap_carries_across_periods(fleet):
    ruby = fleet.ruby()
    agent = fleet.agent("--period", "500ms", "--collect", "heap", "--overhead-target", "off", "--host-overhead", "off",
                        "--metrics", "127.0.0.1:0")
    [pid] = children_of(ruby.process.pid)
    agent.await_that("the probes", lambda: has_breakpoints(pid) and is_waiting(agent.pid))
    count = ruby.ask("class Kept; end; def keep = $kept = Array.new(1000) { burn(0.001); Array.new(200) { Kept.new } };"
                     "keep; GC.start; $kept.sum(&:size)")
    await_periods(agent, 3)
    agent.stop()
    last = fleet.profiles()[-1]
    assert last.total("alloc-samples", "Object#keep") == 0
    # Each of some 490 pages of 409 slots has a sample, and at most five pages cross each end of the job.
    assert_near(last.by("allocation class", "heap-live-samples")["Kept"], count, abs=10 * 409)


def test_a_process_says_who_it_is_even_after_retitling_and_nothing_else_of_it_leaves(fleet):
    datadog = fleet.ruby(DD_SERVICE="shop", DD_TAGS="env:prod,version:1.2,team:hush-hush", PASSWORD="hush-hush")
    otel = fleet.ruby(OTEL_RESOURCE_ATTRIBUTES="service.name=caf%C3%A9,service.version=7,key=hush-hush")
    invalid = fleet.ruby(DD_SERVICE="a,b", DD_VERSION="9:")
    for ruby in datadog, otel:
        ruby.ask("$0 = 'worker --password hush-hush ' + 'x' * 3000; 0")
    fleet.shell("hostname web-1")
    agent = fleet.agent("--tag", "env=staging", "--tag", "region:eu", "--tag", "bad=", "--tag", "runtime-id=1")
    datadog.ask("ENV['DD_VERSION'] = '1.3'")
    agent.stop()

    profiles = fleet.profiles()
    tags = tags_by_pid(profiles)
    assert [(tags[ruby.pid]["service"], tags[ruby.pid]["env"], tags[ruby.pid].get("version"))
            for ruby in (datadog, otel, invalid)] == [
        ("shop", "prod", "1.3"), ("café", "staging", "7"), (fleet.lab.folder.name, "staging", None)]
    for own in tags.values():
        assert (own["host"], own["region"], own["runtime_version"]) == ("web-1", "eu", otel.ask("RUBY_VERSION"))
        assert "bad" not in own and len(own["runtime-id"]) == 36
    for tag in "bad", "runtime-id", "service", "version":
        assert f'the tag "{tag}" is dropped' in agent.log
    assert not any("hush" in text for profile in profiles for text in profile.message.string_table)


def test_without_variables_a_service_is_named_by_its_container_its_unit_or_its_folder(fleet):
    root = fleet.cgroup(2)
    fleet.shell(f"mount -t tmpfs none /var/log; mkdir /var/log/containers; "
                f"touch /var/log/containers/web-0_shop_checkout-{ID}.log")
    contained = Puppet(fleet.lab, fleet.within(root / f"cri-containerd-{ID}.scope"))
    unit = Puppet(fleet.lab, fleet.within(root / "system.slice/billing.service"))
    release = fleet.lab.folder / "store/releases/20260101"
    release.mkdir(parents=True)
    deployed = Puppet(fleet.lab, [*fleet.within(root / "user.slice/session-1.scope"), "env", "-C", release])
    fleet.agent().stop()
    tags = tags_by_pid(fleet.profiles())
    assert [tags[ruby.pid]["service"] for ruby in (contained, unit, deployed)] == ["checkout", "billing", "store"]
    assert (tags[contained.pid]["container_id"], tags[contained.pid]["container_name"]) == (ID, "checkout")


@pytest.mark.parametrize("flags, expected", [((), {"gem.tally": "2.3.1"}), (("--no-gems",), {})])
def test_the_gems_in_the_stacks_are_listed_unless_that_is_turned_off(fleet, flags, expected):
    library = fleet.lab.folder / "gems/tally-2.3.1/lib/tally.rb"
    library.parent.mkdir(parents=True)
    library.write_text("def tally = burn(0.1)\n")
    ruby = fleet.ruby()
    agent = fleet.agent("--rate", "997", *flags)
    ruby.ask(f"require '{library}'; tally")
    agent.stop()
    [profile] = fleet.profiles()
    assert {key: value for key, value in profile.comments.items() if key.startswith("gem.")} == expected


def test_rules_choose_by_command_user_and_cgroup_and_hold_through_a_retitling(fleet):
    root = fleet.cgroup(2)
    rubies = {name: Puppet(fleet.lab, fleet.within(root / name))
              for name in ("web/1", "jobs", "other", "web/nobody", "web/late")}
    rubies["jobs"].ask("$0 = 'sidekiq 7'")
    rubies["web/nobody"].ask("Process::UID.change_privilege(65534)")
    config = fleet.config("include: [{cgroup: web}, {command: ^sidekiq}]\nexclude: [user=65534, command=vault]\n")
    agent = fleet.agent("--config", config, "--rate", "997")
    rubies["jobs"].ask("$0 = 'busy'; first_job(0.05)")
    rubies["web/late"].ask("$0 = 'vault'; first_job(0.05)")
    agent.stop()
    assert set(tags_by_pid(fleet.profiles())) == {rubies["web/1"].pid, rubies["jobs"].pid}


@pytest.mark.statistical
def test_forked_workers_get_their_own_runtime_ids_and_their_parents_service(fleet):
    master = fleet.ruby(OTEL_SERVICE_NAME="shop")
    agent = fleet.agent("--rate", "997", "--overhead-target", "off", "--host-overhead", "off")
    workers = dict(master.ask("in_child { first_job(0.1) }") for _ in range(3))
    master.ask("system('true')")
    agent.stop()
    profiles = fleet.profiles()
    tags = tags_by_pid(profiles)
    assert set(tags) >= {master.pid, *workers} and {own["service"] for own in tags.values()} == {"shop"}
    assert len({own["runtime-id"] for own in tags.values()}) == len(tags)
    assert_seconds({worker: cpu_seconds(of(profiles, worker), "Object#first_job") for worker in workers}, workers)


def test_a_reload_takes_a_good_config_without_a_gap_and_keeps_the_old_for_a_bad_one(fleet):
    ruby = fleet.ruby()
    base = "period: 300ms\nmetrics: 127.0.0.1:0\n"
    agent = fleet.agent("--config", fleet.config(base + "tags: {env: one}\n"))
    await_periods(agent, 1)
    fleet.config(base + "tags: {env: bad}\nrat: 5\n")
    assert not agent.reload() and 'agent.yaml:4: there is no key "rat" here; did you mean "rate"?' in agent.log
    fleet.config(base + "tags: {env: bad}\noutput_dir: /proc/none/such\nrate: 50\n")
    assert not agent.reload()
    await_periods(agent, 1)
    fleet.config(base + "tags: {env: two}\n")
    assert agent.reload()
    await_periods(agent, 1)
    fleet.config(base + "tags: {env: three}\ncollect: cpu\noutput_dir: moved\n")
    assert agent.reload()
    ruby.ask("first_job")
    await_periods(agent, 1)
    assert [agent.metrics()[f"rbprof_{name}_total"] for name in ("reloads", "failed_reloads")] == [2, 2]
    agent.stop()

    profiles = fleet.profiles() + fleet.profiles(fleet.lab.folder / "moved")
    envs = [profile.comments["tag.env"] for profile in profiles]
    assert list(dict.fromkeys(envs)) == ["one", "two", "three"]
    assert all(("wall-time" in profile.units) == (env != "three") for profile, env in zip(profiles, envs))
    for earlier, later in zip(profiles, profiles[1:]):
        assert later.message.time_nanos <= earlier.message.time_nanos + earlier.message.duration_nanos


def test_a_service_that_a_process_sets_itself_is_found_though_it_ends_before_a_cut(fleet):
    agent = fleet.agent("--metrics", "127.0.0.1:0")
    jobs = {f"job{number}": fleet.ruby() for number in range(4)}
    await_processes(agent, len(jobs))
    for service, ruby in jobs.items():
        ruby.ask(f"ENV['DD_SERVICE'] = '{service}'; first_job(0.1)")
        ruby.end()
    agent.stop()
    tags = tags_by_pid(fleet.profiles())
    assert [tags[ruby.pid]["service"] for ruby in jobs.values()] == list(jobs)


def test_a_reload_that_lifts_a_rule_picks_the_process_up(fleet):
    ruby = fleet.ruby()
    agent = fleet.agent("--config", fleet.config("exclude: command=puppet\n"), "--metrics", "127.0.0.1:0")
    await_processes(agent, 0)
    fleet.config("")
    assert agent.reload()
    await_processes(agent, 1)
    agent.stop()
    assert set(tags_by_pid(fleet.profiles())) == {ruby.pid}


def test_the_metrics_pass_promtool_and_count_what_was_sent(fleet):
    # Unpacked, since installing the package would start a server.
    arch = subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip()
    promtool = debian.root("bookworm", arch, ["prometheus"], with_dependencies=False) / "usr/bin/promtool"
    ruby = fleet.ruby()
    agent = fleet.agent(*FAST, "--metrics", "127.0.0.1:0")
    ruby.ask("first_job")
    agent.await_that("a delivery", lambda: agent.metrics()['rbprof_sent_profiles_total{destination="folder"}'] >= 2)
    checked = subprocess.run([promtool, "check", "metrics"], input=agent.fetch("/metrics"), text=True,
                             capture_output=True)
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")
    agent.await_that("the job's samples", lambda: agent.metrics()["rbprof_samples_total"] > 50)
    assert len(fleet.files()) >= 2
    assert agent.fetch("/healthz") == "ok\n"
    with pytest.raises(urllib.error.HTTPError, match="404") as refused:
        agent.fetch("/other")
    refused.value.close()


def test_a_dry_run_prints_each_profile_and_has_no_network_socket_and_no_file(fleet):
    ruby = fleet.ruby(DD_SERVICE="shop")
    agent = fleet.agent("--dry-run", "--period", "200ms", "--output-dir", "out", stdout=subprocess.PIPE)
    lines = [json.loads(agent.process.stdout.readline()) for _ in range(2)]
    assert [(line["sequence"], line["tags"]["service"], line["tags"]["process_id"]) for line in lines] == [
        (number, "shop", str(ruby.pid)) for number in range(2)]
    listing = subprocess.run(["ls", "-l", f"/proc/{agent.pid}/fd"], capture_output=True, text=True).stdout
    local = {line.split()[6] for line in Path(f"/proc/{agent.pid}/net/unix").read_text().splitlines()}
    assert set(re.findall(r"socket:\[(\d+)", listing)) <= local
    agent.stop()
    assert not fleet.state.exists() and not (fleet.lab.folder / "out").exists()


def test_a_second_agent_is_refused_the_same_state_folder(fleet):
    fleet.agent()
    refused = fleet.lab.run("agent", "--state-dir", fleet.state, prefix=fleet.prefix, status=2)
    assert str(fleet.state) in refused.stderr and refused.stderr.count("\n") == 1


def test_under_journald_a_line_starts_with_its_priority(fleet):
    log = fleet.lab.folder / "journal"
    with log.open("w") as stream:
        status = os.fstat(stream.fileno())
        prefix = [*fleet.prefix, "env", f"JOURNAL_STREAM={status.st_dev}:{status.st_ino}"]
        agent = fleet.lab.spawn([*prefix, BINARY, "agent", "--dry-run", "-d", "100ms", "--tag", "a\n\x1b=b"],
                                stderr=stream)
        assert agent.wait(PATIENCE) == 0
    lines = log.read_text().splitlines()
    assert {line[:3] for line in lines} == {"<4>", "<6>"} and "\x1b" not in log.read_text()


@pytest.mark.statistical
def test_the_hosts_cap_slows_the_sampling_and_totals_stay_true(fleet):
    ruby = fleet.ruby()
    agent = fleet.agent("--rate", "9973", "--collect", "cpu", "--overhead-target", "20", "--host-overhead",
                        f"{1 / os.cpu_count():f}", "--metrics", "127.0.0.1:0")
    burnt = 0
    while agent.metrics()["rbprof_overhead_target_ratio"] > 0.05:
        burnt += ruby.ask("descend(100) { first_job(0.5) }")
        assert burnt < 30
    agent.stop()
    assert_seconds(cpu_seconds(fleet.profiles(), "Object#first_job"), burnt)


def test_near_its_memory_limit_it_cuts_periods_short_and_says_so(fleet):
    ruby = fleet.ruby()
    agent = fleet.agent("--memory-limit", "32MB", "--rate", "9973", "--overhead-target", "off", "--host-overhead",
                        "off", "--max-frames", "1000", "--metrics", "127.0.0.1:0")
    ruby.ask("def a(n) = n.zero? ? burn(0.001) : rand(2).zero? ? a(n - 1) : b(n - 1); def b(n) = a(n); 0")
    agent.await_that("an early cut", lambda: ruby.ask("200.times { a(500) }") and fleet.files())
    assert agent.metrics()["rbprof_early_periods_total"] >= 1 and "raise memory_limit" in agent.log
