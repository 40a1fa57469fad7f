"""`record -- COMMAND`: the command must not be able to tell that it is profiled."""
import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from cue import run_on_cue
from guest import debian
from lab import BINARY, PATIENCE, wait_for
from stage import DENSE, Recording, assert_seconds, children_of, seconds_by
from sudoer import EXTRA_GID, GID, UID
from support.profiles import Profile

pytest_plugins = ["stage", "sudoer"]

WHO_AM_I = ("ruby", "-rjson", "-e",
            "puts JSON.generate([Process.uid, Process.euid, Process.gid, Process.groups.sort,"
            "ENV['HOME'], ENV['USER']])")
HOST_ARCH = subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip()
ADA = [UID, UID, GID, [GID, EXTRA_GID], "/home/ada", "ada"]


@pytest.mark.parametrize("code, status", [("exit 0", 0), ("exit 3", 3), ("exit 255", 255), ("raise", 1),
                                          ("Process.kill(:KILL, $$)", 137), ("Process.kill(:TERM, $$); sleep", 143)])
def test_the_commands_status_is_passed_on_and_the_profile_is_written(lab, code, status):
    assert lab.record("--", "ruby", "-e", code, status=status).seconds > 0


def test_the_status_survives_a_parent_that_ignores_sigchld(lab):
    lab.record("--", "sh", "-c", "exit 7", status=7, prefix=["env", "--ignore-signal=CHLD"])


@pytest.mark.parametrize("name", ["no-such-program", "./no/such/program"])
def test_a_missing_command_gives_127_and_the_hint_about_sudo(lab, name):
    [line] = lab.run("record", "--", name, status=127).stderr.splitlines()
    assert name in line and 'sudo env "PATH=$PATH" rbprof-bpf' in line
    assert list(lab.folder.iterdir()) == []


@pytest.mark.parametrize("make", [Path.touch, Path.mkdir])
def test_a_command_that_cannot_be_executed_gives_126(lab, make):
    make(lab.folder / "thing")
    [line] = lab.run("record", "--", "./thing", status=126).stderr.splitlines()
    assert "./thing: Permission denied" in line


def test_a_script_whose_interpreter_is_missing_is_not_blamed_on_sudo(lab):
    script = lab.folder / "script"
    script.write_text("#!/no/such/ruby\n")
    script.chmod(0o755)
    [line] = lab.run("record", "--", script, status=127).stderr.splitlines()
    assert "interpreter" in line and "sudo" not in line


def test_the_command_keeps_its_streams_and_arguments(lab):
    (lab.folder / "input").write_text("first\nsecond")
    with open(lab.folder / "input") as source:
        done = lab.run("record", "-q", "ruby", "-e", "print $stdin.read.upcase, ARGV; warn 'aside'", "--", "-o", "",
                       "a b", stdin=source)
    assert done.stdout == 'FIRST\nSECOND["-o", "", "a b"]'
    assert done.stderr.startswith("aside\n")


@pytest.mark.parametrize("probe", ["grep -E ^Sig(Blk|Ign) /proc/self/status", "ls /proc/self/fd",
                                   "cat /proc/self/limits", "env", "grep Umask /proc/self/status"])
def test_the_command_inherits_what_it_would_without_the_profiler(lab, probe):
    odd = ["sh", "-c", 'umask 027; ulimit -Sn 200; ulimit -Sl 64; exec "$@" 7</dev/null <&-', "sh",
           "env", "--ignore-signal=HUP,INT,CHLD", "--block-signal=USR1"]
    alone = subprocess.check_output([*odd, *probe.split()], env=lab.env, cwd=lab.folder, text=True)
    assert lab.run("record", "--", *probe.split(), prefix=odd).stdout == alone


def test_under_sudo_the_invoking_user_runs_the_command_and_owns_the_files(lab, sudo):
    printed = run_on_cue(lab, "record", "-o", lab.output, "--stats", lab.stats_file, "--", *WHO_AM_I,
                         "-e", "$stdin.read", prefix=sudo)
    assert json.loads(printed) == ADA
    assert {(path.stat().st_uid, path.stat().st_gid) for path in (lab.output, lab.stats_file)} == {(UID, GID)}
    assert lab.stats()["processes"] == 1


@pytest.fixture(params=["sudo", "sudo-rs"])
def any_sudo(request, lab, sandbox, sudo):
    """The prefix for ada's shell, and the program. Debian 13's sudo-rs needs no newer library than Debian 12 has."""
    if request.param == "sudo":
        return sudo[:-1], "sudo"
    program = debian.root("trixie", HOST_ARCH, ["sudo-rs"], with_dependencies=False) / "usr/bin/sudo-rs"
    (lab.folder / "sudoers").write_text("Defaults secure_path=/usr/bin:/bin\nada ALL=(ALL) NOPASSWD: ALL\n")
    sandbox.shell(f"install -m 4755 {program} /run/sudo; mount -t tmpfs tmpfs /etc/pam.d;"
                  "printf '%s required pam_permit.so\\n' auth account session > /etc/pam.d/sudo")
    return sudo[:-1], "/run/sudo"


def test_under_sudo_the_command_has_its_users_environment_and_root_does_not(lab, any_sudo):
    shell, program = any_sudo
    (lab.folder / "bin").mkdir()
    shutil.copy("/usr/bin/ruby", lab.folder / "bin/my-ruby")
    own = {"PATH": f"{lab.folder}/bin:/usr/bin", "BUNDLE_GEMFILE": "a=b\nc", "LD_LIBRARY_PATH": "/nowhere",
           "RBPROF_DEBUG": "1", "GIVEN": "before"}
    prefix = [*shell, "env", *(f"{name}={value}" for name, value in own.items()), program]
    show = ("-rjson", "-e", "puts JSON.generate(ENV.to_h)")

    def seen(*arguments, through=()):
        done = lab.run("record", "-q", "-c", "cpu", "-o", lab.output, *arguments, *show, prefix=[*prefix, *through])
        assert "libbpf" not in done.stderr
        return {name: value for name, value in json.loads(done.stdout).items() if name in own}

    assert seen("--", "my-ruby") == own
    assert seen("--", "my-ruby", through=["timeout", PATIENCE]) == own
    assert seen("--", "ruby", through=["env", "PATH=/bin", "GIVEN=after"]) == own | {"PATH": "/bin", "GIVEN": "after"}
    for user in ("root", "nobody"):
        assert seen("--user", user, "--", "ruby") == {"PATH": "/usr/bin:/bin"}


def test_compare_runs_the_users_own_command_under_sudo(lab, sudo):
    (lab.folder / "mine").write_text("#!/bin/sh\necho \"ran with $BUNDLE_GEMFILE\"; exit 1\n")
    (lab.folder / "mine").chmod(0o755)
    lab.env.update(PATH=f"{lab.env['PATH']}:{lab.folder}", BUNDLE_GEMFILE="gems.rb")
    assert "ran with gems.rb" in lab.run("compare", ".", ".", "--", "mine", prefix=sudo, status=2).stderr


def test_under_sudo_user_root_keeps_root_and_the_invoking_user_still_owns_the_profile(lab, sudo):
    done = lab.run("record", "-o", lab.output, "--user", "root", "--", *WHO_AM_I, prefix=sudo)
    assert json.loads(done.stdout)[:3] == [0, 0, 0]
    assert lab.output.stat().st_uid == UID


@pytest.mark.parametrize("user, identity", [("ada", ADA), (UID, ADA), (54399, [54399] * 3 + [[54399], "/", None])])
def test_user_gives_the_command_that_users_ids_groups_and_home(lab, with_ada, user, identity):
    assert json.loads(lab.run("record", "--user", user, "--", *WHO_AM_I, prefix=with_ada).stdout) == identity


def test_three_capabilities_are_enough(lab):
    lab.folder.chmod(0o777)
    capabilities = "+bpf,+perfmon,+sys_ptrace"
    prefix = ["setpriv", f"--reuid={UID}", f"--regid={GID}", "--clear-groups", f"--inh-caps={capabilities}",
              f"--ambient-caps={capabilities}"]
    profiler = shutil.copy(BINARY, lab.folder)
    spin = "def spin = (nil until Process.times.utime > 0.4); spin"
    assert lab.spawn([*prefix, profiler, "record", "-o", lab.output, "--", "ruby", "-e", spin]).wait(PATIENCE) == 0
    assert Profile(lab.output).total(under="Object#spin") > 0


def test_the_duration_ends_the_recording_but_not_the_command(lab):
    child = lab.spawn([BINARY, "record", "-d", "200ms", "-o", lab.output, "--", "ruby", "-e", "exit gets.to_i"],
                      stdin=subprocess.PIPE)
    wait_for("the profile", lab.output.exists)
    assert Profile(lab.output).seconds >= 0.2
    child.communicate(b"9\n", PATIENCE)
    assert child.returncode == 9


def test_a_signal_to_the_profiler_alone_leaves_the_command_running(lab):
    recording = Recording(lab, "--", "ruby", "-e", "sleep")
    [command] = children_of(recording.pid)
    recording.stop(signal.SIGTERM)
    assert f"still running, as process {command}" in recording.log.read_text()
    assert "State:\tZ" not in Path(f"/proc/{command}/status").read_text()


def test_a_signal_to_the_group_reaches_the_command_once_and_its_status_is_passed_on(lab):
    code = "n = 0; trap(:INT) { n += 1 }; puts; $stdout.flush; sleep 0.05 until n > 0; sleep 0.1; exit!(40 + n)"
    recording = Recording(lab, "--", "ruby", "-e", code, stdout=subprocess.PIPE)
    recording.process.stdout.readline()
    os.killpg(recording.pid, signal.SIGINT)
    recording.finish(41)


@pytest.mark.statistical
def test_rubies_behind_a_shell_and_after_its_end_are_recorded(lab):
    done = lab.run("record", "-o", lab.output, *DENSE, "--", "sh", "-c", '"$@"; "$@" & exit 4', "sh",
                   *lab.ruby("brief.rb 0.3"), status=4)
    truth = dict(map(json.loads, done.stdout.splitlines()))
    assert len(truth) == 2
    assert_seconds(seconds_by(Profile(lab.output), "pid", "Object#brief_job"), truth)


def test_a_command_that_runs_no_ruby_gives_an_empty_profile_and_a_warning(lab):
    assert "warning: no Ruby process ran" in lab.run("record", "-o", lab.output, "--", "true").stderr
    assert Profile(lab.output).samples == []


def test_under_sudo_the_output_may_go_where_one_of_the_users_groups_can_write(lab, sudo):
    (lab.folder / "team").mkdir()
    (lab.folder / "team").chmod(0o770)
    os.chown(lab.folder / "team", 0, EXTRA_GID)
    lab.run("record", "-o", "team/out.pb.gz", "--", "true", prefix=sudo)
    assert (lab.folder / "team/out.pb.gz").stat().st_uid == UID
