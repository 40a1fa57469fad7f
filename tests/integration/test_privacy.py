"""What must stay on the host: arguments, and the processes that the agent is told to leave out."""
import gzip
import json

import pytest

from stage import Puppet, Recording
from test_agent import await_processes

pytest_plugins = ["fleet"]

SECRET = "NOTAREALWORD"
DENSE = ("--overhead-target", "off", "--host-overhead", "off", "--rate", "997")
JOB = "first_job(0.03)"
DIE = "Process.kill(:KILL, $$)"


def with_secret(lab, prefix=(), variant="system"):
    *ruby, script = lab.ruby("puppet.rb", variant)
    return Puppet(lab, prefix, [*ruby, "-I", f"my {SECRET}", script, f"--db=postgres://app:{SECRET}@db/shop"])


def assert_no_secret(folder):
    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        content = path.read_bytes()
        assert SECRET.encode() not in (gzip.decompress(content) if path.suffix == ".gz" else content), path


def shipped_pids(fleet):
    return {int(profile.comments["tag.process_id"]) for profile in fleet.profiles()}


def test_no_argument_is_in_a_profile_its_stats_or_its_log_whatever_the_title(lab):
    puppet = with_secret(lab)
    recording = Recording(lab, "-p", puppet.pid)
    for title in ("$0", "[$0, *ARGV].join(' ')", f"'{SECRET}'", f"'ruby {SECRET}.rb'"):
        puppet.ask(f"Process.wait(fork {{ Process.setproctitle({title}); {JOB}; {DIE} }})")
    assert recording.stop().by("process name", under="Object#first_job").keys() == {"ruby puppet.rb"}
    assert [report["process"] for report in lab.stats()["last_stacks"]] == ["ruby puppet.rb"] * 4
    assert_no_secret(lab.folder)


@pytest.mark.parametrize("variant", ["2.5.7", "system", "4.0.6"])
def test_a_process_that_was_retitled_before_it_was_met_is_named_by_its_script(lab, variant):
    puppet = with_secret(lab, variant=variant)
    puppet.ask(f"$0 = '{SECRET}'")
    recording = Recording(lab, "-p", puppet.pid)
    puppet.ask(JOB)
    assert recording.stop().by("process name").keys() == {"ruby puppet.rb"}


def test_a_server_that_retitles_itself_for_each_request_keeps_one_name(lab):
    puppet = Puppet(lab)
    puppet.ask("def retitle(n) = Process.setproctitle(\"pitchfork (gen:0) worker[0] - requests: #{n}\"); retitle(0)")
    recording = Recording(lab, "-p", puppet.pid)
    puppet.ask("40.times { |n| retitle(n); burn(0.003); $0 = 'busy'; burn(0.003) }")
    assert recording.stop().by("process name").keys() == {"pitchfork worker"}


def test_the_agent_names_processes_by_role_and_stores_no_argument(fleet):
    agent = fleet.agent(*DENSE, "--metrics", "127.0.0.1:0")
    master = with_secret(fleet.lab, fleet.prefix)
    await_processes(agent, 1)
    for title in (f"puma: cluster worker 0: 1 [{SECRET}]", f"sidekiq 8.1.7 {SECRET} [0 of 5 busy]"):
        master.ask(f"{JOB}; Process.wait(fork {{ $0 = '{title}'; {JOB}; {DIE} }})")
    agent.await_log("(sidekiq) died")
    agent.stop()
    names = {name for profile in fleet.profiles() for name in profile.by("process name")}
    assert names == {"ruby puppet.rb", "puma: cluster worker", "sidekiq"}
    reports = [json.loads(path.read_text()) for path in sorted(fleet.state.glob("last-stacks/*.json"))]
    assert {report["process"] for report in reports} == {"puma: cluster worker", "sidekiq"}
    assert_no_secret(fleet.lab.folder)


def test_the_agents_config_can_ask_for_command_lines(fleet):
    puppet = with_secret(fleet.lab, fleet.prefix)
    agent = fleet.agent(*DENSE, "--config", fleet.config("command_lines: true\n"))
    puppet.ask(JOB)
    agent.stop()
    [name] = fleet.profiles()[0].by("process name")
    assert name.endswith(f"{SECRET}@db/shop")


@pytest.mark.parametrize("version", [1, 2])
def test_a_child_that_comes_under_an_exclusion_for_a_moment_ships_nothing_and_leaves_no_last_stack(fleet, version):
    root = fleet.cgroup(version)
    fleet.path(root / "vault").mkdir()
    master = fleet.ruby()
    agent = fleet.agent(*DENSE, "--exclude", "user=65534", "--exclude", "command=payroll", "--exclude", "cgroup=vault")
    enter, leave = (f"File.write('{group}/cgroup.procs', $$)" for group in (root / "vault", root))
    for code in (f"Process::Sys.setuid(65534); {JOB}",
                 f"{JOB}; Process::Sys.setuid(65534); exit!",
                 f"{JOB}; Process::Sys.setuid(65534); exec('true')",
                 f"Process::Sys.seteuid(65534); {JOB}; Process::Sys.seteuid(0); {JOB}",
                 f"Process::Sys.setuid(65534); {DIE}",
                 f"$0 = 'payroll'; {JOB}; $0 = 'worker'; {JOB}; {DIE}",
                 f"$0 = 'payroll'; Process.wait(fork {{ $0 = 'worker'; Process.wait(fork {{ {JOB} }}); {JOB} }})",
                 f"{enter}; {JOB}; {DIE}",
                 f"{JOB}; {enter}; {leave}; {JOB}"):
        master.ask(f"Process.wait(fork {{ {code} }})")
    wanted = master.ask(f"Process.wait(fork {{ {JOB} }})")
    agent.stop()
    assert shipped_pids(fleet) == {master.pid, wanted}
    assert "died" not in agent.log and not list(fleet.state.glob("last-stacks/*"))


@pytest.mark.parametrize("agent_first", [True, False], ids=["seen", "met-later"])
def test_an_excluded_title_holds_for_forks_that_retitle_themselves_and_outlive_their_parents(fleet, agent_first):
    rules = (*DENSE, "--exclude", "command=--payroll", "--exclude", r"command=vault\.rb")
    agent = fleet.agent(*rules) if agent_first else None
    puppet_script = fleet.lab.ruby("puppet.rb")[-1]
    (fleet.lab.folder / "vault.rb").write_text(f"load {puppet_script!r}")
    by_argument = Puppet(fleet.lab, fleet.prefix, fleet.lab.ruby("puppet.rb --payroll"))
    by_script = Puppet(fleet.lab, fleet.prefix, [fleet.lab.ruby("puppet.rb")[0], "vault.rb"])
    wanted = fleet.ruby()
    # In each the last descendant goes on to answer.
    by_argument.ask("2.times { fork && (Process.wait; exit!); $0 = 'worker' }")
    by_script.ask("$0 = 'master'; 2.times { fork && exit!; $0 = 'worker' }")
    agent = agent or fleet.agent(*rules)
    for puppet in by_argument, by_script, wanted:
        puppet.ask("first_job(0.1)")
    agent.stop()
    assert shipped_pids(fleet) == {wanted.pid}


def test_a_worker_that_leaves_its_masters_excluded_user_is_profiled(fleet):
    master = fleet.ruby()
    agent = fleet.agent(*DENSE, "--exclude", "user=0", "--metrics", "127.0.0.1:0")
    worker = master.ask("fork { Process::Sys.setuid(65534); sleep }")
    await_processes(agent, 1)
    agent.stop()
    assert shipped_pids(fleet) == {worker}


def test_a_reload_that_also_changes_the_sampling_excludes_by_a_title_from_before_it(fleet):
    secret, wanted = with_secret(fleet.lab, fleet.prefix), fleet.ruby()
    agent = fleet.agent("--config", fleet.config("rate: 997\n"))
    secret.ask(f"$0 = 'worker'; {JOB}")
    fleet.config(f"rate: 499\nexclude: command={SECRET}\n")
    assert agent.reload()
    secret.ask(JOB)
    agent.stop()
    assert shipped_pids(fleet) == {wanted.pid}


def test_a_pods_name_is_not_read_from_a_file_that_its_process_may_not_read(fleet):
    fleet.shell("mount -t tmpfs tmpfs /var/log; mount -t tmpfs tmpfs /run; "
                "D=/run/secrets/kubernetes.io/serviceaccount; mkdir -p $D; "
                f"printf {SECRET} > $D/namespace; chmod 600 $D/namespace")
    puppet = Puppet(fleet.lab, fleet.within(fleet.cgroup(2) / f"kubepods/pod{'1' * 32}/{'2' * 64}"))
    puppet.ask("Process::UID.change_privilege(65534)")
    fleet.agent().stop()
    [profile] = fleet.profiles()
    assert "tag.pod_uid" in profile.comments and "tag.kube_namespace" not in profile.comments
