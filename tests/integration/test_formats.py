"""The formats that `report` and `record -o` write. The page has test_page.py."""
import json
import re

import jsonschema
import pytest

from cue import run_on_cue
from reports import MS, START, TIME, document, firefox_threads, folded, frames, speedscope_stacks, write
from support import npm
from support.profiles import Frame, Profile

HOSTILE = ["</script><script>alert(1)</script>", "a;b", "two\nlines 5", "\x1b[2J\x9b31m\x07", 'q"\\', "\u202eé\u2028"]
GC = {"event": "gc", "gc type": "major", "gc cause": "malloc()", "gc reason": "requested (FORCE)"}


def timed(thread, names, state, end_ms, cpu=0, wall=0, pause=0, **labels):
    return (frames(names), (cpu * MS, wall * MS, pause * MS),
            {"pid": 7, "process name": "shop", "thread id": str(len(thread)), "thread name": thread, "state": state,
             "end_timestamp_ns": START + end_ms * MS, **labels})


@pytest.fixture
def timeline(unprivileged_lab):
    """Out of order, as a long wait is entered when it ends."""
    write(unprivileged_lab.output, [
        timed("worker", "job;sum", "had cpu", 230, cpu=10, wall=10),
        timed("main", "main;pay", "had cpu", 20, cpu=10, wall=10),
        timed("main", "main;load", "had cpu", 10, cpu=10, wall=10),
        timed("main", "main;pay", "had cpu", 130, cpu=10, wall=10),
        timed("main", "main;sleep", "sleeping", 120, wall=100),
        timed("main", "main;pay;Garbage Collection", "had cpu", 128, pause=3, **GC),
        timed("worker", "job", "waiting for gvl", 220, wall=220, **{"gvl holder": "main"}),
    ], {**TIME, "timeline": "nanoseconds"})
    return unprivileged_lab


def speedscope(lab, *arguments):
    file = document(lab, *arguments, kind="speedscope")
    jsonschema.validate(file, json.loads(npm.read("speedscope", "1.25.0", "dist/release/file-format-schema.json")))
    assert all(sum(profile["weights"]) == profile["endValue"] for profile in file["profiles"])
    return file


@pytest.mark.parametrize("unit, shown", [("nanoseconds", "nanoseconds"), ("bytes", "bytes"), ("count", "none")])
def test_speedscope_gets_every_stack_root_first_in_a_unit_that_it_knows(unprivileged_lab, unit, shown):
    lab = unprivileged_lab
    write(lab.output, [(frames("a;b"), (5,), {"thread name": "x"}), (frames("a"), (2,), {"thread name": "y"}),
                       ([], (1,), {}), (frames("less"), (-4,), {})], {"cost": unit})
    file = speedscope(lab, lab.output)
    [profile] = file["profiles"]
    assert (profile["name"], profile["unit"]) == ("cost", shown)
    assert speedscope_stacks(file, profile) == [("a;b", 5), ("a", 2), ("(no stack)", 1)]
    assert file["shared"]["frames"][0] == {"name": "a", "file": "/app/shop.rb", "line": 1}
    assert speedscope(lab, lab.output, "--focus", "nothing")["profiles"][0]["samples"] == []


def test_speedscope_gets_a_timeline_by_thread_in_order_and_opens_on_the_heaviest(timeline):
    file = speedscope(timeline, timeline.output)
    assert {profile["name"]: [stack for stack, _ in speedscope_stacks(file, profile)]
            for profile in file["profiles"]} == {"main, pid 7": ["main;load", "main;pay", "main;pay"],
                                                 "worker, pid 7": ["job;sum"]}
    assert file["profiles"][file["activeProfileIndex"]]["name"] == "main, pid 7"


def test_firefox_gets_threads_with_their_states_and_pauses_at_their_times(timeline):
    file = document(timeline, timeline.output, kind="firefox")
    threads = firefox_threads(file)

    assert (file["meta"]["startTime"], file["meta"]["interval"]) == (START / MS, 10)
    assert [(name, thread.facts["pid"], thread.facts["processName"], thread.facts["isMainThread"])
            for name, thread in threads.items()] == [("worker", "7", "shop", False), ("main", "7", "shop", True)]
    assert sorted(threads["main"].markers, key=lambda marker: marker[1]) == [
        ("had cpu", 0, 20, {"type": "State"}),
        ("sleeping", 20, 120, {"type": "State", "method": "sleep"}),
        ("had cpu", 120, 130, {"type": "State"}),
        ("GC", 125, 128, {"type": "RubyGC", "kind": "major", "trigger": "malloc()", "reason": "requested (FORCE)"})]
    assert threads["worker"].markers[0] == ("waiting for gvl", 0, 220,
                                            {"type": "State", "method": "job", "holder": "main"})


def test_firefox_draws_no_sample_over_a_gap_and_colours_a_wait_by_its_state(timeline):
    cpu, wall = (firefox_threads(document(timeline, timeline.output, "--type", kind, kind="firefox"))
                 for kind in ("cpu", "wall"))
    assert cpu["main"].facts["samples"]["weightType"] == "tracing-ms"
    assert cpu["main"].samples == [(0, "main;load", "App", 10), (10, "main;pay", "App", 10),
                                   (20, "(no samples)", "Idle", 0), (110, "(no samples)", "Idle", 0),
                                   (120, "main;pay", "App", 10)]
    assert wall["worker"].samples == [(0, "job", "Waiting for the GVL", 220), (210, "job", "Waiting for the GVL", 0),
                                      (220, "job;sum", "App", 10)]


def test_firefox_gets_true_totals_without_times_and_says_that_there_are_none(unprivileged_lab):
    lab = unprivileged_lab
    write(lab.output, [(frames("a;b"), (4096,), {}), ([Frame("c", "/gems/rack-3.0.0/c.rb", 3)], (40,), {})],
          {"heap-live-size": "bytes"})
    file = document(lab, lab.output, kind="firefox")
    [thread] = firefox_threads(file).values()
    assert "not in order of time" in file["meta"]["product"] and thread.facts["samples"]["weightType"] == "bytes"
    assert [sample[1:] for sample in thread.samples] == [("a;b", "App", 4096), ("c", "Gem", 40)]
    assert [(len(thread.rows(table))) for table in ("funcTable", "frameTable", "stackTable")] == [3, 3, 3]


def test_pprof_comes_out_as_it_went_in_with_the_chosen_type_as_its_default(timeline):
    timeline.run("report", timeline.output, "--type", "wall", "-o", "copy.PPROF")
    copy = Profile(timeline.folder / "copy.PPROF")
    assert (copy.samples, copy.default_type, copy.seconds) == (Profile(timeline.output).samples, "wall-time", 10)


@pytest.fixture
def hostile(unprivileged_lab):
    """Each name is also a file, a thread, a process and a state."""
    write(unprivileged_lab.output, [
        ([Frame(name, name, 1)], (MS, MS),
         {"thread name": name, "process name": name, "state": name, "end_timestamp_ns": START + MS})
        for name in HOSTILE], comments=[f"host={HOSTILE[0]}"])
    return unprivileged_lab


@pytest.mark.parametrize("kind", ["top", "lines", "summary", "folded", "html", "json", "speedscope", "firefox"])
def test_no_name_reaches_a_terminal_as_a_control_or_a_page_as_markup(hostile, kind):
    for grouping in ((), ("--type", "wall") if kind == "summary" else ("--group-by", "thread")):
        text = hostile.run("report", hostile.output, "--format", kind, *grouping).stdout
        assert "alert(1)" in text
        assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028\u202e]|^lines 5", text, re.MULTILINE)
        assert kind != "html" or "<script>alert" not in text


def test_hostile_names_stay_one_frame_each_and_are_exact_in_json(hostile):
    stacks = folded(hostile, hostile.output)
    assert len(stacks) == len(HOSTILE) and set(stacks.values()) == {MS} and not any(";" in stack for stack in stacks)
    assert {row["function"] for row in document(hostile, hostile.output)["functions"]} == set(HOSTILE)
    assert [frame["name"] for frame in speedscope(hostile, hostile.output)["shared"]["frames"]] == HOSTILE
    threads = firefox_threads(document(hostile, hostile.output, kind="firefox"))
    assert {name: list(thread.weights()) for name, thread in threads.items()} == {name: [name] for name in HOSTILE}


WORK = """
def work
  stop = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) + 0.15
  GC.start while Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) < stop
end
$stdin.read
Thread.new { Thread.current.name = 'helper'; work; sleep 0.1 }.join
"""


def record(lab, name, *flags):
    run_on_cue(lab, "record", "--rate", 499, "-o", name, *flags, "--", "/usr/bin/ruby", "--disable-gems", "-e", WORK)
    return (lab.folder / name).read_text()


@pytest.mark.parametrize("name, pattern", [
    ("out.folded", r"^block in <main>;Object#work.* \d+$"),
    ("out.HTML", r"\A<!(?i:doctype) html"),
    ("out.json", r'"function": "Object#work"'),
    ("out.speedscope.json", r'\A{"\$schema":"https://www.speedscope.app/.*"Object#work"'),
])
def test_record_writes_the_format_of_its_outputs_name(lab, name, pattern):
    assert re.search(pattern, record(lab, name), re.MULTILINE)


def test_a_recorded_timeline_reaches_firefox_with_its_threads_states_and_pauses(lab):
    threads = firefox_threads(json.loads(record(lab, "out.firefox.json", "--timeline")))
    assert {"had cpu", "GC"} <= {name for name, *_ in threads["helper"].markers}
    assert any("Object#work" in stack for stack in threads["helper"].weights())
    states = [marker for thread in threads.values() for marker in thread.markers]
    assert sum(end - start for name, start, end, _ in states if name == "sleeping") > 50
    assert "blocked" in {name for name, *_ in threads["main"].markers}
