"""Which JIT a profile says that each process had on."""
import signal
import subprocess

import pytest

from lab import BINARY, PATIENCE, wait_for
from support import rubies
from support.profiles import Profile


@pytest.mark.parametrize("variant, variables, jit", [
    ("2.5.7", [], None),
    (rubies.SYSTEM, [], None),
    ("3.1.2 --yjit", [], "YJIT"),
    ("3.2.2 --mjit", [], "MJIT"),
    ("3.3.6 --yjit-disable", [], None),
    ("3.4.8", ["RUBY_YJIT_ENABLE=1"], "YJIT"),
    ("4.0.6 --zjit", [], "ZJIT"),
])
def test_the_profile_names_the_jit_that_ruby_says_is_on(lab, variant, variables, jit):
    workload = "jit_state.rb closure" if variant == rubies.SYSTEM else "jit_state.rb"
    target = lab.start(["env", *variables, *lab.ruby(workload, variant)], stdin=subprocess.PIPE)
    profile = lab.record("-p", target.pid, "-d", "100ms", "-c", "cpu")

    assert lab.truth()["jit"] == jit
    assert profile.comments[f"jit.{target.pid}"] == (jit or "none")


def test_a_jit_that_is_enabled_during_a_recording_is_seen(lab):
    target = lab.start(lab.ruby("jit_state.rb", "3.4.8"), stdin=subprocess.PIPE)
    recording = lab.spawn([BINARY, "record", "-q", "-p", target.pid, "-c", "cpu", "--period", "100ms", "-o", "periods"])

    def latest_says(jit):
        files = sorted(lab.folder.glob("periods/rbprof-*.pb.gz"))
        return files and Profile(files[-1]).comments.get(f"jit.{target.pid}") == jit

    wait_for("a period with no JIT", lambda: latest_says("none"))
    target.stdin.write(b"\n")
    target.stdin.flush()
    wait_for("a period with YJIT", lambda: latest_says("YJIT"))
    recording.send_signal(signal.SIGINT)
    assert recording.wait(PATIENCE) == 0
