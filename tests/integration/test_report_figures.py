"""What `report` says of its own figures: whose they are, which time and samples they cover, and their error."""
import json
import re

import pytest

from reports import MS, SECOND, START, document, firefox_threads, folded, frames, speedscope_stacks, write
from support.profiles import Frame, Profile

OURS = ["profiler=rbprof-bpf 1.0"]
TOP = "<top (required)>"


@pytest.fixture
def lab(unprivileged_lab):
    return unprivileged_lab


def boot(lab, checkout, pid):
    main = Frame("<main>", f"/{checkout}/app.rb", 0)
    stacks = [([main, Frame(name, f"/{checkout}/{file}", 0)], (cost * MS, 0), {"pid": pid})
              for name, file, cost in ((TOP, "a/init.rb", 1), (TOP, "b/init.rb", 20), ("", "slow.rb", 300),
                                       ("Array#each", "a/init.rb", 2000), ("Array#each", "view.erb", 2000))]
    return write(lab.folder / f"{checkout}.pb.gz", stacks, comments=OURS)


def test_each_files_top_level_has_its_own_row_in_every_format_and_checkouts_add_up(lab):
    files = boot(lab, "old", 1), boot(lab, "new", 2)
    expected = {f"<main>;{TOP} (a/init.rb)": 2, f"<main>;{TOP} (b/init.rb)": 40,
                "<main>;slow.rb": 600, "<main>;Array#each": 8000}

    assert [(row["function"], row["file"], row["self"] // MS) for row in document(lab, *files)["functions"]] == [
        ("Array#each", "", 8000), ("slow.rb", "/new/slow.rb", 600), (TOP, "/new/b/init.rb", 40),
        (TOP, "/new/a/init.rb", 2), ("<main>", "/new/app.rb", 0)]
    assert folded(lab, *files) == {stack: cost * MS for stack, cost in expected.items()}
    speedscope = document(lab, *files, kind="speedscope")
    assert {stack for stack, _ in speedscope_stacks(speedscope, speedscope["profiles"][0])} == set(expected)
    for thread in firefox_threads(document(lab, *files, kind="firefox")).values():
        assert set(thread.weights()) == set(expected)
    for kind in ("top", "html"):
        text = lab.run("report", *files, "--format", kind).stdout
        assert text.partition('"overview":')[0].count("(required)> (b/init.rb)") == 1


def app(folder, *own):
    """The stacks of an app with Rails's two usual files, and methods of its own."""
    return [([Frame(name, f"{folder}/{file}", 1)], (MS, 0), {})
            for name, file in (("User#name", "models/user.rb"), (TOP, "boot.rb"), *((name, "own.rb") for name in own))]


@pytest.mark.parametrize("blogs_own, comments, rows", [("a b c", [], 1), ("x y z", [], 2), ("a b c", ["host=web"], 2)])
def test_merged_folders_are_two_apps_if_their_code_differs_or_they_ran_at_once(lab, blogs_own, comments, rows):
    shop = write(lab.folder / "shop.pb.gz", app("/srv/shop", "a", "b", "c"), comments=comments)
    blog = write(lab.folder / "blog.pb.gz", app("/var/www/blog", *blogs_own.split()), comments=comments)
    lab.run("report", shop, blog, "-o", lab.output)
    for files in ((shop, blog), (lab.output,)):
        assert [row["function"] for row in document(lab, *files)["functions"]].count("User#name") == rows


def test_two_folders_in_one_recording_keep_their_own_rows_even_with_the_same_code(lab):
    write(lab.output, app("/srv/shop") + app("/srv/blog"))
    assert set(folded(lab, lab.output, lab.output)) == {
        f"{name} ({folder}/{file})" for folder in ("shop", "blog")
        for name, file in (("User#name", "models/user.rb"), (TOP, "boot.rb"))}


def test_a_method_whose_line_is_not_known_is_not_charged_to_its_callers_line(lab):
    write(lab.output, [([Frame("run", "/app/run.rb", 3), Frame("price", "/app/price.rb", 7)], (MS, MS), {})])
    message = Profile(lab.output).message
    message.location[1].line[0].line = 0
    lab.output.write_bytes(message.SerializeToString())
    assert [(row["function"], row["line"], row["self"]) for row in document(lab, lab.output)["lines"]] == [
        ("price", 0, MS), ("run", 3, 0)]


@pytest.mark.parametrize("kind", ["top", "lines", "folded", "html", "json", "speedscope", "firefox"])
def test_a_filtered_result_says_so_even_after_it_was_saved(lab, kind):
    write(lab.output, [(frames("pay"), (1, 1), {}), (frames("nap"), (1, 1), {})])
    lab.run("report", lab.output, "--focus", "pay", "--no-idle", "-o", "part.pb.gz")
    assert "filtered by --" not in lab.run("report", lab.output, "--type", "wall", "--format", kind).stdout
    assert "filtered by --focus pay --no-idle" in lab.run("report", "part.pb.gz", "--format", kind).stdout


@pytest.fixture
def periods(lab):
    (lab.folder / "periods").mkdir()
    for number, name in enumerate(("first", "spike", "third")):
        write(lab.folder / f"periods/{name}.pb.gz", [(frames(name), (MS, MS), {})],
              start=START + number * 10_001 * MS, comments=["lost.buffer_full=1"])
    return lab


def test_a_time_inside_a_period_gets_all_of_that_period_and_says_which_time_that_is(periods):
    result = periods.run("report", "periods", "--since", "11s", "--until", "12s", prefix=["env", "TZ=UTC"])
    heading, note, _, row = result.stdout.splitlines()
    assert heading.startswith("cpu-time: 1.00ms in 10.00s") and row.endswith(" spike")
    covers = "covers 2027-01-15 08:00:10.0 to 2027-01-15 08:00:20.0 UTC, which is more than was asked for"
    assert note.startswith(f"filtered by --since 11s --until 12s; {covers}") and covers in result.stderr


def test_periods_outside_the_time_add_neither_their_length_nor_their_losses(periods):
    result = periods.run("report", "periods", "--since", "10s", "--until", "20s", "--format", "json")
    part = json.loads(result.stdout)
    assert (part["start_ns"], part["duration_ns"], part["total"]) == (START + 10_001 * MS, 10 * SECOND, MS)
    assert "lost.buffer_full=1" in part["comments"] and result.stderr == ""
    assert "covers no time" in document(periods, "periods", "--since", "1h")["filter"]


def test_a_time_with_a_period_missing_says_how_much_of_it_was_recorded(periods):
    assert "recorded" not in document(periods, "periods", "--since", "0")["filter"]
    (periods.folder / "periods/spike.pb.gz").unlink()
    assert document(periods, "periods", "--since", "0")["filter"].endswith("with gaps: 20.00s of it was recorded")


def test_a_cut_of_a_timeline_has_the_length_of_the_cut_and_names_the_types_that_it_cannot_cut(lab):
    write(lab.output, [(frames("run"), (MS, 0), {"end_timestamp_ns": START + 5 * SECOND}), (frames("new"), (0, 9), {})],
          {"cpu-time": "nanoseconds", "alloc-samples": "count"})
    lab.run("report", lab.output, "--since", "4s", "--until", "6s", "-o", "cut.pb.gz")
    cut = Profile(lab.folder / "cut.pb.gz")
    assert (cut.seconds, cut.total("cpu-time"), cut.total("alloc-samples")) == (2, MS, 0)
    assert document(lab, "cut.pb.gz")["filter"].endswith("leaves out the samples without a time of alloc-samples")


@pytest.mark.parametrize("flags, names, seconds, words", [
    ("--until 2s", "early", 2, ""),
    ("--since 8s --until 9s", "last overflow", 6, "more than was asked for"),
    ("--since 3s --until 5s", "last overflow", 7, "more than was asked for"),
    ("--since 3s", "last overflow", 7, ""),
    ("--type wall --since 8s", "early last overflow", 10, "more than was asked for"),
    ("--type wall --until 2s", "early", 2, "leaves out the samples without a time of wall-time"),
])
def test_what_overflowed_a_timeline_counts_for_any_time_after_it_was_full(lab, flags, names, seconds, words):
    write(lab.output, [(frames("early"), (MS, MS), {"end_timestamp_ns": START + SECOND}),
                       (frames("last"), (MS, MS), {"end_timestamp_ns": START + 4 * SECOND}),
                       (frames("overflow"), (SECOND, SECOND), {})], comments=["lost.timestamps=100"])
    result = lab.run("report", lab.output, "--format", "json", *flags.split())
    part = json.loads(result.stdout)
    assert sorted(row["function"] for row in part["functions"]) == names.split()
    assert part["duration_ns"] == seconds * SECOND
    assert words in part["filter"] and words in result.stderr and bool(words) == bool(result.stderr)


def test_a_request_that_crosses_periods_is_as_slow_as_all_its_parts(lab):
    files = [write(lab.folder / f"{name}.pb.gz", [(frames(name), (1, 80 * MS), {"local root span id": span})])
             for name, span in (("begins", 7), ("ends", 7), ("quick", 8))]
    assert set(folded(lab, *files, "--slower-than", "100ms")) == {"begins", "ends"}


def allocations(lab, *comments):
    """34 and 10,000 samples of one weight."""
    stacks = [(frames(f"main;{name}"), (690_300 * count, 1000 * count, count), {"pid": pid})
              for pid, (name, count) in enumerate((("rare", 34), ("common", 10_000)))]
    units = {"alloc-size": "bytes", "alloc-samples": "count", "alloc-samples-unscaled": "count"}
    return write(lab.output, stacks, units, comments=comments)


def test_an_estimate_has_a_margin_of_two_standard_errors_and_no_digit_beyond_it(lab):
    allocations(lab, *OURS)
    whole = document(lab, lab.output, "--group-by", "pid")
    rare = whole["functions"][1]
    assert whole["sampling"] == "sampled" and rare["self"] == 23_470_200
    assert rare["self_standard_error"] == pytest.approx(rare["self"] / 34**0.5, rel=0.2)
    assert rare["total_standard_error"] == rare["self_standard_error"] == whole["groups"][1]["total_standard_error"]
    assert whole["total_standard_error"] > whole["functions"][0]["self_standard_error"] * 0.99

    for flags in ((), ("--group-by", "pid"), ("--format", "lines", "--focus", "rare")):
        table = lab.run("report", lab.output, *flags).stdout
        assert re.search(r"^ +23MB ±[789]MB ", table, re.MULTILINE) and re.match(r"alloc-size: \S+ ±", table)


def test_the_count_of_all_allocations_has_no_margin_but_a_part_of_it_has(lab):
    allocations(lab, *OURS)
    assert lab.run("report", lab.output, "--type", "alloc").stdout.startswith("alloc-samples: 10034000 in")
    assert " ±" in lab.run("report", lab.output, "--type", "alloc", "--focus", "rare").stdout.splitlines()[0]


@pytest.mark.parametrize("comments, sampling, error",
                         [([*OURS, "allocations=exact"], "exact", 0), ([], "unknown", None)])
def test_an_exact_count_and_another_profilers_estimate_get_no_margin(lab, comments, sampling, error):
    allocations(lab, *comments)
    table = lab.run("report", lab.output).stdout
    assert "23.47MB" in table and "±" not in table
    whole = document(lab, lab.output)
    assert (whole["sampling"], whole["functions"][0]["self_standard_error"]) == (sampling, error)
