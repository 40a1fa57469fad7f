"""The governor slows sampling down to its target, keeps totals true, says so, and speeds up again."""
import pytest

from estimates import assert_at_least, assert_at_most, assert_near, assert_usually
from support import rubies
from support.profiles import Profile
from variants import with_slow

DEAR = ("--collect", "cpu", "--rate", "997")


def record_aloud(lab, *arguments):
    result = lab.run("record", "-o", lab.output, "--stats", lab.stats_file, *arguments)
    return Profile(lab.output), result.stderr


@pytest.mark.statistical
def test_dear_sampling_is_slowed_down_and_reweighted_and_the_user_is_told(lab):
    profile, summary = record_aloud(lab, *DEAR, "--overhead-target", "0.3%", "--", *lab.ruby("governor.rb steady"))

    assert_near(profile.total(under="Object#deep") / 1e9, lab.truth()["cpu"], rel=0.05)
    told = "the governor slowed sampling of 1 process to keep within the 0.3% --overhead-target" in summary
    assert told == lab.stats()["governor"]["acted"]
    assert float(profile.comments["effective_rate_hz"]) == pytest.approx(lab.stats()["effective_rate_hz"], rel=0.01)
    assert_usually(told)
    assert_at_most(lab.stats()["effective_rate_hz"], 700)


def test_with_no_target_nothing_is_slowed_down(lab):
    _, summary = record_aloud(lab, *DEAR, "--overhead-target", "off", "--", *lab.ruby("governor.rb steady"))

    stats = lab.stats()
    assert "governor" not in summary and "Cost: " in summary
    assert (stats["governor"]["acted"], stats["governor"]["target_percent"]) == (False, None)
    assert stats["effective_rate_hz"] == pytest.approx(997, rel=0.01)
    assert stats["cost"]["bpf_ns"] > 0 and stats["cost"]["profiler_cpu_ns"] > 0


@pytest.mark.statistical
def test_sampling_speeds_up_when_it_gets_cheaper(lab):
    profile = lab.record(*DEAR, "--timeline", "--max-frames", "3000", "--", *lab.ruby("governor.rb easing"))

    def weights(under):
        samples = sorted(profile.having(under=under), key=lambda sample: sample.labels["end_timestamp_ns"])
        return sum(sample.values["cpu-time"] for sample in samples[-20:])

    assert_at_most(weights("Object#shallow"), weights("Object#deep") / 2)
    assert_near(profile.total(under="Object#shallow") / 1e9, lab.truth()["shallow"], rel=0.05)


@pytest.mark.parametrize("variant", with_slow(("2.5.7", rubies.SYSTEM), "2.5.7"))
@pytest.mark.statistical
def test_threads_that_switch_too_often_are_polled_until_they_calm_down(lab, variant):
    profile, summary = record_aloud(lab, "--timeline", "--overhead-target", "0.5", "--",
                                    *lab.ruby("governor.rb ping_pong", variant))

    truth, lives = lab.truth(), profile.by("thread name", "wall-time")
    assert_usually("wall time was polled" in summary)
    assert_near({name: lives[name] / 1e9 for name in truth["lives"]}, truth["lives"], rel=0.05)
    assert lives["main"] / 1e9 <= profile.seconds
    assert_at_least(lives["main"] / 1e9, 0.99 * truth["main"])
    # Only the hook sees every one of such short waits.
    rests = [sample for sample in profile.having("wall-time", "Object#rest") if sample.labels["state"] == "sleeping"]
    assert_at_least(min(len(rests), truth["rests"]), truth["rests"] - 2)


@pytest.mark.parametrize(("flag", "value"), [
    *(("--overhead-target", value) for value in ("0", "-1", "20.1", "nan", "inf", "", "%", "2%%", "on")),
    *(("--gvl-threshold", value) for value in ("-1ms", "soon", "", "1e99")),
    *(("--period", value) for value in ("0", "-1", "1ms", "often", "", "1e99")),
    ("--timeline", "yes")])
def test_a_bad_value_is_refused_in_one_line_that_names_the_flag(unprivileged_lab, flag, value):
    result = unprivileged_lab.run("record", f"{flag}={value}", "--", "touch", "ran", status=125)

    [line] = result.stderr.splitlines()
    assert flag in line
    assert not list(unprivileged_lab.folder.iterdir())
