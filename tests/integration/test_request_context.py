"""Samples carry the ids and the endpoint of the request that their thread is serving, as the real tracers have them."""
import json
import re
import time
import urllib.request
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from cue import record_on_cue
from estimates import assert_at_most, assert_usually
from lab import PATIENCE, WORKLOADS, wait_for
from stage import Puppet, Recording, assert_seconds, seconds_by
from support import tracers
from support.profiles import Profile
from variants import with_slow

pytest_plugins = ["fleet"]
pytestmark = pytest.mark.statistical

IDS = ("trace id", "local root span id", "span id")
LABELS = (*IDS, "trace endpoint")
DENSE = ("--overhead-target", "off", "--rate", 2000)
RUBIES = ("system", "3.2.2", "3.3.6", "3.4.8 --yjit", "4.0.6")


def use(lab, *names):
    lab.env.update(TRACERS=" ".join(names), RUBYLIB=tracers.load_path(*names))


def labels_of(sample, keys=LABELS):
    return {key: sample.labels.get(key) for key in keys}


def assert_labelled_as_named(samples, spans):
    """A page that the kernel is moving cannot be read, which may cost a sample its labels."""
    labelled = [sample for sample in samples if "span id" in sample.labels]
    assert [labels_of(sample) for sample in labelled] == [spans[sample.labels["thread name"]] for sample in labelled]
    assert labelled
    assert_at_most(len(samples) - len(labelled), 0.01 * len(samples), weight=0.25)


@pytest.mark.parametrize("tracer, ruby", with_slow(
    [*((tracer, ruby) for tracer in ("datadog", "otel") for ruby in RUBIES),
     *((tracer, ruby) for tracer in ("old-otel", "bridge") for ruby in ("system", "4.0.6"))],
    ("datadog", "3.3.6"), ("datadog", "system"), ("otel", "3.2.2"), ("otel", "3.4.8 --yjit"), ("old-otel", "4.0.6"),
    ("bridge", "system")))
def test_each_kind_of_request_labels_its_own_samples_and_no_others(lab, tracer, ruby):
    use(lab, tracer)

    profile = record_on_cue(lab, *DENSE, "--", *lab.ruby("tracers_cases.rb", ruby))

    spans = lab.truth()
    working = profile.having(under="Object#work")
    assert {sample.labels["thread name"] for sample in working if "span id" in sample.labels} == set(spans)
    assert_labelled_as_named(working, spans)
    assert_labelled_as_named(profile.having("wall-time", "Object#work"), spans)
    assert {sample.labels.get(key) for sample in profile.having(under="Object#untraced") for key in LABELS} == {None}


@pytest.mark.parametrize("tracer", ["datadog", "otel"])
def test_a_layout_stored_without_the_fields_of_request_context_still_gives_it(lab, tracer):
    use(lab, tracer)
    stored = WORKLOADS.parent / "released/layout-1-ruby-4.0.6-x86_64.json"

    profile = record_on_cue(lab, *DENSE, "--layout", stored, "--", *lab.ruby("tracers_cases.rb", "4.0.6"))

    assert_labelled_as_named(profile.having(under="Object#work"), lab.truth())


@pytest.mark.parametrize("tracer", with_slow(["datadog", "otel"], "datadog"))
def test_allocations_have_their_request_and_live_objects_its_endpoint_alone(lab, tracer):
    use(lab, tracer)

    profile = record_on_cue(lab, *DENSE, "--collect", "all", "--", *lab.ruby("tracers_cases.rb"))

    assert_labelled_as_named(profile.having("alloc-samples", "Object#work"), lab.truth())
    live = profile.having("heap-live-samples", "Object#work")
    assert {sample.labels.get(key) for sample in live for key in IDS} == {None}
    assert [sample.labels.get("trace endpoint") for sample in live] == [
        lab.truth()[sample.labels["thread name"]]["trace endpoint"] for sample in live] != []


BOTH = ("require '{}/tracers'; dd, otel = TRACERS; Thread.new {{ dd.span('of datadog', served: true) {{ "
        "otel.span('of otel', served: true) {{ @inside = true; sleep }} }} }}; sleep 0.01 until @inside")


@pytest.mark.parametrize("flags, endpoint, has_ids", [
    ((), "of datadog", True), (("--trace-context", "datadog"), "of datadog", True),
    (("--trace-context", "OTel"), "of otel", True), (("--trace-context", "off"), None, False),
    (("--no-endpoints",), None, True)])
def test_the_flags_choose_what_is_read_of_a_request_that_was_already_waiting(lab, flags, endpoint, has_ids):
    use(lab, "datadog", "otel")
    puppet = Puppet(lab)
    puppet.ask(BOTH.format(WORKLOADS) + "; sleep 0.01 until Thread.list.last.status == 'sleep'")

    profile = lab.record("-p", puppet.pid, "-d", 0.2, *flags)

    waiting = [sample for sample in profile.having("wall-time", "Kernel#sleep")
               if sample.labels["thread name"] != "main"]
    assert {(sample.labels.get("trace endpoint"), "span id" in sample.labels) for sample in waiting} == {
        (endpoint, has_ids)}


def test_an_unknown_mode_is_refused(unprivileged_lab):
    result = unprivileged_lab.run("record", "--trace-context", "zipkin", "--", "true", status=125)

    assert '--trace-context takes auto, datadog, otel or off, not "zipkin"' in result.stderr


def test_a_request_keeps_its_labels_across_the_agents_periods(fleet):
    use(fleet.lab, "datadog", "otel")
    agent = fleet.agent("--period", "200ms", "--config", fleet.config("trace_context: otel\n"))
    fleet.ruby().ask(BOTH.format(WORKLOADS))

    def spans():
        return [{(sample.labels["trace endpoint"], sample.labels["span id"])
                 for sample in profile.having("wall-time", "Kernel#sleep") if "span id" in sample.labels}
                for profile in fleet.profiles()]
    agent.await_that("three periods of the request", lambda: sum(map(bool, spans())) >= 3)
    agent.stop()

    assert [endpoint for endpoint, _ in set().union(*spans())] == ["of otel"]


@pytest.mark.parametrize("tracer", ["datadog", "otel"])
def test_under_threaded_puma_each_endpoint_gets_its_own_cost_and_the_slow_one_can_be_picked_out(lab, tracer):
    use(lab, tracer)
    log = lab.folder / "puma.log"
    with log.open("w") as stream:
        puma = lab.spawn(["/usr/bin/puma", "-t", "4:4", "-b", "tcp://127.0.0.1:0", WORKLOADS / "tracers_app.ru"],
                         stdout=stream, stderr=stream)
    wait_for("Puma", lambda: "Use Ctrl-C" in log.read_text() or puma.poll() is not None)
    url = re.search(r"http://127\.0\.0\.1:\d+", log.read_text())[0]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    recording = Recording(lab, "--collect", "cpu,wall", "--rate", 2000, "-p", puma.pid)

    def request(path):
        began = time.monotonic()
        return json.load(direct.open(url + path, timeout=PATIENCE)), time.monotonic() - began

    with ThreadPoolExecutor(4) as pool:
        replies, latencies = zip(*pool.map(request, ["/checkout", *["/browse"] * 4] * 8))
    profile = recording.stop()

    spans = {name: labels for name, labels, _ in replies}
    assert_labelled_as_named(profile.having(under="Storefront#work"), spans)
    truth = Counter()
    for _, labels, seconds in replies:
        truth[labels["trace endpoint"]] += seconds
    assert_seconds(seconds_by(profile, "trace endpoint", "Storefront#work"), truth, rate_hz=2000)
    table = lab.run("report", lab.output, "--group-by", "trace endpoint").stdout
    assert "GET /browse" in table and "GET /checkout" in table

    lab.run("report", lab.output, "--slower-than", "450ms", "-o", slow := lab.folder / "slow.pb.gz")
    # A request's time in the server begins before its trace.
    roots = set(Profile(slow).by("local root span id", "wall-time")) - {None}
    assert roots >= {labels["local root span id"] for labels in spans.values()
                     if "checkout" in labels["trace endpoint"]}
    # On a busy machine any request may be slow.
    assert_usually(roots <= {labels["local root span id"] for (_, labels, _), latency in zip(replies, latencies)
                             if latency > 0.4})
