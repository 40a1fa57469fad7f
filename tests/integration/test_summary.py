"""The findings that `record` and `report --format summary` print."""
import json
import os
import re
import subprocess
import unicodedata

import pytest

from cue import record_on_cue
from estimates import assert_near
from lab import BINARY, PATIENCE
from oracle import UNTHROTTLED
from reports import MS, SECOND, refusal, write
from support.profiles import Frame

UNITS = {"cpu-time": "nanoseconds", "cpu-samples": "count", "wall-time": "nanoseconds", "wait-count": "count"}
OURS = ["profiler=rbprof-bpf 1.0", "waits=exact"]
AMOUNT = r"[\d.]+m?s ±[\d.]+m?s"
ADAPTERS = "ActiveRecord::ConnectionAdapters::"


def app(name, place):
    file, line = place.split(":")
    return Frame(name, f"/srv/shop/app/{file}", int(line))


def gem(name):
    return Frame(name, "/gems/library-1.0.0/lib/library.rb", 7)


def core(name):
    return Frame(name, "/usr/lib/libruby.so.3.4", 0)


DISPATCH = gem("ActionController::Metal#dispatch")
QUERY = [gem("ActiveRecord::Calculations#count"), gem(f"{ADAPTERS}PostgreSQLAdapter#exec_no_cache"),
         Frame("PG::Connection#exec_params", "/gems/pg-1.5.0/lib/pg_ext.so", 0)]
HTTP = [Frame("Net::HTTP.get", "/usr/lib/ruby/3.4.0/net/http.rb", 9), core("IO#wait_readable")]
TRANSACTION = gem(f"{ADAPTERS}TransactionManager#within_new_transaction")
POOL = [gem("ActiveRecord::Base.transaction"), gem(f"block in {ADAPTERS}ConnectionPool::Queue#wait_poll"),
        core("Thread::ConditionVariable#wait")]
INDEX = app("BooksController#index", "controllers/books_controller.rb:4")
LOOP = [INDEX, core("Array#each"), app("block in BooksController#index", "controllers/books_controller.rb:5")]
SPAM = [app("Review#spam?", "models/review.rb:10"), core("Regexp#match?")]
RATE = app("Carrier.rate", "models/carrier.rb:10")
PAY = app("Order#pay", "models/order.rb:6")
CHECK = app("Stock#check!", "models/stock.rb:28")


def row(frames, seconds, state="had cpu", endpoint="BooksController#index", waits=0, thread="puma srv tp 001",
        **labels):
    wall = round(seconds * SECOND)
    cpu = wall if state == "had cpu" else 0
    labels = {"pid": 7, "thread name": thread, "state": state,
              **{key.replace("_", " "): value for key, value in labels.items()}}
    if endpoint:
        labels |= {"trace endpoint": endpoint, "request id": 1}
    return [DISPATCH, *frames], (cpu, cpu // (10 * MS), wall, waits), labels


SHOP = [
    row(LOOP + QUERY, 2, "network", waits=4000, peer="10.0.0.2:5432"),
    row(LOOP + QUERY, 3),
    row([*LOOP, *QUERY, Frame("Garbage Collection", "", 0)], 1, event="gc"),
    row(LOOP + QUERY, 14, "waiting for gvl", gvl_holder="puma srv tp 002"),
    row(SPAM, 8, endpoint="ReviewsController#index", thread="puma srv tp 002"),
    row([RATE, *HTTP], 30, "network", "GET /rates/:id", 100, peer="10.0.0.9:443"),
    row([PAY, *POOL], 25, "waiting", "OrdersController#create", 50),
    row([CHECK], 1.8, endpoint="StockJob"),
    row([CHECK, core("Kernel#raise"), core("Exception.new")], 0.2, endpoint="StockJob"),
    row([core("Thread::ConditionVariable#wait")], 500, "waiting", None, 90),
]


def summary(lab, rows, *arguments, comments=(), name="shop.pb.gz", units=None):
    write(lab.folder / name, rows, units or UNITS, comments=[*OURS, *comments])
    return lab.run("report", "--format", "summary", *arguments, f"./{name}" if name[0] == "-" else name).stdout


def line_of(text, start):
    (line,) = (line for line in text.splitlines() if line.startswith(start))
    return line


def commands_of(text):
    return re.findall(r"^  \$ (.*)", text, re.MULTILINE)


def output_of(lab, command):
    """As a user's shell runs it."""
    done = subprocess.run(["sh", "-c", command], cwd=lab.folder, capture_output=True, text=True, timeout=PATIENCE,
                          env={**lab.env, "PATH": f"{BINARY.parent}{os.pathsep}{lab.env['PATH']}"})
    assert (done.returncode, done.stderr) == (0, ""), command
    return done.stdout


def assert_commands_show_the_figures(lab, text):
    """Gives how many it found. A row of a table must be found beside its name, and any other figure at least once."""
    found = 0
    for findings, command in re.findall(r"((?:^(?!  \$ ).*\n)+)  \$ (.*)", text.split("\n", 1)[1], re.MULTILINE):
        output = output_of(lab, command)
        for line in findings.splitlines():
            row = re.match(rf" +({AMOUNT}) +[\d.]+%(?: +\d+%)*  …?([^\s,]+)", line)
            sentence = re.match(rf"(?!Threads' wall)[A-Z][\w+ ]*: \D*({AMOUNT})", line)
            if row:
                assert re.search(rf" {re.escape(row[1])} .*{re.escape(row[2])}", output), f"{line}\n{output}"
            elif sentence:
                assert f" {sentence[1]} " in output, f"{line}\n{output}"
            found += bool(row or sentence)
    return found


def assert_one_screen(text):
    lines = [line for line in text.splitlines() if not line.startswith(("warning:", "lost: "))]
    assert len(lines) <= 30, text
    for line in lines:
        columns = sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in line)
        assert line.isprintable() and (columns <= 120 or line.startswith("  $ ")), line


def test_endpoints_are_ranked_by_wall_time_and_split_by_what_they_did(lab):
    rows = re.findall(r"^ +([\d.]+)s ±\S+ +[\d.]+%((?: +\d+%){5})  (.*)", summary(lab, SHOP), re.MULTILINE)

    assert [(name, float(seconds), split.split()) for seconds, split, name in rows] == [
        ("GET /rates/:id  other: network 100%", 30, ["0%", "0%", "0%", "0%", "100%"]),
        ("OrdersController#create  other: pool 100%", 25, ["0%", "0%", "0%", "0%", "100%"]),
        ("BooksController#index", 20, ["15%", "5%", "70%", "10%", "0%"]),
        ("ReviewsController#index", 8, ["100%", "0%", "0%", "0%", "0%"]),
        ("StockJob", 2, ["100%", "0%", "0%", "0%", "0%"]),
    ]


def test_each_kind_of_trouble_is_named_with_its_figure_and_its_line(lab):
    text = summary(lab, SHOP, comments=["jit.7=YJIT"])

    assert_one_screen(text)
    for pattern in (
        r"\A14.0s ±0.7s of CPU time in 10.00s, 7.1% ±1.4% of it in GC. YJIT is on.$",
        r"^ +8.0s ±0.6s .* app/models/review.rb:10 \(Review#spam\?\), in Regexp#match\?$",
        r"^N\+1 queries: 2.0+s ±\S+ in 4,000 waits of 500\S*us on the database, in a loop at .*books_controller.rb:5",
        r"^Slow calls: 30.0+s ±\S+ in 100 waits of 300\S*ms on 10.0.0.9:443 at app/models/carrier.rb:10, in Net::HTTP",
        r"^Starved connection pool: 25.0+s ±\S+ in 50 waits of 500\S*ms, at app/models/order.rb:6$",
        r"^Raising exceptions: 2.00s ±0.28s, 14.3% ±1.9% of CPU time, at app/models/stock.rb:28$",
        r"^GVL: threads waited 14.0s ±0.7s, 16.5% ±0.7% of request time. Try fewer threads in Puma",
        r"^  The threads that held it spent 100.0% of their CPU time at app/models/review.rb:10, in Regexp#match\?$",
    ):
        assert re.search(pattern, text, re.MULTILINE), f"{pattern}\n{text}"


@pytest.mark.parametrize("name", ["shop.pb.gz", "-it's `a` $HOME ~ {x,y}.pb.gz"])
def test_the_command_under_a_finding_shows_the_same_figure(lab, name):
    # The same frames and lines in other states and outside requests, which a looser filter would count too.
    text = summary(lab, [*SHOP, row([PAY, *POOL], 3, "waiting for gvl", "OrdersController#create"),
                         row([CHECK, Frame("Garbage Collection", "", 0)], 0.5, endpoint="StockJob", event="gc"),
                         row(SPAM, 4, "waiting for gvl", None), row([RATE, *HTTP], 9, "network", None, 3)], name=name)

    assert assert_commands_show_the_figures(lab, text) >= 14


def test_a_starved_pool_names_the_wait_that_keeps_its_connections(lab):
    text = summary(lab, [*SHOP, row([PAY, TRANSACTION, RATE, *HTTP], 20, "network", "OrdersController#create", 40)])

    assert re.search(r"through 20.0+s .* at app/models/carrier.rb:10$", line_of(text, "  Transactions kept"))
    assert "Transactions kept" not in summary(lab, SHOP)


@pytest.mark.parametrize("counted, expected", [
    (20, r"N\+1 queries: .* in about 4,000 waits of 1\S*ms"),
    (2, r"Possible N\+1 queries: .* of waits on the database, in a loop"),
])
def test_polled_waits_are_taken_to_be_as_long_as_enough_counted_ones(lab, counted, expected):
    text = summary(lab, [row(LOOP + QUERY, counted / 1000, "network", waits=counted),
                         row(LOOP + QUERY, 4.03, "network", polled="true")])

    assert re.search(f"^{expected}", text, re.MULTILINE)


@pytest.mark.parametrize("other_seconds", [0, 1])
def test_a_query_is_given_with_its_statement(lab, other_seconds):
    text = summary(lab, [row(LOOP + QUERY, 2, "network", waits=4000, sql="SELECT \x1b[2J" + "a, " * 99),
                         row(LOOP + QUERY, other_seconds, "network", waits=other_seconds, sql="BEGIN")])

    assert_one_screen(text)
    assert line_of(text, "  SELECT ") and ("--group-by sql" in text) == (other_seconds == 0)
    assert assert_commands_show_the_figures(lab, text) == 2


def test_activities_are_groups_and_filters(lab):
    write(lab.output, SHOP, UNITS, comments=OURS)

    def seconds(*flags):
        return json.loads(lab.run("report", lab.output, "--type", "wall", "--format", "json", *flags).stdout)

    groups = {group["name"]: group["total"] / SECOND for group in seconds("--group-by", "activity", "--app")["groups"]}
    assert groups == {"idle": 500, "network": 30, "pool": 25, "gvl": 14, "cpu": 11, "database": 2, "exceptions": 2,
                      "gc": 1}
    for flags, total in ((["Database, pool"], 27), (["busy"], 85), (["idle,gc", "--activity", "busy"], 1)):
        assert seconds("--activity", *flags)["total"] == total * SECOND
    for wrong in ("db", "", "cpu,"):
        assert "database,pool" in refusal(lab, lab.output, "--activity", wrong)


def test_filters_narrow_the_findings_and_are_part_of_their_commands(lab):
    text = summary(lab, SHOP, "--label", "trace endpoint=~^Books|`")

    assert "N+1 queries" in text and "Slow calls" not in text and line_of(text, "filtered by --label")
    assert "held it" not in text, "the holder's samples were filtered out"
    assert all("Review" not in output_of(lab, command) for command in commands_of(text))


@pytest.mark.parametrize("frames, state, waits, expected", [
    ([INDEX, *QUERY], "network", 4000, "Many short waits: .* on the database at "),
    ([INDEX, gem("ActiveRecord::Delegation#each"), *QUERY], "network", 4000, "Many short waits: "),
    ([INDEX, core("Array#map"), *QUERY], "network", 4000, r"N\+1 queries: "),
    ([INDEX, gem("ActionView::CollectionRenderer#collection_with_template"), app("_row", "views/_row.erb:1"), *QUERY],
     "network", 4000, r"N\+1 queries: .* app/views/_row.erb:1"),
    ([*LOOP, DISPATCH, INDEX, *QUERY], "network", 4000, "Many short waits: "),
    ([INDEX, *QUERY], "network", 5, "Slow queries: .* on the database"),
    ([INDEX, gem("Mysql2::Client#query"), core("IO#wait_readable")], "network", 5, "Slow queries: "),
    ([*LOOP, *QUERY], "network", 0, r"Possible N\+1 queries: .* of waits on the database, in a loop"),
    ([*LOOP, *QUERY], "network", 100, r"N\+1 queries: .* 100 waits of 20\S*ms on the database, in a loop"),
    ([INDEX, *QUERY], "network", 0, "Waits: .* of waits on the database at "),
    ([*LOOP, gem("RedisClient#call"), core("IO#wait_readable")], "network", 4000,
     "Many short waits: .* on 10.0.0.2:5432, in a loop"),
    ([INDEX, TRANSACTION, INDEX, *HTTP], "network", 5, "Slow calls: .* on 10.0.0.2:5432, in a transaction"),
    ([INDEX, TRANSACTION, gem("Uploader#upload"), *HTTP], "network", 5, "Slow calls: "),
    ([INDEX, gem("ConnectionPool#checkout"), gem("ConnectionPool::TimedStack#pop"), core("Thread::Mutex#sleep")],
     "waiting", 5, "Starved connection pool"),
    ([INDEX, gem("Poller#wait"), gem("ConnectionPool::TimedStack#pop"), core("Thread::Mutex#sleep")], "waiting", 5,
     "Waits: "),
    ([INDEX, gem("ConnectionPool#with"), INDEX, core("Thread::Queue#pop")], "waiting", 5, "Waits: "),
    ([INDEX, core("Monitor#synchronize")], "blocked", 5, "Waits: .* on a lock .* in Monitor#synchronize"),
])
def test_a_wait_is_named_by_the_frames_that_it_is_under_and_not_by_its_port(lab, frames, state, waits, expected):
    text = summary(lab, [row(frames, 2, state, waits=waits, **{"peer": "10.0.0.2:5432"} if state == "network" else {})])

    (finding,) = re.findall(r"^[A-Z][\w+ ]*: .*", text, re.MULTILINE)
    assert re.match(expected, finding)


def test_what_is_small_uncertain_or_idle_is_left_out(lab):
    text = summary(lab, [
        row(SPAM, 10),
        row([CHECK, core("Kernel#raise")], 0.1),
        row([INDEX, *HTTP], 0.1, "network", waits=1),
        row([INDEX], 0.03, endpoint="RareController#show"),
        row([gem("Sidekiq::BasicFetch#retrieve_work"), core("IO#wait_readable")], 100, "network", None, 50),
    ])

    assert "Regexp#match?" in text
    assert not re.search("Raising|Slow|Waits|Rare|JIT", text)


@pytest.mark.parametrize("others, is_found", [([], True), ([row(SPAM, 1)], False)], ids=["script", "server"])
def test_the_main_thread_of_a_script_is_not_idle_while_it_sleeps_or_runs_a_command(lab, others, is_found):
    text = summary(lab, [row([CHECK, core("Kernel#sleep")], 3, "sleeping", None, 2, thread_id="7"),
                         row([PAY, core("Kernel#system")], 4, "waiting", None, 1, thread_id="7"),
                         row([RATE, core("Kernel#sleep")], 9, "sleeping", None, 9, thread_id="8"), *others])

    calls = re.findall(r"^Waits: .* at app/models/(.*)", text, re.MULTILINE)
    assert calls == ["order.rb:6, in Kernel#system", "stock.rb:28, in Kernel#sleep"] * is_found
    assert assert_commands_show_the_figures(lab, text) >= 2


def test_a_line_that_seldom_raises_is_not_charged_to_exceptions(lab):
    assert "Raising" not in summary(lab, [row([CHECK], 10), row([CHECK, core("Kernel#raise")], 0.01)])


def test_a_conversion_that_raises_is_charged_to_exceptions_though_little_of_it_shows(lab):
    convert = [CHECK, core("Kernel#Integer")]
    text = summary(lab, [row(convert, 3), row([*convert, core("Exception#initialize")], 0.01)])

    assert line_of(text, "Raising").startswith("Raising exceptions: 3.0")


def test_the_gvl_is_blamed_on_the_thread_that_was_waited_for_and_not_on_the_busiest(lab):
    text = summary(lab, [row([INDEX], 9, endpoint=None, thread="busy"), row(SPAM, 1, endpoint=None, thread="holder"),
                         row([CHECK], 1, "waiting for gvl", None, thread="victim", gvl_holder="holder")])

    assert line_of(text, "GVL").endswith("of busy time") and "review.rb:10" in line_of(text, "  The threads that held")


@pytest.mark.parametrize("for_gvl, for_cpu, ending", [
    (0.2, 0, "Puma's threads hardly slow each other"),
    (0.8, 0, "of request time"),
    (5, 1, "and more workers"),
    (5, 20, "while the CPUs were too few"),
])
def test_the_advice_on_pumas_threads_follows_the_waits_for_the_gvl_and_for_a_cpu(lab, for_gvl, for_cpu, ending):
    text = summary(lab, [row(SPAM, 10), row(SPAM, for_gvl, "waiting for gvl", gvl_holder="puma srv tp 001"),
                         row(SPAM, for_cpu, "waiting for cpu")])

    assert line_of(text, "GVL").endswith(ending) and ("held it" in text) == ("hardly" not in ending)


@pytest.mark.parametrize("comments, expected", [
    (["jit.7=none", "jit.8=none"], "s. No JIT is on."),
    (["jit.7=ZJIT", "jit.7=none", "jit.8=none"], "s. ZJIT is on in the processes that used 75% of it."),
    (["jit.8=none"], "in 10.00s"),
])
def test_the_jit_is_named_if_it_is_known_for_most_of_the_cpu_time(lab, comments, expected):
    text = summary(lab, [row(SPAM, 3), row(SPAM, 1, pid=8)], comments=comments)

    assert text.splitlines()[0].endswith(expected)


@pytest.mark.parametrize("kind, heading", [("cpu-time", " CPU time  "), ("wall-time", "wall time  ")])
def test_either_kind_of_time_alone_gives_endpoints_and_lines(lab, kind, heading):
    column = list(UNITS).index(kind)
    text = summary(lab, [(frames, [values[column]], labels) for frames, values, labels in SHOP],
                   units={kind: "nanoseconds"})

    assert re.search(f"^{heading}.*endpoints", text, re.MULTILINE) and "review.rb:10" in text and "Raising" in text
    assert assert_commands_show_the_figures(lab, text) >= 7


def test_hundreds_of_endpoints_and_names_of_any_length_fit_one_screen(lab):
    def crowd(number):
        name = f"\x1b[2J{'書' * 200}{number}"
        line = app(f"Shop#{name}", f"{name}.rb:1")
        weight = 100 if number < 5 else 1
        yield row([line, gem(name)], weight, endpoint=name, pid=number)
        yield row([line, core("Array#each"), line, *QUERY], weight, "network", name, 20_000, pid=number)
        yield row([line, gem(name), *HTTP], weight, "network", name, 3, peer=name, pid=number)
        for state in ("sleeping", "blocked", "disk", "waiting for gvl", "waiting for cpu"):
            yield row([line, gem(name)], weight, state, name, 3, pid=number)

    text = summary(lab, [each for number in range(300) for each in crowd(number)], comments=["lost.unreadable=3"])

    assert_one_screen(text)
    assert re.search(r"\(and 29\d more\)", text) and text.endswith("lost: unreadable=3\n")
    assert all(output_of(lab, command) for command in commands_of(text))


def test_a_summary_of_groups_or_of_stacks_with_hidden_frames_is_refused(lab):
    write(lab.output, SHOP, UNITS)

    assert "whole stacks" in refusal(lab, "--format", "summary", "--app", lab.output)
    assert "--label" in refusal(lab, "--format", "summary", "--group-by", "pid", lab.output)


def test_a_recording_prints_the_findings_that_report_gives_for_its_file(lab):
    printed = lab.run("record", "-o", "my app.pb.gz", "--", *lab.ruby("gvl.rb holders")).stderr
    reported = lab.run("report", "--format", "summary", "my app.pb.gz").stdout

    assert_one_screen(printed)
    assert reported.split("hottest methods")[0] in printed and line_of(printed, "GVL: threads waited")
    assert assert_commands_show_the_figures(lab, printed) >= 2


@pytest.mark.parametrize("options, has_commands", [("-o out.html", False), ("--period 100ms -o out -c all", True)])
def test_a_recording_gives_commands_only_for_what_report_can_read(lab, options, has_commands):
    printed = lab.run("record", *options.split(), "--rate", 997, "--", *lab.ruby("brief.rb 0.3")).stderr

    assert_one_screen(printed)
    assert "Object#burn" in printed and bool(commands_of(printed)) == has_commands
    assert all(output_of(lab, command) for command in commands_of(printed))


@pytest.mark.parametrize("variant", ("2.7.2", "3.4.8"))
@pytest.mark.statistical
def test_the_time_of_raising_is_found_though_raise_has_left_the_stack(lab, variant):
    record_on_cue(lab, *UNTHROTTLED, "--rate", 5000, "--", *lab.ruby("exceptions.rb", variant))
    text = lab.run("report", "--format", "summary", lab.output).stdout

    share = float(re.search(r"Raising exceptions: .*?, ([\d.]+)%.* at .*exceptions.rb:", text)[1]) / 100
    # The rest is the unwinding, the rescue and the collection of the exceptions.
    assert_near(share, 0.75 * lab.truth()["share"], rel=0.33)
