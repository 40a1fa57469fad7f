"""A small profile that unfolds to a great deal is shown in bounded memory, or refused in one line."""
import gzip

import pytest

from reports import document, frames, refusal, write

MEMORY = ["prlimit", f"--data={512 * 2**20}"]
TYPE, SAMPLE, LOCATION, FUNCTION, STRING, COMMENT = 1, 2, 4, 5, 6, 13


@pytest.fixture
def lab(unprivileged_lab):
    return unprivileged_lab


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, *parts):
    if isinstance(parts[0], int):
        return varint(number << 3) + varint(parts[0])
    return varint(number << 3 | 2) + varint(sum(map(len, parts))) + b"".join(parts)


def profile(stacks, name=b"f", inlined=1, labels=b"", types=1, comments=0):
    """Location 1 is of the function `name`. Each stack stands on a root of its own."""
    strings = [b"", b"count", name, b"thread id", *(b"%d" % number for number in range(max(len(stacks), types)))]
    return b"".join([
        *(field(STRING, text) for text in strings), field(COMMENT, b"\x02" * comments),
        *(field(TYPE, field(1, 4 + number), field(2, 1)) for number in range(types)),
        field(FUNCTION, field(1, 1), field(2, 2)), field(LOCATION, field(1, 1), field(4, field(1, 1)) * inlined),
        *(field(FUNCTION, field(1, 2 + number), field(2, 4 + number))
          + field(LOCATION, field(1, 2 + number), field(4, field(1, 2 + number)))
          + field(SAMPLE, field(1, stack, varint(2 + number)), field(2, b"\x01" * types), labels)
          for number, stack in enumerate(stacks))])


def save(lab, data, name="small.pb.gz"):
    (lab.folder / name).write_bytes(gzip.compress(data, 6))
    return name


@pytest.mark.parametrize("build, words", [
    (lambda: profile([b"\x01" * 60_000] * 1000), "inflates past the limit"),
    (lambda: profile([b"\x01" * 10] * 500, inlined=6000), "frames for each of its bytes"),
    (lambda: profile([b"\x01"], name=b"n" * 60_000, inlined=60_000), "unfolds past the limit"),
    (lambda: profile([b"\x01"], name=b"n" * 140_000), "over 128 KiB"),
    (lambda: profile([b""] * 1000, name=b"n" * 60_000, labels=field(3, field(1, 3), field(2, 2)) * 9),
     "unfolds past the limit"),
    (lambda: profile([b""], name=b"n" * 60_000, comments=100_000), "unfolds past the limit"),
], ids=["deep stacks", "inlined calls", "a long name inlined", "a longer name", "long labels", "comments"])
def test_a_file_that_unfolds_too_far_is_refused_as_it_is_read(lab, build, words):
    name = save(lab, build())
    assert words in refusal(lab, name, "-o", "page.html", prefix=MEMORY)
    assert words in lab.run("diff", name, name, status=2, prefix=MEMORY).stderr


def test_many_small_files_share_one_allowance(lab):
    data = profile([b"\x01" * 60_000] * 200)
    names = [save(lab, data, f"{number}.pb.gz") for number in range(4)]
    assert document(lab, names[0])["total"] == 200
    assert "past the limit" in refusal(lab, *names, prefix=MEMORY)


def test_merged_files_have_no_more_types_than_one_may(lab):
    other = write(lab.output, [(frames("a"), (1, 1), {})])
    assert "over 64 sample types" in refusal(lab, save(lab, profile([b""], types=64)), other)


def threads(count, depth):
    """Each has the same stack, of `depth` functions."""
    stack = field(1, *(varint(2 + number) for number in range(depth))) + field(2, b"\x01")
    return profile([b""] * depth) + b"".join(field(SAMPLE, stack, field(3, field(1, 3), field(3, 1 + number)))
                                             for number in range(count))


@pytest.mark.parametrize("kind, build", [
    ("json", lambda: threads(1000, 3000)),
    ("firefox", lambda: threads(1000, 1000)),
    ("html", lambda: profile([b"\x01" * 60_000] * 150)),
    ("folded", lambda: profile([b"\x01" * 60_000], name=b"n" * 60_000)),
])
def test_a_format_that_would_pass_its_limit_is_refused_and_the_table_is_still_there(lab, kind, build):
    name = save(lab, build())
    line = refusal(lab, name, "--format", kind, "--group-by", "thread id", prefix=MEMORY)
    assert f"MiB in the format {kind}" in line
    assert document(lab, name)["total"] > 0


@pytest.mark.parametrize("kind", ["top", "lines", "summary", "folded", "html", "json", "speedscope", "firefox",
                                  "pprof"])
def test_the_deepest_and_most_repetitive_stacks_that_record_writes_open_in_every_format(lab, kind):
    (lab.folder / "deep.pb.gz").write_bytes(gzip.compress(profile([b"\x01" * 2999] * 300), 1))
    lab.run("report", "deep.pb.gz", "--format", kind, "-o", "out", prefix=MEMORY)
    assert (lab.folder / "out").stat().st_size > 0
