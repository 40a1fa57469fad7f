"""`--slower-than` picks the requests that Ruby itself timed as slow, under default settings."""
from collections import Counter

import pytest

from cue import record_on_cue
from estimates import assert_at_least, assert_at_most, assert_near, assert_usually
from support import packages, rubies, tracers
from support.profiles import Profile

pytestmark = pytest.mark.statistical

RULES = """version: 1
rules:
  - {method: Job#run, job: self, label: endpoint, value: '{self.@name}'}
  - {method: Job.serve, job: job, label: endpoint, value: '{job.@name}'}
"""
THRESHOLD = 0.15
CLEARLY_SLOW = 0.24


def record(lab, kind, variant, *options):
    lab.env["TRACERS"] = ""
    if kind in ("datadog", "otel"):
        lab.env.update(TRACERS=kind, RUBYLIB=tracers.load_path(kind))
    (rules := lab.folder / "rules.yaml").write_text(RULES)
    return record_on_cue(lab, "--label-rules", rules, *options, "--", *lab.ruby(f"slow_requests.rb {kind}", variant))


def slow_part(lab):
    lab.run("report", lab.output, "--slower-than", f"{THRESHOLD}s", "-o", slow := lab.folder / "slow.pb.gz")
    return Profile(slow)


def assert_are_slow(names, truth):
    """Of a thousand fast requests, one may get the object of the one before it, and so count as part of that."""
    assert_at_most(sum(truth[name] < THRESHOLD for name in names if name), 0.1, weight=1)


def by_kind(amounts):
    kinds = Counter()
    for name, value in amounts.items():
        kinds[(name or "none").split()[0]] += value
    return {kind: kinds[kind] for kind in ("chatty", "stuck", "busy", "spinning")}


@pytest.mark.parametrize(("kind", "variant"), [("local", "3.4.8 --yjit"), ("self", rubies.SYSTEM),
                                               ("datadog", rubies.SYSTEM), ("otel", "4.0.6")])
def test_the_slow_requests_are_reported_and_no_fast_one_is(lab, kind, variant):
    whole = record(lab, kind, variant)
    slow = slow_part(lab)

    truth = lab.truth()
    assert_usually(lab.stats()["governor"]["drawn_waits"])
    seconds = {name: ns / 1e9 for name, ns in slow.by("trace endpoint", "wall-time").items() if name}
    clearly_slow = {name for name in truth if truth[name] > CLEARLY_SLOW}
    assert_are_slow(seconds, truth)
    assert_at_least(len(clearly_slow & set(seconds)), 0.9 * len(clearly_slow))
    assert_near(by_kind(seconds), by_kind(truth), rel=0.1, weight=0.03)
    assert_near(by_kind(slow.by("trace endpoint", "cpu-time")),
                by_kind(whole.by("trace endpoint", "cpu-time")), rel=0.05)


def assert_slow_time_is_found(lab):
    """Of the time that was sampled in the clearly slow requests, since a poll does not read every one."""
    truth = lab.truth()
    sampled = Profile(lab.output).by("trace endpoint", "wall-time")
    found = slow_part(lab).by("trace endpoint", "wall-time")
    clearly_slow = [name for name in truth if truth[name] > CLEARLY_SLOW]
    assert_are_slow(found, truth)
    assert_at_least(sum(found[name] for name in clearly_slow) / sum(sampled[name] for name in clearly_slow), 0.9)
    assert_at_least(sum(found[name] for name in clearly_slow) / 1e9, 0.4 * sum(truth[name] for name in clearly_slow))


@pytest.mark.parametrize("server", ["threads", "stormy"])
def test_polled_threads_give_their_slow_requests_and_their_cpu_time(lab, server):
    lab.env.update(SERVER=server, RUBY_MN_THREADS=str(int(server == "threads")))
    whole = record(lab, "self", "4.0.6")

    assert_usually(any("polled" in sample.labels for sample in whole.samples))
    assert_slow_time_is_found(lab)
    if server == "stormy":
        assert_near(whole.by("state", "wall-time")["had cpu"] / 1e9, whole.total("cpu-time") / 1e9,
                    rel=0.2, weight=0.05)


@pytest.mark.parametrize(("server", "target"), [("fibers", "2"), ("fiber_each", "off")])
def test_parked_fibers_give_their_slow_requests(lab, server, target):
    """In so short a run, governed polls meet only a handful of the fibers that last for one request."""
    lab.env.update(SERVER=server, GEM_PATH=str(packages.conda_gems("3.4.8", "async-2.46.0", "async:2.46.0")))
    record(lab, "local", "3.4.8", "--overhead-target", target)

    assert_slow_time_is_found(lab)
