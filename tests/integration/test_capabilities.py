"""The capabilities that the unit, the DaemonSet and the docs name are enough, and each of them is needed."""
import re
import shutil

import pytest

from lab import ROOT, WORKLOADS
from memory import ALLOCATIONS, LIVE
from shipped import manifest, unit_capabilities
from stage import Puppet

pytest_plugins = ["fleet"]

[CONTAINER] = manifest("DaemonSet")["spec"]["template"]["spec"]["containers"]
AS_ANOTHER_USER = ("setpriv", "--reuid=54321", "--regid=54321", "--clear-groups")


def holding(capabilities, user=0):
    listed = "".join(f",+{name.lower()}" for name in capabilities)
    return ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups", "--no-new-privs",
            *(f"--{kind}=-all{listed}" for kind in ("bounding-set", "inh-caps", "ambient-caps"))]


def strangers_ruby(lab, script):
    """The command for a Ruby of another user, who may not be able to reach the checkout."""
    lab.folder.chmod(0o755)
    for name in (script, "helper.rb"):
        shutil.copy(WORKLOADS / name, lab.folder)
    return [*AS_ANOTHER_USER, "/usr/bin/ruby", lab.folder / script]


@pytest.fixture
def granted():
    """The docs' exception, for hosts that run the tests on a kernel of Debian's or Ubuntu's."""
    with open("/proc/sys/kernel/perf_event_paranoid") as level:
        if int(level.read()) > 2:
            pytest.skip("at this kernel.perf_event_paranoid, perf events take CAP_SYS_ADMIN")
    return unit_capabilities()


def test_the_daemonset_and_the_docs_name_the_units_capabilities():
    docs = (ROOT / "docs/install.md").read_text()
    table = docs.split("| Capability | For |")[1].split("\n\n")[0]
    capabilities = CONTAINER["securityContext"]["capabilities"]

    assert capabilities["drop"] == ["ALL"]
    assert set(capabilities["add"]) == unit_capabilities() | {"SYS_ADMIN", "SYS_RESOURCE"}  # for some nodes' kernels
    assert set(re.findall(r"CAP_(\w+)", table)) == unit_capabilities()
    assert set(re.search(r"--cap-add=(\S+)", docs)[1].split(",")) == unit_capabilities()


@pytest.mark.parametrize("user, collect, kinds", [
    (0, "cpu,wall", ["cpu-time", "wall-time"]),
    (54320, "all", ["cpu-time", "wall-time", ALLOCATIONS, LIVE, "rss-growth"]),
])
def test_with_them_the_agent_profiles_another_users_ruby(lab, fleet, granted, user, collect, kinds):
    lab.spawn([*fleet.prefix, *strangers_ruby(lab, "service.rb")])
    fleet.state.mkdir(0o700)
    shutil.chown(fleet.state, user)
    agent = fleet.agent("--period", "500ms", "--collect", collect, "--overhead-target", "off",
                        "--host-overhead", "off", wrapper=holding(granted, user))

    agent.await_that("each kind of sample", lambda: all(
        any(profile.total(kind, under="Object#serve") for profile in fleet.profiles()) for kind in kinds))
    agent.stop()


@pytest.mark.parametrize("missing", sorted(unit_capabilities()))
def test_without_any_one_of_them_the_error_names_it(lab, granted, missing):
    puppet = Puppet(lab, command=strangers_ruby(lab, "puppet.rb"))

    done = lab.run("record", "-p", puppet.pid, "-d", "1", prefix=holding(granted - {missing}), status=125)

    assert f"CAP_{missing}" in done.stderr


def test_the_daemonsets_arguments_and_config_give_an_agent_that_is_live_and_tags_its_node(lab, fleet, granted):
    fields = {"spec.nodeName": "node-7", "status.podIP": "127.0.0.1"}
    variables = {}

    def expanded(text):
        return re.sub(r"\$\((\w+)\)", lambda name: variables[name[1]], text)

    for entry in CONTAINER["env"]:
        variables[entry["name"]] = (expanded(entry["value"]) if "value" in entry
                                    else fields[entry["valueFrom"]["fieldRef"]["fieldPath"]])
    [port] = CONTAINER["ports"]
    config = fleet.config(manifest("ConfigMap")["data"]["agent.yaml"])
    command, *arguments = (expanded(word).replace(f":{port['containerPort']}", ":0")
                           .replace("/etc/rbprof-bpf/agent.yaml", str(config)) for word in CONTAINER["args"])
    puppet = fleet.ruby()
    agent = fleet.agent(*arguments, wrapper=holding(granted))
    puppet.ask("first_job")

    probe = CONTAINER["livenessProbe"]["httpGet"]
    assert command == "agent" and probe["port"] == port["name"] and agent.fetch(probe["path"]) == "ok\n"
    agent.stop()
    [profile] = fleet.profiles()
    assert profile.comments["host"] == "node-7"
