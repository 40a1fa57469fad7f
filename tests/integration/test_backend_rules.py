"""The agent against receivers that answer as Pyroscope and OTLP's specification do, and beside Datadog's own tracer."""
import json
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from lab import PATIENCE, WORKLOADS
from support import backends, packages
from support.pyroscope_server import PyroscopeServer
from support.receiver import OK, Receiver, Reply

pytest_plugins = ["fleet"]

RELEASED = Path(__file__).parent / "released"
TRACER_ID = "11111111-2222-4333-8444-555555555555"


@pytest.fixture
def receiver():
    with Receiver() as opened:
        yield opened


def start(fleet, kind, receiver, *flags):
    return fleet.agent(f"--{kind}", receiver.url, "--metrics", "127.0.0.1:0", *flags)


def counted(agent, what, kind):
    return agent.metrics()[f'rbprof_{what}_profiles_total{{destination="{kind}"}}']


def wall_by_service(all_series):
    totals = Counter()
    for series in all_series:
        if "wall" in series.profile.units:
            totals[series.labels["service_name"]] += series.profile.total("wall")
    return totals


def test_pyroscope_gets_all_services_in_one_request_and_again_only_the_series_that_may_pass(fleet, receiver):
    limited = ["a", "c"]

    def objection(series):
        service = series.labels["service_name"] if series.labels["__name__"] == "wall" else None
        if service in limited:
            limited.remove(service)
            return "resource_exhausted"
        return "invalid_argument" if service == "_bad" else None
    receiver.default = server = PyroscopeServer(objection)
    for service in "_bad", "a", "b", "c":
        fleet.ruby(OTEL_SERVICE_NAME=service)
    agent = start(fleet, "pyroscope", receiver, "--period", "1s", "--output-dir", fleet.state / "profiles")

    def has_settled():
        """The counts of a period grow with each answer."""
        metrics = agent.metrics()
        sent, refused = (metrics[f'rbprof_{what}_profiles_total{{destination="pyroscope"}}']
                         for what in ("sent", "refused"))
        return sent == 3 * refused >= 6
    agent.await_that("two periods, each with three profiles sent and one refused", has_settled)
    agent.stop()

    first, again = ({series.labels["service_name"] for series in backends.pyroscope(request)}
                    for request in receiver.requests[:2])
    assert (first, again) == ({"_bad", "a", "b", "c"}, {"_bad", "a", "c"})
    assert len({series.id for series in server.stored}) == len(server.stored)
    assert "will not be sent again: HTTP 400: invalid_argument: over a limit" in agent.log
    recorded = Counter()
    for profile in fleet.profiles():
        if profile.message.time_nanos in {series.profile.message.time_nanos for series in server.stored}:
            recorded[profile.comments["tag.service"]] += profile.total("wall-time")
    assert wall_by_service(server.stored) == {service: recorded[service] for service in "abc"}


def test_grafana_draws_periods_of_a_minute_at_their_true_rate(fleet, receiver):
    """The spool has two minutes of two processes, each with 20,100 ns a minute."""
    shutil.copytree(RELEASED / "spool-1", fleet.state / "spool", ignore=shutil.ignore_patterns("*.cursor"))
    receiver.default = server = PyroscopeServer()
    agent = start(fleet, "pyroscope", receiver)
    agent.await_that("the spool", lambda: counted(agent, "sent", "pyroscope") == 4)

    for offset in 0, 1, 14.5:
        assert server.graph("cpu", offset) == pytest.approx([2 * 20100 / 60] * 8)
    assert "in periods of 15s" in agent.log


def test_a_spool_of_the_first_release_is_delivered_whole_from_the_middle_of_a_container(fleet):
    """Two periods of two services, one with two processes. Pyroscope has had the first series: api's CPU time."""
    shutil.copytree(RELEASED / "spool-1-pyroscope", fleet.state / "spool")
    with Receiver() as pyroscope, Receiver() as otlp, Receiver() as datadog:
        pyroscope.default = server = PyroscopeServer()
        agent = start(fleet, "pyroscope", pyroscope, "--otlp", otlp.url, "--datadog", datadog.url)
        agent.await_that("the spool", lambda: not list(fleet.state.glob("spool/*.batch")))
        agent.stop()

    whole = [backends.datadog(request) for request in datadog.accepted]
    assert [upload.tags["service"] for upload in whole] == ["api", "shop", "shop"] * 2
    for ours, theirs, skipped in ("cpu-time", "cpu", 1), ("wall-time", "wall", 0):
        totals = [upload.profile.total(ours) for upload in whole]
        assert all(totals)
        assert totals == [sum(sample.values[theirs] for sample in backends.otlp(request).profiles[theirs].samples)
                          for request in otlp.accepted]
        assert sum(totals[skipped:]) == sum(series.profile.total(theirs) for series in server.stored
                                            if theirs in series.profile.units)


def test_otlp_repeats_a_request_only_after_the_statuses_that_allow_it_and_counts_a_partial_success(fleet, receiver):
    final = [Reply(500, body=backends.otlp_status("no such frame type")), Reply(401), Reply(408), Reply(501)]
    receiver.script(OK, *(reply for refusal in final for reply in (refusal, OK)),
                    Reply(body=backends.otlp_partial_success(2, "too old")),
                    Reply(body=backends.otlp_partial_success(0, "an alpha schema")), Reply(502), OK)
    for _ in range(2):
        fleet.ruby()
    agent = start(fleet, "otlp", receiver, "--period", "100ms")
    agent.await_that("the script's end", lambda: len(receiver.requests) > 13)

    bodies = [request.body for request in receiver.requests[:13]]
    assert len(set(bodies)) == 12 and bodies[11] == bodies[12]
    assert counted(agent, "refused", "otlp") == 5
    assert "HTTP 500: no such frame type\n" in agent.log
    assert "2 of a process's sample types rejected: too old" in agent.log
    assert "with a warning: HTTP 200: an alpha schema" in agent.log


def packed(**entries):
    """As MessagePack, after entries of other types."""
    others = b"\xaeschema_version\x02\xa4keys\x92\x81\xa1k\xcd\x01\x00\xc0"
    texts = b"".join(b"\xd9" + bytes([len(text)]) + text.encode() for pair in entries.items() for text in pair)
    return bytes([0x82 + len(entries)]) + others + texts


def publish(ruby, content):
    ruby.ask("require 'fiddle'; $info&.close; $info = IO.new(Fiddle::Function.new(Fiddle::Handle::DEFAULT["
             "'memfd_create'], %i[voidp int], :int).call('datadog-tracer-info-AbCdEfGh', 0), 'wb'); "
             f"$info.syswrite(['{content.hex()}'].pack('H*'))")


def test_datadog_gets_the_tracers_identity_and_tags_and_a_fork_gets_no_id_of_its_parents(fleet, receiver):
    traced = fleet.ruby(DD_SERVICE="overridden", DD_VERSION="7", DD_TAGS="team:pay,host:elsewhere,runtime-id:1",
                        DD_GIT_COMMIT_SHA="abc123", DD_GIT_REPOSITORY_URL="https://me:hunter2@git.example/shop.git")
    damaged = fleet.ruby(DD_SERVICE="plain")
    publish(traced, packed(runtime_id=TRACER_ID, service_name="shop", service_env="prod"))
    publish(damaged, packed(runtime_id=TRACER_ID, service_name="shop")[:-2])
    traced.ask("fork { sleep }")
    agent = start(fleet, "datadog", receiver, "--period", "200ms", "--output-dir", fleet.state / "profiles")
    traced.ask("fork { sleep }")

    def latest():
        return {int(tags["process_id"]): tags for tags in
                (backends.datadog(request).tags for request in receiver.accepted[-4:])}
    tags = agent.await_that("all four", lambda: len(found := latest()) == 4 and found)
    keys = ("runtime-id", "service", "env", "version", "team", "git.commit.sha", "git.repository_url")
    assert [tags[traced.pid][key] for key in keys] == [
        TRACER_ID, "shop", "prod", "7", "pay", "abc123", "https://git.example/shop.git"]
    assert len({own["runtime-id"] for own in tags.values()}) == 4
    assert sorted(own["service"] for own in tags.values()) == ["plain", "shop", "shop", "shop"]
    assert tags[traced.pid]["host"] == tags[damaged.pid]["host"]
    assert not any("tag.team" in profile.comments for profile in fleet.profiles())

    publish(traced, packed(runtime_id=TRACER_ID, service_name="store"))
    agent.await_that("the new name", lambda: latest().get(traced.pid, {}).get("service") == "store")


@pytest.mark.slow
def test_a_trace_of_the_datadog_gem_and_its_profile_have_the_same_runtime_id_service_and_span_ids(fleet, receiver):
    """In a process that is configured in code, and in its fork. Both end before the first cut."""
    agent = start(fleet, "datadog", receiver)
    gems = f"GEM_PATH={packages.gem_folder('datadog', '2.47.0')}:"
    client = fleet.lab.spawn([*fleet.prefix, "env", "-i", gems, f"DD_TRACE_AGENT_URL={receiver.url}",
                              "/usr/bin/ruby", WORKLOADS / "traced_job.rb"])
    assert client.wait(PATIENCE) == 0
    agent.stop()

    def unpacked(body):
        code = "print JSON.generate(MessagePack.unpack($stdin.binmode.read))"
        return json.loads(subprocess.check_output(["env", gems, "/usr/bin/ruby", "-rmsgpack", "-rjson", "-e", code],
                                                  input=body))
    traces = [trace for request in receiver.accepted if request.path.endswith("/traces")
              for trace in unpacked(request.body)]
    uploads = {upload.tags["runtime-id"]: upload for upload in
               (backends.datadog(request) for request in receiver.accepted if request.path.startswith("/profiling"))}
    assert len(traces) == 2 == len({trace[-1]["meta"]["runtime-id"] for trace in traces})
    for child, root in traces:
        upload = uploads[root["meta"]["runtime-id"]]
        assert [upload.tags[key] for key in ("service", "env", "version")] == ["shop", "prod", "7"] == [
            root["service"], root["meta"]["env"], root["meta"]["version"]]
        assert {(sample.labels["local root span id"] % 2**64, sample.labels["span id"] % 2**64,
                 sample.labels["trace endpoint"]) for sample in upload.profile.having(under="Object#burn")
                if "span id" in sample.labels} == {(root["span_id"], child["span_id"], root["resource"])}
