"""Processes that fork, exec, rename themselves, end early or live in a container."""
import json
import os
import shutil
import re
import signal
import time
import urllib.request
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from estimates import assert_at_most
from lab import PATIENCE, WORKLOADS, wait_for
from stage import DENSE, Puppet, Recording, assert_seconds, children_of, copy_of_libruby, seconds_by
from support.profiles import Profile

pytest_plugins = ["stage"]

FIRST, SECOND = "Object#first_job", "Object#second_job"
TITLE_LAG = 0.05  # seconds for which the kernel's side may keep a title that it has read
ID, OTHER_ID = "3f4e" * 16, "3f4a" * 16
POD_UID = "0b5c1d2e-3f40-4a5b-8c6d-7e8f90a1b2c3"
SYSTEMD_POD = f"kubepods.slice/kubepods-burstable-pod{POD_UID.replace('-', '_')}.slice"
GROUPS = {
    f"docker/{ID}": ID,
    f"system.slice/docker-{ID}.scope": ID,
    f"machine.slice/libpod-{ID}.scope/container": ID,
    f"kubepods/besteffort/pod{POD_UID}/{ID}": ID,
    f"{SYSTEMD_POD}/cri-containerd-{ID}.scope": ID,
    f"{SYSTEMD_POD}/crio-{ID}.scope": ID,
    f"docker/{OTHER_ID}/docker/{ID}": ID,
    f"machine.slice/libpod-conmon-{ID}.scope": None,
    "system.slice/puma.service": None,
}


def assert_job_is_recorded(lab, puppet):
    pid = puppet.process.pid
    while children := children_of(pid):
        [pid] = children
    recording = Recording(lab, "-p", puppet.process.pid)
    truth = {pid: puppet.ask("first_job")}
    assert_seconds(seconds_by(recording.stop(), "pid", FIRST), truth)


@pytest.mark.parametrize("flags", [["--preload"], []])
@pytest.mark.statistical
def test_every_worker_of_a_puma_cluster_is_recorded_even_one_that_replaces_another(lab, flags):
    log = lab.folder / "puma.log"
    with log.open("w") as stream:
        master = lab.spawn(["/usr/bin/puma", "-w", 2, "-t", "1:1", "-b", "tcp://127.0.0.1:0", *flags,
                            WORKLOADS / "puma_app.ru"], stdout=stream, stderr=stream)
    wait_for("two workers", lambda: log.read_text().count("booted") == 2)
    url = re.search(r"http://127\.0\.0\.1:\d+", log.read_text())[0]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    truth = Counter()

    def keep_busy(workers):
        with ThreadPoolExecutor(4) as pool:
            while any(truth[worker] < 0.3 for worker in workers):
                for pid, seconds in pool.map(lambda _: json.load(direct.open(url, timeout=PATIENCE)), range(4)):
                    truth[pid] += seconds

    recording = Recording(lab, "-p", master.pid)
    keep_busy(workers := children_of(master.pid))
    os.kill(workers[0], signal.SIGKILL)
    wait_for("a new worker", lambda: log.read_text().count("booted") == 3)
    time.sleep(TITLE_LAG)
    keep_busy(children_of(master.pid))
    master.terminate()
    profile = recording.finish()

    assert len(truth) == 3
    assert_seconds(seconds_by(profile, "pid", "Storefront#call"), dict(truth))
    assert profile.by("process name", under="Storefront#call").keys() == {"puma: cluster worker"}


@pytest.mark.parametrize("title", ["idle", "wörker " + "x" * 150], ids=["short", "long"])
def test_with_command_lines_a_new_title_is_on_the_samples_within_50_ms(lab, title):
    puppet = Puppet(lab)
    recording = Recording(lab, "--command-lines", "-p", puppet.pid)
    puppet.ask("first_job(0.1)")
    puppet.ask(f"Process.setproctitle('{title}'); sleep {TITLE_LAG}")
    puppet.ask("second_job(0.1)")
    puppet.end()
    profile = recording.finish()
    assert profile.by("process name", under=FIRST).keys() == {" ".join(lab.ruby("puppet.rb"))}
    assert profile.by("process name", under=SECOND).keys() == {title}


@pytest.mark.parametrize("code", ["exec(*{})", "Thread.new {{ exec(*{}) }}.join"])
@pytest.mark.statistical
def test_a_ruby_that_execs_another_is_recorded_as_each(lab, code):
    puppet = Puppet(lab)
    recording = Recording(lab, "-p", puppet.pid)
    before = puppet.ask("first_job")
    puppet.tell(code.format(lab.ruby("brief.rb 0.3")))
    _, after = puppet.hear()
    profile = recording.finish()
    assert_seconds(seconds_by(profile, "pid", FIRST), {puppet.pid: before})
    assert_seconds(seconds_by(profile, "process name", "Object#brief_job"), {"ruby brief.rb": after})


@pytest.mark.statistical
def test_what_a_ruby_execs_is_not_recorded_unless_it_is_ruby(lab):
    puppet = Puppet(lab)
    recording = Recording(lab, "-p", puppet.pid)
    seconds = puppet.ask("first_job")
    puppet.tell("exec('perl', '-e', '1 until (times)[0] > 1')")
    assert_seconds(recording.finish().total() / 1e9, seconds)


@pytest.mark.statistical
def test_a_reused_pid_is_a_new_process(lab, sandbox):
    keeper, target = Puppet(lab, sandbox.prefix), Puppet(lab, sandbox.prefix)
    recording = Recording(lab, "--command-lines", "-p", f"{keeper.pid},{target.pid}", prefix=sandbox.prefix)
    reuse = f"File.write('/proc/sys/kernel/ns_last_pid', {target.pid - 1})"
    first = target.ask(f"$0 = 'target'; sleep {TITLE_LAG}; first_job")
    target.end()

    keeper.ask(reuse)
    stranger = Puppet(lab, sandbox.prefix)
    stranger.ask("first_job")
    stranger.end()
    heir, second = keeper.ask(f"{reuse}; in_child {{ $0 = 'heir'; sleep {TITLE_LAG}; second_job }}")

    profile = recording.stop()
    assert target.pid == stranger.pid == heir
    assert_seconds(seconds_by(profile, "process name", FIRST), {"target": first})
    assert_seconds(seconds_by(profile, "process name", SECOND), {"heir": second})


@pytest.mark.statistical
def test_execd_processes_that_live_100_ms_are_named(lab):
    done = lab.run("record", "-o", lab.output, *DENSE, "--", "sh", "-c", 'for _ in $(seq 12); do "$@"; done', "sh",
                   "ruby", "--disable-gems", WORKLOADS / "brief.rb", 0.08)
    truth = dict(map(json.loads, done.stdout.splitlines()))
    recorded = seconds_by(Profile(lab.output), "pid", "Object#brief_job")
    assert recorded.keys() <= truth.keys()
    assert_at_most(len(truth) - len(recorded), 0.1, weight=1)
    assert_seconds(sum(recorded.values()), sum(truth.values()))


@pytest.mark.statistical
def test_forked_processes_are_named_even_if_they_end_before_the_profiler_looks(lab):
    puppet = Puppet(lab)
    recording = Recording(lab, "-p", puppet.pid)
    os.kill(recording.pid, signal.SIGSTOP)
    truth = dict(puppet.ask("Array.new(8) { |n| in_child { eval(%(def own#{n}; first_job(0.1); end; own#{n})) } }"))
    os.kill(recording.pid, signal.SIGCONT)
    profile = recording.stop()
    assert [set(profile.by("pid", under=f"Object#own{n}")) for n in range(8)] == [{pid} for pid in truth]
    assert_seconds(profile.total(under=FIRST) / 1e9, sum(truth.values()))
    assert_at_most(profile.total(under="Unknown Frame"), profile.total() / 100)


@pytest.mark.parametrize("flags", ["--mount", "--pid --fork --mount-proc", "--map-root-user",
                                   "--map-root-user --pid --fork --mount-proc --net --uts --ipc --cgroup"])
@pytest.mark.statistical
def test_a_ruby_in_other_namespaces_is_recorded(lab, flags):
    shutil.copytree(WORKLOADS, lab.folder / "workloads")
    assert_job_is_recorded(lab, Puppet(lab, ["unshare", *flags.split()], ["ruby", "workloads/puppet.rb"]))


@pytest.mark.statistical
def test_a_ruby_whose_path_holds_another_file_outside_its_mount_namespace_is_recorded(lab):
    library, _ = copy_of_libruby(lab)
    decoy = lab.folder / "decoy" / library.name
    decoy.parent.mkdir()
    shutil.copy("/bin/true", decoy)
    enter = ["unshare", "--mount", "sh", "-ec", 'mount --bind lib decoy; exec "$@"', "sh"]
    assert_job_is_recorded(lab, Puppet(lab, [*enter, "env", f"LD_LIBRARY_PATH={decoy.parent}"]))


@pytest.mark.statistical
def test_a_ruby_in_a_chroot_is_recorded(lab):
    library, _ = copy_of_libruby(lab)
    jail = lab.folder / "jail"
    shutil.copytree(WORKLOADS, jail / "app")
    shutil.move(library, jail / "app")
    (jail / "usr").mkdir()
    for name in ("lib", "lib64"):
        (jail / name).symlink_to(f"usr/{name}")
    enter = ["unshare", "--mount", "sh", "-ec", 'mount --bind -o ro /usr jail/usr; exec unshare --root=jail "$@"', "sh"]
    assert_job_is_recorded(lab, Puppet(lab, enter, ["/usr/bin/env", "LD_LIBRARY_PATH=/app", "ruby", "/app/puppet.rb"]))


@pytest.mark.parametrize("replaced", [False, True])
@pytest.mark.statistical
def test_a_ruby_whose_files_an_upgrade_has_deleted_or_replaced_is_recorded(lab, replaced):
    library, _ = copy_of_libruby(lab)
    program = shutil.copy("/usr/bin/ruby", lab.folder / "old ruby")
    puppet = Puppet(lab, ["env", f"LD_LIBRARY_PATH={library.parent}"], [program, WORKLOADS / "puppet.rb"])
    for path in (library, program):
        path.unlink()
        if replaced:
            shutil.copy("/bin/true", path)
    assert_job_is_recorded(lab, puppet)


@pytest.mark.parametrize("version", [1, 2])
def test_the_container_id_is_read_from_the_cgroup_names_of_the_common_runtimes(lab, sandbox, version):
    top = sandbox.cgroup(version)
    outside = re.search("[0-9a-f]{64}", Path("/proc/self/cgroup").read_text())
    groups = {name: id for name, id in GROUPS.items() if id or not outside}
    puppets = {name: Puppet(lab, sandbox.within(top / name)) for name in groups}
    recording = Recording(lab, prefix=sandbox.prefix)
    for puppet in puppets.values():
        puppet.ask("first_job(0.05)")
    labels = recording.stop().by(lambda sample: (sample.labels["pid"], sample.labels.get("container id")), under=FIRST)
    assert labels.keys() == {(puppets[name].pid, id) for name, id in groups.items()}


@pytest.mark.parametrize("name", [ID, ID[:12], f"containerd://{ID}"])
@pytest.mark.statistical
def test_container_takes_in_that_container_alone(lab, sandbox, name):
    top = sandbox.cgroup(2)
    inside, outside = (Puppet(lab, sandbox.within(top / f"docker-{id}.scope")) for id in (ID, OTHER_ID))
    recording = Recording(lab, "--container", name, prefix=sandbox.prefix)
    outside.ask("first_job(0.1)")
    _, seconds = inside.ask("in_child { first_job }")
    inside.end()
    assert_seconds(seconds_by(recording.finish(), "container id", FIRST), {ID: seconds})


def test_a_start_that_two_container_ids_share_is_refused(lab, sandbox):
    top = sandbox.cgroup(2)
    for id in (ID, OTHER_ID):
        Puppet(lab, sandbox.within(top / f"docker-{id}.scope"))
    [line] = lab.run("record", "--container", ID[:3], prefix=sandbox.prefix, status=125).stderr.splitlines()
    assert "ambiguous" in line and ID in line and OTHER_ID in line


@pytest.mark.parametrize("name, evidence", [
    ("shop/web-0", f"mkdir -p /var/log/pods/shop_web-0_{POD_UID}"),
    ("web-0", f"mkdir -p /var/log/pods/shop_web-0_{POD_UID}"),
    ("shop/web-0", "D=/run/secrets/kubernetes.io/serviceaccount; mkdir -p $D; printf shop > $D/namespace"),
    (POD_UID, "true"),
], ids=["kubelet", "bare name", "service account", "uid"])
def test_pod_takes_in_all_its_containers_and_no_others(lab, sandbox, name, evidence):
    top = sandbox.cgroup(2)
    sandbox.shell(f"mount -t tmpfs tmpfs /var/log; mount -t tmpfs tmpfs /run; {evidence}")
    hostname = "web-0" if "secrets" in evidence else "custom"
    members = [Puppet(lab, [*sandbox.within(top / SYSTEMD_POD / f"crio-{id}.scope"), "env", f"HOSTNAME={hostname}"])
               for id in (ID, OTHER_ID)]
    neighbour = Puppet(lab, [*sandbox.within(top / f"kubepods/pod{'1' * 32}/{'2' * 64}"), "env", "HOSTNAME=web-1"])
    recording = Recording(lab, "--pod", name, prefix=sandbox.prefix)
    for puppet in (*members, neighbour):
        puppet.ask("first_job(0.05)")
    assert recording.stop().by("pid").keys() == {member.pid for member in members}
