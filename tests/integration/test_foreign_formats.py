"""Other profilers' files: those that are not pprof are named, and pprof's rarer fields count as in Google's tool."""
import gzip
import struct
import subprocess

import pytest

from reports import document, folded, frames, refusal, write
from support.profiles import Profile

STACKPROF = "{version: 1.2, mode: :cpu, interval: 1000, samples: 1, frames: {1 => {name: 'Object#work'}}}"
FOLDED = "<main> - a.rb:1;Object#work - a.rb:2 12\r\n<main> - a.rb:1 3\r\n"


@pytest.mark.parametrize("pack", [bytes, gzip.compress], ids=["plain", "gzip"])
@pytest.mark.parametrize("name, content", [
    ("stackprof", f"Marshal.dump({STACKPROF})"), ("stackprof's JSON", f"JSON.generate({STACKPROF})"),
    ("Vernier profile", b'{"meta":{"interval":1,"product":"Ruby/Vernier","version":28},"threads":[]}'),
    ("folded", FOLDED.encode()), ("folded", FOLDED.encode("utf-8-sig")), ("folded", FOLDED.encode("utf-16")),
    ("legacy", struct.pack("<5Q", 0, 3, 0, 10000, 0)), ("legacy", struct.pack(">5I", 0, 3, 0, 10000, 0)),
    ("legacy", b"heap profile: 1: 16 [2: 32] @ heap/1048576\n"), ("legacy", b"goroutine profile: total 4\n"),
    ("rbspy", b"rbspy01\n{}"), ("dump_all", b'{"type":"ROOT", "root":"vm"}\n'),
], ids=lambda value: value if isinstance(value, str) else "")
def test_a_format_that_is_not_read_is_named(lab, pack, name, content):
    if isinstance(content, str):
        content = subprocess.check_output(["ruby", "--disable-gems", "-rjson", "-e", f"print {content}"])
    lab.output.write_bytes(pack(content))
    line = refusal(lab, lab.output)
    assert name in line.split(": it is ")[1] and "corrupt" not in line


@pytest.mark.parametrize("kind, name", [("folded", "folded"), ("speedscope", "speedscope"), ("firefox", "Firefox"),
                                        ("html", "HTML"), ("json", "JSON")])
def test_the_formats_that_report_writes_are_named(lab, kind, name):
    lab.run("report", write(lab.output, [(frames("a;b"), (1, 1), {})]), "--focus", "a", "--format", kind, "-o", "out")
    assert name in refusal(lab, "out")


def pruned(lab, stacks, drop, keep=""):
    message = Profile(write(lab.output, [(frames(stack), (1, 1), {}) for stack in stacks])).message
    message.drop_frames, message.keep_frames = len(message.string_table), len(message.string_table) + 1
    message.string_table.extend([drop, keep])
    lab.output.write_bytes(message.SerializeToString())
    return lab.output


def test_a_dropped_function_goes_with_its_callees_unless_it_is_kept_or_the_root(lab):
    stacks = ["main;malloc;brk", "main;calloc(int);brk", "main;kalloc;brk", "malloc;run;calloc", "main;mallocs",
              "main;A::operator()(int)"]
    assert folded(lab, pruned(lab, stacks, r".alloc|A::operator\(\)", "k.*")) == {
        "main": 3, "main;kalloc;brk": 1, "malloc;run": 1, "main;mallocs": 1}


def test_an_invalid_pattern_drops_nothing_and_an_endless_one_is_refused(lab):
    assert folded(lab, pruned(lab, ["main;malloc"], "malloc|[")) == {"main;malloc": 1}
    assert "drop_frames" in refusal(lab, pruned(lab, ["main;" + "a" * 60 + "!"], "(a|aa)+"))


def with_units(path, *amounts):
    message = Profile(write(path, [(frames("a"), (1, 1), {"latency": number}) for number, _ in amounts])).message
    for sample, (_, unit) in zip(message.sample, amounts):
        sample.label[0].num_unit = len(message.string_table)
        message.string_table.append(unit)
    path.write_bytes(message.SerializeToString())
    return path


def test_a_numeric_label_keeps_its_unit(lab):
    with_units(lab.output, (5, "ms"), (5, "seconds"), (9, "ms"))
    lab.run("report", lab.output, "-o", "copy.pb.gz")
    copy = Profile(lab.folder / "copy.pb.gz").message
    assert copy.string_table[copy.sample[0].label[0].num_unit] == "ms"
    groups = document(lab, "copy.pb.gz", "--group-by", "latency")["groups"]
    assert {group["name"] for group in groups} == {"5 ms", "5 seconds", "9 ms"}
    assert document(lab, "copy.pb.gz", "--label", "latency>=6")["total"] == 1
    assert "latency is in us" in refusal(lab, lab.output, with_units(lab.folder / "other.pb", (5, "us")))
