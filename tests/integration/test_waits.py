"""Waits are counted, and one on a socket names its peer."""
import json

import pytest

from cue import record_on_cue
from estimates import assert_between, assert_near, assert_usually
from support import rubies
from variants import with_slow

pytestmark = pytest.mark.statistical

SOME = ("2.5.7", rubies.SYSTEM, "4.0.6")
THREADING = [*((variant, "0") for variant in SOME), ("4.0.6", "1")]
IN_OWN_NETWORK = ("unshare", "--net", "env", "RAISE_LOOPBACK=1")


def waits_under(profile, method):
    return profile.total("wait-count", f"Object#{method}")


def peers_of_threads(profile, names):
    """The peers that each thread was seen with, other than on the way to its wait."""
    totals = profile.by(lambda sample: (sample.labels["thread name"], sample.labels.get("peer"),
                                        sample.labels["state"]), "wall-time")
    return {name: peer for (name, peer, state), _ in reversed(totals.most_common())
            if name in names and state in ("network", "waiting")}


@pytest.mark.parametrize("variant", with_slow((*SOME, "2.7.2", "3.3.6"), "2.7.2"))
def test_a_wait_counts_once_though_it_ends_in_a_wait_for_the_gvl(lab, variant):
    profile = record_on_cue(lab, "--overhead-target", "off", "--rate", 997, "--",
                            *lab.ruby("waits.rb counted", variant))

    truth = lab.truth()
    by_peer = profile.by("peer", "wait-count", "Object#query")
    # The answer may come between a look for it and the wait.
    assert_between(by_peer[truth["peer"]], truth["waits"] - 2, truth["waits"])
    assert_near([waits_under(profile, "doze"), waits_under(profile, "hibernate")], [10, 1], abs=0.5)
    counts = profile.by("state", "wait-count")
    assert counts["waiting for gvl"] == counts["had cpu"] == 0
    for method in ("query", "doze"):
        assert_usually(profile.by("state", "wall-time", f"Object#{method}")["waiting for gvl"])


def test_sampled_waits_add_up_to_their_number_on_each_peer(lab):
    profile = record_on_cue(lab, "--", *lab.ruby("waits.rb chatty"))

    assert_usually(lab.stats()["governor"]["drawn_waits"])
    counts = profile.by("peer", "wait-count", "Object#ask")
    assert_near({peer: counts[peer] for peer in lab.truth()}, lab.truth(), weight=10, rel=0.05)


@pytest.mark.parametrize(("variant", "m_to_n"), THREADING)
def test_waits_that_begin_in_the_recording_name_their_peers(lab, variant, m_to_n):
    lab.env["RUBY_MN_THREADS"] = m_to_n
    profile = record_on_cue(lab, "--", *lab.ruby("waits.rb peers 0.5", variant))

    assert peers_of_threads(profile, lab.truth()) == lab.truth()


@pytest.mark.parametrize(("variant", "wrapper"), [("2.5.7", ()), (rubies.SYSTEM, IN_OWN_NETWORK), ("4.0.6", ())])
def test_waits_under_way_count_once_and_name_their_peers_also_in_a_snapshot(lab, variant, wrapper):
    target = lab.start([*wrapper, *lab.ruby("waits.rb peers", variant)])
    profile = lab.record("-p", target.pid, "-d", "0.2")
    threads = json.loads(lab.run("snapshot", "-p", target.pid, "--format", "json").stdout)["processes"][0]["threads"]

    truth = lab.truth()
    assert peers_of_threads(profile, truth) == truth
    assert {thread["name"]: thread.get("peer") for thread in threads if thread["name"] in truth} == truth
    counts = profile.by("thread name", "wait-count")
    assert_near({name: counts[name] for name in truth}, dict.fromkeys(truth, 1), abs=0.5)


@pytest.mark.parametrize(("variant", "m_to_n"), [(rubies.SYSTEM, "0"), ("4.0.6", "1")])
def test_a_descriptor_that_is_used_again_never_has_its_earlier_peer(lab, variant, m_to_n):
    lab.env["RUBY_MN_THREADS"] = m_to_n
    profile = record_on_cue(lab, "--", *lab.ruby("waits.rb reused", variant))

    truth = lab.truth()
    assert len(truth["numbers"]) == 1
    for method, peer in truth["peers"].items():
        seen = {sample.labels.get("peer") for sample in profile.having("wall-time", f"Object#{method}")}
        assert seen <= {peer, None}
        assert_usually(peer in seen)  # polls may draw none of its waits
