"""The agent's profiles reach their destinations through outages, restarts and full disks, and its secrets stay in."""
import base64
import contextlib
import email
import gzip
import json
import shutil
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

import pytest

from support.profiles import Profile
from support.receiver import HANG, OK, RESET, Receiver, Reply, make_certificate

pytest_plugins = ["stage", "fleet"]

STORED_SPOOL = Path(__file__).parent / "released/spool-1"
STORED_CPU_TIME = 20100  # in each of its profiles, over 200 stacks


class Upload(NamedTuple):
    tags: dict
    start: str
    parts: dict


def upload_in(request):
    form = email.message_from_bytes(f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode() + request.body)
    parts = {part.get_filename(): part.get_payload(decode=True) for part in form.get_payload()}
    event = json.loads(parts["event.json"])
    return Upload(dict(tag.split(":", 1) for tag in event["tags_profiler"].split(",")), event["start"], parts)


def attachment(upload, name):
    return subprocess.run(["zstd", "-d"], input=upload.parts[name], stdout=subprocess.PIPE, check=True).stdout


def profile_in(lab, request):
    lab.output.write_bytes(gzip.compress(attachment(upload_in(request), "profile.pprof")))
    return Profile(lab.output)


def periods(requests):
    return [int(upload_in(request).tags["profile_seq"]) for request in requests]


def counted(agent, what, destination="datadog"):
    return agent.metrics()[f'rbprof_{what}{{destination="{destination}"}}']


def start(fleet, wrapper=(), **keys):
    """JSON is YAML."""
    config = fleet.config(json.dumps({"period": "200ms", "metrics": "127.0.0.1:0", **keys}))
    return fleet.agent("--config", config, wrapper=wrapper)


def await_accepted(agent, count, *receivers):
    agent.await_that(f"{count} uploads", lambda: all(len(receiver.accepted) >= count for receiver in receivers))


@pytest.fixture
def backend():
    """Makes receivers, which answer with the given replies first."""
    with contextlib.ExitStack() as stack:
        def make(*replies, default=OK, **options):
            receiver = stack.enter_context(Receiver(**options))
            receiver.script(*replies)
            receiver.default = default
            return receiver
        yield make


def test_after_each_passing_fault_every_period_arrives_once_and_in_order(fleet, backend):
    faulty = {"down": backend(), "reset": backend(RESET, OK, RESET), "busy": backend(Reply(503), Reply(503)),
              "limited": backend(Reply(429, {"Retry-After": "2"}))}
    faulty["down"].stop()
    fleet.ruby()
    agent = start(fleet, datadog=[{"name": name, "url": receiver.url} for name, receiver in faulty.items()])
    agent.await_log("down: cannot deliver")
    faulty["down"].start()
    await_accepted(agent, 6, *faulty.values())
    agent.stop()

    for name, receiver in faulty.items():
        assert periods(receiver.accepted) == list(range(len(faulty["busy"].accepted))), name
        assert f"{name}: delivering to {receiver.url} again" in agent.log
    first, second, third = (request.time for request in faulty["busy"].requests[:3])
    assert second - first >= 0.5 and third - second >= 1
    assert faulty["limited"].requests[1].time - faulty["limited"].requests[0].time >= 2
    assert agent.log.count("busy: cannot deliver") == 1 and "HTTP 503" in agent.log
    assert not list(fleet.state.glob("spool/*.batch"))


def test_each_protocol_repeats_the_request_that_failed_and_no_other(fleet, backend):
    receivers = {kind: (backend(), backend(OK, Reply(503))) for kind in ("pyroscope", "otlp")}
    fleet.ruby().tell("loop { sleep 0.001 }")
    agent = start(fleet, **{kind: [receiver.url for receiver in pair] for kind, pair in receivers.items()})
    await_accepted(agent, 4, *(faulty for _, faulty in receivers.values()))
    agent.stop()

    for healthy, faulty in receivers.values():
        assert [request.body for request in faulty.accepted] == [request.body for request in healthy.accepted]


def test_a_refusal_costs_one_profile_and_is_counted(fleet, backend):
    receiver = backend(OK, Reply(400, body=b"no such\n\x1b[2Jtenant"))
    fleet.ruby()
    agent = start(fleet, datadog=receiver.url)
    await_accepted(agent, 3, receiver)

    assert periods(receiver.requests[:4]) == [0, 1, 2, 3]
    assert counted(agent, "refused_profiles_total") == 1
    assert "will not be sent again: HTTP 400: no such " in agent.log and "\x1b" not in agent.log


def test_a_slow_destination_holds_up_no_other_and_not_the_end(fleet, backend):
    stuck, slow, healthy = backend(HANG), backend(HANG), backend()
    fleet.ruby()
    keys = {"output_dir": "out", "datadog": [{"name": "stuck", "url": stuck.url, "timeout": "1h"},
                                             {"name": "slow", "url": slow.url, "timeout": "1s"}, healthy.url]}
    agent = start(fleet, **keys)
    await_accepted(agent, 5, slow, healthy)
    agent.await_that("the backlog", lambda: stuck.requests and counted(agent, "waiting_profiles", "stuck") >= 5)
    assert len(stuck.requests) == 1
    assert periods(slow.accepted)[0] == 0 and "timed out" in agent.log

    asked = time.monotonic()
    agent.stop()
    assert time.monotonic() - asked < 30  # 5 s on a quiet machine, and not the hour of the timeout
    made = len(fleet.files(fleet.lab.folder / "out"))
    assert periods(healthy.accepted) == list(range(made))
    assert f"stuck: profiles left in the spool for the next start: {made}\n" in agent.log

    await_accepted(start(fleet, **keys, period="1h"), made, stuck)
    assert periods(stuck.accepted) == list(range(made)) and len(healthy.accepted) == made


def test_what_waited_at_a_kill_is_sent_in_order_before_anything_new(fleet, backend):
    receiver = backend(OK, OK, default=Reply(503))
    fleet.ruby()
    agent = start(fleet, datadog=receiver.url)
    agent.await_that("a backlog", lambda: len(receiver.requests) > 2 and counted(agent, "waiting_profiles") >= 4)
    receiver.stop()
    agent.kill()
    made = 2 + len(list(fleet.state.glob("spool/*.batch")))

    receiver.default = OK
    receiver.start()
    await_accepted(start(fleet, datadog=receiver.url), made + 2, receiver)
    assert periods(receiver.accepted[:made + 2]) == [*range(made), 0, 1]


@pytest.mark.parametrize("full", ["spool", "disk"])
def test_a_full_spool_or_disk_drops_the_oldest_and_counts_them(fleet, backend, full):
    if full == "disk":
        fleet.shell(f"mkdir {fleet.state}; mount -t tmpfs -o nr_blocks=4 small {fleet.state}")
    receiver = backend(default=Reply(503))
    fleet.ruby()
    agent = start(fleet, datadog=receiver.url, spool_size="4KB" if full == "spool" else "1GB")
    agent.await_that("drops", lambda: counted(agent, "dropped_profiles_total") >= 2)
    metrics = agent.metrics()
    receiver.default = OK
    agent.stop()

    sent = periods(receiver.accepted)
    assert sent == sorted(set(sent)) and sent[0] >= 2 and sent[-1] >= metrics["rbprof_profiles_total"] - 1
    assert f"profiles dropped since the start: {sent[-1] + 1 - len(sent)}\n" in agent.log
    assert {"spool": "raise spool_size", "disk": "its disk is full"}[full] in agent.log
    assert full == "disk" or metrics["rbprof_spool_bytes"] <= 4096


def test_tls_is_verified_and_a_socket_or_a_proxy_can_be_the_way(fleet, backend):
    folder = fleet.lab.folder
    own, other = make_certificate(folder), make_certificate(folder, "DNS:other.invalid")
    trusted, unknown, misnamed = backend(certificate=own), backend(certificate=own), backend(certificate=other)
    local, proxy, behind = backend(socket_path=folder / "apm.socket"), backend(), backend()
    fleet.ruby()
    agent = start(fleet, datadog=[
        {"url": trusted.url, "ca_file": str(own.file)},
        {"name": "unknown", "url": unknown.url},
        {"name": "misnamed", "url": misnamed.url, "ca_file": str(other.file)},
        local.url,
        {"url": f"{behind.url}/base", "proxy": proxy.url},
    ])
    await_accepted(agent, 1, trusted, local, proxy)
    agent.await_log("unknown: cannot deliver")
    agent.await_log("misnamed: cannot deliver")

    assert not unknown.requests and not misnamed.requests and not behind.requests
    assert all("certificate" in line for line in agent.log.splitlines() if "cannot deliver" in line)
    assert local.requests[0].path == "/profiling/v1/input"
    assert proxy.requests[0].path == f"{behind.url}/base/profiling/v1/input"


def basic(login):
    return "Basic " + base64.b64encode(login.encode()).decode()


def test_secrets_reach_their_backend_and_no_log_metric_or_file(fleet, backend):
    secrets = key, token, password, in_url, for_proxy = "k3y-0f-dd", "t0ken-xyzzy", "pa55-plugh", "ur1-quux", "pr0-xy77"
    forms = [*secrets, *(basic(f"me:{secret}")[6:] for secret in (password, in_url, for_proxy))]
    headers = [("DD-API-KEY", key), ("Authorization", f"Bearer {token}"), ("Authorization", basic(f"me:{password}")),
               ("Authorization", basic(f"me:{in_url}")), ("Proxy-Authorization", basic(f"me:{for_proxy}"))]
    receivers = [backend(default=Reply(503, body=f"I got {value}, or {secret}".encode()))
                 for (_, value), secret in zip(headers, secrets)]
    (fleet.lab.folder / "key").write_text(f"{key}\n")
    (fleet.lab.folder / "password").write_text(f"{password}\r\n")
    fleet.ruby().tell("loop { sleep 0.001 }")
    agent = start(fleet, wrapper=["sh", "-c", 'umask 0; exec "$@"', "sh", "env", f"TOKEN={token}"],
                  datadog=[{"url": receivers[0].url, "api_key_file": "key"}],
                  pyroscope=[{"url": receivers[1].url, "token_env": "TOKEN", "tenant": "shop"}],
                  otlp=[{"url": receivers[2].url, "username": "me", "password_file": "password"},
                        receivers[3].url.replace("//", f"//me:{in_url}@"),
                        {"url": backend().url, "proxy": receivers[4].url.replace("//", f"//me:{for_proxy}@")}])
    agent.await_log("HTTP 503: I got ", len(receivers))
    metrics = agent.fetch("/metrics")
    agent.stop()

    assert [(name, receiver.requests[0].headers[name]) for receiver, (name, _) in zip(receivers, headers)] == headers
    assert receivers[0].requests[0].path == "/api/v2/profile"
    assert receivers[1].requests[0].headers["X-Scope-OrgID"] == "shop"
    files = list(fleet.state.glob("spool/*"))
    shown = "".join([agent.log, metrics, *(path.read_text("latin-1") for path in files)])
    assert [form for form in forms if form in shown] == [] and any(path.suffix == ".batch" for path in files)
    assert {path.stat().st_mode & 0o077 for path in [fleet.state / "spool", *files]} == {0}


def test_a_spool_of_format_version_1_is_delivered_whole(fleet, backend):
    """It holds two periods of two processes. The folder has had none of them, and Datadog the first."""
    shutil.copytree(STORED_SPOOL, fleet.state / "spool")
    receiver = backend()
    agent = start(fleet, datadog=receiver.url, output_dir="out")
    await_accepted(agent, 3, receiver)
    agent.stop()

    uploads = [upload_in(request) for request in receiver.requests]
    assert [(upload.start[:19], upload.tags["process_id"], upload.tags["profile_seq"]) for upload in uploads] == [
        ("2026-01-01T00:00:00", "101", "0"), ("2026-01-01T00:01:00", "100", "1"), ("2026-01-01T00:01:00", "101", "1")]
    assert {(upload.tags["service"], upload.tags["host"]) for upload in uploads} == {("shop", "web-1")}
    assert json.loads(attachment(uploads[0], "code-provenance.json")) == {
        "v1": [{"kind": "library", "name": "rack", "version": "3.1.8", "paths": ["/gems/rack-3.1.8"]}]}
    profiles = fleet.profiles(fleet.lab.folder / "out")
    assert [(len(profile.samples), profile.total()) for profile in profiles] == [(200, STORED_CPU_TIME)] * 4


def test_an_upload_over_a_limit_is_thinned_and_keeps_its_total(fleet, backend):
    shutil.copytree(STORED_SPOOL, fleet.state / "spool")
    told, untold = (backend(default=lambda body: Reply(413) if len(body) > 4096 else OK) for _ in range(2))
    agent = start(fleet, datadog=[{"name": "datadog", "url": untold.url},
                                  {"name": "told", "url": told.url, "max_upload_size": "4KB"}])
    await_accepted(agent, 3, untold)
    await_accepted(agent, 4, told)

    assert len(told.requests) == 4 and len(untold.requests) > 3
    assert [profile_in(fleet.lab, request).total() for request in told.accepted + untold.accepted] == [
        STORED_CPU_TIME] * 7
    assert "too large (HTTP 413)" in agent.log and counted(agent, "refused_profiles_total") == 0
