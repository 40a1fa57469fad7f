"""Which processes a recording takes in. Modes that could see the whole host run in a PID namespace of their own."""
import json

import pytest

from stage import Puppet, Recording, assert_seconds, seconds_by
from support.profiles import Profile

pytest_plugins = ["stage"]

JOB = "Object#first_job"


def assert_jobs(profile, truth):
    assert_seconds(seconds_by(profile, "pid", JOB), truth)


@pytest.mark.parametrize("flags", ["-p {},{}", "-p {} --pid {}"])
@pytest.mark.statistical
def test_several_pids_are_recorded_until_the_last_ends_and_a_bystander_is_not(lab, flags):
    first, second, bystander = Puppet(lab), Puppet(lab), Puppet(lab)
    recording = Recording(lab, *flags.format(first.pid, second.pid).split())
    truth = {first.pid: first.ask("first_job")}
    first.end()
    bystander.ask("first_job(0.1)")
    truth[second.pid] = second.ask("first_job")
    second.end()
    assert_jobs(recording.finish(), truth)


@pytest.mark.statistical
def test_a_shells_pid_stands_for_its_descendants_present_and_future(lab):
    present = Puppet(lab, ["sh", "-c", 'sh -c \'"$@"; true\' sh "$@"; "$@"; true', "sh"])
    recording = Recording(lab, "-p", present.process.pid)
    truth = {present.pid: present.ask("first_job")}
    truth.update([present.ask("in_child { first_job }")])
    present.tell("exit")
    future = present.hear()
    truth[future] = present.ask("first_job")
    present.end()
    assert len(truth) == 3
    assert_jobs(recording.finish(), truth)


@pytest.mark.statistical
def test_a_target_that_daemonizes_is_followed(lab):
    puppet = Puppet(lab)
    recording = Recording(lab, "-p", puppet.pid)
    truth = dict([puppet.ask("Process.daemon(true, true); [Process.pid, first_job]")])
    puppet.end()
    assert puppet.pid not in truth
    assert_jobs(recording.finish(), truth)


@pytest.mark.statistical
def test_a_threads_id_stands_for_its_process(lab):
    puppet = Puppet(lab)
    recording = Recording(lab, "-p", puppet.ask("park('idler') { sleep }"))
    truth = {puppet.pid: puppet.ask("first_job")}
    assert_jobs(recording.stop(), truth)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("as_name", [False, True])
@pytest.mark.statistical
def test_a_cgroup_takes_in_its_members_and_those_below_it_old_and_new(lab, sandbox, version, as_name):
    top = sandbox.cgroup(version)
    old, outsider = Puppet(lab, sandbox.within(top / "web")), Puppet(lab, sandbox.within(top / "web2"))
    name = f"/{(top / 'web').relative_to(lab.folder / f'cgroup{version}')}"
    recording = Recording(lab, "--cgroup", name if as_name else top / "web", prefix=sandbox.prefix)
    new = Puppet(lab, sandbox.within(top / "web/below"))
    outsider.ask("first_job(0.1)")
    truth = {puppet.pid: puppet.ask("first_job") for puppet in (old, new)}
    old.end()
    new.end()
    assert_jobs(recording.finish(), truth)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.statistical
def test_a_cgroup_is_found_from_a_container_that_has_its_own_cgroup_namespace(lab, sandbox, version):
    top = sandbox.cgroup(version)
    member, outsider = Puppet(lab, sandbox.within(top / "web")), Puppet(lab, sandbox.within(top / "tools/web"))
    container = [*sandbox.within(top / "tools/profiler"), "unshare", "--cgroup"]
    recording = Recording(lab, "--cgroup", top / "web", prefix=container)
    outsider.ask("first_job(0.1)")
    truth = {member.pid: member.ask("first_job")}
    assert_jobs(recording.stop(), truth)


def test_the_root_of_a_cgroup_namespace_does_not_hold_what_is_outside_it(lab, sandbox):
    top = sandbox.cgroup(2)
    member, _ = Puppet(lab, sandbox.within(top / "own/web")), Puppet(lab, sandbox.within(top / "other"))
    container = [*sandbox.within(top / "own"), "unshare", "--cgroup", "sh", "-ec",
                 'mkdir view; mount -t cgroup2 cgroup view; exec "$@"', "sh"]
    listed = json.loads(lab.run("ps", "--json", "--cgroup", "view", prefix=container).stdout)["processes"]
    assert [process["pid"] for process in listed] == [member.pid]


def test_a_process_that_is_moved_into_the_cgroup_is_taken_in(lab, sandbox):
    group = sandbox.cgroup(2)
    puppet = Puppet(lab, sandbox.prefix)
    recording = Recording(lab, "--cgroup", group, prefix=sandbox.prefix)
    puppet.ask(f"first_job(0.1); File.write('{group}/cgroup.procs', Process.pid); second_job(1.2)")
    profile = recording.stop()
    assert profile.total(under=JOB) == 0 < profile.total(under="Object#second_job")


@pytest.mark.statistical
def test_a_pattern_takes_in_what_matches_now_and_what_takes_a_matching_title_later(lab, sandbox):
    now, later, never = (Puppet(lab, sandbox.prefix) for _ in range(3))
    now.ask("$0 = 'sidekiq 7 [0 of 5 busy]'")
    never.ask("$0 = 'not sidekiq 7'")
    recording = Recording(lab, "--match", r"^sidekiq \d", prefix=sandbox.prefix)
    never.ask("first_job(0.1)")
    later.ask("first_job(0.1); $0 = 'sidekiq 6'; second_job(1.2)")
    truth = {now.pid: now.ask("first_job")}
    profile = recording.stop()
    assert_jobs(profile, truth)
    assert seconds_by(profile, "process name", "Object#second_job").keys() == {"sidekiq"}


def test_a_pattern_does_not_match_the_shell_that_was_given_it(lab, sandbox):
    shell = [*sandbox.prefix, "sh", "-c", 'ruby -e sleep >/dev/null 2>&1 & "$@"; true', "sh"]
    done = lab.run("record", "--match", "needle", "-d", "0.5", prefix=shell)
    assert "no Ruby process ran" in done.stderr


@pytest.mark.statistical
def test_no_target_means_every_ruby_that_the_profiler_can_see_old_and_new(lab, sandbox):
    old, outsider = Puppet(lab, sandbox.prefix), Puppet(lab)
    recording = Recording(lab, prefix=sandbox.prefix)
    truth = {old.pid: old.ask("first_job")}
    old.end()
    outsider.ask("first_job(0.1)")
    new = Puppet(lab, sandbox.prefix)
    truth[new.pid] = new.ask("first_job")
    profile = recording.stop()
    assert_jobs(profile, truth)
    assert profile.by("pid").keys() == truth.keys()


@pytest.mark.statistical
def test_pids_are_those_of_the_profilers_namespace_when_namespaces_are_nested(lab, sandbox):
    recording = Recording(lab, prefix=sandbox.prefix)
    nested = Puppet(lab, [*sandbox.prefix, *["unshare", "--pid", "--fork"] * 2])
    # Its /proc is still the sandbox's.
    pid = nested.ask("Integer(File.readlink('/proc/self'))")
    truth = {pid: nested.ask("first_job")}
    profile = recording.stop()
    assert nested.pid == 1 != pid
    assert_jobs(profile, truth)
    assert profile.by("thread id", under=JOB).keys() == {str(pid)}


def test_the_profiler_can_be_the_first_process_of_its_namespace(lab):
    pid, _ = json.loads(lab.run("record", "-o", lab.output, "--", *lab.ruby("brief.rb 0.3"),
                                prefix=["unshare", "--pid", "--fork", "--mount-proc"]).stdout)
    assert Profile(lab.output).by("pid", under="Object#brief_job").keys() == {pid}
