"""The HTML page, in headless Chromium. The profiles are made up, so every figure is known."""
import pytest

from reports import write
from support import sketch
from support.browser import Browser
from support.profiles import Frame

pytestmark = pytest.mark.xdist_group("page")

# As WebDriver spells them.
BACKSPACE, ENTER, ESCAPE, UP, RIGHT, DOWN = "\ue003", "\ue007", "\ue00c", "\ue013", "\ue014", "\ue015"

MAIN = Frame("<main>", "/srv/shop/app.rb", 1)
CART = Frame("Cart#total", "/srv/shop/cart.rb", 12)
RACK = Frame("Rack::Lint#call", "/srv/gems/rack-3.0.8/lib/rack/lint.rb", 30)
SET = Frame("Set#add", "/usr/lib/ruby/3.1.0/set.rb", 520)
GC = Frame("Garbage Collection", "", 0)
MS = 1_000_000
UNITS = {"cpu-time": "nanoseconds", "wall-time": "nanoseconds", "heap-live-size": "bytes"}


def labels(pid, thread, state="had cpu"):
    return {"pid": pid, "process name": "puma", "thread name": thread, "state": state}


SHOP = [
    ([MAIN, CART], [100 * MS, 100 * MS, 2500], labels(10, "main")),
    ([MAIN, CART, SET], [400 * MS, 400 * MS, 0], labels(10, "main")),
    ([MAIN, CART, GC], [100 * MS, 100 * MS, 0], labels(10, "worker")),
    ([MAIN, RACK, SET], [150 * MS, 150 * MS, 0], labels(20, "worker")),
    ([MAIN, RACK, RACK], [250 * MS, 250 * MS, 0], labels(20, "worker")),
    ([MAIN, RACK], [0, 3000 * MS, 0], labels(20, "main", "network")),
]


@pytest.fixture(scope="module")
def chromium():
    browser = Browser()
    yield browser
    browser.close()


@pytest.fixture
def browser(chromium):
    chromium.emulate()
    yield chromium
    assert chromium.complaints() == []


@pytest.fixture
def report(unprivileged_lab, browser):
    def show(stacks, *flags, units=UNITS):
        lab = unprivileged_lab
        lab.run("report", sketch.write(lab.output, stacks, units), "-o", "page.html", *flags)
        browser.open(lab.folder / "page.html")
        return browser
    return show


@pytest.fixture
def diff(unprivileged_lab, browser):
    def show(bases, news, *flags, status=0):
        lab = unprivileged_lab
        for side, runs in (("base", bases), ("new", news)):
            (lab.folder / side).mkdir()
            for number, run in enumerate(runs):
                sketch.write(lab.folder / side / f"{number}.pb.gz",
                             [([MAIN, frame], [ticks * MS, ticks], {}) for frame, ticks in run.items()])
        text = lab.run("diff", "base", "new", "-o", "page.html", *flags, status=status).stdout
        browser.open(lab.folder / "page.html")
        return text.splitlines()
    return show


def test_a_tooltip_gives_the_file_and_the_values_of_a_frame(report):
    page = report(SHOP)
    assert page.text("#total") == "cpu-time: 1.00s"
    assert page.hover(2, 0.59) == "Cart#total App · /srv/shop/cart.rb:12 Total 600.0ms (60.0%) Self 100.0ms (10.0%)"
    assert page.hover(2, 0.61).startswith("Rack::Lint#call Gem")
    assert page.hover(3, 0.55) == ""


def test_a_click_zooms_and_an_ancestor_or_the_button_leads_back(report):
    page = report(SHOP)
    for way_back in (lambda: page.click(0, 0.5), page.find("#reset").click):
        page.click(2, 0.8)
        assert page.hover(2, 0.01).startswith("Rack::Lint#call")
        assert page.hover(3, 0.9).endswith("Of the zoom 37.5%")
        way_back()
        assert page.hover(2, 0.01).startswith("Cart#total")


def test_a_search_counts_each_matching_stack_once_and_fades_the_rest(report):
    page = report(SHOP)
    for query, matched in [("rack::", "40.0% · 400.0ms"), ("set.rb", "55.0% · 550.0ms"), ('"Cart"', "no match"),
                           ("/(/", "not a valid pattern"), ("/cart|set#/", "75.0% · 750.0ms")]:
        page.press(ESCAPE)
        page.press("/")
        page.press(query)
        assert page.text("#matched") == matched
    assert page.pixel(2, 0.3)[3] > 200 > 100 > page.pixel(2, 0.8)[3]


def test_enter_goes_through_the_matches_from_the_widest(report):
    page = report(SHOP)
    page.find("#search").send_keys("Set#")
    for total in ("400.0ms", "150.0ms", "400.0ms"):
        page.press(ENTER)
        assert f"Total {total}" in page.text("#tooltip")


def test_the_inverted_view_gathers_a_leaf_from_all_its_callers(report):
    page = report(SHOP)
    page.find("#view-inverted").click()
    assert page.hover(1, 0.1) == "Set#add Ruby core · /usr/lib/ruby/3.1.0/set.rb:520 Self 550.0ms (55.0%)"
    assert page.hover(2, 0.1).endswith("cart.rb:12 Through here 400.0ms (40.0%)")
    assert page.hover(2, 0.5).endswith("lint.rb:30 Through here 150.0ms (15.0%)")


def test_the_inverted_root_includes_samples_without_a_stack(report):
    page = report([([MAIN, CART], [300 * MS, 0, 0], {}), ([], [100 * MS, 0, 0], {})])
    page.find("#view-inverted").click()
    assert page.hover(0, 0.5).endswith("Total 400.0ms (100.0%)")


def test_the_table_counts_recursion_once_sorts_and_leads_to_the_graph(report):
    page = report(SHOP)
    page.find("#view-table").click()
    assert [row[:5] for row in page.cells("#table")[:2]] == [["550.0ms", "55.0%", "550.0ms", "55.0%", SET.name],
                                                             ["250.0ms", "25.0%", "400.0ms", "40.0%", RACK.name]]
    by_total = [MAIN.name, CART.name, SET.name, RACK.name, GC.name]
    for expected in (by_total, by_total[::-1]):
        page.find("#table th:nth-child(3) button").click()
        assert [row[4] for row in page.cells("#table")] == expected
    page.find("#table td button").click()
    assert page.text("#matched") == "10.0% · 100.0ms"
    assert page.text("#tooltip").startswith(GC.name)


def test_it_starts_on_the_chosen_type_and_keeps_its_zoom_in_another(report):
    page = report(SHOP, "--type", "wall-time")
    assert page.text("#total") == "wall-time: 4.00s"
    page.click(2, 0.1)
    page.choose("#type", "cpu-time")
    assert "lint.rb:30 Total 400.0ms" in page.hover(2, 0.01)
    page.choose("#type", "heap-live-size")
    assert "cart.rb:12 Total 2.50kB (100.0%)" in page.hover(2, 0.01)


def test_filters_by_process_thread_and_state_combine(report):
    page = report(SHOP, "--type", "wall-time")
    for menu, option, total in [("#process", "20 puma", "3.40s"), ("#state", "had cpu", "400.0ms"),
                                ("#process", "all", "1.00s"), ("#thread", "worker", "500.0ms")]:
        page.choose(menu, option)
        assert page.text("#total") == f"wall-time: {total}"
    page.choose("#type", "heap-live-size")
    assert page.text("#empty") == "There are no samples of heap-live-size that pass these filters."


def test_each_kind_of_code_has_the_colour_of_its_legend(report):
    page = report(SHOP)
    assert page.text("#legend") == "App 10.0% Gem 25.0% Ruby core 55.0% GC 10.0% Other 0.0%"
    swatches = page.script(r"""return [...document.querySelectorAll('#legend .swatch')]
        .map(swatch => getComputedStyle(swatch).backgroundColor.match(/\d+/g).map(Number))""")
    assert len({tuple(swatch) for swatch in swatches}) == 5
    for swatch, place in zip(swatches, [(2, 0.3), (2, 0.8), (3, 0.2), (3, 0.45)]):
        assert page.pixel(*place)[:3] == pytest.approx(swatch, abs=3)


def test_the_theme_follows_the_system_until_it_is_switched(report):
    page = report(SHOP)
    light = page.pixel(2, 0.3)
    page.emulate("dark")
    page.settle()
    assert sum(page.pixel(2, 0.3)) < sum(light)
    assert page.script("return getComputedStyle(document.body).colorScheme") == "dark"
    page.find("#theme").click()
    assert page.pixel(2, 0.3) == light


def test_the_keys_move_zoom_and_change_the_view(report):
    page = report(SHOP)
    page.press(DOWN, DOWN, DOWN, DOWN, UP, RIGHT, ENTER, DOWN)
    assert page.text("#tooltip").endswith("Of the zoom 62.5%")
    page.press(BACKSPACE)
    assert page.text("#tooltip").startswith("<main>")
    page.press(ESCAPE)
    assert not page.find("#reset").is_enabled()
    page.press("3")
    assert page.find("#table").is_displayed()


def test_the_canvas_has_a_pixel_for_each_of_the_screen(report, browser):
    browser.emulate(pixel_ratio=2)
    page = report(SHOP)
    canvas = page.find("#canvas")
    assert canvas.get_property("width") == 2 * canvas.get_property("clientWidth")
    assert page.pixel(3, 0.45)[3] > 0 == page.pixel(3, 0.55)[3]


def test_a_profile_without_samples_says_so(report):
    assert report([], "--no-idle").text("#empty") == "There are no samples of cpu-time."


def test_negative_values_are_left_out_with_a_note(report):
    page = report([([CART], [5, 1], {}), ([RACK], [-3, 1], {})], units=sketch.CPU)
    assert (page.text("#total"), page.text("#facts")) == ("cpu-time: 5ns", "negative values are left out")


def test_a_filtered_page_says_so(report):
    assert not report(SHOP).find("#filter").is_displayed()
    assert report(SHOP, "--focus", "Cart").text("#filter").lower() == "filtered by --focus cart"


def test_estimates_have_their_margins_in_every_view(unprivileged_lab, browser):
    lab = unprivileged_lab
    stacks = [([MAIN, caller, SET], [ticks * 10 * MS, ticks], {}) for caller, ticks in ((CART, 64), (RACK, 36))]
    write(lab.output, stacks, sketch.CPU, comments=["profiler=rbprof-bpf 1.0"])
    lab.run("report", lab.output, "-o", "page.html")
    browser.open(lab.folder / "page.html")
    assert browser.text("#total") == "cpu-time: 1.00s ±0.20s"
    assert browser.hover(2, 0.1).endswith("Total 640ms ±160ms (64%) Self 0 (0.0%)")
    browser.find("#search").send_keys("Rack")
    assert browser.text("#matched") == "36% · 360ms ±120ms"
    browser.press(ESCAPE)
    browser.press("2")
    assert browser.hover(2, 0.9).endswith("Through here 360ms ±120ms (36%)")
    browser.press("3")
    assert browser.cells("#table")[0][:2] == ["1.00s ±0.20s", "100.0%"]


def test_names_stay_text(report):
    shown = {"</script><h2>x</h2>": None, "<!--<script>": None, "@SCRIPT@ $& \\ \"'": None, "__proto__": None,
             "集計😀": None, "a\nb": r"a\x0Ab", "\x1b[31m": r"\x1B[31m", "a\u2028b": r"a\u2028b"}
    page = report([([Frame(name, name, 1)], [100 - index], {"thread name": name}) for index, name in enumerate(shown)],
                  units={"</script>": "<!--"})
    expected = [text or name for name, text in shown.items()]
    assert page.hover(1, 0.01).startswith(expected[0])
    page.press("3")
    assert [row[4:] for row in page.cells("#table")] == [[text, f"{text}:1"] for text in expected]
    page.choose("#thread", "<!--")
    assert page.text("#total") == "</script>: 99"
    assert page.script("return [document.scripts.length, document.querySelector('h2')]") == [2, None]


def test_the_page_is_one_file_and_may_load_nothing(report, unprivileged_lab):
    page = report(SHOP)
    assert (unprivileged_lab.folder / "page.html").read_text().startswith("<!doctype html>")
    assert page.script("return document.querySelectorAll('[src], [href]').length") == 0
    page.driver.execute_async_script("Object.assign(new Image(), {onerror: () => arguments[0](), src: 'other.png'})")
    assert "default-src 'none'" in " ".join(page.complaints())


def test_a_very_deep_stack_can_be_scrolled_to_its_leaf(report):
    page = report([([MAIN, *[CART, RACK] * 10_000, SET], [MS, 1], {})], units=sketch.CPU)
    while page.script("const before = graph.scrollTop; graph.scrollTop = 1e9; return graph.scrollTop > before"):
        page.settle()
    assert page.hover(20_002, 0.5).startswith(SET.name)
    page.click(20_002, 0.5)
    page.press("2")
    assert page.hover(1, 0.5).startswith(SET.name)
    page.press("3")
    assert [row[3] for row in page.cells("#table")] == ["100.0%"] * 4


def test_thousands_of_stacks_add_up_in_every_view(report):
    stacks = list(sketch.many_stacks(5000, methods=2000))
    page = report(stacks, "--type", "cpu-samples", units=sketch.CPU)
    under = sum(values[1] for frames, values, _ in stacks if any(frame.name.startswith("Part7#") for frame in frames))
    page.find("#search").send_keys("Part7#")
    assert page.text("#matched").endswith(f"· {under:,}")
    page.press(ESCAPE)
    page.press("2")
    assert "too narrow to draw" in page.hover(1, 0.99)
    page.press("3")
    batch = len(page.cells("#table"))
    page.find("#more").click()
    assert len(page.cells("#table")) == 2 * batch


def test_record_writes_a_page_directly(lab, browser):
    lab.run("record", "-o", "page.html", "--", "/usr/bin/ruby", "-e",
            "def spin = (nil while Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID) < 0.4); spin")
    browser.open(lab.folder / "page.html")
    browser.press("3")
    assert browser.text("#total").startswith("cpu-time")
    names = [row[4] for row in browser.cells("#table")]
    assert names.count("Object#spin") == names.count("Process.clock_gettime") == 1


def test_a_diff_shows_its_verdict_with_growth_in_red_and_what_is_gone_in_blue(diff, browser):
    text = diff([{CART: 1000, RACK: 1000, SET: 1000}], [{CART: 4000, RACK: 1000}], "--fail-above", "10%", status=1)
    assert (browser.text("#headline"), browser.text("#method")) == (text[0], text[-1])
    assert browser.cells("#findings")[0][:4] == [CART.name, "1.00s", "4.00s", "+300.0%"]
    assert browser.hover(2, 0.3).endswith("Base 1.00s New 4.00s Change +3.00s (+300.0%)")
    assert browser.hover(2, 0.95).endswith("set.rb:520 Base 1.00s New 0 Change -1.00s (gone)")
    redness = [red - blue for red, _, blue, _ in (browser.pixel(2, across) for across in (0.3, 0.75, 0.95))]
    assert redness[0] > 100 and abs(redness[1]) < 20 and redness[2] < -100
    browser.choose("#widths", "new")
    assert browser.hover(2, 0.95).startswith(RACK.name)
    browser.find("#view-table").click()
    assert [row[0] for row in browser.cells("#table")] == ["+3.00s", "0", "0", "-1.00s"]


def test_a_diff_draws_the_mean_of_runs_as_the_verdict_scales_them(diff, browser):
    moved = CART._replace(file="/ci/head/basket.rb", line=40)
    diff([{CART: 400, RACK: 600}, {CART: 1200, RACK: 1800}], [{moved: 3000, RACK: 3000}], "--normalize")
    assert browser.hover(2, 0.9).endswith("basket.rb:40 Base 800.0ms New 1.20s Change +400.0ms (+50.0%)")
    assert [CART.name, "800.0ms", "1.20s"] in [row[:3] for row in browser.cells("#findings")]


def test_a_diff_with_too_few_samples_gives_the_reason(diff, browser):
    diff([{CART: 10}], [{CART: 20}], status=3)
    assert browser.text("#headline").startswith("Too few samples to decide")
    assert not browser.find("#findings").is_displayed()
