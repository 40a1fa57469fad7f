"""Requests and jobs get their names from their stacks, in the real frameworks, and a user's rules add labels."""
import json
import os

import pytest

from cue import record_on_cue
from estimates import assert_at_least
from lab import WORKLOADS, wait_for
from support import packages, rubies, tracers

pytest_plugins = ["fleet"]
pytestmark = pytest.mark.statistical

ENDPOINT = "trace endpoint"
DENSE = ("--overhead-target", "off", "--rate", 2000)
RULES = WORKLOADS / "labels/tenants.yaml"
SINATRA = ("sinatra:3.2.0", "rack:2.2.22", "rack-protection:3.2.0", "mustermann:3.0.3", "tilt:2.4.0")
LATEST = "3.4.8 --yjit"
GENERATIONS = [rubies.SYSTEM, pytest.param(LATEST, marks=pytest.mark.slow)]


def use_frameworks(lab, ruby):
    """The system's Ruby has Debian's: Rails 6.1, Puma 5, Sinatra 3, Grape 1 and Sidekiq 6."""
    if ruby != rubies.SYSTEM:
        release = ruby.split()[0]
        rails = packages.conda_gems(release, "rails-8.1.3", "railties:8.1.3", "activerecord:8.1.3", "activejob:8.1.3",
                                    "pg:1.6.3", "puma:7.1.0", "sidekiq:8.0.10")
        others = packages.conda_gems(release, "sinatra-grape-rspec", "sinatra:4.2.1", "grape:4.1.0",
                                     "rspec-core:3.13.7")
        lab.env["GEM_PATH"] = f"{rails}:{others}:"
        # RubyGems would not activate both: this Sinatra asks for Mustermann 3, and this Grape for 4.
        lab.env["RUBYLIB"] = str(others / "gems/sinatra-4.2.1/lib")


def use_sinatra(lab, *more):
    lab.env["RUBYLIB"] = os.pathsep.join([*(str(tracers.library_of(gem)) for gem in SINATRA), *more])


def mark_of(sample):
    """What workloads/labels/marks.rb says that it is in, or None."""
    return next((frame.file.removeprefix("in:") for frame in sample.stack if frame.file.startswith("in:")), None)


def assert_named(profile, kind, truth_of, name_of=lambda sample: sample.labels.get(ENDPOINT), share=0.99):
    """Nearly all samples that should have a name have it, and none has another. Gives the names."""
    totals = profile.by(lambda sample: (truth_of(sample), name_of(sample)), kind)
    assert {(truth, name) for truth, name in totals if truth is not None and name not in (None, truth)} == set()
    due = {pair: total for pair, total in totals.items() if pair[0]}
    assert_at_least(sum(total for (_, name), total in due.items() if name) / sum(due.values()), share)
    return {name for _, name in due if name}


@pytest.mark.parametrize("ruby", GENERATIONS)
def test_under_threaded_puma_each_sample_of_a_request_has_its_own_route(lab, ruby):
    use_frameworks(lab, ruby)

    profile = record_on_cue(lab, *DENSE, "--", *lab.ruby("labels/web.rb 5", ruby))

    for kind in ("cpu-time", "wall-time"):
        assert assert_named(profile, kind, mark_of) == set(lab.truth()) - {""}
    assert set(profile.by(ENDPOINT, "wall-time")) == set(lab.truth()) - {""} | {None}
    assert set(profile.by(ENDPOINT, "wall-time", "Net::HTTP#request")) == {None}


@pytest.mark.parametrize("ruby", GENERATIONS)
def test_a_job_is_named_for_its_class_and_not_for_its_wrapper(lab, ruby):
    use_frameworks(lab, ruby)
    socket = lab.folder / "redis"
    lab.spawn(["redis-server", "--port", 0, "--unixsocket", socket, "--save", "", "--logfile", "redis.log"])
    wait_for("Redis", socket.exists)
    lab.env["REDIS_URL"] = f"unix://{socket}"

    profile = record_on_cue(lab, *DENSE, "--", *lab.ruby("labels/jobs.rb", ruby))

    for kind in ("cpu-time", "wall-time"):
        assert assert_named(profile, kind, mark_of) == set(lab.truth())
    assert set(profile.by(ENDPOINT, "wall-time")) == {*lab.truth(), None}
    assert set(profile.by(ENDPOINT, "wall-time", "Sidekiq::Processor#fetch")) == {None}


@pytest.mark.parametrize("ruby", GENERATIONS)
def test_a_test_is_named_for_its_file_and_the_rest_of_a_rake_task_for_that(lab, ruby):
    use_frameworks(lab, ruby)

    profile = record_on_cue(lab, *DENSE, "--", *lab.ruby("labels/suites.rb", ruby))

    assert assert_named(profile, "cpu-time", mark_of) == set(lab.truth())


def route_of(sample):
    """By the plan in its mark, under the route's own code."""
    if "Object#work" not in sample.names or not mark_of(sample):
        return None
    return "GET /sweets/*" if "trial" in mark_of(sample) else "GET /papers/:id"


def own_labels_of(sample):
    return "|".join(sample.labels[key] for key in ("tenant", "operation")) if "operation" in sample.labels else None


@pytest.mark.parametrize("ruby", [
    "2.7.2", "3.4.8 --yjit", "4.0.6 --zjit", *(pytest.param(ruby, marks=pytest.mark.slow) for ruby in (
        rubies.SYSTEM, "3.2.2", "3.3.6 --yjit", "4.0.6", "4.0.6 --yjit"))])
def test_routes_and_a_users_labels_are_on_every_kind_of_sample(lab, ruby):
    use_sinatra(lab)

    profile = record_on_cue(lab, *DENSE, "--collect", "all", "--label-rules", RULES, "--",
                            *lab.ruby("labels/tenants.rb", rubies.eager(ruby)))

    for kind in ("cpu-time", "wall-time", "alloc-samples", "heap-live-samples"):
        assert assert_named(profile, kind, route_of, share=0.95)
        assert assert_named(profile, kind, mark_of, own_labels_of, share=0.95)
    assert set(profile.by("tenant")) == {"first", "shop0", "shop1", "café", None}
    assert not any("tenant" in sample.labels for sample in profile.samples if "Account#serve" not in sample.names)


def held(lab):
    use_sinatra(lab)
    return lab.start(lab.ruby("labels/tenants.rb hold")).pid


@pytest.mark.parametrize("flags, endpoint, tenant", [
    ((), "GET /hold", None), (("--label-rules", RULES), "GET /hold", "acme"), (("--label-rules", "OFF"), None, None),
    (("--no-endpoints", "--label-rules", RULES), None, "acme")])
def test_the_flags_choose_what_is_read_of_a_request_that_was_already_waiting(lab, flags, endpoint, tenant):
    profile = lab.record("-p", held(lab), "-d", 0.3, *flags)

    assert {(sample.labels.get(ENDPOINT), sample.labels.get("tenant"))
            for sample in profile.having("wall-time", "Kernel#sleep")} == {(endpoint, tenant)}


def test_snapshot_and_the_agent_take_the_rules_too(fleet):
    lab = fleet.lab
    use_sinatra(lab)
    agent = fleet.agent("--period", "200ms", "--config", fleet.config(f"label_rules: {RULES}\n"))
    fleet.ruby().tell(f"ARGV.replace(['hold']); load '{WORKLOADS}/labels/tenants.rb'")

    agent.await_that("the request", lambda: any(
        (sample.labels.get(ENDPOINT), sample.labels.get("tenant")) == ("GET /hold", "acme")
        for profile in fleet.profiles() for sample in profile.samples))
    agent.stop()

    shown = json.loads(lab.run("snapshot", "-p", held(lab), "--label-rules", RULES, "--format", "json").stdout)
    thread = shown["processes"][0]["threads"][0]
    assert (thread["endpoint"], thread["labels"]) == ("GET /hold", {"tenant": "acme", "operation": "query gold -40"})


def test_a_tracers_name_wins(lab):
    use_sinatra(lab, tracers.load_path("otel"))
    lab.env["TRACERS"] = "otel"
    code = (f"require '{WORKLOADS}/tracers'; ARGV.replace(['hold']); "
            f"TRACER.span('traced', served: true) {{ load '{WORKLOADS}/labels/tenants.rb' }}")

    profile = lab.record("-p", lab.start([*rubies.command(rubies.SYSTEM), "-e", code]).pid, "-d", 0.3)

    assert set(profile.by(ENDPOINT, "wall-time", "Kernel#sleep")) == {"traced"}


def test_a_bad_rules_file_is_refused_with_its_line_before_the_command_starts(unprivileged_lab):
    (unprivileged_lab.folder / "bad.yaml").write_text("rules:\n  - method: A#b\n    label: x\n    value: '{a.b}'\n")

    result = unprivileged_lab.run("record", "--label-rules", "bad.yaml", "--", "touch", "ran", status=125)

    assert "bad.yaml:4: a rule cannot call the method b" in result.stderr
    assert not (unprivileged_lab.folder / "ran").exists()
