"""What is written for a user is written with that user's rights, and root is not led astray by what a user plants."""
import os
import stat
import subprocess

import pytest

from lab import BINARY
from reports import SECOND, frames, write
from support.profiles import Frame, Profile

pytest_plugins = ["stage"]

USER, STRANGER = 65534, 65533
TRUE = ("--", "true")
WRITERS = {
    "record -o": (125, ("record", "-o", "{}", *TRUE)),
    "record --stats": (125, ("record", "-o", "home/out.pb.gz", "--stats", "{}", *TRUE)),
    "report": (2, ("report", "old.pb.gz", "--format", "json", "-o", "{}")),
    "diff": (2, ("diff", "old.pb.gz", "old.pb.gz", "-o", "{}")),
}


@pytest.fixture
def host(lab):
    """`home` is the user's, and `shared` is like /tmp. `system` is root's, and must end as it began."""
    lab.folder.chmod(0o755)
    for name, mode, owner in ("home", 0o755, USER), ("shared", 0o1777, 0), ("system", 0o775, 0):
        (lab.folder / name).mkdir()
        (lab.folder / name).chmod(mode)
        os.chown(lab.folder / name, owner, 0)
    config = lab.folder / "system/config.json"
    config.write_text("precious")
    write(lab.folder / "old.pb.gz", [(frames("main;work"), [SECOND, SECOND], {})])
    lab.env["TMPDIR"] = str(lab.folder / "shared")
    yield lab
    assert [(path.name, path.read_text(), path.owner()) for path in config.parent.iterdir()] == [
        (config.name, "precious", "root")]


@pytest.fixture
def sudo(host):
    host.env.update(SUDO_UID=str(USER), SUDO_GID=str(USER))
    return host


def plant(lab, name, target, owner=USER):
    (lab.folder / name).symlink_to(target)
    os.lchown(lab.folder / name, owner, owner)


def refusal(lab, writer, path, **options):
    status, arguments = WRITERS[writer]
    [line] = lab.run(*(path if word == "{}" else word for word in arguments), status=status,
                     **options).stderr.splitlines()
    assert f"cannot write {path}" in line
    return line


def record_as_user(lab, by, *arguments, script, status=0):
    if by == "sudo":
        lab.env.update(SUDO_UID=str(USER), SUDO_GID=str(USER))
    return lab.run("record", "-c", "cpu", *(["--user", USER] if by == "root" else []), *arguments, "--", "sh", "-ec",
                   script, status=status)


@pytest.mark.parametrize("writer", WRITERS)
def test_under_sudo_nothing_is_written_where_the_user_could_not_write(sudo, writer):
    plant(sudo, "home/file.json", "../system/config.json")
    plant(sudo, "home/folder", "../system")
    for path in "system/new.json", "system/config.json", "home/file.json", "home/folder/new.json":
        assert "Permission denied" in refusal(sudo, writer, path, prefix=["setpriv", "--groups=0"])


def test_under_sudo_no_folder_is_made_and_no_stream_opened_that_the_user_may_not(sudo):
    assert "Permission denied" in sudo.run("record", "--repeat", 1, "-o", "system/runs", *TRUE, status=125).stderr
    assert "Permission denied" in sudo.run("record", *TRUE, status=125).stderr
    os.mkfifo(sudo.folder / "home/pipe", 0o600)
    os.mknod(sudo.folder / "home/null", stat.S_IFCHR | 0o600, os.stat("/dev/null").st_rdev)
    for path in "home/pipe", "home/null":
        assert "Permission denied" in refusal(sudo, "report", path)


def test_under_sudo_a_file_of_roots_in_a_sticky_folder_is_refused_before_the_command_runs(sudo):
    (sudo.folder / "shared/out.pb.gz").touch()
    assert "not permitted" in refusal(sudo, "record -o", "shared/out.pb.gz")


def test_under_sudo_the_users_own_link_and_inherited_descriptors_work(sudo):
    plant(sudo, "home/latest.txt", "../shared/report.txt")
    sudo.run("report", "old.pb.gz", "-o", "home/latest.txt")
    written = sudo.folder / "shared/report.txt"
    assert (written.stat().st_uid, written.stat().st_gid) == (USER, USER)
    assert written.read_text() in sudo.run("report", "old.pb.gz", "--format", "top", "-o", "/dev/stderr").stderr


def test_under_sudo_the_folders_above_the_current_one_may_be_closed(sudo):
    sudo.folder.chmod(0o700)
    sudo.run("report", "../old.pb.gz", "-o", "report.txt", prefix=["env", "-C", "home"])
    assert (sudo.folder / "home/report.txt").stat().st_uid == USER


@pytest.mark.parametrize("by", ["sudo", "root"])
@pytest.mark.parametrize("planting", ["ln -s ../../system/config.json", "mkfifo", "touch home/other; ln home/other"])
def test_what_the_command_plants_at_an_outputs_name_is_replaced_and_not_followed(host, by, planting):
    runs = host.folder / "home/runs"
    runs.mkdir()
    os.chown(runs, USER, USER)
    record_as_user(host, by, "--repeat", 1, "-o", "home/runs", "--stats", "home/runs/stats",
                   script=f"{planting} home/runs/run-001.pb.gz; {planting} home/runs/stats")

    assert all(stat.S_ISREG(path.lstat().st_mode) and path.stat().st_nlink == 1 for path in runs.iterdir())
    assert Profile(runs / "run-001.pb.gz").seconds > 0
    assert {path.stat().st_uid for path in runs.iterdir()} == {USER if by == "sudo" else 0}


@pytest.mark.parametrize("by", ["sudo", "root"])
@pytest.mark.parametrize("output", ["-o home/out/config.json", "-o home/out --repeat 1", "-o home/out --period 1m"])
def test_a_folder_that_is_swapped_for_a_link_is_not_followed_and_the_profile_is_rescued(host, by, output):
    (host.folder / "home/out").mkdir()
    os.chown(host.folder / "home/out", USER, USER)
    done = record_as_user(host, by, *output.split(), script="rmdir home/out; ln -s ../system home/out", status=125)

    [rescued] = (host.folder / "shared").iterdir()
    assert f"the profile is in {rescued} instead" in done.stderr and Profile(rescued).seconds > 0
    assert (rescued.stat().st_uid, stat.S_IMODE(rescued.stat().st_mode)) == (USER if by == "sudo" else 0, 0o600)


def test_a_folder_that_the_command_makes_anew_still_gets_the_profile(host):
    (host.folder / "home/tmp").mkdir()
    record_as_user(host, "root", "-o", "home/tmp/out.pb.gz", script="rmdir home/tmp; mkdir home/tmp")
    assert Profile(host.folder / "home/tmp/out.pb.gz").seconds > 0


@pytest.mark.parametrize("owner", [USER, 0])
def test_root_follows_a_link_in_a_users_folder_only_into_that_users_folders(host, owner):
    (host.folder / "home/release").mkdir()
    os.chown(host.folder / "home/release", USER, USER)
    for name, target in ("current", "release"), ("file", "../system/config.json"), ("folder", "current/../../system"):
        plant(host, f"home/{name}", target, owner)

    host.run("report", "old.pb.gz", "-o", "home/current/report.txt")
    assert (host.folder / "home/release/report.txt").read_text()
    for path in "home/file", "home/folder/new.txt":
        assert f"uid {USER} may have planted the link" in refusal(host, "report", path)


def test_a_link_to_a_file_that_a_users_process_holds_open_is_refused(host):
    with (host.folder / "system/config.json").open() as config:
        holder = host.spawn(["sleep", "600"], stdin=config, user=USER, group=USER)
    plant(host, "home/out", f"/proc/{holder.pid}/fd/0")
    for path in "home/out", f"/proc/{holder.pid}/fd/0", f"/proc/{holder.pid}/cwd/system/new.txt":
        assert "may have planted" in refusal(host, "report", path)


def test_a_path_through_the_root_of_roots_own_process_leads_into_its_mounts(host, sandbox):
    sandbox.shell("mount -t tmpfs tmpfs system")
    inside = sandbox.path(host.folder / "system/report.txt")
    host.run("report", "old.pb.gz", "-o", inside)
    assert inside.read_text()


def test_a_strangers_link_or_pipe_in_a_shared_folder_and_a_hard_link_to_a_pipe_are_refused(host):
    plant(host, "shared/link", "../home/stolen")
    for name, owner in ("shared/pipe", STRANGER), ("pipe", 0):
        os.mkfifo(host.folder / name)
        os.chown(host.folder / name, owner, owner)
    os.link(host.folder / "pipe", host.folder / "home/pipe")
    for path in "shared/link", "shared/pipe", "home/pipe":
        refusal(host, "report", path)


def test_a_loop_of_links_is_refused(host):
    plant(host, "loop", "loop", 0)
    assert "Too many levels" in refusal(host, "report", "loop")


@pytest.mark.parametrize("folders", [("home/link", "home/out"), ("home/state", "home/link/profiles")])
def test_the_agent_refuses_folders_behind_a_users_link(host, folders):
    plant(host, "home/link", "../system")
    child = host.spawn(["unshare", "--pid", "--fork", "--mount-proc", BINARY, "agent", "-d", "1s", "--state-dir",
                        folders[0], "--output-dir", folders[1]], stderr=subprocess.PIPE, text=True)
    assert "may have planted the link home/link" in child.communicate()[1] and child.returncode != 0


def test_under_sudo_no_source_is_shown_that_the_user_could_not_read(sudo):
    for name, mode in ("secret", 0o600), ("public", 0o644):
        (sudo.folder / name).write_text(f"{name} text")
        (sudo.folder / name).chmod(mode)
    write(sudo.output, [([Frame("work", str(sudo.folder / name), 1)], [SECOND, SECOND], {})
                        for name in ("secret", "public")])
    text = sudo.run("report", sudo.output, "--format", "lines").stdout
    assert "public text" in text and "secret text" not in text
