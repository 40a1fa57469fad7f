"""`report` and `diff` on an agent's folder: by time, by tag, and between versions whose traffic differs."""
import json
import random
import time

import pytest

from reports import MS, SECOND, START, document, folded, frames, refusal, write
from support.profiles import Frame

CPU = {"cpu-time": "nanoseconds", "cpu-samples": "count"}
RACK = [Frame(f"Rack::{name}#call", f"/gems/rack-3.0.0/lib/{name}.rb", 1) for name in ("ETag", "Head", "Runtime")]


@pytest.fixture(autouse=True)
def in_tokyo(lab):
    lab.env["TZ"] = "JST-9"  # so START is at 17:00


def period(lab, service, number, stacks, version="1", pid=7, start=START):
    """One of ten seconds, named and tagged as the agent does."""
    start += number * 10 * SECOND
    folder = lab.folder / "profiles" / service
    folder.mkdir(parents=True, exist_ok=True)
    name = f"{time.strftime('%Y%m%dT%H%M%S', time.gmtime(start // SECOND))}.000Z-{pid}-0123abcd-{number}.pb.gz"
    return write(folder / name, stacks, CPU, start,
                 ["profiler=rbprof-bpf 0.1.0", f"tag.service={service}", f"tag.version={version}"])


def ticks(stack, count, **labels):
    return stack, (count * 10 * MS, count), labels


@pytest.fixture
def three_minutes(lab):
    """Each period spends 10 ms in a method that is named for its service and minute. The last minute has version 2."""
    return [period(lab, service, number, [ticks(frames(f"{service}{number // 6}"), 1)], str(1 + number // 12), pid)
            for pid, service in enumerate(("blog", "shop")) for number in range(18)]


def test_a_folder_includes_those_below_it_but_no_hidden_or_linked_one(lab, three_minutes):
    (lab.folder / "profiles/loop").symlink_to(".")
    (lab.folder / "profiles/.trash").mkdir()
    (lab.folder / "profiles/.trash/old.pb.gz").write_text("damaged")
    assert document(lab, "profiles")["total"] == 36 * 10 * MS


@pytest.mark.parametrize("times, minutes", [
    ("--since 17:01 --until 17:02", [1]), ("--since 17:01:00", [1, 2]), ("--until 17:01", [0]),
    ("--since 23:50 --until 17:02", [0, 1]), ("--since 9:00 --until 9:30", []), ("--since 1m --until 2m", [1]),
    ("--until 18:00", [0, 1, 2]), ("--since 2027-01-15T17:02 --until 0:10", [2])])
def test_a_time_and_a_service_choose_their_periods(lab, three_minutes, times, minutes):
    assert folded(lab, "profiles", "--label", "service=shop", *times.split()) == {f"shop{n}": 60 * MS for n in minutes}


def test_a_negative_time_is_before_now(lab):
    now = int(time.time()) * SECOND
    for pid, name, minutes in ((1, "old", 50), (2, "recent", 1)):
        period(lab, "shop", 0, [ticks(frames(name), 1)], pid=pid, start=now - minutes * 60 * SECOND)
    assert list(folded(lab, "profiles", "--since", "-30m")) == ["recent"]
    assert list(folded(lab, "profiles", "--since", "-2h", "--until", "-30m")) == ["old"]


@pytest.mark.parametrize("text", ["25:00", "14:", "-", "-5x", "14:30pm"])
def test_a_time_that_is_none_is_refused(lab, three_minutes, text):
    assert "14:30" in refusal(lab, "profiles", "--since", text)


def test_files_of_other_times_and_services_are_not_read(lab, three_minutes):
    for path in (*three_minutes[1:17], three_minutes[20], three_minutes[-3]):
        path.write_text("damaged")
    assert list(folded(lab, "profiles", "--label", "service=shop", "--since", "17:01", "--until", "17:02")) == ["shop1"]
    assert three_minutes[1].name in refusal(lab, "profiles")


def test_a_file_that_the_agent_deletes_meanwhile_is_passed_over(lab, three_minutes):
    three_minutes[0].unlink()
    three_minutes[0].symlink_to("gone")
    assert document(lab, "profiles")["total"] == 35 * 10 * MS


def test_tags_group_and_filter_also_in_a_stored_merge(lab, three_minutes):
    lab.run("report", "profiles", "-o", "merged.pb.gz")
    for source in ("profiles", "merged.pb.gz"):
        groups = document(lab, source, "--label", "service!=blog", "--group-by", "version")["groups"]
        assert {group["name"]: group["total"] for group in groups} == {"1": 120 * MS, "2": 60 * MS}
    assert document(lab, "profiles", "--label", "version=2")["duration_ns"] == 60 * SECOND
    assert document(lab, "profiles", "--label", "service=none")["total"] == 0


def serve(lab, version, traffic, costs=(), seed=0):
    """Five periods, of which one is idle. `traffic` has each endpoint's requests a period, in hundreds."""
    chance = random.Random(f"{version} {seed}")
    for number in range(5):
        stacks = []
        for endpoint, requests in traffic.items() if number != 2 else ():
            parts = [(RACK[:depth], 10) for depth in (1, 2, 3)]
            parts += [(RACK + frames(f"{endpoint};{name}"), dict(costs).get(name, usual))
                      for name, usual in ((f"{endpoint}_query", 150), (f"{endpoint}_render", 30), ("price", 40))]
            for stack, cost in parts:
                count = max(round(chance.gauss(requests * cost, (requests * cost) ** 0.5)), 0)
                stacks.append(ticks(stack, count, **{"trace endpoint": endpoint}))
        period(lab, "shop", number + 5 * version, stacks, str(version), pid=version)


def versions(lab, status):
    return json.loads(lab.run("diff", "profiles", "--base", "version=1", "--new", "version=2", "--fail-above", "10%",
                              "--format", "json", status=status).stdout)


@pytest.mark.parametrize("seed", range(3))
def test_a_change_in_traffic_is_no_change_in_code(lab, seed):
    serve(lab, 1, {"cart": 2, "search": 8, "old": 3}, seed=seed)
    serve(lab, 2, {"cart": 10, "search": 4, "fresh": 9}, seed=seed)
    verdict = versions(lab, 0)
    assert verdict["other_changes"] == []
    assert {row["endpoint"]: row["traffic"] for row in verdict["endpoints"]} == {
        "cart": pytest.approx(5, rel=0.15), "search": pytest.approx(0.5, rel=0.15), "old": 0, "fresh": None}


@pytest.mark.parametrize("method, cost", [("cart_query", 300), ("cart_render", 90), ("price", 80)])
@pytest.mark.parametrize("requests", [2, 20])
def test_a_slower_method_is_found_whatever_the_traffic_does(lab, method, cost, requests):
    serve(lab, 1, {"cart": 6, "search": 6})
    serve(lab, 2, {"cart": requests, "search": 3}, {method: cost})
    verdict = versions(lab, 1)
    assert [row["function"] for row in verdict["regressions"] if row["origin"]] == [method]
    assert all(row["change"] > 0 for row in verdict["other_changes"])


def test_a_faster_method_does_not_make_the_others_slower(lab):
    serve(lab, 1, {"cart": 6})
    serve(lab, 2, {"cart": 12}, {"cart_query": 30})
    changes = {row["function"]: row["change"] for row in versions(lab, 0)["other_changes"]}
    assert changes["cart_query"] == pytest.approx(-0.8, abs=0.1) and max(changes.values()) < 0


def test_two_folders_of_periods_are_compared_despite_an_idle_one(lab):
    serve(lab, 1, {"cart": 6})
    (lab.folder / "profiles").rename(lab.folder / "before")
    serve(lab, 2, {"cart": 18}, {"price": 120})
    text = lab.run("diff", "before/shop", "profiles", "--fail-above", "10%", status=1).stdout
    assert text.startswith("Regression in price") and "traffic  endpoint" in text


def test_a_version_that_is_not_there_is_named(lab, three_minutes):
    assert "version=3" in lab.run("diff", "profiles", "--base", "version=1", "--new", "version=3", status=2).stderr
