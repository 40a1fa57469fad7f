"""Each sample goes to the right thread, under the right name."""
import subprocess

import pytest

from builds import ruby_config
from cue import record_on_cue
from estimates import assert_at_most, assert_near
from lab import WORKLOADS
from oracle import HIGH_RATE, whole_samples
from support import rubies
from variants import TWINS, with_slow


@pytest.mark.parametrize("variant", with_slow(rubies.EVERY, *TWINS))
@pytest.mark.statistical
def test_threads_are_named_by_their_name_as_main_or_by_their_block(lab, variant):
    profile = record_on_cue(lab, *HIGH_RATE, "--", *lab.ruby("frames_threads.rb", variant))

    expected = {"in_main": "main", "in_named": "früh", "in_renamed": "spät", "in_fiber": "spät",
                "in_unnamed": lab.truth()["unnamed"], "outside_gvl": "compressing"}
    for method, name in expected.items():
        assert set(profile.by("thread name", under=f"Object#{method}")) == {name}
    ids = {method: set(profile.by("thread id", under=f"Object#{method}")) for method in expected}
    assert ids["in_named"] == ids["in_renamed"] == ids["in_fiber"] != ids["in_main"]
    assert_near(profile.total(under="Zlib::Deflate.deflate") / 1e9, lab.truth()["outside_gvl"], rel=0.25)


def test_the_logging_gems_wrapper_does_not_name_a_thread(lab):
    if subprocess.run([*rubies.command(rubies.SYSTEM), "-rlogging", "-e", ""], capture_output=True).returncode:
        pytest.skip("ruby-logging is not installed")
    profile = record_on_cue(lab, *HIGH_RATE, "--", *lab.ruby("frames_logging.rb"))

    assert set(profile.by("thread name", under="Object#burn")) == {lab.truth()["block"]}


@pytest.mark.statistical
def test_threads_started_from_c_are_unnamed_and_in_native_code(lab):
    ruby = rubies.command(rubies.SYSTEM)
    flags = ruby_config(ruby, "-I$(rubyhdrdir) -I$(rubyarchhdrdir)").split()
    subprocess.run(["cc", "-shared", "-fPIC", *flags, "-o", lab.folder / "native_thread.so",
                    WORKLOADS / "frames_native_thread.c"], check=True)
    profile = record_on_cue(lab, *HIGH_RATE, "--", *ruby, "-r", WORKLOADS / "hold.rb", "-r./native_thread", "-e", "")

    others = [sample for sample in whole_samples(profile) if sample.labels["thread id"] != str(sample.labels["pid"])]
    assert len({sample.labels["thread id"] for sample in others}) == 2
    assert {(sample.labels["thread name"], sample.names) for sample in others} == {
        ("(Unnamed thread from native code)", ("In native code",))}


@pytest.mark.parametrize("variant, kind, many_to_many", with_slow([
    *((variant, "Ractor", "0") for variant in (rubies.SYSTEM, "3.2.2", "3.3.6", "3.4.8", "4.0.6", "4.0.6 --yjit")),
    *((variant, "Thread", "1") for variant in ("3.3.6", "3.4.8", "4.0.2", "4.0.6")),
], ("3.2.2", "Ractor", "0"), ("3.4.8", "Ractor", "0"), ("4.0.6", "Ractor", "0"), ("4.0.2", "Thread", "1")))
@pytest.mark.statistical
def test_ractors_and_m_n_threads_each_keep_their_own_stack_name_and_id(lab, variant, kind, many_to_many):
    lab.env["RUBY_MN_THREADS"] = many_to_many
    profile = record_on_cue(lab, *HIGH_RATE, "--", *lab.ruby(f"frames_parallel.rb {kind}", variant))

    ids = set()
    for name in ("worker0", "worker1", "worker2"):
        assert set(profile.by("thread name", under=f"Object#{name}")) == {name}
        [own] = profile.by("thread id", under=f"Object#{name}")
        ids.add(own)
    assert len(ids) == 3
    assert_at_most(profile.total(under="In native code"), profile.total() / 4)
