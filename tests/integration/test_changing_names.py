"""Names whose objects move or change while they are on a stack."""
import re

import pytest

from cue import record_on_cue
from estimates import assert_at_most
from oracle import HIGH_RATE, UNTHROTTLED, whole_samples
from support import rubies
from variants import with_slow

UNKNOWN = "Unknown Frame"


@pytest.mark.parametrize("variant, mode", with_slow([
    *((variant, "compact") for variant in ("2.7.2", rubies.SYSTEM, "3.2.2", "3.3.6", "4.0.6")),
    *((variant, "auto_compact") for variant in (rubies.SYSTEM, "3.2.2", "3.4.8")),
], (rubies.SYSTEM, "compact"), ("3.2.2", "compact"), ("3.2.2", "auto_compact")))
@pytest.mark.statistical
def test_a_frame_is_right_or_counted_as_unknown_during_compaction(lab, variant, mode):
    profile = record_on_cue(lab, *UNTHROTTLED, "--rate", 3000, "--no-native-filenames", "--",
                            *lab.ruby(f"frames_moving.rb {mode}", variant))

    samples = profile.having(under="Object#settle")
    assert samples
    for sample in samples:
        callers = sample.stack[sample.names.index("Object#settle") + 1:]
        numbers = re.findall(r"/stage(\d)\.rb", f"{callers} {sample.labels['thread name']}")
        stage, file = (f"Stage{numbers[0]}", f"/stage{numbers[0]}.rb") if numbers else (None, None)
        truth = [(f"{stage}.finish", 4), (f"block in {stage}#go", 3), ("Array#each", 3), (f"{stage}#go", 3),
                 (f"block in {stage}.start", 2)]
        for frame, (name, line) in zip(callers, truth, strict=True):
            assert frame.name in (name, UNKNOWN), sample
            assert frame.name in (UNKNOWN, "Array#each") or (frame.file, frame.line) == (file, line), sample
        assert sample.labels["thread name"] in (f"{file}:2", "(Unknown thread)")

    unknown = profile.total("cpu-samples", under=UNKNOWN)
    assert sum(lab.stats()["losses"].values()) >= unknown
    assert_at_most(unknown, profile.total("cpu-samples") / 4)


@pytest.mark.parametrize("variant", ("2.5.7", rubies.SYSTEM, "3.2.2", "4.0.6"))
@pytest.mark.statistical
def test_a_class_shows_its_name_as_soon_as_it_has_one(lab, variant):
    profile = record_on_cue(lab, *HIGH_RATE, "--", *lab.ruby("frames_named_late.rb", variant))

    seen = {(sample.labels["thread name"], sample.names[sample.names.index("Object#burn") + 1])
            for sample in whole_samples(profile, "Object#burn")}
    assert seen == {("main", "work"), ("later", "Late#work")}
