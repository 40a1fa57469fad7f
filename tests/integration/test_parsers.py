"""Targets' files are parsed without privilege, and what goes wrong there stays with one process."""
import contextlib
import os
import shutil
import signal
from pathlib import Path

import pytest

from lab import wait_for
from stage import Puppet, Recording, children_of, copy_of_libruby, with_patched_version

pytest_plugins = ["stage"]

AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
AS_A_SERVICE = ["setpriv", "--bounding-set=-all,+bpf,+perfmon,+sys_ptrace,+dac_read_search"]


def parsers_of(recording):
    return [parser for server in children_of(recording.pid, parsers=True) for parser in children_of(server, True)]


def parser_holding(recording, name):
    for parser in parsers_of(recording):
        with contextlib.suppress(OSError):
            if any(name in os.readlink(link) for link in Path(f"/proc/{parser}/fd").iterdir()):
                return parser
    return None


def puppet_anyone_can_run(lab, prefix):
    lab.folder.chmod(0o755)
    for name in "puppet.rb", "helper.rb":
        shutil.copy(Path(lab.ruby(name)[-1]), lab.folder)
    return Puppet(lab, prefix, ["/usr/bin/ruby", "puppet.rb"])


@pytest.mark.parametrize("prefix, user", [([], "65535"), (AS_A_SERVICE, "0")])
def test_a_parser_has_no_capability_and_none_of_the_profilers_descriptors_or_environment(lab, prefix, user):
    lab.env["DD_API_KEY"] = "NOTAREALKEY"
    puppet = Puppet(lab)
    recording = Recording(lab, "-p", puppet.pid, prefix=prefix)
    parser = Path(f"/proc/{parser_holding(recording, 'libruby')}")

    status = {key: value.split() for key, _, value in
              (line.partition(":") for line in (parser / "status").read_text().splitlines())}
    assert set(status["Uid"]) == {user}
    assert int(status["CapPrm"][0], 16) == 0
    assert (status["Seccomp"], status["NoNewPrivs"]) == (["2"], ["1"])
    assert b"NOTAREALKEY" not in (parser / "environ").read_bytes()
    assert not [link for link in (parser / "fd").iterdir() if "bpf" in os.readlink(link).partition("anon_inode")[2]]

    recording.stop()
    wait_for("the parser to end with the profiler", lambda: not (parser / "exe").exists())


def test_a_parser_that_hangs_holds_up_no_other_process_and_its_death_costs_no_later_one(lab, sandbox):
    library, _ = copy_of_libruby(lab)
    with_copy = [*sandbox.prefix, "env", f"LD_LIBRARY_PATH={library.parent}"]
    recording = Recording(lab, prefix=sandbox.prefix)
    first = Puppet(lab, with_copy)
    wait_for("its parser", lambda: first.ask("first_job 0.02; 1") and parser_holding(recording, str(library)))
    first.ask("first_job; 1")
    parser = parser_holding(recording, str(library))
    os.kill(parser, signal.SIGSTOP)

    first.ask("first_job; 1")
    other = Puppet(lab, sandbox.prefix)
    other.ask("second_job 0.5; 1")
    os.kill(parser, signal.SIGKILL)
    later = Puppet(lab, with_copy)
    later.ask("second_job 0.5; 1")

    profile = recording.stop()
    assert set(profile.by("pid", under="Object#first_job")) == {first.pid}
    assert set(profile.by("pid", under="Object#second_job")) == {other.pid, later.pid}


def test_each_user_has_a_parser_and_a_calibration_of_their_own(lab):
    puppets = [puppet_anyone_can_run(lab, prefix) for prefix in ([], [], AS_NOBODY)]
    recording = Recording(lab, "-p", ",".join(str(puppet.pid) for puppet in puppets))
    for puppet in puppets:
        puppet.ask("first_job 0.1; 1")

    assert len(parsers_of(recording)) == 2
    assert set(recording.stop().by("pid", under="Object#first_job")) == {puppet.pid for puppet in puppets}


def test_a_ruby_whose_dwarf_would_inflate_to_a_gigabyte_is_refused_without_being_inflated(lab):
    prefix = with_patched_version(lab, "9.9.9")
    [library] = (lab.folder / "lib").iterdir()
    (lab.folder / "claim").write_bytes(b"ZLIB" + (1 << 30).to_bytes(8, "big") + bytes(64))
    assert lab.spawn(["objcopy", "--add-section", ".claim=claim", library]).wait() == 0
    assert lab.spawn(["objcopy", "--rename-section", ".claim=.zdebug_info", library]).wait() == 0
    puppet = Puppet(lab, [*prefix, "RUBYLIB=" + str(Path(lab.ruby("bare")[-1]))])

    [line] = lab.run("record", "-o", lab.output, "-d", 1, "-p", puppet.pid, status=125).stderr.splitlines()
    assert "its DWARF is over the limit of 160 MiB" in line
