"""The HTML page, in headless Chromium and Firefox. Its figures are known, or are compared with `report`'s."""
import functools
import random
import re
from pathlib import Path

import pytest

from lab import wait_for
from reports import SECOND, START, document, write
from support import sketch
from support.browser import Browser
from support.profiles import Frame

pytestmark = pytest.mark.xdist_group("page")

# As WebDriver spells them.
BACKSPACE, TAB, ENTER, ESCAPE, UP, RIGHT, DOWN = "\ue003", "\ue004", "\ue007", "\ue00c", "\ue013", "\ue014", "\ue015"

MAIN = Frame("<main>", "/srv/shop/app.rb", 1)
CART = Frame("Cart#total", "/srv/shop/cart.rb", 12)
RACK = Frame("Rack::Lint#call", "/srv/gems/rack-3.0.8/lib/rack/lint.rb", 30)
SET = Frame("Set#add", "/usr/lib/ruby/3.1.0/set.rb", 520)
GC = Frame("Garbage Collection", "", 0)
RUBY = "/usr/lib/libruby.so.3.1"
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


UNFOLDED = "view=flame&app=0"
in_both = pytest.mark.parametrize("browser", ["chromium", "firefox"], indirect=True)


@pytest.fixture(scope="module")
def browsers():
    """Each is started once, when it is first asked for."""
    started = []
    yield functools.cache(lambda kind: started.append(Browser(kind=kind)) or started[-1])
    for each in started:
        each.close()


@pytest.fixture
def browser(browsers, request):
    chosen = browsers(getattr(request, "param", "chromium"))
    chosen.emulate()
    yield chosen
    assert chosen.complaints() == []


@pytest.fixture
def desk(unprivileged_lab):
    return unprivileged_lab


@pytest.fixture
def show(desk, browser):
    def open_page(*arguments, view=""):
        desk.run("report", *arguments, "-o", "page.html")
        browser.open(desk.folder / "page.html", view)
        return browser
    return open_page


@pytest.fixture
def report(desk, show):
    return lambda stacks, *flags, units=UNITS, view=UNFOLDED: show(sketch.write(desk.output, stacks, units), *flags,
                                                                   view=view)


@pytest.fixture
def diff(unprivileged_lab, browser):
    def show(bases, news, *flags, status=0, names=lambda side, frame: {}):
        lab = unprivileged_lab
        for side, runs in (("base", bases), ("new", news)):
            (lab.folder / side).mkdir()
            for number, run in enumerate(runs):
                sketch.write(lab.folder / side / f"{number}.pb.gz",
                             [([MAIN, frame], [ticks * MS, ticks], names(side, frame))
                              for frame, ticks in run.items()])
        text = lab.run("diff", "base", "new", "-o", "page.html", *flags, status=status).stdout
        browser.open(lab.folder / "page.html")
        return text.splitlines()
    return show


def test_a_tooltip_gives_the_file_and_the_values_of_a_frame(report):
    page = report(SHOP)
    assert page.text("#total") == "cpu-time: 1.00s"
    assert page.hover(2, 0.59) == ("Cart#total App · /srv/shop/cart.rb Total 600.0ms (60.0%) Self 100.0ms (10.0%) "
                                   "At srv/shop/cart.rb:12")
    assert page.hover(2, 0.61).startswith("Rack::Lint#call Gem")
    assert page.hover(3, 0.55) == ""


@in_both
def test_a_click_zooms_and_an_ancestor_or_the_button_leads_back(report):
    page = report(SHOP)
    for way_back in (lambda: page.click(0, 0.5), page.find("#reset").click):
        page.click(2, 0.8)
        assert page.hover(2, 0.01).startswith("Rack::Lint#call")
        assert "Of the zoom 37.5%" in page.hover(3, 0.9)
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
    assert page.hover(1, 0.1).startswith("Set#add Ruby core · /usr/lib/ruby/3.1.0/set.rb Self 550.0ms (55.0%)")
    assert page.hover(2, 0.1).endswith("cart.rb Through here 400.0ms (40.0%) At srv/shop/cart.rb:12")
    assert "lint.rb Through here 150.0ms (15.0%)" in page.hover(2, 0.5)


def test_the_inverted_view_of_a_method_has_the_callers_under_which_it_is_not_the_leaf(report):
    page = report([([MAIN, CART], [100, 0, 0], {}), ([RACK, CART, SET], [300, 0, 0], {})], view="view=inverted&app=0")
    page.click(1, 0.9)
    assert page.text("#zoomed") == "Cart#total Self 100ns (25.0%)"
    page.button("All callers").click()
    assert page.text("#zoomed") == "Cart#total Total 400ns (100.0%)"
    assert [page.hover(2, across).split()[0] for across in (0.7, 0.8)] == [RACK.name, MAIN.name]


def test_a_frame_gives_the_lines_that_ran_in_that_place_and_not_those_of_its_namesake(report):
    early, late, later = (Frame("block in Cart#total", CART.file, line) for line in (13, 40, 41))
    page = report([([CART, early], [600, 0, 0], {}), ([RACK, late], [100, 0, 0], {}), ([RACK, later], [300, 0, 0], {})])
    assert page.hover(2, 0.1).endswith("At srv/shop/cart.rb:13")
    assert page.hover(2, 0.9).endswith("At srv/shop/cart.rb:41 (75.0%), :40 (25.0%)")


@in_both
def test_any_member_of_a_crowd_can_be_reached_by_clicks_a_search_or_the_table(report):
    small = [([MAIN, Frame(f"Tiny#step_{number:04}", "/srv/shop/cart.rb", 1)], [10], {}) for number in range(2000)]
    page = report([([MAIN, CART], [80_000], {}), *small], units={"calls": "count"})
    for row, text in ((2, "2000 more"), (3, "163 more"), (4, "9 more")):
        assert page.hover(row, 0.99).startswith(text)
        page.click(row, 0.99)
    page.driver.refresh()
    assert page.hover(5, 0.99).startswith("Tiny#step_199")
    page.press("/", "step_1234", ENTER)
    assert page.text("#zoomed").startswith("Tiny#step_1234")
    page.press(ESCAPE, ESCAPE, "3")
    page.button("step_0020").click()
    page.button("Show in the graph").click()
    assert page.text("#zoomed") == "Tiny#step_0020 Total 10 (<0.1%)"


def test_a_search_goes_to_names_before_files_and_unfolds_what_only_a_library_has(report):
    helper = Frame("Helper#go", "/srv/shop/cart.rb", 3)
    page = report([([helper], [900, 0, 0], {}), ([RACK, CART], [100, 0, 0], {})], view="view=flame")
    page.press("/", "cart", ENTER)
    assert page.text("#zoomed").startswith(CART.name)
    page.press(ESCAPE, "/", "Lint")
    assert page.text("#matched") == "folded, or filtered out"
    page.press(ENTER)
    assert page.text("#zoomed").startswith(RACK.name) and not page.find("#fold").is_selected()


@in_both
def test_the_address_restores_the_view_and_back_undoes_each_step(report, desk):
    page = report(SHOP, view="")

    def seen():
        return page.script("""return [location.hash, document.body.innerText,
            ...[...document.querySelectorAll('select, input')].filter(input => input.offsetParent)
                .map(input => input.type === 'checkbox' ? input.checked : input.value)]""")

    views = [seen()]
    for step in (page.find("#view-flame").click, lambda: page.choose("#type", "heap-live-size"),
                 lambda: page.choose("#type", "wall-time"), page.find("#fold").click,
                 lambda: page.choose("#value", "network"), lambda: page.click(2, 0.5), lambda: page.press("/", "lint"),
                 page.find("#view-table").click, lambda: page.button("Total").click()):
        step()
        page.leave()
        views.append(seen())
    assert views[2][0].startswith("#type=heap-live-size&") and "heap-live-size: 2.50kB" in views[2][1]
    assert len({view[0] for view in views}) == len(views)
    page.driver.refresh()
    assert seen() == views[-1]
    for view in views[-2::-1]:
        page.back()
        assert seen() == view
    page.back(-2)
    page.driver.get("about:blank")
    page.driver.back()
    assert seen() == views[2]
    page.open(desk.folder / "page.html", views[-1][0][1:])
    assert seen() == views[-1]


def test_an_address_that_makes_no_sense_shows_what_it_can(report):
    page = report(SHOP, view="type=__proto__&view=toString&zoom=9-1.zz.&method=x&since=y&widths=constructor&sort=-&app")
    assert page.text("#total") == "cpu-time: 1.00s" and page.hover(1, 0.5).startswith(MAIN.name)
    page.go("only.nothing=1&group=__proto__&view=groups")
    assert page.text("#chips") == "nothing = 1" and page.text("#total") == "cpu-time: 0"


def test_libraries_start_folded_and_frames_and_gems_can_be_hidden(report):
    page = report([([RACK, MAIN, RACK, CART, RACK, SET], [100, 0, 0], {})], view="view=flame")

    def names():
        return [page.hover(row, 0.5).partition(" ")[0] for row in range(1, 5)]

    assert names() == [MAIN.name, CART.name, RACK.name, ""]
    page.click(2, 0.5)
    page.find("#fold").click()
    assert names() == [RACK.name, MAIN.name, RACK.name, CART.name] and page.text("#zoomed").startswith(CART.name)
    page.click(3, 0.5)
    page.button("Hide rack").click()
    page.button("Hide").click()
    assert names() == [CART.name, SET.name, "", ""]
    page.button("hidden gem: rack").click()
    assert names() == [RACK.name, RACK.name, CART.name, RACK.name]


def test_a_profile_without_app_code_starts_unfolded(report):
    page = report([([RACK, SET], [100, 0, 0], {})], view="")
    assert page.hover(2, 0.5).startswith(SET.name) and not page.find("#fold").is_displayed()


def test_the_inverted_root_includes_samples_without_a_stack(report):
    page = report([([MAIN, CART], [300 * MS, 0, 0], {}), ([], [100 * MS, 0, 0], {})])
    page.find("#view-inverted").click()
    assert page.hover(0, 0.5).endswith("Total 400.0ms (100.0%)")


def test_the_table_counts_recursion_once_sorts_and_follows_the_zoom(report):
    page = report(SHOP)
    page.find("#view-table").click()
    assert [row[:5] for row in page.cells("#panel")[:2]] == [[SET.name, "550.0ms", "55.0%", "550.0ms", "55.0%"],
                                                             [RACK.name, "250.0ms", "25.0%", "400.0ms", "40.0%"]]
    by_total = [MAIN.name, CART.name, SET.name, RACK.name, GC.name]
    for expected in (by_total, by_total[::-1]):
        page.button("Total").click()
        assert [row[0] for row in page.cells("#panel")] == expected
    page.press("1")
    page.click(2, 0.8)
    page.press("3")
    assert [row[:3] for row in page.cells("#panel")] == [[RACK.name, "250.0ms", "62.5%"],
                                                         [SET.name, "150.0ms", "37.5%"], [MAIN.name, "0", "0.0%"]]


def test_it_starts_on_the_chosen_type_and_keeps_its_zoom_in_another(report):
    page = report(SHOP, "--type", "wall-time")
    assert page.text("#total") == "wall-time: 4.00s"
    page.click(2, 0.1)
    page.choose("#type", "cpu-time")
    assert "lint.rb Total 400.0ms" in page.hover(2, 0.01)
    page.choose("#type", "heap-live-size")
    assert "cart.rb Total 2.50kB (100.0%)" in page.hover(2, 0.01)


def test_filters_by_any_label_combine(report):
    page = report(SHOP, "--type", "wall-time")
    for key, value, total in [("pid", "20", "3.40s"), ("state", "had cpu", "400.0ms"), ("pid", "all", "1.00s"),
                              ("thread name", "worker", "500.0ms")]:
        page.choose("#label", key)
        page.choose("#value", value)
        assert page.text("#total") == f"wall-time: {total}"
    page.choose("#type", "heap-live-size")
    assert page.text("#empty") == "There are no samples of heap-live-size that pass these filters."


def test_groups_are_the_roots_of_the_graph_and_can_be_kept_or_dropped(report):
    page = report(SHOP, "--type", "wall-time", "--group-by", "thread", view="")
    assert page.hover(1, 0.5).startswith("main · thread name Total 3.50s (87.5%)")
    page.press("5")
    page.button("Drop").click()
    assert (page.text("#total"), page.text("#chips")) == ("wall-time: 500.0ms", "thread name ≠ main")
    page.choose("#group", "gem")
    page.button("rack").click()
    assert page.text("#zoomed") == "rack · gem Total 400.0ms (80.0%)"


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
    wait_for("darker colours", lambda: sum(page.pixel(2, 0.3)) < sum(light))
    assert page.script("return getComputedStyle(document.body).colorScheme") == "dark"
    page.find("#theme").click()
    assert page.pixel(2, 0.3) == light


def test_the_keys_move_zoom_and_change_the_view(report):
    page = report(SHOP)
    page.press(DOWN, DOWN, DOWN, DOWN, UP, RIGHT, ENTER, DOWN)
    assert "Of the zoom 62.5%" in page.text("#tooltip")
    page.press(BACKSPACE)
    assert page.text("#tooltip").startswith("<main>")
    page.press(ESCAPE)
    assert not page.find("#reset").is_enabled()
    page.press("3")
    assert page.find("#panel table").is_displayed()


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
    browser.open(lab.folder / "page.html", UNFOLDED)
    assert browser.text("#total") == "cpu-time: 1.00s ±0.20s"
    assert "Total 640ms ±160ms (64%) Self 0 (0.0%)" in browser.hover(2, 0.1)
    browser.find("#search").send_keys("Rack")
    assert browser.text("#matched") == "36% · 360ms ±120ms"
    browser.press(ESCAPE)
    browser.press("2")
    assert "Through here 360ms ±120ms (36%)" in browser.hover(2, 0.9)
    browser.press("3")
    assert browser.cells("#panel")[0][1:3] == ["1.00s ±0.20s", "100.0%"]


def test_names_stay_text(report):
    shown = {"</script><h2>x</h2>": None, "<!--<script>": None, "@SCRIPT@ $& \\ \"'": None, "__proto__": None,
             "集計😀": None, "a\nb": r"a\x0Ab", "\x1b[31m": r"\x1B[31m", "a\u2028b": r"a\u2028b"}
    page = report([([Frame(name, name, 1)], [100 - index], {"thread name": name}) for index, name in enumerate(shown)],
                  units={"</script>": "<!--"})
    expected = [text or name for name, text in shown.items()]
    assert page.hover(1, 0.01).startswith(expected[0])
    page.press("3")
    assert [row[::5] for row in page.cells("#panel")] == [[text, text] for text in expected]
    page.choose("#value", "<!--")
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
    assert [row[4] for row in page.cells("#panel")] == ["100.0%"] * 4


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
    batch = len(page.cells("#panel"))
    page.find(".more").click()
    assert len(page.cells("#panel")) == 2 * batch


def test_record_writes_a_page_directly(lab, browser):
    lab.run("record", "-o", "page.html", "-r", 499, "--", "/usr/bin/ruby", "-e",
            "def spin = (nil while Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID) < 0.4); spin")
    browser.open(lab.folder / "page.html")
    assert "-e:1" in browser.text("#found-lines")
    browser.press("3")
    assert browser.text("#total").startswith("cpu-time")
    names = [row[0] for row in browser.cells("#panel")]
    assert names.count("Object#spin") == names.count("Process.clock_gettime") == 1


def test_a_diff_shows_its_verdict_with_growth_in_red_and_what_is_gone_in_blue(diff, browser):
    text = diff([{CART: 1000, RACK: 1000, SET: 1000}], [{CART: 4000, RACK: 1000}], "--fail-above", "10%", status=1)
    assert (browser.text("#headline"), browser.text("#method")) == (text[0], text[-1])
    assert browser.cells("#findings")[0][:4] == [CART.name, "1.00s", "4.00s", "+300.0%"]
    assert browser.hover(2, 0.3).endswith("Base 1.00s New 4.00s Change +3.00s (+300.0%)")
    assert browser.hover(2, 0.95).endswith("set.rb Base 1.00s New 0 Change -1.00s (gone)")
    redness = [red - blue for red, _, blue, _ in (browser.pixel(2, across) for across in (0.3, 0.75, 0.95))]
    assert redness[0] > 100 and abs(redness[1]) < 20 and redness[2] < -100
    browser.choose("#widths", "new")
    assert browser.hover(2, 0.95).startswith(RACK.name)
    browser.find("#view-table").click()
    assert [row[:2] for row in browser.cells("#panel")][0] == [CART.name, "+3.00s"]


def test_a_diff_draws_the_mean_of_runs_as_the_verdict_scales_them(diff, browser):
    moved = CART._replace(file="/ci/head/basket.rb", line=40)
    diff([{CART: 400, RACK: 600}, {CART: 1200, RACK: 1800}], [{moved: 3000, RACK: 3000}], "--normalize")
    assert "basket.rb Base 800.0ms New 1.20s Change +400.0ms (+50.0%)" in browser.hover(2, 0.9)
    assert [CART.name, "800.0ms", "1.20s"] in [row[:3] for row in browser.cells("#findings")]


def test_a_diff_with_too_few_samples_gives_the_reason(diff, browser):
    diff([{CART: 10}], [{CART: 20}], status=3)
    assert browser.text("#headline").startswith("Too few samples to decide")
    assert not browser.find("#findings").is_displayed()


def test_a_diffs_table_opens_on_the_regression_and_leaves_noise_grey(diff, browser):
    noisy = [Frame(f"Noise#step_{number}", "/srv/shop/noise.rb", 1) for number in range(5)]
    diff([{CART: 100, **dict.fromkeys(noisy, 100_000)}], [{CART: 400, **dict.fromkeys(noisy, 100_400)}],
         "--fail-above", "10%", "--min-share", "0%", status=1)
    red, _, blue, _ = browser.pixel(2, 0.1)
    assert abs(red - blue) < 20 and browser.hover(2, 0.1).endswith("within noise, or too small to judge")
    browser.press("3")
    assert browser.cells("#panel")[0][:2] == [CART.name, "+300.0ms"]
    assert browser.script("return [...document.querySelectorAll('#panel .grew')].length") == 1
    browser.button(CART.name, "#findings").click()
    assert browser.text("#zoomed") == "Cart#total Change +300.0ms (+300.0%)"


def test_a_diff_filters_only_by_what_both_sides_have(diff, browser):
    diff([{CART: 1000, RACK: 1000}], [{CART: 1000, RACK: 2000}], names=lambda side, frame: {
        "pid": len(side), "process name": "puma" if frame == CART else f"ruby {side}.rb"})
    assert "pid" not in browser.text("#label")
    browser.choose("#label", "process name")
    assert browser.script("return [...value.options].map(option => [option.text, option.disabled])") == [
        ["all", False], ["puma · 33.3%", False], ["ruby new.rb · only in the new side", True],
        ["ruby base.rb · only in the base", True]]
    browser.choose("#value", "puma")
    assert browser.text("#total") == "cpu-time: 1.00s → 1.00s"


def store(seed, timed=True, start=START):
    """Ten seconds of three threads, in stacks with recursion, C methods, the collector and lines that are not known."""
    chance = random.Random(seed)
    files = {"Cart#total": CART.file, "block in Cart#total": CART.file, "Order#pay": "/srv/shop/order.rb",
             RACK.name: RACK.file, "Record#find": "/srv/gems/record-7.1.0/lib/record.rb", SET.name: SET.file}
    code = [Frame(name, file, line) for name, file in files.items() for line in (5, 6, 9)]
    in_c = [Frame(name, RUBY, 0) for name in ("Array#each", "Class#new")]
    for thread in (1, 2, 3):
        end = start
        while (end := end + (wall := chance.randint(1, 12) * 10 * MS)) < start + 10 * SECOND:
            state = chance.choice(["had cpu", "had cpu", "network", "waiting for gvl"])
            leaf = chance.choice([[], [], [GC]]) if state == "had cpu" else []
            stack = chance.choices(code + in_c * 3, k=chance.randint(0, 6))
            yield ([*stack, *leaf], [wall * (state == "had cpu"), wall],
                   {"pid": 1, "thread id": str(thread), "thread name": f"worker {thread}", "state": state,
                    "trace endpoint": chance.choice(["Carts#show", "Orders#create"]),
                    **({"event": "gc"} if leaf else {}), **({"end_timestamp_ns": end} if timed else {})})


OURS = ["profiler=rbprof-bpf 1.0"]
EXACT_ROWS = """
    const panel = document.getElementById('panel');
    for (let more; (more = panel.querySelector('.more:not([hidden])'));) more.click();
    return [...panel.querySelectorAll(arguments[0] + ' tbody tr')].map(row => [
        ...[...row.querySelectorAll('td')].filter(cell => !cell.matches('.share, .actions'))
            .map(cell => cell.matches('.number') ? Number(cell.title) :
                 cell.title || (cell.querySelector('.link') || cell).textContent),
        ...[...row.querySelectorAll('.at')].map(place => place.title)]);"""


def place_of(row):
    return f"{row['file']}:{row['line']}" if row["line"] else row["file"]


def assert_same_figures(desk, page, view, arguments):
    """Each row of the page's tables, with its exact values, is one of `report`'s."""
    def rows(more, within=""):
        page.go(f"{view}&{more}")
        return sorted(page.script(EXACT_ROWS, within))

    def unique(name):
        return re.sub(r" \([^()]*\.\w+>?\)$", "", name)

    expected = document(desk, *arguments, "--group-by", "gem")
    assert expected["functions"]
    assert sorted([unique(name), *rest] for name, *rest in rows("view=table")) == sorted(
        [row["function"], row["self"], row["total"], row["file"]] for row in expected["functions"])
    assert sorted(row[:3] for row in rows("view=lines")) == sorted(
        [place_of(row) or row["function"], row["self"], row["total"]] for row in expected["lines"])
    assert [row[:2] for row in rows("view=groups&group=gem")] == sorted(
        [group["name"], group["total"]] for group in expected["groups"])
    for method in {row["function"] for row in expected["functions"]} & {CART.name, "Array#each"}:
        calls = document(desk, *arguments, "--callers", method)
        page.go(f"{view}&view=method&method={method.replace('#', '%23')}")
        for side in ("callers", "callees"):
            assert sorted([unique(name), *rest] for name, *rest in page.script(EXACT_ROWS, f"#{side}")) == sorted(
                [row["function"], row["total"], *([] if row["file"] in ("", RUBY) else [place_of(row)])]
                for row in calls[side])


@in_both
def test_every_row_equals_reports_for_the_same_filters(desk, show):
    page = show(write(desk.output, store(1), comments=OURS))
    for view, options in [
        ("type=cpu-time&app=0", ""),
        ("type=wall-time", "--type wall --app"),
        ("type=wall-time&app=0&hide=Order%23pay&hidegem=rack&only.trace+endpoint=Carts%23show&not.state=network",
         "--type wall --hide ^Order#pay$ --hide /rack- --label endpoint=Carts#show --label state!=network"),
        ("type=wall-time&since=2.345&until=7.001&only.activity=gvl&only.activity=gc&hide=Record%23find",
         "--type wall --since 2345ms --until 7001ms --activity gvl,gc --app --hide ^Record#find$"),
        ("type=cpu-time&app=0&until=3.5", "--until 3500ms"),
    ]:
        assert_same_figures(desk, page, view, [desk.output, *options.split()])


def test_margins_and_shares_read_as_reports_do(desk, show):
    page = show(write(desk.output, store(2), comments=OURS), view="type=wall-time&view=table&not.state=network")
    table = desk.run("report", desk.output, "--type", "wall", "--app", "--label", "state!=network").stdout
    expected = [line.split() for line in table.splitlines() if re.match(r" +\d", line)]
    assert len(expected) > 5
    assert [" ".join([*row[1:5], row[0]]).split() for row in page.cells("#panel")] == expected


def test_a_recording_of_every_type_has_reports_rows(lab, show):
    lab.run("record", "-o", lab.output, "-c", "cpu,wall,alloc", "--timeline", "--", "/usr/bin/ruby", "-e", """
        require "set"
        class Cart; def total = [1, 2].each { Set.new(1..300).map(&:to_s) }; end
        Thread.new { sleep 0.1 }
        Cart.new.total while Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID) < 0.4""")
    page = show(lab.output)
    for kind in ("cpu-time", "wall-time", "alloc-samples"):
        assert_same_figures(lab, page, f"type={kind}&app=0", [lab.output, "--type", kind])
    assert_same_figures(lab, page, "type=cpu-time", [lab.output, "--app"])


@pytest.mark.parametrize("name", ["datadog", "rbspy"])
def test_another_profilers_file_has_reports_rows(desk, show, name):
    file = Path(__file__).with_name("foreign") / f"{name}.pprof"
    assert_same_figures(desk, show(file), "app=0", [file])


@in_both
def test_a_drag_on_the_tracks_chooses_a_time_and_a_name_chooses_a_thread(desk, show):
    def phase(thread, state, start, end, **more):
        return ([MAIN, CART], [0, (end - start) * SECOND], {"pid": 1, "thread id": thread, "thread name": thread,
                                                            "state": state, "end_timestamp_ns": START + end * SECOND,
                                                            **more})
    page = show(write(desk.output, [phase("web", "had cpu", 0, 4), phase("web", "waiting for gvl", 4, 8),
                                    phase("web", "had cpu", 8, 10, event="gc"), phase("job", "network", 0, 5)]),
                view="type=wall-time")
    assert page.text("#threads") == "web job"
    assert [page.hover_track(0, across).split(" ", 2)[2] for across in (0.2, 0.6, 0.9)] == [
        "Running 100.0%", "Waiting for the GVL 100.0%", "GC 100.0%"]
    page.drag("#strip", 0.6, 0.3)
    assert [float(page.view()[end][0]) for end in ("since", "until")] == pytest.approx([3, 6], abs=0.05)
    page.go("type=wall-time&since=3&until=6")
    assert page.text("#total") == "wall-time: 5.00s"
    page.button("job").click()
    assert page.text("#total") == "wall-time: 2.00s"
    page.find("#until").send_keys(BACKSPACE, "4", ENTER)
    assert page.text("#total") == "wall-time: 1.00s"


def test_a_range_over_periods_grows_to_their_ends_and_leaves_a_heap_alone(desk, show):
    (desk.folder / "periods").mkdir()
    for number in range(4):
        start = START + number * 10 * SECOND
        stacks = [(frames, [*values, number], labels) for frames, values, labels in store(number, False)]
        write(desk.folder / f"periods/{number}.pb.gz", stacks, UNITS, start, [*OURS, f"tag.version=v{number // 3}"])
    page = show("periods", view="type=wall-time")
    page.drag("#strip", 0.3, 0.6)
    assert (page.view()["since"], page.view()["until"]) == (["10"], ["30"])
    assert "period" not in page.text("#label") and "version" in page.text("#label")
    assert_same_figures(desk, page, "type=wall-time&since=10&until=30",
                        ["periods", "--type", "wall", "--app", "--since", "10s", "--until", "30s"])
    assert_same_figures(desk, page, "type=heap-live-size&since=10&until=30", ["periods", "--type", "heap", "--app"])
    assert "not applied, as heap-live-size has no times" in page.text("#chips")


def slow_shop(desk):
    """An endpoint with a slow call, and one that computes."""
    (desk.folder / "cart.rb").write_text("".join(f"  line_{number} <b>\r\n" for number in range(1, 31)))
    cart = CART._replace(file=str(desk.folder / "cart.rb"))
    action = Frame("ShoppingCartsController#show_with_recommendations", "/srv/shop/app/controllers/carts.rb", 4)
    request = {"pid": 1, "thread id": "2", "trace endpoint": "Carts#show"}
    return write(desk.output, [
        ([*[RACK] * 45, action, cart, SET], [0, 3 * SECOND], {**request, "state": "network", "peer": "10.0.0.7:80"}),
        ([*[RACK] * 45, action, cart._replace(line=14)], [SECOND, SECOND], {**request, "state": "had cpu"}),
        ([*[RACK] * 45, MAIN], [SECOND, SECOND], {**request, "trace endpoint": "Home#index", "state": "had cpu"}),
        ([RACK], [0, 9 * SECOND], {"pid": 1, "thread id": "3", "state": "waiting"})], comments=OURS)


@in_both
def test_the_keyboard_alone_leads_from_a_finding_to_its_line_and_back(desk, show):
    page = show(slow_shop(desk), "--include-source")
    summary = desk.run("report", desk.output, "--format", "summary").stdout
    assert "10.0.0.7:80" in page.text("#found-problems") and page.cells("#found-problems")[0][0] in summary
    page.press(DOWN, ENTER)
    assert page.text("#zoomed").startswith("Cart#total Total 3.0s") and page.text("#chips") == "activity = network"
    page.press("m")
    assert [row[0] for row in page.cells("#listing")] == [f"{line}  line_{line} <b>" for line in range(9, 16)]
    assert page.cells("#listing")[3][2] == "100.0%"
    page.press(DOWN, ENTER)
    assert page.text("h2").startswith("ShoppingCartsController")
    page.press("0", DOWN, DOWN, ENTER)
    assert page.text("#total").startswith("wall-time: 4.0s") and page.hover(1, 0.5).startswith("ShoppingCarts")
    page.press("/")
    for _ in range(20):
        if page.script("return document.activeElement.id") != "value":
            page.press(TAB)
    page.press(DOWN)
    assert page.view()["only.trace endpoint"] == ["Home#index"]


def test_source_is_included_only_when_it_is_asked_for(desk):
    assert "line_12" not in desk.run("report", slow_shop(desk), "--format", "html").stdout
    text = desk.run("report", desk.output, "--format", "html", "--include-source").stdout
    assert re.findall(r"line_(\d+)", text) == [str(line) for line in range(9, 18)]
    assert "format html" in desk.run("report", desk.output, "--include-source", status=2).stderr


def test_frames_that_report_hides_still_tell_findings_and_activities(desk, show):
    page = show(slow_shop(desk), "--app")
    page.button("10.0.0.7").click()
    assert page.text("#zoomed").startswith("Cart#total Total 3.0s") and not page.find("#fold").is_displayed()
    assert RACK.name not in page.hover(1, 0.5)


def test_a_phone_shows_whole_names_and_nothing_beyond_its_edge(desk, show, browser):
    browser.emulate(size=(390, 700))
    page = show(slow_shop(desk), "--include-source")
    for view in ("overview", "flame", "lines", "groups", "method&method=Cart%23total", "table"):
        page.go(f"type=wall-time&view={view}")
        assert page.script("""return [...document.querySelectorAll('html, #panel, #panel td.name, #panel .link')]
            .filter(each => each.scrollWidth > each.clientWidth || each.getBoundingClientRect().right > 390)
            .map(each => each.textContent)""") == []
    assert page.find("#panel td.name").size["width"] > 190


def test_a_heap_opens_on_its_holders_and_reads_as_paths(report):
    paths = [([Frame(name, "", 0) for name in path], sizes, {"allocation class": kind, "pid": 1})
             for path, sizes, kind in [(["Cache::ALL", "[]"], [9000, 10], "Order"), (["$log"], [500, 1], "String"),
                                       (["Cache::ALL", "[]", "@note"], [500, 10], "String")]]
    page = report(paths, units={"heap-size": "bytes", "heap-objects": "count"}, view="")
    page.button("Cache::ALL holds", "#found-holders").click()
    assert page.hover(2, 0.5).startswith("[] Holds 9.50kB (95.0%) Own 9.00kB (90.0%)")
    page.press(ESCAPE, "3")
    page.choose("#value", "String")
    assert [row[:4:3] for row in page.cells("#panel")] == [
        [name, "500B"] for name in ("$log", "@note", "Cache::ALL", "[]")]


def test_required_files_are_a_tree_with_reports_figures(report, desk):
    require = Frame("Kernel#require", RUBY, 0)
    rack, lint = (Frame("<top (required)>", f"/srv/gems/rack-3.0.8/lib/{name}.rb", 1) for name in ("rack", "rack/lint"))
    page = report([([MAIN, require, rack, SET], [100, 0, 0], {}),
                   ([MAIN, require, rack, require, lint], [300, 0, 0], {}), ([MAIN, CART], [100, 0, 0], {})])
    page.choose("#group", "required file")
    assert page.hover(1, 0.1).startswith(f"{lint.file} · required file Total 300ns")
    page.choose("#group", "nothing")
    page.choose("#stacks", "required files")
    assert page.hover(2, 0.1).startswith("rack/lib/rack/lint.rb")
    page.press(ESCAPE, "3")
    tree = desk.run("report", desk.output, "--format", "requires").stdout.splitlines()
    assert [[*row[1:5], row[0]] for row in page.cells("#panel")] == [line.split() for line in tree if ".rb" in line]
