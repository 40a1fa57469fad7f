"""`top`, in a tmux server of the test's own."""
import shlex
import subprocess

import pytest

from estimates import assert_usually
from lab import BINARY, wait_for
from stage import Puppet

BURN = "def heat = loop { 1 + 1 }; def outer = heat; Thread.new { outer }; nil"


class Terminal:
    def __init__(self, lab):
        self.tmux = ["tmux", "-u", "-f", "/dev/null", "-S", str(lab.folder / "tmux")]

    def start(self, *arguments):
        command = shlex.join(map(str, [BINARY, "top", "--interval", "200ms", *arguments]))
        script = f"trap : INT; was=$(stty -g); {command}; echo status $?; [ $was = $(stty -g) ] && echo restored; cat"
        self.run("new-session", "-d", "-x", 120, "-y", 40, "sh", "-c", script)

    def run(self, *arguments):
        return subprocess.run([*self.tmux, *map(str, arguments)], check=True, capture_output=True, text=True).stdout

    def lines(self):
        return self.run("capture-pane", "-p").splitlines()

    def shows(self, *texts):
        wait_for(f"the screen showing {texts}", lambda: all(text in "\n".join(self.lines()) for text in texts))
        return self.lines()

    def press(self, key, *then):
        self.run("send-keys", key)
        return self.shows(*then)


@pytest.fixture
def terminal(lab):
    terminal = Terminal(lab)
    yield terminal
    subprocess.run([*terminal.tmux, "kill-server"], capture_output=True)


def burner(lab, title="burner"):
    puppet = Puppet(lab)
    puppet.ask(f'$0 = "{title}"; {BURN}')
    return puppet


def test_keys_change_the_type_the_order_and_the_view_and_q_gives_the_terminal_back(lab, terminal):
    target = burner(lab)
    terminal.start("-p", target.pid)
    assert terminal.shows("cpu-time:", "Object#heat", "*self")[-1].startswith("q quit")
    assert "100.0%" in terminal.press("s", "*total")[3]
    terminal.press("t", "cpu-samples:")
    assert any("IO#" in line for line in terminal.press("t", "wall-time:"))
    assert not any("IO#" in line for line in terminal.press("i", "without idle threads"))
    assert terminal.press("v", "hottest method")[3].split()[3:6] == [str(target.pid), "ruby", "puppet.rb"]
    assert any("puppet.rb" in line for line in terminal.press("q", "status 0", "restored"))


def test_keys_show_the_app_alone_hide_frames_and_list_a_methods_callers(lab, terminal):
    (lab.folder / "own.rb").write_text("def quick = loop { 1 + 1 }\ndef outer = quick\n")
    target = Puppet(lab)
    target.ask(f'load "{lab.folder}/own.rb"; Thread.new {{ outer }}; nil')
    terminal.start("-p", target.pid)
    terminal.shows("Object#quick", "Kernel#loop")
    terminal.press("a", "filtered by --app")
    terminal.run("send-keys", "c", "quickk", "BSpace", "Enter")
    terminal.shows("callees", f"Object#outer at {lab.folder}/own.rb:2")
    terminal.run("send-keys", "c", "Enter", "h", "(", "Enter")
    terminal.shows("not a regular expression")
    terminal.run("send-keys", "h", "quick", "Enter")
    assert not any("Object#quick" in line for line in terminal.shows("--app --hide quick", "Object#outer"))
    terminal.run("send-keys", "h", "Enter", "a", "h", "x", "Escape")
    wait_for("the filters to go", lambda: "filtered" not in terminal.shows("Object#quick", "Kernel#loop", "q quit")[1])


def test_a_pause_holds_the_table_while_the_recording_goes_on(lab, terminal):
    target = burner(lab)
    terminal.start("-p", target.pid)
    terminal.shows("Object#heat")
    paused = terminal.press("p", "PAUSED")
    target.ask("def later = loop { 2 + 2 }; Thread.list.last.kill; Thread.new { later }; sleep 1; nil")
    wait_for("the count of samples rising", lambda: terminal.lines()[0] != paused[0])
    assert terminal.lines()[1:] == paused[1:]
    assert "PAUSED" not in terminal.press("p", "Object#later")[0]


def test_it_follows_the_size_of_the_window_and_scrolls(lab, terminal):
    terminal.start("-p", burner(lab).pid, "--sort", "total")
    terminal.shows("Object#heat")
    terminal.press("p", "PAUSED")
    terminal.run("resize-window", "-x", 70, "-y", 6)
    # Until it is drawn again, tmux shows one end of the old screen.
    wait_for("the heading and the keys fitting the window",
             lambda: "PAUSED" in (lines := terminal.lines())[0] and lines[-1].startswith("q quit"))
    before = terminal.lines()
    terminal.run("send-keys", "Down")
    wait_for("the rows moving up", lambda: terminal.lines()[3] == before[4])
    assert len(before) == 6


def test_an_escape_sequence_in_a_title_stays_text(lab, terminal):
    terminal.start("-p", burner(lab, r"a\e[2J\e]0;x\ab").pid, "--command-lines", "--by", "process")
    assert terminal.shows(r"a\x1B[2J\x1B]0;x")[1].startswith("cpu-time:")


def test_ctrl_c_gives_the_terminal_back_with_the_last_table(lab, terminal):
    terminal.start("-p", burner(lab).pid)
    terminal.shows("Object#heat")
    assert any("Object#heat" in line for line in terminal.press("C-c", "status 0", "restored"))


def test_it_ends_with_its_command(lab):
    assert "Object#brief_job" in lab.run("top", "--", *lab.ruby("brief.rb 0.5")).stdout


@pytest.mark.statistical
def test_without_a_terminal_it_prints_plain_tables(lab):
    target = burner(lab)
    output = lab.run("top", "-p", target.pid, "-d", "1", "--interval", "300ms", "--type", "wall").stdout
    assert "Object#heat" in output and "\x1b" not in output
    assert_usually(output.count("wall-time:") >= 2)


def test_a_type_that_is_not_collected_is_refused_with_those_that_are(lab):
    error = lab.run("top", "-p", Puppet(lab).pid, "--type", "heap", status=2).stderr
    assert "cpu-time, cpu-samples, wall-time, wait-count" in error


def test_label_rules_tell_a_jobs_waits_from_idle_ones(lab, terminal):
    (rules := lab.folder / "rules.yaml").write_text(
        "{version: 1, rules: [{method: Object#serve, job: name, label: endpoint, value: '{name}'}]}")
    target = Puppet(lab)
    target.ask('def serve(name) = sleep; def rest = sleep; Thread.new { serve("a") }; Thread.new { rest }; nil')
    terminal.start("-p", target.pid, "--label-rules", rules, "--sql", "--type", "wall", "--sort", "total")
    terminal.shows("Object#serve", "Object#rest")
    assert not any("Object#rest" in line for line in terminal.press("i", "without idle threads", "Object#serve"))
