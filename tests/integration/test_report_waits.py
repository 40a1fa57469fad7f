"""What reports make of counts of waits, of idle threads and of the durations of requests."""
from reports import MS, SECOND, START, document, folded, frames, write

WAITS = {"wall-time": "nanoseconds", "wait-count": "count"}


def test_tables_of_wall_time_have_the_number_and_mean_of_the_waits_that_were_counted(lab):
    write(lab.output, [(frames(names), values, labels) for names, values, labels in (
        ("index;query", (4303 * 400_000, 4303), {"state": "network", "peer": "10.0.0.5:5432"}),
        ("index;query", (900 * MS, 0), {"state": "waiting for gvl"}),
        ("fetch", (30 * MS, 1), {"state": "network"}),
        ("fetch", (500 * MS, 0), {"state": "network", "polled": "true"}),
        ("render", (100 * MS, 0), {"state": "had cpu"}))], WAITS)

    table = lab.run("report", lab.output).stdout
    assert " query  (4,303 waits of 400us)\n" in table and " fetch  (over 1 wait of 30ms)\n" in table
    assert " render\n" in table
    assert " 10.0.0.5:5432  (4,303 waits of 400us)\n" in lab.run("report", lab.output, "--group-by", "peer").stdout
    assert {row["function"]: row.get("waits") for row in document(lab, lab.output)["functions"]} == {
        **dict.fromkeys(("index", "query"), {"count": 4303, "mean_ns": 400_000, "uncounted_ns": 0}),
        "fetch": {"count": 1, "mean_ns": 30 * MS, "uncounted_ns": 500 * MS}, "render": None}
    assert folded(lab, lab.output, "--type", "waits") == {"index;query": 4303, "fetch": 1}


def test_idle_is_a_wait_outside_requests_in_a_process_that_has_them_in_any_period(lab):
    def period(number, *rows):
        return write(lab.folder / f"{number}.pb.gz", [(frames(name), (MS, MS), {"pid": pid, "state": state, **labels})
                                                      for name, pid, state, labels in rows],
                     start=START + number * 10 * SECOND)

    files = [period(0, ("idle poll", 1, "network", {"trace endpoint": "rake jobs:work"}), ("upkeep", 1, "had cpu", {}),
                    ("script reads", 3, "network", {}), ("script sleeps", 3, "sleeping", {})),
             period(1, ("checkout", 1, "waiting", {"request ms": 0}), ("idle accept", 2, "network", {}),
                    ("traced", 2, "sleeping", {"local root span id": 7, "trace endpoint": "GET /"}),
                    ("beyond the ids", 2, "sleeping", {"trace endpoint": "GET /"}))]

    assert set(folded(lab, *files, "--no-idle")) == {"upkeep", "script reads", "checkout", "traced", "beyond the ids"}


def test_a_request_is_as_slow_as_it_was_measured_in_any_period_or_thread_whatever_its_samples_weigh(lab):
    def period(number, *rows):
        return write(lab.folder / f"{number}.pb.gz", [(frames(name), (ms * MS, 1), {"pid": 1, **labels})
                                                      for name, ms, labels in rows],
                     WAITS, start=START + number * 10 * SECOND)

    def timed(request, ms, root=None):
        return {"request id": request, "request ms": ms, **({"local root span id": root} if root else {})}

    files = [period(0, ("begun", 1, timed(1, 20)), ("heavy", 900, timed(2, 10)), ("heavy trace", 900, timed(3, 10, 7)),
                    ("at the limit", 1, timed(4, 100)), ("outside", 900, {})),
             period(1, ("ended", 1, timed(1, 101)), ("parent", 1, timed(5, 300, 8)), ("child", 1, timed(6, 5, 8)),
                    ("untimed trace", 900, {"local root span id": 9}))]

    assert set(folded(lab, *files, "--slower-than", "100ms")) == {"begun", "ended", "parent", "child", "untimed trace"}
