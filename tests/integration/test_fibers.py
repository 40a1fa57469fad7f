"""Stacks that go on through the fiber that resumed them, and fibers that a scheduler has parked."""
import json
import socket
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest

from cue import record_on_cue
from estimates import assert_at_least, assert_at_most, assert_near
from lab import PATIENCE, WORKLOADS, wait_for
from oracle import HIGH_RATE, names_of, whole_samples
from stage import Recording
from support import packages, rubies
from support.profiles import Profile

GEMS_RUBY = "3.4.8"
STATES = {"napping": "sleeping", "popping": "waiting", "signalled": "waiting", "locking": "blocked",
          "monitoring": "blocked", "joining": "blocked", "receiving": "network", "piping": "waiting"}
RULES = "{version: 1, rules: [{method: Object#serve, job: name, label: endpoint, value: '{name}'}]}"


def scheduled(lab, scheduler, ruby, case):
    if scheduler == "async":
        lab.env["GEM_PATH"] = str(packages.conda_gems(GEMS_RUBY, "async-2.46.0", "async:2.46.0"))
    return lab.ruby(f"fibers_parked.rb {scheduler} {case}", ruby)


def parked_samples(profile):
    return [sample for sample in profile.having("wall-time") if str(sample.labels["thread id"]).startswith("fibers-")]


def seconds(samples, under):
    return sum(sample.values["wall-time"] for sample in samples if under in sample.names) / 1e9


def fibers_in_snapshot(lab, pid):
    [process] = json.loads(lab.run("snapshot", "-p", pid, "--json", "--no-native-filenames").stdout)["processes"]
    return process["fibers"]


def case_of(names):
    """The method of fibers_parked.rb that a task was started with."""
    return [name for name in names if name.startswith("Object#")][-1].removeprefix("Object#")


@pytest.mark.parametrize("ruby", ["2.5.7", "2.7.2", "system", "4.0.6 --yjit"])
@pytest.mark.statistical
def test_a_stack_goes_on_through_its_resumers_within_the_limits_and_not_through_a_transfer(lab, ruby):
    profile = record_on_cue(lab, *HIGH_RATE, "--rate", 2000, "--max-frames", 200, "--",
                            *lab.ruby("fibers_resumed.rb deep many transferred switching", ruby))
    stacks = {names_of(sample) for sample in whole_samples(profile, "Object#burn")}

    deep = {names for names in stacks if "Object#descend" in names and "block in Object#deep" in names}
    assert {(len(names), names.count("Truncated Frames"), names[-1]) for names in deep} == {(200, 1, "<main>")}
    many = {names for names in stacks if "block in Object#many" in names}
    assert {(names.count("Fiber#resume"), names[-1]) for names in many} == {(32, "Truncated Frames")}
    assert {names[-2:] for names in stacks if "Object#on_its_own" in names} == {
        ("Object#on_its_own", "block in Object#transferred")}

    # Some samples fall between a fiber's giving up its resumer and the switch to it.
    cut_off = profile.by(lambda sample: "Object#switching" not in sample.names, "cpu-samples",
                         "Enumerator::Generator#each")
    assert_at_most(cut_off[True], cut_off.total() / 15, weight=1)


@pytest.mark.parametrize("scheduler, ruby", [
    ("async", GEMS_RUBY), ("async", f"{GEMS_RUBY} --yjit --yjit-call-threshold=1"), ("resuming", "system"),
    ("resuming", "4.0.6"), *(pytest.param("resuming", ruby, marks=pytest.mark.slow) for ruby in ("3.2.2", "3.3.6"))])
@pytest.mark.statistical
def test_each_parked_fiber_has_its_state_and_rubys_backtrace_in_a_snapshot_and_in_wall_time(lab, scheduler, ruby):
    pid = lab.start(scheduled(lab, scheduler, ruby, "states")).pid
    truth = lab.truth()
    states = {**STATES, "states": "sleeping", **({"enumerating": "sleeping"} if scheduler == "async" else {})}
    peers = {"receiving": f"127.0.0.1:{truth['port']}"}
    expected = {(case, state, peers.get(case), f"fibers-{pid}") for case, state in states.items()}

    wait_for("the last task to park", lambda: len(fibers_in_snapshot(lab, pid)) == len(states))
    fibers = {case_of([frame["name"] for frame in fiber["frames"]]): fiber for fiber in fibers_in_snapshot(lab, pid)}
    assert {(case, fiber["state"], fiber.get("peer"), fiber["id"]) for case, fiber in fibers.items()} == expected
    assert {fiber["count"] for fiber in fibers.values()} == {1}
    for case, trace in truth["traces"].items():
        assert [[frame["file"], frame["line"]] for frame in fibers[case]["frames"]] == trace
    assert f'  1 fiber of thread {pid} "main": blocked\n' in lab.run("snapshot", "-p", pid).stdout

    # Polls draw fibers at random, so one short recording need not have them all.
    seen = set()

    def has_drawn_all():
        profile = lab.record("-p", pid, "-d", "1s", "--overhead-target", "off")
        seen.update((case_of(sample.names), *map(sample.labels.get, ("state", "peer", "thread id")))
                    for sample in parked_samples(profile))
        assert seen <= expected
        return seen == expected

    wait_for("each fiber to be drawn", has_drawn_all)
    life = Profile(lab.output).by("thread id", "wall-time")
    assert_near(life[f"fibers-{pid}"] / life[str(pid)], len(states), rel=0.1)


@pytest.mark.parametrize("scheduler, ruby", [("async", GEMS_RUBY), ("resuming", "system")])
@pytest.mark.statistical
def test_tasks_have_their_own_waits_and_endpoints_and_an_enumerator_has_its_tasks(lab, scheduler, ruby):
    (lab.folder / "rules.yaml").write_text(RULES)
    profile = record_on_cue(lab, "--overhead-target", "off", "--rate", 2000, "--label-rules", "rules.yaml", "--",
                            *scheduled(lab, scheduler, ruby, "shares"))

    parked = parked_samples(profile)
    waits = {wait: seconds(parked, f"Object#{wait}") for wait in lab.truth()}
    assert_near(waits, lab.truth(), rel=0.05, weight=0.05)
    whole_samples(profile)
    for method, endpoint in ("short_wait", "short"), ("long_wait", "long"), ("rows", "long"), ("child", None):
        totals = profile.by("trace endpoint", "wall-time", f"Object#{method}")
        assert totals.keys() <= {endpoint, None}
        assert_at_least(totals[endpoint] / totals.total(), 0.97)
    assert {names_of(sample)[-1] for sample in whole_samples(profile, "Object#child")} == {
        "block in Object#serve" if scheduler == "resuming" else "block in Async::Task#schedule"}


@pytest.mark.statistical
def test_ten_thousand_fibers_are_measured_within_the_overhead_target_and_are_one_entry_of_a_snapshot(lab):
    pid = lab.start(scheduled(lab, "async", GEMS_RUBY, "crowd")).pid
    assert f'  10000 fibers of thread {pid} "main": sleeping\n' in lab.run("snapshot", "-p", pid).stdout

    lab.run("record", "-p", pid, "-d", "4s", "--period", "2s", "-o", lab.folder / "periods")
    profile = Profile(sorted((lab.folder / "periods").iterdir())[1])
    assert_near(seconds(parked_samples(profile), "Object#napping") / profile.seconds, 10_000, rel=0.1)
    assert_at_most(int(profile.comments["cost.profiler_cpu_ns"]) / 1e9 / profile.seconds, 0.02)

    # A few hundred samples stand for all that time, and the stated error says so.
    report = json.loads(lab.run("report", lab.folder / "periods", "--type", "wall-time", "--format", "json").stdout)
    napping = next(row for row in report["functions"] if row["function"] == "Object#napping")
    assert_at_least(napping["total_standard_error"] / napping["total"], 0.005)


@pytest.mark.slow
@pytest.mark.statistical
def test_under_falcon_each_endpoint_has_its_waits_with_their_peer(lab):
    gems = packages.conda_gems(GEMS_RUBY, "falcon-0.58.0", "falcon:0.58.0")
    lab.env["GEM_PATH"] = str(gems)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    falcon = lab.start([*rubies.command(GEMS_RUBY), gems / "bin/falcon", "serve", "--count", 1, "--bind", url,
                        "--config", WORKLOADS / "fibers_app.ru"])
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    recording = Recording(lab, "--collect", "cpu,wall", "--overhead-target", 2, "--rate", 99, "-p", falcon.pid)

    def client(path):
        until = time.monotonic() + 8
        return sum(float(direct.open(url + path, timeout=PATIENCE).read())
                   for _ in iter(lambda: time.monotonic() < until, False))

    with ThreadPoolExecutor(30) as pool:
        waited = list(pool.map(client, ["/nap"] * 20 + ["/downstream"] * 10))
    parked = parked_samples(recording.stop())

    for method, truth, labels in (("nap", waited[:20], ("GET /nap", "sleeping", None)),
                                  ("downstream", waited[20:], ("GET /downstream", "network", lab.truth()["peer"]))):
        own = [sample for sample in parked if f"Storefront#{method}" in sample.names]
        assert_near(seconds(own, f"Storefront#{method}"), sum(truth), rel=0.05, weight=0.6)
        assert {sample.labels.get("trace endpoint") for sample in own} == {labels[0]}
        right = [sample for sample in own if (sample.labels["state"], sample.labels.get("peer")) == labels[1:]]
        assert_at_least(seconds(right, f"Storefront#{method}") / seconds(own, f"Storefront#{method}"), 0.9)
