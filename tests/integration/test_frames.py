"""Names, files and lines, with Ruby's own backtraces as the oracle."""
import re
from pathlib import Path

import pytest

from cue import record_on_cue
from estimates import assert_at_least
from oracle import HIGH_RATE, UNTHROTTLED, assert_frames_are_rubys, held_stacks, names_of, whole_samples
from support import rubies
from support.profiles import Frame
from variants import TWINS, with_slow

VARIANTS = rubies.EVERY + rubies.JITS


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.statistical
def test_every_kind_of_frame_has_ruby_3_4s_label_and_its_own_rubys_line(lab, variant):
    assert_frames_are_rubys(lab, rubies.command(rubies.eager(variant)))


@pytest.mark.parametrize("variant", [rubies.SYSTEM, "3.4.8"])
@pytest.mark.statistical
def test_frames_are_the_same_with_jemalloc_preloaded(lab, variant):
    libraries = list(Path("/usr/lib").glob("*/libjemalloc.so.2"))
    if not libraries:
        pytest.skip("libjemalloc2 is not installed")
    assert_frames_are_rubys(lab, ["env", f"LD_PRELOAD={libraries[0]}", *rubies.command(variant)])


@pytest.mark.parametrize("variant", with_slow(rubies.EVERY, *TWINS, "2.6.6", "2.7.2", "3.4.8"))
@pytest.mark.statistical
def test_template_names_encodings_and_native_files_follow_the_documented_rules(lab, variant):
    profile = record_on_cue(lab, *HIGH_RATE, "--", *lab.ruby("frames_special.rb", variant))
    stacks = {hold: stack for hold, (stack,) in held_stacks(profile).items()}

    core = stacks.pop("core method")[1]
    assert {hold: stack[0].name for hold, stack in stacks.items()} == {
        "template": "Object#_show_erb", "template with negative hash": "Object#_edit_erb",
        "no template": "Object#_list__123_456", "UTF-8": "Object#größe", "ISO-8859-1": "Object#café",
        "Shift_JIS": "Object#計算", "EUC-JP": "Object#合計", "Windows-1251": "Object#счёт",
    }
    assert core == Frame("Array#each", lab.stats()["rubies"][0]["path"], 0)

    [extension] = {sample.stack[0] for sample in profile.having() if sample.names[0] == "Zlib::Deflate.deflate"}
    assert (Path(extension.file).name, extension.line) == ("zlib.so", 0)
    [(leaf, caller)] = {sample.stack[:2] for sample in profile.having() if sample.names[0] == "Integer#to_s"
                        and sample.names[1] == "Object#spell"}
    assert (leaf.file, leaf.line) == (caller.file, caller.line)


@pytest.mark.parametrize("limit", [5, 64, 400, 3000])
@pytest.mark.statistical
def test_a_stack_is_truncated_only_beyond_the_limit_and_keeps_both_ends(lab, limit):
    depths = [limit - 1, limit, limit + 1, limit * 3]
    lab.env["HOLD_SECONDS"] = "0.1"
    profile = record_on_cue(lab, *UNTHROTTLED, "--rate", 500, "--max-frames", limit, "--",
                            *lab.ruby(" ".join(["frames_depth.rb", *map(str, depths)])))

    held = whole_samples(profile, "Object#hold")
    for depth in depths:
        [names] = {sample.names for sample in held
                   if sample.labels["thread name"] == str(depth) and sample.names[0] == "Object#burn"}
        assert len(names) == min(depth, limit)
        assert names.count("Truncated Frames") == (depth > limit)
        assert names[:2] == ("Object#burn", "Object#hold") and names[-1] == "<main>"


@pytest.mark.parametrize("variant, mode", with_slow([
    *((variant, "free") for variant in (*rubies.EVERY, "3.4.8 --yjit")),
    *((variant, "compact") for variant in ("2.7.2", rubies.SYSTEM, "3.3.6", "4.0.6")),
    *((variant, "auto_compact") for variant in (rubies.SYSTEM, "3.2.2", "3.4.8", "4.0.6 --yjit")),
], *((variant, "free") for variant in (*TWINS, "2.7.2", "3.2.2", "3.3.6", "3.4.8")),
    (rubies.SYSTEM, "compact"), ("4.0.6", "compact"), (rubies.SYSTEM, "auto_compact"), ("3.4.8", "auto_compact")))
@pytest.mark.statistical
def test_freed_and_moved_code_never_gives_a_stale_name(lab, variant, mode):
    profile = record_on_cue(lab, *HIGH_RATE, "--", *lab.ruby(f"frames_churn.rb {mode}", rubies.eager(variant)))

    held = whole_samples(profile, "Object#burn")
    for sample in held:
        number = int(sample.labels["thread name"])
        place = (f"generation{number}.rb", number)
        inner, block, _, outer = sample.stack[sample.names.index("Object#burn") + 1:][:4]
        assert (inner, block, outer) == (Frame(f"Generation{number}#inner{number}", *place),
                                         Frame(f"block in Generation{number}#outer{number}", *place),
                                         Frame(f"Generation{number}#outer{number}", *place))
    assert len({sample.labels["thread name"] for sample in held}) > 100


@pytest.mark.statistical
def test_50_000_hot_methods_all_keep_their_names(lab):
    profile = record_on_cue(lab, *UNTHROTTLED, "--rate", 2000, "--", *lab.ruby("frames_many.rb"))

    seen = set()
    for sample in whole_samples(profile, "Object#burn"):
        chain = sample.stack[sample.names.index("Object#burn") + 1:][:100]
        last = int(re.fullmatch(r"Many#m(\d*99)", chain[0].name)[1])
        assert chain == tuple(Frame(f"Many#m{number}", "many.rb", number + 1) for number in range(last, last - 100, -1))
        seen.update(names_of(sample))
    assert_at_least(len(seen), 49_000)
