"""`make install`, the Debian package and a fresh clone each give a profiler that works away from the checkout."""
import os
import pty
import re
import select
import subprocess

import pytest

from lab import BINARY, PATIENCE, ROOT, wait_for
from shipped import files_in, make, static_program
from support.profiles import Profile

CONFIG = "etc/rbprof-bpf/agent.yaml"
UNIT = "usr/lib/systemd/system/rbprof-bpf.service"
PAGE = "usr/share/man/man1/rbprof-bpf.1"
COMPLETIONS = {"bash": "usr/share/bash-completion/completions/rbprof-bpf",
               "zsh": "usr/share/zsh/vendor-completions/_rbprof-bpf",
               "fish": "usr/share/fish/vendor_completions.d/rbprof-bpf.fish"}
SPIN = "def spin = (0 until Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) > 0.4); spin"

pytestmark = pytest.mark.xdist_group("install")


def output(*command, **options):
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def assert_profiles(lab, program):
    assert lab.spawn([program, "record", "-o", lab.output, "--", "/usr/bin/ruby", "-e", SPIN]).wait(PATIENCE) == 0
    assert Profile(lab.output).total(under="Object#spin") > 0.1e9


@pytest.fixture(scope="module")
def staged(tmp_path_factory):
    root = tmp_path_factory.mktemp("a stage")
    make("install", "PREFIX=/usr", "FOR_DEBIAN=1", f"DESTDIR={root}")
    return root


@pytest.fixture(scope="module")
def package(release):
    [built] = release.glob("rbprof-bpf_*.deb")
    return built


@pytest.fixture(scope="module")
def flags():
    """Each command's long flags."""
    commands = re.findall(r"^  (\w+)  ", output(BINARY, "--help"), re.MULTILINE)
    assert "record" in commands
    return {name: re.findall(r"^  (?:-\w,|   ) (--[\w-]+)", output(BINARY, name, "--help"), re.MULTILINE)
            for name in commands}


def test_install_keeps_to_destdir_and_names_no_path_in_it(staged):
    assert files_in(staged) >= {"usr/bin/rbprof-bpf", CONFIG, UNIT, PAGE, *COMPLETIONS.values()}
    assert f"ExecStart=/usr/bin/rbprof-bpf agent --config /{CONFIG}\n" in (staged / UNIT).read_text()
    for name in (UNIT, PAGE, *COMPLETIONS.values()):
        assert not re.search(f"@[A-Z]+@|{re.escape(str(staged))}", (staged / name).read_text())


def test_uninstall_removes_all_but_a_config_that_was_edited(tmp_path):
    make("install", f"PREFIX={tmp_path}")
    (tmp_path / CONFIG).write_text("period: 10s\n")
    make("install", f"PREFIX={tmp_path}")
    make("uninstall", f"PREFIX={tmp_path}")
    assert files_in(tmp_path) == {CONFIG} and (tmp_path / CONFIG).read_text() == "period: 10s\n"

    (tmp_path / CONFIG).write_bytes((ROOT / "configs/agent.yaml").read_bytes())
    make("uninstall", f"PREFIX={tmp_path}")
    assert files_in(tmp_path) == set()


def test_systemd_finds_no_fault_in_the_unit(tmp_path):
    make("install", f"PREFIX={tmp_path}")

    assert output("systemd-analyze", "verify", "--man=no", tmp_path / UNIT.removeprefix("usr/")) == ""


def test_the_man_page_is_sound_and_has_each_flag_under_its_command(staged, flags):
    assert output("mandoc", "-Tlint", "-Wwarning", staged / PAGE) == ""
    text = re.sub(".\b", "", output("mandoc", "-Tascii", staged / PAGE))
    sections = dict(re.findall(r"^   rbprof-bpf (\w+)(.*?)Examples:", text, re.MULTILINE | re.DOTALL))

    assert {name: re.findall(r"\n\n {7}(?:-\w, )?(--[\w-]+)", part) for name, part in sections.items()} == flags


def test_bash_and_fish_offer_each_commands_flags(staged, flags):
    ask = {"bash": "COMP_WORDS=(_ {0} --); COMP_CWORD=2; _rbprof_bpf _ -- {0}; echo ${{COMPREPLY[*]}}",
           "fish": "echo (complete -C 'rbprof-bpf {0} --' | cut -f 1)"}
    for shell, question in ask.items():
        script = "\n".join([f"source '{staged / COMPLETIONS[shell]}'", *map(question.format, flags)])
        lines = output(shell, "-c", script, env={"HOME": staged.parent, "PATH": f"{staged}/usr/bin:/usr/bin"})

        assert [set(line.split()) for line in lines.splitlines()] == [set(names) for names in flags.values()]


@pytest.mark.parametrize("shell, setup", [
    ("bash --norc", "source '{file}'"),
    ("zsh -f", "fpath=('{file.parent}' $fpath); autoload compinit; compinit -u -D"),
    ("fish --no-config", "source '{file}'"),
])
def test_tab_completes_a_command_a_flag_a_choice_and_a_file(unprivileged_lab, staged, shell, setup):
    lab = unprivileged_lab
    (lab.folder / "morning.pb.gz").touch()
    stand_in = lab.folder / "rbprof-bpf"
    stand_in.write_text('#!/bin/sh\necho "$@" > draft; mv draft typed\n')
    stand_in.chmod(0o755)
    lab.env.update(HOME=str(lab.folder), PATH=f"{lab.folder}:/usr/bin", TERM="xterm")
    keyboard, terminal = pty.openpty()
    lab.spawn(["setsid", "--ctty", "--wait", *shell.split()], stdin=terminal, stdout=terminal, stderr=terminal)
    os.write(keyboard, (setup.format(file=staged / COMPLETIONS[shell.split()[0]]) +
                        "\nrbprof-bpf repo\t--form\tspee\t--no-i\tmorn\t\nexit\n").encode())

    def has_run():
        while select.select([keyboard], [], [], 0)[0]:
            os.read(keyboard, 4096)
        return (lab.folder / "typed").exists()

    wait_for("the command", has_run)
    os.close(keyboard)
    os.close(terminal)
    assert (lab.folder / "typed").read_text().replace("=", " ") == \
        "report --format speedscope --no-idle morning.pb.gz\n"


def test_the_package_holds_the_static_file_with_its_notices_and_depends_on_nothing(package, tmp_path):
    output("dpkg-deb", "--extract", package, tmp_path)

    assert (tmp_path / "usr/bin/rbprof-bpf").read_bytes() == static_program().read_bytes()
    assert (tmp_path / "usr/share/doc/rbprof-bpf/copyright").read_text().split() == \
        output(static_program(), "--licenses").split()
    assert output("dpkg-deb", "--field", package, "Depends").strip() == ""


def test_the_installed_package_profiles_a_ruby_and_keeps_an_edited_config_until_it_is_purged(lab, package):
    root = lab.folder / "root"
    (root / "var/lib/dpkg").mkdir(parents=True)
    dpkg = ["dpkg", f"--root={root}", f"--log={lab.folder}/log", "--force-depends", "--force-script-chrootless",
            "--force-unsafe-io"]
    output(*dpkg, "--install", package)
    assert_profiles(lab, root / "usr/bin/rbprof-bpf")
    output(root / "usr/bin/rbprof-bpf", "agent", "--config", root / CONFIG, "--check-config")

    (root / CONFIG).write_text("period: 10s\n")
    (root / "var/lib/rbprof-bpf").mkdir()
    (root / "var/lib/rbprof-bpf/unsent").touch()
    output(*dpkg, "--install", package)
    output(*dpkg, "--remove", "rbprof-bpf")
    assert (root / CONFIG).read_text() == "period: 10s\n" and (root / "var/lib/rbprof-bpf/unsent").exists()

    output(*dpkg, "--purge", "rbprof-bpf")
    assert [name for name in files_in(root) if "rbprof" in name] == []


@pytest.mark.slow
def test_a_build_from_a_clone_profiles_a_ruby_once_the_clone_is_gone(lab):
    """The repository is made of the working tree, so that what is not yet committed is tested too."""
    origin, clone = lab.folder / "origin.git", lab.folder / "clone"
    git = ["git", f"--git-dir={origin}", f"--work-tree={ROOT}", "-c", "user.name=test", "-c", "user.email="]
    output("git", "init", "--bare", origin)
    output(*git, "add", "--all", cwd=ROOT)
    output(*git, "commit", "--no-gpg-sign", "--message", "Everything", cwd=ROOT)
    output("git", "clone", origin.as_uri(), clone)

    make(f"-j{os.cpu_count()}", "CFLAGS=-O0", "install", f"PREFIX={lab.folder}/prefix", folder=clone)
    output("rm", "-rf", clone)

    assert_profiles(lab, lab.folder / "prefix/bin/rbprof-bpf")
