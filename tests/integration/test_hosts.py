"""Services under Kamal, ECS, Swarm and Podman, from their runtimes' files, and hosts that cannot work."""
import json

import pytest

from stage import Puppet

pytest_plugins = ["fleet"]

ECS = "com.amazonaws.ecs."
DOCKER = [  # a container's cgroup, name and labels, and its service, version and env
    ("docker-{}.scope", "my-shop-web-1f2e3d", {"service": "my-shop", "role": "web", "destination": ""},
     ("my-shop", "1f2e3d", None)),
    ("docker-{}.scope", "my-shop-job-staging-v2-rc1_replaced_0a1b",
     {"service": "my-shop", "role": "job", "destination": "staging"}, ("my-shop", "v2-rc1", "staging")),
    ("docker-{}.scope", "my-shop-web-exec-1f2e3d-0a1b2c", {"service": "my-shop"}, ("my-shop", None, None)),
    ("ecs/0123456789abcdef0123456789abcdef/{}", "ecs-billing-17-app-e4d9c1f0a2b3",
     {f"{ECS}task-definition-family": "billing", f"{ECS}task-definition-version": "17", f"{ECS}container-name": "app"},
     ("billing", "17", None)),
    ("docker/{}", "blog_web.1.x7k2", {"com.docker.swarm.service.name": "blog_web"}, ("blog_web", None, None)),
    ("docker/{}", "plain", {"service": "another", "role": 7}, ("plain", None, None)),
]
PODMAN = {"/var/lib/containers/storage/overlay-containers/containers.json": "lasting",
          "/var/lib/containers/storage/overlay-containers/volatile-containers.json": "passing",
          "/run/containers/storage/overlay-containers/volatile-containers.json": "transient"}


def test_a_containers_service_stays_the_same_from_one_deploy_to_the_next(fleet):
    root = fleet.cgroup(2)
    fleet.shell("mount -t tmpfs none /var/lib; mount -t tmpfs none /run")
    expected = {}

    def start(group, path, content, tags):
        identity = f"{len(expected) + 1:064x}"
        file = fleet.path(path.format(identity))
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(content).replace("@ID@", identity))
        expected[Puppet(fleet.lab, fleet.within(root / group.format(identity))).pid] = tags

    for group, name, labels, tags in DOCKER:
        start(group, "/var/lib/docker/containers/{}/config.v2.json", {"Name": f"/{name}", "Config": {"Labels": labels}},
              tags)
    for path, name in PODMAN.items():
        start("libpod-{}.scope", path, [{"id": "@ID@", "names": [name]}], (name, None, None))
    fleet.agent().stop()
    assert {int(profile.comments["tag.process_id"]):
            tuple(profile.comments.get(f"tag.{key}") for key in ("service", "version", "env"))
            for profile in fleet.profiles()} == expected


def failures(lab, prefix):
    [kernel] = json.loads(lab.run("doctor", "--format", "json", prefix=prefix).stdout)["sections"]
    return {check["feature"]: check["detail"] for check in kernel["checks"] if not check["supported"]}


def test_a_kernel_that_is_locked_down_is_named(lab, fleet):
    fleet.shell("mount -t tmpfs none /sys/kernel/security;"
                "echo 'none integrity [confidentiality]' > /sys/kernel/security/lockdown")
    assert "lockdown=confidentiality" in failures(lab, fleet.prefix)["kernel memory"]
    assert "lockdown=confidentiality" in lab.run("record", "--", "true", prefix=fleet.prefix, status=125).stderr
    fleet.shell("echo 'none [integrity] confidentiality' > /sys/kernel/security/lockdown")
    lab.record("--", "ruby", "-e", "1", prefix=fleet.prefix)


@pytest.mark.parametrize("platform, name", [("AWS_ECS_FARGATE", "Fargate"), ("AWS_Lambda_ruby3.4", "Lambda")])
def test_a_platform_without_bpf_is_named_and_sudo_is_not_advised(lab, platform, name):
    prefix = ["setpriv", "--bounding-set=-all", "env", f"AWS_EXECUTION_ENV={platform}"]
    details = failures(lab, prefix)
    assert name in details["privilege"] and not any("sudo" in detail for detail in details.values())
    assert name in lab.run("record", "--", "true", prefix=prefix, status=125).stderr
