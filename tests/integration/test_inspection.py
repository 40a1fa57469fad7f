"""`ps`, `snapshot` and `doctor`."""
import json
import os
import re
import shutil
import signal
import subprocess

import pytest

from lab import BINARY, PATIENCE, WORKLOADS, wait_for
from stage import Puppet, with_patched_version

pytest_plugins = ["stage"]

ID = "9c1d" * 16
POD_UID = "0b5c1d2e-3f40-4a5b-8c6d-7e8f90a1b2c3"
WITHOUT_CAPABILITIES = ("setpriv", "--bounding-set=-all", "--inh-caps=-all")
RUNNABLE = ("had cpu", "waiting for cpu", "waiting for gvl")
CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
NASTY_IN_RUBY = r'"a\e[2J\e]0;b\a\r\nc\u009b"'
NASTY = "a\x1b[2J\x1b]0;b\a\r\nc\x9b"


def as_json(lab, *arguments, **options):
    report = json.loads(lab.run(*arguments, "--format", "json", **options).stdout)
    assert report["version"] == 1 and "units" in report
    return report


def threads_of(lab, puppet, *flags):
    [process] = as_json(lab, "snapshot", "-p", puppet.pid, *flags)["processes"]
    return {thread["name"]: thread for thread in process["threads"]}


def checks_of(lab, *arguments, **options):
    return [{check["feature"]: check for check in section["checks"]}
            for section in as_json(lab, "doctor", *arguments, **options)["sections"]]


def test_ps_lists_each_ruby_with_its_version_title_container_pod_and_support(lab, sandbox):
    sandbox.shell(f"mount -t tmpfs tmpfs /var/log; mkdir -p /var/log/pods/shop_web-0_{POD_UID}")
    web = Puppet(lab, sandbox.within(sandbox.cgroup(2) / f"kubepods/pod{POD_UID}/{ID}"))
    odd = Puppet(lab, [*sandbox.prefix, *with_patched_version(lab, "9.9.9")])
    version = web.ask("$0 = 'puma: cluster worker 0'; RUBY_VERSION")

    first, second = as_json(lab, "ps", prefix=sandbox.prefix)["processes"]
    assert first.items() >= {"pid": web.pid, "version": version, "title": "puma: cluster worker 0", "container": ID,
                             "pod": "shop/web-0", "supported": True}.items()
    assert second.items() >= {"pid": odd.pid, "version": "9.9.9", "supported": False}.items()

    done = lab.run("ps", prefix=sandbox.prefix)
    heading, first, second = (line.split(maxsplit=5) for line in done.stdout.splitlines())
    assert heading == ["PID", "VERSION", "SUPPORTED", "CONTAINER", "POD", "TITLE"]
    assert first == [str(web.pid), version, "yes", ID[:12], "shop/web-0", "puma: cluster worker 0"]
    assert second[:3] == [str(odd.pid), "9.9.9", "no"] and "--layout" in done.stderr


def test_with_no_ruby_ps_lists_nothing_and_snapshot_says_so(lab, sandbox):
    assert as_json(lab, "ps", prefix=sandbox.prefix)["processes"] == []
    assert "no Ruby process" in lab.run("snapshot", prefix=sandbox.prefix, status=2).stderr


def test_without_privilege_ps_lists_the_users_own_and_says_that_there_are_others(lab, sandbox):
    lab.folder.chmod(0o755)
    shutil.copytree(WORKLOADS, lab.folder / "workloads")
    as_user = [*sandbox.prefix, "setpriv", "--reuid=54321", "--regid=54321", "--clear-groups"]
    own = Puppet(lab, as_user, ["ruby", "workloads/puppet.rb"])
    Puppet(lab, sandbox.prefix)
    child = lab.spawn([*as_user, shutil.copy(BINARY, lab.folder), "ps", "--json"], stdout=subprocess.PIPE,
                      stderr=subprocess.PIPE, text=True)
    stdout, stderr = child.communicate(timeout=PATIENCE)
    assert [process["pid"] for process in json.loads(stdout)["processes"]] == [own.pid]
    assert "run with sudo" in stderr


def test_a_snapshot_gives_each_blocked_threads_id_state_and_rubys_own_backtrace(lab):
    puppet = Puppet(lab)
    puppet.ask("require 'socket'; ($lock = Mutex.new).lock; $pair = UNIXSocket.pair; $pipe = IO.pipe; nil")
    waits = {"napper": ("sleep 1000", "sleeping"), "consumer": ("Queue.new.pop", "waiting"),
             "locker": ("$lock.lock", "blocked"), "joiner": ("Thread.list[1].join", "blocked"),
             "client": ("$pair[0].recv(1)", "network"), "reader": ("$pipe[0].read(1)", "waiting")}
    ids = {name: puppet.ask(f"park('{name}') {{ descend(2) {{ {code} }} }}") for name, (code, _) in waits.items()}
    truth = puppet.ask("Thread.list.drop(1).to_h { |t| [t.name, t.backtrace_locations.map { [_1.path, _1.lineno] }] }")

    wait_for("every thread to block", lambda: all(
        thread["state"] not in RUNNABLE for thread in threads_of(lab, puppet).values()))
    threads = threads_of(lab, puppet, "--no-native-filenames")
    assert threads.keys() == {"main", *waits}
    for name, (_, state) in waits.items():
        assert (name, threads[name]["id"], threads[name]["state"]) == (name, str(ids[name]), state)
        assert [[frame["file"], frame["line"]] for frame in threads[name]["frames"]] == truth[name]
    assert threads["consumer"]["frames"][0]["name"] == "Thread::Queue#pop"


def test_a_snapshot_shows_a_thread_that_is_running(lab):
    puppet = Puppet(lab)
    puppet.tell("puts 0; first_job(1000)")
    puppet.hear()

    def seen_at_work():
        main = threads_of(lab, puppet)["main"]
        return main["state"] == "had cpu" and "Object#first_job" in [frame["name"] for frame in main["frames"]]
    wait_for("the job to show", seen_at_work)


def test_a_snapshot_in_text_has_a_heading_for_the_process_and_each_thread(lab):
    puppet = Puppet(lab)
    tid = puppet.ask("$0 = 'worker'; park('napper') { descend(1) { sleep } }")
    text = lab.run("snapshot", "-p", puppet.pid).stdout
    assert re.match(rf"Process {puppet.pid}, Ruby [\d.]+: worker\n", text)
    assert re.search(rf'^  Thread {tid} "napper": .*\n    Kernel#sleep ', text, re.MULTILINE)
    assert re.search(r"^    Object#descend  puppet.rb:\d+$", text, re.MULTILINE)


def test_a_snapshot_in_text_shows_threads_with_one_stack_once_and_shortens_paths(lab):
    puppet = Puppet(lab)
    files = {"innermost": "/srv/gems/rack-3.0.0/lib/rack/etag.rb", "inner": "/srv/app/models/user.rb",
             "outer": "/srv/app/admin/user.rb"}
    for (name, file), body in zip(files.items(), ("sleep", "innermost", "inner")):
        puppet.ask(f"eval('def {name} = {body}', TOPLEVEL_BINDING, '{file}')")
    tids = puppet.ask("Array.new(10) { |number| park(\"w#{number}\") { outer } }")
    wait_for("all to sleep", lambda: "10 threads: sleeping" in lab.run("snapshot", "-p", puppet.pid).stdout)

    text = lab.run("snapshot", "-p", puppet.pid).stdout
    named = ", ".join(f'{tid} "w{number}"' for number, tid in enumerate(tids[:8]))
    assert (f"  10 threads: sleeping ({named} and 2 more)\n    Kernel#sleep  rack/lib/rack/etag.rb:1\n"
            "    Object#innermost  rack/lib/rack/etag.rb:1\n    Object#inner  models/user.rb:1\n"
            "    Object#outer  admin/user.rb:1\n") in text
    assert text.count("Object#outer") == 1
    threads = threads_of(lab, puppet)
    assert len(threads) == 11 and [frame["file"] for frame in threads["w9"]["frames"][1:4]] == [*files.values()]


def test_a_snapshot_tells_threads_that_wait_for_a_cpu_or_the_gvl_from_the_one_that_runs(lab):
    puppet = Puppet(lab, ["taskset", "--cpu-list", min(os.sched_getaffinity(0))])
    puppet.ask("require 'zlib'; $noise = Random.bytes(1 << 24); nil")
    puppet.tell("4.times { |n| Thread.new { Thread.current.name = \"zip#{n}\"; loop { Zlib.deflate($noise) } } }; "
                "4.times { |n| Thread.new { Thread.current.name = \"spin#{n}\"; loop {} } }; nil")

    def told_apart():
        threads = threads_of(lab, puppet)
        states = {kind: [thread["state"] for name, thread in threads.items() if name.startswith(kind)]
                  for kind in ("zip", "spin")}
        return states["zip"].count("waiting for cpu") >= 3 and states["spin"].count("waiting for gvl") == 3
    wait_for("the queues to show", told_apart)


def test_a_snapshot_cuts_the_middle_out_of_a_deep_stack(lab):
    puppet = Puppet(lab)
    puppet.ask("park('diver') { descend(2000) { sleep } }")
    names = [frame["name"] for frame in threads_of(lab, puppet, "--max-frames", 10)["diver"]["frames"]]
    assert (len(names), names[0], names.count("Truncated Frames")) == (10, "Kernel#sleep", 1)
    assert names[-1].startswith("block in ")


def test_a_stopped_process_can_be_looked_at_and_stays_stopped(lab):
    puppet = Puppet(lab)
    puppet.process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, puppet.pid, os.WSTOPPED)
    assert threads_of(lab, puppet)["main"]["frames"][-1]["name"] == "<main>"
    assert os.waitid(os.P_PID, puppet.pid, os.WCONTINUED | os.WNOHANG) is None


def test_escape_sequences_in_titles_and_names_stay_text(lab):
    puppet = Puppet(lab)
    puppet.ask(f"$0 = {NASTY_IN_RUBY}; park({NASTY_IN_RUBY}) {{ eval('sleep', binding, {NASTY_IN_RUBY}) }}")
    for command in ("ps", "snapshot", "doctor"):
        text = lab.run(command, "-p", puppet.pid).stdout
        assert ("[2J" in text) == (command != "doctor")  # which gives the process's name, and not its title
        assert not CONTROLS.search(text) and "\nc" not in text
        assert not CONTROLS.search(lab.run(command, "-p", puppet.pid, "--json").stdout)
    assert as_json(lab, "ps", "-p", puppet.pid)["processes"][0]["title"] == NASTY
    assert NASTY in threads_of(lab, puppet)


def test_a_title_that_is_not_utf8_comes_out_as_utf8(lab):
    puppet = Puppet(lab)
    puppet.ask(r'$0 = "caf\xE9 open"; nil')
    assert re.fullmatch("caf.+ open", as_json(lab, "ps", "-p", puppet.pid)["processes"][0]["title"])


@pytest.mark.parametrize("command", ["ps", "snapshot", "doctor"])
def test_output_that_cannot_be_written_is_an_error(lab, command):
    done = lab.run(command, "-p", Puppet(lab).pid, prefix=["sh", "-c", 'exec "$@" > /dev/full', "sh"], status=2)
    assert "cannot write standard output: No space left on device" in done.stderr


def test_doctor_passes_this_kernel_and_a_supported_ruby(lab):
    pid = Puppet(lab).pid
    kernel, process = checks_of(lab, "-p", pid)
    assert all(kernel[name]["supported"] for name in ("kernel BTF", "privilege", "CPU profiles"))
    assert all(process[name]["supported"] for name in ("VM layout", "snapshots", "CPU profiles"))
    assert re.search(rf"^Process {pid}: .*\n  ok  CRuby", lab.run("doctor", "-p", pid).stdout, re.MULTILINE)


def test_doctor_says_what_to_do_about_missing_privilege_and_btf(lab, sandbox):
    sandbox.shell("mount -t tmpfs tmpfs /sys/kernel/btf")
    [kernel] = checks_of(lab, prefix=[*sandbox.prefix, *WITHOUT_CAPABILITIES])
    for name, remedy in (("privilege", "CAP_BPF"), ("kernel BTF", "CONFIG_DEBUG_INFO_BTF"), ("CPU profiles", "sudo")):
        assert not kernel[name]["supported"] and remedy in kernel[name]["detail"]


def test_doctor_says_what_to_do_about_an_unsupported_ruby(lab):
    _, process = checks_of(lab, "-p", Puppet(lab, with_patched_version(lab, "9.9.9")).pid)
    assert not process["VM layout"]["supported"] and "--layout" in process["VM layout"]["detail"]
