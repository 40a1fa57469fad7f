"""`compare`: how it runs the two sides, what it does when they fail or clash, and the job for GitHub Actions."""
import json
import os
import pwd
import shutil
import subprocess

import pytest

from lab import BINARY, PATIENCE, ROOT

pytest_plugins = ["stage", "sudoer"]

GATE = ("--fail-above", "50%", "--min-share", "10%")
RUBY = ("ruby", "--disable-gems", "app.rb")
# The very first run rests, since a Ruby that is new to the profiler can take longer to recognise than this job to end.
WORK = """
    File.write("../warm", sleep(0.5)) unless File.exist?("../warm")
    def count(n) = (i = 0; i += 1 while i < n)
    def cart = count({cart} * 1_000_000)
    def rack = count(2_000_000)
    {prelude}
    {job}
"""


def checkouts(lab, cart, prelude="", job="cart; rack"):
    for side, scale in (("base", 2), ("head", 2 * cart)):
        (lab.folder / side).mkdir()
        (lab.folder / side / "app.rb").write_text(WORK.format(cart=scale, prelude=prelude, job=job))


def verdict(lab, *flags, status, command=RUBY):
    return json.loads(lab.run("compare", "base", "head", *flags, "--format", "json", "--", *command,
                              status=status).stdout)


def test_unchanged_code_passes_as_twins_and_what_it_prints_is_not_shown(lab):
    checkouts(lab, 1, prelude="puts 'noise'")
    found = verdict(lab, *GATE, status=0)
    assert found["settled"] and found["schedule"] == "twins" and found["base"]["runs"] == found["new"]["runs"] >= 3


def test_forked_and_spawned_rubies_count_for_their_own_side(lab):
    checkouts(lab, 5, job="Process.wait(fork { cart }); rack")
    found = verdict(lab, *GATE, status=1, command=("sh", "-c", " ".join(RUBY) + "; exit $?"))
    assert found["schedule"] == "twins" and found["regressions"][0]["function"] == "Object#cart"
    assert found["regressions"][0]["change"] > 2


def test_sides_that_clash_over_a_file_run_by_turns(lab):
    checkouts(lab, 8, prelude="$lock = File.open('../lock', 'w'); $lock.flock(File::LOCK_EX | File::LOCK_NB) or abort\n"
                              "sleep 0.3")
    found = verdict(lab, *GATE, status=1)
    assert found["schedule"] == "turns" and found["regressions"][0]["function"] == "Object#cart"


def test_wall_time_shows_a_longer_wait(lab):
    checkouts(lab, 1, job="def fetch = sleep(File.basename(Dir.pwd) == 'head' ? 0.9 : 0.1)\nfetch")
    found = verdict(lab, *GATE, "--type", "wall", status=1)
    assert found["schedule"] == "turns" and "Object#fetch" in [row["function"] for row in found["regressions"]]


def test_time_that_runs_out_before_the_answer_is_clear_gives_3(lab):
    checkouts(lab, 1)
    done = lab.run("compare", "base", "head", "--fail-above", "1%", "--max-time", "1ms", "--", *RUBY, status=3)
    assert "--max-time" in done.stderr.splitlines()[-1] and "No regression" not in done.stdout


def test_a_failed_command_gives_2_with_its_last_words_and_its_folder(lab):
    checkouts(lab, 1, job="abort 'no database' if Dir.pwd.end_with?('head')")
    done = lab.run("compare", "base", "head", "-o", "gate.md", "--", *RUBY, status=2)
    assert done.stderr.splitlines()[0] == "no database" and "status 1 in head" in done.stderr.splitlines()[1]
    assert not done.stdout and not (lab.folder / "gate.md").exists()


@pytest.mark.parametrize("arguments, reason", [
    ("base head ruby", "then -- and a command"),
    ("base -- ruby", "two folders"),
    ("base missing -- ruby", "cannot enter missing"),
    ("base head --max-time soon -- ruby", "--max-time"),
    ("base head --type colour -- ruby", "colour"),
    ("base head -o a.png -- ruby", "a.png"),
    ("base head -- ./missing", "command not found"),
    ("base head -- true", "ran no Ruby"),
])
def test_trouble_gives_2_and_one_line(lab, arguments, reason):
    checkouts(lab, 1)
    [line] = lab.run("compare", *arguments.split(), status=2).stderr.splitlines()
    assert reason in line


def test_under_sudo_the_command_runs_as_the_user_who_owns_the_report(lab):
    user = pwd.getpwnam("nobody")
    checkouts(lab, 1, prelude=f"abort 'another user' unless Process.uid == {user.pw_uid}")
    os.chown(lab.folder, user.pw_uid, user.pw_gid)
    lab.env.update(SUDO_UID=str(user.pw_uid), SUDO_GID=str(user.pw_gid), SUDO_USER=user.pw_name)
    lab.run("compare", "base", "head", "--fail-above", "900%", "--min-share", "10%", "--max-time", "20s",
            "-o", "gate.md", "--", *RUBY)
    assert (lab.folder / "gate.md").stat().st_uid == user.pw_uid


def test_the_workflows_step_runs_in_the_users_environment_and_fails_on_a_regression(lab, sudo):
    workflow = json.loads(subprocess.check_output(
        ["ruby", "-ryaml", "-rjson", "-e", "puts YAML.load_file(ARGV[0]).to_json",
         ROOT / "configs/github-actions-gate.yml"]))
    [step] = [step["run"] for step in workflow["jobs"]["gate"]["steps"] if step.get("name") == "Compare"]
    checkouts(lab, 5, prelude="ENV.fetch('APP_SETTING')")
    (lab.folder / "bin").mkdir()
    (lab.folder / "bin/own-ruby").symlink_to("/usr/bin/ruby")
    shutil.copy(BINARY, lab.folder / "bin/rbprof-bpf")
    lab.env.update({name: str(value) for name, value in workflow["env"].items()},
                   BENCHMARK="own-ruby --disable-gems app.rb", APP_SETTING="kept", GITHUB_STEP_SUMMARY="summary",
                   PATH=f"{lab.folder}/bin:{lab.env['PATH']}")
    assert lab.spawn([*sudo[:-1], "bash", "-eo", "pipefail", "-c", step]).wait(PATIENCE) == 1
    assert (lab.folder / "summary").read_text().startswith("### Regression in <code>Object#cart</code>")
