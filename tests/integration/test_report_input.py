"""`report` reads other tools' pprof files, and refuses damaged ones by name."""
import gzip
import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from reports import MS, document, folded, frames, refusal, write
from support.profiles import Profile

FOREIGN = Path(__file__).parent / "foreign"
STACKS = [(frames(f"main;step {number}"), (number, 1), {}) for number in range(1, 50)]
LITTLE_MEMORY = ["prlimit", f"--data={200 * 2**20}"]


@pytest.fixture
def lab(unprivileged_lab):
    write(unprivileged_lab.output, STACKS)
    return unprivileged_lab


def zstd(data, *flags):
    return subprocess.run(["zstd", "-c", *flags], input=data, stdout=subprocess.PIPE, check=True).stdout


def plain(path):
    data = path.read_bytes()
    return gzip.decompress(data) if data.startswith(b"\x1f\x8b") else zstd(data, "-d")


@pytest.mark.parametrize("name, default, hottest", [
    ("rbspy", "wall", "work"),
    ("go-cpu", "cpu", "main.mix"),
    ("go-heap", "inuse_space", "main.keep"),
    ("datadog", "cpu-time", None),
])
def test_another_tools_profile_reads_as_googles_library_reads_it(lab, name, default, hottest):
    path = FOREIGN / f"{name}.pprof"
    lab.output.write_bytes(gzip.compress(plain(path)))
    truth = Profile(lab.output)

    for kind in truth.units:
        bare = Counter()
        for stack, value in folded(lab, path, "--type", kind).items():
            bare[re.sub(r" \([^ ;]+\.\w+\)", "", stack)] += value
        assert bare == truth.by(lambda sample: ";".join(sample.names[::-1]), kind)
    table = document(lab, path)
    assert table["type"] == default and table["total"] > 0
    assert hottest in (None, table["functions"][0]["function"])


def test_the_labels_of_other_tools_filter_and_group(lab):
    assert [group["name"] for group in document(lab, FOREIGN / "go-cpu.pprof", "--group-by", "tenant")["groups"]] == [
        "blue"]
    slow = document(lab, FOREIGN / "datadog.pprof", "--type", "wall", "--slower-than", "500ms",
                    "--group-by", "trace endpoint")
    assert [(group["name"], round(group["total"] / MS, -2)) for group in slow["groups"]] == [("slow", 1000)]


def test_gzip_zstd_and_plain_read_alike_whatever_the_name_and_from_a_pipe(lab):
    data, expected = plain(lab.output), folded(lab, lab.output)
    for form in (data, zstd(data), zstd(data[:99]) + zstd(data[99:]),
                 gzip.compress(data[:99]) + gzip.compress(data[99:])):
        (lab.folder / "other").write_bytes(form)
        assert folded(lab, "other") == expected
    with subprocess.Popen(["cat", lab.output], stdout=subprocess.PIPE) as pipe:
        assert "step 49" in lab.run("report", "-", stdin=pipe.stdout).stdout


def flip(data, at):
    return data[:at] + bytes([data[at] ^ 0xff]) + data[at + 1:]


@pytest.mark.parametrize("damage, words", [
    (lambda data: b"", "empty"),
    (lambda data: gzip.compress(b""), "empty"),
    (lambda data: gzip.compress(data)[:200], "truncated"),
    (lambda data: gzip.compress(data)[:-1], "truncated"),
    (lambda data: zstd(data)[:-9], "truncated"),
    (lambda data: data[:len(data) // 2], "truncated"),
    (lambda data: flip(gzip.compress(data), -6), "corrupt"),
    (lambda data: flip(zstd(data), -2), "corrupt"),
    (lambda data: b"main;work 12\n", "folded stacks"),
    (lambda data: b'{"version": 1}\n', "it is JSON"),
    (lambda data: b"some notes\n", "not a pprof profile"),
    (lambda data: b"\x04\x22\x4d\x18" + data, "lz4 -d"),
    (lambda data: zstd(bytes(2**24)) * 65, "inflates past the limit"),
    (lambda data: data + b"\x32\x00" * 2**24, "over 2^24"),
])
def test_a_damaged_file_is_refused_by_name_in_little_memory_and_nothing_is_replaced(lab, damage, words):
    (lab.folder / "bad.pb.gz").write_bytes(damage(plain(lab.output)))
    (lab.folder / "out.html").write_text("earlier")
    line = refusal(lab, lab.output, "bad.pb.gz", "-o", "out.html", prefix=LITTLE_MEMORY)
    assert "bad.pb.gz" in line and words in line
    assert (lab.folder / "out.html").read_text() == "earlier"


def test_a_profile_without_samples_is_refused_alone_and_merges_with_others(lab):
    idle = write(lab.folder / "idle.pb.gz", [])
    assert "idle.pb.gz is empty" in refusal(lab, idle)
    assert folded(lab, idle, lab.output) == folded(lab, lab.output)


def test_a_missing_file_an_empty_folder_and_clashing_units_are_refused_by_name(lab):
    (lab.folder / "bare").mkdir()
    write(lab.folder / "ms.pb.gz", [(frames("a"), (1,), {})], {"cpu-time": "milliseconds"})
    assert "absent.pb.gz" in refusal(lab, "absent.pb.gz")
    assert "bare has no profiles" in refusal(lab, "bare")
    assert "ms.pb.gz: its cpu-time is in milliseconds" in refusal(lab, lab.output, "ms.pb.gz")
    assert "needs a profile" in refusal(lab)
