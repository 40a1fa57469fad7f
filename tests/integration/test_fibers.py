"""Stacks that go on through the fiber that resumed them, and fibers that a scheduler has parked."""
import pytest

from cue import record_on_cue
from estimates import assert_at_most
from oracle import HIGH_RATE, names_of, whole_samples


@pytest.mark.parametrize("ruby", ["2.5.7", "2.7.2", "system", "4.0.6 --yjit"])
@pytest.mark.statistical
def test_a_stack_goes_on_through_its_resumers_within_the_limits_and_not_through_a_transfer(lab, ruby):
    profile = record_on_cue(lab, *HIGH_RATE, "--rate", 2000, "--max-frames", 200, "--",
                            *lab.ruby("fibers_resumed.rb deep many transferred switching", ruby))
    stacks = {names_of(sample) for sample in whole_samples(profile, "Object#burn")}

    deep = {names for names in stacks if "Object#descend" in names and "block in Object#deep" in names}
    assert {(len(names), names.count("Truncated Frames"), names[-1]) for names in deep} == {(200, 1, "<main>")}
    many = {names for names in stacks if "block in Object#many" in names}
    assert {(names.count("Fiber#resume"), names[-1]) for names in many} == {(32, "Truncated Frames")}
    assert {names[-2:] for names in stacks if "Object#on_its_own" in names} == {
        ("Object#on_its_own", "block in Object#transferred")}

    # Some samples fall between a fiber's giving up its resumer and the switch to it.
    cut_off = profile.by(lambda sample: "Object#switching" not in sample.names, "cpu-samples",
                         "Enumerator::Generator#each")
    assert_at_most(cut_off[True], cut_off.total() / 15, weight=1)
