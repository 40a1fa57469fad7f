"""`diff` from the command line: its statuses, outputs and filters, and the gate on real recordings."""
import json
from xml.etree import ElementTree

import pytest

from cue import run_on_cue
from estimates import assert_usually
from lab import WORKLOADS
from support import sketch
from support.profiles import Frame

GATE = ("--fail-above", "10%")
MS = 1_000_000
STEADY = {"cart": 1000, "rack": 3000}
SLOWER = {"cart": 4000, "rack": 3000}


@pytest.fixture
def desk(unprivileged_lab):
    write(unprivileged_lab, "base.pb.gz", STEADY)
    write(unprivileged_lab, "new.pb.gz", SLOWER)
    return unprivileged_lab


def write(lab, name, ticks, units=sketch.CPU):
    """Each method is called by <main> on a thread of its own name, in a checkout and on a line that differ by file."""
    path = lab.folder / name
    path.parent.mkdir(exist_ok=True)
    source = f"/{name}/app.rb"
    sketch.write(path, [([Frame("<main>", source, 1), Frame(method, source, len(name))], [count * MS, count],
                         {"thread name": method, "state": "sleeping" if method == "cart" else "had cpu"})
                        for method, count in ticks.items()], units)


def verdict(lab, *arguments, status):
    return json.loads(lab.run("diff", *arguments, "--format", "json", status=status).stdout)


def test_a_regression_gives_1_and_leads_with_its_origin_in_the_new_checkout(desk):
    lines = desk.run("diff", "base.pb.gz", "new.pb.gz", *GATE, status=1).stdout.splitlines()
    assert lines[0].startswith("Regression in cart:") and lines[1].endswith("/new.pb.gz/app.rb:9")
    found = verdict(desk, "base.pb.gz", "new.pb.gz", *GATE, status=1)
    assert (found["version"], found["units"]["base"]) == (1, "nanoseconds")
    assert [(row["function"], row["base"], row["new"], row["change"]) for row in found["regressions"]] == [
        ("cart", 1000 * MS, 4000 * MS, 3)]


@pytest.mark.parametrize("arguments", [
    "base.pb.gz new.pb.gz", "new.pb.gz base.pb.gz --fail-above 0", "base.pb.gz new.pb.gz --fail-above 300",
    "base.pb.gz new.pb.gz --fail-above 10 --min-share 76%",
])
def test_no_limit_a_speedup_or_growth_within_the_limits_gives_0(desk, arguments):
    assert verdict(desk, *arguments.split(), status=0)["regressions"] == []


@pytest.mark.parametrize("flags, status", [
    (["--ignore", "cart"], 0), (["--focus", "rack"], 0), (["--label", "thread name=rack"], 0), (["--no-idle"], 0),
    (["--focus", "cart"], 1), (["--label", "thread name!=rack"], 1), (["--focus", "misspelt"], 3),
])
def test_filters_apply_to_both_sides(desk, flags, status):
    found = verdict(desk, "base.pb.gz", "new.pb.gz", *GATE, *flags, status=status)
    assert found["base"]["samples"] == {0: 3000, 1: 1000, 3: 0}[status]


def test_each_output_has_the_format_of_its_extension_and_stdout_has_text(desk):
    done = desk.run("diff", "base.pb.gz", "new.pb.gz", *GATE, "-o", "a.json", "-o", "a.MD", "-o", "a.xml",
                    "-o", "a.html", "-o", "a.txt", status=1)
    assert done.stdout == (desk.folder / "a.txt").read_text()
    assert json.loads((desk.folder / "a.json").read_text())["verdict"] == "regression"
    assert (desk.folder / "a.MD").read_text().startswith("### Regression in <code>cart</code>")
    assert ElementTree.parse(desk.folder / "a.xml").find(".//testcase[failure]").get("name") == "cart"
    assert (desk.folder / "a.html").read_text().lower().startswith("<!doctype html")


def test_too_few_samples_give_3_and_the_reason_in_every_format(desk):
    write(desk, "short.pb.gz", {"cart": 99})
    names = ["a.json", "a.md", "a.xml", "a.html", "a.txt"]
    done = desk.run("diff", "base.pb.gz", "short.pb.gz", *GATE, *(f"-o{name}" for name in names), status=3)
    for text in (done.stderr, *((desk.folder / name).read_text() for name in names)):
        assert "the new side has 99 samples" in text
    assert ElementTree.parse(desk.folder / "a.xml").find("testsuite").get("errors") == "1"


@pytest.mark.parametrize("arguments, reason", [
    ("base.pb.gz", "two profiles or folders"),
    ("base.pb.gz missing.pb.gz", "missing.pb.gz"),
    ("base.pb.gz cut.pb.gz", "cut.pb.gz"),
    ("empty new.pb.gz", "empty has no profiles"),
    ("base.pb.gz memory.pb.gz", 'memory.pb.gz: there is no sample type "cpu-time"'),
    ("base.pb.gz ms.pb.gz", "in milliseconds"),
    ("base.pb.gz new.pb.gz --fail-above lots", "--fail-above"),
    ("base.pb.gz new.pb.gz --format yaml", "there are text, json"),
    ("base.pb.gz new.pb.gz -o a.png", "a.png"),
    ("base.pb.gz new.pb.gz -o ./kept.md", "named twice"),
    ("base.pb.gz new.pb.gz --format json -o ./base.pb.gz", "would replace the profile base.pb.gz"),
])
def test_trouble_gives_2_and_one_line_and_writes_nothing(desk, arguments, reason):
    (desk.folder / "cut.pb.gz").write_bytes((desk.folder / "new.pb.gz").read_bytes()[:60])
    (desk.folder / "empty").mkdir()
    (desk.folder / "kept.md").write_text("kept")
    write(desk, "memory.pb.gz", STEADY, {"alloc-size": "bytes", "alloc-samples": "count"})
    write(desk, "ms.pb.gz", STEADY, {"cpu-time": "milliseconds", "cpu-samples": "count"})
    done = desk.run("diff", *arguments.split(), "-o", "kept.md", status=2)
    [line] = done.stderr.splitlines()
    assert reason in line and not done.stdout and (desk.folder / "kept.md").read_text() == "kept"


def test_a_slower_whole_fails_and_is_undecided_when_normalized(desk):
    for number, speed in enumerate((99, 100, 101)):
        write(desk, f"base/{number}.pb.gz", {"cart": 10 * speed, "rack": 30 * speed})
        write(desk, f"new/{number}.pb.gz", {"cart": 15 * speed, "rack": 45 * speed})
    write(desk, "new/3.pb.gz.incomplete", STEADY)
    assert verdict(desk, "base", "new", *GATE, status=1)["new"] == {"runs": 3, "samples": 18000}
    found = verdict(desk, "base", "new", *GATE, "--normalize", status=3)
    assert (found["other_changes"], found["speed"]) == ([], pytest.approx(1.5))
    assert [(row["function"], row["change"]) for row in found["undecided"]] == [("(total)", 0.5)]


def test_every_format_says_what_growth_could_be_proved_and_what_was_filtered(desk):
    names = ["a.md", "a.xml", "a.html", "a.txt"]
    desk.run("diff", "base.pb.gz", "base.pb.gz", *GATE, "--focus", "rack", "-oa.json", *(f"-o{name}" for name in names))
    found = json.loads((desk.folder / "a.json").read_text())
    assert not found["settled"] and "--focus rack" in found["filter"]
    for text in ((desk.folder / name).read_text() for name in names):
        assert f"could prove: +{found['total']['detectable']:.0%} in the total" in text
        assert "--focus rack" in text and "No regression" not in text


def test_growth_that_may_be_noise_gives_3_and_names_the_function(desk):
    write(desk, "twice.pb.gz", {"cart": 2000, "rack": 3000})
    done = desk.run("diff", "base.pb.gz", "twice.pb.gz", *GATE, "-oa.xml", "-oa.json", status=3)
    assert done.stdout.startswith("Undecided: in cart,") and "cannot decide: in cart," in done.stderr
    assert ElementTree.parse(desk.folder / "a.xml").find(".//testcase[error]").get("name") == "cart"
    assert json.loads((desk.folder / "a.json").read_text())["verdict"] == "undecided"


@pytest.mark.parametrize("name", ["</script><!--", "a;b", "a\n::error::b", "\x1b[2J\x9b\u202e", "a|b", "`a`", '"&]]>'])
def test_a_hostile_name_stays_text(desk, name):
    write(desk, "odd.pb.gz", {**STEADY, name: 12000})
    text = desk.run("diff", "base.pb.gz", "odd.pb.gz", *GATE, "-oa.json", "-oa.md", "-oa.xml", "-oa.html",
                    status=1).stdout
    desk.run("diff", "base.pb.gz", "new.pb.gz", "-oplain.html")
    markdown, page, plain = ((desk.folder / file).read_text() for file in ("a.md", "a.html", "plain.html"))
    assert json.loads((desk.folder / "a.json").read_text())["regressions"][0]["function"] == name
    assert all(line.isprintable() and not line.startswith("::") for line in (text + markdown).split("\n"))
    assert [line.count("|") for line in markdown.splitlines() if "|" in line] == [7] * 5
    assert "`" not in markdown and markdown.count("<") == 2 * markdown.count("<code>")
    assert [page.count(mark) for mark in ("</script", "<!--")] == [plain.count(mark) for mark in ("</script", "<!--")]
    shown = ElementTree.parse(desk.folder / "a.xml").find(".//testcase[failure]").get("name")
    assert shown == name if name.isprintable() else shown.isprintable()


def record_checkout(lab, name, source, *flags):
    (lab.folder / name).mkdir()
    (lab.folder / name / "app.rb").write_text(source)
    run_on_cue(lab, "record", *flags, "-o", f"{name}.pb.gz", "--", "ruby", "--disable-gems", f"{name}/app.rb")


@pytest.mark.statistical
def test_real_checkouts_match_across_moved_lines_and_a_renamed_method(lab):
    source = """
        def clock = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)
        def spin(seconds) = (stop = clock + seconds; (i = 0; i += 1 while i < 20_000) while clock < stop)
        def {name} = spin(0.2)
        def pay = {name}
        def total = spin({total})
        $stdin.read; pay; total
    """
    flags = ("--collect", "cpu", "--rate", 999, "--overhead-target", "off")
    record_checkout(lab, "base", source.format(name="charge", total=0.2), *flags)
    record_checkout(lab, "head", "\n" * 9 + source.format(name="bill", total=1.2), *flags)
    found = verdict(lab, "base.pb.gz", "head.pb.gz", *GATE, status=1)["regressions"]
    assert (found[0]["function"], found[0]["line"]) == ("Object#total", 15)
    assert_usually(not {"Object#pay", "Object#bill"} & {row["function"] for row in found})


def test_exact_counts_of_a_library_repeat_in_another_folder_and_show_one_more_string_of_the_app(lab):
    source = """
        load {wait!r}
        def render = (require "erb"; 50.times {{ |n| ERB.new("<%= n %> #{{n}}").result(binding) }})
        def build = Array.new({count}) {{ String.new }}
        [1].eql?([1]) # The first such call allocates, and in ERB it comes only if two keys' random hashes collide.
        render; build
    """
    wait = str(WORKLOADS / "await_all_probes.rb")
    for name, count in (("base", 1000), ("a-checkout-with-a-longer-name", 1000), ("more", 1001)):
        record_checkout(lab, name, source.format(wait=wait, count=count), "--collect", "alloc", "--alloc-exact")
    flags = ("--focus", "#render|#build", "--fail-above", 0, "--min-share", 0)
    assert verdict(lab, "base.pb.gz", "a-checkout-with-a-longer-name.pb.gz", *flags, status=0)["exact"]
    first = verdict(lab, "base.pb.gz", "more.pb.gz", *flags, status=1)["regressions"][0]
    assert "Object#build" in first["function"] and first["new"] - first["base"] == 1
