"""What each backend is sent: decoded strictly, and compared with the agent's files and the vendors' clients."""
import contextlib
import json
from collections import Counter

import pytest

from lab import PATIENCE
from support import backends, packages
from support.receiver import Receiver

pytest_plugins = ["fleet"]

FAST = ("--period", "1s", "--overhead-target", "off", "--host-overhead", "off", "--rate", "997")
BACKENDS = ("datadog", "pyroscope", "otlp")
CONVENTIONAL = {"cpu": "cpu-time", "samples": "cpu-samples", "wall": "wall-time", "alloc_objects": "alloc-samples",
                "alloc_space": "alloc-size", "inuse_objects": "heap-live-samples", "inuse_space": "heap-live-size",
                "rss_growth": "rss-growth", "wait_count": "wait-count"}
SERVICE = 'shop"; filename="../x" {a=b} \\é<b>'
THREAD = 'a\r\n--x\r\nContent-Type: "é",b:c'
FILE = 'job"\r\n{é}.rb'
IDENTITY = {"DD_SERVICE": "shop", "DD_ENV": "test", "DD_VERSION": "1.2"}


@pytest.fixture
def receivers():
    with contextlib.ExitStack() as stack:
        yield {name: stack.enter_context(Receiver()) for name in BACKENDS}


def start_agent(fleet, receivers, *flags, settings=None):
    """It also keeps its own files, which the uploads are judged by."""
    config = {name: {"url": receiver.url, **(settings or {})} for name, receiver in receivers.items()}
    return fleet.agent(*FAST, "--config", fleet.config(json.dumps(config)), "--output-dir", fleet.state / "profiles",
                       *flags)


def uploads(receivers, name):
    assert receivers[name].accepted
    decoded = [getattr(backends, name)(request) for request in receivers[name].accepted]
    return [series for request in decoded for series in request] if name == "pyroscope" else decoded


def samples_by_backend(receivers):
    return {"datadog": [sample for upload in uploads(receivers, "datadog") for sample in upload.profile.samples],
            "pyroscope": [sample for upload in uploads(receivers, "pyroscope") for sample in upload.profile.samples],
            "otlp": [sample for upload in uploads(receivers, "otlp")
                     for profile in upload.profiles.values() for sample in profile.samples]}


def totals(samples, key=lambda sample: None):
    """By the key and by our name for the sample type."""
    result = Counter()
    for sample in samples:
        for kind, value in sample.values.items():
            if CONVENTIONAL.get(kind, kind) in CONVENTIONAL.values():
                result[CONVENTIONAL.get(kind, kind), key(sample)] += value
    return +result


def recorded_samples(fleet):
    return [sample for profile in fleet.profiles() for sample in profile.samples]


def frames(sample):
    """Datadog has a placeholder's name as its file."""
    return tuple(frame if frame.name else (frame.file, "", frame.line) for frame in sample.stack)


def test_every_backend_gets_each_stack_and_value_that_was_recorded_and_hostile_names_as_text(fleet, receivers):
    workers = [fleet.ruby(OTEL_SERVICE_NAME=SERVICE, SECRET="hunter2") for _ in range(2)]
    agent = start_agent(fleet, receivers, "--collect", "all", "--timeline", "--tag", "env:test", "--tag",
                        "team.name:a:b", settings={"tenant": "blue"})
    for worker in workers:
        worker.ask(f"$0 = 'worker hunter2'; park({json.dumps(THREAD)}) {{ sleep }}; $kept = []; "
                   f"eval('first_job(0.1)', binding, {json.dumps(FILE)})")

    def has_all_types():
        for worker in workers:
            worker.ask("first_job(0.05); $kept << Array.new(20_000) { +'kept' }; $kept.shift if $kept[9]; GC.start")
        return len(totals(recorded_samples(fleet))) == len(CONVENTIONAL)
    agent.await_that("samples of every type", has_all_types)
    agent.stop()

    expected = totals(recorded_samples(fleet), frames)
    sent = samples_by_backend(receivers)
    for name, samples in sent.items():
        assert totals(samples, frames) == expected, name
        assert all(request.headers["X-Scope-OrgID"] == "blue" for request in receivers[name].requests)
        assert FILE in {frame.file for sample in samples for frame in sample.stack}
        assert "hunter2" not in repr((samples, uploads(receivers, name)))
    check_datadog(uploads(receivers, "datadog"), workers)
    check_pyroscope(uploads(receivers, "pyroscope"))
    check_otlp(uploads(receivers, "otlp"), workers)
    assert THREAD in {sample.labels.get("thread name") for sample in sent["datadog"]}
    assert THREAD in {sample.labels.get("thread.name") for sample in sent["otlp"]}


def check_datadog(sent, workers):
    for worker in workers:
        own = [upload for upload in sent if upload.tags["process_id"] == str(worker.pid)]
        assert [int(upload.tags["profile_seq"]) for upload in own] == list(range(len(own)))
        assert len({upload.tags["runtime-id"] for upload in own}) == 1
        assert all(one.event["end"] == later.event["start"] for one, later in zip(own, own[1:]))
    assert {(upload.tags["service"], upload.tags["env"], upload.tags["team.name"]) for upload in sent} == {
        (SERVICE, "test", "a:b")}
    collections = [sample for upload in sent for sample in upload.profile.samples
                   if sample.stack[0].file == "Garbage Collection"]
    assert {(sample.names[0], sample.labels["thread id"], sample.labels["thread name"], sample.labels["event"])
            for sample in collections} == {("", "GC", "Garbage Collection", "gc")}


def check_pyroscope(sent):
    assert {type_id for upload in sent for type_id in upload.type_ids.values()} == {
        "process_cpu:cpu:nanoseconds:cpu:nanoseconds", "process_cpu:samples:count:cpu:nanoseconds",
        "wall:wall:nanoseconds:wall:nanoseconds", "wall:wait_count:count:wall:nanoseconds",
        "memory:alloc_objects:count:space:bytes",
        "memory:alloc_space:bytes:space:bytes", "memory:inuse_objects:count:space:bytes",
        "memory:inuse_space:bytes:space:bytes", "memory:rss_growth:bytes:space:bytes"}
    assert {tuple(upload.labels[name] for name in ("service_name", "env", "team_name", "__delta__"))
            for upload in sent} == {(SERVICE, "test", "a:b", "false")}
    assert len({upload.id for upload in sent}) == len(sent)
    assert len({tuple(upload.labels.items()) for upload in sent}) == 3, "the workers share their series"
    assert {name for upload in sent for sample in upload.profile.samples for name in sample.labels} == {"state"}


def check_otlp(sent, workers):
    assert {upload.resource["process.pid"] for upload in sent} == {worker.pid for worker in workers}
    keys = ("service.name", "deployment.environment.name", "team.name")
    assert {(upload.scope, *map(upload.resource.get, keys)) for upload in sent} == {
        ("rbprof-bpf", SERVICE, "test", "a:b")}
    profiles = [(kind, profile) for upload in sent for kind, profile in upload.profiles.items()]
    assert {kind for kind, _ in profiles} == {*CONVENTIONAL, "gc_pause"}
    assert len({profile.id for _, profile in profiles}) == len(profiles)
    assert all("format_version=1" in profile.attributes["pprof.profile.comment"] for _, profile in profiles)
    working = [sample for kind, profile in profiles for sample in profile.samples
               if kind == "cpu" and "Object#first_job" in sample.names]
    assert any("time" in sample.labels for sample in working)
    assert {(type(sample.labels["thread.id"]), sample.labels["ruby.state"]) for sample in working} == {(int, "had cpu")}


def test_every_backend_gets_the_endpoint_of_a_request_that_has_no_tracer(fleet, receivers):
    worker = fleet.ruby()
    agent = start_agent(fleet, receivers)
    worker.ask("require 'rake'; Rake::Task.define_task(:seed) { first_job(0.1) }.invoke; 0")
    agent.stop()

    keys = {"datadog": "trace endpoint", "pyroscope": "trace_endpoint", "otlp": "ruby.trace_endpoint"}
    for name, samples in samples_by_backend(receivers).items():
        assert "rake seed" in {sample.labels.get(keys[name]) for sample in samples}, name


def test_uploads_are_thinned_to_max_upload_size_with_their_totals_kept(fleet, receivers):
    worker = fleet.ruby()
    worker.ask("require 'digest'; $jobs = Array.new(400) { |n| 'job_' + Digest::SHA512.hexdigest(n.to_s) }; "
               "$jobs.each { |name| eval(%(def #{name}; sleep; end), TOPLEVEL_BINDING) }; 0")
    worker.ask("$jobs.each { |name| park(nil) { send(name) } }; 0")
    agent = start_agent(fleet, receivers, settings={"max_upload_size": "16KB"})
    agent.await_that("a large profile", lambda: any(path.stat().st_size > 25_000 for path in fleet.files()))
    agent.stop()

    expected = totals(recorded_samples(fleet))
    for name, samples in samples_by_backend(receivers).items():
        assert max(len(request.body) for request in receivers[name].requests) <= 16 * 1024
        assert totals(samples) == expected, name
        assert {"Truncated Frames", "Kernel#sleep"} <= {sample.names[0] for sample in samples}, name


def run_client(fleet, gem, version, code, **variables):
    """Runs a vendor's own profiler, with none of the test's environment, which could name a real backend."""
    settings = {"GEM_PATH": f"{packages.gem_folder(gem, version)}:", **variables}
    ruby, helper = fleet.lab.ruby("helper.rb")
    client = fleet.lab.spawn(["env", "-i", *(f"{name}={value}" for name, value in settings.items()),
                              ruby, "-r", helper, "-e", code])
    assert client.wait(PATIENCE) == 0


def our_upload(fleet, receiver, name, *flags):
    """The largest, for a process like the one that the vendor's client ran in."""
    worker = fleet.ruby(**IDENTITY)
    agent = start_agent(fleet, {name: receiver}, *flags)
    worker.ask("first_job; 300_000.times { JSON.generate([1]) }")
    agent.stop()
    return max(receiver.accepted, key=lambda request: len(request.body))


def shape(value, path=""):
    """The type at each path of a JSON document."""
    if not isinstance(value, dict):
        return {path: type(value)}
    return {inner: kind for key, item in value.items() for inner, kind in shape(item, f"{path}.{key}").items()}


@pytest.mark.slow
def test_a_datadog_upload_has_the_fields_of_one_from_the_datadog_gem(fleet):
    silenced = ("INSTRUMENTATION_TELEMETRY", "REMOTE_CONFIGURATION", "CRASHTRACKING", "TRACE", "RUNTIME_METRICS",
                "APPSEC", "DYNAMIC_INSTRUMENTATION", "DATA_STREAMS")
    with Receiver() as receiver:
        run_client(fleet, "datadog", "2.47.0", "require 'datadog/profiling/preload'; burn(1.2); "
                   "300_000.times { JSON.generate([1]) }", DD_TRACE_AGENT_URL=receiver.url, DD_PROFILING_ENABLED="true",
                   DD_PROFILING_ALLOCATION_ENABLED="true", DD_TAGS="team:a", **IDENTITY,
                   **{f"DD_{feature}_ENABLED": "false" for feature in silenced})
        [their_request] = receiver.requests
    with Receiver() as receiver:
        our_request = our_upload(fleet, receiver, "datadog", "--collect", "cpu,wall,alloc", "--timeline", "--tag",
                                 "team:a")
    theirs, ours = backends.datadog(their_request), backends.datadog(our_request)

    optional = {"connection", "datadog-container-id", "datadog-entity-id"}
    assert {name.lower() for name in our_request.headers} - optional == {
        name.lower() for name in their_request.headers} - optional
    assert list(ours.parts.items()) == list(theirs.parts.items())
    assert isinstance(ours.metrics, list) and isinstance(theirs.metrics, list)

    their_fields, our_fields = shape(theirs.event), shape(ours.event)
    of_the_gem = (".internal.", ".info.profiler.settings.", ".info.runtime.gc_tuning.")
    assert {path for path in their_fields.keys() - our_fields if not path.startswith(of_the_gem)} == {
        ".process_tags", ".info.application.start_time", ".info.profiler.libdatadog", ".info.runtime.yjit_enabled",
        ".info.runtime.zjit_enabled", ".info.platform.kernel_name", ".info.platform.kernel_release",
        ".info.platform.kernel_version"}
    assert {path for path, _ in our_fields.items() - their_fields.items()} <= {".info.platform.container_id"}

    varying = ("runtime-id", "process_id", "profiler_version", "profile_seq", "runtime_platform")
    assert theirs.tags["runtime_platform"].removesuffix("-gnu") == ours.tags["runtime_platform"].removesuffix("-gnu")
    assert set(ours.tags) - {"container_id"} == set(theirs.tags)
    assert {key: value for key, value in theirs.tags.items() if key not in varying}.items() <= ours.tags.items()

    [their_library], [our_library] = ([library for library in upload.libraries if library["kind"] == "standard library"]
                                      for upload in (theirs, ours))
    assert (our_library["name"], our_library["version"]) == (their_library["name"], their_library["version"])
    assert their_library["paths"][0] in our_library["paths"]

    assert ours.profile.units == {**theirs.profile.units, "alloc-size": "bytes", "wait-count": "count"}
    their_labels, our_labels = ({(key, type(value)) for sample in upload.profile.samples
                                 for key, value in sample.labels.items()} for upload in (theirs, ours))
    assert their_labels - our_labels <= {("profiler overhead", int)}
    # The gem does not profile the collector on Ruby 3.1.2.
    assert {key for key, _ in our_labels - their_labels} <= {"event", "gc cause", "gc type", "gc reason", "gvl holder"}


@pytest.mark.slow
def test_a_pyroscope_upload_is_of_the_same_type_and_service_as_one_from_the_pyroscope_gem(fleet):
    with Receiver() as receiver:
        run_client(fleet, "pyroscope", "1.1.7", "require 'pyroscope'; Pyroscope.configure { |config| "
                   f"config.server_address = '{receiver.url}'; config.application_name = 'shop'; "
                   "config.tags = { env: 'test' }; config.tenant_id = 'blue' }; burn(1); Pyroscope.stop")
        their_request = receiver.requests[0]
    with Receiver() as receiver:
        our_upload(fleet, receiver, "pyroscope")
        ours = next(series for series in uploads({"pyroscope": receiver}, "pyroscope")
                    if series.labels["__name__"] == "process_cpu")
    [theirs] = backends.pyroscope(their_request)
    assert their_request.headers["X-Scope-OrgID"] == "blue"
    assert theirs.type_ids.items() <= ours.type_ids.items()
    assert all(ours.labels[name] == theirs.labels[name] for name in ("__name__", "service_name", "env"))
