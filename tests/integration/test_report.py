"""`report`'s tables, filters, groups and merging, on profiles whose every value is known."""
import shlex

import pytest

from reports import MS, SECOND, START, document, folded, frames, refusal, write
from support.profiles import Frame

HEAP = {"alloc-samples": "count", "heap-live-size": "bytes"}
SHOP = [
    (frames("main;pay;tax"), (30 * MS, 30 * MS), {"pid": 1, "thread name": "web 1", "state": "had cpu"}),
    (frames("main;pay"), (10 * MS, 10 * MS), {"pid": 1, "thread name": "web 2", "state": "had cpu"}),
    (frames("main;walk;walk;walk"), (20 * MS, 20 * MS), {"pid": 20, "thread name": "job", "state": "had cpu"}),
    (frames("main;nap"), (0, 500 * MS), {"pid": 20, "thread name": "job", "state": "sleeping"}),
    (frames("main;pop"), (0, 300 * MS), {"pid": 20, "state": "waiting"}),
    ([*frames("main"), Frame("read", "/gems/pg-1.5.0/lib/pg.rb", 9)], (0, 140 * MS), {"pid": 3, "state": "network"}),
]


@pytest.fixture
def lab(unprivileged_lab):
    write(unprivileged_lab.output, SHOP)
    return unprivileged_lab


def rows(lab, *arguments):
    return [line.split() for line in lab.run("report", *arguments).stdout.splitlines()]


def test_the_table_has_self_and_total_and_counts_a_recursive_method_once(lab):
    assert rows(lab, lab.output)[2:] == [["30.00ms", "50.0%", "30.00ms", "50.0%", "tax"],
                                         ["20.00ms", "33.3%", "20.00ms", "33.3%", "walk"],
                                         ["10.00ms", "16.7%", "40.00ms", "66.7%", "pay"],
                                         ["0", "0.0%", "60.00ms", "100.0%", "main"]]
    assert [row[-1] for row in rows(lab, lab.output, "--sort", "total", "-n", 2)[2:]] == ["main", "pay", "--limit"]


def test_hot_lines_stand_beside_their_source_even_if_it_has_moved(lab):
    (lab.folder / "app").mkdir()
    (lab.folder / "app/cart.rb").write_bytes("\ufeffcheap\r\n\tdear \x1b[2J\r\n".encode())
    cheap, dear = (Frame("Cart#sum", "/deploy/7/app/cart.rb", line) for line in (1, 2))
    write(lab.output, [([cheap], (1 * MS, 0), {}), ([dear, Frame("JSON.parse", "/lib/parser.so", 0)], (9 * MS, 0), {})])

    assert [row[-3:] for row in rows(lab, lab.output, "--format", "lines", "--source", lab.folder)[2:]] == [
        ["/deploy/7/app/cart.rb:2", "in", "Cart#sum"], ["|", "dear", "\\x1B[2J"],
        ["/deploy/7/app/cart.rb:1", "in", "Cart#sum"], ["|", "cheap"]]
    assert [(line["line"], line["self"]) for line in document(lab, lab.output)["lines"]] == [(2, 9 * MS), (1, 1 * MS)]


@pytest.mark.parametrize("flags, leaves", [
    ("--focus pay", "tax pay"),
    ("--focus pay --focus '^t'", "tax"),
    ("--focus /gems/", "read"),
    ("--ignore 'pay|nap' --ignore pg", "walk pop"),
    ("--label thread=job", "walk nap"),
    ("--label 'thread name!=job'", "tax pay pop read"),
    ("--label 'thread=~^web'", "tax pay"),
    ("--label 'pid>=3' --label 'pid<=19'", "read"),
    ("--label pid=1", "tax pay"),
    ("--no-idle", "tax pay walk read"),
])
def test_a_filter_keeps_only_its_samples(lab, flags, leaves):
    stacks = folded(lab, lab.output, "--type", "wall", *shlex.split(flags))
    assert [stack.rpartition(";")[2] for stack in stacks] == leaves.split()


def test_a_filter_that_finds_nothing_says_so(lab):
    warnings = lab.run("report", lab.output, "--label", "stat=network").stderr
    assert 'no sample has the label "stat"' in warnings and "no samples of cpu-time that pass" in warnings


def test_since_and_until_choose_samples_and_cut_the_waits_that_cross_them(lab):
    write(lab.output, [(frames(name), values, {"end_timestamp_ns": START + end * SECOND}) for name, values, end in (
        ("early", (MS, MS), 1), ("inside", (MS, MS), 3), ("late", (MS, MS), 5),
        ("into", (0, 3 * SECOND), 3), ("through", (MS, 9 * SECOND), 9))])

    for window in ("--since 2s --until 4s", "--since 2027-01-15T08:00:02Z --until 2027-01-15T08:00:04Z"):
        assert folded(lab, lab.output, *window.split()) == {"inside": MS}
        assert folded(lab, lab.output, "--type", "wall-time", *window.split()) == {
            "inside": MS, "into": SECOND, "through": 2 * SECOND}


def test_since_chooses_whole_periods_and_refuses_to_cut_samples_without_times(lab):
    (lab.folder / "periods").mkdir()
    for number, name in enumerate(("first", "second", "third")):
        write(lab.folder / f"periods/{name}.PB.GZ", [(frames(name), (1, 1), {})], start=START + number * 10 * SECOND)
    assert folded(lab, "periods", "--since", "10s", "--until", "20s") == {"second": 1}

    write(lab.output, [(frames("run"), (1, 0), {"end_timestamp_ns": START}), (frames("new"), (0, 1), {})],
          {"cpu-time": "nanoseconds", "alloc-samples": "count"})
    assert "have no times" in refusal(lab, lab.output, "--type", "alloc", "--since", "2s")


def test_slower_than_keeps_the_requests_whose_longest_thread_took_longer(lab):
    write(lab.output, [(frames(name), (1, wall * MS), {"local root span id": span, "thread id": thread, "pid": pid})
                       for name, wall, span, thread, pid in (
        ("slow;query", 80, 7, "1", 1), ("slow;render", 40, 7, "1", 1), ("slow;helper", 5, 7, "2", 1),
        ("parallel;a", 70, 8, "1", 1), ("parallel;b", 70, 8, "2", 1), ("elsewhere", 5, 7, "3", 2),
        ("untraced", 900, 0, "1", 1))])
    assert set(folded(lab, lab.output, "--slower-than", "100ms")) == {"slow;query", "slow;render", "slow;helper"}


@pytest.mark.parametrize("key, totals", [
    ("thread", {"job": 520, "(none)": 440, "web 1": 30, "web 2": 10}),
    ("STATE", {"sleeping": 500, "waiting": 300, "network": 140, "had cpu": 60}),
    ("pid", {"20": 820, "3": 140, "1": 40}),
    ("gem", {"(app)": 860, "pg": 140}),
])
def test_groups_share_the_total_with_the_largest_first(lab, key, totals):
    flags = (lab.output, "--type", "wall-time", "--group-by", key)
    assert [(group["name"], group["total"] // MS) for group in document(lab, *flags)["groups"]] == list(totals.items())
    assert [" ".join(row[2:]) for row in rows(lab, *flags)[3:3 + len(totals)]] == list(totals)
    assert {stack.split(";")[0].partition(": ")[2] for stack in folded(lab, *flags)} == set(totals)


def test_merging_adds_up_values_and_losses_by_the_name_of_their_type(lab):
    first = write(lab.folder / "1.pb.gz", [(frames("a;b"), (1, 10), {})], comments=["lost.buffer_full=2"])
    second = write(lab.folder / "2.pb.gz", [(frames("c"), (5, 6), {}), (frames("a;b"), (20, 7), {})],
                   {"wall-time": "nanoseconds", "alloc-samples": "count"}, START + 10 * SECOND, ["lost.buffer_full=3"])

    merged = document(lab, first, second)
    assert {kind["type"]: kind["total"] for kind in merged["types"]} == {"cpu-time": 1, "wall-time": 35,
                                                                         "alloc-samples": 13}
    assert (merged["start_ns"], merged["duration_ns"]) == (START, 20 * SECOND)
    assert merged["comments"] == ["lost.buffer_full=5"]
    assert folded(lab, first, second, "--type", "wall-time") == {"a;b": 30, "c": 5}


def test_merging_takes_the_heaps_of_each_hosts_last_period_in_any_order(lab):
    def period(number, heaps, *comments):
        stacks = [(frames(name), (1, size), {"pid": pid}) for name, size, pid in heaps]
        return write(lab.folder / f"{number}.pb.gz", stacks, HEAP, START + number * 10 * SECOND, comments)

    files = [period(0, [("grows", 100, 1), ("freed", 50, 1), ("ended", 7, 2), ("emptied", 9, 3)], "host=a"),
             period(1, [("other host", 11, 1)], "host=b"),
             period(2, [("grows", 300, 1)], "host=a", "ruby.3=3.4.8"),
             write(lab.folder / "2b.pb.gz", [(frames("sibling"), (1, 5), {"pid": 4})], HEAP, START + 20 * SECOND,
                   ["host=a"]),
             period(3, [], "host=a")]
    for order in (files, files[::-1]):
        assert folded(lab, *order, "--type", "heap") == {"grows": 300, "sibling": 5, "other host": 11}
        assert folded(lab, *order, "--type", "heap", "--focus", "freed") == {}
        assert folded(lab, *order, "--type", "alloc")["grows"] == 2
    assert folded(lab, *files, "--type", "heap", "--until", "10s")["grows"] == 100


@pytest.mark.parametrize("flags, words", [
    ("--type heap", "there are cpu-time, wall-time"),
    ("--format svg", "speedscope, firefox"),
    ("-o out.svg", "cannot tell a format"),
    ("-o nowhere/out.html", "nowhere/out.html"),
    ("--group-by colour", "there are gem, pid, thread name, state"),
    ("--focus 'Array#['", "not a regular expression"),
    ("--label state", "write KEY=VALUE"),
    ("--label 'pid>=many'", "whole numbers"),
    ("--since soon", "such as 90s"),
    ("--since 5s --until 2s", "must come after"),
    ("--since 5s", "have no times"),
    ("--slower-than 1s", "in requests or jobs"),
    ("--source nowhere", "takes a folder"),
    ("--limit 0", "--limit"),
])
def test_a_request_that_cannot_be_met_is_refused_in_one_line(lab, flags, words):
    assert words in refusal(lab, lab.output, *shlex.split(flags))
