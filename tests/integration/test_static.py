"""The file of `make dist` needs nothing from its host, and makes up for what a static glibc cannot load."""
import json
import os
import platform
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from guest import debian
from lab import BINARY, PATIENCE, ROOT
from shipped import BUILD, static_program
from stage import Puppet, Sandbox
from support.profiles import Profile
from support.receiver import Receiver, Reply, make_certificate

pytest_plugins = ["stage", "fleet"]
pytestmark = pytest.mark.xdist_group("install")

DEBIAN_ARCH = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
SPIN = "def spin; 0 until Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) > 0.6; end; spin"
MOUNT_KERNEL = "for name in proc sys dev; do mkdir -p $name; mount --rbind /$name $name; done"


def output(*command, **options):
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_it_records_and_reports_in_an_empty_root(lab):
    puppet = Puppet(lab)
    puppet.tell("def endless = loop { Object.new }; endless")
    root = lab.folder / "root"
    (root / "proc").mkdir(parents=True)
    (root / "sys").mkdir()
    shutil.copy(static_program(), root)

    folded = output("unshare", "--mount", "sh", "-ec", f"""
        mount --rbind /proc proc; mount --rbind /sys sys
        chroot . /rbprof-bpf record -p {puppet.pid} -d 2s --rate 999 --collect cpu,wall -o out.pb.gz
        chroot . /rbprof-bpf report out.pb.gz --format folded""", cwd=root, env=lab.env)
    assert "Object#endless" in folded


def test_it_spells_names_in_each_encoding_as_the_hosts_iconv_does(lab):
    ruby = lab.spawn(lab.ruby("encodings.rb"), stdout=subprocess.PIPE)
    assert ruby.stdout.readline()
    own, hosts = (set(re.findall(r"Object#\S+", output(program, "snapshot", "-p", ruby.pid)))
                  for program in (static_program(), BINARY))

    assert own == hosts >= {"Object#計算_Shift_JIS", "Object#鷗丂_EUC_JP", "Object#계산_EUC_KR", "Object#счёт_KOI8_R"}


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_it_reads_json_in_utf_16(tmp_path, encoding):
    layout = tmp_path / "layout.json"
    for cut in None, -1:
        layout.write_bytes('\ufeff{"a": 1 "é😀"}'.encode(encoding)[:cut])
        refusal = subprocess.run([static_program(), "ps", "--layout", layout], capture_output=True, text=True).stderr
        assert ("not valid UTF-16" if cut else "é😀") in refusal


def test_it_uploads_over_tls_by_name_with_red_hats_certificates_and_loads_no_library(fleet):
    folder = fleet.lab.folder
    own, other = make_certificate(folder, "DNS:backend.test"), make_certificate(folder, "DNS:other.test")
    fleet.shell(f"""
        mount --bind {static_program()} {BINARY}; mount -t tmpfs none /etc; mkdir -p /etc/pki/tls/certs
        cat {own.file} {other.file} > /etc/pki/tls/certs/ca-bundle.crt
        echo 127.0.0.1 backend.test > /etc/hosts; echo hosts: compat hesiod files > /etc/nsswitch.conf""")
    with Receiver(certificate=own) as trusted, Receiver(certificate=other) as misnamed, Receiver() as proxy:
        trusted.script(Reply(503, {"WWW-Authenticate": "Negotiate", "Content-Encoding": "br"}, b"none"))
        fleet.ruby()
        agent = fleet.agent("--config", fleet.config(json.dumps({"period": "200ms", "datadog": [
            {"url": f"https://backend.test:{trusted.port}"},
            {"name": "misnamed", "url": f"https://backend.test:{misnamed.port}"},
            {"name": "proxied", "url": "http://bücher.test", "proxy": proxy.url},
        ]})))
        agent.await_that("the uploads", lambda: trusted.accepted and proxy.accepted)
        agent.await_log("misnamed: cannot deliver")

        assert not misnamed.requests and proxy.requests[0].path.startswith("http://xn--bcher-kva.test/")
        assert ".so" not in Path(f"/proc/{agent.pid}/maps").read_text()


def test_a_user_that_only_getent_knows_runs_the_command_with_its_groups_and_home(lab):
    getent = lab.folder / "getent"
    getent.write_text('#!/bin/sh\ncase "$2 $3" in\n"passwd ada" | "passwd 61001") echo ada:x:61001:61002::/srv/ada:;;\n'
                      '"initgroups ada") echo "ada    61003 61002 61004";;\n*) exit 2;;\nesac\n')
    getent.chmod(0o755)
    sandbox = Sandbox(lab)
    sandbox.shell(f"mount --bind {getent} /usr/bin/getent")

    for user in "ada", 61001:
        assert output(*sandbox.prefix, static_program(), "record", "-q", "-o", lab.output, "--user", user, "--",
                      "sh", "-c", "echo $USER $HOME $(id -u) $(id -G)",
                      env=lab.env) == "ada /srv/ada 61001 61002 61003 61004\n"


def test_its_notices_cover_every_archive_that_is_linked():
    notices = output(static_program(), "--licenses")
    inputs = (ROOT / BUILD / "packaging/static/link.inputs").read_text().split()
    archives = {Path(name).name for name in inputs if name.endswith(".a") and "libgcc" not in name}
    packages = re.findall(r"^======== (\S+), from \S+ \S+ =", notices, re.MULTILINE)

    assert {"libc.a"} < archives <= {Path(name).name for name in output("dpkg-query", "--listfiles", *packages).split()}
    assert notices.startswith((ROOT / "LICENSE").read_text()) and "make dist LDFLAGS=" in notices
    for name in "LGPL-2.1", "LGPL-3", "GPL-3", "Apache-2.0":
        assert Path("/usr/share/common-licenses", name).read_text() in notices


def test_the_gates_job_installs_a_releases_file_unless_its_checksum_is_wrong(lab, release):
    steps = yaml.safe_load((ROOT / "configs/github-actions-gate.yml").read_text())["jobs"]["gate"]["steps"]
    [step] = [step["run"] for step in steps if step.get("name") == "Install rbprof-bpf"]
    for place in "latest/download", "download/v1":
        served = shutil.copytree(release, lab.folder / "owner/name/releases" / place)
        (served / f"SHA256SUMS-{platform.machine()}").rename(served / "SHA256SUMS")
    (served / f"rbprof-bpf-{platform.machine()}").write_text("damaged")
    lab.env.update(GITHUB_SERVER_URL=lab.folder.as_uri(), SOURCE="owner/name", RUNNER_TEMP=str(lab.folder),
                   GITHUB_PATH=str(lab.folder / "path"))

    for tag, status in ("", 0), ("v1", 1):
        assert lab.spawn(["env", f"TAG={tag}", "bash", "-eo", "pipefail", "-c", step]).wait(PATIENCE) == status
    [folder] = (lab.folder / "path").read_text().splitlines()
    assert output(f"{folder}/rbprof-bpf", "--version") == output(BINARY, "--version")


@pytest.mark.slow
@pytest.mark.parametrize("suite", ["bullseye", "bookworm", "trixie"])
def test_each_debian_installs_the_one_package_and_profiles_its_own_ruby(lab, release, suite):
    """The user is one of an NSS module, and `top` draws with the release's own terminfo and locale."""
    base = debian.root(suite, DEBIAN_ARCH, ["ruby", "dpkg", "dash", "coreutils", "diffutils", "libc-bin",
                                            "ncurses-base", "libnss-extrausers"])
    [package] = release.glob("*.deb")
    (lab.folder / "spin.rb").write_text(f"puts Process.groups.sort.join(' '); {SPIN}")
    (lab.folder / "root").mkdir()
    printed = output("unshare", "--mount", "sh", "-ec", f"""
        mount -t tmpfs none root; cd root; mkdir upper work all
        mount -t overlay none -o lowerdir={base},upperdir=upper,workdir=work all; cd all; {MOUNT_KERNEL}
        cp {package} package.deb; install -m 644 {lab.folder}/spin.rb .; mkdir -p var/lib/dpkg var/lib/extrausers
        printf '%s: files extrausers\\n' passwd group > etc/nsswitch.conf
        echo ada:x:61001:61002::/:/bin/sh > var/lib/extrausers/passwd; echo crew:x:61003:ada > var/lib/extrausers/group
        chroot . dpkg --install package.deb >&2
        chroot . rbprof-bpf record --collect all --user ada -o out.pb.gz -- ruby spin.rb; cp out.pb.gz {lab.output}
        TERM=screen script -qec 'stty rows 30 cols 100; chroot . rbprof-bpf top -- ruby spin.rb' /dev/null""",
                     cwd=lab.folder, env={**lab.env, "PATH": os.defpath + ":/usr/sbin:/sbin"}, stdin=subprocess.DEVNULL)

    assert printed.startswith("61002 61003\n") and "\x1b[" in printed and "Object#spin" in printed
    assert Profile(lab.output).total("cpu-time", under="Object#spin") > 0.1e9
