"""What `record` writes and prints."""
import fcntl
import gzip
import json
import os
import pty
import re
import select
import signal
import socket
import stat
import struct
import subprocess
import termios
import time
from pathlib import Path

import pytest

from cue import record_on_cue, run_on_cue
from lab import BINARY, PATIENCE
from stage import DENSE, Puppet, Recording, assert_seconds
from support.profiles import SCHEMA, Profile

pytest_plugins = ["stage"]

NOTHING = ("--", "ruby", "-e", "")
LIVE_LINE = re.compile(r"\d+\.\ds, 1 process, \d+ samples?, \d+ lost")
COLOUR = re.compile(r"\x1b\[[\d;]*m")


class Terminal:
    """The profiler, with a pseudo-terminal as its controlling terminal and all three streams."""

    def __init__(self, lab, *arguments):
        self.master, slave = pty.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", 24, 100, 0, 0))
        lab.env.setdefault("TERM", "xterm")
        self.process = lab.spawn([BINARY, *arguments], stdin=slave, stdout=slave, stderr=slave,
                                 preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0))
        os.close(slave)
        self.text = ""

    def read(self, until=None):
        while not (until and re.search(until, self.text)):
            assert select.select([self.master], [], [], PATIENCE)[0], self.text
            try:
                self.text += os.read(self.master, 4096).decode(errors="replace")
            except OSError:
                assert until is None, self.text
                os.close(self.master)
                break
        return self.text


@pytest.fixture(autouse=True)
def plain_environment(unprivileged_lab):
    for name in ("TERM", "NO_COLOR"):
        unprivileged_lab.env.pop(name, None)


def test_the_header_the_comments_and_the_stats_describe_the_recording(lab):
    before = time.time_ns()
    done = lab.run("record", "-o", lab.output, "--stats", lab.stats_file, "-c", "cpu", "--", *lab.ruby("brief.rb 0.5"))
    pid, _ = json.loads(done.stdout)
    profile, stats = Profile(lab.output), lab.stats()
    header = profile.message

    assert profile.units == {"cpu-time": "nanoseconds", "cpu-samples": "count"}
    assert profile.default_type == "cpu-time"
    assert header.period == 10**9 // 99
    assert header.string_table[header.period_type.unit] == "nanoseconds"
    assert before <= header.time_nanos <= header.time_nanos + header.duration_nanos <= time.time_ns()
    assert profile.seconds >= 0.5

    version = subprocess.check_output(["/usr/bin/ruby", "-e", "print RUBY_VERSION"], text=True)
    expected = {"format_version": "1", "host": socket.gethostname(), f"ruby.{pid}": version, "rate_hz": "99",
                **{f"lost.{cause}": str(count) for cause, count in stats["losses"].items()},
                **{f"cost.{name}": str(amount) for name, amount in stats["cost"].items()}}
    assert expected.items() <= profile.comments.items()

    assert stats["version"] == 1 and stats["units"]["_ns"] == "nanoseconds"
    assert stats["samples"] == profile.total("cpu-samples")
    assert stats["duration_ns"] == header.duration_nanos
    assert all(amount > 0 for amount in stats["cost"].values())
    assert [(ruby["version"], ruby["processes"]) for ruby in stats["rubies"]] == [(version, 1)]
    assert {sample.labels["thread id"] for sample in profile.having(under="Object#burn")} == {str(pid)}


def test_protoc_decodes_the_profile_with_googles_schema(lab):
    record_on_cue(lab, *DENSE, "--", *lab.ruby("brief.rb 0.1"))
    text = subprocess.check_output(["protoc", f"-I{SCHEMA.parent}", "--decode=perftools.profiles.Profile", SCHEMA.name],
                                   input=gzip.decompress(lab.output.read_bytes())).decode()
    assert 'string_table: "Object#brief_job"' in text and 'string_table: "<main>"' in text
    assert not re.search(r"^\s*\d+[: ]", text, re.MULTILINE), "a field that the schema lacks"


def test_the_summary_names_the_hottest_methods_the_ruby_and_the_file(lab):
    lines = lab.run("record", "-o", "out.pb.gz", *DENSE, "--", *lab.ruby("brief.rb 0.5")).stderr.splitlines()
    methods = [row[1] for line in lines if (row := re.match(r"(?: +[\d.]+%(?: ±[\d.]+%)?){2} +(.+)", line))]
    assert methods[0] == "Object#burn" and len(methods) <= 10
    assert any(re.search(r"hottest methods, of [\d.]+m?s ±[\d.]+m?s of cpu-time", line) for line in lines)
    assert any(re.match(r"Ruby \d\.\d\.\d+ \(/.*\): 1 process$", line) for line in lines)
    assert lines[-1] == "Wrote out.pb.gz"


def test_the_default_name_holds_the_time_and_overwrites_nothing(lab):
    for _ in range(3):
        lab.run("record", "--", "true")
    names = [path.name for path in lab.folder.iterdir()]
    assert len(names) == 3 and all(re.fullmatch(r"rbprof-\d{8}-\d{6}(-\d+)?\.pb\.gz", name) for name in names)


@pytest.mark.parametrize("name", ["-", "/dev/stdout", "/dev/fd/1"])
def test_a_profile_on_standard_output_is_not_mixed_with_what_the_command_prints(lab, name):
    child = lab.spawn([BINARY, "record", "-o", name, "--", "ruby", "-e", "puts :chatter"], stdout=subprocess.PIPE,
                      stderr=subprocess.PIPE)
    stdout, stderr = child.communicate(timeout=PATIENCE)
    lab.output.write_bytes(stdout)
    assert child.returncode == 0 and b"chatter" in stderr
    assert Profile(lab.output).seconds > 0


def test_the_stats_can_go_to_standard_output(lab):
    printed = run_on_cue(lab, "record", "--stats", "-", "--", "ruby", "-e", "puts :chatter; $stdin.read")
    assert json.loads(printed)["processes"] == 1


def test_a_device_is_written_to_and_not_replaced(lab):
    null = lab.folder / "null"
    null.touch()
    in_private = ["unshare", "--mount", "sh", "-ec", 'mount --bind /dev/null null; "$@"; test -c null', "sh"]
    assert lab.run("record", "-o", null, "--", "echo", "kept", prefix=in_private).stdout == "kept\n"


def test_a_named_pipe_gets_the_profile(lab):
    os.mkfifo(lab.folder / "pipe")
    reader = lab.spawn(["sh", "-c", 'cat pipe > "$0"', lab.output])
    lab.run("record", "-o", "pipe", *NOTHING)
    reader.wait(PATIENCE)
    assert Profile(lab.output).seconds > 0


@pytest.mark.parametrize("target_exists", [True, False])
def test_a_link_is_followed_and_stays_a_link(lab, target_exists):
    if target_exists:
        lab.output.write_text("old")
    link = lab.folder / "links/latest.pb.gz"
    link.parent.mkdir()
    link.symlink_to(f"../{lab.output.name}")
    lab.run("record", "-o", link, *NOTHING)
    assert link.is_symlink() and Profile(lab.output).seconds > 0


def test_an_old_profile_is_replaced_only_at_the_end_and_stays_private(lab):
    lab.output.write_text("old")
    lab.output.chmod(0o600)
    recording = Recording(lab, "-p", Puppet(lab).pid)
    assert lab.output.read_text() == "old"
    recording.stop()
    assert stat.S_IMODE(lab.output.stat().st_mode) == 0o600
    assert not list(lab.folder.glob(".*"))


def test_a_file_that_is_a_mount_point_gets_the_profile(lab):
    """As with `docker run -v ./profile.pb.gz:/profile.pb.gz`, where no file can be renamed over it."""
    lab.output.write_text("old" * 10_000)
    (lab.folder / "mounted").touch()
    mounted = ["unshare", "--mount", "sh", "-ec", 'mount --bind "$0" mounted; exec "$@"', lab.output]
    lab.run("record", "-o", "mounted", *NOTHING, prefix=mounted)
    assert Profile(lab.output).seconds > 0


def test_a_profile_that_the_disk_has_no_room_for_is_rescued(lab, sandbox):
    sandbox.shell("mkdir small; mount -t tmpfs -o size=4k tmpfs small")
    lab.env["TMPDIR"] = str(lab.folder)
    done = lab.run("record", "-o", "small/out.pb.gz", "--", "ruby", "-e", "File.write('small/filler', 'x' * 4096)",
                   prefix=sandbox.prefix, status=125)
    [rescued] = lab.folder.glob("rbprof-*.pb.gz")
    assert f"No space left on device; the profile is in {rescued} instead" in done.stderr
    assert Profile(rescued).seconds > 0
    assert os.listdir(sandbox.path(lab.folder / "small")) == ["filler"]


def test_a_closed_pipe_for_the_summary_does_not_cost_the_profile(lab):
    reader, writer = os.pipe()
    os.close(reader)
    child = lab.spawn([BINARY, "record", "-o", lab.output, *NOTHING], stderr=writer)
    os.close(writer)
    assert child.wait(PATIENCE) == 0 and Profile(lab.output).seconds > 0


@pytest.mark.parametrize("ending", ["SIGINT", "SIGTERM", "SIGHUP", "the target's death"])
@pytest.mark.statistical
def test_every_ending_leaves_a_whole_profile(lab, ending):
    puppet = Puppet(lab)
    recording = Recording(lab, "-p", puppet.pid, prefix=["env", "--default-signal"])
    seconds = puppet.ask("first_job")
    if ending.startswith("SIG"):
        profile = recording.stop(signal.Signals[ending])
        assert puppet.ask("6 * 7") == 42
    else:
        puppet.process.kill()
        profile = recording.finish()
    assert_seconds(profile.total(under="Object#first_job") / 1e9, seconds)


@pytest.mark.parametrize("duration", ["0.3", "300ms", "0.3s", "0.005m"])
def test_a_duration_ends_the_recording(lab, duration):
    assert 0.3 <= lab.record("-p", Puppet(lab).pid, "-d", duration).seconds < 15


def test_a_terminal_gets_a_live_line_and_colour_and_ctrl_c_stops(lab):
    terminal = Terminal(lab, "record", "-o", lab.output, *DENSE, "-p", (puppet := Puppet(lab)).pid)
    terminal.read(until=LIVE_LINE)
    puppet.ask("first_job(0.1)")
    os.write(terminal.master, b"\x03")
    assert COLOUR.search(terminal.read())
    assert terminal.process.wait(PATIENCE) == 0 and Profile(lab.output).total(under="Object#first_job") > 0


def test_ctrl_c_ends_a_command_as_it_would_without_the_profiler(lab):
    terminal = Terminal(lab, "record", "-o", lab.output, "--", "env", "--default-signal", "ruby", "-e",
                        "puts %w[you said].push(gets).join(' '); sleep")
    os.write(terminal.master, b"hello\n")
    terminal.read(until="you said hello")
    os.write(terminal.master, b"\x03")
    terminal.read()
    assert terminal.process.wait(PATIENCE) == 130 and Profile(lab.output).seconds > 0


def test_a_terminal_that_goes_away_still_leaves_the_profile(lab):
    terminal = Terminal(lab, "record", "-o", lab.output, "-p", Puppet(lab).pid)
    terminal.read(until=LIVE_LINE)
    os.close(terminal.master)
    terminal.process.wait(PATIENCE)
    assert Profile(lab.output).seconds > 0


def test_no_color_keeps_the_live_line_and_drops_the_colour(lab):
    lab.env.update(NO_COLOR="1", AWAIT_CUE="1")
    terminal = Terminal(lab, "record", "--", *lab.ruby("brief.rb 0.1"))
    terminal.read(until=LIVE_LINE)
    os.write(terminal.master, b"\n")
    text = terminal.read()
    assert LIVE_LINE.search(text) and not COLOUR.search(text)


def test_a_pipe_and_a_dumb_terminal_get_neither(lab):
    lab.env["TERM"] = "xterm"
    piped = lab.run("record", "--", *lab.ruby("brief.rb 0.3")).stderr
    lab.env["TERM"] = "dumb"
    for text in (piped, Terminal(lab, "record", "--", *lab.ruby("brief.rb 0.3")).read()):
        assert "Wrote" in text and "\x1b" not in text and not LIVE_LINE.search(text)


def test_a_profile_is_not_written_to_a_terminal(lab):
    terminal = Terminal(lab, "record", "-o", "-", *NOTHING)
    assert "redirect it" in terminal.read() and terminal.process.wait(PATIENCE) == 125


@pytest.mark.statistical
def test_what_a_full_ring_buffer_drops_is_counted_and_the_total_stays_true(lab):
    puppet = Puppet(lab)
    recording = Recording(lab, "-p", puppet.pid, "--rate", 4999, "--max-frames", 1000)
    os.kill(recording.pid, signal.SIGSTOP)
    # The ring grows with the number of CPUs, and each of these samples takes several kilobytes of it.
    seconds = puppet.ask(f"descend(900) {{ first_job({min(4, max(1, os.cpu_count() / 8))}) }}")
    os.kill(recording.pid, signal.SIGCONT)
    profile = recording.stop()

    lost = lab.stats()["losses"]["buffer_full"]
    assert profile.total("cpu-samples", under="Lost Samples") == lost > 0
    assert profile.by("pid", under="Lost Samples").keys() == {puppet.pid}
    assert profile.total(under="Object#first_job") > 0
    assert_seconds(profile.total() / 1e9, seconds)
    assert f"lost: {lost} samples did not fit" in recording.log.read_text()


@pytest.mark.parametrize("command", ["", "record", "ps", "snapshot", "doctor", "layout"])
def test_help_has_examples_and_needs_no_privilege(unprivileged_lab, command):
    done = unprivileged_lab.run(*command.split(), "--help")
    assert done.stdout.startswith(f"Usage: rbprof-bpf {command}") and "\nExamples:\n" in done.stdout
    assert done.stderr == ""
    assert unprivileged_lab.run("help", *command.split()).stdout == done.stdout


def test_the_version_is_one_line(unprivileged_lab):
    assert re.fullmatch(r"rbprof-bpf \d+\.\d+\.\d+\n", unprivileged_lab.run("--version").stdout)


@pytest.mark.skipif([*map(int, re.findall(r"\d+", os.uname().release))] < [6, 4], reason="maps' use is told from 6.4")
def test_a_recording_of_one_process_takes_no_memory_for_the_others_that_it_has_room_for(lab):
    recording = Recording(lab, "-p", Puppet(lab).pid, "--collect", "cpu")
    maps = [dict(re.findall(r"(\w+):\s+(\w+)", info.read_text()))
            for info in Path(f"/proc/{recording.pid}/fdinfo").iterdir()]
    [processes] = [info for info in maps if info.get("map_type") == "1" and info["max_entries"] == "32768"]

    assert int(processes["memlock"]) < 32768 * int(processes["value_size"]) / 8
