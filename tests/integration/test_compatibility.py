"""What users stored with a released version opens in this one. The files under released/ are never regenerated."""
from pathlib import Path

import pytest

from cue import record_on_cue
from stage import assert_seconds

RELEASED = Path(__file__).parent / "released"


@pytest.mark.statistical
def test_a_layout_of_format_version_1_still_profiles_its_ruby(lab):
    profile = record_on_cue(lab, "--layout", RELEASED / "layout-1-ruby-3.4.8-x86_64.json",
                            "--", *lab.ruby("compatibility.rb", "3.4.8"))

    assert [ruby["layout"] for ruby in lab.stats()["rubies"]] == ["--layout file"]
    assert_seconds(profile.total("cpu-time", "Stored#work") / 1e9, lab.truth()["cpu"], int(profile.comments["rate_hz"]))
    assert profile.by("state", "wall-time", "Stored#rest").most_common(1)[0][0] == "sleeping"
