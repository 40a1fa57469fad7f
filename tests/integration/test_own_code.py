"""`--app`, `--hide` and `--callers`, on profiles whose every value is known and on a real template."""
import json

import pytest

from reports import MS, document, folded, refusal, write
from support import sketch
from support.profiles import Frame, Profile

GEMS = "/usr/local/bundle/gems"
STUB, COMMAND = Frame("<main>", "/opt/bin/puma", 9), Frame("<top (required)>", f"{GEMS}/puma-6.0.0/bin/puma", 3)
SERVE = Frame("Puma::Server#run", f"{GEMS}/puma-6.0.0/lib/server.rb", 20)
INDEX, BLOCK = Frame("Orders#index", "/app/orders.rb", 4), Frame("block in Orders#index", "/app/orders.rb", 5)
TOTAL, AUDIT = Frame("Cart#total", "/app/cart.rb", 8), Frame("Audit#total", "/app/audit.rb", 2)
EACH, NEW = (Frame(name, "/usr/lib/libruby.so.3.4", 0) for name in ("Array#each", "Class#new"))
WHERE, EXEC = (Frame(f"Record#{name}", f"{GEMS}/record-8.0.0/lib/record.rb", 30) for name in ("where", "exec"))
GC, GAP = Frame("Garbage Collection", "", 0), Frame("Truncated Frames", "", 0)
SERVER = [STUB, COMMAND, SERVE]
STACKS = [
    ([*SERVER, INDEX, EACH, BLOCK, TOTAL, WHERE, EXEC], 1),
    ([*SERVER, INDEX, EACH, BLOCK, TOTAL, WHERE], 2),
    ([*SERVER, INDEX, TOTAL], 4),
    ([*SERVER, INDEX, NEW, EXEC], 8),
    ([*SERVER, INDEX, WHERE, EXEC, GC], 16),
    ([*SERVER, EACH], 32),
    ([*SERVER, GAP, EXEC, AUDIT], 64),
]


@pytest.fixture
def desk(unprivileged_lab):
    write(unprivileged_lab.output, [(stack, (cost * MS, 0), {}) for stack, cost in STACKS])
    return unprivileged_lab


def costs(desk, *flags):
    return {stack: value // MS for stack, value in folded(desk, desk.output, *flags).items()}


def test_app_keeps_the_apps_frames_and_the_call_that_they_made(desk):
    assert costs(desk, "--app") == {
        "Orders#index;block in Orders#index;Cart#total;Record#where": 3, "Orders#index;Cart#total": 4,
        "Orders#index;Record#exec": 8, "Orders#index;Garbage Collection": 16, "Puma::Server#run": 32,
        "Truncated Frames;Audit#total": 64}


def test_app_looks_past_method_missing_for_the_call(desk):
    missing = Frame("Record.method_missing", WHERE.file, 9)
    write(desk.output, [([INDEX, missing, WHERE, EXEC], (MS, 0), {}), ([INDEX, missing], (2 * MS, 0), {})])

    assert costs(desk, "--app") == {"Orders#index;Record#where": 1, "Orders#index;Record.method_missing": 2}


def test_with_app_a_line_of_the_apps_is_charged_with_the_libraries_that_it_calls(desk):
    lines = document(desk, desk.output, "--app")["lines"]
    assert {(row["function"], row["line"]): row["self"] // MS for row in lines} == {
        ("Audit#total", 2): 64, ("Puma::Server#run", 20): 32, ("Orders#index", 4): 24, ("Cart#total", 8): 7,
        ("block in Orders#index", 5): 0}


def test_a_hidden_frames_cost_goes_to_its_caller_and_other_filters_still_see_it(desk):
    assert costs(desk, "--hide", "puma|Array", "--hide", "^Record", "--focus", "where") == {
        "Orders#index;block in Orders#index;Cart#total": 3, "Orders#index;Garbage Collection": 16}
    assert costs(desk, "--app", "--hide", "Record|block", "--focus", "Cart") == {"Orders#index;Cart#total": 7}
    assert costs(desk, "--hide", ".") == {"Hidden Frames": 127}


@pytest.mark.parametrize("kind", ["top", "lines", "folded", "html", "json", "speedscope", "firefox", "requires"])
def test_every_format_says_that_frames_are_hidden(desk, kind):
    assert "filtered by --app --hide Cart" in desk.run("report", desk.output, "--app", "--hide", "Cart", "--format",
                                                       kind).stdout


def test_a_saved_profile_keeps_its_totals_and_its_note(desk):
    desk.run("report", desk.output, "--app", "-o", "app.pb.gz")
    assert Profile(desk.folder / "app.pb.gz").total() == 127 * MS
    assert document(desk, "app.pb.gz")["filter"] == "filtered by --app"


def test_app_warns_if_no_frame_is_the_apps(desk):
    assert "no frame is the app's" in desk.run("report", desk.output, "--app", "--ignore", "/app/").stderr
    assert desk.run("report", desk.output, "--app").stderr == ""


@pytest.mark.parametrize("flags, origin", [([], "Record#exec"), (["--app"], "Record#where"),
                                           (["--hide", "Record"], "Cart#total")])
def test_diff_blames_the_innermost_frame_that_is_shown(desk, flags, origin):
    for name, ticks in (("base", 1000), ("new", 4000)):
        sketch.write(desk.folder / name, [([*SERVER, INDEX, TOTAL, WHERE, EXEC], (ticks * MS, ticks), {}),
                                          ([*SERVER, INDEX], (3000 * MS, 3000), {})])
    found = json.loads(desk.run("diff", "base", "new", "--fail-above", 10, *flags, "--format", "json",
                                "-o", "diff.html", status=1).stdout)
    assert found["regressions"][0]["function"] == origin
    assert bool(found["filter"]) == bool(flags)
    assert ("Record#exec" in (desk.folder / "diff.html").read_text()) == (not flags)


def calls(desk, name, *flags):
    found = document(desk, desk.output, "--callers", name, *flags)
    return [[(row["function"], row["file"], row["line"], row["total"] // MS) for row in found[side]]
            for side in ("callers", "callees")]


def test_callers_and_callees_have_the_line_of_the_call_and_its_cost(desk):
    assert calls(desk, "Cart#total") == [
        [("Orders#index", "/app/orders.rb", 4, 4), ("block in Orders#index", "/app/orders.rb", 5, 3)],
        [("Record#where", "/app/cart.rb", 8, 3)]]
    rows = [line.split() for line in desk.run("report", desk.output, "--callers", "Cart#total").stdout.splitlines()]
    assert ["4.00ms", "3.1%", "7.00ms", "5.5%", "Cart#total"] in rows
    assert ["3.00ms", "2.4%", "Record#where", "at", "/app/cart.rb:8"] in rows


def test_a_c_method_calls_at_the_line_that_called_it_and_app_looks_past_it(desk):
    assert calls(desk, BLOCK.name)[0] == [("Array#each", "/app/orders.rb", 4, 3)]
    assert calls(desk, BLOCK.name, "--app")[0] == [("Orders#index", "/app/orders.rb", 4, 3)]


def test_a_recursive_call_counts_once(desk):
    write(desk.output, [([INDEX, TOTAL, TOTAL, TOTAL], (MS, 0), {})])
    recursion = ("Cart#total", "/app/cart.rb", 8, 1)
    assert calls(desk, "Cart#total") == [[recursion, ("Orders#index", "/app/orders.rb", 4, 1)], [recursion]]


def test_a_name_without_its_class_finds_each_method_and_no_block(desk):
    for name, methods in (("total", ["Audit#total", "Cart#total"]), ("index", ["Orders#index"])):
        assert [row["function"] for row in document(desk, desk.output, "--callers", name)["functions"]] == methods


@pytest.mark.parametrize("flags, words", [
    ("--callers cart", 'try "Cart#total"'), ("--callers total --format html", "as a table or as JSON"),
    ("--callers total --group-by pid", "--group-by"), ("--hide (", "--hide: "),
])
def test_what_cannot_be_shown_is_refused(desk, flags, words):
    assert words in refusal(desk, desk.output, *flags.split())


def test_a_real_template_is_the_apps_and_rubys_library_is_not(lab):
    (lab.folder / "page.rb").write_text("""
        require "erb"
        require "set"
        class Page; ERB.new("<%= Set.new(1..500).size %>").def_method(self, "render", "#{__dir__}/page.html.erb"); end
        Page.new.render while Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID) < 0.4
    """)
    whole = lab.record("-r", 499, "--", "/usr/bin/ruby", "page.rb")
    lab.run("report", lab.output, "--app", "-o", "app.pb.gz")
    assert Profile(lab.folder / "app.pb.gz").total() == whole.total()
    assert "<main>;Page#render;Set#initialize" in folded(lab, "app.pb.gz")
